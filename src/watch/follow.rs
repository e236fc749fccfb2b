//! One list-then-watch whose history can be vouched for.
//!
//! kube's `watcher` hides reconnects and re-lists. Here a resume marks what it replays, and a re-list is a blind span.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use super::link::Beat;
use super::progress::Progress;
use super::storage::Storage;
use super::stream::{Ending, Stream, version_of};
use crate::api::{Api, ApiError, Call, Reduce, Resource, Target, as_cases_see_it, learn_from};
use crate::judge::{Change, Key, Moment, Sighted, Sighting, Status, Tick, WatchId, World};
use crate::model::Objects;
use crate::object::settings::remove;
use crate::object::{name, uid};
use crate::text::span;
use crate::timeline::{Event, Log, Verb};

/// The server ends each watch after this, so a connection that has died without a sound shows soon after.
const WATCH_SECONDS: u64 = 25;
const GRACE: Duration = Duration::from_secs(5);
/// How long a connection may bring nothing although the server has changes for it.
const SILENCE: Duration = Duration::from_secs(2);

/// Where a watch sends what it sees.
pub type Subscriber = mpsc::UnboundedSender<Sighted>;

#[derive(Default)]
struct Shared {
    objects: BTreeMap<Key, Arc<Value>>,
    subscribers: Vec<Subscriber>,
}

/// The objects of one type in one namespace, and each change to them.
pub struct Watch {
    /// Tells its sightings from those of others.
    pub id: WatchId,
    resource: Resource,
    path: String,
    /// Cuts each object down to what its readers need.
    reduce: Reduce<Value>,
    api: Api,
    log: Log,
    link: watch::Receiver<Beat>,
    storage: Arc<Storage>,
    shared: Mutex<Shared>,
    progress: watch::Sender<Progress>,
    suspected: Notify,
}

/// Also runs if the work that holds it is cancelled.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// What tells one watch from another. Secrets have one for each selection, which holds no values but those selected.
pub fn watch_key(target: &Target) -> String {
    let selection = if target.are_secrets() { target.objects.to_string() } else { String::new() };
    target.collection_path() + &selection
}

fn reducer_for(target: &Target) -> Reduce<Value> {
    let selection = target.are_secrets().then(|| target.objects.clone());
    Arc::new(move |object| {
        let mut object = as_cases_see_it(object);
        if selection.as_ref().is_some_and(|selection| !selection.selects(&object)) {
            remove(&mut object, "", &["data"]);
            remove(&mut object, "/metadata", &["annotations"]);
        }
        Some(object)
    })
}

impl Watch {
    /// Lists, and opens the watch. [`Self::follow`] must then be run with the stream.
    pub async fn start(
        id: WatchId,
        api: &Api,
        log: &Log,
        link: watch::Receiver<Beat>,
        storage: Arc<Storage>,
        target: &Target,
    ) -> Result<(Arc<Self>, Stream)> {
        let watch = Arc::new(Self {
            id,
            resource: target.resource.clone(),
            path: target.collection_path(),
            link,
            storage,
            reduce: reducer_for(target),
            api: api.impatient(),
            log: log.clone(),
            shared: Mutex::default(),
            progress: watch::Sender::default(),
            suspected: Notify::new(),
        });
        let stream = api
            .through_outage(|| watch.list_and_open(None))
            .await
            .with_context(|| format!("cannot watch {}", target.resource.name()))?;
        Ok((watch, stream))
    }

    /// The objects now. Every later change goes to `subscriber`.
    pub fn subscribe(&self, subscriber: Subscriber) -> World {
        let mut shared = self.shared.lock();
        shared.subscribers.push(subscriber);
        let mut world = World::default();
        world.list(shared.objects.values().cloned());
        world
    }

    /// Keeps the watch open, through outages, for as long as it is polled.
    pub async fn follow(self: Arc<Self>, mut stream: Stream) {
        let mut pause = Duration::ZERO;
        loop {
            let opened = Instant::now();
            let heard_end = tokio::select! {
                biased;
                ending = timeout(Duration::from_secs(WATCH_SECONDS) + GRACE, self.read(&mut stream)) => ending.ok(),
                () = self.suspected.notified() => None,
            };
            let mut ending = heard_end.unwrap_or_else(|| {
                self.api.forget_connections();
                self.progress.send_modify(Progress::distrust);
                Ending::Dropped
            });
            self.distrust_a_slow_server();
            // A server that shuts down ends its watches cleanly too, but early.
            if matches!(ending, Ending::Clean) && opened.elapsed() >= Duration::from_secs(WATCH_SECONDS - 1) {
                self.progress.send_modify(|progress| progress.received = progress.heard);
                if let Ok(Ok(next)) = timeout(Duration::from_secs(1), self.open(self.version())).await {
                    stream = next;
                    pause = Duration::ZERO;
                    continue;
                }
            }
            tracing::debug!("the watch on {} was interrupted", self.path);
            let now = self.log.now();
            self.progress.send_modify(|progress| progress.disconnect(now));
            if opened.elapsed() > Duration::from_secs(1) {
                pause = Duration::ZERO;
            }
            stream = loop {
                sleep(pause).await;
                pause = (pause * 2).clamp(Duration::from_millis(50), Duration::from_secs(1));
                let outcome = match &ending {
                    Ending::HistoryLost(why) => self.list_and_open(Some(why)).await,
                    _ => self.resume().await,
                };
                match outcome {
                    Ok(stream) => break stream,
                    Err(error) if error.code() == Some(410) => ending = Ending::HistoryLost(error.to_string()),
                    Err(_) => {}
                }
            };
        }
    }

    /// A server that does not answer a read, or whose watch does not follow one, may have been stale for long.
    fn distrust_a_slow_server(&self) {
        let now = self.log.now();
        let link = *self.link.borrow();
        if self.storage.is_suspect(now, link) || self.progress.borrow().is_lagging(now, link) {
            self.progress.send_modify(Progress::distrust);
        }
    }

    fn version(&self) -> u64 {
        self.progress.borrow().version
    }

    async fn open(&self, from: u64) -> Result<Stream, ApiError> {
        let mut stream = Stream::open(&self.api, &self.path, from, WATCH_SECONDS).await?;
        stream.lapses = self.link.borrow().lapses;
        Ok(stream)
    }

    async fn resume(&self) -> Result<Stream, ApiError> {
        let asked = self.log.now();
        let head = version_of(&self.api.once(Call::get(&self.path).query("limit", "1")).await?).unwrap_or_default();
        if head < self.version() {
            return Err(ApiError::Status {
                code: 410,
                message: "its storage has gone back in time".into(),
                names_an_object: false,
            });
        }
        let stream = self.open(self.version()).await?;
        self.progress.send_modify(|progress| progress.resume(head, asked));
        Ok(stream)
    }

    /// `blind` says why, if this is not the first list.
    async fn list_and_open(&self, blind: Option<&str>) -> Result<Stream, ApiError> {
        let asked = self.log.now();
        let (objects, version) = self.api.list(&self.resource, Call::get(&self.path), self.reduce.clone()).await?;
        let version = version.parse().map_err(|_| ApiError::Status {
            code: 501,
            message: "this type has no resourceVersion to watch from".into(),
            names_an_object: false,
        })?;
        let stream = self.open(version).await?;
        let gap =
            Moment { earliest: self.progress.borrow().heard, latest: self.log.now(), version: None, is_late: true };
        if let Some(why) = blind {
            self.note_blind_span(why);
            let sighting = Sighting::Blind { from: gap.earliest, to: gap.latest, why: why.to_owned() };
            self.shared.lock().publish(self.id, &sighting);
        }
        let mut earlier = self.shared.lock().objects.clone();
        for object in objects {
            match earlier.remove(&Key::of(&object)) {
                Some(known) if *known == object => {}
                Some(known) if uid(&known) == uid(&object) => self.record(Verb::Modified, object, gap),
                Some(known) => {
                    self.record(Verb::Deleted, Arc::unwrap_or_clone(known), gap);
                    self.record(Verb::Added, object, gap);
                }
                None if blind.is_some() => self.record(Verb::Added, object, gap),
                None => self.record(Verb::Listed, object, Moment::exactly(gap.latest)),
            }
        }
        for gone in earlier.into_values() {
            self.record(Verb::Deleted, Arc::unwrap_or_clone(gone), gap);
        }
        self.progress.send_modify(|progress| {
            let reads = std::mem::take(&mut progress.reads);
            *progress =
                Progress { version, connected: true, heard: asked, received: asked, reads, ..Progress::default() };
        });
        Ok(stream)
    }

    fn note_blind_span(&self, why: &str) {
        let from = self.progress.borrow().heard.as_secs_f64();
        self.log.emit(Event::Blind { resource: self.resource.name(), from, why: why.to_owned() });
    }

    /// Puts on the record that the watch is down, if it has been for longer than a reconnection takes.
    pub fn note_if_down(&self) {
        if !self.is_flowing() && self.log.now().saturating_sub(self.heard()) > GRACE {
            self.note_blind_span("the watch was still down at the end");
        }
    }

    async fn read(&self, stream: &mut Stream) -> Ending {
        let mut link = self.link.clone();
        let lapses = stream.lapses;
        loop {
            // A proof counts only once all that came before it has been read.
            let event = tokio::select! {
                biased;
                event = stream.next(&self.log) => event,
                Ok(()) = link.changed() => {
                    let beat = *link.borrow();
                    if beat.lapses != lapses {
                        return Ending::Dropped;
                    }
                    self.progress.send_modify(|progress| progress.hear(beat.flowing_at));
                    continue;
                }
            };
            let (verb, object) = match event {
                Ok(Some(event)) => event,
                Ok(None) => return Ending::Clean,
                Err(ending) => return ending,
            };
            let version = version_of(&object).unwrap_or_default();
            self.distrust_a_slow_server();
            let mut progress = self.progress.borrow().clone();
            let when = progress.receive(version, stream.arrived, *link.borrow());
            learn_from(&object);
            if let Some((verb, object)) = verb.zip((self.reduce)(object)) {
                self.record(verb, object, when);
            }
            // Only now, because a reader who sees the version takes the event to have been sent.
            let Progress { version, heard, received, .. } = progress;
            self.progress.send_modify(|now| (now.version, now.heard, now.received) = (version, heard, received));
        }
    }

    fn record(&self, verb: Verb, object: Value, when: Moment) {
        let key = Key::of(&object);
        self.log.emit(Event::Change {
            resource: self.resource.name(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            verb,
            uid: uid(&object).to_owned(),
            replayed: when.is_late,
            earliest: when.is_late.then_some(when.earliest.as_secs_f64()),
            status: Status::of(&object),
        });
        let object = (verb != Verb::Deleted).then(|| Arc::new(object));
        let mut shared = self.shared.lock();
        match &object {
            Some(object) => shared.objects.insert(key.clone(), object.clone()),
            None => shared.objects.remove(&key),
        };
        shared.publish(self.id, &Sighting::Change(Change { key, object, when }));
    }

    /// Everything up to this time has been delivered, as far as the link can prove it.
    pub fn heard(&self) -> Tick {
        self.progress.borrow().heard
    }

    /// Whether events arrive as they happen.
    pub fn is_flowing(&self) -> bool {
        let usual_wait = self.link.borrow().usual_wait();
        let now = self.log.now();
        let progress = self.progress.borrow();
        let may_be_replaying = progress.may_be_replaying() && now < progress.gap_ended + usual_wait;
        progress.connected && !may_be_replaying && now.saturating_sub(progress.heard) <= usual_wait
    }

    /// Whether it is flowing, and no proof of that is overdue.
    pub fn is_proved(&self) -> bool {
        self.is_flowing() && self.log.now().saturating_sub(self.heard()) <= self.link.borrow().overdue_at()
    }

    /// Whether the watch has just delivered the write that got `version`.
    pub fn is_fresh(&self, version: u64) -> bool {
        self.is_flowing() && self.version() >= version
    }

    /// Waits until the watch has delivered the present state of `targets`, with one read however many they are.
    /// Returns whether each is a named object that exists.
    pub async fn catch_up(&self, api: &Api, targets: &[Target]) -> Result<bool> {
        let read = match targets {
            [] => return Ok(true),
            [only] => only.clone(),
            [first, ..] => Target { objects: Objects::all(&first.objects.kind), ..first.clone() },
        };
        let mut outdated = World::select(&self.shared.lock().objects, &read.objects);
        let asked = self.log.now();
        let fresh = self.read_from_etcd(api, &read).await?;
        let _lagging = self.note_until_dropped();
        let (uids, names): (HashSet<_>, HashSet<_>) = fresh.iter().map(|object| (uid(object), name(object))).unzip();
        outdated.retain(|(_, object)| !uids.contains(uid(object)));
        let newest = fresh.iter().filter_map(version_of).max().unwrap_or_default();
        let is_replaced = |(key, old): &(Key, Arc<Value>)| {
            self.shared.lock().objects.get(key).is_none_or(|now| !Arc::ptr_eq(now, old))
        };
        self.await_progress(api, |version| version >= newest && outdated.iter().all(is_replaced)).await?;
        self.progress.send_modify(|progress| progress.heard = progress.heard.max(asked));
        Ok(targets.iter().all(|target| target.objects.name.as_deref().is_some_and(|name| names.contains(name))))
    }

    /// Which objects there are, and at which resourceVersion. A watch is served from a cache, and this is not.
    async fn read_from_etcd(&self, api: &Api, target: &Target) -> Result<Vec<Value>, ApiError> {
        let asked = self.log.now();
        self.storage.asked(asked);
        let timed =
            (self.note_until_dropped(), OnDrop(|| self.storage.answered(asked, self.log.now(), *self.link.borrow())));
        if target.objects.name.is_some() {
            return api.read(target).await;
        }
        // A whole list may be slow for its size alone.
        api.patiently(Call::get(&self.path).query("limit", "1").metadata_only()).await?;
        drop(timed);
        api.outlines(target).await
    }

    /// Lists a wait for the server in [`Progress::reads`].
    fn note_until_dropped(&self) -> impl Drop {
        let since = self.log.now();
        self.progress.send_modify(|progress| progress.reads.push(since));
        OnDrop(move || self.progress.send_modify(|progress| progress.end_read(since)))
    }

    /// Proves that every change to `targets` up to the call has been delivered.
    pub async fn confirm(&self, api: &Api, targets: &[Target]) -> Result<()> {
        // An object's resourceVersion vouches for its whole past. Others may have come and gone, which only a watch can tell.
        if self.catch_up(api, targets).await? {
            return Ok(());
        }
        let newest = api.through_outage(|| self.probe()).await?;
        self.await_progress(api, |version| version >= newest).await
    }

    /// A second, short watch. The main one is left alone, so that its timing stays exact.
    async fn probe(&self) -> Result<u64, ApiError> {
        let probe = Stream::newest_change(self.api.clone(), self.log.clone(), self.path.clone(), self.version());
        let outcome =
            self.api.runtime().spawn(probe).await.unwrap_or_else(|error| Err(ApiError::Unreachable(error.to_string())));
        outcome.map_err(|error| {
            self.suspected.notify_waiters();
            if error.code() == Some(410) { ApiError::Unreachable(error.to_string()) } else { error }
        })
    }

    async fn await_progress(&self, api: &Api, is_enough: impl Fn(u64) -> bool) -> Result<()> {
        let start = Instant::now();
        let mut progress = self.progress.subscribe();
        let mut moved = (self.version(), start);
        loop {
            let now = progress.borrow_and_update().clone();
            if now.connected && is_enough(now.version) {
                return Ok(());
            }
            if start.elapsed() > api.outage_wait.max(GRACE) {
                bail!("the watch on {} has been down for {}", self.resource.name(), span(start.elapsed()));
            }
            // The server has changes that this connection does not bring: it has died without a sound.
            if now.version != moved.0 || !now.connected {
                moved = (now.version, Instant::now());
            } else if moved.1.elapsed() >= SILENCE {
                self.suspected.notify_waiters();
                moved.1 = Instant::now();
            }
            timeout(SILENCE, progress.changed()).await.ok();
        }
    }
}

impl Shared {
    fn publish(&mut self, source: WatchId, sighting: &Sighting) {
        self.subscribers.retain(|subscriber| subscriber.send((source, sighting.clone())).is_ok());
    }
}
