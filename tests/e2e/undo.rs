//! It gives the lab back.

use rustix::process::Signal;
use serde_json::json;

use crate::support::binary::{Desk, Finished, Started};
use crate::support::cluster::TestCluster;
use crate::support::{repository, until};

pub const OWNED: [&str; 1] = ["cm -l test=owned"];
/// One change of each kind, and then a wait that only the test can end.
pub const CHANGES_THEN_WAITS: &str = "disturbs: []
steps:
  - patch: {object: cm/patched, merge: {data: {kept: new, added: x, dropped: null}}}
  - delete: cm/deleted
  - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: created, labels: {test: owned}}}
  - step: Wait for the test
    expect: [{object: cm/signal, settles: {.data.v: go}, for: 10ms, within: 5m}]";

/// A step that only the test can end. Its signal is a Lease, which the comparison leaves out.
pub const WAIT: &str = "{step: Wait for the test, expect: [{object: lease/signal, settles: {.spec.holderIdentity: go}, for: 10ms, within: 2h}]}";
/// An expectation that always holds.
pub const ALIVE: &str = "expect: [{object: ns/default, is: present}]";

/// Starts the desk's one case, and returns once it is at its step [`WAIT`].
pub fn run_up_to_the_wait(cluster: &TestCluster, desk: &Desk, options: &str) -> Started {
    cluster.patch("lease/signal", "{spec: {holderIdentity: wait}}");
    let mut started = desk.start(&format!("run cases {options}"));
    started.await_text("Wait for the test");
    started
}

/// Runs that case to its end, and does `meanwhile` at that step.
pub fn run_and_meddle(cluster: &TestCluster, desk: &Desk, options: &str, meanwhile: impl FnOnce()) -> Finished {
    let started = run_up_to_the_wait(cluster, desk, options);
    meanwhile();
    cluster.patch("lease/signal", "{spec: {holderIdentity: go}}");
    started.finish()
}

/// Kills that case at that step.
pub fn run_and_kill(cluster: &TestCluster, desk: &Desk) {
    run_up_to_the_wait(cluster, desk, &cluster.flag()).kill();
}

pub fn stocked_cluster() -> TestCluster {
    stock(TestCluster::bare())
}

pub fn stock(cluster: TestCluster) -> TestCluster {
    cluster.create(
        "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: signal}, spec: {holderIdentity: wait}}",
    );
    cluster.config_map("patched", "{kept: old, dropped: old}");
    cluster.config_map("deleted", "{site: settings}");
    cluster.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: signal}, data: {v: wait}}");
    cluster
}

#[test]
#[ignore = "run by `just test-long`"]
fn the_shipped_cases_bring_settings_back_after_a_pass_and_after_a_failure_while_terminating() {
    let cluster = TestCluster::sandbox();
    let desk = Desk::new();
    cluster.patch("configs.samples/cluster", "{spec: {managementState: Removed}}");
    let touched = ["provisioning", "configs.samples", "openshiftcontrollermanager"];
    let before = cluster.settings(&touched);
    let target = format!("{} --time-scale 0.05", cluster.flag());
    desk.run(&format!("run --id delete-provisioning-cr,delete-samples-config,unmanaged-operand-deleted {target}"))
        .exits(0)
        .says("3 passed");
    assert_eq!(cluster.settings(&touched), before);

    // The pause keeps the operator from finalizing, so the delete can be undone only after the earlier patch.
    desk.case("stuck", "disturbs: [baremetal]
steps:
  - patch: {object: provisioning/provisioning-configuration, merge: {metadata: {annotations: {provisioning.metal3.io/paused: ''}}}}
  - {delete: provisioning/provisioning-configuration, expect: [{object: provisioning/provisioning-configuration, is: absent}]}");
    desk.case("hasty", "disturbs: [openshift-samples]\nsteps: [{delete: configs.samples/cluster, expect: [{object: co/openshift-samples, is: absent}]}]");
    let run = desk
        .run(&format!("run cases {target}"))
        .exits(1)
        .judged("stuck", "failed", "terminating")
        .judged("hasty", "failed", "");
    assert_eq!((cluster.settings(&touched), cluster.journal()), (before, vec![]));
    assert!(
        run.file("evidence/stuck/cluster-scoped-resources/metal3.io/provisionings/provisioning-configuration.yaml")
            .contains("deletionTimestamp")
    );
    assert!(
        run.file("evidence/stuck/namespaces/openshift-machine-api/core/pods.yaml")
            .contains("cluster-baremetal-operator")
    );
    desk.run(&format!("audit {}", run.artifacts.join("evidence/stuck").display())).says("5 operators");
}

#[test]
fn an_operand_is_created_only_as_a_last_resort() {
    let cluster = TestCluster::bare();
    let desk = Desk::new();
    let owner = cluster.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: owner}}");
    let reference =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]}]);
    cluster.create(&format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: operand, ownerReferences: {reference}}}}}"
    ));
    desk.case(
        "orphan",
        "recover-within: 4s
steps:
  - delete: cm/operand
  - delete: cm/owner
  - {restore: all, expect: [{object: cm/owner, is: present}, {object: cm/operand, stays: absent, for: 300ms}]}",
    );
    desk.run(&format!("run cases {}", cluster.flag())).exits(0).says("as a last resort");
    assert_eq!(
        cluster.get("cm/operand")["metadata"]["ownerReferences"][0]["uid"],
        cluster.get("cm/owner")["metadata"]["uid"]
    );
}

#[test]
fn other_peoples_edits_stay() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    desk.case("changes", CHANGES_THEN_WAITS);
    let mut started = desk.start(&format!("run cases {}", cluster.flag()));
    started.await_text("Wait for the test");
    cluster.patch("cm/patched", "{data: {theirs: edit}}");
    cluster.patch("cm/signal", "{data: {v: go}}");
    started.finish().exits(0);
    assert_eq!(cluster.get("cm/patched")["data"], json!({"kept": "old", "dropped": "old", "theirs": "edit"}));
    assert_eq!(
        (cluster.find("cm/created"), cluster.get("cm/deleted")["data"].take()),
        (None, json!({"site": "settings"}))
    );
}

#[test]
fn a_killed_run_is_restored_from_another_machine_or_by_the_next_run() {
    let cluster = stocked_cluster();
    let desk = Desk::new().with("E2E_LEASE_SECONDS", "2");
    let before = cluster.settings(&OWNED);
    desk.case("changes", CHANGES_THEN_WAITS);
    let kill = || {
        let mut started = desk.start(&format!("run cases {}", cluster.flag()));
        started.await_text("Wait for the test");
        until("the timeline", || started.timeline().contains("Wait for the test\",\"command").then_some(()));
        started.kill()
    };
    let killed = kill();
    assert_eq!(killed.case("changes")["verdict"], "blocked");
    desk.run(&format!("report {}", killed.artifacts.display()))
        .exits(0)
        .says("NOT restored")
        .says("put back configmaps/deleted");
    Desk::new().run(&format!("doctor {}", cluster.flag())).exits(4).says("pending from changes");

    // The same journal on another cluster is left alone.
    let other = TestCluster::bare();
    other.create("{apiVersion: v1, kind: Namespace, metadata: {name: operator-e2e}}");
    for entry in cluster.settings(&["secrets -n operator-e2e"]).iter() {
        drop(other.create(&entry.to_string()));
    }
    Desk::new().run(&format!("restore {}", other.flag())).says("is from another cluster");
    assert_eq!(other.find("cm/deleted"), None);

    for _ in 0..2 {
        Desk::new().run(&format!("restore {}", cluster.flag())).exits(0);
        assert_eq!((cluster.settings(&OWNED), cluster.journal()), (before.clone(), vec![]));
    }
    kill();
    desk.write("look.yaml", "{id: look, title: Look, steps: [{expect: [{object: cm/deleted, is: present}]}]}");
    desk.run(&format!("run look.yaml {}", cluster.flag()))
        .exits(0)
        .says("restoring what an earlier run of changes left behind");
    assert_eq!(cluster.settings(&OWNED), before);
}

#[test]
fn back_to_back_signals_skip_neither_reports_nor_undo() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    let before = cluster.settings(&OWNED);
    desk.case("changes", CHANGES_THEN_WAITS);
    desk.case("queued", CHANGES_THEN_WAITS);
    let mut started = desk.start(&format!("run cases {}", cluster.flag()));
    started.await_text("Wait for the test");
    for signal in [Signal::INT, Signal::TERM, Signal::INT] {
        started.signal(signal);
    }
    let run = started.finish().exits(3).judged("changes", "blocked", "interrupted").judged(
        "queued",
        "blocked",
        "interrupted",
    );
    assert!(run.file("junit_operator-e2e.xml").contains("errors=\"2\""));
    assert_eq!((cluster.settings(&OWNED), cluster.journal()), (before, vec![]));
    assert_eq!(cluster.get("lease/lab -n operator-e2e")["spec"]["holderIdentity"], "");
}

#[test]
fn just_passes_signals_on() {
    // A `cargo` that builds nothing, and the binary under test where the recipe looks for it.
    let cluster = stocked_cluster();
    let desk = Desk::new();
    desk.write("target/release/.keep", "");
    std::os::unix::fs::symlink(crate::support::binary::BINARY, desk.path("target/release/operator-e2e")).unwrap();
    std::os::unix::fs::symlink("/bin/true", desk.path("cargo")).unwrap();
    desk.case("changes", CHANGES_THEN_WAITS);
    let before = cluster.settings(&OWNED);
    let mut just = desk.command("just");
    just.env("CARGO_TARGET_DIR", desk.path("target"))
        .env("PATH", format!("{}:{}", desk.path("").display(), std::env::var("PATH").unwrap()));
    just.arg("--justfile").arg(repository().join("justfile")).args(["e2e", "cases"]).args(cluster.flag().split(' '));
    let mut started = desk.spawn(&mut just);
    started.await_text("Wait for the test");
    for signal in [Signal::INT, Signal::TERM] {
        started.signal(signal);
    }
    started.finish().judged("changes", "blocked", "interrupted");
    assert_eq!(cluster.settings(&OWNED), before);
}

#[test]
fn a_refused_undo_is_retried_and_else_stays_in_the_journal() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    let before = cluster.settings(&OWNED);
    let refuse = || {
        cluster.create(
            "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: down}, webhooks: [{
               name: down.example.com, clientConfig: {url: 'https://127.0.0.1:1'}, sideEffects: None, admissionReviewVersions: [v1],
               rules: [{operations: [CREATE], apiGroups: [''], apiVersions: [v1], resources: [configmaps]}]}]}",
        );
        cluster.await_refusal("probe");
        cluster.patch("cm/signal", "{data: {v: go}}");
    };
    let start = |recover_within: &str| {
        cluster.patch("cm/signal", "{data: {v: wait}}");
        desk.case("changes", &format!("recover-within: {recover_within}\n{CHANGES_THEN_WAITS}"));
        let mut started = desk.start(&format!("run cases {}", cluster.flag()));
        started.await_text("Wait for the test");
        refuse();
        started
    };
    let mut started = start("5m");
    started.await_text("failed calling webhook");
    cluster.delete("validatingwebhookconfiguration/down");
    started.finish().exits(0);

    let run = start("2s")
        .finish()
        .exits(4)
        .says("NOT restored")
        .says("put back configmaps/deleted")
        .says("operator-e2e restore --kubeconfig");
    assert_eq!(run.results()["lab_clean"], false);
    assert!(!cluster.journal().is_empty());
    cluster.delete("validatingwebhookconfiguration/down");
    desk.run(&format!("restore --time-scale 20 {}", cluster.flag())).exits(0);
    assert_eq!((cluster.settings(&OWNED), cluster.journal()), (before, vec![]));
}

/// Puts a line of a stored journal on the cluster. Returns its name, if it opens.
pub fn store_entry(cluster: &TestCluster, line: &str) -> anyhow::Result<String> {
    use std::io::Read;
    let line = line.replace("CLUSTER", cluster.get("namespace/kube-system")["metadata"]["uid"].as_str().unwrap());
    let entry: serde_json::Value = serde_json::from_str(&line).unwrap();
    let mut packed = Vec::new();
    flate2::read::GzEncoder::new(line.as_bytes(), flate2::Compression::default()).read_to_end(&mut packed).unwrap();
    let encoded = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, packed);
    let metadata = json!({"name": entry["name"], "namespace": "operator-e2e"});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "type": "operator-e2e/undo", "metadata": metadata, "data": {"undo.json.gz": encoded}});
    cluster.create(&secret.to_string());
    operator_e2e::internal::JournalEntry::decode(&encoded).map(|entry| entry.name)
}

#[test]
fn a_journal_of_format_2_is_applied() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    cluster.create("{apiVersion: v1, kind: Namespace, metadata: {name: operator-e2e}}");
    cluster.create_as("unknown", "{apiVersion: v1, kind: ConfigMap, metadata: {name: new, labels: {test: owned}}}");
    let stored = include_str!("stored/format-2/journal.jsonl");
    let names: Vec<_> = stored.lines().map(|line| store_entry(&cluster, line).unwrap()).collect();
    // The last needs a lab host.
    cluster.delete(&format!("secret/{} -n operator-e2e", names.last().unwrap()));
    desk.run(&format!("restore --time-scale 0.05 {}", cluster.flag())).exits(0).says("has recovered from stored");
    let data = ["cm/patched", "cm/preserved"].map(|object| cluster.get(object)["data"].take());
    assert_eq!(data, [json!({"kept": "stored", "dropped": "old"}), json!({"site": "settings"})]);
    assert_eq!((cluster.find("cm/new"), cluster.journal().len()), (None, 1), "only the kept entry stays");
}

#[test]
fn a_journal_of_format_1_is_applied_and_a_newer_one_is_not() {
    let cluster = stocked_cluster();
    let desk = Desk::new().with("E2E_LEASE_SECONDS", "2");
    cluster.create("{apiVersion: v1, kind: Namespace, metadata: {name: operator-e2e}}");
    cluster.create(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: created, annotations: {operator-e2e/created-by: marker}}}",
    );
    let store = |line: &str| store_entry(&cluster, line);
    let stored = include_str!("stored/format-1/journal.jsonl");
    let names: Vec<_> = stored.lines().map(|line| store(line).unwrap()).collect();
    // The rest need a lab host or a version operator. That they open is what is promised.
    names[3..].iter().for_each(|name| cluster.delete(&format!("secret/{name} -n operator-e2e")));
    desk.run(&format!("restore {}", cluster.flag())).exits(0);
    assert_eq!(
        [cluster.get("cm/patched")["data"]["kept"].take(), cluster.get("cm/lost")["data"]["site"].take()],
        ["stored", "settings"]
    );
    assert_eq!(cluster.find("cm/created"), None);

    assert!(store(&stored.lines().next().unwrap().replace("\"format\":1", "\"format\":3")).is_err());
    desk.run(&format!("restore {}", cluster.flag())).exits(4).says("use a newer operator-e2e");
    assert_eq!(cluster.journal().len(), 1);
}
