//! A case's place in the record. It sees each sighting once, and leaves no gap between one step and the next.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::expectation::Judge;
use super::moment::{Moment, Tick};
use super::selection::Outset;
use super::verdict::{Check, Verdict};
use super::window::{WatchId, Window};
use super::world::{Change, World};
use crate::model::{Declared, Expectation, Objects};

const UNCLEAR_START: &str = "events were held back, so it is not known on which side of the step's start they lie";

/// What a watch delivers.
#[derive(Clone, Debug)]
pub enum Sighting {
    /// These objects were there when the case first looked.
    Listed(Vec<Arc<Value>>),
    /// A write.
    Change(Change),
    /// Changes may have been missed.
    Blind {
        /// The last proof that none were.
        from: Tick,
        /// When the watch had listed its objects again.
        to: Tick,
        /// The server's words.
        why: String,
    },
}

impl Sighting {
    /// When it happened.
    pub fn when(&self) -> Moment {
        match self {
            Self::Listed(_) => Moment::default(),
            Self::Change(change) => change.when,
            Self::Blind { from, to, .. } => Moment { earliest: *from, latest: *to, version: None, is_late: true },
        }
    }
}

/// A sighting, and the watch that it is from.
pub type Sighted = (WatchId, Sighting);

/// An expectation, with what has been found out for it.
#[derive(Debug)]
pub struct Prepared {
    /// What is expected.
    pub expectation: Expectation,
    /// For each of the objects that it watches: their watch, and what the schema says about each path.
    pub watches: Vec<(WatchId, HashMap<String, Declared>)>,
}

/// What the machine needs in order to go on.
#[derive(Debug, PartialEq, Eq)]
pub enum Want {
    /// The next sighting. If none comes by this time, [`Steps::vouch_needed`] says what to do.
    Sighting(Option<Tick>),
    /// Proof that the watches have delivered everything up to this time.
    Proof(Tick),
    /// Nothing: the window is decided.
    Nothing,
}

/// The state machine of a case: sightings and proofs go in, checks come out.
#[derive(Debug, Default)]
pub struct Steps {
    worlds: HashMap<WatchId, World>,
    /// The point up to which the worlds have been brought.
    cursor: Moment,
    unread: VecDeque<Sighted>,
    /// Judged, but perhaps past the point where the step was decided.
    held: VecDeque<Sighted>,
    /// The step under way.
    pub step: Window,
    /// It sees each change as the cursor passes it.
    throughout: Window,
    /// For a case with known issues: how long to follow a spell that has failed.
    pub known_issue_patience: Option<Duration>,
}

fn show(window: &mut Window, (watch, sighting): &Sighted) {
    match sighting {
        Sighting::Listed(_) => {}
        Sighting::Change(change) => window.observe(*watch, change),
        Sighting::Blind { from, to, why } => window.blind(*watch, *from, *to, why),
    }
}

impl Steps {
    /// Where a step without an action would begin.
    pub fn cursor(&self) -> Moment {
        self.cursor
    }

    /// Takes in a sighting, to be judged in its turn.
    pub fn push(&mut self, sighted: Sighted) {
        self.unread.push_back(sighted);
    }

    /// Takes in a sighting while the step's action is under way.
    pub fn observe(&mut self, sighted: Sighted) {
        self.push(sighted);
        while self.read_one() {}
    }

    /// Moves the cursor over all that has come in, to `now`.
    pub fn skip_to(&mut self, now: Tick) {
        while let Some(sighted) = self.held.pop_front().or_else(|| self.unread.pop_front()) {
            self.pass(sighted);
        }
        self.cursor = Moment::exactly(now);
    }

    fn pass(&mut self, sighted: Sighted) {
        show(&mut self.throughout, &sighted);
        let world = self.worlds.entry(sighted.0).or_default();
        match sighted.1 {
            Sighting::Listed(objects) => world.list(objects),
            Sighting::Change(change) => world.apply(&change),
            Sighting::Blind { .. } => {}
        }
    }

    fn window(&mut self, expectations: Vec<Prepared>) -> Window {
        let mut window = Window::new(self.known_issue_patience.is_some());
        for Prepared { expectation, watches } in expectations {
            let ids = watches.iter().map(|(watch, _)| *watch).collect();
            let outset = |(objects, (watch, fields))| Outset {
                snapshot: self.worlds.entry(watch).or_default().snapshot(objects),
                fields,
            };
            let outsets: Vec<_> = expectation.watched().zip(watches).map(outset).collect();
            window.add(Judge::new(expectation, &outsets, self.cursor, self.known_issue_patience), ids);
        }
        window
    }

    /// Opens a step's window at the cursor.
    pub fn open(&mut self, expectations: Vec<Prepared>) {
        self.step = self.window(expectations);
        // A write has its place among the others. A time has not, if they were held back.
        if self.cursor.version.is_some() {
            return;
        }
        if self.cursor.is_late {
            for judge in self.step.judges().filter(|judge| judge.expectation().is_timed()) {
                judge.overrule(Verdict::Blocked, UNCLEAR_START.into());
            }
        }
        for (watch, sighting) in &self.unread {
            if let Sighting::Change(change) = sighting
                && change.when.earliest < self.cursor.latest
            {
                self.step.doubt(*watch, change, UNCLEAR_START);
            }
        }
    }

    /// Opens the window that spans the case.
    pub fn open_throughout(&mut self, expectations: Vec<Prepared>) {
        self.throughout = self.window(expectations);
    }

    /// Makes the window that spans the case the step under way.
    pub fn take_up_throughout(&mut self) {
        self.step = std::mem::take(&mut self.throughout);
    }

    /// Whether the window that spans the case has been broken.
    pub fn has_throughout_failed(&self) -> bool {
        self.throughout.has_failed()
    }

    /// Judges what has come in, as far as that can go without a proof.
    pub fn advance(&mut self) -> Want {
        while !self.is_decided() {
            let due = self.step.due();
            match (self.unread.front(), due) {
                (None, _) => return Want::Sighting(due),
                (Some((_, next)), Some(due)) if next.when().earliest >= due => return Want::Proof(due),
                (Some(_), _) => self.read_one(),
            };
        }
        Want::Nothing
    }

    fn is_decided(&self) -> bool {
        self.step.is_decided() || self.throughout.has_failed()
    }

    /// The objects whose watches must be proved to have delivered everything up to `due`.
    pub fn vouch_needed(&self, due: Tick) -> Vec<Objects> {
        self.step.to_confirm(due)
    }

    /// Takes in the outcome of that proof.
    pub fn vouched(&mut self, due: Tick, objects: &[Objects], proof: Result<(), String>) {
        let last_before = self.unread.iter().rposition(|(_, sighting)| sighting.when().earliest < due);
        for _ in 0..last_before.map_or(0, |index| index + 1) {
            self.read_one();
        }
        match proof {
            Ok(()) => self.step.confirm(due, objects),
            Err(why) => self.step.block(due, &why),
        }
    }

    /// Returns whether there was one.
    fn read_one(&mut self) -> bool {
        let Some(sighted) = self.unread.pop_front() else { return false };
        show(&mut self.step, &sighted);
        self.held.push_back(sighted);
        self.pass_decided();
        true
    }

    /// Moves the cursor over what certainly lies before the point where the step is decided.
    fn pass_decided(&mut self) {
        let end = self.step.expected_end();
        let is_before = |(_, sighting): &mut Sighted| {
            let when = sighting.when();
            end.is_none_or(|end| when.is_surely_by(end) || (end.version.is_none() && when.latest <= end.latest))
        };
        while let Some(sighted) = self.held.pop_front_if(is_before) {
            self.pass(sighted);
        }
    }

    /// Ends the step. What came after the point where it was decided is left for the next one.
    pub fn close(&mut self, now: Tick) -> Vec<Check> {
        self.pass_decided();
        if let Some(end) = self.step.decided_at() {
            self.cursor = self.cursor.or_later(end);
        }
        while let Some(sighted) = self.held.pop_back() {
            self.unread.push_front(sighted);
        }
        std::mem::take(&mut self.step).into_checks(now)
    }
}
