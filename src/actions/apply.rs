//! `apply`.

use anyhow::Result;
use futures::future::LocalBoxFuture;
use serde_json::Value;

use super::action::{Act, Outlook, Stage, Touch};
use super::patch::shown;
use crate::judge::Check;
use crate::model::{Objects, Variables};
use crate::parse::{Definitions, Node, Parsed, Place, Typed};
use crate::redact;
use crate::timeline::Reply;

/// Creates the objects of some manifests. One that exists gets its manifest as a merge patch.
#[derive(Debug)]
pub struct Apply(Vec<(Objects, Value)>);

/// The items of a List, or else the manifest itself.
fn unlisted(manifest: &Node) -> &[Node] {
    let has_a_name = manifest.get("metadata").and_then(|metadata| metadata.get("name")).is_some();
    manifest.get("items").filter(|_| !has_a_name).map_or(std::slice::from_ref(manifest), Node::items)
}

fn read_manifest(manifest: &Node) -> Parsed<(Objects, Value)> {
    let value = manifest.to_json();
    let objects = Objects::of_manifest(&value)
        .ok_or_else(|| manifest.error("a manifest needs apiVersion, kind and metadata.name"))?;
    if objects.to_string().parse().as_ref() != Ok(&objects) {
        return Err(manifest.error(format!("`{objects}` is not a valid name")));
    }
    redact::learn_object(&value);
    Ok((objects, value))
}

impl Typed for Apply {
    fn read(node: &Node) -> Parsed<Self> {
        let manifests: Vec<_> = node.items().iter().flat_map(unlisted).map(read_manifest).collect::<Parsed<_>>()?;
        if manifests.is_empty() { Err(node.error("there is no manifest to apply")) } else { Ok(Self(manifests)) }
    }

    fn schema(_: &mut Definitions) -> Value {
        serde_json::json!({"type": ["string", "object", "array"], "description": "A manifest, or its path from the case."})
    }
}

impl Act for Apply {
    fn outlook(&self) -> Outlook {
        Outlook::of_write(self.0.iter().map(|(objects, _)| (Touch::Creates, objects.clone())).collect())
    }

    fn command_line(&self) -> String {
        let line = |(objects, manifest): &(Objects, Value)| {
            format!("printf %s {} | oc apply -f -  # {objects}", shown(objects, manifest))
        };
        self.0.iter().map(line).collect::<Vec<_>>().join("\n")
    }

    fn undo_in_words(&self) -> Option<String> {
        Some("delete what is new, and give what existed its earlier values".into())
    }

    fn perform<'a>(&'a self, stage: &'a mut dyn Stage, _: &'a Variables) -> LocalBoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            for (objects, manifest) in &self.0 {
                let target = stage.cluster().target(objects).await?;
                stage.changes()?.apply(&target, manifest).await?;
            }
            Ok(Reply::Done)
        })
    }

    fn judge(&self, _: Reply, _: bool, _: &Place) -> Result<Vec<Check>, String> {
        Ok(Vec::new())
    }
}
