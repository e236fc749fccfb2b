//! Real programs in the sandbox.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use rstest::rstest;

use crate::support::binary::{BINARY, Desk};
use crate::support::{output_of, repository, tool, until};

/// The operator of `tests/operator`, which `cargo test` builds as an example.
pub fn widget_operator() -> PathBuf {
    Path::new(BINARY).with_file_name("examples/widget-operator")
}

pub fn widget_file(name: &str) -> String {
    repository().join("tests/operator").join(name).display().to_string()
}

fn script(desk: &Desk, text: &str) {
    let path = desk.write("bin/program", format!("#!/bin/bash\n{text}"));
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
}

fn deployment(name: &str, container: &str, volumes: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}, namespace: own}}, spec: {{selector: {{matchLabels: {{app: {name}}}}},
          template: {{metadata: {{labels: {{app: {name}}}}}, spec: {{containers: [{{name: {name}, image: i, {container}}}], volumes: [{volumes}]}}}}}}}}\n"
    )
}

#[test]
fn an_operator_leads_serves_its_webhook_and_is_restarted() {
    let desk = Desk::new();
    let sandbox = format!(
        "{{install: '{}', program: {{operator: '{}'}}}}",
        widget_file("manifests"),
        widget_operator().display()
    );
    desk.write("lab.yaml", format!("sandbox: {sandbox}"));
    desk.run("plan --id delete-provisioning-cr --lab lab.yaml").says("at most 50m30s");
    let run = desk
        .run(&format!("run {} --lab lab.yaml --time-scale 0.03", widget_file("cases")))
        .exits(3)
        .judged("widget-restarts", "passed", "")
        .judged("widget-refused", "blocked", "at most five replicas")
        .says("The lab is given back.");
    for report in ["junit_operator-e2e.xml", "e2e-summary.html"] {
        assert!(run.file(report).contains("This run used the real operator."), "{report}");
    }
}

const REPORTER: &str = r#"
echo "$(basename "$0") $* | $PLAIN $FROM_SECRET $POD $ADDED | $(cat /etc/own/config/key /opt/own/extra) | ${HOST_ONLY-clean}"
reach() { if python3 -c "import socket; socket.socket(socket.$1).connect($2)" 2>/dev/null; then echo "reached $3"; else echo "no way to $3"; fi; }
reach AF_INET "('127.0.0.1', $KUBERNETES_SERVICE_PORT)" "the API"
reach AF_INET "('127.0.0.1', $HOST_PORT)" "a port"
reach AF_UNIX "'$PWD/socket'" "a socket"
touch written 2>/dev/null || echo "read only"
HOME=/tmp "$OC" auth whoami -o 'jsonpath={.status.userInfo.username}{"\n"}'
until grep -q new /etc/own/config/key; do sleep 0.1; done
mkdir /data/once 2>/dev/null && exit 7
exec sleep 98765
"#;

#[test]
#[ignore = "run by `just test-long`"]
fn a_program_gets_its_containers_world_and_nothing_else() {
    let desk = Desk::new().with("HOST_ONLY", "leaked");
    let port = TcpListener::bind("127.0.0.1:0").unwrap();
    let _socket = UnixListener::bind(desk.path("socket")).unwrap();
    script(&desk, REPORTER);
    desk.write("extra", "added-file");
    let container = "command: [/bin/own, start], args: ['--plain=$(PLAIN)'],
        env: [{name: PLAIN, value: a}, {name: FROM_SECRET, valueFrom: {secretKeyRef: {name: s, key: k}}},
              {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}],
        volumeMounts: [{name: config, mountPath: /etc/own/config}, {name: data, mountPath: /data}]";
    let manifests = [
        "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: own}, stringData: {k: b}}\n".to_owned(),
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: own}, data: {key: 'old '}}\n".to_owned(),
        deployment("own", container, "{name: config, configMap: {name: c}}, {name: data, emptyDir: {}}"),
        deployment("stuck", "", ""),
    ];
    desk.write("manifests.yaml", manifests.join("---\n"));
    let oc = tool("oc/bin/oc");
    let env = format!("{{ADDED: c, HOST_PORT: {}, OC: '{}'}}", port.local_addr().unwrap().port(), oc.display());
    let program = format!("{{file: bin/program, args: [--added], env: {env}, files: {{/opt/own/extra: extra}}}}");
    desk.write(
        "lab.yaml",
        format!("sandbox: {{install: manifests.yaml, never-ready: stuck, program: {{own: {program}}}}}"),
    );
    let mut started = desk.start("sandbox --lab lab.yaml");
    started.await_text("Ctrl-C");
    let kubeconfig = started.text().lines().next().unwrap().to_owned();
    let oc = |line: &str| {
        output_of(
            desk.command(&oc).env("KUBECONFIG", &kubeconfig).args(["-n", "own"]).args(shlex::split(line).unwrap()),
        )
    };
    let log = until("its report", || Some(oc("logs deployment/own")).filter(|log| log.contains("system:")));
    let expected = "own start --plain=a --added | a b own c | old added-file | clean\n\
                    reached the API\nno way to a port\nno way to a socket\nread only\nsystem:serviceaccount:own:default\n";
    assert_eq!(log, expected);

    let of_pod = |app: &str, field: &str| {
        oc(&format!("get pods -l app={app} -o jsonpath={{.items[0].status.containerStatuses[0].{field}}}"))
    };
    oc(r#"patch cm/c -p '{"data": {"key": "new "}}'"#);
    until("its restart", || oc("logs deployment/own").contains("| new added").then_some(()));
    assert_eq!(of_pod("own", "lastState.terminated.exitCode"), "7");
    assert_eq!(oc("logs deployment/own --previous --tail 1"), "system:serviceaccount:own:default\n");
    until("the stand-in that is held back", || {
        (of_pod("stuck", "state") + &of_pod("stuck", "ready")).contains("}}false").then_some(())
    });

    oc("set volume deployment/stuck --add --secret-name later --mount-path /later");
    let waits = || oc("get pods -l app=stuck -o yaml").contains("secrets/later does not exist");
    until("a stand-in to wait for its volume", || waits().then_some(()));
    oc("create secret generic later");
    until("it to go on", || (!waits()).then_some(()));

    let is_running = || desk.command("pgrep").args(["-xf", "sleep 98765"]).output().unwrap().status.success();
    until("the program's last line", || is_running().then_some(()));
    started.kill();
    until("the program to go", || (!is_running()).then_some(()));
}

#[test]
#[ignore = "run by `just test-long`"]
fn a_program_that_keeps_exiting_ends_the_start_with_its_last_words() {
    let desk = Desk::new();
    script(&desk, "echo no such flag >&2; exit 2");
    desk.write("own.yaml", deployment("own", "", ""));
    let run = desk.run("run --id cluster-version-at-rest --install own.yaml --program own=bin/program");
    run.exits(3).says("own keeps exiting, last with the code 2").says("no such flag");
}

#[rstest]
#[case("--install nowhere", "cannot read nowhere")]
#[case("--install nameless.yaml", "nameless.yaml:2: a manifest needs")]
#[case("--install MANIFESTS", "deployment.yaml:1: nothing would run as widget-operator")]
#[case("--install MANIFESTS --program operater=bin/program", "did you mean `operator`")]
#[case("--install MANIFESTS --program operator=nameless.yaml", "nameless.yaml is not an executable file")]
#[case("--program cluster-baremetal-operator=bin/program", "give the operator's own manifests with --install")]
#[case("--program bin/program", "is not CONTAINER=FILE")]
#[case("--kind --program a=bin/program", "cannot go with --kind")]
#[case("--lab both.yaml", "both.yaml:2: `ssh` is for a real cluster")]
fn what_would_leave_a_stand_in_in_a_real_operators_place_is_refused(#[case] options: &str, #[case] error: &str) {
    let desk = Desk::new();
    script(&desk, "");
    desk.write("nameless.yaml", "# A comment\n{apiVersion: v1, kind: Pod}");
    desk.write("both.yaml", "sandbox: {}\nssh: kni@host");
    desk.run(&format!("run {}", options.replace("MANIFESTS", &widget_file("manifests")))).exits(2).says(error);
}

#[rstest]
#[case::by_its_container("own.yaml")]
#[case::by_its_cluster_operator("own.yaml --install operator.yaml")]
#[ignore = "run by `just test-long`"]
fn no_stand_in_answers_for_a_program_that_exits_at_once(#[case] install: &str) {
    let desk = Desk::new();
    let container = if install.contains("operator") { "renamed" } else { "cluster-baremetal-operator" };
    desk.write("own.yaml", deployment(container, "", "").replacen(container, "renamed", 1));
    desk.write(
        "operator.yaml",
        "{apiVersion: config.openshift.io/v1, kind: ClusterOperator, metadata: {name: baremetal}}",
    );
    script(&desk, "exit 1");
    let run = desk
        .run(&format!("run --id baremetal-lists-cluster-role --install {install} --program {container}=bin/program"));
    run.exits(3).says("keeps exiting");
}

#[test]
#[ignore = "run by `just test-long`"]
fn a_program_that_exits_while_a_case_passes_is_reported() {
    let desk = Desk::new();
    script(&desk, "until [ -e /signal/go ]; do sleep 0.1; done; echo panic: at the signal; exit 2");
    let mount = "volumeMounts: [{name: signal, mountPath: /signal}]";
    desk.write("own.yaml", deployment("own", mount, "{name: signal, configMap: {name: signal, optional: true}}"));
    let signal = "{apiVersion: v1, kind: ConfigMap, metadata: {name: signal, namespace: own}, data: {go: now}}";
    let restarts =
        "{object: pods -n own, becomes: {'.status.containerStatuses[0].restartCount': {at-least: 1}}, within: 1h}";
    desk.case("passes", &format!("steps: [{{apply: {signal}, expect: [{restarts}]}}]"));
    let run = desk.run("run cases --install own.yaml --program own=bin/program --time-scale 0.02").exits(0);
    assert!(run.says("the program of own exited").file("results.json").contains("panic: at the signal"));
}
