//! The changes of one case to objects. Each is made only after its undo is stored.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::case::PatchBody;
use crate::cluster::{ApiError, Call, Cluster, ObjectId, Resource, Target, version_of};
use crate::journal::{CREATED_BY, Journal, Owner, Patience, Pending, Undo, undo_all};
use crate::object::revert::{covers, difference, is_applied, narrow};
use crate::object::settings::content;
use crate::object::{is_terminating, items_at, text_at, uid};
use crate::text::random_token;

pub struct Changes {
    journal: Arc<Journal>,
    pub owner: Owner,
    pub(super) pending: Vec<Pending>,
    /// The resourceVersion that the latest action got, if that action was a single write.
    pub last_write: Option<u64>,
}

/// Whether deleting such an object loses what no saved copy can bring back.
pub fn cannot_be_undone(resource: &Resource) -> bool {
    let types = [
        "namespaces",
        "projects.project.openshift.io",
        "customresourcedefinitions.apiextensions.k8s.io",
        "persistentvolumes",
        "persistentvolumeclaims",
        "nodes",
        "machines.machine.openshift.io",
        "machinesets.machine.openshift.io",
        "machines.cluster.x-k8s.io",
        "baremetalhosts.metal3.io",
    ];
    types.contains(&resource.name().as_str())
}

/// Whether an operator is meant to bring the object back.
fn is_operand(id: &ObjectId, object: &Value) -> bool {
    let is_platform_workload = (id.resource.group == "apps" || id.resource.is("", "pods"))
        && id.namespace.as_ref().is_some_and(|namespace| namespace.starts_with("openshift-"));
    is_platform_workload
        || id.resource.is("config.openshift.io", "clusteroperators")
        || !items_at(object, "/metadata/ownerReferences").is_empty()
}

/// Whether nothing is to come back: its controller replaces it under another name, or it is a pod that would run again.
fn is_disposable(object: &Value) -> bool {
    let is_controlled = items_at(object, "/metadata/ownerReferences").iter().any(|owner| owner["controller"] == true);
    let has_ended = object["kind"] == "Pod" && matches!(text_at(object, "/status/phase"), "Succeeded" | "Failed");
    has_ended || (is_controlled && !text_at(object, "/metadata/generateName").is_empty())
}

/// Strict, because the server would otherwise drop a misspelt field and the case would test nothing.
fn patch_call(id: &ObjectId, body: &PatchBody, of_status: bool) -> Call {
    let call = match body {
        PatchBody::Merge(patch) => Call::merge(id.patch_path(of_status), patch),
        PatchBody::Json(patch) => Call::json_patch(id.patch_path(of_status), patch),
    };
    call.query("fieldValidation", "Strict")
}

impl Changes {
    pub fn new(journal: Arc<Journal>, owner: Owner, pending: Vec<Pending>) -> Self {
        Self { journal, owner, pending, last_write: None }
    }

    pub fn cluster(&self) -> Arc<Cluster> {
        self.journal.cluster.clone()
    }

    /// Whether everything is undone. With `but_operands`, what is left to an operator does not count.
    pub fn is_undone(&self, but_operands: bool) -> bool {
        self.pending.iter().all(|pending| but_operands && pending.undo.is_left_to_operator())
    }

    /// Why the latest change is not undone.
    pub fn obstacle(&self) -> Option<String> {
        let pending = self.pending.iter().rev().min_by_key(|pending| pending.undo.is_left_to_operator())?;
        Some(format!(
            "could not {}: {}",
            pending.describe(),
            pending.memory.reported.as_deref().unwrap_or("there was no time")
        ))
    }

    pub async fn undo(&mut self, patience: &Patience) {
        self.undo_from(0, patience).await;
    }

    /// Undoes all but the first `kept` changes.
    pub(super) async fn undo_from(&mut self, kept: usize, patience: &Patience) {
        self.last_write = None;
        undo_all(&self.journal, &mut self.pending, kept, patience).await;
    }

    pub(super) async fn ensure_lock(&self) -> Result<()> {
        Ok(self.journal.lock.ensure().await?)
    }

    pub(super) async fn store(&mut self, undo: Undo) -> Result<()> {
        self.ensure_lock().await?;
        let pending = self.journal.prepare(&self.owner, undo);
        pending.announce(&self.journal.cluster.log);
        // Listed first, so that an entry whose reply is lost is still retired.
        self.pending.push(pending);
        let Some(pending) = self.pending.last_mut() else { return Ok(()) };
        pending.memory.is_done = true;
        if let Err(error) = self.journal.store(pending).await {
            if error.downcast_ref::<ApiError>().is_some_and(|error| !error.is_transient()) {
                self.journal.disown(pending).await;
                self.pending.pop();
            }
            return Err(error.context("the undo could not be stored, so the change was not made"));
        }
        pending.memory.is_done = false;
        self.ensure_lock().await
    }

    /// Drops the latest undo, for a change that is known not to need it.
    pub(super) async fn forget_latest(&mut self) {
        let Some(pending) = self.pending.last_mut() else { return };
        pending.memory.is_done = true;
        if self.journal.retire(pending).await.is_ok() {
            self.pending.pop();
        }
    }

    /// Sends a write. If its reply is lost, `is_done` looks at the object before `again` is sent.
    async fn send(
        &self,
        id: &ObjectId,
        first: Call,
        again: Call,
        is_done: impl Fn(Option<&Value>) -> bool,
    ) -> Result<Value> {
        let (api, mut call) = (&self.journal.cluster.api, first);
        for pause in 0..8 {
            self.ensure_lock().await?;
            match api.once(call).await {
                Err(error) if error.is_transient() => tracing::debug!("no reply to a write to {id}: {error}"),
                outcome => return Ok(outcome?),
            }
            tokio::time::sleep(std::time::Duration::from_millis(50 << pause)).await;
            let current = api.get(&id.path()).await?;
            if is_done(current.as_ref()) {
                return Ok(current.unwrap_or_default());
            }
            call = again.clone();
        }
        bail!("the API server keeps dropping the write to {id}")
    }

    /// The objects of an action, which must exist.
    pub(super) async fn subjects(&self, target: &Target) -> Result<Vec<Value>> {
        let objects = self.journal.cluster.api.read(target).await?;
        ensure!(!objects.is_empty(), "{} does not exist, so there is nothing to act on", target.objects);
        Ok(objects)
    }

    async fn ensure_undo_is_allowed(&self, verb: &str, target: &Target) -> Result<()> {
        ensure!(
            self.journal.cluster.permission(verb, target).await?.is_some(),
            "permission denied: the undo would have to {verb} {}, so the change was not made",
            target.objects
        );
        Ok(())
    }

    pub fn has_created(&self, object: &Value) -> bool {
        self.pending
            .iter()
            .any(|pending| matches!(&pending.undo, Undo::Remove { uid: Some(ours), .. } if ours == uid(object)))
    }

    /// With `may_destroy`, also what [`cannot_be_undone`].
    pub async fn delete(&mut self, target: &Target, may_destroy: bool) -> Result<()> {
        self.last_write = None;
        let mut objects = self.subjects(target).await?;
        objects.retain(|object| !is_terminating(object));
        ensure!(!objects.is_empty(), "{} is being deleted already", target.objects);
        let is_destroyed =
            |changes: &Self, object: &Value| cannot_be_undone(&target.resource) && !changes.has_created(object);
        ensure!(
            may_destroy || !objects.iter().any(|object| is_destroyed(self, object)),
            "deleting {} cannot be undone, and needs --allow destroy",
            target.objects
        );
        if objects
            .iter()
            .any(|object| !is_destroyed(self, object) && !self.has_created(object) && !is_disposable(object))
        {
            self.ensure_undo_is_allowed("create", target).await?;
        }
        for object in objects {
            let (id, old_uid) = (target.id_of(&object), uid(&object).to_owned());
            if is_destroyed(self, &object) {
                self.journal.cluster.log.note(Some(&self.owner.case), format!("deleting {id} for good"));
            } else if !self.has_created(&object) && !is_disposable(&object) {
                self.store(Undo::Recreate { operand: is_operand(&id, &object), object: id.clone(), saved: object })
                    .await?;
            }
            let call = Call::delete(id.path(), Some(&old_uid));
            match self
                .send(&id, call.clone(), call, |now| now.is_none_or(|now| uid(now) != old_uid || is_terminating(now)))
                .await
            {
                // A member of a selection may have gone by itself.
                Err(error)
                    if target.objects.name.is_none() && error.downcast_ref().is_some_and(ApiError::is_not_found) => {}
                outcome => drop(outcome.with_context(|| format!("cannot delete {id}"))?),
            }
        }
        Ok(())
    }

    pub async fn patch(&mut self, target: &Target, body: &PatchBody, of_status: bool) -> Result<()> {
        let ids = match target.named() {
            Some(id) => vec![id],
            None => self.subjects(target).await?.iter().map(|object| target.id_of(object)).collect(),
        };
        for id in &ids {
            self.ensure_not_ignored(id, body, of_status).await.with_context(|| format!("cannot patch {id}"))?;
            self.patch_one(id, body, of_status).await?;
        }
        self.last_write = self.last_write.filter(|_| ids.len() == 1);
        Ok(())
    }

    /// The server drops, without a word, a `status` that is sent to the object and the rest if sent to `/status`.
    async fn ensure_not_ignored(&self, id: &ObjectId, body: &PatchBody, of_status: bool) -> Result<()> {
        let mut sections = body.sections().into_iter();
        let Some(section) = sections.find(|section| (*section == "status") != of_status) else { return Ok(()) };
        // Types without that subresource take it all.
        let (before, after) = self.preview(id, &patch_call(id, body, of_status)).await?;
        if before[section] == after[section] {
            let need = if of_status { "a patch without" } else { "a patch with" };
            bail!("the server would ignore its `{section}`, which takes {need} `subresource: status`");
        }
        Ok(())
    }

    pub(super) async fn patch_one(&mut self, id: &ObjectId, body: &PatchBody, of_status: bool) -> Result<()> {
        let (path, call) = (id.patch_path(of_status), patch_call(id, body, of_status));
        let effect = match body {
            PatchBody::Merge(patch) if self.is_covered(id, patch, of_status) => patch.clone(),
            _ => {
                let (before, after) = self.preview(id, &call).await.with_context(|| format!("cannot patch {id}"))?;
                let effect = difference(&before, &after);
                if before == after {
                    self.journal
                        .cluster
                        .log
                        .note(Some(&self.owner.case), format!("{id} is so already: nothing changes"));
                    self.last_write = None;
                    return Ok(());
                }
                self.store(Undo::Revert { object: id.clone(), before, after, of_status }).await?;
                effect
            }
        };
        // A JSON patch may do something else the second time, so its effect is what is sent again.
        let reply = self
            .send(id, call, Call::merge(&path, &effect), |now| now.is_some_and(|now| is_applied(&effect, now)))
            .await;
        self.last_write = version_of(&reply.with_context(|| format!("cannot patch {id}"))?);
        Ok(())
    }

    /// Whether a stored undo takes back `patch` already.
    fn is_covered(&self, id: &ObjectId, patch: &Value, status: bool) -> bool {
        let of_object =
            self.pending.iter().rev().filter(|pending| pending.undo.object() == Some(id) && !pending.memory.is_done);
        let mut reverts = of_object.map_while(|pending| match &pending.undo {
            Undo::Revert { before, after, of_status, .. } => Some((before, after, *of_status)),
            _ => None,
        });
        reverts.any(|(before, after, of_status)| of_status == status && covers(before, after, patch))
    }

    /// The fields that `call` would change, before and after. A dry run shows defaults and webhooks' edits too.
    async fn preview(&self, id: &ObjectId, call: &Call) -> Result<(Value, Value)> {
        let api = &self.journal.cluster.api;
        for _ in 0..50 {
            let path = id.path();
            let (before, after) = futures::join!(api.get(&path), api.patiently(call.clone().query("dryRun", "All")));
            let before = before?.context("it does not exist, so there is nothing to act on")?;
            let mut after = after?;
            if version_of(&before) == version_of(&after) {
                if let Some(generation) = after.pointer_mut("/metadata/generation") {
                    *generation = before["metadata"]["generation"].clone();
                }
                return Ok(narrow(&content(&before), &content(&after)));
            }
        }
        bail!("it changes too often to tell what the patch would do")
    }

    pub async fn apply(&mut self, target: &Target, manifest: &Value) -> Result<()> {
        let (id, cluster) = (target.named().context("a manifest needs a name")?, self.cluster());
        let mut manifest = manifest.clone();
        // What `oc get -o yaml` adds would make the write conflict.
        if let Some(metadata) = manifest.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|key, _| {
                !["resourceVersion", "uid", "creationTimestamp", "generation", "managedFields"].contains(&key.as_str())
            });
        }
        if cluster.api.get(&id.path()).await?.is_some() {
            self.patch_one(&id, &PatchBody::Merge(manifest), false).await?;
            self.last_write = None;
            return Ok(());
        }
        self.ensure_undo_is_allowed("delete", target).await?;
        let marker = random_token();
        let mut annotations = manifest["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        annotations.insert(CREATED_BY.into(), json!(marker));
        manifest["metadata"]["annotations"] = annotations.into();
        self.last_write = None;
        self.store(Undo::Remove { object: id.clone(), marker: marker.clone(), uid: None }).await?;
        let call = Call::post(id.collection_path(), &manifest).query("fieldValidation", "Strict");
        let is_ours = |now: Option<&Value>| now.is_some_and(|now| now["metadata"]["annotations"][CREATED_BY] == marker);
        let created =
            self.send(&id, call.clone(), call, is_ours).await.with_context(|| format!("cannot create {id}"))?;
        if let Some(pending) = self.pending.last_mut() {
            pending.undo = Undo::Remove { object: id, marker, uid: Some(uid(&created).to_owned()) };
            self.journal.store(pending).await?;
        }
        Ok(())
    }
}
