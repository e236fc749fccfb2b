//! How a value is compared.

use std::sync::OnceLock;

use regex::Regex;
use serde_json::{Value, json};

use super::variables::without_references;
use crate::parse::{At, Definitions, Node, Parsed, Typed, at_most_one, form};

/// A test of one value.
#[derive(Clone, Debug)]
pub enum Matcher {
    /// It is this, however that is quoted.
    Equals(Node),
    /// It holds a match.
    Matches(Pattern),
    /// It fails this test.
    Not(Box<Matcher>),
    /// It is a number, or a list's length, of at least this.
    AtLeast(f64),
    /// Whether it differs from what it was as the step began.
    Changed(bool),
    /// Whether a field is set.
    Present(bool),
}

form! {
    struct Comparison {
        /// A regular expression.
        matches: Option<At<String>>,
        not: Option<At<Matcher>>,
        /// A number, or a list's length.
        at_least: Option<At<String>>,
        /// Since the step began.
        changed: Option<At<bool>>,
        /// For a map, or for the word `present` or `absent`.
        equals: Option<At<Node>>,
    }
}

/// A regular expression. It is compiled anew for its step, since one such as `\w{150}` takes megabytes.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    compiled: OnceLock<Option<Regex>>,
}

impl Pattern {
    /// Whether `text` holds a match.
    pub fn is_match(&self, text: &str) -> bool {
        self.compiled.get_or_init(|| Regex::new(&self.text).ok()).as_ref().is_some_and(|regex| regex.is_match(text))
    }
}

impl std::fmt::Display for Pattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

fn pattern(At { value, place }: At<String>) -> Parsed<At<Matcher>> {
    let text = without_references(&value).to_string();
    match Regex::new(&text) {
        Ok(_) => Ok(At { value: Matcher::Matches(Pattern { text, compiled: OnceLock::new() }), place }),
        Err(fault) => {
            Err(place
                .error(format!("not a regular expression: {}", fault.to_string().lines().last().unwrap_or_default())))
        }
    }
}

fn lower_bound(At { value, place }: At<String>) -> Parsed<At<Matcher>> {
    match without_references(&value).parse::<f64>() {
        Ok(number) if number.is_finite() => Ok(At { value: Matcher::AtLeast(number), place }),
        _ => Err(place.error("`at-least` takes a number")),
    }
}

impl Typed for Matcher {
    fn read(node: &Node) -> Parsed<Self> {
        if node.is_null() {
            return Err(node.error("a value is missing here; write \"\" for empty text"));
        }
        if !node.is_map() {
            return Ok(Self::Equals(node.clone()));
        }
        let Comparison { matches, not, at_least, changed, equals } = Comparison::read(node)?;
        let given = at_most_one([
            ("matches", matches.map(pattern).transpose()?),
            ("not", not.map(|not| not.map(|inner| Self::Not(Box::new(inner))))),
            ("at-least", at_least.map(lower_bound).transpose()?),
            ("changed", changed.map(|changed| changed.map(Self::Changed))),
            ("equals", equals.map(|equals| equals.map(Self::Equals))),
        ])?;
        given
            .map(|(_, matcher)| matcher.value)
            .ok_or_else(|| node.error(format!("give one of {}", Comparison::keys().join(", "))))
    }

    fn schema(definitions: &mut Definitions) -> Value {
        definitions.named("matcher", |definitions| {
            json!({"anyOf": [{"type": ["string", "number", "boolean", "array"]}, Comparison::schema(definitions)]})
        })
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
    pub(super) fn of_field(node: &Node) -> Parsed<Self> {
        let presence = |node: &Node| match node.scalar()? {
            "present" => Some(true),
            "absent" => Some(false),
            _ => None,
        };
        let matcher = Self::read(node)?;
        let negated = node.get("not").and_then(presence).map(|present| !present);
        Ok(presence(node).or(negated).map_or(matcher, Self::Present))
    }
}

/// A comparison for a reason, a message or a command's output.
#[derive(Clone, Debug)]
pub struct TextMatcher {
    /// The comparison.
    pub matcher: Matcher,
    /// As it is written.
    pub text: String,
}

impl Typed for TextMatcher {
    fn read(node: &Node) -> Parsed<Self> {
        let matcher = Matcher::read(node)?;
        if matches!(matcher.innermost(), Matcher::Equals(value) if value.scalar().is_none()) {
            return Err(
                node.error("text never equals a list or a map; for one of several, write `{matches: '^(A|B)$'}`")
            );
        }
        Ok(Self { matcher, text: node.to_string() })
    }

    fn schema(definitions: &mut Definitions) -> Value {
        Matcher::schema(definitions)
    }
}
