//! The clock of `becomes`, `settles` and `sequence`.

use std::time::Duration;

use super::moment::{Moment, Tick};

/// How a wait for a state has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reached {
    /// The state was entered at `entered`, and had held long enough at `decided`.
    Yes { entered: Tick, decided: Moment },
    /// The deadline has passed.
    No { decided: Moment },
    /// The answer depends on when in its span something really happened.
    Unclear,
}

/// Waits for a state, and then for it to have held.
#[derive(Debug)]
pub struct Reach {
    within: Duration,
    hold: Duration,
    /// When the action returned.
    origin: Option<Moment>,
    /// When the present hold began.
    since: Option<Moment>,
    /// The earliest that it may have been decided unseen, as by a hold that may have been long enough.
    doubt: Option<Moment>,
}

impl Reach {
    /// The state must be entered `within` a time, and then `hold`.
    pub fn new(within: Duration, hold: Duration) -> Self {
        Self { within, hold, origin: None, since: None, doubt: None }
    }

    /// Times count from `origin`.
    pub fn begin(&mut self, origin: Moment) {
        self.origin = Some(origin);
    }

    fn deadline(&self) -> Option<Moment> {
        Some(self.origin? + self.within)
    }

    /// When the present hold is long enough. It counts from the action's return, or older status could pass it.
    pub fn hold_end(&self) -> Option<Moment> {
        Some(self.since?.or_later(self.origin?) + self.hold)
    }

    /// Takes in whether the state holds from `when` on.
    pub fn signal(&mut self, holds: bool, when: Moment) -> Option<Reached> {
        match (self.since, holds) {
            (None, true) => self.enter(when),
            (Some(entered), false) => {
                let end = self.hold_end();
                self.since = None;
                let decided = end?;
                if decided.latest <= when.earliest {
                    return Some(Reached::Yes { entered: entered.latest, decided });
                }
                if decided.earliest <= when.latest {
                    self.doubt.get_or_insert(Moment { is_late: decided.is_late || when.is_late, ..decided });
                }
                None
            }
            _ => None,
        }
    }

    fn enter(&mut self, when: Moment) -> Option<Reached> {
        match self.deadline() {
            Some(deadline) if when.is_surely_after(deadline) => Some(self.missed(deadline)),
            Some(deadline) if !when.is_surely_by(deadline) => Some(Reached::Unclear),
            _ if self.hold.is_zero() => Some(Reached::Yes { entered: when.latest, decided: when }),
            _ => {
                self.since = Some(when);
                None
            }
        }
    }

    /// Takes in that changes may have been missed in `gap`.
    pub fn blind(&mut self, gap: Moment) {
        self.doubt.get_or_insert(gap);
    }

    /// `end`, widened back to when it may have been decided unseen. Without one, only such a doubt gives an end.
    pub fn with_doubt(&self, end: Option<Moment>) -> Option<Moment> {
        let Some(doubt) = self.doubt else { return end };
        let end = end.or(self.deadline())?;
        Some(Moment {
            earliest: doubt.earliest.min(end.earliest),
            latest: end.latest,
            version: None,
            is_late: doubt.is_late,
        })
    }

    /// Whether the state holds.
    pub fn is_holding(&self) -> bool {
        self.since.is_some()
    }

    /// When silence would decide it.
    pub fn due(&self) -> Option<Tick> {
        Some(self.hold_end().or(self.deadline())?.latest)
    }

    /// Takes in that every change up to `now` has been seen.
    pub fn confirm(&self, now: Tick) -> Option<Reached> {
        self.due().filter(|due| *due <= now)?;
        Some(match self.since {
            Some(entered) => Reached::Yes { entered: entered.latest, decided: self.hold_end()? },
            None => self.missed(self.deadline()?),
        })
    }

    fn missed(&self, decided: Moment) -> Reached {
        if self.doubt.is_some() { Reached::Unclear } else { Reached::No { decided } }
    }
}
