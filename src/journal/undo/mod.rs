//! The kinds of undo, a file for each.

mod command;
mod host_up;
mod kinds;
mod preserve;
mod recreate;
mod remove;
mod revert;
mod withdraw;

pub use command::UndoCommand;
pub use host_up::HostUp;
pub use kinds::{Undo, without_reverts};
pub use preserve::{Preserve, Prune};
pub use recreate::Recreate;
pub use remove::{CREATED_BY, Remove};
pub use revert::Revert;
pub use withdraw::Withdraw;
