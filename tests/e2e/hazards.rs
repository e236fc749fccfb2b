//! What cannot be undone is not done.

use serde_json::json;

use crate::support::binary::Desk;
use crate::support::cluster::{TestCluster, definition, owned_by};
use crate::support::until;
use crate::undo::ALIVE;

/// Each action is blocked with its words, and writes nothing to `watched`.
#[track_caller]
fn are_blocked(cluster: &TestCluster, flag: &str, watched: &[&str], actions: &[(&str, &str)]) {
    let desk = Desk::new();
    for (index, (action, _)) in actions.iter().enumerate() {
        desk.case(&format!("c{index}"), &format!("steps: [{{{action}, {ALIVE}}}]"));
    }
    let uids = || watched.iter().flat_map(|objects| cluster.list(objects)).map(|one| one["metadata"]["uid"].clone());
    let before = (cluster.settings(watched), uids().collect::<Vec<_>>());
    let run = desk.run(&format!("run cases {flag}")).exits(3);
    actions.iter().enumerate().fold(run, |run, (index, (_, words))| run.judged(&format!("c{index}"), "blocked", words));
    assert_eq!((cluster.settings(watched), uids().collect::<Vec<_>>()), before);
    assert_eq!(cluster.journal().len(), 0);
}

fn workload(kind: &str, name: &str, more: &str, pod: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: {kind}, metadata: {{name: {name}}}, spec: {{{more} selector: {{matchLabels: {{app: {name}}}}},
          template: {{metadata: {{labels: {{app: {name}}}}}, spec: {{{pod} containers: [{{name: c, image: i}}]}}}}}}}}"
    )
}

#[test]
fn a_change_that_the_server_would_not_take_back_is_blocked() {
    let grows = "{type: object, properties: {size: {type: integer, x-kubernetes-validations: [{rule: self >= oldSelf, message: it only grows}]}}}";
    let cluster = TestCluster::bare();
    let desk = Desk::new();
    cluster.create(&definition("example.test", "Disk", grows));
    cluster.create("{apiVersion: example.test/v1, kind: Disk, metadata: {name: d}, spec: {size: 1}}");
    cluster.config_map("x", "{a: before}");
    cluster.config_map("grandfathered", "{a: before}");
    cluster.create("{apiVersion: v1, kind: Node, metadata: {name: n}}");
    let admission = "apiVersion: admissionregistration.k8s.io/v1";
    cluster.create(&format!(
        "{{{admission}, kind: ValidatingAdmissionPolicy, metadata: {{name: p}}, spec: {{validations: [{{expression: \"!object.metadata.name.startsWith('grand')\"}}],
          matchConstraints: {{resourceRules: [{{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}}]}}}}}}"
    ));
    cluster.create(&format!("{{{admission}, kind: ValidatingAdmissionPolicyBinding, metadata: {{name: p}}, spec: {{policyName: p, validationActions: [Deny]}}}}"));
    cluster.await_refusal("grandchild");
    let frozen = "patch: {object: cm/x, merge: {immutable: true, data: {a: after}}}";
    let no_owner = "{ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: none, uid: '1'}]}";
    are_blocked(
        &cluster,
        &cluster.flag(),
        &["cm", "disks", "nodes"],
        &[
            (frozen, "would not let .immutable be changed back"),
            ("patch: {object: node/n, merge: {spec: {providerID: x}}}", ".spec.providerID"),
            ("patch: {object: disk/d, merge: {spec: {size: 2}}}", "it only grows"),
            (
                &format!("patch: {{object: cm/x, merge: {{metadata: {no_owner}}}}}"),
                "the garbage collector would delete it",
            ),
            ("delete: cm/grandfathered", "would not create it again"),
            ("delete: lease/lab -n operator-e2e", "holds the lock and the journal"),
        ],
    );

    // What the case has made itself is its own to ruin.
    let own = "{apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: own}}}, {patch: {object: cm/own, merge: {immutable: true}}";
    desk.case("own", &format!("steps: [{own}, {ALIVE}}}]"));
    desk.run(&format!("run cases {}", cluster.flag())).exits(0).says("The lab is given back.");

    desk.case("frozen", &format!("recover-within: 4s\nsteps: [{{{frozen}, {ALIVE}}}]"));
    desk.run(&format!("run cases --id frozen --allow destroy {}", cluster.flag())).exits(4).says("the entry is kept");
    desk.run(&format!("run cases --id own {}", cluster.flag())).exits(0);
}

#[test]
fn a_change_that_takes_data_with_it_is_blocked() {
    let cluster = TestCluster::with_controllers(&[]);
    let desk = Desk::new();
    let claims =
        "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}, volumeClaimTemplates: [
        {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}],";
    cluster.create("{apiVersion: v1, kind: Node, metadata: {name: n}}");
    cluster.create(&workload("StatefulSet", "db", claims, ""));
    cluster.create(&workload("Deployment", "cache", "", "nodeName: n, volumes: [{name: scratch, emptyDir: {}}],"));
    cluster.create("{apiVersion: batch/v1, kind: Job, metadata: {name: done}, spec: {completions: 0, template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}");
    until("the controllers", || {
        let is_owned = cluster.find("pvc/data-db-0")?["metadata"]["ownerReferences"].is_array();
        (is_owned && cluster.get("job/done")["status"]["completionTime"].is_string())
            .then(|| cluster.find("pods -l app=cache"))?
    });
    let new_image = "[{op: replace, path: /spec/template/spec/containers/0/image, value: other}]";
    are_blocked(
        &cluster,
        &cluster.flag(),
        &["pvc", "pods", "statefulsets", "deployments", "jobs", "nodes"],
        &[
            ("delete: statefulset/db", "persistentvolumeclaims/data-db-0"),
            ("patch: {object: statefulset/db, merge: {spec: {replicas: 0}}}", "claims of the pods that go"),
            ("delete: deployment/cache", "emptyDir volume scratch"),
            ("delete: pods -l app=cache", "emptyDir volume scratch"),
            (&format!("patch: {{object: deployment/cache, json: {new_image}}}"), "emptyDir volume scratch"),
            ("drain: node/n", "emptyDir volume scratch"),
            (
                "patch: {object: node/n, merge: {spec: {taints: [{key: k, effect: NoExecute}]}}}",
                "emptyDir volume scratch",
            ),
            ("delete: job/done", "would run again"),
        ],
    );

    desk.case("allowed", &format!("steps: [{{delete: statefulset/db, {ALIVE}}}]"));
    let run = desk.run(&format!("run cases --allow destroy {}", cluster.flag())).exits(0);
    assert!(run.left_changed()[0].starts_with("persistentvolumeclaims/data-db-0 -n default: under --allow destroy"));
    assert!(!run.text.contains("given back"));
}

#[test]
fn a_change_whose_controller_would_do_lasting_harm_is_blocked() {
    let cluster = TestCluster::with_controllers(&[]);
    let claim = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    cluster.create(&format!("{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data-db-0}}, {claim}}}"));
    let reaps = format!(
        "persistentVolumeClaimRetentionPolicy: {{whenDeleted: Delete}}, volumeClaimTemplates: [{{metadata: {{name: data}}, {claim}}}],"
    );
    cluster.create("{apiVersion: v1, kind: Node, metadata: {name: n, labels: {store: here}}}");
    let on_the_node = "nodeName: n, nodeSelector: {store: here}, volumes: [{name: scratch, emptyDir: {}}],";
    cluster.create(&workload("DaemonSet", "store", "", on_the_node));
    cluster.create(&workload("Deployment", "paused", "", ""));
    cluster.create("{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}");
    cluster.config_map("one-too-many", "{a: b}");
    cluster.create("{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {configmaps: '0'}}}");
    cluster.patch_status("quota/q", &json!({"hard": {"configmaps": "0"}, "used": {"configmaps": "1"}}));
    until("the pods", || (cluster.list("pods").len() == 3).then_some(()));
    until("the status", || cluster.get("deployment/paused")["status"]["replicas"].as_u64());
    cluster.patch("deployment/paused", "{spec: {paused: true}}");
    are_blocked(
        &cluster,
        &cluster.flag(),
        &["pvc", "pods", "statefulsets", "deployments", "nodes", "cm"],
        &[
            (&format!("apply: {}", workload("StatefulSet", "db", &reaps, "")), "would adopt it"),
            ("patch: {object: node/n, merge: {metadata: {labels: {store: null}}}}", "emptyDir volume scratch"),
            ("delete: deployment/paused", "would start no pods"),
            ("delete: pods -l job-name=once", "no try left"),
            ("delete: cm/one-too-many", "exceeded quota"),
        ],
    );
}

#[test]
fn a_change_whose_undo_the_user_may_not_make_is_blocked() {
    let cluster = TestCluster::bare();
    let desk = Desk::new();
    let parent = cluster.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: parent}}");
    cluster
        .create(&format!("{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: child, {}}}}}", owned_by(&parent)));
    cluster.create("{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r}, rules: [{apiGroups: [''], resources: [pods], verbs: [delete]}]}");
    let rules = "[{apiGroups: ['*'], resources: ['*'], verbs: [get, list, watch]},
        {apiGroups: ['*'], resources: [configmaps, roles, secrets, leases, namespaces], verbs: [create, patch, delete]}]";
    let flag =
        format!("--kubeconfig {}", desk.write("qa", cluster.kubeconfig_with_rules("qa", rules).to_string()).display());
    until("RBAC to take effect", || (desk.run(&format!("restore {flag}")).code == Some(0)).then_some(()));
    are_blocked(
        &cluster,
        &flag,
        &["cm", "roles"],
        &[
            ("delete: cm/parent", "would have to create serviceaccounts/child"),
            ("patch: {object: role/r, merge: {rules: []}}", "may not grant again"),
        ],
    );
}

#[test]
fn the_run_keeps_the_permissions_that_its_undo_needs() {
    let cluster = TestCluster::bare();
    let desk = Desk::new();
    let config = cluster.kubeconfig_with_rules("qa", "[{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]");
    let flag = format!("--kubeconfig {}", desk.write("qa", config.to_string()).display());
    until("RBAC to take effect", || (desk.run(&format!("restore {flag}")).code == Some(0)).then_some(()));
    are_blocked(
        &cluster,
        &flag,
        &["clusterrole/qa", "clusterrolebinding/qa", "sa/qa"],
        &[
            ("delete: clusterrolebinding/qa", "own permissions"),
            ("delete: serviceaccount/qa", "own permissions"),
            ("patch: {object: clusterrole/qa, merge: {rules: []}}", "own permissions"),
        ],
    );
}

#[test]
fn what_the_garbage_collector_takes_comes_back_under_its_new_owner() {
    let cluster = TestCluster::with_controllers(&[]);
    let desk = Desk::new();
    let mut owner =
        cluster.create("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: top}}");
    for name in ["child", "grandchild"] {
        let metadata = format!("{{name: {name}, {}}}", owned_by(&owner));
        owner =
            cluster.create(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {metadata}, data: {{only: copy}}}}"));
    }
    desk.case(
        "cascade",
        "steps: [{delete: clusterrole/top, expect: [{object: cm/grandchild, becomes: absent, within: 1h}]}]",
    );
    desk.run(&format!("run cases --time-scale 0.02 {}", cluster.flag())).exits(0).says("The lab is given back.");
    let grandchild = cluster.get("cm/grandchild");
    assert_eq!(grandchild["data"], json!({"only": "copy"}));
    assert_eq!(grandchild["metadata"]["ownerReferences"][0]["uid"], cluster.get("cm/child")["metadata"]["uid"]);
}

#[test]
fn what_a_deletion_changes_elsewhere_is_put_back() {
    let cluster = TestCluster::with_controllers(&[]);
    let desk = Desk::new();
    let owners = ["one", "two"]
        .map(|name| cluster.create(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}")));
    let references = owners.iter().map(|owner| {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]})
    });
    let metadata = json!({"name": "shared", "ownerReferences": references.collect::<Vec<_>>()});
    cluster.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}).to_string());
    cluster.create("{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {ports: [{port: 1}]}}");
    cluster
        .create("{apiVersion: v1, kind: Endpoints, metadata: {name: db}, subsets: [{addresses: [{ip: 192.0.2.1}]}]}");
    let loses_one = "{object: cm/shared, becomes: {'.metadata.ownerReferences[0].name': two}, within: 1h}";
    desk.case("deletes", &format!("steps: [{{delete: service/db}}, {{delete: cm/one, expect: [{loses_one}]}}]"));
    desk.run(&format!("run cases {}", cluster.flag())).exits(0).says("The lab is given back.");
    assert_eq!(cluster.get("endpoints/db")["subsets"][0]["addresses"][0]["ip"], "192.0.2.1");
    assert_eq!(
        cluster.get("cm/shared")["metadata"]["ownerReferences"][0]["uid"],
        cluster.get("cm/one")["metadata"]["uid"]
    );
}

#[test]
fn a_patch_is_undone_although_its_object_goes_with_an_owner() {
    let cluster = TestCluster::with_controllers(&[]);
    let desk = Desk::new();
    let parent = cluster.create("{apiVersion: v1, kind: Secret, metadata: {name: parent}}");
    cluster.create(&format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: child, {}}}, data: {{k: old}}}}",
        owned_by(&parent)
    ));
    let patch = "patch: {object: cm/child, merge: {data: {k: new}}}";
    let goes = "expect: [{object: cm/child, becomes: absent, within: 1h}]";
    let run = |options: &str| {
        desk.run(&format!("run cases {options} --time-scale 0.02 {}", cluster.flag()))
            .exits(0)
            .says("The lab is given back.");
        assert_eq!(cluster.get("cm/child")["data"]["k"], "old");
    };
    desk.case("alone", &format!("steps: [{{{patch}}}, {{delete: secret/parent, {goes}}}, {{restore: all}}]"));
    run("--id alone");

    desk.case("patches", &format!("disturbs: []\nsteps: [{{{patch}, {goes}}}]"));
    let wait = "expect: [{object: ns/kube-public, stays: present, for: 1m}]";
    desk.case("deletes", &format!("disturbs: []\nsteps: [{{{wait}}}, {{delete: secret/parent, {wait}}}]"));
    run("--id patches,deletes");
}

#[test]
fn cases_that_share_the_upgrade_keep_their_changes_apart() {
    let desk = Desk::new();
    let a_while = "{object: nodes -l node-role.kubernetes.io/master, stays: present, for: 30s}";
    desk.case(
        "drains",
        &format!(
            "for-each: [{{node: master-0}}, {{node: master-1}}]
steps:
  - upgrade: true
  - {{drain: 'node/${{node}}', expect: [{a_while}]}}"
        ),
    );
    desk.case(
        "labels",
        &format!(
            "for-each: [{{value: a}}, {{value: b}}]
steps:
  - patch: {{object: ns/default, merge: {{metadata: {{labels: {{shared: '${{value}}'}}}}}}}}
  - {{upgrade: true, {ALIVE}}}"
        ),
    );
    let run = desk.run("run cases").exits(3).says("3 passed, 0 failed, 1 blocked");
    let timeline = run.says("shares the upgrade and changes the same objects").file("timeline.jsonl");
    // The second drain begins only once the first case has uncordoned its node and ended.
    let marks = timeline.lines().filter(|line| line.contains("\"case\":\"drains[")).filter_map(|line| {
        ["oc adm drain", "case-ended"]
            .into_iter()
            .find(|mark| line.contains(mark) && !line.contains("selected") && !line.contains("observed"))
    });
    assert_eq!(marks.collect::<Vec<_>>(), ["oc adm drain", "case-ended", "oc adm drain", "case-ended"]);
}
