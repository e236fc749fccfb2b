//! Deletes objects, once they and what would go with them are saved.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::ledger::Changes;
use super::write::{MOST_TRIES, Sent, Write};
use crate::api::{Call, ObjectId, Resource, Target};
use crate::cluster::{Owned, collected};
use crate::journal::{NAMESPACE, Recreate, Undo, without_reverts};
use crate::object::kinds::{has_finished, has_generated_name, is_irreplaceable, is_operand, is_stamped_out, kind_of};
use crate::object::settings::settings;
use crate::object::{is_terminating, owners, text_at, uid};

/// One object that is about to be deleted.
struct Deletion {
    id: ObjectId,
    object: Value,
    /// Whether its undo needs a copy of it.
    is_saved: bool,
}

fn undo_of(id: &ObjectId, object: &Value, dependent: bool, owned: &[Owned]) -> Undo {
    let is_a_sibling = |other: &&Owned| {
        other.id.resource == id.resource
            && other.outline["metadata"]["generateName"] == object["metadata"]["generateName"]
    };
    let siblings = owned.iter().filter(|_| has_generated_name(object)).filter(is_a_sibling);
    Undo::Recreate(Recreate {
        object: id.clone(),
        saved: object.clone(),
        operand: is_operand(object),
        dependent,
        siblings: siblings.map(|sibling| uid(&sibling.outline).to_owned()).collect(),
    })
}

/// Whether a quota's refusal, `… used: pods=3, limited: pods=2`, shows that it has no room even for what is there.
fn is_over_quota_already(refusal: &str) -> bool {
    let counts = |label: &str| {
        let list = refusal.split(label).nth(1).and_then(|rest| rest.split(' ').next()).unwrap_or_default();
        list.split(',').map(|entry| entry.split_once('=')?.1.parse::<u64>().ok()).collect::<Vec<_>>()
    };
    counts("used: ").into_iter().zip(counts("limited: ")).any(|(used, limit)| limit.is_some() && used > limit)
}

impl Changes {
    /// Deletes each object of `target`. Nothing is deleted unless all can be.
    pub async fn delete(&mut self, target: &Target) -> Result<()> {
        self.last_write = None;
        let mut objects = self.subjects(target).await?;
        objects.retain(|object| !is_terminating(object));
        ensure!(!objects.is_empty(), "{} is being deleted already", target.objects);
        let owned = self.owned_objects(target.namespace.as_deref()).await?;
        let mut gone: HashSet<_> = objects.iter().map(|object| uid(object).to_owned()).collect();
        let mut deletions = Vec::new();
        let mut endpoints = Vec::new();
        for object in objects {
            let id = target.id_of(&object);
            let is_saved = self.weigh(&id, &object).await.with_context(|| format!("cannot delete {id}"))?;
            endpoints.extend(self.weigh_endpoints(&id, &object).await?);
            deletions.push(Deletion { id, object, is_saved });
        }
        let dependents = self.weigh_dependents(&owned, &mut gone).await;
        let dependents = dependents.with_context(|| format!("cannot delete {}", target.objects))?;
        // A dependent may have several of them as its owners, so all are saved before the first goes.
        for undo in dependents.into_iter().rev().chain(endpoints) {
            self.store(undo).await?;
        }
        for deletion in deletions {
            let id = deletion.id.clone();
            let is_gone_by_itself =
                !self.delete_one(deletion, &owned).await.with_context(|| format!("cannot delete {id}"))?;
            ensure!(!is_gone_by_itself || target.objects.name.is_none(), "someone else has deleted {id} meanwhile");
        }
        Ok(())
    }

    /// Refuses what no copy of `object` would bring back. Returns whether a copy is needed.
    async fn weigh_loss(&self, id: &ObjectId, object: &Value) -> Result<bool> {
        if self.is_own(object).await? {
            return Ok(false);
        }
        let is_pod = id.resource == Resource::pods();
        if is_irreplaceable(&kind_of(object)) {
            return self.destroy(id, "no copy brings back what it holds").map(|()| false);
        }
        if has_finished(object) {
            if !is_pod && owners(object).is_empty() {
                self.destroy(id, "it has finished, and would run again")?;
            }
            return Ok(false);
        }
        if object["spec"]["paused"] == true && object["status"]["replicas"].is_number() {
            self.destroy(id, "it is paused, so its copy would start no pods")?;
        }
        self.check_pod(object).await?;
        Ok(true)
    }

    /// The same for an object that the case names, with what its undo needs.
    async fn weigh(&self, id: &ObjectId, object: &Value) -> Result<bool> {
        let is_ours =
            id.namespace.as_deref() == Some(NAMESPACE) || (id.resource.is("", "namespaces") && id.name == NAMESPACE);
        ensure!(!is_ours, "the namespace {NAMESPACE} holds the lock and the journal");
        let is_replaced = id.resource == Resource::pods() && is_stamped_out(object) && has_generated_name(object);
        if !self.weigh_loss(id, object).await? || is_replaced {
            return Ok(false);
        }
        self.ensure_undo_is_allowed("create", &id.target()).await?;
        self.check_own_access(id, object, "create").await?;
        if !is_operand(object) {
            self.check_creation(id, object).await?;
        }
        Ok(true)
    }

    /// Tries the undo as a dry run. The server validates and admits a copy before it finds that the name is taken.
    async fn check_creation(&self, id: &ObjectId, object: &Value) -> Result<()> {
        let call = Call::post(id.collection_path(), &settings(object)).dry_run();
        let Err(error) = self.cluster().api.patiently(call).await else { return Ok(()) };
        // These come from the object itself, which still holds its address and its share of a quota.
        let message = error.to_string();
        let is_in_its_own_way = ["already", "dry run"].iter().any(|words| message.contains(words))
            || (message.contains("exceeded quota") && !is_over_quota_already(&message));
        if error.is_transient() {
            return Err(error.into());
        }
        // A webhook that cannot be reached has refused nothing, and the undo waits for it.
        if (error.is_invalid() || error.code() == Some(403)) && !is_in_its_own_way {
            self.destroy(id, &format!("the server would not create it again: {error}"))?;
        }
        Ok(())
    }

    /// The undos of what the garbage collector takes or changes once the objects with the UIDs `gone` are, owners first.
    async fn weigh_dependents(&self, owned: &[Owned], gone: &mut HashSet<String>) -> Result<Vec<Undo>> {
        let mut dependents = collected(owned, gone);
        let loses_an_owner = |one: &&Owned| {
            let mut owners = owners(&one.outline).iter();
            !gone.contains(uid(&one.outline)) && owners.any(|owner| gone.contains(text_at(owner, "/uid")))
        };
        dependents.extend(owned.iter().filter(loses_an_owner));
        let mut undos = Vec::new();
        for Owned { id, outline, .. } in dependents {
            // Only a pod can hold data that its outline does not show.
            if is_stamped_out(outline) && id.resource != Resource::pods() {
                continue;
            }
            let Some(object) = self.cluster().api.get(&id.path()).await? else { continue };
            let stays = !gone.contains(uid(outline));
            if (stays || self.weigh_loss(id, &object).await?) && !is_stamped_out(&object) {
                self.ensure_undo_is_allowed(if stays { "patch" } else { "create" }, &id.target()).await?;
                // A case that runs beside this one may have patched it, and finds nothing to undo once it is gone.
                let others = self.journal.undos_of_others(&self.owner.case);
                let object = without_reverts(id, &object, &Vec::from_iter(&others));
                undos.push(undo_of(id, &object, true, owned));
            }
        }
        Ok(undos)
    }

    /// The undo for a Service's Endpoints, which the server deletes with it. Only a selector makes them again.
    async fn weigh_endpoints(&self, id: &ObjectId, service: &Value) -> Result<Option<Undo>> {
        if !id.resource.is("", "services") || service["spec"]["selector"].is_object() {
            return Ok(None);
        }
        let id = ObjectId { resource: Resource::new("v1", "Endpoints", "endpoints", true), ..id.clone() };
        let Some(endpoints) = self.cluster().api.get(&id.path()).await? else { return Ok(None) };
        Ok(self.weigh(&id, &endpoints).await?.then(|| undo_of(&id, &endpoints, false, &[])))
    }

    /// Returns false if someone else has deleted it first.
    async fn delete_one(&mut self, deletion: Deletion, owned: &[Owned]) -> Result<bool> {
        let Deletion { id, mut object, is_saved } = deletion;
        let earlier = self.pending.len();
        let old_uid = uid(&object).to_owned();
        let is_gone = |now: Option<&Value>| now.is_none_or(|now| uid(now) != old_uid || is_terminating(now));
        let mut journaled = None;
        for _ in 0..MOST_TRIES {
            // Where only its status has moved, the saved copy still holds.
            if is_saved && journaled != Some(settings(&object)) {
                self.forget_from(earlier).await;
                self.store(undo_of(&id, &object, false, owned)).await?;
                journaled = Some(settings(&object));
            }
            let call = if is_saved {
                Call::delete_unchanged(id.path(), &object)
            } else {
                Call::delete(id.path(), Some(&old_uid))
            };
            let write = Write {
                id: &id,
                before: &object,
                call,
                is_journaled: is_saved,
                moves_generation: object["metadata"]["generation"].is_number(),
            };
            match self.send(write, is_gone).await? {
                Sent::Made(_) | Sent::Seen => return Ok(true),
                Sent::Refused(error) if !error.is_not_found() => {
                    self.forget_from(earlier).await;
                    return Err(error.into());
                }
                Sent::Refused(_) | Sent::Outdated => {}
            }
            match self.cluster().api.get(&id.path()).await?.filter(|now| !is_gone(Some(now))) {
                Some(now) => object = now,
                None => {
                    self.forget_from(earlier).await;
                    return Ok(false);
                }
            }
        }
        self.forget_from(earlier).await;
        bail!("it changes too often to be saved")
    }
}
