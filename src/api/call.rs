//! One request to the API server.

use std::time::Duration;

use http::Method;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

/// A request that has not been sent.
#[derive(Clone)]
pub struct Call {
    pub(super) method: Method,
    pub(super) path: String,
    pub(super) header: (&'static str, &'static str),
    pub(super) body: Vec<u8>,
    pub(super) timeout: Duration,
}

impl Call {
    /// A read.
    pub fn get(path: impl Into<String>) -> Self {
        Self {
            method: Method::GET,
            path: path.into(),
            header: ("Accept", "application/json, */*"),
            body: Vec::new(),
            timeout: Duration::from_secs(15),
        }
    }

    /// HTTP's own ping. The API server answers it before authentication, audit and its queues.
    pub fn ping() -> Self {
        Self { method: Method::OPTIONS, ..Self::get("*") }
    }

    /// Admission webhooks may take 30 s.
    fn write(method: Method, path: String, content_type: &'static str, body: &Value) -> Self {
        Self {
            method,
            path,
            header: ("Content-Type", content_type),
            body: body.to_string().into_bytes(),
            timeout: Duration::from_secs(35),
        }
    }

    /// A creation.
    pub fn post(path: impl Into<String>, body: &Value) -> Self {
        Self::write(Method::POST, path.into(), "application/json", body)
    }

    /// A server-side apply, which takes its fields from any other owner.
    pub fn apply(path: impl Into<String>, body: &Value, manager: &str) -> Self {
        let call = Self::write(Method::PATCH, path.into(), "application/apply-patch+yaml", body);
        call.query("fieldManager", manager).query("force", "true")
    }

    /// A replacement.
    pub fn put(path: impl Into<String>, body: &Value) -> Self {
        Self::write(Method::PUT, path.into(), "application/json", body)
    }

    /// A deletion, of the object with this UID if one is given.
    pub fn delete(path: impl Into<String>, uid: Option<&str>) -> Self {
        Self::delete_if(path.into(), &json!({"uid": uid}))
    }

    /// Deletes `object`, provided that nobody has written to it since it was read.
    pub fn delete_unchanged(path: impl Into<String>, object: &Value) -> Self {
        let metadata = &object["metadata"];
        Self::delete_if(path.into(), &json!({"uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"]}))
    }

    fn delete_if(path: String, preconditions: &Value) -> Self {
        // Foreground deletion makes the baremetal operator sync a terminating object again.
        let options = json!({"propagationPolicy": "Background", "preconditions": preconditions});
        Self::write(Method::DELETE, path, "application/json", &options)
    }

    /// A kubelet's removal of a pod that has stopped.
    pub fn delete_now(path: impl Into<String>, uid: &str) -> Self {
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
        Self::write(Method::DELETE, path.into(), "application/json", &options)
    }

    /// A JSON merge patch.
    pub fn merge(path: impl Into<String>, body: &Value) -> Self {
        Self::write(Method::PATCH, path.into(), "application/merge-patch+json", body)
    }

    /// A merge patch to `object`, provided that nobody has written to it since it was read.
    pub fn merge_unchanged(path: impl Into<String>, object: &Value, patch: &Value) -> Self {
        let mut patch = patch.clone();
        if patch["metadata"].is_object() || patch["metadata"].is_null() {
            patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        }
        Self::merge(path, &patch)
    }

    /// A JSON patch.
    pub fn json_patch(path: impl Into<String>, body: &Value) -> Self {
        Self::write(Method::PATCH, path.into(), "application/json-patch+json", body)
    }

    /// Adds a parameter to the URL.
    #[must_use]
    pub fn query(mut self, name: &str, value: &str) -> Self {
        let separator = if self.path.contains('?') { '&' } else { '?' };
        self.path = format!("{}{separator}{name}={}", self.path, utf8_percent_encode(value, NON_ALPHANUMERIC));
        self
    }

    /// Has the server refuse a field that it does not know, where it would otherwise drop it.
    #[must_use]
    pub fn strict(self) -> Self {
        self.query("fieldValidation", "Strict")
    }

    /// Has the server answer as usual, and store nothing.
    #[must_use]
    pub fn dry_run(self) -> Self {
        self.query("dryRun", "All")
    }

    /// Asks a list for each object's metadata alone.
    #[must_use]
    pub fn metadata_only(self) -> Self {
        self.accept("application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json")
    }

    /// Asks for the reply in one of these forms.
    #[must_use]
    pub fn accept(self, media_types: &'static str) -> Self {
        Self { header: ("Accept", media_types), ..self }
    }

    /// Gives up on an answer after this.
    #[must_use]
    pub fn within(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }
}
