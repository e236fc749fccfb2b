//! Secrets in objects: learning them, and making a copy that is fit to attach to a public bug.

use serde_json::{Map, Value};

use super::shapes::{
    attached_password, is_a_reference, is_literal, may_hold_a_credential, may_name_a_credential, names_a_credential,
};
use super::text::{HIDDEN, learn, learn_credentials_in, learn_encoded, learn_name, may_be_a_name, presentable, redact};
use crate::text::printable;

/// Keys of a Secret whose values are public, and appear all over a cluster.
const PUBLIC_KEYS: [&str; 4] = ["namespace", "ca.crt", "service-ca.crt", "tls.crt"];
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Keys under which a controller speaks, in sentences whose words must not be taken for secrets.
const PROSE: [&str; 3] = ["status", "message", "note"];
const CREDENTIAL_HEADERS: [&str; 3] = ["Authorization", "Proxy-Authorization", "Cookie"];
const LEFT_OUT: &str = "[left out:";
/// A longer value is a file or a blob.
const LONGEST_SETTING: usize = 256;

/// Learns the values of a Secret, or of a patch to one.
pub fn learn_secret(secret: &Value) {
    let values = |field: &str| {
        let entries = secret[field].as_object().into_iter().flatten();
        entries.filter(|(key, _)| !PUBLIC_KEYS.contains(&key.as_str())).filter_map(|(_, value)| value.as_str())
    };
    values("data").for_each(learn_encoded);
    values("stringData").for_each(learn);
    // The server quotes one that it refuses for not being text.
    let entries = secret["stringData"].as_object().into_iter().flat_map(Map::values);
    entries.filter(|value| value.is_number()).for_each(|number| learn(&number.to_string()));
    // In `{key value}` and `{key:value}`, YAML takes both for the key.
    let keys = ["data", "stringData"].into_iter().filter_map(|field| secret[field].as_object()).flat_map(Map::keys);
    keys.filter_map(|key| key.split_once([' ', ':', '='])).for_each(|(_, value)| learn(value));
    let last_applied = secret["metadata"]["annotations"][LAST_APPLIED].as_str();
    if let Some(earlier) = last_applied.and_then(|text| serde_json::from_str(text).ok()) {
        learn_secret(&earlier);
    }
}

/// Learns the credentials in any object, or in a part of one.
pub fn learn_object(value: &Value) {
    if value["metadata"]["uid"].is_string() {
        learn_name(value["metadata"]["name"].as_str().unwrap_or_default());
    }
    match value {
        // The kind may be misspelt.
        Value::Object(_) if value["kind"] == "Secret" || value["stringData"].is_object() => learn_secret(value),
        Value::Object(map) => {
            for (key, entry) in map.iter().filter(|(key, _)| !PROSE.contains(&key.as_str()) && *key != "managedFields")
            {
                match entry {
                    Value::String(text) if holds_a_credential(map, key, text) && !may_be_a_name(key, text) => {
                        learn(text)
                    }
                    Value::Array(items) if lists_credentials(key, items) => {
                        let texts = items.iter().filter_map(Value::as_str);
                        texts.filter(|text| !may_be_a_name("secret", text)).for_each(learn);
                    }
                    _ => learn_object(entry),
                }
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                match password_at(items, index) {
                    Some(password) => learn(password),
                    None => learn_object(item),
                }
            }
        }
        Value::String(text) if text.contains([':', '=', ' ', '>']) => learn_credentials_in(text),
        _ => {}
    }
}

/// Whether `value`, under the name `key`, is a password or the like.
pub fn is_a_credential(key: &str, value: &str) -> bool {
    names_a_credential(key) && is_literal(value.as_bytes()) && !may_be_a_name(key, value)
}

/// What the entry under `key` is called. A `value` has its name beside it.
fn name_of<'a>(map: &'a Map<String, Value>, key: &'a str) -> Option<&'a str> {
    let beside = || ["name", "key", "path"].into_iter().find_map(|label| map.get(label)?.as_str());
    if key == "value" { beside() } else { Some(key) }
}

fn holds_a_credential(map: &Map<String, Value>, key: &str, text: &str) -> bool {
    let name = name_of(map, key);
    let is_a_header = |name: &str| CREDENTIAL_HEADERS.iter().any(|header| header.eq_ignore_ascii_case(name));
    name.is_some_and(|name| names_a_credential(name) || is_a_header(name)) && is_literal(text.as_bytes())
}

/// Hides the texts in a map that stands under a key such as `password`, but for those that say where something is.
fn hide_entries(entries: &mut Map<String, Value>) {
    for (key, entry) in entries {
        if !is_a_reference(key) && entry.as_str().is_some_and(|text| is_literal(text.as_bytes())) {
            *entry = HIDDEN.into();
        }
    }
}

fn lists_credentials(key: &str, items: &[Value]) -> bool {
    items.iter().all(Value::is_string) && names_a_credential(key.strip_suffix('s').unwrap_or(key))
}

/// The password that the argument at `index` is, or ends in.
fn password_at(arguments: &[Value], index: usize) -> Option<&str> {
    let text = arguments[index].as_str()?;
    let option = index.checked_sub(1).and_then(|before| arguments[before].as_str());
    let follows_such_an_option = option.is_some_and(|option| option.starts_with('-') && names_a_credential(option));
    if follows_such_an_option && is_literal(text.as_bytes()) { Some(text) } else { attached_password(text) }
}

/// A JSON patch without the texts that it puts into a variable or an argument. It finds them by number, and only the
/// object tells whether one is a password.
pub fn without_nameless_values(operations: &Value) -> Value {
    let mut operations = operations.clone();
    for operation in operations.as_array_mut().into_iter().flatten() {
        let steps: Vec<_> = operation["path"].as_str().unwrap_or_default().rsplit('/').collect();
        let text = operation["value"].as_str().unwrap_or_default();
        let is_nameless = match steps[..] {
            ["value", _, _, ..] => steps[1].parse::<usize>().is_ok(),
            [_, "args" | "command", ..] => !text.starts_with('-'),
            _ => false,
        };
        if is_nameless && is_literal(text.as_bytes()) {
            operation["value"] = HIDDEN.into();
        }
    }
    operations
}

/// Leaves out of `object` what cannot be vouched for: a Secret's values, credentials, and embedded files and blobs.
pub fn vouch_for(object: &mut Value) {
    let opaque: &[&str] = match object["kind"].as_str() {
        Some("Secret") => &["/data", "/stringData", "/metadata/annotations"],
        _ => &["/binaryData"],
    };
    for pointer in opaque {
        let entries = object.pointer_mut(pointer).and_then(Value::as_object_mut);
        for value in entries.into_iter().flat_map(Map::values_mut) {
            *value = HIDDEN.into();
        }
    }
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    leave_out(object, false);
    redact_within(object);
}

fn leave_out(value: &mut Value, is_prose: bool) {
    match value {
        Value::Object(map) => {
            let is_credential = |(key, entry): (&String, &Value)| match entry {
                Value::String(text) => {
                    let is_suspect = name_of(map, key).is_some_and(may_name_a_credential);
                    holds_a_credential(map, key, text) || (is_suspect && is_literal(text.as_bytes()))
                }
                Value::Number(_) => names_a_credential(key),
                Value::Array(items) => !items.is_empty() && lists_credentials(key, items),
                _ => false,
            };
            let hidden: Vec<_> = map.iter().map(is_credential).collect();
            for ((key, entry), is_hidden) in map.iter_mut().zip(hidden) {
                if is_hidden {
                    *entry = HIDDEN.into();
                } else if let Some(entries) = entry.as_object_mut().filter(|_| names_a_credential(key)) {
                    hide_entries(entries);
                }
                leave_out(entry, ["message", "note"].contains(&key.as_str()));
            }
        }
        Value::Array(items) => {
            for index in (0..items.len()).rev() {
                if password_at(items, index).is_some() {
                    items[index] = HIDDEN.into();
                }
                leave_out(&mut items[index], is_prose);
            }
        }
        Value::String(text) if !is_prose && is_a_file(text) => *text = format!("{LEFT_OUT} {} bytes]", text.len()),
        Value::String(text) if !is_prose && may_hold_a_credential(text) => *text = HIDDEN.into(),
        _ => {}
    }
}

fn is_a_file(text: &str) -> bool {
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    let is_a_blob = text.len() >= 40 && text.chars().all(is_base64) && text.contains(|c: char| c.is_ascii_digit());
    let is_a_digest = text.chars().all(|c| c.is_ascii_hexdigit());
    text.len() > LONGEST_SETTING
        || text.trim_end().contains('\n')
        || text.starts_with("{\"")
        || (is_a_blob && !is_a_digest)
}

/// Stands for all that [`outline`] has left out.
const THE_REST: &str = "[the rest]";

/// What identifies `object`, and its conditions: all that is safe of one whose namespace's Secrets have not been read.
pub fn outline(object: &Value) -> Value {
    let mut metadata = object["metadata"].as_object().cloned().unwrap_or_default();
    metadata.retain(|key, _| key != "annotations");
    let status = &object["status"];
    serde_json::json!({
        "kind": object["kind"], "metadata": metadata, THE_REST: HIDDEN,
        "status": {"conditions": status["conditions"], "observedGeneration": status["observedGeneration"]},
    })
}

/// Whether `object` is an [`outline`].
pub fn is_an_outline(object: &Value) -> bool {
    !object[THE_REST].is_null()
}

/// Cuts each message in `value` to the length that an output shows.
pub fn shorten_within(value: &mut Value) {
    match value {
        Value::String(text) if text.len() > LONGEST_SETTING => *text = presentable(text),
        Value::Array(items) => items.iter_mut().for_each(shorten_within),
        Value::Object(map) => map.values_mut().for_each(shorten_within),
        _ => {}
    }
}

/// Whether [`vouch_for`] or a redaction has taken something out of `value`.
pub fn is_withheld(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains(HIDDEN) || text.starts_with(LEFT_OUT) || text.contains(" more bytes)"),
        Value::Array(items) => items.iter().any(is_withheld),
        Value::Object(map) => map.values().any(is_withheld),
        _ => false,
    }
}

/// Redacts each text in `value`, and escapes its control characters.
pub fn redact_within(value: &mut Value) {
    match value {
        Value::String(text) => *text = printable(&redact(text)).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(redact_within),
        Value::Object(map) => map.values_mut().for_each(redact_within),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_last_applied_copy_is_learned() {
        let earlier = json!({"stringData": {"old": "an-earlier-value"}}).to_string();
        learn_secret(&json!({"metadata": {"annotations": {LAST_APPLIED: earlier}}}));
        assert_eq!(redact("an-earlier-value"), HIDDEN);
    }

    #[test]
    fn a_number_that_is_meant_as_a_secret_is_learned() {
        learn_secret(&json!({"stringData": {"pin": 987654321}}));
        assert_eq!(redact("got {Value:987654321}"), "got {Value:[redacted]}");
    }

    #[test]
    fn credentials_are_learned_from_any_object_but_names_and_prose_are_not() {
        learn_object(&json!({
            "data": {"install-config": "bmc:\n  password: in-a-file-1\n"},
            "env": [{"name": "DB_PASSWORD", "value": "in-a-variable"}],
            "args": ["--api-key", "in-an-argument-1"],
            "source": "data:,%7B%22auth%22%3A%22in-a-url-1%22%7D",
            "additionalSecrets": ["in-a-list-1"],
            "stray": {"stringData": {"key in-a-key-1": null}},
            "pullSecret": "name-of-a-secret",
            "status": {"message": "bad password: mismatched"},
        }));
        for value in ["in-a-file-1", "in-a-variable", "in-an-argument-1", "in-a-url-1", "in-a-list-1", "in-a-key-1"] {
            assert_eq!(redact(value), HIDDEN);
        }
        assert_eq!(redact("name-of-a-secret mismatched"), "name-of-a-secret mismatched");
    }

    #[rstest::rstest]
    #[case(json!({"name": "Authorization", "value": "Basic in-a-shape"}))]
    #[case(json!({"key": "password", "value": "in-a-shape"}))]
    #[case(json!({"password": {"value": "in-a-shape"}}))]
    #[case(json!({"credentials": {"admin": "in-a-shape"}}))]
    #[case(json!({"DB_PASSWORD_PROD": "in-a-shape", "token2": "in-a-shape"}))]
    #[case(json!({"a": "password: my in-a-shape", "b": "machine x login a password in-a-shape"}))]
    #[case(json!({"a": "https://in-a-shape@git.test/x", "b": "root:in-a-shape@tcp(db:3306)/x"}))]
    #[case(json!({"a": "redis://u:x/in-a-shape@db", "b": ["--requirepass", "in-a-shape"]}))]
    #[case(json!({"args": ["-uroot", "-pin-a-shape7"]}))]
    fn a_copy_has_nothing_that_may_be_a_credential(#[case] mut spec: Value) {
        spec["secret"] = json!({"secretName": "kept"});
        let mut object = json!({"spec": spec});
        vouch_for(&mut object);
        assert!(!object.to_string().contains("in-a-shape"), "{object}");
        assert_eq!(object["spec"]["secret"]["secretName"], "kept");
    }

    #[rstest::rstest]
    #[case("/spec/containers/0/env/0/value", "Hunter2", HIDDEN)]
    #[case("/spec/containers/0/args/1", "Hunter2", HIDDEN)]
    #[case("/spec/containers/0/args/-", "--v=4", "--v=4")]
    #[case("/spec/containers/0/image", "other", "other")]
    fn a_json_patch_is_shown_without_what_may_be_a_password(
        #[case] path: &str,
        #[case] value: &str,
        #[case] shown: &str,
    ) {
        assert_eq!(without_nameless_values(&json!([{"path": path, "value": value}]))[0]["value"], shown);
    }

    #[test]
    fn a_copy_keeps_settings_and_messages_but_no_file() {
        let mut object = json!({
            "data": {"mode": "fast", "file": "a: 1\nb: 2", "json": r#"{"a":1}"#, "blob": "H4sI".repeat(10), "token": "x"},
            "binaryData": {"a": "AA=="},
            "args": ["--password", "x", "--v"],
            "status": {"message": "one\ntwo"},
        });
        vouch_for(&mut object);
        let left_out = |bytes: usize| format!("[left out: {bytes} bytes]");
        let expected = json!({
            "data": {"mode": "fast", "file": left_out(9), "json": left_out(7), "blob": left_out(40), "token": HIDDEN},
            "binaryData": {"a": HIDDEN},
            "args": ["--password", HIDDEN, "--v"],
            "status": {"message": "one\ntwo"},
        });
        assert_eq!(object, expected);
    }
}
