//! The one record of a run: its events, and the results that they add up to. Pure but for the clock.

mod event;
mod fold;
mod known;
mod lanes;
mod log;
mod results;

pub use event::{CaseInfo, Entry, Event, FORMAT, Header, Polarion};
pub use fold::Fold;
pub use known::{KNOWN_ISSUE_KEYS, KnownIssue, excuse_findings};
pub use lanes::{Lanes, Segment};
pub use log::Log;
pub use results::{Attempt, CaseResult, Exit, LeftChanged, Remaining, Results, Span, StepResult, Trend};
