//! The undo of a command.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::access::{A_LINE_FAILED, LabHost, NodeAddress, tracked, watchfully};
use crate::journal::attempt::{Outcome, UndoTry};
use crate::text::random_token;

/// Runs a command's `undo`, once the command itself is certainly over.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct UndoCommand {
    /// `None` for the lab host.
    pub node: Option<NodeAddress>,
    /// The `undo`, with its values.
    pub script: String,
    /// How long one try may take.
    pub timeout_seconds: u64,
    /// The name under which the command was tracked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// The secrets among the script's values, so that another process can hide them too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
}

impl UndoCommand {
    /// Where it runs, in words.
    pub fn place(&self) -> &str {
        self.node.as_ref().map_or("the lab host", |node| &node.name)
    }

    pub(super) async fn attempt(&self, attempt: &UndoTry<'_>) -> Result<Outcome> {
        if let Some(trouble) = self.run(attempt.cluster.access.host()?).await? {
            attempt.left_changed(self.place(), format!("{}: {trouble}", attempt.case));
        }
        Ok(Outcome::Done)
    }

    /// Returns what went wrong on the way, if it ended well all the same.
    pub(in crate::journal) async fn run(&self, host: &LabHost) -> Result<Option<String>> {
        let timeout = Duration::from_secs(self.timeout_seconds);
        let mut script = watchfully(&self.script);
        if let Some(token) = &self.token {
            let stopped = host.run(self.node.as_ref(), &tracked::stop(token), timeout).await?;
            stopped.success().context("the command may still be running")?;
            // An undo whose link drops must not run on beside the next try.
            script = tracked::wrap(&format!("{token}-{}", random_token()), &script);
        }
        let output = host.run(self.node.as_ref(), &script, timeout).await?.success()?;
        let said = output.trim_end().strip_suffix(A_LINE_FAILED);
        Ok(said.map(|said| format!("a line of the `undo` failed: {:?}", said.trim())))
    }
}
