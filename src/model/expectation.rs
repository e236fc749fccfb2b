//! What a step expects, and when.

use std::fmt;
use std::time::Duration;

use super::jsonpath::JsonPath;
use super::objects::Objects;
use super::requires::Requires;
use super::state::{Shape, State};
use crate::parse::{Fields, Node, Parsed};
use crate::text::span;

const MODES: [&str; 6] = ["is", "becomes", "settles", "stays", "never", "sequence"];

#[derive(Clone, Debug)]
pub struct Expectation {
    pub objects: Objects,
    pub mode: Mode,
    pub never_existed: bool,
    pub when: Requires,
    pub source: Node,
}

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
        gate: Option<Box<(Objects, State)>>,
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
    pub const REAL: Self = Self::exactly(1.0);

    pub const fn exactly(scale: f64) -> Self {
        Self { scale, shortest_deadline: Duration::ZERO }
    }

    pub fn length(self, duration: Duration) -> Duration {
        duration.mul_f64(self.scale)
    }

    pub fn deadline(self, duration: Duration) -> Duration {
        self.length(duration).max(duration.min(self.shortest_deadline))
    }
}

impl Expectation {
    pub fn new(objects: Objects, mode: Mode) -> Self {
        let source = Node::string(&crate::parse::Place::new("(built in)", 0), "");
        Self { objects, mode, never_existed: false, when: Requires::default(), source }
    }

    pub fn parse(node: &Node) -> Parsed<Self> {
        const OPTIONS: [&str; 6] = ["within", "for", "tolerate", "longest-spell", "max-spells", "while"];
        let fields = node.fields(&[&["object", "when", "never-existed"][..], &MODES, &OPTIONS].concat())?;
        let objects: Objects = fields.require("object")?.parse()?;
        let (key, value) =
            fields.at_most_one(&MODES)?.ok_or_else(|| node.error(format!("give one of {}", MODES.join(", "))))?;
        let allowed = match key {
            "is" => &OPTIONS[..0],
            "sequence" => &OPTIONS[..1],
            "becomes" | "settles" => &OPTIONS[..2],
            _ => &OPTIONS[1..],
        };
        if let Some((option, at)) = OPTIONS
            .iter()
            .filter(|option| !allowed.contains(option))
            .find_map(|option| Some((option, fields.get(option)?)))
        {
            let takes = if allowed.is_empty() {
                "no times; use `becomes` or `settles` to wait".into()
            } else {
                allowed.join(", ")
            };
            return Err(at.error(format!("`{option}` does not go with `{key}`, which takes {takes}")));
        }
        let expectation = Self {
            mode: Mode::parse(key, value, fields, objects.are_secrets())?,
            objects,
            never_existed: fields.optional("never-existed", Node::boolean)?.unwrap_or(false),
            when: fields.optional("when", Requires::parse)?.unwrap_or_default(),
            source: node.clone(),
        };
        let is_about_presence = |state: &State| matches!(state.shape, Shape::Absent | Shape::Present);
        match expectation.never_existed && !expectation.states().iter().any(is_about_presence) {
            true => Err(node.error("`never-existed` goes only with `absent` or `present`")),
            false => Ok(expectation),
        }
    }

    /// An expectation in a place that takes only `is`.
    pub fn parse_read(node: &Node) -> Parsed<Self> {
        Self::parse(node).and_then(|parsed| match parsed.mode {
            Mode::Is(_) => Ok(parsed),
            _ => Err(node.error("only `is` can stand here")),
        })
    }

    /// An expectation that spans a whole case.
    pub fn parse_throughout(node: &Node) -> Parsed<Self> {
        Self::parse(node).and_then(|parsed| match parsed.is_open_ended() {
            true => Ok(parsed),
            false => Err(node.error("`throughout` takes `stays` and `never`, without `for`")),
        })
    }

    pub fn states(&self) -> &[State] {
        match &self.mode {
            Mode::Is(state) | Mode::Guard { state, .. } => std::slice::from_ref(state),
            Mode::Reach { states, .. } => states,
        }
    }

    /// The objects that it watches: its own, then those of `while`.
    pub fn watched(&self) -> impl Iterator<Item = &Objects> {
        std::iter::once(&self.objects).chain(self.gate().map(|(objects, _)| objects))
    }

    /// The fields that it looks at, each with the objects that have it.
    pub fn fields(&self) -> Vec<(&Objects, &JsonPath)> {
        let own = self.states().iter().map(|state| (&self.objects, state));
        let states = own.chain(self.gate().map(|(objects, state)| (objects, state)));
        states.flat_map(|(objects, state)| state.paths().map(move |path| (objects, path))).collect()
    }

    /// The objects and the state of its `while`.
    pub fn gate(&self) -> Option<&(Objects, State)> {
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

    pub fn longest(&self) -> Duration {
        match &self.mode {
            Mode::Is(_) => Duration::ZERO,
            Mode::Reach { within, hold, .. } => *within + *hold,
            Mode::Guard { length, allowance, .. } => {
                length.unwrap_or_default() + allowance.total.or(allowance.each).unwrap_or_default()
            }
        }
    }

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

impl Mode {
    fn parse(key: &str, value: &Node, fields: Fields<'_>, of_secret: bool) -> Parsed<Self> {
        let state = |node| State::parse(node, of_secret);
        let positive = |node: &Node| match node.duration()? {
            Duration::ZERO => Err(node.error("a duration of zero leaves nothing to judge")),
            duration => Ok(duration),
        };
        let needed = |option| {
            fields
                .get(option)
                .ok_or_else(|| value.error(format!("`{key}` needs `{option}`, as in `{option}: 2m`")))
                .and_then(positive)
        };
        let length = fields.optional("for", positive)?;
        Ok(match key {
            "is" => Self::Is(state(value)?),
            "becomes" => Self::Reach {
                states: vec![state(value)?],
                must_enter: true,
                within: needed("within")?,
                hold: length.unwrap_or_default(),
            },
            "settles" => Self::Reach {
                states: vec![state(value)?],
                must_enter: false,
                within: needed("within")?,
                hold: needed("for")?,
            },
            "sequence" if value.items().len() < 2 => {
                return Err(value.error("`sequence` takes a list of two or more states"));
            }
            "sequence" => {
                let states = value.items().iter().map(state).collect::<Parsed<_>>()?;
                Self::Reach { states, must_enter: false, within: needed("within")?, hold: Duration::ZERO }
            }
            _ => {
                let allowance = Allowance {
                    total: fields.optional("tolerate", Node::duration)?.filter(|total| !total.is_zero()),
                    each: fields.optional("longest-spell", positive)?,
                    count: fields.optional("max-spells", Node::parse)?,
                };
                if allowance.count.is_some() && allowance.total.or(allowance.each).is_none() {
                    return Err(value
                        .error("`max-spells` needs `tolerate` or `longest-spell`, or one endless spell would pass"));
                }
                let gate = fields.optional("while", |node| {
                    let fields = node.fields(&["object", "is"])?;
                    let objects: Objects = fields.require("object")?.parse()?;
                    let state = State::parse(fields.require("is")?, objects.are_secrets())?;
                    Ok(Box::new((objects, state)))
                })?;
                Self::Guard { state: state(value)?, forbidden: key == "never", length, allowance, gate }
            }
        })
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
                gate.iter().try_for_each(|gate| write!(f, " while {} is {}", gate.0, gate.1.text))?;
                timed(f, ", but for spells that total under", allowance.total)?;
                timed(f, ", but for spells each under", allowance.each)?;
                allowance.count.map_or(Ok(()), |count| write!(f, ", {count} at most"))
            }
        }
    }
}
