//! Runs the selected cases: the longest first, and the upgrade last.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::attempt::{Admission, attempt, conclude_unrun, within_limit};
use super::case::{Body, Case, longest_run};
use super::context::Cx;
use super::preflight::screen;
use super::restore::restore_for_reader;
use super::session::Session;
use super::stop::Stop;
use crate::case::Need;

pub async fn run_suite(session: &Arc<Session>, cases: &[Case], repeat: usize) {
    let (log, mut runnable) = (&session.cluster.log, Vec::new());
    for case in cases {
        match screen(session, &case.meta, case.steps()) {
            Ok(()) => runnable.push(case),
            Err(stop) => conclude_unrun(log, &case.meta.id, &stop),
        }
    }
    let needs_lock = runnable.iter().any(|case| case.meta.is_disruptive());
    if needs_lock {
        if let Err(error) = session.hold_lab(session.settings.lock_wait).await {
            let stop = Stop::from(error);
            return runnable.iter().for_each(|case| conclude_unrun(log, &case.meta.id, &stop));
        }
    } else if let Err(error) = restore_for_reader(session).await {
        log.note(None, format!("another run may have changes on the lab: {error:#}"));
    }
    session.look_around(&runnable.iter().map(|case| &case.meta).collect::<Vec<_>>()).await;
    runnable.sort_by_key(|case| std::cmp::Reverse(longest_run(&case.meta, session.settings.pace)));
    let (upgrading, others): (Vec<_>, Vec<_>) =
        runnable.into_iter().partition(|case| case.meta.needs.contains(&Need::Upgrade));
    for _ in 0..repeat {
        let queued = others.iter().map(|case| run(session, case, Admission::Queued(session.enqueue(&case.meta))));
        queued.collect::<FuturesUnordered<_>>().count().await;
        if session.interrupt.is_cancelled() {
            break;
        }
    }
    session.compare().await;
    let seated = FuturesUnordered::new();
    for case in upgrading {
        seated.push(run(session, case, Admission::Seated(session.upgrade.seat().await)));
    }
    seated.count().await;
    if needs_lock {
        session.let_go().await;
    }
    // The findings quote operators, which may quote Secrets that are newer than the run.
    session.interrupt.run_until_cancelled(session.secrets.read_again(&session.settings.named)).await;
}

async fn run(session: &Arc<Session>, case: &Case, admission: Admission) {
    match &case.body {
        Body::Script(script) => {
            attempt(
                session,
                &case.meta,
                admission,
                within_limit(session, &case.meta, async |cx: &mut Cx| script(cx).await),
            )
            .await
        }
        Body::Table(steps) => {
            let take_each = async |cx: &mut Cx| {
                for step in steps {
                    cx.take_step(step).await?;
                }
                Ok(())
            };
            attempt(session, &case.meta, admission, take_each).await;
        }
    }
}
