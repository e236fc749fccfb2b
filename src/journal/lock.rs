//! One run holds a lab at a time, through a Lease.
//!
//! No clock but our own is trusted: a holder is dead once its Lease has been watched to go unrenewed
//! while the API answered. An outage therefore costs nobody the lock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::cluster::{Api, ApiError, Call};
use crate::object::text_at;
use crate::record::Log;
use crate::text::{random_token, span};

/// Holds the Lease and the journal. It stays when a run is over.
pub const NAMESPACE: &str = "operator-e2e";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/operator-e2e/leases";
const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/operator-e2e/leases/lab";
const JOB_URL: &str = "operator-e2e/job-url";

#[derive(Clone, Debug, thiserror::Error)]
pub enum LockError {
    #[error("the lab is locked by {0}")]
    Held(String),
    #[error("this run has lost the lab's lock to {0}, and changes nothing more")]
    Lost(String),
    #[error("cannot use the lab's lock: {0}")]
    Api(#[from] ApiError),
}

pub struct Lock {
    api: Api,
    identity: String,
    /// When the Lease was last seen to be ours, or who has it now.
    confirmed: Mutex<Result<Instant, String>>,
    renewing: CancellationToken,
}

fn now() -> String {
    format!("{:.6}", Timestamp::now())
}

fn job_url() -> Option<String> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let github = || {
        Some(format!(
            "{}/{}/actions/runs/{}",
            variable("GITHUB_SERVER_URL")?,
            variable("GITHUB_REPOSITORY")?,
            variable("GITHUB_RUN_ID")?
        ))
    };
    let prow = || Some(format!("{}/{}", variable("JOB_NAME")?, variable("BUILD_ID")?));
    let url = ["E2E_JOB_URL", "BUILD_URL", "CI_JOB_URL"].into_iter().find_map(variable).or_else(github).or_else(prow);
    url.map(|url| crate::redact::redact(&url).into_owned())
}

fn holder(lease: &Value) -> &str {
    text_at(lease, "/spec/holderIdentity")
}

fn describe(lease: &Value) -> String {
    let job = lease["metadata"]["annotations"][JOB_URL].as_str().map(|url| format!(", job {url}")).unwrap_or_default();
    match holder(lease) {
        "" => "someone who has since let go of it".into(),
        holder => format!("{holder}, since {}{job}", text_at(lease, "/spec/acquireTime")),
    }
}

impl Lock {
    /// How long a Lease of ours must go unrenewed before a rival takes it.
    pub fn duration() -> Duration {
        let seconds = std::env::var("E2E_LEASE_SECONDS").ok().and_then(|seconds| seconds.parse().ok());
        Duration::from_secs(seconds.unwrap_or(30).clamp(1, 3600))
    }

    /// Who holds the lock, in words.
    pub async fn holder(api: &Api) -> Result<Option<String>, ApiError> {
        Ok(api.get(LEASE).await?.filter(|lease| !holder(lease).is_empty()).map(|lease| describe(&lease)))
    }

    /// Takes the lock. A live holder is waited for up to `wait`; a dead one is waited out.
    pub async fn acquire(api: &Api, log: &Log, wait: Duration) -> Result<Arc<Self>, LockError> {
        let user = std::env::var("USER")
            .unwrap_or_else(|_| "uid".to_owned() + &rustix::process::getuid().as_raw().to_string());
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let identity = format!("{user}@{machine} (pid {}, run {})", std::process::id(), &random_token()[..8]);
        let (start, mut unrenewed, mut is_alive) = (Instant::now(), None::<(Value, Instant)>, false);
        loop {
            let lease = match api.impatient().get(LEASE).await {
                Err(error) if error.is_transient() => {
                    let lease = api.get(LEASE).await?;
                    unrenewed.iter_mut().for_each(|(_, since)| *since = Instant::now());
                    lease
                }
                outcome => outcome?,
            };
            let rival = lease.as_ref().filter(|lease| !holder(lease).is_empty() && holder(lease) != identity);
            if let Some(rival) = rival {
                let lasts = Duration::from_secs(rival["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(30));
                match &unrenewed {
                    Some((seen, _)) if *seen == rival["spec"] => {}
                    Some(_) => (unrenewed, is_alive) = (Some((rival["spec"].clone(), Instant::now())), true),
                    None => {
                        log.note(
                            None,
                            format!(
                                "waiting for the lock of {}; it is free once unrenewed for {}",
                                describe(rival),
                                span(lasts)
                            ),
                        );
                        unrenewed = Some((rival["spec"].clone(), Instant::now()));
                    }
                }
                if unrenewed.as_ref().is_some_and(|(_, since)| since.elapsed() < lasts) {
                    if is_alive && start.elapsed() >= wait {
                        return Err(LockError::Held(describe(rival)));
                    }
                    tokio::time::sleep((lasts / 30).clamp(Duration::from_millis(100), Duration::from_secs(1))).await;
                    continue;
                }
                log.note(None, format!("taking over the lock of {}, who stopped renewing it", describe(rival)));
            }
            match claim(api, &identity, lease.as_ref()).await {
                Ok(()) => return Ok(Self::held(api, identity)),
                Err(error)
                    if error.code() == Some(409)
                        || (error.is_transient() && start.elapsed() < wait + api.outage_wait) =>
                {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn held(api: &Api, identity: String) -> Arc<Self> {
        let lock = Arc::new(Self {
            api: api.clone(),
            identity,
            confirmed: Mutex::new(Ok(Instant::now())),
            renewing: CancellationToken::new(),
        });
        let weak = Arc::downgrade(&lock);
        api.runtime().spawn(lock.renewing.clone().run_until_cancelled_owned(async move {
            let mut pause = Self::duration() / 4;
            loop {
                tokio::time::sleep(pause).await;
                let Some(lock) = weak.upgrade() else { return };
                pause = match lock.renew().await {
                    Ok(()) => Self::duration() / 4,
                    Err(LockError::Api(_)) => Self::duration() / 30,
                    Err(_) => return,
                };
            }
        }));
        lock
    }

    /// Changes the Lease, provided that it is still ours.
    fn update(&self, field: &str, value: String) -> Call {
        let test = json!({"op": "test", "path": "/spec/holderIdentity", "value": self.identity});
        Call::json_patch(LEASE, &json!([test, {"op": "replace", "path": format!("/spec/{field}"), "value": value}]))
            .within(Duration::from_secs(5))
    }

    async fn renew(&self) -> Result<(), LockError> {
        self.confirmed.lock().clone().map_err(LockError::Lost)?;
        let asked = Instant::now();
        let confirmed = match self.api.once(self.update("renewTime", now())).await {
            Ok(_) => Ok(asked),
            Err(error) if error.is_transient() => return Err(error.into()),
            Err(error) => match self.api.impatient().get(LEASE).await? {
                Some(lease) if holder(&lease) == self.identity => return Err(error.into()),
                lease => Err(describe(&lease.unwrap_or_default())),
            },
        };
        self.confirmed.lock().clone_from(&confirmed);
        confirmed.map(drop).map_err(LockError::Lost)
    }

    /// Makes sure, with one attempt, that the lock is still ours. Called before each change.
    pub async fn check(&self) -> Result<(), LockError> {
        let confirmed = self.confirmed.lock().clone().map_err(LockError::Lost)?;
        if confirmed.elapsed() < Self::duration() / 30 { Ok(()) } else { self.renew().await }
    }

    /// As [`Self::check`], through an outage.
    pub async fn ensure(&self) -> Result<(), LockError> {
        let attempt = || async {
            match self.check().await {
                Err(LockError::Api(error)) => Err(error),
                outcome => Ok(outcome),
            }
        };
        self.api.through_outage(attempt).await?
    }

    /// If this fails, the next run waits the Lease out.
    pub async fn release(&self) {
        self.renewing.cancel();
        self.api.once(self.update("holderIdentity", String::new()).within(Duration::from_secs(2))).await.ok();
    }
}

/// Writes our name into `lease`, unless someone else has written to it since it was read.
async fn claim(api: &Api, identity: &str, lease: Option<&Value>) -> Result<(), ApiError> {
    let spec = json!({"holderIdentity": identity, "leaseDurationSeconds": Lock::duration().as_secs(), "acquireTime": now(), "renewTime": now()});
    let mut body = json!({"metadata": {"name": "lab", "annotations": {JOB_URL: job_url()}}, "spec": spec});
    if let Some(lease) = lease {
        body["metadata"]["resourceVersion"] = lease["metadata"]["resourceVersion"].clone();
        return api.once(Call::merge(LEASE, &body)).await.map(drop);
    }
    if job_url().is_none() {
        body["metadata"]["annotations"] = json!({});
    }
    match api.once(Call::post(LEASES, &body)).await {
        Err(error) if error.is_not_found() => {
            api.once(Call::post("/api/v1/namespaces", &json!({"metadata": {"name": NAMESPACE}}))).await?;
            api.once(Call::post(LEASES, &body)).await.map(drop)
        }
        outcome => outcome.map(drop),
    }
}
