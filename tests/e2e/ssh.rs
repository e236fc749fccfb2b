//! Labs behind a real sshd.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use operator_e2e::internal::{Access, Destination, LabFile, Tethered};
use serde_json::json;

use crate::support::binary::{BINARY, Desk};
use crate::support::cluster::TestCluster;
use crate::support::sshd::{PASSWORD, Sshd, new_key};
use crate::support::{output_of, until};
use crate::undo::{CHANGES_THEN_WAITS, OWNED, stocked_cluster};

const LOOKS: &str = "steps: [{expect: [{object: namespace/default, is: present}]}]";

/// Listens on `address`, and joins each client to the stream that `connect` makes for it.
fn forward(address: &str, connect: impl Fn(&mut TcpStream) -> TcpStream + Send + 'static) -> u16 {
    let listener = TcpListener::bind((address, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let server = connect(&mut client);
            for (mut from, mut to) in [(&client, &server), (&server, &client)]
                .map(|(from, to)| (from.try_clone().unwrap(), to.try_clone().unwrap()))
            {
                to.set_nodelay(true).ok();
                std::thread::spawn(move || {
                    std::io::copy(&mut from, &mut to).and(to.shutdown(std::net::Shutdown::Both))
                });
            }
        }
    });
    port
}

/// An HTTP proxy that takes every CONNECT to the API server, if it has the password.
pub fn proxy_to(port: u16) -> String {
    let proxy = forward("127.0.0.1", move |client| {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            let mut byte = [0];
            client.read_exact(&mut byte).unwrap();
            head.push(byte[0]);
        }
        assert!(String::from_utf8_lossy(&head).contains("Basic dXNlcjpwcm94eS1wYXNz"));
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        TcpStream::connect(("127.0.0.1", port)).unwrap()
    });
    format!("http://user:proxy-pass@127.0.0.1:{proxy}")
}

fn founding_cases(target: &str) -> String {
    let image = operator_e2e::internal::SandboxOptions::new(None, None).unwrap().upgrade_image();
    format!("run --tag founding --time-scale 0.05 --allow upgrade --upgrade-to {image} {target}")
}

#[test]
#[ignore = "run by `just test-long`"]
fn the_founding_cases_run_with_nothing_but_the_destination() {
    let cluster = TestCluster::sandbox();
    let desk = Desk::new();
    let sshd = Sshd::for_lab(&cluster, &desk);
    desk.run(&founding_cases(&format!("--ssh {}", sshd.destination())))
        .exits(0)
        .says("6 passed, 0 failed in")
        .says("-> https://api.sandbox.invalid:");
    assert_eq!(sshd.read("log").matches("Accepted publickey").count(), 1, "one connection carries everything");
}

#[test]
#[ignore = "run by `just test-long`"]
fn the_founding_cases_run_behind_a_jump_host_over_ipv6() {
    let cluster = TestCluster::sandbox();
    let desk = Desk::new();
    let bastion = Sshd::start("192.0.2.1");
    let lab_host = Sshd::start("::1");
    let api = cluster.port();
    lab_host.serve(&cluster, forward("::1", move |_| TcpStream::connect(("127.0.0.1", api)).unwrap()));
    for sshd in [&bastion, &lab_host] {
        sshd.admit(&desk);
    }
    let hosts = format!(
        "Host lab7\n HostName inner.sandbox.invalid\n Port {}\n ProxyJump gate\nHost gate\n HostName ::1\n Port {}\nHost *\n User kni\n",
        lab_host.port, bastion.port
    );
    desk.write(".ssh/config", hosts);
    output_of(Command::new("ssh-keygen").args(["-H", "-f"]).arg(desk.path(".ssh/known_hosts")));
    desk.run(&founding_cases("--ssh lab7"))
        .exits(0)
        .says("6 passed, 0 failed in")
        .says(&format!("route: ssh kni@[::1]:{} -> ssh kni@inner.sandbox.invalid", bastion.port));
}

#[test]
fn each_way_to_log_in_works_and_each_refusal_names_its_fix() {
    let cluster = TestCluster::bare();
    let desk = Desk::new();
    let sshd = Sshd::for_lab(&cluster, &desk);
    let known = sshd.known_hosts_line("127.0.0.1");
    let login = format!("--ssh {}", sshd.destination());
    let run = |desk: &Desk, known_hosts: &str, target: &str| {
        desk.case("looks", LOOKS);
        desk.write(".ssh/known_hosts", known_hosts);
        desk.run(&format!("run cases {target}"))
    };
    let fingerprint = output_of(Command::new("ssh-keygen").arg("-lf").arg(sshd.path("host_key.pub")))
        .split(' ')
        .nth(1)
        .unwrap()
        .to_owned();
    let other_key = format!("[127.0.0.1]:{} {}", sshd.port, new_key(&desk.path("other"), ""));
    let unknown = run(&desk, "", &login).exits(3).says("is unknown").says(&fingerprint);
    let fix = unknown.text.lines().find(|line| line.trim_start().starts_with("echo ")).unwrap();
    output_of(desk.command("sh").args(["-c", fix]));
    desk.run(&format!("doctor cases {login}")).exits(0).says("ok:   route: ssh kni@");
    run(&desk, &other_key, &login).exits(3).says("has changed").says(&fingerprint).says("ssh-keygen -R");
    run(&desk, &format!("{known}@revoked * {}", sshd.read("host_key.pub")), &login)
        .exits(3)
        .says("is revoked")
        .says(&fingerprint);
    run(&desk, &known, &login.replace("kni@", "nobody@"))
        .exits(3)
        .says("refused the user `nobody`")
        .says("ssh-copy-id");
    run(&desk, &known, &format!("{login} --remote-kubeconfig ~/missing"))
        .exits(3)
        .says("No such file")
        .says("--remote-kubeconfig");
    run(&desk, &known, &format!("{login} --remote-kubeconfig '~/cluster*/auth/kubeconfig'")).exits(0);
    run(&desk, &known, "--ssh kni@127.0.0.1:1").exits(3).says("cannot connect to 127.0.0.1 on port 1");

    run(&Desk::new().with("E2E_SSH_PASSWORD", PASSWORD), &known, &login).exits(0);

    let mut locked = Desk::new();
    sshd.authorize("kni", &new_key(&locked.path("keys/lab"), "a passphrase"));
    locked.write("keys/known", &known);
    locked.write(
        "lab.yaml",
        format!(
            "\u{feff}ssh: {{host: 127.0.0.1, port: {}, user: kni, identity: keys/lab, known-hosts: keys/known}}\r\n",
            sshd.port
        ),
    );
    run(&locked, "", "--lab lab.yaml").exits(3).says("E2E_SSH_PASSPHRASE");
    locked.environment.extend([("E2E_SSH_PASSPHRASE", "a passphrase".into()), ("E2E_LAB", "lab.yaml".into())]);
    run(&locked, "", "").exits(0);

    let socket = desk.path("agent");
    let _agent = Tethered::spawn(
        "ssh-agent".as_ref(),
        &["-D".as_ref(), "-a".as_ref(), socket.as_os_str()],
        &desk.path(""),
        "agent.log",
    )
    .unwrap();
    until("the agent", || socket.exists().then_some(()));
    output_of(desk.command("ssh-add").env("SSH_AUTH_SOCK", &socket).args(["other", ".ssh/id_ed25519"]));
    run(&Desk::new().with("SSH_AUTH_SOCK", socket.to_str().unwrap()), &known, &login).exits(0);

    let hop = format!(
        "ssh -F none -i .ssh/id_ed25519 -i {} -o UserKnownHostsFile={} -p {} -W %h:%p kni@127.0.0.1",
        desk.path(".ssh/id_ed25519").display(),
        desk.path(".ssh/known_hosts").display(),
        sshd.port
    );
    desk.write(
        ".ssh/config",
        format!("Host via-command\n HostName 127.0.0.1\n Port {}\n ProxyCommand {hop}\n", sshd.port),
    );
    run(&desk, &known, "--ssh kni@via-command").exits(0).says("route: ProxyCommand");
}

#[test]
fn kubeconfigs_with_a_proxy_work_and_those_that_would_act_here_do_not() {
    let cluster = TestCluster::bare();
    let desk = Desk::new().with("NO_PROXY", "invalid,");
    let sshd = Sshd::for_lab(&cluster, &desk);
    desk.case("looks", LOOKS);
    let fetched = |config: &serde_json::Value| {
        sshd.write("kni/clusterconfigs/auth/kubeconfig", &config.to_string());
        desk.run(&format!("run cases --ssh {}", sshd.destination()))
    };
    // Nothing listens on that port, so only the proxy leads to the API.
    let mut proxied = cluster.kubeconfig_for("https://api.sandbox.invalid:1");
    fetched(&proxied).exits(3).says("cannot reach api.sandbox.invalid on port 1");
    proxied["clusters"][0]["cluster"]["proxy-url"] = proxy_to(cluster.port()).into();
    desk.write("proxied", proxied.to_string());
    for run in [desk.run("run cases --kubeconfig proxied"), fetched(&proxied)] {
        assert!(!run.exits(0).says("[redacted]@127.0.0.1").all_output().contains("proxy-pass"));
    }

    fetched(&cluster.kubeconfig_for(&format!("https://inner.sandbox.invalid:{}", cluster.port())))
        .exits(3)
        .says("certificate");
    proxied["users"][0]["user"] = json!({"exec": {"command": "touch", "args": [desk.path("ran")]}});
    fetched(&proxied).exits(3).says("may not run a program");
    assert!(!desk.path("ran").exists());

    desk.write("lab.yaml", format!("kubeconfig: {}\ncluster-id: another\n", cluster.kubeconfig.display()));
    desk.run("run cases --lab lab.yaml").exits(3).says("cluster's id");
}

#[test]
fn the_tunnel_is_closed_to_other_users_and_to_other_destinations() {
    let cluster = TestCluster::bare();
    let desk = Desk::new();
    let sshd = Sshd::for_lab(&cluster, &desk);
    let ssh = Destination {
        identity: Some(desk.path(".ssh/id_ed25519")),
        known_hosts: Some(desk.path(".ssh/known_hosts")),
        ..sshd.destination().parse().unwrap()
    };
    let lab =
        LabFile { ssh: Some(ssh), kubeconfig: operator_e2e::internal::DEFAULT_KUBECONFIG.into(), ..LabFile::default() };
    let access = cluster.runtime.block_on(Access::open(&lab)).unwrap();
    let url = access.host().unwrap().tunnel.url();
    let (credentials, address) = url.trim_start_matches("http://").split_once('@').unwrap();
    let ask = |target: &str, credentials: &str| {
        let mut stream = TcpStream::connect(address).unwrap();
        let mut status = [0; 12];
        write!(
            stream,
            "CONNECT {target} HTTP/1.1\r\nProxy-Authorization: {}\r\n\r\n",
            operator_e2e::internal::basic_auth(credentials)
        )
        .unwrap();
        stream.read_exact(&mut status).map(|()| String::from_utf8_lossy(&status[9..]).into_owned()).unwrap()
    };
    let api = format!("api.sandbox.invalid:{}", cluster.port());
    assert_eq!(
        [ask(&api, "e2e:guess"), ask(&format!("127.0.0.1:{}", sshd.port), credentials), ask(&api, credentials)],
        ["407", "403", "200"]
    );
}

#[test]
fn sshd_killed_mid_case_costs_nothing_if_it_returns() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    let mut sshd = Sshd::for_lab(&cluster, &desk);
    let before = cluster.settings(&OWNED);
    desk.case("changes", CHANGES_THEN_WAITS);
    desk.case("command", "steps: [{run: {command: 'touch started; sleep 60', exit: 0}}]");
    let mut started = desk.start(&format!("run cases --ssh {}", sshd.destination()));
    started.await_text("Wait for the test");
    until("the command", || sshd.path("kni/started").exists().then_some(()));
    sshd.kill();
    started.await_text("BLOCKED: command");
    cluster.patch("cm/signal", "{data: {v: go}}");
    sshd.revive();
    started.finish().exits(3).judged("changes", "passed", "").judged("command", "blocked", "without an exit status");
    assert_eq!(cluster.settings(&OWNED), before);

    desk.case("looks", "steps: [{step: Look, expect: [{object: cm/signal, stays: present, for: 3s}]}]");
    let mut started = desk.start(&format!("run cases --id looks --outage-wait 1s --ssh {}", sshd.destination()));
    started.await_text("looks: Look");
    sshd.kill();
    started.finish().exits(3).judged("looks", "blocked", "that sshd ");
}

#[test]
fn commands_run_on_the_lab_host_and_on_nodes() {
    let cluster = TestCluster::bare();
    let desk = Desk::new().with("E2E_LEASE_SECONDS", "1");
    let sshd = Sshd::for_lab(&cluster, &desk);
    let node = Sshd::start("192.0.2.1");
    cluster.create("{apiVersion: v1, kind: Node, metadata: {name: w0}, status: {addresses: [{type: InternalIP, address: 127.0.0.1}]}}");
    cluster.config_map("odd", r#"{v: "a'; touch injected; $(touch injected)"}"#);
    cluster.create("{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: planted-value}}");
    node.authorize("core", &new_key(&sshd.path("kni/.ssh/id_ed25519"), ""));
    desk.write("lab.yaml", format!("ssh: {}\nnodes: {{port: {}}}", sshd.destination(), node.port));
    desk.case("host", r#"steps:
  - save: {odd: {object: cm/odd, field: .data.v}, key: {object: secret/s, field: .data.key}}
    run: {command: 'echo "${odd}"; echo "$key" >&2; ps -eo args >processes; exit 7', exit: 7, output: {matches: '^a.; touch injected'}}
  - run: {command: 'head -c 3000000 /dev/zero | tr "\0" x; echo end', output: {matches: 'xend$'}}"#);
    desk.case("node", "steps: [{pick: {n: nodes}, run: {on: 'node/${n}', command: 'touch ${n}; whoami; pwd', undo: 'mv ${n} undone', output: {matches: /core$}}}]");
    desk.case("wrong", "steps: [{run: {command: echo other, output: expected}}]");
    desk.case("slow", "steps: [{run: {command: 'echo $$ >pid; sleep 600', timeout: 2s, exit: 0}}]");
    let run = desk
        .run("run cases --lab lab.yaml")
        .judged("host", "passed", "")
        .judged("node", "passed", "")
        .judged("wrong", "failed", "printed \"other\"")
        .judged("slow", "blocked", "was stopped");
    assert!(!sshd.path("kni/injected").exists() && node.path("core/undone").exists() && !node.path("core/w0").exists());
    assert!(
        !(run.all_output() + &sshd.read("kni/processes")).contains("cGxhbnRlZC12YWx1ZQ"),
        "a secret is in no output and on no command line"
    );
    until("the slow command to be stopped", || {
        std::fs::read(format!("/proc/{}/cmdline", sshd.read("kni/pid").trim()))
            .unwrap_or_default()
            .is_empty()
            .then_some(())
    });

    // A node with another key than the one pinned, and then one that takes only this machine's key.
    let reinstalled = Sshd::start("192.0.2.1");
    reinstalled.authorize("core", &std::fs::read_to_string(desk.path(".ssh/id_ed25519.pub")).unwrap());
    desk.write("lab.yaml", format!("ssh: {}\nnodes: {{port: {}}}", sshd.destination(), reinstalled.port));
    desk.run("run cases --id node --lab lab.yaml").exits(3).says("has changed since it was pinned");
    std::fs::remove_dir_all(sshd.path("kni/.operator-e2e")).unwrap();
    desk.spawn(desk.command(BINARY).args(["run", "cases", "--id", "node", "--lab", "lab.yaml"])).finish().exits(0);
    assert!(reinstalled.path("core/undone").exists() && desk.path(".local/state/operator-e2e").exists());
}
