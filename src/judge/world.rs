//! What a watch delivers, and the picture that it adds up to.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::moment::Moment;
use crate::model::Objects;
use crate::object::{name, text_at, uid};

/// How many objects that both came and went are remembered.
const MOST_PASSERS_BY: usize = 1000;

/// Tells the objects of one type apart.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    /// `metadata.name`.
    pub name: String,
    /// Empty for a cluster-scoped type.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
}

impl Key {
    /// The key of `object`.
    pub fn of(object: &Value) -> Self {
        Self { name: name(object).to_owned(), namespace: text_at(object, "/metadata/namespace").to_owned() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// One write to an object.
#[derive(Clone, Debug)]
pub struct Change {
    /// The object that was written.
    pub key: Key,
    /// `None` when the object is gone.
    pub object: Option<Arc<Value>>,
    /// When it was written.
    pub when: Moment,
}

/// One `spec` of one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Generation {
    uid: String,
    number: Option<u64>,
}

impl Generation {
    /// The generation that `object` is at.
    pub fn of(object: &Value) -> Self {
        Self { uid: uid(object).to_owned(), number: object["metadata"]["generation"].as_u64() }
    }
}

/// The objects of one watch.
#[derive(Clone, Debug, Default)]
pub struct World {
    present: BTreeMap<Key, Arc<Value>>,
    /// The last state of what has been deleted.
    gone: BTreeMap<Key, Arc<Value>>,
    /// What was there when the watch began.
    originals: BTreeMap<Key, Generation>,
    /// The others that have been deleted, oldest first.
    passers_by: VecDeque<Key>,
}

/// The selected objects as a window opens.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// Those that exist.
    pub present: Vec<(Key, Arc<Value>)>,
    /// The last state of those that have been deleted.
    pub gone: Vec<(Key, Arc<Value>)>,
    /// Those of both that were there as the case began. `None` for a read, which has no past.
    pub originals: Option<BTreeMap<Key, Generation>>,
}

impl World {
    /// Takes in objects that were there before anyone looked.
    pub fn list(&mut self, objects: impl IntoIterator<Item = Arc<Value>>) {
        for object in objects {
            let key = Key::of(&object);
            self.originals.entry(key.clone()).or_insert_with(|| Generation::of(&object));
            self.gone.remove(&key);
            self.present.insert(key, object);
        }
    }

    /// Takes in a write.
    pub fn apply(&mut self, change: &Change) {
        if let Some(object) = &change.object {
            self.gone.remove(&change.key);
            self.present.insert(change.key.clone(), object.clone());
            return;
        }
        self.gone.extend(self.present.remove_entry(&change.key));
        if !self.originals.contains_key(&change.key) {
            self.passers_by.push_back(change.key.clone());
        }
        if self.passers_by.len() > MOST_PASSERS_BY
            && let Some(oldest) = self.passers_by.pop_front()
        {
            self.gone.remove(&oldest);
        }
    }

    /// The members of `all` that `objects` selects.
    pub fn select(all: &BTreeMap<Key, Arc<Value>>, objects: &Objects) -> Vec<(Key, Arc<Value>)> {
        let first = Key { name: objects.name.clone().unwrap_or_default(), namespace: String::new() };
        let has_the_name = |(key, _): &(&Key, _)| objects.name.as_ref().is_none_or(|name| *name == key.name);
        let selected = all.range(first..).take_while(has_the_name).filter(|(_, object)| objects.selects(object));
        selected.map(|(key, object)| (key.clone(), object.clone())).collect()
    }

    /// The state of `objects`.
    pub fn snapshot(&self, objects: &Objects) -> Snapshot {
        let present = Self::select(&self.present, objects);
        let gone = Self::select(&self.gone, objects);
        let original = |(key, _): &(Key, _)| Some((key.clone(), self.originals.get(key)?.clone()));
        let originals = present.iter().chain(&gone).filter_map(original).collect();
        Snapshot { present, gone, originals: Some(originals) }
    }

    /// The latest state of the object `key`, even if it is gone.
    pub fn last_state(&self, key: &Key) -> Option<&Arc<Value>> {
        self.present.get(key).or(self.gone.get(key))
    }

    /// The names of the objects that exist.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.present.keys().map(|key| key.name.as_str())
    }
}
