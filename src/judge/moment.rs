//! Time, as far as it can be known from the far end of a network.

use std::ops::Add;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Time since the run began, on a monotonic clock.
pub type Tick = Duration;

/// When something happened: between the last proof that its link was flowing, and its arrival.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    /// It had not happened before this.
    #[serde(with = "seconds")]
    pub earliest: Tick,
    /// It had happened by this.
    #[serde(with = "seconds")]
    pub latest: Tick,
    /// The resourceVersion of a write, which orders it among those that are too close in time to tell apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
    /// Whether it was held up on its way, so that its span is far wider than on a healthy link.
    #[serde(default, rename = "late", skip_serializing_if = "std::ops::Not::not")]
    pub is_late: bool,
}

impl Moment {
    /// A time by our own clock.
    pub fn exactly(at: Tick) -> Self {
        Self { earliest: at, latest: at, ..Self::default() }
    }

    /// Whether it certainly was no later than `other`.
    pub fn is_surely_by(self, other: Self) -> bool {
        let is_written_first = self.version.zip(other.version).is_some_and(|(own, others)| own <= others);
        self.latest <= other.earliest || (is_written_first && self.earliest <= other.latest)
    }

    /// Whether it certainly was later than `other`.
    pub fn is_surely_after(self, other: Self) -> bool {
        let is_written_later = self.version.zip(other.version).is_some_and(|(own, others)| own > others);
        self.earliest > other.latest || (is_written_later && self.latest >= other.earliest)
    }

    /// The later of the two.
    #[must_use]
    pub fn or_later(self, other: Self) -> Self {
        if other.is_surely_by(self) {
            self
        } else if self.is_surely_by(other) {
            other
        } else {
            Self {
                earliest: self.earliest.max(other.earliest),
                latest: self.latest.max(other.latest),
                version: None,
                is_late: self.is_late || other.is_late,
            }
        }
    }

    /// The same, for something that is known not to have happened before `tick`.
    #[must_use]
    pub fn not_before(self, tick: Tick) -> Self {
        Self { earliest: self.earliest.max(tick).min(self.latest), ..self }
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, later: Duration) -> Self {
        let version = self.version.filter(|_| later.is_zero());
        Self { earliest: self.earliest + later, latest: self.latest + later, version, ..self }
    }
}

/// Stores a [`Tick`] as seconds. Whole microseconds, which are what the run's clock gives, read back the same.
pub mod seconds {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Tick;

    /// Writes it.
    pub fn serialize<S: Serializer>(tick: &Tick, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_f64(tick.as_micros() as f64 / 1e6)
    }

    /// Reads it.
    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Tick, D::Error> {
        f64::deserialize(input).map(|seconds| Tick::from_micros((seconds * 1e6).round() as u64))
    }
}
