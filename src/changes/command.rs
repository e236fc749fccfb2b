//! Runs a command that has an undo.

use std::time::Duration;

use anyhow::Result;

use super::ledger::Changes;
use crate::access::{NodeAddress, Output, Unfinished, tracked};
use crate::journal::{Undo, UndoCommand};
use crate::text::random_token;

const SHORTEST_UNDO_TIMEOUT: Duration = Duration::from_secs(60);

impl Changes {
    /// Runs `script` on `node`, or else on the lab host. `secrets` are the values in `undo` that must stay hidden.
    pub async fn run(
        &mut self,
        node: Option<&NodeAddress>,
        script: &str,
        undo: String,
        secrets: Vec<String>,
        timeout: Duration,
    ) -> Result<Output> {
        let cluster = self.cluster();
        let host = cluster.access.host()?;
        let token = random_token();
        let timeout_seconds = timeout.max(SHORTEST_UNDO_TIMEOUT).as_secs();
        let undo =
            UndoCommand { node: node.cloned(), script: undo, timeout_seconds, token: Some(token.clone()), secrets };
        let earlier = self.pending.len();
        self.store(Undo::Command(undo)).await?;
        let output = host.run(node, &tracked::wrap(&token, script), timeout).await;
        if let Err(error) = &output
            && !matches!(
                error.downcast_ref(),
                Some(Unfinished::NoStatus | Unfinished::TimedOut(_) | Unfinished::TooLoud)
            )
        {
            // It never started.
            self.forget_from(earlier).await;
        }
        output
    }
}
