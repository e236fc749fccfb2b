//! A lab as a source. Everything that it hands to the case goes on the record.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use futures::future::{LocalBoxFuture, try_join_all};
use serde_json::Value;

use super::source::{Answer, Halt, Request, Sink, Source, Work};
use crate::api::Target;
use crate::cluster::Cluster;
use crate::judge::{Change, Sighted, Sighting, Tick, WatchId};
use crate::model::{Expectation, Objects};
use crate::redact::outline;
use crate::surroundings::SecretReader;
use crate::text::suggestion;
use crate::timeline::{Event, Exchange, Observation, Reply, Topic};
use crate::watch::{Feed, Watch};

/// A watch, and what the case wants of it.
struct Subscription {
    watch: Arc<Watch>,
    /// Each selection, and when it was added.
    selections: Vec<(Target, Tick)>,
}

/// The watches and the API of a cluster, for one case.
pub struct Live {
    cluster: Arc<Cluster>,
    /// The case whose record it keeps, if any, and what knows where the Secrets have been read.
    case: Option<(String, Arc<SecretReader>)>,
    feed: Feed,
    subscriptions: HashMap<WatchId, Subscription>,
    /// Sightings that were held up on their way, and have yet to be put in order.
    burst: Vec<Sighted>,
    ready: VecDeque<Sighted>,
}

impl Live {
    /// Without a `case`, nothing is recorded.
    pub fn new(cluster: &Arc<Cluster>, case: Option<(String, Arc<SecretReader>)>) -> Self {
        Self {
            cluster: cluster.clone(),
            case,
            feed: cluster.watch_pool.feed(),
            subscriptions: HashMap::new(),
            burst: Vec::new(),
            ready: VecDeque::new(),
        }
    }

    fn record(&self, what: impl FnOnce() -> Observation) {
        let Some((case, secrets)) = &self.case else { return };
        let mut what = what();
        for object in what.objects_mut() {
            if object["metadata"]["namespace"].as_str().is_some_and(|namespace| !secrets.has_read(namespace)) {
                *object = Arc::new(outline(object));
            }
        }
        self.cluster.log.emit(Event::Observed { case: case.clone(), what });
    }

    /// Takes a sighting off the feed. It goes on if it is of an object that is selected, or was.
    fn admit(&mut self, (watch, sighting): Sighted) {
        let selections = self.subscriptions.get(&watch).map(|one| one.selections.as_slice()).unwrap_or_default();
        let is_selected = |object: &Arc<Value>| selections.iter().any(|(target, _)| target.objects.selects(object));
        let is_wanted = match &sighting {
            Sighting::Change(Change { key, object, .. }) => {
                object.iter().chain(self.feed.world(watch).and_then(|world| world.last_state(key))).any(is_selected)
            }
            Sighting::Listed(_) | Sighting::Blind { .. } => true,
        };
        self.feed.apply(watch, &sighting);
        if !is_wanted {
            return;
        }
        if self.subscriptions.len() > 1 && (sighting.when().is_late || !self.burst.is_empty()) {
            self.burst.push((watch, sighting));
        } else {
            self.ready.push_back((watch, sighting));
        }
    }

    fn admit_arrived(&mut self) {
        while let Some(sighted) = self.feed.next_arrived() {
            self.admit(sighted);
        }
    }

    /// After a stall each watch catches up in its own time. Their resourceVersions give the true order.
    async fn order_the_burst(&mut self) {
        let groups = self.subscriptions.values().map(|Subscription { watch, selections }| {
            let targets: Vec<_> = selections.iter().map(|(target, _)| target.clone()).collect();
            let api = &self.cluster.api;
            async move { watch.catch_up(api, &targets).await }
        });
        // If the lab is away again, the next proof says so.
        try_join_all(groups).await.ok();
        self.admit_arrived();
        self.release_the_burst();
    }

    fn release_the_burst(&mut self) {
        let arrived = self.cluster.log.now();
        // What a new list brings has no place among the writes, and all of it comes after the blind spans.
        if self.burst.iter().all(|(_, sighting)| sighting.when().version.is_some()) {
            self.burst.sort_by_key(|(_, sighting)| sighting.when().version);
        } else {
            self.burst.sort_by_key(|(_, sighting)| !matches!(sighting, Sighting::Blind { .. }));
        }
        let mut latest = arrived;
        for (_, sighting) in self.burst.iter_mut().rev() {
            if let Sighting::Change(change) = sighting {
                latest = latest.min(change.when.latest).max(change.when.earliest);
                change.when.latest = latest;
            }
        }
        self.ready.extend(self.burst.drain(..));
    }

    /// Hands on the next sighting that is ready, and records it.
    fn deliver(&mut self) -> Option<Sighted> {
        let (watch, sighting) = self.ready.pop_front()?;
        self.record(|| match sighting.clone() {
            Sighting::Listed(objects) => Observation::Listed { watch, objects },
            Sighting::Change(Change { key, object, when }) => {
                Observation::Changed { watch, key, when, object, patch: None }
            }
            Sighting::Blind { why, .. } => Observation::Blind { watch, when: sighting.when(), why },
        });
        Some((watch, sighting))
    }

    /// It loses nothing if it is cancelled.
    async fn pull(&mut self) -> Sighted {
        loop {
            if let Some(sighted) = self.deliver() {
                return sighted;
            }
            if self.burst.is_empty() {
                let sighted = self.feed.next().await;
                self.admit(sighted);
            } else {
                self.order_the_burst().await;
            }
        }
    }

    /// Hands on all that has arrived, and then the answer. `proved` is a time that a read has vouched for.
    fn answer(
        &mut self,
        (topic, about): (Topic, String),
        reply: Reply,
        proved: Option<Tick>,
        sink: Sink<'_>,
    ) -> Answer {
        let of_link = self.subscriptions.values().map(|one| one.watch.heard()).min();
        self.admit_arrived();
        self.release_the_burst();
        while let Some(sighted) = self.deliver() {
            sink(sighted);
        }
        let at = self.cluster.log.now();
        let heard = proved.or(of_link).unwrap_or(at);
        self.record(|| {
            Observation::Answered(Box::new(Exchange { topic, about, reply: reply.clone(), answered: at, heard }))
        });
        Answer { reply, at, heard }
    }

    async fn watch(&mut self, objects: &Objects) -> Result<Reply> {
        let target = self.cluster.target(objects).await?;
        let watch = self.feed.include(&target).await?;
        let names = self.cluster.discovery.names_of(&target.resource);
        let subscription = Subscription { watch: watch.clone(), selections: Vec::new() };
        let selections = &self.subscriptions.entry(watch.id).or_insert(subscription).selections;
        if let Some((_, since)) = selections.iter().find(|(selected, _)| selected.objects.covers(objects)) {
            return Ok(Reply::Watching { watch: watch.id, since: *since, names });
        }
        // Another case may have begun the watch, on a link that has stalled since.
        if !watch.is_flowing() {
            watch.catch_up(&self.cluster.api, std::slice::from_ref(&target)).await?;
        }
        self.admit_arrived();
        self.release_the_burst();
        let since = self.cluster.log.now();
        let mut listed = self.feed.present(&target);
        if let Some(Subscription { selections, .. }) = self.subscriptions.get_mut(&watch.id) {
            listed.retain(|object| !selections.iter().any(|(selected, _)| selected.objects.selects(object)));
            selections.push((target, since));
        }
        self.ready.push_back((watch.id, Sighting::Listed(listed)));
        Ok(Reply::Watching { watch: watch.id, since, names })
    }

    /// Those of `objects` that are watched, by their watch.
    fn by_watch(&self, objects: &[Objects]) -> Vec<(Arc<Watch>, Vec<Target>)> {
        let mut groups = BTreeMap::new();
        for target in objects.iter().filter_map(|objects| self.cluster.known_target(objects).ok()?) {
            let Some(watch) = self.feed.watch(&target) else { continue };
            let (_, targets) = groups.entry(watch.id).or_insert((watch, Vec::<Target>::new()));
            // Only whether there is more than one matters, so a repeat is looked for just there.
            if targets.first().is_none_or(|first| first.objects != target.objects) {
                targets.push(target);
            }
        }
        groups.into_values().collect()
    }

    async fn catch_up(&self, objects: &[Objects], last_write: Option<u64>) -> Result<Reply> {
        let mut behind = self.by_watch(objects);
        behind.retain(|(watch, _)| !last_write.is_some_and(|version| watch.is_fresh(version)));
        try_join_all(behind.iter().map(|(watch, targets)| watch.catch_up(&self.cluster.api, targets))).await?;
        Ok(Reply::Done)
    }

    async fn vouch(&mut self, objects: &[Objects]) -> Result<Reply> {
        let groups = self.by_watch(objects);
        try_join_all(groups.iter().map(|(watch, targets)| watch.confirm(&self.cluster.api, targets)))
            .await
            .map_err(|error| anyhow!("the watch was not known to be alive at the window's end: {error:#}"))?;
        self.admit_arrived();
        // The next step may look at another watch, and must know if that one is behind.
        if !self.burst.is_empty() || self.subscriptions.values().any(|one| !one.watch.is_proved()) {
            self.order_the_burst().await;
        }
        Ok(Reply::Done)
    }

    async fn missing_namespace(&self, objects: &Objects) -> Result<Reply> {
        let Some(namespace) = self.cluster.target(objects).await?.namespace else { return Ok(Reply::Done) };
        match self.cluster.api.get(&format!("/api/v1/namespaces/{namespace}")).await {
            Ok(None) => Ok(Reply::Remark(namespace)),
            // This user may list its objects, which a misspelt namespace would rarely allow.
            Err(error) if error.code() == Some(403) => Ok(Reply::Done),
            found => Ok(found.map(|_| Reply::Done)?),
        }
    }

    fn hint(&self, objects: &Objects) -> Option<String> {
        let watch = self.feed.watch(&self.cluster.known_target(objects).ok()??)?;
        Some(suggestion(objects.name.as_deref()?, self.feed.world(watch.id)?.names()))
    }

    async fn reply_to(&mut self, request: Request<'_>) -> Result<Reply> {
        let cluster = self.cluster.clone();
        let found = |objects: Vec<Value>| Reply::Objects(objects.into_iter().map(Arc::new).collect());
        match request {
            Request::Facts => Ok(Reply::Facts(cluster.facts()?)),
            Request::Watch(objects) => self.watch(objects).await,
            Request::Field(objects, path) => {
                let resource = cluster.target(objects).await?.resource;
                Ok(cluster.open_api.field(&cluster.api, &resource, path).await?.map_or(Reply::Done, Reply::Declared))
            }
            Request::Read(objects) => Ok(found(cluster.api.read(&cluster.target(objects).await?).await?)),
            Request::Find(objects) => cluster.read(objects).await.map(found),
            Request::Namespace(objects) => self.missing_namespace(objects).await,
            Request::Hint(objects) => Ok(Reply::Remark(self.hint(objects).unwrap_or_default())),
            Request::CatchUp(objects) => self.catch_up(objects, None).await,
            Request::Approach { objects, last_write, .. } => self.catch_up(objects, last_write).await,
            Request::Vouch { objects, .. } => self.vouch(objects).await,
            Request::End => Ok(Reply::Done),
        }
    }
}

impl Source for Live {
    fn ask<'a>(&'a mut self, request: Request<'a>, sink: Sink<'a>) -> LocalBoxFuture<'a, Result<Answer, Halt>> {
        Box::pin(async move {
            let asked = self.cluster.log.now();
            let proved = match request {
                Request::Vouch { until, .. } => Some(asked.max(until)),
                _ => None,
            };
            let reply = self.reply_to(request).await.unwrap_or_else(|error| Reply::Trouble(format!("{error:#}")));
            Ok(self.answer(request.question(), reply, proved, sink))
        })
    }

    fn witness<'a>(
        &'a mut self,
        topic: Topic,
        mut work: Work<'a>,
        sink: Sink<'a>,
    ) -> LocalBoxFuture<'a, Result<Answer, Halt>> {
        Box::pin(async move {
            let reply = loop {
                tokio::select! {
                    biased;
                    reply = &mut work => break reply,
                    sighted = self.pull() => sink(sighted),
                }
            };
            Ok(self.answer((topic, String::new()), reply, None, sink))
        })
    }

    fn next(&mut self, until: Option<Tick>) -> LocalBoxFuture<'_, Option<Sighted>> {
        Box::pin(async move {
            match until {
                // A little after it, since the clock drops a part of a microsecond.
                Some(until) => {
                    let alarm = self.cluster.log.instant(until + Tick::from_micros(1));
                    tokio::time::timeout_at(alarm, self.pull()).await.ok()
                }
                None => Some(self.pull().await),
            }
        })
    }

    fn halted(&mut self, why: &str) {
        self.record(|| Observation::Halted { why: why.to_owned() });
    }

    fn withheld(&self, _: &Expectation) -> Option<String> {
        None
    }
}
