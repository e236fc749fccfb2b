//! The stand-ins, the cases and `audit` against recordings, CRDs and dumps of the real thing.

use std::path::PathBuf;
use std::time::Duration;

use operator_e2e::internal::{Call, Condition, Feed, SandboxOptions, Sighting, Status, Version};
use rstest::rstest;
use serde_json::{Value, json};

use crate::support::binary::Desk;
use crate::support::cluster::TestCluster;
use crate::support::until;

fn reference(path: &str) -> PathBuf {
    let path =
        PathBuf::from(std::env::var_os("E2E_REFERENCE_DIR").expect("E2E_REFERENCE_DIR must name the reference folder"))
            .join(path);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

fn options(release: &str) -> SandboxOptions {
    SandboxOptions {
        crds: Some(reference("crds")),
        ..SandboxOptions::new(Some(release.parse::<Version>().unwrap()), None).unwrap()
    }
}

/// The statuses and reasons of `conditions`.
fn state(object: Option<&Value>, conditions: &[&str]) -> String {
    object.map_or("deleted".into(), |object| {
        conditions
            .iter()
            .filter_map(|name| Condition::find(object, name))
            .map(|condition| condition.brief())
            .collect::<Vec<_>>()
            .join(" ")
    })
}

/// The states that `name` went through, from its last before the note `from` up to the note `to`.
fn recorded(recording: &str, name: &str, from: &str, to: &str, conditions: &[&str]) -> Vec<String> {
    let mut states = Vec::new();
    let mut has_begun = false;
    for line in std::fs::read_to_string(reference(&format!("recordings/{recording}.jsonl"))).unwrap().lines() {
        let row: Value = serde_json::from_str(line).unwrap();
        match row["note"].as_str() {
            Some(note) if !has_begun && note.contains(from) => {
                (states, has_begun) = (states.split_off(states.len() - 1), true)
            }
            Some(note) if has_begun && !to.is_empty() && note.contains(to) => break,
            None if row["object"]["metadata"]["name"] == name => {
                states.push(state(Some(&row["object"]).filter(|_| row["type"] != "DELETED"), conditions))
            }
            _ => {}
        }
    }
    states.dedup();
    assert!(has_begun && states.len() > 1, "{recording} shows nothing after {from:?}");
    states
}

struct Observer<'a> {
    cluster: &'a TestCluster,
    feed: Feed,
    name: String,
    conditions: &'a [&'a str],
    states: Vec<String>,
}

impl<'a> Observer<'a> {
    fn new(cluster: &'a TestCluster, object: &str, conditions: &'a [&'a str]) -> Self {
        let target = cluster.target(object);
        let mut feed = cluster.direct.watch_pool.feed();
        cluster.runtime.block_on(feed.include(&target)).unwrap();
        let states = vec![state(feed.present(&target).first().map(AsRef::as_ref), conditions)];
        Self { cluster, feed, name: target.objects.name.unwrap(), conditions, states }
    }

    /// Reads on until the object has been quiet for a while, as the person at the recording's keyboard waited.
    fn settle(&mut self, quiet: Duration) {
        while let Ok((_, sighting)) =
            self.cluster.runtime.block_on(async { tokio::time::timeout(quiet, self.feed.next()).await })
        {
            if let Sighting::Change(change) = sighting
                && change.key.name == self.name
            {
                self.states.push(state(change.object.as_deref(), self.conditions));
            }
        }
        self.states.dedup();
    }
}

const CORE: [&str; 3] = ["Available", "Progressing", "Degraded"];
const CYCLE: [&str; 2] = ["delete provisioning/provisioning-configuration", "recreate"];
const UNMANAGED: &str = "patch openshiftcontrollermanager/cluster {spec: {managementState: Unmanaged}}";
const MANAGED: &str = "patch openshiftcontrollermanager/cluster {spec: {managementState: Managed}}";
const OCM: &str = "openshift-controller-manager";
const DELETE_SAMPLES: &str = "delete configs.samples/cluster";

#[rstest]
#[case("cbo-main-delete-recreate", "5.0", "baremetal", "delete provisioning", "", &CYCLE)]
#[case("cbo-main-delete-recreate", "4.22", "baremetal", "delete provisioning", "", &CYCLE)]
#[case("cbo-4.18-cvowner", "4.18", "baremetal", "delete provisioning", "", &CYCLE)]
#[case("cbo-4.10-cvowner", "4.10", "baremetal", "delete provisioning", "", &CYCLE)]
#[case("cbo-4.9-cvowner", "4.9", "baremetal", "delete provisioning", "", &CYCLE)]
#[case("cbo-4.8-noowner", "4.8", "baremetal", "delete provisioning", "", &CYCLE)]
#[case("cbo-main-delete-clusteroperator", "5.0", "baremetal", "delete co", "delete provisioning", &["delete co/baremetal"])]
#[case("cbo-main-restart-stale", "5.0", "baremetal", "restart operator", "", &["restart"])]
#[case("ocm-4.1-unmanaged", "4.1", OCM, "Unmanaged", "", &[UNMANAGED, "delete ds/controller-manager -n openshift-controller-manager", MANAGED])]
#[case("ocm-master-unmanaged", "5.0", OCM, "Unmanaged", "", &[UNMANAGED, "delete deploy/controller-manager -n openshift-controller-manager", MANAGED])]
#[case("ocm-master-delete-clusteroperator", "5.0", OCM, "delete co", "", &["delete co/openshift-controller-manager"])]
#[case("samples-main-delete-config", "5.0", "openshift-samples", "delete configs", "", &[DELETE_SAMPLES])]
#[case("samples-main-delete-config-disconnected", "5.0", "openshift-samples", "delete configs", "", &[DELETE_SAMPLES, "wait"])]
#[case("samples-main-delete-removed-config", "5.0", "openshift-samples", "Removed", "", &["patch configs.samples/cluster {spec: {managementState: Removed}}", DELETE_SAMPLES])]
#[case("samples-main-delete-clusteroperator", "5.0", "openshift-samples", "now pre-create", "", &["delete co/openshift-samples", "wait"])]
#[ignore = "needs E2E_REFERENCE_DIR; run by `just test-reference`"]
fn a_stand_in_follows_its_recording(
    #[case] recording: &str,
    #[case] release: &str,
    #[case] operator: &str,
    #[case] from: &str,
    #[case] to: &str,
    #[case] actions: &[&str],
) {
    let cluster =
        TestCluster::with(&SandboxOptions { disconnected: recording.ends_with("disconnected"), ..options(release) });
    let mut observer = Observer::new(&cluster, &format!("co/{operator}"), &CORE);
    let saved = cluster.settings(&["provisioning"]);
    for action in actions {
        match action.split_once(' ').unwrap_or((action, "")) {
            ("delete", object) => cluster.delete(object),
            ("patch", rest) => {
                rest.split_once(' ').into_iter().for_each(|(object, patch)| cluster.patch(object, patch))
            }
            ("recreate", _) => drop(cluster.create(&saved[0].to_string())),
            ("restart", _) => drop(
                cluster.call(
                    Call::delete("/api/v1/namespaces/openshift-machine-api/pods", None)
                        .query("labelSelector", "k8s-app=cluster-baremetal-operator"),
                ),
            ),
            _ => observer.settle(Duration::from_secs(6)),
        }
        observer.settle(Duration::from_secs(2));
    }
    let expected = recorded(recording, operator, from, to, &CORE);
    // The second deletion of that recording begins where the object is already gone.
    assert_eq!(observer.states[usize::from(expected[0] == "deleted")..], expected);
}

#[test]
#[ignore = "needs E2E_REFERENCE_DIR; run by `just test-reference`"]
fn an_upgrade_follows_its_recording() {
    const OF_VERSION: [&str; 3] = ["ReleaseAccepted", "Available", "Failing"];
    let cluster = TestCluster::with(&options("5.0"));
    let names = ["machine-api", "baremetal", OCM];
    let image = format!("example.invalid/ocp/release@sha256:{}", "1".repeat(64));
    let mut observers = names.map(|name| Observer::new(&cluster, &format!("co/{name}"), &CORE));
    let mut version = Observer::new(&cluster, "clusterversion/version", &OF_VERSION);
    let autoscaler = Status::of(&cluster.get("co/cluster-autoscaler"));
    for desired in [json!({"image": image}), Value::Null, json!({"image": image, "force": true})] {
        cluster.patch("clusterversion/version", &json!({"spec": {"desiredUpdate": desired}}).to_string());
        version.settle(Duration::from_secs(2));
    }
    until("the upgrade", || {
        (cluster.get("clusterversion/version")["status"]["history"][0]["state"] == "Completed").then_some(())
    });
    assert_eq!(
        version.states,
        recorded("cvo-main-install-upgrade", "version", "oc adm upgrade --to-image", "", &OF_VERSION)
    );
    for (observer, name) in observers.iter_mut().zip(names) {
        observer.settle(Duration::from_secs(1));
        assert_eq!(
            observer.states,
            recorded("cvo-main-install-upgrade", name, "jsonpath={.spec.desiredUpdate}", "", &CORE),
            "{name}"
        );
    }
    // Its statuses and reasons never change in the recording; Progressing's time does.
    let after = Status::of(&cluster.get("co/cluster-autoscaler"));
    assert_eq!(
        CORE.map(|name| after.get(name).map(Condition::brief)),
        CORE.map(|name| autoscaler.get(name).map(Condition::brief))
    );
    assert_ne!(after.get("Progressing").unwrap().since, autoscaler.get("Progressing").unwrap().since);
}

#[rstest]
#[ignore = "needs E2E_REFERENCE_DIR; run by `just test-reference`"]
fn the_cases_pass_with_the_real_crds(#[values("--release 4.22", "--release 4.8 --tag founding")] options: &str) {
    Desk::new().run(&format!("run {options} --crds {}", reference("crds").display())).exits(0).judged(
        "delete-provisioning-cr",
        "passed",
        "",
    );
}

#[test]
#[ignore = "needs E2E_REFERENCE_DIR; run by `just test-reference`"]
fn audit_agrees_with_the_expected_counts() {
    let rules = [
        "conditions-present",
        "no-failing",
        "transition-time",
        "related-objects",
        "operator-version",
        "available",
        "not-degraded",
        "not-progressing",
    ];
    let table = std::fs::read_to_string(reference("dumps/EXPECTED.tsv")).unwrap();
    assert!(table.lines().count() > 1);
    for row in table.lines().skip(1).map(|line| line.split('\t').collect::<Vec<_>>()) {
        let run = Desk::new()
            .run(&format!("audit --format json {}", reference(&format!("dumps/{}", row[0])).display()))
            .exits(i32::from(row[1] == "operators-not-ok"));
        let report: Value = serde_json::from_str(&run.text).unwrap();
        let counts = rules.map(|rule| {
            report["findings"].as_array().unwrap().iter().filter(|finding| finding["rule"] == rule).count().to_string()
        });
        assert_eq!(
            [&[report["operators"].to_string(), report["cluster_versions"].to_string()][..], &counts].concat(),
            row[3..],
            "{}",
            row[0]
        );
    }
}

#[test]
#[ignore = "run by `just test-reference`"]
fn real_timelines_of_format_1_open_with_the_verdicts_that_they_had() {
    for run in
        std::fs::read_dir(reference("runs")).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir())
    {
        let report = Desk::new();
        let report = report
            .run(&format!("report {} --artifacts out", run.display()))
            .exits(0)
            .with_artifacts(report.path("out"));
        let text = std::fs::read_to_string(run.join("timeline.jsonl")).unwrap();
        let events = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let judged = events.filter(|event| event["event"] == "judged");
        let last: std::collections::BTreeMap<_, _> =
            judged.map(|event| (event["case"].as_str().unwrap().to_owned(), event)).collect();
        assert_eq!(last.len(), report.results()["cases"].as_array().unwrap().len());
        for (id, event) in last {
            assert_eq!(report.case(&id)["verdict"], event["verdict"], "{id} in {}", run.display());
        }
    }
}
