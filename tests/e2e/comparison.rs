//! "Given back" is measured, and what a case preserves is as it was.

use serde_json::json;

use crate::support::binary::Desk;
use crate::support::cluster::{TestCluster, owned_by};
use crate::support::sshd::Sshd;
use crate::support::until;
use crate::undo::{ALIVE, WAIT, run_and_kill, run_and_meddle, stocked_cluster};

const PATCH: &str = "{patch: {object: cm/patched, merge: {data: {kept: new}}}}";

#[test]
fn what_is_gone_changed_or_new_is_listed_but_not_what_its_controller_regenerates() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    let owner = owned_by(&cluster.get("cm/patched"));
    let generated = |value: &str| {
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: generated, {owner}}}, stringData: {{a: {value}}}}}")
    };
    cluster.create_as("operator", &generated("old"));
    cluster.config_map("bystander", "{a: before}");
    desk.case("patches", &format!("steps: [{PATCH}, {WAIT}]"));
    let run = run_and_meddle(&cluster, &desk, &cluster.flag(), || {
        cluster.delete("cm/deleted");
        cluster.patch("cm/bystander", "{data: {a: after}}");
        cluster.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: stray}}");
        cluster.delete("secret/generated");
        cluster.create_as("operator", &generated("new"));
    });
    let expected = [
        "configmaps/bystander -n default: changed: .data.a",
        "configmaps/deleted -n default: gone",
        "serviceaccounts/stray -n default: new",
    ];
    assert_eq!(run.left_changed(), expected);
    assert!(!run.all_output().contains("given back."));
    assert!(run.exits(0).says(expected[1]).file("e2e-summary.html").contains(expected[1]));
}

#[test]
fn a_command_with_no_undo_is_listed() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    let sshd = Sshd::for_lab(&cluster, &desk);
    desk.case("runs", &format!("steps: [{{run: 'true', {ALIVE}}}]"));
    let run = desk.run(&format!("run cases --ssh {}", sshd.destination())).exits(0);
    assert_eq!(run.left_changed(), ["the lab host: runs ran a command with no `undo`"]);
}

#[test]
fn what_is_preserved_is_as_it_was_also_after_a_kill_but_a_persons_work_stays() {
    let cluster = stocked_cluster();
    let desk = Desk::new().with("E2E_LEASE_SECONDS", "1");
    let labelled = |name: &str| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, labels: {{test: owned}}}}}}")
    };
    cluster.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: joins}}");
    let before = cluster.settings(&["cm -l test=owned"]);
    let damage = || {
        cluster.patch_as("unknown", "cm/patched", "{metadata: {labels: {test: taken}}, data: {kept: null, more: x}}");
        cluster.delete("cm/deleted");
        cluster.create_as("unknown", &labelled("made"));
    };
    desk.case("preserves", &format!("preserve: cm -l test=owned\nsteps: [{WAIT}]"));
    desk.run("plan cases").says("preserves cm -l 'test=owned'");
    run_and_meddle(&cluster, &desk, &cluster.flag(), damage).exits(0).says("The lab is given back.");
    assert_eq!((cluster.settings(&["cm -l test=owned"]), cluster.find("cm/made")), (before.clone(), None));

    run_and_kill(&cluster, &desk);
    damage();
    cluster.create_as("kubectl-create", &labelled("mine"));
    cluster.patch("cm/joins", "{metadata: {labels: {test: owned}}}");
    desk.run(&format!("restore {}", cluster.flag())).exits(0).says("configmaps/mine -n default: new, and made by hand");
    for object in ["cm/mine", "cm/joins"] {
        cluster.delete(object);
    }
    assert_eq!((cluster.settings(&["cm -l test=owned"]), cluster.journal().len()), (before, 0));
}

#[rstest::rstest]
#[ignore = "run by `just test-long`"]
fn the_shipped_samples_cases_leave_a_sites_own_samples_alone(#[values("Managed", "Unmanaged", "Removed")] state: &str) {
    let cluster = TestCluster::sandbox();
    let desk = Desk::new();
    let tags = json!([{"name": "latest", "from": {"kind": "DockerImage", "name": "site.example.test/ruby"}}]);
    cluster.patch("configs.samples/cluster", "{spec: {skippedImagestreams: [jenkins, ruby]}}");
    let is_skipped = || cluster.get("is/ruby -n openshift")["metadata"]["labels"].to_string().contains("false");
    until("the operator to let go", || is_skipped().then_some(()));
    cluster.patch_as("kubectl-edit", "is/ruby -n openshift", &json!({"spec": {"tags": tags}}).to_string());
    cluster.patch("configs.samples/cluster", &format!("{{spec: {{managementState: {state}}}}}"));
    let samples = ["imagestreams -n openshift", "templates -n openshift", "configs.samples"];
    let before = cluster.settings(&samples);
    let flag = format!("{} --time-scale 0.05", cluster.flag());
    desk.run(&format!("run --id delete-samples-config {flag}")).exits(0).says("The lab is given back.");
    assert_eq!(cluster.settings(&samples), before);

    // The harm is real: without `preserve` it is done, and the comparison says so.
    let shipped = include_str!("../../suites/openshift-samples/delete-config.yaml");
    let careless: Vec<_> =
        shipped.lines().filter(|line| *line != "preserve:" && !line.ends_with("-n openshift")).collect();
    desk.write("careless.yaml", careless.join("\n"));
    let run = desk.run(&format!("run careless.yaml {flag}")).exits(0);
    assert!(run.left_changed().iter().any(|line| line.contains("/ruby -n openshift")), "{}", run.text);
}
