//! Any kind of undo: its wording, and the attempt at it.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::command::UndoCommand;
use super::host_up::HostUp;
use super::preserve::{Preserve, Prune};
use super::recreate::Recreate;
use super::remove::Remove;
use super::revert::Revert;
use super::withdraw::Withdraw;
use crate::api::ObjectId;
use crate::journal::attempt::{Outcome, UndoTry};
use crate::journal::lock::NAMESPACE;
use crate::object::uid;
use crate::redact;
use crate::text::shell_word;

/// How one change is taken back.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Undo {
    /// Deletes what was created.
    Remove(Remove),
    /// Takes back a patch.
    Revert(Revert),
    /// Brings back what was deleted.
    Recreate(Recreate),
    /// Makes a preserved object as it was.
    Preserve(Preserve),
    /// Deletes what is new in a preserved selection.
    Prune(Prune),
    /// Withdraws the request for an upgrade.
    Upgrade(Withdraw),
    /// Runs a command's `undo`.
    Command(UndoCommand),
    /// Sees a node come back.
    HostUp(HostUp),
    /// Everything is undone, and the lab has yet to be seen to recover.
    Recover,
}

fn reverts_of<'a>(object: &ObjectId, undos: &[&'a Undo]) -> Vec<&'a Revert> {
    let of_object = undos.iter().rev().filter(|undo| undo.object() == Some(object));
    of_object.map_while(|undo| if let Undo::Revert(revert) = undo { Some(revert) } else { None }).collect()
}

/// `state` of `object`, without the patches that `undos` hold.
pub fn without_reverts(object: &ObjectId, state: &Value, undos: &[&Undo]) -> Value {
    reverts_of(object, undos).iter().fold(state.clone(), |state, revert| revert.taken_back(&state))
}

impl Undo {
    /// The one object that it is about.
    pub fn object(&self) -> Option<&ObjectId> {
        match self {
            Self::Remove(Remove { object, .. })
            | Self::Revert(Revert { object, .. })
            | Self::Recreate(Recreate { object, .. })
            | Self::Preserve(Preserve { object, .. }) => Some(object),
            Self::Prune(_) | Self::Upgrade(_) | Self::Command(_) | Self::HostUp(_) | Self::Recover => None,
        }
    }

    /// Whether it is for the deletion of this very object.
    pub fn is_deletion_of(&self, object: &Value) -> bool {
        matches!(self, Self::Recreate(Recreate { saved, .. }) if uid(saved) == uid(object))
    }

    /// Whether an operator is to do it.
    pub fn is_left_to_operator(&self) -> bool {
        matches!(self, Self::Recreate(Recreate { operand: true, .. }))
    }

    /// Whether it is done after the recovery, when the operators have stopped doing harm.
    pub fn is_of_preserved(&self) -> bool {
        matches!(self, Self::Preserve(_) | Self::Prune(_))
    }

    /// Whether it can be done while the API is down.
    pub fn needs_no_api(&self) -> bool {
        matches!(self, Self::Command(_) | Self::HostUp(HostUp { bmc: Some(_), .. }))
    }

    pub(in crate::journal) fn learn_secrets(&self) {
        match self {
            Self::Revert(revert) => revert.learn_secrets(),
            Self::Recreate(Recreate { saved, .. }) | Self::Preserve(Preserve { saved, .. }) => {
                redact::learn_object(saved)
            }
            Self::HostUp(HostUp { bmc: Some(bmc), .. }) => redact::learn(&bmc.password),
            Self::Command(command) => command.secrets.iter().for_each(|secret| redact::learn(secret)),
            _ => {}
        }
    }

    /// What is to be done, as the end of a sentence that begins "still to".
    pub fn describe(&self) -> String {
        match self {
            Self::Remove(Remove { object, .. }) => format!("delete {object}"),
            Self::Revert(Revert { object, .. }) => format!("revert the patch to {object}"),
            Self::Recreate(Recreate { object, operand: true, .. }) => format!("see the operand {object} come back"),
            Self::Recreate(Recreate { object, .. }) => format!("put back {object}"),
            Self::Preserve(Preserve { object, .. }) => format!("make {object} as it was"),
            Self::Prune(prune) => format!("delete what is new among {}", prune.selection),
            Self::Upgrade(Withdraw { image, .. }) => format!("withdraw the request to upgrade to {image}"),
            Self::Command(command) => format!("run the undo command on {}", command.place()),
            Self::HostUp(HostUp { node, .. }) => format!("have node {node} switched on and Ready"),
            Self::Recover => "see the lab recover".into(),
        }
    }

    /// How to do it by hand. `entry` is the name of its journal entry, which holds what must not be printed.
    pub fn command_line(&self, entry: &str) -> String {
        let stored = |filter: &str| {
            let secret = format!(r"oc get secret {entry} -n {NAMESPACE} -o jsonpath='{{.data.undo\.json\.gz}}'");
            format!("{secret} | base64 -d | gunzip | jq -c '.undo.{filter}'")
        };
        let applied = |kind: &str| {
            let assigned = ".metadata.uid, .metadata.resourceVersion, .metadata.managedFields, .status";
            format!("{} | oc apply -f -", stored(&format!("{kind}.saved | del({assigned})")))
        };
        match self {
            Self::Remove(Remove { object, .. }) => format!("oc delete {object}"),
            Self::Revert(revert) => revert.command_line(stored),
            Self::Recreate(_) => applied("recreate"),
            Self::Preserve(_) => applied("preserve"),
            Self::Prune(prune) => format!("{}  # delete the others of {}", stored("prune.members"), prune.selection),
            Self::Upgrade(_) => "oc adm upgrade --clear".into(),
            Self::Command(UndoCommand { node: Some(node), script, .. }) => {
                format!("ssh core@{} {}", node.address, shell_word(script))
            }
            Self::Command(UndoCommand { script, .. }) => script.clone(),
            Self::HostUp(HostUp { node, .. }) => {
                format!("oc wait node/{node} --for condition=Ready  # after switching its host on")
            }
            Self::Recover => "oc get clusteroperators".into(),
        }
    }

    /// Makes a saved copy what the object was before the case, for an entry that is to stand alone.
    pub(in crate::journal) fn absorb(&mut self, earlier: &[&Self]) {
        if let Self::Recreate(Recreate { object, saved, .. }) = self {
            *saved = without_reverts(object, saved, earlier);
        }
    }

    /// One attempt. `earlier` are the undos that come after this one, in the order of their changes.
    pub(in crate::journal) async fn attempt(&self, attempt: &mut UndoTry<'_>, earlier: &[&Self]) -> Result<Outcome> {
        match self {
            Self::Remove(remove) => remove.attempt(attempt).await,
            Self::Revert(revert) => revert.attempt(attempt, &reverts_of(&revert.object, earlier)).await,
            Self::Recreate(recreate) => {
                let pristine = without_reverts(&recreate.object, &recreate.saved, earlier);
                let deleted =
                    earlier.iter().filter_map(|undo| if let Self::Recreate(one) = undo { Some(one) } else { None });
                recreate.attempt(attempt, &pristine, &deleted.collect::<Vec<_>>()).await
            }
            Self::Preserve(preserve) => preserve.attempt(attempt).await,
            Self::Prune(prune) => prune.attempt(attempt).await,
            Self::Upgrade(withdraw) => withdraw.attempt(attempt).await,
            Self::Command(command) => command.attempt(attempt).await,
            Self::HostUp(host_up) => host_up.attempt(attempt).await,
            Self::Recover => Ok(Outcome::Done),
        }
    }
}
