//! A long night's worth of events, written to a real API server as fast as it takes them.

use futures::StreamExt;
use operator_e2e::internal::Call;
use serde_json::json;

use crate::support::binary::{Desk, with_peak_memory};
use crate::support::cluster::TestCluster;
use crate::support::output_of;
use crate::{commands, row, shown, timed};

const EVENTS: usize = 100_000;
const HOSTS: &str = "/apis/metal3.io/v1alpha1/namespaces/default/baremetalhosts";

fn event(index: usize) -> Call {
    let message =
        format!("event {index}: the deployment has 2 of 3 replicas, and is waiting for the rest to become available");
    if index.is_multiple_of(2) {
        return Call::merge(
            format!("{HOSTS}/host-{}/status", index / 2 % 500),
            &json!({"status": {"errorMessage": message}}),
        );
    }
    let condition = |name, is_true: bool| json!({"type": name, "status": if is_true { "True" } else { "False" }, "reason": "Rolling", "message": message, "lastTransitionTime": "2027-01-01T00:00:00Z"});
    let conditions = [
        condition("Available", index % 997 != 1),
        condition("Progressing", index / 70 % 2 == 1),
        condition("Degraded", false),
    ];
    Call::merge(
        format!("/apis/config.openshift.io/v1/clusteroperators/op-{}/status", index / 2 % 35),
        &json!({"status": {"conditions": conditions}}),
    )
}

pub fn long_night() {
    let cluster = TestCluster::sandbox();
    let desk = Desk::new();
    (0..35).for_each(|index| cluster.operator(&format!("op-{index}")));
    let nics: Vec<_> = (0..8).map(|index| json!({"name": format!("eno{index}"), "mac": "52:54:00:00:00:00", "model": "0x8086 0x1572", "pxe": true})).collect();
    for index in 0..500 {
        cluster.call(Call::post(HOSTS, &json!({"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": {"name": format!("host-{index}")}, "spec": {"online": true, "nics": nics}})));
    }
    cluster.config_map("signal", "{v: wait}");
    desk.case(
        "night",
        "throughout: [{object: bmh, stays: {.spec.online: true}}, {object: co, never: {Degraded: True}}]
steps: [{step: Wait, expect: [{object: cm/signal, becomes: {.data.v: go}, within: 2h}]}]",
    );
    let mut started = desk.start(&format!("run cases {}", cluster.flag()));
    started.await_text("night: Wait");
    let writes = futures::stream::iter(0..EVENTS).map(|index| cluster.direct.api.patiently(event(index))).buffered(16);
    cluster.runtime.block_on(writes.for_each(async |reply| drop(reply.unwrap())));
    cluster.patch("cm/signal", "{data: {v: go}}");
    let (run, peak) = with_peak_memory(started);
    let timeline = run.file("timeline.jsonl");
    let recorded = timeline
        .lines()
        .filter(|line| line.contains("\"modified\"") && (line.contains("\"op-") || line.contains("\"host-")))
        .count();
    row(
        "A long night: 40 operators, 500 hosts",
        &format!("{recorded} events, {peak} MB"),
        &format!("{EVENTS} written"),
        "",
        "none lost, under 200 MB",
        recorded == EVENTS && peak < 200,
    );

    let run = run.exits(0);
    let open = |page: &std::path::Path| {
        let mut chromium = desk.command("chromium");
        chromium
            .args(crate::support::CHROMIUM)
            .arg(format!("--screenshot={}", desk.path("page.png").display()))
            .arg(format!("file://{}", page.display()));
        crate::median((0..3).map(|_| timed(|| output_of(&mut chromium))).collect())
    };
    let report = open(&run.artifacts.join("e2e-summary.html"));
    let empty = open(&desk.write("empty.html", ""));
    row(
        "Its report in Chromium, to a screenshot",
        &shown(report),
        &format!("an empty page {}", shown(empty)),
        "",
        "2 s",
        report.as_secs_f64() <= 2.0,
    );

    let replay = timed(|| desk.run(&format!("run cases --replay {}", run.artifacts.display())).exits(0));
    let rate = format!("{:.0} events/s", EVENTS as f64 / replay.as_secs_f64());
    row("Its replay", &shown(replay), "", &rate, "none", true);

    let (changes, rest): (Vec<_>, Vec<_>) =
        timeline.split_inclusive('\n').partition(|line| line.contains("\"modified\""));
    desk.write("tenfold/timeline.jsonl", rest.concat() + &changes.concat().repeat(10));
    let rebuild = |folder: &str| timed(|| desk.run(&format!("report {folder}")).exits(0));
    commands::growth("`report` on 1,000,000 events", rebuild(&run.artifacts.to_string_lossy()), rebuild("tenfold"));
}
