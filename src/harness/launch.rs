//! From a checked target to a session on it.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::target::Plan;
use crate::access::Access;
use crate::cluster::Cluster;
use crate::engine::{Session, Settings, connect};
use crate::sandbox::Sandbox;
use crate::timeline::Log;

/// A session, and the sandbox that it needs.
pub struct Launch {
    pub session: Arc<Session>,
    sandbox: Option<Sandbox>,
}

impl Launch {
    /// Puts on the record which of the sandbox's programs have exited.
    pub fn note_crashes(&self) {
        for note in self.sandbox.iter().flat_map(Sandbox::crash_notes) {
            self.session.cluster.log.note(None, note);
        }
    }
}

impl Plan {
    /// Starts the stand-ins, if the target has them, and opens the route.
    async fn open(&self) -> Result<(Access, Option<Sandbox>)> {
        let mut lab = self.lab.clone();
        let mut sandbox = None;
        if let Some(options) = self.stand_ins.clone() {
            let started = tokio::task::spawn_blocking(move || Sandbox::start(&options))
                .await?
                .context("cannot start the sandbox")?;
            lab.kubeconfig = sandbox.insert(started).kubeconfig().display().to_string();
        }
        Ok((Access::open(&lab).await?, sandbox))
    }

    /// For a command that must change nothing, not even what a dead run has left on the hosts.
    pub async fn look(&self, settings: Settings) -> Result<Launch> {
        let (access, sandbox) = self.open().await?;
        let cluster = Cluster::connect(access, Log::discarding(), std::time::Duration::ZERO).await?;
        Ok(Launch { session: Session::start(cluster, settings, CancellationToken::new()).await, sandbox })
    }

    /// Connects, for a run.
    pub async fn launch(&self, settings: Settings, log: &Log, interrupt: &CancellationToken) -> Result<Launch> {
        let launch = async {
            let (access, sandbox) = self.open().await?;
            let cluster = connect(access, log, &settings).await?;
            Ok(Launch { session: Session::start(cluster, settings, interrupt.clone()).await, sandbox })
        };
        interrupt.run_until_cancelled(launch).await.context("interrupted by a signal")?
    }
}
