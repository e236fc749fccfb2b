//! The ways in which Rust can give a part of a case.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::{Objects, Scope};
use crate::object::name;
use crate::parse::{Content, Node, Parsed, Place, Typed, yaml};

/// A part of a case, written as in a case file (`"{Available: True}"`) or computed (`json!({…})`).
///
/// Use JSON for anything that comes from a cluster: it needs no quoting.
#[derive(Clone, Debug)]
pub enum Yaml {
    /// YAML text.
    Text(String),
    /// A computed value.
    Json(Value),
}

impl From<&str> for Yaml {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<Value> for Yaml {
    fn from(value: Value) -> Self {
        Self::Json(value)
    }
}

impl From<usize> for Yaml {
    fn from(count: usize) -> Self {
        Self::Json(count.into())
    }
}

impl Yaml {
    /// Its tree, all of which stands at `place`.
    pub(super) fn node(self, place: &Place) -> Parsed<Node> {
        match self {
            Self::Json(value) => Ok(Node::from_json(place, &value)),
            Self::Text(text) => {
                yaml::document("", &text).map(|node| relocated(node, place)).map_err(|fault| place.error(fault.cause))
            }
        }
    }

    pub(super) fn read<T: Typed>(self, place: &Place) -> Parsed<T> {
        T::read(&self.node(place)?)
    }
}

fn relocated(node: Node, place: &Place) -> Node {
    let entry = |(key, value)| (relocated(key, place), relocated(value, place));
    let content = match node.content {
        Content::List(items) => Content::List(items.into_iter().map(|item| relocated(item, place)).collect()),
        Content::Map(entries) => Content::Map(entries.into_iter().map(entry).collect()),
        scalar => scalar,
    };
    Node { place: place.clone(), content }
}

/// Marks the form of [`Given`] that is written as in a case file.
pub enum AsWritten {}

/// Marks the form of [`Given`] that the compiler checks.
pub enum AsTyped {}

/// Something that can be given as it is written in a case file, or as a Rust value.
///
/// | For | Text | Rust |
/// |---|---|---|
/// | A duration | `"2m"` | [`Duration`] |
/// | Objects | `"deployment/a -n b"` | A reference to an object of k8s-openapi or kube |
/// | A manifest | YAML or `json!` | The same |
/// | An importance, or something that a case uses | `"high"`, `"ssh"` | [`Importance`](crate::Importance), [`Need`](crate::Need) |
pub trait Given<T, Form> {
    #[doc(hidden)]
    fn given(self, place: &Place) -> Parsed<T>;
}

impl<T: Typed, Text: AsRef<str> + ?Sized> Given<T, AsWritten> for &Text {
    fn given(self, place: &Place) -> Parsed<T> {
        T::read(&Node::string(place, self.as_ref()))
    }
}

macro_rules! given_as_itself {
    ($($type:ty),*) => {$(
        impl Given<$type, AsTyped> for $type {
            fn given(self, _: &Place) -> Parsed<Self> {
                Ok(self)
            }
        }
    )*};
}
given_as_itself!(Duration, crate::model::Need, crate::case::Importance);

impl<K: kube::Resource<DynamicType = ()>> Given<Objects, AsTyped> for &K {
    fn given(self, place: &Place) -> Parsed<Objects> {
        let kind = crate::object::kinds::qualified(&K::plural(&()), &K::group(&()));
        let name = self.meta().name.as_deref().ok_or_else(|| place.error("this object has no name"))?;
        let scope = self.meta().namespace.clone().map_or(Scope::Unstated, Scope::Namespace);
        Ok(Objects { scope, ..Objects::named(&kind, name) })
    }
}

/// What [`Step::apply`](crate::Step::apply) takes.
pub struct Manifest(pub(super) Node);

impl<Written: Into<Yaml>> Given<Manifest, AsWritten> for Written {
    fn given(self, place: &Place) -> Parsed<Manifest> {
        self.into().node(place).map(Manifest)
    }
}

impl<K: kube::Resource<DynamicType = ()> + Serialize> Given<Manifest, AsTyped> for &K {
    fn given(self, place: &Place) -> Parsed<Manifest> {
        let value = serde_json::to_value(self).map_err(|fault| place.error(fault.to_string()))?;
        Ok(Manifest(Node::from_json(place, &value)))
    }
}

/// `object` as a `K`. The decoder's own words could quote a secret.
pub fn typed<K: DeserializeOwned>(object: &Value) -> Result<K, String> {
    let wanted = std::any::type_name::<K>().rsplit("::").next().unwrap_or_default();
    K::deserialize(object).map_err(|_| format!("{} cannot be read as a {wanted}", name(object)))
}
