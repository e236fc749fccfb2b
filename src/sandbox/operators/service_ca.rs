//! service-ca-operator's status, which other operators wait for. There is no recording of it, and it says only that all is well.

use std::time::Duration;

use anyhow::Result;

use super::controller::{Reconcile, StandIn};
use super::payload::{Component, SERVICE_CA};

/// The stand-in for service-ca.
#[derive(Default)]
pub struct ServiceCa;

impl StandIn for ServiceCa {
    const COMPONENT: &'static Component = &SERVICE_CA;
    const WATCHES: &'static [&'static str] = &[];

    async fn sync(&mut self, pass: &Reconcile<'_>) -> Result<Option<Duration>> {
        let Some(mut report) = pass.report(true).await? else { return Ok(None) };
        let lines = [("Available", "True"), ("Progressing", "False"), ("Degraded", "False"), ("Upgradeable", "True")];
        report.adopt_release();
        report.write(&lines.map(|(name, status)| (name, status, "AsExpected", ""))).await?;
        Ok(None)
    }
}
