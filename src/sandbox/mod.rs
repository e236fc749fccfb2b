//! Stand-in and real operators, on a local control plane or on kind.

mod authority;
mod bugs;
mod control_plane;
mod crashes;
pub mod download;
mod install;
mod kind;
mod kit;
mod kubelet;
mod manifests;
mod mismatches;
mod nodes;
mod operators;
mod options;
mod process;
mod rest;
mod running;
mod service_ca;

pub use bugs::Bug;
pub use control_plane::ControlPlane;
pub use kind::KindOptions;
pub use options::{KIND_TIME_SCALE, SandboxOptions, TIME_SCALE};
pub use process::Tethered;
pub use running::Sandbox;
