//! API servers that tests hand on to each other, since starting one costs more than most tests do.

use std::collections::BTreeMap;

use operator_e2e::internal::{Call, Cluster, ControlPlane, Target, items_at, text_at, uid};
use parking_lot::Mutex;
use serde_json::{Value, json};

/// What the server writes by itself.
const RESTLESS: [&str; 4] = ["/apis/flowcontrol.", "/kube-system/leases/", "/ipaddresses/", "/servicecidrs/"];
/// What goes on refusing requests for a while after it is deleted.
const LINGERING: &str = "/apis/admissionregistration.";
const MOST_SWEEPS: usize = 5;

static SPARES: Mutex<Vec<Reusable>> = Mutex::new(Vec::new());

/// A control plane with no controllers.
pub struct Reusable {
    pub plane: ControlPlane,
    /// The resourceVersion of each object that it had when it was new, by its path.
    pristine: BTreeMap<String, String>,
}

async fn contents(cluster: &Cluster) -> Option<BTreeMap<String, Value>> {
    let mut contents = BTreeMap::new();
    let events = cluster.target(&"events".parse().unwrap()).await.ok()?.resource;
    for resource in cluster.stored_types().await.ok()?.into_iter().chain([events]) {
        let target = Target::all(&resource, None);
        let outlines = cluster.api.impatient().outlines(&target).await.unwrap_or_default();
        contents.extend(outlines.into_iter().map(|outline| (target.id_of(&outline).path(), outline)));
    }
    contents.retain(|path, _| !RESTLESS.iter().any(|part| path.contains(part)));
    Some(contents)
}

/// With no controllers, nothing else would take the finalizers off.
async fn remove(cluster: &Cluster, path: &str, outline: &Value) {
    let mut calls = vec![Call::delete_now(path, uid(outline))];
    if !items_at(outline, "/metadata/finalizers").is_empty() && outline["kind"] != "CustomResourceDefinition" {
        calls.push(Call::merge(path, &json!({"metadata": {"finalizers": null}})));
    }
    if outline["kind"] == "Namespace" {
        calls.push(Call::put(format!("{path}/finalize"), &json!({"metadata": {"name": outline["metadata"]["name"]}})));
    }
    for call in calls {
        cluster.api.once(call).await.ok();
    }
}

impl Reusable {
    /// One that an earlier test has left as new, or else a new one.
    pub fn take() -> Self {
        let spare = SPARES.lock().pop();
        spare.unwrap_or_else(|| Self { plane: ControlPlane::start().unwrap(), pristine: BTreeMap::new() })
    }

    /// Notes what it holds, before its first test.
    pub async fn take_stock(&mut self, cluster: &Cluster) {
        if self.pristine.is_empty() {
            let version = |(path, outline): (String, Value)| (path, version_of(&outline).to_owned());
            self.pristine = contents(cluster).await.unwrap().into_iter().map(version).collect();
        }
    }

    /// Deletes what a test has made. It is handed on only if it is then as new.
    pub async fn hand_on(self, cluster: &Cluster) {
        for _ in 0..MOST_SWEEPS {
            let Some(mut made) = contents(cluster).await else { return };
            let is_intact = |(path, version): (&String, &String)| {
                made.remove(path).is_some_and(|outline| version_of(&outline) == version)
            };
            if !self.pristine.iter().all(is_intact) || made.keys().any(|path| path.contains(LINGERING)) {
                return;
            }
            if made.is_empty() {
                return SPARES.lock().push(self);
            }
            // What lies in a namespace, or is of a custom type, sorts after it.
            for (path, outline) in made.iter().rev() {
                remove(cluster, path, outline).await;
            }
        }
    }
}

fn version_of(outline: &Value) -> &str {
    text_at(outline, "/metadata/resourceVersion")
}
