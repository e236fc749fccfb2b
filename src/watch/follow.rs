//! One list-then-watch whose history can be vouched for.
//!
//! kube's `watcher` hides reconnects and re-lists. Here a resume marks what it replays, and a re-list is a blind span.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{sleep, timeout};

use super::stream::{Ending, Stream, version_of};
use crate::api::{Api, ApiError, Call, Reduce, Resource, Target, as_cases_see_it, learn_from};
use crate::judge::{Change, Key, Moment, SourceId, Status, Tick, World};
use crate::model::Objects;
use crate::object::settings::remove;
use crate::object::{name, uid};
use crate::text::span;
use crate::timeline::{Event, Log};

/// The server ends each watch after this, so a connection that has died without a sound shows soon after.
const WATCH_SECONDS: u64 = 25;
const GRACE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub enum Sighting {
    Change(Change),
    Blind { from: Tick, to: Tick, why: String },
}

impl Sighting {
    pub fn arrived(&self) -> Tick {
        match self {
            Self::Change(change) => change.when.latest,
            Self::Blind { to, .. } => *to,
        }
    }
}

pub type Subscriber = mpsc::UnboundedSender<(SourceId, Sighting)>;

#[derive(Clone, Copy, Default)]
struct Progress {
    version: u64,
    connected: bool,
    /// Everything up to this time is known to have been delivered.
    heard: Tick,
}

#[derive(Default)]
struct Shared {
    objects: BTreeMap<Key, Arc<Value>>,
    subscribers: Vec<Subscriber>,
}

pub struct Watch {
    pub id: SourceId,
    resource: Resource,
    path: String,
    /// Cuts each object down to what its readers need.
    reduce: Reduce<Value>,
    api: Api,
    log: Log,
    shared: Mutex<Shared>,
    progress: watch::Sender<Progress>,
    suspected: Notify,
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
    pub async fn start(id: SourceId, api: &Api, log: &Log, target: &Target) -> Result<(Arc<Self>, Stream)> {
        let (resource, path, progress) = (target.resource.clone(), target.collection_path(), watch::Sender::default());
        let watch = Arc::new(Self {
            id,
            resource,
            path,
            reduce: reducer_for(target),
            api: api.impatient(),
            log: log.clone(),
            shared: Mutex::default(),
            progress,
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
        World::new(shared.objects.clone())
    }

    pub async fn follow(self: Arc<Self>, mut stream: Stream) {
        let mut pause = Duration::ZERO;
        loop {
            let opened = Instant::now();
            let mut ending = tokio::select! {
                ending = timeout(Duration::from_secs(WATCH_SECONDS) + GRACE, self.read(&mut stream)) => ending.ok(),
                () = self.suspected.notified() => None,
            }
            .unwrap_or_else(|| {
                self.api.forget_connections();
                Ending::Dropped
            });
            // A server that shuts down ends its watches cleanly too, but early.
            if matches!(ending, Ending::Clean) && opened.elapsed() >= Duration::from_secs(WATCH_SECONDS - 1) {
                self.progress.send_modify(|progress| progress.heard = self.log.now());
                if let Ok(Ok(next)) = timeout(Duration::from_secs(1), self.open(self.version())).await {
                    (stream, pause) = (next, Duration::ZERO);
                    continue;
                }
            }
            tracing::debug!("the watch on {} was interrupted", self.path);
            self.progress.send_modify(|progress| progress.connected = false);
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

    fn version(&self) -> u64 {
        self.progress.borrow().version
    }

    async fn open(&self, from: u64) -> Result<Stream, ApiError> {
        Stream::open(&self.api, &self.path, from, WATCH_SECONDS).await
    }

    async fn resume(&self) -> Result<Stream, ApiError> {
        let head = version_of(&self.api.once(Call::get(&self.path).query("limit", "1")).await?).unwrap_or_default();
        if head < self.version() {
            return Err(ApiError::Status {
                code: 410,
                message: "its storage has gone back in time".into(),
                names_an_object: false,
            });
        }
        let mut stream = self.open(self.version()).await?;
        stream.replays_until = head;
        self.progress.send_modify(|progress| progress.connected = true);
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
        let when = Moment { earliest: self.progress.borrow().heard, latest: self.log.now() };
        if let Some(why) = blind {
            self.log.emit(Event::Blind {
                resource: self.resource.name(),
                from: when.earliest.as_secs_f64(),
                why: why.to_owned(),
            });
            self.shared
                .lock()
                .publish(self.id, &Sighting::Blind { from: when.earliest, to: when.latest, why: why.to_owned() });
        }
        let mut earlier = self.shared.lock().objects.clone();
        for object in objects {
            match earlier.remove(&Key::of(&object)) {
                Some(known) if *known == object => {}
                Some(known) if uid(&known) == uid(&object) => self.record("modified", object, when),
                Some(known) => [("deleted", (*known).clone()), ("added", object)]
                    .into_iter()
                    .for_each(|(verb, object)| self.record(verb, object, when)),
                None if blind.is_some() => self.record("added", object, when),
                None => self.record("listed", object, Moment::exactly(when.latest)),
            }
        }
        earlier.into_values().for_each(|gone| self.record("deleted", (*gone).clone(), when));
        self.progress.send_replace(Progress { version, connected: true, heard: asked });
        Ok(stream)
    }

    async fn read(&self, stream: &mut Stream) -> Ending {
        loop {
            let (verb, object) = match stream.next(&self.log).await {
                Ok(Some(event)) => event,
                Ok(None) => return Ending::Clean,
                Err(ending) => return ending,
            };
            let version = version_of(&object).unwrap_or_default();
            let heard = if version <= stream.replays_until { self.progress.borrow().heard } else { stream.arrived };
            learn_from(&object);
            if let Some(object) = (self.reduce)(object).filter(|_| verb != "bookmark") {
                self.record(&verb, object, Moment { earliest: heard, latest: stream.arrived });
            }
            self.progress
                .send_modify(|progress| (progress.version, progress.heard) = (progress.version.max(version), heard));
        }
    }

    fn record(&self, verb: &str, object: Value, when: Moment) {
        let key = Key::of(&object);
        let (resource, uid, status) = (self.resource.name(), uid(&object).to_owned(), Status::of(&object));
        let Key { name, namespace } = key.clone();
        self.log.emit(Event::Change {
            resource,
            namespace,
            name,
            verb: verb.to_owned(),
            uid,
            replayed: when.is_replayed(),
            status,
        });
        let object = (verb != "deleted").then(|| Arc::new(object));
        let mut shared = self.shared.lock();
        match &object {
            Some(object) => shared.objects.insert(key.clone(), object.clone()),
            None => shared.objects.remove(&key),
        };
        shared.publish(self.id, &Sighting::Change(Change { key, object, when }));
    }

    /// Whether the watch has just delivered the write that got `version`.
    pub fn is_fresh(&self, version: u64) -> bool {
        let progress = *self.progress.borrow();
        progress.connected
            && progress.version >= version
            && self.log.now().saturating_sub(progress.heard) < Duration::from_secs(1)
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
        let fresh = api.read(&read).await?;
        let (uids, names): (HashSet<_>, HashSet<_>) = fresh.iter().map(|object| (uid(object), name(object))).unzip();
        outdated.retain(|(_, object)| !uids.contains(uid(object)));
        let newest = fresh.iter().filter_map(version_of).max().unwrap_or_default();
        let is_replaced = |(key, old): &(Key, Arc<Value>)| {
            self.shared.lock().objects.get(key).is_none_or(|now| !Arc::ptr_eq(now, old))
        };
        self.await_progress(api, |version| version >= newest && outdated.iter().all(is_replaced)).await?;
        Ok(targets.iter().all(|target| target.objects.name.as_deref().is_some_and(|name| names.contains(name))))
    }

    /// Proves that every change to `targets` up to the call has been delivered.
    pub async fn confirm(&self, api: &Api, targets: &[Target]) -> Result<()> {
        // An object's resourceVersion vouches for its whole past. Others may have come and gone, which only a watch can tell.
        if targets.iter().all(|target| target.objects.name.is_some()) && self.catch_up(api, targets).await? {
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
        let (start, mut progress) = (Instant::now(), self.progress.subscribe());
        loop {
            let now = *progress.borrow_and_update();
            if now.connected && is_enough(now.version) {
                return Ok(());
            }
            if start.elapsed() > api.outage_wait.max(GRACE) {
                bail!("the watch on {} has been down for {}", self.resource.name(), span(start.elapsed()));
            }
            // The server has changes that this connection does not bring: it has died without a sound.
            if timeout(Duration::from_secs(2), progress.changed()).await.is_err() {
                self.suspected.notify_waiters();
            }
        }
    }
}

impl Shared {
    fn publish(&mut self, source: SourceId, sighting: &Sighting) {
        self.subscribers.retain(|subscriber| subscriber.send((source, sighting.clone())).is_ok());
    }
}
