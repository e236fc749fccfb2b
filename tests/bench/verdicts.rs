//! How fast, how surely and how cheaply a verdict comes.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use operator_e2e::internal::Call;
use operator_e2e::{Expect, Meta, Step};
use serde_json::json;

use crate::support::binary::{BINARY, Desk};
use crate::support::cluster::TestCluster;
use crate::support::output_of;
use crate::support::relay::Relay;
use crate::support::sshd::Sshd;
use crate::{median, oc, row, shown, timed};

const COUNTER: &str = "/api/v1/namespaces/default/configmaps/counter";

fn counting_cluster() -> TestCluster {
    let cluster = TestCluster::bare();
    cluster.config_map("counter", "{v: start}");
    cluster
}

/// From just before a write to the moment when its watcher has the answer. The three take turns.
pub fn latency() {
    const ROUNDS: usize = 100;
    let cluster = counting_cluster();
    let desk = Desk::new();
    for name in ["raw", "ours", "oc"] {
        drop(cluster.create(&format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}}}}}")))
    }
    for name in ["raw", "ours", "oc"] {
        drop(cluster.create(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c, namespace: {name}}}}}")))
    }
    let steps: String = (0..=ROUNDS)
        .map(|round| {
            format!(
                "\n  - {{step: Round, expect: [{{object: cm/c -n ours, becomes: {{.data.v: {round}}}, within: 1m}}]}}"
            )
        })
        .collect();
    desk.case("latency", &format!("steps:{steps}"));
    let mut run = desk
        .command(BINARY)
        .args(["run", "cases"])
        .args(cluster.flag().split(' '))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    // The next step's line is printed only once this one has its verdict.
    let mut rounds =
        BufReader::new(run.stdout.take().unwrap()).lines().map_while(Result::ok).filter(|line| line.ends_with("Round"));
    rounds.next().unwrap();
    let mut raw = cluster
        .runtime
        .block_on(cluster.direct.api.open(Call::get("/api/v1/namespaces/raw/configmaps?watch=true&resourceVersion=0")))
        .unwrap();
    cluster.runtime.block_on(raw.frame());
    let mut samples = [Vec::new(), Vec::new(), Vec::new()];
    for round in 0..ROUNDS {
        let after_write = |namespace: &str, wait: &mut dyn FnMut()| {
            sleep(Duration::from_millis(20));
            let (api, call) = (
                cluster.direct.api.clone(),
                Call::merge(
                    format!("/api/v1/namespaces/{namespace}/configmaps/c"),
                    &json!({"data": {"v": round.to_string()}}),
                ),
            );
            timed(|| {
                cluster.runtime.spawn(async move { api.once(call).await });
                wait();
            })
        };
        samples[0].push(after_write("raw", &mut || drop(cluster.runtime.block_on(raw.frame()).unwrap())));
        samples[1].push(after_write("ours", &mut || drop(rounds.next().unwrap())));
        let mut waiting = oc(&desk, &cluster, &format!("wait cm/c -n oc --for jsonpath={{.data.v}}={round}"))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        sleep(Duration::from_millis(400));
        samples[2].push(after_write("oc", &mut || assert!(waiting.wait().unwrap().success())));
    }
    run.kill().and_then(|()| run.wait()).unwrap();
    let [raw, ours, waited] = samples.map(median);
    let slower = ours.div_duration_f64(raw);
    let faster = waited.div_duration_f64(ours);
    row(
        "Write to verdict, median",
        &shown(ours),
        &format!("raw watch {}", shown(raw)),
        &format!("{slower:.2}x as long"),
        "1.2x at most",
        slower <= 1.2,
    );
    row(
        "The same",
        &shown(ours),
        &format!("`oc wait` {}", shown(waited)),
        &format!("{faster:.1}x faster"),
        "2x",
        faster >= 2.0,
    );
}

fn write_steps(desk: &Desk, count: usize) {
    let step = |index| {
        format!(
            "\n  - {{patch: {{object: cm/counter, merge: {{data: {{v: '{index}'}}}}}}, expect: [{{object: cm/counter, becomes: {{.data.v: {index}}}, within: 1m}}]}}"
        )
    };
    desk.case("steps", &format!("steps:{}", (0..count).map(step).collect::<String>()));
}

/// The same steps through the rstest fixture, in a process of their own.
pub fn library_steps(count: usize) {
    let lab = operator_e2e::lab();
    let meta = Meta::new("steps", "Steps").changes("cm/counter").limit("1h");
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(lab.case(meta, async |cx| {
        for index in 0..count {
            let changed = Expect::object("cm/counter").becomes(json!({".data.v": index})).within("1m");
            cx.step(
                Step::new("Patch")
                    .patch(json!({"object": "cm/counter", "merge": {"data": {"v": index.to_string()}}}))
                    .expect(changed),
            )
            .await?;
        }
        Ok(())
    }));
}

/// Whole processes: start-up, the lock, the journal, the undo and the reports are all in.
pub fn steps() {
    let cluster = counting_cluster();
    let desk = Desk::new();
    let sshd = Sshd::for_lab(&cluster, &desk);
    let script = timed(|| {
        for index in 0..200 {
            output_of(&mut oc(
                &desk,
                &cluster,
                &format!(r#"patch cm/counter --type merge -p '{{"data":{{"v":"{index}"}}}}'"#),
            ));
            output_of(&mut oc(&desk, &cluster, &format!("wait cm/counter --for jsonpath={{.data.v}}={index}")));
        }
    });
    cluster.call(Call::merge(COUNTER, &json!({"data": {"v": "start"}})));
    let through = |interface: &str, count: usize| {
        write_steps(&desk, count);
        let mut library = desk.command(std::env::current_exe().unwrap());
        library.env("BENCH_LIBRARY_STEPS", count.to_string()).env("E2E_ARGS", cluster.flag());
        let mut once = || match interface {
            "library" => desk.spawn(&mut library).finish().exits(0),
            "SSH" => desk.run(&format!("run cases --ssh {}", sshd.destination())).exits(0),
            _ => desk.run(&format!("run cases {}", cluster.flag())).exits(0),
        };
        median((0..3).map(|_| timed(&mut once)).collect())
    };
    for interface in ["CLI", "library", "SSH"] {
        let ours = through(interface, 200);
        let tenfold = through(interface, 2000);
        let faster = script.div_duration_f64(ours);
        row(
            &format!("200 steps of patch-then-expect, {interface}"),
            &shown(ours),
            &format!("`oc patch` and `oc wait` {}", shown(script)),
            &format!("{faster:.0}x faster"),
            "40x",
            faster >= 40.0,
        );
        crate::commands::growth(&format!("2,000 steps, {interface}"), ours, tenfold);
    }
}

pub fn blips() {
    let cluster = counting_cluster();
    let desk = Desk::new();
    let is_over = AtomicBool::new(false);
    desk.case("blips", "throughout: [{object: cm/counter, never: {.data.v: blip}, tolerate: 1m}]\nsteps: [{step: Wait, expect: [{object: cm/counter, becomes: {.data.v: end}, within: 5m}]}]");
    let mut started = desk.start(&format!("run cases {}", cluster.flag()));
    started.await_text("Wait");
    let set = |value: &str, round: usize| {
        cluster.call(Call::merge(COUNTER, &json!({"data": {"v": value, "round": round.to_string()}})))
    };
    let polled = std::thread::scope(|scope| {
        let poller = scope.spawn(|| {
            let mut seen = std::collections::HashSet::new();
            while !is_over.load(Ordering::Relaxed) {
                let start = Instant::now();
                let object = cluster.call(Call::get(COUNTER));
                seen.extend((object["data"]["v"] == "blip").then(|| object["data"]["round"].to_string()));
                sleep(Duration::from_millis(50).saturating_sub(start.elapsed()));
            }
            seen.len()
        });
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..100 {
            set("blip", round);
            sleep(Duration::from_millis(12));
            set("fine", round);
            sleep(Duration::from_millis(random.u64(60..160)));
        }
        is_over.store(true, Ordering::Relaxed);
        poller.join().unwrap()
    });
    set("end", 0);
    let results = started.finish().exits(0).file("results.json");
    let seen: usize = results.split_once(" spells of").unwrap().0.rsplit(' ').next().unwrap().parse().unwrap();
    row(
        "100 blips of about 15 ms",
        &format!("{seen} seen"),
        &format!("a 50 ms poller sees {polled}"),
        &format!("{:.1}x", seen as f64 / polled as f64),
        "100",
        seen == 100,
    );
}

/// Thirty expectations on five operators, with the lock held.
pub fn requests() {
    let cluster = TestCluster::sandbox();
    let desk = Desk::new();
    cluster.config_map("counter", "{v: start}");
    let relay = Relay::to(&cluster);
    let operators =
        ["baremetal", "machine-api", "cluster-autoscaler", "openshift-samples", "openshift-controller-manager"];
    let expectations: Vec<_> = (0..30)
        .map(|index| format!("{{object: co/{}, stays: healthy, for: {}s}}", operators[index % 5], 60 - index))
        .collect();
    desk.case(
        "wait",
        &format!(
            "steps: [{{patch: {{object: cm/counter, merge: {{data: {{v: x}}}}}}}}, {{step: Wait, expect: [{}]}}]",
            expectations.join(", ")
        ),
    );
    let mut started = desk.start(&format!("run cases {}", relay.flag(&cluster, &desk)));
    started.await_text("wait: Wait");
    let before = relay.requests().len();
    let start = Instant::now();
    let mut polls = 0;
    while start.elapsed() < Duration::from_secs(60) {
        cluster.call(Call::get("/apis/config.openshift.io/v1/clusteroperators"));
        polls += 1;
        sleep((Duration::from_millis(50) * polls).saturating_sub(start.elapsed()));
    }
    started.finish().exits(0);
    // The undo begins by reading the patched object.
    let count = relay.requests()[before..].iter().take_while(|line| !line.contains(COUNTER)).count();
    row(
        "API requests in a 60 s wait",
        &count.to_string(),
        &format!("a 50 ms poller makes {polls}"),
        &format!("{:.0}x fewer", f64::from(polls) / count as f64),
        "20 at most",
        count <= 20,
    );
}
