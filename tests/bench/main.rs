//! `just bench`: each row is measured side by side with its peer, on a real API server.

mod commands;
mod night;
mod ssh;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../e2e/support/mod.rs"]
mod support;
mod verdicts;

use std::process::Command;
use std::time::{Duration, Instant};

use support::binary::Desk;
use support::cluster::TestCluster;

fn main() {
    if let Ok(steps) = std::env::var("BENCH_LIBRARY_STEPS") {
        return verdicts::library_steps(steps.parse().unwrap());
    }
    let rows: [(&str, fn()); 9] = [
        ("latency", verdicts::latency),
        ("steps", verdicts::steps),
        ("blips", verdicts::blips),
        ("requests", verdicts::requests),
        ("suites", commands::suites),
        ("ssh", ssh::tunnel),
        ("night", night::long_night),
        ("offline", commands::offline),
        ("scale", commands::scale),
    ];
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    assert!(wanted.iter().all(|name| rows.iter().any(|row| row.0 == name)), "the rows are {:?}", rows.map(|row| row.0));
    println!("| Measure | operator-e2e | Beside it | Ratio | Target | |\n|---|---|---|---|---|---|");
    rows.iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
        .for_each(|(_, measure)| measure());
}

fn row(measure: &str, ours: &str, peer: &str, ratio: &str, target: &str, is_met: bool) {
    println!("| {measure} | {ours} | {peer} | {ratio} | {target} | {} |", if is_met { "met" } else { "MISSED" });
}

fn shown(duration: Duration) -> String {
    match duration.as_secs_f64() {
        seconds if seconds >= 1.0 => format!("{seconds:.2} s"),
        seconds if seconds >= 0.02 => format!("{:.0} ms", seconds * 1e3),
        seconds => format!("{:.2} ms", seconds * 1e3),
    }
}

fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort();
    samples[samples.len() / 2]
}

fn oc(desk: &Desk, cluster: &TestCluster, arguments: &str) -> Command {
    let mut command = desk.command(support::tool("oc/bin/oc"));
    command.env("KUBECONFIG", &cluster.kubeconfig).args(shlex::split(arguments).unwrap());
    command
}
