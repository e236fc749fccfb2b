//! Changes to an object that the server takes and never takes back, or that destroy something else.
//!
//! A dry run cannot show these: it would need the state after the change to start from.

use kube_cel::{ErrorKind, Validator};
use serde_json::Value;

use super::fields::{is_terminating, items_at, text_at};
use super::kinds::kind_of;

struct Change<'a> {
    before: &'a Value,
    after: &'a Value,
}

impl Change<'_> {
    fn alters(&self, pointer: &str) -> bool {
        self.before.pointer(pointer) != self.after.pointer(pointer)
    }

    fn lowers(&self, pointer: &str) -> bool {
        let [before, after] = [self.before, self.after].map(|side| side.pointer(pointer).and_then(Value::as_i64));
        after < before
    }

    fn removes_from(&self, pointer: &str) -> bool {
        items_at(self.before, pointer).iter().any(|item| !items_at(self.after, pointer).contains(item))
    }

    fn adds_to(&self, pointer: &str) -> bool {
        Change { before: self.after, after: self.before }.removes_from(pointer)
    }

    /// The first of `pointers` that it alters, as a field's path.
    fn first_altered(&self, pointers: &[&str]) -> Option<String> {
        pointers.iter().find(|pointer| self.alters(pointer)).map(|pointer| pointer.replace('/', "."))
    }
}

/// Why the server would refuse to turn `after` back into `before`, by Kubernetes' and OpenShift's own rules.
pub fn refusal(before: &Value, after: &Value) -> Option<String> {
    let change = Change { before, after };
    let storage_version = |side: &Value| {
        items_at(side, "/spec/versions")
            .iter()
            .find(|version| version["storage"] == true)
            .map(|one| one["name"].clone())
    };
    if is_terminating(before) && change.removes_from("/metadata/finalizers") {
        return Some("it is being deleted, so its finalizer cannot be put back".into());
    }
    let set_once: &[&str] = match kind_of(before).as_str() {
        "ConfigMap" | "Secret" if after["immutable"] == true => &["/immutable"],
        "Node" => &["/spec/providerID", "/spec/podCIDR", "/spec/podCIDRs"],
        "PersistentVolumeClaim" => &["/spec/resources/requests/storage", "/spec/volumeName", "/spec/storageClassName"],
        "Pod" if change.adds_to("/spec/tolerations") => &["/spec/tolerations"],
        "Pod" => &[
            "/spec/activeDeadlineSeconds",
            "/spec/schedulingGates",
            "/spec/nodeSelector",
            "/spec/affinity",
            "/spec/terminationGracePeriodSeconds",
        ],
        // A Job's template is open to change only until it first starts.
        "Job.batch" if after["spec"]["suspend"] != true => &["/spec/template"],
        "ServiceCIDR.networking.k8s.io" => &["/spec/cidrs"],
        "CustomResourceDefinition.apiextensions.k8s.io" if storage_version(before) != storage_version(after) => {
            &["/spec/versions"]
        }
        "FeatureGate.config.openshift.io" if text_at(after, "/spec/featureSet").ends_with("NoUpgrade") => {
            &["/spec/featureSet"]
        }
        "ClusterVersion.config.openshift.io" => &["/spec/capabilities"],
        _ => &[],
    };
    change.first_altered(set_once).map(|field| format!("the server would not let {field} be changed back"))
}

/// Why the validation rules of a CRD's `schema` would refuse to turn `after` back into `before`.
pub fn refusal_by_schema(schema: &Value, before: &Value, after: &Value) -> Option<String> {
    let validator = Validator::new();
    let broken =
        |new, old| validator.validate(schema, new, Some(old)).err().map(|all| all.into_vec()).unwrap_or_default();
    let backwards = broken(before, after);
    // The server has taken the change itself, so a rule that objects to that too is misjudged here.
    let forwards = if backwards.is_empty() { Vec::new() } else { broken(after, before) };
    let rule = backwards.iter().find(|rule| rule.kind == ErrorKind::ValidationFailure && !forwards.contains(rule))?;
    Some(format!("the server would refuse the undo: {rule}"))
}

/// What a controller would destroy, outside the object, on seeing it change from `before` to `after`.
pub fn loss(before: &Value, after: &Value) -> Option<&'static str> {
    let change = Change { before, after };
    let deletes_claims = |when: &str| after["spec"]["persistentVolumeClaimRetentionPolicy"][when] == "Delete";
    let was_set = |pointer: &str| before.pointer(pointer).is_some() && change.alters(pointer);
    match kind_of(before).as_str() {
        "StatefulSet.apps" if deletes_claims("whenScaled") => {
            let shrinks = change.lowers("/spec/replicas") || change.alters("/spec/ordinals");
            let may_reap = shrinks || change.alters("/spec/persistentVolumeClaimRetentionPolicy/whenScaled");
            may_reap.then_some("the claims of the pods that go would be deleted")
        }
        "PersistentVolume" if after["spec"]["persistentVolumeReclaimPolicy"] != "Retain" => {
            let is_released = before["status"]["phase"] == "Released" || was_set("/spec/claimRef");
            (is_released && change.alters("/spec")).then_some("the volume's data would be deleted")
        }
        "MachineSet.machine.openshift.io" | "MachineSet.cluster.x-k8s.io" => {
            change.lowers("/spec/replicas").then_some("Machines would be deleted")
        }
        "BareMetalHost.metal3.io" => {
            ["/spec/image", "/spec/customDeploy"].into_iter().any(was_set).then_some("the host would be deprovisioned")
        }
        "Job.batch" => change.alters("/spec/ttlSecondsAfterFinished").then_some("the Job may be deleted for good"),
        "CustomResourceDefinition.apiextensions.k8s.io" => {
            let drops_fields = |version: &Value| {
                let now = items_at(after, "/spec/versions").iter().find(|other| other["name"] == version["name"]);
                now.is_some_and(|now| prunes(&version["schema"]["openAPIV3Schema"], &now["schema"]["openAPIV3Schema"]))
            };
            items_at(before, "/spec/versions").iter().any(drops_fields).then_some("its objects would lose fields")
        }
        _ => None,
    }
}

/// Whether the server would drop, under the schema `after`, a field that `before` allowed.
fn prunes(before: &Value, after: &Value) -> bool {
    let keeps_all = |schema: &Value| schema["x-kubernetes-preserve-unknown-fields"] == true;
    let mut properties = before["properties"].as_object().into_iter().flatten();
    let is_lost = |(name, inner): (&String, &Value)| match &after["properties"][name] {
        Value::Null => !keeps_all(after),
        now => prunes(inner, now),
    };
    (keeps_all(before) && !keeps_all(after))
        || properties.any(is_lost)
        || (before["items"].is_object() && prunes(&before["items"], &after["items"]))
}

/// Whether the change makes a workload delete pods that it has.
pub fn removes_pods(before: &Value, after: &Value) -> bool {
    let change = Change { before, after };
    let replaces = change.alters("/spec/template") && after["spec"]["updateStrategy"]["type"] != "OnDelete";
    match kind_of(before).as_str() {
        "Deployment.apps" | "StatefulSet.apps" | "DaemonSet.apps" | "DeploymentConfig.apps.openshift.io" => {
            replaces || change.lowers("/spec/replicas")
        }
        "ReplicaSet.apps" | "ReplicationController" => change.lowers("/spec/replicas"),
        "Job.batch" => {
            change.lowers("/spec/parallelism") || (after["spec"]["suspend"] == true && change.alters("/spec/suspend"))
        }
        _ => false,
    }
}

/// Whether the change gives a node a taint that evicts its pods.
pub fn evicts_pods(before: &Value, after: &Value) -> bool {
    let is_new = |taint: &Value| taint["effect"] == "NoExecute" && !items_at(before, "/spec/taints").contains(taint);
    kind_of(before) == "Node" && items_at(after, "/spec/taints").iter().any(is_new)
}

/// Whether the change takes a label off a node, or gives it another value.
pub fn unlabels_a_node(before: &Value, after: &Value) -> bool {
    let labels = &before["metadata"]["labels"];
    kind_of(before) == "Node" && labels.is_object() && !super::revert::is_applied(labels, &after["metadata"]["labels"])
}

/// Whether the change takes a permission out of a role, or a subject out of a binding.
pub fn revokes(before: &Value, after: &Value) -> bool {
    let change = Change { before, after };
    change.removes_from("/rules") || change.removes_from("/subjects")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn patched(kind: &str, before: Value, patch: &Value) -> (Value, Value) {
        let (api_version, kind) = kind.rsplit_once('/').unwrap();
        let mut before = before;
        json_patch::merge(&mut before, &json!({"apiVersion": api_version, "kind": kind}));
        let mut after = before.clone();
        json_patch::merge(&mut after, patch);
        (before, after)
    }

    #[rstest::rstest]
    #[case("v1/Secret", json!({}), json!({"immutable": true}), true)]
    #[case("v1/Secret", json!({"immutable": true}), json!({"metadata": {"labels": {"a": "b"}}}), false)]
    #[case("v1/Node", json!({}), json!({"spec": {"providerID": "x"}}), true)]
    #[case("v1/Node", json!({}), json!({"spec": {"unschedulable": true}}), false)]
    #[case("v1/Pod", json!({}), json!({"spec": {"tolerations": [{"key": "a"}]}}), true)]
    #[case("v1/Pod", json!({"metadata": {"deletionTimestamp": "x", "finalizers": ["a"]}}), json!({"metadata": {"finalizers": null}}), true)]
    #[case("config.openshift.io/v1/FeatureGate", json!({}), json!({"spec": {"featureSet": "TechPreviewNoUpgrade"}}), true)]
    #[case("machine.openshift.io/v1beta1/MachineSet", json!({"spec": {"replicas": 2}}), json!({"spec": {"replicas": 1}}), true)]
    #[case("machine.openshift.io/v1beta1/MachineSet", json!({"spec": {"replicas": 2}}), json!({"spec": {"replicas": 3}}), false)]
    #[case("metal3.io/v1alpha1/BareMetalHost", json!({"spec": {"image": {"url": "a"}}}), json!({"spec": {"image": null}}), true)]
    fn a_change_with_no_way_back_is_told(
        #[case] kind: &str,
        #[case] before: Value,
        #[case] patch: Value,
        #[case] is_one_way: bool,
    ) {
        let (before, after) = patched(kind, before, &patch);
        assert_eq!(refusal(&before, &after).is_some() || loss(&before, &after).is_some(), is_one_way);
    }

    #[test]
    fn a_transition_rule_is_tried_backwards() {
        let rule = json!({"rule": "self >= oldSelf", "message": "it only grows"});
        let fields =
            json!({"size": {"type": "integer", "x-kubernetes-validations": [rule]}, "other": {"type": "integer"}});
        let schema = json!({"type": "object", "properties": fields});
        let refusal = |after| refusal_by_schema(&schema, &json!({"size": 1, "other": 1}), &after);
        assert!(refusal(json!({"size": 2, "other": 1})).unwrap().contains("it only grows"));
        assert_eq!(refusal(json!({"size": 1, "other": 2})), None);
    }
}
