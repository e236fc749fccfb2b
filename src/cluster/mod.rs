//! Everything that talks to a cluster: discovery, the recorder, actions, the undo journal and the lock.

mod api;
mod changes;
mod connection;
mod discovery;
mod drain;
pub mod evidence;
mod hosts;
mod journal;
mod lock;
mod power;
mod recorder;
mod resource;
mod revert;
mod stream;
mod undo;
mod undo_steps;
mod upgrade;
mod watch;

pub use api::{Api, ApiError, Call, OUTAGE_WAIT};
pub use changes::{Changes, cannot_be_undone};
pub use connection::{Cluster, STAND_INS};
pub use hosts::{address_of, is_control_plane};
pub use journal::{Journal, Owner, Pending, switch_hosts_on_offline};
pub use lock::{Lock, LockError, NAMESPACE};
pub use recorder::{Feed, Recorder};
pub use resource::{ObjectId, Resource, Target, is_terminating, items_at, name, text_at, uid};
pub use revert::is_applied;
pub use undo::Patience;
pub use upgrade::UpgradeRequest;
pub use watch::{Sighting, Watch};
