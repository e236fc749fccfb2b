//! The undo journal: one Secret for each change, stored before the change is made.
//!
//! An undo that needs no API is copied to the lab host. This is a stored format: add to it, but never change a meaning.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::lock::{Lock, NAMESPACE};
use super::undo_steps::{Memory, Undo};
use crate::cluster::{Call, Cluster, JOURNAL_TYPE, Resource};
use crate::labs::{LabHost, PowerState};
use crate::object::{name, uid};
use crate::record::{Event, Log};
use crate::text::{random_token, shell_word};

const FORMAT: u32 = 1;
const SECRETS: &str = "/api/v1/namespaces/operator-e2e/secrets";
const KEY: &str = "undo.json.gz";
const SHELL_TIMEOUT: Duration = Duration::from_secs(20);

/// The case that made a change, and what it takes for the lab to count as recovered from it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Owner {
    pub case: String,
    pub disturbs: Vec<String>,
    /// Expectations, as YAML.
    pub recovered: Vec<String>,
    pub recover_within_seconds: u64,
}

/// A change that has not been undone yet.
#[derive(Serialize, Deserialize)]
pub struct Pending {
    format: u32,
    /// The UID of the namespace `kube-system`.
    cluster: String,
    /// Names sort in the order of the changes.
    pub name: String,
    pub stored: Timestamp,
    pub owner: Owner,
    pub(crate) undo: Undo,
    #[serde(skip)]
    pub(crate) memory: Memory,
}

impl Pending {
    pub fn describe(&self) -> String {
        self.undo.describe()
    }

    pub fn announce(&self, log: &Log) {
        log.emit(Event::UndoStored {
            case: self.owner.case.clone(),
            name: self.name.clone(),
            what: self.undo.describe(),
            command: self.undo.command_line(&self.name),
        });
    }

    fn encode(&self) -> Result<String> {
        let mut packed = Vec::new();
        GzEncoder::new(serde_json::to_vec(self)?.as_slice(), Compression::fast()).read_to_end(&mut packed)?;
        Ok(BASE64_STANDARD.encode(packed))
    }

    pub fn decode(encoded: &str) -> Result<Self> {
        let entry: Value =
            serde_json::from_reader(GzDecoder::new(BASE64_STANDARD.decode(encoded.trim())?.as_slice()).take(64 << 20))?;
        ensure!(
            entry["format"] == FORMAT,
            "it has format {}, and this release reads format {FORMAT}; use a newer operator-e2e",
            entry["format"]
        );
        // The error would quote the entry, which may hold a Secret.
        let pending: Self = serde_json::from_value(entry).ok().context("it is damaged")?;
        pending.undo.learn_secrets();
        Ok(pending)
    }
}

/// The right to change a lab: its lock, and the place for the undo.
pub struct Journal {
    pub cluster: Arc<Cluster>,
    pub lock: Arc<Lock>,
    cluster_uid: String,
    heartbeat: parking_lot::Mutex<Option<JoinHandle<()>>>,
}

fn folder(host: &LabHost) -> String {
    format!("\"$HOME\"/.operator-e2e/{}", host.installation)
}

async fn on_lab_host(host: &LabHost, script: &str) -> Result<String> {
    let script = format!("umask 077; mkdir -p {0} && cd {0} && {{ {script}; }}", folder(host));
    host.ssh.run(&script, SHELL_TIMEOUT).await?.success().context("the journal on the lab host")
}

/// The entries on the lab host: their names, and their content unless they are done.
async fn host_entries(host: &LabHost) -> Result<Vec<(String, String)>> {
    let script = format!(
        "cd {} 2>/dev/null || exit 0; for f in undo-*; do [ ! -e \"$f\" ] || echo \"$f $(cat \"$f\")\"; done",
        folder(host)
    );
    let listing = host.ssh.run(&script, SHELL_TIMEOUT).await?.success()?;
    Ok(listing
        .lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(name, content)| (name.to_owned(), content.to_owned()))
        .collect())
}

async fn cluster_uid(cluster: &Cluster) -> Result<String> {
    Ok(uid(&cluster
        .api
        .patiently(Call::get("/api/v1/namespaces/kube-system"))
        .await
        .context("cannot tell which cluster this is")?)
    .to_owned())
}

impl Journal {
    pub async fn open(cluster: &Arc<Cluster>, lock_wait: Duration) -> Result<Arc<Self>> {
        let cluster_uid = cluster_uid(cluster).await?;
        let lock = Lock::acquire(&cluster.api, &cluster.log, lock_wait).await?;
        Ok(Arc::new(Self { cluster: cluster.clone(), lock, cluster_uid, heartbeat: parking_lot::Mutex::default() }))
    }

    pub async fn close(&self) {
        self.heartbeat.lock().take().inspect(|task| task.abort());
        self.lock.release().await;
    }

    /// What earlier runs have left, oldest first. An entry that cannot be read comes as its name and the reason.
    pub async fn leftovers(cluster: &Cluster) -> Result<Vec<Result<Pending, (String, String)>>> {
        let call = Call::get(SECRETS).query("fieldSelector", &format!("type={JOURNAL_TYPE}"));
        let (secrets, _) = cluster
            .api
            .list(&Resource::new("v1", "Secret", "secrets", true), call, Arc::new(Some))
            .await
            .context("cannot read the undo journal")?;
        let mut stored: BTreeMap<_, _> = secrets
            .iter()
            .map(|secret| {
                (name(secret).to_owned(), (secret["data"][KEY].as_str().unwrap_or_default().to_owned(), false))
            })
            .collect();
        if let Some(host) = &cluster.access.host {
            for (name, content) in host_entries(host).await? {
                stored.entry(name).or_insert((content.clone(), false)).1 = content.is_empty();
            }
        }
        stored.retain(|_, (content, is_done)| !(content.is_empty() && *is_done));
        let here = if stored.is_empty() { String::new() } else { cluster_uid(cluster).await? };
        let read = |(name, (content, is_done)): (String, (String, bool))| match Pending::decode(&content) {
            Ok(pending) if pending.cluster != here => {
                cluster.log.note(
                    None,
                    format!("the journal entry {NAMESPACE}/{name} is from another cluster, and is not applied"),
                );
                None
            }
            Ok(pending) => Some(Ok(Pending { memory: Memory { is_done, ..Memory::default() }, ..pending })),
            Err(error) => Some(Err((name, format!("{error:#}")))),
        };
        Ok(stored.into_iter().filter_map(read).collect())
    }

    pub(crate) fn prepare(&self, owner: &Owner, undo: Undo) -> Pending {
        static LATEST: AtomicI64 = AtomicI64::new(0);
        let stored = Timestamp::now();
        // Never earlier than the last, even if the clock is set back.
        LATEST.fetch_max(stored.as_microsecond(), Ordering::Relaxed);
        let name = format!("undo-{:017}-{}", LATEST.fetch_add(1, Ordering::Relaxed), &random_token()[..6]);
        Pending {
            format: FORMAT,
            cluster: self.cluster_uid.clone(),
            name,
            stored,
            owner: owner.clone(),
            undo,
            memory: Memory::default(),
        }
    }

    fn host_for(&self, pending: &Pending) -> Option<&Arc<LabHost>> {
        self.cluster.access.host.as_ref().filter(|_| pending.undo.needs_no_api())
    }

    /// Stores the entry, or stores it anew.
    pub(crate) async fn store(&self, pending: &Pending) -> Result<()> {
        let encoded = pending.encode()?;
        if let Some(host) = self.host_for(pending) {
            on_lab_host(host, &format!("echo {} >.new-{1} && mv .new-{1} {1}", shell_word(&encoded), pending.name))
                .await?;
            self.heartbeat.lock().get_or_insert_with(|| self.cluster.api.runtime().spawn(beat(Arc::downgrade(host))));
        }
        let secret = json!({"metadata": {"name": pending.name}, "type": JOURNAL_TYPE, "data": {KEY: encoded}});
        match self.cluster.api.patiently(Call::post(SECRETS, &secret)).await {
            Err(error) if error.code() == Some(409) => {
                self.cluster.api.patiently(Call::merge(format!("{SECRETS}/{}", pending.name), &secret)).await?
            }
            outcome => outcome?,
        };
        Ok(())
    }

    /// Takes back the announcement of an entry that the cluster refused to store.
    pub(crate) async fn disown(&self, pending: &Pending) {
        if let Some(host) = self.host_for(pending) {
            on_lab_host(host, &format!("rm -f {}", pending.name)).await.ok();
        }
        self.cluster.log.emit(Event::UndoDone { name: pending.name.clone() });
    }

    /// Removes an entry that is done, with one attempt.
    pub(crate) async fn retire(&self, pending: &Pending) -> Result<()> {
        let (host, name) = (self.host_for(pending), shell_word(&pending.name));
        // An empty file says "done" for as long as the Secret cannot be deleted.
        if let Some(host) = host {
            on_lab_host(host, &format!(": >{name}")).await?;
        }
        match self.cluster.api.once(Call::delete(format!("{SECRETS}/{}", pending.name), None)).await {
            Err(error) if !error.is_not_found() => return Err(error.into()),
            _ => self.cluster.log.emit(Event::UndoDone { name: pending.name.clone() }),
        }
        if let Some(host) = host {
            on_lab_host(host, &format!("rm -f {name}")).await.ok();
        }
        Ok(())
    }
}

/// Shows on the lab host that this run is alive, for a `restore` that cannot see the Lease.
async fn beat(host: std::sync::Weak<LabHost>) {
    while let Some(host) = host.upgrade() {
        on_lab_host(&host, &format!("echo {} >alive", random_token())).await.ok();
        drop(host);
        tokio::time::sleep(Lock::duration() / 4).await;
    }
}

/// Does what can be done of a dead run's undo while the API is down. Returns whether there was anything.
pub async fn switch_hosts_on_offline(host: &LabHost, log: &Log) -> Result<bool> {
    let mut entries = host_entries(host).await?;
    entries.retain(|(_, content)| !content.is_empty());
    if entries.is_empty() {
        return Ok(false);
    }
    log.note(None, "the API is down, and the lab host has pending undo; checking that its run is dead");
    let pulse = || on_lab_host(host, "cat alive 2>/dev/null || true");
    let before = pulse().await?;
    tokio::time::sleep(Lock::duration()).await;
    ensure!(before == pulse().await?, "the API is down, and the run that holds the lab is still alive");
    for (name, content) in entries.iter().rev() {
        let pending = Pending::decode(content).with_context(|| format!("the journal entry {name} on the lab host"))?;
        pending.announce(log);
        let outcome = match &pending.undo {
            Undo::HostUp { bmc: Some(bmc), .. } => bmc.request(host, PowerState::On).await,
            Undo::Command(command) => match command.run(host).await {
                Ok(()) => on_lab_host(host, &format!(": >{}", shell_word(name))).await.map(drop),
                failure => failure,
            },
            _ => continue,
        };
        match outcome {
            Ok(()) => log.note(None, format!("without the API: {}", pending.describe())),
            Err(error) => log.emit(Event::UndoFailed { name: name.clone(), why: format!("{error:#}") }),
        }
    }
    Ok(true)
}
