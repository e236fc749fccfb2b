//! What the cases of one run share.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::comparison::Comparison;
use super::leftovers::{Recheck, undo_leftovers};
use super::schedule::{Footprint, Scheduler, Ticket};
use super::secrets::{Secrets, Unwell};
use super::stop::Stop;
use super::upgrade::SharedUpgrade;
use crate::case::{CaseMeta, Need};
use crate::changes::UpgradeRequest;
use crate::cluster::Cluster;
use crate::journal::Journal;
use crate::judge::{KnownIssue, Status, Tick};
use crate::model::{OPERATORS, Objects, Pace};
use crate::timeline::Event;
use crate::watch::Sighting;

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
    /// What the cases name. The Secrets around it are read before anything is recorded.
    pub named: HashSet<Objects>,
}

#[derive(Default)]
struct Hold {
    journal: Option<Arc<Journal>>,
    users: usize,
    comparison: Comparison,
}

pub struct Session {
    pub cluster: Arc<Cluster>,
    pub settings: Settings,
    /// Cancelled by a signal.
    pub interrupt: CancellationToken,
    pub(super) upgrade: SharedUpgrade,
    pub(super) secrets: Secrets,
    scheduler: Arc<Scheduler>,
    hold: tokio::sync::Mutex<Hold>,
    /// The case that the lab has not recovered from.
    spoiled_by: parking_lot::Mutex<Option<String>>,
    _monitoring: DropGuard,
}

impl Session {
    pub async fn start(cluster: Arc<Cluster>, settings: Settings, interrupt: CancellationToken) -> Arc<Self> {
        let secrets = Secrets::new(&cluster);
        secrets.read_at_the_start(&settings.named).await;
        let monitoring = CancellationToken::new();
        if let Err(error) = record_operators(&cluster, secrets.unwell.clone(), monitoring.clone()).await {
            cluster.log.emit(Event::Blind { resource: OPERATORS.into(), from: 0.0, why: format!("{error:#}") });
        }
        let (scheduler, _monitoring) = (Scheduler::new(settings.jobs), monitoring.drop_guard());
        Arc::new(Self {
            cluster,
            settings,
            interrupt,
            upgrade: SharedUpgrade::default(),
            secrets,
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
    pub(super) async fn hold_lab(&self, lock_wait: Duration) -> Result<Arc<Journal>> {
        let mut hold = self.hold.lock().await;
        let journal = match &hold.journal {
            Some(journal) => journal.clone(),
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
                hold.journal.insert(journal).clone()
            }
        };
        hold.users += 1;
        Ok(journal)
    }

    /// Takes the lock, and does nothing else. Pair it with [`Journal::close`].
    pub(super) async fn open_journal(&self, lock_wait: Duration) -> Result<Arc<Journal>> {
        let now = self.cluster.log.now();
        let time_left = self.settings.deadline.map_or(lock_wait, |deadline| deadline.saturating_sub(now));
        let opening = Journal::open(&self.cluster, lock_wait.min(time_left));
        self.interrupt.run_until_cancelled(opening).await.context("interrupted by a signal")?
    }

    /// Notes how the surroundings of `cases` are, before any of them has changed something.
    pub(super) async fn look_around(&self, cases: &[&CaseMeta]) {
        let mut hold = self.hold.lock().await;
        self.interrupt.run_until_cancelled(hold.comparison.cover(&self.cluster, cases)).await;
    }

    /// Notes that a case has changed something, so that there is something to compare.
    pub(super) async fn note_action(&self) {
        self.hold.lock().await.comparison.is_needed = true;
    }

    /// Puts on the record how those surroundings differ now.
    pub(super) async fn compare(&self) {
        let comparison = std::mem::take(&mut self.hold.lock().await.comparison);
        comparison.conclude(&self.cluster, self.settings.pace, &self.interrupt).await;
    }

    /// The last to let go compares the surroundings, and gives up the lock.
    pub(super) async fn let_go(&self) {
        let mut hold = self.hold.lock().await;
        hold.users = hold.users.saturating_sub(1);
        let is_last = hold.users == 0;
        if let Some(journal) = hold.journal.take_if(|_| is_last) {
            std::mem::take(&mut hold.comparison).conclude(&self.cluster, self.settings.pace, &self.interrupt).await;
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
async fn record_operators(cluster: &Cluster, unwell: Unwell, stop: CancellationToken) -> Result<()> {
    let Some(target) = cluster.known_target(&Objects::all(OPERATORS))? else {
        return Ok(());
    };
    let mut feed = cluster.recorder.feed();
    feed.include(&target).await?;
    cluster.api.runtime().spawn(stop.run_until_cancelled_owned(async move {
        loop {
            if let (_, Sighting::Change(change)) = feed.next().await
                && change.object.is_some_and(|operator| Status::of(&operator).trouble().is_some())
            {
                unwell.lock().insert(change.key.name);
            }
        }
    }));
    Ok(())
}
