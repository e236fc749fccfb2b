//! What a running case holds, and the API that a Rust case calls.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::actor::Actor;
use super::stop::Stop;
use super::view::View;
use crate::api::read_only_client;
use crate::case::CaseMeta;
use crate::journal::Owner;
use crate::judge::{Check, Tick};
use crate::library::typed;
use crate::model::{Expectation, Pace, Variables};
use crate::parse::{Node, Place, Typed};
use crate::redact::is_withheld;
use crate::timeline::{Event, Log};

/// How far a case has got.
#[derive(Default)]
pub(super) struct Score {
    pub steps: usize,
    /// How many expectations have been seen to hold.
    pub judged: usize,
    pub actions: usize,
    /// Why the first action that `when` left out was.
    pub left_out: Option<String>,
    /// When the latest action returned, if no timed expectation has followed it.
    pub unwatched_action: Option<Tick>,
    /// Whether Rust code was given an object of which a record has only a part.
    pub has_read_in_part: bool,
}

/// A running case. Every change made through it is undone, however the case ends.
///
/// A failure sticks: once a method has returned [`Stop`], the case cannot pass, and takes no more steps.
pub struct Cx {
    pub(super) meta: CaseMeta,
    pub(super) pace: Pace,
    pub(super) log: Log,
    pub(super) view: View,
    /// What changes the lab. A replay has none.
    pub(super) actor: Option<Actor>,
    pub(super) variables: Variables,
    pub(super) score: Score,
    pub(super) stopped: Option<Stop>,
    /// The words that name the step under way.
    pub(super) open_step: Option<String>,
    /// The `recovered` checks that are for this cluster.
    pub(super) recovered: Vec<Expectation>,
}

impl Cx {
    pub(super) fn new(meta: &CaseMeta, pace: Pace, log: &Log, mut view: View, actor: Option<Actor>) -> Self {
        let mut variables = Variables::default();
        for (name, value) in &meta.parameters {
            variables.set(name, Node::string(&meta.place, value));
        }
        let namespaces = meta.changes.iter().filter(|objects| objects.are_namespaces());
        view.own_namespaces = namespaces.filter_map(|objects| objects.name.clone()).collect();
        Self {
            meta: meta.clone(),
            pace,
            log: log.clone(),
            view,
            actor,
            variables,
            score: Score::default(),
            stopped: None,
            open_step: None,
            recovered: Vec::new(),
        }
    }

    /// A fresh read of objects, written as for `oc`.
    pub async fn get(&mut self, objects: &str) -> Result<Vec<Value>, Stop> {
        let read = async { self.view.read(&objects.parse().map_err(Stop::blocked)?).await }.await;
        let found = self.stick(read)?;
        self.score.has_read_in_part |= self.actor.is_none() && found.iter().any(|object| is_withheld(object));
        Ok(found.into_iter().map(Arc::unwrap_or_clone).collect())
    }

    /// A fresh read of one object, which must exist.
    pub async fn get_one(&mut self, object: &str) -> Result<Value, Stop> {
        let only = match <[Value; 1]>::try_from(self.get(object).await?) {
            Ok([only]) => Ok(only),
            Err(found) => Err(Stop::blocked(format!("{object} is {} objects, not one", found.len()))),
        };
        self.stick(only)
    }

    /// The same, as a type of k8s-openapi or of your own.
    pub async fn get_as<K: DeserializeOwned>(&mut self, object: &str) -> Result<K, Stop> {
        let found = self.get_one(object).await?;
        self.stick(typed(&found).map_err(Stop::blocked))
    }

    /// A fresh read of objects, each as such a type.
    pub async fn list_as<K: DeserializeOwned>(&mut self, objects: &str) -> Result<Vec<K>, Stop> {
        let found = self.get(objects).await?;
        self.stick(found.iter().map(typed).collect::<Result<_, _>>().map_err(Stop::blocked))
    }

    /// A client for the lab that only reads, since a write would skip the journal.
    ///
    /// What it reads is not recorded, so each of its requests fails in a replay.
    pub fn client(&self) -> kube::Client {
        read_only_client(self.actor.as_ref().map(|actor| actor.session.cluster.api.clone()))
    }

    /// Records an expectation that the case has judged itself. `problem` is what was seen instead, if anything.
    #[track_caller]
    pub fn check(&mut self, expected: &str, problem: Option<String>) -> Result<(), Stop> {
        let check = Check::unless(problem, expected.to_owned(), "it was", Place::of_caller().to_string());
        let context = self.begin_step(expected, None);
        self.score.judged += 1;
        let outcome = self.end_step(&context, vec![check]);
        self.stick(outcome)
    }

    pub(super) fn stick<T>(&mut self, outcome: Result<T, Stop>) -> Result<T, Stop> {
        if let Err(stop) = &outcome {
            self.stopped = self.stopped.take().into_iter().chain([stop.clone()]).reduce(Stop::and);
        }
        outcome
    }

    /// Does what only a lab needs, and no verdict rests on unless it fails. The record then says so.
    pub(super) async fn on_the_lab(
        &mut self,
        work: impl AsyncFnOnce(&mut Actor) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        let Some(actor) = &mut self.actor else { return Ok(()) };
        work(actor).await.inspect_err(|stop| self.view.halted(stop))
    }

    /// Puts words on the case's record.
    pub(super) fn note(&self, text: String) {
        self.log.note(Some(&self.meta.id), text);
    }

    /// Returns the words that name the step in a failure.
    pub(super) fn begin_step(&mut self, title: &str, command: Option<String>) -> String {
        self.score.steps += 1;
        self.log.emit(Event::StepStarted { case: self.meta.id.clone(), title: title.to_owned(), command });
        format!("step {}: {title}", self.score.steps)
    }

    pub(super) fn end_step(&self, context: &str, checks: Vec<Check>) -> Result<(), Stop> {
        let outcome = Stop::unless_all_pass(context, &checks);
        self.log.emit(Event::StepEnded { case: self.meta.id.clone(), checks });
        outcome
    }

    /// The `recovered` checks with their values. One on a value that the case never got to has nothing to look at.
    pub(super) fn recovery_checks(&self) -> Vec<Expectation> {
        let filled = |check: &Expectation| {
            let Some(template) = check.written().filter(|written| written.mentions("${")) else {
                return Some(check.clone());
            };
            let defined: Vec<_> = self.variables.texts().map(|(name, _)| name.to_owned()).collect();
            Variables::check_references(&template, &defined).ok()?;
            Expectation::read(&self.variables.fill(&template).ok()?).ok()
        };
        self.recovered.iter().filter_map(filled).collect()
    }

    pub(super) fn owner(&self) -> Owner {
        Owner {
            case: self.meta.id.clone(),
            disturbs: self.meta.disturbed().to_vec(),
            recovered: self.recovery_checks().iter().filter_map(|check| Some(check.written()?.to_string())).collect(),
            recover_within_seconds: self.meta.recover_within.as_secs().max(1),
        }
    }

    /// Each later undo is stored with what a `restore` needs to know about the recovery.
    pub(super) fn brief_the_journal(&mut self) {
        let owner = self.owner();
        if let Some(Actor { changes: Some(changes), .. }) = &mut self.actor {
            changes.owner = owner;
        }
    }
}
