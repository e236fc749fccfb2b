//! The image streams and templates of the samples stand-in. This follows the source, and runs of the real operator.

use anyhow::Result;
use serde_json::{Value, json};

use crate::api::Call;
use crate::model::Version;
use crate::object::{items_at, text_at};
use crate::sandbox::kit::Kit;

const MANAGED: &str = "samples.operator.openshift.io/managed";
const VERSION: &str = "samples.operator.openshift.io/version";
/// The selection that holds the sample image streams.
pub const STREAMS: &str = "imagestreams -n openshift";
/// The same for templates.
pub const TEMPLATES: &str = "templates -n openshift";

/// A few of the real operator's hundred.
fn inventory(config: &Value, release: Version) -> Vec<Value> {
    let registry = Some(text_at(config, "/spec/samplesRegistry")).filter(|given| !given.is_empty());
    let registry = registry.unwrap_or("registry.example.invalid");
    let metadata = |name: &str| json!({"name": name, "namespace": "openshift", "labels": {MANAGED: "true"}, "annotations": {VERSION: release.to_string()}});
    let stream = |name| {
        let tag =
            json!({"name": "latest", "from": {"kind": "DockerImage", "name": format!("{registry}/samples/{name}")}});
        json!({"apiVersion": "image.openshift.io/v1", "kind": "ImageStream", "metadata": metadata(name), "spec": {"tags": [tag]}})
    };
    let template = |name| json!({"apiVersion": "template.openshift.io/v1", "kind": "Template", "metadata": metadata(name), "objects": [], "message": "A sample"});
    vec![stream("ruby"), stream("jenkins"), template("jenkins-ephemeral")]
}

/// Installs each sample that `config` does not skip. One of the same name is taken over, whoever made it: at once if
/// the Config `is_new`, and else unless it claims to be of this release.
pub async fn install(kit: &Kit, config: &Value, release: Version, is_new: bool) -> Result<()> {
    for mut sample in inventory(config, release) {
        let is_a_stream = sample["kind"] == "ImageStream";
        let skipped =
            items_at(config, if is_a_stream { "/spec/skippedImagestreams" } else { "/spec/skippedTemplates" });
        let is_skipped = skipped.contains(&sample["metadata"]["name"]);
        match kit.cluster.api.get(&kit.id_of(&sample).await?.path()).await? {
            None if is_skipped => {}
            None => drop(kit.create(&sample).await?),
            Some(present) if is_skipped => {
                if is_new && present["metadata"]["labels"][MANAGED].is_string() {
                    kit.merge(&present, &json!({"metadata": {"labels": {MANAGED: "false"}}})).await?;
                }
            }
            Some(present) if is_new || present["metadata"]["annotations"][VERSION] != *release.to_string() => {
                if let Some(tags) = sample.pointer_mut("/spec/tags").and_then(Value::as_array_mut) {
                    tags.extend(items_at(&present, "/spec/tags").iter().filter(|tag| tag["name"] != "latest").cloned());
                }
                kit.cluster
                    .api
                    .once(Call::merge_unchanged(kit.id_of(&present).await?.path(), &present, &sample))
                    .await?;
            }
            Some(_) => {}
        }
    }
    Ok(())
}

/// Deletes whatever is labelled as managed, skipped or not.
pub async fn remove(kit: &Kit) -> Result<()> {
    for objects in [STREAMS, TEMPLATES] {
        for sample in kit.read(&format!("{objects} -l {MANAGED}=true")).await? {
            kit.delete(&sample).await?;
        }
    }
    Ok(())
}
