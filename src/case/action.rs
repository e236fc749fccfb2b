//! What a step does.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde_json::Value;

use crate::model::{Matcher, Objects, Scope};
use crate::parse::{Node, Parsed};
use crate::redact;
use crate::text::shell_word;

pub const KEYS: [&str; 9] = ["delete", "patch", "apply", "restore", "upgrade", "run", "drain", "reboot", "power-off"];

const fn minutes(count: u64) -> Duration {
    Duration::from_secs(count * 60)
}

#[derive(Clone, Debug)]
pub enum Action {
    Delete(Objects),
    Patch(Patch),
    Apply(Vec<(Objects, Value)>),
    Restore,
    Upgrade { timeout: Duration },
    Run(Command),
    Drain { nodes: Objects, timeout: Duration },
    Reboot(Power),
    PowerOff(Power),
}

#[derive(Clone, Debug)]
pub struct Patch {
    pub objects: Objects,
    pub body: PatchBody,
    pub of_status: bool,
}

#[derive(Clone, Debug)]
pub enum PatchBody {
    Merge(Value),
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

#[derive(Clone, Debug)]
pub struct Command {
    /// `None` for the lab host.
    pub nodes: Option<Objects>,
    pub script: String,
    pub undo: Option<String>,
    pub timeout: Duration,
    pub exit: Option<i32>,
    pub output: Option<(Matcher, String)>,
}

#[derive(Clone, Debug)]
pub struct Power {
    pub nodes: Objects,
    pub via: Via,
    pub timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    Ssh,
    Bmc,
    Annotation,
}

impl Action {
    pub fn parse(key: &str, node: &Node) -> Parsed<Self> {
        let timeout = |default| Ok(node.get("timeout").map(Node::duration).transpose()?.unwrap_or(default));
        let nodes =
            |keys: &[&str]| parse_nodes(if node.is_map() { node.fields(keys)?.require("object")? } else { node });
        let power = |default| {
            let via = match node.get("via").map(|via| via.word(&["ssh", "bmc", "annotation"])).transpose()? {
                None => default,
                Some("ssh") => Via::Ssh,
                Some("bmc") => Via::Bmc,
                Some(_) => Via::Annotation,
            };
            Ok(Power { nodes: nodes(&["object", "via", "timeout"])?, via, timeout: timeout(minutes(30))? })
        };
        Ok(match key {
            "delete" => Self::Delete(node.parse()?),
            "patch" => Self::Patch(Patch::parse(node)?),
            "apply" => Self::Apply(parse_manifests(node)?),
            "restore" => node.word(&["all"]).map(|_| Self::Restore)?,
            "upgrade" => {
                if node.is_map() {
                    node.fields(&["timeout"])?;
                } else if !node.is_null() && !node.boolean().unwrap_or(false) {
                    return Err(node.error("write `upgrade: true`; the image comes from --upgrade-to"));
                }
                Self::Upgrade { timeout: timeout(minutes(180))? }
            }
            "run" => Self::Run(Command::parse(node, timeout(minutes(2))?)?),
            "drain" => Self::Drain { nodes: nodes(&["object", "timeout"])?, timeout: timeout(minutes(15))? },
            "reboot" => Self::Reboot(power(Via::Ssh)?),
            _ => Self::PowerOff(power(Via::Bmc)?),
        })
    }

    /// The objects that it changes.
    pub fn changes(&self) -> Vec<Objects> {
        match self {
            Self::Delete(objects) | Self::Patch(Patch { objects, .. }) | Self::Drain { nodes: objects, .. } => {
                vec![objects.clone()]
            }
            Self::Reboot(power) | Self::PowerOff(power) => vec![power.nodes.clone()],
            Self::Apply(manifests) => manifests.iter().map(|(objects, _)| objects.clone()).collect(),
            Self::Restore | Self::Upgrade { .. } | Self::Run(_) => Vec::new(),
        }
    }

    /// Whether it lasts long enough to be a window of its own.
    pub fn takes_time(&self) -> bool {
        match self {
            Self::Upgrade { .. } | Self::Drain { .. } | Self::Reboot(_) | Self::PowerOff(_) => true,
            Self::Delete(_) | Self::Patch(_) | Self::Apply(_) | Self::Restore | Self::Run(_) => false,
        }
    }

    /// The longest that it waits by design.
    pub fn longest(&self) -> Duration {
        match self {
            // After the upgrade itself come the pools and the operators' settling.
            Self::Upgrade { timeout } => *timeout + minutes(95),
            Self::Drain { timeout, .. } | Self::Run(Command { timeout, .. }) => *timeout,
            Self::Reboot(power) | Self::PowerOff(power) => power.timeout,
            Self::Restore => minutes(5),
            Self::Delete(_) | Self::Patch(_) | Self::Apply(_) => Duration::ZERO,
        }
    }

    /// The same change as an engineer would type it.
    pub fn command_line(&self) -> String {
        let all = |objects: &Objects| if objects.name.is_none() && objects.selector.is_none() { " --all" } else { "" };
        let json = |objects: &Objects, value: &Value| {
            if objects.are_secrets() { shell_word(redact::HIDDEN) } else { json_word(value) }
        };
        let target = |nodes: &Objects| nodes.name.clone().unwrap_or_else(|| format!("<each of {nodes}>"));
        let power = |power: &Power, verb: &str, reset: &str, annotation: &str| match power.via {
            Via::Ssh => format!("ssh core@{} sudo systemctl {verb}", target(&power.nodes)),
            Via::Bmc => format!("# {reset} {} through its BMC", target(&power.nodes)),
            Via::Annotation => {
                format!("oc annotate bmh/{} -n openshift-machine-api {annotation}=", target(&power.nodes))
            }
        };
        match self {
            Self::Delete(objects) => format!("oc delete {objects}{} --wait=false", all(objects)),
            Self::Patch(Patch { objects, body, of_status }) => {
                let (kind, value) = match body {
                    PatchBody::Merge(value) => ("merge", value),
                    PatchBody::Json(value) => ("json", value),
                };
                let options = format!(
                    "{} --type {kind} -p {}",
                    if *of_status { " --subresource status" } else { "" },
                    json(objects, value)
                );
                match objects.name {
                    Some(_) => format!("oc patch {objects}{options}"),
                    None => format!("oc get {objects} -o json | oc patch -f -{options}"),
                }
            }
            Self::Apply(manifests) => {
                let lines = manifests.iter().map(|(objects, manifest)| {
                    format!("printf %s {} | oc apply -f -  # {objects}", json(objects, manifest))
                });
                lines.collect::<Vec<_>>().join("\n")
            }
            Self::Restore => "# undo the changes above, in reverse".into(),
            Self::Upgrade { .. } => "oc adm upgrade --allow-explicit-upgrade --to-image \"$IMAGE\"".into(),
            Self::Run(command) => command.typed(&command.script),
            Self::Drain { nodes, .. } => {
                format!("oc adm drain {} --ignore-daemonsets --delete-emptydir-data", target(nodes))
            }
            Self::Reboot(how) => power(how, "reboot", "power-cycle", "reboot.metal3.io"),
            Self::PowerOff(how) => power(how, "poweroff", "switch off", "reboot.metal3.io/operator-e2e"),
        }
    }

    /// How the change is taken back, in words.
    pub fn undo_in_words(&self) -> Option<String> {
        Some(match self {
            Self::Delete(objects) => format!("put back the saved {objects}; an operand is left for its operator"),
            Self::Patch(patch) => format!("give the patched fields of {} their earlier values", patch.objects),
            Self::Apply(_) => "delete what is new, and give what existed its earlier values".into(),
            Self::Restore => return None,
            Self::Upgrade { .. } => {
                "none once the release is accepted; if it is refused, put back desiredUpdate".into()
            }
            Self::Run(command) => command.typed(command.undo.as_ref()?),
            Self::Drain { .. } => "uncordon each node that was schedulable".into(),
            Self::Reboot(_) | Self::PowerOff(_) => {
                "switch the host on if it is off, and wait until its node is Ready".into()
            }
        })
    }
}

/// JSON as one shell word, in the single quotes that people use for it.
pub fn json_word(value: &Value) -> String {
    format!("'{}'", value.to_string().replace('\'', r"'\''"))
}

fn parse_nodes(node: &Node) -> Parsed<Objects> {
    let objects: Objects = node.parse()?;
    match ["node", "nodes", "no"].contains(&objects.kind.to_lowercase().as_str()) {
        true => Ok(objects),
        false => Err(node.error("this takes nodes, as in `node/NAME` or `nodes -l SELECTOR`")),
    }
}

fn parse_manifests(node: &Node) -> Parsed<Vec<(Objects, Value)>> {
    let manifests = node.items().iter().flat_map(|item| {
        item.get("items")
            .filter(|_| item.get("metadata").and_then(|m| m.get("name")).is_none())
            .map_or(std::slice::from_ref(item), Node::items)
    });
    let manifests: Vec<_> = manifests
        .map(|manifest| {
            let value = manifest.to_json();
            let objects = Objects::of_manifest(&value)
                .ok_or_else(|| manifest.error("a manifest needs apiVersion, kind and metadata.name"))?;
            objects
                .to_string()
                .parse::<Objects>()
                .ok()
                .filter(|again| *again == objects)
                .ok_or_else(|| manifest.error(format!("`{objects}` is not a valid name")))?;
            redact::learn_object(&value);
            Ok((objects, value))
        })
        .collect::<Parsed<_>>()?;
    if manifests.is_empty() { Err(node.error("there is no manifest to apply")) } else { Ok(manifests) }
}

impl Patch {
    fn parse(node: &Node) -> Parsed<Self> {
        let fields = node.fields(&["object", "merge", "json", "subresource"])?;
        let objects: Objects = fields.require("object")?.parse()?;
        let body = match fields.at_most_one(&["merge", "json"])? {
            Some(("merge", body)) => body.entries().map(|_| PatchBody::Merge(body.to_json()))?,
            Some((_, body)) => {
                for operation in body.items() {
                    let fields = operation.fields(&["op", "path", "value", "from"])?;
                    fields.require("op")?.word(&["add", "remove", "replace", "move", "copy", "test"])?;
                    fields.require("path")?;
                }
                PatchBody::Json(body.items().iter().map(Node::to_json).collect())
            }
            None => return Err(node.error("a patch needs `merge` or `json`")),
        };
        match &body {
            PatchBody::Merge(value) | PatchBody::Json(value) if !objects.are_secrets() => redact::learn_object(value),
            PatchBody::Merge(value) => redact::learn_secret(value),
            PatchBody::Json(_) => {
                let operations = fields.require("json")?.items().iter();
                for value in operations.filter_map(|operation| operation.get("value")).flat_map(Node::scalars) {
                    redact::learn(value);
                    redact::learn_encoded(value);
                }
            }
        }
        Ok(Self { objects, body, of_status: fields.optional("subresource", |node| node.word(&["status"]))?.is_some() })
    }
}

impl Command {
    fn parse(node: &Node, timeout: Duration) -> Parsed<Self> {
        if !node.is_map() {
            return Ok(Self { nodes: None, script: node.owned_text()?, undo: None, timeout, exit: None, output: None });
        }
        let fields = node.fields(&["on", "command", "undo", "timeout", "exit", "output"])?;
        Ok(Self {
            nodes: fields.get("on").filter(|on| on.scalar() != Some("host")).map(parse_nodes).transpose()?,
            script: fields.require("command")?.owned_text()?,
            undo: fields.optional("undo", Node::owned_text)?,
            timeout,
            exit: fields.optional("exit", Node::parse)?,
            output: fields.optional("output", |node| Ok((Matcher::of_text(node)?, node.to_string())))?,
        })
    }

    /// What the case expects of the command itself, if it says.
    pub fn expected(&self) -> Option<String> {
        let output = self.output.as_ref().map(|(_, text)| format!(" and prints {text}"));
        (self.exit.is_some() || output.is_some())
            .then(|| format!("the command exits {}{}", self.exit.unwrap_or(0), output.unwrap_or_default()))
    }

    /// The Secrets of each namespace that the script names, if it speaks of Secrets: it may print one.
    pub fn secrets(&self) -> Vec<Objects> {
        static NAMESPACE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"\s(?:-n|--namespace)[ =]?["']?([a-z0-9][a-z0-9-]*)|\s(?:-A|--all-namespaces)\b"#)
                .expect("the pattern is a constant")
        });
        if !self.script.to_lowercase().contains("secret") {
            return Vec::new();
        }
        let named = NAMESPACE.captures_iter(&self.script).map(|found| match found.get(1) {
            Some(namespace) => Scope::Namespace(namespace.as_str().to_owned()),
            None => Scope::AllNamespaces,
        });
        named.chain([Scope::Unstated]).map(|scope| Objects { scope, ..Objects::all("secrets") }).collect()
    }

    fn typed(&self, script: &str) -> String {
        match &self.nodes {
            None => format!("{script}  # on the lab host"),
            Some(nodes) => format!(
                "ssh core@{} {}",
                nodes.name.clone().unwrap_or_else(|| format!("<each of {nodes}>")),
                shell_word(script)
            ),
        }
    }
}
