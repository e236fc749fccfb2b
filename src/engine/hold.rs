//! Having the lab to oneself.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinHandle;

use super::leftovers::{Recheck, undo_leftovers};
use super::session::Session;
use crate::journal::{Journal, Listed, Lock, LockError};
use crate::judge::Verdict;

/// A share in the lab's lock. One that is dropped lets go in the background.
pub struct Hold {
    /// `None` once it has let go.
    session: Option<Arc<Session>>,
    journal: Arc<Journal>,
}

impl Hold {
    /// Where the undos go.
    pub fn journal(&self) -> &Arc<Journal> {
        &self.journal
    }

    /// The last to let go compares the surroundings, and gives up the lock.
    pub async fn let_go(mut self) {
        if let Some(letting_go) = self.begin_to_let_go() {
            letting_go.await.ok();
        }
    }

    /// On the run's own runtime, which outlives a test's.
    fn begin_to_let_go(&mut self) -> Option<JoinHandle<()>> {
        let session = self.session.take()?;
        Some(session.cluster.api.runtime().clone().spawn(async move { session.let_go().await }))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.begin_to_let_go();
    }
}

impl Session {
    /// Takes the lock unless this process has it, and undoes what a dead run has left.
    pub(super) async fn hold_lab(self: &Arc<Self>, lock_wait: Duration) -> Result<Hold> {
        let mut holders = self.holders.lock().await;
        let held = self.journal.lock().clone();
        let journal = match held {
            Some(journal) => journal,
            None => {
                let journal = self.open_journal(lock_wait).await?;
                let restored = async {
                    undo_leftovers(self, &journal, Recheck::Once).await?;
                    Ok(journal.lock.ensure().await?)
                };
                if let Err(error) = restored.await {
                    journal.close().await;
                    return Err(error);
                }
                self.journal.lock().insert(journal).clone()
            }
        };
        holders.count += 1;
        Ok(Hold { session: Some(self.clone()), journal })
    }

    async fn let_go(&self) {
        let mut holders = self.holders.lock().await;
        holders.count = holders.count.saturating_sub(1);
        let journal = self.journal.lock().take_if(|_| holders.count == 0);
        if let Some(journal) = journal {
            let comparison = std::mem::take(&mut holders.comparison);
            comparison.conclude(&self.cluster, self.settings.pace, &self.interrupt).await;
            journal.close().await;
        }
    }

    /// Why `verdict` may be another run's doing, if it may.
    pub(super) async fn rival(&self, verdict: Verdict) -> Option<String> {
        let journal = self.journal.lock().clone();
        match (journal, verdict) {
            (Some(journal), Verdict::Passed | Verdict::Failed) => match journal.lock.permits_undo().await {
                Err(LockError::Lost(rival)) => {
                    Some(format!("this run has lost the lab's lock to {rival}, who may have changed what the case saw"))
                }
                _ => None,
            },
            // A run that only reads takes no lock. What it saw to hold, it saw.
            (None, Verdict::Failed) => {
                let is_pending = |listed: &Listed| listed.as_ref().is_ok_and(|entry| entry.is_pending());
                let has_changes = match Journal::list(&self.cluster).await {
                    Ok(entries) => entries.iter().any(is_pending),
                    Err(_) => Lock::holder(&self.cluster, &self.cluster.api.impatient())
                        .await
                        .is_ok_and(|holder| holder.is_some()),
                };
                has_changes.then(|| "another run has changes on the lab, which may be the cause of this:".into())
            }
            _ => None,
        }
    }
}
