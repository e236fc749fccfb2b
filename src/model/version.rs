//! Release numbers and ranges. Unlike semver, a nightly of 4.10 counts as 4.10.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::parse::from_text;

/// A release's major, minor and patch number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub [u32; 3]);

impl Version {
    /// The first release of a minor version.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self([major, minor, 0])
    }

    /// Whether it is that one, or later.
    pub fn at_least(self, major: u32, minor: u32) -> bool {
        self >= Self::new(major, minor)
    }
}

/// The numbers that `text` gives, without any `-nightly…` or `.z` ending.
fn numbers(text: &str) -> Result<Vec<u32>, String> {
    let bare = text.trim().trim_start_matches(['v', 'V']).split(['-', '+']).next().unwrap_or_default();
    let bare = [".z", ".x", ".*"].iter().find_map(|ending| bare.strip_suffix(ending)).unwrap_or(bare);
    match bare.split('.').map(str::parse).collect::<Result<Vec<u32>, _>>() {
        Ok(numbers) if numbers.len() <= 3 => Ok(numbers),
        _ => Err(format!("`{text}` is not a release such as 4.10 or 4.18.3")),
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = numbers(text)?;
        Ok(Self([0, 1, 2].map(|index| numbers.get(index).copied().unwrap_or(0))))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(f, "{major}.{minor}.{patch}")
    }
}

/// Bounds that must all hold, as in `>=4.10, <4.19`. A bound compares only the numbers that it gives.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct VersionRange {
    text: String,
    bounds: Vec<(&'static str, Vec<u32>)>,
}

impl VersionRange {
    /// Whether each bound holds.
    pub fn contains(&self, version: Version) -> bool {
        self.bounds.iter().all(|(operator, bound)| {
            let order = version.0[..bound.len()].cmp(bound);
            match *operator {
                ">=" => order.is_ge(),
                "<=" => order.is_le(),
                ">" => order.is_gt(),
                "<" => order.is_lt(),
                "!=" => order.is_ne(),
                _ => order.is_eq(),
            }
        })
    }
}

from_text!(VersionRange: {"type": ["string", "number"], "examples": [">=4.10, <4.19"]});

impl FromStr for VersionRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut bounds = Vec::new();
        let mut rest = text.trim();
        while !rest.is_empty() {
            let operator = [">=", "<=", "!=", "==", ">", "<", "="].into_iter().find(|sign| rest.starts_with(sign));
            let operator = operator.unwrap_or_default();
            let after = rest[operator.len()..].trim_start();
            let (release, tail) = after.split_at(after.find([',', ' ']).unwrap_or(after.len()));
            // `4.10-4.12` would otherwise read as a nightly of 4.10.
            if release.contains('-') && numbers(release)?.len() < 3 {
                return Err(format!("write the range `{release}` with two bounds, as in \">=4.10, <=4.12\""));
            }
            bounds.push((operator, numbers(release)?));
            rest = tail.trim_start_matches([',', ' ']);
        }
        let range = Self { text: text.trim().to_owned(), bounds };
        if range.is_satisfiable() {
            Ok(range)
        } else {
            Err(format!("no release is in `{text}`: all of its bounds must hold, as in \">=4.10, <4.19\""))
        }
    }
}

impl VersionRange {
    /// A range that is not empty holds the lowest release, one of its bounds or the release after one.
    fn is_satisfiable(&self) -> bool {
        let near = |bound: &[u32], step: u32| {
            let last = bound.len() - 1;
            Version([0, 1, 2].map(|i| bound.get(i).map_or(0, |n| n.saturating_add(if i == last { step } else { 0 }))))
        };
        let mut candidates =
            self.bounds.iter().flat_map(|(_, bound)| [near(bound, 0), near(bound, 1), Version([0; 3])]);
        candidates.any(|candidate| self.contains(candidate))
    }
}

impl TryFrom<String> for VersionRange {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<VersionRange> for String {
    fn from(range: VersionRange) -> Self {
        range.text
    }
}

impl fmt::Display for VersionRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[rstest::rstest]
    #[case(">=4.10", "4.10.0-0.nightly-2022-03-04-174335", true)]
    #[case(">=4.10", "4.9.59", false)]
    #[case("4.10", "4.1.0", false)]
    #[case("<=4.11", "4.11.30", true)]
    #[case(">4.9", "4.9.7", false)]
    #[case(">= 4.2, <4.12", "4.11.1", true)]
    #[case(">=4.19", "5.0.0", true)]
    fn ranges(#[case] range: VersionRange, #[case] version: Version, #[case] inside: bool) {
        assert_eq!(range.contains(version), inside);
    }

    #[rstest::rstest]
    fn a_range_that_would_skip_for_ever_is_refused(
        #[values("4.8, 4.9", "4.10-4.12", ">=4.12 <4.10", "new")] text: &str,
    ) {
        assert!(text.parse::<VersionRange>().is_err());
    }
}
