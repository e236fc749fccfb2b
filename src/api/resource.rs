//! Types and objects, once a cluster has said what their names mean.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::Call;
use crate::judge::Key;
use crate::model::{Objects, Scope, name_as_word};
use crate::object::kinds::qualified;

/// A role's name may hold `#`, `?` or a space, and must not leave its part of the URL.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

/// A type, in one version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

impl Resource {
    /// `api_version` is as in a manifest.
    pub fn new(api_version: &str, kind: &str, plural: &str, namespaced: bool) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self { group: group.into(), version: version.into(), kind: kind.into(), plural: plural.into(), namespaced }
    }

    /// The type Secret.
    pub fn secrets() -> Self {
        Self::new("v1", "Secret", "secrets", true)
    }

    /// The type Pod.
    pub fn pods() -> Self {
        Self::new("v1", "Pod", "pods", true)
    }

    /// The type PersistentVolumeClaim.
    pub fn claims() -> Self {
        Self::new("v1", "PersistentVolumeClaim", "persistentvolumeclaims", true)
    }

    /// As in a manifest.
    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    /// `deployments.apps`: the name that no other type has.
    pub fn name(&self) -> String {
        qualified(&self.plural, &self.group)
    }

    /// `Deployment.apps`.
    pub fn qualified_kind(&self) -> String {
        qualified(&self.kind, &self.group)
    }

    /// Whether it is this type, in any version.
    pub fn is(&self, group: &str, plural: &str) -> bool {
        self.group == group && self.plural == plural
    }

    /// Where the type's CRD is, if it has one.
    pub fn definition_path(&self) -> String {
        format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}", self.name())
    }

    /// Where its objects are, in one namespace or in all.
    pub fn collection_path(&self, namespace: Option<&str>) -> String {
        let segment = |namespace| format!("/namespaces/{}", utf8_percent_encode(namespace, RESERVED));
        let namespace = namespace.map(segment).unwrap_or_default();
        format!(
            "/{}/{}{namespace}/{}",
            if self.group.is_empty() { "api" } else { "apis" },
            self.api_version(),
            self.plural
        )
    }
}

/// The objects that a case names.
#[derive(Clone, Debug)]
pub struct Target {
    /// Their type.
    pub resource: Resource,
    /// `None` for a cluster-scoped type, or for all namespaces.
    pub namespace: Option<String>,
    /// How the case wrote them.
    pub objects: Objects,
}

impl Target {
    /// Without a stated namespace, it is `default`.
    pub fn new(resource: Resource, objects: &Objects) -> Self {
        let namespace = match &objects.scope {
            _ if !resource.namespaced => None,
            Scope::AllNamespaces => None,
            Scope::Namespace(namespace) => Some(namespace.clone()),
            Scope::Unstated => Some("default".to_owned()),
        };
        Self { resource, namespace, objects: objects.clone() }
    }

    /// Where they and their neighbours are.
    pub fn collection_path(&self) -> String {
        self.resource.collection_path(self.namespace.as_deref())
    }

    /// Every object of a type in `namespace`, or else anywhere.
    pub fn all(resource: &Resource, namespace: Option<&str>) -> Self {
        let scope = namespace.map_or(Scope::AllNamespaces, |namespace| Scope::Namespace(namespace.to_owned()));
        let scope = if resource.namespaced { scope } else { Scope::Unstated };
        Self::new(resource.clone(), &Objects { scope, ..Objects::all(&resource.name()) })
    }

    pub(super) fn list_call(&self) -> Call {
        let selector = self.objects.selector.as_ref().map_or("", |selector| &selector.text);
        Call::get(self.collection_path()).query("labelSelector", selector)
    }

    /// Whether these are Secrets.
    pub fn are_secrets(&self) -> bool {
        self.resource.is("", "secrets")
    }

    /// The one object, if it is named.
    pub fn named(&self) -> Option<ObjectId> {
        Some(ObjectId {
            resource: self.resource.clone(),
            namespace: self.namespace.clone(),
            name: self.objects.name.clone()?,
        })
    }

    /// The identity of one of them.
    pub fn id_of(&self, object: &Value) -> ObjectId {
        let Key { name, namespace } = Key::of(object);
        ObjectId { resource: self.resource.clone(), namespace: self.resource.namespaced.then_some(namespace), name }
    }

    /// Whether some object could be among both. A name that is not known yet could be any.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let may_agree = |one: &Option<String>, two: &Option<String>| match (one, two) {
            (Some(one), Some(two)) => one == two || one.contains("${") || two.contains("${"),
            _ => true,
        };
        let holds = |outer: &Self, inner: &Self| {
            outer.resource.is("", "namespaces")
                && inner.resource.namespaced
                && may_agree(&outer.objects.name, &inner.namespace)
        };
        let is_same_type = self.resource.is(&other.resource.group, &other.resource.plural);
        let is_disjoint = self
            .objects
            .selector
            .as_ref()
            .zip(other.objects.selector.as_ref())
            .is_some_and(|(one, two)| one.excludes(two));
        (is_same_type
            && !is_disjoint
            && may_agree(&self.namespace, &other.namespace)
            && may_agree(&self.objects.name, &other.objects.name))
            || holds(self, other)
            || holds(other, self)
    }

    /// Whether all of `other` is among these.
    pub fn includes(&self, other: &Self) -> bool {
        let covers = |outer: &Option<String>, inner: &Option<String>| {
            outer.as_ref().is_none_or(|outer| outer.contains("${") || Some(outer) == inner.as_ref())
        };
        self.resource.is(&other.resource.group, &other.resource.plural)
            && covers(&self.namespace, &other.namespace)
            && covers(&self.objects.name, &other.objects.name)
    }
}

/// One object, by its type and name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ObjectId {
    pub resource: Resource,
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectId {
    /// The one ClusterVersion.
    pub fn cluster_version() -> Self {
        let resource = Resource::new("config.openshift.io/v1", "ClusterVersion", "clusterversions", false);
        Self { resource, namespace: None, name: "version".into() }
    }

    /// Where it and its neighbours are.
    pub fn collection_path(&self) -> String {
        self.resource.collection_path(self.namespace.as_deref())
    }

    /// Where it is.
    pub fn path(&self) -> String {
        format!("{}/{}", self.collection_path(), utf8_percent_encode(&self.name, RESERVED))
    }

    /// The target that names this object alone.
    pub fn target(&self) -> Target {
        let mut target = Target::all(&self.resource, self.namespace.as_deref());
        target.objects.name = Some(self.name.clone());
        target
    }

    /// Where a patch of it, or of its status, goes.
    pub fn patch_path(&self, of_status: bool) -> String {
        self.path() + if of_status { "/status" } else { "" }
    }
}

/// The same object, in whichever version of its type.
impl PartialEq for ObjectId {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
            && self.namespace == other.namespace
            && self.resource.is(&other.resource.group, &other.resource.plural)
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.resource.name(), name_as_word(&self.name))?;
        self.namespace.iter().try_for_each(|namespace| write!(f, " -n {namespace}"))
    }
}
