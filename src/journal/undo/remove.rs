//! The undo of a creation.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cluster::{Call, ObjectId};
use crate::journal::attempt::{Attempt, Licence, Outcome, waiting};
use crate::object::{is_terminating, items_at, uid};

/// Marks an object as created by a case, in case the reply with its UID is lost.
pub const CREATED_BY: &str = "operator-e2e/created-by";

/// Deletes an object that the case created, and no other of its name.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Remove {
    /// The object.
    pub object: ObjectId,
    /// The value of its annotation [`CREATED_BY`].
    pub marker: String,
    /// Known once the server has answered.
    pub uid: Option<String>,
    /// Those that its manifest gave it, which are the case's own to remove.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub finalizers: Vec<Value>,
}

impl Remove {
    /// Whether `object` is the one that the case created.
    pub fn is_about(&self, object: &Value) -> bool {
        object["metadata"]["annotations"][CREATED_BY] == *self.marker || self.uid.as_deref() == Some(uid(object))
    }

    pub(super) async fn attempt(&self, attempt: &mut Attempt<'_>) -> Result<Outcome> {
        let Some(found) = attempt.find(&self.object).await? else { return Ok(Outcome::Done) };
        let Some(current) = found.current.filter(|current| self.is_about(current)) else {
            let may_yet_land = self.uid.is_none() && attempt.is_in_doubt();
            return if may_yet_land { waiting("the request that creates it may yet land") } else { Ok(Outcome::Done) };
        };
        attempt.progress.lands_by = None;
        let path = found.id.path();
        let finalizers = items_at(&current, "/metadata/finalizers");
        let others: Vec<_> = finalizers.iter().filter(|finalizer| !self.finalizers.contains(finalizer)).collect();
        if !is_terminating(&current) {
            attempt.api.once(Call::delete(&path, Some(uid(&current)))).await?;
        } else if attempt.licence >= Licence::LastResort && others.len() < finalizers.len() {
            attempt
                .api
                .once(Call::merge_unchanged(&path, &current, &json!({"metadata": {"finalizers": others}})))
                .await?;
            attempt.note(format!("nothing removed the finalizers that the case gave {}, so the undo did", self.object));
        }
        let left = attempt.find(&self.object).await?.and_then(|found| found.current);
        if left.is_some_and(|left| uid(&left) == uid(&current)) {
            waiting("it is still terminating")
        } else {
            Ok(Outcome::Done)
        }
    }
}
