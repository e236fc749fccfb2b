//! What the pods of a local sandbox share: this machine.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpStream;

use super::network::Network;
use crate::object::uid;
use crate::sandbox::control_plane::ControlPlane;
use crate::sandbox::kit::Kit;

/// The one machine behind all nodes.
pub struct Node {
    pub kit: Arc<Kit>,
    /// The control plane's.
    pub folder: PathBuf,
    pub api_port: u16,
    /// Those of the programs that are running, by their pod's UID and their container's name.
    pub networks: Mutex<BTreeMap<(String, String), Arc<Network>>>,
}

impl Node {
    pub fn new(kit: Arc<Kit>, plane: &ControlPlane) -> Self {
        Self { kit, folder: plane.folder().to_owned(), api_port: plane.port(), networks: Mutex::default() }
    }

    /// Where a pod's volumes and logs are.
    pub fn folder_of(&self, pod: &Value) -> PathBuf {
        self.folder.join("pods").join(uid(pod))
    }

    /// A connection to whichever program of `pod` listens on `port`.
    pub async fn connect(&self, pod: &Value, port: u16) -> Option<TcpStream> {
        let networks = self.networks.lock().clone();
        for (_, network) in networks.iter().filter(|((owner, _), _)| owner == uid(pod)) {
            if let Ok(stream) = network.connect(port).await {
                return Some(stream);
            }
        }
        None
    }
}
