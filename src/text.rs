//! Wording helpers shared by every message.

use std::borrow::Cow;
use std::time::Duration;

/// Escapes what a terminal or an XML parser would act on. Line feeds and tabs stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_active = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(is_active) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if is_active(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

/// Cuts `text` to about `limit` bytes and says how much is missing.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let (kept, cut) = text.split_at(text.floor_char_boundary(limit));
    Cow::Owned(format!("{kept}… ({} more bytes)", cut.len()))
}

/// A duration at the precision that a reader cares about: `14ms`, `2.4s`, `1h5m`.
pub fn span(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let pair = |large: u64, unit: &str, small: u64, small_unit: &str| match small {
        0 => format!("{large}{unit}"),
        _ => format!("{large}{unit}{small}{small_unit}"),
    };
    match seconds {
        0 => format!("{}ms", duration.as_millis()),
        1..60 => format!("{}s", (duration.as_millis() / 100) as f64 / 10.0),
        60..3600 => pair(seconds / 60, "m", seconds % 60, "s"),
        3600..172_800 => pair(seconds / 3600, "h", seconds % 3600 / 60, "m"),
        _ => pair(seconds / 86_400, "d", seconds % 86_400 / 3600, "h"),
    }
}

/// `; did you mean …?` if one of `known` is close to `word`, else nothing.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let word = clip(word, 100).to_lowercase();
    let ending = format!("-{word}");
    known
        .into_iter()
        .map(|candidate| (strsim::damerau_levenshtein(&word, &candidate.to_lowercase()), candidate))
        // People leave out a name's prefix, such as `openshift-`.
        .filter(|(distance, candidate)| *distance <= (word.len() / 3).max(1) || candidate.ends_with(&ending))
        .min()
        .map(|(_, candidate)| format!("; did you mean `{candidate}`?"))
        .unwrap_or_default()
}

/// The first few of `names`, and how many more there are.
pub fn name_some(names: &[impl AsRef<str>]) -> String {
    const MOST: usize = 4;
    let named: Vec<_> = names.iter().take(MOST).map(AsRef::as_ref).collect();
    match names.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// One word of a POSIX shell command, whatever `text` holds.
pub fn shell_word(text: &str) -> String {
    shlex::try_quote(&text.replace('\0', "")).map(Cow::into_owned).unwrap_or_default()
}

/// JSON as one shell word, in the single quotes that people use for it.
pub fn json_word(value: &serde_json::Value) -> String {
    format!("'{}'", value.to_string().replace('\'', r"'\''"))
}

/// `text` as one safe file name.
pub fn file_name(text: &str) -> String {
    let name = text.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_");
    if name.starts_with('.') || name.is_empty() { format!("_{name}") } else { name }
}

/// Lower-case hexadecimal.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The SHA-256 of `bytes`, in hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    hex(ring::digest::digest(&ring::digest::SHA256, bytes).as_ref())
}

/// 128 unguessable bits, in hexadecimal.
pub fn random_token() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_escapes_become_text() {
        assert_eq!(printable("a\u{1b}[2J\r\u{9b}b\n"), "a\\u{1b}[2J\\r\\u{9b}b\n");
    }

    #[test]
    fn clipping_respects_characters() {
        assert_eq!(clip("ééé", 3), "é… (4 more bytes)");
    }

    #[test]
    fn spans_are_short() {
        let spans = [14, 2400, 5000, 120_000, 3_900_000].map(|ms| span(Duration::from_millis(ms)));
        assert_eq!(spans, ["14ms", "2.4s", "5s", "2m", "1h5m"]);
    }

    #[test]
    fn file_names_cannot_climb() {
        assert_eq!(file_name("../a/b"), "_.._a_b");
    }
}
