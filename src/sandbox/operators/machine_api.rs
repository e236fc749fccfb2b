//! machine-api-operator.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::controller::{Reconcile, StandIn};
use super::payload::{Component, MACHINE_API};
use crate::judge::Condition;
use crate::sandbox::bugs::Bug;
use crate::sandbox::kit::is_rolled_out;

/// The stand-in for machine-api.
#[derive(Default)]
pub struct MachineApi;

impl StandIn for MachineApi {
    const COMPONENT: &'static Component = &MACHINE_API;
    const WATCHES: &'static [&'static str] = &["deployment/machine-api-controllers -n openshift-machine-api"];

    async fn sync(&mut self, pass: &Reconcile<'_>) -> Result<Option<Duration>> {
        let kit = pass.kit;
        let release = pass.release;
        let Some(mut report) = pass.report(true).await? else { return Ok(None) };
        if report.is_blank() {
            let initializing = |name, status| (name, status, "Initializing", "Operator is initializing");
            report
                .write(&[
                    initializing("Progressing", "True"),
                    ("Degraded", "False", "AsExpected", ""),
                    initializing("Available", "False"),
                ])
                .await?;
        }
        let stale_time = Condition::find(&report.object, "Progressing")
            .and_then(|progressing| progressing.since)
            .filter(|_| kit.has(Bug::StaleTransitionTime));
        let keep_time = |condition: &mut Value| {
            if let Some(time) = stale_time.as_deref().filter(|_| condition["type"] == "Progressing") {
                condition["lastTransitionTime"] = time.into();
            }
        };
        if report.version.is_none() || report.is_behind() {
            let message = format!("Progressing towards operator: {release}");
            report
                .write_adjusted(
                    &[("Progressing", "True", "SyncingResources", &message), ("Upgradeable", "True", "", "")],
                    keep_time,
                )
                .await?;
        }
        let manifest = kit.workload(
            "Deployment",
            MACHINE_API.namespace,
            "machine-api-controllers",
            &json!({"k8s-app": "controller"}),
            &release.to_string(),
        );
        if is_rolled_out(&kit.ensure_workload(&manifest).await?) {
            let message = format!("Cluster Machine API Operator is available at operator: {release}");
            let lines = [
                ("Progressing", "False", "AsExpected", ""),
                ("Degraded", "False", "AsExpected", ""),
                ("Available", "True", "AsExpected", &message),
            ];
            report.adopt_release();
            report.write_adjusted(&lines, keep_time).await?;
        }
        Ok(None)
    }
}
