//! The ClusterOperator contract: one set of rules for runs, upgrades and `audit`.

mod excuses;
mod monitor;
mod rules;
mod upgrade;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use monitor::Monitor;
pub use rules::{RULES, Rule, audit_cluster_version, audit_operator};
pub use upgrade::UpgradeSummary;

/// How much a finding matters. Only an error fails a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Note,
    Warning,
    Error,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

/// A broken rule.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub rule: String,
    pub operator: String,
    pub severity: Severity,
    pub message: String,
    /// The reason of the offending condition.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The cases that were running.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cases: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub longest_spell_seconds: Option<f64>,
    /// The bug of the known issue that excuses it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known: Option<String>,
}

impl Finding {
    fn new(rule: &str, operator: &str, severity: Severity, message: String, reason: &str) -> Self {
        let rule = rule.to_owned();
        let operator = operator.to_owned();
        let reason = reason.to_owned();
        Self { rule, operator, severity, message, reason, cases: Vec::new(), longest_spell_seconds: None, known: None }
    }

    /// Counts a warning as an error.
    pub fn make_strict(&mut self) {
        if self.severity == Severity::Warning {
            self.severity = Severity::Error;
        }
    }

    /// Whether it fails the run.
    pub fn is_fatal(&self) -> bool {
        self.severity == Severity::Error && self.known.is_none()
    }
}
