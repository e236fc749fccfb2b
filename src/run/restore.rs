//! Giving the lab back, after a case or after a run that died.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::health::recover;
use super::session::{Session, Settings};
use super::stop::Stop;
use super::view::View;
use crate::actions::Changes;
use crate::case::{Expectation, yaml};
use crate::cluster::{ApiError, Cluster};
use crate::journal::{Journal, NAMESPACE, Owner, Patience, Pending, switch_hosts_on_offline};
use crate::judge::{Check, Verdict};
use crate::labs::Access;
use crate::record::{Event, Log};

/// What is left for the undo of Prow's 15 s, after the reports before and behind it.
const AFTER_A_SIGNAL: Duration = Duration::from_secs(10);
const HOSTS_BOOT_WITHIN: Duration = Duration::from_secs(20 * 60);

pub fn patience(session: &Session, total: Duration, waits_for_operands: bool) -> Patience {
    let in_order = session.settings.pace.length(Duration::from_secs(30)).max(Duration::from_secs(1));
    Patience { total, in_order, operands: waits_for_operands.then_some(total / 2), hurry: session.interrupt.clone() }
}

/// Undoes `changes` and waits for the recovery. Returns its checks, or `None` if it was not awaited.
pub async fn give_back(
    session: &Session,
    view: &mut View,
    changes: Option<&mut Changes>,
    owner: &Owner,
    recovered: Vec<Expectation>,
) -> Option<Result<Vec<Check>, Stop>> {
    let (pace, start) = (session.settings.pace, Instant::now());
    let limit = pace.deadline(Duration::from_secs(owner.recover_within_seconds));
    if let Some(changes) = changes {
        let undo = async {
            session.cluster.api.settle_writes().await;
            changes.undo(&patience(session, limit, true)).await;
        };
        // Not cancelled at once: an undo command that is cut off would have to be run again.
        let cut_off = async {
            session.interrupt.cancelled().await;
            tokio::time::sleep(AFTER_A_SIGNAL).await;
        };
        tokio::select! { () = undo => {}, () = cut_off => {} }
        if !changes.is_undone(false) {
            session.spoil(&owner.case, None);
            return None;
        }
    }
    let left = limit.saturating_sub(start.elapsed()).max(limit / 4);
    let outcome =
        session.interrupt.run_until_cancelled(Box::pin(recover(view, &owner.disturbs, recovered, left, pace))).await?;
    let trouble = match &outcome {
        Ok(checks) => checks
            .iter()
            .find(|check| check.verdict > Verdict::Passed)
            .map(|check| format!("expected {}; {} {}", check.expected, check.actual, check.seen.join(", "))),
        Err(stop) => Some(stop.message.clone()),
    };
    trouble.into_iter().for_each(|why| session.spoil(&owner.case, Some(why)));
    Some(outcome)
}

pub async fn undo_leftovers(session: &Session, journal: &Arc<Journal>) -> Result<()> {
    let (log, mut pending) = (&session.cluster.log, Vec::<Pending>::new());
    for entry in Journal::leftovers(&session.cluster).await? {
        match entry {
            Ok(entry) => pending.push(entry),
            Err((name, why)) => {
                let (case, command) =
                    ("an earlier run".to_owned(), format!("oc get secret {name} -n {NAMESPACE} -o yaml"));
                session.spoil(&case, None);
                log.emit(Event::UndoStored {
                    case,
                    name: name.clone(),
                    what: format!("read the journal entry {name}"),
                    command,
                });
                log.emit(Event::UndoFailed { name, why });
            }
        }
    }
    if pending.is_empty() {
        return Ok(());
    }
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
    let what: Vec<_> = pending.iter().rev().map(Pending::describe).collect();
    log.note(None, format!("restoring what an earlier run of {} left behind: {}", owner.case, what.join("; ")));
    // The run that saw an object is gone, so `absent` has to be taken on trust.
    let parse = |text: &String| {
        Some(Expectation { never_existed: true, ..Expectation::parse(&yaml::document("(journal)", text).ok()?).ok()? })
    };
    let (recovered, mut changes) =
        (owner.recovered.iter().filter_map(parse).collect(), Changes::new(journal.clone(), owner.clone(), pending));
    give_back(session, &mut View::new(&session.cluster), Some(&mut changes), &owner, recovered).await;
    Ok(())
}

/// Connects. If the API is down and a dead run has left host changes behind, those are undone first.
pub async fn connect(access: Access, log: &Log, settings: &Settings) -> Result<Arc<Cluster>> {
    let attempt = || Cluster::connect(access.clone(), log.clone(), settings.outage_wait);
    let (mut outcome, start) = (attempt().await, Instant::now());
    let is_down = |outcome: &Result<_>| {
        outcome.as_ref().is_err_and(|error| error.downcast_ref().is_some_and(ApiError::is_transient))
    };
    if let Some(host) = access.host.as_ref().filter(|_| is_down(&outcome))
        && switch_hosts_on_offline(host, log).await?
    {
        while is_down(&outcome) && start.elapsed() < settings.pace.deadline(HOSTS_BOOT_WITHIN) {
            tokio::time::sleep(Duration::from_secs(1)).await;
            outcome = attempt().await;
        }
    }
    let cluster = outcome?;
    log.emit(Event::Connected { route: cluster.access.route.clone(), facts: cluster.facts().unwrap_or_default() });
    Ok(cluster)
}
