//! An object's status, read leniently: a malformed one is a finding, never a parse error.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One entry of `status.conditions`. What is missing is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    /// Its type.
    #[serde(rename = "type")]
    pub name: String,
    /// True, False or Unknown, if it is well-formed.
    pub status: String,
    /// One word.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// Free text.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// lastTransitionTime.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<String>,
}

/// What the contract looks at in a status.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    /// In the order of the object.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The version named `operator`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// How many there are, if there is a list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub related_objects: Option<usize>,
    /// Each part that has the wrong type, in words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub malformed: Vec<String>,
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        // A `True` that lost its quotes on the way into a dump.
        Value::Bool(flag) => if *flag { "True" } else { "False" }.into(),
        other => other.to_string(),
    }
}

impl Condition {
    fn read(entry: &Value) -> Self {
        Self {
            name: text(&entry["type"]),
            status: text(&entry["status"]),
            reason: text(&entry["reason"]),
            message: text(&entry["message"]),
            since: Some(text(&entry["lastTransitionTime"])).filter(|stamp| !stamp.is_empty()),
        }
    }

    /// The entries of type `name`. There is one, unless the status is malformed.
    pub fn all(object: &Value, name: &str) -> Vec<Self> {
        let entries = object["status"]["conditions"].as_array().into_iter().flatten();
        entries.filter(|entry| entry["type"] == name).map(Self::read).collect()
    }

    /// The last entry of type `name`.
    pub fn find(object: &Value, name: &str) -> Option<Self> {
        Self::all(object, name).pop()
    }

    /// Whether that is there, with the status True.
    pub fn is_true(object: &Value, name: &str) -> bool {
        Self::find(object, name).is_some_and(|condition| condition.status == "True")
    }

    /// `Available=False (Reason)`.
    pub fn brief(&self) -> String {
        let brief = format!("{}={}", self.name.escape_debug(), self.status.escape_debug());
        if self.reason.is_empty() { brief } else { format!("{brief} ({})", self.reason.escape_debug()) }
    }
}

/// The brief form and the quoted message, on one line.
impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.brief())?;
        if self.message.is_empty() { Ok(()) } else { write!(f, " {:?}", self.message) }
    }
}

impl Status {
    /// Reads it from a whole object.
    pub fn of(object: &Value) -> Self {
        let status = &object["status"];
        let mut malformed = Vec::new();
        if !status.is_null() && !status.is_object() {
            malformed.push("status is not a map".to_owned());
        }
        let mut list = |field: &str| match &status[field] {
            Value::Array(items) => Some(items.as_slice()),
            Value::Null => None,
            _ => {
                malformed.push(format!("status.{field} is not a list"));
                None
            }
        };
        let conditions = list("conditions").unwrap_or_default().iter().map(Condition::read).collect();
        let operator = list("versions").unwrap_or_default().iter().find(|entry| entry["name"] == "operator");
        let version = operator.map(|entry| text(&entry["version"])).filter(|version| !version.is_empty());
        let related_objects = list("relatedObjects").map(<[Value]>::len);
        Self { conditions, version, related_objects, malformed }
    }

    /// The first condition of type `name`.
    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.name == name)
    }

    /// The condition, if it is present with another status than `good`.
    pub fn other_than(&self, name: &str, good: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.name == name && condition.status != good)
    }

    /// What keeps an operator from being healthy, if anything does.
    pub fn trouble(&self) -> Option<String> {
        [("Available", "True"), ("Degraded", "False"), ("Progressing", "False")].iter().find_map(|(name, good)| {
            match self.get(name) {
                None => Some(format!("no {name} condition")),
                Some(_) => self.other_than(name, good).map(Condition::to_string),
            }
        })
    }
}
