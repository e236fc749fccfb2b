//! Why a case ends before its last step.

use std::fmt;

use crate::judge::{Check, Verdict};

/// Why a case cannot go on. Pass it up with `?`.
#[derive(Clone, Debug)]
pub struct Stop {
    pub(crate) verdict: Verdict,
    pub(crate) message: String,
    /// The checks that failed or were blocked.
    pub(crate) checks: Vec<Check>,
}

impl Stop {
    /// The case could not be tested.
    pub fn blocked(why: impl Into<String>) -> Self {
        Self { verdict: Verdict::Blocked, message: why.into(), checks: Vec::new() }
    }

    /// The case is not for this cluster.
    pub fn skipped(why: impl Into<String>) -> Self {
        Self { verdict: Verdict::Skipped, ..Self::blocked(why) }
    }

    pub(crate) fn interrupted() -> Self {
        Self::blocked("interrupted by a signal")
    }

    pub(crate) fn failed(why: impl Into<String>) -> Self {
        Self { verdict: Verdict::Failed, ..Self::blocked(why) }
    }

    /// An error if any of `checks` failed or was blocked. `context` says where in the case they stand.
    pub(crate) fn unless_all_pass(context: &str, checks: &[Check]) -> Result<(), Self> {
        let mut checks: Vec<_> = checks.iter().filter(|check| check.verdict > Verdict::Passed).cloned().collect();
        checks.sort_by_key(|check| std::cmp::Reverse(check.verdict));
        let Some(gravest) = checks.first() else { return Ok(()) };
        let details: Vec<_> = checks.iter().map(ToString::to_string).collect();
        Err(Self { verdict: gravest.verdict, message: format!("{context}\n{}", details.join("\n\n")), checks })
    }

    /// Both, under the graver verdict.
    pub(crate) fn and(self, other: Self) -> Self {
        let (mut first, second) = if other.verdict > self.verdict { (other, self) } else { (self, other) };
        if second.verdict == first.verdict && second.message != first.message {
            first.message = format!("{}\n\n{}", first.message, second.message);
            // A failure without checks is one that no known issue can excuse.
            first.checks = if first.checks.is_empty() || second.checks.is_empty() {
                Vec::new()
            } else {
                [first.checks, second.checks].concat()
            };
        }
        first
    }
}

/// Redacted, so that it is safe to print.
impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.verdict, crate::redact::presentable(&self.message))
    }
}

/// Any other error is trouble with the lab or the test, not a verdict on the product.
impl<E: Into<anyhow::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::blocked(format!("{:#}", error.into()))
    }
}
