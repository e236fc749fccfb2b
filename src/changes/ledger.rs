//! The changes of one case, and their entries in the journal.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::api::{ApiError, Target};
use crate::cluster::Cluster;
use crate::journal::{Journal, JournalEntry, Owner, Patience, Undo, are_left_to_operators, rehearse, undo_all};
use crate::model::Need;

/// Patches in a row to one object, which share an entry.
pub(super) struct Streak {
    /// The entry's name.
    pub entry: String,
    /// The object before the first.
    pub original: Value,
    /// The object after the latest.
    pub latest: Value,
}

/// What one case has changed and not yet undone.
pub struct Changes {
    pub(super) journal: Arc<Journal>,
    /// What each later entry is stored with.
    pub owner: Owner,
    pub(super) allowed: BTreeSet<Need>,
    pub(super) pending: Vec<JournalEntry>,
    /// The entries of `preserve`, which are undone last.
    pub(super) preserved: Vec<JournalEntry>,
    pub(super) streak: Option<Streak>,
    /// The schema of each custom type that has been patched, if it has validation rules.
    pub(super) schemas: HashMap<String, Option<Arc<Value>>>,
    /// The resourceVersion that the latest action got, if that action was a single write.
    pub last_write: Option<u64>,
}

impl Changes {
    /// For a case that is about to begin, with what `--allow` grants.
    pub fn new(journal: Arc<Journal>, allowed: BTreeSet<Need>) -> Self {
        Self {
            journal,
            owner: Owner::default(),
            allowed,
            pending: Vec::new(),
            preserved: Vec::new(),
            streak: None,
            schemas: HashMap::new(),
            last_write: None,
        }
    }

    /// Takes over what a dead run has left.
    pub fn inherited(journal: Arc<Journal>, entries: Vec<JournalEntry>) -> Self {
        let (preserved, pending) = entries.into_iter().partition(|entry| entry.undo.is_of_preserved());
        Self { pending, preserved, ..Self::new(journal, BTreeSet::new()) }
    }

    /// The journal that they are stored in.
    pub fn journal(&self) -> &Arc<Journal> {
        &self.journal
    }

    pub(super) fn cluster(&self) -> Arc<Cluster> {
        self.journal.cluster.clone()
    }

    pub(super) fn note(&self, text: String) {
        self.journal.cluster.log.note(Some(&self.owner.case), text);
    }

    /// Whether every change is undone. With `but_operands`, what is left to an operator does not count.
    pub fn is_undone(&self, but_operands: bool) -> bool {
        self.pending.is_empty() || (but_operands && are_left_to_operators(&self.pending))
    }

    /// Why the latest change is not undone.
    pub fn obstacle(&self) -> Option<String> {
        let entry = self.pending.iter().rev().min_by_key(|entry| entry.undo.is_left_to_operator())?;
        let why = entry.progress.reported.as_deref().unwrap_or("there was no time");
        Some(format!("could not {}: {why}", entry.undo.describe()))
    }

    /// Undoes every change.
    pub async fn undo(&mut self, patience: &Patience) {
        self.undo_from(0, patience).await;
    }

    /// Undoes all but the first `untouched` changes.
    pub(super) async fn undo_from(&mut self, untouched: usize, patience: &Patience) {
        self.last_write = None;
        self.streak = None;
        undo_all(&self.journal, &mut self.pending, untouched, patience).await;
    }

    /// Makes the preserved objects as they were, and keeps their entries: an operator may not be done with them yet.
    pub async fn mend_preserved(&mut self) {
        rehearse(&self.journal, &mut self.preserved).await;
    }

    /// Makes the preserved objects as they were, for the last time. Returns whether that has been done.
    pub async fn undo_preserved(&mut self, patience: &Patience) -> bool {
        undo_all(&self.journal, &mut self.preserved, 0, patience).await;
        self.preserved.is_empty()
    }

    pub(super) fn undos(&self) -> Vec<&Undo> {
        self.pending.iter().map(|entry| &entry.undo).collect()
    }

    pub(super) async fn ensure_lock(&self) -> Result<()> {
        Ok(self.journal.lock.ensure().await?)
    }

    /// Stores the undo of a change that is about to be made.
    pub(super) async fn store(&mut self, undo: Undo) -> Result<()> {
        self.ensure_lock().await?;
        let list = if undo.is_of_preserved() { &mut self.preserved } else { &mut self.pending };
        // Listed first, so that an entry whose reply is lost is still retired.
        let entry = list.push_mut(self.journal.prepare(&self.owner, undo));
        entry.announce(&self.journal.cluster.log);
        entry.progress.is_done = true;
        if let Err(error) = self.journal.store(entry).await {
            if error.downcast_ref::<ApiError>().is_some_and(|error| !error.is_transient()) {
                self.journal.disown(entry).await;
                list.pop();
            }
            return Err(error.context("the undo could not be stored, so the change was not made"));
        }
        entry.progress.is_done = false;
        self.ensure_lock().await
    }

    /// Gives the latest entry another undo, which must be right whether or not the next write is made.
    pub(super) async fn replace_latest(&mut self, undo: Undo) -> Result<()> {
        let Some(entry) = self.pending.last_mut() else { return Ok(()) };
        entry.undo = undo;
        entry.owner.clone_from(&self.owner);
        entry.announce(&self.journal.cluster.log);
        self.journal.lock.ensure().await?;
        self.journal.store(entry).await
    }

    /// Drops all but the first `needed` entries, for changes that are known not to have been made.
    pub(super) async fn forget_from(&mut self, needed: usize) {
        for entry in self.pending.iter_mut().skip(needed) {
            entry.progress.is_done = true;
        }
        while let Some(entry) = self.pending.get(needed..).and_then(<[_]>::last)
            && self.journal.retire(entry).await.is_ok()
        {
            self.pending.pop();
        }
    }

    /// The objects of an action, which must exist.
    pub(super) async fn subjects(&self, target: &Target) -> Result<Vec<Value>> {
        let objects = self.journal.cluster.api.read_whole(target).await?;
        ensure!(!objects.is_empty(), "{} does not exist, so there is nothing to act on", target.objects);
        Ok(objects)
    }
}
