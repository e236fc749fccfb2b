//! The JSONPath dialect of `oc`: keys, `\.` escapes, indexes, `[*]` and `[?(@.a=="b")]`.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use crate::parse::from_text;
use crate::redact::names_a_credential;

/// The way to one or more fields of an object.
#[derive(Clone, Debug)]
pub struct JsonPath {
    text: String,
    pub(super) segments: Vec<Segment>,
}

#[derive(Clone, Debug)]
pub(super) enum Segment {
    Key(String),
    Index(isize),
    Each,
    Filter { path: JsonPath, value: String, negated: bool },
}

/// Where one branch of a path ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Slot<'a> {
    /// At this value.
    Filled(&'a Value),
    /// Early, because the segment with this index led nowhere. A null counts as nothing.
    Empty(usize),
}

impl JsonPath {
    /// The values at this path.
    pub fn find<'a>(&self, root: &'a Value) -> Vec<&'a Value> {
        let value = |slot| match slot {
            Slot::Filled(value) => Some(value),
            Slot::Empty(_) => None,
        };
        self.slots(root).into_iter().filter_map(value).collect()
    }

    /// The end of each branch, so that an element which lacks the field is counted too. There is at least one.
    pub fn slots<'a>(&self, root: &'a Value) -> Vec<Slot<'a>> {
        let mut slots = Vec::new();
        self.descend(0, root, &mut slots);
        slots
    }

    fn descend<'a>(&self, index: usize, value: &'a Value, slots: &mut Vec<Slot<'a>>) {
        let Some(segment) = self.segments.get(index) else { return slots.push(Slot::Filled(value)) };
        let mut children = segment.apply(value);
        children.retain(|child| !child.is_null());
        if children.is_empty() {
            slots.push(Slot::Empty(index));
        }
        for child in children {
            self.descend(index + 1, child, slots);
        }
    }

    /// Whether it leads into `.status`.
    pub fn is_of_status(&self) -> bool {
        matches!(self.segments.first(), Some(Segment::Key(key)) if key == "status")
    }

    /// Whether a branch that ends at this segment lacks nothing but the field itself, or all of the status.
    pub fn lacks_only_its_end(&self, segment: usize) -> bool {
        matches!(self.segments.last(), Some(Segment::Key(_)))
            && (segment + 1 == self.segments.len() || self.segments.len() == 2)
    }

    /// Whether it goes on past a filter.
    pub fn has_an_inner_filter(&self) -> bool {
        self.segments.iter().rev().skip(1).any(|segment| matches!(segment, Segment::Filter { .. }))
    }

    /// Where a branch ends early for want of a key: that key, and each that is there instead.
    pub fn passed_over<'a>(&'a self, root: &'a Value) -> Vec<(&'a str, &'a str)> {
        let mut pairs = Vec::new();
        let mut values = vec![root];
        for segment in &self.segments {
            if let Segment::Key(wanted) = segment {
                let maps = values.iter().filter_map(|value| value.as_object()).filter(|map| !map.contains_key(wanted));
                pairs.extend(maps.flat_map(|map| map.keys()).map(|key| (wanted.as_str(), key.as_str())));
            }
            values = values.into_iter().flat_map(|value| segment.apply(value)).collect();
        }
        pairs
    }

    /// Whether it leads into `.metadata.managedFields`, which is dropped from what a case sees.
    pub fn is_of_managed_fields(&self) -> bool {
        matches!(self.segments.as_slice(), [Segment::Key(part), Segment::Key(key), ..] if part == "metadata" && key == "managedFields")
    }

    /// Whether its last segment is this key.
    pub fn ends_in(&self, name: &str) -> bool {
        matches!(self.segments.last(), Some(Segment::Key(key)) if key == name)
    }

    /// Whether it leads to a password or the like: by its last key, or by the name of a variable.
    pub fn leads_to_a_credential(&self) -> bool {
        match self.segments.as_slice() {
            [.., Segment::Filter { value: name, .. }, Segment::Key(key)] if key == "value" => names_a_credential(name),
            [.., Segment::Key(key)] => names_a_credential(key),
            _ => false,
        }
    }
}

impl Segment {
    fn apply<'a>(&self, value: &'a Value) -> Vec<&'a Value> {
        match (self, value) {
            (Self::Key(key), _) => value.get(key).into_iter().collect(),
            (Self::Index(index), Value::Array(items)) => {
                let from = if *index < 0 { items.len() } else { 0 };
                from.checked_add_signed(*index).and_then(|index| items.get(index)).into_iter().collect()
            }
            (Self::Each, Value::Array(items)) => items.iter().collect(),
            (Self::Each, Value::Object(map)) => map.values().collect(),
            (Self::Filter { path, value, negated }, Value::Array(items)) => {
                let equals = |found: &&Value| found.as_str().map_or_else(|| found.to_string(), str::to_owned) == *value;
                // As in kubectl, an item that lacks the key is neither equal nor unequal.
                items.iter().filter(|item| path.find(item).iter().any(|found| equals(found) != *negated)).collect()
            }
            _ => Vec::new(),
        }
    }

    fn bracketed(inside: &str) -> Option<Self> {
        let unquote = |text: &str| {
            ['"', '\''].iter().find_map(|quote| Some(text.strip_prefix(*quote)?.strip_suffix(*quote)?.to_owned()))
        };
        if let Some(test) = inside.strip_prefix("?(").and_then(|test| test.strip_suffix(')')) {
            let split = test.split_once("==").or(test.split_once("!="))?;
            let negated = !test.contains("==");
            let path = split.0.trim().strip_prefix('@')?;
            let value = split.1.trim();
            if path.contains('[') || value.contains("&&") || value.contains("||") {
                return None;
            }
            return Some(Self::Filter {
                path: path.parse().ok()?,
                value: unquote(value).unwrap_or(value.into()),
                negated,
            });
        }
        match inside {
            "*" => Some(Self::Each),
            _ => unquote(inside).map(|key| Self::Key(key.replace("\\.", "."))).or(inside.parse().ok().map(Self::Index)),
        }
    }
}

fn segments(mut rest: &str) -> Option<Vec<Segment>> {
    let mut segments = Vec::new();
    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix('[') {
            let end = if after.starts_with("?(") { after.find(")]")? + 1 } else { after.find(']')? };
            segments.push(Segment::bracketed(after[..end].trim())?);
            rest = &after[end + 1..];
            continue;
        }
        let after = rest.strip_prefix('.')?;
        let is_end = |(index, c): &(usize, char)| *c == '[' || (*c == '.' && !after[..*index].ends_with('\\'));
        let (key, tail) = after.split_at(after.char_indices().find(is_end).map_or(after.len(), |(index, _)| index));
        segments.push(match key {
            "*" => Segment::Each,
            _ if key.is_empty() || key.contains([' ', ']']) => return None,
            _ => Segment::Key(key.replace("\\.", ".")),
        });
        rest = tail;
    }
    Some(segments)
}

from_text!(JsonPath: {"type": "string", "examples": [".spec.replicas"]});

impl FromStr for JsonPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bare = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or(text);
        match segments(bare) {
            Some(segments) if bare.starts_with('.') => Ok(Self { text: bare.to_owned(), segments }),
            _ => {
                Err(format!("cannot read the path `{text}`; it takes .key, .a\\.b, [0], [*] and [?(@.key==\"value\")]"))
            }
        }
    }
}

impl fmt::Display for JsonPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[rstest::rstest]
    #[case(r".a\.b", json!([1]))]
    #[case("{.list[-1].v}", json!([3]))]
    #[case(".list[*].v", json!([2, 3]))]
    #[case(r#".list[?(@.n=="x.y")].v"#, json!([2]))]
    #[case(".list[?(@.v != 2)]['n']", json!(["z"]))]
    #[case(".some[?(@.v != 2)]", json!([{"v": 1}]))]
    #[case(".list[9]", json!([]))]
    #[case(".null", json!([]))]
    fn finds(#[case] path: JsonPath, #[case] expected: Value) {
        let object =
            json!({"a.b": 1, "null": null, "list": [{"n": "x.y", "v": 2}, {"n": "z", "v": 3}], "some": [{"v": 1}, {}]});
        assert_eq!(json!(path.find(&object)), expected);
    }
}
