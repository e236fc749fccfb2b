//! Watches whose history and timing can be vouched for.

mod follow;
mod link;
mod pool;
mod progress;
mod storage;
mod stream;

pub use follow::Watch;
pub use pool::{Feed, WatchPool};
pub use stream::{next_state, version_of};
