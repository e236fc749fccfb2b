//! Pure: what an object is, how two differ, and how a change to one is taken back.

pub mod comeback;
pub mod dropped;
mod fields;
pub mod fingerprint;
pub mod kinds;
mod lists;
pub mod managers;
pub mod one_way;
pub mod revert;
pub mod settings;

pub use fields::{is_control_plane, is_terminating, items_at, name, owners, text_at, uid};
