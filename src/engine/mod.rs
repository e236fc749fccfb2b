//! Running cases: scheduling, gates, recovery, and the async API that cases call.

mod actor;
mod attempt;
mod budget;
mod case;
mod comparison;
mod context;
pub mod doctor;
mod give_back;
mod health;
mod hold;
mod leftovers;
mod preflight;
mod replay;
mod restore;
mod runner;
mod schedule;
mod secrets;
mod session;
#[cfg(test)]
mod simulation;
mod step;
mod stop;
mod upgrade;
mod verdict;
mod view;

pub use budget::longest_run;
pub use case::{Case, RustCase};
pub use context::Cx;
pub use replay::RecordedRun;
pub use restore::{Errand, NoSuchEntry, connect, restore_lab};
pub use runner::{run_alone, run_suite};
pub use session::{Session, Settings};
pub use stop::Stop;
pub use verdict::conclude_unrun;
