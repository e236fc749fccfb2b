//! What the cases of one run share.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::restore::undo_leftovers;
use super::schedule::{Footprint, Scheduler, Ticket};
use super::stop::Stop;
use super::upgrade::SharedUpgrade;
use crate::actions::UpgradeRequest;
use crate::case::{CaseMeta, Need, OPERATORS, Objects, Pace};
use crate::cluster::Cluster;
use crate::journal::{Journal, Lock};
use crate::judge::Tick;
use crate::record::{Event, KnownIssue};

#[derive(Clone)]
pub struct Settings {
    pub pace: Pace,
    pub allow: BTreeSet<Need>,
    pub upgrade: Option<UpgradeRequest>,
    pub jobs: usize,
    pub lock_wait: Duration,
    pub outage_wait: Duration,
    pub deadline: Option<Tick>,
    pub artifacts: PathBuf,
    pub known_issues: Vec<KnownIssue>,
    /// The Secrets that the cases name.
    pub secrets: HashSet<Objects>,
}

#[derive(Default)]
struct Hold {
    journal: Option<Arc<Journal>>,
    users: usize,
}

pub struct Session {
    pub cluster: Arc<Cluster>,
    pub settings: Settings,
    /// Cancelled by a signal.
    pub interrupt: CancellationToken,
    pub(super) upgrade: SharedUpgrade,
    scheduler: Arc<Scheduler>,
    hold: tokio::sync::Mutex<Hold>,
    /// The case that the lab has not recovered from.
    spoiled_by: parking_lot::Mutex<Option<String>>,
    _monitoring: DropGuard,
}

impl Session {
    pub async fn start(cluster: Arc<Cluster>, settings: Settings, interrupt: CancellationToken) -> Arc<Self> {
        for secrets in &settings.secrets {
            // Read before anything is recorded, so that an operator's message cannot show them.
            if let Ok(Some(target)) = cluster.known_target(secrets) {
                cluster.api.impatient().read(&target).await.ok();
            }
        }
        let monitoring = CancellationToken::new();
        if let Err(error) = record_operators(&cluster, monitoring.clone()).await {
            cluster.log.emit(Event::Blind { resource: OPERATORS.into(), from: 0.0, why: format!("{error:#}") });
        }
        let (scheduler, _monitoring) = (Scheduler::new(settings.jobs), monitoring.drop_guard());
        Arc::new(Self {
            cluster,
            settings,
            interrupt,
            upgrade: SharedUpgrade::default(),
            scheduler,
            hold: tokio::sync::Mutex::default(),
            spoiled_by: parking_lot::Mutex::default(),
            _monitoring,
        })
    }

    pub(super) fn enqueue(&self, meta: &CaseMeta) -> Ticket {
        self.scheduler.enqueue(Footprint::new(meta, |objects| self.cluster.known_target(objects).ok().flatten()))
    }

    /// Takes the lock unless this process has it, and undoes what a dead run has left. Pair it with [`Self::let_go`].
    pub async fn hold_lab(&self, lock_wait: Duration) -> Result<Arc<Journal>> {
        let mut hold = self.hold.lock().await;
        let journal = match &hold.journal {
            Some(journal) => journal.clone(),
            None => {
                let time_left = self
                    .settings
                    .deadline
                    .map_or(lock_wait, |deadline| deadline.saturating_sub(self.cluster.log.now()));
                let opening = Journal::open(&self.cluster, lock_wait.min(time_left));
                let journal = hold
                    .journal
                    .insert(self.interrupt.run_until_cancelled(opening).await.context("interrupted by a signal")??)
                    .clone();
                if let Err(error) = undo_leftovers(self, &journal).await {
                    hold.journal = None;
                    journal.close().await;
                    return Err(error);
                }
                journal
            }
        };
        hold.users += 1;
        Ok(journal)
    }

    /// Undoes what a dead run has left. With nothing pending and the lock free, it writes nothing.
    pub async fn restore(&self, lock_wait: Duration) -> Result<()> {
        if Lock::holder(&self.cluster.api).await?.is_some() || !Journal::leftovers(&self.cluster).await?.is_empty() {
            self.hold_lab(lock_wait).await?;
            self.let_go().await;
        }
        Ok(())
    }

    pub async fn let_go(&self) {
        let mut hold = self.hold.lock().await;
        hold.users = hold.users.saturating_sub(1);
        let is_last = hold.users == 0;
        if let Some(journal) = hold.journal.take_if(|_| is_last) {
            journal.close().await;
        }
    }

    /// Notes that the lab is not as it was. With `why`, it is for lack of recovery rather than for pending undo.
    pub(super) fn spoil(&self, case: &str, why: Option<String>) {
        self.spoiled_by.lock().get_or_insert_with(|| case.to_owned());
        why.into_iter().for_each(|why| self.cluster.log.emit(Event::NotRecovered { case: case.to_owned(), why }));
    }

    pub(super) fn ensure_unspoiled(&self) -> Result<(), Stop> {
        self.spoiled_by.lock().as_ref().map_or(Ok(()), |case| {
            Err(Stop::blocked(format!("the lab has not recovered from {case}, so nothing more is disturbed")))
        })
    }

    /// Runs `work` unless a signal comes first.
    pub(super) async fn unless_interrupted<T>(&self, work: impl Future<Output = Result<T, Stop>>) -> Result<T, Stop> {
        self.interrupt.run_until_cancelled(work).await.unwrap_or_else(|| Err(Stop::blocked("interrupted by a signal")))
    }
}

/// Keeps every ClusterOperator in the record, which is all that the contract needs.
async fn record_operators(cluster: &Cluster, stop: CancellationToken) -> Result<()> {
    let Some(target) = cluster.known_target(&Objects::all(OPERATORS))? else {
        return Ok(());
    };
    let mut feed = cluster.recorder.feed();
    feed.include(&target).await?;
    cluster.api.runtime().spawn(stop.run_until_cancelled_owned(async move {
        loop {
            feed.advance().await;
        }
    }));
    Ok(())
}
