//! Real kind, with real kubelets. The image comes from `ci/kind/build-node-image.sh`.

use std::process::Command;

use operator_e2e::internal::{KIND_TIME_SCALE, KindOptions, SandboxOptions, name};

use crate::bmc::{Ipmi, connect_host};
use crate::programs::{widget_file, widget_operator};
use crate::support::binary::Desk;
use crate::support::cluster::TestCluster;
use crate::support::sshd::{Sshd, new_key};
use crate::support::{output_of, repository};

const IMAGE: &str = "operator-e2e-node";

fn clusters() -> String {
    output_of(Command::new("kind").args(["get", "clusters"]))
}

#[test]
#[ignore = "needs Docker; run by `just test-kind`"]
fn the_founding_cases_run_on_a_cluster_that_is_deleted_afterwards() {
    let desk = Desk::new();
    let before = clusters();
    let config = repository().join("ci/kind/cluster.yaml");
    desk.run(&format!("run --tag founding --kind --kind-image {IMAGE} --kind-config {}", config.display()))
        .exits(0)
        .says("6 passed, 0 failed in");
    assert_eq!((clusters(), desk.path(".kube").exists()), (before, false));
}

#[test]
#[ignore = "needs Docker; run by `just test-kind`"]
fn a_kept_cluster_is_reused() {
    let desk = Desk::new();
    let name = format!("operator-e2e-kept-{}", std::process::id());
    let _deletion = operator_e2e::internal::Tethered::afterwards(
        r#"kind delete cluster --name "$1" --kubeconfig "$2""#,
        &[name.as_ref(), desk.path("none").as_os_str()],
    )
    .unwrap();
    let one_node =
        std::fs::read_to_string(repository().join("ci/kind/cluster.yaml")).unwrap().replace("  - role: worker\n", "");
    let run = format!("run --id upgrade-transition-times --kind --kind-name {name}");
    desk.run(&format!(
        "{run} --kind-keep --kind-image {IMAGE} --kind-config {}",
        desk.write("kind.yaml", one_node).display()
    ))
    .exits(0);
    desk.run(&format!("{run} --bug stale-transition-time")).exits(1);
    assert!(clusters().contains(&name));
}

#[test]
#[ignore = "needs Docker; run by `just test-kind`"]
fn the_host_suite_runs_on_three_nodes() {
    let kind = KindOptions {
        image: Some(IMAGE.into()),
        config: Some(repository().join("ci/kind/cluster.yaml")),
        ..KindOptions::default()
    };
    let cluster = TestCluster::with(&SandboxOptions {
        kind: Some(kind),
        time_scale: KIND_TIME_SCALE,
        ..SandboxOptions::new(None, None).unwrap()
    });
    let desk = Desk::new();
    let sshd = Sshd::start("127.0.0.1");
    sshd.admit(&desk);
    sshd.write("kni/clusterconfigs/auth/kubeconfig", &std::fs::read_to_string(&cluster.kubeconfig).unwrap());
    // As in a real lab, the nodes know only the lab host's key.
    let key = new_key(&sshd.path("kni/.ssh/id_ed25519"), "");
    let mut bmcs = Vec::new();
    for node in cluster.list("nodes").iter().map(name) {
        output_of(Command::new("docker").args(["update", "--restart=on-failure", node]));
        output_of(Command::new("docker").args([
            "exec",
            "--user=core",
            node,
            "sh",
            "-c",
            "mkdir ~/.ssh && echo \"$0\" >~/.ssh/authorized_keys",
            &key,
        ]));
        let ipmi = Ipmi::start(&format!(
            "if [ \"$1\" = 0 ]; then docker kill {node}; else docker start {node}; fi >/dev/null 2>&1"
        ));
        connect_host(&cluster, node, &ipmi.address);
        bmcs.push(ipmi);
    }
    let touched = ["nodes", "bmh -A"];
    let boot_ids = || {
        cluster
            .list("nodes -l node-role.kubernetes.io/worker")
            .iter()
            .map(|node| node["status"]["nodeInfo"]["bootID"].to_string())
            .collect::<Vec<_>>()
    };
    let before = cluster.settings(&touched);
    let booted = boot_ids();
    desk.write("lab.yaml", format!("ssh: {}\nallow: [reboot]\ntime-scale: 0.2", sshd.destination()));
    desk.run("doctor --tag hosts --lab lab.yaml").exits(0).says("sudo works on all 3");
    desk.run("run --tag hosts --lab lab.yaml").exits(0).says("4 passed, 0 failed in");
    assert!(boot_ids().iter().all(|id| !booted.contains(id)));
    assert_eq!(bmcs.iter().map(Ipmi::history).collect::<Vec<_>>(), ["1", "101", "1"]);
    assert_eq!((cluster.settings(&touched), cluster.journal()), (before, vec![]));
}

#[test]
#[ignore = "needs Docker; run by `just test-kind`"]
fn an_installed_operator_runs_as_a_real_container() {
    // No image can be pulled, so this one is made of the two programs and their libraries.
    const MAKE_IMAGE: &str = r#"mkdir -p root/bin && cp "$1" root/widget-operator && cp /bin/sleep root/bin/
        cp --parents --dereference $(ldd "$1" /bin/sleep | grep -o '/[^ ]*\.so[^ ]*') root/
        tar -C root -c . | docker import - operator-e2e.invalid/widget-operator:test"#;
    let desk = Desk::new();
    output_of(desk.command("sh").args(["-ec", MAKE_IMAGE, "sh"]).arg(widget_operator()));
    let config = repository().join("ci/kind/cluster.yaml");
    let target = format!("--kind --kind-image {IMAGE} --kind-config {}", config.display());
    desk.run(&format!("run {} {target} --install {} --time-scale 0.2", widget_file("cases"), widget_file("manifests")))
        .says("This run used the real operator.")
        .judged("widget-restarts", "passed", "")
        .judged("widget-refused", "blocked", "at most five replicas");
}
