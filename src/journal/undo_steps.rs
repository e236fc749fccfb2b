//! Each kind of undo, and one attempt at it. An attempt looks before it writes, so it is safe to repeat.

use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::lock::NAMESPACE;
use crate::case::{Objects, json_word};
use crate::cluster::{Api, CLUSTER_VERSION, Call, Cluster, ObjectId};
use crate::judge::Condition;
use crate::labs::{Bmc, LabHost, NodeAddress, PowerState};
use crate::object::revert::{difference, revert};
use crate::object::{is_terminating, items_at, text_at, uid};
use crate::redact;
use crate::text::shell_word;

/// Marks an object as created by a case, in case the reply with its UID is lost.
pub const CREATED_BY: &str = "operator-e2e/created-by";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Undo {
    Remove { object: ObjectId, marker: String, uid: Option<String> },
    Revert { object: ObjectId, before: Value, after: Value, of_status: bool },
    Recreate { object: ObjectId, saved: Value, operand: bool },
    Upgrade { image: String, before: Value },
    Command(UndoCommand),
    HostUp { node: String, boot_id: String, bmc: Option<Bmc> },
}

#[derive(Serialize, Deserialize)]
pub struct UndoCommand {
    pub node: Option<NodeAddress>,
    pub script: String,
    pub timeout_seconds: u64,
}

/// What earlier attempts of this process have learned.
#[derive(Default)]
pub struct Memory {
    pub is_done: bool,
    pub first_attempt: Option<Instant>,
    pub reported: Option<String>,
    pub powered_on: Option<Instant>,
    pub kubelet_pulse: Option<Value>,
}

pub enum Attempt {
    Done,
    Waiting(String),
}

impl UndoCommand {
    pub async fn run(&self, host: &LabHost) -> Result<()> {
        host.run(self.node.as_ref(), &self.script, Duration::from_secs(self.timeout_seconds)).await?.success().map(drop)
    }
}

impl Undo {
    pub fn object(&self) -> Option<&ObjectId> {
        match self {
            Self::Remove { object, .. } | Self::Revert { object, .. } | Self::Recreate { object, .. } => Some(object),
            _ => None,
        }
    }

    pub fn is_left_to_operator(&self) -> bool {
        matches!(self, Self::Recreate { operand: true, .. })
    }

    pub fn needs_no_api(&self) -> bool {
        matches!(self, Self::Command(_) | Self::HostUp { bmc: Some(_), .. })
    }

    pub fn learn_secrets(&self) {
        match self {
            Self::Revert { object, before, after, .. } if object.resource.is("", "secrets") => {
                [before, after].into_iter().for_each(redact::learn_secret)
            }
            Self::Recreate { object, saved, .. } if object.resource.is("", "secrets") => redact::learn_secret(saved),
            Self::HostUp { bmc: Some(bmc), .. } => redact::learn(&bmc.password),
            _ => {}
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Remove { object, .. } => format!("delete {object}"),
            Self::Revert { object, .. } => format!("revert the patch to {object}"),
            Self::Recreate { object, operand: true, .. } => format!("see the operand {object} come back"),
            Self::Recreate { object, .. } => format!("put back {object}"),
            Self::Upgrade { image, .. } => format!("withdraw the request to upgrade to {image}"),
            Self::Command(UndoCommand { node, .. }) => {
                format!("run the undo command on {}", node.as_ref().map_or("the lab host", |node| &node.name))
            }
            Self::HostUp { node, .. } => format!("have node {node} switched on and Ready"),
        }
    }

    /// How to do it by hand. `entry` is the name of its journal entry.
    pub fn command_line(&self, entry: &str) -> String {
        let stored = |field: &str| {
            format!(
                "oc get secret {entry} -n {NAMESPACE} -o jsonpath='{{.data.undo\\.json\\.gz}}' | base64 -d | gunzip | jq .undo.{field}"
            )
        };
        match self {
            Self::Remove { object, .. } => format!("oc delete {object}"),
            Self::Revert { object, .. } if object.resource.is("", "secrets") => {
                format!("{}  # the fields to put back on {object}", stored("revert.before"))
            }
            Self::Revert { object, before, after, of_status } => {
                let subresource = if *of_status { " --subresource status" } else { "" };
                format!("oc patch {object}{subresource} --type merge -p {}", json_word(&difference(after, before)))
            }
            Self::Recreate { .. } => format!(
                "{} | jq 'del(.metadata.uid, .metadata.resourceVersion)' | oc apply -f -",
                stored("recreate.saved")
            ),
            Self::Upgrade { .. } => "oc adm upgrade --clear".into(),
            Self::Command(UndoCommand { node: Some(node), script, .. }) => {
                format!("ssh core@{} {}", node.address, shell_word(script))
            }
            Self::Command(UndoCommand { script, .. }) => script.clone(),
            Self::HostUp { node, .. } => {
                format!("oc wait node/{node} --for condition=Ready  # after switching its host on")
            }
        }
    }

    /// `last_resort` allows creating an operand.
    pub async fn attempt(
        &self,
        cluster: &Cluster,
        stored: Timestamp,
        memory: &mut Memory,
        last_resort: bool,
    ) -> Result<Attempt> {
        let api = &cluster.api.impatient();
        let current = match self.object() {
            Some(object) => read(api, object).await?,
            None => None,
        };
        let waiting = |why: &str| Ok(Attempt::Waiting(why.to_owned()));
        match (self, current) {
            (Self::Remove { object, marker, uid: ours }, Some(current))
                if current["metadata"]["annotations"][CREATED_BY] == **marker
                    || ours.as_deref() == Some(uid(&current)) =>
            {
                if !is_terminating(&current) {
                    api.once(Call::delete(object.path(), Some(uid(&current)))).await?;
                }
                if read(api, object).await?.is_some_and(|left| uid(&left) == uid(&current)) {
                    return waiting("it is still terminating");
                }
            }
            (Self::Revert { object, before, after, of_status }, Some(current)) => {
                write(api, object.patch_path(*of_status), &current, &revert(before, after, &current)).await?
            }
            (Self::Remove { .. } | Self::Revert { .. }, _) => {}
            (Self::Recreate { .. }, Some(current)) if is_terminating(&current) => {
                return waiting(&format!(
                    "it is still terminating, held by the finalizers {}",
                    current["metadata"]["finalizers"]
                ));
            }
            (Self::Recreate { object, saved, operand }, Some(current)) => {
                if uid(&current) != uid(saved) && (!operand || holds_settings(object, saved)) {
                    write(api, object.path(), &current, &with_settings(saved, &current)).await?;
                }
            }
            (Self::Recreate { operand: true, .. }, None) if !last_resort => {
                return waiting("its operator has not brought it back");
            }
            (Self::Recreate { object, saved, .. }, None) => {
                drop(api.once(Call::post(object.collection_path(), &as_new(cluster, object, saved).await?)).await?)
            }
            (Self::Upgrade { image, before }, _) => {
                let current = api.once(Call::get(CLUSTER_VERSION)).await?;
                // Once the release is accepted, withdrawing the request would ask for a downgrade.
                if text_at(&current, "/spec/desiredUpdate/image") == image
                    && text_at(&current, "/status/desired/image") != image
                {
                    let patch = json!({"metadata": {"resourceVersion": current["metadata"]["resourceVersion"]}, "spec": {"desiredUpdate": difference(&current["spec"]["desiredUpdate"], before)}});
                    api.once(Call::merge(CLUSTER_VERSION, &patch)).await?;
                }
            }
            (Self::Command(command), _) => command.run(cluster.access.host()?).await?,
            (Self::HostUp { node, boot_id, bmc }, _) => {
                if let Some(bmc) = bmc
                    .as_ref()
                    .filter(|_| memory.powered_on.is_none_or(|asked| asked.elapsed() > Duration::from_secs(20)))
                {
                    bmc.request(cluster.access.host()?, PowerState::On).await?;
                    memory.powered_on = Some(Instant::now());
                }
                if !is_node_up(api, node, boot_id, stored, memory).await? {
                    return waiting("the node is not back yet");
                }
            }
        }
        Ok(Attempt::Done)
    }
}

async fn read(api: &Api, object: &ObjectId) -> Result<Option<Value>> {
    match api.get(&object.path()).await {
        // A type can also be missing because the server is starting, or because OpenShift's own API server is away.
        Err(error)
            if error.code() == Some(404)
                && !object.resource.group.ends_with("openshift.io")
                && api
                    .get(&format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}", object.resource.name()))
                    .await?
                    .is_none() =>
        {
            Ok(None)
        }
        outcome => Ok(outcome?),
    }
}

/// Makes `current` into `wanted`, unless someone has changed it since it was read.
async fn write(api: &Api, path: String, current: &Value, wanted: &Value) -> Result<()> {
    if current != wanted {
        let mut patch = difference(current, wanted);
        patch["metadata"]["resourceVersion"] = current["metadata"]["resourceVersion"].clone();
        api.once(Call::merge(path, &patch)).await?;
    }
    Ok(())
}

/// Whether an owned object is a configuration resource, which its owner brings back with defaults only.
fn holds_settings(object: &ObjectId, saved: &Value) -> bool {
    let is_custom = object.resource.group.contains('.') && !object.resource.group.ends_with(".k8s.io");
    is_custom
        && object.resource.kind != "ClusterOperator"
        && items_at(saved, "/metadata/ownerReferences").iter().all(|owner| owner["kind"] == "ClusterVersion")
}

/// `current` with the content of `saved`. Labels, annotations and finalizers that its operator has added stay.
fn with_settings(saved: &Value, current: &Value) -> Value {
    let fields =
        |object: &Value, pointer| object.pointer(pointer).and_then(Value::as_object).cloned().unwrap_or_default();
    let mut metadata = fields(current, "/metadata");
    for (key, pointer) in [("labels", "/metadata/labels"), ("annotations", "/metadata/annotations")] {
        let merged: serde_json::Map<_, _> =
            fields(current, pointer).into_iter().chain(fields(saved, pointer)).collect();
        metadata.extend((!merged.is_empty()).then(|| (key.to_owned(), merged.into())));
    }
    let present = items_at(current, "/metadata/finalizers");
    let finalizers: Vec<_> = present
        .iter()
        .chain(items_at(saved, "/metadata/finalizers").iter().filter(|saved| !present.contains(saved)))
        .cloned()
        .collect();
    metadata.extend((!finalizers.is_empty()).then(|| ("finalizers".to_owned(), finalizers.into())));
    let mut wanted = fields(saved, "");
    wanted.remove("status");
    wanted.extend(current.get("status").map(|status| ("status".to_owned(), status.clone())));
    wanted.insert("metadata".into(), metadata.into());
    let mut wanted = Value::from(wanted);
    // The server assigns a Service's addresses, and lets nobody change them.
    for pointer in ["/spec/clusterIP", "/spec/clusterIPs"] {
        wanted
            .pointer_mut(pointer)
            .zip(current.pointer(pointer))
            .into_iter()
            .for_each(|(saved, assigned)| saved.clone_from(assigned));
    }
    wanted
}

/// `saved`, fit to be created. An owner reference to a UID that is gone would get it collected at once.
async fn as_new(cluster: &Cluster, object: &ObjectId, saved: &Value) -> Result<Value> {
    let mut owners = Vec::new();
    for owner in items_at(saved, "/metadata/ownerReferences") {
        let manifest = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "metadata": {"name": owner["name"], "namespace": object.namespace}});
        if let Some(objects) = Objects::of_manifest(&manifest)
            && let Some(living) = cluster.read(&objects).await?.first()
        {
            let mut owner = owner.clone();
            owner["uid"] = uid(living).into();
            owners.push(owner);
        }
    }
    let mut new = saved.clone();
    if let Some(metadata) = new.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| {
            ["name", "generateName", "namespace", "labels", "annotations", "finalizers"].contains(&key.as_str())
        });
        metadata.insert("ownerReferences".into(), owners.into());
    }
    Ok(new)
}

/// Ready proves nothing alone: it stays True for most of a minute after a host has gone.
async fn is_node_up(api: &Api, node: &str, boot_id: &str, stored: Timestamp, memory: &mut Memory) -> Result<bool> {
    const SHUTDOWN_TAKES_SECONDS: i64 = 120;
    let Some(current) =
        api.get(&format!("/api/v1/nodes/{node}")).await?.filter(|current| Condition::is_true(current, "Ready"))
    else {
        return Ok(false);
    };
    if text_at(&current, "/status/nodeInfo/bootID") != boot_id {
        return Ok(true);
    }
    // The same boot: either the request never reached the host, or it is still going down.
    if Timestamp::now().as_second() - stored.as_second() < SHUTDOWN_TAKES_SECONDS {
        return Ok(false);
    }
    let Some(lease) =
        api.get(&format!("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{node}")).await?
    else {
        return Ok(true);
    };
    Ok(*memory.kubelet_pulse.get_or_insert_with(|| lease["spec"].clone()) != lease["spec"])
}
