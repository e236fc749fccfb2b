//! The right to change a lab, and the way back: the lock, the stored undo, and carrying it out.

mod attempt;
mod entry;
mod host_copy;
mod lock;
mod store;
mod undo;
mod unwind;

pub use entry::{JournalEntry, Owner};
pub use host_copy::switch_hosts_on_offline;
pub use lock::{Lock, LockError, NAMESPACE};
pub use store::{Journal, Listed, Unusable};
pub use undo::{
    CREATED_BY, HostUp, Preserve, Prune, Recreate, Remove, Revert, Undo, UndoCommand, Withdraw, without_reverts,
};
pub use unwind::{Patience, are_left_to_operators, force, rehearse, undo_all};
