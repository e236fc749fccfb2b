//! The sandbox's processes and programs.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;

use operator_e2e::internal::{Releases, from_releases, sha256};

use crate::support::binary::{BINARY, Desk};
use crate::support::until;

#[test]
fn a_killed_sandbox_leaves_no_process_and_no_folder() {
    let desk = Desk::new();
    let mut started = desk.start("sandbox --release 4.18");
    started.await_text("Ctrl-C");
    let kubeconfig = started.text().lines().next().unwrap().to_owned();
    desk.run(&format!("audit --kubeconfig {kubeconfig}")).exits(0).says("5 operators");
    let folder = Path::new(&kubeconfig).parent().unwrap();
    let is_inside = |process: &std::fs::DirEntry| {
        std::fs::read_link(process.path().join("cwd"))
            .is_ok_and(|cwd| cwd.to_string_lossy().starts_with(&*folder.to_string_lossy()))
    };
    let processes = || std::fs::read_dir("/proc").unwrap().flatten().filter(is_inside).count();
    assert!(processes() >= 3);
    started.kill();
    until("the sandbox to go", || (processes() == 0 && !folder.exists()).then_some(()));
}

#[test]
fn a_terminal_gets_live_progress() {
    let desk = Desk::new().with("TERM", "xterm");
    let command = format!("stty cols 120 rows 40; {BINARY} run --id delete-provisioning-cr");
    let run =
        desk.spawn(desk.command("script").args(["--quiet", "--return", "--command", &command, "/dev/null"])).finish();
    run.exits(0)
        .says("delete-provisioning-cr: Delete the Provisioning CR")
        .says("\u{1b}[2K")
        .says("PASS: delete-provisioning-cr");
}

/// Serves `files` on loopback by the last part of their path.
fn serve(files: HashMap<String, Vec<u8>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let body = &files[head[0].split(' ').nth(1).unwrap().rsplit('/').next().unwrap()];
            client
                .write_all(
                    &[
                        format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len())
                            .as_bytes(),
                        body,
                    ]
                    .concat(),
                )
                .unwrap();
        }
    });
    url
}

#[rstest::rstest]
fn downloads_are_checked_against_their_checksums(#[values("", "kube-apiserver", "etcd")] tampered: &str) {
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for name in ["etcdctl", "etcd"] {
        let mut header = tar::Header::new_gnu();
        header.set_size(name.len() as u64);
        archive.append_data(&mut header, format!("etcd-v3.5.16/{name}"), name.as_bytes()).unwrap();
    }
    let archive = archive.into_inner().unwrap().finish().unwrap();
    let mut files = HashMap::new();
    let mut sums = String::new();
    let checksum = |name: &str, content: &[u8]| sha256(if name == tampered { b"other" } else { content });
    for name in ["amd64", "arm64"].map(|architecture| format!("etcd-v3.5.16-linux-{architecture}.tar.gz")) {
        sums += &format!("{}  {name}\n", checksum("etcd", &archive));
        files.insert(name, archive.clone());
    }
    for name in ["kube-apiserver", "kube-controller-manager"] {
        files.extend([
            (name.to_owned(), name.into()),
            (format!("{name}.sha256"), checksum(name, name.as_bytes()).into()),
        ]);
    }
    files.insert("SHA256SUMS".into(), sums.into());
    let url = serve(files);
    let desk = Desk::new();
    let outcome = from_releases(&Releases { kubernetes: url.clone(), etcd: url }, &desk.path(""));
    if tampered.is_empty() {
        outcome.unwrap();
        assert_eq!(std::fs::read(desk.path("etcd")).unwrap(), b"etcd");
    } else {
        assert!(
            outcome.unwrap_err().to_string().contains("does not match its published checksum")
                && !desk.path(tampered).exists()
        );
    }
}
