//! What a step expects, and when.

use std::fmt;
use std::time::Duration;

use super::jsonpath::JsonPath;
use super::objects::Objects;
use super::requires::Requires;
use super::state::{Situation, State};
use crate::parse::{Node, Place};
use crate::text::span;

/// A state that some objects must be in, or must not, and when.
#[derive(Clone, Debug)]
pub struct Expectation {
    /// What it is about.
    pub objects: Objects,
    /// What it asks of them.
    pub mode: Mode,
    /// Whether `absent` may pass for an object that the case has not seen.
    pub never_existed: bool,
    /// The clusters that it is for.
    pub when: Requires,
    /// Where it is written.
    pub place: Place,
}

impl From<Situation> for Expectation {
    fn from(Situation { objects, state, never_existed, place }: Situation) -> Self {
        Self { objects, mode: Mode::Is(state), never_existed, when: Requires::default(), place }
    }
}

/// The kinds of expectation.
#[derive(Clone, Debug)]
pub enum Mode {
    Is(State),
    /// `becomes`, `settles` and `sequence`: the states in turn, the last of them for `hold`.
    Reach {
        states: Vec<State>,
        must_enter: bool,
        within: Duration,
        hold: Duration,
    },
    /// `stays` and `never`.
    Guard {
        state: State,
        forbidden: bool,
        length: Option<Duration>,
        allowance: Allowance,
        gate: Option<Box<Situation>>,
    },
}

/// The spells that `stays` and `never` put up with. By default, none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowance {
    pub total: Option<Duration>,
    pub each: Option<Duration>,
    pub count: Option<usize>,
}

/// How the durations of a case map to a target's clock.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub scale: f64,
    /// Scaling takes no deadline below this, because a busy machine does not speed up.
    pub shortest_deadline: Duration,
}

impl Pace {
    /// The cases' own times.
    pub const REAL: Self = Self::exactly(1.0);

    /// A factor with no floor.
    pub const fn exactly(scale: f64) -> Self {
        Self { scale, shortest_deadline: Duration::ZERO }
    }

    /// A window's length on the target.
    pub fn length(self, duration: Duration) -> Duration {
        duration.mul_f64(self.scale)
    }

    /// A deadline on the target.
    pub fn deadline(self, duration: Duration) -> Duration {
        self.length(duration).max(duration.min(self.shortest_deadline))
    }
}

impl Expectation {
    /// An `is` that the product asks itself.
    pub fn built_in(objects: Objects, state: State) -> Self {
        Situation { objects, state, never_existed: false, place: Place::built_in() }.into()
    }

    /// An `is`, as it could be written. `None` for one with Rust code in it.
    pub fn written(&self) -> Option<Node> {
        let Mode::Is(State { written: Some(state), .. }) = &self.mode else { return None };
        let entries = [("object", Node::string(&self.place, self.objects.to_string())), ("is", state.clone())];
        let never_existed = self.never_existed.then(|| ("never-existed", Node::string(&self.place, "true")));
        Some(Node::map(&self.place, entries.into_iter().chain(never_existed)))
    }

    /// Its states, in order.
    pub fn states(&self) -> &[State] {
        match &self.mode {
            Mode::Is(state) | Mode::Guard { state, .. } => std::slice::from_ref(state),
            Mode::Reach { states, .. } => states,
        }
    }

    /// The objects that it watches: its own, then those of `while`.
    pub fn watched(&self) -> impl Iterator<Item = &Objects> {
        std::iter::once(&self.objects).chain(self.gate().map(|gate| &gate.objects))
    }

    /// Its states and that of its `while`, each with its objects.
    pub fn all_states(&self) -> impl Iterator<Item = (&Objects, &State)> {
        let own = self.states().iter().map(|state| (&self.objects, state));
        own.chain(self.gate().map(|gate| (&gate.objects, &gate.state)))
    }

    /// The fields that it looks at, each with the objects that have it.
    pub fn fields(&self) -> Vec<(&Objects, &JsonPath)> {
        self.all_states().flat_map(|(objects, state)| state.paths().map(move |path| (objects, path))).collect()
    }

    /// The objects and the state of its `while`.
    pub fn gate(&self) -> Option<&Situation> {
        match &self.mode {
            Mode::Guard { gate, .. } => gate.as_deref(),
            _ => None,
        }
    }

    /// Whether its window ends only when something else does.
    pub fn is_open_ended(&self) -> bool {
        matches!(self.mode, Mode::Guard { length: None, .. })
    }

    /// Whether it has a window of its own.
    pub fn is_timed(&self) -> bool {
        !self.is_open_ended() && !matches!(self.mode, Mode::Is(_))
    }

    /// The longest that it can take to decide.
    pub fn longest(&self) -> Duration {
        match &self.mode {
            Mode::Is(_) => Duration::ZERO,
            Mode::Reach { within, hold, .. } => *within + *hold,
            Mode::Guard { length, allowance, .. } => {
                length.unwrap_or_default() + allowance.total.or(allowance.each).unwrap_or_default()
            }
        }
    }

    /// The same with its times scaled. Allowances stay, since a blip is no shorter with stand-ins.
    #[must_use]
    pub fn at_pace(mut self, pace: Pace) -> Self {
        match &mut self.mode {
            Mode::Is(_) => {}
            Mode::Reach { within, hold, .. } => (*within, *hold) = (pace.deadline(*within), pace.length(*hold)),
            Mode::Guard { length, .. } => *length = length.map(|length| pace.length(length)),
        }
        self
    }
}

/// The expected result, as a Polarion step would put it.
impl fmt::Display for Expectation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let states = self.states().iter().map(|state| state.text.as_str()).collect::<Vec<_>>().join(", then ");
        write!(f, "{} ", self.objects)?;
        let timed = |f: &mut fmt::Formatter<'_>, words: &str, duration: Option<Duration>| {
            duration
                .filter(|duration| !duration.is_zero())
                .map_or(Ok(()), |duration| write!(f, "{words} {}", span(duration)))
        };
        match &self.mode {
            Mode::Is(_) => write!(f, "is {states}"),
            Mode::Reach { must_enter, within, hold, .. } => {
                let verb = match (must_enter, hold.is_zero()) {
                    (true, _) => "becomes",
                    (false, true) => "is",
                    (false, false) => "settles in",
                };
                write!(f, "{verb} {states} within {}", span(*within))?;
                timed(f, " and holds for", Some(*hold))
            }
            Mode::Guard { forbidden, length, allowance, gate, .. } => {
                write!(f, "{} {states}", if *forbidden { "is never" } else { "stays" })?;
                timed(f, " for", *length)?;
                gate.iter().try_for_each(|gate| write!(f, " while {} is {}", gate.objects, gate.state.text))?;
                timed(f, ", but for spells that total under", allowance.total)?;
                timed(f, ", but for spells each under", allowance.each)?;
                allowance.count.map_or(Ok(()), |count| write!(f, ", {count} at most"))
            }
        }
    }
}
