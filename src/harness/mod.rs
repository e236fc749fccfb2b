//! Chooses a target and wires a run to its reports, for the command line and the rstest fixture alike.

pub mod artifacts;
pub mod dumps;
mod fixture;
mod launch;
mod options;
mod recording;
mod selection;
mod signals;
mod suite;
mod target;
mod timeline_file;

pub use fixture::{Lab, lab};
pub use options::{RunArgs, read_known_issues};
pub use recording::Recording;
pub use selection::SelectArgs;
pub use signals::{Signals, guard_output};
pub use suite::Suite;
pub use target::{Plan, StandInArgs, TargetArgs};
