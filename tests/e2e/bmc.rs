//! Power through real BMC simulators: sushy-tools for Redfish, `ipmi_sim` for IPMI.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use operator_e2e::internal::Tethered;
use serde_json::{Value, json};

use crate::support::binary::{Desk, Started};
use crate::support::cluster::TestCluster;
use crate::support::sshd::Sshd;
use crate::support::{free_port, output_of, tool, until};

pub const PASSWORD: &str = "planted-bmc";

/// An IPMI simulator. `hook` is shell code that is run with `$1` as 0 or 1 when the power changes.
pub struct Ipmi {
    _process: Tethered,
    desk: Desk,
    pub address: String,
}

impl Ipmi {
    pub fn start(hook: &str) -> Self {
        let desk = Desk::new();
        let port = std::net::UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let script = format!(
            "#!/bin/sh\nchanged() {{ :; {hook}\n}}\ncase $1 in get) echo \"power:$(tail -n 1 power)\" ;; set) changed \"$3\"; echo \"$3\" >>power ;; esac\n"
        );
        let control = desk.write("control", script);
        fs::set_permissions(&control, fs::Permissions::from_mode(0o755)).unwrap();
        desk.write("power", "1\n");
        let auths: String =
            ["callback", "user", "operator", "admin"].map(|level| format!("allowed_auths_{level} md5\n")).concat();
        let lan =
            format!("startlan 1\naddr 127.0.0.1 {port}\npriv_limit admin\n{auths}guid {}\nendlan", "a".repeat(32));
        desk.write("lan.conf", format!("name \"bmc\"\nset_working_mc 0x20\n{lan}\nchassis_control \"{}\"\nuser 2 true \"admin\" \"{PASSWORD}\" admin 10 md5\n", control.display()));
        desk.write(
            "commands",
            "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02\nmc_enable 0x20\n",
        );
        let process = Tethered::spawn(
            "ipmi_sim".as_ref(),
            &["-c", "lan.conf", "-f", "commands", "-s", ".", "-n"],
            &desk.path(""),
            "log",
        )
        .unwrap();
        Self { _process: process, desk, address: format!("ipmi://127.0.0.1:{port}") }
    }

    /// Each power state so far.
    pub fn history(&self) -> String {
        fs::read_to_string(self.desk.path("power")).unwrap().replace('\n', "")
    }
}

/// Points the BareMetalHost of `node` at a BMC.
pub fn connect_host(cluster: &TestCluster, node: &str, address: &str) {
    cluster.patch(
        &format!("bmh/{node} -n openshift-machine-api"),
        &json!({"spec": {"bmc": {"address": address}}}).to_string(),
    );
    let metadata = json!({"name": format!("{node}-bmc-secret"), "namespace": "openshift-machine-api"});
    let data = json!({"username": "admin\n", "password": format!("{PASSWORD}\n")});
    cluster
        .create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}).to_string());
}

/// Two workers and their hosts, and no operator.
pub fn cluster_with_hosts() -> TestCluster {
    let cluster = TestCluster::bare();
    cluster.add_type("metal3.io/v1alpha1", "BareMetalHost", "Namespaced", "bmh");
    cluster.create("{apiVersion: v1, kind: Namespace, metadata: {name: openshift-machine-api}}");
    for name in ["worker-0", "worker-1"] {
        cluster.create(&format!(
            "{{apiVersion: v1, kind: Node, metadata: {{name: {name}, labels: {{node-role.kubernetes.io/worker: ''}}}},
              status: {{conditions: [{{type: Ready, status: 'True'}}], nodeInfo: {{bootID: first}}}}}}"
        ));
        cluster.create(&format!(
            "{{apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {{name: {name}, namespace: openshift-machine-api}},
              spec: {{bmc: {{credentialsName: {name}-bmc-secret}}}}}}"
        ));
    }
    cluster
}

/// What the kubelet would do once the host is up.
pub fn boot(cluster: &TestCluster, node: &str) {
    cluster.patch_status(
        &format!("node/{node}"),
        &json!({"nodeInfo": {"bootID": operator_e2e::internal::random_token()}}),
    );
}

pub fn start(desk: &Desk, sshd: &Sshd, action: &str, then: &str) -> Started {
    desk.case("power", &format!("steps: [{{{action}}}, {{step: Then, expect: [{{object: node/worker-0, {then}}}]}}]"));
    desk.start(&format!("run cases --allow reboot --ssh {}", sshd.destination()))
}

#[test]
fn redfish_power_cycles_a_host() {
    let cluster = cluster_with_hosts();
    let desk = Desk::new();
    let port = free_port();
    let sshd = Sshd::for_lab(&cluster, &desk);
    let hash = output_of(
        Command::new(tool("python/bin/python"))
            .args(["-c", &format!("import bcrypt; print(bcrypt.hashpw(b'{PASSWORD}', bcrypt.gensalt(4)).decode())")]),
    );
    let system =
        "[{'uuid': '00000000-0000-4000-8000-000000000001', 'name': 'worker-0', 'power_state': 'On', 'nics': []}]";
    let settings = format!(
        "SUSHY_EMULATOR_STATE_DIR = {:?}\nSUSHY_EMULATOR_AUTH_FILE = {:?}\nSUSHY_EMULATOR_FAKE_SYSTEMS = {system}\n",
        desk.path("state"),
        desk.write("auth", format!("admin:{hash}"))
    );
    let arguments = format!("--fake -i 127.0.0.1 -p {port} --config {}", desk.write("sushy.conf", settings).display());
    let _emulator = Tethered::spawn(
        &tool("python/bin/sushy-emulator"),
        &arguments.split(' ').collect::<Vec<_>>(),
        &desk.path(""),
        "sushy.log",
    )
    .unwrap();
    let path = "/redfish/v1/Systems/00000000-0000-4000-8000-000000000001";
    let power = || {
        let request = ureq::get(format!("http://127.0.0.1:{port}{path}"))
            .header("Authorization", operator_e2e::internal::basic_auth(&format!("admin:{PASSWORD}")));
        serde_json::from_str::<Value>(&request.call().ok()?.body_mut().read_to_string().ok()?)
            .ok()
            .map(|mut system| system["PowerState"].take())
    };
    until("the emulator", power);
    connect_host(&cluster, "worker-0", &format!("redfish+http://inner.sandbox.invalid:{port}{path}"));
    let before = cluster.settings(&["bmh -A"]);
    let mut started = start(&desk, &sshd, "reboot: {object: node/worker-0, via: bmc}", "is: {Ready: True}");
    for state in ["Off", "On"] {
        until(state, || {
            assert!(!started.has_exited(), "{}", started.text());
            power().filter(|power| power == state)
        });
    }
    assert!(!started.text().contains("Then"), "Ready alone does not prove a reboot");
    boot(&cluster, "worker-0");
    assert!(!started.finish().exits(0).all_output().contains(PASSWORD));
    assert_eq!((cluster.settings(&["bmh -A"]), cluster.journal()), (before, vec![]));
}

#[test]
fn a_host_that_a_killed_run_left_off_is_switched_on_while_the_api_is_down() {
    let mut cluster = cluster_with_hosts();
    let desk = Desk::new().with("E2E_LEASE_SECONDS", "1");
    let ipmi = Ipmi::start("");
    let sshd = Sshd::for_lab(&cluster, &desk);
    connect_host(&cluster, "worker-0", &ipmi.address);
    let before = cluster.settings(&["bmh -A"]);
    let actions = "run: {command: 'touch changed', undo: 'rm changed'}}, {power-off: node/worker-0";
    let mut started = start(&desk, &sshd, actions, "stays: present, for: 5m");
    started.await_text("Then");
    started.kill();
    assert_eq!(ipmi.history(), "10");

    cluster.plane().stop_api();
    let restore = desk.start(&format!("restore --ssh {}", sshd.destination()));
    until("the host to be switched on, and the command undone", || {
        (ipmi.history() == "101" && !sshd.path("kni/changed").exists()).then_some(())
    });
    cluster.plane().start_api().unwrap();
    boot(&cluster, "worker-0");
    // `rm` would fail if it were run again.
    restore.finish().exits(0).says("without the API");
    assert_eq!((cluster.settings(&["bmh -A"]), cluster.journal()), (before, vec![]));
    assert_eq!(
        walkdir::WalkDir::new(sshd.path("kni/.operator-e2e"))
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_name().to_string_lossy().starts_with("undo"))
            .count(),
        0
    );
}

#[test]
fn annotations_drains_and_the_control_plane_guard() {
    let cluster = TestCluster::sandbox();
    let desk = Desk::new();
    let host = "bmh/worker-0 -n openshift-machine-api";
    let sshd = Sshd::for_lab(&cluster, &desk);
    let touched = ["bmh -A", "nodes"];
    let before = cluster.settings(&touched);
    let is_held_off = || cluster.get(host)["metadata"]["annotations"]["reboot.metal3.io/operator-e2e"].is_string();
    let started = start(&desk, &sshd, "power-off: {object: node/worker-0, via: annotation}", "is: present");
    until("the annotation", || is_held_off().then_some(()));
    cluster.patch_status(host, &json!({"poweredOn": false}));
    until("its removal", || (!is_held_off()).then_some(()));
    boot(&cluster, "worker-0");
    started.finish().exits(0);

    let metal3 =
        cluster.list("pods -n openshift-machine-api -l baremetal.openshift.io/cluster-baremetal-operator=metal3");
    let action =
        format!("reboot: {{object: node/{}, via: annotation}}", metal3[0]["spec"]["nodeName"].as_str().unwrap());
    start(&desk, &sshd, &action, "is: present").finish().exits(3).says("runs metal3");

    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {nodeName: worker-0, containers: [{name: c, image: i}]}}";
    start(
        &desk,
        &sshd,
        &format!("apply: {pod}}}, {{drain: node/worker-0, expect: [{{object: pod/bare, becomes: absent, within: 1m}}]"),
        "is: {.spec.unschedulable: true}",
    )
    .finish()
    .exits(0);
    cluster.create(pod);
    start(&desk, &sshd, "drain: node/worker-0", "is: present")
        .finish()
        .exits(3)
        .says("would lose the pod default/bare");

    start(&desk, &sshd, "power-off: nodes -l node-role.kubernetes.io/master", "is: present")
        .finish()
        .exits(3)
        .says("only one control-plane node");
    start(&desk, &sshd, "drain: node/master-0}, {reboot: node/master-1", "is: present")
        .finish()
        .exits(3)
        .says("master-0 is down or cordoned");
    assert_eq!(cluster.settings(&touched), before);
    cluster.delete("node/master-0");
    start(&desk, &sshd, "power-off: node/master-1", "is: present").finish().exits(3).says("quorum");
}

#[test]
fn after_a_signal_every_host_is_switched_on() {
    let cluster = cluster_with_hosts();
    let desk = Desk::new();
    let bmcs = [Ipmi::start(""), Ipmi::start("")];
    let sshd = Sshd::for_lab(&cluster, &desk);
    ["worker-0", "worker-1"].iter().zip(&bmcs).for_each(|(node, bmc)| connect_host(&cluster, node, &bmc.address));
    let mut started =
        start(&desk, &sshd, "power-off: nodes -l node-role.kubernetes.io/worker", "stays: present, for: 5m");
    started.await_text("Then");
    started.signal(rustix::process::Signal::TERM);
    // Neither node comes back in the time left, and the first must not wait for the second.
    started.finish().exits(4).says("have node worker-0 switched on and Ready");
    assert_eq!(bmcs.each_ref().map(Ipmi::history), ["101", "101"]);
}
