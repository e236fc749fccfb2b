//! Planted secrets reach no output.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use crate::support::binary::{Desk, with_peak_memory};
use crate::support::cluster::{ANYTHING, TestCluster, definition};
use crate::support::sshd::Sshd;
use crate::support::until;
use crate::undo::{ALIVE, WAIT, run_and_meddle, run_up_to_the_wait, stock, stocked_cluster};

#[test]
fn planted_secrets_reach_no_output_at_any_log_level() {
    let cluster = TestCluster::with_operator_type();
    let desk = Desk::new().with("RUST_LOG", "trace").with("BUILD_URL", "https://ci:planted-job@ci.example.com/1");
    let encoded = |text: &str| BASE64_STANDARD.encode(text);
    let last_applied = json!({"kubectl.kubernetes.io/last-applied-configuration": json!({"stringData": {"key": "planted-earlier"}}).to_string()});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", "annotations": last_applied}, "stringData": {"key": "planted-stored", "pin": "Zq7!"}});
    cluster.create(&secret.to_string());
    cluster.operator("leaky");
    cluster.set_available("leaky", "False", "cannot log in to https://user:planted-url@example.com");
    cluster.config_map("copy", "{key: planted-stored}");
    let env = json!([{"name": "DB_PASSWORD", "value": "planted-env"}]);
    cluster.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": [{"name": "c", "image": "i", "env": env}]}}).to_string());
    desk.case("uses", &format!("polarion: DEMO-1
steps:
  - save: {{saved: {{object: secret/s, field: .data.key}}}}
    patch: {{object: secret/s, merge: {{stringData: {{key: planted-patched}}}}}}
  - patch: {{object: secret/s, json: [{{op: add, path: /data/more, value: {}}}]}}
  - apply: {{apiVersion: v1, kind: Secret, metadata: {{name: new}}, stringData: {{key: planted-applied}}}}
  - expect: [{{object: co/leaky, is: healthy}}, {{object: cm/copy, is: {{.data.key: x}}}}, {{object: secret/s, is: {{.data.key: {}, .data.pin: '${{saved}}', .metadata.annotations: x}}}}]", encoded("planted-added"), encoded("planted-expected")));
    desk.case("deletes", "steps: [{delete: secret/s, expect: [{object: secret/s, stays: {.data.pin: x}, for: 1s}]}]");
    desk.case("refused", "steps: [{patch: {object: secret/s, merge: {data: {key: planted-not-base64!}}}, expect: [{object: secret/s, is: present}]}]");
    let before = cluster.settings(&["secret/s"]);
    let run = desk
        .run(&format!("run cases --polarion-project DEMO {}", cluster.flag()))
        .exits(1)
        .judged("uses", "failed", "[redacted]")
        .judged("refused", "blocked", "");
    assert_eq!(cluster.settings(&["secret/s"]), before);
    assert!(run.file("evidence/uses/namespaces/default/core/pods.yaml").contains("DB_PASSWORD"));

    let others = [
        "plan cases",
        "list cases",
        "polarion export cases --project DEMO",
        &format!("doctor cases {}", cluster.flag()),
        &format!("audit {}", cluster.flag()),
    ];
    let output = others.iter().fold(run.all_output(), |output, command| output + &desk.run(command).text);
    let token = cluster.kubeconfig_for("")["users"][0]["user"]["token"].as_str().unwrap().to_owned();
    for planted in ["planted", &encoded("planted-")[..8], "Zq7!", &encoded("Zq7!"), &token] {
        assert!(
            !output.contains(planted),
            "{planted} leaked: {:?}",
            output.lines().find(|line| line.contains(planted))
        );
    }
}

fn secret(name: &str, value: &str) -> String {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"key": value}}).to_string()
}

#[track_caller]
fn assert_no_leak(output: &str) {
    assert_eq!(output.lines().find(|line| line.contains("planted")), None);
}

#[test]
fn credentials_in_ordinary_objects_reach_no_output() {
    let cluster = TestCluster::bare();
    let desk = Desk::new();
    let file = utf8_percent_encode(r#"{"auths":{"quay.example":{"auth":"planted-in-a-url"}}}"#, NON_ALPHANUMERIC);
    cluster.create(&definition("example.test", "Ignition", ANYTHING));
    cluster.create(&format!(
        "{{apiVersion: example.test/v1, kind: Ignition, metadata: {{name: i}}, spec: {{source: 'data:,{file}'}}}}"
    ));
    cluster.config_map(
        "install",
        r#"{config: "bmc:\n  password: planted-in-a-file\n", other: "unnamed planted-and-unknown\n.\n"}"#,
    );
    let container = "{name: c, image: i, args: [--db-password, planted-argument], env: [{name: API_TOKEN, value: planted-variable}]}";
    cluster
        .create(&format!("{{apiVersion: v1, kind: Pod, metadata: {{name: p}}, spec: {{containers: [{container}]}}}}"));
    let each_fails = "{object: cm/install, is: {.data.config: x}}, {object: ignition/i, is: {.spec.source: x}},
        {object: pod/p, is: {'.spec.containers[0].env[0].value': x, '.spec.containers[0].args[1]': x}}";
    let patch = "{object: pod/p, json: [{op: replace, path: /spec/containers/0/image, value: other}]}";
    desk.case("looks", &format!("steps: [{{patch: {patch}, expect: [{each_fails}]}}]"));
    let run = desk.run(&format!("run cases {}", cluster.flag())).exits(1);
    assert!(run.file("evidence/looks/namespaces/default/core/configmaps/install.yaml").contains("left out"));
    assert_no_leak(&run.all_output());
}

#[test]
fn a_secret_that_is_newer_than_the_run_is_hidden_in_what_was_written_before() {
    let cluster = stock(TestCluster::with_operator_type());
    let desk = Desk::new();
    cluster.operator("leaky");
    desk.case("fails", &format!("steps: [{WAIT}, {{expect: [{{object: co/leaky, is: healthy}}]}}]"));
    let started = run_up_to_the_wait(&cluster, &desk, &cluster.flag());
    cluster.set_available("leaky", "False", "login as root/planted-later failed");
    until("the message to be on disk", || started.timeline().contains("planted-later").then_some(()));
    cluster.create(&secret("new", "planted-later"));
    cluster.patch("lease/signal", "{spec: {holderIdentity: go}}");
    assert_no_leak(&started.finish().exits(1).says("root/[redacted] failed").all_output());

    // No case names this operator, and only a finding quotes it.
    desk.case("fails", "steps: [{step: Wait for the test, expect: [{object: ns/kube-public, becomes: {.metadata.labels.go: x}, within: 1h}]}]");
    cluster.set_available("leaky", "True", "");
    let run = run_and_meddle(&cluster, &desk, &cluster.flag(), || {
        cluster.create(&secret("newer", "planted-elsewhere"));
        cluster.set_available("leaky", "False", "login as root/planted-elsewhere failed");
        cluster.patch("ns/kube-public", "{metadata: {labels: {go: x}}}");
    });
    assert_no_leak(&run.says("root/[redacted] failed").all_output());
}

#[test]
fn hiding_a_word_changes_no_verdict() {
    let cluster = TestCluster::with_operator_type();
    let desk = Desk::new();
    cluster.operator("worded");
    cluster.set_available("worded", "False", "");
    cluster.create(&secret("words", "Scripted"));
    desk.case("known", "steps: [{expect: [{object: co/worded, is: healthy}]}]");
    desk.write("known.yaml", "[{bug: b, case: known, reason: Scripted, expires: 2099-01-01}]");
    desk.run(&format!("run cases --known-issues known.yaml {}", cluster.flag())).judged(
        "known",
        "known",
        "([redacted])",
    );
}

#[test]
fn the_secrets_of_a_namespace_are_read_however_a_case_reaches_it() {
    let cluster = TestCluster::bare();
    let desk = Desk::new();
    let sshd = Sshd::for_lab(&cluster, &desk);
    let elsewhere =
        |value| secret(value, &format!("{value}-planted")).replace(r#""name""#, r#""namespace":"kube-public","name""#);
    cluster.create(&elsewhere("one"));
    desk.case(
        "prints",
        "steps: [{run: {command: ': oc extract secret/one -n kube-public; echo one-plan\"\"ted', exit: 0}}]",
    );
    assert_no_leak(&desk.run(&format!("run cases --ssh {}", sshd.destination())).exits(0).all_output());

    let in_the_undo = r#"{command: 'true', undo: ': oc set env --resolve; echo one-plan""ted; false'}"#;
    desk.case("prints", &format!("recover-within: 1s\nsteps: [{{run: {in_the_undo}, {ALIVE}}}]"));
    assert_no_leak(&desk.run(&format!("run cases --ssh {}", sshd.destination())).exits(4).all_output());
    assert_no_leak(&desk.run(&format!("restore --ssh {}", sshd.destination())).exits(4).says("[redacted]").text);
    for entry in cluster.journal() {
        cluster.delete(&format!("secret/{} -n operator-e2e", entry["metadata"]["name"].as_str().unwrap()));
    }

    cluster.create(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: kube-public}, data: {a: one-planted}}",
    );
    desk.case("prints", "steps: [{expect: [{object: cm -A, is: absent}]}]");
    assert_no_leak(&desk.run(&format!("run cases {}", cluster.flag())).exits(1).all_output());
}

#[test]
fn credentials_in_a_case_file_reach_no_output() {
    let cluster = TestCluster::bare();
    let desk = Desk::new();
    let variable = r#"'.spec.containers[0].env[?(@.name=="DB_PASSWORD")].value'"#;
    let expect = format!("[{{object: pod/p, is: {{{variable}: planted-1, .data.password: {{not: planted-2}}}}}}]");
    desk.case("rows", &format!("for-each: [{{password: planted-3}}]\nsteps: [{{expect: {expect}}}]"));
    let typo = "{apiVersion: v1, kind: Secert, metadata: {name: s}, stringData: {a: planted-4, b planted-5}}";
    desk.case("typo", &format!("steps: [{{apply: {typo}, {ALIVE}}}]"));
    let run = desk.run(&format!("run cases {}", cluster.flag())).judged("rows[1]", "failed", "");
    assert_no_leak(&(run.all_output() + &desk.run("plan cases").exits(0).text));
}

#[test]
fn credentials_around_a_kubeconfig_reach_no_output() {
    let cluster = TestCluster::bare();
    let desk = Desk::new();
    let mut proxied = cluster.kubeconfig_for("https://127.0.0.1:1");
    let mut with_plugin = proxied.clone();
    proxied["clusters"][0]["cluster"]["proxy-url"] = "me@corp:planted-1@127.0.0.1:1".into();
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "echo", "args": ["planted-2"]});
    with_plugin["users"][0]["user"] = json!({"exec": plugin});
    for kubeconfig in [proxied, with_plugin] {
        desk.write("kubeconfig", kubeconfig.to_string());
        assert_no_leak(&desk.run("doctor --kubeconfig kubeconfig").exits(3).text);
    }
}

#[test]
fn evidence_leaves_out_the_logs_of_a_namespace_whose_secrets_it_may_not_read() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    cluster.create("{apiVersion: v1, kind: Event, metadata: {name: e}, involvedObject: {namespace: default}, message: saw planted-unread}");
    let rules = "[{apiGroups: [''], resources: [configmaps, events, pods], verbs: [get, list, watch]}]";
    desk.write("reader", cluster.kubeconfig_with_rules("reader", rules).to_string());
    desk.case("fails", "steps: [{expect: [{object: cm/patched, is: absent}, {object: events, is: present}]}]");
    let run = until("RBAC to take effect", || {
        Some(desk.run("run cases --kubeconfig reader")).filter(|run| run.code == Some(1))
    });
    assert_no_leak(&run.says("are left out").all_output());
}

#[test]
#[ignore = "run by `just test-long`"]
fn a_hundred_large_secrets_cost_under_100_mb() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    let mut random = fastrand::Rng::with_seed(1);
    let mut line = || (0..63).map(|_| random.alphanumeric()).chain(['\n']).collect::<String>();
    let file: String = (0..15_600).map(|_| line()).collect();
    for number in 0..100 {
        // The same lines would be learned only once.
        let data =
            json!({"key": BASE64_STANDARD.encode(file.replace('\n', &format!("{number:02}\n")).split_at(1_000_000).0)});
        let secret = json!({"metadata": {"name": format!("large-{number}")}, "data": data});
        cluster
            .runtime
            .block_on(
                cluster
                    .direct
                    .api
                    .bytes(operator_e2e::internal::Call::post("/api/v1/namespaces/default/secrets", &secret)),
            )
            .unwrap();
    }
    cluster.create(&secret("small", "planted-small"));
    desk.case(
        "fails",
        &format!("steps: [{{delete: cm/deleted, {ALIVE}}}, {{expect: [{{object: secret/small, is: absent}}]}}]"),
    );
    let (run, megabytes) = with_peak_memory(desk.start(&format!("run cases {}", cluster.flag())));
    run.exits(1).says("evidence is in").says("The lab is given back.");
    assert!((1..100).contains(&megabytes), "{megabytes} MB");
}
