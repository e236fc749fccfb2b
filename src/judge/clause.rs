//! One clause of a state against one object.

use serde_json::Value;

use super::status::Condition;
use crate::model::{Clause, ConditionTest, Declared, FieldType, JsonPath, Matcher, Predicate, Slot, TextMatcher};
use crate::parse::Node;
use crate::redact::HIDDEN;
use crate::text::suggestion;

/// What is known of the condition or field that a clause looks at, on one object.
#[derive(Clone, Copy, Debug, Default)]
pub struct Subject {
    /// What the schema says about the field.
    pub declared: Option<Declared>,
    /// The type of the field's value, when the object last had one.
    seen: Option<FieldType>,
    /// Whether it cannot be misspelt: the object has had it, or the schema vouches for it.
    pub is_known: bool,
}

impl Subject {
    /// Before any object has been seen.
    pub fn new(clause: &Clause, declared: Option<Declared>) -> Self {
        let is_known = match clause {
            Clause::HasCondition { .. } | Clause::Code(_) => true,
            Clause::Condition { .. } => false,
            // A last key or filter is what such a clause asks about. One before that has to lead somewhere.
            Clause::Field { path, matcher: Matcher::Present(_) } if !path.has_an_inner_filter() => declared.is_some(),
            Clause::Field { .. } => declared.is_some_and(|field| field.named_from == 0),
        };
        Self { declared, seen: None, is_known }
    }

    /// Takes in a state of the object.
    pub fn learn(&mut self, clause: &Clause, object: &Value) {
        match clause {
            Clause::HasCondition { .. } | Clause::Code(_) => {}
            Clause::Condition { name, .. } => self.is_known |= Condition::find(object, name).is_some(),
            Clause::Field { path, .. } => {
                for slot in path.slots(object) {
                    match slot {
                        Slot::Filled(value) => {
                            self.seen = Some(FieldType::of(value));
                            self.is_known = true;
                        }
                        Slot::Empty(at) => self.is_known |= self.declared.is_some_and(|field| at >= field.named_from),
                    }
                }
            }
        }
    }

    /// Whether the field is a number under `.status`, which Kubernetes omits when it is 0.
    pub fn is_a_count(&self, path: &JsonPath) -> bool {
        path.is_of_status() && self.declared.map(|field| field.holds).or(self.seen) == Some(FieldType::Number)
    }
}

/// How many of a clause's values must fit, where it has several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantifier {
    /// Each.
    All,
    /// One, as for a state that is forbidden.
    Any,
}

impl Quantifier {
    fn over(self, fits: impl Iterator<Item = bool>) -> bool {
        let mut fits = fits.peekable();
        match self {
            Self::All => fits.peek().is_some() && fits.all(|fits| fits),
            Self::Any => fits.any(|fits| fits),
        }
    }
}

/// Whether the clause holds. `before` is the object as the step began.
pub fn holds(
    clause: &Clause,
    subject: Subject,
    object: &Value,
    before: Option<&Value>,
    quantifier: Quantifier,
) -> bool {
    match clause {
        Clause::HasCondition { name, present } => Condition::find(object, name).is_some() == *present,
        Clause::Condition { name, test } => {
            let earlier = before.map(|before| Condition::find(before, name).unwrap_or_default());
            let conditions = Condition::all(object, name);
            quantifier.over(conditions.iter().map(|condition| passes(test, condition, earlier.as_ref())))
        }
        Clause::Code(predicate) => (predicate.test)(object) == Ok(true),
        Clause::Field { path, matcher } => {
            let changed = before.map(|before| path.find(before) != path.find(object));
            let counts = subject.is_a_count(path) && !matches!(matcher, Matcher::Present(_));
            let fits = |slot| match slot {
                Slot::Filled(value) => matches(matcher, value, changed),
                Slot::Empty(at) if counts && path.lacks_only_its_end(at) => matches(matcher, &0.into(), changed),
                Slot::Empty(_) => matches(matcher, &Value::Null, changed),
            };
            subject.is_known && quantifier.over(path.slots(object).into_iter().map(fits))
        }
    }
}

fn passes(test: &ConditionTest, now: &Condition, earlier: Option<&Condition>) -> bool {
    let text_fits = |matcher: &Option<TextMatcher>, read: fn(&Condition) -> &str| {
        matcher.as_ref().is_none_or(|matcher| {
            matches(&matcher.matcher, &read(now).into(), earlier.map(|earlier| read(earlier) != read(now)))
        })
    };
    test.status.is_none_or(|status| status.0 == now.status)
        && text_fits(&test.reason, |condition| &condition.reason)
        && text_fits(&test.message, |condition| &condition.message)
        && test.transitioned.is_none_or(|wanted| {
            now.since.is_some() && earlier.is_some_and(|earlier| (earlier.since != now.since) == wanted)
        })
}

/// Whether a command's output fits.
pub fn matches_text(matcher: &Matcher, text: &str) -> bool {
    matches(matcher, &text.into(), None)
}

fn matches(matcher: &Matcher, value: &Value, changed: Option<bool>) -> bool {
    match (matcher, value) {
        (Matcher::Changed(wanted), _) => changed == Some(*wanted),
        (Matcher::Not(inner), _) => {
            (changed.is_some() || !matches!(**inner, Matcher::Changed(_))) && !matches(inner, value, changed)
        }
        (Matcher::Present(wanted), _) => value.is_null() != *wanted,
        (_, Value::Null) => false,
        (Matcher::Equals(expected), _) => equals(expected, value),
        (Matcher::Matches(pattern), Value::String(text)) => pattern.is_match(text),
        (Matcher::Matches(pattern), other) => pattern.is_match(&other.to_string()),
        (Matcher::AtLeast(least), Value::Array(items)) => items.len() as f64 >= *least,
        (Matcher::AtLeast(least), Value::String(text)) => text.parse().is_ok_and(|number: f64| number >= *least),
        (Matcher::AtLeast(least), other) => other.as_f64().is_some_and(|number| number >= *least),
    }
}

/// Equality that does not depend on how a scalar was quoted.
pub fn equals(expected: &Node, actual: &Value) -> bool {
    let is_flag = |text: &str| text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
    match (expected.scalar(), actual) {
        (Some(text), Value::String(actual)) => text == actual || (is_flag(text) && text.eq_ignore_ascii_case(actual)),
        (Some(text), Value::Bool(flag)) => text.eq_ignore_ascii_case(&flag.to_string()),
        (Some(text), Value::Number(number)) => {
            text == number.to_string() || (number.is_f64() && text.parse().ok() == number.as_f64())
        }
        _ => expected.to_json() == *actual,
    }
}

/// How much [`describe`] says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Enough for a list of transitions.
    Brief,
    /// A condition's message too.
    Full,
}

fn describe_field(path: &JsonPath, object: &Value, of_secret: bool) -> String {
    let word = |slot: &Slot<'_>| match slot {
        Slot::Filled(value) => value.to_string(),
        Slot::Empty(_) => "(not set)".to_owned(),
    };
    match path.find(object).as_slice() {
        [] => format!("{path} is not set"),
        [Value::String(_), ..] if path.leads_to_a_credential() => format!("{path}={HIDDEN}"),
        _ if of_secret => format!("{path}={HIDDEN}"),
        _ => format!("{path}={}", path.slots(object).iter().map(word).collect::<Vec<_>>().join(",")),
    }
}

/// The reason of the condition that the clause looks at.
pub fn reason(clause: &Clause, object: &Value) -> Option<String> {
    match clause {
        Clause::HasCondition { name, .. } | Clause::Condition { name, .. } => {
            Some(Condition::find(object, name)?.reason)
        }
        Clause::Field { .. } | Clause::Code(_) => None,
    }
}

/// What `object` shows for the clause.
pub fn describe(clause: &Clause, object: &Value, before: Option<&Value>, detail: Detail, of_secret: bool) -> String {
    let in_full = detail == Detail::Full;
    let (name, shows_time, shows_message) = match clause {
        Clause::Field { path, .. } => return describe_field(path, object, of_secret),
        Clause::Code(Predicate { name, test }) => {
            return format!("{name}: {}", test(object).map_or("cannot tell".into(), |holds| holds.to_string()));
        }
        Clause::HasCondition { name, .. } => (name, false, in_full),
        Clause::Condition { name, test } => (name, test.transitioned.is_some(), in_full || test.message.is_some()),
    };
    let Some(condition) = Condition::find(object, name) else {
        let entries = object["status"]["conditions"].as_array().into_iter().flatten();
        let hint =
            if in_full { suggestion(name, entries.filter_map(|entry| entry["type"].as_str())) } else { String::new() };
        return format!("no {name} condition{hint}");
    };
    let text = if shows_message { condition.to_string() } else { condition.brief() };
    if !shows_time {
        return text;
    }
    let time = |condition: &Condition| condition.since.as_deref().unwrap_or("null").escape_debug().to_string();
    match before.and_then(|before| Condition::find(before, name)) {
        Some(earlier) if earlier.since == condition.since => {
            format!("{text}, lastTransitionTime has not moved from {} in this step", time(&earlier))
        }
        Some(earlier) => format!("{text}, lastTransitionTime moved from {} to {}", time(&earlier), time(&condition)),
        None => format!("{text}, lastTransitionTime {}", time(&condition)),
    }
}
