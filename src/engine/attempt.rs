//! One attempt at a case: its turn, its gate, its steps, the evidence, the undo and the recovery.

use std::sync::Arc;
use std::time::Duration;

use super::actor::Actor;
use super::budget::longest_run_here;
use super::context::Cx;
use super::give_back::give_back;
use super::schedule::Ticket;
use super::session::Session;
use super::stop::Stop;
use super::upgrade::{Seat, Share};
use super::verdict::{after_recovery, announce, conclude_unrun, judge, prepare};
use super::view::View;
use crate::case::CaseMeta;
use crate::changes::Changes;
use crate::journal::Journal;
use crate::judge::Verdict;
use crate::sources::Live;
use crate::surroundings::{Surroundings, Vetted, evidence};
use crate::text::{file_name, span};
use crate::timeline::Event;

const EVIDENCE_WITHIN: Duration = Duration::from_secs(60);

/// How a case gets its turn.
pub enum Admission {
    Queued(Ticket),
    /// With the other cases that share the upgrade.
    Seated(Seat),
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
    announce(&session.cluster.log, &meta.id, stop, &session.excuses);
    vetted
}

/// Runs `body` as a case, and gives the lab back. `journal` is there if the run holds the lab.
pub async fn attempt(
    session: &Arc<Session>,
    journal: Option<&Arc<Journal>>,
    meta: &CaseMeta,
    mut admission: Admission,
    body: impl AsyncFnOnce(&mut Cx) -> Result<(), Stop>,
) {
    let log = &session.cluster.log;
    let admitted = async {
        if let Admission::Queued(ticket) = &mut admission {
            ticket.turn().await;
        }
        ensure_time_is_left(session, meta).await
    };
    if let Err(stop) = session.interrupt.run_until_cancelled(admitted).await.unwrap_or(Err(Stop::interrupted())) {
        return conclude_unrun(log, &meta.id, &stop);
    }
    let (_ticket, share) = match admission {
        Admission::Queued(ticket) => (Some(ticket), None),
        Admission::Seated(seat) => (None, Some(Share::new(seat))),
    };
    session.look_around(&[meta]).await;
    log.emit(Event::CaseStarted { case: meta.id.clone() });
    let journal = journal.filter(|_| meta.is_disruptive());
    let changes = journal.map(|journal| Changes::new(journal.clone(), session.settings.allow.clone()));
    let actor = Actor { session: session.clone(), meta: meta.clone(), changes, share, has_acted: false };
    let view = View::new(Live::new(&session.cluster, Some((meta.id.clone(), session.secrets.reader.clone()))));
    let mut cx = Cx::new(meta, session.settings.pace, log, view, Some(actor));
    let recovered = Box::pin(judge_and_give_back(session, &mut cx, body)).await;
    log.emit(Event::CaseEnded { case: meta.id.clone(), recovered });
    if cx.actor.as_ref().is_some_and(|actor| actor.has_acted) {
        session.note_action().await;
    }
}

async fn ensure_time_is_left(session: &Session, meta: &CaseMeta) -> Result<(), Stop> {
    let needed = longest_run_here(session, meta).await;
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
async fn judge_and_give_back(
    session: &Session,
    cx: &mut Cx,
    body: impl AsyncFnOnce(&mut Cx) -> Result<(), Stop>,
) -> bool {
    let meta = cx.meta.clone();
    if let Err(stop) = prepare(cx, &session.excuses, &session.interrupt).await {
        announce_without_secrets(session, &meta, Some(&stop)).await;
        return false;
    }
    let stop = judge(cx, &session.interrupt, body).await;
    let vetted = announce_without_secrets(session, &meta, stop.as_ref()).await;
    if stop.as_ref().is_some_and(|stop| stop.verdict == Verdict::Failed) {
        session.interrupt.run_until_cancelled(Box::pin(gather_evidence(session, &meta, vetted))).await;
    }
    let recovered = cx.recovery_checks();
    if recovered.is_empty() && !cx.actor.as_ref().is_some_and(|actor| actor.has_acted) {
        return false;
    }
    let owner = cx.owner();
    let context = cx.begin_step("Give the lab back", None);
    let changes = cx.actor.as_mut().and_then(|actor| actor.changes.as_mut());
    let outcome = give_back(session, &mut cx.view, changes, &owner, recovered).await;
    let was_awaited = outcome.is_some();
    let Err(changed) = after_recovery(cx, &context, stop, outcome.unwrap_or(Ok(Vec::new()))) else {
        return was_awaited;
    };
    if changed.is_some() {
        announce_without_secrets(session, &meta, changed.as_ref()).await;
    }
    false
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
