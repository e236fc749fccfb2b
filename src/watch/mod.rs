//! Watches whose history and timing can be vouched for.

mod follow;
mod link;
mod progress;
mod recorder;
mod stream;

pub use follow::Watch;
pub use recorder::{Feed, Recorder};
pub use stream::{next_state, version_of};
