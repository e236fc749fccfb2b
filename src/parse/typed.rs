//! Reads a tree into types. Each type also gives its JSON Schema, so the two cannot drift apart.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::node::{Node, Parsed, Place};

/// The named parts of a JSON Schema.
#[derive(Default)]
pub struct Definitions(Map<String, Value>);

impl Definitions {
    /// A reference to the part `name`. `describe` is called once, so a part may refer to itself.
    pub fn named(&mut self, name: &str, describe: impl FnOnce(&mut Self) -> Value) -> Value {
        if !self.0.contains_key(name) {
            self.0.insert(name.to_owned(), Value::Null);
            self.0[name] = describe(self);
        }
        json!({"$ref": format!("#/$defs/{name}")})
    }

    /// The schema of a file that holds a `T`.
    pub fn document<T: Typed>(title: &str) -> Value {
        let mut definitions = Self::default();
        let mut schema = T::schema(&mut definitions);
        schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
        schema["title"] = title.into();
        schema["$defs"] = definitions.0.into();
        schema
    }
}

/// A type that a file can hold.
pub trait Typed: Sized {
    /// Reads one.
    fn read(node: &Node) -> Parsed<Self>;

    /// What [`Self::read`] takes, for an editor.
    fn schema(definitions: &mut Definitions) -> Value;

    /// Its value where its key is left out. Without one, the key is required.
    fn omitted() -> Option<Self> {
        None
    }
}

/// Declares a map with fixed keys. A field's name is its key, with `-` for `_`, and its comment is its description.
macro_rules! form {
    ($(#[$attribute:meta])* $visibility:vis struct $name:ident { $($(#[doc = $doc:literal])* $field:ident: $type:ty,)* }) => {
        $(#[$attribute])*
        $visibility struct $name { $($(#[doc = $doc])* pub $field: $type,)* }

        impl $name {
            /// Its keys.
            pub fn keys() -> &'static [&'static str] {
                static KEYS: std::sync::LazyLock<Vec<&str>> =
                    std::sync::LazyLock::new(|| vec![$($crate::parse::key_of(stringify!($field))),*]);
                &KEYS
            }

            /// Reads its own keys of a map that may have others.
            pub fn read_own(node: &$crate::parse::Node) -> $crate::parse::Parsed<Self> {
                let mut keys = Self::keys().iter();
                Ok(Self { $($field: $crate::parse::entry_of(node, keys.next().unwrap_or(&""))?,)* })
            }
        }

        impl $crate::parse::Typed for $name {
            fn read(node: &$crate::parse::Node) -> $crate::parse::Parsed<Self> {
                node.ensure_keys(Self::keys())?;
                Self::read_own(node)
            }

            fn schema(definitions: &mut $crate::parse::Definitions) -> serde_json::Value {
                let entries = [$($crate::parse::describe::<$type>(definitions, concat!($($doc),*))),*];
                $crate::parse::map_schema(Self::keys().iter().copied().zip(entries))
            }
        }
    };
}
pub(crate) use form;

/// Declares an enum that is written as one of some words, in any letter case.
macro_rules! words {
    ($(#[$attribute:meta])* $visibility:vis enum $name:ident { $($(#[doc = $doc:literal])* $variant:ident = $word:literal,)* }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        $visibility enum $name { $($(#[doc = $doc])* $variant,)* }

        impl $name {
            /// How it is written.
            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }
        }

        impl $crate::parse::Typed for $name {
            fn read(node: &$crate::parse::Node) -> $crate::parse::Parsed<Self> {
                node.one_of(&[$(Self::$variant),*], Self::word)
            }

            fn schema(_: &mut $crate::parse::Definitions) -> serde_json::Value {
                serde_json::json!({"enum": [$($word),*]})
            }
        }
    };
}
pub(crate) use words;

/// Makes types readable by their `FromStr`, each with its schema.
macro_rules! from_text {
    ($($type:ty: $schema:tt),* $(,)?) => {$(
        impl $crate::parse::Typed for $type {
            fn read(node: &$crate::parse::Node) -> $crate::parse::Parsed<Self> {
                node.parse()
            }

            fn schema(_: &mut $crate::parse::Definitions) -> serde_json::Value {
                serde_json::json!($schema)
            }
        }
    )*};
}
pub(crate) use from_text;

/// The key for a field of a [`form`]. It is made once, and lives as long as the program.
pub fn key_of(field: &str) -> &'static str {
    field.trim_start_matches("r#").replace('_', "-").leak()
}

/// The value of `key` in a map.
pub fn entry_of<T: Typed>(map: &Node, key: &str) -> Parsed<T> {
    match map.get(key) {
        Some(node) => T::read(node),
        None => T::omitted().ok_or_else(|| map.error(format!("`{key}` is missing"))),
    }
}

/// The schema of an entry, and whether it is required.
pub fn describe<T: Typed>(definitions: &mut Definitions, description: &str) -> (Value, bool) {
    let mut schema = T::schema(definitions);
    if !description.is_empty() {
        schema["description"] = description.trim().into();
    }
    (schema, T::omitted().is_none())
}

/// The schema of a map with these entries, and no others.
pub fn map_schema<'a>(entries: impl Iterator<Item = (&'a str, (Value, bool))>) -> Value {
    let mut properties = Map::new();
    let mut required = Vec::new();
    for (key, (schema, is_required)) in entries {
        properties.insert(key.to_owned(), schema);
        required.extend(is_required.then_some(key));
    }
    json!({"type": "object", "additionalProperties": false, "properties": properties, "required": required})
}

from_text!(u16: {"type": "integer"}, i32: {"type": "integer"}, usize: {"type": "integer"});

impl Typed for String {
    fn read(node: &Node) -> Parsed<Self> {
        node.owned_text()
    }

    fn schema(_: &mut Definitions) -> Value {
        json!({"type": ["string", "number"]})
    }
}

impl Typed for bool {
    fn read(node: &Node) -> Parsed<Self> {
        node.boolean()
    }

    fn schema(_: &mut Definitions) -> Value {
        json!({"type": "boolean"})
    }
}

impl Typed for Duration {
    fn read(node: &Node) -> Parsed<Self> {
        node.duration()
    }

    fn schema(_: &mut Definitions) -> Value {
        json!({"type": "string", "pattern": r"^[0-9].*[A-Za-z]$|\$\{", "examples": ["30s", "2m", "1h30m"]})
    }
}

/// Anything at all, as it is written.
impl Typed for Node {
    fn read(node: &Node) -> Parsed<Self> {
        Ok(node.clone())
    }

    fn schema(_: &mut Definitions) -> Value {
        json!({})
    }
}

impl<T: Typed> Typed for Option<T> {
    fn read(node: &Node) -> Parsed<Self> {
        T::read(node).map(Some)
    }

    fn schema(definitions: &mut Definitions) -> Value {
        T::schema(definitions)
    }

    fn omitted() -> Option<Self> {
        Some(None)
    }
}

/// A single value counts as a list of one.
impl<T: Typed> Typed for Vec<T> {
    fn read(node: &Node) -> Parsed<Self> {
        node.items().iter().map(T::read).collect()
    }

    fn schema(definitions: &mut Definitions) -> Value {
        let item = T::schema(definitions);
        json!({"anyOf": [{"type": "array", "items": item}, item, {"type": "null"}]})
    }

    fn omitted() -> Option<Self> {
        Some(Self::new())
    }
}

/// A map whose keys the user chooses, in the order of the file.
#[derive(Debug)]
pub struct Named<T>(pub Vec<(At<String>, T)>);

impl<T> Named<T> {
    /// The same, by name.
    pub fn into_map(self) -> BTreeMap<String, T> {
        self.0.into_iter().map(|(name, value)| (name.value, value)).collect()
    }
}

impl<T: Typed> Typed for Named<T> {
    fn read(node: &Node) -> Parsed<Self> {
        node.entries()?
            .iter()
            .map(|(key, value)| Ok((At::read(key)?, T::read(value)?)))
            .collect::<Parsed<_>>()
            .map(Self)
    }

    fn schema(definitions: &mut Definitions) -> Value {
        json!({"type": "object", "additionalProperties": T::schema(definitions)})
    }

    fn omitted() -> Option<Self> {
        Some(Self(Vec::new()))
    }
}

/// A value and its place, for a fault that shows only beside other values.
#[derive(Clone, Debug)]
pub struct At<T> {
    /// What is written there.
    pub value: T,
    /// Where.
    pub place: Place,
}

impl<T> At<T> {
    /// Something made of the value, at the same place.
    pub fn map<U>(self, make: impl FnOnce(T) -> U) -> At<U> {
        At { value: make(self.value), place: self.place }
    }
}

impl<T: Typed> Typed for At<T> {
    fn read(node: &Node) -> Parsed<Self> {
        Ok(Self { value: T::read(node)?, place: node.place.clone() })
    }

    fn schema(definitions: &mut Definitions) -> Value {
        T::schema(definitions)
    }
}

/// Something that is written as one value, or as a map with more to it.
#[derive(Debug)]
pub enum Either<Short, Long> {
    /// Not a map.
    Short(Short),
    /// A map.
    Long(Long),
}

impl<Short: Typed, Long: Typed> Typed for Either<Short, Long> {
    fn read(node: &Node) -> Parsed<Self> {
        if node.is_map() { Long::read(node).map(Self::Long) } else { Short::read(node).map(Self::Short) }
    }

    fn schema(definitions: &mut Definitions) -> Value {
        json!({"anyOf": [Short::schema(definitions), Long::schema(definitions)]})
    }
}

/// The one of `choices` that is given, if any. Each comes with its key.
pub fn at_most_one<T>(
    choices: impl IntoIterator<Item = (&'static str, Option<At<T>>)>,
) -> Parsed<Option<(&'static str, At<T>)>> {
    let mut given = choices.into_iter().filter_map(|(key, value)| Some((key, value?)));
    match (given.next(), given.next()) {
        (Some((first, _)), Some((second, At { place, .. }))) => {
            Err(place.error(format!("`{first}` and `{second}` cannot stand together; give each its own entry")))
        }
        (only, _) => Ok(only),
    }
}
