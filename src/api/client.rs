//! Requests to the API server, each with a deadline, and none repeated unless the caller asks.
//!
//! Replies are decoded here rather than by kube, which logs a body that it cannot decode.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use http::header::{HeaderValue, USER_AGENT};
use http::{Method, Request};
use kube::client::{AuthError, Body};
use kube::{Client, Config};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::call::Call;
use crate::access::LabHost;
use crate::object::managers::OURS;
use crate::object::{items_at, text_at};
use crate::redact;
use crate::text::span;

/// The type of the Secrets that hold the journal.
pub const JOURNAL_TYPE: &str = "operator-e2e/undo";
/// How long verdicts and undo wait for a lost connection, unless told otherwise.
pub const OUTAGE_WAIT: Duration = Duration::from_secs(120);

/// Why a request has failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    /// A write that ends this way may or may not have happened.
    #[error("the API server cannot be reached: {0}")]
    Unreachable(String),
    #[error("the API server answered {code}: {message}")]
    Status { code: u16, message: String, names_an_object: bool },
}

impl ApiError {
    /// The HTTP status, if there was a reply.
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

    /// Whether a write that ended this way may have been made, or may yet be.
    pub fn may_have_landed(&self) -> bool {
        self.is_transient() && self.code() != Some(429)
    }

    /// Whether the object is missing, as opposed to its whole type.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Status { code: 404, names_an_object: true, .. })
    }

    /// Whether someone else wrote first.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// Whether the server finds the object itself unacceptable.
    pub fn is_invalid(&self) -> bool {
        matches!(self.code(), Some(400 | 422))
    }

    /// The error for a reply that is no success.
    pub fn of_status(code: u16, body: &Value) -> Self {
        let message = body["message"].as_str().map_or_else(
            || "not a Kubernetes status; a proxy may have answered".into(),
            |message| message.escape_debug().to_string().replace("\\\"", "\"").replace("\\'", "'"),
        );
        Self::Status { code, message, names_an_object: body["details"]["name"].is_string() }
    }
}

/// A connection to an API server. Its clones share it.
#[derive(Clone)]
pub struct Api {
    inner: Arc<Inner>,
    /// How long a read is repeated through an outage.
    pub outage_wait: Duration,
}

/// Makes a client that has no connection yet.
pub type Connect = Arc<dyn Fn() -> kube::Result<Client> + Send + Sync>;

struct Inner {
    connect: Connect,
    /// Building one runs the kubeconfig's credential plugin, which may hang, so it is done on another thread.
    client: Mutex<Shared<BoxFuture<'static, Client>>>,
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
            let mut abandoned = self.0.abandoned.lock();
            abandoned.retain(|write| !write.is_cancelled());
            abandoned.push(self.1.clone());
        }
    }
}

impl Api {
    /// Its writes are recorded under this program's name, unless `config` gives a `User-Agent`.
    pub async fn new(
        mut config: Config,
        lab_host: Option<Arc<LabHost>>,
        outage_wait: Duration,
    ) -> anyhow::Result<Self> {
        crate::access::http::choose_tls_provider();
        if !config.headers.iter().any(|(name, _)| name == USER_AGENT) {
            config.headers.push((USER_AGENT, HeaderValue::from_static(OURS)));
        }
        Self::over(Arc::new(move || Client::try_from(config.clone())), lab_host, outage_wait).await
    }

    /// The API at the other end of the clients that `connect` makes.
    pub async fn over(connect: Connect, lab_host: Option<Arc<LabHost>>, outage_wait: Duration) -> anyhow::Result<Self> {
        let first = connect.clone();
        let client =
            tokio::task::spawn_blocking(move || first()).await?.map_err(|error| anyhow::anyhow!(explain(error)))?;
        let client = Mutex::new(std::future::ready(client).boxed().shared());
        Ok(Self {
            inner: Arc::new(Inner {
                connect,
                client,
                runtime: Handle::current(),
                lab_host,
                abandoned: Mutex::default(),
            }),
            outage_wait,
        })
    }

    /// Where work must run that outlives its caller.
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
        let response = self.in_time(call.timeout, async { client.await.send(request).await }).await?;
        let status = response.status().as_u16();
        if call.method != Method::OPTIONS {
            tracing::debug!("{} {} -> {status}", call.method, call.path);
        }
        if response.status().is_success() {
            return Ok(response.into_body());
        }
        let body = self.in_time(call.timeout, response.into_body().collect_bytes()).await?;
        let mut body: Value = serde_json::from_slice(&body).unwrap_or_default();
        // The server quotes a whole Secret that it finds invalid, short values included.
        if matches!(status, 400 | 422) && call.path.contains("/secrets") {
            let fields: Vec<_> = items_at(&body, "/details/causes")
                .iter()
                .filter_map(|cause| text_at(cause, "/field").split('[').next())
                .collect();
            body = serde_json::json!({"message": format!("the Secret would not be valid (see {fields:?}); each value must be text, in base64 under `data`, and they may have 1 MiB in all")});
        }
        Err(ApiError::of_status(status, &body))
    }

    async fn in_time<T>(&self, timeout: Duration, work: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
        match tokio::time::timeout(timeout, work).await {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(error)) => {
                let of_tunnel = self.inner.lab_host.as_ref().and_then(|host| host.tunnel.last_failure());
                Err(ApiError::Unreachable(of_tunnel.unwrap_or_else(|| explain(error))))
            }
            Err(_) => {
                self.forget_connections();
                Err(ApiError::Unreachable(format!("no answer within {}", span(timeout))))
            }
        }
    }

    /// Where one connection has died without a sound, the idle ones have too.
    pub fn forget_connections(&self) {
        let mut client = self.inner.client.lock();
        // One that is still being built has no connection yet.
        let Some(old) = client.clone().now_or_never() else { return };
        let connect = self.inner.connect.clone();
        let building = self.inner.runtime.spawn_blocking(move || connect().ok());
        *client = building.map(|new| new.ok().flatten().unwrap_or(old)).boxed().shared();
    }

    /// One attempt, and its whole reply. It goes on if the caller is cancelled.
    pub async fn bytes(&self, call: Call) -> Result<Vec<u8>, ApiError> {
        let ended = CancellationToken::new();
        let _awaited = (!call.method.is_safe()).then(|| Awaited(&self.inner, ended.clone()));
        let api = self.clone();
        let exchange = self.inner.runtime.spawn(async move {
            let _ending = ended.drop_guard();
            let timeout = call.timeout;
            api.in_time(timeout * 4, api.open(call).await?.collect_bytes()).await
        });
        Ok(exchange.await.map_err(|error| ApiError::Unreachable(error.to_string()))??.into())
    }

    /// One attempt.
    pub async fn once(&self, call: Call) -> Result<Value, ApiError> {
        let reply = serde_json::from_slice(&self.bytes(call).await?)
            .map_err(|_| ApiError::Unreachable("its reply is not JSON".into()))?;
        learn_from(&reply);
        Ok(reply)
    }

    /// Repeats `attempt` through an outage. Only for what is safe to repeat.
    pub async fn through_outage<T, F: Future<Output = Result<T, ApiError>>>(
        &self,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T, ApiError> {
        let start = Instant::now();
        let mut pause = Duration::from_millis(50);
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

    /// Repeats a call through an outage.
    pub async fn patiently(&self, call: Call) -> Result<Value, ApiError> {
        self.through_outage(|| self.once(call.clone())).await
    }

    /// The same API, but with one attempt for everything.
    #[must_use]
    pub fn impatient(&self) -> Self {
        Self { inner: self.inner.clone(), outage_wait: Duration::ZERO }
    }

    /// The same API, for a sweep over many types of which some may be broken for good.
    #[must_use]
    pub fn briefly_patient(&self) -> Self {
        Self { inner: self.inner.clone(), outage_wait: self.outage_wait.min(Duration::from_secs(2)) }
    }

    /// The object at `path`, if it exists.
    pub async fn get(&self, path: &str) -> Result<Option<Value>, ApiError> {
        match self.patiently(Call::get(path)).await {
            Err(error) if error.is_not_found() => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Creates an object. If the reply is lost, the request is given `lands_within` to show before another is sent:
    /// nothing can keep a late one from landing once the object has been deleted again.
    pub async fn create(&self, call: Call, path: &str, lands_within: Duration) -> Result<Value, ApiError> {
        let attempt = || async {
            let sent = Instant::now();
            let error = match self.once(call.clone()).await {
                Err(error) if error.may_have_landed() => error,
                outcome => return outcome,
            };
            loop {
                match self.get(path).await? {
                    Some(object) => return Ok(object),
                    None if sent.elapsed() >= lands_within => return Err(error),
                    None => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        };
        self.through_outage(attempt).await
    }

    /// Waits for the writes that cancelled work has left under way, so that none lands after its undo.
    pub async fn settle_writes(&self) {
        let abandoned = self.inner.abandoned.lock().clone();
        futures::future::join_all(abandoned.iter().map(CancellationToken::cancelled)).await;
    }
}

/// The cause of `error`. kube's own words would quote what a credential plugin has printed.
fn explain(error: kube::Error) -> String {
    match error {
        kube::Error::Auth(AuthError::AuthExecParse(_)) => "the credential plugin has printed no ExecCredential".into(),
        kube::Error::Auth(AuthError::AuthExecRun { out, .. }) => {
            format!("the credential plugin failed with {}: {}", out.status, String::from_utf8_lossy(&out.stderr).trim())
        }
        other => anyhow::Error::from(other).root_cause().to_string(),
    }
}

/// Learns the secrets in an object before anything can print them.
pub fn learn_from(object: &Value) {
    if object["type"] != JOURNAL_TYPE {
        redact::learn_object(object);
    }
}
