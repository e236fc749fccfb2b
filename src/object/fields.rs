//! The fields that every part of the product reads.

use serde_json::Value;

/// Text at a JSON pointer, or nothing.
pub fn text_at<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// The items of a list at a JSON pointer, or none.
pub fn items_at<'a>(object: &'a Value, pointer: &str) -> &'a [Value] {
    object.pointer(pointer).and_then(Value::as_array).map(Vec::as_slice).unwrap_or_default()
}

/// Tells an object from an earlier one of the same name.
pub fn uid(object: &Value) -> &str {
    text_at(object, "/metadata/uid")
}

/// `metadata.name`.
pub fn name(object: &Value) -> &str {
    text_at(object, "/metadata/name")
}

/// Whether the object has been deleted, and waits for its finalizers.
pub fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// Whether a node belongs to the control plane.
pub fn is_control_plane(node: &Value) -> bool {
    ["master", "control-plane", "arbiter"]
        .iter()
        .any(|role| node["metadata"]["labels"][format!("node-role.kubernetes.io/{role}")].is_string())
}
/// `metadata.ownerReferences`.
pub fn owners(object: &Value) -> &[Value] {
    items_at(object, "/metadata/ownerReferences")
}
