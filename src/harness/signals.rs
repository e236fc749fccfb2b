//! What belongs to the whole process: its signals, its log and its panic messages.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use futures::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use super::recording::Recording;
use crate::redact::{presentable, redact};

/// Prow sends SIGKILL 15 s after its first signal. The rest is for the last reports.
const AFTER_A_SIGNAL: Duration = Duration::from_secs(12);

/// Once this exists, no number of these signals ends the process by itself.
pub struct Signals(Vec<Signal>);

impl Signals {
    /// From now on, a signal does not end the process.
    pub fn catch() -> Result<Self> {
        Ok(Self(
            [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()]
                .into_iter()
                .map(signal)
                .collect::<Result<_, _>>()?,
        ))
    }

    /// Waits for one.
    pub async fn next(&mut self) {
        select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }

    /// At the first signal, writes the reports and then interrupts the run. Returns when its time is up.
    pub async fn interrupt(&mut self, recording: &Recording, interrupt: &CancellationToken) {
        self.next().await;
        let time_is_up = tokio::time::sleep(AFTER_A_SIGNAL);
        recording.log.note(None, "interrupted: writing the reports, then undoing; further signals are ignored");
        // The undo has the prior claim on the time if the disk is slow.
        tokio::time::timeout(Duration::from_secs(2), recording.report()).await.ok();
        interrupt.cancel();
        time_is_up.await;
    }
}

struct RedactedStderr;

impl Write for RedactedStderr {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        std::io::stderr().write_all(presentable(&String::from_utf8_lossy(line)).as_bytes()).ok();
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Sends panic messages, and the log that `RUST_LOG` asks for, through the redaction.
pub fn guard_output(with_log: bool) {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| match redact(&panic.to_string()) {
        std::borrow::Cow::Borrowed(_) => usual(panic),
        std::borrow::Cow::Owned(redacted) => eprintln!("{redacted}"),
    }));
    if with_log {
        let quiet = || Targets::new().with_target("operator_e2e", LevelFilter::WARN);
        let targets = std::env::var("RUST_LOG").ok().and_then(|text| text.parse().ok()).unwrap_or_else(quiet);
        tracing_subscriber::registry()
            .with(tracing_subscriber::fmt::layer().with_writer(|| RedactedStderr))
            .with::<Targets>(targets)
            .try_init()
            .ok();
    }
}
