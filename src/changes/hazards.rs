//! What cannot be undone is not done, unless `--allow destroy` says so.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::ledger::Changes;
use super::patch::Preview;
use crate::api::{Call, ObjectId, Resource, Target};
use crate::cluster::collected;
use crate::journal::{NAMESPACE, without_reverts};
use crate::model::Need;
use crate::object::kinds::{claim_prefixes, data_in_pod, has_finished, is_numbered, is_on_its_last_try, kind_of};
use crate::object::revert::is_applied;
use crate::object::{is_terminating, items_at, name, one_way, owners, text_at, uid};
use crate::timeline::Event;

/// How the authorizer names a role, a binding or an account when it says why it allows something.
fn as_the_authorizer_names(object: &Value) -> Option<String> {
    let kind = text_at(object, "/kind");
    let in_namespace = format!("{}/{}", name(object), text_at(object, "/metadata/namespace"));
    match kind_of(object).trim_end_matches(".rbac.authorization.k8s.io") {
        "ClusterRole" | "ClusterRoleBinding" | "Role" => Some(format!(" {kind} {:?}", name(object))),
        "RoleBinding" | "ServiceAccount" => Some(format!(" {kind} {in_namespace:?}")),
        _ => None,
    }
}

impl Changes {
    /// Refuses a change by which `object` would be lost or changed for good, or else records it.
    pub(super) fn destroy(&self, object: &ObjectId, why: &str) -> Result<()> {
        if !self.allowed.contains(&Need::Destroy) {
            bail!("that cannot be undone, and needs --allow destroy: {object}: {why}");
        }
        let how = format!("under --allow destroy: {why}");
        self.cluster().log.emit(Event::LeftChanged { object: object.to_string(), how });
        Ok(())
    }

    pub(super) async fn ensure_undo_is_allowed(&self, verb: &str, target: &Target) -> Result<()> {
        if self.cluster().permission(verb, target).await?.is_none() {
            bail!("permission denied: the undo would have to {verb} {}, so the change was not made", target.objects);
        }
        Ok(())
    }

    /// Refuses to take away the role, binding or account by which the undo would have to `verb` it.
    pub(super) async fn check_own_access(&self, id: &ObjectId, object: &Value, verb: &str) -> Result<()> {
        let Some(named) = as_the_authorizer_names(object) else { return Ok(()) };
        let journal = Target::all(&Resource::secrets(), Some(NAMESPACE));
        for (verb, target) in [(verb, &id.target()), ("delete", &journal)] {
            if self.cluster().permission(verb, target).await?.is_some_and(|reason| reason.contains(&named)) {
                return self.destroy(id, "this run's own permissions come from it");
            }
        }
        Ok(())
    }

    /// Refuses to remove a pod that holds data, or that is its Job's last try.
    pub(super) async fn check_pod(&self, pod: &Value) -> Result<()> {
        let is_of_a_job = owners(pod).iter().any(|owner| owner["kind"] == "Job") && !has_finished(pod);
        if (data_in_pod(pod).is_none() && !is_of_a_job) || self.is_own(pod).await? {
            return Ok(());
        }
        let id = Target::all(&Resource::pods(), None).id_of(pod);
        if let Some(volume) = data_in_pod(pod) {
            return self.destroy(&id, &format!("the data in its emptyDir volume {volume} goes with it"));
        }
        if self.cluster().living_owners(pod).await?.iter().any(|(_, job)| is_on_its_last_try(job)) {
            return self.destroy(&id, "its Job has no try left, and would fail for good");
        }
        Ok(())
    }

    /// Refuses to create a workload that would adopt what is there already: its undo would delete that too.
    pub(super) async fn check_adoption(&self, id: &ObjectId, manifest: &Value) -> Result<()> {
        let labels = manifest["spec"]["selector"].get("matchLabels").unwrap_or(&manifest["spec"]["selector"]);
        let has_labels = |object: &Value| labels.is_object() && is_applied(labels, &object["metadata"]["labels"]);
        let mut adopted = Vec::new();
        let mut look_among = async |resource: Resource, is_adopted: &(dyn Fn(&Value) -> bool + Sync)| {
            let target = Target::all(&resource, id.namespace.as_deref());
            let found = match self.cluster().api.read(&target).await {
                Err(error) if error.code() == Some(403) => Vec::new(),
                found => found?,
            };
            let found =
                found.into_iter().filter(|one| owners(one).is_empty() && !is_terminating(one) && is_adopted(one));
            adopted.extend(found.map(|object| (target.id_of(&object), object)));
            anyhow::Ok(())
        };
        match kind_of(manifest).as_str() {
            "Deployment.apps" => {
                look_among(Resource::new("apps/v1", "ReplicaSet", "replicasets", true), &has_labels).await?
            }
            "ReplicaSet.apps" | "ReplicationController" | "DaemonSet.apps" => {
                look_among(Resource::pods(), &has_labels).await?
            }
            "StatefulSet.apps"
                if manifest["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete" =>
            {
                let prefixes = claim_prefixes(manifest);
                look_among(Resource::claims(), &|claim| is_numbered(name(claim), &prefixes)).await?;
            }
            _ => {}
        }
        for (adopted, object) in adopted {
            if !self.is_own(&object).await? {
                self.destroy(&adopted, &format!("{id} would adopt it, and its undo would delete both"))?;
            }
        }
        Ok(())
    }

    /// Refuses a patch that the server would not take back, or that takes something else with it.
    pub(super) async fn check_patch(&mut self, id: &ObjectId, preview: &Preview) -> Result<()> {
        let Preview { before, after } = preview;
        let pristine = without_reverts(id, before, &self.undos());
        let is_deleted_by_the_case = self.undos().iter().any(|undo| undo.is_deletion_of(before));
        let refusal = match (one_way::refusal(before, after), self.schema_with_rules(&id.resource).await?) {
            // Its saved copy has the finalizer.
            _ if is_deleted_by_the_case => None,
            (None, Some(schema)) => one_way::refusal_by_schema(&schema, before, after),
            (refusal, _) => refusal,
        };
        if let Some(why) = refusal.as_deref().or(one_way::loss(&pristine, after)) {
            self.destroy(id, why)?;
        }
        let asks_for_an_upgrade = *id == ObjectId::cluster_version()
            && before["spec"]["desiredUpdate"] != after["spec"]["desiredUpdate"]
            && !after["spec"]["desiredUpdate"].is_null();
        if asks_for_an_upgrade && !self.allowed.contains(&Need::Upgrade) {
            bail!("that starts an upgrade, which cannot be undone and needs --allow upgrade");
        }
        if owners(before) != owners(after) && !owners(after).is_empty() {
            let living = self.cluster().living_owners(after).await?;
            if !living.iter().any(|(_, owner)| owners(after).iter().any(|named| named["uid"] == uid(owner))) {
                self.destroy(id, "none of its owners would exist, so the garbage collector would delete it")?;
            }
        }
        if one_way::revokes(before, after) {
            self.check_own_access(id, before, "patch").await?;
            self.check_may_grant(id).await?;
        }
        if one_way::evicts_pods(before, after) {
            self.check_may_be_drained(before).await?;
        }
        if one_way::unlabels_a_node(before, after) {
            for pod in self.pods_on(before, |pod| data_in_pod(pod).is_some()).await? {
                let is_of_a_daemon_set = owners(&pod).iter().any(|owner| owner["kind"] == "DaemonSet");
                let selector = &pod["spec"]["nodeSelector"];
                if is_of_a_daemon_set && selector.is_object() && !is_applied(selector, &after["metadata"]["labels"]) {
                    self.check_pod(&pod).await?;
                }
            }
        }
        if one_way::removes_pods(before, after) {
            // A volume that the case has added holds nothing of the lab's.
            self.check_pods_of(id, &pristine).await?;
        }
        Ok(())
    }

    /// Refuses to cut a role or binding that the user could not grant. Any write to it is checked for that.
    async fn check_may_grant(&self, id: &ObjectId) -> Result<()> {
        let touch = json!({"metadata": {"annotations": {"operator-e2e/dry-run": ""}}});
        match self.cluster().api.patiently(Call::merge(id.path(), &touch).dry_run()).await {
            Err(error) if error.code() == Some(403) => self.destroy(id, "this user may not grant again what it grants"),
            outcome => Ok(outcome.map(drop)?),
        }
    }

    async fn check_pods_of(&self, id: &ObjectId, workload: &Value) -> Result<()> {
        let template = json!({"metadata": workload["metadata"], "spec": workload["spec"]["template"]["spec"]});
        if data_in_pod(&template).is_none() {
            return Ok(());
        }
        let owned = self.owned_objects(id.namespace.as_deref()).await?;
        let dependents = collected(&owned, &mut HashSet::from([uid(workload).to_owned()]));
        for pod in dependents.iter().filter(|one| one.id.resource == Resource::pods()) {
            if let Some(pod) = self.cluster().api.get(&pod.id.path()).await? {
                self.check_pod(&pod).await?;
            }
        }
        Ok(())
    }

    /// The schema of a custom type, if it can be read and has validation rules.
    async fn schema_with_rules(&mut self, resource: &Resource) -> Result<Option<Arc<Value>>> {
        if !resource.group.contains('.') {
            return Ok(None);
        }
        let key = resource.collection_path(None);
        if let Some(known) = self.schemas.get(&key) {
            return Ok(known.clone());
        }
        let definition = match self.cluster().api.get(&resource.definition_path()).await {
            Err(error) if !error.is_transient() => Value::Null,
            found => found?.unwrap_or_default(),
        };
        let version =
            items_at(&definition, "/spec/versions").iter().find(|version| version["name"] == *resource.version);
        let schema = version.map(|version| &version["schema"]["openAPIV3Schema"]);
        let schema =
            schema.filter(|schema| schema.to_string().contains("x-kubernetes-validations")).cloned().map(Arc::new);
        Ok(self.schemas.entry(key).or_insert(schema).clone())
    }
}
