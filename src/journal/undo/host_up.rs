//! The undo of a reboot or a loss of power.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::access::{ASK_AGAIN_AFTER, Bmc, PowerState};
use crate::journal::attempt::{Outcome, UndoTry, waiting};
use crate::judge::Condition;
use crate::object::text_at;

const SHUTDOWN_TAKES: Duration = Duration::from_secs(120);

/// Switches a host on, and sees its node come back.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct HostUp {
    /// The node's name.
    pub node: String,
    /// Its boot ID before it went down.
    pub boot_id: String,
    /// `None` where the host comes back by itself.
    pub bmc: Option<Bmc>,
}

impl HostUp {
    pub(super) async fn attempt(&self, attempt: &mut UndoTry<'_>) -> Result<Outcome> {
        let is_due = attempt.progress.powered_on.is_none_or(|asked| asked.elapsed() > ASK_AGAIN_AFTER);
        if let Some(bmc) = self.bmc.as_ref().filter(|_| is_due) {
            bmc.request(attempt.cluster.access.host()?, PowerState::On).await?;
            attempt.progress.powered_on = Some(Instant::now());
        }
        let Some(node) = attempt.api.get(&format!("/api/v1/nodes/{}", self.node)).await? else {
            attempt.left_changed(format!("nodes/{}", self.node), "gone");
            return Ok(Outcome::Done);
        };
        let has_booted = text_at(&node, "/status/nodeInfo/bootID") != self.boot_id;
        let is_up = Condition::is_true(&node, "Ready") && (has_booted || self.has_stayed_up(attempt).await?);
        if is_up { Ok(Outcome::Done) } else { waiting("the node is not back yet") }
    }

    /// Whether the request never reached the host. Ready proves nothing alone: it stays True for most of a minute
    /// after a host has gone.
    async fn has_stayed_up(&self, attempt: &mut UndoTry<'_>) -> Result<bool> {
        if attempt.age < SHUTDOWN_TAKES {
            return Ok(false);
        }
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{}", self.node);
        let Some(lease) = attempt.api.get(&path).await? else { return Ok(true) };
        Ok(*attempt.progress.kubelet_pulse.get_or_insert_with(|| lease["spec"].clone()) != lease["spec"])
    }
}
