//! What the cases that reboot nodes ask about them.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

/// Whether a node belongs to the control plane.
pub fn is_control_plane(node: &Node) -> bool {
    let has_role = |role: &&str| node.labels().contains_key(&format!("node-role.kubernetes.io/{role}"));
    ["master", "control-plane", "arbiter"].iter().any(has_role)
}
