//! What becomes of each kind of object once it is deleted.

use serde_json::Value;

use super::fields::{items_at, name, owners, text_at};

/// The API group, which is empty for the core group.
fn group(object: &Value) -> &str {
    text_at(object, "/apiVersion").split_once('/').map_or("", |(group, _)| group)
}

/// `Deployment.apps`, or `Pod`: the name that no other kind has.
pub fn kind_of(object: &Value) -> String {
    qualified(text_at(object, "/kind"), group(object))
}

/// As [`kind_of`], from the parts.
pub fn qualified(kind: &str, group: &str) -> String {
    if group.is_empty() { kind.to_owned() } else { format!("{kind}.{group}") }
}

/// Whether deleting an object of this kind loses what no saved copy can bring back.
pub fn is_irreplaceable(kind: &str) -> bool {
    [
        "Namespace",
        "Project.project.openshift.io",
        "CustomResourceDefinition.apiextensions.k8s.io",
        "PersistentVolume",
        "PersistentVolumeClaim",
        "VolumeSnapshot.snapshot.storage.k8s.io",
        "VolumeSnapshotContent.snapshot.storage.k8s.io",
        "Node",
        "Machine.machine.openshift.io",
        "MachineSet.machine.openshift.io",
        "Machine.cluster.x-k8s.io",
        "BareMetalHost.metal3.io",
        // Their status is written once, by the installer or by each upgrade.
        "Infrastructure.config.openshift.io",
        "ClusterVersion.config.openshift.io",
    ]
    .contains(&kind)
}

/// Whether the object's type is defined outside Kubernetes itself.
pub fn is_custom(object: &Value) -> bool {
    group(object).contains('.') && !group(object).ends_with(".k8s.io")
}

/// Whether the object lies in one of OpenShift's or Kubernetes' own namespaces.
pub fn is_of_the_platform(object: &Value) -> bool {
    let namespace = text_at(object, "/metadata/namespace");
    namespace.starts_with("openshift-") || namespace.starts_with("kube-")
}

/// Whether the object is a ClusterOperator.
pub fn is_operator(object: &Value) -> bool {
    kind_of(object) == "ClusterOperator.config.openshift.io"
}

/// Whether an operator is meant to bring the object back.
pub fn is_operand(object: &Value) -> bool {
    let is_workload = group(object) == "apps" || kind_of(object) == "Pod";
    let is_openshifts = text_at(object, "/metadata/namespace").starts_with("openshift-");
    (is_workload && is_openshifts) || is_operator(object) || !owners(object).is_empty()
}

/// Whether the object is a pod or a Job that has run to its end, and would run again if it were created again.
pub fn has_finished(object: &Value) -> bool {
    let is_final = |condition: &Value| {
        matches!(text_at(condition, "/type"), "Complete" | "Failed") && condition["status"] == "True"
    };
    match kind_of(object).as_str() {
        "Pod" => matches!(text_at(object, "/status/phase"), "Succeeded" | "Failed"),
        "Job.batch" => items_at(object, "/status/conditions").iter().any(is_final),
        _ => false,
    }
}

/// Whether the object is a Job that fails for good if it loses one more pod.
pub fn is_on_its_last_try(object: &Value) -> bool {
    let failures = object["status"]["failed"].as_u64().unwrap_or(0);
    object["spec"]["backoffLimit"].as_u64().is_some_and(|limit| failures >= limit)
}

/// How the names of a StatefulSet's claims begin.
pub fn claim_prefixes(set: &Value) -> Vec<String> {
    let templates = items_at(set, "/spec/volumeClaimTemplates").iter();
    templates.map(|template| format!("{}-{}-", name(template), name(set))).collect()
}

/// Whether `name` is one of `prefixes` and a number.
pub fn is_numbered(name: &str, prefixes: &[String]) -> bool {
    prefixes.iter().filter_map(|prefix| name.strip_prefix(prefix)).any(|ordinal| ordinal.parse::<u32>().is_ok())
}

/// Whether the object is one that its controller stamps out from a template, and replaces as it sees fit.
pub fn is_stamped_out(object: &Value) -> bool {
    let templates: &[&str] = match kind_of(object).as_str() {
        "Pod" => return owners(object).iter().any(|owner| owner["controller"] == true),
        "ReplicaSet.apps" => &["Deployment"],
        "ReplicationController" => &["DeploymentConfig"],
        "ControllerRevision.apps" => &["StatefulSet", "DaemonSet"],
        "EndpointSlice.discovery.k8s.io" => &["Service", "Endpoints"],
        "Job.batch" => &["CronJob"],
        _ => &[],
    };
    owners(object).iter().any(|owner| templates.contains(&text_at(owner, "/kind")))
}

/// Whether the object has an owner that names it at random, so that its replacement has another name.
pub fn has_generated_name(object: &Value) -> bool {
    !owners(object).is_empty() && !text_at(object, "/metadata/generateName").is_empty()
}

/// Whether no later object will have its name: the server or a controller made the name up.
pub fn has_a_passing_name(object: &Value) -> bool {
    let is_of_a_stateful_set = owners(object).iter().any(|owner| owner["kind"] == "StatefulSet");
    let is_generated = !text_at(object, "/metadata/generateName").is_empty() && !is_of_a_stateful_set;
    let is_a_revision = !owners(object).is_empty()
        && ["ReplicaSet", "ReplicationController", "ControllerRevision", "Job"].contains(&text_at(object, "/kind"));
    is_generated || is_a_revision || object["kind"] == "Event"
}

/// The emptyDir volume whose data goes with `pod`. The platform's own are caches, but for the registry's images.
pub fn data_in_pod(pod: &Value) -> Option<&str> {
    let volumes = items_at(pod, "/spec/volumes").iter().filter(|volume| volume["emptyDir"].is_object());
    let mut names = volumes.map(|volume| text_at(volume, "/name"));
    names.find(|name| !is_of_the_platform(pod) || *name == "registry-storage").filter(|_| !has_finished(pod))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[rstest::rstest]
    #[case("team", "scratch", "Running", true)]
    #[case("team", "scratch", "Succeeded", false)]
    #[case("openshift-dns", "scratch", "Running", false)]
    #[case("openshift-image-registry", "registry-storage", "Running", true)]
    fn only_the_platforms_caches_may_go_with_a_pod(
        #[case] namespace: &str,
        #[case] volume: &str,
        #[case] phase: &str,
        #[case] holds_data: bool,
    ) {
        let volumes = json!([{"name": "settings", "configMap": {}}, {"name": volume, "emptyDir": {}}]);
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"namespace": namespace}, "spec": {"volumes": volumes}, "status": {"phase": phase},
        });
        assert_eq!(data_in_pod(&pod), holds_data.then_some(volume));
    }
}
