//! Stand-in nodes: they take pods and mark them Ready, and no container runs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::future::{join_all, try_join_all};
use serde_json::{Value, json};

use super::kit::{Kit, Triggers, now};
use crate::api::Call;
use crate::judge::Condition;
use crate::model::Objects;
use crate::object::{is_terminating, items_at, name, text_at, uid};
use crate::text::random_token;

/// As in the recordings.
const READY_AFTER_SECONDS: f64 = 5.0;

/// Creates the nodes.
pub async fn register(kit: &Kit) -> Result<()> {
    let nodes = [("master", 0), ("master", 1), ("master", 2), ("worker", 0), ("worker", 1)].map(|(role, index)| {
        let name = format!("{role}-{index}");
        let ready = json!({"type": "Ready", "status": "True", "reason": "KubeletReady", "lastTransitionTime": now()});
        json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": name, "labels": {format!("node-role.kubernetes.io/{role}"): "", "kubernetes.io/hostname": name}},
            "status": {"conditions": [ready], "nodeInfo": {"bootID": random_token()}},
        })
    });
    try_join_all(nodes.iter().map(|node| kit.create(node))).await.map(drop)
}

/// Gives kind's nodes OpenShift's role labels. Returns an image that they have and that runs for ever.
pub async fn adopt(kit: &Kit) -> Result<String> {
    for node in kit.read("nodes").await? {
        let role = if node["metadata"]["labels"]["node-role.kubernetes.io/control-plane"].is_string() {
            "master"
        } else {
            "worker"
        };
        kit.merge(&node, &json!({"metadata": {"labels": {format!("node-role.kubernetes.io/{role}"): ""}}})).await?;
    }
    let pause_image = |nodes: &[Arc<Value>]| {
        let names =
            nodes.iter().flat_map(|node| items_at(node, "/status/images")).flat_map(|image| items_at(image, "/names"));
        names.filter_map(Value::as_str).find(|name| name.contains("/pause:")).map(str::to_owned)
    };
    kit.cluster.wait_for(&Objects::all("nodes"), pause_image).await
}

/// Plays the scheduler and the kubelets.
pub async fn run_pods(kit: Arc<Kit>) -> Result<()> {
    let mut triggers = Triggers::new(&kit, &["pods -A".into(), "nodes".into()]).await?;
    let mut first_seen = HashMap::new();
    loop {
        let [pods, nodes] = [0, 1]
            .map(|index| triggers.targets.get(index).map(|target| triggers.feed.present(target)).unwrap_or_default());
        let unfinished: Vec<_> =
            pods.iter().filter(|pod| is_terminating(pod) || !Condition::is_true(pod, "Ready")).collect();
        first_seen = unfinished
            .iter()
            .map(|pod| (uid(pod).to_owned(), first_seen.get(uid(pod)).copied().unwrap_or_else(Instant::now)))
            .collect();
        let age = |pod: &Value| first_seen.get(uid(pod)).map_or(Duration::ZERO, Instant::elapsed);
        join_all(unfinished.iter().map(|pod| tend(&kit, pod, &nodes, age(pod)))).await;
        let next = unfinished
            .iter()
            .map(|pod| kit.scaled(READY_AFTER_SECONDS).checked_sub(age(pod)).unwrap_or(Duration::from_millis(200)))
            .min();
        triggers.wait(next).await;
    }
}

async fn tend(kit: &Kit, pod: &Value, nodes: &[Arc<Value>], age: Duration) -> Result<()> {
    let path = kit.id_of(pod).await?.path();
    if is_terminating(pod) {
        kit.cluster.api.once(Call::delete_now(path, uid(pod))).await?;
    } else if text_at(pod, "/spec/nodeName").is_empty() {
        let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name(pod)}, "target": {"kind": "Node", "name": node_for(pod, nodes)?}});
        kit.cluster.api.once(Call::post(format!("{path}/binding"), &binding)).await?;
    } else if age >= kit.scaled(READY_AFTER_SECONDS) {
        let conditions =
            ["PodScheduled", "Ready"].map(|name| json!({"type": name, "status": "True", "lastTransitionTime": now()}));
        kit.cluster
            .api
            .once(Call::merge(
                format!("{path}/status"),
                &json!({"status": {"phase": "Running", "conditions": conditions}}),
            ))
            .await?;
    }
    Ok(())
}

fn node_for<'a>(pod: &'a Value, nodes: &'a [Arc<Value>]) -> Result<&'a str> {
    // The DaemonSet controller pins each of its pods like this.
    let pinned = text_at(
        pod,
        "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0/matchFields/0/values/0",
    );
    let has_labels = |node: &Value| {
        pod["spec"]["nodeSelector"]
            .as_object()
            .into_iter()
            .flatten()
            .all(|(label, value)| node["metadata"]["labels"][label] == *value)
    };
    let fits = |node: &&Arc<Value>| {
        if pinned.is_empty() { node["spec"]["unschedulable"] != true && has_labels(node) } else { name(node) == pinned }
    };
    nodes.iter().rev().find(fits).map(|node| name(node)).context("no node fits")
}
