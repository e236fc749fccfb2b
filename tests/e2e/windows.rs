//! What a verdict needs of the cluster and of the run: schemas, namespaces, whole windows, and the lab to itself.

use rustix::process::Signal;
use serde_json::json;

use crate::support::binary::Desk;
use crate::support::cluster::TestCluster;
use crate::support::sshd::Sshd;
use crate::support::until;
use crate::undo::{ALIVE, WAIT, run_and_meddle, run_up_to_the_wait, stocked_cluster};

const PATCH: &str = "patch: {object: cm/patched, merge: {data: {kept: new}}}";
const DEPLOYMENT: &str = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: d},
    spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: x}]}}}}";

#[test]
fn the_cluster_tells_an_omitted_field_or_an_empty_namespace_from_a_typo() {
    let cluster = TestCluster::sandbox();
    let desk = Desk::new();
    let rows = [
        ("flag", "expect: [{object: nodes, is: {.spec.unschedulable: {not: true}}}]", "passed", ""),
        (
            "count",
            "expect: [{object: deploy/metal3 -n openshift-machine-api, is: {.status.unavailableReplicas: 0}}]",
            "passed",
            "",
        ),
        ("of-a-crd", "expect: [{object: provisioning, is: {.spec.watchAllNamespaces: absent}}]", "passed", ""),
        ("misspelt", "expect: [{object: provisioning, is: {.spec.watchAllNamespace: absent}}]", "failed", "is not set"),
        ("quiet", "expect: [{object: events -n kube-public, never: {.type: Warning}, for: 10ms}]", "passed", ""),
        (
            "nowhere",
            "expect: [{object: events -n kube-pubic, never: {.type: Warning}, for: 10ms}]",
            "failed",
            "kube-pubic does not exist",
        ),
        (
            "nobody",
            "expect: [{object: cm/a -n kube-pubic, is: absent, never-existed: true}]",
            "failed",
            "kube-pubic does not exist",
        ),
        (
            "misspelt-patch",
            "patch: {object: provisioning, merge: {spec: {provisioningIp: x}}}, expect: [{object: provisioning, is: present}]",
            "blocked",
            "unknown field",
        ),
        (
            "misfit-when",
            "when: {state: {object: provisioning, is: {.metadata.finalizers: x}}}, expect: [{object: co, is: present}]",
            "blocked",
            "could never hold",
        ),
    ];
    for (id, step, ..) in rows {
        desk.case(id, &format!("steps: [{{{step}}}]"));
    }
    let run = desk.run(&format!("run cases {}", cluster.flag()));
    rows.iter().fold(run, |run, (id, _, verdict, words)| run.judged(id, verdict, words));
}

#[test]
fn what_did_not_happen_is_no_pass() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    cluster.create(DEPLOYMENT);
    cluster.patch_status("deploy/d", &json!({"observedGeneration": 1, "replicas": 1, "readyReplicas": 1}));
    cluster.create(
        "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.away.example.com}, spec: {group: away.example.com,
          version: v1, groupPriorityMinimum: 9, versionPriority: 9, insecureSkipTLSVerify: true, service: {namespace: default, name: none}}}",
    );
    until("the group to be missed", || {
        cluster.runtime.block_on(cluster.direct.read(&"things.away".parse().unwrap())).err()
    });
    let gated = "patch: {object: deploy/d, merge: {spec: {template: {spec: {hostnameOverride: x}}}}}";
    let scaled = "patch: {object: deploy/d, merge: {spec: {replicas: 2}}}, expect: [{object: deploy/d, is: {.status.readyReplicas: 1}}]";
    desk.case("dropped", &format!("steps: [{{{gated}, {ALIVE}}}]"));
    desk.case("stale", &format!("steps: [{{{scaled}}}]"));
    desk.case("left-out", &format!("steps: [{{when: {{exists: ds/none}}, {PATCH}}}, {{expect: [{{object: cm/patched, is: {{.data.kept: new}}}}]}}]"));
    desk.case("unanswered", &format!("requires: {{exists: things.away.example.com}}\nsteps: [{{{ALIVE}}}]"));
    desk.run(&format!("run cases {}", cluster.flag()))
        .judged("dropped", "blocked", "would drop .spec.template.spec.hostnameOverride")
        .judged("stale", "failed", "stale status")
        .judged("left-out", "skipped", "no action is for this cluster")
        .judged("unanswered", "blocked", "away.example.com/v1 does not answer");
}

#[test]
fn throughout_outlasts_a_last_action_that_nothing_waits_for() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    desk.case("late", &format!("throughout: [{{object: cm/signal, never: {{.data.v: bad}}}}]\nsteps: [{{{PATCH}}}]"));
    let started = desk.start(&format!("run cases {}", cluster.flag()));
    until("the last step to end", || started.timeline().contains("\"topic\":\"end\"").then_some(()));
    cluster.patch("cm/signal", "{data: {v: bad}}");
    started.finish().judged("late", "failed", "throughout the case");
}

#[test]
fn a_guard_lasts_as_long_as_a_drain_and_counts_although_the_drain_fails() {
    let cluster = TestCluster::sandbox();
    let desk = Desk::new();
    cluster.create(
        "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all, namespace: openshift-machine-api},
          spec: {maxUnavailable: 0, selector: {}}}",
    );
    let pod = "{object: pods -n openshift-machine-api -l k8s-app=machine-api-operator, field: .spec.nodeName}";
    let guard = "[{object: 'node/${node}', never: {.spec.unschedulable: true}}]";
    desk.case(
        "cordons",
        &format!(
            "steps: [{{save: {{node: {pod}}}, drain: {{object: 'node/${{node}}', timeout: 1s}}, expect: {guard}}}]"
        ),
    );
    desk.run(&format!("run cases {}", cluster.flag())).judged("cordons", "failed", ".spec.unschedulable=true");
}

#[test]
fn a_script_stops_at_its_first_failing_line_or_pipe() {
    let cluster = TestCluster::bare();
    let desk = Desk::new();
    let sshd = Sshd::for_lab(&cluster, &desk);
    let rows = [
        ("line", r"false\necho done", "failed"),
        ("pipe", "false | cat", "failed"),
        ("handled", r"false || true\necho done", "passed"),
    ];
    for (id, script, _) in rows {
        desk.case(id, &format!("steps: [{{run: {{command: \"{script}\", exit: 0}}}}]"));
    }
    let run = desk.run(&format!("run cases --ssh {}", sshd.destination()));
    rows.iter().fold(run, |run, (id, _, verdict)| run.judged(id, verdict, ""));
}

#[test]
fn an_undo_goes_on_past_a_failing_line_and_says_so() {
    let cluster = TestCluster::bare();
    let desk = Desk::new();
    let sshd = Sshd::for_lab(&cluster, &desk);
    for (id, undo) in [("fails", r"ls /mistyped\necho went on"), ("handled", r"false || true\necho done")] {
        desk.case(id, &format!("steps: [{{run: {{command: 'true', exit: 0, undo: \"{undo}\"}}}}]"));
    }
    let run = desk.run(&format!("run cases --ssh {}", sshd.destination())).exits(0);
    let run = run.says("fails: a line of the `undo` failed").says("/mistyped").says("went on");
    assert!(!run.all_output().contains("handled: a line"));
}

#[test]
fn another_runs_changes_are_not_blamed_on_the_product() {
    let cluster = stocked_cluster();
    let writer = Desk::new();
    let reader = Desk::new();
    writer.case("writes", &format!("steps: [{{{PATCH}}}, {WAIT}]"));
    reader.case("fails", "steps: [{expect: [{object: cm/patched, is: {.data.kept: old}}]}]");
    reader.case("passes", &format!("steps: [{{{ALIVE}}}]"));
    let read = || {
        let run = reader.run(&format!("run cases {}", cluster.flag())).exits(3);
        run.judged("fails", "blocked", "another run has changes on the lab").judged("passes", "passed", "");
    };
    let options = cluster.flag();
    let writer = writer.with("E2E_LEASE_SECONDS", "4");
    run_and_meddle(&cluster, &writer, &options, read).exits(0);
}

#[test]
fn a_run_that_has_lost_its_lock_vouches_for_nothing() {
    let cluster = stocked_cluster();
    let desk = Desk::new().with("E2E_LEASE_SECONDS", "1");
    desk.case("frozen", &format!("steps: [{{{PATCH}}}, {WAIT}]"));
    let started = run_up_to_the_wait(&cluster, &desk, &cluster.flag());
    started.signal(Signal::STOP);
    desk.run(&format!("restore {}", cluster.flag())).exits(0);
    started.signal(Signal::CONT);
    cluster.patch("lease/signal", "{spec: {holderIdentity: go}}");
    started.finish().judged("frozen", "blocked", "lost the lab's lock");
}
