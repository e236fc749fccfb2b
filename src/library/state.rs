//! States that the compiler checks.

use std::rc::Rc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::given::{Yaml, typed};
use crate::judge;
use crate::model::{self, Objects, Predicate};
use crate::parse::{Parsed, Place};

#[derive(Clone, Debug)]
enum Part {
    Written(Yaml),
    Code(Predicate),
}

/// What an object can be in. YAML text and `json!` convert to one, and so does a [`Condition`]'s test.
///
/// ```
/// use operator_e2e::k8s_openapi::api::apps::v1::Deployment;
/// use operator_e2e::{Available, State};
///
/// let is_paused = |deployment: &Deployment| deployment.spec.as_ref().is_some_and(|spec| spec.paused == Some(true));
/// let _ = Available.is(true).and(State::by("it is paused", is_paused));
/// ```
///
/// ```compile_fail
/// let _ = operator_e2e::Availble.is(true);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct State(Vec<Part>);

impl<Written: Into<Yaml>> From<Written> for State {
    fn from(written: Written) -> Self {
        Self(vec![Part::Written(written.into())])
    }
}

impl State {
    /// The object exists.
    pub fn present() -> Self {
        "present".into()
    }

    /// It does not.
    pub fn absent() -> Self {
        "absent".into()
    }

    /// It has another UID than as the step began.
    pub fn recreated() -> Self {
        "recreated".into()
    }

    /// Available, not Progressing and not Degraded.
    pub fn healthy() -> Self {
        "healthy".into()
    }

    /// The field at `path` has this value.
    pub fn field(path: &str, value: impl Into<Value>) -> Self {
        json!({path: {"equals": value.into()}}).into()
    }

    /// `test` holds for the object. `name` says what it means, for reports. An object that is no `K` fails the check.
    pub fn by<K: DeserializeOwned>(name: &str, test: impl Fn(&K) -> bool + 'static) -> Self {
        let test = Rc::new(move |object: &Value| typed(object).map(|object| test(&object)));
        Self(vec![Part::Code(Predicate { name: name.to_owned(), test })])
    }

    /// Both hold.
    pub fn and(mut self, other: impl Into<Self>) -> Self {
        self.0.extend(other.into().0);
        self
    }

    /// The states of a YAML list, or else this one alone.
    pub(super) fn build_each(self, objects: &Objects, place: &Place) -> Parsed<Vec<model::State>> {
        match self.0.as_slice() {
            [Part::Written(list)] => {
                list.clone().node(place)?.items().iter().map(|one| model::State::of(objects, one)).collect()
            }
            _ => Ok(vec![self.build(objects, place)?]),
        }
    }

    pub(super) fn build(self, objects: &Objects, place: &Place) -> Parsed<model::State> {
        let parts = self.0.into_iter().map(|part| match part {
            Part::Written(written) => model::State::of(objects, &written.node(place)?),
            Part::Code(predicate) => Ok(model::State::by(predicate)),
        });
        let unfit = || place.error("`present`, `absent` and `recreated` cannot be joined with another state");
        parts.reduce(|both, next| both?.and(next?).ok_or_else(unfit)).unwrap_or_else(|| Err(unfit()))
    }
}

/// What [`Expect::sequence`](crate::Expect::sequence) takes: an array of states, or a YAML or JSON list.
#[derive(Clone, Debug)]
pub struct States(pub(super) Vec<State>);

impl<Written: Into<Yaml>> From<Written> for States {
    fn from(list: Written) -> Self {
        Self(vec![list.into().into()])
    }
}

impl<const N: usize> From<[State; N]> for States {
    fn from(states: [State; N]) -> Self {
        Self(states.into())
    }
}

/// The type of a condition. The usual ones are exported by their own names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// Of an operator or a workload.
    Available,
    /// Of an operator or a workload.
    Progressing,
    /// Of an operator.
    Degraded,
    /// Of an operator.
    Upgradeable,
    /// Of a node or a pod.
    Ready,
    /// Any other.
    Named(&'static str),
}

impl Condition {
    fn name(self) -> String {
        match self {
            Self::Named(name) => name.to_owned(),
            usual => format!("{usual:?}"),
        }
    }

    /// Its status is True, or is False.
    pub fn is(self, status: bool) -> ConditionState {
        self.exists().with("status", status.into())
    }

    /// Its status is Unknown.
    pub fn is_unknown(self) -> ConditionState {
        self.exists().with("status", "Unknown".into())
    }

    /// The object has it, with any status.
    pub fn exists(self) -> ConditionState {
        ConditionState { condition: self, test: serde_json::Map::new() }
    }

    /// The object does not have it.
    pub fn is_absent(self) -> State {
        json!({self.name(): "absent"}).into()
    }

    /// Whether its status is True on an object that you have read.
    pub fn is_true_on(self, object: &impl Serialize) -> bool {
        judge::Condition::is_true(&serde_json::to_value(object).unwrap_or_default(), &self.name())
    }
}

/// A test of one condition.
#[derive(Clone, Debug)]
#[must_use]
pub struct ConditionState {
    condition: Condition,
    test: serde_json::Map<String, Value>,
}

impl ConditionState {
    fn with(mut self, key: &str, value: Value) -> Self {
        self.test.insert(key.to_owned(), value);
        self
    }

    /// And it has this reason.
    pub fn reason(self, reason: &str) -> Self {
        self.with("reason", reason.into())
    }

    /// And its message holds a match of this regular expression.
    pub fn message_matches(self, pattern: &str) -> Self {
        self.with("message", json!({"matches": pattern}))
    }

    /// And its lastTransitionTime has moved since the step began, or has not.
    pub fn transitioned(self, has_moved: bool) -> Self {
        self.with("transitioned", has_moved.into())
    }

    /// This and another state both hold.
    pub fn and(self, other: impl Into<State>) -> State {
        State::from(self).and(other)
    }
}

impl From<ConditionState> for State {
    fn from(ConditionState { condition, test }: ConditionState) -> Self {
        let test = match test.get("status") {
            _ if test.is_empty() => "present".into(),
            Some(status) if test.len() == 1 => status.clone(),
            _ => test.into(),
        };
        json!({condition.name(): test}).into()
    }
}
