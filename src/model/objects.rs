//! Objects as `oc` names them: `TYPE/NAME -n NAMESPACE -l SELECTOR`.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use crate::parse::from_text;
use crate::text::shell_word;

/// The full name of the type ClusterOperator.
pub const OPERATORS: &str = "clusteroperators.config.openshift.io";

/// A selection of objects of one type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Objects {
    /// The type as written; only a cluster can say what it means.
    pub kind: String,
    /// The one object, if it is named.
    pub name: Option<String>,
    /// The namespace.
    pub scope: Scope,
    /// The labels that they must have.
    pub selector: Option<Selector>,
}

/// Which namespaces a selection is in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Unstated,
    Namespace(String),
    AllNamespaces,
}

impl Objects {
    /// Every object of a type, in no stated namespace.
    pub fn all(kind: &str) -> Self {
        Self { kind: kind.to_owned(), name: None, scope: Scope::Unstated, selector: None }
    }

    /// No type at all, in every namespace. It marks something that may reach anywhere.
    pub fn anywhere() -> Self {
        Self { scope: Scope::AllNamespaces, ..Self::all("*") }
    }

    /// One object of a type, in no stated namespace.
    pub fn named(kind: &str, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..Self::all(kind) }
    }

    /// A ClusterOperator.
    pub fn operator(name: &str) -> Self {
        Self::named(OPERATORS, name)
    }

    /// The object that a manifest describes.
    pub fn of_manifest(manifest: &Value) -> Option<Self> {
        let kind = manifest["kind"].as_str()?.to_lowercase();
        let kind = match manifest["apiVersion"].as_str()?.split_once('/') {
            Some((group, version)) => format!("{kind}.{version}.{group}"),
            None => kind,
        };
        let scope =
            manifest["metadata"]["namespace"].as_str().map_or(Scope::Unstated, |name| Scope::Namespace(name.into()));
        Some(Self { scope, ..Self::named(&kind, manifest["metadata"]["name"].as_str()?) })
    }

    /// Whether the name and labels fit. The type and namespace are the watch's business.
    pub fn selects(&self, object: &Value) -> bool {
        let metadata = &object["metadata"];
        self.name.as_deref().is_none_or(|name| metadata["name"] == name)
            && self.selector.as_ref().is_none_or(|selector| selector.matches(&metadata["labels"]))
    }

    /// Whether each of `other` is among these, given that both are of one type and namespace.
    pub fn covers(&self, other: &Self) -> bool {
        self.name.as_ref().is_none_or(|name| other.name.as_ref() == Some(name))
            && self.selector.as_ref().is_none_or(|selector| other.selector.as_ref() == Some(selector))
    }

    /// All that these could turn out to be, once their `${…}` have values. `None` if no one watch has them all.
    pub fn widened(&self) -> Option<Self> {
        let is_open = |text: &str| text.contains("${");
        let widened = Self {
            name: self.name.clone().filter(|name| !is_open(name)),
            selector: self.selector.clone().filter(|selector| !is_open(&selector.text)),
            ..self.clone()
        };
        // The values of a whole namespace's Secrets are not to be held.
        (!is_open(&widened.to_string()) && (widened == *self || !self.are_secrets())).then_some(widened)
    }

    /// Whether these are ClusterOperators and no one by name, by the way that the type is written.
    pub fn are_all_operators(&self) -> bool {
        let bare = self.kind.split('.').next().unwrap_or_default().to_lowercase();
        self.name.is_none() && ["co", "clusteroperator", "clusteroperators"].contains(&bare.as_str())
    }

    /// Whether these are Namespaces, by the way that the type is written.
    pub fn are_namespaces(&self) -> bool {
        ["ns", "namespace", "namespaces"].contains(&self.kind.to_lowercase().as_str())
    }

    /// Whether these are Secrets, by the way that the type is written.
    pub fn are_secrets(&self) -> bool {
        let bare = self.kind.split('.').next().unwrap_or_default();
        bare.eq_ignore_ascii_case("secret") || bare.eq_ignore_ascii_case("secrets")
    }
}

fn is_plain(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || "-._:@${}".contains(c)) && !matches!(name, "" | "." | "..")
}

fn checked_name(what: &str, name: &str) -> Result<String, String> {
    // Roles, users and a few other types take any name that can be a part of a path.
    let is_of_a_path =
        !name.contains(['/', '%']) && !name.contains(char::is_control) && !matches!(name, "" | "." | "..");
    if is_plain(name) || (what == "name" && is_of_a_path) {
        Ok(name.to_owned())
    } else {
        Err(format!("`{name}` is not a valid {what}"))
    }
}

/// An object's name as it is written in a case or on a command line.
pub fn name_as_word(name: &str) -> String {
    if is_plain(name) { name.to_owned() } else { shell_word(name) }
}

from_text!(Objects: {"type": "string", "description": "As for oc: TYPE/NAME, TYPE NAME or TYPE, then -n NAMESPACE and -l SELECTOR."});

impl FromStr for Objects {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let form = "write TYPE/NAME, TYPE NAME or TYPE, then -n NAMESPACE and -l SELECTOR";
        let mut words = shlex::split(text).ok_or("a quote is not closed")?.into_iter();
        let mut positional = Vec::new();
        let mut scope = Scope::Unstated;
        let mut selector = None;
        while let Some(word) = words.next() {
            if !word.starts_with('-') {
                positional.extend(word.splitn(2, '/').map(str::to_owned));
                continue;
            }
            let (flag, attached) = match (word.starts_with("--"), word.split_at_checked(2)) {
                (false, Some((flag, rest))) => (flag, rest.strip_prefix('=').unwrap_or(rest)),
                _ => word.split_once('=').unwrap_or((&word, "")),
            };
            let mut value = || match attached {
                "" => words.next().ok_or(format!("`{flag}` needs a value")),
                attached => Ok(attached.to_owned()),
            };
            match flag {
                "-n" | "--namespace" if scope == Scope::Unstated => {
                    scope = Scope::Namespace(checked_name("namespace", &value()?)?)
                }
                "-A" | "--all-namespaces" if scope == Scope::Unstated && attached.is_empty() => {
                    scope = Scope::AllNamespaces
                }
                "-l" | "--selector" if selector.is_none() => selector = Some(value()?.parse()?),
                _ => return Err(format!("`{flag}` is unknown or repeated; {form}")),
            }
        }
        let (kind, name) = match positional.as_slice() {
            [kind] => (kind, None),
            [kind, name] if selector.is_none() && scope != Scope::AllNamespaces => {
                (kind, Some(checked_name("name", name)?))
            }
            [_, _] => return Err("a name cannot be combined with -l or -A".into()),
            _ => return Err(format!("cannot read `{text}`; {form}")),
        };
        Ok(Self { kind: checked_name("type", kind)?, name, scope, selector })
    }
}

impl fmt::Display for Objects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.kind == OPERATORS { "co" } else { &self.kind })?;
        if let Some(name) = &self.name {
            write!(f, "/{}", name_as_word(name))?;
        }
        match &self.scope {
            Scope::Unstated => {}
            Scope::Namespace(namespace) => write!(f, " -n {namespace}")?,
            Scope::AllNamespaces => f.write_str(" -A")?,
        }
        self.selector.iter().try_for_each(|selector| write!(f, " -l {}", shell_word(&selector.text)))
    }
}

/// A label selector.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selector {
    pub text: String,
    terms: Vec<Term>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Term {
    label: String,
    /// Empty where any value will do.
    values: Vec<String>,
    negated: bool,
}

impl Selector {
    /// Whether no object can fit both, because they want different values of one label.
    pub fn excludes(&self, other: &Self) -> bool {
        let is_definite = |term: &&Term| {
            !term.negated && !term.values.is_empty() && !term.values.iter().any(|value| value.contains("${"))
        };
        let clash = |one: &Term, two: &Term| {
            one.label == two.label && !one.values.iter().any(|value| two.values.contains(value))
        };
        self.terms
            .iter()
            .filter(is_definite)
            .any(|one| other.terms.iter().filter(is_definite).any(|two| clash(one, two)))
    }

    fn matches(&self, labels: &Value) -> bool {
        self.terms.iter().all(|term| {
            let fits = |value: &str| term.values.is_empty() || term.values.iter().any(|wanted| wanted == value);
            labels[&term.label].as_str().is_some_and(fits) != term.negated
        })
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        });
        let terms = terms.map(|term| parse_term(term.trim())).collect::<Option<_>>();
        Ok(Self { text: text.to_owned(), terms: terms.ok_or(format!("`{text}` is not a label selector"))? })
    }
}

fn parse_term(term: &str) -> Option<Term> {
    let set = |word| {
        term.split_once(word)
            .and_then(|(label, set): (_, &str)| Some((label, set.trim().strip_prefix('(')?.strip_suffix(')')?)))
    };
    let (label, values, negated) = if let Some((label, values)) = set(" notin") {
        (label, Some(values), true)
    } else if let Some((label, values)) = set(" in") {
        (label, Some(values), false)
    } else if let Some((label, value)) = term.split_once("!=") {
        (label, Some(value), true)
    } else if let Some((label, value)) = term.split_once("==").or(term.split_once('=')) {
        (label, Some(value), false)
    } else {
        (term.strip_prefix('!').unwrap_or(term), None, term.starts_with('!'))
    };
    let label = label.trim().to_owned();
    let values: Vec<_> =
        values.iter().flat_map(|values| values.split(',')).map(|value| value.trim().to_owned()).collect();
    let is_plain = |word: &String| word.chars().all(|c| c.is_ascii_alphanumeric() || "-._/${}".contains(c));
    (!label.is_empty() && is_plain(&label) && values.iter().all(is_plain)).then_some(Term { label, values, negated })
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    fn spellings_agree(#[values("ds/a -n b", "ds a --namespace=b", "-nb ds/a", "ds/a -n=b")] objects: Objects) {
        assert_eq!(objects.to_string(), "ds/a -n b");
    }

    #[rstest]
    fn any_legal_name_reads_back(#[values("team#2", "a b", "it's?", "$(x);y", "système:é")] name: &str) {
        let objects = Objects::named("clusterrole", name);
        assert_eq!(objects.to_string().parse(), Ok(objects));
    }

    #[rstest]
    fn nonsense_is_refused(
        #[values("ds/", "ds/..", "ds/a/b", "ds a b", "ds -x", "ds -n", "ds/a -l b", "ds -l ''")] text: &str,
    ) {
        assert!(text.parse::<Objects>().is_err());
    }

    #[rstest]
    #[case("a=1,!c", true)]
    #[case("a!=1", false)]
    #[case("c!=1,b", true)]
    #[case("a in (2, 1),b notin (1)", true)]
    #[case("a=", false)]
    fn selectors(#[case] selector: Selector, #[case] matches: bool) {
        assert_eq!(selector.matches(&serde_json::json!({"a": "1", "b": ""})), matches);
    }
}
