//! Reaching things: lab files, kubeconfigs, SSH and BMCs.

mod access;
mod bmc;
mod file;
pub mod files;
pub mod http;
mod kubeconfig;
mod nodes;
mod shell;
pub mod ssh;
pub mod tracked;
mod tunnel;

pub use access::{Access, LabHost};
pub use bmc::{Bmc, PowerState};
pub use file::{DEFAULT_KUBECONFIG, LAB_KEYS, LabFile};
pub use nodes::NodeAddress;
pub use shell::{Output, Unfinished};
