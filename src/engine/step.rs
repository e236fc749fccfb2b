//! Takes one step, on a lab or on a record.

use std::sync::Arc;

use serde_json::Value;

use super::context::Cx;
use super::preflight::unmet;
use super::stop::Stop;
use crate::actions::Action;
use crate::case::{Capture, TableStep};
use crate::judge::{Check, Condition, Verdict};
use crate::library::Step;
use crate::model::Need;
use crate::model::{Expectation, JsonPath, Mode, Variables};
use crate::object::{is_terminating, name};
use crate::parse::Node;
use crate::redact::{HIDDEN, is_an_outline, is_withheld};
use crate::text::span;
use crate::timeline::{Reply, Topic};

fn is_fit_to_pick(object: &Value) -> bool {
    !is_terminating(object)
        && object["spec"]["unschedulable"] != true
        && Condition::find(object, "Ready").is_none_or(|ready| ready.status == "True")
}

/// The value that `capture` takes from the objects that were `found`.
fn captured(Capture { objects, field, .. }: &Capture, found: &[Arc<Value>]) -> Result<Value, String> {
    let Some(field) = field else {
        let picked = found.iter().find(|object| is_fit_to_pick(object));
        return picked.map(|object| name(object).into()).ok_or(format!("there is no ready {objects} to pick"));
    };
    let [object] = found else { return Err(format!("`save` takes one object, and {objects} is {}", found.len())) };
    match field.find(object).as_slice() {
        [] => Err(format!("{objects} has no {field} to save")),
        [only] => Ok((*only).clone()),
        several => Ok(several.iter().copied().cloned().collect()),
    }
}

impl Cx {
    /// Takes a step: performs its action, and judges its expectations over the record that begins before it.
    pub async fn step(&mut self, step: Step) -> Result<(), Stop> {
        self.stopped.clone().map_or(Ok(()), Err)?;
        let outcome = async {
            let step = step.build()?;
            self.on_the_lab(async |actor| actor.admit_undeclared(&step.outlook()).await).await?;
            // Boxed here and below, because these futures would overflow a test thread's stack in a debug build.
            Box::pin(self.take_step(&step)).await
        }
        .await;
        self.stick(outcome)
    }

    /// Those of `expectations` that are for this cluster.
    pub(super) async fn applicable(&mut self, expectations: &[Expectation]) -> Result<Vec<Expectation>, Stop> {
        let mut kept = Vec::new();
        for expectation in expectations {
            match unmet(&mut self.view, &expectation.when).await? {
                None => kept.push(expectation.clone()),
                Some(reason) => self.note(format!("left out \"{expectation}\", which {reason}")),
            }
        }
        Ok(kept)
    }

    /// Takes the steps of a case file.
    pub(super) async fn take_steps(&mut self, steps: &[TableStep]) -> Result<(), Stop> {
        let last_action = steps.iter().rposition(|step| step.action.is_some());
        for (index, step) in steps.iter().enumerate() {
            self.take_step(step).await?;
            // What follows would be judged on a lab that nothing was done to.
            if Some(index) == last_action {
                self.ensure_something_was_done()?;
            }
        }
        Ok(())
    }

    /// Skips a case whose every action was left out.
    pub(super) fn ensure_something_was_done(&self) -> Result<(), Stop> {
        match self.score.left_out.as_ref().filter(|_| self.score.actions == 0) {
            Some(left_out) => Err(Stop::skipped(format!("no action is for this cluster: {left_out}"))),
            None => Ok(()),
        }
    }

    pub(super) async fn take_step(&mut self, written: &TableStep) -> Result<(), Stop> {
        let mut step = written.filled(&self.variables)?;
        if let Some(reason) = unmet(&mut self.view, &step.when).await? {
            let left_out = format!("left out \"{}\", which {reason}", step.title);
            if step.action.is_some() {
                self.score.left_out.get_or_insert_with(|| left_out.clone());
            }
            self.note(left_out);
            return Ok(());
        }
        for index in 0..step.captures.len() {
            self.capture(&step.captures[index]).await?;
            step = written.filled(&self.variables)?;
        }
        // The step that sets a value may have been left out by its `when`.
        if let Some(template) = &written.template {
            let defined: Vec<_> = self.variables.texts().map(|(name, _)| name.to_owned()).collect();
            Variables::check_references(template, &defined)?;
        }
        let outlook = step.outlook();
        let changes_hosts = outlook.needs.contains(&Need::Hosts);
        self.on_the_lab(async |actor| actor.await_turn(&outlook.changes(), changes_hosts).await).await?;
        let context = self.begin_step(&step.title, step.action.as_ref().map(|action| action.command_line()));
        self.open_step = Some(context.clone());
        let judged = self.judge_step(&step).await;
        self.view.halt().map_or(Ok(()), Err)?;
        self.open_step = None;
        match judged {
            Ok(checks) => self.end_step(&context, checks)?,
            Err(stop) => {
                let stop = Stop { message: format!("{context}\n{}\nat {}", stop.message, step.place), ..stop };
                let violations = self.violations_so_far();
                return Err(self.end_step(&context, violations).err().unwrap_or(stop));
            }
        }
        if self.view.has_throughout_failed() { Err(Stop::blocked("a `throughout` expectation failed")) } else { Ok(()) }
    }

    /// Gives up the step under way. A violation that it has seen counts, whatever has happened since.
    pub(super) fn violations_so_far(&mut self) -> Vec<Check> {
        let mut checks = self.view.abandon();
        checks.retain(|check| check.verdict == Verdict::Failed);
        checks
    }

    async fn judge_step(&mut self, step: &TableStep) -> Result<Vec<Check>, Stop> {
        let applicable = self.applicable(&step.expect).await?;
        let expectations: Vec<_> = applicable.iter().map(|one| one.clone().at_pace(self.pace)).collect();
        let is_timed = expectations.iter().any(Expectation::is_timed);
        if step.endless(&expectations).is_some() {
            let why = "`when` rules out each timed expectation, so a window here has no end; give it `for`";
            return Err(Stop::blocked(why));
        }
        let mut checks = Vec::new();
        match &step.action {
            None => self.view.open(expectations).await?,
            Some(action) => {
                checks = self.act(step, action, expectations).await?;
                if checks.iter().any(|check| check.verdict > Verdict::Passed) {
                    checks.extend(self.violations_so_far());
                    return Ok(checks);
                }
            }
        }
        let judged = self.view.judge(step.action.is_some()).await?;
        if is_timed {
            self.score.unwatched_action = None;
        } else if let Some(action) = &step.action
            && judged.iter().all(|check| check.verdict <= Verdict::Passed)
        {
            // Nothing has waited for the action's own writes, and the next step must not begin before them.
            self.view.catch_up(&action.outlook().changes()).await?;
        }
        self.score.judged += judged.iter().filter(|check| check.verdict == Verdict::Passed).count();
        for (written, check) in applicable.iter().zip(&judged) {
            self.note_borrowed_time(written, check);
        }
        checks.extend(judged);
        Ok(checks)
    }

    /// Opens the window, and performs the action in it. Returns the action's own checks.
    async fn act(
        &mut self,
        step: &TableStep,
        action: &Action,
        expectations: Vec<Expectation>,
    ) -> Result<Vec<Check>, Stop> {
        let last_write = self.actor.as_ref().and_then(|actor| actor.changes.as_ref()?.last_write);
        self.view.open_before(&action.command_line(), expectations, last_write).await?;
        self.score.actions += 1;
        let work = async {
            let Some(actor) = &mut self.actor else { return Reply::Done };
            action.perform(actor, &self.variables).await.unwrap_or_else(|error| Reply::Trouble(format!("{error:#}")))
        };
        let reply = self.view.witness(Topic::Act, Box::pin(work)).await?;
        if let Reply::Unsuited(why) = reply {
            return Err(Stop::skipped(why));
        }
        self.score.unwatched_action = Some(self.view.now());
        self.score.judged += usize::from(action.outlook().expected.is_some());
        action.judge(reply, self.actor.is_none(), &step.place).map_err(Stop::blocked)
    }

    /// Says so where a check passed only because its deadline was not scaled all the way down.
    fn note_borrowed_time(&self, written: &Expectation, check: &Check) {
        let Mode::Reach { within, .. } = written.mode else { return };
        let Some(used) = check.deadline_used.filter(|_| check.verdict == Verdict::Passed) else { return };
        let scaled = self.pace.length(within);
        let given = self.pace.deadline(within);
        if scaled < given && given.mul_f64(used) > scaled {
            let text = format!(
                "{} took {}, and {} scales to {}: it passed only because no deadline is cut to under {}",
                check.object,
                span(given.mul_f64(used)),
                span(within),
                span(scaled),
                span(given)
            );
            self.log.note(None, format!("{}: {text}", self.meta.id));
        }
    }

    async fn capture(&mut self, capture: &Capture) -> Result<(), Stop> {
        let Capture { name, objects, field } = capture;
        let found = self.view.read(objects).await?;
        let value = captured(capture, &found);
        let is_partial = field.is_some() && found.iter().any(|object| is_an_outline(object));
        if self.actor.is_none() && (is_partial || value.as_ref().is_ok_and(is_withheld)) {
            return Err(Stop::blocked(format!(
                "the record lacks the value of ${{{name}}}, which it leaves out of {objects}"
            )));
        }
        let value = value.map_err(Stop::blocked)?;
        let is_secret = |field: &JsonPath| objects.are_secrets() || field.leads_to_a_credential();
        let shown = if field.as_ref().is_some_and(is_secret) { HIDDEN.to_owned() } else { value.to_string() };
        self.note(format!("${{{name}}} is {shown}"));
        self.variables.set(name, Node::from_json(&self.meta.place, &value));
        self.brief_the_journal();
        Ok(())
    }
}
