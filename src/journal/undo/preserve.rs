//! The undo of whatever happens to the objects that a case preserves.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::recreate::create_again;
use crate::api::{Call, ObjectId, Resource, Target};
use crate::journal::attempt::{Found, Licence, Outcome, UndoTry, waiting};
use crate::object::comeback::exactly;
use crate::object::kinds::{is_irreplaceable, is_numbered, is_stamped_out};
use crate::object::managers::{Manager, OURS, is_anonymous, lost_between};
use crate::object::settings::settings;
use crate::object::{is_terminating, items_at, uid};

/// Makes an object as it was before the first step.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Preserve {
    /// The object.
    pub object: ObjectId,
    /// All of it, as it was.
    pub saved: Value,
}

/// Deletes the members of a selection that were not there before the first step.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Prune {
    /// The type of the selection.
    pub resource: Resource,
    /// The selection, as `oc` takes it.
    pub selection: String,
    /// Every object of the type that was there, selected or not, as `oc` names them. One may join by a new label.
    pub members: BTreeSet<String>,
    /// If there are any, only an object whose name is one of these and a number is deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prefixes: Vec<String>,
}

/// Whether anyone who is not known to be an operator, or a part of the platform, has written `current` since it was `saved`.
async fn is_by_hand(attempt: &UndoTry<'_>, saved: &Value, current: &Value) -> Result<bool> {
    if attempt.licence == Licence::Forced {
        return Ok(false);
    }
    let mut writers = Manager::who_wrote_since(saved, current);
    writers.retain(|writer| writer.has_set_something() && writer.name() != OURS);
    if writers.iter().any(Manager::is_a_person) || (saved.is_null() && is_anonymous(current)) {
        return Ok(true);
    }
    writers.retain(|writer| writer.is_a_named_program() && !writer.is_a_fixture());
    if writers.is_empty() {
        return Ok(false);
    }
    let operators = attempt.cluster.operator_managers().await?;
    Ok(writers.iter().any(|writer| !operators.contains(writer.name())))
}

impl Preserve {
    pub(super) async fn attempt(&self, attempt: &mut UndoTry<'_>) -> Result<Outcome> {
        let Some(Found { id, current }) = attempt.find(&self.object).await? else {
            return Ok(Outcome::Differs("gone, with its type".into()));
        };
        let restored = match current {
            Some(current) if is_terminating(&current) => return waiting("it is still terminating"),
            Some(current) => {
                let wanted = exactly(&self.saved, &current);
                if wanted != settings(&current) {
                    if is_by_hand(attempt, &self.saved, &current).await? {
                        return Ok(Outcome::Differs("someone has changed it by hand, and it stays so".into()));
                    }
                    attempt.note(format!("{id} is preserved, and gets its saved settings back"));
                }
                attempt.set(&id, current, &wanted).await?
            }
            None => match create_again(attempt, &id, &self.saved).await? {
                Ok(created) => {
                    attempt.note(format!("{id} is preserved, and is created again"));
                    created
                }
                Err(why) => return Ok(Outcome::Differs(why)),
            },
        };
        let restored = self.with_its_images(attempt, &id, restored).await?;
        let claim = items_at(&self.saved, "/metadata/managedFields");
        if !lost_between(&self.saved, &restored).is_empty() {
            attempt.give_back_fields(&id, &restored, &[claim]).await?;
        }
        if exactly(&self.saved, &restored) == settings(&restored) {
            return Ok(Outcome::Done);
        }
        Ok(Outcome::Differs("the server did not take the saved copy as it is".into()))
    }

    /// The images that were pushed to a stream are in its status alone, and no controller would find them again.
    async fn with_its_images(&self, attempt: &UndoTry<'_>, id: &ObjectId, stream: Value) -> Result<Value> {
        if !id.resource.is("image.openshift.io", "imagestreams") || uid(&stream) == uid(&self.saved) {
            return Ok(stream);
        }
        let present = items_at(&stream, "/status/tags");
        let is_lacking = |tag: &&Value| {
            let is_it = |other: &Value| other.get("tag").or(other.get("name")) == tag.get("tag");
            !present.iter().chain(items_at(&stream, "/spec/tags")).any(is_it)
        };
        let lacking: Vec<_> = items_at(&self.saved, "/status/tags").iter().filter(is_lacking).collect();
        if lacking.is_empty() {
            return Ok(stream);
        }
        let patch = json!({"status": {"tags": present.iter().chain(lacking).collect::<Vec<_>>()}});
        Ok(attempt.api.once(Call::merge_unchanged(id.patch_path(true), &stream, &patch)).await?)
    }
}

impl Prune {
    pub(super) async fn attempt(&self, attempt: &mut UndoTry<'_>) -> Result<Outcome> {
        let Some(resource) = attempt.cluster.served(&self.resource).await? else { return Ok(Outcome::Done) };
        let target = Target::new(resource, &self.selection.parse().map_err(anyhow::Error::msg)?);
        let mut is_terminating_one = false;
        for object in attempt.api.read_whole(&target).await? {
            let id = target.id_of(&object);
            let is_meant = self.prefixes.is_empty() || is_numbered(&id.name, &self.prefixes);
            if !is_meant || self.members.contains(&id.to_string()) || is_stamped_out(&object) {
                continue;
            }
            if is_by_hand(attempt, &Value::Null, &object).await? {
                attempt.left_changed(&id, "new, and made by hand, so it stays");
                continue;
            }
            // Only the claims of the case's own StatefulSet are known to hold nobody's data.
            let may_hold_data = self.prefixes.is_empty() && is_irreplaceable(&self.resource.qualified_kind());
            if may_hold_data && attempt.licence != Licence::Forced {
                attempt.left_changed(&id, "new, and no copy would bring back what it holds, so it stays");
                continue;
            }
            if !is_terminating(&object) {
                attempt.api.once(Call::delete_unchanged(id.path(), &object)).await?;
                attempt.note(format!("{id} is new among {}, and is deleted", self.selection));
            }
            is_terminating_one |= attempt.api.get(&id.path()).await?.is_some_and(|left| uid(&left) == uid(&object));
        }
        if is_terminating_one { waiting("some are still terminating") } else { Ok(Outcome::Done) }
    }
}
