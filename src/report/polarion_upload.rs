//! Sends a file to the importer, and follows its job to the end.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use quick_xml::events::Event;
use serde_json::Value;
use ureq::Agent;

use super::polarion::STAND_INS;
use crate::text::{clip, random_token, span};

/// Polarion's importer, and how to log in to it.
pub struct Importer {
    pub agent: Agent,
    /// It ends in `/polarion`.
    pub url: String,
    pub authorization: String,
    pub timeout: Duration,
}

/// What an import job has reported.
pub struct Imported {
    /// The log's lines on cases that the server found no work item for. The job succeeds all the same.
    pub unmatched: Vec<String>,
    pub test_run: Option<String>,
}

/// Which importer takes `xml`. Results from stand-ins are refused.
pub fn kind_of(xml: &str) -> Result<&'static str> {
    let mut reader = quick_xml::Reader::from_str(xml);
    let mut kind = None;
    let mut cases = 0;
    loop {
        let element = match reader.read_event().context("it is not XML")? {
            Event::Start(element) | Event::Empty(element) => element,
            Event::Eof => break,
            _ => continue,
        };
        let name = element.try_get_attribute("name")?.map(|name| name.value.into_owned()).unwrap_or_default();
        match element.name().as_ref() {
            "testcases" => kind = Some("testcase"),
            "property" if name == "polarion-project-id" => kind = Some("xunit"),
            "property" if name == STAND_INS => {
                bail!("these results come from stand-in operators, and say nothing about OpenShift")
            }
            "testcase" => cases += 1,
            _ => {}
        }
    }
    let kind = kind.context("it is neither polarion.xml nor the output of `polarion export`")?;
    ensure!(cases > 0, "it holds no case with a Polarion id");
    Ok(kind)
}

impl Importer {
    /// Sends a file, and follows its job to the end.
    pub fn upload(&self, kind: &str, xml: &str) -> Result<Imported> {
        let boundary = random_token();
        let file = format!("{kind}.xml");
        let body = format!(
            "--{boundary}\r\nContent-Disposition: form-data; name=\"file\"; filename=\"{file}\"\r\nContent-Type: application/xml\r\n\r\n{xml}\r\n--{boundary}--\r\n"
        );
        let request =
            self.agent.post(format!("{}/import/{kind}", self.url)).header("Authorization", &self.authorization);
        let reply = json(&text(request.content_type(format!("multipart/form-data; boundary={boundary}")).send(body))?)?;
        let entry = &reply["files"][&file];
        ensure!(entry["error-message"].is_null(), "the importer refused the file: {}", entry["error-message"]);
        let jobs: Vec<_> =
            entry["job-ids"].as_array().into_iter().flatten().filter_map(Value::as_u64).filter(|id| *id != 0).collect();
        ensure!(!jobs.is_empty(), "the importer started no job: {}", clip(&reply.to_string(), 500));
        let mut imported = Imported { unmatched: Vec::new(), test_run: None };
        for job in jobs {
            let status = self.poll(&format!("the import job {job} to end"), || {
                let queue = json(&self.get(&format!("{kind}-queue?jobtype=completed&jobIds={job}"))?)?;
                let entry = queue["jobs"].as_array().into_iter().flatten().find(|entry| entry["id"] == job);
                Ok(entry
                    .and_then(|entry| entry["status"].as_str())
                    .map(str::to_lowercase)
                    .filter(|status| status != "ready" && status != "running"))
            })?;
            let log_path = format!("{kind}-log?jobId={job}&download");
            ensure!(
                status == "success",
                "the import job {job} ended as {status:?}; see {}/import/{log_path}",
                self.url
            );
            let log = self.poll(&format!("the log of job {job}, which alone tells of unmatched cases"), || {
                self.get(&log_path)
                    .map(|log| Some(log).filter(|log| !log.trim().is_empty() && !log.trim_start().starts_with('<')))
            })?;
            let is_unmatched = |line: &&str| {
                line.contains("Unable to find work item for") || line.contains("Unable to find *unique* work item")
            };
            imported.unmatched.extend(log.lines().filter(is_unmatched).map(str::to_owned));
            imported.test_run =
                log.split_once("\"testrun-url\"").and_then(|(_, rest)| rest.split('"').nth(1)).map(str::to_owned);
        }
        Ok(imported)
    }

    fn get(&self, path: &str) -> Result<String> {
        text(
            self.agent
                .get(format!("{}/import/{path}", self.url))
                .header("Authorization", &self.authorization)
                .header("Accept", "application/json")
                .call(),
        )
    }

    /// An error is retried too: the job runs on whether or not one request gets through.
    fn poll<T>(&self, awaited: &str, ask: impl Fn() -> Result<Option<T>>) -> Result<T> {
        let start = Instant::now();
        let mut pause = Duration::from_millis(100);
        loop {
            match ask() {
                Ok(Some(answer)) => return Ok(answer),
                outcome if start.elapsed() >= self.timeout => {
                    bail!(
                        "timed out after {} waiting for {awaited}{}",
                        span(self.timeout),
                        outcome.err().map(|error| format!(": {error:#}")).unwrap_or_default()
                    )
                }
                _ => std::thread::sleep(pause),
            }
            pause = (pause * 2).min(Duration::from_secs(10));
        }
    }
}

fn text(response: Result<http::Response<ureq::Body>, ureq::Error>) -> Result<String> {
    let mut response = response.context("cannot reach Polarion")?;
    ensure!(
        !matches!(response.status().as_u16(), 401 | 403),
        "Polarion refused the credentials ({})",
        response.status()
    );
    ensure!(response.status().is_success(), "Polarion answered {}", response.status());
    Ok(response.body_mut().read_to_string()?)
}

fn json(text: &str) -> Result<Value> {
    serde_json::from_str(text).ok().context("the reply is not JSON, so nothing is known to be imported; a server without Red Hat's importer, or a login page, answers with HTML")
}
