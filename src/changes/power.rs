//! Commands, reboots and power for hosts.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::hosts::{address_of, check_control_plane};
use super::ledger::Changes;
use crate::access::{Bmc, PowerState, Unfinished};
use crate::api::{ObjectId, Target};
use crate::journal::{HostUp, Patience, Undo};
use crate::judge::Condition;
use crate::model::Objects;
use crate::model::Via;
use crate::object::{is_control_plane, name, text_at};
use crate::text::span;

const HOLD_OFF: &str = "reboot.metal3.io/operator-e2e";
const POWER_CHANGES_WITHIN: Duration = Duration::from_secs(10 * 60);

fn boot_id(node: &Value) -> &str {
    text_at(node, "/status/nodeInfo/bootID")
}

impl Changes {
    pub(super) async fn check_may_go_down(&self, node: &Value, stays_off: bool) -> Result<()> {
        let cluster = self.cluster();
        let down: Vec<_> =
            self.pending
                .iter()
                .filter_map(|pending| {
                    if let Undo::HostUp(HostUp { node, .. }) = &pending.undo { Some(node.as_str()) } else { None }
                })
                .collect();
        let nodes = cluster.read(&Objects::all("nodes")).await?;
        let etcd = cluster.read(&Objects::operator("etcd")).await?;
        check_control_plane(node, &nodes, etcd.first(), &down, stays_off)
    }

    /// Reboots the nodes one at a time. Returns which did not come back within `limit`, if one did not.
    pub async fn reboot(&mut self, nodes: &Target, via: Via, limit: Duration) -> Result<Option<String>> {
        for listed in self.subjects(nodes).await? {
            let cluster = self.cluster();
            let objects = Objects::named("nodes", name(&listed));
            let node = cluster.read(&objects).await?.pop().context("the node is gone")?;
            self.check_may_go_down(&node, false).await?;
            // The watch is opened now, because a single-node cluster takes its API down with it.
            let mut feed = cluster.watch_pool.feed();
            feed.include(nodes).await?;
            self.streak = None;
            let earlier = self.pending.len();
            match via {
                Via::Ssh => self.shut_down(&node, None, "reboot").await?,
                Via::Bmc => {
                    let bmc = self.prepare_bmc(&node).await?;
                    self.cut_power(&node, &bmc).await?;
                    bmc.switch(cluster.access.host()?, PowerState::On, POWER_CHANGES_WITHIN).await?;
                }
                Via::Annotation => drop(self.annotate_host(&node, "reboot.metal3.io").await?),
            }
            let is_back = |now: &Value| boot_id(now) != boot_id(&node) && Condition::is_true(now, "Ready");
            let back = cluster.wait_for(&objects, |now| now.first().filter(|now| is_back(now)).map(drop));
            if tokio::time::timeout(limit, back).await.ok().transpose()?.is_none() {
                return Ok(Some(format!(
                    "{} had no new boot ID, or was not Ready, after {}",
                    name(&node),
                    span(limit)
                )));
            }
            self.undo_from(
                earlier,
                &Patience { total: limit, in_order: limit, operands: None, hurry: Default::default() },
            )
            .await;
        }
        Ok(None)
    }

    /// Switches the nodes' hosts off.
    pub async fn power_off(&mut self, nodes: &Target, via: Via, limit: Duration) -> Result<()> {
        let cluster = self.cluster();
        let subjects = self.subjects(nodes).await?;
        ensure!(
            subjects.iter().filter(|node| is_control_plane(node)).count() <= 1,
            "only one control-plane node may be down at a time"
        );
        for node in &subjects {
            self.check_may_go_down(node, true).await?;
        }
        for node in &subjects {
            match via {
                Via::Bmc => {
                    let bmc = self.prepare_bmc(node).await?;
                    self.cut_power(node, &bmc).await?;
                }
                Via::Ssh => {
                    let bmc = self.prepare_bmc(node).await?;
                    self.shut_down(node, Some(bmc.clone()), "poweroff").await?;
                    bmc.await_power(cluster.access.host()?, PowerState::Off, limit).await?;
                }
                Via::Annotation => {
                    let host = self.annotate_host(node, HOLD_OFF).await?;
                    let objects = Objects {
                        scope: crate::model::Scope::Namespace(host.namespace.unwrap_or_default()),
                        ..Objects::named(&host.resource.name(), &host.name)
                    };
                    let off = cluster.wait_for(&objects, |hosts| {
                        hosts.first().filter(|host| host["status"]["poweredOn"] == false).map(drop)
                    });
                    tokio::time::timeout(limit, off)
                        .await
                        .with_context(|| format!("{objects} was not switched off within {}", span(limit)))??;
                }
            }
        }
        Ok(())
    }

    async fn store_host_up(&mut self, node: &Value, bmc: Option<Bmc>) -> Result<()> {
        self.store(Undo::HostUp(HostUp { node: name(node).to_owned(), boot_id: boot_id(node).to_owned(), bmc })).await
    }

    async fn shut_down(&mut self, node: &Value, bmc: Option<Bmc>, verb: &str) -> Result<()> {
        let cluster = self.cluster();
        let address = address_of(node)?;
        let timeout = Duration::from_secs(60);
        let host = cluster.access.host()?;
        host.run(Some(&address), "sudo -n true", timeout)
            .await?
            .success()
            .with_context(|| format!("cannot use sudo on {}", address.name))?;
        self.store_host_up(node, bmc).await?;
        match host.run(Some(&address), &format!("sudo -n systemctl {verb}"), timeout).await {
            // The host may take the connection, or the command, down with it. The boot ID is the proof.
            Err(error) if matches!(error.downcast_ref(), Some(Unfinished::NoStatus | Unfinished::TimedOut(_))) => {
                Ok(())
            }
            Ok(output) if output.status > 128 => Ok(()),
            outcome => outcome?.success().map(drop),
        }
    }

    /// Finds the BMC, checks that it answers, and keeps the operator from enforcing `spec.online` meanwhile.
    async fn prepare_bmc(&mut self, node: &Value) -> Result<Bmc> {
        let cluster = self.cluster();
        let (id, host) = cluster.host_of(node).await?;
        let bmc = cluster.bmc_of(&id, &host).await?;
        ensure!(
            bmc.power(cluster.access.host()?).await? == Some(PowerState::On),
            "the BMC of {id} says that the host is not on"
        );
        self.annotate(&id, "baremetalhost.metal3.io/paused", "operator-e2e").await?;
        Ok(bmc)
    }

    async fn cut_power(&mut self, node: &Value, bmc: &Bmc) -> Result<()> {
        let cluster = self.cluster();
        self.store_host_up(node, Some(bmc.clone())).await?;
        bmc.switch(cluster.access.host()?, PowerState::Off, POWER_CHANGES_WITHIN).await
    }

    async fn annotate_host(&mut self, node: &Value, key: &str) -> Result<ObjectId> {
        let cluster = self.cluster();
        let pods = cluster
            .read(&"pods -n openshift-machine-api -l k8s-app=metal3".parse().map_err(anyhow::Error::msg)?)
            .await?;
        let runs_metal3 = pods.iter().any(|pod| {
            pod["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet" && text_at(pod, "/spec/nodeName") == name(node)
        });
        ensure!(!runs_metal3, "{} runs metal3, so nothing could switch it on again; use `via: bmc`", name(node));
        let (id, host) = cluster.host_of(node).await?;
        let state = text_at(&host, "/status/provisioning/state");
        ensure!(
            ["provisioned", "externally provisioned"].contains(&state),
            "the reboot annotation works only on a provisioned host, and {id} is {state:?}"
        );
        self.store_host_up(node, None).await?;
        self.annotate(&id, key, "").await.map(|()| id)
    }

    async fn annotate(&mut self, id: &ObjectId, key: &str, value: &str) -> Result<()> {
        self.merge(id, json!({"metadata": {"annotations": {key: value}}})).await
    }
}
