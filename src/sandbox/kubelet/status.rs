//! A pod's status, from the states of its containers.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use crate::api::Call;
use crate::object::{items_at, text_at, uid};
use crate::sandbox::kit::{Kit, now};

/// Where a container stands.
#[derive(Clone, PartialEq)]
pub enum State {
    Waiting { reason: &'static str, message: String },
    Running { since: String, is_ready: bool },
    Exited(i32),
}

impl State {
    /// That of a container whose pod lacks something.
    pub fn creating(message: String) -> Self {
        Self::Waiting { reason: "ContainerCreating", message }
    }

    fn to_json(&self) -> Value {
        match self {
            Self::Waiting { reason, message } => json!({"waiting": {"reason": reason, "message": message}}),
            Self::Running { since, .. } => json!({"running": {"startedAt": since}}),
            Self::Exited(0) => json!({"terminated": {"exitCode": 0, "reason": "Completed"}}),
            Self::Exited(code) => json!({"terminated": {"exitCode": code, "reason": "Error"}}),
        }
    }
}

/// A container's state, and its past.
#[derive(Clone, PartialEq)]
pub struct Record {
    pub state: State,
    pub restarts: u32,
    pub last_exit: Option<i32>,
}

/// By the container's name.
pub type Records = BTreeMap<String, Record>;

/// Each of the pod's containers of `kind`, such as `initContainers`, with its name.
pub fn containers<'a>(pod: &'a Value, kind: &str) -> impl Iterator<Item = (&'a str, &'a Value)> + use<'a> {
    items_at(&pod["spec"][kind], "").iter().map(|container| (text_at(container, "/name"), container))
}

/// The records of a pod whose containers are all in one state, once its init containers have succeeded.
pub fn all_in(pod: &Value, state: &State) -> Records {
    let record =
        |name: &str, state: &State| (name.to_owned(), Record { state: state.clone(), restarts: 0, last_exit: None });
    let initial = if matches!(state, State::Waiting { .. }) { state } else { &State::Exited(0) };
    let first = containers(pod, "initContainers").map(|(name, _)| record(name, initial));
    first.chain(containers(pod, "containers").map(|(name, _)| record(name, state))).collect()
}

fn status_of(pod: &Value, records: &Records, never_ready: &[String]) -> Value {
    let describe = |(name, container): (&str, &Value)| {
        let Record { state, restarts, last_exit } = records.get(name)?;
        let is_ready =
            matches!(state, State::Running { is_ready: true, .. }) && !never_ready.iter().any(|one| one == name);
        Some(json!({
            "name": name, "image": container["image"], "imageID": "", "ready": is_ready, "restartCount": restarts,
            "state": state.to_json(), "lastState": last_exit.map_or(json!({}), |code| State::Exited(code).to_json()),
        }))
    };
    let [first, main] =
        ["initContainers", "containers"].map(|kind| Vec::from_iter(containers(pod, kind).filter_map(describe)));
    let exit_code = |container: &Value| container["state"]["terminated"]["exitCode"].as_i64();
    let has_failed = |container: &Value| exit_code(container).is_some_and(|code| code != 0);
    let has_ended = main.iter().all(|container| exit_code(container).is_some());
    let phase = if first.iter().any(has_failed) || (has_ended && main.iter().any(has_failed)) {
        "Failed"
    } else if has_ended {
        "Succeeded"
    } else if main.iter().all(|container| container["state"]["waiting"]["reason"] == "ContainerCreating") {
        "Pending"
    } else {
        "Running"
    };
    let is_ready = if main.iter().all(|container| container["ready"] == true) { "True" } else { "False" };
    let conditions = [("PodScheduled", "True"), ("Ready", is_ready)]
        .map(|(name, status)| json!({"type": name, "status": status, "lastTransitionTime": now()}));
    let address = address_of(pod);
    json!({
        "phase": phase, "conditions": conditions, "initContainerStatuses": first, "containerStatuses": main,
        "podIP": address, "podIPs": [{"ip": address}], "hostIP": address, "hostIPs": [{"ip": address}],
    })
}

/// One from the range for benchmarks, which leads nowhere.
fn address_of(pod: &Value) -> String {
    let number = uid(pod).get(..4).and_then(|digits| u16::from_str_radix(digits, 16).ok());
    let [high, low] = number.unwrap_or(1).to_be_bytes();
    format!("198.18.{high}.{low}")
}

/// Writes the status, unless another pod has taken the name.
pub async fn publish(kit: &Kit, pod: &Value, records: &Records) -> Result<()> {
    let patch = json!({"metadata": {"uid": uid(pod)}, "status": status_of(pod, records, &kit.options.never_ready)});
    kit.cluster.api.patiently(Call::merge(kit.id_of(pod).await?.patch_path(true), &patch)).await?;
    Ok(())
}
