//! The changes that a case makes. Each is made only after its undo is stored.

mod changes;
mod drain;
mod hosts;
mod power;
mod upgrade;

pub use changes::{Changes, cannot_be_undone};
pub use hosts::address_of;
pub use upgrade::{UpgradeRequest, follow_upgrade};
