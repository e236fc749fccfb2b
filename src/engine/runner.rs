//! The one way in which cases get to run, whether they come from the command line or from a test.

use std::collections::HashSet;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::attempt::{Admission, attempt};
use super::budget::longest_run;
use super::case::{Case, within_limit};
use super::context::Cx;
use super::hold::Hold;
use super::preflight::screen;
use super::restore::restore_for_reader;
use super::session::Session;
use super::stop::Stop;
use super::verdict::conclude_unrun;
use crate::case::CaseMeta;
use crate::model::Need;

/// A lab that is ready for some cases: its Secrets are known, it is locked if need be, and nothing is left on it.
struct Runner<'a> {
    session: &'a Arc<Session>,
    hold: Option<Hold>,
}

impl<'a> Runner<'a> {
    /// If the lab cannot be had, each of `cases` gets its verdict here.
    async fn open(session: &'a Arc<Session>, cases: &[&CaseMeta]) -> Option<Self> {
        let log = &session.cluster.log;
        let named: HashSet<_> = cases.iter().flat_map(|meta| meta.named()).collect();
        if !named.is_subset(&session.settings.named) {
            session.interrupt.run_until_cancelled(session.secrets.read_at_the_start(&named)).await;
        }
        let mut hold = None;
        if cases.iter().any(|meta| meta.is_disruptive()) {
            // Not under the interrupt: it may be restoring after a dead run, and heeds a signal itself.
            match session.hold_lab(session.settings.lock_wait).await.map_err(Stop::from) {
                Ok(held) => hold = Some(held),
                Err(stop) => {
                    for meta in cases {
                        conclude_unrun(log, &meta.id, &stop);
                    }
                    return None;
                }
            }
        } else if let Err(error) = restore_for_reader(session).await {
            log.note(None, format!("another run may have changes on the lab: {error:#}"));
        }
        Some(Self { session, hold })
    }

    async fn attempt(
        &self,
        meta: &CaseMeta,
        admission: Admission,
        body: impl AsyncFnOnce(&mut Cx) -> Result<(), Stop>,
    ) {
        Box::pin(attempt(self.session, self.hold.as_ref().map(Hold::journal), meta, admission, body)).await;
    }

    fn enqueue(&self, meta: &CaseMeta) -> Admission {
        Admission::Queued(self.session.enqueue(meta))
    }

    async fn run(&self, case: &Case, admission: Admission) {
        self.attempt(&case.meta, admission, async |cx: &mut Cx| case.play(cx).await).await;
    }

    async fn close(self) {
        if let Some(hold) = self.hold {
            hold.let_go().await;
        }
        self.session.cluster.watch_pool.note_what_is_down().await;
    }
}

/// Runs one case whose body is a closure, as a test does.
pub async fn run_alone(session: &Arc<Session>, meta: &CaseMeta, body: impl AsyncFnOnce(&mut Cx) -> Result<(), Stop>) {
    if let Err(stop) = screen(session, meta, None) {
        return conclude_unrun(&session.cluster.log, &meta.id, &stop);
    }
    let Some(runner) = Runner::open(session, &[meta]).await else { return };
    runner.attempt(meta, runner.enqueue(meta), async |cx: &mut Cx| within_limit(cx, body).await).await;
    runner.close().await;
}

/// Runs the selected cases: the longest first, and the upgrade last.
pub async fn run_suite(session: &Arc<Session>, cases: &[Case], repeat: usize) {
    let mut runnable = Vec::new();
    for case in cases {
        match screen(session, &case.meta, case.steps()) {
            Ok(()) => runnable.push(case),
            Err(stop) => conclude_unrun(&session.cluster.log, &case.meta.id, &stop),
        }
    }
    runnable.sort_by_key(|case| std::cmp::Reverse(longest_run(&case.meta, session.settings.pace)));
    let metas: Vec<_> = runnable.iter().map(|case| &case.meta).collect();
    let Some(runner) = Runner::open(session, &metas).await else { return };
    session.look_around(&metas).await;
    let (upgrading, others): (Vec<&Case>, Vec<&Case>) =
        runnable.iter().partition(|case| case.meta.needs.contains(&Need::Upgrade));
    for _ in 0..repeat {
        let queued = others.iter().map(|case| runner.run(case, runner.enqueue(&case.meta)));
        queued.collect::<FuturesUnordered<_>>().count().await;
        if session.interrupt.is_cancelled() {
            break;
        }
    }
    session.compare().await;
    let seated = FuturesUnordered::new();
    for case in upgrading {
        seated.push(runner.run(case, Admission::Seated(session.upgrade.seat().await)));
    }
    seated.count().await;
    runner.close().await;
    // The findings quote operators, which may quote Secrets that are newer than the run.
    session.interrupt.run_until_cancelled(session.secrets.read_again(&session.settings.named)).await;
}
