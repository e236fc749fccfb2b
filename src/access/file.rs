//! A lab as its file describes it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::additions::{Additions, AdditionsForm};
use super::files::{read_text, resolve};
use super::ssh::Destination;
use crate::model::{Grant, Need};
use crate::parse::{Definitions, Either, Named, Node, Parsed, Typed, form, from_text, yaml};
use crate::timeline::Polarion;

/// Where the installer leaves it on a provisioning host.
pub const DEFAULT_KUBECONFIG: &str = "~/clusterconfigs/auth/kubeconfig";

/// How a lab is reached, and what may be done to it.
#[derive(Clone, Debug, Default)]
pub struct LabFile {
    /// What reports call the lab.
    pub name: String,
    /// Its provisioning host, unless the cluster is directly reachable.
    pub ssh: Option<Destination>,
    /// On the lab host if there is one, and else local.
    pub kubeconfig: String,
    /// The kubeconfig's context, if not its current one.
    pub context: Option<String>,
    /// What needs no `--allow` on this lab.
    pub allow: BTreeSet<Need>,
    /// The only cluster that the file is for.
    pub cluster_id: Option<String>,
    /// A factor for the durations of cases.
    pub time_scale: Option<f64>,
    /// How to log in to nodes.
    pub nodes: NodeLogin,
    /// By the name of the BareMetalHost.
    pub bmc: BTreeMap<String, BmcOverride>,
    /// Where its results belong in Polarion.
    pub polarion: Option<Polarion>,
    /// With these, the lab is a sandbox.
    pub sandbox: Option<Additions>,
}

/// How to log in to nodes.
#[derive(Clone, Debug, Default)]
pub struct NodeLogin {
    pub user: Option<String>,
    pub port: Option<u16>,
    /// A key on this machine. Without one, the lab host's own keys are tried first.
    pub identity: Option<PathBuf>,
}

form! {
    /// What to use in place of a BareMetalHost's own settings.
    #[derive(Clone, Debug, Default)]
    pub struct BmcOverride {
        /// As in the BareMetalHost.
        address: Option<String>,
        /// The BMC's user.
        username: Option<String>,
        /// The variable that holds the password.
        password_env: Option<String>,
        /// Whether to take any certificate.
        insecure: Option<bool>,
    }
}

form! {
    struct LabForm {
        name: Option<String>,
        ssh: Option<Host>,
        /// On the lab host, or local without ssh.
        kubeconfig: Option<String>,
        context: Option<String>,
        allow: Vec<Grant>,
        /// Refuse any other cluster.
        cluster_id: Option<String>,
        time_scale: Option<TimeScale>,
        nodes: Option<NodesForm>,
        /// By the name of the BareMetalHost.
        bmc: Named<BmcOverride>,
        polarion: Option<PolarionForm>,
        /// Makes the lab a local sandbox.
        sandbox: Option<AdditionsForm>,
    }
}

form! {
    #[derive(Default)]
    struct NodesForm {
        user: Option<String>,
        port: Option<u16>,
        /// A key on this machine.
        identity: Option<String>,
    }
}

form! {
    struct PolarionForm {
        project: String,
        run_id: Option<String>,
        properties: Named<String>,
    }
}

form! {
    struct HostForm {
        host: Destination,
        port: Option<u16>,
        user: Option<String>,
        identity: Option<String>,
        known_hosts: Option<String>,
        jump: Vec<Host>,
    }
}

from_text!(
    Destination: {"type": ["string", "number"], "description": "[USER@]HOST[:PORT], or an alias."},
    TimeScale: {"type": "number"},
);

struct TimeScale(f64);

impl std::str::FromStr for TimeScale {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        LabFile::parse_time_scale(text).map(Self)
    }
}

struct Host(Either<Destination, HostForm>);

impl Typed for Host {
    fn read(node: &Node) -> Parsed<Self> {
        Either::read(node).map(Self)
    }

    fn schema(definitions: &mut Definitions) -> Value {
        definitions.named("host", Either::<Destination, HostForm>::schema)
    }
}

impl Host {
    /// Its paths count from `folder`.
    fn destination(self, folder: &Path) -> Destination {
        let HostForm { host, port, user, identity, known_hosts, jump } = match self.0 {
            Either::Short(destination) => return destination,
            Either::Long(form) => form,
        };
        Destination {
            host: host.host,
            port: port.or(host.port),
            user: user.or(host.user),
            identity: identity.map(|path| resolve(folder, &path)),
            known_hosts: known_hosts.map(|path| resolve(folder, &path)),
            jump: jump.into_iter().map(|jump| jump.destination(folder)).collect(),
        }
    }
}

impl LabFile {
    /// Reads the file. Its errors show no line of it, since one may hold a password by mistake.
    pub fn read(path: &Path) -> Result<Self> {
        let root = yaml::document(&path.display().to_string(), &read_text(path)?)?;
        let form = LabForm::read(&root)?;
        let folder = path.parent().unwrap_or(Path::new(""));
        let mut real =
            ["ssh", "kubeconfig", "context", "cluster-id"].into_iter().filter_map(|key| Some((key, root.get(key)?)));
        if let Some((key, node)) = real.next().filter(|_| form.sandbox.is_some()) {
            return Err(node.error(format!("`{key}` is for a real cluster, and cannot go with `sandbox`")).into());
        }
        let kubeconfig = match (&form.ssh, form.kubeconfig) {
            _ if form.sandbox.is_some() => String::new(),
            (Some(_), remote) => remote.unwrap_or(DEFAULT_KUBECONFIG.into()),
            (None, Some(local)) => resolve(folder, &local).display().to_string(),
            (None, None) => return Err(root.error("`kubeconfig` is missing").into()),
        };
        let NodesForm { user, port, identity } = form.nodes.unwrap_or_default();
        let polarion = |PolarionForm { project, run_id, properties }| Polarion {
            project,
            run_id,
            properties: properties.into_map(),
        };
        Ok(Self {
            name: form.name.unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into_owned()),
            ssh: form.ssh.map(|host| host.destination(folder)),
            kubeconfig,
            context: form.context,
            allow: form.allow.into_iter().map(|Grant(need)| need).collect(),
            cluster_id: form.cluster_id,
            time_scale: form.time_scale.map(|TimeScale(scale)| scale),
            nodes: NodeLogin { user, port, identity: identity.map(|path| resolve(folder, &path)) },
            bmc: form.bmc.into_map(),
            polarion: form.polarion.map(polarion),
            sandbox: form.sandbox.map(|sandbox| sandbox.resolve(folder)).transpose()?,
        })
    }

    /// The JSON Schema of such a file.
    pub fn schema() -> Value {
        Definitions::document::<LabForm>("operator-e2e lab")
    }

    /// Reads a factor for durations.
    pub fn parse_time_scale(text: &str) -> Result<f64, String> {
        let scale = text.parse().ok().filter(|scale| (0.001..=100.0).contains(scale));
        scale.ok_or("a time scale is a number from 0.001 to 100".into())
    }
}
