//! Clauses that would pass only because they are written wrong.

use std::collections::BTreeMap;

use serde_json::Value;

use super::clause::equals;
use super::status::Condition;
use crate::model::{Clause, Declared, FieldType, JsonPath, Matcher};
use crate::object::items_at;

fn is_one_letter_off(word: &str, actual: &str) -> bool {
    strsim::damerau_levenshtein(&word.to_lowercase(), &actual.to_lowercase()) <= 1
}

/// What the objects of a window have shown about the way in which its state is written.
#[derive(Debug, Default)]
pub struct Mistakes {
    /// A comparison that could never hold.
    misfit: Option<String>,
    /// For each word of the state, the near miss that an object had. `None` once one had the word itself.
    spellings: BTreeMap<String, Option<String>>,
}

impl Mistakes {
    /// Takes in what the schema says about the clause's field.
    pub fn check_schema(&mut self, clause: &Clause, declared: Option<Declared>) {
        let Clause::Field { path, matcher } = clause else { return };
        if path.is_of_managed_fields() {
            self.misfit = Some(format!("a case does not see {path}"));
        } else if let Some(declared) = declared {
            self.check_type(path, matcher, declared.holds);
        }
    }

    /// Takes in a state of an object. A Secret's values are never quoted.
    pub fn check(&mut self, clause: &Clause, declared: Option<Declared>, object: &Value, of_secret: bool) {
        match clause {
            Clause::HasCondition { name, .. } => self.check_condition_type(name, object),
            Clause::Condition { name, test } => {
                let Some(condition) = Condition::find(object, name) else {
                    return self.check_condition_type(name, object);
                };
                self.spelt(name, name, true, || false);
                for (matcher, actual) in [(&test.reason, condition.reason), (&test.message, condition.message)] {
                    if let Some(matcher) = matcher {
                        self.check_case(&matcher.matcher, &actual.into());
                    }
                }
            }
            Clause::Code(predicate) => {
                if let Err(fault) = (predicate.test)(object) {
                    self.misfit = Some(fault);
                }
            }
            Clause::Field { path, matcher } => {
                let values = path.find(object);
                if declared.is_none_or(|field| field.named_from > 0) {
                    self.check_keys(path, declared.is_some(), !values.is_empty(), object);
                }
                for value in values {
                    self.check_value(path, matcher, value);
                    if !of_secret && !path.leads_to_a_credential() {
                        self.check_case(matcher, value);
                    }
                }
            }
        }
    }

    fn check_condition_type(&mut self, name: &str, object: &Value) {
        for actual in items_at(object, "/status/conditions").iter().filter_map(|one| one["type"].as_str()) {
            self.spelt(name, actual, actual == name, || is_one_letter_off(name, actual));
        }
    }

    /// The keys of a map that the schema leaves open are often one letter apart, so only their letter case is a sign.
    fn check_keys(&mut self, path: &JsonPath, is_declared: bool, is_set: bool, object: &Value) {
        const SHORTEST_FIELD: usize = 5;
        let text = path.to_string();
        if is_set {
            return self.spelt(&text, &text, true, || false);
        }
        for (wanted, actual) in path.passed_over(object) {
            let may_be_a_typo = !is_declared && wanted.len() >= SHORTEST_FIELD;
            let is_near =
                || wanted.eq_ignore_ascii_case(actual) || (may_be_a_typo && is_one_letter_off(wanted, actual));
            self.spelt(&text, actual, false, is_near);
        }
    }

    fn check_value(&mut self, path: &JsonPath, matcher: &Matcher, value: &Value) {
        match (matcher.innermost(), value) {
            (Matcher::AtLeast(_), Value::String(text)) if text.parse::<f64>().is_err() => {
                self.misfit = Some(format!("{path} is text that is no number, so `at-least` could never hold"));
            }
            // Without a schema, a field that is a number now may be a word later.
            (Matcher::Equals(expected), Value::Number(_) | Value::Bool(_)) if expected.scalar().is_some() => {}
            _ => self.check_type(path, matcher, FieldType::of(value)),
        }
    }

    fn check_type(&mut self, path: &JsonPath, matcher: &Matcher, actual: FieldType) {
        let could_hold = match (matcher.innermost(), actual) {
            (_, FieldType::Any) => true,
            (Matcher::AtLeast(_), _) => !matches!(actual, FieldType::Flag | FieldType::Map),
            (Matcher::Equals(expected), _) => match (expected.scalar(), actual) {
                (Some(_), FieldType::Text) => true,
                (Some(text), FieldType::Number) => text.parse::<f64>().is_ok(),
                (Some(text), FieldType::Flag) => text.to_lowercase().parse::<bool>().is_ok(),
                _ => FieldType::of(&expected.to_json()) == actual,
            },
            _ => true,
        };
        let what = match actual {
            _ if could_hold => return,
            FieldType::List => "a list (`[*]` gives its items)",
            FieldType::Map => "a map",
            FieldType::Number => "a number",
            FieldType::Flag => "true or false",
            FieldType::Text | FieldType::Any => "text",
        };
        self.misfit = Some(format!("{path} is {what}, so this comparison could never hold"));
    }

    fn check_case(&mut self, matcher: &Matcher, value: &Value) {
        if let (Matcher::Equals(expected), Value::String(actual)) = (matcher.innermost(), value)
            && let Some(word) = expected.scalar()
        {
            self.spelt(word, actual, equals(expected, value), || word.eq_ignore_ascii_case(actual));
        }
    }

    fn spelt(&mut self, word: &str, actual: &str, is_same: bool, is_near: impl FnOnce() -> bool) {
        if is_same {
            self.spellings.insert(word.to_owned(), None);
        } else if !self.spellings.contains_key(word) && is_near() {
            self.spellings.insert(word.to_owned(), Some(actual.to_owned()));
        }
    }

    /// The first mistake, in words.
    pub fn first(&self) -> Option<String> {
        let near_miss = |(word, actual): (&String, &Option<String>)| {
            Some(format!("nothing had `{word}`; did you mean `{}`?", actual.as_ref()?))
        };
        self.misfit.clone().or_else(|| self.spellings.iter().find_map(near_miss))
    }
}
