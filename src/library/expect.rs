//! An expectation, built in Rust.

use std::time::Duration;

use super::given::{Given, Yaml};
use super::state::{State, States};
use crate::model::{Expectation, Objects, Requires, Situation, Tense, Terms, Times};
use crate::parse::{At, Parsed, Place};

/// An expectation. Each method is the key of the same name in a case file.
///
/// ```
/// use std::time::Duration;
///
/// use operator_e2e::{Available, Expect};
///
/// let _ = Expect::operator("baremetal").stays(Available.is(true)).lasting(Duration::from_secs(60));
/// let _ = Expect::object("co/baremetal").stays("{Available: True}").lasting("1m").tolerate("2s");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Expect(Parsed<Terms>);

impl Expect {
    /// Begins an expectation about `objects`. A failure points to the calling line.
    #[track_caller]
    pub fn object<Form>(objects: impl Given<Objects, Form>) -> Self {
        let place = Place::of_caller();
        Self(objects.given(&place).map(|objects| Terms {
            objects,
            tenses: Vec::new(),
            times: Times::default(),
            never_existed: false,
            when: Requires::default(),
            place,
        }))
    }

    /// Begins one about a ClusterOperator.
    #[track_caller]
    pub fn operator(name: &str) -> Self {
        Self::object(&Objects::operator(name).to_string())
    }

    /// The first fault is kept until the expectation is used.
    fn with(self, change: impl FnOnce(&mut Terms) -> Parsed<()>) -> Self {
        Self(self.0.and_then(|mut terms| change(&mut terms).map(|()| terms)))
    }

    fn with_state(self, tense: Tense, state: State) -> Self {
        self.with(|Terms { objects, tenses, place, .. }| {
            tenses.push((tense, At { value: vec![state.build(objects, place)?], place: place.clone() }));
            Ok(())
        })
    }

    fn with_time<Form>(
        self,
        duration: impl Given<Duration, Form>,
        slot: fn(&mut Times) -> &mut Option<At<Duration>>,
    ) -> Self {
        self.with(|Terms { times, place, .. }| {
            *slot(times) = Some(At { value: duration.given(place)?, place: place.clone() });
            Ok(())
        })
    }

    /// A fresh read is in this state.
    pub fn is(self, state: impl Into<State>) -> Self {
        self.with_state(Tense::Is, state.into())
    }

    /// The object is seen out of this state, and then in it.
    pub fn becomes(self, state: impl Into<State>) -> Self {
        self.with_state(Tense::Becomes, state.into())
    }

    /// The state holds unbroken for a time. It may hold already.
    pub fn settles(self, state: impl Into<State>) -> Self {
        self.with_state(Tense::Settles, state.into())
    }

    /// The state holds at every moment.
    pub fn stays(self, state: impl Into<State>) -> Self {
        self.with_state(Tense::Stays, state.into())
    }

    /// The state holds at no moment.
    pub fn never(self, state: impl Into<State>) -> Self {
        self.with_state(Tense::Never, state.into())
    }

    /// The states are entered in this order.
    pub fn sequence(self, states: impl Into<States>) -> Self {
        self.with(|Terms { objects, tenses, place, .. }| {
            let built = states.into().0.into_iter().map(|state| state.build_each(objects, place));
            tenses.push((
                Tense::Sequence,
                At { value: built.collect::<Parsed<Vec<_>>>()?.concat(), place: place.clone() },
            ));
            Ok(())
        })
    }

    /// The deadline, counted from the action's return.
    pub fn within<Form>(self, duration: impl Given<Duration, Form>) -> Self {
        self.with_time(duration, |times| &mut times.within)
    }

    /// `for` in a case file.
    pub fn lasting<Form>(self, duration: impl Given<Duration, Form>) -> Self {
        self.with_time(duration, |times| &mut times.length)
    }

    /// Spells that total less than this do not fail.
    pub fn tolerate<Form>(self, duration: impl Given<Duration, Form>) -> Self {
        self.with_time(duration, |times| &mut times.tolerate)
    }

    /// Spells that are each shorter than this do not fail.
    pub fn longest_spell<Form>(self, duration: impl Given<Duration, Form>) -> Self {
        self.with_time(duration, |times| &mut times.longest_spell)
    }

    /// The most spells that do not fail.
    pub fn max_spells(self, count: impl Into<Yaml>) -> Self {
        self.with(|terms| count.into().read(&terms.place).map(|count| terms.times.max_spells = Some(count)))
    }

    /// `while` in a case file: `{object: …, is: …}`.
    pub fn only_while(self, gate: impl Into<Yaml>) -> Self {
        self.with(|terms| gate.into().read(&terms.place).map(|gate| terms.times.gate = Some(gate)))
    }

    /// The same: only what happens while `objects` are in `state` counts.
    pub fn while_in<Form>(self, objects: impl Given<Objects, Form>, state: impl Into<State>) -> Self {
        self.with(|Terms { times, place, .. }| {
            let objects = objects.given(place)?;
            let state = state.into().build(&objects, place)?;
            times.gate = Some(Situation { objects, state, never_existed: false, place: place.clone() });
            Ok(())
        })
    }

    /// The clusters that the expectation is for.
    pub fn when(self, requires: impl Into<Yaml>) -> Self {
        self.with(|terms| requires.into().read(&terms.place).map(|when| terms.when = when))
    }

    /// Lets `absent` pass for an object that the case has not seen.
    pub fn never_existed(self) -> Self {
        Self(self.0.map(|terms| Terms { never_existed: true, ..terms }))
    }

    pub(super) fn build(self) -> Parsed<Expectation> {
        self.0?.assemble()
    }
}
