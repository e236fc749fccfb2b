//! The undo of a creation.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::{Call, ObjectId, Resource, Target};
use crate::cluster::collected;
use crate::journal::attempt::{Licence, Outcome, UndoTry, waiting};
use crate::object::managers::{Manager, is_someone_elses};
use crate::object::{is_terminating, items_at, name, uid};
use crate::text::name_some;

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

/// The tool with which a person has written to `object`.
fn editor_of(object: &Value) -> Option<String> {
    Manager::all(object).iter().find(|manager| manager.is_a_person()).map(|manager| manager.name().to_owned())
}

impl Remove {
    /// Whether `object` is the one that the case created.
    pub fn is_about(&self, object: &Value) -> bool {
        object["metadata"]["annotations"][CREATED_BY] == *self.marker || self.uid.as_deref() == Some(uid(object))
    }

    pub(super) async fn attempt(&self, attempt: &mut UndoTry<'_>) -> Result<Outcome> {
        let Some(found) = attempt.find(&self.object).await? else { return Ok(Outcome::Done) };
        let Some(current) = found.current.filter(|current| self.is_about(current)) else {
            let may_yet_land = self.uid.is_none() && attempt.is_in_doubt();
            if may_yet_land {
                return waiting("the request that creates it may yet land");
            }
            return self.free_its_volume(attempt).await.map(|()| Outcome::Done);
        };
        attempt.progress.lands_by = None;
        let path = found.id.path();
        let finalizers = items_at(&current, "/metadata/finalizers");
        let others: Vec<_> = finalizers.iter().filter(|finalizer| !self.finalizers.contains(finalizer)).collect();
        if !is_terminating(&current) {
            if let Some(why) = self.reason_to_stay(attempt, &current).await? {
                return Ok(Outcome::Differs(format!("it stays, because {why}")));
            }
            attempt.api.once(Call::delete(&path, Some(uid(&current)))).await?;
            if let Some(editor) = editor_of(&current) {
                attempt.note(format!("{} is deleted, with what `{editor}` had written to it", self.object));
            }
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
            self.free_its_volume(attempt).await.map(|()| Outcome::Done)
        }
    }

    /// What of someone else's would be lost with `created`.
    async fn reason_to_stay(&self, attempt: &mut UndoTry<'_>, created: &Value) -> Result<Option<String>> {
        if attempt.licence == Licence::Forced {
            return Ok(None);
        }
        // While the case runs, such an edit is usually its own command's. Since a run died, anyone may have taken it over.
        if let Some(editor) = editor_of(created).filter(|_| attempt.progress.is_inherited) {
            return Ok(Some(format!("someone has written to it with `{editor}`")));
        }
        let mut theirs = self.others_objects_in(attempt, created).await?;
        let owned = attempt.possible_dependents(&self.object).await?;
        let dependents = collected(owned, &mut HashSet::from([uid(created).to_owned()]));
        theirs.extend(dependents.iter().filter(|one| one.is_by_hand).map(|one| one.id.to_string()));
        Ok((!theirs.is_empty()).then(|| format!("someone has made {}", name_some(&theirs))))
    }

    /// What people have made in a namespace, or of a type, that the case created.
    async fn others_objects_in(&self, attempt: &UndoTry<'_>, created: &Value) -> Result<Vec<String>> {
        let is_a_namespace = self.object.resource.is("", "namespaces");
        let is_a_type = self.object.resource.is("apiextensions.k8s.io", "customresourcedefinitions");
        if !(is_a_namespace || is_a_type) {
            return Ok(Vec::new());
        }
        let mut types = attempt.cluster.stored_types().await?;
        types.retain(|one| if is_a_namespace { one.namespaced } else { one.name() == name(created) });
        let operators = Arc::new(attempt.cluster.operator_managers().await?);
        let mut theirs = Vec::new();
        for resource in types {
            let target = Target::all(&resource, is_a_namespace.then(|| name(created)));
            let namer = target.clone();
            let operators = operators.clone();
            let by_hand = move |object: Value| {
                let is_theirs = is_someone_elses(&object, &operators)
                    && !is_terminating(&object)
                    && object["metadata"]["annotations"][CREATED_BY].is_null();
                is_theirs.then(|| namer.id_of(&object).to_string())
            };
            match attempt.api.read_as(&target, Arc::new(by_hand)).await {
                // One broken aggregated API must not keep a namespace for good.
                Err(error) if matches!(error.code(), Some(403 | 404 | 503)) => {}
                found => theirs.extend(found?),
            }
        }
        Ok(theirs)
    }

    /// A volume of the lab's that the case's claim has bound is Released, and no other claim would get it.
    async fn free_its_volume(&self, attempt: &UndoTry<'_>) -> Result<()> {
        let Some(claim) = self.uid.as_deref().filter(|_| self.object.resource == Resource::claims()) else {
            return Ok(());
        };
        let target = Target::all(&Resource::new("v1", "PersistentVolume", "persistentvolumes", false), None);
        let volumes = match attempt.api.read_whole(&target).await {
            Err(error) if error.code() == Some(403) => return Ok(()),
            volumes => volumes?,
        };
        let is_held = |volume: &&Value| {
            volume["spec"]["claimRef"]["uid"] == claim && volume["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
        };
        for volume in volumes.iter().filter(is_held) {
            let id = target.id_of(volume);
            if volume["metadata"]["annotations"]["pv.kubernetes.io/provisioned-by"].is_string() {
                attempt.left_changed(id, format!("it was provisioned for {}, and is retained", self.object));
                continue;
            }
            attempt.api.once(Call::merge_unchanged(id.path(), volume, &json!({"spec": {"claimRef": null}}))).await?;
            attempt.note(format!("{id} is free again, and holds whatever the case has written to it"));
        }
        Ok(())
    }
}
