//! What a watch delivers, and the picture that it adds up to.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::model::Objects;

/// Time since the run began, on a monotonic clock.
pub type Tick = Duration;

/// When something happened. A replayed event is known only to lie between two times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub earliest: Tick,
    pub latest: Tick,
}

impl Moment {
    pub fn exactly(at: Tick) -> Self {
        Self { earliest: at, latest: at }
    }

    pub fn is_replayed(self) -> bool {
        self.earliest != self.latest
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub name: String,
    pub namespace: String,
}

impl Key {
    pub fn of(object: &Value) -> Self {
        let field = |name: &str| object["metadata"][name].as_str().unwrap_or_default().to_owned();
        Self { name: field("name"), namespace: field("namespace") }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[derive(Clone, Debug)]
pub struct Change {
    pub key: Key,
    /// `None` when the object is gone.
    pub object: Option<Arc<Value>>,
    pub when: Moment,
}

/// The objects of one watch.
#[derive(Clone, Debug, Default)]
pub struct World {
    present: BTreeMap<Key, Arc<Value>>,
    /// The last state of what has been deleted.
    gone: BTreeMap<Key, Arc<Value>>,
}

/// The selected objects as a window opens.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub present: Vec<(Key, Arc<Value>)>,
    pub gone: Vec<(Key, Arc<Value>)>,
}

impl World {
    pub fn new(present: BTreeMap<Key, Arc<Value>>) -> Self {
        Self { present, gone: BTreeMap::new() }
    }

    pub fn apply(&mut self, change: &Change) {
        match &change.object {
            Some(object) => {
                self.gone.remove(&change.key);
                self.present.insert(change.key.clone(), object.clone());
            }
            None => self.gone.extend(self.present.remove_entry(&change.key)),
        }
    }

    pub fn select(all: &BTreeMap<Key, Arc<Value>>, objects: &Objects) -> Vec<(Key, Arc<Value>)> {
        let first = Key { name: objects.name.clone().unwrap_or_default(), namespace: String::new() };
        let named =
            all.range(first..).take_while(|(key, _)| objects.name.as_ref().is_none_or(|name| *name == key.name));
        named.filter(|(_, object)| objects.selects(object)).map(|(key, object)| (key.clone(), object.clone())).collect()
    }

    pub fn snapshot(&self, objects: &Objects) -> Snapshot {
        Snapshot { present: Self::select(&self.present, objects), gone: Self::select(&self.gone, objects) }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.present.keys().map(|key| key.name.as_str())
    }
}
