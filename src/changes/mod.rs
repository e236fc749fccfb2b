//! The changes that a case makes. Each is made only after its undo is stored.

mod apply;
mod command;
mod delete;
mod dependents;
mod drain;
mod hazards;
mod hosts;
mod ledger;
mod patch;
mod power;
mod preserve;
mod upgrade;
mod write;

pub use hosts::address_of;
pub use ledger::Changes;
pub use upgrade::{AROUND_AN_UPGRADE, UpgradeRequest, follow_upgrade};
