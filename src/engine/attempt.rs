//! One attempt at a case: its turn, its gate, its steps, the evidence, the undo and the recovery.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;

use super::case::longest_run;
use super::context::Cx;
use super::give_back::give_back;
use super::health::gate;
use super::preflight::{NOTHING_TO_JUDGE, screen, unmet};
use super::schedule::Ticket;
use super::session::Session;
use super::stop::Stop;
use super::upgrade::{Seat, Share};
use crate::case::{CaseMeta, Need};
use crate::changes::Changes;
use crate::judge::Verdict;
use crate::model::{Expectation, Scope};
use crate::surroundings::{Surroundings, Vetted, evidence};
use crate::text::{file_name, span};
use crate::timeline::{Event, Log};

const EVIDENCE_WITHIN: Duration = Duration::from_secs(60);

/// How a case gets its turn.
pub enum Admission {
    Queued(Ticket),
    /// With the other cases that share the upgrade.
    Seated(Seat),
}

/// Runs a case that is not part of a suite, as the library does.
pub async fn run_alone(session: &Arc<Session>, meta: &CaseMeta, body: impl AsyncFnOnce(&mut Cx) -> Result<(), Stop>) {
    let upgraded = meta.needs.contains(&Need::Upgrade) && session.upgrade.has_happened();
    match screen(session, meta, None).and(if upgraded {
        Err(Stop::blocked("this process has had its one upgrade"))
    } else {
        Ok(())
    }) {
        Ok(()) => {
            session.interrupt.run_until_cancelled(session.secrets.read_at_the_start(&meta.named().collect())).await;
            Box::pin(attempt(
                session,
                meta,
                Admission::Queued(session.enqueue(meta)),
                within_limit(session, meta, body),
            ))
            .await
        }
        Err(stop) => conclude_unrun(&session.cluster.log, &meta.id, &stop),
    }
}

/// `body`, held to the limit that its case declares.
pub fn within_limit(
    session: &Session,
    meta: &CaseMeta,
    body: impl AsyncFnOnce(&mut Cx) -> Result<(), Stop>,
) -> impl AsyncFnOnce(&mut Cx) -> Result<(), Stop> {
    let limit = session.settings.pace.deadline(meta.limit);
    async move |cx: &mut Cx| {
        tokio::time::timeout(limit, Box::pin(body(cx)))
            .await
            .unwrap_or_else(|_| Err(Stop::blocked(format!("the case ran past its limit of {}", span(limit)))))
    }
}

fn announce(log: &Log, case: &str, stop: Option<&Stop>) {
    let Stop { verdict, message, checks } =
        stop.cloned().unwrap_or(Stop { verdict: Verdict::Passed, message: String::new(), checks: Vec::new() });
    log.emit(Event::Judged { case: case.to_owned(), verdict, message, checks });
}

/// A line on the console cannot be taken back, so the Secrets that a message may quote are read first.
async fn announce_without_secrets(
    session: &Session,
    meta: &CaseMeta,
    stop: Option<&Stop>,
) -> Option<(Surroundings, Vetted)> {
    let mut vetted = None;
    let has_been_unwell = meta.disturbed().iter().any(|operator| session.secrets.unwell.lock().contains(operator));
    if stop.map_or(has_been_unwell, |stop| stop.verdict > Verdict::Passed) {
        let named = meta.named().collect();
        vetted = session.interrupt.run_until_cancelled(session.secrets.read_again(&named)).await.flatten();
    }
    announce(&session.cluster.log, &meta.id, stop);
    vetted
}

pub async fn attempt(
    session: &Arc<Session>,
    meta: &CaseMeta,
    admission: Admission,
    body: impl AsyncFnOnce(&mut Cx) -> Result<(), Stop>,
) {
    let log = &session.cluster.log;
    let (mut ticket, seat) = match admission {
        Admission::Queued(ticket) => (Some(ticket), None),
        Admission::Seated(seat) => (None, Some(seat)),
    };
    let admitted = session.unless_interrupted(async {
        if let Some(ticket) = &mut ticket {
            ticket.turn().await;
        }
        ensure_time_is_left(session, meta)
    });
    let journal = match admitted.await {
        // Not under the interrupt: it may be restoring after a dead run, and heeds a signal itself.
        Ok(()) if meta.is_disruptive() => {
            session.hold_lab(session.settings.lock_wait).await.map(Some).map_err(Stop::from)
        }
        admitted => admitted.map(|()| None),
    };
    let journal = match journal {
        Ok(journal) => journal,
        Err(stop) => return conclude_unrun(log, &meta.id, &stop),
    };
    session.look_around(&[meta]).await;
    log.emit(Event::CaseStarted { case: meta.id.clone() });
    let mut cx =
        Cx::new(session, meta, journal.clone().map(|journal| Changes::new(journal, session.settings.allow.clone())));
    cx.actor.share = seat.map(Share::new);
    let recovered = Box::pin(judge_and_give_back(&mut cx, body)).await;
    log.emit(Event::CaseEnded { case: meta.id.clone(), recovered });
    if journal.is_some() {
        if cx.actor.has_acted {
            session.note_action().await;
        }
        session.let_go().await;
    }
}

fn ensure_time_is_left(session: &Session, meta: &CaseMeta) -> Result<(), Stop> {
    let needed = longest_run(meta, session.settings.pace);
    match session.settings.deadline.map(|deadline| deadline.saturating_sub(session.cluster.log.now())) {
        Some(left) if left < needed => Err(Stop::blocked(format!(
            "not started: it may take {} to run and recover, and --deadline leaves {}",
            span(needed),
            span(left)
        ))),
        _ => Ok(()),
    }
}

/// Returns whether the lab was seen to recover.
async fn judge_and_give_back(cx: &mut Cx, body: impl AsyncFnOnce(&mut Cx) -> Result<(), Stop>) -> bool {
    let (session, meta) = (cx.actor.session.clone(), cx.actor.meta.clone());
    if let Err(stop) = session.unless_interrupted(Box::pin(prepare(cx))).await {
        announce_without_secrets(&session, &meta, Some(&stop)).await;
        return false;
    }
    let stop = judge(cx, body).await;
    let vetted = announce_without_secrets(&session, &meta, stop.as_ref()).await;
    if stop.as_ref().is_some_and(|stop| stop.verdict == Verdict::Failed) {
        session.interrupt.run_until_cancelled(Box::pin(gather_evidence(&session, &meta, vetted))).await;
    }
    let (recovered, owner) = (cx.recovery_checks(), cx.owner());
    if !cx.actor.has_acted && recovered.is_empty() {
        return false;
    }
    let context = cx.begin_step("Give the lab back", None);
    cx.view.known_issue_patience = None;
    let outcome = give_back(&session, &mut cx.view, cx.actor.changes.as_mut(), &owner, recovered).await;
    let was_awaited = outcome.is_some();
    let (mut checks, unreachable) =
        outcome.unwrap_or(Ok(Vec::new())).map_or_else(|stop| (Vec::new(), Err(stop)), |checks| (checks, Ok(())));
    checks
        .iter_mut()
        .filter(|check| check.place.starts_with("(built in)"))
        .for_each(|check| check.place = meta.place.to_string());
    let Err(trouble) = cx.end_step(&context, checks).and(unreachable) else { return was_awaited };
    // After a blocked step, trouble in the recovery says nothing about the product.
    if stop.as_ref().is_none_or(|stop| stop.verdict == Verdict::Failed) {
        announce_without_secrets(&session, &meta, Some(&stop.map_or(trouble.clone(), |stop| stop.and(trouble)))).await;
    }
    false
}

/// Everything before the first step.
async fn prepare(cx: &mut Cx) -> Result<(), Stop> {
    let (session, meta) = (cx.actor.session.clone(), cx.actor.meta.clone());
    if meta.is_disruptive() {
        session.ensure_unspoiled()?;
    }
    if let Some(reason) = unmet(&session.cluster, &meta.requires).await? {
        return Err(Stop::skipped(reason));
    }
    gate(&mut cx.view, &meta, session.settings.pace).await?;
    for objects in meta
        .watches
        .iter()
        .filter(|objects| !matches!(&objects.scope, Scope::Namespace(namespace) if namespace.contains("${")))
    {
        // A type may come with a later step, or be named only under a `when`. The step that needs it reports the error.
        if session.cluster.known_target(objects)?.is_some() {
            cx.view.watch(objects).await.ok();
        }
    }
    let issues: Vec<_> = session.settings.known_issues.iter().filter(|issue| issue.is_for_case(&meta.id)).collect();
    cx.view.known_issue_patience = issues.iter().map(|issue| issue.longest().unwrap_or_default()).max();
    let (throughout, recovered) = (cx.applicable(&meta.throughout).await?, cx.applicable(&meta.recovered).await?);
    cx.view.catch_up(throughout.iter().flat_map(Expectation::watched), None).await?;
    cx.view.open_throughout(throughout).await?;
    cx.recovered = recovered;
    cx.brief_the_journal();
    Ok(())
}

/// Runs the body. `None` is a pass.
async fn judge(cx: &mut Cx, body: impl AsyncFnOnce(&mut Cx) -> Result<(), Stop>) -> Option<Stop> {
    let session = cx.actor.session.clone();
    let panicked = |panic: Box<dyn std::any::Any + Send>| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Stop::failed(format!("the case panicked: {}", message.unwrap_or_default())))
    };
    let whole = async {
        cx.actor.preserve().await?;
        AssertUnwindSafe(body(cx)).catch_unwind().await.unwrap_or_else(panicked)
    };
    let returned = session.unless_interrupted(whole).await;
    let mut stop = cx.stopped.take().into_iter().chain(returned.err()).reduce(Stop::and);
    let checks = match session.unless_interrupted(cx.view.close_throughout(stop.is_none()).map(Ok)).await {
        Ok(checks) => checks,
        Err(interrupted) => return stop.or(Some(interrupted)),
    };
    if !checks.is_empty() {
        // With no step taken, the window had no length.
        cx.judged += checks.iter().filter(|check| check.verdict == Verdict::Passed && cx.steps_taken > 0).count();
        cx.begin_step("Throughout the case", None);
        stop = stop.into_iter().chain(cx.end_step("throughout the case", checks).err()).reduce(Stop::and);
    }
    stop.or_else(|| (cx.judged == 0).then(|| Stop::skipped(NOTHING_TO_JUDGE)))
}

async fn gather_evidence(session: &Session, meta: &CaseMeta, vetted: Option<(Surroundings, Vetted)>) {
    let cluster = &session.cluster;
    let Some((surroundings, vetted)) = vetted else {
        return cluster
            .log
            .note(Some(&meta.id), "no evidence is gathered: the Secrets to hide in it could not be read");
    };
    let base = session.settings.artifacts.join(evidence::FOLDER);
    let name = file_name(&meta.id);
    let folder = (1..)
        .map(|attempt| base.join(if attempt == 1 { name.clone() } else { format!("{name}-{attempt}") }))
        .find(|folder| !folder.exists())
        .unwrap_or(base);
    let outcome =
        tokio::time::timeout(EVIDENCE_WITHIN, evidence::gather(cluster, &folder, &surroundings, &vetted)).await;
    let shortfall =
        outcome.unwrap_or_else(|elapsed| Err(elapsed.into())).err().map(|error| format!(", incomplete: {error:#}"));
    let shown = folder.strip_prefix(&session.settings.artifacts).unwrap_or(&folder);
    cluster.log.note(Some(&meta.id), format!("evidence is in {}{}", shown.display(), shortfall.unwrap_or_default()));
}

/// Records the verdict of a case that never began.
pub fn conclude_unrun(log: &Log, case: &str, stop: &Stop) {
    log.emit(Event::CaseStarted { case: case.to_owned() });
    announce(log, case, Some(stop));
    log.emit(Event::CaseEnded { case: case.to_owned(), recovered: false });
}
