//! The one place that keeps secrets out of output.
//!
//! Whatever reads a secret hands it to [`learn`]; whatever writes text passes it through [`redact`].
//! The list is process-wide, because a log line has no context to carry it in.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::Mutex;
use regex::Regex;
use serde_json::Value;

/// What stands in for a secret.
pub const HIDDEN: &str = "[redacted]";

/// Shorter values would match ordinary words. They are never printed from a Secret in the first place.
const SHORTEST: usize = 6;

/// Keys of a Secret whose values are public, and appear all over a cluster.
const PUBLIC_KEYS: [&str; 4] = ["namespace", "ca.crt", "service-ca.crt", "tls.crt"];

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Default)]
struct Learned {
    values: BTreeSet<String>,
    finder: Option<AhoCorasick>,
}

static LEARNED: LazyLock<Mutex<Learned>> = LazyLock::new(Mutex::default);

/// Credentials that can be told by their shape. Group 1 is the part that stays.
static SHAPES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(?-u)(://[!-.0-9;-?A-~]*:)[!-.0-~]+(@)",
        r"|((?i:bearer) )[A-Za-z0-9._~+/=-]{16,}",
        r"|((?i:authorization: basic) )[A-Za-z0-9+/=]+",
        r"|sha256~[A-Za-z0-9_-]{20,}",
        r"|eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]+",
        r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[A-Za-z0-9+/=\\\s:,]*(?:-----END [A-Z ]*PRIVATE KEY-----)?",
    ))
    .expect("the pattern is a constant")
});

/// Hides `secret` from now on, also where it is quoted or in base64.
pub fn learn(secret: &str) {
    let trimmed = secret.trim();
    let is_known =
        || [trimmed, &BASE64_STANDARD.encode(secret)].iter().all(|spelling| LEARNED.lock().values.contains(*spelling));
    if trimmed.len() < SHORTEST || is_known() {
        return;
    }
    let unquote = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
    let mut learned = LEARNED.lock();
    learned.values.extend([
        trimmed.to_owned(),
        BASE64_STANDARD.encode(secret),
        unquote(format!("{trimmed:?}")),
        unquote(Value::from(trimmed).to_string()),
    ]);
    learned.finder = None;
}

/// Learns a value that is written in base64.
pub fn learn_encoded(encoded: &str) {
    match BASE64_STANDARD.decode(encoded).map(String::from_utf8) {
        Ok(Ok(plain)) => learn(&plain),
        _ => learn(encoded),
    }
}

/// Learns the values of a Secret, or of a patch to one.
pub fn learn_secret(secret: &Value) {
    let values = |field: &str| {
        let entries = secret[field].as_object().into_iter().flatten();
        entries.filter(|(key, _)| !PUBLIC_KEYS.contains(&key.as_str())).filter_map(|(_, value)| value.as_str())
    };
    values("data").for_each(learn_encoded);
    values("stringData").for_each(learn);
    let last_applied = secret["metadata"]["annotations"][LAST_APPLIED].as_str();
    if let Some(earlier) = last_applied.and_then(|text| serde_json::from_str(text).ok()) {
        learn_secret(&earlier);
    }
}

/// `text` without the secrets learned so far and anything shaped like a credential.
pub fn redact(text: &str) -> Cow<'_, str> {
    let finder = {
        let mut learned = LEARNED.lock();
        if learned.finder.is_none() {
            let builder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&learned.values);
            learned.finder = builder.ok();
        }
        learned.finder.clone()
    };
    let Some(finder) = finder else { return Cow::Borrowed(HIDDEN) };
    if !finder.is_match(text) && !SHAPES.is_match(text) {
        return Cow::Borrowed(text);
    }
    let mut rest = String::new();
    finder.replace_all_with(text, &mut rest, |_, _, out| {
        out.push_str(HIDDEN);
        true
    });
    Cow::Owned(SHAPES.replace_all(&rest, format!("${{1}}${{3}}${{4}}{HIDDEN}${{2}}")).into_owned())
}

/// `text` as it may be shown: redacted first, so that no cut leaves half a secret, then clipped and escaped.
pub fn presentable(text: &str) -> String {
    const LONGEST_LINE: usize = 4000;
    const LONGEST_TEXT: usize = 32_000;
    let redacted = redact(text);
    let lines: Vec<_> = redacted.split('\n').map(|line| crate::text::clip(line, LONGEST_LINE)).collect();
    crate::text::printable(&crate::text::clip(&lines.join("\n"), LONGEST_TEXT)).into_owned()
}

/// Escapes control characters, and blanks what a saved copy of `object` must not hold: a Secret's values, and literal credentials in a pod's environment.
pub fn blank_secrets(object: &mut Value) {
    if object["kind"] == "Secret" {
        for pointer in ["/data", "/stringData", "/metadata/annotations"] {
            let entries = object.pointer_mut(pointer).and_then(Value::as_object_mut);
            entries.into_iter().flat_map(|map| map.values_mut()).for_each(|value| *value = HIDDEN.into());
        }
    }
    blank_within(object);
}

fn blank_within(value: &mut Value) {
    let names_a_credential = |name: &str| {
        let name = name.to_lowercase();
        ["password", "passwd", "token", "secret", "privatekey"].iter().any(|word| name.ends_with(word))
    };
    match value {
        Value::String(text) => *text = crate::text::printable(&redact(text)).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(blank_within),
        Value::Object(map) => {
            let is_credential = map.get("name").and_then(Value::as_str).is_some_and(names_a_credential);
            for (key, entry) in map {
                let hidden = key == LAST_APPLIED || names_a_credential(key) || (is_credential && key == "value");
                if hidden && entry.is_string() {
                    *entry = HIDDEN.into();
                } else {
                    blank_within(entry);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_secret_is_hidden_in_each_spelling() {
        learn_secret(&json!({"data": {"password": BASE64_STANDARD.encode("qu\"ote-secret\n")}}));
        for spelling in ["qu\"ote-secret", "qu\\\"ote-secret", &BASE64_STANDARD.encode("qu\"ote-secret\n")] {
            assert_eq!(redact(&format!("<{spelling}>")), "<[redacted]>");
        }
    }

    #[test]
    fn knowing_the_base64_does_not_stand_for_knowing_the_text() {
        learn(&BASE64_STANDARD.encode("learned-second"));
        learn("learned-second");
        assert_eq!(redact("learned-second"), HIDDEN);
    }

    #[test]
    fn the_last_applied_copy_is_learned() {
        let earlier = json!({"stringData": {"old": "an-earlier-value"}}).to_string();
        learn_secret(&json!({"metadata": {"annotations": {LAST_APPLIED: earlier}}}));
        assert_eq!(redact("an-earlier-value"), HIDDEN);
    }

    #[test]
    fn credentials_are_told_by_shape() {
        assert_eq!(redact("http://me:p@ss@proxy:8213/x"), "http://me:[redacted]@proxy:8213/x");
        assert_eq!(redact("Bearer abcdefghijklmnopqrstuvwxyz"), "Bearer [redacted]");
        assert_eq!(redact("https://api:6443/a@b"), "https://api:6443/a@b");
    }

    #[test]
    fn a_cut_leaves_no_half_secret() {
        learn("straddles-the-cut");
        assert!(!presentable(&format!("{}straddles-the-cut", "x".repeat(3990))).contains("straddles"));
    }
}
