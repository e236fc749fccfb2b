//! Talking to a cluster: requests, discovery and the recorder.

mod api;
mod connection;
mod discovery;
pub mod evidence;
mod recorder;
mod resource;
mod stream;
mod watch;

pub use api::{Api, ApiError, Call, JOURNAL_TYPE, OUTAGE_WAIT};
pub use connection::{CLUSTER_VERSION, Cluster, STAND_INS};
pub use recorder::{Feed, Recorder};
pub use resource::{ObjectId, Resource, Target};
pub use stream::version_of;
pub use watch::{Sighting, Watch};
