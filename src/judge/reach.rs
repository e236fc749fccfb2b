//! The clock of `becomes`, `settles` and `sequence`.

use std::time::Duration;

use super::observation::{Moment, Tick};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reached {
    /// The state was entered at `entered`, and had held long enough at `decided`.
    Yes {
        entered: Tick,
        decided: Tick,
    },
    No {
        decided: Tick,
    },
    /// The answer depends on when a replayed event really happened.
    Unclear,
}

#[derive(Debug)]
pub struct Reach {
    within: Duration,
    hold: Duration,
    /// When the action returned.
    origin: Option<Tick>,
    since: Option<Tick>,
    /// The earliest that the present hold can have begun.
    since_earliest: Tick,
    doubtful: bool,
}

impl Reach {
    pub fn new(within: Duration, hold: Duration) -> Self {
        Self { within, hold, origin: None, since: None, since_earliest: Tick::ZERO, doubtful: false }
    }

    pub fn begin(&mut self, origin: Tick) {
        self.origin = Some(origin);
    }

    pub fn deadline(&self) -> Option<Tick> {
        Some(self.origin? + self.within)
    }

    /// A hold counts only from the action's return, or status from before the action could pass it.
    fn hold_end(&self, since: Tick) -> Option<Tick> {
        Some(since.max(self.origin?) + self.hold)
    }

    /// Takes in whether the state holds from `when` on.
    pub fn signal(&mut self, holds: bool, when: Moment) -> Option<Reached> {
        match (self.since, holds) {
            (None, true) => match self.deadline() {
                Some(deadline) if when.earliest > deadline => Some(self.missed(deadline)),
                Some(deadline) if when.latest > deadline => Some(Reached::Unclear),
                _ if self.hold.is_zero() => Some(Reached::Yes { entered: when.latest, decided: when.latest }),
                _ => {
                    (self.since, self.since_earliest) = (Some(when.latest), when.earliest);
                    None
                }
            },
            (Some(entered), false) => {
                self.since = None;
                let decided = self.hold_end(entered)?;
                self.doubtful |= self.hold_end(self.since_earliest)? <= when.latest;
                (decided <= when.earliest).then_some(Reached::Yes { entered, decided })
            }
            _ => None,
        }
    }

    pub fn is_holding(&self) -> bool {
        self.since.is_some()
    }

    /// When silence would decide it.
    pub fn due(&self) -> Option<Tick> {
        self.since.map_or(self.deadline(), |since| self.hold_end(since))
    }

    /// Takes in that every change up to `now` has been seen.
    pub fn confirm(&self, now: Tick) -> Option<Reached> {
        let decided = self.due().filter(|due| *due <= now)?;
        Some(self.since.map_or(self.missed(decided), |entered| Reached::Yes { entered, decided }))
    }

    fn missed(&self, decided: Tick) -> Reached {
        if self.doubtful { Reached::Unclear } else { Reached::No { decided } }
    }
}
