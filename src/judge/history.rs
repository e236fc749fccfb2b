//! The transitions that a failure lists.

use std::collections::{HashMap, VecDeque};

use super::observation::{Key, Moment, Tick};

/// The first and the latest transitions of a window.
#[derive(Debug, Default)]
pub struct History {
    shown: HashMap<Key, String>,
    entries: VecDeque<(Option<Moment>, String)>,
    dropped: usize,
    pub last_change: Option<Tick>,
}

impl History {
    pub const MOST: usize = 20;
    const KEPT_FIRST: usize = 8;

    pub fn add(&mut self, key: &Key, brief: String, when: Option<Moment>) {
        if self.shown.get(key) == Some(&brief) {
            return;
        }
        if self.entries.len() == Self::MOST {
            self.entries.remove(Self::KEPT_FIRST);
            self.dropped += 1;
        }
        self.entries.push_back((when, format!("{key}: {brief}")));
        self.shown.insert(key.clone(), brief);
        self.last_change = when.map(|when| when.latest);
    }

    pub fn lines(&self, offset: impl Fn(Tick) -> String) -> Vec<String> {
        let line = |(when, text): &(Option<Moment>, String)| {
            let replayed = if when.is_some_and(Moment::is_replayed) { " (replayed)" } else { "" };
            format!("{:>9}  {text}{replayed}", when.map_or("at start".into(), |when| offset(when.latest)))
        };
        let mut lines: Vec<_> = self.entries.iter().map(line).collect();
        if self.dropped > 0 {
            lines.insert(Self::KEPT_FIRST, format!("{:>9}  {} more", "…", self.dropped));
        }
        lines
    }
}
