//! Works through pending undo in reverse, retrying what is refused.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::attempt::{Licence, Outcome, OwnedByNamespace, UndoTry};
use super::entry::{JournalEntry, Kept};
use super::lock::LockError;
use super::store::Journal;
use super::undo::Undo;
use crate::api::ApiError;
use crate::timeline::Event;

/// How long an undo is pursued.
pub struct Patience {
    /// How long refusals and slow objects are retried. An outage does not count against it.
    pub total: Duration,
    /// How long one entry may hold up the earlier ones. They may be what it is waiting for.
    pub in_order: Duration,
    /// When an operand is created as a last resort. With `None`, operands are not waited for.
    pub operands: Option<Duration>,
    /// Once this is cancelled, nothing holds up anything: there are only seconds left.
    pub hurry: CancellationToken,
}

/// The terms of one pass over the entries, and what it met.
struct Sweep<'a> {
    journal: &'a Journal,
    licence: Licence,
    in_order: Duration,
    /// How long an undo may be found invalid before it is given up. By then the earlier entries have had their turn.
    invalid_for: Duration,
    is_unreachable: bool,
    is_lock_lost: bool,
    owned: OwnedByNamespace,
}

/// Whether all of `entries` are about operands that their operators have yet to bring back.
pub fn are_left_to_operators(entries: &[JournalEntry]) -> bool {
    let operands = entries.iter().filter(|entry| entry.undo.is_left_to_operator());
    entries.iter().all(|entry| operands.clone().any(|operand| operand.undo.object() == entry.undo.object()))
}

/// Undoes all but the first `untouched` of `entries`, and leaves there what is still pending.
/// Safe to cancel and to call again.
pub async fn undo_all(journal: &Journal, entries: &mut Vec<JournalEntry>, untouched: usize, patience: &Patience) {
    let start = Instant::now();
    let mut pause = Duration::from_millis(20);
    let mut deadline = start + patience.total;
    let mut unreachable_since = None::<Instant>;
    let in_order = patience.in_order.min(patience.total / 4);
    for entry in entries.iter_mut() {
        entry.progress.first_attempt = None;
    }
    loop {
        let licence = match patience.operands {
            None => Licence::Gentle,
            Some(limit) if start.elapsed() >= limit => Licence::LastResort,
            Some(_) => Licence::Dependents(in_order * 2),
        };
        let mut sweep = Sweep {
            journal,
            licence,
            in_order: if patience.hurry.is_cancelled() { Duration::ZERO } else { in_order },
            invalid_for: in_order * 2,
            is_unreachable: false,
            is_lock_lost: false,
            owned: OwnedByNamespace::new(),
        };
        sweep.run(entries, untouched).await;
        let left = entries.get(untouched..).unwrap_or_default();
        if left.is_empty() || (licence == Licence::Gentle && are_left_to_operators(left)) {
            return;
        }
        unreachable_since = sweep.is_unreachable.then(|| unreachable_since.unwrap_or_else(Instant::now));
        if unreachable_since.is_some_and(|since| since.elapsed() < journal.cluster.api.outage_wait) {
            deadline = deadline.max(Instant::now() + patience.total.min(Duration::from_secs(10)));
        }
        if sweep.is_lock_lost || Instant::now() >= deadline {
            return;
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 3 / 2).min(Duration::from_secs(1));
    }
}

/// One attempt at each of `entries`, which stay pending whatever comes of it.
pub async fn rehearse(journal: &Journal, entries: &mut [JournalEntry]) {
    let mut owned = OwnedByNamespace::new();
    for entry in entries.iter_mut().rev() {
        attempt(journal, entry, &[], Licence::Gentle, &mut owned).await.ok();
    }
}

/// Gives the lab the saved values of `entry`, whatever it holds, and removes the entry.
pub async fn force(journal: &Journal, entry: &mut JournalEntry, within: Duration) -> Result<()> {
    let start = Instant::now();
    loop {
        let is_late = start.elapsed() >= within;
        match attempt(journal, entry, &[], Licence::Forced, &mut OwnedByNamespace::new()).await {
            Ok(Outcome::Done) => return journal.discard(&entry.name).await,
            Ok(Outcome::Differs(how)) => bail!(how),
            Ok(Outcome::Waiting(why)) if is_late => bail!(why),
            Err(error) if is_late || !api_error(&error).is_some_and(|one| one.is_transient() || one.is_conflict()) => {
                return Err(error);
            }
            _ => tokio::time::sleep(Duration::from_millis(200)).await,
        }
    }
}

fn api_error(error: &anyhow::Error) -> Option<&ApiError> {
    match error.downcast_ref() {
        Some(LockError::Api(error)) => Some(error),
        _ => error.downcast_ref(),
    }
}

async fn attempt(
    journal: &Journal,
    entry: &mut JournalEntry,
    earlier: &[&Undo],
    licence: Licence,
    owned: &mut OwnedByNamespace,
) -> Result<Outcome> {
    match journal.lock.permits_undo().await {
        Err(LockError::Api(_)) if entry.undo.needs_no_api() => {}
        outcome => outcome?,
    }
    if entry.progress.is_done {
        return Ok(Outcome::Done);
    }
    let mut attempt = UndoTry {
        cluster: &journal.cluster,
        api: journal.cluster.api.impatient(),
        case: &entry.owner.case,
        age: entry.age(),
        licence,
        progress: &mut entry.progress,
        owned,
    };
    Box::pin(entry.undo.attempt(&mut attempt, earlier)).await
}

impl Sweep<'_> {
    async fn run(&mut self, entries: &mut Vec<JournalEntry>, untouched: usize) {
        for index in (untouched..entries.len()).rev() {
            let (earlier, rest) = entries.split_at_mut(index);
            let Some((entry, later)) = rest.split_first_mut() else { break };
            let earlier: Vec<_> = earlier.iter().map(|entry| &entry.undo).collect();
            let object = entry.undo.object();
            let later: Vec<_> =
                later.iter().filter(|other| object.is_some() && other.undo.object() == object).collect();
            // Patches to one list can be taken back only in their order.
            if later.iter().any(|other| matches!(other.undo, Undo::Revert(_)) && !other.progress.is_done) {
                continue;
            }
            // Undoing a later change can bring back the object as this change left it.
            let must_stay = !later.is_empty();
            let is_first_on_it = earlier.iter().all(|other| object.is_none() || other.object() != object);
            let waited = entry.progress.first_attempt.get_or_insert_with(Instant::now).elapsed();
            let why = match self.settle(entry, &earlier, must_stay).await {
                Ok(None) if must_stay => continue,
                Ok(None) => {
                    entries.remove(index);
                    continue;
                }
                Ok(Some(why)) => why,
                Err(error) => {
                    self.is_unreachable |= api_error(&error).is_some_and(ApiError::is_transient);
                    self.is_lock_lost |= matches!(error.downcast_ref(), Some(LockError::Lost(_)));
                    format!("{error:#}")
                }
            };
            // A dozen objects may go with one owner, and their operator needs a moment.
            let is_expected = matches!(&entry.undo, Undo::Recreate(one) if one.dependent) && waited < self.in_order;
            if entry.progress.reported.as_ref() != Some(&why) && !is_expected {
                self.journal.cluster.log.emit(Event::UndoFailed { name: entry.name.clone(), why: why.clone() });
                entry.progress.reported = Some(why);
            }
            let is_over = entry.progress.is_done && is_first_on_it;
            let holds_up = !entry.undo.is_left_to_operator() && !entry.undo.is_of_preserved() && !is_over;
            if holds_up && waited < self.in_order && !self.is_lock_lost {
                break;
            }
        }
    }

    /// One attempt, after which the entry is removed or kept unless it `must_stay`. Returns what it waits for.
    async fn settle(&mut self, entry: &mut JournalEntry, earlier: &[&Undo], must_stay: bool) -> Result<Option<String>> {
        let log = &self.journal.cluster.log;
        let outcome = match attempt(self.journal, entry, earlier, self.licence, &mut self.owned).await {
            // Something has written in between, as a controller does to what has just changed.
            Err(error) if api_error(&error).is_some_and(ApiError::is_conflict) => {
                attempt(self.journal, entry, earlier, self.licence, &mut self.owned).await
            }
            outcome => outcome,
        };
        match outcome {
            Ok(Outcome::Waiting(why)) => return Ok(Some(why)),
            Ok(_) if must_stay => {}
            Ok(Outcome::Done) => {
                entry.progress.is_done = true;
                self.journal.retire(entry).await?;
            }
            Ok(Outcome::Differs(how)) => {
                self.keep(entry, earlier, how).await?;
                log.emit(Event::UndoDone { name: entry.name.clone() });
            }
            Err(error) if api_error(&error).is_some_and(ApiError::is_invalid) && !must_stay => {
                if entry.progress.invalid_since.get_or_insert_with(Instant::now).elapsed() < self.invalid_for {
                    return Err(error);
                }
                self.keep(entry, earlier, "the server refuses its undo".into()).await?;
                let why = format!("{error:#}; the entry is kept, and blocks no run");
                log.emit(Event::UndoFailed { name: entry.name.clone(), why });
            }
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    async fn keep(&self, entry: &mut JournalEntry, earlier: &[&Undo], how: String) -> Result<()> {
        entry.undo.absorb(earlier);
        entry.kept = Some(Kept { since: Timestamp::now(), why: how.clone() });
        let stored = self.journal.store(entry).await;
        entry.kept = None;
        stored?;
        let object = entry.undo.object().map_or_else(|| entry.undo.describe(), ToString::to_string);
        let how = format!("{how}; `restore --force {}` applies the saved copy", entry.name);
        self.journal.cluster.log.emit(Event::LeftChanged { object, how });
        Ok(())
    }
}
