//! The expectations of one step, judged together over one stretch of the record.

use std::collections::VecDeque;

use super::expectation::{Judge, Role};
use super::moment::{Moment, Tick};
use super::verdict::{Check, Verdict};
use super::world::Change;
use crate::model::{Mode, Objects};

/// Tells one watch from another.
pub type WatchId = usize;

/// A judge, and the watch behind each of the objects that it watches.
#[derive(Debug)]
struct Assigned {
    judge: Judge,
    watches: Vec<WatchId>,
}

impl Assigned {
    fn observe(&mut self, watch: WatchId, change: &Change) {
        for (role, own) in [Role::Subject, Role::Gate].into_iter().zip(&self.watches) {
            if *own == watch {
                self.judge.observe(role, change);
            }
        }
    }

    fn is_open_ended(&self) -> bool {
        self.judge.expectation().is_open_ended()
    }
}

/// The state machine of a step.
#[derive(Debug, Default)]
pub struct Window {
    assigned: Vec<Assigned>,
    origin: Option<Moment>,
    /// The end of the windows that have no length of their own, once it is known.
    end: Option<Moment>,
    /// Changes that may lie after that end, which is not known yet.
    deferred: VecDeque<(WatchId, Change)>,
    /// Whether to go on after a failure, so that a known one cannot hide another.
    exhaustive: bool,
}

impl Window {
    /// A window with no expectation yet.
    pub fn new(exhaustive: bool) -> Self {
        Self { exhaustive, ..Self::default() }
    }

    /// `watches` follow the objects that the judge's expectation watches.
    pub fn add(&mut self, judge: Judge, watches: Vec<WatchId>) {
        self.assigned.push(Assigned { judge, watches });
    }

    /// Its judges, in the order of their expectations.
    pub fn judges(&mut self) -> impl Iterator<Item = &mut Judge> {
        self.assigned.iter_mut().map(|one| &mut one.judge)
    }

    fn all(&self) -> impl Iterator<Item = &Judge> {
        self.assigned.iter().map(|one| &one.judge)
    }

    fn timed(&self) -> impl Iterator<Item = &Judge> {
        self.all().filter(|judge| judge.expectation().is_timed())
    }

    /// The action has returned. That ends each window that nothing else would.
    pub fn begin(&mut self, origin: Moment) {
        self.origin = Some(origin);
        for judge in self.judges() {
            judge.begin(origin);
        }
        self.feed_the_open_ended();
    }

    /// Ends the windows that have no length of their own.
    pub fn end_at(&mut self, end: Moment) {
        self.end.get_or_insert(end);
        for judge in self.judges() {
            judge.end_at(end);
        }
    }

    /// Takes in a change.
    pub fn observe(&mut self, watch: WatchId, change: &Change) {
        for one in self.assigned.iter_mut().filter(|one| !one.is_open_ended()) {
            one.observe(watch, change);
        }
        if self.assigned.iter().any(Assigned::is_open_ended) {
            self.deferred.push_back((watch, change.clone()));
            self.feed_the_open_ended();
        }
    }

    /// Gives the open-ended judges their end once it is known, and each change once it is clear which side it is on.
    fn feed_the_open_ended(&mut self) {
        if let Some(end) = self.decided_at() {
            self.end_at(end);
        }
        let soonest_end = self.expected_end().filter(|_| self.end.is_none());
        let is_clear =
            |(_, change): &mut (WatchId, Change)| soonest_end.is_none_or(|end| change.when.is_surely_by(end));
        while let Some((watch, change)) = self.deferred.pop_front_if(is_clear) {
            for one in self.assigned.iter_mut().filter(|one| one.is_open_ended()) {
                one.observe(watch, &change);
            }
        }
    }

    /// Blocks each judge that `change` concerns, whatever it has found.
    pub fn doubt(&mut self, watch: WatchId, change: &Change, why: &str) {
        let may_select = |objects: &Objects| objects.name.as_ref().is_none_or(|name| *name == change.key.name);
        for Assigned { judge, watches } in &mut self.assigned {
            let is_concerned =
                judge.expectation().watched().zip(&*watches).any(|(one, own)| *own == watch && may_select(one));
            if is_concerned && !matches!(judge.expectation().mode, Mode::Is(_)) {
                judge.overrule(Verdict::Blocked, why.to_owned());
            }
        }
    }

    /// Takes in that `watch` may have missed changes between two times.
    pub fn blind(&mut self, watch: WatchId, from: Tick, to: Tick, why: &str) {
        for one in self.assigned.iter_mut().filter(|one| one.watches.contains(&watch)) {
            one.judge.blind(from, to, why);
        }
        self.feed_the_open_ended();
    }

    /// When to confirm next. Each confirmation costs requests, so passes wait for the last of them; failures do not.
    pub fn due(&self) -> Option<Tick> {
        let up_to_date = || self.all().filter(|judge| self.deferred.is_empty() || !judge.expectation().is_open_ended());
        let failure = up_to_date().filter(|judge| !judge.is_passing()).filter_map(Judge::due).min();
        let pass = up_to_date().filter(|judge| judge.is_passing()).filter_map(Judge::due).max();
        // While a timed expectation is unmet the step goes on anyway, so no pass needs confirming yet.
        let goes_on = self.timed().any(|judge| !judge.is_passing() && judge.due().is_some());
        failure.into_iter().chain(pass.filter(|_| !goes_on)).min()
    }

    /// The objects that must be known to be up to date before [`Self::confirm`] is called with `now`.
    pub fn to_confirm(&self, now: Tick) -> Vec<Objects> {
        // Deciding one judge can end the window of an open-ended one at once.
        let is_due = |judge: &&Judge| judge.due().is_some_and(|due| due <= now) || judge.expectation().is_open_ended();
        let mut wanted = Vec::new();
        for objects in
            self.all().filter(|one| one.outcome().is_none()).filter(is_due).flat_map(|one| one.expectation().watched())
        {
            if !wanted.contains(objects) {
                wanted.push(objects.clone());
            }
        }
        wanted
    }

    /// Takes in that every change to `confirmed` up to `now` has been seen.
    pub fn confirm(&mut self, now: Tick, confirmed: &[Objects]) {
        // The timed ones first: they may end the others, which have deferred changes to see.
        for is_open_ended in [false, true] {
            let has_them_all = is_open_ended && self.deferred.is_empty();
            for judge in self.judges() {
                let expectation = judge.expectation();
                let is_ready = if expectation.is_open_ended() { has_them_all } else { !is_open_ended };
                if is_ready && expectation.watched().all(|objects| confirmed.contains(objects)) {
                    judge.confirm(now);
                }
            }
            self.feed_the_open_ended();
        }
    }

    /// When the timed expectations were all decided, or will be if all goes well.
    pub fn expected_end(&self) -> Option<Moment> {
        self.timed().try_fold(self.origin?, |latest, judge| Some(latest.or_later(judge.expected_end()?)))
    }

    /// The point of the record at which the timed expectations were all decided.
    pub fn decided_at(&self) -> Option<Moment> {
        self.expected_end().filter(|_| self.timed().all(|judge| judge.outcome().is_some()))
    }

    /// Whether a failure makes further waiting pointless.
    pub fn has_failed(&self) -> bool {
        !self.exhaustive && self.all().any(|judge| judge.has(Verdict::Failed))
    }

    /// Whether there is nothing left to wait for.
    pub fn is_decided(&self) -> bool {
        self.has_failed() || self.all().all(|judge| judge.outcome().is_some())
    }

    /// Blocks whatever is still open.
    pub fn block(&mut self, now: Tick, why: &str) {
        for judge in self.judges() {
            judge.abandon(now, Verdict::Blocked, why);
        }
    }

    /// The results. What is still open is marked as not judged.
    pub fn into_checks(mut self, now: Tick) -> Vec<Check> {
        for judge in self.judges() {
            judge.abandon(now, Verdict::Skipped, "not judged: the case had ended");
        }
        self.all().filter_map(Judge::outcome).map(|(_, check)| check.clone()).collect()
    }
}
