//! Dropped, dead and forgetful connections.

use serde_json::json;

use crate::support::binary::Desk;
use crate::support::relay::Relay;
use crate::undo::{CHANGES_THEN_WAITS, OWNED, stocked_cluster};

/// Holds `guard` on `cm/patched` until the test gives the signal.
fn guarded(guard: &str) -> String {
    format!(
        "throughout: [{{object: cm/patched, {guard}}}]\nsteps: [{{step: Wait, expect: [{{object: cm/signal, becomes: {{.data.v: go}}, within: 5m}}]}}]"
    )
}

#[test]
fn a_resumed_watch_loses_no_event_but_its_timing() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    let relay = Relay::to(&cluster);
    desk.case("strict", &guarded("never: {.data.kept: bad}"));
    desk.case("tolerant", &guarded("never: {.data.kept: bad}, tolerate: 200ms"));
    desk.case("unaffected", &guarded("stays: {.data.dropped: old}"));
    let mut started = desk.start(&format!("run cases {}", relay.flag(&cluster, &desk)));
    for id in ["strict", "tolerant", "unaffected"] {
        started.await_text(&format!("{id}: Wait"));
    }
    relay.cut();
    for value in ["bad", "old"] {
        cluster.patch("cm/patched", &format!("{{data: {{kept: {value}}}}}"));
    }
    cluster.patch("cm/signal", "{data: {v: go}}");
    std::thread::sleep(std::time::Duration::from_millis(300));
    relay.mend();
    started.finish().judged("strict", "failed", "replayed").judged("tolerant", "blocked", "timing").judged(
        "unaffected",
        "passed",
        "",
    );
}

#[test]
fn a_connection_that_dies_without_a_sound_passes_nothing() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    let relay = Relay::to(&cluster);
    let watch = |expectation: &str| format!("steps: [{{step: Wait, expect: [{{{expectation}, for: 8s}}]}}]");
    desk.case("named", &watch("object: cm/patched, never: {.data.kept: bad}"));
    desk.case("transient", &watch("object: secret/brief, never: present, never-existed: true"));
    let mut started = desk.start(&format!("run cases {}", relay.flag(&cluster, &desk)));
    for id in ["named", "transient"] {
        started.await_text(&format!("{id}: Wait"));
    }
    relay.go_silent();
    for value in ["bad", "old"] {
        cluster.patch("cm/patched", &format!("{{data: {{kept: {value}}}}}"));
    }
    cluster.create("{apiVersion: v1, kind: Secret, metadata: {name: brief}}");
    cluster.delete("secret/brief");
    started.finish().judged("named", "failed", "replayed").judged("transient", "failed", "replayed");
}

#[test]
fn lost_history_blocks_a_window_and_an_outage_costs_neither_lock_nor_undo() {
    let mut cluster = stocked_cluster();
    let desk = Desk::new().with("E2E_LEASE_SECONDS", "1");
    let relay = Relay::to(&cluster);
    let before = cluster.settings(&OWNED);
    desk.case(
        "changes",
        &format!("throughout: [{{object: cm/signal, never: {{.data.v: bad}}}}]\n{CHANGES_THEN_WAITS}"),
    );
    let mut started = desk.start(&format!("run cases {}", relay.flag(&cluster, &desk)));
    started.await_text("Wait for the test");
    relay.cut();
    for value in ["bad", "go"] {
        cluster.patch("cm/signal", &format!("{{data: {{v: {value}}}}}"));
    }
    cluster.restart_api();
    relay.mend();
    let run = started.finish().exits(3).judged("changes", "blocked", "blind");
    assert!(run.file("timeline.jsonl").contains("\"event\":\"blind\""));
    assert_eq!((cluster.settings(&OWNED), cluster.journal()), (before, vec![]));
}

#[test]
fn a_lab_that_stays_away_blocks_and_keeps_its_undo() {
    let cluster = stocked_cluster();
    let desk = Desk::new().with("E2E_LEASE_SECONDS", "1");
    let relay = Relay::to(&cluster);
    let before = cluster.settings(&OWNED);
    desk.case("changes", &format!("recover-within: 1s\n{}", CHANGES_THEN_WAITS.replace("within: 5m", "within: 4s")));
    let flag = relay.flag(&cluster, &desk);
    let mut started = desk.start(&format!("run cases --outage-wait 1s {flag}"));
    started.await_text("Wait for the test");
    relay.cut();
    started.finish().exits(4).judged("changes", "blocked", "not known to be alive");
    let unreached = desk.run(&format!("run cases {flag}")).exits(3).judged("changes", "blocked", "cannot be reached");
    assert!(unreached.file("junit_operator-e2e.xml").contains("errors=\"1\""));
    relay.mend();
    desk.run(&format!("restore --time-scale 60 {flag}")).exits(0);
    assert_eq!(cluster.settings(&OWNED), before);
}

#[test]
fn a_write_whose_reply_is_lost_is_made_once_and_undone() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    cluster.patch("cm/patched", "{metadata: {finalizers: [example.com/first]}}");
    let relay = Relay::to(&cluster);
    let before = cluster.settings(&OWNED);
    let maps = "/api/v1/namespaces/default/configmaps";
    let append =
        "  - patch: {object: cm/patched, json: [{op: add, path: /metadata/finalizers/-, value: example.com/second}]}\n";
    desk.case("changes", &CHANGES_THEN_WAITS.replace("steps:\n", &format!("steps:\n{append}")));
    let writes = [format!("PATCH {maps}/patched"), format!("DELETE {maps}/deleted"), format!("POST {maps}")];
    for write in writes.iter() {
        relay.lose_reply_to(write);
    }
    relay.lose_reply_to("POST /api/v1/namespaces/operator-e2e/secrets");
    let mut started = desk.start(&format!("run cases {}", relay.flag(&cluster, &desk)));
    started.await_text("Wait for the test");
    assert_eq!(cluster.get("cm/patched")["metadata"]["finalizers"], json!(["example.com/first", "example.com/second"]));
    let sent = |write: &String| {
        relay.requests().iter().filter(|line| line.starts_with(write) && !line.contains("dryRun")).count()
    };
    assert_eq!(writes.each_ref().map(sent), [2, 1, 1], "the case has two patches");
    for write in writes.iter() {
        relay.lose_reply_to(write);
    }
    cluster.patch("cm/signal", "{data: {v: go}}");
    started.finish().exits(0);
    assert_eq!((cluster.settings(&OWNED), cluster.journal()), (before, vec![]));
}
