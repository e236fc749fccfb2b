//! The manifests that a user installs, read as the version operator reads a release's.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::access::files::read_text;
use crate::model::{Objects, Version};
use crate::object::{items_at, text_at};
use crate::parse::{Node, Place, yaml};

/// What stands for the version until a release is built.
const SNAPSHOT: &str = "0.0.1-snapshot";
const PROFILES: &str = "include.release.openshift.io/";
const OUR_PROFILE: &str = "include.release.openshift.io/self-managed-high-availability";

/// One object to install.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub place: Place,
    pub object: Value,
    /// Whether the version operator looks after it, because it came with a ClusterOperator.
    pub is_of_the_release: bool,
}

/// Whether the version operator of an ordinary bare-metal cluster would apply `object`.
fn is_included(object: &Value) -> bool {
    let Some(annotations) = object["metadata"]["annotations"].as_object() else { return true };
    let text = |key: &str| annotations.get(key).and_then(Value::as_str);
    let is_of_a_profile = annotations.keys().any(|key| key.starts_with(PROFILES));
    let feature_sets = text("release.openshift.io/feature-set");
    (!is_of_a_profile || text(OUR_PROFILE) == Some("true"))
        && feature_sets.is_none_or(|sets| sets.split(',').any(|set| set == "Default"))
        && text("release.openshift.io/delete").is_none()
}

fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let is_a_manifest = |file: &PathBuf| {
        let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
        ["yaml", "yml", "json"].iter().any(|known| extension == *known)
    };
    let entries = std::fs::read_dir(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).filter(is_a_manifest).collect();
    files.sort();
    Ok(files)
}

fn read_one(node: &Node) -> Result<Manifest> {
    let object = node.to_json();
    if object["kind"] == "Secret" {
        crate::redact::learn_secret(&object);
    }
    if object["kind"] == "Kustomization" || (object["kind"].is_null() && object["resources"].is_array()) {
        return Err(node.error("this is for kustomize; install what `oc kustomize` prints").into());
    }
    if Objects::of_manifest(&object).is_none() {
        return Err(node.error("a manifest needs `apiVersion`, `kind` and `metadata.name`").into());
    }
    Ok(Manifest { place: node.place.clone(), object, is_of_the_release: false })
}

/// The manifests in a file, or in the files of a folder.
pub fn read(path: &Path) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for file in files_at(path)? {
        for document in yaml::documents(&file.display().to_string(), &read_text(&file)?)? {
            let is_a_list = document.get("kind").and_then(Node::scalar).is_some_and(|kind| kind.ends_with("List"));
            for node in document.get("items").filter(|_| is_a_list).unwrap_or(&document).items() {
                manifests.push(read_one(node)?);
            }
        }
    }
    manifests.retain(|manifest| is_included(&manifest.object));
    ensure!(!manifests.is_empty(), "{} holds no manifest for a self-managed cluster", path.display());
    let is_of_the_release = manifests.iter().any(|manifest| manifest.is("ClusterOperator"));
    Ok(manifests.into_iter().map(|manifest| Manifest { is_of_the_release, ..manifest }).collect())
}

impl Manifest {
    /// Whether it is of this kind.
    pub fn is(&self, kind: &str) -> bool {
        self.object["kind"] == kind
    }

    /// Whether it is applied as it is. Types go in before all else, and a ClusterOperator's status is its operator's to write.
    pub fn is_applied(&self) -> bool {
        !self.is("CustomResourceDefinition") && !self.is("ClusterOperator")
    }

    /// Whether it is made if it is missing, and else left alone.
    pub fn is_create_only(&self) -> bool {
        self.object["metadata"]["annotations"]["release.openshift.io/create-only"] == "true"
    }

    /// The object, as `release` has it.
    pub fn for_release(&self, release: Version) -> Result<Value> {
        Ok(serde_json::from_str(&self.object.to_string().replace(SNAPSHOT, &release.to_string()))?)
    }

    /// The containers of its pods, if it has any.
    pub fn containers(&self) -> impl Iterator<Item = &Value> {
        let pod = self.object.pointer("/spec/template").unwrap_or(&self.object);
        items_at(pod, "/spec/initContainers").iter().chain(items_at(pod, "/spec/containers"))
    }

    /// When it is applied: pods after what they need, and webhooks after all that they would refuse until they are served.
    pub fn turn(&self) -> u8 {
        match text_at(&self.object, "/kind") {
            "Namespace" => 0,
            "ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration" => 3,
            _ if self.containers().next().is_some() => 2,
            _ => 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[rstest::rstest]
    #[case(json!({}), true)]
    #[case(json!({OUR_PROFILE: "true", "include.release.openshift.io/hypershift": "true"}), true)]
    #[case(json!({"include.release.openshift.io/hypershift": "true"}), false)]
    #[case(json!({OUR_PROFILE: "true", "release.openshift.io/delete": "true"}), false)]
    #[case(json!({"release.openshift.io/feature-set": "TechPreviewNoUpgrade"}), false)]
    #[case(json!({"release.openshift.io/feature-set": "OKD,Default"}), true)]
    fn a_manifest_for_another_kind_of_cluster_is_left_out(#[case] annotations: Value, #[case] expected: bool) {
        assert_eq!(is_included(&json!({"metadata": {"annotations": annotations}})), expected);
    }
}
