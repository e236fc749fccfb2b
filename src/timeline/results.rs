//! `results.json`. This is a stored format: add to it, but never change a meaning.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::event::{CaseInfo, Polarion, rewrite, rewrite_checks};
use crate::judge::contract::{Finding, UpgradeSummary};
use crate::judge::{Check, Verdict};
use crate::redact::presentable;

/// All that the reports show of a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Results {
    pub format: u32,
    pub lab_clean: bool,
    /// Whether the run made or undid any change.
    pub touched: bool,
    /// False for a run that was killed, or is still going.
    pub finished: bool,
    pub stand_ins: bool,
    /// The containers that ran real code, among stand-ins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub real_operators: Vec<String>,
    pub lab: String,
    /// The folder of the run whose record this one was judged on, with no cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay_of: Option<String>,
    pub route: Option<String>,
    pub release: Option<String>,
    pub platform: Option<String>,
    pub started: Timestamp,
    pub seconds: f64,
    pub time_scale: f64,
    pub cases: Vec<CaseResult>,
    pub findings: Vec<Finding>,
    pub remaining: Vec<Remaining>,
    /// What is not as it was, although nothing is left to undo.
    pub left_changed: Vec<LeftChanged>,
    pub restore_command: String,
    pub notes: Vec<String>,
    /// The known issues that have expired, or no longer match.
    pub stale_known_issues: Vec<String>,
    pub blind_spans: Vec<Span>,
    pub upgrade: Option<UpgradeSummary>,
    pub polarion: Option<Polarion>,
}

/// A case and its attempts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CaseResult {
    #[serde(flatten)]
    pub info: CaseInfo,
    /// The gravest verdict of its attempts.
    pub verdict: Verdict,
    pub message: String,
    pub seconds: f64,
    /// The share of the attempts that passed, of those that were not skipped.
    pub pass_rate: Option<f64>,
    pub attempts: Vec<Attempt>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Trend>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slower_steps: Vec<String>,
}

/// One run of a case.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub verdict: Verdict,
    pub message: String,
    pub from: f64,
    pub to: f64,
    pub steps: Vec<StepResult>,
    pub notes: Vec<String>,
}

/// One step of an attempt, and its checks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepResult {
    pub title: String,
    pub command: Option<String>,
    pub from: f64,
    pub to: f64,
    pub checks: Vec<Check>,
}

/// A time in which a watch was blind.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Span {
    pub from: f64,
    pub to: f64,
    pub why: String,
}

/// Something that keeps the lab from being as it was.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Remaining {
    pub case: String,
    pub what: String,
    pub why: Option<String>,
    pub command: Option<String>,
}

/// Something that the run has left other than it was.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeftChanged {
    /// The object as `oc` names it, or the host.
    pub object: String,
    /// What has become of it.
    pub how: String,
}

/// How a result compares with the baseline's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trend {
    New,
    StillFailing,
    Fixed,
    Unchanged,
    NotCompared,
}

impl Trend {
    /// The words for a report, where there is something to say.
    pub fn label(self) -> Option<&'static str> {
        match self {
            Self::New => Some("new"),
            Self::StillFailing => Some("still failing"),
            Self::Fixed => Some("fixed"),
            Self::Unchanged | Self::NotCompared => None,
        }
    }
}

/// The exit codes, from the most harmless to the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Success,
    Blocked,
    Failed,
    NotRestored,
    Usage,
}

impl Exit {
    /// The number that the process ends with.
    pub fn code(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::Failed => 1,
            Self::Usage => 2,
            Self::Blocked => 3,
            Self::NotRestored => 4,
        }
    }
}

impl Attempt {
    fn make_presentable(&mut self) {
        rewrite(presentable, [&mut self.message].into_iter().chain(&mut self.notes));
        for step in &mut self.steps {
            rewrite(presentable, [&mut step.title].into_iter().chain(&mut step.command));
            rewrite_checks(presentable, &mut step.checks);
        }
    }
}

impl CaseResult {
    /// The attempt that gave the case its verdict.
    pub fn decisive(&self) -> Option<&Attempt> {
        self.attempts.iter().find(|attempt| attempt.verdict == self.verdict)
    }

    /// `2 of 5`: the attempts with `verdict`, of those that were not skipped.
    pub fn rate_of(&self, verdict: Verdict) -> String {
        let count =
            |fits: &dyn Fn(Verdict) -> bool| self.attempts.iter().filter(|attempt| fits(attempt.verdict)).count();
        format!("{} of {}", count(&|of| of == verdict), count(&|of| of != Verdict::Skipped))
    }
}

impl Results {
    /// Redacts, clips and escapes the free text. Judging is over by now, so hiding a secret changes no verdict.
    pub fn make_presentable(&mut self) {
        rewrite(presentable, [&mut self.lab, &mut self.restore_command]);
        rewrite(
            presentable,
            [&mut self.route, &mut self.release, &mut self.platform, &mut self.replay_of].into_iter().flatten(),
        );
        rewrite(presentable, &mut self.notes);
        rewrite(presentable, self.blind_spans.iter_mut().map(|span| &mut span.why));
        rewrite(presentable, self.left_changed.iter_mut().map(|left| &mut left.how));
        rewrite(presentable, self.upgrade.iter_mut().map(|upgrade| &mut upgrade.version));
        rewrite(presentable, self.findings.iter_mut().flat_map(|finding| [&mut finding.message, &mut finding.reason]));
        for remaining in &mut self.remaining {
            rewrite(
                presentable,
                [&mut remaining.what].into_iter().chain(&mut remaining.why).chain(&mut remaining.command),
            );
        }
        for case in &mut self.cases {
            case.info.make_presentable();
            rewrite(presentable, [&mut case.message]);
            case.attempts.iter_mut().for_each(Attempt::make_presentable);
        }
    }

    /// How many cases have this verdict.
    pub fn count(&self, verdict: Verdict) -> usize {
        self.cases.iter().filter(|case| case.verdict == verdict).count()
    }

    /// `5 passed, 1 failed`, leaving out the rarer verdicts where they did not occur.
    pub fn tally(&self) -> String {
        let shown = [Verdict::Passed, Verdict::Failed, Verdict::Blocked, Verdict::Known, Verdict::Skipped];
        let shown = shown
            .into_iter()
            .filter(|verdict| matches!(verdict, Verdict::Passed | Verdict::Failed) || self.count(*verdict) > 0);
        shown.map(|verdict| format!("{} {verdict}", self.count(verdict))).collect::<Vec<_>>().join(", ")
    }

    /// Whether the run is known to have left the lab as it found it.
    pub fn is_as_it_was(&self) -> bool {
        self.lab_clean && self.finished && self.left_changed.is_empty()
    }

    /// The gravest exit code that applies.
    pub fn exit(&self) -> Exit {
        if !self.lab_clean {
            Exit::NotRestored
        } else if self.count(Verdict::Failed) > 0 || self.findings.iter().any(Finding::is_fatal) {
            Exit::Failed
        } else if self.count(Verdict::Blocked) > 0 || self.count(Verdict::Skipped) == self.cases.len() {
            Exit::Blocked
        } else {
            Exit::Success
        }
    }

    /// Marks each case as new, still failing or fixed, and notes the steps that became much slower.
    pub fn compare_with(&mut self, baseline: &Self) {
        let earlier: std::collections::HashMap<_, _> =
            baseline.cases.iter().map(|case| (&case.info.id, case)).collect();
        let fails = |verdict| matches!(verdict, Verdict::Failed | Verdict::Known);
        for case in &mut self.cases {
            let before = earlier.get(&case.info.id);
            let failed_before = before.is_some_and(|before| fails(before.verdict));
            case.baseline = Some(match (case.verdict, failed_before) {
                (verdict, true) if fails(verdict) => Trend::StillFailing,
                (verdict, false) if fails(verdict) => Trend::New,
                (Verdict::Passed, true) => Trend::Fixed,
                (verdict, _) if before.is_some_and(|before| before.verdict == verdict) => Trend::Unchanged,
                _ => Trend::NotCompared,
            });
            let comparable =
                before.filter(|before| before.verdict == Verdict::Passed && case.verdict == Verdict::Passed);
            if let Some((now, then)) = case.decisive().zip(comparable.and_then(|before| before.decisive())) {
                case.slower_steps =
                    now.steps.iter().zip(&then.steps).filter_map(|(now, then)| slowdown(now, then)).collect();
            }
        }
    }
}

/// Much slower is twice as long, and by enough that scheduling noise cannot explain it.
fn slowdown(now: &StepResult, then: &StepResult) -> Option<String> {
    let took = now.to - now.from;
    let used_to = then.to - then.from;
    (now.title == then.title && took > 2.0 * used_to && took - used_to > 2.0)
        .then(|| format!("\"{}\" took {took:.1}s, up from {used_to:.1}s", now.title))
}
