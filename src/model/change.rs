//! The terms in which a change to a lab is described.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::parse::{Definitions, Node, Parsed, Typed, words};

words! {
    /// What a case uses beyond reading and writing objects.
    pub enum Need {
        /// An upgrade of the cluster.
        Upgrade = "upgrade",
        /// Taking a host or its kubelet down.
        Reboot = "reboot",
        /// A change that cannot be undone.
        Destroy = "destroy",
        /// A shell on the lab host.
        Ssh = "ssh",
        /// Changes to hosts, whose reach no list of objects describes.
        Hosts = "hosts",
    }
}

/// A need that `--allow` can grant.
#[derive(Clone, Copy, Debug)]
pub struct Grant(pub Need);

impl Grant {
    /// All of them.
    pub const NEEDS: [Need; 3] = [Need::Upgrade, Need::Reboot, Need::Destroy];
}

impl Typed for Grant {
    fn read(node: &Node) -> Parsed<Self> {
        node.one_of(&Self::NEEDS, Need::word).map(Self)
    }

    fn schema(_: &mut Definitions) -> Value {
        serde_json::json!({"enum": Self::NEEDS.map(Need::word)})
    }
}

words! {
    /// How a host's power is switched.
    pub enum Via {
        /// By `systemctl` on the node.
        Ssh = "ssh",
        /// By its BMC.
        Bmc = "bmc",
        /// By the baremetal operator, on an annotation.
        Annotation = "annotation",
    }
}

/// What a patch writes.
#[derive(Clone, Debug)]
pub enum PatchBody {
    /// A JSON merge patch.
    Merge(Value),
    /// The operations of a JSON patch.
    Json(Value),
}

impl PatchBody {
    /// The top-level fields that it writes, less those that only say what the object is.
    pub fn sections(&self) -> Vec<&str> {
        let mut sections: Vec<_> = match self {
            Self::Merge(patch) => patch.as_object().into_iter().flatten().map(|(key, _)| key.as_str()).collect(),
            Self::Json(patch) => {
                let writes = patch.as_array().into_iter().flatten().filter(|operation| operation["op"] != "test");
                writes.filter_map(|operation| operation["path"].as_str()?.split('/').nth(1)).collect()
            }
        };
        sections.retain(|section| !["apiVersion", "kind"].contains(section));
        sections
    }
}

/// A step as plans, reports and Polarion show it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OutlineStep {
    /// What it does, in words.
    pub title: String,
    /// The same as a command line.
    pub command: Option<String>,
    /// How that is taken back.
    pub undo: Option<String>,
    /// Each expected result.
    pub expected: Vec<String>,
}
