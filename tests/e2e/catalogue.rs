//! Every shipped case passes on the fix and fails on its bug.

use std::collections::BTreeSet;

use rstest::rstest;

use crate::support::binary::Desk;
use crate::support::script::{Line, Script};

const FOUNDING: [&str; 6] = [
    "delete-provisioning-cr",
    "unmanaged-operand-deleted",
    "delete-samples-config",
    "delete-samples-clusteroperator",
    "upgrade-transition-times",
    "operators-have-core-conditions",
];

/// Each row: the options, the case that must fail, and the words that must explain it.
macro_rules! bug_matrix {
    ($($name:ident: $options:literal, $case:literal, $words:literal;)*) => {
        const CAUGHT_ON_STAND_INS: &[&str] = &[$($case),*];

        #[rstest]
        $(#[case::$name($options, $case, $words)])*
        #[ignore = "run by `just test-long`"]
fn a_bug_fails_its_own_case(#[case] options: &str, #[case] id: &str, #[case] words: &str) {
            let run = Desk::new().run(&format!("run --bug {options} --id {id}")).exits(1).says(words);
            for case in run.results()["cases"].as_array().unwrap() {
                assert!(case["verdict"] == "failed" && case["message"].as_str().unwrap().contains("\nat suites/"), "{}", run.text);
            }
        }
    };
}

bug_matrix! {
    not_found: "provisioning-not-found", "delete-provisioning-cr", "(ProvisioningCRNotFound) \"Provisioning CR not found\"";
    unavailable: "provisioning-unavailable", "delete-provisioning-cr", "baremetal: Available=False";
    unavailable_on_4_9: "provisioning-unavailable --release 4.9", "delete-provisioning-cr", "baremetal: Available=False";
    unmanaged: "unmanaged-available", "unmanaged-operand-deleted", "becomes {Available: False}";
    unmanaged_on_4_1: "unmanaged-available --release 4.1", "unmanaged-operand-deleted", "Available=True (AsExpected)";
    not_progressing: "samples-not-progressing", "delete-samples-config", "reason: DeletionInProgress}}";
    degraded_missing: "degraded-missing", "delete-samples-clusteroperator", "no Degraded condition";
    stale_time: "stale-transition-time", "upgrade-transition-times", "transitioned: true";
    null_related: "null-related-objects", "upgrade-transition-times", "relatedObjects is null or empty";
    failing: "failing-condition", "operators-have-core-conditions", "machine-api: has the retired condition Failing=False";
    degraded: "degraded-without-metal3", "baremetal-not-degraded-without-metal3", "Degraded=True (ResourceNotFound)";
    role: "cluster-role-unlisted", "baremetal-lists-cluster-role", "is not set";
    firmware: "firmware-unlisted", "baremetal-lists-firmware-resources", "hostfirmwaresettings\")].group is not set";
    silent: "silent-upgrade", "baremetal-progresses-in-upgrade", "Progressing=False";
    enabled: "never-disabled", "baremetal-disabled-on-unsupported-platform", "Disabled=False";
    idle: "idle-progressing", "baremetal-quiet-on-idle-reconcile", "Progressing=True (SyncingResources)";
    not_restored: "clusteroperator-not-restored", "restores-clusteroperator", "did not go on to";
    restart: "degraded-on-restart", "survives-restart", "Degraded=True (Starting)";
    precreation: "no-precreation", "version-operator-precreates-clusteroperator", "baremetal: absent";
    no_reason: "samples-no-reason", "samples-reason-when-not-managed", "reason: \"CurrentlyRemoved\"";
    version: "wrong-operator-version", "operators-report-cluster-version", "0.0.1-snapshot";
    no_namespace: "null-related-objects", "operators-list-their-namespace", "machine-api: .status.relatedObjects";
    cluster_failing: "cluster-version-failing", "cluster-version-at-rest", "Failing=True (UpdatePayloadFailed)";
}

#[rstest]
#[case::v4_1("--release 4.1", 5)]
#[case::v4_8("--release 4.8", 6)]
#[case::v4_9("--release 4.9", 6)]
#[case::v4_10("--release 4.10", 6)]
#[case::v4_18_disconnected("--release 4.18 --disconnected", 6)]
#[ignore = "run by `just test-long`"]
fn the_founding_cases_pass(#[case] options: &str, #[case] passed: usize) {
    // 4.1 has no baremetal operator.
    Desk::new().run(&format!("run --tag founding {options}")).exits(0).says(&format!("\n{passed} passed, 0 failed"));
}

#[rstest]
#[case("4.13", &["baremetal", "machine-api", "cluster-autoscaler"])]
#[case("4.18", &["baremetal"])]
#[ignore = "run by `just test-long`"]
fn a_clusteroperator_that_nobody_would_fill_in_is_not_deleted(#[case] release: &str, #[case] spared: &[&str]) {
    let run = Desk::new().run(&format!("run --id restores-clusteroperator --release {release}")).exits(0);
    let run = run.says(&format!("{} skipped", spared.len()));
    spared.iter().fold(run, |run, name| run.judged(&format!("restores-clusteroperator[{name}]"), "skipped", release));
}

#[test]
#[ignore = "run by `just test-long`"]
fn the_version_operator_is_not_asked_for_what_baremetal_does_itself() {
    let run =
        Desk::new().run("run --id version-operator-precreates-clusteroperator,delete-provisioning-cr --release 4.16");
    run.exits(0).says("1 passed, 0 failed, 1 skipped");
}

#[test]
#[ignore = "run by `just test-long`"]
fn a_provisioning_cr_that_a_disabled_operator_ignores_is_not_deleted() {
    let desk = Desk::new();
    let metadata = "{name: provisioning-configuration}";
    desk.write("cr.yaml", format!("{{apiVersion: metal3.io/v1alpha1, kind: Provisioning, metadata: {metadata}}}"));
    let run = desk.run("run --id delete-provisioning-cr --platform Nutanix --install cr.yaml");
    run.judged("delete-provisioning-cr", "skipped", "{Disabled: False}");
}

#[test]
#[ignore = "run by `just test-long`"]
fn the_whole_catalogue_passes_on_the_default_release() {
    let run = FOUNDING.iter().fold(Desk::new().run("run --strict").exits(0), |run, id| run.judged(id, "passed", ""));
    let elsewhere = ["baremetal-progresses-in-upgrade", "baremetal-disabled-on-unsupported-platform"];
    for case in run.results()["cases"].as_array().unwrap() {
        let family = case["id"].as_str().unwrap().split('[').next().unwrap();
        let runs_here = CAUGHT_ON_STAND_INS.contains(&family) && !elsewhere.contains(&family);
        assert_eq!(case["verdict"], if runs_here { "passed" } else { "skipped" }, "{family}");
    }
    assert_eq!(run.results()["upgrade"]["operators"].as_array().unwrap().len(), 5);
}

#[test]
#[ignore = "run by `just test-long`"]
fn cases_for_other_clusters_pass_there_and_share_one_upgrade() {
    let run =
        Desk::new().run("run --release 5.0 --platform Nutanix --tag upgrade,baremetal --skip-tag contract").exits(0);
    let run =
        ["baremetal-progresses-in-upgrade", "upgrade-transition-times", "baremetal-disabled-on-unsupported-platform"]
            .iter()
            .fold(run, |run, id| run.judged(id, "passed", ""));
    assert_eq!(run.file("timeline.jsonl").matches("upgrade-started").count(), 1);
}

const HEALTHY: &str = "Available=True Progressing=False Degraded=False";
const PROGRESSING: &str = "Available=True Progressing=True/Reconciling Degraded=False";
const DEGRADED: &str = "Available=True Progressing=False Degraded=True";
const DOWN: &str = "Available=False Progressing=False Degraded=False";
const RESTORE: &str = "# undo the changes above, in reverse";

/// The operator has these conditions from the 60th second until another.
fn spell(operator: &'static str, conditions: &'static str, until: u64) -> Vec<Line> {
    vec![(60, operator, conditions), (until, operator, HEALTHY)]
}

/// No stand-in exists for these operators. Each row: the case, a correct cluster's record, and what the bug adds.
fn scripted_records() -> Vec<(&'static str, Script, Vec<Line>)> {
    let at_rest = |operator| Script::new(&[(0, operator, HEALTHY)]);
    let loses_a_node =
        |operator| at_rest(operator).with(&[(40, "node/worker", "Ready=Unknown"), (200, "node/worker", "Ready=True")]);
    let reboot = |script: Script, node: &str| script.action(&format!("ssh core@{node} sudo systemctl reboot"), 30, 210);
    let stops_kubelet = |script: Script| script.action("ssh core@worker 'sudo systemctl stop kubelet'", 30, 31);
    let drains = |script: Script, node: &str, at: u64| {
        script
            .action(&format!("oc adm drain {node} --ignore-daemonsets --delete-emptydir-data"), at, at + 5)
            .action(&format!("ssh core@{node} sudo systemctl reboot"), at + 10, at + 200)
            .action(RESTORE, at + 210, at + 211)
    };
    let rolling = at_rest("co/baremetal")
        .with(&[(0, "co/machine-config", HEALTHY)])
        .with(&spell("co/machine-config", PROGRESSING, 900))
        .with(&spell("co/baremetal", "Progressing=True/SyncingResources", 61))
        .action("oc adm upgrade --allow-explicit-upgrade --to-image \"$IMAGE\"", 30, 1000);
    let removed = at_rest("co/image-registry").with(&[(0, "configs.imageregistry/cluster", "Available=True/Removed")]);
    let moves = || loses_a_node("co/console").with(&[(45, "co/console", DOWN), (50, "co/console", HEALTHY)]);
    let stays_down = || spell("co/console", DOWN, 600);
    let control_plane = [("master-0", 20), ("master-1", 820), ("master-2", 1620)];
    vec![
        (
            "baremetal-quiet-while-machine-config-rolls",
            rolling,
            vec![(100, "co/baremetal", PROGRESSING), (101, "co/baremetal", HEALTHY)],
        ),
        ("image-registry-removed", removed, vec![(0, "co/image-registry", DOWN)]),
        (
            "machine-config-without-image-registry",
            at_rest("co/machine-config"),
            vec![(0, "co/machine-config", DEGRADED)],
        ),
        ("network-quiet-on-reboot", reboot(loses_a_node("co/network"), "worker"), spell("co/network", PROGRESSING, 90)),
        (
            "ingress-quiet-on-reboot",
            drains(loses_a_node("co/ingress"), "worker", 20),
            spell("co/ingress", PROGRESSING, 90),
        ),
        ("etcd-not-degraded-on-reboot", reboot(at_rest("co/etcd"), "master-0"), spell("co/etcd", DEGRADED, 200)),
        ("dns-not-degraded-by-lost-node", stops_kubelet(loses_a_node("co/dns")), spell("co/dns", DEGRADED, 200)),
        ("reboot-worker", drains(moves(), "worker", 20), stays_down()),
        ("restart-kubelet", stops_kubelet(moves()).action(RESTORE, 100, 101), stays_down()),
        ("power-cycle-worker", moves().action("# power-cycle worker through its BMC", 30, 210), stays_down()),
        ("rolling-reboot", drains(moves(), "worker", 20), stays_down()),
        (
            "rolling-reboot-control-plane",
            control_plane.into_iter().fold(moves(), |script, (node, at)| drains(script, node, at)),
            stays_down(),
        ),
    ]
}

#[test]
fn cases_without_a_stand_in_tell_a_scripted_bug_from_its_fix() {
    let desk = Desk::new();
    for (id, fixed, bug) in scripted_records() {
        for (script, verdict) in [(fixed.clone(), "passed"), (fixed.with(&bug), "failed")] {
            desk.write("record/timeline.jsonl", script.timeline(id));
            desk.run(&format!("run --id {id} --replay record")).judged(id, verdict, "");
        }
    }
}

#[test]
fn the_matrix_covers_every_shipped_case() {
    let cases = operator_e2e::internal::Suite::BuiltIn.cases().unwrap();
    let covered: BTreeSet<_> =
        CAUGHT_ON_STAND_INS.iter().copied().chain(scripted_records().into_iter().map(|row| row.0)).collect();
    assert_eq!(covered, cases.iter().map(|case| case.meta.family()).collect());
}
