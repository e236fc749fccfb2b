//! Reaching things: lab files, kubeconfigs, SSH and BMCs.

mod additions;
mod bmc;
mod file;
pub mod files;
pub mod http;
mod kubeconfig;
mod nodes;
pub mod proxy;
mod redfish;
mod route;
mod shell;
pub mod ssh;
pub mod tracked;
mod tunnel;

pub use additions::{Additions, Program};
pub use bmc::{ASK_AGAIN_AFTER, Bmc, PowerState};
pub use file::{DEFAULT_KUBECONFIG, LabFile};
pub use nodes::NodeAddress;
pub use route::{Access, LabHost};
pub use shell::{A_LINE_FAILED, Output, Unfinished, strictly, watchfully};
