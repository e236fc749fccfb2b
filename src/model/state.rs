//! The states that an expectation can name.

use std::fmt;
use std::rc::Rc;

use serde_json::{Value, json};

use super::jsonpath::JsonPath;
use super::matcher::{Matcher, TextMatcher};
use super::objects::Objects;
use crate::parse::{Content, Definitions, Either, Node, Parsed, Place, Typed, form, words};
use crate::redact;
use crate::text::{clip, suggestion};

const COMMON_CONDITIONS: [&str; 5] = ["Available", "Progressing", "Degraded", "Upgradeable", "Ready"];

/// What an object can be in.
#[derive(Clone, Debug)]
pub struct State {
    /// What it asks.
    pub shape: Shape,
    /// The state as the case wrote it, less any value of a Secret.
    pub text: String,
    /// The same with those values, for the journal. A state with Rust code in it cannot be stored.
    pub written: Option<Node>,
}

/// The kinds of state.
#[derive(Clone, Debug)]
pub enum Shape {
    /// It exists.
    Present,
    /// It does not.
    Absent,
    /// It has another UID than as the step began.
    Recreated,
    /// Each of these holds.
    All(Vec<Clause>),
}

/// One entry of a state.
#[derive(Clone, Debug)]
pub enum Clause {
    /// The object has a condition of this type, or has not.
    HasCondition { name: String, present: bool },
    /// A condition passes a test.
    Condition { name: String, test: ConditionTest },
    /// A field does.
    Field { path: JsonPath, matcher: Matcher },
    /// The whole object does.
    Code(Predicate),
}

type Test = dyn Fn(&Value) -> Result<bool, String>;

/// A test of an object that is written in Rust.
#[derive(Clone)]
pub struct Predicate {
    /// What it means, in words.
    pub name: String,
    /// The error is for an object that is not of the test's type.
    pub test: Rc<Test>,
}

impl fmt::Debug for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// A condition's status: True, False or Unknown.
#[derive(Clone, Copy, Debug)]
pub struct Truth(pub &'static str);

impl Typed for Truth {
    fn read(node: &Node) -> Parsed<Self> {
        node.word(&["True", "False", "Unknown"]).map(Self)
    }

    fn schema(_: &mut Definitions) -> Value {
        json!({"enum": [true, false, "True", "False", "Unknown"]})
    }
}

form! {
    /// What a condition must be like.
    #[derive(Clone, Debug, Default)]
    pub struct ConditionTest {
        /// True, False or Unknown.
        status: Option<Truth>,
        /// Its reason.
        reason: Option<TextMatcher>,
        /// Its message.
        message: Option<TextMatcher>,
        /// Whether lastTransitionTime has moved since the step began.
        transitioned: Option<bool>,
    }
}

words! {
    enum Word {
        Present = "present",
        Absent = "absent",
        Recreated = "recreated",
        Healthy = "healthy",
    }
}

impl State {
    /// Available, not Progressing and not Degraded.
    pub fn healthy() -> Self {
        let clauses = [("Available", "True"), ("Progressing", "False"), ("Degraded", "False")];
        let clauses = clauses.map(|(name, status)| Clause::with_status(name.into(), status));
        Self {
            shape: Shape::All(clauses.into()),
            text: "healthy".into(),
            written: Some(Node::string(&Place::built_in(), "healthy")),
        }
    }

    /// The state of `objects` that `node` describes.
    pub fn of(objects: &Objects, node: &Node) -> Parsed<Self> {
        let written = Some(node.clone());
        if let Some(text) = node.scalar() {
            if let Some((name, status)) = clip(text, 80).split_once('=') {
                let status = if name.starts_with('.') { "VALUE" } else { status };
                return Err(node.error(format!("write this state as {{{name}: {status}}}")));
            }
            let word = Word::read(node)?;
            let shape = match word {
                Word::Present => Shape::Present,
                Word::Absent => Shape::Absent,
                Word::Recreated => Shape::Recreated,
                Word::Healthy => Self::healthy().shape,
            };
            return Ok(Self { shape, text: word.word().into(), written });
        }
        let entries = node.entries()?;
        if entries.is_empty() {
            return Err(node.error("an empty state would always hold; name a condition or a field"));
        }
        let mut clauses = Vec::new();
        let mut shown = Vec::new();
        for (key, value) in entries {
            let clause = Clause::read(key, value)?;
            let key = key.text()?;
            let is_a_value = !matches!(clause, Clause::Field { matcher: Matcher::Present(_), .. });
            if is_a_value && objects.are_secrets() && key.contains(".data") {
                value.scalars().into_iter().for_each(redact::learn_encoded);
            }
            let is_a_credential = matches!(&clause, Clause::Field { path, .. } if path.leads_to_a_credential());
            let is_hidden = is_a_value && (objects.are_secrets() || (is_a_credential && !value.to_json().is_boolean()));
            shown.push(if is_hidden { format!("{key}: {}", redact::HIDDEN) } else { format!("{key}: {value}") });
            clauses.push(clause);
        }
        Ok(Self { shape: Shape::All(clauses), text: format!("{{{}}}", shown.join(", ")), written })
    }

    /// The state in which `predicate` holds.
    pub fn by(predicate: Predicate) -> Self {
        Self {
            text: format!("{{{}}}", predicate.name),
            shape: Shape::All(vec![Clause::Code(predicate)]),
            written: None,
        }
    }

    /// The state in which both hold. `None` if one is about the object's presence.
    pub fn and(self, other: Self) -> Option<Self> {
        let (Shape::All(mut clauses), Shape::All(more)) = (self.shape, other.shape) else { return None };
        clauses.extend(more);
        let inside =
            |text: &str| text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or(text).to_owned();
        let written = self.written.zip(other.written).and_then(|(one, two)| {
            let keys_differ =
                two.entries().ok()?.iter().all(|(key, _)| one.get(key.scalar().unwrap_or_default()).is_none());
            let content = Content::Map([one.entries().ok()?, two.entries().ok()?].concat());
            keys_differ.then_some(Node { place: one.place, content })
        });
        Some(Self {
            shape: Shape::All(clauses),
            text: format!("{{{}, {}}}", inside(&self.text), inside(&other.text)),
            written,
        })
    }

    /// The fields that it looks at.
    pub fn paths(&self) -> impl Iterator<Item = &JsonPath> {
        self.clauses().iter().filter_map(|clause| match clause {
            Clause::Field { path, .. } => Some(path),
            _ => None,
        })
    }

    /// The entries of a map. A state that is about presence has none.
    pub fn clauses(&self) -> &[Clause] {
        match &self.shape {
            Shape::All(clauses) => clauses,
            _ => &[],
        }
    }
}

impl Clause {
    fn with_status(name: String, status: &'static str) -> Self {
        Self::Condition { name, test: ConditionTest { status: Some(Truth(status)), ..ConditionTest::default() } }
    }

    fn read(key: &Node, value: &Node) -> Parsed<Self> {
        let name = key.owned_text()?;
        if name.starts_with(['.', '{']) {
            return Ok(Self::Field { path: key.parse()?, matcher: Matcher::of_field(value)? });
        }
        // A type may have a domain before it, as in `example.com/Synced`.
        if !name.rsplit('/').next().unwrap_or_default().starts_with(char::is_uppercase) {
            let dotted = format!(".{name}");
            let hint = suggestion(&name, COMMON_CONDITIONS.into_iter().chain([dotted.as_str()]));
            return Err(
                key.error(format!("`{name}` is neither a condition (capital letter) nor a field (leading dot){hint}"))
            );
        }
        if value.scalar().is_some() {
            return Ok(match value.word(&["True", "False", "Unknown", "present", "absent"])? {
                word @ ("present" | "absent") => Self::HasCondition { name, present: word == "present" },
                status => Self::with_status(name, status),
            });
        }
        if value.entries()?.is_empty() {
            return Err(value.error("give a status, reason, message or transitioned"));
        }
        Ok(Self::Condition { name, test: ConditionTest::read(value)? })
    }
}

/// A state as it is written. What it may show depends on its objects, so [`State::of`] reads it once they are known.
#[derive(Clone, Debug)]
pub struct WrittenState(pub Node);

impl Typed for WrittenState {
    fn read(node: &Node) -> Parsed<Self> {
        Ok(Self(node.clone()))
    }

    fn schema(definitions: &mut Definitions) -> Value {
        definitions.named("state", |definitions| {
            let condition = definitions.named("condition", |definitions| {
                json!({"anyOf": [{"enum": ["present", "absent"]}, Either::<Truth, ConditionTest>::schema(definitions)]})
            });
            let common: Value = COMMON_CONDITIONS.into_iter().map(|name| (name, condition.clone())).collect();
            let map = json!({
                "type": "object", "additionalProperties": false, "minProperties": 1, "properties": common,
                "patternProperties": {"^([a-z][^/]*/)?[A-Z]": condition, "^[.{]": Matcher::schema(definitions)},
            });
            json!({"anyOf": [Word::schema(definitions), map]})
        })
    }
}

/// Some objects, and a state that they are in.
#[derive(Clone, Debug)]
pub struct Situation {
    /// The objects.
    pub objects: Objects,
    /// Their state.
    pub state: State,
    /// Whether `absent` may hold for an object that was never seen.
    pub never_existed: bool,
    /// Where it is written.
    pub place: Place,
}

form! {
    struct SituationForm {
        object: Objects,
        is: WrittenState,
        /// Lets `absent` hold for an object that was never seen.
        never_existed: Option<bool>,
    }
}

impl Typed for Situation {
    fn read(node: &Node) -> Parsed<Self> {
        let SituationForm { object, is, never_existed } = SituationForm::read(node)?;
        let state = State::of(&object, &is.0)?;
        Ok(Self { objects: object, state, never_existed: never_existed.unwrap_or(false), place: node.place.clone() })
    }

    fn schema(definitions: &mut Definitions) -> Value {
        definitions.named("situation", SituationForm::schema)
    }
}
