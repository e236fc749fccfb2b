//! Creates the object of a manifest, or patches it if it exists.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::ledger::Changes;
use crate::api::{Call, ObjectId, Resource, Target};
use crate::journal::{CREATED_BY, Lock, Remove, Undo};
use crate::object::kinds::claim_prefixes;
use crate::object::settings::remove;
use crate::object::{items_at, uid};
use crate::text::random_token;

impl Changes {
    /// Makes the object that `target` names as `manifest` describes it.
    pub async fn apply(&mut self, target: &Target, manifest: &Value) -> Result<()> {
        let id = target.named().context("a manifest needs a name")?;
        let mut manifest = manifest.clone();
        // What `oc get -o yaml` adds would make the write conflict.
        remove(
            &mut manifest,
            "/metadata",
            &["resourceVersion", "uid", "creationTimestamp", "generation", "managedFields"],
        );
        let applied = match self.cluster().api.get(&id.path()).await? {
            Some(_) => self.merge(&id, manifest).await,
            None => self.create(&id, manifest).await.with_context(|| format!("cannot create {id}")),
        };
        self.last_write = None;
        applied
    }

    async fn create(&mut self, id: &ObjectId, mut manifest: Value) -> Result<()> {
        self.ensure_undo_is_allowed("delete", &id.target()).await?;
        self.check_adoption(id, &manifest).await?;
        // The claims that a StatefulSet makes outlive it.
        let claims = Target::all(&Resource::claims(), id.namespace.as_deref());
        let prefixes = claim_prefixes(&manifest);
        if !prefixes.is_empty() && self.cluster().permission("delete", &claims).await?.is_some() {
            self.prune_afterwards(&claims, prefixes).await?;
        }
        let marker = random_token();
        json_patch::merge(&mut manifest, &json!({"metadata": {"annotations": {CREATED_BY: marker}}}));
        let finalizers = items_at(&manifest, "/metadata/finalizers").to_vec();
        let mut undo = Remove { object: id.clone(), marker, uid: None, finalizers };
        let earlier = self.pending.len();
        self.store(Undo::Remove(undo.clone())).await?;
        let lands_within = Lock::write_lands_within();
        let set_doubt = |changes: &mut Self, may_land: bool| {
            if let Some(entry) = changes.pending.last_mut() {
                entry.progress.lands_by = may_land.then(|| Instant::now() + lands_within);
            }
        };
        set_doubt(self, true);
        let api = self.cluster().api.clone();
        let created =
            match api.create(Call::post(id.collection_path(), &manifest).strict(), &id.path(), lands_within).await {
                Ok(created) => created,
                Err(error) => {
                    set_doubt(self, error.is_transient());
                    // After a conflict, an earlier try of our own may be what is in the way.
                    if !error.is_transient() && !error.is_conflict() {
                        self.forget_from(earlier).await;
                    }
                    return Err(error.into());
                }
            };
        ensure!(undo.is_about(&created), "someone else has created it meanwhile");
        set_doubt(self, false);
        undo.uid = Some(uid(&created).to_owned());
        // The marker is enough unless someone removes it, and the new object may be a policy that refuses this write.
        self.replace_latest(Undo::Remove(undo)).await.ok();
        Ok(())
    }
}
