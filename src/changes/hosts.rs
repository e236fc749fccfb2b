//! From a node to its address, its BareMetalHost and its BMC, and whether it may go down.

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::access::files::secret_from_env;
use crate::access::{Bmc, NodeAddress};
use crate::api::{Call, ObjectId};
use crate::cluster::Cluster;
use crate::judge::{Condition, Status};
use crate::model::{Objects, Scope};
use crate::object::{is_control_plane, items_at, name, text_at};

/// Where SSH finds a node.
pub fn address_of(node: &Value) -> Result<NodeAddress> {
    let internal = items_at(node, "/status/addresses").iter().filter(|address| address["type"] == "InternalIP");
    let address = internal.filter_map(|address| text_at(address, "/address").parse().ok()).next();
    Ok(NodeAddress {
        name: name(node).to_owned(),
        address: address.with_context(|| format!("node {} has no InternalIP", name(node)))?,
    })
}

/// Refuses to take `node` down where the control plane could not bear it. `down` are the nodes that the case has
/// taken down, whose Ready may be stale.
pub fn check_control_plane(
    node: &Value,
    nodes: &[Value],
    etcd: Option<&Value>,
    down: &[&str],
    stays_off: bool,
) -> Result<()> {
    if !is_control_plane(node) {
        return Ok(());
    }
    let others: Vec<_> = nodes.iter().filter(|other| is_control_plane(other) && name(other) != name(node)).collect();
    let is_unwell = |other: &&&Value| {
        !Condition::is_true(other, "Ready") || other["spec"]["unschedulable"] == true || down.contains(&name(other))
    };
    if let Some(other) = others.iter().find(is_unwell) {
        bail!("the control-plane node {} is left alone, because {} is down or cordoned", name(node), name(other));
    }
    let etcd = etcd.map(Status::of).unwrap_or_default();
    if let Some(trouble) = etcd.other_than("Available", "True").or(etcd.other_than("Degraded", "False")) {
        bail!("the control-plane node {} is left alone, because etcd has {trouble}", name(node));
    }
    ensure!(
        !stays_off || others.len() >= 2,
        "switching off {} would cost the API its quorum: there are {} other control-plane nodes",
        name(node),
        others.len()
    );
    Ok(())
}

impl Cluster {
    /// The BareMetalHost of a node.
    pub async fn host_of(&self, node: &Value) -> Result<(ObjectId, Value)> {
        let target =
            self.target(&Objects { scope: Scope::AllNamespaces, ..Objects::all("baremetalhosts.metal3.io") }).await?;
        let hosts = self.api.read(&target).await?;
        let machine = node["metadata"]["annotations"]["machine.openshift.io/machine"]
            .as_str()
            .and_then(|machine| machine.rsplit('/').next());
        // The Machine is the authority; a name or host name counts only for a host that no Machine claims.
        let is_claimed = |host: &&Value| machine.is_some() && host["spec"]["consumerRef"]["name"].as_str() == machine;
        let is_namesake = |host: &&Value| {
            (machine.is_none() || host["spec"]["consumerRef"].is_null())
                && [name(host), text_at(host, "/status/hardware/hostname")].contains(&name(node))
        };
        let host = hosts.iter().find(is_claimed).or_else(|| hosts.iter().find(is_namesake));
        let host = host.with_context(|| format!("no BareMetalHost belongs to node {}", name(node)))?;
        Ok((target.id_of(host), host.clone()))
    }

    /// Whether a host has a BMC that is known. One that was installed from an image, and is `unmanaged`, has none.
    pub fn has_a_bmc(&self, host: &Value) -> bool {
        let custom = self.access.lab.bmc.get(name(host)).and_then(|custom| custom.address.as_ref());
        custom.is_some() || !text_at(host, "/spec/bmc/address").is_empty()
    }

    /// The way to a host's BMC.
    pub async fn bmc_of(&self, id: &ObjectId, host: &Value) -> Result<Bmc> {
        let custom = self.access.lab.bmc.get(&id.name).cloned().unwrap_or_default();
        let password = custom
            .password_env
            .map(|variable| secret_from_env(&variable).with_context(|| format!("{variable} is not set")))
            .transpose()?;
        let secret = match (&custom.username, &password) {
            (Some(_), Some(_)) => Value::Null,
            _ => {
                let path = format!(
                    "/api/v1/namespaces/{}/secrets/{}",
                    id.namespace.as_deref().unwrap_or_default(),
                    text_at(host, "/spec/bmc/credentialsName")
                );
                self.api
                    .patiently(Call::get(path))
                    .await
                    .with_context(|| format!("cannot read the BMC credentials of {id}"))?
            }
        };
        // Stray line feeds are common in these Secrets, and the operator trims them too.
        let stored = |key: &str| {
            Ok::<_, anyhow::Error>(
                String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap_or_default())?)?
                    .trim()
                    .to_owned(),
            )
        };
        Ok(Bmc {
            address: custom.address.unwrap_or_else(|| text_at(host, "/spec/bmc/address").to_owned()),
            username: custom.username.map_or_else(|| stored("username"), Ok)?,
            password: password.map_or_else(|| stored("password"), Ok)?,
            insecure: custom.insecure.unwrap_or(host["spec"]["bmc"]["disableCertificateVerification"] == true),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[rstest::rstest]
    #[case(&["True", "True", "True"], &[], true, None)]
    #[case(&["True"], &[], false, None)]
    #[case(&["True"], &[], true, Some("quorum"))]
    #[case(&["True", "True"], &[], true, Some("quorum"))]
    #[case(&["True", "Unknown", "True"], &[], false, Some("m1 is down"))]
    #[case(&["True", "True", "True"], &["m2"], false, Some("m2 is down"))]
    fn the_control_plane_is_protected(
        #[case] ready: &[&str],
        #[case] down: &[&str],
        #[case] stays_off: bool,
        #[case] refusal: Option<&str>,
    ) {
        let node = |(index, ready)| {
            let metadata = json!({"name": format!("m{index}"), "labels": {"node-role.kubernetes.io/master": ""}});
            json!({"metadata": metadata, "status": {"conditions": [{"type": "Ready", "status": ready}]}})
        };
        let nodes: Vec<_> = ready.iter().enumerate().map(node).collect();
        let error = check_control_plane(&nodes[0], &nodes, None, down, stays_off).err().map(|error| error.to_string());
        assert_eq!(error.is_some(), refusal.is_some());
        assert!(error.unwrap_or_default().contains(refusal.unwrap_or_default()));
    }
}
