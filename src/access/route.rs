//! Opens the route to a lab: its kubeconfig, and the tunnel if it has a lab host.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::header::{HeaderValue, USER_AGENT};
use kube::Config;

use super::file::LabFile;
use super::files::read_text;
use super::http::destination;
use super::kubeconfig::{self, Origin};
use super::nodes::{NodeAddress, Nodes};
use super::proxy::ambient_proxy;
use super::shell::Output;
use super::ssh::SshHost;
use super::tunnel::Tunnel;
use crate::text::{sha256, shell_word};

/// The way to a lab.
#[derive(Clone)]
pub struct Access {
    /// Its description.
    pub lab: LabFile,
    /// How to reach its API, and as whom.
    pub config: Config,
    /// How the API is reached, in words.
    pub route: String,
    /// Its provisioning host, if it has one.
    pub host: Option<Arc<LabHost>>,
}

/// The provisioning host, and what is reached through it.
pub struct LabHost {
    pub ssh: Arc<SshHost>,
    pub tunnel: Tunnel,
    nodes: Nodes,
    /// Tells this installation from others while the API is down. A reinstall replaces the CA, and so this.
    pub installation: String,
}

impl LabHost {
    /// Runs a script on `node`, or else on the lab host.
    pub async fn run(&self, node: Option<&NodeAddress>, script: &str, timeout: Duration) -> Result<Output> {
        match node {
            Some(node) => self.nodes.run(node, script, timeout).await,
            None => self.ssh.run(script, timeout).await,
        }
    }
}

impl Access {
    /// Reads a kubeconfig on this machine. It touches no cluster.
    pub fn direct(lab: &LabFile) -> Result<Self> {
        let path = Path::new(&lab.kubeconfig);
        let origin = Origin::Local(path.parent().unwrap_or(Path::new("")));
        let mut config = kubeconfig::load(&lab.kubeconfig, &read_text(path)?, lab.context.as_deref(), origin)?;
        let server = config.cluster_url.to_string();
        if config.proxy_url.is_none() {
            config.proxy_url = ambient_proxy(&server)?;
        }
        let route = config.proxy_url.as_ref().map_or(server.clone(), |proxy| format!("proxy {proxy} -> {server}"));
        Ok(Self { lab: lab.clone(), config, route, host: None })
    }

    /// Opens the route, and reads the kubeconfig.
    pub async fn open(lab: &LabFile) -> Result<Self> {
        let Some(destination_host) = &lab.ssh else { return Self::direct(lab) };
        let ssh = SshHost::resolve(destination_host).await?;
        let text = fetch(&ssh, &lab.kubeconfig).await?;
        let mut config = kubeconfig::load(
            &format!("{}:{}", ssh.name(), lab.kubeconfig),
            &text,
            lab.context.as_deref(),
            Origin::Fetched,
        )?;
        let api = destination(&config.cluster_url);
        // A proxy in a fetched file is usually meant for people without SSH, so it is the second choice.
        let upstream = match (ssh.open_stream(&api.0, api.1).await, config.proxy_url.take()) {
            (Err(_), Some(proxy)) if proxy.scheme_str() == Some("http") => Some(proxy),
            _ => None,
        };
        let via_proxy = upstream.as_ref().map(|proxy| format!(" -> proxy {proxy}")).unwrap_or_default();
        let route = format!("{}{via_proxy} -> {}", ssh.route(), config.cluster_url);
        let tunnel = Tunnel::listen(ssh.clone()).await?;
        tunnel.allow(api, upstream);
        config.proxy_url = Some(tunnel.url().parse()?);
        let identity =
            [config.cluster_url.to_string().into_bytes(), config.root_cert.clone().unwrap_or_default().concat()]
                .concat();
        let installation: String = sha256(&identity).chars().take(16).collect();
        let nodes = Nodes::new(ssh.clone(), lab.nodes.clone(), &installation);
        Ok(Self { lab: lab.clone(), config, route, host: Some(Arc::new(LabHost { ssh, tunnel, nodes, installation })) })
    }

    /// The same route for another client, whose writes the server records under `manager`.
    #[must_use]
    pub fn as_manager(mut self, manager: &'static str) -> Self {
        self.config.headers.push((USER_AGENT, HeaderValue::from_static(manager)));
        self
    }

    /// The lab host, for something that cannot do without.
    pub fn host(&self) -> Result<&Arc<LabHost>> {
        self.host.as_ref().context("this needs a lab host; name the lab with --ssh, or with a lab file that has `ssh`")
    }
}

async fn fetch(ssh: &SshHost, path: &str) -> Result<String> {
    let (home, rest) = path.strip_prefix("~/").map_or(("", path), |rest| ("\"$HOME\"/", rest));
    let pattern = rest.split('*').map(shell_word).collect::<Vec<_>>().join("*");
    let script =
        format!("set -- {home}{pattern}; [ $# = 1 ] || {{ echo \"it matches $# files: $*\"; exit 1; }}; cat -- \"$1\"");
    let output = ssh.run(&script, Duration::from_secs(30)).await?;
    ensure!(
        output.status == 0,
        "cannot read the kubeconfig {path} on {}: {}; give its path with --remote-kubeconfig, or as `kubeconfig` in the lab file",
        ssh.name(),
        output.text.trim()
    );
    Ok(output.text)
}
