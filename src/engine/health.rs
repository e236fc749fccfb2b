//! The gate before a case, and the recovery after it.

use std::time::Duration;

use super::stop::Stop;
use super::view::View;
use crate::case::CaseMeta;
use crate::judge::{Check, Verdict};
use crate::model::Need;
use crate::model::{Expectation, Mode, Objects, Pace, State};
use crate::parse::{Typed, yaml};

/// How long a case's operators get to be healthy before it.
pub const GATE_WAIT: Duration = Duration::from_secs(5 * 60);
/// Real status has been seen to lag an action by 19 s.
pub const HEALTHY_FOR: Duration = Duration::from_secs(30);

fn healthy(operator: &str) -> Expectation {
    Expectation::built_in(Objects::operator(operator), State::healthy())
}

fn built_in(text: &str) -> Result<Expectation, Stop> {
    Ok(Expectation::read(&yaml::document("(built in)", text)?)?)
}

/// Waits until all of the `is` checks have held for `hold`, and hold together.
async fn await_all(
    view: &mut View,
    checks: &[Expectation],
    limit: Duration,
    hold: Duration,
) -> Result<Vec<Check>, Stop> {
    let mut waited = Duration::ZERO;
    loop {
        let within = limit.saturating_sub(waited).max(Duration::from_millis(1));
        let settles = |check: &Expectation| Expectation {
            mode: Mode::Reach { states: check.states().to_vec(), must_enter: false, within, hold },
            ..check.clone()
        };
        view.catch_up(&[]).await?;
        let start = view.now();
        let mut results = view.judge_now(checks.iter().map(settles).collect()).await?;
        let has_passed = |results: &[Check]| results.iter().all(|result| result.verdict == Verdict::Passed);
        if has_passed(&results) && checks.len() > 1 {
            // The first to settle may have broken again while the last was awaited.
            results = view.judge_now(checks.to_vec()).await?;
        }
        // A blind span is no reason to give up here: a new window can be opened.
        waited += view.now() - start;
        if has_passed(&results) || waited >= limit || view.now() == start {
            return Ok(results);
        }
    }
}

/// Blocks a case whose operators are not healthy.
pub async fn gate(view: &mut View, meta: &CaseMeta, pace: Pace) -> Result<(), Stop> {
    let mut checks: Vec<_> = meta.disturbed().iter().map(|operator| healthy(operator)).collect();
    // A host carries any operator's pods, so a host case that judges them all needs them all to be well.
    if meta.needs.contains(&Need::Hosts) && meta.watches.iter().any(|objects| objects.are_all_operators()) {
        checks.push(built_in("{object: co, is: {Available: True, Degraded: False}}")?);
    }
    if meta.needs.contains(&Need::Upgrade) {
        checks.push(built_in("{object: clusterversion/version, is: {Failing: False, Progressing: False}}")?);
    }
    if checks.is_empty() {
        return Ok(());
    }
    for check in &mut checks {
        check.place = meta.place.clone();
    }
    let results = await_all(view, &checks, pace.deadline(GATE_WAIT), Duration::ZERO).await?;
    Stop::unless_all_pass("the lab was not healthy before the case", &results)
        .map_err(|stop| Stop::blocked(stop.message))
}

/// Waits until the lab has recovered. `limit` is already scaled.
pub async fn recover(
    view: &mut View,
    disturbs: &[String],
    recovered: Vec<Expectation>,
    limit: Duration,
    pace: Pace,
) -> Result<Vec<Check>, Stop> {
    let limit = view.begin_recovery(limit).await?;
    await_all(view, &recovery_checks(disturbs, recovered), limit, pace.length(HEALTHY_FOR)).await
}

/// The same checks, on one fresh read.
pub async fn recovered_now(
    view: &mut View,
    disturbs: &[String],
    recovered: Vec<Expectation>,
) -> Result<Vec<Check>, Stop> {
    view.begin_recovery(Duration::ZERO).await?;
    view.judge_now(recovery_checks(disturbs, recovered)).await
}

fn recovery_checks(disturbs: &[String], recovered: Vec<Expectation>) -> Vec<Expectation> {
    disturbs.iter().map(|operator| healthy(operator)).chain(recovered).collect()
}
