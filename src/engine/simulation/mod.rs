//! The engine, from the bytes of a watch to a verdict and its replay, on seeded histories whose truth is known.

mod history;
mod server;
mod truth;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::history::{Fault, History, Trouble};
use self::server::Server;
use self::truth::Plan;
use super::case::Case;
use super::context::Cx;
use super::verdict::{judge, prepare};
use super::view::View;
use crate::access::Access;
use crate::api::{Api, OUTAGE_WAIT};
use crate::case::parse_cases;
use crate::cluster::Cluster;
use crate::judge::Verdict;
use crate::model::{Facts, Pace};
use crate::sources::{Live, Record, Replay, Source};
use crate::timeline::{Event, Log, Packer};

async fn verdict_on(case: &Case, source: impl Source + 'static) -> (Verdict, String) {
    let mut cx = Cx::new(&case.meta, Pace::REAL, &Log::discarding(), View::new(source), None);
    let never = CancellationToken::new();
    let stop = match prepare(&mut cx, &[], &never).await {
        Ok(()) => judge(&mut cx, &never, async |cx: &mut Cx| case.play(cx).await).await,
        Err(stop) => Some(stop),
    };
    stop.map_or((Verdict::Passed, String::new()), |stop| (stop.verdict, stop.message))
}

/// The verdict of a live run, and its record as it would be stored.
async fn play(case: &Case, history: &History) -> ((Verdict, String), Vec<String>) {
    let stored = Arc::new(Mutex::new((Packer::default(), Vec::new())));
    let sink = stored.clone();
    let log = Log::new(move |entry| {
        if let Event::Observed { mut what, .. } = entry.event {
            let (packer, lines) = &mut *sink.lock();
            packer.pack(&mut what);
            lines.push(serde_json::to_string(&what).unwrap());
        }
    });
    let server = Arc::new(Server { history: history.clone(), start: Instant::now() });
    if let Some(Fault { trouble: Trouble::Freeze, from, until }) = history.fault {
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_millis(from)).await;
            tokio::time::advance(Duration::from_millis(until - from)).await;
        });
    }
    let api = Api::over(Arc::new(move || Ok(server.client())), None, OUTAGE_WAIT).await.unwrap();
    let config = kube::Config::new("http://simulated.invalid".parse().unwrap());
    let access = Access { config, host: None, lab: Default::default(), route: String::new() };
    let cluster = Cluster::over(access, api, log).await.unwrap();
    let _proving = cluster.watch_pool.prove_the_link();
    let verdict = verdict_on(case, Live::new(&cluster, Some((String::new(), Arc::default())))).await;
    let lines = std::mem::take(&mut stored.lock().1);
    (verdict, lines)
}

/// Returns the verdict, and whether there was a fault.
fn simulate(seed: u64) -> Result<(Verdict, bool), String> {
    let mut random = fastrand::Rng::with_seed(seed);
    let history = History::random(&mut random);
    let plan = Plan::random(&mut random);
    let text = plan.to_yaml(random.bool());
    let case = Case::from(parse_cases("simulated.yaml", &text, &|_| Err(String::new())).unwrap().remove(0));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let (live, lines) = runtime.block_on(play(&case, &history));
    let mut record = Record::default();
    for line in &lines {
        record.push(serde_json::from_str(line).unwrap());
    }
    let replayed = runtime.block_on(verdict_on(&case, Replay::new(record, Facts::default())));
    let truth = if plan.passes(&history) { Verdict::Passed } else { Verdict::Failed };
    let is_right = live.0 == truth || (live.0 == Verdict::Blocked && history.fault.is_some());
    if is_right && replayed == live {
        return Ok((live.0, history.fault.is_some()));
    }
    let writes: Vec<_> = history.writes.iter().map(|write| format!("{write:?}")).collect();
    Err(format!(
        "seed {seed}: truly {truth}, with {:?}\nlive: {live:?}\nreplayed: {replayed:?}\n{text}{}\n{}",
        history.fault,
        writes.join("\n"),
        lines.join("\n")
    ))
}

fn hold_to_the_truth(seeds: Range<u64>) {
    let (right, wrong): (Vec<_>, Vec<_>) = seeds.clone().map(simulate).partition(Result::is_ok);
    let wrong: Vec<_> = wrong.into_iter().filter_map(Result::err).collect();
    let headlines: Vec<_> = wrong.iter().take(20).filter_map(|report| report.lines().next()).collect();
    assert!(wrong.is_empty(), "{} are wrong:\n{}\n{}", wrong.len(), headlines.join("\n"), wrong[0]);
    let mut counts = BTreeMap::<_, usize>::new();
    for outcome in right.into_iter().flatten() {
        *counts.entry(outcome).or_default() += 1;
    }
    println!("seeds {seeds:?}, by verdict and whether there was a fault: {counts:?}");
    // An engine that blocked whenever something went wrong would never be wrong either.
    let with_a_fault = |verdict| counts[&(verdict, true)];
    assert!(with_a_fault(Verdict::Blocked) < with_a_fault(Verdict::Passed) + with_a_fault(Verdict::Failed));
}

#[rstest::rstest]
fn no_verdict_is_false(#[values(0, 1000)] first: u64) {
    hold_to_the_truth(first..first + 1000);
}

#[rstest::rstest]
fn nor_is_one_of_the_rarest_kinds(
    #[values(26_429, 28_425, 43_758, 52_889, 56_183, 56_281, 57_950, 58_934, 61_656, 64_723, 64_893, 69_661, 92_928)]
    seed: u64,
) {
    if let Err(report) = simulate(seed) {
        panic!("{report}");
    }
}

#[rstest::rstest]
#[ignore = "run by `just soak`"]
fn long(#[values(0, 50_000)] first: u64) {
    hold_to_the_truth(first..first + 50_000);
}
