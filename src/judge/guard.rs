//! The clock of `stays` and `never`.

use std::time::Duration;

use super::observation::{Moment, Tick};
use crate::model::Allowance;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guarded {
    Kept,
    Broken,
    /// The answer depends on how long a replayed spell really lasted.
    Unclear,
}

/// A length of time that is known only between two bounds.
#[derive(Clone, Copy, Debug, Default)]
struct Bounds {
    least: Duration,
    most: Duration,
}

#[derive(Debug, Default)]
pub struct Guard {
    allowance: Allowance,
    /// How long to follow a spell that has failed already, so that a known issue can be held against its length.
    patience: Option<Duration>,
    end: Option<Tick>,
    open: Option<Moment>,
    total: Bounds,
    longest: Bounds,
    /// The upper bound of the spell that ended last.
    latest: Duration,
    spells: usize,
}

impl Guard {
    pub fn new(allowance: Allowance, patience: Option<Duration>) -> Self {
        Self { allowance, patience, ..Self::default() }
    }

    pub fn end_at(&mut self, end: Tick) {
        self.end = Some(end);
    }

    pub fn end(&self) -> Option<Tick> {
        self.end
    }

    /// Takes in whether the expectation is being broken from `when` on.
    pub fn signal(&mut self, violated: bool, when: Moment) -> Option<Guarded> {
        match (self.open, violated) {
            (None, true) if self.end.is_none_or(|end| when.earliest <= end) => {
                self.open = Some(when);
                self.spells += 1;
            }
            (Some(began), false) => self.close(began, when),
            _ => {}
        }
        (self.patience.is_none() && self.exceeds(|bounds| bounds.least)).then_some(Guarded::Broken)
    }

    fn close(&mut self, began: Moment, ended: Moment) {
        let (least, most) = (ended.earliest.saturating_sub(began.latest), ended.latest.saturating_sub(began.earliest));
        self.total = Bounds { least: self.total.least + least, most: self.total.most + most };
        self.longest = Bounds { least: self.longest.least.max(least), most: self.longest.most.max(most) };
        (self.open, self.latest) = (None, most);
    }

    /// Widens the spell that has just ended, if its start and its end arrived together.
    pub fn may_have_lasted(&mut self, length: Duration) {
        if self.latest < Duration::from_millis(100) {
            (self.total.most, self.longest.most) = (self.total.most + length, self.longest.most.max(length));
        }
    }

    fn exceeds(&self, side: fn(Bounds) -> Duration) -> bool {
        let Allowance { total, each, count } = self.allowance;
        let most_spells = count.or((total.is_none() && each.is_none()).then_some(0));
        most_spells.is_some_and(|most| self.spells > most)
            || total.is_some_and(|limit| side(self.total) >= limit)
            || each.is_some_and(|limit| side(self.longest) >= limit)
    }

    /// When silence would decide it. An open spell is followed past the window's end.
    pub fn due(&self) -> Option<Tick> {
        let Some(began) = self.open else { return self.end };
        let left = self.allowance.total.map(|total| total.saturating_sub(self.total.least));
        let bound = left.into_iter().chain(self.allowance.each).min();
        let broken = began.latest + bound.max(self.patience).unwrap_or_default();
        // A failure that may be a known one is watched to the window's end, for others.
        if self.patience.is_some() { Some(broken.max(self.end?)) } else { Some(broken) }
    }

    /// Takes in that every change up to `now` has been seen.
    pub fn confirm(&mut self, now: Tick) -> Option<Guarded> {
        self.due().filter(|due| *due <= now)?;
        if let Some(began) = self.open {
            self.close(began, Moment::exactly(now));
        }
        Some(match (self.exceeds(|bounds| bounds.least), self.exceeds(|bounds| bounds.most)) {
            (true, _) => Guarded::Broken,
            (_, true) => Guarded::Unclear,
            _ => Guarded::Kept,
        })
    }

    /// Whether a violation has been seen, whatever comes later.
    pub fn is_broken(&self) -> bool {
        self.exceeds(|bounds| bounds.least)
    }

    pub fn spells(&self) -> usize {
        self.spells
    }

    /// The total and the longest of the spells that have ended, at their upper bounds.
    pub fn lengths(&self) -> (Duration, Duration) {
        (self.total.most, self.longest.most)
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }
}
