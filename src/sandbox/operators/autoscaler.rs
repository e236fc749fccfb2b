//! cluster-autoscaler-operator.

use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::controller::{Reconcile, StandIn};
use super::payload::{AUTOSCALER, Component};
use crate::judge::Condition;
use crate::sandbox::bugs::Bug;
use crate::sandbox::kit::now;

/// The stand-in for cluster-autoscaler.
#[derive(Default)]
pub struct Autoscaler;

impl StandIn for Autoscaler {
    const COMPONENT: &'static Component = &AUTOSCALER;
    const WATCHES: &'static [&'static str] = &["co/machine-api"];

    async fn sync(&mut self, pass: &Reconcile<'_>) -> Result<Option<Duration>> {
        let Some(mut report) = pass.report(true).await? else { return Ok(None) };
        let machine_api = pass.kit.get("co/machine-api").await?.unwrap_or_default();
        let message = format!("at version {}", pass.release);
        let (available, degraded) =
            if Condition::is_true(&machine_api, "Available") && !Condition::is_true(&machine_api, "Degraded") {
                (("Available", "True", "AsExpected", message.as_str()), ("Degraded", "False", "", ""))
            } else {
                (("Available", "True", "", ""), ("Degraded", "True", "MissingDependency", "machine-api not ready"))
            };
        let is_wrong = pass.kit.has(Bug::WrongOperatorVersion);
        // In a z-stream upgrade it never reports Progressing, yet moves that condition's time.
        let is_upgraded = report.is_behind() && !is_wrong;
        let reset_time = |condition: &mut Value| {
            if is_upgraded && condition["type"] == "Progressing" {
                condition["lastTransitionTime"] = now().into();
            }
        };
        report.version = Some(if is_wrong { "0.0.1-snapshot".into() } else { pass.release.to_string() });
        report
            .write_adjusted(
                &[available, ("Progressing", "False", "", ""), degraded, ("Upgradeable", "True", "", "")],
                reset_time,
            )
            .await
            .map(|()| None)
    }
}
