//! What the cases of one run share.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::comparison::Comparison;
use super::schedule::{Footprint, Scheduler, Ticket};
use super::secrets::{Secrets, Unwell};
use super::stop::Stop;
use super::upgrade::SharedUpgrade;
use crate::case::CaseMeta;
use crate::changes::UpgradeRequest;
use crate::cluster::Cluster;
use crate::journal::Journal;
use crate::judge::{KnownIssue, Sighting, Status, Tick, in_force};
use crate::model::Need;
use crate::model::{OPERATORS, Objects, Pace};
use crate::timeline::Event;

/// The options of a run.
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
    /// The day by which they expire.
    pub today: jiff::civil::Date,
    /// What the cases name. The Secrets around it are read before anything is recorded.
    pub named: HashSet<Objects>,
}

/// Who in this process holds the lab.
#[derive(Default)]
pub(super) struct Holders {
    pub count: usize,
    pub comparison: Comparison,
}

/// A run on one cluster.
pub struct Session {
    pub cluster: Arc<Cluster>,
    pub settings: Settings,
    /// Cancelled by a signal.
    pub interrupt: CancellationToken,
    pub(super) upgrade: SharedUpgrade,
    pub(super) secrets: Secrets,
    scheduler: Arc<Scheduler>,
    pub(super) excuses: Vec<(usize, KnownIssue)>,
    pub(super) holders: tokio::sync::Mutex<Holders>,
    /// There while the lab is held.
    pub(super) journal: parking_lot::Mutex<Option<Arc<Journal>>>,
    /// The case that the lab has not recovered from.
    not_restored_by: parking_lot::Mutex<Option<String>>,
    _monitoring: DropGuard,
    _proving: DropGuard,
}

impl Session {
    /// Reads the Secrets, and begins to watch the operators and the link.
    pub async fn start(cluster: Arc<Cluster>, settings: Settings, interrupt: CancellationToken) -> Arc<Self> {
        let _proving = cluster.watch_pool.prove_the_link();
        let secrets = Secrets::new(&cluster);
        secrets.read_at_the_start(&settings.named).await;
        let monitoring = CancellationToken::new();
        if let Err(error) = record_operators(&cluster, secrets.unwell.clone(), monitoring.clone()).await {
            cluster.log.emit(Event::Blind { resource: OPERATORS.into(), from: 0.0, why: format!("{error:#}") });
        }
        let release = cluster.facts().ok().and_then(|facts| facts.release);
        Arc::new(Self {
            excuses: in_force(&settings.known_issues, settings.today, release.as_deref()),
            scheduler: Scheduler::new(settings.jobs),
            cluster,
            settings,
            interrupt,
            upgrade: SharedUpgrade::default(),
            secrets,
            holders: tokio::sync::Mutex::default(),
            journal: parking_lot::Mutex::default(),
            not_restored_by: parking_lot::Mutex::default(),
            _monitoring: monitoring.drop_guard(),
            _proving,
        })
    }

    pub(super) fn enqueue(&self, meta: &CaseMeta) -> Ticket {
        self.scheduler.enqueue(Footprint::new(meta, |objects| self.cluster.known_target(objects).ok().flatten()))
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
        let mut holders = self.holders.lock().await;
        self.interrupt.run_until_cancelled(holders.comparison.cover(&self.cluster, cases)).await;
    }

    /// Notes that a case has changed something, so that there is something to compare.
    pub(super) async fn note_action(&self) {
        self.holders.lock().await.comparison.is_needed = true;
    }

    /// Puts on the record how those surroundings differ now.
    pub(super) async fn compare(&self) {
        let comparison = std::mem::take(&mut self.holders.lock().await.comparison);
        comparison.conclude(&self.cluster, self.settings.pace, &self.interrupt).await;
    }

    /// Notes that the lab is not as it was. With `why`, it is for lack of recovery rather than for pending undo.
    pub(super) fn note_not_restored(&self, case: &str, why: Option<String>) {
        self.not_restored_by.lock().get_or_insert_with(|| case.to_owned());
        if let Some(why) = why {
            self.cluster.log.emit(Event::NotRecovered { case: case.to_owned(), why });
        }
    }

    pub(super) fn ensure_restored(&self) -> Result<(), Stop> {
        self.not_restored_by.lock().as_ref().map_or(Ok(()), |case| {
            Err(Stop::blocked(format!("the lab has not recovered from {case}, so nothing more is disturbed")))
        })
    }
}

/// Keeps every ClusterOperator in the record, which is all that the contract needs.
async fn record_operators(cluster: &Cluster, unwell: Unwell, stop: CancellationToken) -> Result<()> {
    let Some(target) = cluster.known_target(&Objects::all(OPERATORS))? else {
        return Ok(());
    };
    let mut feed = cluster.watch_pool.feed();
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
