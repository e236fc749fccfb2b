//! Upgrades, with the test in the part of the version operator.

use serde_json::{Value, json};

use crate::support::binary::Desk;
use crate::support::cluster::TestCluster;
use crate::support::until;

const VERSION: &str = "clusterversion/version";

fn status(image: &str, accepted: Value) -> Value {
    let calm = ["Failing", "Progressing"].map(|name| json!({"type": name, "status": "False"}));
    json!({
        "desired": {"version": "4.12.0", "image": image}, "history": [{"image": image, "state": "Completed"}],
        "conditions": [calm[0], calm[1], accepted],
    })
}

#[test]
fn a_backup_of_etcd_is_waited_for_and_a_stuck_pool_fails_the_case() {
    let cluster = TestCluster::with_operator_type();
    let desk = Desk::new();
    cluster.add_type("config.openshift.io/v1", "ClusterVersion", "Cluster", "cv");
    cluster.add_type("machineconfiguration.openshift.io/v1", "MachineConfigPool", "Cluster", "mcp");
    cluster.create("{apiVersion: config.openshift.io/v1, kind: ClusterVersion, metadata: {name: version}, spec: {}}");
    cluster.create(
        "{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfigPool, metadata: {name: worker}}",
    );
    let degraded = json!({"type": "NodeDegraded", "status": "True", "message": "worker-1 cannot be drained"});
    cluster.patch_status("mcp/worker", &json!({"conditions": [degraded]}));
    let accepted = json!({"type": "ReleaseAccepted", "status": "True"});
    cluster.patch_status(VERSION, &status("old", accepted.clone()));

    desk.case("upgrades", "steps: [{upgrade: true, expect: [{object: ns/default, is: present}]}]");
    let options = "--allow upgrade --upgrade-to new --upgrade-force --time-scale 0.003";
    let started = desk.start(&format!("run cases {options} {}", cluster.flag()));
    until("the request", || cluster.get(VERSION)["spec"]["desiredUpdate"].as_object().map(drop));
    let message = r#"Preconditions failed: Precondition "EtcdRecentBackup" failed because of "ControllerStarted""#;
    cluster.patch_status(
        VERSION,
        &status("old", json!({"type": "ReleaseAccepted", "status": "False", "message": message})),
    );
    // The time that the backup takes.
    std::thread::sleep(std::time::Duration::from_millis(300));
    cluster.patch_status(VERSION, &status("new", accepted));
    started.finish().exits(1).judged(
        "upgrades",
        "failed",
        "the pool worker has NodeDegraded=True \"worker-1 cannot be drained",
    );
}
