//! Pure judging: observations and an expectation or a rule go in, a verdict comes out.
//!
//! Every judge is a state machine that sees each change once, so memory does not grow with a window's length.

mod clause;
pub mod contract;
mod expectation;
mod guard;
mod history;
mod known;
mod observation;
mod reach;
mod selection;
mod status;
mod verdict;
mod window;

pub use clause::matches_text;
pub use expectation::Judge;
pub use known::{KnownIssue, excuse_findings};
pub use observation::{Change, Key, Moment, Snapshot, Tick, World};
pub use status::{Condition, Status};
pub use verdict::{Check, Verdict};
pub use window::{SourceId, Window};
