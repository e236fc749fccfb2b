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
use crate::judge::{Condition, Status};
use crate::model::{OPERATORS, Objects, Pace};
use crate::object::managers::lost_between;
use crate::object::text_at;
use crate::text::span;
use crate::timeline::Event;

const ACKNOWLEDGE_WITHIN: Duration = Duration::from_secs(10 * 60);
const POOLS_WITHIN: Duration = Duration::from_secs(90 * 60);
const SETTLE_WITHIN: Duration = Duration::from_secs(5 * 60);

/// The release that a run is to upgrade to.
#[derive(Clone, Debug)]
pub struct UpgradeRequest {
    pub image: String,
    pub force: bool,
}

/// The condition by which the version operator refuses a release. Before 4.10 there was only Failing.
fn refusal(version: &Value) -> Option<Condition> {
    match Condition::find(version, "ReleaseAccepted") {
        Some(accepted) => (accepted.status == "False").then_some(accepted),
        None => Condition::find(version, "Failing").filter(|failing| failing.status == "True"),
    }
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
        let stale = refusal(&before);
        let objects = ObjectId::cluster_version().target().objects;
        let answer = cluster.wait_for(&objects, |versions| {
            let version = versions.first()?;
            if text_at(version, "/status/desired/image") == image {
                return Some(Ok(()));
            }
            // A refusal from before the request counts only once the operator has had time to think again.
            let refused = refusal(version).filter(|now| {
                stale.as_ref() != Some(now)
                    || (now.message.contains(image) && asked.elapsed() > pace.deadline(SETTLE_WITHIN))
            })?;
            Some(Err(anyhow!("the release was refused: {refused}")))
        });
        let limit = pace.deadline(ACKNOWLEDGE_WITHIN);
        let late = |_| Err(anyhow!("the version operator did not take up the request within {}", span(limit)));
        timeout(limit, answer)
            .await
            .unwrap_or_else(late)
            .flatten()
            .inspect_err(|_| cluster.log.emit(Event::UpgradeRefused))?;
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
    if completed {
        // The version operator does not wait for the workers, and operators are restless until those have rebooted.
        let pools = Objects::all("machineconfigpools.machineconfiguration.openshift.io");
        if cluster.known_target(&pools)?.is_some() {
            let is_done =
                |pool: &std::sync::Arc<Value>| pool["spec"]["paused"] == true || Condition::is_true(pool, "Updated");
            timeout(
                pace.deadline(POOLS_WITHIN),
                cluster.wait_for(&pools, |pools| pools.iter().all(is_done).then_some(())),
            )
            .await
            .ok();
        }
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
    let state: Vec<_> = ["Progressing", "Failing"]
        .iter()
        .filter_map(|name| Condition::find(&latest, name))
        .map(|condition| condition.to_string())
        .collect();
    Ok((!completed).then(|| format!("it was not complete after {}: {}", span(limit), state.join(", "))))
}
