//! A YAML tree that remembers lines and spelling, so that `4.10` stays `4.10` and errors can point.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::redact::presentable;
use crate::text::{clip, suggestion};

/// A line of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: Arc<str>,
    pub line: usize,
    /// Counted from 0, in characters.
    pub column: usize,
}

impl Place {
    /// The start of a line.
    pub fn new(file: &str, line: usize) -> Self {
        Self { file: file.into(), line, column: 0 }
    }

    /// The place of a check that the product makes itself.
    pub fn built_in() -> Self {
        Self::new("(built in)", 0)
    }

    /// The Rust line that called. The built-in suites are compiled from beside `src`, which shows in their paths.
    #[track_caller]
    pub fn of_caller() -> Self {
        let caller = std::panic::Location::caller();
        Self::new(caller.file().rsplit("src/../").next().unwrap_or_default(), caller.line() as usize)
    }

    /// A fault here.
    pub fn error(&self, cause: impl Into<String>) -> InputError {
        InputError { place: self.clone(), cause: cause.into(), excerpt: String::new() }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// A fault in a file that a user wrote.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{place}: {cause}{excerpt}")]
pub struct InputError {
    pub place: Place,
    pub cause: String,
    /// The line and a caret under it, or nothing.
    excerpt: String,
}

impl InputError {
    /// Shows the line too, if the fault is in `file`. Not where there is a Secret: its values may not be known yet.
    #[must_use]
    pub fn with_excerpt(mut self, file: &str, text: &str) -> Self {
        const LONGEST_LINE: usize = 200;
        let may_hold_a_secret = ["secret", "stringdata"].iter().any(|word| text.to_lowercase().contains(word));
        let line = text.trim_start_matches('\u{feff}').lines().nth(self.place.line.saturating_sub(1));
        let is_plain =
            |line: &&str| line.len() <= LONGEST_LINE && !line.trim().is_empty() && presentable(line) == *line;
        if let Some(line) = line.filter(is_plain).filter(|_| *self.place.file == *file && !may_hold_a_secret) {
            let indent: String =
                line.chars().take(self.place.column).map(|c| if c == '\t' { c } else { ' ' }).collect();
            self.excerpt = format!("\n  | {line}\n  | {indent}^");
        }
        self
    }
}

/// What was read, or the fault in it.
pub type Parsed<T> = Result<T, InputError>;

/// One value of a file, and where it stands.
#[derive(Clone, Debug)]
pub struct Node {
    pub place: Place,
    pub content: Content,
}

/// The kinds of value.
#[derive(Clone, Debug)]
pub enum Content {
    Scalar { text: String, quoted: bool },
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

impl Node {
    /// Text that stays text, whatever it looks like.
    pub fn string(place: &Place, text: impl Into<String>) -> Self {
        Self { place: place.clone(), content: Content::Scalar { text: text.into(), quoted: true } }
    }

    /// A key is text however it is quoted, so it is shown without quotes where it can be.
    fn key(place: &Place, text: &str) -> Self {
        let quoted =
            !text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '.') || text.eq_ignore_ascii_case("null");
        Self { place: place.clone(), content: Content::Scalar { text: text.to_owned(), quoted } }
    }

    /// A tree for `value`, all of which stands at `place`.
    pub fn from_json(place: &Place, value: &Value) -> Self {
        let content = match value {
            Value::String(text) => return Self::string(place, text),
            Value::Array(items) => Content::List(items.iter().map(|item| Self::from_json(place, item)).collect()),
            Value::Object(map) => Content::Map(
                map.iter().map(|(key, entry)| (Self::key(place, key), Self::from_json(place, entry))).collect(),
            ),
            plain => Content::Scalar { text: plain.to_string(), quoted: false },
        };
        Self { place: place.clone(), content }
    }

    /// A fault in this value.
    pub fn error(&self, cause: impl Into<String>) -> InputError {
        self.place.error(cause)
    }

    /// Its spelling, unless it is a list or a map.
    pub fn scalar(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// Whether it is left empty, or is written as null.
    pub fn is_null(&self) -> bool {
        matches!(&self.content, Content::Scalar { text, quoted: false }
            if matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL"))
    }

    /// Whether it has keys.
    pub fn is_map(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    /// Its text, which must not be blank.
    pub fn text(&self) -> Parsed<&str> {
        match self.scalar() {
            Some(text) if !self.is_null() && !text.trim().is_empty() => Ok(text),
            Some(_) => Err(self.error("a value is missing here")),
            None => {
                Err(self
                    .error("expected text, not a list or a map; quote text that holds `: ` or starts with a bracket"))
            }
        }
    }

    /// The same, as a copy.
    pub fn owned_text(&self) -> Parsed<String> {
        self.text().map(str::to_owned)
    }

    /// Reads the text with `FromStr`, and gives its error a place.
    pub fn parse<T: std::str::FromStr<Err: fmt::Display>>(&self) -> Parsed<T> {
        self.text()?.trim().parse().map_err(|cause: T::Err| self.error(cause.to_string()))
    }

    /// `true` or `false`, in any letter case.
    pub fn boolean(&self) -> Parsed<bool> {
        self.word(&["true", "false"]).map(|word| word == "true")
    }

    /// One of `words`, in any letter case.
    pub fn word(&self, words: &[&'static str]) -> Parsed<&'static str> {
        let text = self.text()?.trim();
        words.iter().copied().find(|word| word.eq_ignore_ascii_case(text)).ok_or_else(|| {
            let hint = suggestion(text, words.iter().copied());
            self.error(format!("`{}` is not one of {}{hint}", clip(text, 80), words.join(", ")))
        })
    }

    /// The one of `choices` whose `word` it is.
    pub fn one_of<T: Copy>(&self, choices: &[T], word: impl Fn(T) -> &'static str) -> Parsed<T> {
        let written = self.word(&choices.iter().copied().map(&word).collect::<Vec<_>>())?;
        choices.iter().copied().find(|choice| word(*choice) == written).ok_or_else(|| self.error("unknown word"))
    }

    /// A map of `entries`, all at one place.
    pub fn map<'a>(place: &Place, entries: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (Self::string(place, key), value));
        Self { place: place.clone(), content: Content::Map(entries.collect()) }
    }

    /// Whether any key or value of the tree holds `text`.
    pub fn mentions(&self, wanted: &str) -> bool {
        match &self.content {
            Content::Scalar { text, .. } => text.contains(wanted),
            Content::List(items) => items.iter().any(|item| item.mentions(wanted)),
            Content::Map(entries) => entries.iter().any(|(key, value)| key.mentions(wanted) || value.mentions(wanted)),
        }
    }

    /// A duration with a unit.
    pub fn duration(&self) -> Parsed<Duration> {
        parse_duration(self.text()?).map_err(|cause| self.error(cause))
    }

    /// The items of a list. A single value counts as a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.content {
            Content::List(items) => items,
            _ if self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// The keys and values of a map, in the order of the file.
    pub fn entries(&self) -> Parsed<&[(Node, Node)]> {
        match &self.content {
            Content::Map(entries) => Ok(entries),
            _ => Err(self.error("expected a map of `key: value`")),
        }
    }

    /// The value of `key`, if this is a map that has it.
    pub fn get(&self, key: &str) -> Option<&Node> {
        let Content::Map(entries) = &self.content else { return None };
        entries.iter().find(|(name, _)| name.scalar() == Some(key)).map(|(_, value)| value)
    }

    /// The same, to be changed.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        let Content::Map(entries) = &mut self.content else { return None };
        entries.iter_mut().find(|(name, _)| name.scalar() == Some(key)).map(|(_, value)| value)
    }

    /// Takes `key` out of a map.
    pub fn remove(&mut self, key: &str) -> Option<Node> {
        let Content::Map(entries) = &mut self.content else { return None };
        let index = entries.iter().position(|(name, _)| name.scalar() == Some(key))?;
        Some(entries.remove(index).1)
    }

    /// Refuses a map that has any key outside `known`.
    pub fn ensure_keys(&self, known: &[&str]) -> Parsed<()> {
        for (key, _) in self.entries()? {
            let name = key.text()?;
            if !known.contains(&name) {
                let hint = match suggestion(name, known.iter().copied()) {
                    hint if hint.is_empty() => format!("; the keys here are {}", known.join(", ")),
                    hint => hint,
                };
                return Err(key.error(format!("unknown key `{}`{hint}", clip(name, 80))));
            }
        }
        Ok(())
    }

    /// The value as JSON. Only what JSON would spell the same way is a number, so `4.10` and `0755` stay text.
    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar { text, quoted: true } => text.as_str().into(),
            Content::Scalar { .. } if self.is_null() => Value::Null,
            Content::Scalar { text, .. } => match text.as_str() {
                "true" | "True" | "TRUE" => true.into(),
                "false" | "False" | "FALSE" => false.into(),
                _ => match text.parse::<serde_json::Number>() {
                    Ok(number) if number.to_string() == *text => number.into(),
                    _ => text.as_str().into(),
                },
            },
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(entries) => {
                entries.iter().map(|(key, value)| (key.scalar().unwrap_or_default(), value.to_json())).collect()
            }
        }
    }

    /// Every scalar value in the tree, keys aside.
    pub fn scalars(&self) -> Vec<&str> {
        match &self.content {
            Content::Scalar { text, .. } => vec![text],
            Content::List(items) => items.iter().flat_map(Self::scalars).collect(),
            Content::Map(entries) => entries.iter().flat_map(|(_, value)| value.scalars()).collect(),
        }
    }
}

/// One line of YAML that reads back as the same tree.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.content {
            Content::Scalar { text, quoted } => {
                let is_simple = text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c));
                match (is_simple && !quoted, self.is_null()) {
                    (_, true) => f.write_str("null"),
                    (true, _) => f.write_str(text),
                    _ => write!(f, "{}", Value::from(text.as_str())),
                }
            }
            Content::List(items) => {
                write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(", "))
            }
            Content::Map(entries) => {
                let pairs: Vec<_> = entries.iter().map(|(key, value)| format!("{key}: {value}")).collect();
                write!(f, "{{{}}}", pairs.join(", "))
            }
        }
    }
}

/// Reads `5m`, `5 min` or `300s`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(7 * 86_400);
    let text = text.trim();
    if text.parse::<f64>().is_ok() {
        return Err(format!("the duration `{text}` has no unit; write `{text}s` or `{text}m`"));
    }
    // Lower case, because humantime reads `5M` as five months.
    match humantime::parse_duration(&text.to_lowercase()) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        Ok(_) => Err(format!("the duration `{text}` is past the limit of 7 days")),
        Err(_) => Err(format!("`{}` is not a duration such as 500ms, 30s, 5m or 1h30m", clip(text, 80))),
    }
}
