//! The scheduler and the kubelets of a local sandbox. A container is a local program, or else a stand-in that runs nothing.

mod container;
mod egress;
mod jail;
mod logs;
mod mounts;
mod network;
mod node;
mod pod;
mod scheduler;
mod status;
mod volumes;

use std::sync::Arc;

use anyhow::Result;

use super::control_plane::ControlPlane;
use super::kit::Kit;

/// Starts them, and the API server's way to them.
pub fn start(kit: &Arc<Kit>, plane: &ControlPlane) -> Result<()> {
    if !kit.options.programs.is_empty() {
        jail::ensure_possible()?;
    }
    let node = Arc::new(node::Node::new(kit.clone(), plane));
    egress::listen(node.clone())?;
    tokio::spawn(scheduler::run(node));
    Ok(())
}
