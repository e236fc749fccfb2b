//! How long a case can take, and whether that fits a deadline.

use std::time::Duration;

use super::health::{GATE_WAIT, HEALTHY_FOR};
use super::session::Session;
use super::verdict::AFTERMATH;
use crate::case::CaseMeta;
use crate::cluster::Cluster;
use crate::model::Pace;

/// The longest that a case can take on a reachable lab, with its gate and its recovery, if each
/// selection of nodes has one member.
pub fn longest_run(meta: &CaseMeta, pace: Pace) -> Duration {
    let gate = if meta.disturbed().is_empty() { Duration::ZERO } else { GATE_WAIT };
    let recovery = if meta.is_disruptive() || !meta.recovered.is_empty() {
        meta.recover_within + HEALTHY_FOR
    } else {
        Duration::ZERO
    };
    let aftermath = if meta.throughout.is_empty() { Duration::ZERO } else { AFTERMATH };
    pace.deadline(gate + meta.limit + aftermath + recovery)
}

/// What the members of its selections beyond the first add to a case's limit on this cluster.
pub(super) async fn for_further_members(cluster: &Cluster, meta: &CaseMeta) -> Duration {
    let mut more = Duration::ZERO;
    for (objects, each) in &meta.limit_for_each {
        // What cannot be read now blocks the step that needs it.
        let members = cluster.read(objects).await.unwrap_or_default().len();
        more += each.saturating_mul(members.saturating_sub(1).try_into().unwrap_or(u32::MAX));
    }
    more
}

/// The longest that a case can take on this lab.
pub(super) async fn longest_run_here(session: &Session, meta: &CaseMeta) -> Duration {
    let pace = session.settings.pace;
    longest_run(meta, pace) + pace.length(for_further_members(&session.cluster, meta).await)
}
