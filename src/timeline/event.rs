//! The lines of `timeline.jsonl`. This is a stored format: add to it, but never change a meaning.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::observation::Observation;
use crate::judge::contract::Finding;
use crate::judge::{Check, KnownIssue, Status, Verdict};
use crate::model::{Facts, OutlineStep};
use crate::redact::presentable;

/// The version of `timeline.jsonl` and `results.json`.
pub const FORMAT: u32 = 2;

/// One line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// Seconds since the run began.
    pub at: f64,
    #[serde(flatten)]
    pub event: Event,
}

/// Something that has happened in a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Event {
    RunStarted(Box<Header>),
    Selected(Box<CaseInfo>),
    Connected {
        route: String,
        facts: Facts,
    },
    Note {
        case: Option<String>,
        text: String,
    },
    CaseStarted {
        case: String,
    },
    StepStarted {
        case: String,
        title: String,
        command: Option<String>,
    },
    StepEnded {
        case: String,
        checks: Vec<Check>,
    },
    /// The verdict. It comes before the undo, and again if the recovery changes it.
    Judged {
        case: String,
        verdict: Verdict,
        message: String,
        checks: Vec<Check>,
        /// The known issues of the header that excuse it, by index.
        #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
        excused_by: BTreeSet<usize>,
    },
    /// An input of the case's verdict.
    Observed {
        case: String,
        what: Observation,
    },
    CaseEnded {
        case: String,
        recovered: bool,
    },
    Change {
        resource: String,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        namespace: String,
        name: String,
        verb: Verb,
        uid: String,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        replayed: bool,
        /// For one that is replayed: the earliest that it can have happened.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        earliest: Option<f64>,
        status: Status,
    },
    /// Changes to `resource` may have been missed from `from` until now.
    Blind {
        resource: String,
        from: f64,
        why: String,
    },
    UndoStored {
        case: String,
        name: String,
        what: String,
        command: String,
    },
    UndoFailed {
        name: String,
        why: String,
    },
    UndoDone {
        name: String,
    },
    /// Something is not as it was, and no undo is pending for it.
    LeftChanged {
        object: String,
        how: String,
    },
    /// The lab was not seen to recover from `case`.
    NotRecovered {
        case: String,
        why: String,
    },
    UpgradeStarted {
        image: String,
    },
    UpgradeRefused,
    UpgradeEnded {
        version: String,
        completed: bool,
    },
    RunEnded,
    /// The findings, as they were before any secret was hidden.
    Concluded {
        findings: Vec<Finding>,
    },
    /// One that a later release has added.
    #[serde(other)]
    Unknown,
}

/// What has become of a watched object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    /// It was there as the watch began.
    Listed,
    Added,
    Modified,
    Deleted,
}

/// What a run was asked to do.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    pub format: u32,
    pub started: Timestamp,
    pub lab: String,
    /// Whether the operators were stand-ins, so that a pass says nothing about OpenShift.
    pub stand_ins: bool,
    /// The arguments that name the same target again.
    pub target_arguments: String,
    pub time_scale: f64,
    /// The time scale takes no deadline below this.
    pub shortest_deadline_seconds: f64,
    pub strict: bool,
    pub known_issues: Vec<KnownIssue>,
    pub polarion: Option<Polarion>,
    /// The folder of the run whose record this one was judged on, with no cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay_of: Option<String>,
}

/// Where results belong in Polarion.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Polarion {
    pub project: String,
    pub run_id: Option<String>,
    /// More run properties, without their `polarion-` prefix.
    pub properties: BTreeMap<String, String>,
}

/// A case, as reports show it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CaseInfo {
    pub id: String,
    pub title: String,
    pub description: String,
    pub polarion: Option<String>,
    pub importance: String,
    pub bugs: Vec<String>,
    pub tags: Vec<String>,
    pub parameters: BTreeMap<String, String>,
    pub disturbs: Vec<String>,
    pub place: String,
    pub outline: Vec<OutlineStep>,
}

impl Header {
    /// The day on which the run began, by which known issues expire.
    pub fn date(&self) -> jiff::civil::Date {
        self.started.to_zoned(jiff::tz::TimeZone::UTC).date()
    }
}

impl CaseInfo {
    /// Redacts, clips and escapes the free text.
    pub fn make_presentable(&mut self) {
        self.rewrite_text(presentable);
    }

    fn rewrite_text(&mut self, how: Rewriting) {
        let outline = self.outline.iter_mut().flat_map(|step| {
            [&mut step.title].into_iter().chain(&mut step.command).chain(&mut step.undo).chain(&mut step.expected)
        });
        let lists = self.bugs.iter_mut().chain(&mut self.tags).chain(self.parameters.values_mut());
        rewrite(how, [&mut self.title, &mut self.description, &mut self.place].into_iter().chain(lists).chain(outline));
    }
}

/// What is done to each piece of free text.
pub type Rewriting = fn(&str) -> String;

pub(super) fn rewrite<'a>(how: Rewriting, texts: impl IntoIterator<Item = &'a mut String>) {
    texts.into_iter().filter(|text| !text.is_empty()).for_each(|text| *text = how(text));
}

pub(super) fn rewrite_checks(how: Rewriting, checks: &mut [Check]) {
    for check in checks {
        rewrite(
            how,
            [&mut check.object, &mut check.expected, &mut check.actual, &mut check.place]
                .into_iter()
                .chain(&mut check.seen)
                .chain(check.faults.iter_mut().map(|fault| &mut fault.text))
                .chain(&mut check.transitions),
        );
    }
}

impl Event {
    /// Passes the free text through `how`.
    pub fn rewrite_text(&mut self, how: Rewriting) {
        match self {
            Self::RunStarted(header) => {
                rewrite(how, [&mut header.lab, &mut header.target_arguments].into_iter().chain(&mut header.replay_of))
            }
            Self::Selected(info) => info.rewrite_text(how),
            Self::Connected { route, facts } => rewrite(
                how,
                [route]
                    .into_iter()
                    .chain(&mut facts.release)
                    .chain(&mut facts.platform)
                    .chain(&mut facts.real_operators),
            ),
            Self::StepStarted { title, command, .. } => rewrite(how, [title].into_iter().chain(command)),
            Self::StepEnded { checks, .. } => rewrite_checks(how, checks),
            Self::Judged { message, checks, .. } => {
                rewrite(how, [message]);
                rewrite_checks(how, checks);
            }
            Self::Change { status, .. } => {
                rewrite(how, &mut status.version);
                for condition in &mut status.conditions {
                    rewrite(
                        how,
                        [&mut condition.name, &mut condition.status, &mut condition.reason, &mut condition.message]
                            .into_iter()
                            .chain(&mut condition.since),
                    );
                }
            }
            Self::UndoStored { what, command, .. } => rewrite(how, [what, command]),
            Self::Observed { what, .. } => rewrite(how, what.texts()),
            Self::Concluded { findings } => {
                rewrite(how, findings.iter_mut().flat_map(|finding| [&mut finding.message, &mut finding.reason]))
            }
            Self::Note { text, .. }
            | Self::LeftChanged { how: text, .. }
            | Self::Blind { why: text, .. }
            | Self::UndoFailed { why: text, .. }
            | Self::NotRecovered { why: text, .. }
            | Self::UpgradeStarted { image: text }
            | Self::UpgradeEnded { version: text, .. } => rewrite(how, [text]),
            Self::CaseStarted { .. }
            | Self::CaseEnded { .. }
            | Self::UndoDone { .. }
            | Self::UpgradeRefused
            | Self::RunEnded
            | Self::Unknown => {}
        }
    }
}
