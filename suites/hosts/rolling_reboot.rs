//! Drains and reboots each node in turn.

use serde_json::json;

use crate::cluster::{is_control_plane, name};
use crate::{Cx, Expect, Meta, Step, Stop};

const HOSTS: &str = "bmh -n openshift-machine-api";

pub fn meta() -> Meta {
    Meta::new("rolling-reboot", "Operators stay available through a rolling reboot")
        .description("Control-plane nodes are rebooted only where there are three, so that the API stays up. After eco-gotests 30021 and 72040.")
        .bug("https://github.com/rh-ecosystem-edge/eco-gotests/blob/4905f818dcf64a11d2e33ad32e9d58ae4a5656cc/tests/system-tests/rdscore/internal/rdscorecommon/hard-reboot.go")
        .tag("hosts")
        .requires("{topology: HighlyAvailable, exists: co}")
        .watches("co")
        .changes("nodes")
        .uses("reboot")
        .uses("ssh")
        .uses("hosts")
        .limit("6h")
        .throughout(Expect::object("co").stays("{Available: True}").longest_spell("2m"))
        .throughout(Expect::object(HOSTS).stays("{.status.provisioning.state: {changed: false}}").when(json!({"exists": HOSTS})))
        .recovered(Expect::object("nodes").is("{Ready: True}"))
        .outline("For each node: drain it, reboot it and uncordon it", "It has a new boot ID and is Ready, and every operator settles as Available")
}

pub async fn run(cx: &mut Cx) -> Result<(), Stop> {
    let (control_plane, workers): (Vec<_>, Vec<_>) = cx.get("nodes").await?.into_iter().partition(is_control_plane);
    let nodes: Vec<_> =
        workers.iter().chain(control_plane.iter().filter(|_| control_plane.len() >= 3)).map(name).collect();
    if nodes.is_empty() {
        return Err(Stop::skipped("no node can be rebooted without taking the API down"));
    }
    for node in nodes {
        let object = format!("node/{node}");
        cx.step(Step::new(&format!("Drain {node}")).drain(json!(object))).await?;
        cx.step(Step::new(&format!("Reboot {node}")).reboot(json!(object))).await?;
        let settled = Expect::object("co").settles("{Available: True, Degraded: False}").within("25m").lasting("30s");
        cx.step(Step::new(&format!("Uncordon {node}")).restore().expect(settled)).await?;
    }
    Ok(())
}
