//! Learning what another process hid, by holding its output against the plain text.

use regex::{Regex, escape};
use serde_json::Value;

use super::text::{HIDDEN, learn};

/// How much of the text on each side finds the place of a secret. Less than all, since the text may have been edited.
const BEFORE: usize = 16;
const AFTER: usize = 2;

fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(map) => map.values().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}

/// A pattern for each secret that was taken out of `redacted`.
fn places(redacted: &str) -> Vec<Regex> {
    let pieces: Vec<_> = redacted.split(HIDDEN).collect();
    let place = |(before, after): (&&str, &&str)| {
        let before = &before[before.floor_char_boundary(before.len().saturating_sub(BEFORE))..];
        let after = &after[..after.ceil_char_boundary(AFTER)];
        let end = if after.is_empty() { "$".to_owned() } else { escape(after) };
        Regex::new(&format!("(?s){}(.+?){end}", escape(before))).ok().filter(|_| !before.is_empty())
    };
    pieces.iter().zip(pieces.iter().skip(1)).filter_map(place).collect()
}

/// Learns what stands in the texts of `plain` where those of `redacted` have had a secret taken out.
pub fn learn_by_comparison(redacted: &Value, plain: &Value) {
    let redacted = texts(redacted);
    let places: Vec<_> = redacted.iter().flat_map(|text| places(text)).collect();
    for text in texts(plain).into_iter().filter(|text| !redacted.contains(text)) {
        let found = places.iter().flat_map(|place| place.captures_iter(text));
        // What the other process showed is no secret.
        for found in found.filter(|found| !redacted.iter().any(|shown| shown.contains(&found[0]))) {
            learn(&found[1]);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::redact;
    use super::*;

    #[test]
    fn what_was_hidden_is_learned_although_the_text_has_been_edited() {
        let redacted = json!(["cm/a stays {.data.a: [redacted]} for 1s", "cm/a stays {.data.a: compared-2} for 1s"]);
        let plain = json!(["cm/a stays {.data.a: compared-2} for 2s", "cm/a stays {.data.a: compared-1} for 2s"]);
        learn_by_comparison(&redacted, &plain);
        assert_eq!(redact("compared-1 compared-2"), "[redacted] compared-2");
    }
}
