//! The whole cluster at one moment, read without the product's own idea of what matters.

use std::collections::{BTreeMap, BTreeSet};

use operator_e2e::internal::{Target, is_terminating, items_at, owners, text_at, uid};
use serde_json::Value;

use crate::support::cluster::TestCluster;
use crate::support::until;

/// What Kubernetes' own controllers and the lock write all the time.
const RESTLESS: [&str; 5] = ["leases", "ipaddresses", "replicasets", "controllerrevisions", "endpoints"];
const CONTROLLERS: [&str; 2] = ["kube-controller-manager", "kube-apiserver"];

#[derive(Clone, Debug, PartialEq)]
pub struct Counted {
    pub content: Value,
    /// Each manager with each field that it owns.
    pub owners: BTreeSet<(String, String)>,
}

/// By the object's full name.
#[derive(Clone, PartialEq)]
pub struct Census(pub BTreeMap<String, Counted>);

fn leaves(tree: &Value, path: &str) -> Vec<String> {
    let children = tree.as_object().unwrap().iter().filter(|(step, _)| *step != ".");
    let below: Vec<_> = children.flat_map(|(step, child)| leaves(child, &format!("{path}/{step}"))).collect();
    if below.is_empty() && tree.get(".").is_none() { vec![path.to_owned()] } else { below }
}

impl Counted {
    pub fn of(object: &Value) -> Self {
        let mut owners = BTreeSet::new();
        for entry in items_at(object, "/metadata/managedFields") {
            let manager = text_at(entry, "/manager");
            if !CONTROLLERS.contains(&manager) {
                let without_uid = |field: &String| field.split("/k:{\"uid").next().unwrap().to_owned();
                owners.extend(
                    leaves(&entry["fieldsV1"], "").iter().map(|field| (manager.to_owned(), without_uid(field))),
                );
            }
        }
        // A Job's labels hold its UID.
        let mut content: Value = serde_json::from_str(&object.to_string().replace(uid(object), "UID")).unwrap();
        content.as_object_mut().unwrap().remove("status");
        let metadata = content["metadata"].as_object_mut().unwrap();
        metadata.retain(|key, _| {
            !["resourceVersion", "generation", "creationTimestamp", "managedFields"].contains(&key.as_str())
        });
        for owner in metadata.get_mut("ownerReferences").and_then(Value::as_array_mut).into_iter().flatten() {
            owner["uid"].take();
        }
        let annotations = metadata.entry("annotations").or_insert(serde_json::json!({})).as_object_mut().unwrap();
        annotations.retain(|key, _| !key.ends_with("/revision") && !key.ends_with("template.generation"));
        Self { content, owners }
    }
}

impl Census {
    /// `None` while something is being deleted.
    fn take(cluster: &TestCluster) -> Option<Self> {
        let mut counted = BTreeMap::new();
        let types = cluster.runtime.block_on(cluster.direct.stored_types()).unwrap();
        for resource in types.iter().filter(|resource| !RESTLESS.contains(&resource.plural.as_str())) {
            let target = Target::all(resource, None);
            for object in cluster.runtime.block_on(cluster.direct.api.read_whole(&target)).ok()? {
                let id = target.id_of(&object).to_string();
                let is_a_replica = resource.kind == "Pod" && !owners(&object).is_empty();
                if is_a_replica || id.ends_with("operator-e2e") {
                    continue;
                }
                if is_terminating(&object) {
                    return None;
                }
                counted.insert(id, Counted::of(&object));
            }
        }
        Some(Self(counted))
    }

    /// Once two in a row agree.
    pub fn at_rest(cluster: &TestCluster) -> Self {
        let mut earlier = None;
        until("the cluster to rest", || {
            let census = Self::take(cluster)?;
            (earlier.replace(census.clone()).as_ref() == Some(&census)).then_some(census)
        })
    }
}
