//! The stand-in operators. Each follows recordings of the real one; a comment says where it follows the source instead.

mod autoscaler;
mod baremetal;
mod cluster_version;
mod controller;
mod controller_manager;
mod election;
mod machine_api;
mod payload;
mod report;
mod sample_content;
mod samples;
mod service_ca;

use std::sync::Arc;

use super::kit::Kit;

pub use cluster_version::is_installed;
pub use payload::{COMPONENTS, NAMESPACES, components, has_baremetal, image_of, next_release};

/// Starts every stand-in.
pub fn start(kit: &Arc<Kit>) {
    tokio::spawn(cluster_version::run(kit.clone()));
    tokio::spawn(controller::run::<baremetal::Baremetal>(kit.clone()));
    tokio::spawn(controller::run::<controller_manager::ControllerManager>(kit.clone()));
    tokio::spawn(controller::run::<samples::Samples>(kit.clone()));
    tokio::spawn(controller::run::<machine_api::MachineApi>(kit.clone()));
    tokio::spawn(controller::run::<autoscaler::Autoscaler>(kit.clone()));
    if !kit.options.manifests.is_empty() {
        tokio::spawn(controller::run::<service_ca::ServiceCa>(kit.clone()));
    }
}
