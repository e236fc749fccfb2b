//! What the stand-ins share: plain reads and writes, workloads, and a controller's loop.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::authority::Authority;
use super::bugs::Bug;
use super::crashes::Crashes;
use super::manifests::Manifest;
use super::options::{SandboxOptions, TIME_SCALE};
use crate::api::{Call, ObjectId, Target};
use crate::cluster::Cluster;
use crate::judge::Sighting;
use crate::model::{Objects, Version};
use crate::object::revert::is_applied;
use crate::object::uid;
use crate::watch::Feed;

/// The name under which the stand-ins write.
pub const MANAGER: &str = "stand-in";

/// A stand-in's way to its cluster.
pub struct Kit {
    pub cluster: Arc<Cluster>,
    pub options: SandboxOptions,
    /// What every stand-in's pod runs.
    pub image: String,
    /// What signs the certificates of Services.
    pub service_ca: Authority,
    /// The containers in which real code has run.
    pub real: Mutex<BTreeSet<String>>,
    /// Those of the programs, since the sandbox was handed over.
    pub crashes: Mutex<Crashes>,
    /// Until the sandbox is handed over, the stand-ins hurry.
    pub is_ready: AtomicBool,
}

/// The time, as a condition has it.
pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

/// The `ownerReferences` of something that `owner` has made.
pub fn owner_reference(owner: &Value) -> Value {
    json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"], "uid": uid(owner)}])
}

/// Whether every pod of a Deployment or DaemonSet is current and available.
pub fn is_rolled_out(workload: &Value) -> bool {
    let status = &workload["status"];
    let (wanted, counts) = match workload["kind"].as_str() {
        Some("DaemonSet") => {
            (&status["desiredNumberScheduled"], ["currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"])
        }
        _ => (&workload["spec"]["replicas"], ["replicas", "updatedReplicas", "availableReplicas"]),
    };
    !wanted.is_null()
        && status["observedGeneration"] == workload["metadata"]["generation"]
        && counts.iter().all(|count| status[count] == *wanted)
}

impl Kit {
    /// For a sandbox that is yet to be installed.
    pub fn new(cluster: Arc<Cluster>, options: SandboxOptions) -> Result<Self> {
        let service_ca = Authority::new("operator-e2e service-ca")?;
        Ok(Self {
            cluster,
            options,
            image: "stand-in".into(),
            service_ca,
            real: Mutex::default(),
            crashes: Mutex::default(),
            is_ready: false.into(),
        })
    }

    /// Takes in that a program has failed. An operator may well do so while it is being installed.
    pub fn note_crash(&self, container: &str, code: i32, log: &[u8]) {
        if self.is_ready.load(Ordering::Relaxed) {
            self.crashes.lock().add(container, code, log);
        }
    }

    /// Whether this defect is switched on.
    pub fn has(&self, bug: Bug) -> bool {
        self.options.bug == Some(bug)
    }

    /// A recorded delay at the sandbox's pace.
    pub fn scaled(&self, seconds: f64) -> Duration {
        let fastest = if self.is_ready.load(Ordering::Relaxed) { f64::MAX } else { TIME_SCALE };
        Duration::from_secs_f64(seconds * self.options.time_scale.min(fastest))
    }

    /// Waits for a recorded delay.
    pub async fn pause(&self, seconds: f64) {
        tokio::time::sleep(self.scaled(seconds)).await;
    }

    /// What objects mean, as `oc` writes them.
    pub async fn target(&self, objects: &str) -> Result<Target> {
        self.cluster.target(&objects.parse().map_err(anyhow::Error::msg)?).await
    }

    /// A fresh read.
    pub async fn read(&self, objects: &str) -> Result<Vec<Value>> {
        Ok(self.cluster.api.read(&self.target(objects).await?).await?)
    }

    /// The same, of one object.
    pub async fn get(&self, object: &str) -> Result<Option<Value>> {
        Ok(self.read(object).await?.pop())
    }

    /// The identity of an object or manifest.
    pub async fn id_of(&self, object: &Value) -> Result<ObjectId> {
        self.cluster
            .target(&Objects::of_manifest(object).context("not an object")?)
            .await?
            .named()
            .context("not a named object")
    }

    /// Creates the object unless it exists. Returns it either way.
    pub async fn create(&self, manifest: &Value) -> Result<Value> {
        let id = self.id_of(manifest).await?;
        let api = &self.cluster.api;
        match api.patiently(Call::post(id.collection_path(), manifest)).await {
            Err(error) if error.code() == Some(409) => Ok(api.patiently(Call::get(id.path())).await?),
            outcome => outcome.with_context(|| format!("cannot create {id}")),
        }
    }

    /// Creates the object, or gives it the fields of `enforced`.
    pub async fn ensure(&self, manifest: &Value, enforced: &Value) -> Result<Value> {
        match self.cluster.api.get(&self.id_of(manifest).await?.path()).await? {
            None => self.create(manifest).await,
            Some(current) if is_applied(enforced, &current) => Ok(current),
            Some(current) => self.merge(&current, enforced).await,
        }
    }

    /// Applies a user's manifest as `release` has it. The error names its file and line.
    pub async fn apply(&self, manifest: &Manifest, release: Version) -> Result<Value> {
        let apply = async {
            let mut object = manifest.for_release(release)?;
            crate::object::settings::remove(&mut object, "/metadata", &["resourceVersion", "uid", "managedFields"]);
            if manifest.is_create_only() {
                return self.create(&object).await;
            }
            let id =
                self.id_of(&object).await.map_err(|error| anyhow!("{error:#}; install its CRD, or leave it out"))?;
            // The server's answer to a field that it does not know is 500, which looks like an outage.
            Ok(self.cluster.api.briefly_patient().patiently(Call::apply(id.path(), &object, MANAGER)).await?)
        };
        apply.await.map_err(|error| manifest.place.error(format!("{error:#}")).into())
    }

    /// Creates a workload, or gives it the manifest's replicas and pod annotations.
    pub async fn ensure_workload(&self, manifest: &Value) -> Result<Value> {
        let spec = &manifest["spec"];
        self.ensure(
            manifest,
            &json!({"spec": {"replicas": spec["replicas"], "template": {"metadata": spec["template"]["metadata"]}}}),
        )
        .await
    }

    /// Gives an object a merge patch.
    pub async fn merge(&self, object: &Value, patch: &Value) -> Result<Value> {
        Ok(self.cluster.api.once(Call::merge(self.id_of(object).await?.path(), patch)).await?)
    }

    /// Replaces the status, unless the object has been replaced since it was read.
    pub async fn set_status(&self, object: &Value, status: Value) -> Result<Value> {
        if object["status"] == status {
            return Ok(object.clone());
        }
        let patch = json!([{"op": "test", "path": "/metadata/uid", "value": uid(object)}, {"op": "add", "path": "/status", "value": status}]);
        Ok(self.cluster.api.patiently(Call::json_patch(self.id_of(object).await?.patch_path(true), &patch)).await?)
    }

    /// Deletes the object that a manifest describes.
    pub async fn delete(&self, manifest: &Value) -> Result<()> {
        match self.cluster.api.once(Call::delete(self.id_of(manifest).await?.path(), None)).await {
            Err(error) if !error.is_not_found() => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// A Deployment or DaemonSet on the control plane. A new `revision` rolls its pods.
    pub fn workload(&self, kind: &str, namespace: &str, name: &str, labels: &Value, revision: &str) -> Value {
        let pod = json!({
            "containers": [{"name": "stand-in", "image": self.image, "imagePullPolicy": "IfNotPresent"}],
            "nodeSelector": {"node-role.kubernetes.io/master": ""},
            "tolerations": [{"operator": "Exists", "effect": "NoSchedule", "key": "node-role.kubernetes.io/control-plane"}],
            "terminationGracePeriodSeconds": 1,
        });
        let template =
            json!({"metadata": {"labels": labels, "annotations": {"operator-e2e/revision": revision}}, "spec": pod});
        let mut spec = json!({"selector": {"matchLabels": labels}, "template": template});
        if kind == "Deployment" {
            spec["replicas"] = 1.into();
        }
        json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, "namespace": namespace, "labels": labels}, "spec": spec})
    }
}

/// Wakes a controller when something that it watches changes.
pub struct Triggers {
    feed: Feed,
    targets: Vec<Target>,
}

impl Triggers {
    /// Watches these objects.
    pub async fn new(kit: &Kit, watched: &[String]) -> Result<Self> {
        let mut feed = kit.cluster.watch_pool.feed();
        let mut targets = Vec::new();
        for objects in watched {
            let target = kit.target(objects).await?;
            feed.include(&target).await?;
            targets.push(target);
        }
        Ok(Self { feed, targets })
    }

    /// The objects that are there now, of the selection at `index`.
    pub fn present(&self, index: usize) -> Vec<Arc<Value>> {
        self.targets.get(index).map(|target| self.feed.present(target)).unwrap_or_default()
    }

    /// Returns after a change, or after `limit`.
    pub async fn wait(&mut self, limit: Option<Duration>) {
        let deadline = tokio::time::Instant::now() + limit.unwrap_or(Duration::from_secs(3600));
        let mut is_due = false;
        loop {
            let next = match self.feed.next_arrived() {
                None if is_due => None,
                None => tokio::time::timeout_at(deadline, self.feed.next()).await.ok(),
                arrived => arrived,
            };
            let Some((source, sighting)) = next else { return };
            let name = if let Sighting::Change(change) = &sighting { Some(&change.key.name) } else { None };
            let concerns = |target: &Target| {
                self.feed.watch(target).is_some_and(|watch| watch.id == source)
                    && target.objects.name.as_ref().zip(name).is_none_or(|(one, other)| one == other)
            };
            is_due |= self.targets.iter().any(concerns);
            self.feed.apply(source, &sighting);
        }
    }
}
