//! The sandbox's Node objects.

use std::sync::Arc;

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::kit::{Kit, now};
use crate::model::Objects;
use crate::object::items_at;
use crate::text::random_token;

/// Creates the nodes.
pub async fn register(kit: &Kit) -> Result<()> {
    let nodes = [("master", 0), ("master", 1), ("master", 2), ("worker", 0), ("worker", 1)].map(|(role, index)| {
        let name = format!("{role}-{index}");
        let ready = json!({"type": "Ready", "status": "True", "reason": "KubeletReady", "lastTransitionTime": now()});
        json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": name, "labels": {format!("node-role.kubernetes.io/{role}"): "", "kubernetes.io/hostname": name}},
            "status": {"conditions": [ready], "nodeInfo": {"bootID": random_token()}, "addresses": [{"type": "Hostname", "address": name}]},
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
