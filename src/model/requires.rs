//! `requires` and `when`: which clusters a case, step or expectation is for.

use serde::{Deserialize, Serialize};

use super::expectation::Expectation;
use super::objects::Objects;
use super::version::VersionRange;
use crate::parse::{Node, Parsed};

const PLATFORMS: [&str; 16] = [
    "BareMetal",
    "None",
    "External",
    "AWS",
    "Azure",
    "GCP",
    "OpenStack",
    "VSphere",
    "Nutanix",
    "KubeVirt",
    "Libvirt",
    "oVirt",
    "IBMCloud",
    "PowerVS",
    "AlibabaCloud",
    "EquinixMetal",
];
const TOPOLOGIES: [&str; 5] = ["HighlyAvailable", "SingleReplica", "DualReplica", "HighlyAvailableArbiter", "External"];

/// What a cluster says about itself. A plain Kubernetes cluster says nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Facts {
    pub release: Option<String>,
    pub platform: Option<String>,
    pub topology: Option<String>,
    /// `None` before capabilities existed, when everything was installed.
    pub capabilities: Option<Capabilities>,
    /// For reports only: no case can ask for it.
    pub stand_ins: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Capabilities {
    #[serde(alias = "enabledCapabilities")]
    pub enabled: Vec<String>,
    #[serde(alias = "knownCapabilities")]
    pub known: Vec<String>,
}

impl Facts {
    /// A capability that this release does not know cannot have been switched off.
    fn has_capability(&self, name: &str) -> bool {
        let lists = |names: &[String]| names.iter().any(|listed| listed.eq_ignore_ascii_case(name));
        match &self.capabilities {
            Some(capabilities) => {
                lists(&capabilities.enabled)
                    || (!capabilities.known.is_empty() && !lists(&capabilities.known) && is_capability(name))
            }
            None => self.release.is_some() && is_capability(name),
        }
    }
}

/// Whether `name` is a component that was always installed until a later release made it optional.
fn is_capability(name: &str) -> bool {
    [
        "baremetal",
        "openshift-samples",
        "marketplace",
        "Console",
        "Insights",
        "Storage",
        "CSISnapshot",
        "NodeTuning",
        "MachineAPI",
        "Build",
        "DeploymentConfig",
        "ImageRegistry",
        "OperatorLifecycleManager",
        "CloudCredential",
        "Ingress",
        "CloudControllerManager",
    ]
    .iter()
    .any(|known| known.eq_ignore_ascii_case(name))
}

#[derive(Clone, Debug, Default)]
pub struct Requires {
    version: Option<VersionRange>,
    platforms: Vec<&'static str>,
    topologies: Vec<&'static str>,
    /// A leading `!` asks for the capability to be off.
    capabilities: Vec<String>,
    pub exists: Vec<Objects>,
    /// `is` checks.
    pub state: Vec<Expectation>,
}

impl Requires {
    pub fn parse(node: &Node) -> Parsed<Self> {
        let fields = node.fields(&["version", "platform", "topology", "capabilities", "exists", "state"])?;
        Ok(Self {
            version: fields.optional("version", Node::parse)?,
            platforms: fields.list("platform", |node| node.word(&PLATFORMS))?,
            topologies: fields.list("topology", |node| node.word(&TOPOLOGIES))?,
            capabilities: fields.list("capabilities", Node::owned_text)?,
            exists: fields.list("exists", Node::parse)?,
            state: fields.list("state", Expectation::parse_read)?,
        })
    }

    /// The first requirement that `facts` rule out. `exists` and `state` need a cluster, and are not judged here.
    pub fn unmet(&self, facts: &Facts) -> Option<String> {
        let lacks = |what: &str, wanted: String, actual: &Option<String>| {
            format!("needs {what} {wanted}; the cluster has {}", actual.as_deref().unwrap_or("none"))
        };
        if let Some(range) = &self.version
            && !facts
                .release
                .as_ref()
                .and_then(|release| release.parse().ok())
                .is_some_and(|release| range.contains(release))
        {
            return Some(lacks("release", range.to_string(), &facts.release));
        }
        for (what, wanted, actual) in
            [("platform", &self.platforms, &facts.platform), ("topology", &self.topologies, &facts.topology)]
        {
            if !wanted.is_empty() && !actual.as_deref().is_some_and(|actual| wanted.contains(&actual)) {
                return Some(lacks(what, wanted.join(" or "), actual));
            }
        }
        self.capabilities.iter().find_map(|name| match name.strip_prefix('!') {
            Some(name) => facts.has_capability(name).then(|| format!("needs the capability {name} to be off")),
            None => (!facts.has_capability(name)).then(|| format!("needs the capability {name}")),
        })
    }

    /// Whether it asks about the release, platform, topology or capabilities.
    pub fn needs_facts(&self) -> bool {
        self.version.is_some()
            || !self.platforms.is_empty()
            || !self.topologies.is_empty()
            || !self.capabilities.is_empty()
    }

    /// The objects that it looks at.
    pub fn objects(&self) -> impl Iterator<Item = &Objects> {
        self.exists.iter().chain(self.state.iter().map(|check| &check.objects))
    }
}
