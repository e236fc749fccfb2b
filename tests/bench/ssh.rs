//! The tunnel against OpenSSH's `ssh -L`: the same client, server and sshd, in turns.

use std::time::Duration;

use operator_e2e::internal::{Access, Api, Call, DEFAULT_KUBECONFIG, Destination, LabFile, Tethered};
use serde_json::json;

use crate::support::binary::Desk;
use crate::support::cluster::TestCluster;
use crate::support::sshd::Sshd;
use crate::support::{free_port, until};
use crate::{median, row, shown, timed};

pub fn tunnel() {
    let cluster = TestCluster::bare();
    let desk = Desk::new();
    let port = free_port();
    let sshd = Sshd::for_lab(&cluster, &desk);
    for index in 0..20 {
        cluster.call(Call::post(
            "/api/v1/namespaces/default/configmaps",
            &json!({"metadata": {"name": format!("big-{index}")}, "data": {"v": "x".repeat(1_000_000)}}),
        ));
    }
    let identity = desk.path(".ssh/id_ed25519");
    let known_hosts = desk.path(".ssh/known_hosts");
    let arguments = format!(
        "-F none -N -i {} -o UserKnownHostsFile={} -p {} -L {port}:api.sandbox.invalid:{} kni@127.0.0.1",
        identity.display(),
        known_hosts.display(),
        sshd.port,
        cluster.port()
    );
    let _openssh =
        Tethered::spawn("ssh".as_ref(), &arguments.split(' ').collect::<Vec<_>>(), &desk.path(""), "ssh.log").unwrap();
    until("ssh -L", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
    let forwarded = desk
        .write("forwarded", cluster.kubeconfig_for(&format!("https://127.0.0.1:{port}")).to_string())
        .display()
        .to_string();
    let ssh = Some(Destination {
        identity: Some(identity),
        known_hosts: Some(known_hosts),
        ..sshd.destination().parse().unwrap()
    });
    let labs = [
        LabFile { ssh, kubeconfig: DEFAULT_KUBECONFIG.into(), ..LabFile::default() },
        LabFile { kubeconfig: forwarded, ..LabFile::default() },
    ];
    let apis = labs.map(|lab| {
        cluster.runtime.block_on(async {
            let access = Access::open(&lab).await.unwrap();
            Api::new(access.config, access.host, Duration::ZERO).await.unwrap()
        })
    });
    for (measure, path, rounds) in [
        ("API round trip over SSH", "/api/v1/namespaces/default", 2000),
        ("Reading 20 MB over SSH", "/api/v1/namespaces/default/configmaps?resourceVersion=0", 31),
    ] {
        let turns: Vec<_> = (0..rounds)
            .map(|_| apis.each_ref().map(|api| timed(|| cluster.runtime.block_on(api.bytes(Call::get(path))).unwrap())))
            .collect();
        let [ours, openssh] = [0, 1].map(|side| median(turns.iter().map(|turn| turn[side]).collect()));
        row(
            measure,
            &shown(ours),
            &format!("`ssh -L` {}", shown(openssh)),
            &format!("{:.2}x faster", openssh.div_duration_f64(ours)),
            "no slower",
            ours <= openssh,
        );
    }
}
