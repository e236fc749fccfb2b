//! Measures whether the lab is given back: the cases' surroundings before and after.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::StreamExt;

use super::extent::Surroundings;
use crate::api::{ApiError, Resource, Target};
use crate::cluster::Cluster;
use crate::object::fingerprint::{Fingerprint, difference};

/// By the object's name, as `oc` takes it.
type Fingerprints = BTreeMap<String, Fingerprint>;

/// An object that is not as it was.
pub struct Difference {
    /// The object, as `oc` names it.
    pub object: String,
    /// What has become of it.
    pub how: String,
}

/// How some surroundings were before the cases.
#[derive(Default)]
pub struct Survey {
    /// Each collection that could be read.
    collections: Vec<Target>,
    asked: HashSet<String>,
    before: Fingerprints,
    /// The types that the user may not list, which are not compared.
    pub forbidden: BTreeSet<String>,
    /// Why each other type could not be read.
    unread: BTreeMap<String, ApiError>,
}

/// Types that change by themselves every few seconds, or only mirror others.
fn is_restless(resource: &Resource) -> bool {
    ["leases", "endpoints", "events", "apirequestcounts", "certificatesigningrequests"]
        .contains(&resource.plural.as_str())
}

/// Each of `collections`, with what it holds now.
async fn look(cluster: &Cluster, collections: Vec<Target>) -> Vec<(Target, Result<Fingerprints, ApiError>)> {
    let api = cluster.api.briefly_patient();
    let read = async |target: Target| {
        let namer = target.clone();
        let reduce = move |object| Some((namer.id_of(&object).to_string(), Fingerprint::of(&object)?));
        let found = match api.read_as(&target, Arc::new(reduce)).await {
            // The type has gone, and its objects with it.
            Err(error) if error.code() == Some(404) => Ok(Vec::new()),
            found => found,
        };
        (target, found.map(Fingerprints::from_iter))
    };
    futures::stream::iter(collections).map(read).buffer_unordered(8).collect().await
}

impl Survey {
    /// Takes in those parts of `surroundings` that it does not have yet.
    pub async fn cover(&mut self, cluster: &Cluster, surroundings: &Surroundings) -> Result<()> {
        let mut types = cluster.stored_types().await.context("cannot tell how the lab is before the cases")?;
        types.retain(|resource| resource.namespaced);
        let in_namespace = |namespace| types.iter().map(move |resource| Target::all(resource, Some(namespace)));
        let whole = &surroundings.whole_namespaces;
        let mut wanted: Vec<_> = whole.iter().map(String::as_str).flat_map(in_namespace).collect();
        let is_elsewhere = |target: &&Target| target.namespace.as_ref().is_none_or(|one| !whole.contains(one));
        wanted.extend(surroundings.targets().filter(is_elsewhere).cloned());
        wanted.retain(|target| !is_restless(&target.resource) && self.asked.insert(target.objects.to_string()));
        for (target, found) in look(cluster, wanted).await {
            match found {
                Err(error) if error.code() == Some(403) => drop(self.forbidden.insert(target.resource.name())),
                Err(error) => drop(self.unread.insert(target.resource.name(), error)),
                Ok(found) => {
                    for (object, fingerprint) in found {
                        self.before.entry(object).or_insert(fingerprint);
                    }
                    self.collections.push(target);
                }
            }
        }
        Ok(())
    }

    /// What differs now. A difference is given `grace` to go away, as controllers may still be at work.
    pub async fn compare(&self, cluster: &Cluster, grace: Duration) -> Result<Vec<Difference>> {
        let start = Instant::now();
        // This waits out an outage, which the sweep does not.
        cluster.stored_types().await?;
        let mut controllers = cluster.operator_managers().await?;
        loop {
            let mut after = Fingerprints::new();
            for (target, found) in look(cluster, self.collections.clone()).await {
                after.extend(found.with_context(|| format!("cannot read {}", target.objects))?);
            }
            controllers.extend(self.before.values().chain(after.values()).flat_map(|one| one.status_writers.clone()));
            let differences = self.differences(&after, &controllers);
            if differences.is_empty() || start.elapsed() >= grace {
                return Ok(differences);
            }
            tokio::time::sleep(grace / 3).await;
        }
    }

    fn differences(&self, after: &Fingerprints, controllers: &BTreeSet<String>) -> Vec<Difference> {
        let objects: BTreeSet<_> = self.before.keys().chain(after.keys()).collect();
        let differs = |object: &String| {
            let how = difference(self.before.get(object), after.get(object), controllers)?;
            Some(Difference { object: object.clone(), how })
        };
        let unread = |(kind, error): (&String, &ApiError)| Difference {
            object: kind.clone(),
            how: format!("not compared, because {error}"),
        };
        objects.into_iter().filter_map(differs).chain(self.unread.iter().map(unread)).collect()
    }
}
