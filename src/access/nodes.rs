//! Shells on cluster nodes, through the lab host.
//!
//! Node keys change with each install, so they are pinned on first use, per installation, in a store of our own.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::file::NodeLogin;
use super::files::user_folder;
use super::shell::{Output, Unfinished};
use super::ssh::{Destination, SshHost};
use crate::text::{file_name, shell_word};

/// A node, and where SSH finds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeAddress {
    pub name: String,
    pub address: std::net::IpAddr,
}

/// Shells on a lab's nodes.
pub struct Nodes {
    lab_host: Arc<SshHost>,
    login: NodeLogin,
    installation: String,
    /// The nodes that are reached with this machine's keys.
    jumped: Mutex<HashMap<String, Arc<SshHost>>>,
}

impl Nodes {
    /// They are reached through `lab_host`.
    pub fn new(lab_host: Arc<SshHost>, login: NodeLogin, installation: &str) -> Self {
        Self { lab_host, login, installation: installation.to_owned(), jumped: Mutex::default() }
    }

    fn user(&self) -> &str {
        self.login.user.as_deref().unwrap_or("core")
    }

    /// Runs a script on a node.
    pub async fn run(&self, node: &NodeAddress, script: &str, timeout: Duration) -> Result<Output> {
        let context = || format!("on node {} as {}", node.name, self.user());
        if self.login.identity.is_none() && !self.jumped.lock().contains_key(&node.name) {
            let error = match self.lab_host.run_in(&self.ssh_command(node), script, timeout).await {
                Err(error) => error,
                output => return output,
            };
            match error.downcast_ref() {
                Some(Unfinished::NotStarted(said)) if said.contains("Host key verification failed") => bail!(
                    "the host key of node {} has changed since it was pinned; if the node was reinstalled, remove its line from ~/{} on the lab host",
                    node.name,
                    self.remote_pins()
                ),
                Some(Unfinished::NotStarted(said))
                    if said.contains("Permission denied") || said.contains("not found") => {}
                _ => return Err(error.context(context())),
            }
        }
        let host = self.jump_to(node).await?;
        host.run(script, timeout).await.with_context(context)
    }

    fn remote_pins(&self) -> String {
        format!(".operator-e2e/{}.known_hosts", self.installation)
    }

    /// The lab host's own `ssh`, since its key is often the only one that the nodes accept.
    fn ssh_command(&self, node: &NodeAddress) -> String {
        let inner = format!(
            "cd; umask 077; mkdir -p .operator-e2e; exec ssh -T -o BatchMode=yes -o ConnectTimeout=10 -o ServerAliveInterval=5 -o LogLevel=ERROR \
             -o StrictHostKeyChecking=accept-new -o CheckHostIP=no -o HashKnownHosts=no -o UserKnownHostsFile={} -o HostKeyAlias={} -p {} -l {} {} sh -s",
            self.remote_pins(),
            file_name(&node.name),
            self.login.port.unwrap_or(22),
            shell_word(self.user()),
            node.address,
        );
        format!("sh -c {}", shell_word(&inner))
    }

    async fn jump_to(&self, node: &NodeAddress) -> Result<Arc<SshHost>> {
        let known = self.jumped.lock().get(&node.name).cloned();
        if let Some(host) = known {
            return Ok(host);
        }
        let destination = Destination {
            host: node.address.to_string(),
            user: Some(self.user().to_owned()),
            port: Some(self.login.port.unwrap_or(22)),
            identity: self.login.identity.clone(),
            ..Destination::default()
        };
        let pins = user_folder("XDG_STATE_HOME", ".local/state").join(format!("{}.known_hosts", self.installation));
        let host = SshHost::behind(&self.lab_host, &destination, &file_name(&node.name), pins).await?;
        Ok(self.jumped.lock().entry(node.name.clone()).or_insert(host).clone())
    }
}
