//! Fingerprints of secret values, and the search for them.
//!
//! A value is kept as the hashes of its pieces, so that a large one costs little and a part of it is found too.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::HashSet;
use foldhash::quality::FixedState;

/// Shorter values would match ordinary words. They are never printed from a Secret in the first place.
pub const SHORTEST: usize = 6;
const PIECE: usize = 32;
/// Some 12 MB of values, in 5 MB of memory.
const MOST_PIECES: usize = 400_000;
const SLOT_BITS: u32 = 18;

/// The fingerprints of the secrets, and of the names, that have been seen.
#[derive(Default)]
pub struct Known {
    /// The values that have been taken apart already.
    values: HashSet<u64>,
    pieces: HashSet<u64>,
    /// The names of objects, in which nothing is hidden.
    names: HashSet<u64>,
    /// By a piece's first bytes: a bit for each length that is worth looking up.
    lengths: Vec<u32>,
}

fn fingerprint(bytes: &[u8]) -> u64 {
    FixedState::default().hash_one(bytes)
}

fn slot(start: &[u8]) -> usize {
    let word = start.iter().take(SHORTEST).fold(0, |word, byte| word << 8 | u64::from(*byte));
    (word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize
}

fn is_of_a_token(byte: &&u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/_-".contains(byte)
}

/// Whether an object's name can hold it.
pub fn is_of_a_name(byte: u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte)
}

impl Known {
    /// Takes in an object's name, which is no secret.
    pub fn add_name(&mut self, name: &[u8]) {
        self.names.insert(fingerprint(name));
    }

    /// Whether `word` is one of those.
    pub fn is_a_name(&self, word: &[u8]) -> bool {
        self.names.contains(&fingerprint(word))
    }

    fn lies_in_a_name(&self, text: &[u8], range: &Range<usize>) -> bool {
        const LONGEST_NAME: usize = 253;
        let is_part = |byte: &&u8| is_of_a_name(**byte);
        let start = range.start - text[..range.start].iter().rev().take(LONGEST_NAME).take_while(is_part).count();
        let end = range.end + text[range.end..].iter().take(LONGEST_NAME).take_while(is_part).count();
        let word = &text[start..end];
        self.is_a_name(word.strip_suffix(b".").unwrap_or(word))
    }

    /// Grows whenever more can be found.
    pub fn size(&self) -> usize {
        self.pieces.len()
    }

    /// Whether the limit on fingerprints has been reached.
    pub fn is_full(&self) -> bool {
        self.size() >= MOST_PIECES
    }

    /// Whether this is the first time that `value` is met.
    pub fn is_new(&mut self, value: &[u8]) -> bool {
        self.values.insert(fingerprint(value))
    }

    /// Takes in a secret.
    pub fn add(&mut self, value: &[u8]) {
        if value.len() < SHORTEST {
            return;
        }
        self.lengths.resize(1 << SLOT_BITS, 0);
        let last = &value[value.len().saturating_sub(PIECE)..];
        for piece in value.chunks_exact(PIECE).chain([last]) {
            self.lengths[slot(piece)] |= 1 << (piece.len() - 1);
            self.pieces.insert(fingerprint(piece));
        }
    }

    /// Where `text` holds a known value, or a piece of one.
    pub fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found: Vec<Range<usize>> = Vec::new();
        for (start, window) in text.windows(SHORTEST).enumerate() {
            let lengths = self.lengths.get(slot(window)).copied().unwrap_or_default();
            let Some(length) = self.longest_at(&text[start..], lengths) else { continue };
            let covered = found.last().map_or(0, |last| last.end);
            let mut range = start..start + length;
            if range.end <= covered || self.lies_in_a_name(text, &range) {
                continue;
            }
            if length == PIECE {
                // A quotation may begin or end in the middle of a piece.
                range.start -= text[covered.min(start)..start].iter().rev().take_while(is_of_a_token).count();
                range.end += text[range.end..].iter().take_while(is_of_a_token).count();
            }
            found.push(range);
        }
        found
    }

    fn longest_at(&self, text: &[u8], mut lengths: u32) -> Option<usize> {
        while let Some(bit) = lengths.checked_ilog2() {
            let length = bit as usize + 1;
            if text.get(..length).is_some_and(|piece| self.pieces.contains(&fingerprint(piece))) {
                return Some(length);
            }
            lengths ^= 1 << bit;
        }
        None
    }
}
