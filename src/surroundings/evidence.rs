//! What a failure leaves for the morning, in must-gather's layout.
//!
//! It is what gets attached to public bugs, so it leaves out what it cannot vouch for.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::extent::Surroundings;
use super::secrets::Vetted;
use crate::access::files::write_whole;
use crate::api::{Call, Resource, Target};
use crate::cluster::Cluster;
use crate::model::{OPERATORS, Objects};
use crate::object::{items_at, name, text_at};
use crate::redact::{redact, redact_within, vouch_for};
use crate::text::{file_name, printable};

/// Where it goes in the artifacts, in a folder for each failure.
pub const FOLDER: &str = "evidence";
const MOST_BYTES: usize = 32 << 20;
const MOST_OBJECTS_OF_A_TYPE: usize = 200;
const LOG_LINES: &str = "500";
const LOG_BYTES: &str = "262144";

struct Gatherer<'a> {
    cluster: &'a Cluster,
    folder: &'a Path,
    vetted: &'a Vetted,
    written: usize,
}

/// Saves the operators, the objects of `surroundings`, and events and pod logs in its namespaces. A namespace that
/// is not `vetted` is left out: the values of its Secrets could not be hidden.
pub async fn gather(cluster: &Cluster, folder: &Path, surroundings: &Surroundings, vetted: &Vetted) -> Result<()> {
    let mut gatherer = Gatherer { cluster, folder, vetted, written: 0 };
    gatherer.write("timestamp".into(), || Ok(format!("{}\n", jiff::Timestamp::now()))).await?;
    for kind in [OPERATORS, "clusterversions.config.openshift.io"] {
        if let Some(target) = cluster.known_target(&Objects::all(kind))? {
            gatherer.save(&target).await?;
        }
    }
    for target in surroundings.targets() {
        gatherer.save(target).await?;
    }
    let events = Resource::new("v1", "Event", "events", true);
    let (left_out, vouched): (Vec<_>, Vec<_>) =
        surroundings.namespaces.iter().cloned().partition(|namespace| !vetted.covers(namespace));
    for namespace in &vouched {
        gatherer.save(&Target::all(&events, Some(namespace))).await?;
        for pod in gatherer.save(&Target::all(&Resource::pods(), Some(namespace))).await? {
            gatherer.save_logs(namespace, &pod).await?;
        }
    }
    let left_out = left_out.join(", ");
    ensure!(
        left_out.is_empty(),
        "the objects, logs and events of {left_out} are left out, as its Secrets cannot be read"
    );
    Ok(())
}

/// Hides, in the evidence under `folder`, what has become known since it was written.
pub fn redact_again(folder: &Path) -> Result<()> {
    for file in walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let extension = file.path().extension().unwrap_or_default();
        let is_yaml = extension == "yaml";
        if !is_yaml && extension != "log" {
            continue;
        }
        let text = std::fs::read_to_string(file.path())?;
        if redact(&text) == text {
            continue;
        }
        let redacted = match is_yaml.then(|| serde_saphyr::from_str(&text).ok()).flatten() {
            Some(mut object) => {
                redact_within(&mut object);
                serde_saphyr::to_string(&object)?
            }
            None => redact(&text).into_owned(),
        };
        write_whole(file.path(), &redacted)?;
    }
    Ok(())
}

impl Gatherer<'_> {
    /// What cannot be read is left out: some evidence is better than none.
    async fn save(&mut self, target: &Target) -> Result<Vec<Value>> {
        let vouched = |mut object| {
            vouch_for(&mut object);
            Some(object)
        };
        let mut found = self.cluster.api.impatient().read_as(target, Arc::new(vouched)).await.unwrap_or_default();
        found.retain(|object| object["metadata"]["namespace"].as_str().is_none_or(|one| self.vetted.covers(one)));
        found.sort_by_cached_key(|object| std::cmp::Reverse(text_at(object, "/lastTimestamp").to_owned()));
        found.truncate(MOST_OBJECTS_OF_A_TYPE);
        let scope = target
            .namespace
            .as_ref()
            .map_or("cluster-scoped-resources".into(), |namespace| Path::new("namespaces").join(file_name(namespace)));
        let folder =
            scope.join(file_name(if target.resource.group.is_empty() { "core" } else { &target.resource.group }));
        let plural = file_name(&target.resource.plural);
        if target.objects.name.is_some() || target.objects.selector.is_some() {
            for object in found.clone() {
                let path = folder.join(&plural).join(format!("{}.yaml", file_name(name(&object))));
                self.write(path, move || Ok(serde_saphyr::to_string(&object)?)).await?;
            }
        } else if !found.is_empty() {
            let kind = format!("{}List", target.resource.kind);
            let list = json!({"apiVersion": target.resource.api_version(), "kind": kind, "items": found});
            self.write(folder.join(format!("{plural}.yaml")), move || Ok(serde_saphyr::to_string(&list)?)).await?;
        }
        Ok(found)
    }

    async fn save_logs(&mut self, namespace: &str, pod: &Value) -> Result<()> {
        let pod_name = file_name(name(pod));
        for container in items_at(pod, "/status/containerStatuses") {
            let container_name = file_name(text_at(container, "/name"));
            let folder = Path::new("namespaces").join(file_name(namespace)).join("pods").join(&pod_name);
            let folder = folder.join(&container_name).join(&container_name).join("logs");
            let has_restarted = container["restartCount"].as_u64().unwrap_or(0) > 0;
            let logs = [("false", "current.log"), ("true", "previous.log")];
            for (previous, file) in logs.into_iter().take(1 + usize::from(has_restarted)) {
                let call = Call::get(format!("/api/v1/namespaces/{namespace}/pods/{pod_name}/log"))
                    .query("container", &container_name)
                    .query("previous", previous)
                    .query("tailLines", LOG_LINES)
                    .query("limitBytes", LOG_BYTES);
                if let Ok(log) = self.cluster.api.bytes(call).await {
                    self.write(folder.join(file), move || Ok(whole_lines(&log))).await?;
                }
            }
        }
        Ok(())
    }

    /// On another thread, so that neither a long text nor a slow disk holds up the watches or the undo.
    async fn write(&mut self, path: PathBuf, text: impl FnOnce() -> Result<String> + Send + 'static) -> Result<()> {
        let path = self.folder.join(path);
        let room = MOST_BYTES - self.written;
        let write = move || {
            let text = text()?;
            ensure!(text.len() <= room, "the limit of {} MiB was reached", MOST_BYTES >> 20);
            path.parent().map(std::fs::create_dir_all).transpose()?;
            write_whole(&path, &text)?;
            Ok(text.len())
        };
        self.written += self.cluster.api.runtime().spawn_blocking(write).await??;
        Ok(())
    }
}

/// The last line may be cut, and half a secret would not be recognised.
fn whole_lines(log: &[u8]) -> String {
    let end = log.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
    printable(&redact(&String::from_utf8_lossy(&log[..end]))).into_owned()
}
