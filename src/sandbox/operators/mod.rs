//! The stand-in operators. Each follows recordings of the real one; a comment says where it follows the source instead.

mod autoscaler;
mod baremetal;
mod cluster_version;
mod controller;
mod controller_manager;
mod machine_api;
mod payload;
mod report;
mod sample_content;
mod samples;

use std::sync::Arc;

use anyhow::Result;

use super::kit::Kit;
use crate::judge::Condition;
use crate::model::Objects;

pub use payload::{NAMESPACES, has_baremetal, image_of, next_release};

/// Starts every stand-in.
pub fn start(kit: &Arc<Kit>) {
    tokio::spawn(cluster_version::run(kit.clone()));
    tokio::spawn(controller::run::<baremetal::Baremetal>(kit.clone()));
    tokio::spawn(controller::run::<controller_manager::ControllerManager>(kit.clone()));
    tokio::spawn(controller::run::<samples::Samples>(kit.clone()));
    tokio::spawn(controller::run::<machine_api::MachineApi>(kit.clone()));
    tokio::spawn(controller::run::<autoscaler::Autoscaler>(kit.clone()));
}

/// Waits until the install is complete.
pub async fn come_to_rest(kit: &Kit) -> Result<()> {
    let is_installed = |version: &&Arc<serde_json::Value>| {
        Condition::is_true(version, "Available") && version["status"]["versionHash"] == cluster_version::install_id()
    };
    kit.cluster
        .wait_for(&Objects::all("clusterversions"), |versions| versions.iter().find(is_installed).map(drop))
        .await
}
