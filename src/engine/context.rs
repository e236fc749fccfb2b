//! What a running case holds, and the steps that it takes.

use std::sync::Arc;

use serde_json::Value;

use super::actions::Actor;
use super::preflight::unmet;
use super::session::Session;
use super::stop::Stop;
use super::view::View;
use crate::case::{Action, Capture, CaseMeta, Need, Step, TableStep};
use crate::changes::Changes;
use crate::journal::Owner;
use crate::judge::{Check, Condition, Verdict};
use crate::model::{Expectation, JsonPath, Variables};
use crate::object::{is_terminating, name};
use crate::parse::{Node, Place};
use crate::redact;
use crate::text::span;
use crate::timeline::Event;

/// A running case. Every change made through it is undone, however the case ends.
///
/// A failure sticks: once a method has returned [`Stop`], the case cannot pass, and takes no more steps.
pub struct Cx {
    pub(super) actor: Actor,
    pub(super) view: View,
    /// How many expectations have been seen to hold.
    pub(super) judged: usize,
    pub(super) stopped: Option<Stop>,
    pub(super) steps_taken: usize,
    /// The `recovered` checks that are for this cluster.
    pub(super) recovered: Vec<Expectation>,
}

impl Cx {
    pub(super) fn new(session: &Arc<Session>, meta: &CaseMeta, changes: Option<Changes>) -> Self {
        let mut variables = Variables::default();
        meta.parameters.iter().for_each(|(name, value)| variables.set(name, Node::string(&meta.place, value)));
        let actor =
            Actor { session: session.clone(), meta: meta.clone(), changes, variables, share: None, has_acted: false };
        Self {
            actor,
            view: View::new(&session.cluster),
            judged: 0,
            stopped: None,
            steps_taken: 0,
            recovered: Vec::new(),
        }
    }

    /// Takes a step: performs its action, and judges its expectations over the record that begins before it.
    pub async fn step(&mut self, step: Step) -> Result<(), Stop> {
        self.stopped.clone().map_or(Ok(()), Err)?;
        let outcome = async {
            let step = step.build()?;
            step.action.iter().try_for_each(|action| self.actor.ensure_declared(action))?;
            // Boxed here and below, because these futures would overflow a test thread's stack in a debug build.
            Box::pin(self.take_step(&step)).await
        }
        .await;
        self.stick(outcome)
    }

    /// A fresh read of objects, written as for `oc`.
    pub async fn get(&mut self, objects: &str) -> Result<Vec<Value>, Stop> {
        let cluster = &self.actor.session.cluster;
        let read =
            async { Ok(cluster.api.read(&cluster.target(&objects.parse().map_err(Stop::blocked)?).await?).await?) }
                .await;
        self.stick(read)
    }

    /// A fresh read of one object, which must exist.
    pub async fn get_one(&mut self, object: &str) -> Result<Value, Stop> {
        let found = <[Value; 1]>::try_from(self.get(object).await?);
        self.stick(
            found
                .map(|[only]| only)
                .map_err(|found| Stop::blocked(format!("{object} is {} objects, not one", found.len()))),
        )
    }

    /// Records an expectation that the case has judged itself. `problem` is what was seen instead, if anything.
    #[track_caller]
    pub fn check(&mut self, expected: &str, problem: Option<String>) -> Result<(), Stop> {
        let check = Check::unless(problem, expected.to_owned(), "it was", Place::of_caller().to_string());
        let context = self.begin_step(expected, None);
        self.judged += 1;
        let outcome = self.end_step(&context, vec![check]);
        self.stick(outcome)
    }

    fn stick<T>(&mut self, outcome: Result<T, Stop>) -> Result<T, Stop> {
        outcome.inspect_err(|stop| {
            self.stopped = Some(self.stopped.take().map_or(stop.clone(), |earlier| earlier.and(stop.clone())))
        })
    }

    fn emit(&self, event: impl FnOnce(String) -> Event) {
        self.actor.session.cluster.log.emit(event(self.actor.meta.id.clone()));
    }

    /// Returns the words that name the step in a failure.
    pub(super) fn begin_step(&mut self, title: &str, command: Option<String>) -> String {
        self.steps_taken += 1;
        self.emit(|case| Event::StepStarted { case, title: title.to_owned(), command });
        format!("step {}: {title}", self.steps_taken)
    }

    pub(super) fn end_step(&self, context: &str, checks: Vec<Check>) -> Result<(), Stop> {
        let outcome = Stop::unless_all_pass(context, &checks);
        self.emit(|case| Event::StepEnded { case, checks });
        outcome
    }

    /// Those of `expectations` that are for this cluster, at the run's pace.
    pub(super) async fn applicable(&self, expectations: &[Expectation]) -> Result<Vec<Expectation>, Stop> {
        let (session, mut kept) = (&self.actor.session, Vec::new());
        for expectation in expectations {
            if unmet(&session.cluster, &expectation.when).await?.is_none() {
                kept.push(expectation.clone().at_pace(session.settings.pace));
            }
        }
        Ok(kept)
    }

    pub(super) async fn take_step(&mut self, written: &TableStep) -> Result<(), Stop> {
        let cluster = self.actor.session.cluster.clone();
        let mut step = written.filled(&self.actor.variables)?;
        if let Some(reason) = unmet(&cluster, &step.when).await? {
            cluster.log.note(Some(&self.actor.meta.id), format!("left out \"{}\", which {reason}", step.title));
            return Ok(());
        }
        for index in 0..step.captures.len() {
            self.capture(&step.captures[index]).await?;
            step = written.filled(&self.actor.variables)?;
        }
        // The step that sets a value may have been left out by its `when`.
        Variables::check_references(
            &written.source,
            &self.actor.variables.texts().map(|(name, _)| name.to_owned()).collect::<Vec<_>>(),
        )?;
        if let Some(action) = &step.action {
            self.actor.await_turn(&action.changes(), Need::of(action).contains(&Need::Hosts)).await?;
        }
        let context = self.begin_step(&step.title, step.action.as_ref().map(Action::command_line));
        let (checks, outcome) = match self.judge_step(&step).await {
            Ok(checks) => (checks, Ok(())),
            Err(stop) => (
                Vec::new(),
                Err(Stop { message: format!("{context}\n{}\nat {}", stop.message, step.source.place), ..stop }),
            ),
        };
        self.end_step(&context, checks).and(outcome)?;
        if self.view.has_throughout_failed() { Err(Stop::blocked("a `throughout` expectation failed")) } else { Ok(()) }
    }

    async fn judge_step(&mut self, step: &TableStep) -> Result<Vec<Check>, Stop> {
        let expectations = self.applicable(&step.expect).await?;
        let is_timed = expectations.iter().any(Expectation::is_timed);
        if !is_timed && expectations.iter().any(Expectation::is_open_ended) {
            return Err(Stop::blocked(
                "`when` rules out each timed expectation, so a window here has no end; give it `for`",
            ));
        }
        let (mut checks, sources): (_, Vec<_>) =
            (Vec::new(), expectations.iter().map(|expectation| expectation.source.clone()).collect());
        let judged = match &step.action {
            None => {
                let window = self.view.open(expectations).await?;
                self.view.judge(window, None).await
            }
            Some(action) => {
                let last_write = self.actor.changes.as_ref().and_then(|changes| changes.last_write);
                self.view.catch_up(expectations.iter().flat_map(Expectation::watched), last_write).await?;
                let mut window = self.view.open(expectations).await?;
                checks =
                    self.view.during(&mut window, Box::pin(self.actor.perform(action, &step.source.place))).await?;
                if checks.iter().any(|check| check.verdict > Verdict::Passed) {
                    return Ok(checks);
                }
                self.judged += usize::from(matches!(action, Action::Run(command) if command.expected().is_some()));
                let judged = self.view.judge(window, Some(self.actor.session.cluster.log.now())).await;
                if !is_timed {
                    // Nothing has waited for the action's own writes, and the next step must not begin before them.
                    let changed: Vec<_> =
                        action.changes().into_iter().filter(|objects| self.view.is_watching(objects)).collect();
                    self.view.catch_up(&changed, None).await?;
                }
                judged
            }
        };
        self.judged += judged.iter().filter(|check| check.verdict == Verdict::Passed).count();
        sources.iter().zip(&judged).for_each(|(source, check)| self.note_borrowed_time(source, check));
        checks.extend(judged);
        Ok(checks)
    }

    /// Says so where a check passed only because its deadline was not scaled all the way down.
    fn note_borrowed_time(&self, source: &Node, check: &Check) {
        let (session, within) = (&self.actor.session, source.get("within").and_then(|within| within.duration().ok()));
        let Some((within, used)) = within.zip(check.deadline_used).filter(|_| check.verdict == Verdict::Passed) else {
            return;
        };
        let (scaled, given) = (session.settings.pace.length(within), session.settings.pace.deadline(within));
        if scaled < given && given.mul_f64(used) > scaled {
            let text = format!(
                "{} took {}, and {} scales to {}: it passed only because no deadline is cut to under {}",
                check.object,
                span(given.mul_f64(used)),
                span(within),
                span(scaled),
                span(given)
            );
            session.cluster.log.note(None, format!("{}: {text}", self.actor.meta.id));
        }
    }

    async fn capture(&mut self, Capture { name: variable, objects, field }: &Capture) -> Result<(), Stop> {
        let cluster = &self.actor.session.cluster;
        let found = cluster.api.read(&cluster.target(objects).await?).await?;
        let value = match (field, found.as_slice()) {
            (None, _) => {
                let is_fit = |object: &&Value| {
                    !is_terminating(object)
                        && object["spec"]["unschedulable"] != true
                        && Condition::find(object, "Ready").is_none_or(|ready| ready.status == "True")
                };
                found
                    .iter()
                    .find(is_fit)
                    .map(|object| name(object).into())
                    .ok_or_else(|| Stop::blocked(format!("there is no ready {objects} to pick")))?
            }
            (Some(field), [object]) => match field.find(object).as_slice() {
                [] => return Err(Stop::blocked(format!("{objects} has no {field} to save"))),
                [only] => (*only).clone(),
                several => several.iter().copied().cloned().collect(),
            },
            (Some(_), _) => {
                return Err(Stop::blocked(format!("`save` takes one object, and {objects} is {}", found.len())));
            }
        };
        let is_secret = |field: &JsonPath| objects.are_secrets() || field.leads_to_a_credential();
        let shown = if field.as_ref().is_some_and(is_secret) { redact::HIDDEN.to_owned() } else { value.to_string() };
        cluster.log.note(Some(&self.actor.meta.id), format!("${{{variable}}} is {shown}"));
        self.actor.variables.set(variable, Node::from_json(&self.actor.meta.place, &value));
        self.brief_the_journal();
        Ok(())
    }

    /// The `recovered` checks with their values. One on a value that the case never got to has nothing to look at.
    pub(super) fn recovery_checks(&self) -> Vec<Expectation> {
        let filled = self.recovered.iter().filter_map(|check| self.actor.variables.fill(&check.source).ok());
        filled
            .filter(|source| Variables::check_references(source, &[]).is_ok())
            .filter_map(|source| Expectation::parse(&source).ok())
            .collect()
    }

    pub(super) fn owner(&self) -> Owner {
        let meta = &self.actor.meta;
        Owner {
            case: meta.id.clone(),
            disturbs: meta.disturbed().to_vec(),
            recovered: self.recovery_checks().iter().map(|check| check.source.to_string()).collect(),
            recover_within_seconds: meta.recover_within.as_secs().max(1),
        }
    }

    /// Each later undo is stored with what a `restore` needs to know about the recovery.
    pub(super) fn brief_the_journal(&mut self) {
        let owner = self.owner();
        self.actor.changes.iter_mut().for_each(|changes| changes.owner = owner.clone());
    }
}
