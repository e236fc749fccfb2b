//! cluster-openshift-controller-manager-operator.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::controller::{Reconcile, StandIn};
use super::payload::{CONTROLLER_MANAGER, Component, NAMESPACES};
use super::report::Report;
use crate::judge::Condition;
use crate::sandbox::bugs::Bug;
use crate::sandbox::kit::is_rolled_out;

/// Its sync loop is rate-limited, so its status lags what happens.
const LAG_SECONDS: f64 = 5.0;

/// The stand-in for openshift-controller-manager.
#[derive(Default)]
pub struct ControllerManager;

impl StandIn for ControllerManager {
    const COMPONENT: &'static Component = &CONTROLLER_MANAGER;
    const WATCHES: &'static [&'static str] = &[
        "openshiftcontrollermanager/cluster",
        "deployments -n openshift-controller-manager",
        "daemonsets -n openshift-controller-manager",
        "deployments -n openshift-route-controller-manager",
    ];

    async fn sync(&mut self, pass: &Reconcile<'_>) -> Result<Option<Duration>> {
        let kit = pass.kit;
        let (Some(config), Some(mut report)) =
            (kit.get("openshiftcontrollermanager/cluster").await?, pass.report(true).await?)
        else {
            return Ok(None);
        };
        let is_unmanaged = config["spec"]["managementState"] == "Unmanaged";
        if is_unmanaged && kit.has(Bug::UnmanagedAvailable) {
            return Ok(None);
        }
        // From 4.2 it ignores Unmanaged.
        if is_unmanaged && !pass.release.at_least(4, 2) {
            report.version = None;
            return report
                .write(
                    &["Available", "Progressing", "Degraded", "Upgradeable"]
                        .map(|name| (name, "Unknown", "Unmanaged", "")),
                )
                .await
                .map(|()| None);
        }
        if Condition::find(&report.object, "Available").is_some_and(|available| available.reason == "Unmanaged") {
            // It first reports its status from before, although the pods may be gone.
            publish(&mut report, None, None).await?;
        }
        let mut rolling = Vec::new();
        let mut is_down = false;
        for (index, manifest) in operands(pass, &config).iter().enumerate() {
            if kit.cluster.api.get(&kit.id_of(manifest).await?.path()).await?.is_none() {
                kit.pause(LAG_SECONDS).await;
            }
            let workload = kit.ensure_workload(manifest).await?;
            rolling.push(!is_rolled_out(&workload));
            is_down |= index == 0
                && ["availableReplicas", "numberAvailable"]
                    .iter()
                    .all(|count| workload["status"][count].as_u64().unwrap_or(0) == 0);
        }
        let reason = match rolling.as_slice() {
            all if !all.contains(&true) => return publish(&mut report, None, None).await.map(|()| None),
            // Between two rate-limited passes the real operator sees no intermediate state.
            _ if Condition::is_true(&report.object, "Progressing") && !is_down => return Ok(None),
            _ if !pass.release.at_least(4, 2) => "ProgressingDesiredStateNotYetAchieved",
            [true, true] => "RouteControllerManager_DesiredStateNotYetAchieved::_DesiredStateNotYetAchieved",
            [false, true] => "RouteControllerManager_DesiredStateNotYetAchieved",
            _ => "_DesiredStateNotYetAchieved",
        };
        let outage = is_down.then_some(if pass.release.at_least(4, 2) {
            "_NoPodsAvailable"
        } else {
            "AvailableNoPodsAvailable"
        });
        publish(&mut report, Some(reason), outage).await.map(|()| None)
    }
}

async fn publish(report: &mut Report<'_>, progress: Option<&str>, outage: Option<&str>) -> Result<()> {
    let is_modern = report.release.at_least(4, 2);
    let well = if is_modern { "All is well" } else { "" };
    let no_pods = if report.release.at_least(4, 12) {
        "Available: no openshift controller manager deployment pods available on any node."
    } else {
        "Available: no daemon pods available on any node."
    };
    let mut lines = vec![
        ("Degraded", "False", "AsExpected", well),
        progress.map_or(("Progressing", "False", "AsExpected", well), |reason| {
            ("Progressing", "True", reason, "Progressing: the pods are not all updated and available")
        }),
        outage.map_or(("Available", "True", "AsExpected", well), |reason| ("Available", "False", reason, no_pods)),
        if is_modern { ("Upgradeable", "True", "AsExpected", well) } else { ("Upgradeable", "Unknown", "NoData", "") },
    ];
    lines.extend(report.release.at_least(4, 12).then_some(("EvaluationConditionsDetected", "Unknown", "NoData", "")));
    // In an upgrade it reports the new version while still Progressing.
    if outage.is_none() {
        report.adopt_release();
    }
    report.write(&lines).await
}

fn operands(pass: &Reconcile<'_>, config: &Value) -> Vec<Value> {
    // From 4.2 any edit of the spec rolls the pods.
    let generation =
        if pass.release.at_least(4, 2) { config["metadata"]["generation"].to_string() } else { String::new() };
    let revision = format!("{}-{generation}", pass.release);
    let workload = |kind, namespace, name| pass.kit.workload(kind, namespace, name, &json!({"app": name}), &revision);
    if pass.release.at_least(4, 12) {
        vec![
            workload("Deployment", NAMESPACES[1], "controller-manager"),
            workload("Deployment", NAMESPACES[2], "route-controller-manager"),
        ]
    } else {
        vec![workload("DaemonSet", NAMESPACES[1], "controller-manager")]
    }
}
