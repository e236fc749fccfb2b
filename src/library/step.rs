//! A step, built in Rust.

use std::rc::Rc;

use serde_json::{Value, json};

use super::expect::Expect;
use super::given::{Given, Manifest, Yaml};
use crate::actions::{Action, Apply, Delete, Drain, Patch, PowerOff, Reboot, Restore, Run, Upgrade, read};
use crate::case::TableStep;
use crate::model::{Objects, Requires};
use crate::parse::{Node, Parsed, Place};

/// One step: at most one action, and any number of expectations.
#[derive(Clone, Debug)]
#[must_use]
pub struct Step(Parsed<TableStep>);

impl Step {
    /// Begins a step.
    #[track_caller]
    pub fn new(title: &str) -> Self {
        Self(Ok(TableStep {
            title: title.to_owned(),
            when: Requires::default(),
            captures: Vec::new(),
            action: None,
            expect: Vec::new(),
            place: Place::of_caller(),
            template: None,
        }))
    }

    /// The first fault is kept until the step is taken.
    fn with(self, change: impl FnOnce(&mut TableStep) -> Parsed<()>) -> Self {
        Self(self.0.and_then(|mut step| change(&mut step).map(|()| step)))
    }

    fn doing(self, action: impl FnOnce(&Place) -> Parsed<Action>) -> Self {
        self.with(|step| match step.action.replace(action(&step.place)?) {
            Some(_) => Err(step.place.error("two actions cannot stand together; give each its own step")),
            None => Ok(()),
        })
    }

    /// Deletes objects.
    pub fn delete<Form>(self, objects: impl Given<Objects, Form>) -> Self {
        self.doing(|place| Ok(Rc::new(Delete(objects.given(place)?))))
    }

    /// Patches objects: `{object: …, merge: …}` or `{object: …, json: …}`.
    pub fn patch(self, action: impl Into<Yaml>) -> Self {
        self.doing(|place| read::<Patch>(&action.into().node(place)?))
    }

    /// Gives objects a merge patch.
    pub fn merge<Form>(self, objects: impl Given<Objects, Form>, patch: Value) -> Self {
        self.doing(|place| {
            let object = objects.given(place)?.to_string();
            read::<Patch>(&Node::from_json(place, &json!({"object": object, "merge": patch})))
        })
    }

    /// Creates or updates the objects of a manifest.
    pub fn apply<Form>(self, manifest: impl Given<Manifest, Form>) -> Self {
        self.doing(|place| read::<Apply>(&manifest.given(place)?.0))
    }

    /// Runs a command: `{on: …, command: …, undo: …}`.
    pub fn run(self, action: impl Into<Yaml>) -> Self {
        self.doing(|place| read::<Run>(&action.into().node(place)?))
    }

    /// Cordons nodes and evicts their pods.
    pub fn drain(self, action: impl Into<Yaml>) -> Self {
        self.doing(|place| read::<Drain>(&action.into().node(place)?))
    }

    /// Reboots nodes, one at a time.
    pub fn reboot(self, action: impl Into<Yaml>) -> Self {
        self.doing(|place| read::<Reboot>(&action.into().node(place)?))
    }

    /// Switches nodes off.
    pub fn power_off(self, action: impl Into<Yaml>) -> Self {
        self.doing(|place| read::<PowerOff>(&action.into().node(place)?))
    }

    /// Undoes what the case has changed so far.
    pub fn restore(self) -> Self {
        self.doing(|_| Ok(Rc::new(Restore::All)))
    }

    /// Upgrades the cluster, and returns when the upgrade is complete.
    pub fn upgrade(self) -> Self {
        self.doing(|_| Ok(Rc::new(Upgrade::default())))
    }

    /// The clusters that the step is for.
    pub fn when(self, requires: impl Into<Yaml>) -> Self {
        self.with(|step| requires.into().read(&step.place).map(|when| step.when = when))
    }

    /// Adds an expectation.
    pub fn expect(self, expectation: Expect) -> Self {
        self.with(|step| expectation.build().map(|expectation| step.expect.push(expectation)))
    }

    pub(crate) fn build(self) -> Parsed<TableStep> {
        self.0?.checked()
    }
}
