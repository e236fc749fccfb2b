//! The outcome of an expectation or a case.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Ordered from the most harmless to the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// A requirement is unmet.
    Skipped,
    /// Every expectation was seen to hold.
    Passed,
    /// It failed in a way that an unexpired known issue describes.
    Known,
    /// It could not be tested.
    Blocked,
    /// The cluster was seen to break an expectation.
    Failed,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Skipped => "skipped",
            Self::Passed => "passed",
            Self::Known => "known",
            Self::Blocked => "blocked",
            Self::Failed => "failed",
        })
    }
}

/// One way in which one object broke an expectation. It is stored as its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Fault {
    /// What the object showed.
    pub text: String,
    /// The reasons of the conditions at fault. `None` where there is only the text.
    pub reasons: Option<Vec<String>>,
}

impl Fault {
    /// A fault whose reasons are known.
    pub fn new(text: String, reasons: impl IntoIterator<Item = String>) -> Self {
        Self { text, reasons: Some(reasons.into_iter().collect()) }
    }
}

impl From<String> for Fault {
    fn from(text: String) -> Self {
        Self { text, reasons: None }
    }
}

impl From<Fault> for String {
    fn from(fault: Fault) -> Self {
        fault.text
    }
}

/// One judged expectation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    pub verdict: Verdict,
    /// The objects that it looked at, as `oc` names them.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub object: String,
    pub expected: String,
    pub actual: String,
    /// The state that decided it, a line for each clause.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub seen: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub transitions: Vec<String>,
    /// Each different way in which an object broke it. A known issue has to account for every one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<Fault>,
    pub place: String,
    /// The share of `within` that it took.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline_used: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub longest_spell_seconds: Option<f64>,
}

impl Check {
    /// A check that fails if there is a `problem`, and otherwise has `if_well` as its result.
    pub fn unless(problem: Option<String>, expected: String, if_well: &str, place: String) -> Self {
        let verdict = if problem.is_some() { Verdict::Failed } else { Verdict::Passed };
        Self::new(verdict, expected, problem.unwrap_or_else(|| if_well.into()), place)
    }

    /// A check with no details.
    pub fn new(verdict: Verdict, expected: String, actual: String, place: String) -> Self {
        Self {
            verdict,
            object: String::new(),
            expected,
            actual,
            seen: Vec::new(),
            transitions: Vec::new(),
            faults: Vec::new(),
            place,
            deadline_used: None,
            longest_spell_seconds: None,
        }
    }
}

/// The text of a failure.
impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "expected: {}\nactual:   {}", self.expected, self.actual)?;
        self.seen.iter().try_for_each(|line| write!(f, "\n          {line}"))?;
        if !self.transitions.is_empty() {
            f.write_str("\ntransitions:")?;
            self.transitions.iter().try_for_each(|line| write!(f, "\n  {line}"))?;
        }
        write!(f, "\nat {}", self.place)
    }
}
