//! The judge against a naive model, which looks at every millisecond of a finished timeline.

use std::sync::Arc;
use std::time::Duration;

use operator_e2e::internal::{
    Change, Expectation, Judge, Key, Moment, Outset, Role, Snapshot, Typed, Verdict, document,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rstest::rstest;
use serde_json::json;

const HORIZON: u64 = 400;

/// Available at the start, and then changes to it. They fall on odd milliseconds and limits on even ones, so none tie.
#[derive(Clone, Debug)]
struct Timeline(bool, Vec<(u64, bool)>);

fn timelines() -> impl Strategy<Value = Timeline> {
    (any::<bool>(), prop::collection::btree_map(0..60_u64, any::<bool>(), 0..10)).prop_map(|(first, changes)| {
        Timeline(first, changes.into_iter().map(|(at, value)| (at * 2 + 1, value)).collect())
    })
}

impl Timeline {
    fn at(&self, time: u64) -> bool {
        self.1.iter().rfind(|(at, _)| *at <= time).map_or(self.0, |(_, value)| *value)
    }

    /// The lengths of the spells of `bad` that begin by `end`.
    fn spells(&self, bad: bool, end: u64) -> Vec<u64> {
        let starts = (0..=end).filter(|time| self.at(*time) == bad && (*time == 0 || self.at(time - 1) != bad));
        starts.map(|start| (start..HORIZON).take_while(|time| self.at(*time) == bad).count() as u64).collect()
    }
}

fn at(millisecond: u64) -> Moment {
    Moment::exactly(Duration::from_millis(millisecond))
}

fn change(available: bool, earliest: u64, latest: u64) -> Change {
    let object = json!({"metadata": {"name": "x"}, "status": {"conditions": [{"type": "Available", "status": if available { "True" } else { "False" }}]}});
    Change {
        key: Key::of(&object),
        object: Some(Arc::new(object)),
        when: Moment { earliest: Duration::from_millis(earliest), ..at(latest) },
    }
}

fn open(rule: &str, available: bool, origin: u64) -> Judge {
    let expectation = Expectation::read(&document("test", &format!("{{object: co/x, {rule}}}")).unwrap()).unwrap();
    let first = change(available, 0, 0);
    let snapshot = Snapshot { present: vec![(first.key, first.object.unwrap())], ..Snapshot::default() };
    let mut judge = Judge::new(expectation, &[Outset { snapshot, ..Outset::default() }], at(0), None);
    judge.begin(at(origin));
    judge
}

/// The changes in the `outage` arrive together at its end.
fn verdict(rule: &str, timeline: &Timeline, origin: u64, outage: (u64, u64)) -> Verdict {
    let mut judge = open(rule, timeline.0, origin);
    for (at, value) in &timeline.1 {
        let (earliest, latest) = if (outage.0..outage.1).contains(at) { outage } else { (*at, *at) };
        judge.observe(Role::Subject, &change(*value, earliest, latest));
    }
    judge.confirm(Duration::from_millis(HORIZON));
    judge.outcome().unwrap().1.verdict
}

/// Exact without an outage. With one, it may be blocked, but is never wrong.
fn agrees(rule: &str, timeline: &Timeline, origin: u64, outage: (u64, u64), passes: bool) -> Result<(), TestCaseError> {
    prop_assert_eq!(
        verdict(rule, timeline, origin, (0, 0)),
        if passes { Verdict::Passed } else { Verdict::Failed },
        "{}",
        rule
    );
    let wrong = if passes { Verdict::Failed } else { Verdict::Passed };
    prop_assert_ne!(
        verdict(rule, timeline, origin, (outage.0 * 2, (outage.0 + outage.1) * 2)),
        wrong,
        "{} with an outage",
        rule
    );
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn becomes_and_settles(timeline in timelines(), must_enter: bool, origin in 0..10_u64, within in 1..40_u64, hold in 0..20_u64, outage in (0..60_u64, 0..30_u64)) {
        let origin = origin * 2;
let within = within * 2;
let hold = if must_enter { hold * 2 } else { hold * 2 + 2 };
        let holds_from = |start: u64| timeline.at(start) && (hold == 0 || (start..start.max(origin) + hold).all(|time| timeline.at(time)));
        let passes = (0..=origin + within).any(|start| holds_from(start) && (!must_enter || (0..start).any(|time| !timeline.at(time))));
        let length = if hold > 0 { format!(", for: {hold}ms") } else { String::new() };
        let rule = format!("{}: {{Available: True}}, within: {within}ms{length}", if must_enter { "becomes" } else { "settles" });
        agrees(&rule, &timeline, origin, outage, passes)?;
    }

    #[test]
    fn stays_and_never(timeline in timelines(), forbidden: bool, length in 1..50_u64, total in prop::option::of(1..40_u64), each in prop::option::of(1..20_u64), count in prop::option::of(0..4_usize), outage in (0..60_u64, 0..30_u64)) {
        let spells = timeline.spells(forbidden, length * 2);
let count = count.filter(|_| total.or(each).is_some());
        let passes = (total.or(each).is_some() || spells.is_empty())
            && total.is_none_or(|total| spells.iter().sum::<u64>() < total)
            && each.is_none_or(|each| spells.iter().all(|spell| *spell < each))
            && count.is_none_or(|count| spells.len() <= count);
        let options = [total.map(|ms| format!(", tolerate: {ms}ms")), each.map(|ms| format!(", longest-spell: {ms}ms")), count.map(|count| format!(", max-spells: {count}"))];
        let rule = format!("{}: {{Available: True}}, for: {}ms{}", if forbidden { "never" } else { "stays" }, length * 2, options.into_iter().flatten().collect::<String>());
        agrees(&rule, &timeline, 0, outage, passes)?;
    }

    #[test]
    fn sequence(timeline in timelines(), within in 1..60_u64, outage in (0..60_u64, 0..30_u64)) {
        let mut times = 0..=within * 2;
        let passes = [false, true, false].iter().all(|wanted| times.any(|time| timeline.at(time) == *wanted));
        agrees(&format!("sequence: [{{Available: False}}, {{Available: True}}, {{Available: False}}], within: {}ms", within * 2), &timeline, 0, outage, passes)?;
    }
}

#[rstest]
#[case("stays: {Available: True}, for: 100ms", false, Verdict::Blocked)]
#[case("settles: {Available: True}, for: 100ms, within: 100ms", false, Verdict::Blocked)]
#[case("becomes: {Available: False}, within: 100ms", true, Verdict::Blocked)]
#[case("stays: {Available: True}, for: 100ms", true, Verdict::Failed)]
#[case("stays: {Available: True}, for: 5ms", false, Verdict::Passed)]
fn a_blind_span_blocks_unless_a_violation_was_seen(
    #[case] rule: &str,
    #[case] goes_down: bool,
    #[case] expected: Verdict,
) {
    let mut judge = open(rule, true, 0);
    judge.blind(Duration::from_millis(10), Duration::from_millis(20), "lost");
    judge.observe(Role::Subject, &change(!goes_down, 30, 30));
    judge.confirm(Duration::from_millis(HORIZON));
    assert_eq!(judge.outcome().unwrap().1.verdict, expected);
}

#[test]
fn a_replayed_spell_has_no_length_to_tolerate() {
    let timeline = Timeline(true, vec![(11, false), (13, true)]);
    let verdicts = [(0, 0), (10, 14), (10, 60)]
        .map(|outage| verdict("stays: {Available: True}, for: 100ms, tolerate: 20ms", &timeline, 0, outage));
    assert_eq!(verdicts, [Verdict::Passed, Verdict::Passed, Verdict::Blocked]);
}

#[rstest]
#[case("2027-01-01T00:00:00Z", Verdict::Passed)]
#[case("2027-01-01T00:00:10Z", Verdict::Blocked)]
#[case("2028-01-01T00:00:00Z", Verdict::Passed)]
fn a_spell_that_arrives_in_one_burst_is_held_against_its_stamps(#[case] ended: &str, #[case] expected: Verdict) {
    let mut judge = open("stays: {Available: True}, for: 1m, tolerate: 2s", true, 0);
    for (available, stamp) in [(false, "2027-01-01T00:00:00Z"), (true, ended)] {
        let mut change = change(available, 20_000, 20_000);
        Arc::make_mut(change.object.as_mut().unwrap())["status"]["conditions"][0]["lastTransitionTime"] = stamp.into();
        judge.observe(Role::Subject, &change);
    }
    judge.confirm(Duration::from_secs(60));
    assert_eq!(judge.outcome().unwrap().1.verdict, expected);
}
