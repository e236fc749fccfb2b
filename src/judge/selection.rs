//! Follows the objects that an expectation names, and knows at each change whether they are in a state.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::clause;
use super::observation::{Key, Snapshot};
use crate::model::{Objects, Shape, State};

const MOST_WITNESSES: usize = 5;

#[derive(Debug)]
struct Member {
    object: Arc<Value>,
    holds: bool,
    /// For each clause, whether the object has ever had its subject.
    had: Vec<bool>,
}

#[derive(Debug)]
pub struct Selection {
    objects: Objects,
    state: State,
    forbidden: bool,
    members: BTreeMap<Key, Member>,
    holding: usize,
    before: BTreeMap<Key, Arc<Value>>,
    earlier_uids: HashSet<String>,
    /// Whether the case has seen any such object, or was told not to need one.
    known: bool,
    /// Whether some object of this window had every subject.
    looked: bool,
    vanished: BTreeSet<Key>,
}

fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or_default()
}

impl Selection {
    pub fn new(objects: &Objects, state: &State, forbidden: bool, never_existed: bool, start: &Snapshot) -> Self {
        let originals = if start.present.is_empty() { &start.gone } else { &start.present };
        let mut selection = Self {
            objects: objects.clone(),
            state: state.clone(),
            forbidden,
            members: BTreeMap::new(),
            holding: 0,
            before: start.gone.iter().chain(&start.present).cloned().collect(),
            earlier_uids: originals.iter().map(|(_, object)| uid(object).to_owned()).collect(),
            known: never_existed || !start.gone.is_empty(),
            looked: false,
            vanished: BTreeSet::new(),
        };
        for (key, object) in &start.present {
            selection.update(key, Some(object));
        }
        selection
    }

    /// Takes in a change. Returns whether it concerns this selection.
    pub fn update(&mut self, key: &Key, object: Option<&Arc<Value>>) -> bool {
        let previous = self.members.remove(key);
        self.holding -= usize::from(previous.as_ref().is_some_and(|member| member.holds));
        let Some(object) = object.filter(|object| self.objects.selects(object)) else {
            if previous.is_some() {
                self.vanished.insert(key.clone());
            }
            return previous.is_some();
        };
        if self.earlier_uids.is_empty() {
            self.earlier_uids.insert(uid(object).to_owned());
        }
        let clauses = self.state.clauses();
        let mut had = previous.map_or_else(|| vec![false; clauses.len()], |member| member.had);
        had.iter_mut().zip(clauses).for_each(|(had, clause)| *had = *had || clause::has_subject(clause, object));
        let before = self.before.get(key).map(Arc::as_ref);
        let holds = match &self.state.shape {
            Shape::Present => true,
            Shape::Absent => false,
            Shape::Recreated => !self.earlier_uids.contains(uid(object)),
            Shape::All(_) => clauses
                .iter()
                .zip(&had)
                .all(|(clause, had)| clause::holds(clause, object, before, *had, self.forbidden)),
        };
        self.known = true;
        self.looked |= !had.contains(&false);
        self.holding += usize::from(holds);
        self.vanished.remove(key);
        self.members.insert(key.clone(), Member { object: object.clone(), holds, had });
        true
    }

    /// Makes the selection what a fresh read returned.
    pub fn replace(&mut self, objects: &[Arc<Value>]) {
        let fresh: BTreeMap<_, _> = objects.iter().map(|object| (Key::of(object), object)).collect();
        let keys: BTreeSet<_> = self.members.keys().chain(fresh.keys()).cloned().collect();
        for key in &keys {
            self.update(key, fresh.get(key).copied());
        }
    }

    /// Whether there are objects and all are in the state; for `absent`, whether a known one is gone.
    pub fn all_hold(&self) -> bool {
        match self.state.shape {
            Shape::Absent => self.members.is_empty() && self.known,
            _ => !self.members.is_empty() && self.holding == self.members.len(),
        }
    }

    /// Whether the objects are seen to be out of the state. An object that the case never saw is not.
    pub fn is_out(&self) -> bool {
        !self.all_hold() && (self.known || !matches!(self.state.shape, Shape::Absent))
    }

    /// Whether `stays` or `never` is being broken.
    pub fn is_violated(&self) -> bool {
        match (&self.state.shape, self.forbidden) {
            (Shape::Absent, true) | (Shape::Present, false) => self.members.is_empty() || !self.vanished.is_empty(),
            (Shape::Absent, false) => !self.members.is_empty(),
            (_, true) => self.holding > 0,
            (_, false) => !self.all_hold(),
        }
    }

    /// Why a pass would mean nothing, if it would.
    pub fn nothing_to_look_at(&self) -> Option<String> {
        let is_about_presence = matches!(self.state.shape, Shape::Absent | Shape::Present);
        if !self.known || (!is_about_presence && self.members.is_empty() && self.vanished.is_empty()) {
            return Some(format!("there was nothing to look at: no {} was seen", self.objects));
        }
        let lacking = self.members.iter().find_map(|(key, member)| {
            let clause = self.state.clauses().get(member.had.iter().position(|had| !had)?)?;
            Some(
                format!(
                    "{key} has {}",
                    clause::describe(clause, &member.object, None, true, self.objects.are_secrets())
                )
                .replace(" has .", ": ."),
            )
        });
        let lacking = lacking
            .or_else(|| (!self.looked && !is_about_presence).then(|| "no object had what the state names".into()));
        lacking.map(|what| format!("there was nothing to look at: {what}, all through the window"))
    }

    /// One line on the member `key`, for the list of transitions.
    pub fn brief(&self, key: &Key) -> String {
        self.members.get(key).map_or_else(|| "absent".into(), |member| self.lines(member, false).join(", "))
    }

    fn lines(&self, member: &Member, in_full: bool) -> Vec<String> {
        if self.state.clauses().is_empty() {
            let terminating =
                if member.object["metadata"]["deletionTimestamp"].is_null() { "" } else { ", terminating" };
            return vec![format!(
                "present (UID {}{terminating})",
                uid(&member.object).chars().take(8).collect::<String>()
            )];
        }
        let before = in_full.then(|| self.before.get(&Key::of(&member.object))).flatten().map(Arc::as_ref);
        self.state
            .clauses()
            .iter()
            .map(|clause| clause::describe(clause, &member.object, before, in_full, self.objects.are_secrets()))
            .collect()
    }

    /// The members that speak against the expectation, or else the first few.
    pub fn witnesses(&self) -> Vec<&Key> {
        let against = self.members.iter().filter(|(_, member)| member.holds == self.forbidden);
        match against.map(|(key, _)| key).take(MOST_WITNESSES).collect::<Vec<_>>() {
            none if none.is_empty() => self.vanished.iter().chain(self.members.keys()).take(MOST_WITNESSES).collect(),
            some => some,
        }
    }

    /// What the witnesses show now, messages included: a line for each clause.
    pub fn seen(&self) -> Vec<Vec<String>> {
        let lines_of =
            |key: &Key| self.members.get(key).map_or_else(|| vec!["absent".into()], |member| self.lines(member, true));
        let labelled = |key: &Key| lines_of(key).into_iter().map(|line| format!("{key}: {line}")).collect();
        let against = if self.forbidden { self.holding } else { self.members.len() - self.holding };
        let more = (against > MOST_WITNESSES).then(|| vec![format!("and {} more objects", against - MOST_WITNESSES)]);
        self.witnesses().into_iter().map(labelled).chain(more).collect()
    }

    pub fn has_seen_any(&self) -> bool {
        self.known
    }
}
