//! The record of a case as a source.
//!
//! Its actions cut the record into stretches. Within one, a case may ask in another order than it did, or for less.
//! Only the same action leads into the next.

use std::collections::HashMap;
use std::future::ready;
use std::sync::Arc;

use futures::future::LocalBoxFuture;
use serde_json::Value;

use super::source::{Answer, Halt, Request, Sink, Source, Work};
use crate::judge::{Change, Condition, Sighted, Sighting, Status, Tick, WatchId, World};
use crate::model::{Clause, Expectation, Facts, JsonPath, Matcher, Objects, State};
use crate::redact::{HIDDEN, is_an_outline, is_withheld, presentable};
use crate::text::span;
use crate::timeline::{Exchange, Observation, Packer, Reply, Topic};

/// The observations of one attempt at a case.
#[derive(Default)]
pub struct Record {
    observations: Vec<Observation>,
    packer: Packer,
}

impl Record {
    /// Takes the next one, as it is stored.
    pub fn push(&mut self, mut observation: Observation) {
        self.packer.unpack(&mut observation);
        self.observations.push(observation);
    }

    /// Whether the case never got to look at the lab.
    pub fn is_empty(&self) -> bool {
        self.observations.is_empty()
    }
}

/// A place in a record.
pub struct Replay {
    observations: Vec<Observation>,
    /// The index of the next one to be read.
    position: usize,
    /// The index of the first one of the present stretch.
    stretch: usize,
    /// Where each question is answered, in order.
    answers: HashMap<(Topic, String), Vec<usize>>,
    /// Those of the objects that have a value withheld.
    partial: Vec<Arc<Value>>,
    /// What the cluster said about itself as the run began.
    facts: Facts,
    worlds: HashMap<WatchId, World>,
    now: Tick,
}

fn lacks(what: impl std::fmt::Display) -> Reply {
    Reply::Trouble(format!("the record lacks {what}"))
}

fn as_sighting(observation: &Observation) -> Option<Sighted> {
    match observation.clone() {
        Observation::Listed { watch, objects } => Some((watch, Sighting::Listed(objects))),
        Observation::Changed { watch, key, when, object, .. } => {
            Some((watch, Sighting::Change(Change { key, object, when })))
        }
        Observation::Blind { watch, when, why } => {
            Some((watch, Sighting::Blind { from: when.earliest, to: when.latest, why }))
        }
        Observation::Answered(_) | Observation::Halted { .. } | Observation::Unknown => None,
    }
}

/// Whether `stored` could be `text` with its secrets hidden.
fn may_hide(stored: &str, text: &str) -> bool {
    let pieces: Vec<_> = stored.split(HIDDEN).map(regex::escape).collect();
    regex::Regex::new(&format!("(?s)^{}$", pieces.join(".+"))).is_ok_and(|pattern| pattern.is_match(text))
}

/// Whether the lab was changed from here on, or the case had ended.
fn ends_a_stretch(observation: &Observation) -> bool {
    match observation {
        Observation::Answered(exchange) => {
            matches!(exchange.topic, Topic::Approach | Topic::Act | Topic::Attest | Topic::Recover)
        }
        other => matches!(other, Observation::Halted { .. }),
    }
}

impl Replay {
    /// Begins at the start of `record`.
    pub fn new(Record { mut observations, .. }: Record, facts: Facts) -> Self {
        let mut answers = HashMap::<_, Vec<_>>::new();
        let mut partial = Vec::new();
        for (index, observation) in observations.iter_mut().enumerate() {
            partial.extend(observation.objects_mut().iter().filter(|object| is_withheld(object)).cloned());
            if let Observation::Answered(exchange) = observation {
                answers.entry((exchange.topic, exchange.about.clone())).or_default().push(index);
            }
        }
        Self { observations, position: 0, stretch: 0, answers, partial, facts, worlds: HashMap::new(), now: Tick::ZERO }
    }

    fn exchange(&self, index: usize) -> Option<&Exchange> {
        match self.observations.get(index)? {
            Observation::Answered(exchange) => Some(exchange),
            _ => None,
        }
    }

    /// The index of the observation that ends the present stretch.
    fn horizon(&self) -> usize {
        let ahead = self.observations.get(self.position..).unwrap_or_default();
        self.position + ahead.iter().position(ends_a_stretch).unwrap_or(ahead.len())
    }

    /// Reads the next observation.
    fn step(&mut self) -> Option<Sighted> {
        let observation = self.observations.get(self.position)?;
        self.position += 1;
        if ends_a_stretch(observation) {
            self.stretch = self.position;
        }
        if let Observation::Answered(exchange) = observation {
            self.now = self.now.max(exchange.answered);
        }
        let (watch, sighting) = as_sighting(observation)?;
        self.now = self.now.max(sighting.when().latest);
        let world = self.worlds.entry(watch).or_default();
        match &sighting {
            Sighting::Listed(objects) => world.list(objects.iter().cloned()),
            Sighting::Change(change) => world.apply(change),
            Sighting::Blind { .. } => {}
        }
        Some((watch, sighting))
    }

    /// Hands on the sightings before `index`.
    fn read_up_to(&mut self, index: usize, sink: Sink<'_>) {
        while self.position < index.min(self.observations.len()) {
            if let Some(sighted) = self.step() {
                sink(sighted);
            }
        }
    }

    /// The answer at `index`, after all that comes before it.
    fn take(&mut self, index: usize, sink: Sink<'_>) -> Answer {
        self.read_up_to(index + 1, sink);
        match self.exchange(index) {
            Some(exchange) => Answer { reply: exchange.reply.clone(), at: self.now, heard: exchange.heard },
            None => self.here(Reply::Done),
        }
    }

    fn here(&self, reply: Reply) -> Answer {
        Answer { reply, at: self.now, heard: Tick::ZERO }
    }

    /// The case has come to the end of the stretch, without `what`. If it was halted there, so it is now.
    fn run_out(&mut self, what: &str, sink: Sink<'_>) -> Result<Answer, Halt> {
        let horizon = self.horizon();
        self.read_up_to(horizon, sink);
        if let Some(Observation::Halted { why }) = self.observations.get(horizon) {
            let halt = Halt(why.clone());
            self.step();
            return Err(halt);
        }
        Ok(self.here(lacks(what)))
    }

    fn indexes(&self, request: Request<'_>) -> &[usize] {
        let (topic, about) = request.question();
        self.answers.get(&(topic, presentable(&about))).map(Vec::as_slice).unwrap_or_default()
    }

    /// The next answer to `request` in this stretch.
    fn ahead(&self, request: Request<'_>) -> Option<usize> {
        let indexes = self.indexes(request);
        let next = *indexes.get(indexes.partition_point(|index| *index < self.position))?;
        (next <= self.horizon()).then_some(next)
    }

    /// The latest answer to `request` before here, or else the first, for what does not change with time.
    fn at_any_time(&self, request: Request<'_>) -> Option<Reply> {
        let indexes = self.indexes(request);
        let index = indexes.iter().rfind(|index| **index < self.position).or(indexes.first())?;
        Some(self.exchange(*index)?.reply.clone())
    }

    /// Where a watch began that has all of `objects`, by the end of this stretch.
    fn covering_watch(&self, objects: &Objects) -> Option<(usize, WatchId)> {
        let wanted: Objects = objects.to_string().parse().ok()?;
        (0..self.horizon()).find_map(|index| {
            let Exchange { reply: Reply::Watching { watch, names, .. }, about, .. } = self.exchange(index)? else {
                return None;
            };
            let watched: Objects = about.parse().ok()?;
            let kind = wanted.kind.to_lowercase();
            let is_alike =
                (watched.kind.to_lowercase() == kind || names.contains(&kind)) && watched.scope == wanted.scope;
            (is_alike && watched.covers(&wanted)).then_some((index, *watch))
        })
    }

    /// Each state that the watch has shown `objects` in.
    fn states_of<'a>(&'a self, objects: &'a Objects) -> impl Iterator<Item = &'a Arc<Value>> {
        let own = self.covering_watch(objects).map(|(_, watch)| watch);
        let states = self.observations.iter().flat_map(move |observation| match observation {
            Observation::Listed { watch, objects } if Some(*watch) == own => objects.as_slice(),
            Observation::Changed { watch, object, .. } if Some(*watch) == own => object.as_slice(),
            _ => &[],
        });
        states.filter(|object| objects.selects(object))
    }

    /// A read that was not made here: the last one of the stretch, or else what the watch shows.
    fn read(&mut self, objects: &Objects, sink: Sink<'_>) -> Reply {
        if let Some((index, watch)) = self.covering_watch(objects) {
            self.read_up_to(index + 1, sink);
            let present = self.worlds.entry(watch).or_default().snapshot(objects).present;
            return Reply::Objects(present.into_iter().map(|(_, object)| object).collect());
        }
        let earlier =
            self.indexes(Request::Read(objects)).iter().rfind(|index| (self.stretch..self.position).contains(index));
        earlier
            .and_then(|index| self.exchange(*index))
            .map_or_else(|| lacks(objects), |exchange| exchange.reply.clone())
    }

    /// Without its schema a field can still be judged, if no object was ever without it.
    fn field(&self, objects: &Objects, path: &JsonPath) -> Reply {
        if self.states_of(objects).all(|object| path.find(object).len() == path.slots(object).len()) {
            return Reply::Done;
        }
        lacks(format!("what the schema of {objects} says about {path}, which was not always set"))
    }

    fn vouch(&mut self, until: Tick, sink: Sink<'_>) -> Result<Answer, Halt> {
        let horizon = self.horizon();
        let proves = |index: &usize| self.exchange(*index).is_some_and(|exchange| exchange.heard >= until);
        let is_a_vouch = |index: &usize| self.exchange(*index).is_some_and(|exchange| exchange.topic == Topic::Vouch);
        if let Some(index) = (self.stretch..horizon).filter(is_a_vouch).find(proves) {
            return Ok(self.take(index, sink));
        }
        // The case did not wait here, but the link was proved all the same.
        let is_an_action = self.exchange(horizon).is_some_and(|exchange| exchange.topic == Topic::Approach);
        if let Some(index) = (self.stretch..horizon + usize::from(is_an_action)).find(proves) {
            self.read_up_to(index, sink);
            return Ok(Answer { heard: until, ..self.here(Reply::Done) });
        }
        let last = (self.stretch.saturating_sub(1)..=horizon).filter_map(|index| self.exchange(index));
        let heard = last.filter(|one| one.topic != Topic::Recover).map(|one| one.heard).max().unwrap_or_default();
        let next = if is_an_action { "the next action began" } else { "the case ended" };
        self.run_out(&format!("the last {} of this window: {next}", span(until.saturating_sub(heard))), sink)
    }

    fn reply_to(&mut self, request: Request<'_>, sink: Sink<'_>) -> Result<Answer, Halt> {
        if let Request::Vouch { until, .. } = request {
            // An unchanged case gets the very proof that it got, and so all that had come in by then.
            let proves = |index: &usize| self.exchange(*index).is_some_and(|exchange| exchange.heard >= until);
            return match self.ahead(request).filter(proves) {
                Some(index) => Ok(self.take(index, sink)),
                None => self.vouch(until, sink),
            };
        }
        if let Some(index) = self.ahead(request) {
            return Ok(self.take(index, sink));
        }
        let reply = match request {
            Request::Watch(objects) => match self.covering_watch(objects) {
                Some((index, _)) => return Ok(self.take(index, sink)),
                None => self
                    .at_any_time(request)
                    .filter(|reply| matches!(reply, Reply::Trouble(_)))
                    .unwrap_or_else(|| lacks(objects)),
            },
            Request::Approach { action, .. } => {
                let horizon = self.horizon();
                let is_it =
                    |next: &Exchange| next.topic == Topic::Approach && may_hide(&next.about, &presentable(action));
                if self.exchange(horizon).is_some_and(is_it) {
                    return Ok(self.take(horizon, sink));
                }
                return self.run_out(&format!("this action here: {action}"), sink);
            }
            Request::Read(objects) | Request::Find(objects) => self.read(objects, sink),
            Request::Facts => self.at_any_time(request).unwrap_or_else(|| Reply::Facts(self.facts.clone())),
            Request::Field(objects, path) => self.at_any_time(request).unwrap_or_else(|| self.field(objects, path)),
            Request::Namespace(objects) => {
                self.at_any_time(request).unwrap_or_else(|| lacks(format!("whether the namespace of {objects} exists")))
            }
            Request::Hint(_) | Request::CatchUp(_) | Request::Vouch { .. } | Request::End => Reply::Done,
        };
        let is_halted = matches!(self.observations.get(self.horizon()), Some(Observation::Halted { .. }));
        if is_halted && matches!(reply, Reply::Trouble(_)) {
            return self.run_out("", sink);
        }
        Ok(self.here(reply))
    }

    fn outcome_of(&mut self, topic: Topic, sink: Sink<'_>) -> Result<Answer, Halt> {
        let indexes = self.answers.get(&(topic, String::new())).map(Vec::as_slice).unwrap_or_default();
        let next = indexes.get(indexes.partition_point(|index| *index < self.position)).copied();
        match (topic, next) {
            (Topic::Act, Some(index)) if index == self.horizon() => Ok(self.take(index, sink)),
            (Topic::Act, _) => self.run_out("the end of this action", sink),
            // An edited case may have ended before the actions that come between.
            (_, Some(index)) => Ok(self.take(index, sink)),
            (_, None) => Ok(self.here(Reply::Done)),
        }
    }

    /// The first part of `state` whose value the record does not hold.
    fn withheld_of(&self, objects: &Objects, state: &State) -> Option<String> {
        let hides = |text: &str| is_withheld(&text.into());
        let needs = |clause: &Clause, object: &Value| match clause {
            Clause::Field { path, .. } if is_an_outline(object) => Some(path.to_string()),
            Clause::Field { matcher: Matcher::Present(_), .. } => None,
            Clause::Code(predicate) => Some(format!("what `{}` may look at,", predicate.name)),
            Clause::Field { path, .. } => path.find(object).into_iter().any(is_withheld).then(|| path.to_string()),
            Clause::HasCondition { name, .. } | Clause::Condition { name, .. } => {
                let mut all = Status::of(object).conditions.into_iter();
                let is_unreadable = all.any(|one| hides(&one.name) || hides(&one.status));
                let is_needed = match (clause, Condition::find(object, name)) {
                    (Clause::Condition { test, .. }, Some(Condition { reason, message, .. })) => {
                        (test.reason.is_some() && hides(&reason)) || (test.message.is_some() && hides(&message))
                    }
                    _ => false,
                };
                (is_unreadable || is_needed).then(|| name.clone())
            }
        };
        let mut selected = self.partial.iter().filter(|object| objects.selects(object));
        let what = selected.find_map(|object| state.clauses().iter().find_map(|clause| needs(clause, object)))?;
        Some(format!("the record lacks {what} of {objects}: it leaves out secrets, files and long values"))
    }
}

impl Source for Replay {
    fn ask<'a>(&'a mut self, request: Request<'a>, sink: Sink<'a>) -> LocalBoxFuture<'a, Result<Answer, Halt>> {
        Box::pin(ready(self.reply_to(request, sink)))
    }

    fn witness<'a>(
        &'a mut self,
        topic: Topic,
        _: Work<'a>,
        sink: Sink<'a>,
    ) -> LocalBoxFuture<'a, Result<Answer, Halt>> {
        Box::pin(ready(self.outcome_of(topic, sink)))
    }

    fn next(&mut self, until: Option<Tick>) -> LocalBoxFuture<'_, Option<Sighted>> {
        let mut ahead =
            self.observations.iter().enumerate().skip(self.position).take_while(|(_, one)| !ends_a_stretch(one));
        // Answers in between are for whoever asks, so they are passed only on the way to a sighting that is wanted.
        let next = ahead.find_map(|(index, observation)| Some((index, as_sighting(observation)?.1.when())));
        let mut sighted = None;
        if let Some((index, _)) = next.filter(|(_, when)| until.is_none_or(|until| when.latest <= until)) {
            self.read_up_to(index + 1, &mut |one| sighted = Some(one));
        }
        Box::pin(ready(sighted))
    }

    fn halted(&mut self, _: &str) {}

    fn withheld(&self, expectation: &Expectation) -> Option<String> {
        expectation.all_states().find_map(|(objects, state)| self.withheld_of(objects, state))
    }
}
