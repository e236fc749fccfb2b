//! Drains and reboots each node in turn.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::json;

use super::nodes::is_control_plane;
use crate::{Available, Cx, Degraded, Expect, Meta, Need, Ready, Step, Stop};

const HOSTS: &str = "bmh -n openshift-machine-api";
/// The drain, the reboot, the uncordoning and the settling.
const EACH_NODE: &str = "76m";

/// The case for the workers.
pub fn of_workers() -> Meta {
    meta("rolling-reboot", "Operators stay available through a rolling reboot of the workers")
        .limit_for_each("nodes -l !node-role.kubernetes.io/master", EACH_NODE)
}

/// The case for the control plane.
pub fn of_control_plane() -> Meta {
    meta("rolling-reboot-control-plane", "Operators stay available through a rolling reboot of the control plane")
        .limit_for_each("nodes -l node-role.kubernetes.io/master", EACH_NODE)
        .opt_in("a control-plane host that does not come back leaves the lab one fault from losing its quorum")
}

fn meta(id: &str, title: &str) -> Meta {
    Meta::new(id, title)
        .description("After eco-gotests 30021 and 72040.")
        .bug("https://github.com/rh-ecosystem-edge/eco-gotests/blob/4905f818dcf64a11d2e33ad32e9d58ae4a5656cc/tests/system-tests/rdscore/internal/rdscorecommon/hard-reboot.go")
        .tag("hosts")
        .requires("{topology: HighlyAvailable, exists: co}")
        .watches("co")
        .changes("nodes")
        .uses(Need::Reboot)
        .uses(Need::Ssh)
        .uses(Need::Hosts)
        .throughout(Expect::object("co").stays(Available.is(true)).longest_spell("2m"))
        .throughout(Expect::object(HOSTS).stays("{.status.provisioning.state: {changed: false}}").when(json!({"exists": HOSTS})))
        .recovered(Expect::object("nodes").is(Ready.is(true)))
        .outline("For each node: drain it, reboot it and uncordon it", "It has a new boot ID and is Ready, and every operator settles as Available")
}

/// The steps of both.
pub async fn run(cx: &mut Cx, control_plane: bool) -> Result<(), Stop> {
    let mut nodes: Vec<Node> = cx.list_as("nodes").await?;
    nodes.retain(|node| is_control_plane(node) == control_plane);
    if nodes.len() < if control_plane { 3 } else { 1 } {
        return Err(Stop::skipped("there are too few such nodes to reboot one without taking the API down"));
    }
    for node in nodes.iter().map(Node::name_any) {
        let object = format!("node/{node}");
        cx.step(Step::new(&format!("Drain {node}")).drain(json!(object))).await?;
        cx.step(Step::new(&format!("Reboot {node}")).reboot(json!(object))).await?;
        let settled =
            Expect::object("co").settles(Available.is(true).and(Degraded.is(false))).within("25m").lasting("30s");
        cx.step(Step::new(&format!("Uncordon {node}")).restore().expect(settled)).await?;
    }
    Ok(())
}
