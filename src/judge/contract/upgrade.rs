//! How each operator fares in an upgrade.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::excuses::Spell;
use super::rules::Rule;
use super::{Finding, Severity};
use crate::judge::moment::Tick;
use crate::judge::status::Status;
use crate::model::Version;
use crate::text::span;

/// How an upgrade went.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UpgradeSummary {
    pub version: String,
    pub completed: bool,
    pub seconds: f64,
    pub operators: Vec<OperatorUpgrade>,
}

/// How it went for one operator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OperatorUpgrade {
    pub operator: String,
    /// From the start of the upgrade to the new version; `None` if it never came.
    pub reached_after_seconds: Option<f64>,
    /// From the start of the Progressing spell in which the version changed.
    pub took_seconds: Option<f64>,
}

#[derive(Clone, Debug, Default)]
struct Progress {
    version: Option<String>,
    progressing_since: Option<Tick>,
    /// When the version last changed, and how long that took.
    changed: Option<(Tick, Duration)>,
    /// Whether it was at the cluster's version before. An add-on has versions of its own.
    in_payload: bool,
}

/// An upgrade under way.
#[derive(Clone, Debug)]
pub struct Upgrade {
    start: Tick,
    operators: BTreeMap<String, Progress>,
}

/// What lowers an upgrade rule's severity.
#[derive(Clone, Copy, Debug)]
pub struct Leniency {
    pub release: Option<Version>,
    /// origin skips single-node clusters, and excuses everything in an upgrade that failed.
    pub excuses_all: bool,
    pub has_two_nodes: bool,
}

impl Leniency {
    /// The severity of a finding in this upgrade.
    pub fn severity(self, rule: &str, spell: Option<Spell<'_>>) -> Severity {
        let is_excused = spell.is_some_and(|spell| spell.is_excused(self.release, self.has_two_nodes));
        let severity = Rule::named(rule).map_or(Severity::Error, |rule| rule.severity_on(self.release));
        if is_excused || self.excuses_all { severity.min(Severity::Warning) } else { severity }
    }
}

impl Upgrade {
    /// `operators` are as they were at its start.
    pub fn new(start: Tick, release: Option<&str>, operators: &BTreeMap<String, Status>) -> Self {
        let progress = |status: &Status| Progress {
            version: status.version.clone(),
            in_payload: status.version.is_some() && status.version.as_deref() == release,
            ..Progress::default()
        };
        Self { start, operators: operators.iter().map(|(name, status)| (name.clone(), progress(status))).collect() }
    }

    /// Takes in an operator's status.
    pub fn observe(&mut self, at: Tick, operator: &str, status: &Status) {
        let Some(progress) = self.operators.get_mut(operator) else { return };
        let is_progressing = status.get("Progressing").is_some_and(|condition| condition.status == "True");
        if status.version.is_some() && status.version != progress.version {
            progress.version.clone_from(&status.version);
            progress.changed = Some((at, at.saturating_sub(progress.progressing_since.unwrap_or(at))));
        }
        progress.progressing_since = is_progressing.then(|| progress.progressing_since.unwrap_or(at));
    }

    /// The summary, and the findings on operators that were slow or did not settle.
    pub fn finish(
        self,
        at: Tick,
        version: &str,
        completed: bool,
        leniency: Leniency,
        now: &BTreeMap<String, Status>,
    ) -> (UpgradeSummary, Vec<Finding>) {
        let mut operators = Vec::new();
        let mut findings = Vec::new();
        // An operator that the new release removed is no longer there to judge.
        for (name, progress) in
            self.operators.iter().filter(|(name, progress)| progress.in_payload && now.contains_key(*name))
        {
            let mut find =
                |rule, message| findings.push(Finding::new(rule, name, leniency.severity(rule, None), message, ""));
            let changed = progress.changed.filter(|_| progress.version.as_deref() == Some(version));
            let limit = Duration::from_secs(if name == "machine-config" { 90 * 60 } else { 30 * 60 });
            match changed {
                None => find(
                    "upgrade-version",
                    format!("still at {}, not {version}", progress.version.as_deref().unwrap_or_default()),
                ),
                Some((_, took)) if took > limit => {
                    find("upgrade-version", format!("took {}; the limit is {}", span(took), span(limit)))
                }
                Some(_) => {}
            }
            if let Some(trouble) = now.get(name).and_then(Status::trouble).filter(|_| completed) {
                find("upgrade-settles", format!("not healthy after the upgrade: {trouble}"));
            }
            operators.push(OperatorUpgrade {
                operator: name.clone(),
                reached_after_seconds: changed.map(|(at, _)| at.saturating_sub(self.start).as_secs_f64()),
                took_seconds: changed.map(|(_, took)| took.as_secs_f64()),
            });
        }
        (
            UpgradeSummary {
                version: version.to_owned(),
                completed,
                seconds: at.saturating_sub(self.start).as_secs_f64(),
                operators,
            },
            findings,
        )
    }
}
