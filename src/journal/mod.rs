//! The right to change a lab, and the way back: the lock, the stored undo, and carrying it out.

mod lock;
mod store;
mod undo;
mod undo_steps;

pub use lock::{Lock, LockError, NAMESPACE};
pub use store::{Journal, Owner, Pending, switch_hosts_on_offline};
pub use undo::{Patience, undo_all};
pub use undo_steps::{CREATED_BY, Undo, UndoCommand};
