//! Talking to a cluster: requests, discovery, the recorder, and reading what lies around a case.

mod api;
mod call;
mod connection;
mod discovery;
pub mod evidence;
mod listing;
mod recorder;
mod resource;
mod secrets;
mod stream;
mod surroundings;
mod survey;
mod watch;

pub use api::{Api, ApiError, JOURNAL_TYPE, OUTAGE_WAIT};
pub use call::Call;
pub use connection::{Cluster, STAND_INS};
pub use recorder::{Feed, Recorder};
pub use resource::{ObjectId, Resource, Target};
pub use secrets::{SecretReader, Vetted};
pub use stream::{next_state, version_of};
pub use surroundings::Surroundings;
pub use survey::{Difference, Survey};
pub use watch::{Sighting, Watch};
