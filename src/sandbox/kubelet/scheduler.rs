//! Gives each pod a node, and then either starts its programs or plays it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::node::Node;
use super::status::{self, State, containers};
use super::{pod, volumes};
use crate::api::Call;
use crate::object::{is_terminating, items_at, name, text_at, uid};
use crate::sandbox::kit::{Kit, Triggers, now};

/// As in the recordings.
const READY_AFTER_SECONDS: f64 = 5.0;
const RETRY: Duration = Duration::from_millis(200);

/// What is known of a pod besides its object.
struct Tended {
    first_seen: Instant,
    programs: Option<JoinHandle<()>>,
    /// Dropping it stops the programs.
    alive: Option<DropGuard>,
}

/// Tends all pods.
pub async fn run(node: Arc<Node>) -> Result<()> {
    let mut triggers = Triggers::new(&node.kit, &["pods -A".into(), "nodes".into()]).await?;
    let mut known = HashMap::new();
    loop {
        let [pods, nodes] = [0, 1].map(|index| triggers.present(index));
        let new = || Tended { first_seen: Instant::now(), programs: None, alive: None };
        let mut present: Vec<_> = pods.iter().map(|pod| (pod, known.remove(uid(pod)).unwrap_or_else(new))).collect();
        let again = join_all(present.iter_mut().map(|(pod, tended)| tended.tend(&node, pod, &nodes))).await;
        known = present.into_iter().map(|(pod, tended)| (uid(pod).to_owned(), tended)).collect();
        triggers.wait(again.into_iter().filter_map(|again| again.unwrap_or(Some(RETRY))).min()).await;
    }
}

impl Tended {
    /// Returns when to look again if nothing changes.
    async fn tend(&mut self, node: &Arc<Node>, pod: &Arc<Value>, nodes: &[Arc<Value>]) -> Result<Option<Duration>> {
        let kit = &node.kit;
        let mut all = containers(pod, "initContainers").chain(containers(pod, "containers"));
        let has_programs = all.any(|(name, _)| kit.options.program_for(name).is_some());
        if is_terminating(pod) {
            self.alive = None;
            if self.programs.as_ref().is_some_and(|programs| !programs.is_finished()) {
                return Ok(Some(RETRY / 4));
            }
            kit.cluster.api.once(Call::delete_now(kit.id_of(pod).await?.path(), uid(pod))).await?;
        } else if text_at(pod, "/spec/nodeName").is_empty() {
            let target = json!({"kind": "Node", "name": node_for(pod, nodes)?});
            let binding =
                json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name(pod)}, "target": target});
            kit.cluster.api.once(Call::post(format!("{}/binding", kit.id_of(pod).await?.path()), &binding)).await?;
        } else if has_programs && self.programs.is_none() {
            let deleted = CancellationToken::new();
            self.programs = Some(tokio::spawn(pod::run(node.clone(), pod.clone(), deleted.clone())));
            self.alive = Some(deleted.drop_guard());
        } else if !has_programs && pod["status"]["phase"] == "Pending" {
            return play(kit, pod, self.first_seen.elapsed()).await;
        }
        Ok(None)
    }
}

/// A stand-in pod is Ready after a while, once all that it mounts exists.
async fn play(kit: &Kit, pod: &Value, age: Duration) -> Result<Option<Duration>> {
    if let Some(left) = kit.scaled(READY_AFTER_SECONDS).checked_sub(age) {
        return Ok(Some(left));
    }
    for volume in items_at(pod, "/spec/volumes") {
        if let Err(lack) = volumes::files_of(kit, pod, volume).await {
            let message = format!("{lack:#}");
            if text_at(pod, "/status/containerStatuses/0/state/waiting/message") != message {
                status::publish(kit, pod, &status::all_in(pod, &State::creating(message))).await?;
            }
            return Ok(Some(RETRY));
        }
    }
    status::publish(kit, pod, &status::all_in(pod, &State::Running { since: now(), is_ready: true })).await?;
    Ok(None)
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
