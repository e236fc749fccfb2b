//! The undo of a request for an upgrade that has not been accepted.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::{Call, ObjectId};
use crate::journal::attempt::{Found, Outcome, UndoTry, waiting};
use crate::judge::Acceptance;
use crate::object::revert::difference;
use crate::object::text_at;

/// Puts back ClusterVersion's `desiredUpdate`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Withdraw {
    /// The release that was asked for.
    pub image: String,
    /// `desiredUpdate` before.
    pub before: Value,
    /// The fields that others owned before, in the form of `managedFields`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owners: Vec<Value>,
}

impl Withdraw {
    pub(super) async fn attempt(&self, attempt: &mut UndoTry<'_>) -> Result<Outcome> {
        let Some(Found { id, current: Some(current) }) = attempt.find(&ObjectId::cluster_version()).await? else {
            return Ok(Outcome::Done);
        };
        match Acceptance::of(&current, &self.image) {
            // Withdrawing the request now would ask for a downgrade.
            Acceptance::Accepted => return Ok(Outcome::Done),
            Acceptance::Unclear => return waiting("the version operator may have begun the upgrade"),
            Acceptance::Pending | Acceptance::Refused(_) => {}
        }
        let withdrawn = if text_at(&current, "/spec/desiredUpdate/image") == self.image {
            let patch = json!({"spec": {"desiredUpdate": difference(&current["spec"]["desiredUpdate"], &self.before)}});
            attempt.api.once(Call::merge_unchanged(id.path(), &current, &patch)).await?
        } else {
            attempt.fence_off(&id, current).await?
        };
        attempt.give_back_fields(&id, &withdrawn, &[&self.owners]).await.map(|()| Outcome::Done)
    }
}
