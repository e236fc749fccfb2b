//! What lies around some cases: the namespaces that they name, and their operators' relatedObjects.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::api::{Api, ApiError, Target};
use crate::cluster::Cluster;
use crate::judge::Status;
use crate::model::{OPERATORS, Objects, Scope};
use crate::object::{items_at, name, text_at};

/// The objects and namespaces around some cases.
#[derive(Default)]
pub struct Surroundings {
    targets: BTreeMap<String, Target>,
    /// Each namespace that is named, or that something named lies in.
    pub namespaces: BTreeSet<String>,
    /// Those of them that count as a whole: all but the ones in which an operator only has a related object.
    pub whole_namespaces: BTreeSet<String>,
    /// Whether some objects are named with `-A`.
    pub is_everywhere: bool,
}

fn related_objects(entry: &Value) -> Objects {
    let given = |pointer| Some(text_at(entry, pointer).to_owned()).filter(|text| !text.is_empty());
    let kind = crate::object::kinds::qualified(text_at(entry, "/resource"), text_at(entry, "/group"));
    let name = given("/name");
    let unstated = if name.is_some() { Scope::Unstated } else { Scope::AllNamespaces };
    Objects { kind, name, scope: given("/namespace").map_or(unstated, Scope::Namespace), selector: None }
}

impl Surroundings {
    /// Around the `named` objects. A named ClusterOperator brings its relatedObjects.
    pub async fn of<'a>(
        cluster: &Cluster,
        api: &Api,
        named: impl IntoIterator<Item = &'a Objects>,
    ) -> Result<Self, ApiError> {
        let mut surroundings = Self::default();
        for objects in named {
            surroundings.add(cluster, objects);
            surroundings.is_everywhere |= objects.scope == Scope::AllNamespaces;
        }
        surroundings.whole_namespaces.clone_from(&surroundings.namespaces);
        let operators = surroundings.targets().filter(|target| target.resource.name() == OPERATORS);
        let operators: BTreeSet<_> = operators.filter_map(|target| target.objects.name.clone()).collect();
        if !operators.is_empty() {
            surroundings.add_related(cluster, api, |operator| operators.contains(name(operator))).await?;
        }
        Ok(surroundings)
    }

    /// Around the operators that are unwell now, or that `were_unwell`. Their messages are the ones that reports quote.
    pub async fn of_the_unwell(cluster: &Cluster, api: &Api, were_unwell: &BTreeSet<String>) -> Result<Self, ApiError> {
        let is_unwell =
            |operator: &Value| were_unwell.contains(name(operator)) || Status::of(operator).trouble().is_some();
        let mut surroundings = Self::default();
        surroundings.add_related(cluster, api, is_unwell).await.map(|()| surroundings)
    }

    async fn add_related(
        &mut self,
        cluster: &Cluster,
        api: &Api,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> Result<(), ApiError> {
        let Ok(Some(target)) = cluster.known_target(&Objects::all(OPERATORS)) else { return Ok(()) };
        let operators = match api.read(&target).await {
            Err(error) if error.code() == Some(403) => return Ok(()),
            operators => operators?,
        };
        for operator in operators.iter().filter(|operator| is_wanted(operator)) {
            for entry in items_at(operator, "/status/relatedObjects") {
                self.add(cluster, &related_objects(entry));
            }
        }
        Ok(())
    }

    fn add(&mut self, cluster: &Cluster, objects: &Objects) {
        let is_known = |text: &String| !text.contains("${");
        if let Scope::Namespace(namespace) = &objects.scope
            && is_known(namespace)
        {
            self.namespaces.insert(namespace.clone());
        }
        let Ok(Some(mut target)) = cluster.known_target(objects) else { return };
        if target.resource.is("", "namespaces") {
            self.namespaces.extend(objects.name.clone().filter(is_known));
            self.whole_namespaces.extend(objects.name.clone().filter(is_known));
        }
        self.namespaces.extend(target.namespace.clone().filter(is_known));
        if !target.resource.namespaced {
            target.objects.scope = Scope::Unstated;
        }
        // A name that a step has yet to pick may be any.
        target.objects.name.take_if(|name| !is_known(name));
        target.objects.selector.take_if(|selector| !is_known(&selector.text));
        if target.namespace.as_ref().is_none_or(is_known) {
            self.targets.insert(format!("{} {}", target.collection_path(), target.objects), target);
        }
    }

    /// The objects that are named or related.
    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.targets.values()
    }
}
