//! Cordons nodes and evicts their pods, as `oc adm drain` does.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::ledger::Changes;
use crate::api::{Call, Resource, Target};
use crate::object::{items_at, name, text_at, uid};
use crate::text::span;

fn controller_kind(pod: &Value) -> Option<&str> {
    items_at(pod, "/metadata/ownerReferences")
        .iter()
        .find(|owner| owner["controller"] == true)
        .map(|owner| text_at(owner, "/kind"))
}

fn has_to_go(pod: &Value) -> bool {
    let is_static = pod["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_string();
    !is_static
        && controller_kind(pod) != Some("DaemonSet")
        && !matches!(text_at(pod, "/status/phase"), "Succeeded" | "Failed")
}

fn label(pod: &Value) -> String {
    format!("{}/{}", text_at(pod, "/metadata/namespace"), name(pod))
}

impl Changes {
    /// Cordons each of `nodes` in turn, and waits up to `limit` for its pods to go.
    pub async fn drain(&mut self, nodes: &Target, limit: Duration) -> Result<()> {
        for node in self.subjects(nodes).await? {
            let pods = self.check_may_be_drained(&node).await?;
            self.merge(&nodes.id_of(&node), json!({"spec": {"unschedulable": true}})).await?;
            self.evict(&node, pods, limit).await?;
        }
        self.last_write = None;
        Ok(())
    }

    /// Refuses a node whose pods cannot be spared. Returns those that have to go.
    pub(super) async fn check_may_be_drained(&self, node: &Value) -> Result<Vec<Value>> {
        self.check_may_go_down(node, false).await?;
        let pods = self.pods_on(node, has_to_go).await?;
        for pod in &pods {
            // OpenShift's own bare pods, such as the guards of static pods, are made again by their operators.
            let is_replaced =
                controller_kind(pod).is_some() || text_at(pod, "/metadata/namespace").starts_with("openshift-");
            if !is_replaced && !self.is_own(pod).await? {
                bail!("draining {} would lose the pod {}, which no controller would replace", name(node), label(pod));
            }
            self.check_pod(pod).await.with_context(|| format!("cannot drain {}", name(node)))?;
        }
        Ok(pods)
    }

    /// Those pods of `node` that are `wanted`.
    pub(super) async fn pods_on(&self, node: &Value, wanted: fn(&Value) -> bool) -> Result<Vec<Value>> {
        let call = Call::get("/api/v1/pods").query("fieldSelector", &format!("spec.nodeName={}", name(node)));
        let keep = Arc::new(move |pod| Some(pod).filter(wanted));
        Ok(self.cluster().api.list(&Resource::pods(), call, keep).await?.0)
    }

    /// Evicts `pods`, but not their replacements: one that tolerates the cordon would come back for ever.
    async fn evict(&self, node: &Value, mut pods: Vec<Value>, limit: Duration) -> Result<()> {
        let cluster = self.cluster();
        let start = Instant::now();
        while !pods.is_empty() {
            ensure!(
                start.elapsed() < limit,
                "after {} these pods are still on {}: {}",
                span(limit),
                name(node),
                pods.iter().map(label).collect::<Vec<_>>().join(", ")
            );
            self.ensure_lock().await?;
            for pod in &pods {
                let path =
                    format!("/api/v1/namespaces/{}/pods/{}/eviction", text_at(pod, "/metadata/namespace"), name(pod));
                let eviction = json!({"apiVersion": "policy/v1beta1", "kind": "Eviction", "metadata": {"name": name(pod)}, "deleteOptions": {"preconditions": {"uid": uid(pod)}}});
                match cluster.api.once(Call::post(path, &eviction)).await {
                    // 429 is a disruption budget saying "not yet".
                    Err(error) if !error.is_transient() && !matches!(error.code(), Some(404 | 409)) => {
                        bail!("cannot evict {}: {error}", label(pod))
                    }
                    _ => {}
                }
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
            let left = self.pods_on(node, has_to_go).await?;
            pods.retain(|pod| left.iter().any(|other| uid(other) == uid(pod)));
        }
        Ok(())
    }
}
