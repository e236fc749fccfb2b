//! The undo of a deletion.

use std::time::Instant;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::{ApiError, Call, ObjectId, Target};
use crate::journal::attempt::{Found, Licence, Outcome, UndoTry, waiting};
use crate::journal::lock::Lock;
use crate::object::comeback::{exactly, is_restored, settings_for};
use crate::object::kinds::{has_generated_name, is_operator};
use crate::object::managers::{Manager, has_ours};
use crate::object::settings::settings;
use crate::object::{is_terminating, items_at, name, owners, text_at, uid};

/// Brings back a deleted object, or sees its operator do so.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Recreate {
    /// The object.
    pub object: ObjectId,
    /// All of it, as it was deleted.
    pub saved: Value,
    /// Whether an operator is meant to bring it back.
    pub operand: bool,
    /// Whether the case deleted one of its owners, and not the object itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dependent: bool,
    /// For a generated name: the UIDs of those with the same beginning, none of which is its replacement.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub siblings: Vec<String>,
}

/// The owner references of `object`, for the owners that exist now. One to a UID that is gone would get it collected.
async fn owners_now(attempt: &UndoTry<'_>, object: &Value) -> Result<Vec<Value>> {
    let living = attempt.cluster.living_owners(object).await?;
    let renewed = |owner: &Value| {
        let is_it = |other: &&Value| other["kind"] == owner["kind"] && name(other) == text_at(owner, "/name");
        let found = living.iter().map(|(_, other)| other).find(is_it)?;
        let mut owner = owner.clone();
        owner["uid"] = uid(found).into();
        Some(owner)
    };
    Ok(owners(object).iter().filter_map(renewed).collect())
}

/// Creates `saved` again. Returns why it cannot ever be, if so.
pub(super) async fn create_again(
    attempt: &mut UndoTry<'_>,
    id: &ObjectId,
    saved: &Value,
) -> Result<Result<Value, String>> {
    // Were it sent again, the first could land after a later step has deleted the object once more.
    if attempt.progress.creation_lands_by.is_some_and(|by| Instant::now() < by) {
        bail!(ApiError::Unreachable("it has not answered the creation".into()));
    }
    let mut new = settings(saved);
    new["apiVersion"] = id.resource.api_version().into();
    new["metadata"]["ownerReferences"] = owners_now(attempt, saved).await?.into();
    let lands_by = Instant::now() + Lock::write_lands_within();
    let created = attempt.api.once(Call::post(id.collection_path(), &new).strict()).await;
    attempt.progress.creation_lands_by = created.as_ref().is_err_and(ApiError::may_have_landed).then_some(lands_by);
    match created {
        Err(error) if error.is_not_found() => Ok(Err("gone, with its namespace".into())),
        created => Ok(Ok(created?)),
    }
}

impl Recreate {
    fn saved_managers(&self) -> &[Value] {
        items_at(&self.saved, "/metadata/managedFields")
    }

    /// `pristine` is the saved copy without the case's own patches. `deleted` are yet to be brought back.
    pub(super) async fn attempt(
        &self,
        attempt: &mut UndoTry<'_>,
        pristine: &Value,
        deleted: &[&Self],
    ) -> Result<Outcome> {
        let Some(Found { id, current }) = attempt.find(&self.object).await? else {
            return Ok(Outcome::Differs("gone, with its type".into()));
        };
        let is_another = current.as_ref().is_none_or(|current| uid(current) != uid(&self.saved));
        if is_another && self.is_a_replacement(attempt, deleted).await? {
            return Ok(Outcome::Done);
        }
        match current {
            None => self.bring_back(attempt, &id, pristine, deleted).await,
            Some(current) if is_terminating(&current) => waiting(format!(
                "it is still terminating, held by the finalizers {}",
                current["metadata"]["finalizers"]
            )),
            Some(current) if uid(&current) == uid(&self.saved) => {
                self.see_it_stay(attempt, &id, current, deleted).await
            }
            Some(current) if is_operator(&current) => self.see_it_filled_in(attempt, &id, &current).await,
            Some(current) => self.put_settings_onto(attempt, &id, current, pristine).await,
        }
    }

    /// Whether an operator made the saved object in place of one of `deleted`, which is the one to bring back.
    async fn is_a_replacement(&self, attempt: &UndoTry<'_>, deleted: &[&Self]) -> Result<bool> {
        // An entry with the same UID is from a try that someone's write has outdated.
        let is_its_forerunner = |one: &&&Self| one.object == self.object && uid(&one.saved) != uid(&self.saved);
        let is_by_hand = Manager::all(&self.saved).iter().any(Manager::is_a_person);
        let Some(earlier) = deleted.iter().rfind(is_its_forerunner).filter(|_| !is_by_hand) else { return Ok(false) };
        Ok(settings_for(&earlier.saved, &self.saved, &attempt.cluster.operator_managers().await?).is_some())
    }

    fn awaits_an_owner(&self, deleted: &[&Self]) -> bool {
        owners(&self.saved).iter().any(|owner| deleted.iter().any(|other| owner["uid"] == uid(&other.saved)))
    }

    /// Whether its operator has had its time. What went with an owner needs less, once that is back.
    fn is_overdue(&self, attempt: &mut UndoTry<'_>) -> bool {
        match attempt.licence {
            Licence::Gentle => false,
            Licence::Dependents(grace) => {
                self.dependent && attempt.progress.owner_back_since.get_or_insert_with(Instant::now).elapsed() >= grace
            }
            Licence::LastResort | Licence::Forced => true,
        }
    }

    async fn bring_back(
        &self,
        attempt: &mut UndoTry<'_>,
        id: &ObjectId,
        pristine: &Value,
        deleted: &[&Self],
    ) -> Result<Outcome> {
        let is_forced = attempt.licence == Licence::Forced;
        if self.operand && !is_forced {
            if self.is_replaced(attempt, id).await? {
                return Ok(Outcome::Done);
            }
            if !owners(&self.saved).is_empty() && owners_now(attempt, &self.saved).await?.is_empty() {
                let is_final = !self.awaits_an_owner(deleted) && self.is_overdue(attempt);
                return if is_final {
                    Ok(Outcome::Differs("gone, with its owner".into()))
                } else {
                    waiting("its owner is not back")
                };
            }
            if !self.is_overdue(attempt) {
                return waiting("its operator has not brought it back");
            }
        }
        let created = match create_again(attempt, id, pristine).await? {
            Ok(created) => created,
            Err(why) => return Ok(Outcome::Differs(why)),
        };
        if self.operand && !is_forced {
            attempt
                .note(format!("no operator brought back {id}, so it was created from the saved copy as a last resort"));
        }
        attempt.give_back_fields(id, &created, &[self.saved_managers()]).await?;
        if is_operator(&created) { waiting("its operator has not filled it in") } else { Ok(Outcome::Done) }
    }

    /// Whether its owner has made another in its place, under a new name.
    async fn is_replaced(&self, attempt: &UndoTry<'_>, id: &ObjectId) -> Result<bool> {
        if !has_generated_name(&self.saved) {
            return Ok(false);
        }
        let shares_an_owner = |other: &Value| {
            owners(other).iter().any(|one| owners(&self.saved).iter().any(|own| own["name"] == one["name"]))
        };
        let is_its_replacement = |other: &Value| {
            other["metadata"]["generateName"] == self.saved["metadata"]["generateName"]
                && shares_an_owner(other)
                && !self.siblings.iter().any(|sibling| sibling == uid(other))
        };
        Ok(attempt
            .api
            .outlines(&Target::all(&id.resource, id.namespace.as_deref()))
            .await?
            .iter()
            .any(is_its_replacement))
    }

    /// The deletion has not happened. It may still be on its way, from us or from the garbage collector.
    async fn see_it_stay(
        &self,
        attempt: &mut UndoTry<'_>,
        id: &ObjectId,
        current: Value,
        deleted: &[&Self],
    ) -> Result<Outcome> {
        if !self.dependent {
            let current = attempt.fence_off(id, current).await?;
            return attempt.give_back_fields(id, &current, &[]).await.map(|()| Outcome::Done);
        }
        let living = owners_now(attempt, &current).await?;
        if self.awaits_an_owner(deleted) {
            return waiting("its owner is not back");
        }
        let is_doomed = !living.iter().any(|owner| owners(&current).contains(owner));
        if is_doomed && (living.is_empty() || !self.is_overdue(attempt)) {
            if attempt.licence >= Licence::LastResort {
                return Ok(Outcome::Differs("its owner is gone".into()));
            }
            return waiting("the garbage collector has yet to take it");
        }
        // The garbage collector takes an owner that is gone off an object that has others.
        let mut wanted = owners_now(attempt, &self.saved).await?;
        let added: Vec<_> = living.into_iter().filter(|owner| !wanted.contains(owner)).collect();
        wanted.extend(added);
        if wanted != owners(&current) {
            let patch = Call::merge_unchanged(id.path(), &current, &json!({"metadata": {"ownerReferences": wanted}}));
            attempt.give_back_fields(id, &attempt.api.once(patch).await?, &[self.saved_managers()]).await?;
        }
        Ok(Outcome::Done)
    }

    /// A ClusterOperator without conditions makes ClusterVersion fail, so it is not back.
    async fn see_it_filled_in(&self, attempt: &mut UndoTry<'_>, id: &ObjectId, current: &Value) -> Result<Outcome> {
        let has_conditions = |operator: &Value| !items_at(operator, "/status/conditions").is_empty();
        if has_conditions(current) || !has_conditions(&self.saved) {
            return Ok(Outcome::Done);
        }
        if attempt.licence < Licence::LastResort {
            return waiting("its operator has not filled it in");
        }
        let patch = Call::merge_unchanged(id.patch_path(true), current, &json!({"status": self.saved["status"]}));
        let filled = attempt.api.once(patch).await?;
        attempt.left_changed(id, "its operator did not fill it in, so it has its saved status as a last resort");
        attempt.give_back_fields(id, &filled, &[self.saved_managers()]).await.map(|()| Outcome::Done)
    }

    async fn put_settings_onto(
        &self,
        attempt: &UndoTry<'_>,
        id: &ObjectId,
        current: Value,
        pristine: &Value,
    ) -> Result<Outcome> {
        let current = if attempt.licence == Licence::Forced {
            let wanted = exactly(pristine, &current);
            attempt.set(id, current, &wanted).await?
        } else if is_restored(pristine, &current) {
            current
        } else {
            let Some(wanted) = settings_for(pristine, &current, &attempt.cluster.operator_managers().await?) else {
                return Ok(Outcome::Differs("someone else has created it again, and it stays as they made it".into()));
            };
            attempt.set(id, current, &wanted).await?
        };
        if has_ours(&current) {
            attempt.give_back_fields(id, &current, &[self.saved_managers()]).await?;
        }
        Ok(Outcome::Done)
    }
}
