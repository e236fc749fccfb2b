//! What a Rust case declares.

use std::time::Duration;

use super::expect::Expect;
use super::given::{Given, Yaml};
use crate::case::{CaseMeta, Importance, plain_word};
use crate::model::{Need, Objects, OutlineStep};
use crate::parse::{At, Parsed, Place};

const DEFAULT_LIMIT: Duration = Duration::from_secs(600);

/// What a Rust case declares, so that it can be planned and scheduled. An undeclared change is refused.
///
/// Methods that take one item of a list can be called again to add more.
#[derive(Clone, Debug)]
#[must_use]
pub struct Meta(Parsed<CaseMeta>);

fn at(place: &Place, text: &str) -> At<String> {
    At { value: text.to_owned(), place: place.clone() }
}

impl Meta {
    /// Begins a declaration.
    #[track_caller]
    pub fn new(id: &str, title: &str) -> Self {
        let place = Place::of_caller();
        Self(CaseMeta::new(at(&place, id), title, place)).limit(DEFAULT_LIMIT)
    }

    /// The first fault is kept until the case is run or listed.
    fn with(self, change: impl FnOnce(&mut CaseMeta) -> Parsed<()>) -> Self {
        Self(self.0.and_then(|mut meta| change(&mut meta).map(|()| meta)))
    }

    fn set(mut self, change: impl FnOnce(&mut CaseMeta)) -> Self {
        if let Ok(meta) = &mut self.0 {
            change(meta);
        }
        self
    }

    /// What the case is about, for Polarion and for bug drafts.
    pub fn description(self, text: &str) -> Self {
        self.set(|meta| meta.description = text.to_owned())
    }

    /// The id of the Polarion work item.
    pub fn polarion(self, id: &str) -> Self {
        self.with(|meta| plain_word(at(&meta.place, id), "a Polarion id").map(|id| meta.polarion = Some(id)))
    }

    /// How much it matters.
    pub fn importance<Form>(self, given: impl Given<Importance, Form>) -> Self {
        self.with(|meta| given.given(&meta.place).map(|given| meta.importance = given))
    }

    /// The URL of a bug that the case guards against.
    pub fn bug(self, text: &str) -> Self {
        self.set(|meta| meta.bugs.push(text.to_owned()))
    }

    /// A tag to select the case by.
    pub fn tag(self, text: &str) -> Self {
        self.set(|meta| meta.tags.push(text.to_owned()))
    }

    /// Keeps the case out of the default selection, and says why.
    pub fn opt_in(self, text: &str) -> Self {
        self.set(|meta| meta.opt_in = Some(text.to_owned()))
    }

    /// The clusters that the case is for.
    pub fn requires(self, requires: impl Into<Yaml>) -> Self {
        self.with(|meta| requires.into().read(&meta.place).map(|requires| meta.require(requires)))
    }

    /// An operator that the case may upset.
    pub fn disturbs(self, operator: &str) -> Self {
        self.with(|meta| meta.disturb(at(&meta.place, operator)))
    }

    /// Objects that the case looks at. They are recorded from its start.
    pub fn watches<Form>(self, given: impl Given<Objects, Form>) -> Self {
        self.with(|meta| given.given(&meta.place).map(|given| meta.watches.push(given)))
    }

    /// Objects that the case may change.
    pub fn changes<Form>(self, given: impl Given<Objects, Form>) -> Self {
        self.with(|meta| given.given(&meta.place).map(|given| meta.changes.push(given)))
    }

    /// Objects that its operators will damage. After the undo they are as they were, and new ones are deleted.
    pub fn preserve<Form>(self, given: impl Given<Objects, Form>) -> Self {
        self.with(|meta| given.given(&meta.place).map(|given| meta.add_preserved(given)))
    }

    /// Something that it needs beyond reading and writing objects.
    pub fn uses<Form>(self, given: impl Given<Need, Form>) -> Self {
        self.with(|meta| given.given(&meta.place).map(|given| meta.needs.extend([given])))
    }

    /// The longest that the body may take. The default is 10 minutes.
    pub fn limit<Form>(self, given: impl Given<Duration, Form>) -> Self {
        self.with(|meta| given.given(&meta.place).map(|given| meta.limit = given))
    }

    /// The same, for a body that takes each of some objects in turn: it may take this long for each.
    pub fn limit_for_each<A, B>(self, objects: impl Given<Objects, A>, each: impl Given<Duration, B>) -> Self {
        self.with(|meta| {
            meta.limit = each.given(&meta.place)?;
            meta.limit_for_each = vec![(objects.given(&meta.place)?, meta.limit)];
            Ok(())
        })
    }

    /// The longest that the lab may take to recover. The default is 20 minutes.
    pub fn recover_within<Form>(self, given: impl Given<Duration, Form>) -> Self {
        self.with(|meta| given.given(&meta.place).map(|given| meta.recover_within = given))
    }

    /// A `stays` or `never` that spans the whole case.
    pub fn throughout(self, expectation: Expect) -> Self {
        self.with(|meta| meta.add_throughout(expectation.build()?))
    }

    /// An `is` that must hold before the lab counts as given back. `restore` cannot check one that has a closure.
    pub fn recovered(self, expectation: Expect) -> Self {
        self.with(|meta| meta.add_recovered(expectation.build()?))
    }

    /// A row of the case's table in plans and in Polarion.
    pub fn outline(self, step: &str, expected: &str) -> Self {
        let row = OutlineStep { title: step.to_owned(), expected: vec![expected.to_owned()], ..OutlineStep::default() };
        self.set(|meta| meta.outline.push(row))
    }

    pub(crate) fn build(self) -> Parsed<CaseMeta> {
        self.0
    }
}
