//! Stand-in operators on a local control plane or on kind.

mod bugs;
mod control_plane;
mod install;
mod kind;
mod kit;
mod nodes;
mod operators;
mod options;
mod process;
pub mod programs;
mod running;

pub use bugs::Bug;
pub use control_plane::ControlPlane;
pub use kind::KindOptions;
pub use options::{KIND_TIME_SCALE, SandboxOptions, TIME_SCALE};
pub use process::Tethered;
pub use running::Sandbox;
