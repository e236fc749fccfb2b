//! Host power through a BMC: Redfish through the tunnel, IPMI by `ipmitool` on the lab host.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use http::Uri;
use serde::{Deserialize, Serialize};

use super::http::{Trust, agent, basic_auth, destination};
use super::redfish::{BadCredentials, Redfish};
use super::route::LabHost;
use crate::text::{shell_word, span};

/// How long a BMC that has taken a request gets to act on it.
pub const ASK_AGAIN_AFTER: Duration = Duration::from_secs(20);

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
                self.redfish(host, origin, system, |bmc| bmc.power_state()).await?.to_lowercase()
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
        let kinds = if is_on { ["On", "ForceOn"] } else { ["ForceOff", "GracefulShutdown"] };
        self.redfish(host, origin, system, move |bmc| bmc.reset(kinds)).await
    }

    /// Asks for `wanted` until the host is there. A BMC that is busy with the last request may refuse one, or ignore it.
    pub async fn switch(&self, host: &LabHost, wanted: PowerState, timeout: Duration) -> Result<()> {
        let mut refusal = String::new();
        let insist = async {
            loop {
                let patience = match self.request(host, wanted).await {
                    Ok(()) => ASK_AGAIN_AFTER,
                    Err(error) if error.is::<BadCredentials>() => return Err(error),
                    Err(error) => {
                        refusal = format!(": {error:#}");
                        ASK_AGAIN_AFTER / 10
                    }
                };
                if self.await_power(host, wanted, patience).await.is_ok() {
                    return Ok(());
                }
            }
        };
        let outcome = tokio::time::timeout(timeout, insist).await;
        outcome.map_err(|_| anyhow!("the BMC did not switch the host {wanted:?} within {}{refusal}", span(timeout)))?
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

    async fn redfish<T: Send + 'static>(
        &self,
        host: &LabHost,
        origin: String,
        path: String,
        work: impl FnOnce(Redfish) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        host.tunnel.allow(destination(&origin.parse()?), None);
        let trust = if self.insecure { Trust::Anyone } else { Trust::System };
        let agent = agent(&trust, Some(host.tunnel.proxy()?), Duration::from_secs(30))?;
        let authorization = basic_auth(&format!("{}:{}", self.username, self.password));
        let bmc = Redfish { agent, origin, path, authorization };
        tokio::task::spawn_blocking(|| work(bmc)).await?.with_context(|| format!("the BMC at {}", self.address))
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
