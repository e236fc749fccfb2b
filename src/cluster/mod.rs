//! A cluster that has answered: its types, its facts and its watches.

mod connection;
mod dependents;

pub use connection::{CLUSTER_VERSION, Cluster, REAL_OPERATORS, STAND_INS};
pub use dependents::{Owned, OwnedObjects, collected};
