//! Puts an expectation together from its parts, whether a file or Rust gives them, and refuses what does not fit.

use std::time::Duration;

use serde_json::Value;

use super::expectation::{Allowance, Expectation, Mode};
use super::objects::Objects;
use super::requires::Requires;
use super::state::{Shape, Situation, State, WrittenState};
use crate::parse::{At, Definitions, Node, Parsed, Place, Typed, at_most_one, form, words};

words! {
    /// The key under which an expectation has its state.
    pub enum Tense {
        /// A fresh read is in it.
        Is = "is",
        /// The objects enter it.
        Becomes = "becomes",
        /// It holds for a time.
        Settles = "settles",
        /// It holds all along.
        Stays = "stays",
        /// It holds at no moment.
        Never = "never",
        /// Each of several is entered in turn.
        Sequence = "sequence",
    }
}

/// An expectation's times and allowances.
#[derive(Clone, Debug, Default)]
pub struct Times {
    /// The deadline.
    pub within: Option<At<Duration>>,
    /// `for`.
    pub length: Option<At<Duration>>,
    /// What all spells may total.
    pub tolerate: Option<At<Duration>>,
    /// What each may last.
    pub longest_spell: Option<At<Duration>>,
    /// How many there may be.
    pub max_spells: Option<At<usize>>,
    /// `while`.
    pub gate: Option<Situation>,
}

/// The parts of an expectation.
#[derive(Clone, Debug)]
pub struct Terms {
    /// What it is about.
    pub objects: Objects,
    /// Each tense that is given, with its states. There must be one.
    pub tenses: Vec<(Tense, At<Vec<State>>)>,
    /// Its times and allowances.
    pub times: Times,
    /// Whether `absent` may pass for an object that the case has not seen.
    pub never_existed: bool,
    /// The clusters that it is for.
    pub when: Requires,
    /// Where it begins.
    pub place: Place,
}

fn positive(duration: Option<&At<Duration>>) -> Parsed<Option<Duration>> {
    match duration {
        Some(At { value: Duration::ZERO, place }) => Err(place.error("a duration of zero leaves nothing to judge")),
        given => Ok(given.map(|duration| duration.value)),
    }
}

impl Times {
    fn ensure_fit(&self, tense: Tense) -> Parsed<()> {
        let given = [
            ("within", self.within.as_ref().map(|at| &at.place)),
            ("for", self.length.as_ref().map(|at| &at.place)),
            ("tolerate", self.tolerate.as_ref().map(|at| &at.place)),
            ("longest-spell", self.longest_spell.as_ref().map(|at| &at.place)),
            ("max-spells", self.max_spells.as_ref().map(|at| &at.place)),
            ("while", self.gate.as_ref().map(|gate| &gate.place)),
        ];
        let allowed: &[&str] = match tense {
            Tense::Is => &[],
            Tense::Sequence => &["within"],
            Tense::Becomes | Tense::Settles => &["within", "for"],
            Tense::Stays | Tense::Never => &["for", "tolerate", "longest-spell", "max-spells", "while"],
        };
        let mut unfit = given.into_iter().filter(|(key, _)| !allowed.contains(key));
        let Some((key, place)) = unfit.find_map(|(key, place)| Some((key, place?))) else { return Ok(()) };
        let takes =
            if allowed.is_empty() { "no times; use `becomes` or `settles` to wait".into() } else { allowed.join(", ") };
        Err(place.error(format!("`{key}` does not go with `{}`, which takes {takes}", tense.word())))
    }

    fn allowance(&self) -> Parsed<Allowance> {
        let total = self.tolerate.as_ref().map(|total| total.value).filter(|total| !total.is_zero());
        let each = positive(self.longest_spell.as_ref())?;
        if let Some(At { place, .. }) = self.max_spells.as_ref().filter(|_| total.or(each).is_none()) {
            return Err(
                place.error("`max-spells` needs `tolerate` or `longest-spell`, or one endless spell would pass")
            );
        }
        Ok(Allowance { total, each, count: self.max_spells.as_ref().map(|count| count.value) })
    }

    fn mode(self, tense: Tense, At { value: states, place }: At<Vec<State>>) -> Parsed<Mode> {
        self.ensure_fit(tense)?;
        let needs = |key: &str| place.error(format!("`{}` needs `{key}`, as in `{key}: 2m`", tense.word()));
        let within = positive(self.within.as_ref())?.ok_or_else(|| needs("within"));
        let length = positive(self.length.as_ref())?;
        let only = states.first().cloned().ok_or_else(|| place.error("a state is missing here"));
        Ok(match tense {
            Tense::Is => Mode::Is(only?),
            Tense::Becomes => {
                Mode::Reach { states, must_enter: true, within: within?, hold: length.unwrap_or_default() }
            }
            Tense::Settles => {
                Mode::Reach { states, must_enter: false, within: within?, hold: length.ok_or_else(|| needs("for"))? }
            }
            Tense::Sequence if states.len() < 2 => {
                return Err(place.error("`sequence` takes a list of two or more states"));
            }
            Tense::Sequence => Mode::Reach { states, must_enter: false, within: within?, hold: Duration::ZERO },
            Tense::Stays | Tense::Never => Mode::Guard {
                state: only?,
                forbidden: tense == Tense::Never,
                length,
                allowance: self.allowance()?,
                gate: self.gate.map(Box::new),
            },
        })
    }
}

impl Terms {
    /// The expectation, if the parts fit together.
    pub fn assemble(self) -> Parsed<Expectation> {
        let Self { objects, tenses, times, never_existed, when, place } = self;
        let tenses =
            tenses.into_iter().map(|(tense, states)| (tense.word(), Some(states.map(|states| (tense, states)))));
        let Some((_, given)) = at_most_one(tenses)? else {
            return Err(place.error("give one of is, becomes, settles, stays, never, sequence"));
        };
        let mode = times.mode(given.value.0, given.map(|(_, states)| states))?;
        let expectation = Expectation { objects, mode, never_existed, when, place };
        let is_about_presence = |state: &State| matches!(state.shape, Shape::Absent | Shape::Present);
        if never_existed && !expectation.states().iter().any(is_about_presence) {
            return Err(expectation.place.error("`never-existed` goes only with `absent` or `present`"));
        }
        Ok(expectation)
    }
}

form! {
    struct ExpectationForm {
        object: Objects,
        when: Requires,
        /// Lets `absent` pass for an object that the case has not seen.
        never_existed: Option<bool>,
        /// A fresh read is in the state.
        is: Option<WrittenState>,
        /// Seen out of the state, then in it. Needs within.
        becomes: Option<WrittenState>,
        /// Holds unbroken; it may hold already. Needs within and for.
        settles: Option<WrittenState>,
        /// Holds at every moment.
        stays: Option<WrittenState>,
        /// Holds at no moment.
        never: Option<WrittenState>,
        /// Each state is entered after the one before. Needs within.
        sequence: Option<At<Vec<WrittenState>>>,
        /// The deadline, counted from the action's return.
        within: Option<At<Duration>>,
        r#for: Option<At<Duration>>,
        /// Spells that total less do not fail.
        tolerate: Option<At<Duration>>,
        /// Spells that are each shorter do not fail.
        longest_spell: Option<At<Duration>>,
        /// The most spells that do not fail.
        max_spells: Option<At<usize>>,
        /// Only what happens while this holds counts.
        r#while: Option<Situation>,
    }
}

impl Typed for Expectation {
    fn read(node: &Node) -> Parsed<Self> {
        let form = ExpectationForm::read(node)?;
        let alone =
            |state: Option<WrittenState>| state.map(|state| At { place: state.0.place.clone(), value: vec![state] });
        let written = [
            (Tense::Is, alone(form.is)),
            (Tense::Becomes, alone(form.becomes)),
            (Tense::Settles, alone(form.settles)),
            (Tense::Stays, alone(form.stays)),
            (Tense::Never, alone(form.never)),
            (Tense::Sequence, form.sequence),
        ];
        let mut tenses = Vec::new();
        for (tense, At { value, place }) in written.into_iter().filter_map(|(tense, states)| Some((tense, states?))) {
            let value = value.iter().map(|state| State::of(&form.object, &state.0)).collect::<Parsed<_>>()?;
            tenses.push((tense, At { value, place }));
        }
        let ExpectationForm { within, r#for: length, tolerate, longest_spell, max_spells, r#while: gate, .. } = form;
        let times = Times { within, length, tolerate, longest_spell, max_spells, gate };
        let never_existed = form.never_existed.unwrap_or(false);
        Terms { objects: form.object, tenses, times, never_existed, when: form.when, place: node.place.clone() }
            .assemble()
    }

    fn schema(definitions: &mut Definitions) -> Value {
        definitions.named("expectation", ExpectationForm::schema)
    }
}
