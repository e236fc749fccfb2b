//! It sees everything, and never passes by accident.

use std::time::Duration;

use operator_e2e::internal::{SandboxOptions, Version};
use serde_json::Value;

use crate::support::binary::Desk;
use crate::support::cluster::TestCluster;

#[test]
fn nothing_passes_by_accident() {
    let cluster = TestCluster::sandbox();
    let desk = Desk::new();
    let rows = [
        (
            "true-all-along",
            "object: co/baremetal, becomes: healthy, within: 200ms",
            "failed",
            "in that state all along",
        ),
        (
            "misspelt-operator",
            "object: co/baremetl, never: {Degraded: True}, for: 200ms",
            "failed",
            "did you mean `baremetal`?",
        ),
        ("short-name", "object: co/samples, is: healthy", "failed", "did you mean `openshift-samples`?"),
        (
            "never-entered",
            "object: co/baremetal, settles: {Degraded: True}, for: 1s, within: 200ms",
            "failed",
            "it did not within",
        ),
        (
            "no-transition",
            "object: co/baremetal, is: {Available: {transitioned: true}}",
            "failed",
            "lastTransitionTime has not moved from",
        ),
        ("misspelt-absent", "object: co/baremetl, is: absent", "failed", "nothing to look at"),
        ("misspelt-stays-absent", "object: co/baremetl, stays: absent, for: 200ms", "failed", "nothing to look at"),
        (
            "misspelt-condition",
            "object: co/baremetal, never: {Degradd: True}, for: 200ms",
            "failed",
            "did you mean `Degraded`?",
        ),
        (
            "misspelt-field",
            "object: co/baremetal, never: {.status.nope: x}, for: 200ms",
            "failed",
            ".status.nope is not set",
        ),
        ("misspelt-negated", "object: co/baremetal, is: {.status.nope: {not: x}}", "failed", ".status.nope is not set"),
        (
            "misspelt-unchanged",
            "object: co/baremetal, stays: {.status.nope: {changed: false}}, for: 200ms",
            "failed",
            "is not set",
        ),
        (
            "misspelt-type",
            "object: clusteroperater/baremetal, is: present",
            "blocked",
            "did you mean `clusteroperator`?",
        ),
        (
            "empty-selection",
            "object: pods -n default -l a=b, never: {Ready: False}, for: 200ms",
            "failed",
            "nothing to look at",
        ),
        ("empty-selection-is", "object: pods -n default -l a=b, is: {Ready: True}", "failed", "nothing to look at"),
        (
            "ruled-out",
            "object: co/baremetal, is: healthy, when: {version: '<4.2'}",
            "skipped",
            "no expectation is left",
        ),
        (
            "ruled-out-late",
            "object: co/baremetal, is: healthy, when: {exists: co/other}",
            "skipped",
            "no expectation is left",
        ),
        (
            "gate-shut",
            "object: co, never: {Degraded: True}, for: 200ms, while: {object: co/baremetal, is: absent}",
            "blocked",
            "never held",
        ),
        ("one-of-many", "object: co, is: {Disabled: False}", "failed", "machine-api: no Disabled condition"),
        ("never-existed", "object: co/other, stays: absent, for: 200ms, never-existed: true", "passed", ""),
        ("asks-for-absence", "object: co, is: {Failing: absent}", "passed", ""),
    ];
    for (id, expectation, ..) in rows.iter() {
        desk.case(id, &format!("steps: [{{expect: [{{{expectation}}}]}}]"));
    }
    desk.case("no-step", "throughout: [{object: co, never: {Degraded: True}}]\nsteps: [{when: {exists: co/other}, expect: [{object: co, is: present}]}]");
    desk.case("no-object", "steps: [{delete: cm/none, expect: [{object: cm/none, stays: absent, for: 1s}]}]");
    desk.case("destroys", "steps: [{delete: node/worker-0, expect: [{object: node/worker-0, is: absent}]}]");
    let ignored = [
        ("status-lost", "object: co/baremetal, merge: {status: {conditions: []}}", "with `subresource: status`"),
        ("json-lost", "object: co/baremetal, json: [{op: remove, path: /status/conditions}]", "ignore its `status`"),
        ("spec-lost", "object: node/worker-0, subresource: status, merge: {spec: {unschedulable: true}}", "`spec`"),
        ("field-lost", "object: node/worker-0, merge: {spec: {unschedulabel: true}}", "unknown field"),
    ];
    for (id, patch, _) in ignored {
        desk.case(id, &format!("steps: [{{patch: {{{patch}}}, expect: [{{object: co/baremetal, is: healthy}}]}}]"));
    }
    let run = desk.run(&format!("run cases {}", cluster.flag())).exits(1);
    let run = ignored.iter().fold(run, |run, (id, _, words)| run.judged(id, "blocked", words));
    let run = rows.iter().fold(run, |run, (id, _, verdict, words)| run.judged(id, verdict, words));
    run.judged("no-step", "skipped", "")
        .judged("no-object", "blocked", "does not exist")
        .judged("destroys", "skipped", "--allow destroy")
        .says("stand-in operators");
    desk.run(&format!("run cases/ruled-out.yaml {}", cluster.flag())).exits(3);
}

#[test]
#[ignore = "run by `just test-long`"]
fn a_hundred_of_a_hundred_blips_fail_a_never() {
    let cluster = TestCluster::sandbox();
    let desk = Desk::new();
    let rows: Vec<_> = (0..100).map(|index| format!("{{name: op{index}}}")).collect();
    (0..100).for_each(|index| cluster.operator(&format!("op{index}")));
    cluster.operator("flapping");
    let watch = "{step: 'Watch ${name}.', expect: [{object: 'co/${name}', never: {Available: False}, for: 10m}]}";
    desk.case("blip", &format!("for-each: [{}]\nsteps: [{watch}]", rows.join(", ")));
    desk.case("flap", "throughout: []\nsteps: [{step: Flap, expect: [{object: co/flapping, stays: {Available: True}, for: 10m, tolerate: 2s}]}]");
    let mut started = desk.start(&format!("run cases --jobs 101 {}", cluster.flag()));
    let blip = |operator: &str| {
        cluster.set_available(operator, "False", "gone for 10 ms");
        std::thread::sleep(Duration::from_millis(10));
        cluster.set_available(operator, "True", "");
    };
    for index in 0..100 {
        started.await_text(&format!("Watch op{index}."));
        blip(&format!("op{index}"));
    }
    while !started.has_exited() {
        blip("flapping");
    }
    let run = started.finish().exits(1).says("0 passed, 101 failed").judged("flap", "failed", "spells of");
    run.judged("blip[op7]", "failed", "op7: Available=False (Scripted) \"gone for 10 ms\"")
        .says("transitions:")
        .says("at cases/blip.yaml:4")
        .says("warning: op7: bystander");
}

#[test]
fn a_step_without_an_action_begins_where_the_last_was_decided() {
    let cluster = TestCluster::bare();
    let desk = Desk::new();
    cluster.config_map("a", "{v: '0'}");
    // The first step's proof of life takes a second, and the blip falls into it.
    desk.case("gapless", "steps:
  - {step: First, expect: [{object: cm/a, becomes: {.data.v: 1}, within: 2m}, {object: cm -l test=owned, stays: present}]}
  - {step: Second, expect: [{object: cm/a, never: {.data.v: bad}, for: 2m}]}");
    let mut started = desk.start(&format!("run cases {}", cluster.flag()));
    started.await_text("First");
    for value in ["'1'", "bad", "'1'"] {
        cluster.patch("cm/a", &format!("{{data: {{v: {value}}}}}"));
    }
    started.finish().exits(1).judged("gapless", "failed", "step 2: Second");
}

#[test]
fn gates_block_and_name_their_cause() {
    let cluster = TestCluster::sandbox();
    let desk = Desk::new();
    cluster.config_map("a", "{v: '0'}");
    cluster.operator("sick");
    cluster.set_available("sick", "False", "down since yesterday");
    let change =
        "steps: [{patch: {object: cm/a, merge: {data: {v: '1'}}}, expect: [{object: cm/a, is: {.data.v: 1}}]}]";
    desk.case("on-sick", &format!("disturbs: [sick]\n{change}"));
    desk.case("on-well", &format!("disturbs: [baremetal]\n{change}"));
    let target = format!("{} --time-scale 0.005", cluster.flag());
    let run = desk
        .run(&format!("run cases {target}"))
        .exits(3)
        .judged("on-sick", "blocked", "down since yesterday")
        .judged("on-well", "passed", "");
    run.says("warning: sick: available").says("from before the run");
    desk.run(&format!("run cases --id on-well --strict {target}")).exits(1);
    desk.run(&format!("doctor cases {target}")).exits(3).says("which blocks on-sick");

    desk.case(
        "spoils",
        &format!("disturbs: [baremetal]\nrecover-within: 21m\nrecovered: [{{object: co/sick, is: healthy}}]\n{change}"),
    );
    let run =
        desk.run(&format!("run cases --id spoils,on-well --jobs 1 {target}")).exits(4).says("the lab did not recover");
    assert_eq!(
        run.judged("spoils", "failed", "Give the lab back")
            .judged("on-well", "blocked", "not recovered from spoils")
            .results()["lab_clean"],
        false
    );

    desk.run(&format!("run cases --id on-well --deadline 1m {}", cluster.flag())).exits(3).judged(
        "on-well",
        "blocked",
        "--deadline",
    );
}

#[test]
fn independent_cases_overlap_and_others_do_not() {
    let cluster = TestCluster::bare();
    let desk = Desk::new();
    let waits = |mine: &str, awaited: &str| {
        format!(
            "disturbs: []\nsteps: [{{patch: {{object: cm/{mine}, merge: {{data: {{v: x}}}}}}, expect: [{{object: cm/{awaited}, settles: {{.data.v: go}}, for: 10ms, within: 2m}}]}}]"
        )
    };
    for name in ["a", "b", "signal"] {
        cluster.config_map(name, "{v: '0'}");
    }
    for (id, mine) in [("first", "a"), ("second", "b"), ("rival", "a")] {
        desk.case(id, &waits(mine, "signal"));
    }
    let mut started = desk.start(&format!("run cases {}", cluster.flag()));
    for step in ["first: oc patch", "second: oc patch"] {
        started.await_text(step);
    }
    cluster.patch("cm/signal", "{data: {v: go}}");
    let span = |case: Value| ["from", "to"].map(|end| case["attempts"][0][end].as_f64().unwrap());
    let run = started.finish().exits(0);
    assert!(span(run.case("rival"))[0] >= span(run.case("first"))[1]);

    let run = desk.run(&format!("run cases --jobs 1 {}", cluster.flag())).exits(0);
    assert!(["first", "rival", "second"].map(|id| span(run.case(id))).as_flattened().is_sorted());
}

#[test]
fn known_issues_excuse_only_what_they_describe() {
    let cluster = TestCluster::sandbox();
    let desk = Desk::new();
    desk.case("strict", "disturbs: [baremetal]
steps: [{delete: provisioning/provisioning-configuration, expect: [{object: co/baremetal, stays: {Available: True, Progressing: False}, for: 3m}]}]");
    let run_on = |target: &str, entry: &str| {
        // The operator gives no reason for being unavailable, and that clause needs an entry of its own.
        let unavailable = "- {bug: b, case: strict, message: 'Available=False$', expires: 2999-01-01}";
        desk.write(
            "known.yaml",
            format!("- {{bug: 'https://bugs.example.com/1', case: strict, {entry}}}\n{unavailable}"),
        );
        desk.run(&format!("run cases --known-issues known.yaml {target}"))
    };
    let fits = "reason: ResourceNotFound, longest: 30s, releases: '>=4.19', expires: 2999-01-01";
    let live = run_on(&format!("--time-scale 0.05 {}", cluster.flag()), fits);
    let live = live.exits(0).judged("strict", "known", "bugs.example.com/1");
    let run = |entry: &str| run_on(&format!("--replay {}", live.artifacts.display()), entry);
    run("reason: ResourceNotFound, longest: 1ms, expires: 2999-01-01").exits(1).says("no longer matches");
    run("reason: Another, expires: 2999-01-01").exits(1);
    run("reason: ResourceNotFound, releases: '4.10', expires: 2999-01-01").exits(1);
    run("reason: ResourceNotFound, expires: 2020-01-01").exits(1).says("expired on 2020-01-01");
    run("expires: 2999-01-01").exits(2).says("known.yaml:1: give the `reason` or `message`");
}

#[test]
fn a_known_fault_does_not_hide_another_in_the_same_check() {
    let cluster = TestCluster::bare();
    let desk = Desk::new();
    for name in ["a", "b"] {
        cluster.config_map(name, "{v: fine}");
    }
    desk.write("known.yaml", "- {bug: b, case: all, message: 'a: .*known', expires: 2999-01-01}");
    let run = |second: &str| {
        let set =
            |name: &str, value: &str| format!("{{patch: {{object: cm/{name}, merge: {{data: {{v: {value}}}}}}}}}");
        desk.case(
            "all",
            &format!(
                "throughout: [{{object: cm -l test=owned, stays: {{.data.v: fine}}}}]\nsteps: [{}, {}]",
                set("a", "known"),
                set("b", second)
            ),
        );
        desk.run(&format!("run cases --known-issues known.yaml --time-scale 0.01 {}", cluster.flag()))
    };
    run("fine").exits(0).judged("all", "known", "");
    run("other").exits(1).judged("all", "failed", "b: .data.v=\"other\"");
}

#[rstest::rstest]
#[case("4.22", "ReleaseAccepted=False (RetrievePayload) \"Retrieving payload failed")]
#[case("4.9", "Failing=True (ImageVerificationFailed)")]
#[ignore = "run by `just test-long`"]
fn the_shipped_upgrade_case_if_refused_ends_with_its_message_and_is_withdrawn(
    #[case] release: Version,
    #[case] message: &str,
) {
    let cluster = TestCluster::with(&SandboxOptions::new(Some(release), None).unwrap());
    let desk = Desk::new();
    let upgrade = format!(
        "run --id upgrade-transition-times --time-scale 0.1 {} --upgrade-to example.invalid/release@sha256:{}",
        cluster.flag(),
        "1".repeat(64)
    );
    desk.run(&upgrade).exits(3).says("needs --allow upgrade");
    desk.run(&format!("{upgrade} --allow upgrade")).exits(3).judged("upgrade-transition-times", "blocked", message);
    assert_eq!(cluster.get("clusterversion/version")["spec"]["desiredUpdate"], Value::Null);
    desk.run(&format!("{upgrade} --allow upgrade --upgrade-force")).exits(0);
    assert_eq!(cluster.get("clusterversion/version")["spec"]["desiredUpdate"]["force"], true);
}

#[test]
fn a_mixed_outcome_is_no_pass_and_a_baseline_tells_what_is_new() {
    let cluster = TestCluster::bare();
    let desk = Desk::new();
    cluster.config_map("a", "{v: '0'}");
    desk.case("flaky", "steps: [{step: Wait, expect: [{object: cm/a, is: {.data.v: 0}}, {object: cm/a, becomes: {.data.v: 1}, within: 2m}]}]");
    let mut started = desk.start(&format!("run cases --repeat 2 {}", cluster.flag()));
    started.await_text("Wait");
    cluster.patch("cm/a", "{data: {v: '1'}}");
    let mixed = started.finish().exits(1).judged("flaky", "failed", "1 of 2 attempts failed");
    assert_eq!(mixed.case("flaky")["pass_rate"], 0.5);

    desk.case("flaky", "steps: [{expect: [{object: cm/a, is: present}]}]");
    desk.case("fresh", "steps: [{expect: [{object: cm/a, is: absent}]}]");
    let next = desk
        .run(&format!("run cases --baseline {} {}", mixed.artifacts.display(), cluster.flag()))
        .says("flaky; fixed")
        .says("fresh; new");
    desk.run(&format!("report {0} --baseline {0}", next.artifacts.display())).exits(0).says("fresh; still failing");
}
