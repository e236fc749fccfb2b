//! A lab as its file describes it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::files::{read_text, resolve};
use super::ssh::Destination;
use crate::case::Need;
use crate::parse::{InputError, Node, yaml};
use crate::timeline::Polarion;

pub const DEFAULT_KUBECONFIG: &str = "~/clusterconfigs/auth/kubeconfig";
pub const LAB_KEYS: [&str; 10] =
    ["name", "ssh", "kubeconfig", "context", "allow", "cluster-id", "time-scale", "nodes", "bmc", "polarion"];

#[derive(Clone, Debug, Default)]
pub struct LabFile {
    pub name: String,
    pub ssh: Option<Destination>,
    /// On the lab host if there is one, and else local.
    pub kubeconfig: String,
    pub context: Option<String>,
    pub allow: BTreeSet<Need>,
    pub cluster_id: Option<String>,
    pub time_scale: Option<f64>,
    pub nodes: NodeLogin,
    /// By the name of the BareMetalHost.
    pub bmc: BTreeMap<String, BmcOverride>,
    pub polarion: Option<Polarion>,
}

#[derive(Clone, Debug, Default)]
pub struct NodeLogin {
    pub user: Option<String>,
    pub port: Option<u16>,
    /// A key on this machine. Without one, the lab host's own keys are tried first.
    pub identity: Option<PathBuf>,
}

#[derive(Clone, Debug, Default)]
pub struct BmcOverride {
    pub address: Option<String>,
    pub username: Option<String>,
    pub password_env: Option<String>,
    pub insecure: Option<bool>,
}

impl LabFile {
    pub fn read(path: &Path) -> Result<Self> {
        let root = yaml::document(&path.display().to_string(), &read_text(path)?)?;
        let default_name = path.file_stem().unwrap_or_default().to_string_lossy();
        Ok(Self::parse(&root, path.parent().unwrap_or(Path::new("")), &default_name)?)
    }

    fn parse(root: &Node, folder: &Path, default_name: &str) -> Result<Self, InputError> {
        let fields = root.fields(&LAB_KEYS)?;
        let ssh = fields.optional("ssh", |node| parse_destination(node, folder))?;
        let kubeconfig = match ssh {
            Some(_) => fields.optional("kubeconfig", Node::owned_text)?.unwrap_or(DEFAULT_KUBECONFIG.into()),
            None => resolve(folder, fields.require("kubeconfig")?.text()?).display().to_string(),
        };
        let nodes = fields.optional("nodes", |node| {
            let fields = node.fields(&["user", "port", "identity"])?;
            Ok(NodeLogin {
                user: fields.optional("user", Node::owned_text)?,
                port: fields.optional("port", Node::parse)?,
                identity: fields.optional("identity", |node| Ok(resolve(folder, node.text()?)))?,
            })
        })?;
        let overrides = fields.optional("bmc", Node::entries)?.unwrap_or_default().iter().map(|(host, node)| {
            let fields = node.fields(&["address", "username", "password-env", "insecure"])?;
            let text = |key| fields.optional(key, Node::owned_text);
            let insecure = fields.optional("insecure", Node::boolean)?;
            Ok((
                host.owned_text()?,
                BmcOverride {
                    address: text("address")?,
                    username: text("username")?,
                    password_env: text("password-env")?,
                    insecure,
                },
            ))
        });
        Ok(Self {
            name: fields.optional("name", Node::owned_text)?.unwrap_or(default_name.into()),
            ssh,
            kubeconfig,
            context: fields.optional("context", Node::owned_text)?,
            allow: fields.list("allow", |node| Need::parse(node, &Need::GRANTED))?.into_iter().collect(),
            cluster_id: fields.optional("cluster-id", Node::owned_text)?,
            time_scale: fields.optional("time-scale", |node| {
                Self::parse_time_scale(node.text()?).map_err(|cause| node.error(cause))
            })?,
            nodes: nodes.unwrap_or_default(),
            bmc: overrides.collect::<Result<_, InputError>>()?,
            polarion: fields.optional("polarion", parse_polarion)?,
        })
    }

    pub fn parse_time_scale(text: &str) -> Result<f64, String> {
        text.parse()
            .ok()
            .filter(|scale| (0.001..=100.0).contains(scale))
            .ok_or("a time scale is a number from 0.001 to 100".into())
    }
}

fn parse_destination(node: &Node, folder: &Path) -> Result<Destination, InputError> {
    if !node.is_map() {
        return node.parse();
    }
    let fields = node.fields(&["host", "port", "user", "identity", "known-hosts", "jump"])?;
    let path = |key| fields.optional(key, |node| Ok(resolve(folder, node.text()?)));
    let named: Destination = fields.require("host")?.parse()?;
    Ok(Destination {
        port: fields.optional("port", Node::parse)?.or(named.port),
        user: fields.optional("user", Node::owned_text)?.or(named.user),
        identity: path("identity")?,
        known_hosts: path("known-hosts")?,
        jump: fields.list("jump", |node| parse_destination(node, folder))?,
        host: named.host,
    })
}

fn parse_polarion(node: &Node) -> Result<Polarion, InputError> {
    let fields = node.fields(&["project", "run-id", "properties"])?;
    let properties = fields.optional("properties", Node::entries)?.unwrap_or_default().iter();
    Ok(Polarion {
        project: fields.require("project")?.owned_text()?,
        run_id: fields.optional("run-id", Node::owned_text)?,
        properties: properties
            .map(|(name, value)| Ok((name.owned_text()?, value.owned_text()?)))
            .collect::<Result<_, InputError>>()?,
    })
}
