//! The journal: one Secret for each change, stored before the change is made.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::entry::{JournalEntry, Owner};
use super::host_copy;
use super::lock::{Lock, NAMESPACE, is_of_a_lost_namespace};
use super::undo::Undo;
use crate::access::LabHost;
use crate::api::{ApiError, Call, JOURNAL_TYPE, ObjectId, Resource};
use crate::cluster::Cluster;
use crate::object::{name, uid};
use crate::timeline::Event;
use crate::watch::version_of;

const KEY: &str = "undo.json.gz";

/// An entry that is not applied.
pub struct Unusable {
    /// Its name.
    pub name: String,
    /// Why not.
    pub why: String,
    /// Whether that is because it belongs to another cluster, so that it says nothing about this one.
    pub is_foreign: bool,
}

/// An entry as it is found in the journal.
pub type Listed = Result<JournalEntry, Unusable>;

/// An entry as this run has stored it.
#[derive(Clone)]
struct Stored {
    case: String,
    secret: Value,
}

/// The right to change a lab: its lock, and the place for the undo.
pub struct Journal {
    /// The cluster that it is on.
    pub cluster: Arc<Cluster>,
    /// The lab's lock.
    pub lock: Arc<Lock>,
    cluster_uid: String,
    /// The Secrets that this run has stored, to store them again if the namespace is deleted.
    stored: Mutex<HashMap<String, Stored>>,
    /// Held for reading by each write, so that mending never brings back what is being removed.
    writing: tokio::sync::RwLock<()>,
    is_beating: std::sync::Once,
    closed: CancellationToken,
}

fn secret_id(name: &str) -> ObjectId {
    ObjectId { resource: Resource::secrets(), namespace: Some(NAMESPACE.into()), name: name.to_owned() }
}

async fn cluster_uid(cluster: &Cluster) -> Result<String> {
    let namespace = cluster.api.patiently(Call::get("/api/v1/namespaces/kube-system")).await;
    Ok(uid(&namespace.context("cannot tell which cluster this is")?).to_owned())
}

/// Stores the entries again whenever the lock finds that its namespace has been deleted.
async fn mend_after_each_loss(journal: Weak<Journal>, lock: Arc<Lock>) {
    loop {
        lock.namespace_lost().await;
        let Some(journal) = journal.upgrade() else { return };
        let note = format!("the namespace {NAMESPACE} was deleted; storing this run's journal again");
        journal.cluster.log.note(None, note);
        journal.mend().await;
    }
}

impl Journal {
    /// Takes the lock, waiting up to `lock_wait` for a live holder.
    pub async fn open(cluster: &Arc<Cluster>, lock_wait: Duration) -> Result<Arc<Self>> {
        let cluster_uid = cluster_uid(cluster).await?;
        let journal = Arc::new(Self {
            cluster: cluster.clone(),
            lock: Lock::acquire(cluster, lock_wait).await?,
            cluster_uid,
            stored: Mutex::default(),
            writing: tokio::sync::RwLock::default(),
            is_beating: std::sync::Once::new(),
            closed: CancellationToken::new(),
        });
        journal.in_background(mend_after_each_loss(Arc::downgrade(&journal), journal.lock.clone()));
        Ok(journal)
    }

    fn in_background(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.cluster.api.runtime().spawn(self.closed.clone().run_until_cancelled_owned(work));
    }

    /// Lets go of the lock.
    pub async fn close(&self) {
        self.closed.cancel();
        self.lock.release().await;
    }

    /// What the journal holds, oldest first.
    pub async fn list(cluster: &Cluster) -> Result<Vec<Listed>> {
        let call = Call::get(secret_id("").collection_path()).query("fieldSelector", &format!("type={JOURNAL_TYPE}"));
        let content =
            |secret: Value| Some((name(&secret).to_owned(), secret["data"][KEY].as_str().unwrap_or("").to_owned()));
        let secrets = cluster.api.list(&Resource::secrets(), call, Arc::new(content)).await;
        let mut stored = BTreeMap::from_iter(secrets.context("cannot read the undo journal")?.0);
        let mut done = Vec::new();
        if let Some(host) = &cluster.access.host {
            for (name, content) in host_copy::entries(host).await? {
                if content.is_empty() {
                    done.push(name);
                } else {
                    stored.entry(name).or_insert(content);
                }
            }
        }
        let here = if stored.is_empty() { String::new() } else { cluster_uid(cluster).await? };
        let read = |(name, content): (String, String)| match JournalEntry::decode(&content) {
            Ok(entry) if entry.cluster != here => {
                Err(Unusable { name, why: "it is from another cluster".into(), is_foreign: true })
            }
            Ok(mut entry) => {
                entry.progress.is_done = done.contains(&name);
                Ok(entry)
            }
            Err(error) => Err(Unusable { name, why: format!("{error:#}"), is_foreign: false }),
        };
        Ok(stored.into_iter().map(read).collect())
    }

    /// An entry that has yet to be stored.
    pub fn prepare(&self, owner: &Owner, undo: Undo) -> JournalEntry {
        JournalEntry::new(&self.cluster_uid, owner, undo)
    }

    fn host_for(&self, entry: &JournalEntry) -> Option<&Arc<LabHost>> {
        self.cluster.access.host.as_ref().filter(|_| entry.undo.needs_no_api())
    }

    /// Stores the entry, or stores it anew.
    pub async fn store(&self, entry: &JournalEntry) -> Result<()> {
        let encoded = entry.encode()?;
        if let Some(host) = self.host_for(entry) {
            host_copy::store(host, &entry.name, &encoded).await?;
            self.is_beating.call_once(|| self.in_background(host_copy::beat(Arc::downgrade(host))));
        }
        let encoded = encoded.into();
        let start = Instant::now();
        loop {
            let writing = self.writing.read().await;
            let earlier = self.stored.lock().get(&entry.name).map(|stored| stored.secret.clone());
            match self.write(&entry.name, &entry.owner.case, &encoded, earlier).await {
                // Renewing the lock makes the namespace again.
                Err(error) if is_of_a_lost_namespace(&error) && start.elapsed() < self.cluster.api.outage_wait => {}
                written => return Ok(written?),
            }
            drop(writing);
            tokio::time::sleep(Duration::from_millis(200)).await;
            self.lock.ensure().await?;
        }
    }

    /// Each write carries a precondition or is waited for, so that a late one brings back nothing older.
    async fn write(&self, name: &str, case: &str, encoded: &Value, mut current: Option<Value>) -> Result<(), ApiError> {
        let api = &self.cluster.api;
        let id = secret_id(name);
        let secret = json!({"metadata": {"name": name}, "type": JOURNAL_TYPE, "data": {KEY: encoded}});
        loop {
            let written = match &current {
                Some(current) => api.patiently(Call::merge_unchanged(id.path(), current, &secret)).await,
                None => {
                    api.create(Call::post(id.collection_path(), &secret), &id.path(), Lock::write_lands_within()).await
                }
            };
            current = match written {
                Ok(written) if written["data"][KEY] == *encoded => {
                    self.stored.lock().insert(name.to_owned(), Stored { case: case.to_owned(), secret: written });
                    return Ok(());
                }
                Ok(other) => Some(other),
                Err(error) if error.is_conflict() || (error.is_not_found() && current.is_some()) => {
                    api.get(&id.path()).await?
                }
                Err(error) => return Err(error),
            };
        }
    }

    /// What this run has yet to undo for other cases than `case`, oldest first.
    pub fn undos_of_others(&self, case: &str) -> Vec<Undo> {
        let stored = self.stored.lock();
        let others = stored.iter().filter(|(_, stored)| stored.case != case);
        let sorted: BTreeMap<_, _> = others.map(|(name, stored)| (name, &stored.secret["data"][KEY])).collect();
        let entries = sorted.values().filter_map(|encoded| JournalEntry::decode(encoded.as_str()?).ok());
        entries.filter(JournalEntry::is_pending).map(|entry| entry.undo).collect()
    }

    /// The resourceVersion at which this run last stored `entry`.
    pub fn version_of(&self, entry: &JournalEntry) -> Option<u64> {
        self.stored.lock().get(&entry.name).and_then(|stored| version_of(&stored.secret))
    }

    /// Stores again each of this run's entries that someone has deleted.
    pub async fn mend(&self) {
        let _alone = self.writing.write().await;
        let stored = self.stored.lock().clone();
        for (name, Stored { case, secret }) in stored {
            let is_missing =
                self.cluster.api.impatient().get(&secret_id(&name).path()).await.is_ok_and(|now| now.is_none());
            if is_missing && let Err(error) = self.write(&name, &case, &secret["data"][KEY], None).await {
                self.cluster.log.note(None, format!("the journal entry {name} could not be stored again: {error}"));
            }
        }
    }

    /// Takes back the announcement of an entry that the cluster refused to store.
    pub async fn disown(&self, entry: &JournalEntry) {
        if let Some(host) = self.host_for(entry) {
            host_copy::remove(host, &entry.name).await.ok();
        }
        self.cluster.log.emit(Event::UndoDone { name: entry.name.clone() });
    }

    /// Removes an entry that is done, with one attempt.
    pub async fn retire(&self, entry: &JournalEntry) -> Result<()> {
        self.remove(&entry.name, self.host_for(entry)).await?;
        self.cluster.log.emit(Event::UndoDone { name: entry.name.clone() });
        Ok(())
    }

    /// Removes the entry of this name, whatever it holds.
    pub async fn discard(&self, name: &str) -> Result<()> {
        self.remove(name, self.cluster.access.host.as_ref()).await
    }

    async fn remove(&self, name: &str, host: Option<&Arc<LabHost>>) -> Result<()> {
        if let Some(host) = host {
            host_copy::mark_done(host, name).await?;
        }
        let _writing = self.writing.read().await;
        match self.cluster.api.once(Call::delete(secret_id(name).path(), None)).await {
            Err(error) if !error.is_not_found() => return Err(error.into()),
            _ => drop(self.stored.lock().remove(name)),
        }
        if let Some(host) = host {
            host_copy::remove(host, name).await.ok();
        }
        Ok(())
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.closed.cancel();
    }
}
