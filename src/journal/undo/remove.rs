//! The undo of a creation.

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::{Call, ObjectId, Resource, Target};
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
            let theirs = self.others_objects_in(attempt, &current).await?;
            if !theirs.is_empty() {
                return Ok(Outcome::Differs(format!("it stays, because someone has made {}", name_some(&theirs))));
            }
            attempt.api.once(Call::delete(&path, Some(uid(&current)))).await?;
            if let Some(editor) = Manager::all(&current).iter().find(|manager| manager.is_a_person()) {
                attempt.note(format!("{} is deleted, with what `{}` had written to it", self.object, editor.name()));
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

    /// What people have made in a namespace, or of a type, that the case created.
    async fn others_objects_in(&self, attempt: &UndoTry<'_>, created: &Value) -> Result<Vec<String>> {
        let is_a_namespace = self.object.resource.is("", "namespaces");
        let is_a_type = self.object.resource.is("apiextensions.k8s.io", "customresourcedefinitions");
        if attempt.licence == Licence::Forced || !(is_a_namespace || is_a_type) {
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
