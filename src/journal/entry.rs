//! One entry of the journal. This is a stored format: add to it, but never change a meaning.

use std::io::Read;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::attempt::Progress;
use super::lock::Lock;
use super::undo::Undo;
use crate::text::random_token;
use crate::timeline::{Event, Log};

/// Format 2 only adds fields and kinds to format 1. It has a number of its own so that an older program, which would
/// apply a kept entry, leaves it alone.
const FORMAT: u64 = 2;
const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);
/// After this, no write of a dead run is still on its way, however its clock was set.
const RECENT: Duration = Duration::from_secs(15 * 60);

/// The case that made a change, and what it takes for the lab to count as recovered from it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Owner {
    /// The case's id.
    pub case: String,
    /// The operators that must be healthy.
    pub disturbs: Vec<String>,
    /// Expectations, as YAML.
    pub recovered: Vec<String>,
    /// The time for the undo and the recovery, before scaling.
    pub recover_within_seconds: u64,
}

/// Why an entry stays although nothing more is done about it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Kept {
    pub since: Timestamp,
    pub why: String,
}

/// A change that has not been undone.
#[derive(Serialize, Deserialize)]
pub struct JournalEntry {
    format: u64,
    /// The UID of the namespace `kube-system`.
    pub(super) cluster: String,
    /// Names sort in the order of the changes.
    pub name: String,
    /// When it was first stored.
    pub stored: Timestamp,
    /// Whose change it is.
    pub owner: Owner,
    /// How the change is taken back.
    pub undo: Undo,
    /// Set once the undo has done what it safely can, and the saved copy still differs from the lab.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<Kept>,
    /// What this process has learned about it.
    #[serde(skip)]
    pub progress: Progress,
}

fn age(since: Timestamp) -> Duration {
    Timestamp::now().duration_since(since).try_into().unwrap_or_default()
}

impl JournalEntry {
    pub(super) fn new(cluster: &str, owner: &Owner, undo: Undo) -> Self {
        static LATEST: AtomicI64 = AtomicI64::new(0);
        let stored = Timestamp::now();
        // Never earlier than the last, even if the clock is set back.
        LATEST.fetch_max(stored.as_microsecond(), Ordering::Relaxed);
        Self {
            format: FORMAT,
            cluster: cluster.to_owned(),
            name: format!("undo-{:017}-{}", LATEST.fetch_add(1, Ordering::Relaxed), &random_token()[..6]),
            stored,
            owner: owner.clone(),
            undo,
            kept: None,
            progress: Progress::default(),
        }
    }

    /// How long ago it was first stored.
    pub fn age(&self) -> Duration {
        age(self.stored)
    }

    /// Whether it is a change that the next holder of the lock has to undo.
    pub fn is_pending(&self) -> bool {
        self.kept.is_none() && !matches!(self.undo, Undo::Recover)
    }

    /// When an entry that is not pending is dropped.
    pub fn expiry(&self) -> Option<Timestamp> {
        let since = self.kept.as_ref().map_or(self.stored, |kept| kept.since);
        since.checked_add(KEPT_FOR).ok().filter(|_| !self.is_pending())
    }

    /// Puts it on the record as something that keeps the lab from being as it was.
    pub fn announce(&self, log: &Log) {
        log.emit(Event::UndoStored {
            case: self.owner.case.clone(),
            name: self.name.clone(),
            what: self.undo.describe(),
            command: self.undo.command_line(&self.name),
        });
    }

    pub(super) fn encode(&self) -> Result<String> {
        let mut packed = Vec::new();
        GzEncoder::new(serde_json::to_vec(self)?.as_slice(), Compression::fast()).read_to_end(&mut packed)?;
        Ok(BASE64_STANDARD.encode(packed))
    }

    /// Reads an entry that another run has stored.
    pub fn decode(encoded: &str) -> Result<Self> {
        let packed = BASE64_STANDARD.decode(encoded.trim())?;
        let mut text = Vec::new();
        GzDecoder::new(packed.as_slice()).take(64 << 20).read_to_end(&mut text)?;
        let entry: Value = serde_json::from_slice(&text)?;
        ensure!(
            entry["format"].as_u64().is_some_and(|format| (1..=FORMAT).contains(&format)),
            "it has format {}, and this release reads up to format {FORMAT}; use a newer operator-e2e",
            entry["format"]
        );
        // The error would quote the entry, which may hold a Secret.
        let mut entry: Self = serde_json::from_value(entry).ok().context("it is damaged")?;
        entry.format = FORMAT;
        entry.undo.learn_secrets();
        entry.progress.is_inherited = true;
        // The wait for the dead run's lock has used up the rest of a write's time.
        let rest = Lock::write_lands_within().saturating_sub(Lock::duration());
        entry.progress.lands_by = (entry.age() < RECENT).then(|| Instant::now() + rest);
        Ok(entry)
    }
}
