//! Shares one watch for each type and namespace among all who need it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use anyhow::Result;
use tokio::sync::{Mutex, mpsc, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::follow::{Subscriber, Watch, watch_key};
use super::link::{self, Beat};
use super::storage::Storage;
use crate::api::{Api, Target};
use crate::judge::{Sighted, Sighting, WatchId, World};
use crate::timeline::Log;

/// A watch that runs for as long as some feed holds it.
struct Running {
    watch: Arc<Watch>,
    _following: DropGuard,
}

#[derive(Default)]
struct Watches {
    by_key: HashMap<String, Weak<Running>>,
    started: usize,
}

/// The watches of a cluster.
#[derive(Clone)]
pub struct WatchPool {
    api: Api,
    log: Log,
    link: watch::Sender<Beat>,
    storage: Arc<Storage>,
    watches: Arc<Mutex<Watches>>,
}

impl WatchPool {
    /// There is none yet.
    pub fn new(api: Api, log: Log) -> Self {
        Self { api, log, link: watch::Sender::default(), storage: Arc::default(), watches: Arc::default() }
    }

    /// Keeps proving that the link is flowing, until the guard is dropped. The timing of a verdict rests on it.
    pub fn prove_the_link(&self) -> DropGuard {
        let stop = CancellationToken::new();
        let proving = link::prove(self.api.clone(), self.log.clone(), self.link.clone());
        self.api.runtime().spawn(stop.clone().run_until_cancelled_owned(proving));
        stop.drop_guard()
    }

    /// Puts each watch that is down on the record.
    pub async fn note_what_is_down(&self) {
        for running in self.watches.lock().await.by_key.values().filter_map(Weak::upgrade) {
            running.watch.note_if_down();
        }
    }

    /// A reader that has no watch yet.
    pub fn feed(&self) -> Feed {
        let (subscriber, incoming) = mpsc::unbounded_channel();
        Feed { watch_pool: self.clone(), subscriber, incoming, sources: HashMap::new(), worlds: HashMap::new() }
    }

    async fn running(&self, target: &Target) -> Result<Arc<Running>> {
        let mut watches = self.watches.lock().await;
        if let Some(running) = watches.by_key.get(&watch_key(target)).and_then(Weak::upgrade) {
            return Ok(running);
        }
        watches.started += 1;
        let id = watches.started;
        let Self { api, log, link, storage, .. } = self.clone();
        let owned = target.clone();
        let starting = async move { Watch::start(id, &api, &log, link.subscribe(), storage, &owned).await };
        let (watch, stream) = self.api.runtime().spawn(starting).await??;
        let stop = CancellationToken::new();
        self.api.runtime().spawn(stop.clone().run_until_cancelled_owned(watch.clone().follow(stream)));
        let running = Arc::new(Running { watch, _following: stop.drop_guard() });
        watches.by_key.insert(watch_key(target), Arc::downgrade(&running));
        Ok(running)
    }
}

/// One reader's place in the record: what it has taken in so far, and what is still to come, in order.
pub struct Feed {
    watch_pool: WatchPool,
    subscriber: Subscriber,
    incoming: mpsc::UnboundedReceiver<Sighted>,
    sources: HashMap<String, Arc<Running>>,
    worlds: HashMap<WatchId, World>,
}

impl Feed {
    /// Adds the watch that covers `target`, unless the feed has it.
    pub async fn include(&mut self, target: &Target) -> Result<Arc<Watch>> {
        if let Some(watch) = self.watch(target) {
            return Ok(watch);
        }
        let running = self.watch_pool.running(target).await?;
        let watch = running.watch.clone();
        self.worlds.insert(watch.id, watch.subscribe(self.subscriber.clone()));
        self.sources.insert(watch_key(target), running);
        Ok(watch)
    }

    /// The watch that covers `target`, if the feed has it.
    pub fn watch(&self, target: &Target) -> Option<Arc<Watch>> {
        self.sources.get(&watch_key(target)).map(|running| running.watch.clone())
    }

    /// The objects of a watch, as far as the feed has been applied.
    pub fn world(&self, source: WatchId) -> Option<&World> {
        self.worlds.get(&source)
    }

    /// The next sighting. It counts towards [`Self::world`] only once it is passed to [`Self::apply`].
    pub async fn next(&mut self) -> Sighted {
        match self.incoming.recv().await {
            Some(sighted) => sighted,
            // The feed holds a sender itself, so the channel stays open.
            None => std::future::pending().await,
        }
    }

    /// The same, if there is one already.
    pub fn next_arrived(&mut self) -> Option<Sighted> {
        self.incoming.try_recv().ok()
    }

    /// Brings [`Self::world`] up to this sighting.
    pub fn apply(&mut self, source: WatchId, sighting: &Sighting) {
        if let (Some(world), Sighting::Change(change)) = (self.worlds.get_mut(&source), sighting) {
            world.apply(change);
        }
    }

    /// Waits for a sighting, and applies it and all others that have arrived.
    pub async fn advance(&mut self) {
        let mut next = Some(self.next().await);
        while let Some((source, sighting)) = next {
            self.apply(source, &sighting);
            next = self.next_arrived();
        }
    }

    /// The objects of `target`, as far as the feed has been applied.
    pub fn present(&self, target: &Target) -> Vec<Arc<serde_json::Value>> {
        let world = self.watch(target).and_then(|watch| self.world(watch.id));
        world.into_iter().flat_map(|world| world.snapshot(&target.objects).present).map(|(_, object)| object).collect()
    }
}
