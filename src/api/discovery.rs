//! What `co`, `ds` or `configs.samples` mean on this cluster.

use std::collections::HashSet;

use anyhow::{Result, bail};
use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::Value;

use super::call::Call;
use super::client::{Api, ApiError};
use super::resource::Resource;
use crate::object::{items_at, text_at};
use crate::text::suggestion;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

struct ServedType {
    resource: Resource,
    /// Its plural, singular, kind and short names.
    names: Vec<String>,
    can_watch: bool,
    can_delete: bool,
}

#[derive(Default)]
struct Catalogue {
    /// Each group's preferred version comes first.
    entries: Vec<ServedType>,
    /// The groups that did not answer. One broken aggregated API must not hide the others.
    unanswered: Vec<String>,
}

/// The types that a cluster serves.
#[derive(Default)]
pub struct Discovery(Mutex<Catalogue>);

impl Discovery {
    /// Asks the cluster again.
    pub async fn refresh(&self, api: &Api) -> Result<(), ApiError> {
        let ask = |path| api.patiently(Call::get(path).accept(AGGREGATED));
        let (core, groups) = futures::try_join!(ask("/api"), ask("/apis"))?;
        let mut catalogue = Catalogue::default();
        if groups["kind"] == "APIGroupDiscoveryList" {
            items_at(&core, "/items")
                .iter()
                .chain(items_at(&groups, "/items"))
                .for_each(|group| catalogue.add_aggregated(group));
        } else {
            let versions = items_at(&groups, "/groups").iter().flat_map(|group| items_at(group, "/versions"));
            let paths: Vec<_> = ["/api/v1".to_owned()]
                .into_iter()
                .chain(versions.map(|version| format!("/apis/{}", text_at(version, "/groupVersion"))))
                .collect();
            let replies =
                futures::stream::iter(paths).map(|path| async move { (api.once(Call::get(&path)).await, path) });
            for (reply, path) in replies.buffered(8).collect::<Vec<_>>().await {
                match reply {
                    Ok(list) => items_at(&list, "/resources")
                        .iter()
                        .for_each(|entry| catalogue.add(text_at(&list, "/groupVersion"), entry)),
                    Err(_) => catalogue.unanswered.push(path.trim_start_matches("/apis/").to_owned()),
                }
            }
        }
        *self.0.lock() = catalogue;
        Ok(())
    }

    /// The type called `written`, by what was discovered last.
    pub fn known(&self, written: &str) -> Result<Option<Resource>> {
        let catalogue = self.0.lock();
        let written = written.to_lowercase();
        let (name, qualifier) = written.split_once('.').unwrap_or((&written, ""));
        let is_exact = |resource: &Resource| {
            qualifier == resource.group
                || qualifier
                    .strip_prefix(&resource.version)
                    .is_some_and(|rest| rest.trim_start_matches('.') == resource.group)
        };
        let fits = |entry: &&ServedType| {
            entry.names.iter().any(|known| known == name)
                && (is_exact(&entry.resource) || entry.resource.group.starts_with(qualifier))
        };
        let mut found: Vec<_> = catalogue.entries.iter().filter(fits).collect();
        found.dedup_by(|later, first| later.resource.group == first.resource.group);
        // Unqualified, "exact" is the core group: `nodes` never means `nodes.config.openshift.io`.
        let preferences: [&dyn Fn(&ServedType) -> bool; 3] =
            [&|entry| is_exact(&entry.resource), &|entry| entry.can_watch, &|entry| {
                entry.resource.group != "extensions"
            }];
        for is_preferred in preferences {
            if found.iter().any(|entry| is_preferred(entry)) {
                found.retain(|entry| is_preferred(entry));
            }
        }
        match found.as_slice() {
            [] => Ok(None),
            [only] => Ok(Some(only.resource.clone())),
            several => bail!(
                "the type `{written}` is ambiguous; write one of {}",
                several.iter().map(|entry| entry.resource.name()).collect::<Vec<_>>().join(", ")
            ),
        }
    }

    /// The plural, singular, kind and short names of `resource`.
    pub fn names_of(&self, resource: &Resource) -> Vec<String> {
        let catalogue = self.0.lock();
        let mut names = catalogue
            .entries
            .iter()
            .find(|entry| entry.resource == *resource)
            .map(|entry| entry.names.clone())
            .unwrap_or_default();
        names.dedup();
        names
    }

    /// The type of `resource`, in the version that the cluster prefers.
    pub fn preferred(&self, resource: &Resource) -> Option<Resource> {
        let catalogue = self.0.lock();
        let mut served = catalogue.entries.iter().map(|entry| &entry.resource);
        served.find(|served| served.is(&resource.group, &resource.plural)).cloned()
    }

    /// Each type whose objects are stored and can be owned, once. Events are a log, and are left out.
    pub fn stored_types(&self) -> Vec<Resource> {
        let catalogue = self.0.lock();
        let is_an_alias =
            |resource: &Resource| ["extensions", "project.openshift.io"].contains(&resource.group.as_str());
        let stored = catalogue.entries.iter().filter(|entry| entry.can_watch && entry.can_delete);
        let types = stored.map(|entry| &entry.resource).filter(|one| !is_an_alias(one) && one.plural != "events");
        let mut seen = HashSet::new();
        types.filter(|resource| seen.insert(resource.name())).cloned().collect()
    }

    /// An API group that did not answer, and may have the type `written`.
    pub fn silent_group(&self, written: &str) -> Option<String> {
        let written = written.to_lowercase();
        let qualifier = written.split_once('.').map_or("", |(_, qualifier)| qualifier);
        let may_have_it = |api_version: &&String| {
            let (group, version) = api_version.split_once('/').unwrap_or_default();
            group.starts_with(qualifier) || qualifier == format!("{version}.{group}")
        };
        self.0.lock().unanswered.iter().find(may_have_it).cloned()
    }

    /// Words to add where `written` is not known.
    pub fn hint(&self, written: &str) -> String {
        let catalogue = self.0.lock();
        let close = suggestion(written, catalogue.entries.iter().flat_map(|entry| &entry.names).map(String::as_str));
        match catalogue.unanswered.as_slice() {
            [] => close,
            groups => format!("{close} (discovery failed for {})", groups.join(", ")),
        }
    }
}

impl Catalogue {
    fn add_aggregated(&mut self, group: &Value) {
        for version in items_at(group, "/versions") {
            let api_version = format!("{}/{}", text_at(group, "/metadata/name"), text_at(version, "/version"));
            if version["freshness"] == "Stale" {
                self.unanswered.push(api_version.clone());
            }
            for entry in items_at(version, "/resources").iter() {
                self.add(&api_version, entry);
            }
        }
    }

    /// Takes an entry in the aggregated form or in the older one.
    fn add(&mut self, api_version: &str, entry: &Value) {
        let either =
            |new, old| Some(text_at(entry, new)).filter(|text| !text.is_empty()).unwrap_or(text_at(entry, old));
        let plural = either("/resource", "/name");
        let kind = either("/responseKind/kind", "/kind");
        if plural.contains('/') {
            return;
        }
        let short_names = items_at(entry, "/shortNames").iter().filter_map(Value::as_str);
        self.entries.push(ServedType {
            resource: Resource::new(
                api_version,
                kind,
                plural,
                entry["scope"] == "Namespaced" || entry["namespaced"] == true,
            ),
            names: [plural, kind, either("/singularResource", "/singularName")]
                .into_iter()
                .chain(short_names)
                .map(str::to_lowercase)
                .collect(),
            can_watch: items_at(entry, "/verbs").iter().any(|verb| verb == "watch"),
            can_delete: items_at(entry, "/verbs").iter().any(|verb| verb == "delete"),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn resolve(written: &str) -> String {
        let mut catalogue = Catalogue::default();
        for (api_version, plural, kind) in [
            ("v1", "nodes", "Node"),
            ("extensions/v1beta1", "daemonsets", "DaemonSet"),
            ("apps/v1", "daemonsets", "DaemonSet"),
            ("config.openshift.io/v1", "nodes", "Node"),
            ("samples.operator.openshift.io/v1", "configs", "Config"),
            ("operator.openshift.io/v1", "configs", "Config"),
        ] {
            catalogue.add(api_version, &json!({"name": plural, "kind": kind, "verbs": ["watch"]}));
        }
        match Discovery(Mutex::new(catalogue)).known(written) {
            Ok(found) => found.map(|resource| resource.name()).unwrap_or_default(),
            Err(error) => error.to_string(),
        }
    }

    #[rstest::rstest]
    #[case("Node", "nodes")]
    #[case("nodes.config", "nodes.config.openshift.io")]
    #[case("daemonset", "daemonsets.apps")]
    #[case("daemonset.v1.apps", "daemonsets.apps")]
    #[case("configs.samples", "configs.samples.operator.openshift.io")]
    #[case(
        "configs",
        "the type `configs` is ambiguous; write one of configs.samples.operator.openshift.io, configs.operator.openshift.io"
    )]
    #[case("nodez", "")]
    fn types_resolve_as_for_oc(#[case] written: &str, #[case] expected: &str) {
        assert_eq!(resolve(written), expected);
    }
}
