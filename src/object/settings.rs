//! What an object's owner has set, as opposed to what the server and the controllers keep in it.

use serde_json::Value;

use super::kinds::kind_of;

const METADATA: [&str; 6] = ["name", "generateName", "namespace", "labels", "annotations", "finalizers"];
const REVISION: &str = "deployment.kubernetes.io/revision";
const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";
/// Counters and clocks.
const BOOKKEEPING: [&str; 4] = [
    REVISION,
    TEMPLATE_GENERATION,
    "control-plane.alpha.kubernetes.io/leader",
    "openshift.io/image.dockerRepositoryCheck",
];
/// What the server derives from a Job's UID, and refuses on a Job with another.
const JOB_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];

/// Removes `keys` from the map at `pointer`.
pub fn remove(object: &mut Value, pointer: &str, keys: &[&str]) {
    if let Some(map) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
        map.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

/// The settings of `object`. They are fit to create it again, and equal for an object and its faithful copy.
pub fn settings(object: &Value) -> Value {
    let mut copy = object.clone();
    remove(&mut copy, "", &["status"]);
    remove(&mut copy, "/metadata/annotations", &BOOKKEEPING);
    match kind_of(object).as_str() {
        "Job.batch" if object["spec"]["manualSelector"] != true => {
            remove(&mut copy, "/spec", &["selector"]);
            remove(&mut copy, "/metadata/labels", &JOB_LABELS);
            remove(&mut copy, "/spec/template/metadata/labels", &JOB_LABELS);
        }
        "ClusterRole.rbac.authorization.k8s.io" if object["aggregationRule"].is_object() => {
            remove(&mut copy, "", &["rules"]);
        }
        "ImageStream.image.openshift.io" => {
            for tag in copy.pointer_mut("/spec/tags").and_then(Value::as_array_mut).into_iter().flatten() {
                remove(tag, "", &["generation"]);
            }
        }
        _ => {}
    }
    if let Some(metadata) = copy.get_mut("metadata").and_then(Value::as_object_mut) {
        let is_empty = |value: &Value| value.as_object().is_some_and(serde_json::Map::is_empty);
        metadata.retain(|key, value| METADATA.contains(&key.as_str()) && !is_empty(value));
    }
    copy
}

/// `object` without what every write moves, whatever it changes.
pub fn content(object: &Value) -> Value {
    let mut copy = object.clone();
    remove(&mut copy, "/metadata", &["resourceVersion", "generation", "managedFields"]);
    remove(&mut copy, "/metadata/annotations", &[REVISION, TEMPLATE_GENERATION]);
    copy
}
