//! What each kind of state means, on scripted objects.

use std::sync::Arc;
use std::time::Duration;

use rstest::rstest;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Change, Check, Judge, Key, KnownIssue, Moment, Outset, Role, Verdict, World, excuse_case};
use crate::model::{Expectation, Schemas, TypeName};
use crate::parse::{Typed, yaml};

const BLOCKED: Verdict = Verdict::Blocked;
const FAILED: Verdict = Verdict::Failed;
const PASSED: Verdict = Verdict::Passed;

fn schemas() -> Schemas {
    let of = |name: &str| json!({"type": name});
    let map = |properties: Value| json!({"type": "object", "properties": properties});
    let list = |items: Value| json!({"type": "array", "items": items});
    let labels = json!({"type": "object", "additionalProperties": of("string")});
    let container = map(json!({"name": of("string"), "readOnly": of("boolean")}));
    let ended = map(json!({"exitCode": of("integer")}));
    let mut thing = map(json!({
        "metadata": map(json!({"uid": of("string"), "labels": labels, "finalizers": list(of("string"))})),
        "spec": map(json!({"paused": of("boolean"), "replicas": of("integer"), "containers": list(container)})),
        "status": map(json!({"ready": of("integer"), "phase": of("string"), "ended": ended, "observedGeneration": of("integer")})),
    }));
    thing["x-kubernetes-group-version-kind"] = json!([{}]);
    Schemas::deserialize(json!({"definitions": {"Thing": thing}})).unwrap()
}

/// `NAME: FIELDS`, or `NAME: gone`.
fn change(second: u64, text: &str) -> Change {
    let (name, fields) = text.split_once(": ").unwrap();
    let mut object = json!({"metadata": {"name": name, "uid": name, "labels": {"a": "b"}}});
    let key = Key::of(&object);
    json_patch::merge(&mut object, &yaml::document("", fields).unwrap().to_json());
    Change {
        key,
        object: (fields != "gone").then(|| Arc::new(object)),
        when: Moment::exactly(Duration::from_secs(second)),
    }
}

/// The objects are `first` as the case begins, change by `earlier` before the step, and by `later` once a second in it.
fn judge(expectation: &str, first: &[&str], earlier: &[&str], later: &[&str]) -> Check {
    let expectation = Expectation::read(&yaml::document("", &format!("{{{expectation}}}")).unwrap()).unwrap();
    let mut world = World::default();
    world.list(first.iter().filter_map(|text| change(0, text).object));
    for text in earlier {
        world.apply(&change(0, text));
    }
    let declared = |(_, path)| Some((format!("{path}"), schemas().field(&TypeName::default(), path)?));
    let fields = expectation.fields().into_iter().filter_map(declared).collect();
    let outset = Outset { snapshot: world.snapshot(&expectation.objects), fields };
    let present: Vec<_> = outset.snapshot.present.iter().map(|(_, object)| object.clone()).collect();
    let mut judge = Judge::new(expectation, &[outset], Moment::default(), None);
    judge.begin(Moment::default());
    judge.read(&present, Duration::ZERO);
    for (second, text) in (1..).zip(later) {
        judge.observe(Role::Subject, &change(second, text));
    }
    judge.confirm(Duration::from_secs(3600));
    judge.outcome().unwrap().1.clone()
}

#[rstest]
#[case::present("is: {.metadata.uid: present}", PASSED)]
#[case::never_present("never: {.metadata.uid: present}, for: 1s", FAILED)]
#[case::absent("is: {.spec.paused: absent, .metadata.labels.other: absent}", PASSED)]
#[case::not_absent("is: {.spec.paused: {not: absent}}", FAILED)]
#[case::absent_but_misspelt("is: {.spec.pasued: absent}", FAILED)]
#[case::absent_but_for_letter_case("is: {.metadata.labels.A: absent}", FAILED)]
#[case::absent_past_a_filter(r#"is: {'.spec.containers[?(@.name=="none")].readOnly': absent}"#, FAILED)]
#[case::absent_element(r#"is: {'.spec.containers[?(@.name=="none")]': absent}"#, PASSED)]
#[case::absent_by_a_misspelt_key(r#"is: {'.spec.containers[?(@.nmae=="none")]': absent}"#, FAILED)]
#[case::the_word("is: {.spec.paused: {equals: absent}}", FAILED)]
#[case::unset_is_not_true("is: {.spec.paused: {not: true}}", PASSED)]
#[case::unset_is_not_false_either("is: {.spec.paused: false}", FAILED)]
#[case::a_count_is_zero("is: {.status.ready: 0}", PASSED)]
#[case::never_zero("never: {.status.ready: 0}, for: 1s", FAILED)]
#[case::not_zero("is: {.status.ready: {not: 0}}", FAILED)]
#[case::never_any("never: {.status.ready: {at-least: 1}}, for: 1s", PASSED)]
#[case::only_under_status("is: {.spec.replicas: 0}", FAILED)]
#[case::no_exit_code_before_the_end("is: {.status.ended.exitCode: 0}", FAILED)]
#[case::a_label_may_be_misspelt("never: {.metadata.labels.other: x}, for: 1s", FAILED)]
#[case::each_element("is: {'.spec.containers[*].readOnly': true}", FAILED)]
#[case::one_element("never: {'.spec.containers[*].readOnly': absent}, for: 1s", FAILED)]
#[case::a_filter_may_be_misspelt("never: {'.spec.containers[?(@.name==\"x\")].readOnly': true}, for: 1s", FAILED)]
#[case::a_filter_that_finds("never: {'.spec.containers[?(@.name==\"two\")].readOnly': true}, for: 1s", PASSED)]
#[case::list_and_word("is: {.metadata.finalizers: {not: x}}", FAILED)]
#[case::number_and_word("never: {.status.ready: none}, for: 1s", FAILED)]
#[case::at_least_a_word("never: {.status.phase: {at-least: 1}}, for: 1s", FAILED)]
#[case::letter_case("never: {.status.phase: running}, for: 1s", FAILED)]
#[case::another_word("never: {.status.phase: Pending}, for: 1s", PASSED)]
#[case::reason_in_lower_case("is: {Available: {reason: {not: asExpected}}}", FAILED)]
#[case::one_letter_off("is: {Availble: absent}", FAILED)]
#[case::another_condition("is: {Failing: absent}", PASSED)]
fn fields_and_typos(#[case] rule: &str, #[case] expected: Verdict) {
    let thing = "x: {spec: {containers: [{name: one, readOnly: true}, {name: two}]},
        status: {phase: Running, conditions: [{type: Available, status: 'True', reason: AsExpected}]}}";
    let check = judge(&format!("object: thing/x, {rule}"), &[thing], &[], &[]);
    assert_eq!(check.verdict, expected, "{check}");
}

#[test]
fn a_value_may_change_its_letter_case() {
    let rule = "object: thing/x, becomes: {.status.phase: UP}, within: 1m";
    assert_eq!(judge(rule, &["x: {status: {phase: up}}"], &[], &["x: {status: {phase: UP}}"]).verdict, PASSED);
}

const READY: &str = "a: {status: {ready: 1}}";
const FIXED: &str = "b: {status: {ready: 1}}";
const GENERATED: &str = "b: {metadata: {generateName: b-}, status: {ready: 1}}";

#[rstest]
#[case::deleted("stays: {.status.ready: 1}, for: 1m", FIXED, &[], &["b: gone"], FAILED)]
#[case::deleted_earlier("settles: {.status.ready: 1}, for: 9s, within: 9s", FIXED, &["b: gone"], &[], FAILED)]
#[case::back("settles: {.status.ready: 1}, for: 9s, within: 9s", FIXED, &["b: gone"], &[FIXED], PASSED)]
#[case::generated("stays: {.status.ready: 1}, for: 1m", GENERATED, &[], &["b: gone"], PASSED)]
#[case::generated_stays_present("stays: present, for: 1m", GENERATED, &[], &["b: gone"], PASSED)]
#[case::unlabelled("stays: {.status.ready: 1}, for: 1m", FIXED, &[], &["b: {metadata: {labels: {a: c}}}"], PASSED)]
fn members(
    #[case] rule: &str,
    #[case] other: &str,
    #[case] earlier: &[&str],
    #[case] later: &[&str],
    #[case] expected: Verdict,
) {
    assert_eq!(judge(&format!("object: things -l a=b, {rule}"), &[READY, other], earlier, later).verdict, expected);
}

#[rstest]
#[case("object: things, never: {.status.phase: Failed}", PASSED)]
#[case("object: things, never: {Ready: False}", PASSED)]
#[case("object: things, never: {.status.fase: Failed}", FAILED)]
#[case("object: things -l a=b, never: {.status.phase: Failed}", FAILED)]
#[case("object: thing/x, never: {.status.phase: Failed}", FAILED)]
#[case("object: things, stays: {.status.phase: Running}", FAILED)]
fn an_empty_selection(#[case] rule: &str, #[case] expected: Verdict) {
    assert_eq!(judge(&format!("{rule}, for: 1s"), &[], &[], &[]).verdict, expected);
}

const OLD: &str = "x: {metadata: {generation: 1}, status: {observedGeneration: 1, ready: 1}}";
const STALE: &str = "x: {metadata: {generation: 2}, status: {observedGeneration: 1, ready: 1}}";
const CURRENT: &str = "x: {metadata: {generation: 2}, status: {observedGeneration: 2, ready: 1}}";

#[rstest]
#[case::is("is: {.status.ready: 1}", OLD, &[STALE], &[], FAILED)]
#[case::settles("settles: {.status.ready: 1}, for: 9s, within: 9s", OLD, &[], &[STALE], FAILED)]
#[case::catches_up("settles: {.status.ready: 1}, for: 9s, within: 9s", OLD, &[], &[STALE, CURRENT], PASSED)]
#[case::stays("stays: {.status.ready: 1}, for: 9s", OLD, &[], &[STALE], BLOCKED)]
#[case::stays_and_catches_up("stays: {.status.ready: 1}, for: 9s", OLD, &[], &[STALE, CURRENT], PASSED)]
#[case::from_before_the_case("is: {.status.ready: 1}", STALE, &[], &[], PASSED)]
#[case::not_about_status("is: {.metadata.uid: x}", OLD, &[STALE], &[], PASSED)]
#[case::asked_for("is: {.status.observedGeneration: 1}", OLD, &[STALE], &[], PASSED)]
#[case::nobody_has_counted("is: {.status.ready: 0}", READY, &["x: {metadata: {generation: 1}}"], &[], FAILED)]
fn stale_status(
    #[case] rule: &str,
    #[case] first: &str,
    #[case] earlier: &[&str],
    #[case] later: &[&str],
    #[case] expected: Verdict,
) {
    assert_eq!(judge(&format!("object: thing/x, {rule}"), &[first], earlier, later).verdict, expected);
}

#[rstest]
#[case::that_alone("{type: Available, status: 'True'}", true)]
#[case::another_clause("{type: Available, status: 'False', reason: New}", false)]
#[case::quoted_in_a_message("{type: Available, status: 'False', reason: New, message: since (Old)}", false)]
fn a_known_issue_excuses_one_clause(#[case] available: &str, #[case] is_excused: bool) {
    let thing =
        format!("x: {{status: {{conditions: [{{type: Degraded, status: 'True', reason: Old}}, {available}]}}}}");
    let check = judge("object: thing/x, is: {Available: True, Degraded: False}", &[&thing], &[], &[]);
    let issues = KnownIssue::parse_file("", "{bug: b, case: c, reason: Old, expires: 2999-01-01}").unwrap();
    assert_eq!(excuse_case("c", &[check], issues.iter().enumerate()).is_some(), is_excused);
}
