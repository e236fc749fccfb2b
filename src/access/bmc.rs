//! Host power through a BMC: Redfish through the tunnel, IPMI by `ipmitool` on the lab host.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use http::Uri;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::http::{Trust, agent, basic_auth, destination};
use super::route::LabHost;
use crate::text::{shell_word, span};

/// It has no `Debug`, because of the password.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Bmc {
    /// As in a BareMetalHost's `spec.bmc.address`.
    pub address: String,
    pub username: String,
    pub password: String,
    pub insecure: bool,
}

/// Whether a host has power.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PowerState {
    On,
    Off,
}

#[derive(Debug, PartialEq)]
enum Protocol {
    Redfish { origin: String, system: String },
    Ipmi { host: String, port: u16, privilege: String },
}

fn protocol(address: &str) -> Result<Protocol> {
    let (scheme, rest) = address.trim().split_once("://").unwrap_or(("ipmi", address.trim()));
    let (driver, transport) = scheme.split_once('+').unwrap_or((scheme, "https"));
    let rest = rest.parse::<std::net::Ipv6Addr>().map_or(rest.to_owned(), |bare| format!("[{bare}]"));
    let url: Uri =
        format!("{transport}://{rest}").parse().with_context(|| format!("`{address}` is not a BMC address"))?;
    match driver {
        "ipmi" | "libvirt" => {
            let privilege =
                url.query().unwrap_or_default().split('&').find_map(|pair| pair.strip_prefix("privilegelevel="));
            Ok(Protocol::Ipmi {
                host: destination(&url).0,
                port: url.port_u16().unwrap_or(623),
                privilege: privilege.unwrap_or("ADMINISTRATOR").into(),
            })
        }
        "redfish"
        | "redfish-virtualmedia"
        | "redfish-uefihttp"
        | "idrac-redfish"
        | "idrac-virtualmedia"
        | "ilo5-redfish"
        | "ilo5-virtualmedia" => {
            let authority = url.authority().map(ToString::to_string).unwrap_or_default();
            Ok(Protocol::Redfish { origin: format!("{transport}://{authority}"), system: url.path().to_owned() })
        }
        _ => bail!(
            "the BMC scheme `{driver}` is neither Redfish nor IPMI; give this host an address that is, under `bmc` in the lab file"
        ),
    }
}

impl Bmc {
    /// `None` while the power is changing.
    pub async fn power(&self, host: &LabHost) -> Result<Option<PowerState>> {
        let state = match protocol(&self.address)? {
            Protocol::Redfish { origin, system } => {
                self.redfish(host, format!("{origin}{system}"), None).await?["PowerState"]
                    .as_str()
                    .unwrap_or_default()
                    .to_lowercase()
            }
            Protocol::Ipmi { .. } => {
                self.ipmi(host, "status").await?.split_whitespace().last().unwrap_or_default().to_owned()
            }
        };
        Ok(match state.as_str() {
            "on" => Some(PowerState::On),
            "off" => Some(PowerState::Off),
            _ => None,
        })
    }

    /// Asks for `wanted`, unless the host is there already.
    pub async fn request(&self, host: &LabHost, wanted: PowerState) -> Result<()> {
        if self.power(host).await? == Some(wanted) {
            return Ok(());
        }
        let is_on = wanted == PowerState::On;
        let Protocol::Redfish { origin, system } = protocol(&self.address)? else {
            return self.ipmi(host, if is_on { "on" } else { "off" }).await.map(drop);
        };
        let reset = &self.redfish(host, format!("{origin}{system}"), None).await?["Actions"]["#ComputerSystem.Reset"];
        let offered = |kind: &&str| {
            reset["ResetType@Redfish.AllowableValues"]
                .as_array()
                .is_none_or(|kinds| kinds.iter().any(|offered| offered == kind))
        };
        let kind = if is_on { ["On", "ForceOn"] } else { ["ForceOff", "GracefulShutdown"] }.into_iter().find(offered);
        let kind = kind.with_context(|| format!("the BMC offers no way to switch the host {wanted:?}"))?;
        // Only a path is taken from the reply, so that the credentials go to no other host.
        let target = reset["target"]
            .as_str()
            .filter(|target| target.starts_with('/'))
            .map_or(format!("{system}/Actions/ComputerSystem.Reset"), str::to_owned);
        self.redfish(host, format!("{origin}{target}"), Some(json!({"ResetType": kind}))).await.map(drop)
    }

    /// Waits until the power has really changed: a BMC accepts a request long before.
    pub async fn await_power(&self, host: &LabHost, wanted: PowerState, timeout: Duration) -> Result<()> {
        let poll = async {
            while !self.power(host).await.is_ok_and(|state| state == Some(wanted)) {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        tokio::time::timeout(timeout, poll)
            .await
            .map_err(|_| anyhow!("the BMC did not report the host {wanted:?} within {}", span(timeout)))
    }

    async fn redfish(&self, host: &LabHost, url: String, body: Option<Value>) -> Result<Value> {
        host.tunnel.allow(destination(&url.parse()?), None);
        let trust = if self.insecure { Trust::Anyone } else { Trust::System };
        let agent = agent(&trust, Some(host.tunnel.proxy()?), Duration::from_secs(30))?;
        let authorization = basic_auth(&format!("{}:{}", self.username, self.password));
        let exchange = move || {
            let mut response = match &body {
                None => agent.get(&url).header("Authorization", authorization).call(),
                Some(body) => agent
                    .post(&url)
                    .header("Authorization", authorization)
                    .content_type("application/json")
                    .send(body.to_string()),
            }?;
            let status = response.status();
            let text = response.body_mut().read_to_string()?;
            ensure!(status != 401, "it refused the credentials; check the host's Secret, or `bmc` in the lab file");
            // 409 answers a request for the present state.
            ensure!(status.is_success() || (status == 409 && body.is_some()), "it answered {status}: {text:?}");
            Ok(if body.is_some() {
                Value::Null
            } else {
                serde_json::from_str(&text).context("its reply is not JSON")?
            })
        };
        tokio::task::spawn_blocking(exchange).await?.with_context(|| format!("the BMC at {}", self.address))
    }

    async fn ipmi(&self, lab_host: &LabHost, verb: &str) -> Result<String> {
        let Protocol::Ipmi { host, port, privilege } = protocol(&self.address)? else {
            bail!("{} is not an IPMI address", self.address)
        };
        let [password, host, user, privilege] =
            [&self.password, &host, &self.username, &privilege].map(|word| shell_word(word));
        // Naming cipher suite 3 saves a 10 s negotiation; a BMC that has dropped it gets the second try.
        let script = format!(
            "export IPMI_PASSWORD={password}; set -- -I lanplus -E -H {host} -p {port} -U {user} -L {privilege} chassis power {verb}; \
             ipmitool -C 3 \"$@\" 2>/dev/null || ipmitool \"$@\""
        );
        let output = lab_host.ssh.run(&script, Duration::from_secs(90)).await?;
        output.success().with_context(|| format!("ipmitool on the lab host, for the BMC at {}", self.address))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ipmi(host: &str, port: u16, privilege: &str) -> Protocol {
        Protocol::Ipmi { host: host.into(), port, privilege: privilege.into() }
    }

    #[rstest::rstest]
    #[case("10.0.0.1", ipmi("10.0.0.1", 623, "ADMINISTRATOR"))]
    #[case("fd00::1", ipmi("fd00::1", 623, "ADMINISTRATOR"))]
    #[case("ipmi://[fd00::1]:6230?privilegelevel=OPERATOR", ipmi("fd00::1", 6230, "OPERATOR"))]
    #[case("idrac-virtualmedia://bmc/redfish/v1/Systems/1", Protocol::Redfish { origin: "https://bmc".into(), system: "/redfish/v1/Systems/1".into() })]
    #[case("redfish+http://[fd00::1]:8000/s", Protocol::Redfish { origin: "http://[fd00::1]:8000".into(), system: "/s".into() })]
    fn addresses(#[case] address: &str, #[case] expected: Protocol) {
        assert_eq!(protocol(address).unwrap(), expected);
    }

    #[test]
    fn a_vendor_scheme_is_not_taken_for_redfish() {
        assert!(protocol("idrac://bmc").is_err());
    }
}
