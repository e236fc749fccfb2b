//! One row of a case: at most one action, and what is expected of it.

use std::time::Duration;

use super::action;
use super::action::Action;
use super::meta::OutlineStep;
use crate::model::{Expectation, JsonPath, Objects, Requires, Variables};
use crate::parse::{Node, Parsed};

#[derive(Clone, Debug)]
pub struct TableStep {
    pub title: String,
    pub when: Requires,
    pub captures: Vec<Capture>,
    pub action: Option<Action>,
    pub expect: Vec<Expectation>,
    pub source: Node,
}

/// A value that is read as the step begins, for use as `${name}`.
#[derive(Clone, Debug)]
pub struct Capture {
    pub name: String,
    pub objects: Objects,
    /// `None` for `pick`, which takes the name of one of the objects.
    pub field: Option<JsonPath>,
}

impl TableStep {
    pub fn parse(node: &Node) -> Parsed<Self> {
        let fields = node.fields(&[&["step", "when", "pick", "save", "expect"][..], &action::KEYS].concat())?;
        let action = fields.at_most_one(&action::KEYS)?.map(|(key, value)| Action::parse(key, value)).transpose()?;
        let expect = fields.list("expect", Expectation::parse)?;
        let mut captures = Vec::new();
        for (name, objects) in fields.optional("pick", Node::entries)?.unwrap_or_default() {
            captures.push(Capture { name: Variables::check_name(name)?, objects: objects.parse()?, field: None });
        }
        for (name, source) in fields.optional("save", Node::entries)?.unwrap_or_default() {
            let source = source.fields(&["object", "field"])?;
            let (objects, field) = (source.require("object")?.parse()?, Some(source.require("field")?.parse()?));
            captures.push(Capture { name: Variables::check_name(name)?, objects, field });
        }
        if action.is_none() && expect.is_empty() && captures.is_empty() {
            return Err(node.error("this step neither does nor expects anything"));
        }
        let has_an_end = expect.iter().any(Expectation::is_timed) || action.as_ref().is_some_and(Action::takes_time);
        if !has_an_end && let Some(open) = expect.iter().find(|one| one.is_open_ended()) {
            let cause = "this window has no end; add `for`, or a timed expectation to the same step";
            return Err(open.source.error(cause));
        }
        let title = fields.optional("step", Node::owned_text)?;
        let title = title.or_else(|| action.as_ref().map(Action::command_line)).unwrap_or_else(|| "Check".into());
        let when = fields.optional("when", Requires::parse)?.unwrap_or_default();
        Ok(Self { title, when, captures, action, expect, source: node.clone() })
    }

    /// The step with the values captured so far filled in.
    pub fn filled(&self, variables: &Variables) -> Parsed<Self> {
        if variables.is_empty() { Ok(self.clone()) } else { Self::parse(&variables.fill(&self.source)?) }
    }

    pub fn longest(&self) -> Duration {
        let wait = self.expect.iter().map(Expectation::longest).max();
        self.action.as_ref().map(Action::longest).unwrap_or_default() + wait.unwrap_or_default()
    }

    /// Every object that it looks at.
    pub fn watched(&self) -> impl Iterator<Item = &Objects> {
        let expected = self.expect.iter().flat_map(|one| one.watched().chain(one.when.objects()));
        expected.chain(self.captures.iter().map(|capture| &capture.objects)).chain(self.when.objects())
    }

    pub fn outline(&self) -> OutlineStep {
        let of_command = match &self.action {
            Some(Action::Run(command)) => command.expected(),
            _ => None,
        };
        let expected = self.expect.iter().map(|one| match one.source.get("when") {
            Some(when) => format!("{one} (when {when})"),
            None => one.to_string(),
        });
        OutlineStep {
            title: match self.source.get("when") {
                Some(when) => format!("{} (when {when})", self.title),
                None => self.title.clone(),
            },
            command: self.action.as_ref().map(Action::command_line),
            undo: self.action.as_ref().and_then(Action::undo_in_words),
            expected: of_command.into_iter().chain(expected).collect(),
        }
    }
}
