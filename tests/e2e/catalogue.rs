//! Every shipped case passes on the fix and fails on its bug.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use operator_e2e::internal::{Change, Expectation, Judge, Key, Mode, Moment, Node, Place, Variables, Verdict, World};
use rstest::rstest;
use serde_json::{Value, json};

use crate::support::binary::Desk;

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
fn the_founding_cases_pass(#[case] options: &str, #[case] passed: usize) {
    // 4.1 has no baremetal operator.
    Desk::new().run(&format!("run --tag founding {options}")).exits(0).says(&format!("\n{passed} passed, 0 failed"));
}

#[rstest]
#[case("4.13", &["baremetal", "machine-api", "cluster-autoscaler"])]
#[case("4.18", &["baremetal"])]
fn a_clusteroperator_that_nobody_would_fill_in_is_not_deleted(#[case] release: &str, #[case] spared: &[&str]) {
    let run = Desk::new().run(&format!("run --id restores-clusteroperator --release {release}")).exits(0);
    let run = run.says(&format!("{} skipped", spared.len()));
    spared.iter().fold(run, |run, name| run.judged(&format!("restores-clusteroperator[{name}]"), "skipped", release));
}

#[test]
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
fn cases_for_other_clusters_pass_there_and_share_one_upgrade() {
    let run =
        Desk::new().run("run --release 5.0 --platform Nutanix --tag upgrade,baremetal --skip-tag contract").exits(0);
    let run =
        ["baremetal-progresses-in-upgrade", "upgrade-transition-times", "baremetal-disabled-on-unsupported-platform"]
            .iter()
            .fold(run, |run, id| run.judged(id, "passed", ""));
    assert_eq!(run.file("timeline.jsonl").matches("upgrade-started").count(), 1);
}

/// A scripted change: at this second, this object has these conditions (`Type=Status/Reason`), or is gone.
type Scripted = (u64, &'static str, &'static str);

const HEALTHY: &str = "Available=True Progressing=False Degraded=False";
const WORKER_REBOOTS: [Scripted; 2] = [(40, "node/w", "Ready=Unknown"), (200, "node/w", "Ready=True")];

/// No stand-in exists for these operators. Each row: the case, a correct cluster's timeline, and what the bug adds.
fn scripted_timelines() -> Vec<(&'static str, Vec<Scripted>, Vec<Scripted>)> {
    let at_rest = |operator| {
        [&[(0, operator, HEALTHY), (0, "node/w", "Ready=True"), (0, "bmh/w", "")][..], &WORKER_REBOOTS].concat()
    };
    let spell = |operator, conditions, until| vec![(60, operator, conditions), (until, operator, HEALTHY)];
    let (progressing, degraded, down) = (
        "Available=True Progressing=True/Reconciling Degraded=False",
        "Available=True Progressing=False Degraded=True",
        "Available=False Progressing=False Degraded=False",
    );
    let rolling = [
        at_rest("co/baremetal"),
        spell("co/machine-config", progressing, 900),
        spell("co/baremetal", "Progressing=True/SyncingResources", 61),
    ]
    .concat();
    let removed =
        vec![(0, "co/image-registry", HEALTHY), (0, "configs.imageregistry/cluster", "Available=True/Removed")];
    let mut rows = vec![
        (
            "baremetal-quiet-while-machine-config-rolls",
            rolling,
            vec![(100, "co/baremetal", progressing), (101, "co/baremetal", HEALTHY)],
        ),
        ("image-registry-removed", removed, vec![(0, "co/image-registry", down)]),
        (
            "machine-config-without-image-registry",
            at_rest("co/machine-config"),
            vec![(0, "co/machine-config", degraded)],
        ),
        ("network-quiet-on-reboot", at_rest("co/network"), spell("co/network", progressing, 90)),
        ("ingress-quiet-on-reboot", at_rest("co/ingress"), spell("co/ingress", progressing, 90)),
        ("etcd-not-degraded-on-reboot", at_rest("co/etcd"), spell("co/etcd", degraded, 200)),
        ("dns-not-degraded-by-lost-node", at_rest("co/dns"), spell("co/dns", degraded, 200)),
    ];
    for id in
        ["reboot-worker", "restart-kubelet", "power-cycle-worker", "rolling-reboot", "rolling-reboot-control-plane"]
    {
        rows.push((
            id,
            [at_rest("co/console"), vec![(5, "co/console", down), (10, "co/console", HEALTHY)]].concat(),
            spell("co/console", down, 600),
        ));
    }
    rows
}

fn scripted_object(object: &str, conditions: &str) -> Value {
    let condition = |text: &str| {
        let parts: Vec<_> = text.split(['=', '/']).collect();
        json!({"type": parts[0], "status": parts[1], "reason": parts.get(2)})
    };
    let status = json!({
        "conditions": conditions.split_whitespace().map(condition).collect::<Vec<_>>(),
        "versions": [{"name": "operator", "version": "4.22.0"}], "provisioning": {"state": "provisioned"},
    });
    json!({"metadata": {"name": object.split('/').nth(1), "uid": object}, "status": status})
}

fn judge_on(expectation: &Expectation, timeline: &[Scripted]) -> Verdict {
    let (watched, end): (Vec<_>, _) = (expectation.watched().cloned().collect(), Duration::from_secs(3600));
    let mut changes = Vec::new();
    for (second, object, conditions) in timeline {
        let value = scripted_object(object, conditions);
        let change = Change {
            key: Key::of(&value),
            object: Some(Arc::new(value)),
            when: Moment::exactly(Duration::from_secs(*second)),
        };
        changes.extend(
            (0..watched.len())
                .filter(|role| object.split('/').next() == Some(&watched[*role].kind))
                .map(|role| (role, change.clone())),
        );
    }
    changes.sort_by_key(|(_, change)| change.when.latest);
    let (initial, later): (Vec<_>, Vec<_>) = changes.into_iter().partition(|(_, change)| change.when.latest.is_zero());
    let mut worlds = vec![World::default(); watched.len()];
    initial.iter().for_each(|(role, change)| worlds[*role].apply(change));
    let snapshots: Vec<_> = worlds.iter().zip(&watched).map(|(world, objects)| world.snapshot(objects)).collect();
    let mut judge = Judge::new(expectation.clone(), &snapshots, Duration::ZERO, None);
    judge.begin(Duration::ZERO);
    judge.end_at(end);
    if matches!(expectation.mode, Mode::Is(_)) {
        judge.read(&snapshots[0].present.iter().map(|(_, object)| object.clone()).collect::<Vec<_>>(), Duration::ZERO);
    }
    later.iter().for_each(|(role, change)| judge.observe(*role, change));
    judge.confirm(end * 2);
    judge.outcome().unwrap().1.verdict
}

#[test]
fn cases_without_a_stand_in_tell_a_scripted_bug_from_its_fix() {
    let (cases, mut variables) = (operator_e2e::internal::built_in().unwrap(), Variables::default());
    ["worker", "master"].iter().for_each(|name| variables.set(name, Node::string(&Place::new("", 0), "w")));
    for (id, fixed, bug) in scripted_timelines() {
        let case = cases.iter().find(|case| case.meta.id == id).unwrap();
        let of_steps = case.steps().into_iter().flatten().flat_map(|step| step.filled(&variables).unwrap().expect);
        let expectations: Vec<_> = of_steps.chain(case.meta.throughout.clone()).collect();
        let verdict =
            |timeline: &[Scripted]| expectations.iter().map(|expectation| judge_on(expectation, timeline)).max();
        assert_eq!(
            [verdict(&fixed), verdict(&[fixed.clone(), bug].concat())],
            [Some(Verdict::Passed), Some(Verdict::Failed)],
            "{id}"
        );
    }
}

#[test]
fn the_matrix_covers_every_shipped_case() {
    let cases = operator_e2e::internal::built_in().unwrap();
    let covered: BTreeSet<_> =
        CAUGHT_ON_STAND_INS.iter().copied().chain(scripted_timelines().into_iter().map(|row| row.0)).collect();
    assert_eq!(covered, cases.iter().map(|case| case.meta.family()).collect());
}
