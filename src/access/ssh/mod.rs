//! SSH, behind two operations: run a script, and open a stream.

mod config;
mod host;
mod known_hosts;
mod login;
mod pump;

pub use config::Destination;
pub use host::SshHost;
pub use pump::Preload;
