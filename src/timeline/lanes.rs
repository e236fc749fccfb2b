//! Each operator condition over time, for drawing.

use std::collections::BTreeMap;

use crate::judge::{Condition, Status};
use crate::redact::{presentable, shortened};

/// A condition's value from `from` until the next segment.
#[derive(Clone, Debug)]
pub struct Segment {
    pub from: f64,
    /// Empty while the condition or its operator is missing.
    pub status: Box<str>,
    /// The reason and the message.
    pub detail: Box<str>,
}

/// Operator, then condition type.
#[derive(Clone, Debug, Default)]
pub struct Lanes(pub BTreeMap<String, BTreeMap<String, Vec<Segment>>>);

impl Lanes {
    /// The same lanes with their text redacted and escaped.
    pub fn presentable(&self) -> Self {
        let segment = |segment: &Segment| Segment {
            from: segment.from,
            status: presentable(&segment.status).into(),
            detail: presentable(&segment.detail).into(),
        };
        let lanes = |lanes: &BTreeMap<String, Vec<Segment>>| {
            lanes.iter().map(|(name, segments)| (presentable(name), segments.iter().map(segment).collect())).collect()
        };
        Self(self.0.iter().map(|(operator, of_one)| (operator.clone(), lanes(of_one))).collect())
    }

    /// Takes in an operator's status, or `None` when it is deleted.
    pub fn observe(&mut self, at: f64, operator: &str, status: Option<&Status>) {
        const LONGEST_DETAIL: usize = 300;
        let lanes = self.0.entry(operator.to_owned()).or_default();
        let conditions = status.map(|status| status.conditions.as_slice()).unwrap_or_default();
        for condition in conditions {
            if !lanes.contains_key(&condition.name) {
                lanes.insert(condition.name.clone(), Vec::new());
            }
        }
        for (name, segments) in lanes {
            let (status, detail) = match conditions.iter().find(|condition| condition.name == *name) {
                Some(Condition { status, reason, message, .. }) => {
                    let separator = if reason.is_empty() || message.is_empty() { "" } else { ": " };
                    (status.as_str(), format!("{reason}{separator}{}", shortened(message, LONGEST_DETAIL)))
                }
                None => (
                    "",
                    if status.is_some() { "the condition is missing" } else { "the operator is deleted" }.to_owned(),
                ),
            };
            if segments.last().is_none_or(|last| *last.status != *status || *last.detail != *detail) {
                segments.push(Segment { from: at, status: status.into(), detail: detail.into() });
            }
        }
    }
}
