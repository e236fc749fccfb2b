//! The rules, and their use on a single status.

use std::collections::HashSet;

use jiff::Timestamp;

use super::{Finding, Severity};
use crate::judge::status::{Condition, Status};
use crate::model::Version;
use crate::text::span;

/// One rule of the contract.
pub struct Rule {
    pub id: &'static str,
    pub severity: Severity,
    /// The first release on which it has that severity. Before, it is a warning at most.
    pub since: Version,
    pub doc: &'static str,
    /// `None` for a rule that needs more than one status.
    check: Option<fn(&Status) -> Option<Breach>>,
}

/// How a status breaks a rule.
pub struct Breach {
    pub message: String,
    pub condition: Option<Condition>,
}

impl Breach {
    fn worded(message: String) -> Self {
        Self { message, condition: None }
    }

    fn of(condition: &Condition) -> Self {
        Self { message: condition.to_string(), condition: Some(condition.clone()) }
    }

    /// The reason of the offending condition, or nothing.
    pub fn reason(&self) -> &str {
        self.condition.as_ref().map_or("", |condition| &condition.reason)
    }
}

const ALWAYS: Version = Version::new(4, 0);
const UPGRADE_RULES_BIND: Version = Version::new(4, 21);

const fn status_rule(
    id: &'static str,
    severity: Severity,
    doc: &'static str,
    check: fn(&Status) -> Option<Breach>,
) -> Rule {
    Rule { id, severity, since: ALWAYS, doc, check: Some(check) }
}

const fn other_rule(id: &'static str, severity: Severity, since: Version, doc: &'static str) -> Rule {
    Rule { id, severity, since, doc, check: None }
}

/// The whole contract.
pub static RULES: [Rule; 16] = [
    status_rule(
        "conditions-present",
        Severity::Error,
        "Available, Progressing and Degraded are all present.",
        |status| {
            let missing: Vec<_> = ["Available", "Progressing", "Degraded"]
                .into_iter()
                .filter(|name| status.get(name).is_none())
                .collect();
            (!missing.is_empty()).then(|| Breach::worded(format!("missing conditions: {}", missing.join(", "))))
        },
    ),
    status_rule("no-failing", Severity::Error, "No condition is named Failing, which Degraded replaced.", |status| {
        status.get("Failing").map(|failing| Breach::worded(format!("has the retired condition {}", failing.brief())))
    }),
    status_rule("transition-time", Severity::Error, "Every condition has a lastTransitionTime.", |status| {
        let is_unset = |condition: &&Condition| {
            !condition
                .since
                .as_ref()
                .is_some_and(|stamp| stamp.parse::<Timestamp>().is_ok_and(|time| time.as_second() > 0))
        };
        let unset: Vec<_> = status
            .conditions
            .iter()
            .filter(is_unset)
            .map(|condition| condition.name.escape_debug().to_string())
            .collect();
        (!unset.is_empty())
            .then(|| Breach::worded(format!("lastTransitionTime is null or not a time on {}", unset.join(", "))))
    }),
    status_rule(
        "well-formed",
        Severity::Error,
        "Lists are lists; each condition has one entry, a type, and True, False or Unknown.",
        malformed,
    ),
    status_rule(
        "related-objects",
        Severity::Warning,
        "relatedObjects is not empty. Add-on operators may do without.",
        |status| {
            (status.related_objects.unwrap_or(0) == 0).then(|| Breach::worded("relatedObjects is null or empty".into()))
        },
    ),
    status_rule(
        "operator-version",
        Severity::Warning,
        "A version named `operator` is reported. Add-on operators may do without.",
        |status| status.version.is_none().then(|| Breach::worded("no version is named `operator`".into())),
    ),
    status_rule("available", Severity::Error, "Available is True.", |status| {
        status.other_than("Available", "True").map(Breach::of)
    }),
    status_rule("not-degraded", Severity::Error, "Degraded is not True.", |status| is_true(status, "Degraded")),
    status_rule("not-progressing", Severity::Note, "Progressing is not True. Only `audit` reports it.", |status| {
        is_true(status, "Progressing")
    }),
    other_rule(
        "cluster-version",
        Severity::Warning,
        ALWAYS,
        "ClusterVersion is available, and not failing, updating or refusing a release. Only `audit` reports it.",
    ),
    other_rule(
        "recorded",
        Severity::Warning,
        ALWAYS,
        "The operators were watched, with no blind span, throughout the run.",
    ),
    other_rule(
        "bystander",
        Severity::Warning,
        ALWAYS,
        "An operator that no running case disturbs stays available and not degraded.",
    ),
    other_rule(
        "upgrade-available",
        Severity::Error,
        UPGRADE_RULES_BIND,
        "Available does not go False during an upgrade.",
    ),
    other_rule(
        "upgrade-not-degraded",
        Severity::Error,
        UPGRADE_RULES_BIND,
        "Degraded does not go True during an upgrade.",
    ),
    other_rule(
        "upgrade-version",
        Severity::Error,
        UPGRADE_RULES_BIND,
        "Each operator reaches the new version within 30 minutes of starting to (machine-config: 90).",
    ),
    other_rule(
        "upgrade-settles",
        Severity::Error,
        UPGRADE_RULES_BIND,
        "Each operator is healthy within 5 minutes of the last pool's update.",
    ),
];

fn is_true(status: &Status, name: &str) -> Option<Breach> {
    status.conditions.iter().find(|condition| condition.name == name && condition.status == "True").map(Breach::of)
}

fn malformed(status: &Status) -> Option<Breach> {
    let mut names = HashSet::new();
    let of_conditions = status.conditions.iter().filter_map(|condition| match condition.status.as_str() {
        _ if condition.name.is_empty() => Some("a condition has no type".to_owned()),
        _ if !names.insert(&condition.name) => Some(format!("{} appears twice", condition.name.escape_debug())),
        "True" | "False" | "Unknown" => None,
        other => Some(format!("{} has the status {other:?}", condition.name.escape_debug())),
    });
    let faults: Vec<_> = status.malformed.iter().cloned().chain(of_conditions).collect();
    (!faults.is_empty()).then(|| Breach::worded(faults.join("; ")))
}

impl Rule {
    /// The rule with this id.
    pub fn named(id: &str) -> Option<&'static Self> {
        RULES.iter().find(|rule| rule.id == id)
    }

    /// Its severity on a release.
    pub fn severity_on(&self, release: Option<Version>) -> Severity {
        if release.is_some_and(|release| release < self.since) {
            self.severity.min(Severity::Warning)
        } else {
            self.severity
        }
    }

    /// What `status` does against this rule, in words.
    pub fn complaint(&self, status: &Status) -> Option<String> {
        self.breach(status).map(|breach| breach.message)
    }

    pub(super) fn breach(&self, status: &Status) -> Option<Breach> {
        self.check?(status)
    }
}

/// The findings on one operator, with ages counted up to `taken`.
pub fn audit_operator(name: &str, status: &Status, taken: Option<Timestamp>) -> Vec<Finding> {
    let finding = |rule: &Rule| rule.breach(status).map(|breach| aged(rule, name, &breach, taken));
    RULES.iter().filter_map(finding).collect()
}

/// The finding on ClusterVersion, if there is one.
pub fn audit_cluster_version(status: &Status, taken: Option<Timestamp>) -> Option<Finding> {
    let wanted = [("Available", "True"), ("Failing", "False"), ("ReleaseAccepted", "True"), ("Progressing", "False")];
    let condition = wanted.iter().find_map(|(name, good)| status.other_than(name, good))?;
    Some(aged(Rule::named("cluster-version")?, "version", &Breach::of(condition), taken))
}

fn aged(rule: &Rule, operator: &str, breach: &Breach, taken: Option<Timestamp>) -> Finding {
    let since = breach.condition.as_ref().and_then(|condition| condition.since.as_ref()?.parse::<Timestamp>().ok());
    let age = since.zip(taken).and_then(|(since, taken)| taken.duration_since(since).try_into().ok());
    let message = age.map_or_else(|| breach.message.clone(), |age| format!("for {}: {}", span(age), breach.message));
    let finding = Finding::new(rule.id, operator, rule.severity, message, breach.reason());
    Finding { longest_spell_seconds: age.map(|age| age.as_secs_f64()), ..finding }
}
