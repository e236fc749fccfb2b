//! The one record of a run: its events, and the results that they add up to. Pure but for the clock.

mod builder;
mod event;
mod lanes;
mod log;
mod observation;
mod packing;
mod results;

pub use builder::ResultsBuilder;
pub use event::{CaseInfo, Entry, Event, FORMAT, Header, Polarion, Verb};
pub use lanes::{Lanes, Segment};
pub use log::Log;
pub use observation::{CommandResult, Exchange, Observation, Reply, Topic};
pub use packing::Packer;
pub use results::{Attempt, CaseResult, Exit, Results, Span, StepResult};
