//! Writes conditions as operators do.

use anyhow::Result;
use serde_json::{Value, json};

use super::payload::Component;
use crate::model::Version;
use crate::object::items_at;
use crate::sandbox::bugs::Bug;
use crate::sandbox::kit::{Kit, now};

/// Type, status, reason and message.
pub type Line<'a> = (&'a str, &'a str, &'a str, &'a str);

/// `conditions` with `lines` set. lastTransitionTime moves with the status.
pub fn with_lines(conditions: &[Value], lines: &[Line<'_>]) -> Vec<Value> {
    let mut conditions = conditions.to_vec();
    for (name, status, reason, message) in lines {
        let position = conditions.iter().position(|condition| condition["type"] == *name);
        let unchanged = position.map(|position| &conditions[position]).filter(|earlier| earlier["status"] == *status);
        let mut condition = json!({"type": name, "status": status, "lastTransitionTime": unchanged.map_or(now().into(), |earlier| earlier["lastTransitionTime"].clone())});
        for (key, text) in [("reason", reason), ("message", message)].into_iter().filter(|(_, text)| !text.is_empty()) {
            condition[key] = (*text).into();
        }
        match position {
            Some(position) => conditions[position] = condition,
            None => conditions.push(condition),
        }
    }
    conditions
}

/// An operator's hold on its ClusterOperator during one sync.
pub struct Report<'a> {
    pub kit: &'a Kit,
    pub component: &'static Component,
    pub release: Version,
    pub object: Value,
    /// The version that the next write reports.
    pub version: Option<String>,
}

impl<'a> Report<'a> {
    /// A status to be edited, starting from `object`.
    pub fn new(kit: &'a Kit, component: &'static Component, release: Version, object: Value) -> Self {
        let version = crate::judge::Status::of(&object).version;
        Self { kit, component, release, object, version }
    }

    /// Whether the operator has reported nothing yet.
    pub fn is_blank(&self) -> bool {
        items_at(&self.object, "/status/conditions").is_empty()
    }

    /// Whether it reports another version than the one that is running.
    pub fn is_behind(&self) -> bool {
        self.version.as_ref().is_some_and(|version| *version != self.release.to_string())
    }

    /// Reports the release as the operator's version.
    pub fn adopt_release(&mut self) {
        self.version = Some(self.release.to_string());
    }

    /// One write.
    pub async fn write(&mut self, lines: &[Line<'_>]) -> Result<()> {
        self.write_adjusted(lines, |_| {}).await
    }

    /// One write, after `adjust` has had a go at each condition.
    pub async fn write_adjusted(&mut self, lines: &[Line<'_>], adjust: impl Fn(&mut Value)) -> Result<()> {
        let says_failing =
            self.kit.has(Bug::FailingCondition) && ["machine-api", "cluster-autoscaler"].contains(&self.component.name);
        let renamed: Vec<_> = lines
            .iter()
            .map(|line| if says_failing && line.0 == "Degraded" { ("Failing", line.1, line.2, line.3) } else { *line })
            .collect();
        let mut conditions = with_lines(items_at(&self.object, "/status/conditions"), &renamed);
        conditions.iter_mut().for_each(adjust);
        let mut status = json!({"conditions": conditions});
        if let Some(version) = &self.version {
            status["versions"] = json!([{"name": "operator", "version": version}]);
        }
        if let related @ Value::Array(_) = self.component.related_objects(self.kit, self.release) {
            status["relatedObjects"] = related;
        }
        self.object = self.kit.set_status(&self.object, status).await?;
        Ok(())
    }
}
