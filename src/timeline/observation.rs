//! All that a case's verdict rests on. This is a stored format: add to it, but never change a meaning.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::judge::{Key, Moment, Tick, WatchId, seconds};
use crate::model::{Declared, Facts};
use crate::redact::redact_within;

/// One input of a case, in the order in which the case got it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "saw", rename_all = "kebab-case")]
pub enum Observation {
    /// The objects of a selection, as the case first looked.
    Listed { watch: WatchId, objects: Vec<Arc<Value>> },
    /// A write to a selected object. With neither `object` nor `patch`, it is gone.
    Changed {
        watch: WatchId,
        key: Key,
        when: Moment,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        object: Option<Arc<Value>>,
        /// A merge patch to its previous state.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        patch: Option<Value>,
    },
    /// Writes may have been missed.
    Blind { watch: WatchId, when: Moment, why: String },
    /// The case asked something, or acted.
    Answered(Box<Exchange>),
    /// Something other than the lab's answers ended the case, such as a signal.
    Halted { why: String },
    /// One that a later release has added.
    #[serde(other)]
    Unknown,
}

/// A question and its answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exchange {
    /// What was asked.
    pub topic: Topic,
    /// The objects, or the action as a command line.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub about: String,
    /// The answer.
    pub reply: Reply,
    /// When it came.
    #[serde(with = "seconds")]
    pub answered: Tick,
    /// The watches had delivered everything up to this time.
    #[serde(with = "seconds")]
    pub heard: Tick,
}

/// The kinds of question.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    Facts,
    Watch,
    Field,
    Read,
    Namespace,
    Hint,
    CatchUp,
    Vouch,
    /// An action is about to begin.
    Approach,
    Act,
    /// The steps are over.
    End,
    /// Whether the run had the lab to itself.
    Attest,
    /// The undo is over.
    Recover,
    /// One that a later release has added.
    #[serde(other)]
    Unknown,
}

/// The kinds of answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reply {
    /// There is nothing to tell.
    Done,
    /// The lab could not answer, or the action could not be made.
    Trouble(String),
    /// The action is not for this lab, and was not begun.
    Unsuited(String),
    Facts(Facts),
    /// The objects are delivered by this watch, and have been since this time.
    Watching {
        watch: WatchId,
        #[serde(with = "seconds")]
        since: Tick,
        /// The other names of their type.
        #[serde(default)]
        names: Vec<String>,
    },
    /// The schema has the field.
    Declared(Declared),
    Objects(Vec<Arc<Value>>),
    /// Words for a message.
    Remark(String),
    /// An action that has an end of its own has reached it, unless there is a `problem`.
    Ended {
        expected: String,
        problem: Option<String>,
    },
    /// A command has run, in each of these places.
    Ran(Vec<CommandResult>),
    /// The time that the recovery has.
    Allowed(#[serde(with = "seconds")] Tick),
}

/// How a command has ended in one place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommandResult {
    /// A node's name, or "the lab host".
    pub on: String,
    /// Its exit status.
    pub status: i32,
    /// What it printed. It is kept only if a check or an error shows it anyway.
    pub output: Option<String>,
}

impl Observation {
    /// The whole objects in it.
    pub fn objects_mut(&mut self) -> &mut [Arc<Value>] {
        match self {
            Self::Listed { objects, .. } => objects,
            Self::Changed { object, .. } => object.as_mut_slice(),
            Self::Answered(exchange) => match &mut exchange.reply {
                Reply::Objects(objects) => objects,
                _ => &mut [],
            },
            Self::Blind { .. } | Self::Halted { .. } | Self::Unknown => &mut [],
        }
    }

    /// Redacts the objects in it, and what stands for them.
    pub fn redact_objects(&mut self) {
        for object in self.objects_mut() {
            redact_within(Arc::make_mut(object));
        }
        if let Self::Changed { patch: Some(patch), .. } = self {
            redact_within(patch);
        }
    }

    /// Its free text.
    pub(super) fn texts(&mut self) -> Vec<&mut String> {
        match self {
            Self::Blind { why, .. } | Self::Halted { why } => vec![why],
            Self::Answered(exchange) => {
                let mut texts = match &mut exchange.reply {
                    Reply::Trouble(text) | Reply::Unsuited(text) | Reply::Remark(text) => vec![text],
                    Reply::Ended { expected, problem } => problem.iter_mut().chain([expected]).collect(),
                    Reply::Ran(results) => results.iter_mut().flat_map(|result| &mut result.output).collect(),
                    Reply::Facts(facts) => {
                        facts.release.iter_mut().chain(&mut facts.platform).chain(&mut facts.real_operators).collect()
                    }
                    Reply::Done
                    | Reply::Watching { .. }
                    | Reply::Declared(_)
                    | Reply::Objects(_)
                    | Reply::Allowed(_) => Vec::new(),
                };
                texts.push(&mut exchange.about);
                texts
            }
            Self::Listed { .. } | Self::Changed { .. } | Self::Unknown => Vec::new(),
        }
    }
}
