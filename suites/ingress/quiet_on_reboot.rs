//! Drains and reboots a worker that runs a router.

use k8s_openapi::api::core::v1::{Node, Pod};
use serde_json::json;

use super::nodes::is_control_plane;
use crate::{Cx, Expect, Meta, Need, Progressing, Ready, State, Step, Stop};

const OPERATOR: &str = "co/ingress";
const ROUTERS: &str =
    "pods -n openshift-ingress -l ingresscontroller.operator.openshift.io/deployment-ingresscontroller=default";

/// What the case declares.
pub fn meta() -> Meta {
    let title = "The ingress operator does not report Progressing when a router's node is drained and rebooted";
    Meta::new("ingress-quiet-on-reboot", title)
        .description("OCPBUGS-62627. It gave the reason Reconciling, and pull request 1299 mends only a part of that.")
        .opt_in("the rest of its fix is in no release, so it fails on a healthy lab")
        .bug("https://github.com/openshift/cluster-ingress-operator/pull/1299")
        .tag("ingress")
        .tag("reboot")
        .requires(r#"{version: ">=4.22", topology: HighlyAvailable, exists: co/ingress}"#)
        .disturbs("ingress")
        .watches(ROUTERS)
        .changes("nodes")
        .uses(Need::Reboot)
        .uses(Need::Ssh)
        .uses(Need::Hosts)
        .limit("63m")
        .throughout(Expect::object(OPERATOR).stays(Progressing.is(false)))
        .outline("Drain a worker that runs a router, reboot it and uncordon it", "The operator settles as healthy")
}

/// A router also runs on a schedulable control-plane node, which this case must leave alone.
fn worker_with_a_router<'a>(nodes: &'a [Node], routers: &[Pod]) -> Option<&'a str> {
    let is_cordoned = |node: &Node| node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true));
    let workers = nodes.iter().filter(|node| !is_control_plane(node) && Ready.is_true_on(node) && !is_cordoned(node));
    let ready = routers.iter().filter(|router| Ready.is_true_on(router));
    let hosts: Vec<_> = ready.filter_map(|router| router.spec.as_ref()?.node_name.as_deref()).collect();
    workers.filter_map(|node| node.metadata.name.as_deref()).find(|name| hosts.contains(name))
}

/// Its steps.
pub async fn run(cx: &mut Cx) -> Result<(), Stop> {
    let nodes = cx.list_as("nodes").await?;
    let routers = cx.list_as(ROUTERS).await?;
    let Some(worker) = worker_with_a_router(&nodes, &routers) else {
        return Err(Stop::skipped("needs a ready router on a node outside the control plane"));
    };
    let node = json!(format!("node/{worker}"));
    cx.step(Step::new("Drain a router's node").drain(node.clone())).await?;
    cx.step(Step::new("Reboot it").reboot(node)).await?;
    let settled = Expect::object(OPERATOR).settles(State::healthy()).lasting("3m").within("10m");
    cx.step(Step::new("Uncordon it").restore().expect(settled)).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_router_on_a_schedulable_master_is_passed_over() {
        let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let node = |name: &str, role: &str| {
            let labels = json!({"node-role.kubernetes.io/worker": "", format!("node-role.kubernetes.io/{role}"): ""});
            serde_json::from_value(json!({"metadata": {"name": name, "labels": labels}, "status": ready})).unwrap()
        };
        let nodes = [node("master-0", "master"), node("worker-0", "worker"), node("worker-1", "worker")];
        let routers = ["master-0", "worker-1"]
            .map(|node| serde_json::from_value(json!({"spec": {"nodeName": node}, "status": ready})).unwrap());
        assert_eq!(worker_with_a_router(&nodes, &routers), Some("worker-1"));
        assert_eq!(worker_with_a_router(&nodes, &routers[..1]), None);
    }
}
