//! Pure judging: observations and an expectation or a rule go in, a verdict comes out.
//!
//! Every judge is a state machine that sees each change once, so memory does not grow with a window's length.

mod acceptance;
mod clause;
pub mod contract;
mod expectation;
mod guard;
mod history;
mod known;
mod member;
mod mistakes;
mod moment;
mod reach;
mod selection;
mod status;
mod steps;
#[cfg(test)]
mod tests;
mod verdict;
mod window;
mod world;

pub use acceptance::Acceptance;
pub use clause::matches_text;
pub use expectation::{Judge, Role};
pub use known::{KnownIssue, excuse_case, excuse_findings, in_force};
pub use moment::{Moment, Tick, seconds};
pub use selection::Outset;
pub use status::{Condition, Status};
pub use steps::{Prepared, Sighted, Sighting, Steps, Want};
pub use verdict::{Check, Verdict};
pub use window::WatchId;
pub use world::{Change, Key, Snapshot, World};
