//! Known issues: failures that a filed bug excuses until a date.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::civil::Date;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::contract::{Finding, RULES};
use super::verdict::{Check, Fault, Verdict};
use crate::model::{Version, VersionRange};
use crate::parse::{At, Node, Parsed, Typed, form, yaml};

form! {
    struct KnownIssueForm {
        bug: String,
        case: Option<String>,
        message: Option<Node>,
        rule: Option<Node>,
        operator: Option<At<String>>,
        reason: Option<Node>,
        releases: Option<VersionRange>,
        longest: Option<Duration>,
        expires: Node,
    }
}

/// A filed bug, and the failure or finding that it excuses.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KnownIssue {
    /// Its URL.
    pub bug: String,
    /// The case that it excuses.
    pub case: Option<String>,
    /// A regular expression that each failed check must fit.
    pub message: Option<String>,
    /// Or the rule.
    pub rule: Option<String>,
    /// The operator that breaks the rule.
    pub operator: Option<String>,
    /// The reason of the condition at fault.
    pub reason: Option<String>,
    /// The releases that have the bug.
    pub releases: Option<VersionRange>,
    /// Only shorter spells are excused.
    pub longest_seconds: Option<f64>,
    /// The last day on which it applies.
    pub expires: Date,
}

impl KnownIssue {
    /// The entries of a file.
    pub fn parse_file(file: &str, text: &str) -> Parsed<Vec<Self>> {
        let issues =
            || yaml::documents(file, text)?.iter().flat_map(Node::items).map(Self::read).collect::<Parsed<_>>();
        issues().map_err(|fault| fault.with_excerpt(file, text))
    }

    fn read(node: &Node) -> Parsed<Self> {
        let form = KnownIssueForm::read(node)?;
        let unfit = |key: &str| format!("`{key}` does not go with this kind of entry");
        match &form {
            KnownIssueForm { case: Some(_), rule: Some(rule), .. } => {
                return Err(rule.error("`case` and `rule` cannot stand together; give each its own entry"));
            }
            KnownIssueForm { case: None, rule: None, .. } => {
                return Err(node.error("give the `case` or the `rule` that the bug excuses"));
            }
            KnownIssueForm { case: Some(_), message: None, reason: None, .. } => {
                return Err(node.error(
                    "give the `reason` or `message` of the failure, or this would excuse any failure of the case",
                ));
            }
            KnownIssueForm { case: Some(_), operator: Some(operator), .. } => {
                return Err(operator.place.error(unfit("operator")));
            }
            KnownIssueForm { rule: Some(_), operator: None, .. } => return Err(node.error("`operator` is missing")),
            KnownIssueForm { rule: Some(_), message: Some(message), .. } => return Err(message.error(unfit("message"))),
            _ => {}
        }
        let rules = RULES.each_ref().map(|rule| rule.id);
        Ok(Self {
            bug: form.bug,
            case: form.case,
            message: form
                .message
                .map(|pattern| pattern.parse::<Regex>())
                .transpose()?
                .map(|pattern| pattern.to_string()),
            rule: form.rule.map(|rule| rule.word(&rules)).transpose()?.map(str::to_owned),
            operator: form.operator.map(|operator| operator.value),
            reason: form.reason.map(|reason| reason.scalar().unwrap_or_default().to_owned()),
            releases: form.releases,
            longest_seconds: form.longest.map(|longest| longest.as_secs_f64()),
            expires: form.expires.parse().map_err(|_| form.expires.error("write the date as YYYY-MM-DD"))?,
        })
    }

    /// Whether it applies on this day, to this release.
    pub fn is_in_force(&self, today: Date, release: Option<&str>) -> bool {
        today <= self.expires && self.is_for_release(release)
    }

    /// Why the entry should be looked at, if it should. `went_unused` is for one whose subject was judged.
    pub fn staleness(&self, today: Date, release: Option<&str>, went_unused: bool) -> Option<String> {
        let remark = match today > self.expires {
            true => format!("expired on {}", self.expires),
            false if went_unused && self.is_for_release(release) => "no longer matches anything".into(),
            false => return None,
        };
        Some(crate::redact::presentable(&format!("known issue {} ({}) {remark}", self.bug, self.subject())))
    }

    fn is_for_release(&self, release: Option<&str>) -> bool {
        let release = release.and_then(|release| release.parse::<Version>().ok());
        self.releases.as_ref().is_none_or(|range| release.is_some_and(|release| range.contains(release)))
    }

    /// Whether it is about this case, or about the `for-each` that this is a row of.
    pub fn is_for_case(&self, id: &str) -> bool {
        self.case.as_deref().is_some_and(|case| case == id || Some(case) == id.split('[').next())
    }

    /// Only shorter spells are excused.
    pub fn longest(&self) -> Option<Duration> {
        self.longest_seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
    }

    fn allows_spell(&self, seconds: Option<f64>) -> bool {
        self.longest_seconds.is_none_or(|longest| seconds.is_some_and(|seconds| seconds < longest))
    }

    /// Only what was seen is compared: the expected text is the same for every failure of a check.
    fn excuses_fault(&self, check: &Check, fault: &Fault) -> bool {
        let seen = format!("{}\n{}", check.actual, fault.text);
        let has_reason = |reason: &String| match &fault.reasons {
            Some(reasons) => reasons.contains(reason),
            None => seen.contains(&format!("({reason})")),
        };
        let fits = |pattern: &String| Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(&seen));
        self.allows_spell(check.longest_spell_seconds)
            && self.reason.as_ref().is_none_or(has_reason)
            && self.message.as_ref().is_none_or(fits)
    }

    fn excuses_finding(&self, finding: &Finding) -> bool {
        self.rule.as_ref() == Some(&finding.rule)
            && self.operator.as_ref() == Some(&finding.operator)
            && self.reason.as_ref().is_none_or(|reason| *reason == finding.reason)
            && self.allows_spell(finding.longest_spell_seconds)
    }

    /// What the entry excuses, in words.
    fn subject(&self) -> String {
        self.case.clone().unwrap_or_else(|| {
            format!("{} on {}", self.rule.as_deref().unwrap_or_default(), self.operator.as_deref().unwrap_or_default())
        })
    }
}

/// Those of `issues` that apply today, each with its index.
pub fn in_force(issues: &[KnownIssue], today: Date, release: Option<&str>) -> Vec<(usize, KnownIssue)> {
    issues.iter().cloned().enumerate().filter(|(_, issue)| issue.is_in_force(today, release)).collect()
}

/// The bugs that excuse a case's failure, and their issues by index. `None` unless they account for every fault.
pub fn excuse_case<'a>(
    case: &str,
    checks: &[Check],
    issues: impl Iterator<Item = (usize, &'a KnownIssue)> + Clone,
) -> Option<(String, BTreeSet<usize>)> {
    let mut bugs = BTreeSet::new();
    let mut used = BTreeSet::new();
    for check in checks {
        let as_a_whole = [Fault::from(String::new())];
        let faults = if check.faults.is_empty() { &as_a_whole } else { check.faults.as_slice() };
        for fault in faults {
            let fits = |(_, issue): &(usize, &KnownIssue)| issue.is_for_case(case) && issue.excuses_fault(check, fault);
            let (index, issue) = issues.clone().find(fits).filter(|_| check.verdict == Verdict::Failed)?;
            bugs.insert(issue.bug.as_str());
            used.insert(index);
        }
    }
    (!used.is_empty()).then(|| (format!("known issue {}", Vec::from_iter(bugs).join(", ")), used))
}

/// Marks the findings that one of `issues` excuses. Returns the issues that were used, by index.
pub fn excuse_findings<'a>(
    findings: &mut [Finding],
    issues: impl Iterator<Item = (usize, &'a KnownIssue)> + Clone,
) -> Vec<usize> {
    let excuse = |finding: &mut Finding| {
        let (index, issue) = issues.clone().find(|(_, issue)| issue.excuses_finding(finding))?;
        finding.known = Some(issue.bug.clone());
        Some(index)
    };
    findings.iter_mut().filter_map(excuse).collect()
}
