//! `restore`: the journal of a lab, outside any run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::leftovers::{Recheck, undo_leftovers};
use super::session::{Session, Settings};
use crate::access::Access;
use crate::api::ApiError;
use crate::cluster::Cluster;
use crate::journal::{Journal, Listed, Lock, force, switch_hosts_on_offline};
use crate::timeline::{Event, Log};

const HOSTS_BOOT_WITHIN: Duration = Duration::from_secs(20 * 60);
const FORCE_WITHIN: Duration = Duration::from_secs(2 * 60);

/// What `restore` is asked to do.
pub enum Errand {
    /// Undo what is pending, and check each recovery that was not seen.
    Undo,
    /// Apply the entry of this name, whatever the lab holds.
    Force(String),
    /// Drop the entry of this name.
    Discard(String),
}

/// The journal has no entry of this name.
#[derive(Debug, thiserror::Error)]
#[error("the journal has no entry {0}; `restore --list` shows them")]
pub struct NoSuchEntry(String);

async fn find_entry(cluster: &Cluster, name: &str) -> Result<Listed> {
    let is_it = |listed: &Listed| listed.as_ref().map_or_else(|unusable| &unusable.name, |entry| &entry.name) == name;
    Ok(Journal::list(cluster).await?.into_iter().find(is_it).ok_or_else(|| NoSuchEntry(name.to_owned()))?)
}

/// Does the errand under the lock. With an empty journal and the lock free, it writes nothing.
pub async fn restore_lab(session: &Session, errand: &Errand, lock_wait: Duration) -> Result<()> {
    let cluster = &session.cluster;
    match errand {
        Errand::Undo
            if Lock::holder(cluster, &cluster.api).await?.is_none() && Journal::list(cluster).await?.is_empty() =>
        {
            return Ok(());
        }
        Errand::Undo => {}
        Errand::Force(name) | Errand::Discard(name) => drop(find_entry(cluster, name).await?),
    }
    let journal = session.open_journal(lock_wait).await?;
    let done = match errand {
        Errand::Undo => undo_leftovers(session, &journal, Recheck::Thoroughly).await,
        Errand::Force(name) => force_entry(session, &journal, name).await,
        Errand::Discard(name) => journal.discard(name).await,
    };
    journal.close().await;
    done
}

async fn force_entry(session: &Session, journal: &Journal, name: &str) -> Result<()> {
    let log = &session.cluster.log;
    let listed = find_entry(&session.cluster, name).await?;
    let mut entry =
        listed.map_err(|unusable| anyhow::anyhow!(unusable.why)).with_context(|| format!("cannot apply {name}"))?;
    entry.announce(log);
    let name = name.to_owned();
    match force(journal, &mut entry, session.settings.pace.deadline(FORCE_WITHIN)).await {
        Ok(()) => log.emit(Event::UndoDone { name }),
        Err(error) => log.emit(Event::UndoFailed { name, why: format!("{error:#}") }),
    }
    Ok(())
}

/// A read-only run needs no lock, but a dead run's changes would pass for the product's faults.
pub(super) async fn restore_for_reader(session: &Arc<Session>) -> Result<()> {
    let is_pending =
        |listed: &Listed| listed.as_ref().map_or_else(|unusable| !unusable.is_foreign, |entry| entry.is_pending());
    match Journal::list(&session.cluster).await {
        Err(error) if error.downcast_ref().and_then(ApiError::code) == Some(403) => {}
        listed => {
            if listed?.iter().any(is_pending) {
                session.hold_lab(Duration::ZERO).await?.let_go().await;
            }
        }
    }
    Ok(())
}

/// Connects. If the API is down and a dead run has left host changes behind, those are undone first.
pub async fn connect(access: Access, log: &Log, settings: &Settings) -> Result<Arc<Cluster>> {
    let attempt = || Cluster::connect(access.clone(), log.clone(), settings.outage_wait);
    let mut outcome = attempt().await;
    let start = Instant::now();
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
