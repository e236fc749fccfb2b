//! Sends a write that carries its object's resourceVersion, so that it can land at most once.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::ledger::Changes;
use crate::api::{ApiError, Call, ObjectId};
use crate::journal::Lock;
use crate::object::uid;
use crate::watch::{next_state, version_of};

/// How often a write is prepared anew because others keep writing first.
pub const MOST_TRIES: usize = 50;

/// A write that is about to be sent.
pub struct Write<'a> {
    pub id: &'a ObjectId,
    /// The object as it was previewed.
    pub before: &'a Value,
    pub call: Call,
    /// Whether the latest entry of the journal is this write's.
    pub is_journaled: bool,
    /// Whether the write moves the object's generation, which then tells if it has landed.
    pub moves_generation: bool,
}

/// What has become of a write.
pub enum Sent {
    /// It was made, and this is the server's reply.
    Made(Value),
    /// Its reply was lost, and the object shows that it was made.
    Seen,
    /// It was not made, and never will be, because someone else wrote first.
    Outdated,
    /// It was not made.
    Refused(ApiError),
}

impl Changes {
    /// Sends `write`. If its reply is lost, `is_made` looks at the object before it is sent again.
    /// An error means that it may have been made.
    pub(super) async fn send(&mut self, write: Write<'_>, is_made: impl Fn(Option<&Value>) -> bool) -> Result<Sent> {
        let Write { id, before, .. } = write;
        let api = self.cluster().api.clone();
        let start = Instant::now();
        let mut pause = Duration::from_millis(50);
        let mut is_in_doubt = false;
        let sent = loop {
            self.ensure_lock().await?;
            self.set_doubt(&write, true);
            let error = match api.once(write.call.clone()).await {
                Ok(reply) => break Sent::Made(reply),
                Err(error) if error.is_transient() || is_in_doubt => error,
                Err(error) if error.is_conflict() => break Sent::Outdated,
                Err(error) => break Sent::Refused(error),
            };
            is_in_doubt |= error.may_have_landed();
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(1));
            let current = api.get(&id.path()).await?;
            if current.as_ref().and_then(version_of) == version_of(before) {
                if error.is_transient() && start.elapsed() < api.outage_wait {
                    continue;
                }
                bail!("the write was not confirmed: {error}");
            }
            // The resourceVersion has moved, so nothing that was sent can land any more.
            self.set_doubt(&write, false);
            let is_made = is_in_doubt && self.was_made(&write, current.as_ref(), &is_made).await?;
            break if is_made { Sent::Seen } else { Sent::Outdated };
        };
        self.set_doubt(&write, false);
        Ok(sent)
    }

    /// Whether an unanswered write has landed, now that the object is `current`. An operator may have undone it since.
    async fn was_made(
        &self,
        write: &Write<'_>,
        current: Option<&Value>,
        is_made: impl Fn(Option<&Value>) -> bool,
    ) -> Result<bool> {
        if is_made(current) {
            return Ok(true);
        }
        let before = write.before;
        // An old object's own resourceVersion is older than the history that the server keeps.
        let journaled =
            self.pending.last().filter(|_| write.is_journaled).and_then(|entry| self.journal.version_of(entry));
        let sent_after = version_of(before).max(journaled).unwrap_or_default();
        let is_untouched = |now: &Value| {
            let has_same_spec =
                uid(now) == uid(before) && now["metadata"]["generation"] == before["metadata"]["generation"];
            version_of(now) < Some(sent_after) || (write.moves_generation && has_same_spec)
        };
        if current.is_some_and(is_untouched) {
            return Ok(false);
        }
        let cluster = self.cluster();
        let next = next_state(&cluster.api, &cluster.log, write.id, sent_after).await;
        let why = "its reply was lost and someone else has written since, so it may or may not have been made";
        Ok(is_made(next.ok().context(why)?.as_ref()))
    }

    fn set_doubt(&mut self, write: &Write<'_>, may_land: bool) {
        if let Some(entry) = self.pending.last_mut().filter(|_| write.is_journaled) {
            entry.progress.lands_by = may_land.then(|| Instant::now() + Lock::write_lands_within());
        }
    }
}
