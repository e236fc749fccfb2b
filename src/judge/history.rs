//! What a failure lists: the transitions of its window, and what its spells showed.

use std::collections::{HashMap, VecDeque};

use super::moment::{Moment, Tick};
use super::verdict::Fault;
use super::world::Key;

/// The first and the latest transitions of a window.
#[derive(Debug, Default)]
pub struct History {
    shown: HashMap<Key, String>,
    entries: VecDeque<(Option<Moment>, String)>,
    dropped: usize,
    pub last_change: Option<Tick>,
}

impl History {
    const MOST: usize = 20;
    /// Objects may come and go all night.
    const MOST_OBJECTS: usize = 10_000;
    const KEPT_FIRST: usize = 8;

    /// Adds a line, unless the object shows the same as before. Without `when`, it is from the start.
    pub fn add(&mut self, key: &Key, brief: String, when: Option<Moment>) {
        if self.shown.get(key) == Some(&brief) {
            return;
        }
        if self.entries.len() == Self::MOST {
            self.entries.remove(Self::KEPT_FIRST);
            self.dropped += 1;
        }
        self.entries.push_back((when, format!("{key}: {brief}")));
        if self.shown.len() == Self::MOST_OBJECTS {
            self.shown.clear();
        }
        self.shown.insert(key.clone(), brief);
        self.last_change = when.map(|when| when.latest);
    }

    /// Each with its time, as `offset` words it.
    pub fn lines(&self, offset: impl Fn(Tick) -> String) -> Vec<String> {
        let line = |(when, text): &(Option<Moment>, String)| {
            let replayed = if when.is_some_and(|when| when.is_late) { " (replayed)" } else { "" };
            format!("{:>9}  {text}{replayed}", when.map_or("at start".into(), |when| offset(when.latest)))
        };
        let mut lines: Vec<_> = self.entries.iter().map(line).collect();
        if self.dropped > 0 {
            lines.insert(Self::KEPT_FIRST, format!("{:>9}  {} more", "…", self.dropped));
        }
        lines
    }
}

/// Each different thing that the spells of a window have shown.
#[derive(Debug)]
pub struct Violation {
    /// When the first spell began.
    pub began: Moment,
    /// A line for each clause of each witness.
    pub seen: Vec<String>,
    /// The part of that which is at fault.
    pub faults: Vec<Fault>,
}

impl Violation {
    /// One that has shown nothing yet.
    pub fn new(began: Moment) -> Self {
        Self { began, seen: Vec::new(), faults: Vec::new() }
    }

    /// Whether it takes no more.
    pub fn is_full(&self) -> bool {
        self.faults.len() > History::MOST
    }

    /// Takes in what the witnesses show now.
    pub fn add(&mut self, mut seen: Vec<String>, mut faults: Vec<Fault>) {
        faults.retain(|fault| !self.faults.contains(fault));
        if faults.is_empty() {
            return;
        }
        seen.retain(|line| !self.seen.contains(line));
        self.seen.extend(seen);
        self.faults.extend(faults);
        if self.is_full() {
            // No known issue can account for this one.
            self.seen.push("and perhaps more".into());
            self.faults.push(Fault::new("and perhaps more".into(), []));
        }
    }
}
