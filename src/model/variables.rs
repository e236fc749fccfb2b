//! `${name}`: parameters, picked objects and saved values.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::parse::{At, Content, Node, Parsed};
use crate::redact::redact;
use crate::text::{shell_word, suggestion};

static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([a-z][a-z0-9_]*)\}").expect("the pattern is a constant"));

/// Also one that could name no value, such as `${REASON}`.
static ANY_REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([^{}]*)\}").expect("the pattern is a constant"));

/// What gives a shell's quotes their meaning: an escape, a comment, a here-document and all after it, or a quoted text.
static SHELL_PIECE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)\\.|(?:^|\s)#[^\n]*|<<.*|"(?:[^"\\]|\\.)*"|'[^']*'"#).expect("the pattern is a constant")
});

/// Keys whose text is read as `oc` arguments.
const OBJECT_KEYS: [&str; 9] = ["preserve", "object", "delete", "drain", "reboot", "power-off", "on", "pick", "exists"];
/// Keys whose text is a shell script. The shell gets the values as variables, so that they stay text.
const SCRIPT_KEYS: [&str; 3] = ["run", "command", "undo"];
/// Keys whose content may hold a `${…}` that is meant for someone else.
const FOREIGN_KEYS: [&str; 3] = ["apply", "merge", "json"];

const PRESENCE: [&str; 2] = ["present", "absent"];

/// The values that a case has so far, by name.
#[derive(Clone, Debug, Default)]
pub struct Variables(BTreeMap<String, Node>);

impl Variables {
    /// The name, if a value can have it.
    pub fn check_name(At { value: name, place }: At<String>) -> Parsed<String> {
        match REFERENCE.captures(&format!("${{{name}}}")) {
            Some(found) if found[1] == name => Ok(name),
            _ => Err(place.error(format!("`{name}` cannot name a value; use lower-case letters, digits and `_`"))),
        }
    }

    /// Gives `name` a value.
    pub fn set(&mut self, name: &str, value: Node) {
        self.0.insert(name.to_owned(), value);
    }

    /// Each value as text.
    pub fn texts(&self) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
        self.0.iter().map(|(name, value)| (name.as_str(), as_text(value)))
    }

    /// `script` after assignments of the values that it mentions.
    pub fn for_shell(&self, script: &str) -> String {
        let used = self
            .texts()
            .filter(|(name, _)| script.contains(&format!("${{{name}}}")) || script.contains(&format!("${name}")));
        used.map(|(name, value)| format!("{name}={}; ", shell_word(&value))).chain([script.to_owned()]).collect()
    }

    /// A reference in `script` that the shell would not fill in, because it stands in single quotes.
    fn quoted_in<'a>(&self, script: &'a str) -> Option<&'a str> {
        let quoted = SHELL_PIECE.find_iter(script).map(|piece| piece.as_str()).filter(|piece| piece.starts_with('\''));
        let mut references = quoted.flat_map(|piece| REFERENCE.captures_iter(piece));
        Some(references.find(|found| self.texts().any(|(name, _)| *name == found[1]))?.get_match().as_str())
    }

    /// The values in `script` that are secrets.
    pub fn secrets_in(&self, script: &str) -> Vec<String> {
        let values = self.texts().map(|(_, value)| value.into_owned());
        values.filter(|value| redact(value) != *value && script.contains(&shell_word(value))).collect()
    }

    /// A copy of `node` with each known reference filled in.
    pub fn fill(&self, node: &Node) -> Parsed<Node> {
        self.fill_under("", node)
    }

    fn fill_under(&self, key: &str, node: &Node) -> Parsed<Node> {
        let content = match &node.content {
            Content::Scalar { text, .. } if !text.contains("${") => node.content.clone(),
            Content::Scalar { text, .. } if !SCRIPT_KEYS.contains(&key) => self.fill_text(key, text, node)?,
            Content::Scalar { text, .. } => match self.quoted_in(text) {
                Some(reference) => {
                    return Err(node.error(format!("the shell would not fill in `{reference}`; use double quotes")));
                }
                None => node.content.clone(),
            },
            Content::List(items) => {
                Content::List(items.iter().map(|item| self.fill_under(key, item)).collect::<Parsed<_>>()?)
            }
            Content::Map(entries) => {
                let fill_entry = |(name, value): &(Node, Node)| {
                    let inner = match key {
                        "pick" => key,
                        _ if FOREIGN_KEYS.contains(&key) => key,
                        _ => name.scalar().unwrap_or_default(),
                    };
                    Ok((self.fill_under("", name)?, self.fill_under(inner, value)?))
                };
                Content::Map(entries.iter().map(fill_entry).collect::<Parsed<_>>()?)
            }
        };
        Ok(Node { place: node.place.clone(), content })
    }

    fn fill_text(&self, key: &str, text: &str, node: &Node) -> Parsed<Content> {
        let whole = REFERENCE.captures(text).filter(|found| found[0] == *text).and_then(|found| self.0.get(&found[1]));
        if let Some(value) = whole.filter(|_| key != "matches" && !OBJECT_KEYS.contains(&key)) {
            let is_compared = key == "not" || key.starts_with(['.', '{']);
            // A saved value that happens to read `absent` is still a value.
            if is_compared
                && matches!(&value.content, Content::Scalar { text, quoted: true } if PRESENCE.contains(&text.as_str()))
            {
                return Ok(Content::Map(vec![(Node::string(&node.place, "equals"), value.clone())]));
            }
            return Ok(value.content.clone());
        }
        let mut unfit = None;
        let filled = REFERENCE.replace_all(text, |found: &Captures<'_>| {
            let Some(value) = self.0.get(&found[1]).map(as_text) else { return found[0].to_owned() };
            // A name may hold spaces and quotes. Nothing that a value holds may become an option or another word.
            let is_a_word = !value.is_empty() && !value.starts_with('-');
            let needs_quotes = value.contains(|c: char| c.is_whitespace() || "'\"\\#".contains(c));
            if OBJECT_KEYS.contains(&key) {
                let is_a_name = found.get(0).is_some_and(|place| follows_a_type(&text[..place.start()]));
                if is_a_word && needs_quotes && is_a_name {
                    return shell_word(&value);
                } else if !is_a_word || needs_quotes {
                    unfit = Some(found[0].to_owned());
                }
            }
            if key == "matches" { regex::escape(&value) } else { value.into_owned() }
        });
        match unfit {
            Some(reference) => {
                Err(node.error(format!("the value of `{reference}` cannot be part of an object's name")))
            }
            None => Ok(Content::Scalar { text: filled.into_owned(), quoted: true }),
        }
    }

    /// Refuses a reference that nothing defines: it would be compared as literal text.
    pub fn check_references(node: &Node, defined: &[String]) -> Parsed<()> {
        match &node.content {
            Content::Scalar { text, .. } if text.contains("${") => {
                match ANY_REFERENCE.captures_iter(text).find(|found| !defined.iter().any(|name| *name == found[1])) {
                    Some(found) => {
                        let hint = suggestion(&found[1], defined.iter().map(String::as_str));
                        Err(node
                            .error(format!("no `for-each`, `pick` or `save` up to here defines `{}`{hint}", &found[0])))
                    }
                    None => Ok(()),
                }
            }
            Content::Scalar { .. } => Ok(()),
            Content::List(items) => items.iter().try_for_each(|item| Self::check_references(item, defined)),
            Content::Map(entries) => entries.iter().try_for_each(|(key, value)| {
                let name = key.scalar().unwrap_or_default();
                let is_exempt = FOREIGN_KEYS.contains(&name) || (SCRIPT_KEYS.contains(&name) && !value.is_map());
                Self::check_references(key, defined)?;
                if is_exempt { Ok(()) } else { Self::check_references(value, defined) }
            }),
        }
    }
}

/// Whether what comes after `start` is an object's name.
fn follows_a_type(start: &str) -> bool {
    start.ends_with('/') && !start.contains([' ', '\'', '"'])
}

fn as_text(value: &Node) -> Cow<'_, str> {
    value.scalar().map_or_else(|| value.to_json().to_string().into(), Cow::Borrowed)
}

/// `text` with a harmless stand-in for each reference, so that it can be validated before the values exist.
pub fn without_references(text: &str) -> Cow<'_, str> {
    if text.contains("${") { REFERENCE.replace_all(text, "0") } else { text.into() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parse::yaml;

    #[rstest::rstest]
    #[case("grep -c 'error ${v}' log", true)]
    #[case(r#"grep -c "it's ${v}, isn't it" log"#, false)]
    #[case("grep 'error '${v}' here' log", false)]
    #[case("# it's\necho ${v} 'a'", false)]
    #[case("cat <<END\nname: '${v}'\nEND", false)]
    #[case("sh -c 'echo ${other} $v'", false)]
    fn single_quotes_around_a_value_are_found(#[case] script: &str, #[case] expected: bool) {
        let mut variables = Variables::default();
        variables.set("v", yaml::document("", "a").unwrap());
        assert_eq!(variables.quoted_in(script).is_some(), expected);
    }
}
