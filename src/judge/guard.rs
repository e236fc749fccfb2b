//! The clock of `stays` and `never`.

use std::time::Duration;

use super::moment::{Moment, Tick};
use crate::model::Allowance;

/// How a window that forbids something has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guarded {
    /// The spells, if any, were within the allowance.
    Kept,
    /// They were not.
    Broken,
    /// The answer depends on when in its span something really happened.
    Unclear,
}

/// Some spells, added up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spells {
    /// How many have begun.
    pub count: usize,
    /// The length of all that have ended.
    pub total: Duration,
    /// The longest of those.
    pub longest: Duration,
}

impl Spells {
    fn add(&mut self, length: Duration) {
        self.total += length;
        self.longest = self.longest.max(length);
    }

    fn exceeds(self, Allowance { total, each, count }: Allowance) -> bool {
        let most_spells = count.or((total.is_none() && each.is_none()).then_some(0));
        most_spells.is_some_and(|most| self.count > most)
            || total.is_some_and(|limit| self.total >= limit)
            || each.is_some_and(|limit| self.longest >= limit)
    }
}

#[derive(Clone, Copy, Debug)]
struct OpenSpell {
    began: Moment,
    /// False if it may have begun after the window's end.
    is_certain: bool,
}

/// Counts the spells in which an expectation is broken.
#[derive(Debug, Default)]
pub struct Guard {
    allowance: Allowance,
    /// How long to follow a spell that has failed already, so that a known issue can be held against its length.
    patience: Option<Duration>,
    end: Option<Moment>,
    open: Option<OpenSpell>,
    /// The spells at their shortest.
    least: Spells,
    /// At their longest.
    most: Spells,
    /// As they are reported: from arrival to arrival, unless their events were late.
    shown: Spells,
    /// The time between the arrivals of the last spell's start and end.
    last_seen_for: Duration,
}

impl Guard {
    /// A guard whose window has no end yet.
    pub fn new(allowance: Allowance, patience: Option<Duration>) -> Self {
        Self { allowance, patience, ..Self::default() }
    }

    /// No spell that begins after `end` counts.
    pub fn end_at(&mut self, end: Moment) {
        self.end = Some(end);
    }

    /// The window's end, once it is known.
    pub fn end(&self) -> Option<Moment> {
        self.end
    }

    /// Takes in whether the expectation is being broken from `when` on.
    pub fn signal(&mut self, violated: bool, when: Moment) -> Option<Guarded> {
        if !violated {
            self.close(when);
        } else if self.open.is_none() && !self.end.is_some_and(|end| when.is_surely_after(end)) {
            let is_certain = self.end.is_none_or(|end| when.is_surely_by(end));
            self.open = Some(OpenSpell { began: when, is_certain });
            self.least.count += usize::from(is_certain);
            self.most.count += 1;
            self.shown.count += 1;
        }
        (self.patience.is_none() && self.is_broken()).then_some(Guarded::Broken)
    }

    fn close(&mut self, ended: Moment) {
        let Some(OpenSpell { began, is_certain }) = self.open.take() else { return };
        let most = ended.latest.saturating_sub(began.earliest);
        if is_certain {
            self.least.add(ended.earliest.saturating_sub(began.latest));
        }
        self.most.add(most);
        self.last_seen_for = ended.latest.saturating_sub(began.latest);
        self.shown.add(if began.is_late || ended.is_late { most } else { self.last_seen_for });
    }

    /// Takes in that changes may have been missed in `gap`. An open spell may have ended there, and another begun.
    pub fn blind(&mut self, gap: Moment) {
        if self.open.is_some() {
            self.close(gap);
            self.open = Some(OpenSpell { began: gap, is_certain: self.end.is_none_or(|end| gap.is_surely_by(end)) });
        }
    }

    /// Widens the spell that has just ended, if its start and its end arrived together.
    pub fn may_have_lasted(&mut self, length: Duration) {
        if self.last_seen_for < Duration::from_millis(100) {
            self.most.add(length);
            self.shown.add(length);
        }
    }

    /// When silence would decide it. An open spell is followed past the window's end.
    pub fn due(&self) -> Option<Tick> {
        let end = self.end.map(|end| end.latest);
        let Some(OpenSpell { began, .. }) = self.open else { return end };
        let left = self.allowance.total.map(|total| total.saturating_sub(self.least.total));
        let bound = left.into_iter().chain(self.allowance.each).min();
        let broken = began.latest + bound.max(self.patience).unwrap_or_default();
        // A failure that may be a known one is watched to the window's end, for others.
        if self.patience.is_some() { Some(broken.max(end?)) } else { Some(broken) }
    }

    /// Takes in that every change up to `now` has been seen.
    pub fn confirm(&mut self, now: Tick) -> Option<Guarded> {
        self.due().filter(|due| *due <= now)?;
        self.close(Moment::exactly(now));
        Some(if self.is_broken() {
            Guarded::Broken
        } else if self.most.exceeds(self.allowance) {
            Guarded::Unclear
        } else {
            Guarded::Kept
        })
    }

    /// Whether a violation has been seen, whatever comes later.
    pub fn is_broken(&self) -> bool {
        self.least.exceeds(self.allowance)
    }

    /// The spells, for a report.
    pub fn spells(&self) -> Spells {
        self.shown
    }

    /// Whether a spell has begun and not ended.
    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }
}
