//! A cluster that has answered: its types, its facts and its watches.

mod connection;

pub use connection::{Cluster, STAND_INS};
