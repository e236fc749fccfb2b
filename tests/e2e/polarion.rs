//! `polarion upload`, against a local server that answers as the importer's public clients describe.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use rstest::rstest;

use crate::reports::{TIMELINE, rebuilt};
use crate::support::binary::Desk;

const ACCEPTED: &str = r#"{"files": {"FILE": {"job-ids": [123]}}}"#;
const CLEAN_LOG: &str = "INFO done\n{\n  \"testrun-url\" : \"https://polarion.example.com/run/1\"\n}";

/// The job is `running` when first asked, and its log is not there yet.
fn importer(reply: &'static str, status: &'static str, log: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/polarion/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut asked = std::collections::HashSet::new();
        for mut client in listener.incoming().flatten() {
            let mut reader = BufReader::new(&client);
            let head: Vec<_> =
                reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let header = |name: &str| {
                head.iter()
                    .find_map(|line| line.split_once(": ").filter(|(key, _)| key.eq_ignore_ascii_case(name)))
                    .map(|(_, value)| value)
            };
            let mut body = String::new();
            reader
                .take(header("content-length").map_or(0, |length| length.parse().unwrap()))
                .read_to_string(&mut body)
                .unwrap();
            let request = head[0].replace("/polarion/import/", "").replace("testcase", "xunit");
            let is_first = asked.insert(head[0].clone());
            let (code, text) = match request.trim_end_matches(" HTTP/1.1") {
                _ if header("authorization") != Some("Basic cWU6cGxhbnRlZC1wYXNz") => (401, String::new()),
                "POST xunit" => (
                    200,
                    reply.replace(
                        "FILE",
                        body.split_once("name=\"file\"; filename=\"").unwrap().1.split('"').next().unwrap(),
                    ),
                ),
                "GET xunit-queue?jobtype=completed&jobIds=123" => (
                    200,
                    format!(
                        r#"{{"jobs": [{{"id": 123, "status": "{}"}}]}}"#,
                        if is_first { "RUNNING" } else { status }
                    ),
                ),
                "GET xunit-log?jobId=123&download" if !is_first => (200, log.to_owned()),
                _ => (404, String::new()),
            };
            write!(client, "HTTP/1.1 {code} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{text}", text.len())
                .unwrap();
        }
    });
    url
}

pub fn accepting_importer() -> String {
    importer(ACCEPTED, "SUCCESS", CLEAN_LOG)
}

pub fn desk(password: &str) -> Desk {
    let desk = Desk::new().with("POLARION_USERNAME", "qe").with("POLARION_PASSWORD", password);
    rebuilt(&desk, "stand-ins", TIMELINE);
    rebuilt(&desk, "night", &TIMELINE.replace("\"stand_ins\":true", "\"stand_ins\":false"));
    desk
}

#[rstest]
#[case::imported(ACCEPTED, "SUCCESS", CLEAN_LOG, 0, "https://polarion.example.com/run/1")]
#[case::unmatched(
    ACCEPTED,
    "SUCCESS",
    "WARN Unable to find work item for 'OCP-38155'.",
    1,
    "not matched: WARN Unable to find work item for 'OCP-38155'"
)]
#[case::job_failed(ACCEPTED, "FAILED", "", 3, "ended as \"failed\"")]
#[case::job_hangs(ACCEPTED, "READY", "", 3, "timed out")]
#[case::no_log(ACCEPTED, "SUCCESS", "", 3, "the log of job 123")]
#[case::html("<html>Welcome</html>", "SUCCESS", CLEAN_LOG, 3, "not JSON")]
#[case::refused(r#"{"files": {"FILE": {"error-message": "no project"}}}"#, "SUCCESS", CLEAN_LOG, 3, "no project")]
#[case::job_zero(r#"{"files": {"FILE": {"job-ids": [0]}}}"#, "SUCCESS", CLEAN_LOG, 3, "started no job")]
fn an_upload_follows_its_job(
    #[case] reply: &'static str,
    #[case] status: &'static str,
    #[case] log: &'static str,
    #[case] code: i32,
    #[case] message: &str,
) {
    let timeout = if code == 3 { "1s" } else { "2m" };
    desk("planted-pass")
        .run(&format!("polarion upload night --timeout {timeout} --url {}", importer(reply, status, log)))
        .exits(code)
        .says(message);
}

#[test]
fn stand_in_results_and_wrong_credentials_are_refused_and_test_cases_are_sent() {
    let url = accepting_importer();
    let desk = desk("planted-pass");
    desk.run(&format!("polarion upload stand-ins --url {url}")).exits(2).says("stand-in operators");
    desk.run(&format!("polarion upload night/junit_operator-e2e.xml --url {url}"))
        .exits(2)
        .says("neither polarion.xml");
    self::desk("wrong").run(&format!("polarion upload night --url {url}")).exits(3).says("refused the credentials");
    desk.write("cases.xml", desk.run("polarion export --project DEMO").exits(0).text);
    desk.run(&format!("polarion upload cases.xml --url {url}")).exits(0);
}
