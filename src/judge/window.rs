//! The expectations of one step, judged together over one stretch of the record.

use std::collections::HashSet;

use super::expectation::Judge;
use super::observation::{Change, Tick};
use super::verdict::{Check, Verdict};
use crate::model::Objects;

/// Tells one watch from another.
pub type SourceId = usize;

#[derive(Debug, Default)]
pub struct Window {
    /// Each judge, with the watch behind each of the objects that it watches.
    judges: Vec<(Judge, Vec<SourceId>)>,
    origin: Option<Tick>,
    /// Whether to go on after a failure, so that a known one cannot hide another.
    exhaustive: bool,
}

impl Window {
    pub fn new(exhaustive: bool) -> Self {
        Self { exhaustive, ..Self::default() }
    }

    pub fn add(&mut self, judge: Judge, sources: Vec<SourceId>) {
        self.judges.push((judge, sources));
    }

    pub fn judges(&mut self) -> impl Iterator<Item = &mut Judge> {
        self.judges.iter_mut().map(|(judge, _)| judge)
    }

    /// The action has returned.
    pub fn begin(&mut self, origin: Tick) {
        self.origin = Some(origin);
        self.judges().for_each(|judge| judge.begin(origin));
        self.end_open_windows();
    }

    /// Ends the windows that have no length of their own.
    pub fn end_at(&mut self, end: Tick) {
        self.judges().for_each(|judge| judge.end_at(end));
    }

    pub fn observe(&mut self, source: SourceId, change: &Change) {
        for (judge, sources) in &mut self.judges {
            sources
                .iter()
                .enumerate()
                .filter(|(_, id)| **id == source)
                .for_each(|(role, _)| judge.observe(role, change));
        }
        self.end_open_windows();
    }

    pub fn blind(&mut self, source: SourceId, from: Tick, to: Tick, why: &str) {
        self.judges
            .iter_mut()
            .filter(|(_, sources)| sources.contains(&source))
            .for_each(|(judge, _)| judge.blind(from, to, why));
    }

    /// When to confirm next. Each confirmation costs requests, so passes wait for the last of them; failures do not.
    pub fn due(&self) -> Option<Tick> {
        self.due_among(|_| true)
    }

    /// The step is certain not to be decided before this, unless by a change.
    pub fn undecided_until(&self) -> Option<Tick> {
        self.due_among(|judge| judge.expectation().is_timed())
    }

    fn due_among(&self, counts: impl Fn(&Judge) -> bool) -> Option<Tick> {
        let dues = |passing| {
            self.judges
                .iter()
                .filter(|(judge, _)| counts(judge) && judge.is_passing() == passing)
                .filter_map(|(judge, _)| judge.due())
                .collect::<Vec<_>>()
        };
        let (failure, pass) = (dues(false).into_iter().min(), dues(true).into_iter().max());
        // While a timed expectation is unmet the step goes on anyway, so no pass needs confirming yet.
        match self
            .judges
            .iter()
            .any(|(judge, _)| judge.expectation().is_timed() && !judge.is_passing() && judge.due().is_some())
        {
            true => failure,
            false => failure.into_iter().chain(pass).min(),
        }
    }

    /// The objects that must be known to be up to date before [`Self::confirm`] is called with `now`.
    pub fn to_confirm(&self, now: Tick) -> HashSet<Objects> {
        // Deciding one judge can end the window of an open-ended one at once.
        let is_due = |judge: &Judge| {
            judge.outcome().is_none()
                && (judge.due().is_some_and(|due| due <= now) || judge.expectation().is_open_ended())
        };
        let due = self.judges.iter().filter(|(judge, _)| is_due(judge));
        due.flat_map(|(judge, _)| judge.expectation().watched().cloned()).collect()
    }

    /// Takes in that every change to `confirmed` up to `now` has been seen.
    pub fn confirm(&mut self, now: Tick, confirmed: &HashSet<Objects>) {
        for _before_and_after_open_windows_end in 0..2 {
            let is_confirmed =
                |judge: &&mut Judge| judge.expectation().watched().all(|objects| confirmed.contains(objects));
            self.judges().filter(is_confirmed).for_each(|judge| judge.confirm(now));
            self.end_open_windows();
        }
    }

    fn end_open_windows(&mut self) {
        if let Some(end) =
            self.decided_at().filter(|_| self.judges.iter().any(|(judge, _)| judge.expectation().is_timed()))
        {
            self.end_at(end);
        }
    }

    /// The point of the record at which the timed expectations were all decided.
    pub fn decided_at(&self) -> Option<Tick> {
        let mut timed = self.judges.iter().filter(|(judge, _)| judge.expectation().is_timed());
        timed.try_fold(self.origin?, |latest, (judge, _)| Some(latest.max(judge.outcome()?.0)))
    }

    /// Whether a failure makes further waiting pointless.
    pub fn has_failed(&self) -> bool {
        !self.exhaustive
            && self
                .judges
                .iter()
                .any(|(judge, _)| judge.outcome().is_some_and(|(_, check)| check.verdict == Verdict::Failed))
    }

    pub fn is_decided(&self) -> bool {
        self.has_failed() || self.judges.iter().all(|(judge, _)| judge.outcome().is_some())
    }

    /// Blocks whatever is still open.
    pub fn block(&mut self, now: Tick, why: &str) {
        self.judges().for_each(|judge| judge.abandon(now, Verdict::Blocked, why));
    }

    /// The results. What is still open is marked as not judged.
    pub fn into_checks(mut self, now: Tick) -> Vec<Check> {
        self.judges().for_each(|judge| judge.abandon(now, Verdict::Skipped, "not judged: the case had ended"));
        self.judges.iter().filter_map(|(judge, _)| judge.outcome()).map(|(_, check)| check.clone()).collect()
    }
}
