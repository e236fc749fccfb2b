//! Giving the lab back: the undo, the recovery, and then what was preserved.

use std::time::{Duration, Instant};

use super::health::recover;
use super::session::Session;
use super::stop::Stop;
use super::view::View;
use crate::changes::Changes;
use crate::journal::{Journal, JournalEntry, Owner, Patience, Undo};
use crate::judge::{Check, Verdict};
use crate::model::Expectation;
use crate::text::span;

/// What is left for the undo of Prow's 15 s, after the reports before and behind it.
const AFTER_A_SIGNAL: Duration = Duration::from_secs(10);

/// How long an undo may wait, and for what.
pub fn patience(session: &Session, total: Duration, waits_for_operands: bool) -> Patience {
    let in_order = session.settings.pace.length(Duration::from_secs(30)).max(Duration::from_secs(1));
    Patience { total, in_order, operands: waits_for_operands.then_some(total / 2), hurry: session.interrupt.clone() }
}

/// Why the lab has not recovered, if it has not.
pub fn trouble_in(outcome: &Result<Vec<Check>, Stop>) -> Option<String> {
    match outcome {
        Ok(checks) => checks
            .iter()
            .find(|check| check.verdict > Verdict::Passed)
            .map(|check| format!("expected {}; {} {}", check.expected, check.actual, check.seen.join(", "))),
        Err(stop) => Some(stop.message.clone()),
    }
}

/// Undoes `changes` and waits for the recovery. Returns its checks, or `None` if it was not awaited.
pub async fn give_back(
    session: &Session,
    view: &mut View,
    mut changes: Option<&mut Changes>,
    owner: &Owner,
    recovered: Vec<Expectation>,
) -> Option<Result<Vec<Check>, Stop>> {
    let pace = session.settings.pace;
    let start = Instant::now();
    let limit = pace.deadline(Duration::from_secs(owner.recover_within_seconds));
    let mut reminder = None;
    if let Some(changes) = &mut changes {
        let undo = async {
            session.cluster.api.settle_writes().await;
            changes.undo(&patience(session, limit, true)).await;
            if !changes.is_undone(false) {
                return changes.journal().mend().await;
            }
            reminder = remember(changes.journal(), owner).await;
            changes.mend_preserved().await;
        };
        // Not cancelled at once: an undo command that is cut off would have to be run again.
        let cut_off = async {
            session.interrupt.cancelled().await;
            tokio::time::sleep(AFTER_A_SIGNAL).await;
        };
        tokio::select! { () = Box::pin(undo) => {}, () = cut_off => {} }
        if !changes.is_undone(false) {
            session.note_not_restored(&owner.case, None);
            return None;
        }
    }
    let left = limit.saturating_sub(start.elapsed()).max(limit / 4);
    let recovery = async {
        tokio::select! {
            outcome = Box::pin(recover(view, &owner.disturbs, recovered, left, pace)) => outcome,
            never = report_the_wait(session, owner, left) => match never {},
        }
    };
    let outcome = session.interrupt.run_until_cancelled(recovery).await?;
    let trouble = trouble_in(&outcome);
    if let Some(why) = &trouble {
        session.note_not_restored(&owner.case, Some(why.clone()));
    }
    if let Some(changes) = changes {
        let patience = patience(session, limit / 4, true);
        if session.interrupt.run_until_cancelled(Box::pin(changes.undo_preserved(&patience))).await != Some(true) {
            session.note_not_restored(&owner.case, None);
        }
        if let Some(reminder) = reminder.filter(|_| trouble.is_none()) {
            // If it stays, the next holder of the lock finds the lab well, and removes it.
            changes.journal().discard(&reminder.name).await.ok();
        }
    }
    Some(outcome)
}

/// Says now and then that the recovery is still awaited.
async fn report_the_wait(session: &Session, owner: &Owner, limit: Duration) -> std::convert::Infallible {
    let start = Instant::now();
    loop {
        tokio::time::sleep((limit / 10).max(Duration::from_secs(5))).await;
        let waited = span(Duration::from_secs(start.elapsed().as_secs()));
        session
            .cluster
            .log
            .note(Some(&owner.case), format!("the lab has not recovered after {waited} of {}", span(limit)));
    }
}

/// Stores that the lab has yet to recover, so that `restore` checks it even if this run is killed while it waits.
async fn remember(journal: &Journal, owner: &Owner) -> Option<JournalEntry> {
    if owner.disturbs.is_empty() && owner.recovered.is_empty() {
        return None;
    }
    let entry = journal.prepare(owner, Undo::Recover);
    if let Err(error) = journal.store(&entry).await {
        journal.cluster.log.note(Some(&owner.case), format!("`restore` will not know of this recovery: {error:#}"));
    }
    Some(entry)
}
