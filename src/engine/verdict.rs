//! From a case's start to its verdict, the same way on a lab and on a record. No verdict is decided anywhere else.

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use tokio_util::sync::CancellationToken;

use super::context::Cx;
use super::health::gate;
use super::preflight::{NOTHING_TO_JUDGE, unmet};
use super::stop::Stop;
use crate::judge::{Check, KnownIssue, Verdict, excuse_case};
use crate::model::Objects;
use crate::parse::Place;
use crate::timeline::{Event, Log, Reply, Topic};

/// How long `throughout` outlasts a last action that nothing waited for.
pub const AFTERMATH: Duration = Duration::from_secs(30);

/// The known issues that are in force, each with its index in the run's header.
pub type Excuses = [(usize, KnownIssue)];

/// Runs `work` unless a signal comes first.
async fn unless_interrupted(
    cx: &mut Cx,
    interrupt: &CancellationToken,
    work: impl AsyncFnOnce(&mut Cx) -> Result<(), Stop>,
) -> Result<(), Stop> {
    let outcome = interrupt.run_until_cancelled(Box::pin(work(cx))).await;
    let outcome = outcome.unwrap_or_else(|| Err(Stop::interrupted()).inspect_err(|stop| cx.view.halted(stop)));
    cx.view.halt().map_or(outcome, Err)
}

/// Everything before the first step.
pub async fn prepare(cx: &mut Cx, excuses: &Excuses, interrupt: &CancellationToken) -> Result<(), Stop> {
    let meta = cx.meta.clone();
    let work = async |cx: &mut Cx| {
        cx.on_the_lab(async |actor| actor.ensure_fit_to_begin()).await?;
        if let Some(reason) = unmet(&mut cx.view, &meta.requires).await? {
            return Err(Stop::skipped(reason));
        }
        gate(&mut cx.view, &meta, cx.pace).await?;
        // A type may come with a later step, or be named only under a `when`. The step that needs it reports the error.
        for objects in meta.watches.iter().filter_map(Objects::widened) {
            if cx.actor.as_ref().is_none_or(|actor| actor.has_the_type_of(&objects)) {
                cx.view.watch(&objects).await.ok();
            }
        }
        for (objects, path) in &meta.fields {
            if cx.actor.as_ref().is_some_and(|actor| actor.has_the_type_of(objects)) {
                cx.view.read_schema(objects, path).await;
            }
        }
        let own_issues = excuses.iter().filter(|(_, issue)| issue.is_for_case(&meta.id));
        cx.view.set_patience(own_issues.map(|(_, issue)| issue.longest().unwrap_or_default()).max());
        let throughout = cx.applicable(&meta.throughout).await?;
        cx.recovered = cx.applicable(&meta.recovered).await?;
        cx.view.open_throughout(throughout).await?;
        cx.brief_the_journal();
        Ok(())
    };
    unless_interrupted(cx, interrupt, work).await
}

fn panicked(panic: Box<dyn std::any::Any + Send>) -> Result<(), Stop> {
    let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    Err(Stop::failed(format!("the case panicked: {}", message.unwrap_or_default())))
}

/// Runs the body. `None` is a pass.
pub async fn judge(
    cx: &mut Cx,
    interrupt: &CancellationToken,
    body: impl AsyncFnOnce(&mut Cx) -> Result<(), Stop>,
) -> Option<Stop> {
    let whole = async |cx: &mut Cx| {
        cx.on_the_lab(async |actor| actor.preserve().await).await?;
        AssertUnwindSafe(body(cx)).catch_unwind().await.unwrap_or_else(panicked)?;
        cx.ensure_something_was_done()
    };
    let returned = unless_interrupted(cx, interrupt, whole).await;
    let mut stops: Vec<_> = cx.stopped.take().into_iter().chain(returned.err()).collect();
    if let Some(context) = cx.open_step.take() {
        let violations = cx.violations_so_far();
        stops.extend(cx.end_step(&context, violations).err());
    }
    let has_completed = stops.is_empty();
    stops.extend(close_throughout(cx, interrupt, has_completed).await);
    let stop = stops.into_iter().reduce(Stop::and);
    let stop = stop.or_else(|| (cx.score.judged == 0).then(|| Stop::skipped(NOTHING_TO_JUDGE)));
    match interrupt.run_until_cancelled(attest(cx, stop.as_ref())).await.flatten() {
        Some(doubt) => Some(Stop::blocked(stop.map_or(doubt.clone(), |stop| format!("{doubt}\n{}", stop.message)))),
        None => stop,
    }
}

async fn close_throughout(cx: &mut Cx, interrupt: &CancellationToken, has_completed: bool) -> Vec<Stop> {
    let aftermath = cx.score.unwatched_action.map(|returned| returned + cx.pace.length(AFTERMATH));
    let not_before = has_completed.then(|| aftermath.unwrap_or_default());
    let mut checks = Vec::new();
    let close = async |cx: &mut Cx| {
        checks = cx.view.close_throughout(not_before).await;
        Ok(())
    };
    let mut stops = Vec::from_iter(unless_interrupted(cx, interrupt, close).await.err().filter(|_| has_completed));
    checks.extend(cx.view.abandon_throughout());
    if cx.view.halt().is_some() {
        checks.retain(|check| check.verdict != Verdict::Blocked);
    }
    if !checks.is_empty() {
        // With no step taken, the window had no length.
        if cx.score.steps > 0 {
            cx.score.judged += checks.iter().filter(|check| check.verdict == Verdict::Passed).count();
        }
        cx.begin_step("Throughout the case", None);
        stops.extend(cx.end_step("throughout the case", checks).err());
    }
    stops
}

/// Why a pass or a failure may be another run's doing, if it may.
async fn attest(cx: &mut Cx, stop: Option<&Stop>) -> Option<String> {
    let verdict = stop.map_or(Verdict::Passed, |stop| stop.verdict);
    let work = async {
        let Some(actor) = &cx.actor else { return Reply::Done };
        actor.session.rival(verdict).await.map_or(Reply::Done, Reply::Remark)
    };
    match cx.view.witness(Topic::Attest, Box::pin(work)).await {
        Ok(Reply::Remark(doubt)) if matches!(verdict, Verdict::Passed | Verdict::Failed) => Some(doubt),
        _ => None,
    }
}

/// Ends the step that gives the lab back. The error is the case's new verdict, if the recovery changes it.
pub fn after_recovery(
    cx: &Cx,
    context: &str,
    stop: Option<Stop>,
    outcome: Result<Vec<Check>, Stop>,
) -> Result<(), Option<Stop>> {
    let mut checks = outcome.as_ref().cloned().unwrap_or_default();
    for check in checks.iter_mut().filter(|check| check.place == Place::built_in().to_string()) {
        check.place = cx.meta.place.to_string();
    }
    let Err(trouble) = cx.end_step(context, checks).and(outcome) else { return Ok(()) };
    Err(match stop {
        None => Some(trouble),
        Some(stop) if stop.verdict == Verdict::Failed => Some(stop.and(trouble)),
        // After a blocked step, trouble in the recovery says nothing about the product.
        Some(_) => None,
    })
}

/// Puts the verdict on the record. Known issues see the failure before any secret in it is hidden.
pub fn announce(log: &Log, case: &str, stop: Option<&Stop>, excuses: &Excuses) {
    let passed = Stop { verdict: Verdict::Passed, message: String::new(), checks: Vec::new() };
    let Stop { mut verdict, mut message, checks } = stop.cloned().unwrap_or(passed);
    let mut excused_by = BTreeSet::new();
    if verdict == Verdict::Failed
        && let Some((bugs, used)) = excuse_case(case, &checks, excuses.iter().map(|(index, issue)| (*index, issue)))
    {
        verdict = Verdict::Known;
        message = format!("{bugs}: {message}");
        excused_by = used;
    }
    log.emit(Event::Judged { case: case.to_owned(), verdict, message, checks, excused_by });
}

/// Records the verdict of a case that never began.
pub fn conclude_unrun(log: &Log, case: &str, stop: &Stop) {
    log.emit(Event::CaseStarted { case: case.to_owned() });
    announce(log, case, Some(stop), &[]);
    log.emit(Event::CaseEnded { case: case.to_owned(), recovered: false });
}
