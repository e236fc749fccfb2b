//! The ways in which real BMCs stray from Redfish, each on a mock.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use operator_e2e::internal::basic_auth;
use parking_lot::Mutex;
use rstest::rstest;
use serde_json::json;

use crate::bmc::{PASSWORD, boot, cluster_with_hosts, connect_host, start};
use crate::support::binary::Desk;
use crate::support::sshd::Sshd;
use crate::support::until;

const SYSTEM: &str = "/redfish/v1/Systems/1";

#[derive(Clone, Copy, PartialEq)]
enum Quirk {
    /// It answers the first On after an Off with this status, and stays off.
    Busy(u16),
    /// It closes the connection on that request.
    HangsUp,
    /// It redirects each path to the same with a slash.
    WantsSlashes,
}

struct Mock {
    quirk: Quirk,
    /// Each power state so far.
    history: Vec<&'static str>,
    has_refused: bool,
}

impl Mock {
    /// The status and any headers, and the body.
    fn answer(&mut self, path: &str, body: &str) -> Option<(String, String)> {
        if self.quirk == Quirk::WantsSlashes && !path.ends_with('/') {
            return Some((format!("308 Moved\r\nLocation: {path}/"), String::new()));
        }
        let reply = match path.trim_end_matches('/') {
            "/redfish/v1/Systems" => json!({"Members": [{"@odata.id": SYSTEM}]}),
            SYSTEM => json!({"PowerState": self.history.last()}),
            "/redfish/v1/Systems/1/Actions/ComputerSystem.Reset" => {
                let wanted = if body.contains("ForceOff") { "Off" } else { "On" };
                match self.quirk {
                    _ if wanted == "Off" || std::mem::replace(&mut self.has_refused, true) => {}
                    Quirk::Busy(status) => return Some((format!("{status} Busy"), String::new())),
                    Quirk::HangsUp => return None,
                    Quirk::WantsSlashes => {}
                }
                self.history.push(wanted);
                json!({})
            }
            _ => return Some(("404 Not Found".into(), String::new())),
        };
        Some(("200 OK".into(), reply.to_string()))
    }

    fn serve(&mut self, mut client: &TcpStream) {
        let mut reader = BufReader::new(client);
        let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let header = |name: &str| {
            head.iter().filter_map(|line| line.split_once(": ")).find(|(key, _)| key.eq_ignore_ascii_case(name))
        };
        let mut body = String::new();
        reader
            .take(header("Content-Length").map_or(0, |(_, length)| length.parse().unwrap()))
            .read_to_string(&mut body)
            .unwrap();
        let answer = match header("Authorization") {
            Some((_, given)) if given == basic_auth(&format!("admin:{PASSWORD}")) => {
                self.answer(head[0].split(' ').nth(1).unwrap(), &body)
            }
            _ => Some(("401 Unauthorized".into(), String::new())),
        };
        if let Some((status, body)) = answer {
            write!(client, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
                .ok();
        }
    }
}

/// Returns its address, with no path.
fn mock(quirk: Quirk) -> (String, Arc<Mutex<Mock>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("redfish+http://{}", listener.local_addr().unwrap());
    let mock = Arc::new(Mutex::new(Mock { quirk, history: vec!["On"], has_refused: false }));
    let served = mock.clone();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            served.lock().serve(&client);
        }
    });
    (address, mock)
}

#[rstest]
#[case::ilo(Quirk::Busy(400), SYSTEM)]
#[case::conflict(Quirk::Busy(409), SYSTEM)]
#[case::unavailable(Quirk::Busy(503), "/redfish/v1/")]
#[case::takes_it_and_does_nothing(Quirk::Busy(200), SYSTEM)]
#[case::says_nothing(Quirk::HangsUp, SYSTEM)]
#[case::ilo_4(Quirk::WantsSlashes, "")]
#[ignore = "run by `just test-long`"]
fn a_host_is_power_cycled(#[case] quirk: Quirk, #[case] path: &str) {
    let cluster = cluster_with_hosts();
    let desk = Desk::new();
    let sshd = Sshd::for_lab(&cluster, &desk);
    let (address, bmc) = mock(quirk);
    connect_host(&cluster, "worker-0", &format!("{address}{path}"));
    let mut started = start(&desk, &sshd, "reboot: {object: node/worker-0, via: bmc}", "is: present");
    until("the power to be back", || {
        assert!(!started.has_exited(), "{}", started.text());
        (bmc.lock().history == ["On", "Off", "On"]).then_some(())
    });
    boot(&cluster, "worker-0");
    started.finish().exits(0);
}

#[test]
fn doctor_asks_each_bmc_and_a_host_without_one_skips_the_case() {
    let cluster = cluster_with_hosts();
    let desk = Desk::new();
    let sshd = Sshd::for_lab(&cluster, &desk);
    start(&desk, &sshd, "power-off: node/worker-1", "is: present").finish().judged(
        "power",
        "skipped",
        "worker-1 -n openshift-machine-api has none",
    );

    connect_host(&cluster, "worker-0", &mock(Quirk::WantsSlashes).0);
    desk.case("power", "steps: [{reboot: {object: nodes, via: annotation}, expect: [{object: nodes, is: present}]}]");
    let doctor =
        |options: &str| desk.run(&format!("doctor cases --allow reboot --ssh {} {options}", sshd.destination()));
    doctor("").exits(0).says("bmc: worker-0 is On").says("bmc: worker-1 has none");
    // Each of the two nodes has 30 minutes.
    doctor("--deadline 1h").exits(3).says("FAIL: deadline: power may take 1h20m,");
    cluster.patch("secret/worker-0-bmc-secret -n openshift-machine-api", "{stringData: {password: another-one}}");
    doctor("").exits(3).says("FAIL: bmc: worker-0").says("refused the credentials");
}
