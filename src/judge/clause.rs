//! One clause of a state against one object.

use serde_json::Value;

use super::status::Condition;
use crate::model::{Clause, ConditionTest, Matcher};
use crate::parse::Node;
use crate::redact::HIDDEN;
use crate::text::suggestion;

/// Whether `object` has what the clause looks at. Asking if a condition is present needs nothing.
pub fn has_subject(clause: &Clause, object: &Value) -> bool {
    match clause {
        Clause::HasCondition { .. } => true,
        Clause::Condition { name, .. } => Condition::find(object, name).is_some(),
        Clause::Field { path, .. } => !path.find(object).is_empty(),
    }
}

/// Whether the clause holds. `before` is the object as the step began; `had` says if it ever had the subject.
/// Where the subject has several values all must fit, or just one if the state is `forbidden`.
pub fn holds(clause: &Clause, object: &Value, before: Option<&Value>, had: bool, forbidden: bool) -> bool {
    let quantify =
        |fits: Vec<bool>| if forbidden { fits.contains(&true) } else { !fits.is_empty() && !fits.contains(&false) };
    match clause {
        Clause::HasCondition { name, present } => Condition::find(object, name).is_some() == *present,
        Clause::Condition { name, test } => {
            let earlier = before.map(|before| Condition::find(before, name).unwrap_or_default());
            quantify(
                Condition::all(object, name)
                    .iter()
                    .map(|condition| passes(test, condition, earlier.as_ref()))
                    .collect(),
            )
        }
        Clause::Field { path, matcher } => {
            let found = path.find(object);
            let changed = before.map(|before| path.find(before) != found);
            match found.is_empty() {
                true => had && matches(matcher, &Value::Null, changed),
                false => quantify(found.iter().map(|value| matches(matcher, value, changed)).collect()),
            }
        }
    }
}

fn passes(test: &ConditionTest, now: &Condition, earlier: Option<&Condition>) -> bool {
    let text_fits = |matcher: &Option<Matcher>, read: fn(&Condition) -> &str| {
        matcher.as_ref().is_none_or(|matcher| {
            matches(matcher, &read(now).into(), earlier.map(|earlier| read(earlier) != read(now)))
        })
    };
    test.status.is_none_or(|status| status == now.status)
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
fn equals(expected: &Node, actual: &Value) -> bool {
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

/// What `object` shows for the clause, with or without a condition's message.
pub fn describe(clause: &Clause, object: &Value, before: Option<&Value>, in_full: bool, of_secret: bool) -> String {
    let (name, shows_time, shows_message) = match clause {
        Clause::Field { path, .. } => {
            return match path.find(object).as_slice() {
                [] => format!("{path} is not set"),
                [Value::String(_), ..] if path.leads_to_a_credential() => format!("{path}={HIDDEN}"),
                _ if of_secret => format!("{path}={HIDDEN}"),
                values => format!("{path}={}", values.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")),
            };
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
