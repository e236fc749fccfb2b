//! Requests to the API server, each with a deadline, and none repeated unless the caller asks.
//!
//! Replies are decoded here rather than by kube, which logs a body that it cannot decode.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{Method, Request};
use kube::client::Body;
use kube::{Client, Config};
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::resource::{Resource, Target};
use crate::labs::LabHost;
use crate::object::{items_at, text_at};
use crate::redact;
use crate::text::span;

/// The type of the Secrets that hold the journal.
pub const JOURNAL_TYPE: &str = "operator-e2e/undo";
/// How long verdicts and undo wait for a lost connection, unless told otherwise.
pub const OUTAGE_WAIT: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    /// A write that ends this way may or may not have happened.
    #[error("the API server cannot be reached: {0}")]
    Unreachable(String),
    #[error("the API server answered {code}: {message}")]
    Status { code: u16, message: String, names_an_object: bool },
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Unreachable(_) => None,
            Self::Status { code, .. } => Some(*code),
        }
    }

    /// Whether the server may answer otherwise in a moment, and may have acted all the same.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Status { code: 500, message, .. } => !message.contains("webhook"),
            _ => matches!(self.code(), None | Some(429 | 502..=504)),
        }
    }

    /// Whether the object is missing, as opposed to its whole type.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Status { code: 404, names_an_object: true, .. })
    }

    pub fn of_status(code: u16, body: &Value) -> Self {
        let message = body["message"].as_str().map_or_else(
            || "not a Kubernetes status; a proxy may have answered".into(),
            |message| message.escape_debug().to_string().replace("\\\"", "\"").replace("\\'", "'"),
        );
        Self::Status { code, message, names_an_object: body["details"]["name"].is_string() }
    }
}

#[derive(Clone)]
pub struct Call {
    method: Method,
    path: String,
    header: (&'static str, &'static str),
    body: Vec<u8>,
    timeout: Duration,
}

impl Call {
    pub fn get(path: impl Into<String>) -> Self {
        Self {
            method: Method::GET,
            path: path.into(),
            header: ("Accept", "application/json, */*"),
            body: Vec::new(),
            timeout: Duration::from_secs(15),
        }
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

    pub fn post(path: impl Into<String>, body: &Value) -> Self {
        Self::write(Method::POST, path.into(), "application/json", body)
    }

    pub fn delete(path: impl Into<String>, uid: Option<&str>) -> Self {
        // Foreground deletion makes the baremetal operator sync a terminating object again.
        let options = serde_json::json!({"propagationPolicy": "Background", "preconditions": {"uid": uid}});
        Self::write(Method::DELETE, path.into(), "application/json", &options)
    }

    /// A kubelet's removal of a pod that has stopped.
    pub fn delete_now(path: impl Into<String>, uid: &str) -> Self {
        let options = serde_json::json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
        Self::write(Method::DELETE, path.into(), "application/json", &options)
    }

    pub fn merge(path: impl Into<String>, body: &Value) -> Self {
        Self::write(Method::PATCH, path.into(), "application/merge-patch+json", body)
    }

    pub fn json_patch(path: impl Into<String>, body: &Value) -> Self {
        Self::write(Method::PATCH, path.into(), "application/json-patch+json", body)
    }

    #[must_use]
    pub fn query(mut self, name: &str, value: &str) -> Self {
        let separator = if self.path.contains('?') { '&' } else { '?' };
        self.path = format!("{}{separator}{name}={}", self.path, utf8_percent_encode(value, NON_ALPHANUMERIC));
        self
    }

    #[must_use]
    pub fn accept(self, media_types: &'static str) -> Self {
        Self { header: ("Accept", media_types), ..self }
    }

    #[must_use]
    pub fn within(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }
}

#[derive(Clone)]
pub struct Api {
    inner: Arc<Inner>,
    pub outage_wait: Duration,
}

struct Inner {
    config: Config,
    client: Mutex<Client>,
    /// Connections live on the runtime that opened the API, because each library test has a short-lived one.
    runtime: Handle,
    lab_host: Option<Arc<LabHost>>,
    /// One token for each write that is still under way although its caller was cancelled.
    abandoned: Mutex<Vec<CancellationToken>>,
}

/// Lists a write as abandoned if it is dropped before the write has ended.
struct Awaited<'a>(&'a Inner, CancellationToken);

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        if !self.1.is_cancelled() {
            self.0.abandoned.lock().push(self.1.clone());
        }
    }
}

impl Api {
    pub fn new(config: Config, lab_host: Option<Arc<LabHost>>, outage_wait: Duration) -> anyhow::Result<Self> {
        crate::labs::http::choose_tls_provider();
        let client = Mutex::new(Client::try_from(config.clone())?);
        Ok(Self {
            inner: Arc::new(Inner {
                config,
                client,
                runtime: Handle::current(),
                lab_host,
                abandoned: Mutex::default(),
            }),
            outage_wait,
        })
    }

    pub fn runtime(&self) -> &Handle {
        &self.inner.runtime
    }

    /// Sends the request, and returns the body of a successful reply unread.
    pub async fn open(&self, call: Call) -> Result<Body, ApiError> {
        let request = Request::builder()
            .method(&call.method)
            .uri(&call.path)
            .header(call.header.0, call.header.1)
            .body(Body::from(call.body));
        let request = request.map_err(|error| ApiError::Status {
            code: 400,
            message: format!("{}: {error}", call.path),
            names_an_object: false,
        })?;
        let client = self.inner.client.lock().clone();
        let response = self.in_time(call.timeout, client.send(request)).await?;
        let status = response.status().as_u16();
        tracing::debug!("{} {} -> {status}", call.method, call.path);
        if response.status().is_success() {
            return Ok(response.into_body());
        }
        let body = self.in_time(call.timeout, response.into_body().collect_bytes()).await?;
        let mut body: Value = serde_json::from_slice(&body).unwrap_or_default();
        // The server quotes a whole Secret that it finds invalid, short values included.
        if matches!(status, 400 | 422) && call.path.contains("/secrets") {
            let fields: Vec<_> =
                items_at(&body, "/details/causes").iter().map(|cause| text_at(cause, "/field")).collect();
            body = serde_json::json!({"message": format!("the Secret would not be valid (see {fields:?}); values under `data` must be base64")});
        }
        Err(ApiError::of_status(status, &body))
    }

    async fn in_time<T>(&self, timeout: Duration, work: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
        match tokio::time::timeout(timeout, work).await {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(error)) => {
                let of_tunnel = self.inner.lab_host.as_ref().and_then(|host| host.tunnel.last_failure());
                Err(ApiError::Unreachable(
                    of_tunnel.unwrap_or_else(|| anyhow::Error::from(error).root_cause().to_string()),
                ))
            }
            Err(_) => {
                self.forget_connections();
                Err(ApiError::Unreachable(format!("no answer within {}", span(timeout))))
            }
        }
    }

    /// Where one connection has died without a sound, the idle ones have too.
    pub fn forget_connections(&self) {
        if let Ok(client) = Client::try_from(self.inner.config.clone()) {
            *self.inner.client.lock() = client;
        }
    }

    pub async fn bytes(&self, call: Call) -> Result<Vec<u8>, ApiError> {
        let ended = CancellationToken::new();
        let _awaited = (call.method != Method::GET).then(|| Awaited(&self.inner, ended.clone()));
        let api = self.clone();
        let exchange = self.inner.runtime.spawn(async move {
            let (_ending, timeout) = (ended.drop_guard(), call.timeout);
            api.in_time(timeout * 4, api.open(call).await?.collect_bytes()).await
        });
        Ok(exchange.await.map_err(|error| ApiError::Unreachable(error.to_string()))??.into())
    }

    /// One attempt.
    pub async fn once(&self, call: Call) -> Result<Value, ApiError> {
        let mut reply = serde_json::from_slice(&self.bytes(call).await?)
            .map_err(|_| ApiError::Unreachable("its reply is not JSON".into()))?;
        take_in(&mut reply);
        Ok(reply)
    }

    /// Repeats `attempt` through an outage. Only for what is safe to repeat.
    pub async fn through_outage<T, F: Future<Output = Result<T, ApiError>>>(
        &self,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T, ApiError> {
        let (start, mut pause) = (Instant::now(), Duration::from_millis(50));
        loop {
            match attempt().await {
                Err(error) if error.is_transient() && start.elapsed() < self.outage_wait => {
                    tokio::time::sleep(pause).await
                }
                outcome => return outcome,
            }
            pause = (pause * 2).min(Duration::from_secs(1));
        }
    }

    pub async fn patiently(&self, call: Call) -> Result<Value, ApiError> {
        self.through_outage(|| self.once(call.clone())).await
    }

    /// The same API, but with one attempt for everything.
    #[must_use]
    pub fn impatient(&self) -> Self {
        Self { inner: self.inner.clone(), outage_wait: Duration::ZERO }
    }

    pub async fn get(&self, path: &str) -> Result<Option<Value>, ApiError> {
        match self.patiently(Call::get(path)).await {
            Err(error) if error.is_not_found() => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// The objects of a collection, and the resourceVersion to watch from.
    pub async fn list(&self, resource: &Resource, call: Call) -> Result<(Vec<Value>, String), ApiError> {
        let (mut objects, mut next) = (Vec::new(), String::new());
        loop {
            let mut page = self.patiently(call.clone().query("limit", "250").query("continue", &next)).await?;
            for mut object in
                page.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default()
            {
                if let Some(fields) = object.as_object_mut() {
                    fields.extend([
                        ("apiVersion".to_owned(), resource.api_version().into()),
                        ("kind".to_owned(), resource.kind.as_str().into()),
                    ]);
                    take_in(&mut object);
                    objects.push(object);
                }
            }
            next = text_at(&page, "/metadata/continue").to_owned();
            if next.is_empty() {
                return Ok((objects, text_at(&page, "/metadata/resourceVersion").to_owned()));
            }
        }
    }

    /// A fresh read.
    pub async fn read(&self, target: &Target) -> Result<Vec<Value>, ApiError> {
        if let Some(id) = target.named() {
            return Ok(self.get(&id.path()).await?.into_iter().collect());
        }
        let selector = target.objects.selector.as_ref().map_or("", |selector| &selector.text);
        Ok(self.list(&target.resource, Call::get(target.collection_path()).query("labelSelector", selector)).await?.0)
    }

    /// Waits for the writes that cancelled work has left under way, so that none lands after its undo.
    pub async fn settle_writes(&self) {
        let abandoned = self.inner.abandoned.lock().clone();
        futures::future::join_all(abandoned.iter().map(CancellationToken::cancelled)).await;
    }
}

/// Drops what no case looks at, and learns a Secret's values before anything can print them.
pub fn take_in(object: &mut Value) {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    if object["kind"] == "Secret" && object["type"] != JOURNAL_TYPE {
        redact::learn_secret(object);
    }
}
