//! Random cases, and their true verdicts, from a look at every instant of the history.

use std::fmt;

use fastrand::Rng;

use super::history::{GRID, History, TYPES, Time};

const HORIZON: Time = 30_000;

/// That some objects are Ready, or are not.
#[derive(Clone, Copy, Debug)]
struct Claim {
    kind: usize,
    /// Whether it is about all with the label, or else the fixed one.
    is_by_label: bool,
    is_ready: bool,
}

#[derive(Clone, Copy, Debug)]
enum Rule {
    Reach { must_enter: bool, within: Time, hold: Time },
    Guard { is_forbidden: bool, length: Option<Time>, tolerate: Option<Time>, longest: Option<Time> },
}

#[derive(Clone, Copy, Debug)]
pub struct Expected {
    claim: Claim,
    rule: Rule,
}

/// The steps of a case.
#[derive(Debug)]
pub struct Plan(Vec<Vec<Expected>>);

impl Claim {
    /// Whether it holds for each member, or with `is_any` for one.
    fn holds(self, history: &History, at: Time, is_any: bool) -> bool {
        let things = (0..=usize::from(self.is_by_label)).map(|name| history.thing(self.kind, name, at));
        let mut fits =
            things.filter(|thing| thing.is_labelled).map(|thing| thing.exists && thing.is_ready == self.is_ready);
        if is_any { fits.any(|fits| fits) } else { fits.all(|fits| fits) }
    }

    /// Each stretch from `start` on in which `is_so` is true.
    fn spells(history: &History, start: Time, is_so: impl Fn(Time) -> bool) -> Vec<(Time, Time)> {
        let later = history.writes.iter().map(|write| write.at).filter(|at| *at > start);
        let mut spells: Vec<(Time, Time)> = Vec::new();
        for at in [start].into_iter().chain(later) {
            match (spells.last_mut().filter(|(_, end)| *end == HORIZON), is_so(at)) {
                (None, true) => spells.push((at, HORIZON)),
                (Some((_, end)), false) => *end = at,
                _ => {}
            }
        }
        spells
    }
}

impl Expected {
    fn random(random: &mut Rng, is_timed: bool) -> Self {
        let time = |random: &mut Rng, most| random.u64(..most) * GRID + 100;
        let is_forbidden = random.bool();
        let rule = match random.u8(..4) {
            choice @ 0..2 if is_timed => {
                let hold = if choice == 0 && random.bool() { 0 } else { time(random, 2) };
                Rule::Reach { must_enter: choice == 0, within: time(random, 6), hold }
            }
            _ => Rule::Guard {
                is_forbidden,
                length: is_timed.then(|| time(random, 5)),
                tolerate: (random.u8(..3) == 0).then(|| time(random, 5)),
                longest: (random.u8(..3) == 0).then(|| time(random, 4)),
            },
        };
        let is_ready = match rule {
            Rule::Reach { must_enter, .. } => !must_enter || random.bool(),
            Rule::Guard { .. } => !is_forbidden,
        };
        Self { claim: Claim { kind: random.usize(..2), is_by_label: random.bool(), is_ready }, rule }
    }

    /// When it is decided, if it passes. `end` is that of the step's timed expectations.
    fn passes_at(self, history: &History, start: Time, end: Time) -> Option<Time> {
        match self.rule {
            Rule::Reach { must_enter, within, hold } => {
                let spells = Claim::spells(history, start, |at| self.claim.holds(history, at, false));
                let fits = |(from, to): &(Time, Time)| {
                    (*from > start || !must_enter) && *from <= start + within && from + hold <= *to
                };
                spells.into_iter().find(fits).map(|(from, _)| from + hold)
            }
            Rule::Guard { is_forbidden, length, tolerate, longest } => {
                let end = length.map_or(end, |length| start + length);
                let spells =
                    Claim::spells(history, start, |at| self.claim.holds(history, at, is_forbidden) == is_forbidden);
                let lengths: Vec<_> =
                    spells.iter().filter(|(from, _)| *from <= end).map(|(from, to)| to - from).collect();
                let is_kept = (lengths.is_empty() || tolerate.or(longest).is_some())
                    && tolerate.is_none_or(|limit| lengths.iter().sum::<Time>() < limit)
                    && longest.is_none_or(|limit| lengths.iter().all(|length| *length < limit));
                is_kept.then_some(end)
            }
        }
    }

    fn is_timed(self) -> bool {
        !matches!(self.rule, Rule::Guard { length: None, .. })
    }
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Claim { kind, is_by_label, is_ready } = self.claim;
        let (verb, times) = match self.rule {
            Rule::Reach { must_enter, within, hold } => (
                if must_enter { "becomes" } else { "settles" },
                vec![("within", Some(within)), ("for", Some(hold).filter(|hold| *hold > 0))],
            ),
            Rule::Guard { is_forbidden, length, tolerate, longest } => (
                if is_forbidden { "never" } else { "stays" },
                vec![("for", length), ("tolerate", tolerate), ("longest-spell", longest)],
            ),
        };
        let times: String = times.into_iter().filter_map(|(key, time)| Some(format!(", {key}: {}ms", time?))).collect();
        let selection = if is_by_label { " -l chosen=true" } else { "/fixed" };
        write!(f, "{{object: {}{selection}, {verb}: {{Ready: {is_ready}}}{times}}}", TYPES[kind])
    }
}

impl Plan {
    pub fn random(random: &mut Rng) -> Self {
        let step = |random: &mut Rng| {
            let mut expected = vec![Expected::random(random, true)];
            let is_timed = random.bool();
            expected.extend(random.bool().then(|| Expected::random(random, is_timed)));
            expected
        };
        Self((0..random.usize(1..=2)).map(|_| step(random)).collect())
    }

    pub fn passes(&self, history: &History) -> bool {
        let step = |start: Time, expected: &Vec<Expected>| {
            let mut timed = expected.iter().filter(|one| one.is_timed());
            let end = timed.try_fold(start, |end, one| Some(end.max(one.passes_at(history, start, 0)?)))?;
            expected.iter().all(|one| one.passes_at(history, start, end).is_some()).then_some(end)
        };
        self.0.iter().try_fold(0, step).is_some()
    }

    /// As a case file. With `has_an_action`, its first step has one that changes nothing.
    pub fn to_yaml(&self, has_an_action: bool) -> String {
        let mut text = "id: simulated\ntitle: Simulated\nsteps:\n".to_owned();
        for (index, expected) in self.0.iter().enumerate() {
            let action = if index == 0 && has_an_action { "restore: all, " } else { "" };
            let expected: Vec<_> = expected.iter().map(Expected::to_string).collect();
            text += &format!("  - {{{action}expect: [{}]}}\n", expected.join(", "));
        }
        text
    }
}
