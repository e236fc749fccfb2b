//! One run holds a lab at a time, through a Lease.
//!
//! No clock but our own is trusted: a holder is dead once its Lease has been watched to go unrenewed
//! while the API answered. An outage therefore costs nobody the lock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::api::{Api, ApiError, Call, ObjectId, Resource};
use crate::cluster::Cluster;
use crate::object::{text_at, uid};
use crate::text::{random_token, span};
use crate::timeline::Log;

/// Holds the Lease and the journal. It stays when a run is over.
pub const NAMESPACE: &str = "operator-e2e";
const NAME: &str = "lab";
const JOB_URL: &str = "operator-e2e/job-url";

/// Why the lab cannot be changed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum LockError {
    #[error("the lab is locked by {0}")]
    Held(String),
    #[error("this run has lost the lab's lock to {0}, and changes nothing more")]
    Lost(String),
    #[error("cannot use the lab's lock: {0}")]
    Api(#[from] ApiError),
}

/// What is known of the Lease.
#[derive(Clone)]
enum Standing {
    /// It was renewed at this time, as the object with this UID.
    Held { confirmed: Instant, uid: String },
    /// It is free or its holder is dead, but the cluster refuses our claim. A change that has yet to be undone can do
    /// that, so the undo goes ahead for as long as the Lease has this `spec`.
    Unclaimed { spec: Value },
    /// This rival has it.
    Lost(String),
}

/// The lab's lock, which is renewed for as long as this exists.
pub struct Lock {
    api: Api,
    id: ObjectId,
    identity: String,
    standing: Mutex<Standing>,
    /// Held while the Lease is being claimed again.
    claiming: tokio::sync::Mutex<()>,
    namespace_lost: Notify,
    renewing: CancellationToken,
}

/// The Lease, in the version that the cluster serves: 4.1 has only v1beta1.
fn lease_on(cluster: &Cluster) -> ObjectId {
    lease_of_type(cluster.discovery.known("leases.coordination.k8s.io").ok().flatten())
}

fn lease_of_type(served: Option<Resource>) -> ObjectId {
    let resource = served.unwrap_or_else(|| Resource::new("coordination.k8s.io/v1", "Lease", "leases", true));
    ObjectId { resource, namespace: Some(NAMESPACE.into()), name: NAME.into() }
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

    /// How long a write that has had no answer is taken to be still on its way: 36 s, as the API server gives one 34.
    pub fn write_lands_within() -> Duration {
        Self::duration() * 6 / 5
    }

    /// Who holds the lock, in words.
    pub async fn holder(cluster: &Cluster, api: &Api) -> Result<Option<String>, ApiError> {
        Ok(api
            .get(&lease_on(cluster).path())
            .await?
            .filter(|lease| !holder(lease).is_empty())
            .map(|lease| describe(&lease)))
    }

    /// Takes the lock. A live holder is waited for up to `wait`; a dead one is waited out.
    pub async fn acquire(cluster: &Cluster, wait: Duration) -> Result<Arc<Self>, LockError> {
        let Cluster { api, log, .. } = cluster;
        let id = lease_on(cluster);
        let user = std::env::var("USER")
            .unwrap_or_else(|_| "uid".to_owned() + &rustix::process::getuid().as_raw().to_string());
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let identity = format!("{user}@{machine} (pid {}, run {})", std::process::id(), &random_token()[..8]);
        let start = Instant::now();
        loop {
            let lease = await_vacancy(api, &id, log, &identity, start + wait).await?;
            let standing = match claim(api, &id, &identity, lease.as_ref()).await {
                Ok(held) => held,
                Err(error)
                    if error.is_conflict() || (error.is_transient() && start.elapsed() < wait + api.outage_wait) =>
                {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    continue;
                }
                Err(error) if error.is_transient() => return Err(error.into()),
                Err(_) => Standing::Unclaimed { spec: lease.unwrap_or_default()["spec"].take() },
            };
            return Ok(Self::renewed(api, id, identity, standing));
        }
    }

    fn renewed(api: &Api, id: ObjectId, identity: String, standing: Standing) -> Arc<Self> {
        let lock = Arc::new(Self {
            api: api.clone(),
            id,
            identity,
            standing: Mutex::new(standing),
            claiming: tokio::sync::Mutex::default(),
            namespace_lost: Notify::new(),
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

    /// Returns each time that the Lease turns out to have been deleted, and there is a namespace again.
    pub(super) async fn namespace_lost(&self) {
        self.namespace_lost.notified().await;
    }

    /// Changes the Lease, provided that it is still ours.
    fn update(&self, field: &str, value: String) -> Call {
        let test = json!({"op": "test", "path": "/spec/holderIdentity", "value": self.identity});
        Call::json_patch(
            self.id.path(),
            &json!([test, {"op": "replace", "path": format!("/spec/{field}"), "value": value}]),
        )
        .within(Duration::from_secs(5))
    }

    /// Whether it was renewed a moment ago.
    fn is_fresh(&self) -> Result<bool, LockError> {
        match &*self.standing.lock() {
            Standing::Held { confirmed, .. } => Ok(confirmed.elapsed() < Self::duration() / 30),
            Standing::Unclaimed { .. } => Ok(false),
            Standing::Lost(rival) => Err(LockError::Lost(rival.clone())),
        }
    }

    /// The Lease, if any, provided that no rival has had it since we last looked.
    async fn unless_taken(&self) -> Result<Option<Value>, LockError> {
        let Some(lease) = self.api.impatient().get(&self.id.path()).await? else { return Ok(None) };
        let mut standing = self.standing.lock();
        let is_another = match &*standing {
            _ if holder(&lease) == self.identity => return Ok(Some(lease)),
            Standing::Unclaimed { spec } if *spec == lease["spec"] => return Ok(Some(lease)),
            Standing::Held { uid: ours, .. } => ours != uid(&lease),
            _ => false,
        };
        if is_another {
            self.namespace_lost.notify_one();
        }
        *standing = Standing::Lost(describe(&lease));
        Err(LockError::Lost(describe(&lease)))
    }

    async fn renew(&self) -> Result<(), LockError> {
        self.is_fresh()?;
        let confirmed = Instant::now();
        let standing = match self.api.once(self.update("renewTime", now())).await {
            Ok(lease) => Standing::Held { confirmed, uid: uid(&lease).to_owned() },
            Err(error) if error.is_transient() => return Err(error.into()),
            Err(_) => {
                let _claiming = self.claiming.lock().await;
                claim(&self.api, &self.id, &self.identity, self.unless_taken().await?.as_ref()).await?
            }
        };
        let earlier = std::mem::replace(&mut *self.standing.lock(), standing.clone());
        if matches!((earlier, standing), (Standing::Held { uid: old, .. }, Standing::Held { uid: new, .. }) if old != new)
        {
            self.namespace_lost.notify_one();
        }
        Ok(())
    }

    /// Makes sure that no rival has the lock. That is enough for an undo, which may be what lets us renew it again.
    pub async fn permits_undo(&self) -> Result<(), LockError> {
        if self.is_fresh()? { Ok(()) } else { self.unless_taken().await.map(drop) }
    }

    /// Makes sure, through an outage, that the lock is ours. Called before each change.
    pub async fn ensure(&self) -> Result<(), LockError> {
        let start = Instant::now();
        while !self.is_fresh()? {
            match self.renew().await {
                Err(LockError::Api(error)) if is_passing(&error) && start.elapsed() < self.api.outage_wait => {
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
                outcome => return outcome,
            }
        }
        Ok(())
    }

    /// If this fails, the next run waits the Lease out.
    pub async fn release(&self) {
        self.renewing.cancel();
        self.api.once(self.update("holderIdentity", String::new()).within(Duration::from_secs(2))).await.ok();
    }
}

/// Whether a write failed because its namespace is being deleted, or has been.
pub(super) fn is_of_a_lost_namespace(error: &ApiError) -> bool {
    error.is_not_found() || error.to_string().contains("because it is being terminated")
}

fn is_passing(error: &ApiError) -> bool {
    error.is_transient() || error.is_conflict() || is_of_a_lost_namespace(error)
}

/// Returns the Lease once it is free or its holder is dead. A holder that is seen alive has until `deadline`.
async fn await_vacancy(
    api: &Api,
    id: &ObjectId,
    log: &Log,
    identity: &str,
    deadline: Instant,
) -> Result<Option<Value>, LockError> {
    let mut watched = None::<Value>;
    let mut unrenewed = Duration::ZERO;
    let mut is_alive = false;
    let mut answered = Instant::now();
    loop {
        let lease = api.get(&id.path()).await?;
        let Some(rival) = lease.as_ref().filter(|lease| !["", identity].contains(&holder(lease))) else {
            return Ok(lease);
        };
        let lasts = Duration::from_secs(rival["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(30));
        let pause = (lasts / 30).clamp(Duration::from_millis(100), Duration::from_secs(1));
        match watched.replace(rival["spec"].clone()) {
            // An outage counts for no more than a slow answer, because the holder could not renew in it either.
            Some(earlier) if earlier == rival["spec"] => unrenewed += answered.elapsed().min(pause * 2),
            Some(_) => (unrenewed, is_alive) = (Duration::ZERO, true),
            None => {
                let rival = describe(rival);
                log.note(
                    None,
                    format!("waiting for the lock of {rival}; it is free once unrenewed for {}", span(lasts)),
                );
            }
        }
        answered = Instant::now();
        if unrenewed >= lasts {
            log.note(None, format!("taking over the lock of {}, who stopped renewing it", describe(rival)));
            return Ok(lease);
        }
        if is_alive && Instant::now() >= deadline {
            return Err(LockError::Held(describe(rival)));
        }
        tokio::time::sleep(pause).await;
    }
}

/// Writes our name into `lease`, unless someone else has written to it since it was read.
async fn claim(api: &Api, id: &ObjectId, identity: &str, lease: Option<&Value>) -> Result<Standing, ApiError> {
    let confirmed = Instant::now();
    let spec = json!({"holderIdentity": identity, "leaseDurationSeconds": Lock::duration().as_secs(), "acquireTime": now(), "renewTime": now()});
    let mut body = json!({"metadata": {"name": NAME, "annotations": {JOB_URL: job_url()}}, "spec": spec});
    let claimed = match lease {
        Some(lease) => api.once(Call::merge_unchanged(id.path(), lease, &body)).await?,
        None => {
            if job_url().is_none() {
                body["metadata"]["annotations"] = json!({});
            }
            match api.once(Call::post(id.collection_path(), &body)).await {
                Err(error) if error.is_not_found() => {
                    api.once(Call::post("/api/v1/namespaces", &json!({"metadata": {"name": NAMESPACE}}))).await?;
                    api.once(Call::post(id.collection_path(), &body)).await?
                }
                created => created?,
            }
        }
    };
    Ok(Standing::Held { confirmed, uid: uid(&claimed).to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lease_is_of_the_version_that_the_cluster_serves() {
        let old = lease_of_type(Some(Resource::new("coordination.k8s.io/v1beta1", "Lease", "leases", true)));
        assert_eq!(old.path(), "/apis/coordination.k8s.io/v1beta1/namespaces/operator-e2e/leases/lab");
    }
}
