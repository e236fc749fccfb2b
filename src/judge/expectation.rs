//! Judges one expectation: feeds its selections to its clock, and words the result.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::clause::Detail;
use super::guard::{Guard, Guarded};
use super::history::{History, Violation};
use super::moment::{Moment, Tick};
use super::reach::{Reach, Reached};
use super::selection::{Demand, Outset, Selection};
use super::verdict::{Check, Verdict};
use super::world::{Change, Key};
use crate::model::{Expectation, Mode, Situation};
use crate::object::items_at;
use crate::text::span;

const UNCLEAR: &str = "the verdict rests on the timing of events that were held back, or came at the very limit";

fn newest_transition(object: &Value) -> Option<i64> {
    let stamp = |condition: &Value| condition["lastTransitionTime"].as_str()?.parse::<jiff::Timestamp>().ok();
    items_at(object, "/status/conditions").iter().filter_map(stamp).map(jiff::Timestamp::as_second).max()
}

/// Which of an expectation's objects a change is to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Its own.
    Subject,
    /// Those of its `while`.
    Gate,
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

/// The state machine of one expectation.
#[derive(Debug)]
pub struct Judge {
    expectation: Expectation,
    /// One for each of its states.
    selections: Vec<Selection>,
    clock: Clock,
    start: Moment,
    origin: Tick,
    history: History,
    violation: Option<Violation>,
    /// The newest lastTransitionTime of the change that opened the present spell.
    spell_stamp: Option<i64>,
    blind: Option<String>,
    outcome: Option<(Moment, Check)>,
}

impl Judge {
    /// Opens the window at `start`. `outsets` follow [`Expectation::watched`].
    pub fn new(expectation: Expectation, outsets: &[Outset], start: Moment, patience: Option<Duration>) -> Self {
        let nothing = Outset::default();
        let outset = |index: usize| outsets.get(index).unwrap_or(&nothing);
        let demand = match &expectation.mode {
            Mode::Is(_) => Demand::Current,
            Mode::Reach { must_enter: false, states, .. } if states.len() == 1 => Demand::Current,
            Mode::Guard { forbidden: true, .. } => Demand::Forbidden,
            Mode::Reach { .. } | Mode::Guard { .. } => Demand::Holding,
        };
        let select = |state| Selection::new(&expectation.objects, state, demand, expectation.never_existed, outset(0));
        let gate = |gate: &Situation| {
            Selection::new(&gate.objects, &gate.state, Demand::Holding, gate.never_existed, outset(1))
        };
        let clock = match &expectation.mode {
            Mode::Is(_) => Clock::Read,
            Mode::Reach { must_enter, within, hold, .. } => {
                Clock::Reach { reach: Reach::new(*within, *hold), next: 0, may_enter: !must_enter, has_entered: false }
            }
            Mode::Guard { allowance, .. } => Clock::Guard {
                guard: Guard::new(*allowance, patience),
                gate: expectation.gate().map(gate).map(Box::new),
                gate_opened: false,
            },
        };
        let mut judge = Self {
            selections: expectation.states().iter().map(select).collect(),
            expectation,
            clock,
            start,
            origin: start.latest,
            history: History::default(),
            violation: None,
            spell_stamp: None,
            blind: None,
            outcome: None,
        };
        let first: Vec<Key> = judge.selections.iter().take(1).flat_map(Selection::witnesses).cloned().collect();
        for key in &first {
            judge.log(key, None);
        }
        judge.advance(start);
        judge
    }

    /// What it judges.
    pub fn expectation(&self) -> &Expectation {
        &self.expectation
    }

    /// When it was decided, and how.
    pub fn outcome(&self) -> Option<&(Moment, Check)> {
        self.outcome.as_ref()
    }

    /// The action has returned: times count from `origin`.
    pub fn begin(&mut self, origin: Moment) {
        self.origin = origin.latest;
        match (&mut self.clock, &self.expectation.mode) {
            (Clock::Reach { reach, .. }, _) => reach.begin(origin),
            (Clock::Guard { guard, .. }, Mode::Guard { length: Some(length), .. }) => guard.end_at(origin + *length),
            _ => {}
        }
    }

    /// Ends a window that has no length of its own.
    pub fn end_at(&mut self, end: Moment) {
        if let Clock::Guard { guard, .. } = &mut self.clock
            && guard.end().is_none()
        {
            guard.end_at(end);
        }
    }

    /// Takes in a change.
    pub fn observe(&mut self, role: Role, change: &Change) {
        if self.outcome.is_some() {
            return;
        }
        let update = |selection: &mut Selection| selection.update(&change.key, change.object.as_ref());
        let is_concerned = match (&mut self.clock, role) {
            (Clock::Guard { gate: Some(gate), .. }, Role::Gate) => update(gate),
            _ => self.selections.iter_mut().map(update).fold(false, |any, this| any | this),
        };
        if !is_concerned {
            return;
        }
        let when = change.when.not_before(self.start.earliest);
        if role == Role::Subject {
            self.log(&change.key, Some(when));
        }
        let was_passing = self.is_passing();
        self.advance(when);
        self.doubt_a_burst(was_passing, change);
    }

    /// A server that holds events back delivers a long spell as a short one. Its stamps still tell.
    fn doubt_a_burst(&mut self, was_passing: bool, change: &Change) {
        let Clock::Guard { guard, .. } = &mut self.clock else { return };
        let stamp = || change.object.as_deref().and_then(newest_transition);
        match (was_passing, guard.is_open()) {
            (true, true) => self.spell_stamp = stamp(),
            (false, false) => {
                let Some((start, end)) = self.spell_stamp.take().zip(stamp()) else { return };
                let seconds = u64::try_from(end - start).unwrap_or_default();
                let elapsed = change.when.latest.saturating_sub(self.start.latest);
                // Stamps have whole seconds, and one from before the window says nothing about this spell.
                if (2..=elapsed.as_secs() + 1).contains(&seconds) {
                    guard.may_have_lasted(Duration::from_secs(seconds));
                }
            }
            _ => {}
        }
    }

    /// Decides an `is` on the objects of a fresh read.
    pub fn read(&mut self, objects: &[Arc<Value>], now: Tick) {
        let (Clock::Read, Some(selection)) = (&self.clock, self.selections.first_mut()) else { return };
        selection.replace(objects);
        self.history = History::default();
        if selection.all_hold() {
            self.pass(Moment::exactly(now), "it was".into());
        } else {
            self.fail(Moment::exactly(now), "it was not".into());
        }
    }

    /// Takes in that changes between two times may have been missed.
    pub fn blind(&mut self, from: Tick, to: Tick, why: &str) {
        let end = match &self.clock {
            Clock::Read => return,
            Clock::Reach { reach, .. } => reach.due(),
            Clock::Guard { guard, .. } => guard.end().map(|end| end.latest.max(guard.due().unwrap_or_default())),
        };
        if to > self.start.latest && end.is_none_or(|end| from < end) {
            let length = span(to.saturating_sub(from.max(self.start.latest)));
            self.blind = Some(format!("the watch was blind for {length} of the window: {why}"));
            let gap = Moment { earliest: from, latest: to, version: None, is_late: true };
            match &mut self.clock {
                _ if self.outcome.is_some() => {}
                Clock::Read => {}
                Clock::Reach { reach, .. } => reach.blind(gap),
                Clock::Guard { guard, .. } => guard.blind(gap),
            }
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

    /// When its window ended, or will if all goes well. `None` while it waits for a change.
    pub fn expected_end(&self) -> Option<Moment> {
        match (&self.outcome, &self.clock) {
            (outcome, Clock::Reach { reach, .. }) => {
                reach.with_doubt(outcome.as_ref().map(|(at, _)| *at).or(reach.hold_end()))
            }
            (Some((at, _)), _) => Some(*at),
            (None, Clock::Read) => None,
            (None, Clock::Guard { guard, .. }) => guard.end(),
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
                if let Some(reached) = reach.confirm(now) {
                    self.conclude_reach(reached, Moment::exactly(now));
                }
            }
            Clock::Guard { guard, .. } => {
                if let Some(guarded) = guard.confirm(now) {
                    self.conclude_guard(guarded, Moment::exactly(now));
                }
            }
        }
    }

    /// Gives up. A violation that was seen still fails.
    pub fn abandon(&mut self, now: Tick, verdict: Verdict, why: &str) {
        let now = Moment::exactly(now);
        match &self.clock {
            _ if self.outcome.is_some() => {}
            Clock::Guard { guard, .. } if guard.is_broken() => self.conclude_guard(Guarded::Broken, now),
            _ => self.decide(now, verdict, why.to_owned()),
        }
    }

    /// Puts another outcome in place of the one that it has reached, if any.
    pub fn overrule(&mut self, verdict: Verdict, why: String) {
        let at = self.outcome.as_ref().map_or(self.start, |(at, _)| *at);
        self.violation = None;
        self.decide(at, verdict, why);
    }

    /// Whether it has passed, and only because there never was such an object.
    pub fn has_passed_on_absence(&self) -> bool {
        self.has(Verdict::Passed) && self.selections.iter().any(Selection::rests_on_absence)
    }

    /// Whether it has failed without ever seeing such an object.
    pub fn has_failed_unseen(&self) -> bool {
        self.has(Verdict::Failed) && self.current().is_some_and(|selection| !selection.is_known())
    }

    /// Whether it has been decided this way.
    pub fn has(&self, verdict: Verdict) -> bool {
        self.outcome.as_ref().is_some_and(|(_, check)| check.verdict == verdict)
    }

    /// Adds words to its result, such as a name that is close.
    pub fn add_hint(&mut self, hint: &str) {
        if let Some((_, check)) = &mut self.outcome {
            check.actual.push_str(hint);
        }
    }

    /// A mistake in the way that its states are written.
    pub fn mistake(&self) -> Option<String> {
        let gate = match &self.clock {
            Clock::Guard { gate, .. } => gate.as_deref(),
            _ => None,
        };
        self.selections.iter().chain(gate).find_map(Selection::mistake)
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
                    self.conclude_reach(reached, when);
                }
            }
            Clock::Guard { guard, gate, gate_opened } => {
                let Some(selection) = self.selections.first() else { return };
                let is_open = gate.as_ref().is_none_or(|gate| gate.all_hold());
                *gate_opened |= is_open && guard.end().is_none_or(|end| when.is_surely_by(end));
                let guarded = guard.signal(is_open && selection.is_violated(), when);
                if guard.is_open() {
                    let violation = self.violation.get_or_insert_with(|| Violation::new(when));
                    if !violation.is_full() {
                        violation.add(selection.seen(), selection.faults());
                    }
                }
                if let Some(guarded) = guarded {
                    self.conclude_guard(guarded, when);
                }
            }
        }
    }

    fn conclude_reach(&mut self, reached: Reached, now: Moment) {
        let Mode::Reach { within, .. } = self.expectation.mode else { return };
        let share_used = match (reached, self.blind.clone()) {
            (_, Some(blind)) => return self.decide(now, Verdict::Blocked, blind),
            (Reached::Unclear, _) => return self.decide(now, Verdict::Blocked, UNCLEAR.into()),
            (Reached::Yes { entered, decided }, _) => {
                let took = entered.saturating_sub(self.origin);
                self.pass(decided, format!("it did, after {}", span(took)));
                took.as_secs_f64() / within.as_secs_f64().max(1e-9)
            }
            (Reached::No { decided }, _) => {
                let since = self.history.last_change.map_or("the step began".into(), |at| self.offset(at));
                self.fail(decided, format!("{}; since {since} it has been:", self.how_it_missed()));
                1.0
            }
        };
        if let Some((_, check)) = &mut self.outcome {
            check.deadline_used = Some((share_used * 1000.0).round() / 1000.0);
        }
    }

    fn how_it_missed(&self) -> String {
        let (Clock::Reach { next, may_enter, has_entered, .. }, Mode::Reach { within, hold, states, .. }) =
            (&self.clock, &self.expectation.mode)
        else {
            return String::new();
        };
        if let Some(state) = states.get(*next).filter(|_| states.len() > 1) {
            format!("it did not go on to {}, state {} of {}", state.text, next + 1, states.len())
        } else if !may_enter {
            "it was in that state all along, so it never became so (`settles` accepts a state that holds already)"
                .into()
        } else if hold.is_zero() || !has_entered {
            format!("it did not within {}", span(*within))
        } else {
            format!("it did not hold for {} from any time in the first {}", span(*hold), span(*within))
        }
    }

    fn conclude_guard(&mut self, guarded: Guarded, now: Moment) {
        let Clock::Guard { guard, gate_opened, .. } = &self.clock else { return };
        let Some(selection) = self.selections.first() else { return };
        let end = guard.end().unwrap_or(now);
        let spells = guard.spells();
        let longest = (self.violation.is_some() && !guard.is_open()).then_some(spells.longest.as_secs_f64());
        let total = span(spells.total);
        let lengths = match spells.count {
            1 if guard.is_open() => String::new(),
            1 if guarded == Guarded::Broken && selection.is_violated() => format!(", and still was after {total}"),
            1 => format!(", for {total}"),
            count => format!(", in {count} spells of {total} in all, the longest {}", span(spells.longest)),
        };
        let broken = self.violation.as_ref().map(|Violation { began, .. }| {
            let replayed = if began.is_late { " or before (replayed)" } else { "" };
            format!("from {}{replayed}{lengths}:", self.offset(began.latest))
        });
        if guarded == Guarded::Broken {
            self.fail(now, format!("this was broken {}", broken.unwrap_or_default()));
        } else if let Some(blind) = self.blind.clone() {
            self.decide(end, Verdict::Blocked, blind);
        } else if guarded == Guarded::Unclear {
            self.decide(end, Verdict::Blocked, UNCLEAR.into());
        } else if let Some(nothing) = selection.nothing_to_look_at() {
            self.fail(end, nothing);
        } else if !gate_opened {
            self.decide(end, Verdict::Blocked, "the state of `while` never held, so nothing was judged".into());
        } else if let Some(stale) = selection.always_stale() {
            self.decide(end, Verdict::Blocked, format!("nothing was judged: {stale}"));
        } else {
            self.pass(
                end,
                broken.map_or("it held".into(), |broken| format!("it held, but for what is tolerated {broken}")),
            );
        }
        if let Some((_, check)) = &mut self.outcome {
            check.longest_spell_seconds = longest;
        }
    }

    /// Passes, unless that is owed to a mistake in the case.
    fn pass(&mut self, at: Moment, actual: String) {
        match self.mistake() {
            Some(mistake) => self.decide(at, Verdict::Failed, mistake),
            None => self.decide(at, Verdict::Passed, actual),
        }
    }

    /// Fails. A check that had nothing to look at says that instead, since a typo is the likelier cause.
    fn fail(&mut self, at: Moment, actual: String) {
        let unseen = self.current().filter(|selection| !selection.is_known());
        let actual = unseen.and_then(Selection::nothing_to_look_at).unwrap_or(actual);
        self.decide(at, Verdict::Failed, actual);
    }

    fn current(&self) -> Option<&Selection> {
        self.selections.get(if let Clock::Reach { next, .. } = self.clock { next } else { 0 })
    }

    fn decide(&mut self, at: Moment, verdict: Verdict, actual: String) {
        let place = self.expectation.place.to_string();
        let mut check = Check::new(verdict, self.expectation.to_string(), actual, place);
        check.object = self.expectation.objects.to_string();
        if verdict > Verdict::Passed {
            check.transitions = self.history.lines(|at| self.offset(at));
        }
        let has_failed = verdict == Verdict::Failed;
        if let Some(violation) = &self.violation {
            check.seen.clone_from(&violation.seen);
            check.faults = violation.faults.iter().filter(|_| has_failed).cloned().collect();
        } else if let Some(selection) = self.current().filter(|_| has_failed) {
            check.seen = selection.seen();
            check.faults = selection.faults();
        }
        self.outcome = Some((at, check));
    }

    /// A time as an offset from the window's start.
    fn offset(&self, at: Tick) -> String {
        format!("+{:.3}s", at.saturating_sub(self.start.latest).as_secs_f64())
    }

    fn log(&mut self, key: &Key, when: Option<Moment>) {
        let brief = |selection: &Selection| selection.lines(key, Detail::Brief).join(", ");
        let mut briefs: Vec<_> = self.selections.iter().map(brief).collect();
        briefs.dedup();
        self.history.add(key, briefs.join("; "), when);
    }
}
