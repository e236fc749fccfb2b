//! One system of a Redfish BMC, with the ways in which real ones stray from the standard.

use anyhow::{Context, Result, bail, ensure};
use http::StatusCode;
use serde_json::{Value, json};
use ureq::Agent;

const SYSTEMS: &str = "/redfish/v1/Systems";
const MOST_REDIRECTS: usize = 3;

/// Trying again would only lock the account.
#[derive(Debug, thiserror::Error)]
#[error("it refused the credentials; check the host's Secret, or `bmc` in the lab file")]
pub struct BadCredentials;

/// The way to a BMC. Its calls block.
pub struct Redfish {
    pub agent: Agent,
    /// The scheme, host and port. The credentials go nowhere else.
    pub origin: String,
    /// The path that the host's address has, which may be none.
    pub path: String,
    pub authorization: String,
}

impl Redfish {
    /// The system's `PowerState`.
    pub fn power_state(&self) -> Result<String> {
        Ok(self.system()?.1["PowerState"].as_str().unwrap_or_default().to_owned())
    }

    /// Asks for the first of the reset types `kinds` that the system offers.
    pub fn reset(&self, kinds: [&str; 2]) -> Result<()> {
        let (path, system) = self.system()?;
        let action = &system["Actions"]["#ComputerSystem.Reset"];
        let offered = action["ResetType@Redfish.AllowableValues"].as_array();
        let kind = kinds.into_iter().find(|kind| offered.is_none_or(|offered| offered.contains(&(*kind).into())));
        let kind = kind.with_context(|| format!("it offers neither {}", kinds.join(" nor ")))?;
        let usual = format!("{}/Actions/ComputerSystem.Reset", path.trim_end_matches('/'));
        let target = action["target"].as_str().and_then(|target| self.own_path(target)).unwrap_or(usual);
        self.exchange(target, Some(&json!({"ResetType": kind}))).map(drop)
    }

    /// Its path and its description. An address that names no system means the only one.
    fn system(&self) -> Result<(String, Value)> {
        let mut path = self.path.clone();
        if SYSTEMS.starts_with(path.trim_end_matches('/')) {
            let systems = self.read(SYSTEMS)?;
            let members = systems["Members"].as_array().map_or(&[][..], Vec::as_slice);
            let [only] = members else { bail!("it has {} systems, so the address must name one", members.len()) };
            path = only["@odata.id"].as_str().and_then(|id| self.own_path(id)).context("its system has no path")?;
        }
        Ok((path.clone(), self.read(&path)?))
    }

    /// The path of a link, if that leads to this BMC.
    fn own_path(&self, link: &str) -> Option<String> {
        let link: http::Uri = link.parse().ok()?;
        let own: http::Uri = self.origin.parse().ok()?;
        (link.host().is_none() || link.host() == own.host()).then(|| link.path().to_owned())
    }

    fn read(&self, path: &str) -> Result<Value> {
        serde_json::from_str(&self.exchange(path.to_owned(), None)?).context("its reply is not JSON")
    }

    /// Follows redirects by itself, since iLO 4 adds a slash to every path and wants the same request there.
    fn exchange(&self, mut path: String, body: Option<&Value>) -> Result<String> {
        for _ in 0..=MOST_REDIRECTS {
            let url = format!("{}{path}", self.origin);
            let method = if body.is_some() { "POST" } else { "GET" };
            let request = http::Request::builder().method(method).uri(url).header("Authorization", &self.authorization);
            let agent = &self.agent;
            let mut response = match body {
                Some(body) => {
                    let request = request.header("Content-Type", "application/json").body(body.to_string())?;
                    agent.run(agent.configure_request(request).max_redirects(0).build())?
                }
                None => agent.run(agent.configure_request(request.body(())?).max_redirects(0).build())?,
            };
            let status = response.status();
            if status.is_redirection() {
                let location = response.headers().get("Location").and_then(|location| location.to_str().ok());
                path = location.and_then(|location| self.own_path(location)).context("it redirects to another host")?;
                continue;
            }
            let text = response.body_mut().read_to_string()?;
            ensure!(status != StatusCode::UNAUTHORIZED, BadCredentials);
            ensure!(status.is_success(), "it answered {status}: {text:?}");
            return Ok(text);
        }
        bail!("it redirects in a circle")
    }
}
