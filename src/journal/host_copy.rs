//! The copies of entries on the lab host, for an undo that must work while the API is down.

use std::sync::Weak;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::entry::JournalEntry;
use super::lock::Lock;
use super::undo::{HostUp, Undo};
use crate::access::{LabHost, PowerState};
use crate::text::{random_token, shell_word};
use crate::timeline::{Event, Log};

const SHELL_TIMEOUT: Duration = Duration::from_secs(20);

fn folder(host: &LabHost) -> String {
    format!("\"$HOME\"/.operator-e2e/{}", host.installation)
}

async fn on_lab_host(host: &LabHost, script: &str) -> Result<String> {
    let script = format!("umask 077; mkdir -p {0} && cd {0} && {{ {script}; }}", folder(host));
    host.ssh.run(&script, SHELL_TIMEOUT).await?.success().context("the journal on the lab host")
}

/// The entries on the lab host: their names, and their content unless they are done.
pub async fn entries(host: &LabHost) -> Result<Vec<(String, String)>> {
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

/// Writes an entry to the lab host.
pub async fn store(host: &LabHost, name: &str, encoded: &str) -> Result<()> {
    on_lab_host(host, &format!("echo {} >.new-{name} && mv .new-{name} {name}", shell_word(encoded))).await.map(drop)
}

/// An empty file says "done" for as long as the entry's Secret cannot be deleted.
pub async fn mark_done(host: &LabHost, name: &str) -> Result<()> {
    on_lab_host(host, &format!(": >{}", shell_word(name))).await.map(drop)
}

/// Takes it away again.
pub async fn remove(host: &LabHost, name: &str) -> Result<()> {
    on_lab_host(host, &format!("rm -f {}", shell_word(name))).await.map(drop)
}

/// Shows on the lab host that this run is alive, for a `restore` that cannot see the Lease.
pub async fn beat(host: Weak<LabHost>) {
    while let Some(host) = host.upgrade() {
        on_lab_host(&host, &format!("echo {} >alive", random_token())).await.ok();
        drop(host);
        tokio::time::sleep(Lock::duration() / 4).await;
    }
}

/// Does what can be done of a dead run's undo while the API is down. Returns whether there was anything.
pub async fn switch_hosts_on_offline(host: &LabHost, log: &Log) -> Result<bool> {
    let mut entries = entries(host).await?;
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
        let entry =
            JournalEntry::decode(content).with_context(|| format!("the journal entry {name} on the lab host"))?;
        entry.announce(log);
        let outcome = match &entry.undo {
            Undo::HostUp(HostUp { bmc: Some(bmc), .. }) => bmc.request(host, PowerState::On).await,
            Undo::Command(command) => match command.run(host).await {
                Ok(trouble) => {
                    if let Some(how) = trouble {
                        log.emit(Event::LeftChanged { object: command.place().to_owned(), how });
                    }
                    mark_done(host, name).await
                }
                Err(error) => Err(error),
            },
            _ => continue,
        };
        match outcome {
            Ok(()) => log.note(None, format!("without the API: {}", entry.undo.describe())),
            Err(error) => log.emit(Event::UndoFailed { name: name.clone(), why: format!("{error:#}") }),
        }
    }
    Ok(true)
}
