//! Edited cases against a record. That an unchanged one gets its live verdict is checked after every run of every test.

use crate::support::binary::Desk;
use crate::undo::stocked_cluster;

const CASE: &str = "disturbs: []
steps:
  - patch: {object: cm/patched, merge: {data: {kept: new}}}
    expect: [{object: cm/patched, settles: {.data.kept: new}, for: 1s, within: 1m}]
  - delete: cm/deleted
    expect: [{object: cm/deleted, becomes: absent, within: 1m}]
recovered: [{object: cm/patched, is: {.data.kept: old}}]";

#[test]
fn an_edited_case_is_judged_anew_or_told_what_the_record_lacks() {
    let cluster = stocked_cluster();
    let desk = Desk::new();
    cluster.patch("cm/patched", r#"{data: {file: "line one\nline two"}}"#);
    desk.case("tuned", CASE);
    let live = desk.run(&format!("run cases --time-scale 0.2 {}", cluster.flag())).exits(0);
    assert!(!live.file("timeline.jsonl").contains("line two"));
    drop(cluster);
    let settles = "settles: {.data.kept: new}, for: 1s, within: 1m";
    for (from, to, verdict, words) in [
        (settles, "becomes: {.data.kept: new, .data.dropped: old}, within: 1s", "passed", ""),
        (settles, "stays: {.data.kept: {matches: 'old|new'}}, for: 200ms", "passed", ""),
        ("object: cm/patched, settles", "object: configmap/patched, settles", "passed", ""),
        (settles, "never: {.data.kept: new}, for: 1h", "failed", "patched: .data.kept=\"new\""),
        ("is: {.data.kept: old}", "is: {.data.kept: new}", "blocked", "the record lacks the last"),
        ("for: 1s", "for: 1m", "blocked", "of this window: the next action began"),
        ("cm/deleted, becomes", "cm/signal, becomes", "blocked", "the record lacks cm/signal"),
        ("delete: cm/deleted", "delete: cm/signal", "blocked", "lacks this action here: oc delete cm/signal"),
        ("{.data.kept: new}, for", "{.data.file: {matches: two}}, for", "blocked", "lacks .data.file of cm/patched"),
        ("{.data.kept: new}, for", "{.immutable: absent}, for", "blocked", "what the schema of cm/patched says"),
    ] {
        assert!(CASE.contains(from));
        desk.case("tuned", &CASE.replace(from, to));
        let replayed = desk.run(&format!("run cases --replay {}", live.artifacts.display())).says("This was a replay");
        replayed.judged("tuned", verdict, words);
    }
    desk.case("other", CASE);
    desk.run(&format!("run cases --replay {}", live.artifacts.display())).judged("other", "blocked", "lacks the case");
    desk.run(&format!("run cases --replay {0} --artifacts {0}", live.artifacts.display()))
        .exits(2)
        .says("would overwrite");
}

#[test]
fn a_stored_record_of_format_2_replays_and_one_of_format_1_says_why_not() {
    let desk = Desk::new();
    desk.write("case.yaml", include_str!("stored/format-2/case.yaml"));
    desk.write("two/timeline.jsonl", include_str!("stored/format-2/timeline.jsonl"));
    let live = desk.run("report two").exits(0).with_artifacts(desk.path("two")).case("stored");
    let stored: serde_json::Value = serde_json::from_str(include_str!("stored/format-2/results.json")).unwrap();
    assert_eq!(live, stored["cases"][0]);
    desk.run("run case.yaml --replay two").exits(1).judged("stored", "failed", live["message"].as_str().unwrap());

    desk.write("one/timeline.jsonl", include_str!("stored/format-1/timeline.jsonl"));
    desk.run("run case.yaml --replay one").exits(2).says("has format 1");
}

#[test]
fn a_failure_of_format_1_is_still_excused_by_its_known_issue() {
    let desk = Desk::new();
    let issue = r#""known_issues":[{"bug":"b","case":"delete-provisioning-cr","message":"did not within","expires":"2999-01-01"}]"#;
    desk.write(
        "one/timeline.jsonl",
        include_str!("stored/format-1/timeline.jsonl").replacen(r#""known_issues":[]"#, issue, 1),
    );
    desk.run("report one").exits(0).with_artifacts(desk.path("one")).judged(
        "delete-provisioning-cr",
        "known",
        "known issue b",
    );
}
