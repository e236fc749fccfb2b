//! The states that an expectation can name.

use regex::Regex;

use super::jsonpath::JsonPath;
use super::variables::without_references;
use crate::parse::{Node, Parsed};
use crate::redact;
use crate::text::{clip, suggestion};

#[derive(Clone, Debug)]
pub struct State {
    pub shape: Shape,
    /// The state as the case wrote it, less any value of a Secret.
    pub text: String,
}

#[derive(Clone, Debug)]
pub enum Shape {
    Present,
    Absent,
    Recreated,
    All(Vec<Clause>),
}

#[derive(Clone, Debug)]
pub enum Clause {
    HasCondition { name: String, present: bool },
    Condition { name: String, test: ConditionTest },
    Field { path: JsonPath, matcher: Matcher },
}

#[derive(Clone, Debug, Default)]
pub struct ConditionTest {
    pub status: Option<&'static str>,
    pub reason: Option<Matcher>,
    pub message: Option<Matcher>,
    pub transitioned: Option<bool>,
}

#[derive(Clone, Debug)]
pub enum Matcher {
    Equals(Node),
    Matches(Regex),
    Not(Box<Matcher>),
    AtLeast(f64),
    Changed(bool),
    /// Whether a field is set.
    Present(bool),
}

const STATUSES: [&str; 3] = ["True", "False", "Unknown"];

impl State {
    pub fn healthy() -> Self {
        let clauses = [("Available", "True"), ("Progressing", "False"), ("Degraded", "False")].map(|(name, status)| {
            Clause::Condition {
                name: name.into(),
                test: ConditionTest { status: Some(status), ..ConditionTest::default() },
            }
        });
        Self { shape: Shape::All(clauses.into()), text: "healthy".into() }
    }

    pub fn parse(node: &Node, of_secret: bool) -> Parsed<Self> {
        if let Some(text) = node.scalar() {
            if let Some((name, status)) = clip(text, 80).split_once('=') {
                let status = if name.starts_with('.') { "VALUE" } else { status };
                return Err(node.error(format!("write this state as {{{name}: {status}}}")));
            }
            let word = node.word(&["present", "absent", "recreated", "healthy"])?;
            let shape = match word {
                "present" => Shape::Present,
                "absent" => Shape::Absent,
                "recreated" => Shape::Recreated,
                _ => return Ok(Self::healthy()),
            };
            return Ok(Self { shape, text: word.into() });
        }
        let entries = node.entries()?;
        if entries.is_empty() {
            return Err(node.error("an empty state would always hold; name a condition or a field"));
        }
        let clauses: Vec<_> = entries.iter().map(|(key, value)| Clause::parse(key, value)).collect::<Parsed<_>>()?;
        let mut shown = Vec::new();
        for ((key, value), clause) in entries.iter().zip(&clauses) {
            let key = key.text()?;
            let is_a_credential = matches!(clause, Clause::Field { path, .. } if path.leads_to_a_credential());
            if of_secret && key.contains(".data") {
                value.scalars().into_iter().for_each(redact::learn_encoded);
            }
            let is_a_value = !matches!(clause, Clause::Field { matcher: Matcher::Present(_), .. });
            let is_hidden = is_a_value && (of_secret || (is_a_credential && !value.to_json().is_boolean()));
            shown.push(if is_hidden { format!("{key}: {}", redact::HIDDEN) } else { format!("{key}: {value}") });
        }
        Ok(Self { shape: Shape::All(clauses), text: format!("{{{}}}", shown.join(", ")) })
    }

    /// The fields that it looks at.
    pub fn paths(&self) -> impl Iterator<Item = &JsonPath> {
        self.clauses().iter().filter_map(|clause| match clause {
            Clause::Field { path, .. } => Some(path),
            _ => None,
        })
    }

    /// The entries of a map. A state that is one word has none.
    pub fn clauses(&self) -> &[Clause] {
        match &self.shape {
            Shape::All(clauses) => clauses,
            _ => &[],
        }
    }
}

impl Clause {
    fn parse(key: &Node, value: &Node) -> Parsed<Self> {
        let name = key.owned_text()?;
        if name.starts_with(['.', '{']) {
            return Ok(Self::Field { path: key.parse()?, matcher: Matcher::of_field(value)? });
        }
        if !name.starts_with(char::is_uppercase) {
            let dotted = format!(".{name}");
            let hint = suggestion(&name, ["Available", "Progressing", "Degraded", "Upgradeable", "Ready", &dotted]);
            return Err(
                key.error(format!("`{name}` is neither a condition (capital letter) nor a field (leading dot){hint}"))
            );
        }
        if value.scalar().is_some() {
            return Ok(match value.word(&["True", "False", "Unknown", "present", "absent"])? {
                word @ ("present" | "absent") => Self::HasCondition { name, present: word == "present" },
                status => {
                    Self::Condition { name, test: ConditionTest { status: Some(status), ..ConditionTest::default() } }
                }
            });
        }
        let fields = value.fields(&["status", "reason", "message", "transitioned"])?;
        if value.entries()?.is_empty() {
            return Err(value.error("give a status, reason, message or transitioned"));
        }
        let test = ConditionTest {
            status: fields.optional("status", |node| node.word(&STATUSES))?,
            reason: fields.optional("reason", Matcher::of_text)?,
            message: fields.optional("message", Matcher::of_text)?,
            transitioned: fields.optional("transitioned", Node::boolean)?,
        };
        Ok(Self::Condition { name, test })
    }
}

impl Matcher {
    /// The comparison inside any number of `not`s.
    pub fn innermost(&self) -> &Self {
        match self {
            Self::Not(inner) => inner.innermost(),
            other => other,
        }
    }

    /// A comparison for a field, which can also be `present` or `absent`.
    fn of_field(node: &Node) -> Parsed<Self> {
        let presence = |node: &Node| match node.scalar()? {
            "present" => Some(true),
            "absent" => Some(false),
            _ => None,
        };
        let matcher = Self::parse(node)?;
        let negated = node.get("not").and_then(presence).map(|present| !present);
        Ok(presence(node).or(negated).map_or(matcher, Self::Present))
    }

    /// A comparison for a reason, a message or a command's output.
    pub fn of_text(node: &Node) -> Parsed<Self> {
        let matcher = Self::parse(node)?;
        match matcher.innermost() {
            Self::Equals(value) if value.scalar().is_none() => {
                Err(node.error("text never equals a list or a map; for one of several, write `{matches: '^(A|B)$'}`"))
            }
            _ => Ok(matcher),
        }
    }

    fn parse(node: &Node) -> Parsed<Self> {
        const KEYS: [&str; 5] = ["matches", "not", "at-least", "changed", "equals"];
        if node.is_null() {
            return Err(node.error("a value is missing here; write \"\" for empty text"));
        }
        if !node.is_map() {
            return Ok(Self::Equals(node.clone()));
        }
        match node.fields(&KEYS)?.at_most_one(&KEYS)? {
            Some(("matches", pattern)) => {
                Regex::new(&without_references(pattern.text()?)).map(Self::Matches).map_err(|fault| {
                    pattern.error(format!(
                        "not a regular expression: {}",
                        fault.to_string().lines().last().unwrap_or_default()
                    ))
                })
            }
            Some(("not", inner)) => Ok(Self::Not(Box::new(Self::parse(inner)?))),
            Some(("at-least", number)) => match without_references(number.text()?).parse::<f64>() {
                Ok(number) if number.is_finite() => Ok(Self::AtLeast(number)),
                _ => Err(number.error("`at-least` takes a number")),
            },
            Some(("changed", flag)) => Ok(Self::Changed(flag.boolean()?)),
            Some((_, value)) => Ok(Self::Equals(value.clone())),
            None => Err(node.error(format!("give one of {}", KEYS.join(", ")))),
        }
    }
}
