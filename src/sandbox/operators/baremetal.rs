//! cluster-baremetal-operator.

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::controller::{Reconcile, StandIn};
use super::payload::{BAREMETAL, Component, MACHINE_API_NAMESPACE};
use super::report::{Line, Report};
use crate::object::{is_terminating, items_at, name};
use crate::sandbox::bugs::Bug;
use crate::sandbox::kit::{is_rolled_out, owner_reference};
use crate::text::random_token;

const FINALIZER: &str = "provisioning.metal3.io";
/// How long its momentary states last in the recordings.
const BLIP: Duration = Duration::from_millis(14);
const DELETED: &str = "all Metal3 resources deleted";

/// The stand-in for baremetal.
#[derive(Default)]
pub struct Baremetal {
    annotations: Option<Value>,
}

/// Each write starts from the defaults, so no earlier reason survives it.
async fn set(report: &mut Report<'_>, lines: &[Line<'_>]) -> Result<()> {
    let defaults = [
        ("Progressing", "False"),
        ("Degraded", "False"),
        ("Available", "False"),
        ("Upgradeable", "True"),
        ("Disabled", "False"),
    ];
    let all = defaults
        .map(|(name, status)| lines.iter().find(|line| line.0 == name).copied().unwrap_or((name, status, "", "")));
    report.adopt_release();
    report.write(&all).await
}

async fn at_rest(report: &mut Report<'_>, reason: &str, message: &str) -> Result<()> {
    set(report, &[("Available", "True", reason, message), ("Progressing", "False", reason, "")]).await
}

async fn syncing(report: &mut Report<'_>) -> Result<()> {
    set(
        report,
        &[
            ("Available", "True", "SyncingResources", ""),
            ("Progressing", "True", "SyncingResources", "Applying metal3 resources"),
        ],
    )
    .await
}

impl StandIn for Baremetal {
    const COMPONENT: &'static Component = &BAREMETAL;
    const WATCHES: &'static [&'static str] = &[
        "provisioning",
        "deployments -n openshift-machine-api",
        "daemonsets -n openshift-machine-api",
        "secrets -n openshift-machine-api",
        "services -n openshift-machine-api",
    ];

    async fn sync(&mut self, pass: &Reconcile<'_>) -> Result<Option<Duration>> {
        let kit = pass.kit;
        let release = pass.release;
        let provisioning = kit.get("provisioning/provisioning-configuration").await?;
        // From 4.10 it does not touch a missing or empty ClusterOperator while there is no CR, but for four releases.
        let tends_it_always = !release.at_least(4, 10) || (release.at_least(4, 14) && !release.at_least(4, 18));
        let tends_operator = provisioning.is_some() || pass.is_starting || tends_it_always;
        let Some(mut report) = pass.report(tends_operator).await?.filter(|_| tends_operator) else { return Ok(None) };
        if report.is_blank() {
            set(&mut report, &[]).await?;
        }
        if report.is_behind() && release.at_least(4, 23) && !kit.has(Bug::SilentUpgrade) {
            report.adopt_release();
            report.write(&[("Progressing", "True", "SyncingResources", "Operator upgraded")]).await?;
            tokio::time::sleep(BLIP).await;
        }
        if kit.options.platform == "Nutanix" && !kit.has(Bug::NeverDisabled) {
            let disabled = ("Disabled", "True", "UnsupportedPlatform", "Nothing to do on this Platform");
            return set(&mut report, &[("Available", "True", "AsExpected", "Operational"), disabled])
                .await
                .map(|()| None);
        }
        if pass.is_starting {
            // It says this at each start, whether or not the CR exists.
            match (release.at_least(4, 10), release.at_least(4, 19)) {
                (false, _) => {
                    at_rest(
                        &mut report,
                        "DeployComplete",
                        "Provisioning CR not found on BareMetal Platform; marking operator as available",
                    )
                    .await?
                }
                (true, false) => {
                    at_rest(
                        &mut report,
                        "WaitingForProvisioningCR",
                        "Waiting for Provisioning CR on BareMetal Platform",
                    )
                    .await?
                }
                (true, true) => at_rest(&mut report, "WaitingForProvisioningCR", "Waiting for Provisioning CR").await?,
            }
            kit.pause(2.0).await;
        }
        let is_absent = provisioning.is_none();
        match provisioning.filter(|provisioning| {
            !(release.at_least(4, 16)
                && provisioning["metadata"]["annotations"]["provisioning.metal3.io/paused"].is_string())
        }) {
            Some(provisioning) if is_terminating(&provisioning) => finalize(pass, &mut report, &provisioning).await?,
            Some(provisioning) => self.deploy(pass, &mut report, &provisioning).await?,
            None if is_absent && release.at_least(4, 14) && tends_it_always && kit.options.bug.is_none() => {
                at_rest(&mut report, "WaitingForProvisioningCR", "Waiting for Provisioning CR").await?;
            }
            None => {}
        }
        Ok(None)
    }
}

async fn finalize(pass: &Reconcile<'_>, report: &mut Report<'_>, provisioning: &Value) -> Result<()> {
    let kit = pass.kit;
    let release = pass.release;
    let (ours, others): (Vec<_>, Vec<_>) =
        items_at(provisioning, "/metadata/finalizers").iter().partition(|finalizer| *finalizer == FINALIZER);
    if ours.is_empty() {
        return Ok(());
    }
    // This Deployment is left to the garbage collector.
    try_join_all(
        operands(pass, provisioning)
            .iter()
            .filter(|operand| name(operand) != "metal3-baremetal-operator")
            .map(|operand| kit.delete(operand)),
    )
    .await?;
    if !release.at_least(4, 10) {
        at_rest(report, "DeployComplete", DELETED).await?;
    }
    kit.merge(provisioning, &json!({"metadata": {"finalizers": others}})).await?;
    if release.at_least(4, 10) {
        let progressing = ("Progressing", "True", "ResourceNotFound", "");
        if release.at_least(4, 19) && !kit.has(Bug::DegradedWithoutMetal3) {
            set(report, &[progressing, ("Degraded", "False", "ResourceNotFound", "")]).await?
        } else {
            set(
                report,
                &[progressing, ("Degraded", "True", "ResourceNotFound", DELETED), ("Available", "True", "", "")],
            )
            .await?
        }
        tokio::time::sleep(BLIP).await;
    }
    match kit.options.bug {
        Some(Bug::ProvisioningUnavailable) => set(report, &[]).await,
        Some(Bug::ProvisioningNotFound) => at_rest(report, "ProvisioningCRNotFound", "Provisioning CR not found").await,
        _ if release.at_least(4, 10) => {
            at_rest(report, "WaitingForProvisioningCR", "Waiting for Provisioning CR").await
        }
        _ => Ok(()),
    }
}

impl Baremetal {
    async fn deploy(&mut self, pass: &Reconcile<'_>, report: &mut Report<'_>, provisioning: &Value) -> Result<()> {
        let kit = pass.kit;
        let finalizers = items_at(provisioning, "/metadata/finalizers");
        if !finalizers.contains(&FINALIZER.into()) {
            kit.merge(provisioning, &json!({"metadata": {"finalizers": ([finalizers, &[FINALIZER.into()]].concat())}}))
                .await?;
        }
        // In 4.8 the version operator sets no owner, so the ClusterOperator is adopted, and goes with the CR.
        if !pass.release.at_least(4, 9) && items_at(&report.object, "/metadata/ownerReferences").is_empty() {
            report.object = kit
                .merge(&report.object, &json!({"metadata": {"ownerReferences": owner_reference(provisioning)}}))
                .await?;
        }
        let generation = &provisioning["metadata"]["generation"];
        let annotations = &provisioning["metadata"]["annotations"];
        let was_touched = self.annotations.replace(annotations.clone()).is_some_and(|earlier| earlier != *annotations);
        if provisioning["status"]["observedGeneration"] != *generation || (was_touched && kit.has(Bug::IdleProgressing))
        {
            syncing(report).await?;
        }
        let nothing = json!({});
        let wanted = operands(pass, provisioning);
        let present = try_join_all(wanted.iter().map(|operand| kit.ensure(operand, &nothing))).await?;
        kit.set_status(provisioning, json!({"observedGeneration": generation, "readyReplicas": 0})).await?;
        let mut awaited = present
            .iter()
            .filter(|operand| operand["apiVersion"] == "apps/v1" && name(operand) != "metal3-image-customization");
        if awaited.all(is_rolled_out) {
            let has = |daemon_set| present.iter().any(|operand| name(operand) == daemon_set);
            let message = match () {
                () if has("metal3-image-cache") && !pass.release.at_least(4, 18) => {
                    "metal3 pod and image cache are running"
                }
                () if has("metal3-image-cache") => "metal3 pod, image cache are running",
                () if has("ironic-proxy") => "metal3 pod, ironic proxy are running",
                () => "metal3 pod is running",
            };
            at_rest(report, "DeployComplete", message).await?;
        }
        Ok(())
    }
}

fn operands(pass: &Reconcile<'_>, provisioning: &Value) -> Vec<Value> {
    let release = pass.release;
    let spec = &provisioning["spec"];
    let workloads = [
        ("Deployment", "metal3", true),
        ("Deployment", "metal3-image-customization", release.at_least(4, 10)),
        ("Deployment", "metal3-baremetal-operator", release.at_least(4, 14)),
        ("DaemonSet", "metal3-image-cache", spec["provisioningOSDownloadURL"].is_string()),
        ("DaemonSet", "ironic-proxy", release.at_least(4, 12) && spec["provisioningNetwork"] == "Disabled"),
    ];
    let labels = |name| json!({"k8s-app": "metal3", "baremetal.openshift.io/cluster-baremetal-operator": name});
    let workloads = workloads
        .into_iter()
        .filter(|(.., wanted)| *wanted)
        .map(|(kind, name, _)| pass.kit.workload(kind, MACHINE_API_NAMESPACE, name, &labels(name), "1"));
    let metadata = |name| json!({"name": name, "namespace": MACHINE_API_NAMESPACE});
    // Generated anew whenever they are missing, as by the real operator.
    let secret = |name, key: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata(name), "stringData": {key: random_token()}});
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata("metal3-state"), "spec": {"clusterIP": "None"}});
    let mut operands: Vec<_> = workloads
        .chain([secret("metal3-ironic-password", "password"), secret("metal3-ironic-tls", "tls.key"), service])
        .collect();
    for operand in &mut operands {
        operand["metadata"]["ownerReferences"] = owner_reference(provisioning);
    }
    operands
}
