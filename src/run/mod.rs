//! Running cases: scheduling, gates, recovery, and the async API that cases call.

mod actions;
mod attempt;
mod case;
mod context;
pub mod doctor;
mod health;
mod preflight;
mod restore;
mod schedule;
mod session;
mod stop;
mod suite;
mod upgrade;
mod view;

pub use attempt::{conclude_unrun, run_alone};
pub use case::{Body, Case, Script, longest_run};
pub use context::Cx;
pub use restore::connect;
pub use session::{Session, Settings};
pub use stop::Stop;
pub use suite::run_suite;
