//! Follows the objects that an expectation names, and knows at each change whether they are in a state.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::clause::{self, Detail, Quantifier, Subject};
use super::member::{Member, has_moved, lag};
use super::mistakes::Mistakes;
use super::verdict::Fault;
use super::world::{Generation, Key, Snapshot};
use crate::model::{Clause, Declared, Objects, Shape, State};
use crate::object::kinds::has_a_passing_name;
use crate::object::{is_terminating, uid};

const MOST_WITNESSES: usize = 5;

/// What an expectation asks of a state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    /// That it holds.
    Holding,
    /// That it holds, by a status that has seen the latest `spec`.
    Current,
    /// That it does not hold.
    Forbidden,
}

/// What is known of some objects as a window opens.
#[derive(Clone, Debug, Default)]
pub struct Outset {
    /// Their state.
    pub snapshot: Snapshot,
    /// What their type's schema says, by the text of each path that it has.
    pub fields: HashMap<String, Declared>,
}

/// The members of a selection, and how many are in a state.
#[derive(Debug)]
pub struct Selection {
    objects: Objects,
    state: State,
    demand: Demand,
    /// What is known of each clause's subject on an object that is new.
    subjects: Vec<Subject>,
    members: BTreeMap<Key, Member>,
    holding: usize,
    before: BTreeMap<Key, Arc<Value>>,
    originals: Option<BTreeMap<Key, Generation>>,
    earlier_uids: HashSet<String>,
    /// Whether the case has seen any such object.
    has_seen_any: bool,
    /// Whether it may pass without.
    may_be_unseen: bool,
    /// Whether this window has had a member.
    had_members: bool,
    /// Whether one of them had every subject.
    looked: bool,
    /// The members with a fixed name that are deleted. They are out of every state but `absent`.
    missing: BTreeSet<Key>,
    /// Those with a fixed name that have lost the selector's label.
    unlabelled: BTreeSet<Key>,
    mistakes: Mistakes,
}

impl Selection {
    /// `never_existed` lets it pass on objects that the case has not seen.
    pub fn new(objects: &Objects, state: &State, demand: Demand, never_existed: bool, outset: &Outset) -> Self {
        let Snapshot { present, gone, originals } = &outset.snapshot;
        let declared = |clause: &Clause| match clause {
            Clause::Field { path, .. } => outset.fields.get(&path.to_string()).copied(),
            _ => None,
        };
        let mut mistakes = Mistakes::default();
        for clause in state.clauses() {
            mistakes.check_schema(clause, declared(clause));
        }
        let is_missed = |(key, object): &&(Key, Arc<Value>)| {
            originals.as_ref().is_some_and(|originals| originals.contains_key(key)) && !has_a_passing_name(object)
        };
        let earlier = if present.is_empty() { gone } else { present };
        let is_unmistakable = objects.name.is_none() && objects.selector.is_none();
        let mut selection = Self {
            objects: objects.clone(),
            state: state.clone(),
            demand,
            subjects: state.clauses().iter().map(|clause| Subject::new(clause, declared(clause))).collect(),
            members: BTreeMap::new(),
            holding: 0,
            before: gone.iter().chain(present).cloned().collect(),
            originals: originals.clone(),
            earlier_uids: earlier.iter().chain(gone.iter().filter(is_missed)).map(|(_, one)| uid(one).into()).collect(),
            has_seen_any: !gone.is_empty(),
            may_be_unseen: never_existed || (demand == Demand::Forbidden && is_unmistakable),
            had_members: false,
            looked: false,
            missing: gone.iter().filter(is_missed).map(|(key, _)| key.clone()).collect(),
            unlabelled: BTreeSet::new(),
            mistakes,
        };
        for (key, object) in present {
            selection.update(key, Some(object));
        }
        selection
    }

    /// Takes in a change. Returns whether it concerns this selection.
    pub fn update(&mut self, key: &Key, object: Option<&Arc<Value>>) -> bool {
        let previous = self.members.remove(key);
        self.holding -= usize::from(previous.as_ref().is_some_and(|member| member.holds));
        let Some(object) = object.filter(|object| self.objects.selects(object)) else {
            let Some(previous) = previous else { return object.is_some() && self.missing.remove(key) };
            if self.objects.name.is_some() || !has_a_passing_name(&previous.object) {
                let departed = if object.is_some() { &mut self.unlabelled } else { &mut self.missing };
                departed.insert(key.clone());
            }
            return true;
        };
        if self.earlier_uids.is_empty() {
            self.earlier_uids.insert(uid(object).to_owned());
        }
        let member = self.examine(key, object, previous);
        self.has_seen_any = true;
        self.had_members = true;
        self.looked |= member.subjects.iter().all(|subject| subject.is_known);
        self.holding += usize::from(member.holds);
        self.missing.remove(key);
        self.unlabelled.remove(key);
        self.members.insert(key.clone(), member);
        true
    }

    fn examine(&mut self, key: &Key, object: &Arc<Value>, previous: Option<Member>) -> Member {
        let had_caught_up = previous.as_ref().is_some_and(|member| member.has_caught_up);
        let mut subjects = previous.map_or_else(|| self.subjects.clone(), |member| member.subjects);
        let before = self.before.get(key).map(Arc::as_ref);
        let quantifier = if self.is_forbidden() { Quantifier::Any } else { Quantifier::All };
        let mut fits = Vec::new();
        for (clause, subject) in self.state.clauses().iter().zip(&mut subjects) {
            subject.learn(clause, object);
            self.mistakes.check(clause, subject.declared, object, self.objects.are_secrets());
            fits.push(clause::holds(clause, *subject, object, before, quantifier));
        }
        let has_moved = self.originals.as_ref().is_some_and(|originals| has_moved(object, originals.get(key)));
        let stale = if has_moved { lag(&self.state, &subjects, object) } else { None };
        let holds = match &self.state.shape {
            Shape::Present => true,
            Shape::Absent => false,
            Shape::Recreated => !self.earlier_uids.contains(uid(object)),
            Shape::All(_) => !fits.contains(&false) && (self.demand != Demand::Current || stale.is_none()),
        };
        let has_caught_up = had_caught_up || (has_moved && stale.is_none());
        Member { object: object.clone(), subjects, fits, holds, stale, has_caught_up }
    }

    /// Makes the selection what a fresh read returned.
    pub fn replace(&mut self, objects: &[Arc<Value>]) {
        let fresh: BTreeMap<_, _> = objects.iter().map(|object| (Key::of(object), object)).collect();
        let keys: BTreeSet<_> = self.members.keys().chain(fresh.keys()).cloned().collect();
        for key in &keys {
            self.update(key, fresh.get(key).copied());
        }
    }

    fn is_forbidden(&self) -> bool {
        self.demand == Demand::Forbidden
    }

    /// Whether there are objects and all are in the state; for `absent`, whether a known one is gone.
    pub fn all_hold(&self) -> bool {
        match self.state.shape {
            Shape::Absent => self.members.is_empty() && self.is_known(),
            _ => !self.members.is_empty() && self.holding == self.members.len() && self.missing.is_empty(),
        }
    }

    /// Whether the objects are seen to be out of the state. An object that the case never saw is not.
    pub fn is_out(&self) -> bool {
        !self.all_hold() && (self.is_known() || !matches!(self.state.shape, Shape::Absent))
    }

    /// Whether `stays` or `never` is being broken.
    pub fn is_violated(&self) -> bool {
        match (&self.state.shape, self.is_forbidden()) {
            (Shape::Absent, true) | (Shape::Present, false) => {
                self.members.is_empty() || !self.missing.is_empty() || !self.unlabelled.is_empty()
            }
            (Shape::Absent, false) => !self.members.is_empty(),
            (_, true) => self.holding > 0,
            (_, false) => !self.all_hold(),
        }
    }

    /// Whether the case has seen such an object, or need not have.
    pub fn is_known(&self) -> bool {
        self.has_seen_any || self.may_be_unseen
    }

    /// Whether a pass would rest on there never having been such an object.
    pub fn rests_on_absence(&self) -> bool {
        self.may_be_unseen && !self.has_seen_any
    }

    /// A mistake in the way that the state is written.
    pub fn mistake(&self) -> Option<String> {
        self.mistakes.first()
    }

    /// A member whose status has not caught up with its `spec` all through the window.
    pub fn always_stale(&self) -> Option<String> {
        let mut behind = self.members.iter().filter(|(_, member)| !member.has_caught_up);
        behind.find_map(|(key, member)| Some(format!("{key} showed only {}", member.stale.as_ref()?)))
    }

    /// Why a pass would mean nothing, if it would.
    pub fn nothing_to_look_at(&self) -> Option<String> {
        let is_about_presence = matches!(self.state.shape, Shape::Absent | Shape::Present);
        let needs_members = !is_about_presence && !self.may_be_unseen;
        if !self.is_known() || (needs_members && !self.had_members) {
            return Some(format!("there was nothing to look at: no {} was seen", self.objects));
        }
        let clauses = self.state.clauses();
        let lacking = if !self.had_members {
            let mut unknown = clauses.iter().zip(&self.subjects).filter(|(_, subject)| !subject.is_known);
            unknown.find_map(|(clause, _)| match clause {
                Clause::Field { path, .. } => Some(format!("neither the schema nor an object had {path}")),
                _ => None,
            })
        } else {
            let of_a_member = self.members.iter().find_map(|(key, member)| {
                let clause = clauses.get(member.subjects.iter().position(|subject| !subject.is_known)?)?;
                let shown = self.describe(clause, member, Detail::Full);
                let verb = if matches!(clause, Clause::Field { .. }) { ":" } else { " has" };
                Some(format!("{key}{verb} {shown}"))
            });
            of_a_member.or_else(|| (!self.looked).then(|| "no object had what the state names".into()))
        };
        lacking.map(|what| format!("there was nothing to look at: {what}, all through the window"))
    }

    fn describe(&self, clause: &Clause, member: &Member, detail: Detail) -> String {
        let before = self.before.get(&Key::of(&member.object)).filter(|_| detail == Detail::Full);
        clause::describe(clause, &member.object, before.map(Arc::as_ref), detail, self.objects.are_secrets())
    }

    /// What the member `key` shows: a line for each clause.
    pub fn lines(&self, key: &Key, detail: Detail) -> Vec<String> {
        let Some(member) = self.members.get(key) else { return vec!["absent".into()] };
        if self.state.clauses().is_empty() {
            let short_uid: String = uid(&member.object).chars().take(8).collect();
            let terminating = if is_terminating(&member.object) { ", terminating" } else { "" };
            return vec![format!("present (UID {short_uid}{terminating})")];
        }
        let lines = self.state.clauses().iter().map(|clause| self.describe(clause, member, detail));
        lines.chain(member.stale.clone().filter(|_| self.demand == Demand::Current)).collect()
    }

    /// The objects that speak against the expectation.
    fn culprits(&self) -> impl Iterator<Item = &Key> {
        let against = self.members.iter().filter(|(_, member)| member.holds == self.is_forbidden());
        let is_absence_wrong = matches!(self.state.shape, Shape::Absent) == self.is_forbidden();
        against.map(|(key, _)| key).chain(self.missing.iter().filter(move |_| is_absence_wrong))
    }

    /// The first few of those, or else of all.
    pub fn witnesses(&self) -> Vec<&Key> {
        let culprits: Vec<_> = self.culprits().take(MOST_WITNESSES).collect();
        if !culprits.is_empty() {
            return culprits;
        }
        self.missing.iter().chain(&self.unlabelled).chain(self.members.keys()).take(MOST_WITNESSES).collect()
    }

    fn more_witnesses(&self) -> Option<String> {
        let more = self.culprits().count().saturating_sub(MOST_WITNESSES);
        (more > 0).then(|| format!("and {more} more objects"))
    }

    fn labelled_lines(&self, key: &Key) -> Vec<String> {
        self.lines(key, Detail::Full).iter().map(|line| format!("{key}: {line}")).collect()
    }

    /// What the witnesses show now, messages included.
    pub fn seen(&self) -> Vec<String> {
        self.witnesses().into_iter().flat_map(|key| self.labelled_lines(key)).chain(self.more_witnesses()).collect()
    }

    /// Each way in which a witness breaks the expectation: a clause that is unmet, or a forbidden state as a whole.
    pub fn faults(&self) -> Vec<Fault> {
        let of_witnesses = self.witnesses().into_iter().flat_map(|key| self.faults_of(key));
        of_witnesses.chain(self.more_witnesses().map(|text| Fault::new(text, []))).collect()
    }

    fn faults_of(&self, key: &Key) -> Vec<Fault> {
        let lines = self.labelled_lines(key);
        let Some(member) = self.members.get(key) else { return vec![Fault::new(lines.join("\n"), [])] };
        let reasons = self.state.clauses().iter().map(|clause| clause::reason(clause, &member.object));
        // A member that is in the state all the same has failed by its timing.
        if self.is_forbidden() || member.holds || member.fits.is_empty() {
            return vec![Fault::new(lines.join("\n"), reasons.flatten())];
        }
        // The line after those of the clauses says that the status is stale.
        let clauses = member.fits.iter().copied().zip(reasons).chain([(false, None)]);
        let unmet = lines.into_iter().zip(clauses).filter(|(_, (fits, _))| !fits);
        unmet.map(|(line, (_, reason))| Fault::new(line, reason)).collect()
    }
}
