//! Planted secrets reach no output.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use crate::support::binary::Desk;
use crate::support::cluster::TestCluster;

#[test]
fn planted_secrets_reach_no_output_at_any_log_level() {
    let (cluster, desk) = (
        TestCluster::sandbox(),
        Desk::new().with("RUST_LOG", "trace").with("BUILD_URL", "https://ci:planted-job@ci.example.com/1"),
    );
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
