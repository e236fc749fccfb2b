//! Works through pending undo in reverse, retrying what is refused.

use std::time::{Duration, Instant};

use super::lock::LockError;
use super::store::{Journal, Pending};
use super::undo_steps::Attempt;
use crate::cluster::ApiError;
use crate::record::Event;

pub struct Patience {
    /// How long refusals and slow objects are retried. An outage does not count against it.
    pub total: Duration,
    /// How long one entry may hold up the earlier ones. They may be what it is waiting for.
    pub in_order: Duration,
    /// When an operand is created as a last resort. With `None`, operands are not waited for.
    pub operands: Option<Duration>,
    /// Once this is cancelled, nothing holds up anything: there are only seconds left.
    pub hurry: tokio_util::sync::CancellationToken,
}

/// Undoes all but the first `kept` of `entries`, and leaves there what could not be done. Safe to cancel and to call again.
pub async fn undo_all(journal: &Journal, entries: &mut Vec<Pending>, kept: usize, patience: &Patience) {
    let (start, mut pause) = (Instant::now(), Duration::from_millis(20));
    let (mut deadline, mut unreachable_since) = (start + patience.total, None::<Instant>);
    entries.iter_mut().for_each(|pending| pending.memory.first_attempt = None);
    loop {
        let last_resort = patience.operands.is_some_and(|limit| start.elapsed() >= limit);
        let in_order = if patience.hurry.is_cancelled() { Duration::ZERO } else { patience.in_order };
        let pass = one_pass(journal, entries, kept, in_order, last_resort).await;
        if entries.iter().skip(kept).all(|pending| patience.operands.is_none() && pending.undo.is_left_to_operator()) {
            return;
        }
        unreachable_since = pass.is_unreachable.then(|| unreachable_since.unwrap_or_else(Instant::now));
        if unreachable_since.is_some_and(|since| since.elapsed() < journal.cluster.api.outage_wait) {
            deadline = deadline.max(Instant::now() + patience.total.min(Duration::from_secs(10)));
        }
        if pass.is_lock_lost || Instant::now() >= deadline {
            return;
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 3 / 2).min(Duration::from_secs(1));
    }
}

#[derive(Default)]
struct Pass {
    is_unreachable: bool,
    is_lock_lost: bool,
}

async fn one_pass(
    journal: &Journal,
    entries: &mut Vec<Pending>,
    kept: usize,
    in_order: Duration,
    last_resort: bool,
) -> Pass {
    let mut pass = Pass::default();
    for index in (kept..entries.len()).rev() {
        let (earlier, later) = entries.split_at_mut(index + 1);
        let Some(pending) = earlier.last_mut() else { break };
        // Undoing a later change can bring back the object as this change left it.
        let must_stay =
            pending.undo.object().is_some_and(|object| later.iter().any(|other| other.undo.object() == Some(object)));
        let waited = pending.memory.first_attempt.get_or_insert_with(Instant::now).elapsed();
        let why = match try_one(journal, pending, must_stay, last_resort).await {
            Ok(Attempt::Done) => {
                if !must_stay {
                    entries.remove(index);
                }
                continue;
            }
            Ok(Attempt::Waiting(why)) => why,
            Err(error) => {
                let of_lock = error.downcast_ref::<LockError>();
                let of_api = error.downcast_ref::<ApiError>().or(if let Some(LockError::Api(error)) = of_lock {
                    Some(error)
                } else {
                    None
                });
                pass.is_unreachable |= of_api.is_some_and(ApiError::is_transient);
                pass.is_lock_lost |= matches!(of_lock, Some(LockError::Lost(_)));
                format!("{error:#}")
            }
        };
        if pending.memory.reported.as_ref() != Some(&why) {
            journal.cluster.log.emit(Event::UndoFailed { name: pending.name.clone(), why: why.clone() });
            pending.memory.reported = Some(why);
        }
        if waited < in_order && !pending.undo.is_left_to_operator() && !pass.is_lock_lost {
            break;
        }
    }
    pass
}

async fn try_one(
    journal: &Journal,
    pending: &mut Pending,
    must_stay: bool,
    last_resort: bool,
) -> anyhow::Result<Attempt> {
    match journal.lock.check().await {
        Err(LockError::Api(_)) if pending.undo.needs_no_api() => {}
        outcome => outcome?,
    }
    if !pending.memory.is_done {
        let Pending { undo, stored, memory, owner, .. } = pending;
        let mut attempt = undo.attempt(&journal.cluster, *stored, memory, false).await?;
        if last_resort && undo.is_left_to_operator() && matches!(attempt, Attempt::Waiting(_)) {
            attempt = undo.attempt(&journal.cluster, *stored, memory, true).await?;
            if let (Attempt::Done, Some(object)) = (&attempt, undo.object()) {
                journal.cluster.log.note(
                    Some(&owner.case),
                    format!(
                        "no operator brought back {object}, so it was created from the saved copy as a last resort"
                    ),
                );
            }
        }
        if must_stay || matches!(attempt, Attempt::Waiting(_)) {
            return Ok(attempt);
        }
        memory.is_done = true;
    }
    journal.retire(pending).await.map(|()| Attempt::Done)
}
