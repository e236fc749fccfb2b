//! Our own trouble does not stop the undo, and no write or command lands after it.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use serde_json::json;

use crate::support::binary::Desk;
use crate::support::cluster::{ANYTHING, TestCluster, definition};
use crate::support::relay::{Fault, Relay};
use crate::support::sshd::Sshd;
use crate::support::until;
use crate::undo::{ALIVE, OWNED, WAIT, run_and_kill, run_and_meddle, run_up_to_the_wait, stock, stocked_cluster};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

fn short_lease() -> Desk {
    Desk::new().with("E2E_LEASE_SECONDS", "2")
}

#[test]
fn a_write_that_is_late_cannot_land_after_its_undo() {
    let cluster = stocked_cluster();
    let desk = short_lease();
    let relay = Relay::to(&cluster);
    let before = cluster.settings(&OWNED);
    let flag = relay.flag(&cluster, &desk);
    let actions = [
        ("patch: {object: cm/patched, merge: {data: {kept: new}}}", format!("PATCH {MAPS}/patched"), 4),
        ("delete: cm/deleted", format!("DELETE {MAPS}/deleted"), 4),
        (
            "apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: new, labels: {test: owned}}}",
            format!("POST {MAPS}"),
            1,
        ),
    ];
    // With no time for an outage, the write is given up, and only the undo can keep it from landing.
    for options in ["", "--outage-wait 0s"] {
        for (action, write, seconds) in &actions {
            desk.case("late", &format!("steps: [{{{action}, {ALIVE}}}]"));
            relay.doom(write, Fault::Late(Duration::from_secs(*seconds)));
            let run = desk.run(&format!("run cases {flag} {options}"));
            relay.await_late_requests();
            assert_eq!((cluster.settings(&OWNED), cluster.journal().len()), (before.clone(), 0), "{}", run.text);
        }
    }
}

#[test]
fn the_undo_sends_no_second_creation_while_its_first_may_land() {
    let cluster = stocked_cluster();
    let desk = short_lease();
    let relay = Relay::to(&cluster);
    desk.case("late", &format!("steps: [{{delete: cm/deleted, {ALIVE}}}]"));
    relay.doom(&format!("POST {MAPS}"), Fault::Late(Duration::from_millis(500)));
    desk.run(&format!("run cases {}", relay.flag(&cluster, &desk))).exits(0).says("The lab is given back.");
    let is_a_creation = |line: &&String| line.starts_with(&format!("POST {MAPS}")) && !line.contains("dryRun");
    assert_eq!(relay.requests().iter().filter(is_a_creation).count(), 1);
}

#[test]
fn a_command_is_dead_before_its_undo_runs() {
    let cluster = stocked_cluster();
    let desk = short_lease();
    let sshd = Sshd::for_lab(&cluster, &desk);
    // It ignores the signal that a closed link sends, as it would never get one over a link that is only forgotten.
    let command = "trap '' TERM HUP PIPE; while :; do date >beat; sleep 0.05; done";
    desk.case("lingers", &format!("steps: [{{run: {{command: \"{command}\", undo: rm -f beat}}, {ALIVE}}}]"));
    let flag = format!("--ssh {}", sshd.destination());
    let started = desk.start(&format!("run cases {flag}"));
    until("the command", || sshd.path("kni/beat").exists().then_some(()));
    started.kill();
    desk.run(&format!("restore {flag}")).exits(0);
    std::thread::sleep(Duration::from_millis(500));
    assert!(!sshd.path("kni/beat").exists());
}

#[test]
fn a_webhook_that_refuses_the_lock_is_put_back_by_the_run_and_by_restore() {
    let cluster = stocked_cluster();
    let desk = short_lease();
    cluster.create(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: policy}, webhooks: [{
           name: down.example.test, clientConfig: {url: 'https://127.0.0.1:1'}, sideEffects: None, admissionReviewVersions: [v1],
           failurePolicy: Ignore, rules: [{operations: ['*'], apiGroups: ['*'], apiVersions: ['*'], resources: ['*']}]}]}",
    );
    let before = cluster.settings(&["validatingwebhookconfigurations"]);
    let closes = "{patch: {object: validatingwebhookconfiguration/policy, json: [{op: replace, path: /webhooks/0/failurePolicy, value: Fail}]}";
    desk.case("closes", &format!("steps: [{closes}, expect: [{{object: ns/default, stays: present, for: 3s}}]}}]"));
    desk.run(&format!("run cases {}", cluster.flag())).exits(0);

    desk.case("closes", &format!("steps: [{closes}}}, {WAIT}]"));
    until("writes to be taken", || (desk.run(&format!("restore {}", cluster.flag())).code == Some(0)).then_some(()));
    run_and_kill(&cluster, &desk);
    cluster.await_refusal("probe");
    desk.run(&format!("restore {}", cluster.flag())).exits(0);
    assert_eq!((cluster.settings(&["validatingwebhookconfigurations"]), cluster.journal().len()), (before, 0));
}

#[test]
fn a_journal_that_is_deleted_is_stored_again() {
    let cluster = stock(TestCluster::with_controllers(&[]));
    let desk = short_lease();
    let before = cluster.settings(&OWNED);
    desk.case("deletes", &format!("steps: [{{delete: cm/deleted}}, {WAIT}]"));
    run_and_meddle(&cluster, &desk, &cluster.flag(), || cluster.delete("ns/operator-e2e")).exits(0);
    assert_eq!(cluster.settings(&OWNED), before);

    let started = run_up_to_the_wait(&cluster, &desk, &cluster.flag());
    let first = cluster.journal().remove(0);
    cluster.delete("ns/operator-e2e");
    until("a new entry", || {
        cluster.journal().pop().filter(|entry| entry["metadata"]["uid"] != first["metadata"]["uid"])
    });
    started.kill();
    desk.run(&format!("restore {}", cluster.flag())).exits(0);
    assert_eq!(cluster.settings(&OWNED), before);
}

#[test]
fn restore_gets_through_a_flaky_api_and_follows_a_type_to_its_new_version() {
    let cluster = stocked_cluster();
    let desk = short_lease();
    let versions =
        cluster.create(&definition("example.openshift.io", "Widget", ANYTHING))["spec"]["versions"][0].take();
    cluster.create(&definition("example.openshift.io", "Gadget", ANYTHING));
    for (kind, name) in [("Widget", "patched"), ("Widget", "deleted"), ("Gadget", "doomed")] {
        cluster.create(&format!(
            "{{apiVersion: example.openshift.io/v1, kind: {kind}, metadata: {{name: {name}}}, spec: {{a: 1}}}}"
        ));
    }
    let patch = |object: &str| format!("{{patch: {{object: {object}, merge: {{spec: {{a: 2}}}}}}}}");
    desk.case(
        "dies",
        &format!(
            "steps: [{}, {}, {{delete: widget/deleted}}, {WAIT}]",
            patch("widget/patched"),
            patch("gadget/doomed")
        ),
    );
    run_and_kill(&cluster, &desk);
    let mut old = versions.clone();
    let mut new = versions;
    (old["served"], old["storage"], new["name"]) = (false.into(), false.into(), "v2".into());
    cluster.patch("crd/widgets.example.openshift.io", &json!({"spec": {"versions": [old, new]}}).to_string());
    cluster.delete("crd/gadgets.example.openshift.io");
    let relay = Relay::to(&cluster);
    relay.throttle_one_in(11);
    desk.run(&format!("restore {}", relay.flag(&cluster, &desk))).exits(0);
    let specs: Vec<_> =
        cluster.list("widgets.v2.example.openshift.io").iter_mut().map(|widget| widget["spec"].take()).collect();
    assert_eq!((specs, cluster.journal().len()), (vec![json!({"a": 1}); 2], 0));
}

#[test]
fn a_finalizer_of_the_cases_own_does_not_keep_its_object() {
    let cluster = TestCluster::bare();
    let desk = Desk::new();
    let held = "{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [example.test/hold]}}";
    desk.case("holds", &format!("recover-within: 6s\nsteps: [{{apply: {held}, {ALIVE}}}]"));
    desk.run(&format!("run cases {}", cluster.flag())).exits(0);
    assert_eq!(cluster.find("cm/held"), None);
}

#[test]
fn a_credential_plugin_that_hangs_does_not_keep_a_signal_from_ending_the_run() {
    let cluster = stocked_cluster();
    let desk = short_lease();
    let mut config = cluster.kubeconfig_for(&format!("https://127.0.0.1:{}", cluster.port()));
    let status = json!({"token": config["users"][0]["user"]["token"], "expirationTimestamp": "2020-01-01T00:00:00Z"});
    let credential =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
    // It hangs for as long as the desk has this file, which is for longer than the run.
    let hang = desk.path("hang").display().to_string();
    let plugin =
        desk.write("plugin", format!("#!/bin/sh\nwhile [ -e {hang} ]; do sleep 0.2; done\necho '{credential}'\n"));
    std::fs::set_permissions(&plugin, std::fs::Permissions::from_mode(0o755)).unwrap();
    config["users"][0]["user"] =
        json!({"exec": {"apiVersion": credential["apiVersion"], "command": plugin, "interactiveMode": "Never"}});
    desk.write("plugged", config.to_string());
    desk.case("waits", &format!("steps: [{{delete: cm/deleted}}, {WAIT}]"));
    let mut started = run_up_to_the_wait(&cluster, &desk, "--kubeconfig plugged");
    desk.write("hang", "");
    // By then a renewal of the lock has timed out, and the client is being built again.
    std::thread::sleep(Duration::from_secs(6));
    started.signal(rustix::process::Signal::TERM);
    until("the run to end", || started.has_exited().then_some(()));
    started.finish().exits(4).says("put back configmaps/deleted");
}
