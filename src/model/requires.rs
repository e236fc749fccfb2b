//! `requires` and `when`: which clusters a case, step or expectation is for.

use serde::{Deserialize, Serialize};

use super::objects::Objects;
use super::state::Situation;
use super::version::VersionRange;
use crate::parse::{Definitions, Node, Parsed, Typed, form, words};

words! {
    enum Platform {
        BareMetal = "BareMetal",
        None = "None",
        External = "External",
        Aws = "AWS",
        Azure = "Azure",
        Gcp = "GCP",
        OpenStack = "OpenStack",
        VSphere = "VSphere",
        Nutanix = "Nutanix",
        KubeVirt = "KubeVirt",
        Libvirt = "Libvirt",
        OVirt = "oVirt",
        IbmCloud = "IBMCloud",
        PowerVs = "PowerVS",
        AlibabaCloud = "AlibabaCloud",
        EquinixMetal = "EquinixMetal",
    }
}

words! {
    enum Topology {
        HighlyAvailable = "HighlyAvailable",
        SingleReplica = "SingleReplica",
        DualReplica = "DualReplica",
        HighlyAvailableArbiter = "HighlyAvailableArbiter",
        External = "External",
    }
}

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
    /// The containers that ran real code, among stand-ins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub real_operators: Vec<String>,
}

/// ClusterVersion's lists of optional components.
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

form! {
    #[derive(Clone, Debug, Default)]
    struct RequiresForm {
        /// A nightly counts as its release.
        version: Option<VersionRange>,
        platform: Vec<Platform>,
        topology: Vec<Topology>,
        /// A leading ! asks for the capability to be off.
        capabilities: Vec<String>,
        exists: Vec<Objects>,
        state: Vec<Situation>,
    }
}

/// Which clusters something is for. By default, all.
#[derive(Clone, Debug, Default)]
pub struct Requires {
    asks: RequiresForm,
    /// As it is written, if it is.
    pub text: Option<String>,
}

impl Typed for Requires {
    fn read(node: &Node) -> Parsed<Self> {
        Ok(Self { asks: RequiresForm::read(node)?, text: Some(node.to_string()) })
    }

    fn schema(definitions: &mut Definitions) -> serde_json::Value {
        definitions.named("requires", RequiresForm::schema)
    }

    fn omitted() -> Option<Self> {
        Some(Self::default())
    }
}

impl Requires {
    /// The first requirement that `facts` rule out. `exists` and `state` need a cluster, and are not judged here.
    pub fn unmet(&self, facts: &Facts) -> Option<String> {
        let RequiresForm { version, platform, topology, capabilities, .. } = &self.asks;
        let lacks = |what: &str, wanted: String, actual: &Option<String>| {
            format!("needs {what} {wanted}; the cluster has {}", actual.as_deref().unwrap_or("none"))
        };
        let release = facts.release.as_ref().and_then(|release| release.parse().ok());
        if let Some(range) = version.as_ref().filter(|range| !release.is_some_and(|release| range.contains(release))) {
            return Some(lacks("release", range.to_string(), &facts.release));
        }
        let platforms: Vec<_> = platform.iter().map(|platform| platform.word()).collect();
        let topologies: Vec<_> = topology.iter().map(|topology| topology.word()).collect();
        for (what, wanted, actual) in
            [("platform", platforms, &facts.platform), ("topology", topologies, &facts.topology)]
        {
            if !wanted.is_empty() && !actual.as_deref().is_some_and(|actual| wanted.contains(&actual)) {
                return Some(lacks(what, wanted.join(" or "), actual));
            }
        }
        capabilities.iter().find_map(|name| match name.strip_prefix('!') {
            Some(name) => facts.has_capability(name).then(|| format!("needs the capability {name} to be off")),
            None => (!facts.has_capability(name)).then(|| format!("needs the capability {name}")),
        })
    }

    /// Whether it asks about the release, platform, topology or capabilities.
    pub fn needs_facts(&self) -> bool {
        let RequiresForm { version, platform, topology, capabilities, .. } = &self.asks;
        version.is_some() || !platform.is_empty() || !topology.is_empty() || !capabilities.is_empty()
    }

    /// The objects that must exist.
    pub fn existing(&self) -> &[Objects] {
        &self.asks.exists
    }

    /// The states that objects must be in.
    pub fn situations(&self) -> &[Situation] {
        &self.asks.state
    }

    /// The objects that it looks at.
    pub fn objects(&self) -> impl Iterator<Item = &Objects> {
        self.existing().iter().chain(self.situations().iter().map(|situation| &situation.objects))
    }

    /// `words`, and this after them if it asks anything.
    pub fn qualify(&self, words: String) -> String {
        match &self.text {
            Some(text) => format!("{words} (when {text})"),
            None => words,
        }
    }
}
