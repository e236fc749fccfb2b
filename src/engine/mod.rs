//! Running cases: scheduling, gates, recovery, and the async API that cases call.

mod actions;
mod attempt;
mod case;
mod comparison;
mod context;
pub mod doctor;
mod give_back;
mod health;
mod leftovers;
mod preflight;
mod restore;
mod schedule;
mod secrets;
mod session;
mod stop;
mod suite;
mod upgrade;
mod view;

pub use attempt::{conclude_unrun, run_alone};
pub use case::{Case, longest_run};
pub use context::Cx;
pub use restore::{Errand, NoSuchEntry, connect, restore_lab};
pub use session::{Session, Settings};
pub use stop::Stop;
pub use suite::run_suite;
