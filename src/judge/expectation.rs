//! Judges one expectation: feeds its selections to its clock, and words the result.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::guard::{Guard, Guarded};
use super::history::History;
use super::observation::{Change, Key, Moment, Snapshot, Tick};
use super::reach::{Reach, Reached};
use super::selection::Selection;
use super::verdict::{Check, Verdict};
use crate::model::{Expectation, Mode};
use crate::text::span;

const UNCLEAR: &str = "the verdict rests on the timing of events that were replayed or held back";

fn newest_transition(object: &Value) -> Option<i64> {
    let conditions = object["status"]["conditions"].as_array()?.iter();
    conditions
        .filter_map(|condition| condition["lastTransitionTime"].as_str()?.parse().ok())
        .map(|time: jiff::Timestamp| time.as_second())
        .max()
}

#[derive(Debug)]
enum Clock {
    Read,
    /// `next` is the state of the sequence that is awaited.
    Reach {
        reach: Reach,
        next: usize,
        may_enter: bool,
        has_entered: bool,
    },
    Guard {
        guard: Guard,
        gate: Option<Box<Selection>>,
        gate_opened: bool,
    },
}

#[derive(Debug)]
pub struct Judge {
    expectation: Expectation,
    selections: Vec<Selection>,
    clock: Clock,
    start: Tick,
    origin: Tick,
    history: History,
    /// When the first spell began, and each different thing that the spells have shown.
    violation: Option<(Moment, Vec<Vec<String>>)>,
    /// The newest lastTransitionTime of the change that opened the present spell.
    spell_stamp: Option<i64>,
    blind: Option<String>,
    hint: String,
    outcome: Option<(Tick, Check)>,
}

impl Judge {
    /// Opens the window at `start`. `snapshots` follow [`Expectation::watched`].
    pub fn new(expectation: Expectation, snapshots: &[Snapshot], start: Tick, patience: Option<Duration>) -> Self {
        let snapshot = |index: usize| snapshots.get(index).cloned().unwrap_or_default();
        let forbidden = matches!(expectation.mode, Mode::Guard { forbidden: true, .. });
        let select =
            |state| Selection::new(&expectation.objects, state, forbidden, expectation.never_existed, &snapshot(0));
        let selections: Vec<_> = expectation.states().iter().map(select).collect();
        let clock = match &expectation.mode {
            Mode::Is(_) => Clock::Read,
            Mode::Reach { must_enter, within, hold, .. } => {
                Clock::Reach { reach: Reach::new(*within, *hold), next: 0, may_enter: !must_enter, has_entered: false }
            }
            Mode::Guard { allowance, gate, .. } => Clock::Guard {
                guard: Guard::new(*allowance, patience),
                gate: gate.as_ref().map(|gate| Box::new(Selection::new(&gate.0, &gate.1, false, false, &snapshot(1)))),
                gate_opened: false,
            },
        };
        let (history, hint) = (History::default(), String::new());
        let mut judge = Self {
            expectation,
            selections,
            clock,
            start,
            origin: start,
            history,
            violation: None,
            spell_stamp: None,
            blind: None,
            hint,
            outcome: None,
        };
        let first: Vec<Key> = judge.selections.iter().take(1).flat_map(Selection::witnesses).cloned().collect();
        first.iter().for_each(|key| judge.log(key, None));
        judge.advance(Moment::exactly(start));
        judge
    }

    /// Words to add if the object is never seen, such as a name that is close.
    pub fn hint_if_unseen(&mut self, hint: String) {
        self.hint = hint;
    }

    pub fn expectation(&self) -> &Expectation {
        &self.expectation
    }

    pub fn outcome(&self) -> Option<&(Tick, Check)> {
        self.outcome.as_ref()
    }

    /// The action has returned: times count from `origin`.
    pub fn begin(&mut self, origin: Tick) {
        self.origin = origin;
        match (&mut self.clock, &self.expectation.mode) {
            (Clock::Reach { reach, .. }, _) => reach.begin(origin),
            (Clock::Guard { guard, .. }, Mode::Guard { length: Some(length), .. }) => guard.end_at(origin + *length),
            _ => {}
        }
    }

    /// Ends a window that has no length of its own.
    pub fn end_at(&mut self, end: Tick) {
        if let Clock::Guard { guard, .. } = &mut self.clock
            && guard.end().is_none()
        {
            guard.end_at(end);
        }
    }

    /// Takes in a change to the objects (`role` 0) or to those of `while` (`role` 1).
    pub fn observe(&mut self, role: usize, change: &Change) {
        if self.outcome.is_some() {
            return;
        }
        let update = |selection: &mut Selection| selection.update(&change.key, change.object.as_ref());
        let concerned = match &mut self.clock {
            Clock::Guard { gate: Some(gate), .. } if role == 1 => update(gate),
            _ => self.selections.iter_mut().map(update).fold(false, |any, this| any | this),
        };
        if concerned {
            if role == 0 {
                self.log(&change.key, Some(change.when));
            }
            let was_passing = self.is_passing();
            self.advance(change.when);
            self.doubt_a_burst(was_passing, change);
        }
    }

    /// A network that holds events back delivers a long spell as a short one. Its stamps still tell.
    fn doubt_a_burst(&mut self, was_passing: bool, change: &Change) {
        let Clock::Guard { guard, .. } = &mut self.clock else { return };
        let (stamp, now) = (|| change.object.as_deref().and_then(newest_transition), change.when.latest);
        match (was_passing, guard.is_open()) {
            (true, true) => self.spell_stamp = stamp(),
            (false, false) => {
                let stamped = stamp()
                    .zip(self.spell_stamp.take())
                    .and_then(|(end, start)| u64::try_from(end - start).ok())
                    .map(Duration::from_secs);
                // Stamps have whole seconds, and one from before the window says nothing about this spell.
                stamped
                    .filter(|stamped| {
                        stamped.as_secs() >= 2 && *stamped <= now.saturating_sub(self.start) + Duration::from_secs(1)
                    })
                    .inspect(|stamped| guard.may_have_lasted(*stamped));
            }
            _ => {}
        }
    }

    /// Decides an `is` on the objects of a fresh read.
    pub fn read(&mut self, objects: &[Arc<Value>], now: Tick) {
        let (Clock::Read, Some(selection)) = (&self.clock, self.selections.first_mut()) else { return };
        selection.replace(objects);
        self.history = History::default();
        match selection.all_hold() {
            true => self.decide(now, Verdict::Passed, "it was".into()),
            false => self.fail(now, "it was not".into()),
        }
    }

    /// Takes in that changes between two times may have been missed.
    pub fn blind(&mut self, from: Tick, to: Tick, why: &str) {
        let end = match &self.clock {
            Clock::Read => return,
            Clock::Reach { reach, .. } => reach.due(),
            Clock::Guard { guard, .. } => guard.due().max(guard.end()).filter(|_| guard.end().is_some()),
        };
        if to > self.start && end.is_none_or(|end| from < end) {
            self.blind = Some(format!(
                "the watch was blind for {} of the window: {why}",
                span(to.saturating_sub(from.max(self.start)))
            ));
        }
    }

    /// When silence would decide it.
    pub fn due(&self) -> Option<Tick> {
        match &self.clock {
            _ if self.outcome.is_some() => None,
            Clock::Read => None,
            Clock::Reach { reach, .. } => reach.due(),
            Clock::Guard { guard, .. } => guard.due(),
        }
    }

    /// Whether silence from here on would pass it, as far as its clock can tell.
    pub fn is_passing(&self) -> bool {
        match &self.clock {
            Clock::Read => false,
            Clock::Reach { reach, .. } => reach.is_holding(),
            Clock::Guard { guard, .. } => !guard.is_open(),
        }
    }

    /// Takes in that every change up to `now` has been seen.
    pub fn confirm(&mut self, now: Tick) {
        match &mut self.clock {
            _ if self.outcome.is_some() => {}
            Clock::Read => {}
            Clock::Reach { reach, .. } => {
                reach.confirm(now).into_iter().for_each(|reached| self.conclude_reach(reached, now))
            }
            Clock::Guard { guard, .. } => {
                guard.confirm(now).into_iter().for_each(|guarded| self.conclude_guard(guarded, now))
            }
        }
    }

    /// Gives up. A violation that was seen still fails.
    pub fn abandon(&mut self, now: Tick, verdict: Verdict, why: &str) {
        match &self.clock {
            _ if self.outcome.is_some() => {}
            Clock::Guard { guard, .. } if guard.is_broken() => self.conclude_guard(Guarded::Broken, now),
            _ => self.decide(now, verdict, why.to_owned()),
        }
    }

    fn advance(&mut self, when: Moment) {
        let last = self.selections.len().saturating_sub(1);
        match &mut self.clock {
            Clock::Read => {}
            Clock::Reach { reach, next, may_enter, has_entered } => {
                let Some(selection) = self.selections.get(*next) else { return };
                *may_enter |= selection.is_out();
                let holds = selection.all_hold() && *may_enter;
                *has_entered |= holds;
                if holds && *next < last {
                    // The next state has to be entered after this one, not merely to hold alongside it.
                    *next += 1;
                    *may_enter = self.selections.get(*next).is_some_and(Selection::is_out);
                } else if let Some(reached) = reach.signal(holds, when) {
                    self.conclude_reach(reached, when.latest);
                }
            }
            Clock::Guard { guard, gate, gate_opened } => {
                let Some(selection) = self.selections.first() else { return };
                let is_open = gate.as_ref().is_none_or(|gate| gate.all_hold());
                *gate_opened |= is_open && guard.end().is_none_or(|end| when.earliest <= end);
                let guarded = guard.signal(is_open && selection.is_violated(), when);
                if guard.is_open() {
                    let (_, faults) = self.violation.get_or_insert((when, Vec::new()));
                    if faults.len() <= History::MOST {
                        let fresh: Vec<_> =
                            selection.seen().into_iter().filter(|fault| !faults.contains(fault)).collect();
                        faults.extend(fresh);
                        faults.extend((faults.len() > History::MOST).then(|| vec!["and perhaps more".to_owned()]));
                    }
                }
                guarded.into_iter().for_each(|guarded| self.conclude_guard(guarded, when.latest));
            }
        }
    }

    fn conclude_reach(&mut self, reached: Reached, now: Tick) {
        let (Clock::Reach { next, may_enter, has_entered, .. }, Mode::Reach { within, hold, states, .. }) =
            (&self.clock, &self.expectation.mode)
        else {
            return;
        };
        let (within, hold) = (*within, *hold);
        match (reached, self.blind.clone()) {
            (_, Some(blind)) => self.decide(now, Verdict::Blocked, blind),
            (Reached::Unclear, _) => self.decide(now, Verdict::Blocked, UNCLEAR.into()),
            (Reached::Yes { entered, decided }, _) => {
                let took = entered.saturating_sub(self.origin);
                self.decide(decided, Verdict::Passed, format!("it did, after {}", span(took)));
                if let Some((_, check)) = &mut self.outcome {
                    check.deadline_used =
                        Some((took.as_secs_f64() / within.as_secs_f64().max(1e-9) * 1000.0).round() / 1000.0);
                }
            }
            (Reached::No { decided }, _) => {
                let since = self.history.last_change.map_or("the step began".into(), |at| self.offset(at));
                let what = match (states.get(*next).filter(|_| states.len() > 1), may_enter) {
                    (Some(state), _) => format!("it did not go on to {}, state {} of {}", state.text, next + 1, states.len()),
                    (None, false) => "it was in that state all along, so it never became so (`settles` accepts a state that holds already)".into(),
                    _ if hold.is_zero() || !has_entered => format!("it did not within {}", span(within)),
                    _ => format!("it did not hold for {} from any time in the first {}", span(hold), span(within)),
                };
                self.fail(decided, format!("{what}; since {since} it has been:"));
                if let Some((_, check)) = &mut self.outcome {
                    check.deadline_used = Some(1.0);
                }
            }
        }
    }

    fn conclude_guard(&mut self, guarded: Guarded, now: Tick) {
        let Clock::Guard { guard, gate_opened, .. } = &self.clock else { return };
        let (end, (total, longest), is_open) = (guard.end().unwrap_or(now), guard.lengths(), guard.is_open());
        let spells = match guard.spells() {
            1 if is_open => String::new(),
            1 if guarded == Guarded::Broken && self.current().is_some_and(Selection::is_violated) => {
                format!(", and still was after {}", span(total))
            }
            1 => format!(", for {}", span(total)),
            count => format!(", in {count} spells of {} in all, the longest {}", span(total), span(longest)),
        };
        let broken = self.violation.as_ref().map(|(began, _)| {
            let replayed = if began.is_replayed() { " or before (replayed)" } else { "" };
            format!("from {}{replayed}{spells}:", self.offset(began.latest))
        });
        let unseen = self.selections.first().and_then(Selection::nothing_to_look_at);
        match (guarded, self.blind.clone()) {
            (Guarded::Broken, _) => self.fail(now, format!("this was broken {}", broken.unwrap_or_default())),
            (_, Some(blind)) => self.decide(end, Verdict::Blocked, blind),
            (Guarded::Unclear, _) => self.decide(end, Verdict::Blocked, UNCLEAR.into()),
            _ if unseen.is_some() => self.fail(end, String::new()),
            _ if !gate_opened => {
                self.decide(end, Verdict::Blocked, "the state of `while` never held, so nothing was judged".into())
            }
            _ => self.decide(
                end,
                Verdict::Passed,
                broken.map_or("it held".into(), |broken| format!("it held, but for what is tolerated {broken}")),
            ),
        }
        if let Some((_, check)) = &mut self.outcome {
            check.longest_spell_seconds = (self.violation.is_some() && !is_open).then_some(longest.as_secs_f64());
        }
    }

    /// Fails. A check that had nothing to look at says that instead, since a typo is the likelier cause.
    fn fail(&mut self, at: Tick, actual: String) {
        let actual = match self.current() {
            Some(selection) if !selection.has_seen_any() => {
                format!("{}{}", selection.nothing_to_look_at().unwrap_or_default(), self.hint)
            }
            Some(selection) if actual.is_empty() => selection.nothing_to_look_at().unwrap_or_default(),
            _ => actual,
        };
        self.decide(at, Verdict::Failed, actual);
    }

    fn current(&self) -> Option<&Selection> {
        self.selections.get(if let Clock::Reach { next, .. } = self.clock { next } else { 0 })
    }

    fn decide(&mut self, at: Tick, verdict: Verdict, actual: String) {
        let mut check =
            Check::new(verdict, self.expectation.to_string(), actual, self.expectation.source.place.to_string());
        check.object = self.expectation.objects.to_string();
        if verdict > Verdict::Passed {
            check.transitions = self.history.lines(|at| self.offset(at));
        }
        let faults = match &self.violation {
            Some((_, faults)) => faults.clone(),
            None if verdict == Verdict::Failed => self.current().map(Selection::seen).unwrap_or_default(),
            None => Vec::new(),
        };
        let mut shown = std::collections::HashSet::new();
        check.seen = faults.iter().flatten().filter(|line| shown.insert(*line)).cloned().collect();
        if verdict == Verdict::Failed {
            check.faults = faults.iter().map(|lines| lines.join("\n")).collect();
        }
        self.outcome = Some((at, check));
    }

    /// A time as an offset from the window's start.
    fn offset(&self, at: Tick) -> String {
        format!("+{:.3}s", at.saturating_sub(self.start).as_secs_f64())
    }

    fn log(&mut self, key: &Key, when: Option<Moment>) {
        let mut briefs: Vec<_> = self.selections.iter().map(|selection| selection.brief(key)).collect();
        briefs.dedup();
        self.history.add(key, briefs.join("; "), when);
    }
}
