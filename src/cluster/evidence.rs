//! What a failure leaves for the morning, in must-gather's layout.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::call::Call;
use super::connection::Cluster;
use super::resource::Target;
use crate::case::{OPERATORS, Objects, Scope};
use crate::object::{items_at, name, text_at};
use crate::redact::{redact, vouch_for};
use crate::text::file_name;

const MOST_BYTES: usize = 32 << 20;
const MOST_OBJECTS_OF_A_TYPE: usize = 200;
const LOG_LINES: &str = "500";
const LOG_BYTES: &str = "262144";

struct Gatherer<'a> {
    cluster: &'a Cluster,
    folder: &'a Path,
    written: usize,
    namespaces: BTreeSet<String>,
}

/// Saves the operators, the related objects of `operators`, the `named` objects, and events and pod logs around them.
pub async fn gather(cluster: &Cluster, folder: &Path, operators: &[String], named: &[Objects]) -> Result<()> {
    let mut gatherer = Gatherer { cluster, folder, written: 0, namespaces: BTreeSet::new() };
    gatherer.write("timestamp".into(), &format!("{}\n", jiff::Timestamp::now()))?;
    let (every_operator, versions) = (Objects::all(OPERATORS), Objects::all("clusterversions.config.openshift.io"));
    let all_operators = gatherer.read(&every_operator).await.map(|(_, found)| found).unwrap_or_default();
    let involved = all_operators.iter().filter(|operator| operators.iter().any(|wanted| wanted == name(operator)));
    let related: Vec<_> = involved
        .flat_map(|operator| items_at(operator, "/status/relatedObjects"))
        .filter_map(related_objects)
        .collect();
    let wanted: Vec<_> = [&every_operator, &versions].into_iter().chain(named).chain(&related).collect();
    let namespace_of = |objects: &&Objects| match &objects.scope {
        Scope::Namespace(namespace) => Some(namespace.clone()),
        _ => objects.name.clone().filter(|_| objects.kind == "namespaces"),
    };
    gatherer.namespaces = wanted.iter().filter_map(namespace_of).collect();
    let within =
        |kind: &str, namespace: &String| Objects { scope: Scope::Namespace(namespace.clone()), ..Objects::all(kind) };
    for namespace in &gatherer.namespaces {
        // Read only so that their values are known, and so hidden in what follows.
        gatherer.read(&within("secrets", namespace)).await;
    }
    for objects in wanted {
        gatherer.save(objects).await?;
    }
    for namespace in gatherer.namespaces.clone() {
        gatherer.save(&within("events", &namespace)).await?;
        for pod in gatherer.save(&within("pods", &namespace)).await? {
            gatherer.save_logs(&namespace, &pod).await?;
        }
    }
    Ok(())
}

/// Through the parser, because these names come from the cluster and go into URLs.
fn related_objects(entry: &Value) -> Option<Objects> {
    let part = |before: &str, pointer| {
        Some(text_at(entry, pointer))
            .filter(|text| !text.is_empty())
            .map(|text| format!("{before}{text}"))
            .unwrap_or_default()
    };
    format!(
        "{}{}{}{}",
        text_at(entry, "/resource"),
        part(".", "/group"),
        part("/", "/name"),
        part(" -n ", "/namespace")
    )
    .parse()
    .ok()
}

impl Gatherer<'_> {
    /// What cannot be read is left out: some evidence is better than none.
    async fn read(&self, objects: &Objects) -> Option<(Target, Vec<Value>)> {
        let target = self.cluster.known_target(objects).ok()??;
        let found = self.cluster.api.impatient().read(&target).await.ok()?;
        Some((target, found))
    }

    async fn save(&mut self, objects: &Objects) -> Result<Vec<Value>> {
        let Some((target, mut found)) = self.read(objects).await.filter(|(_, found)| !found.is_empty()) else {
            return Ok(Vec::new());
        };
        found.sort_by_cached_key(|object| std::cmp::Reverse(text_at(object, "/lastTimestamp").to_owned()));
        found.truncate(MOST_OBJECTS_OF_A_TYPE);
        found.iter_mut().for_each(vouch_for);
        let scope = target
            .namespace
            .as_ref()
            .map_or("cluster-scoped-resources".into(), |namespace| Path::new("namespaces").join(file_name(namespace)));
        let folder =
            scope.join(file_name(if target.resource.group.is_empty() { "core" } else { &target.resource.group }));
        let plural = file_name(&target.resource.plural);
        if objects.name.is_none() && objects.selector.is_none() {
            let list = json!({"apiVersion": target.resource.api_version(), "kind": format!("{}List", target.resource.kind), "items": found});
            self.write(folder.join(format!("{plural}.yaml")), &serde_saphyr::to_string(&list)?)?;
        } else {
            for object in &found {
                self.write(
                    folder.join(&plural).join(format!("{}.yaml", file_name(name(object)))),
                    &serde_saphyr::to_string(object)?,
                )?;
            }
        }
        Ok(found)
    }

    async fn save_logs(&mut self, namespace: &str, pod: &Value) -> Result<()> {
        for container in items_at(pod, "/status/containerStatuses") {
            let (pod, container_name) = (file_name(name(pod)), file_name(text_at(container, "/name")));
            let has_restarted = container["restartCount"].as_u64().unwrap_or(0) > 0;
            for (previous, file) in
                [("false", "current.log"), ("true", "previous.log")].into_iter().take(1 + usize::from(has_restarted))
            {
                let call = Call::get(format!("/api/v1/namespaces/{namespace}/pods/{pod}/log"))
                    .query("container", &container_name)
                    .query("previous", previous);
                if let Ok(log) =
                    self.cluster.api.bytes(call.query("tailLines", LOG_LINES).query("limitBytes", LOG_BYTES)).await
                {
                    // The last line may be cut, and half a secret would not be recognised.
                    let log = String::from_utf8_lossy(
                        &log[..log.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1)],
                    );
                    let path = [
                        "namespaces",
                        &file_name(namespace),
                        "pods",
                        &pod,
                        &container_name,
                        &container_name,
                        "logs",
                        file,
                    ]
                    .iter()
                    .collect();
                    self.write(path, &crate::text::printable(&redact(&log)))?;
                }
            }
        }
        Ok(())
    }

    fn write(&mut self, path: PathBuf, text: &str) -> Result<()> {
        self.written += text.len();
        ensure!(self.written <= MOST_BYTES, "the limit of {} MiB was reached", MOST_BYTES >> 20);
        let path = self.folder.join(path);
        path.parent().map(std::fs::create_dir_all).transpose()?;
        Ok(std::fs::write(path, text)?)
    }
}
