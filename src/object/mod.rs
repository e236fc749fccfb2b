//! Pure: what an object is, how two differ, and how a change to one is taken back.

mod fields;
pub mod revert;

pub use fields::{is_control_plane, is_terminating, items_at, name, text_at, uid};
