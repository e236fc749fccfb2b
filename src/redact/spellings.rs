//! Reads text as it was before it was escaped or encoded, and remembers where each byte stood.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use regex::bytes::Regex;

use super::known::SHORTEST;

/// JSON in JSON in a quoted message is as deep as escaping usually goes.
const DEEPEST_ESCAPE: usize = 3;

/// For base64 that is cut anywhere.
const LENIENT: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?-u)\\u\{[[:xdigit:]]{1,6}\}|(?:\\ud[89ab][[:xdigit:]]{2})?\\u[[:xdigit:]]{4}|(?:\\x|%)[[:xdigit:]]{2}|\\[nrt\\"'/]|&(?:amp|lt|gt|quot|apos|#34|#39);"#;
    Regex::new(pattern).expect("the pattern is a constant")
});

/// A run of either alphabet, which may be wrapped as `base64` and PEM wrap it.
static BASE64: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?-u)(?:[\w+/-]{60}[\w+/-]*\r?\n *)+[\w+/-]*=*|[\w+/-]{8,}=*";
    Regex::new(pattern).expect("the pattern is a constant")
});

/// One reading of a text.
pub struct Reading<'a> {
    pub bytes: Cow<'a, [u8]>,
    /// Where each byte stood in the text. Empty for the text itself.
    places: Vec<Range<u32>>,
}

impl Reading<'_> {
    /// The part of the text that `range` of this reading came from.
    pub fn place(&self, range: Range<usize>) -> Range<usize> {
        match (self.places.get(range.start), self.places.get(range.end.saturating_sub(1))) {
            (Some(first), Some(last)) => first.start as usize..last.end as usize,
            _ => range,
        }
    }

    /// This reading with some ranges replaced. `None` if there are none.
    fn rewritten(&self, replacements: impl Iterator<Item = (Range<usize>, Vec<u8>)>) -> Option<Reading<'static>> {
        let mut replacements = replacements.peekable();
        replacements.peek()?;
        let mut bytes = Vec::new();
        let mut places = Vec::new();
        let mut push = |byte: u8, from: Range<usize>| {
            let place = self.place(from);
            bytes.push(byte);
            places.push(place.start as u32..place.end as u32);
        };
        let mut done = 0;
        for (range, meaning) in replacements.chain([(self.bytes.len()..self.bytes.len(), Vec::new())]) {
            for index in done..range.start {
                push(self.bytes[index], index..index + 1);
            }
            for byte in meaning {
                push(byte, range.clone());
            }
            done = range.end;
        }
        Some(Reading { bytes: bytes.into(), places })
    }

    fn unescaped(&self) -> Option<Reading<'static>> {
        self.rewritten(ESCAPE.find_iter(&self.bytes).map(|escape| (escape.range(), meaning_of(escape.as_bytes()))))
    }

    /// Without what a shell or YAML adds in quoting it, and with the `+` of a URL's query as a space.
    pub fn unquoted(&self) -> Option<Reading<'static>> {
        self.rewritten(self.bytes.iter().enumerate().filter_map(|(index, byte)| match byte {
            b'\'' | b'"' | b'\\' => Some((index..index + 1, Vec::new())),
            b'+' => Some((index..index + 1, b" ".to_vec())),
            _ => None,
        }))
    }
}

fn meaning_of(escape: &[u8]) -> Vec<u8> {
    let escape = String::from_utf8_lossy(escape);
    let number = |digits: &str| u32::from_str_radix(digits, 16).unwrap_or_default();
    if let Some(digits) = escape.strip_prefix('%').or(escape.strip_prefix(r"\x")) {
        return vec![number(digits) as u8];
    }
    let meaning = match &*escape {
        "&amp;" => "&".into(),
        "&lt;" => "<".into(),
        "&gt;" => ">".into(),
        "&quot;" | "&#34;" => "\"".into(),
        "&apos;" | "&#39;" | r"\'" => "'".into(),
        rust if rust.ends_with('}') => char::from_u32(number(&rust[3..rust.len() - 1])).into_iter().collect(),
        json => serde_json::from_str::<String>(&format!("\"{json}\"")).unwrap_or_default(),
    };
    meaning.into_bytes()
}

/// The text itself, and then with one level of escaping after another taken off.
pub fn readings(text: &[u8]) -> Vec<Reading<'_>> {
    let itself = Reading { bytes: text.into(), places: Vec::new() };
    std::iter::successors(Some(itself), |reading| reading.unescaped()).take(DEEPEST_ESCAPE + 1).collect()
}

/// The runs of `text` that are base64 for something readable, each with what it stands for.
pub fn encoded_runs(text: &[u8]) -> Vec<(Range<usize>, Vec<u8>)> {
    let mut runs = Vec::new();
    for run in BASE64.find_iter(text) {
        let digits = run.as_bytes().iter().filter(|byte| !b"=\r\n ".contains(byte));
        let digits: Vec<_> = digits.map(|byte| standard_digit(*byte)).collect();
        // The run may begin with a word or a path that is no part of the encoding.
        for digits in (0..4).filter_map(|skipped| digits.get(skipped..)) {
            let whole_bytes = &digits[..digits.len() - usize::from(digits.len() % 4 == 1)];
            let decoded = LENIENT.decode(whole_bytes).ok().filter(|decoded| is_readable(decoded));
            runs.extend(decoded.map(|decoded| (run.range(), decoded)));
        }
    }
    runs
}

fn standard_digit(digit: u8) -> u8 {
    match digit {
        b'-' => b'+',
        b'_' => b'/',
        other => other,
    }
}

/// Whether at least half of `bytes` is text, in stretches that could hold a secret.
fn is_readable(bytes: &[u8]) -> bool {
    let stretches = bytes.utf8_chunks().flat_map(|chunk| chunk.valid().split(|c: char| c.is_control() && c != '\n'));
    stretches.map(str::len).filter(|length| *length >= SHORTEST).sum::<usize>() * 2 > bytes.len()
}
