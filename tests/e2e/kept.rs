//! The undo takes back our change and nobody else's, and throws no saved copy away.

use serde_json::json;

use crate::support::binary::Desk;
use crate::support::cluster::{ANYTHING, TestCluster, definition, owned_by};
use crate::support::{output_of, tool, until};
use crate::undo::{ALIVE, OWNED, WAIT, run_and_kill, run_and_meddle, stock, stocked_cluster, store_entry};

/// The name of the one entry whose line in `restore --list` holds `words`.
fn entry(desk: &Desk, cluster: &TestCluster, words: &str) -> String {
    let listing = desk.run(&format!("restore --list {}", cluster.flag())).exits(0).says(words).text;
    listing.lines().find(|line| line.contains(words)).unwrap().split(' ').next().unwrap().to_owned()
}

#[test]
fn a_repair_by_hand_stays_and_the_saved_copy_is_kept_until_someone_decides() {
    let cluster = stocked_cluster();
    let desk = Desk::new().with("E2E_LEASE_SECONDS", "1");
    desk.case("dies", &format!("steps: [{{patch: {{object: cm/patched, merge: {{data: {{kept: new, dropped: new}}}}}}}}, {{delete: cm/deleted}}, {WAIT}]"));
    run_and_kill(&cluster, &desk);
    entry(&desk, &cluster, "pending     put back configmaps/deleted");
    cluster.patch("cm/patched", "{data: {kept: repaired}}");
    cluster.config_map("deleted", "{site: newer}");
    let data = || ["cm/patched", "cm/deleted"].map(|object| cluster.get(object)["data"].take());

    let restore = |options: &str| desk.run(&format!("restore {options} {}", cluster.flag()));
    restore("").exits(0).says("someone else's value stays in .data.kept").says("Kept entries: 2");
    assert_eq!(data(), [json!({"kept": "repaired", "dropped": "old"}), json!({"site": "newer"})]);
    desk.case("dies", &format!("steps: [{{delete: cm/signal, {ALIVE}}}]"));
    desk.run(&format!("run cases {}", cluster.flag())).exits(0).says("The lab is given back.");
    desk.run(&format!("doctor cases {}", cluster.flag())).exits(0).says("blocking no run");

    restore("--force undo-1").exits(2).says("no entry undo-1");
    restore(&format!("--force {}", entry(&desk, &cluster, "kept        put back"))).exits(0);
    restore(&format!("--discard {}", entry(&desk, &cluster, "kept        revert"))).exits(0);
    assert_eq!(data(), [json!({"kept": "repaired", "dropped": "old"}), json!({"site": "settings"})]);
    restore("--list").says("journal is empty");
}

#[test]
fn a_kept_entry_expires_after_30_days() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    cluster.create("{apiVersion: v1, kind: Namespace, metadata: {name: operator-e2e}}");
    for days in [29, 31] {
        let mut entry: serde_json::Value =
            serde_json::from_str(include_str!("stored/format-2/journal.jsonl").lines().next().unwrap()).unwrap();
        entry["name"] = format!("undo-{days}").into();
        entry["kept"]["since"] = json!(jiff::Timestamp::now() - jiff::SignedDuration::from_hours(days * 24));
        store_entry(&cluster, &entry.to_string()).unwrap();
    }
    desk.run(&format!("restore {}", cluster.flag())).exits(0);
    assert_eq!(entry(&desk, &cluster, "kept"), "undo-29");
    assert_eq!(cluster.journal().len(), 1);
}

#[test]
#[ignore = "needs `oc`; run by `just test-oc`"]
fn with_oc_the_command_that_is_printed_for_doing_it_by_hand_works() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    let before = cluster.settings(&OWNED);
    let patch = |data: &str| format!("{{patch: {{object: cm/patched, merge: {{data: {data}}}}}}}");
    desk.case(
        "dies",
        &format!(
            "steps: [{}, {}, {{delete: cm/deleted}}, {WAIT}]",
            patch("{kept: a, more: a}"),
            patch("{dropped: null}")
        ),
    );
    let mut started = desk.start(&format!("run cases {}", cluster.flag()));
    started.await_text("Wait for the test");
    until("the timeline", || started.timeline().contains("Wait for the test\",\"command").then_some(()));
    let report = desk.run(&format!("report {}", started.kill().artifacts.display())).text;
    let path = format!("{}:/usr/bin:/bin", tool("oc/bin").display());
    for line in report.lines().filter_map(|line| line.trim().strip_prefix("by hand: ")) {
        output_of(desk.command("sh").args(["-c", line]).env("PATH", &path).env("KUBECONFIG", &cluster.kubeconfig));
    }
    let mut after = cluster.settings(&OWNED);
    for object in &mut after {
        object["metadata"].as_object_mut().unwrap().remove("annotations");
    }
    assert_eq!(after, before);
}

#[test]
#[ignore = "needs `oc`; run by `just test-oc`"]
fn with_oc_the_owner_of_a_field_can_apply_it_again() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    let apply = |name: &str, data: serde_json::Value| {
        let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data});
        let path = desk.write("manifest.json", manifest.to_string());
        let mut oc = desk.command(tool("oc/bin/oc"));
        oc.env("KUBECONFIG", &cluster.kubeconfig).args(["apply", "--server-side", "--field-manager=gitops", "-f"]);
        output_of(oc.arg(path));
        cluster.get(&format!("cm/{name}"))["data"].take()
    };
    let names = ["a", "b"];
    for name in names.iter() {
        drop(apply(name, json!({"changed": "1", "pruned": "1"})));
    }
    let patch = "{patch: {object: cm/a, merge: {data: {changed: x, pruned: x}}}}";
    desk.case("touches", &format!("steps: [{patch}, {{delete: cm/b, {ALIVE}}}]"));
    desk.run(&format!("run cases {}", cluster.flag())).exits(0);
    assert_eq!(
        names.map(|name| apply(name, json!({"changed": "2"}))),
        [json!({"changed": "2"}), json!({"changed": "2"})]
    );
}

#[test]
fn what_an_operator_brings_back_gets_the_admins_settings_and_keeps_its_own() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    cluster.create(&definition("example.test", "Plan", ANYTHING));
    let owner = owned_by(&cluster.get("cm/patched"));
    let operand = |name: &str, data: &str| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, {owner}}}, data: {data}}}")
    };
    let plan = format!("{{apiVersion: example.test/v1, kind: Plan, metadata: {{generateName: plan-, {owner}}}}}");
    cluster.create_as("operator", &operand("operand", "{generated: old, level: default}"));
    cluster.patch_as("kubectl-edit", "cm/operand", "{data: {level: debug}}");
    cluster.create_as("operator", &plan);
    desk.case("deletes", &format!("steps: [{{delete: cm/operand}}, {{delete: plans}}, {WAIT}]"));
    let mut replacement = serde_json::Value::Null;
    let run = run_and_meddle(&cluster, &desk, &cluster.flag(), || {
        cluster.create_as("operator", &operand("operand", "{generated: new, level: default}"));
        replacement = cluster.create_as("operator", &plan)["metadata"]["uid"].take();
    });
    run.exits(0).says("The lab is given back.");
    assert_eq!(cluster.get("cm/operand")["data"], json!({"generated": "new", "level": "debug"}));
    assert_eq!(cluster.list("plans").iter().map(|plan| &plan["metadata"]["uid"]).collect::<Vec<_>>(), [&replacement]);
}

#[test]
fn an_empty_clusteroperator_is_not_back_and_a_last_resort_heals_it() {
    let cluster = stock(TestCluster::with_operator_type());
    let desk = Desk::new();
    cluster.operator("lazy");
    desk.case("deletes", &format!("disturbs: [lazy]\nrecover-within: 2m\nsteps: [{{delete: co/lazy}}, {WAIT}]"));
    let run = run_and_meddle(&cluster, &desk, &format!("{} --time-scale 0.05", cluster.flag()), || {
        cluster.create("{apiVersion: config.openshift.io/v1, kind: ClusterOperator, metadata: {name: lazy}, spec: {}}");
    });
    assert!(run.exits(0).left_changed()[0].contains("lazy: its operator did not fill it in"));
    assert_eq!(cluster.get("co/lazy")["status"]["conditions"][0]["status"], "True");
}

#[test]
fn a_failed_recovery_is_remembered_until_the_lab_is_well() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    let recovered = "recover-within: 50s\nrecovered: [{object: cm/deleted, is: {.data.site: settings}}]";
    desk.case(
        "harms",
        &format!("{recovered}\nsteps: [{{patch: {{object: cm/patched, merge: {{data: {{kept: new}}}}}}}}, {WAIT}]"),
    );
    let flag = format!("{} --time-scale 0.02", cluster.flag());
    run_and_meddle(&cluster, &desk, &flag, || cluster.patch("cm/deleted", "{data: {site: broken}}")).exits(4);
    for _ in 0..2 {
        desk.run(&format!("restore {flag}")).exits(4).says("harms: the lab did not recover");
    }
    desk.case("harms", &format!("steps: [{{delete: cm/signal, {ALIVE}}}]"));
    desk.run(&format!("run cases {flag}")).exits(0).says("has not recovered from harms");
    cluster.patch("cm/deleted", "{data: {site: settings}}");
    desk.run(&format!("restore {flag}")).exits(0).says("has recovered from harms");
    assert_eq!(cluster.journal().len(), 0);
}

#[test]
fn an_object_that_is_deleted_twice_gets_its_first_settings() {
    let cluster = TestCluster::sandbox();
    let desk = Desk::new();
    cluster.patch("configs.samples/cluster", "{spec: {samplesRegistry: mirror.example}}");
    let delete = |state| {
        format!(
            "{{delete: configs.samples/cluster, expect: [{{object: configs.samples/cluster, {state}, within: 1h}}]}}"
        )
    };
    let steps = [delete("settles: recreated, for: 20s"), delete("becomes: absent")].join(", ");
    desk.case("twice", &format!("disturbs: [openshift-samples]\nsteps: [{steps}]"));
    desk.run(&format!("run cases --time-scale 0.02 {}", cluster.flag())).exits(0);
    assert_eq!(cluster.get("configs.samples/cluster")["spec"]["samplesRegistry"], "mirror.example");
}

#[test]
fn what_a_rival_makes_stays_even_where_it_looks_like_our_change() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    cluster.patch("cm/deleted", "{data: {debug: x}}");
    let set = |value| format!("{{patch: {{object: cm/signal, merge: {{data: {{v: {value}}}}}}}}}");
    let drop = "{patch: {object: cm/patched, merge: {data: {dropped: null}}}}";
    desk.case("changes", &format!("steps: [{}, {drop}, {}, {{delete: cm/deleted}}, {WAIT}]", set("on"), set("wait")));
    let run = run_and_meddle(&cluster, &desk, &cluster.flag(), || {
        cluster.patch("cm/signal", "{data: {v: 'on'}}");
        cluster.delete("cm/patched");
        cluster.config_map("patched", "{kept: old}");
        cluster.create_as(
            "deployer",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: deleted}, data: {site: settings}}",
        );
    });
    let data = ["cm/signal", "cm/patched", "cm/deleted"].map(|object| cluster.get(object)["data"].take());
    assert_eq!(data, [json!({"v": "on"}), json!({"kept": "old"}), json!({"site": "settings"})]);
    assert_eq!(run.exits(0).left_changed().len(), 3);
}

#[test]
fn the_undo_of_a_creation_takes_nothing_of_the_labs_with_it() {
    let cluster = stocked_cluster();
    let desk = Desk::new().with("E2E_LEASE_SECONDS", "1");
    let spec = "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    let claim = |name| {
        format!(
            "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: {name}, labels: {{app: db}}}}, spec: {spec}}}"
        )
    };
    let set = format!(
        "{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: db}}, spec: {{selector: {{matchLabels: {{app: db}}}},
          volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {spec}}}],
          template: {{metadata: {{labels: {{app: db}}}}, spec: {{containers: [{{name: c, image: i}}]}}}}}}}}"
    );
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: new}}";
    desk.case("creates", &format!("steps: [{{apply: [{namespace}, {set}, {}]}}, {WAIT}]", claim("own")));
    run_and_kill(&cluster, &desk);
    cluster.create_as("kube-controller-manager", &claim("data-other-0"));
    cluster.create_as(
        "kubectl-create",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: new}, data: {a: b}}",
    );
    let bound = json!({"name": "own", "namespace": "default", "uid": cluster.get("pvc/own")["metadata"]["uid"]});
    cluster.create(&format!(
        "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: static}}, spec: {{claimRef: {bound},
          accessModes: [ReadWriteOnce], capacity: {{storage: 1Gi}}, hostPath: {{path: /x}}}}}}"
    ));
    cluster.patch("pvc/own", "{metadata: {finalizers: null}}");

    desk.run(&format!("restore {}", cluster.flag())).exits(0).says("someone has made configmaps/theirs");
    for object in ["pvc/data-other-0", "ns/new"] {
        assert!(cluster.get(object)["metadata"]["deletionTimestamp"].is_null(), "{object}");
    }
    assert!(cluster.get("pv/static")["spec"]["claimRef"].is_null());
}

#[test]
fn what_a_colleague_makes_in_the_cases_namespace_or_selection_stays() {
    let cluster = crate::undo::stock(TestCluster::with_controllers(&[]));
    let desk = Desk::new().with("E2E_LEASE_SECONDS", "1");
    let namespace = |name: &str| format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}}}}}");
    let account = |namespace: &str| {
        format!("{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: mine, namespace: {namespace}}}}}")
    };
    desk.case("makes", &format!("preserve: [sa, cm/patched]\nsteps: [{{apply: {}}}, {WAIT}]", namespace("live")));
    let run = run_and_meddle(&cluster, &desk, &cluster.flag(), || {
        cluster.create(&account("live"));
        cluster.create(&account("default"));
        cluster.patch_as("alice", "cm/patched", "{data: {kept: hers}}");
    });
    run.says("someone has made serviceaccounts/mine -n live")
        .says("serviceaccounts/mine -n default: new, and made by hand")
        .says("configmaps/patched -n default: someone has changed it by hand");

    desk.case("makes", &format!("steps: [{{apply: {}}}, {WAIT}]", namespace("dead")));
    run_and_kill(&cluster, &desk);
    cluster
        .create_as("alice", "{apiVersion: v1, kind: ConfigMap, metadata: {name: hers, namespace: dead}, data: {a: b}}");
    desk.run(&format!("restore {}", cluster.flag())).says("someone has made configmaps/hers -n dead");
    for object in ["sa/mine -n live", "sa/mine", "cm/hers -n dead"] {
        cluster.get(object);
    }
}

#[test]
fn a_created_object_stays_for_what_a_colleague_has_hung_on_it_or_written_to_it() {
    let cluster = stocked_cluster();
    let desk = Desk::new().with("E2E_LEASE_SECONDS", "1");
    let map =
        |name: &str, more: &str| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, {more}}}}}");
    let created = ["owner", "edited", "plain"].map(|name| map(name, "")).join(", ");
    desk.case("creates", &format!("steps: [{{apply: [{created}]}}, {WAIT}]"));
    run_and_kill(&cluster, &desk);
    cluster.create_as("kubectl-create", &map("theirs", &owned_by(&cluster.get("cm/owner"))));
    cluster.create_as("some-operator", &map("operand", &owned_by(&cluster.get("cm/plain"))));
    cluster.patch_as("kubectl-edit", "cm/edited", "{data: {a: b}}");

    let restore = desk.run(&format!("restore {}", cluster.flag())).exits(0);
    restore.says("someone has made configmaps/theirs").says("someone has written to it with `kubectl-edit`");
    assert_eq!(["cm/owner", "cm/edited", "cm/plain"].map(|object| cluster.find(object).is_some()), [true, true, false]);
}

#[test]
fn an_object_that_a_colleague_has_made_anew_stays_although_it_has_our_value() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    desk.case(
        "changes",
        &format!("steps: [{{patch: {{object: cm/patched, merge: {{data: {{kept: new}}}}}}}}, {WAIT}]"),
    );
    let run = run_and_meddle(&cluster, &desk, &cluster.flag(), || {
        cluster.delete("cm/patched");
        let manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: patched}, data: {kept: new}}";
        cluster.create_as("kubectl-create", manifest);
    });
    run.exits(0).says("someone else's value stays in .data.kept");
    assert_eq!(cluster.get("cm/patched")["data"]["kept"], "new");
}

#[test]
fn a_case_that_fails_and_does_not_recover_is_told_once_and_the_wait_shows() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    let recovered = "recover-within: 7s\nrecovered: [{object: cm/deleted, is: {.data.site: other}}]";
    desk.case(
        "harms",
        &format!("{recovered}\nsteps: [{{delete: cm/patched, expect: [{{object: cm/signal, is: absent}}]}}]"),
    );
    let run = desk.run(&format!("run cases {}", cluster.flag())).exits(4);
    let run = run.says("the lab has not recovered after").says("did not recover either");
    assert_eq!(run.text.matches("FAIL: harms").count(), 1, "{}", run.text);
}

#[test]
fn an_empty_object_that_a_colleague_has_made_in_a_deleted_ones_place_stays_empty() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    desk.case("deletes", &format!("steps: [{{delete: cm/deleted}}, {WAIT}]"));
    let run = run_and_meddle(&cluster, &desk, &cluster.flag(), || {
        cluster.create_as("kubectl-create", "{apiVersion: v1, kind: ConfigMap, metadata: {name: deleted}}");
    });
    assert!(run.exits(0).left_changed()[0].starts_with("configmaps/deleted"));
    assert!(cluster.get("cm/deleted")["data"].is_null());
}

#[test]
fn a_new_claim_among_preserved_ones_stays_and_is_named() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    desk.case("preserves", &format!("preserve: pvc\nsteps: [{WAIT}]"));
    let spec = "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    let claim = format!("{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data-db-1}}, spec: {spec}}}");
    let run = run_and_meddle(&cluster, &desk, &cluster.flag(), || {
        cluster.create_as("kube-controller-manager", &claim);
    });
    run.exits(0).says("persistentvolumeclaims/data-db-1 -n default: new, and no copy");
    assert!(cluster.get("pvc/data-db-1")["metadata"]["deletionTimestamp"].is_null());
}
