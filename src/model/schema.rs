//! What a type's OpenAPI schema says about a field. Kubernetes omits empty fields, so only this tells one from a typo.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::jsonpath::{JsonPath, Segment};

/// The type of a field's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FieldType {
    /// An integer or a fraction.
    Number,
    /// A string.
    Text,
    /// True or false.
    Flag,
    /// An array.
    List,
    /// An object.
    Map,
    /// More than one, as for a port that may be a name.
    Any,
}

impl FieldType {
    /// The type of `value`.
    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Any,
            Value::Bool(_) => Self::Flag,
            Value::Number(_) => Self::Number,
            Value::String(_) => Self::Text,
            Value::Array(_) => Self::List,
            Value::Object(_) => Self::Map,
        }
    }
}

/// A field that a schema has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declared {
    /// The type of its values.
    pub holds: FieldType,
    /// The segment from which on the schema names each one. A label's key or a filter comes before: it could be misspelt.
    pub named_from: usize,
}

/// The schemas of an OpenAPI document of version 3 or 2, less all that is not needed here.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Schemas {
    components: Components,
    definitions: HashMap<String, Schema>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Components {
    schemas: HashMap<String, Schema>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Schema {
    #[serde(rename = "$ref")]
    reference: Option<String>,
    all_of: Vec<Schema>,
    #[serde(rename = "type")]
    type_name: String,
    format: String,
    properties: HashMap<String, Schema>,
    additional_properties: Option<OtherKeys>,
    items: Option<Box<Schema>>,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<TypeName>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum OtherKeys {
    Described(Box<Schema>),
    Undescribed(serde::de::IgnoredAny),
}

/// A type, as OpenAPI names it.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct TypeName {
    /// Empty for the core group.
    pub group: String,
    /// Such as `v1`.
    pub version: String,
    /// Such as `Deployment`.
    pub kind: String,
}

impl Declared {
    /// An entry of the maps of text that need no schema: labels, annotations, and the data of a ConfigMap or Secret.
    pub fn without_a_schema(name: &TypeName, path: &JsonPath) -> Option<Self> {
        let has_data = name.group.is_empty() && ["ConfigMap", "Secret"].contains(&name.kind.as_str());
        let is_text = match path.segments.as_slice() {
            [Segment::Key(map), Segment::Key(_)] => has_data && map == "data",
            [Segment::Key(part), Segment::Key(map), Segment::Key(_)] => {
                part == "metadata" && ["labels", "annotations"].contains(&map.as_str())
            }
            _ => false,
        };
        is_text.then_some(Self { holds: FieldType::Text, named_from: path.segments.len() })
    }
}

impl Schema {
    fn values(&self) -> Option<&Self> {
        match self.additional_properties.as_ref()? {
            OtherKeys::Described(values) => Some(values),
            OtherKeys::Undescribed(_) => None,
        }
    }

    fn holds(&self) -> FieldType {
        match self.type_name.as_str() {
            _ if self.format == "int-or-string" => FieldType::Any,
            "integer" | "number" => FieldType::Number,
            "string" => FieldType::Text,
            "boolean" => FieldType::Flag,
            "array" => FieldType::List,
            "object" => FieldType::Map,
            _ => FieldType::Any,
        }
    }
}

impl Schemas {
    fn root(&self, name: &TypeName) -> Option<&Schema> {
        self.components.schemas.values().chain(self.definitions.values()).find(|schema| schema.kinds.contains(name))
    }

    /// Whether the document describes this type.
    pub fn has(&self, name: &TypeName) -> bool {
        self.root(name).is_some()
    }

    /// What `schema` refers to, or else itself.
    fn resolve<'a>(&'a self, schema: &'a Schema) -> Option<&'a Schema> {
        let mut references = [schema].into_iter().chain(&schema.all_of).filter_map(|one| one.reference.as_deref());
        let Some(reference) = references.next() else { return Some(schema) };
        let name = reference.rsplit('/').next()?;
        self.components.schemas.get(name).or(self.definitions.get(name))
    }

    /// The field of the type `name` that `path` leads to, if the schema has it.
    pub fn field(&self, name: &TypeName, path: &JsonPath) -> Option<Declared> {
        self.field_of(self.root(name)?, path)
    }

    fn field_of<'a>(&'a self, mut schema: &'a Schema, path: &JsonPath) -> Option<Declared> {
        let mut named_from = 0;
        for (index, segment) in path.segments.iter().enumerate() {
            let named = match segment {
                Segment::Key(key) => schema.properties.get(key),
                Segment::Index(_) => schema.items.as_deref(),
                Segment::Each => schema.items.as_deref().or(schema.values()),
                Segment::Filter { path, .. } => {
                    let item = self.resolve(schema.items.as_deref()?)?;
                    if !item.properties.is_empty() {
                        self.field_of(item, path)?;
                    }
                    None
                }
            };
            let child = match (named, segment) {
                (Some(child), _) => child,
                (None, Segment::Key(_)) => schema.values()?,
                (None, _) => schema.items.as_deref()?,
            };
            if named.is_none() {
                named_from = index + 1;
            }
            schema = self.resolve(child)?;
        }
        Some(Declared { holds: schema.holds(), named_from })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[rstest::rstest]
    #[case(".status.ready", Some((FieldType::Number, 0)))]
    #[case(".status.raedy", None)]
    #[case(".status.ready.more", None)]
    #[case(".labels.any", Some((FieldType::Text, 2)))]
    #[case(".ports[*].target", Some((FieldType::Any, 0)))]
    #[case(r#".ports[?(@.target=="x")].target"#, Some((FieldType::Any, 2)))]
    #[case(r#".ports[?(@.tagret=="x")].target"#, None)]
    #[case(".open.any", None)]
    fn a_field_is_found_in_either_version(#[case] path: JsonPath, #[case] expected: Option<(FieldType, usize)>) {
        let schemas = |reference: Value| {
            let port = json!({"properties": {"target": {"type": "string", "format": "int-or-string"}}});
            json!({
                "Thing": {"x-kubernetes-group-version-kind": [{"group": "", "version": "v1", "kind": "Thing"}], "properties": {
                    "status": reference,
                    "labels": {"type": "object", "additionalProperties": {"type": "string"}},
                    "ports": {"type": "array", "items": port},
                    "open": {"type": "object", "additionalProperties": true},
                }},
                "Status": {"properties": {"ready": {"type": "integer"}}},
            })
        };
        let thing = TypeName { version: "v1".into(), kind: "Thing".into(), ..TypeName::default() };
        for document in [
            json!({"components": {"schemas": schemas(json!({"allOf": [{"$ref": "#/components/schemas/Status"}]}))}}),
            json!({"definitions": schemas(json!({"$ref": "#/definitions/Status"}))}),
        ] {
            let found = Schemas::deserialize(document).unwrap().field(&thing, &path);
            assert_eq!(found.map(|field| (field.holds, field.named_from)), expected);
        }
    }
}
