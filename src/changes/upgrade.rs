//! Asks the version operator for an upgrade, and follows it to its end.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::ledger::Changes;
use super::write::{MOST_TRIES, Sent, Write};
use crate::api::{Call, ObjectId};
use crate::cluster::Cluster;
use crate::journal::{Undo, Withdraw};
use crate::judge::{Acceptance, Condition, Status};
use crate::model::{OPERATORS, Objects, Pace};
use crate::object::managers::lost_between;
use crate::object::{name, text_at};
use crate::text::span;
use crate::timeline::Event;

/// It covers the download of the release, and a backup of etcd.
const ACKNOWLEDGE_WITHIN: Duration = Duration::from_secs(20 * 60);
const POOLS_WITHIN: Duration = Duration::from_secs(90 * 60);
const SETTLE_WITHIN: Duration = Duration::from_secs(5 * 60);
/// The longest that the waits before and after the upgrade itself take.
pub const AROUND_AN_UPGRADE: Duration = ACKNOWLEDGE_WITHIN.saturating_add(POOLS_WITHIN).saturating_add(SETTLE_WITHIN);

/// The release that a run is to upgrade to.
#[derive(Clone, Debug)]
pub struct UpgradeRequest {
    pub image: String,
    pub force: bool,
}

/// What ClusterVersion says of its work, for a message.
fn state_of(version: &Value) -> String {
    let conditions =
        ["ReleaseAccepted", "Progressing", "Failing"].iter().filter_map(|name| Condition::find(version, name));
    conditions.map(|condition| condition.to_string()).collect::<Vec<_>>().join(", ")
}

/// These guards are in `oc`, not in the cluster.
fn check_may_start(version: &Value, request: &UpgradeRequest) -> Result<()> {
    let mut conditions = ["Invalid", "Failing", "Progressing"].iter().filter_map(|name| Condition::find(version, name));
    if let Some(condition) = conditions.find(|condition| condition.status == "True") {
        bail!("no upgrade is started while ClusterVersion has {condition}");
    }
    let image = &request.image;
    ensure!(text_at(version, "/status/desired/image") != image, "the cluster is at {image} already");
    ensure!(
        request.force || image.contains("@sha256:"),
        "an image named by tag cannot be verified; give its digest, or --upgrade-force"
    );
    Ok(())
}

impl Changes {
    /// Returns once the release is accepted. An error leaves the request to be withdrawn by the undo.
    pub async fn request_upgrade(&mut self, request: &UpgradeRequest, pace: Pace) -> Result<()> {
        let cluster = self.cluster();
        let image = &request.image;
        let earlier = self.pending.len();
        let before = self.ask_for(request).await?;
        let asked = Instant::now();
        let stale = Acceptance::of(&before, image);
        let objects = ObjectId::cluster_version().target().objects;
        let mut state = String::new();
        let answer = cluster.wait_for(&objects, |versions| {
            let version = versions.first()?;
            state = state_of(version);
            let now = Acceptance::of(version, image);
            // A refusal from before the request counts only once the operator has had time to think again.
            let has_thought_again =
                |why: &Condition| why.message.contains(image) && asked.elapsed() > pace.deadline(SETTLE_WITHIN);
            match &now {
                Acceptance::Accepted => Some(Ok(())),
                Acceptance::Refused(why) if now != stale || has_thought_again(why) => {
                    Some(Err(anyhow!("the release was refused: {why}")))
                }
                _ => None,
            }
        });
        let limit = pace.deadline(ACKNOWLEDGE_WITHIN);
        let answer = timeout(limit, answer).await;
        let late = |_| Err(anyhow!("the version operator did not take up the request within {}: {state}", span(limit)));
        answer.unwrap_or_else(late).flatten().inspect_err(|_| cluster.log.emit(Event::UpgradeRefused))?;
        self.forget_from(earlier).await;
        Ok(())
    }

    /// Writes the request. Returns ClusterVersion as it was before.
    async fn ask_for(&mut self, request: &UpgradeRequest) -> Result<Value> {
        let cluster = self.cluster();
        let id = ObjectId::cluster_version();
        let image = &request.image;
        // The empty fields replace those of an earlier request.
        let desired = json!({"image": image, "force": request.force, "version": "", "architecture": null});
        let patch = json!({"spec": {"desiredUpdate": desired}});
        let earlier = self.pending.len();
        let mut is_announced = false;
        for _ in 0..MOST_TRIES {
            self.forget_from(earlier).await;
            let before = cluster.api.patiently(Call::get(id.path())).await.context("cannot read ClusterVersion")?;
            check_may_start(&before, request)?;
            let call = Call::merge_unchanged(id.path(), &before, &patch);
            let after = match cluster.api.patiently(call.clone().dry_run()).await {
                Err(error) if error.is_conflict() => continue,
                after => after?,
            };
            let owners = lost_between(&before, &after);
            let undo = Withdraw { image: image.clone(), before: before["spec"]["desiredUpdate"].clone(), owners };
            self.store(Undo::Upgrade(undo)).await?;
            if !std::mem::replace(&mut is_announced, true) {
                cluster.log.emit(Event::UpgradeStarted { image: image.clone() });
            }
            let write = Write { id: &id, before: &before, call, is_journaled: true, moves_generation: true };
            let is_made =
                |now: Option<&Value>| now.is_some_and(|now| text_at(now, "/spec/desiredUpdate/image") == image);
            match self.send(write, is_made).await? {
                Sent::Made(_) | Sent::Seen => return Ok(before),
                Sent::Refused(error) => return Err(error.into()),
                Sent::Outdated => {}
            }
        }
        bail!("ClusterVersion changes too often to be written")
    }
}

/// Follows an accepted upgrade. Returns why it did not complete within `limit`, if it did not.
pub async fn follow_upgrade(cluster: &Cluster, image: &str, limit: Duration, pace: Pace) -> Result<Option<String>> {
    let objects = ObjectId::cluster_version().target().objects;
    let mut latest = None;
    let completed = cluster.wait_for(&objects, |versions| {
        let version = latest.insert(versions.first()?.clone());
        let is_done = text_at(version, "/status/history/0/image") == image
            && text_at(version, "/status/history/0/state") == "Completed";
        (is_done && !Condition::is_true(version, "Progressing")).then_some(())
    });
    let completed = timeout(limit, completed).await.ok().transpose()?.is_some();
    let mut problem = None;
    if completed {
        problem = await_pools(cluster, pace.deadline(POOLS_WITHIN)).await?;
        // The version operator ignores Progressing. Whoever has not settled by then becomes a finding.
        let operators = Objects::all(OPERATORS);
        let settled = cluster.wait_for(&operators, |operators| {
            operators.iter().all(|operator| Status::of(operator).trouble().is_none()).then_some(())
        });
        timeout(pace.deadline(SETTLE_WITHIN), settled).await.ok();
    }
    let latest = latest.unwrap_or_default();
    cluster
        .log
        .emit(Event::UpgradeEnded { version: text_at(&latest, "/status/desired/version").to_owned(), completed });
    cluster.refresh_facts().await;
    Ok(if completed {
        problem
    } else {
        Some(format!("it was not complete after {}: {}", span(limit), state_of(&latest)))
    })
}

/// The version operator does not wait for the workers. Returns which pools have not followed within `limit`.
async fn await_pools(cluster: &Cluster, limit: Duration) -> Result<Option<String>> {
    let pools = Objects::all("machineconfigpools.machineconfiguration.openshift.io");
    if cluster.known_target(&pools)?.is_none() {
        return Ok(None);
    }
    let describe = |pool: &Value| {
        let degraded =
            ["NodeDegraded", "RenderDegraded", "Degraded"].into_iter().find(|one| Condition::is_true(pool, one));
        let why = Condition::find(pool, degraded.unwrap_or("Updating")).map(|why| format!(" has {why}"));
        format!("the pool {}{}", name(pool), why.unwrap_or_default())
    };
    let mut stuck = Vec::new();
    let updated = cluster.wait_for(&pools, |pools| {
        let behind = pools.iter().filter(|pool| pool["spec"]["paused"] != true && !Condition::is_true(pool, "Updated"));
        stuck = behind.map(|pool| describe(pool)).collect();
        stuck.is_empty().then_some(())
    });
    let has_followed = timeout(limit, updated).await.ok().transpose()?.is_some();
    Ok((!has_followed).then(|| format!("the nodes had not followed after {}: {}", span(limit), stuck.join("; "))))
}
