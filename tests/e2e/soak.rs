//! Seeded rounds of kills, cut connections and API restarts at random points.

use std::time::{Duration, Instant};

use crate::support::binary::Desk;
use crate::support::relay::Relay;
use crate::undo::{OWNED, stocked_cluster};

const CASE: &str = "disturbs: []
throughout: [{object: cm/signal, never: {.data.v: bad}}]
steps:
  - step: Begin
    patch: {object: cm/patched, merge: {data: {kept: new, added: x, dropped: null}}}
  - {delete: cm/deleted, expect: [{object: cm/deleted, becomes: absent, within: 2m}]}
  - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: deleted, labels: {test: owned}}, data: {site: defaults}}
  - restore: all
  - patch: {object: cm/patched, json: [{op: add, path: /metadata/labels/more, value: x}]}
  - delete: cm/patched
  - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: created, labels: {test: owned}}}
  - expect: [{object: cm/signal, settles: {.data.v: go}, for: 20ms, within: 2m}]";

fn soak(seeds: impl Iterator<Item = u64>) {
    let mut cluster = stocked_cluster();
    let desk = Desk::new().with("E2E_LEASE_SECONDS", "1");
    let relay = Relay::to(&cluster);
    let before = cluster.settings(&OWNED);
    desk.case("soak", CASE);
    let command = format!("run cases {}", relay.flag(&cluster, &desk));
    cluster.patch("cm/signal", "{data: {v: go}}");
    let clock = Instant::now();
    desk.run(&command).exits(0);
    let whole_run = clock.elapsed();
    for seed in seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        let fault = ["kill", "cut", "restart"][seed as usize % 3];
        let is_planted = seed % 3 != 0 && random.bool();
        // With a planted violation the case is held open until it has happened, so a pass would be a false one.
        cluster.patch("cm/signal", if is_planted { "{data: {v: wait}}" } else { "{data: {v: go}}" });
        let mut started = desk.start(&command);
        if is_planted {
            started.await_text("Begin");
        }
        std::thread::sleep(whole_run.mul_f64(random.f64()));
        let run = if fault == "kill" {
            started.kill()
        } else {
            if fault == "cut" {
                relay.cut()
            } else {
                cluster.restart_api()
            }
            for value in ["bad", "go"].iter().filter(|_| is_planted) {
                cluster.patch("cm/signal", &format!("{{data: {{v: {value}}}}}"));
            }
            std::thread::sleep(Duration::from_millis(random.u64(0..300)));
            relay.mend();
            started.finish()
        };
        let allowed: &[i32] = if is_planted { &[1, 3] } else { &[0, 3] };
        match fault {
            "kill" => drop(Desk::new().run(&format!("restore {}", cluster.flag())).exits(0)),
            _ => assert!(run.code.is_some_and(|code| allowed.contains(&code)), "seed {seed}, {fault}:\n{}", run.text),
        }
        assert_eq!(
            (cluster.settings(&OWNED), cluster.journal()),
            (before.clone(), vec![]),
            "seed {seed}, {fault}:\n{}",
            run.text
        );
        println!("seed {seed}: {fault}, planted {is_planted}, exit {:?}", run.code);
    }
}

#[test]
#[ignore = "run by `just test-long`"]
fn short() {
    soak(0..8);
}

#[rstest::rstest]
#[ignore = "run by `just soak`"]
fn long(#[values(0, 1)] half: u64) {
    let rounds = std::env::var("SOAK_ROUNDS").map_or(210, |rounds| rounds.parse().unwrap());
    soak((0..rounds).filter(|seed| seed % 2 == half));
}
