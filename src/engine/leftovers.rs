//! What earlier runs have left in the journal: changes to undo, recoveries to check, and entries that have expired.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::give_back::{give_back, trouble_in};
use super::health::{HEALTHY_FOR, recover, recovered_now};
use super::session::Session;
use super::view::View;
use crate::changes::Changes;
use crate::journal::{Journal, JournalEntry, NAMESPACE, Owner, Undo, Unusable};
use crate::model::{Expectation, printable_by};
use crate::parse::{Typed, yaml};
use crate::timeline::Event;

/// How a recovery that was not seen to succeed is checked again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Recheck {
    /// One look, and a note if the lab is unwell. Each case's own gate decides whether that matters to it.
    Once,
    /// It is waited for, and the lab is not restored without it.
    Thoroughly,
}

/// The run that saw an object is gone, so `absent` has to be taken on trust.
fn checks_of(owner: &Owner) -> Vec<Expectation> {
    let parse = |text: &String| Expectation::read(&yaml::document("(journal)", text).ok()?).ok();
    owner.recovered.iter().filter_map(parse).map(|check| Expectation { never_existed: true, ..check }).collect()
}

/// Deals with each entry of the journal.
pub async fn undo_leftovers(session: &Session, journal: &Arc<Journal>, recheck: Recheck) -> Result<()> {
    let mut pending = Vec::new();
    let mut recoveries = BTreeMap::new();
    for listed in Journal::list(&session.cluster).await? {
        let outdated = match listed {
            Err(unusable) => {
                report_unusable(session, unusable);
                None
            }
            Ok(entry) if entry.expiry().is_some_and(|expiry| expiry < Timestamp::now()) => Some(entry),
            Ok(entry) if entry.is_pending() => {
                pending.push(entry);
                None
            }
            // A case's later recovery stands for its earlier ones.
            Ok(entry) if matches!(entry.undo, Undo::Recover) => recoveries.insert(entry.owner.case.clone(), entry),
            Ok(_) => None,
        };
        if let Some(entry) = outdated {
            journal.discard(&entry.name).await.ok();
        }
    }
    undo_pending(session, journal, pending).await;
    for entry in recoveries.values() {
        session.interrupt.run_until_cancelled(Box::pin(check_recovery(session, journal, entry, recheck))).await;
    }
    Ok(())
}

fn report_unusable(session: &Session, Unusable { name, why, is_foreign }: Unusable) {
    let log = &session.cluster.log;
    if is_foreign {
        return log
            .note(None, format!("the journal entry {NAMESPACE}/{name} is from another cluster, and is not applied"));
    }
    let case = "an earlier run".to_owned();
    session.note_not_restored(&case, None);
    let command = format!("oc get secret {name} -n {NAMESPACE} -o yaml");
    log.emit(Event::UndoStored { case, name: name.clone(), what: format!("read the journal entry {name}"), command });
    log.emit(Event::UndoFailed { name, why });
}

async fn undo_pending(session: &Session, journal: &Arc<Journal>, pending: Vec<JournalEntry>) {
    if pending.is_empty() {
        return;
    }
    let log = &session.cluster.log;
    let mut owner = Owner::default();
    let mut cases = Vec::new();
    for entry in &pending {
        entry.announce(log);
        cases.push(entry.owner.case.clone());
        owner.disturbs.extend(entry.owner.disturbs.clone());
        owner.recovered.extend(entry.owner.recovered.clone());
        owner.recover_within_seconds = owner.recover_within_seconds.max(entry.owner.recover_within_seconds);
    }
    for list in [&mut cases, &mut owner.disturbs, &mut owner.recovered] {
        list.sort();
        list.dedup();
    }
    owner.case = cases.join(", ");
    let what: Vec<_> = pending.iter().rev().map(|entry| entry.undo.describe()).collect();
    log.note(None, format!("restoring what an earlier run of {} left behind: {}", owner.case, what.join("; ")));
    let printable = |entry: &JournalEntry| match &entry.undo {
        Undo::Command(command) => printable_by(&command.script),
        _ => Vec::new(),
    };
    let printable: HashSet<_> = pending.iter().flat_map(printable).collect();
    if !printable.is_empty() {
        session.interrupt.run_until_cancelled(session.secrets.read_again(&printable)).await;
    }
    let mut changes = Changes::inherited(journal.clone(), pending);
    give_back(session, &mut View::of(&session.cluster), Some(&mut changes), &owner, checks_of(&owner)).await;
}

async fn check_recovery(session: &Session, journal: &Journal, entry: &JournalEntry, recheck: Recheck) {
    let Owner { case, disturbs, recover_within_seconds, .. } = &entry.owner;
    let log = &session.cluster.log;
    let pace = session.settings.pace;
    let mut view = View::of(&session.cluster);
    let mut outcome = recovered_now(&mut view, disturbs, checks_of(&entry.owner)).await;
    if recheck == Recheck::Thoroughly {
        // A run that was killed has left some of its time.
        let left = pace.deadline(Duration::from_secs(*recover_within_seconds)).saturating_sub(entry.age());
        if trouble_in(&outcome).is_none() || !left.is_zero() {
            log.note(None, format!("waiting for the lab to recover from {case}"));
            outcome =
                recover(&mut view, disturbs, checks_of(&entry.owner), left.max(pace.deadline(HEALTHY_FOR)), pace).await;
        }
    }
    match trouble_in(&outcome) {
        None => {
            log.note(None, format!("the lab has recovered from {case}"));
            journal.discard(&entry.name).await.ok();
        }
        Some(why) if recheck == Recheck::Once => {
            log.note(None, format!("the lab has not recovered from {case}: {why}"))
        }
        Some(why) => {
            session.note_not_restored(case, Some(format!("{why}; `restore --discard {}` forgets it", entry.name)))
        }
    }
}
