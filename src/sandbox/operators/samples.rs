//! cluster-samples-operator. It writes each condition on its own.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use super::controller::{Reconcile, StandIn};
use super::payload::{Component, SAMPLES};
use super::report::{Line, Report};
use super::sample_content;
use crate::object::{is_terminating, items_at, text_at, uid};
use crate::sandbox::bugs::Bug;
use crate::sandbox::kit::Kit;

const FINALIZER: &str = "samples.operator.openshift.io/finalizer";
/// When the periodic resync noticed a deleted ClusterOperator in the recording.
const RESYNC_SECONDS: f64 = 470.0;
const UNREACHABLE: &str = "TermsBasedRegistryUnreacahable";

/// The stand-in for openshift-samples.
#[derive(Default)]
pub struct Samples {
    /// The UID and managementState of the Config that it last acted on.
    handled: Option<(String, String)>,
    /// The UID and generation of the Config that the samples were last installed for.
    installed: Option<(String, Value)>,
    config_gone_since: Option<Instant>,
    operator_gone_since: Option<Instant>,
    /// The Config that it made Removed for want of a registry.
    offline_config: Option<String>,
    operator_uid: Option<String>,
    operator_recreated: Option<Instant>,
}

/// What is left of `seconds` since `since`, which starts now if it has not yet.
fn countdown(kit: &Kit, since: &mut Option<Instant>, seconds: f64) -> Option<Duration> {
    kit.scaled(seconds).checked_sub(since.get_or_insert_with(Instant::now).elapsed())
}

impl StandIn for Samples {
    const COMPONENT: &'static Component = &SAMPLES;
    const WATCHES: &'static [&'static str] =
        &["configs.samples/cluster", sample_content::STREAMS, sample_content::TEMPLATES];

    async fn sync(&mut self, pass: &Reconcile<'_>) -> Result<Option<Duration>> {
        let kit = pass.kit;
        let resync_in = countdown(kit, &mut self.operator_gone_since, RESYNC_SECONDS);
        let Some(mut report) = pass.report(pass.is_starting || resync_in.is_none()).await? else {
            return Ok(resync_in);
        };
        self.operator_gone_since = None;
        if self
            .operator_uid
            .replace(uid(&report.object).to_owned())
            .is_some_and(|earlier| earlier != uid(&report.object))
            && report.is_blank()
        {
            self.operator_recreated = Some(Instant::now());
        }
        match kit.get("configs.samples/cluster").await? {
            None => return self.create_default(kit).await,
            Some(config) if is_terminating(&config) => self.finalize(&mut report, &config).await?,
            Some(config) => self.manage(&mut report, &config, pass.is_starting).await?,
        }
        self.config_gone_since = None;
        Ok(self.withholds_degraded(kit))
    }
}

impl Samples {
    fn withholds_degraded(&self, kit: &Kit) -> Option<Duration> {
        kit.scaled(600.0).checked_sub(self.operator_recreated.filter(|_| kit.has(Bug::DegradedMissing))?.elapsed())
    }

    async fn write_each(&self, report: &mut Report<'_>, lines: [Line<'_>; 3]) -> Result<()> {
        for line in lines
            .into_iter()
            .filter(|line| line.0 != "Degraded" || self.withholds_degraded(report.kit).is_none())
            .collect::<Vec<_>>()
        {
            if line.0 == "Available" && line.1 == "True" {
                report.adopt_release();
            }
            report.write(&[line]).await?;
        }
        Ok(())
    }

    async fn finalize(&self, report: &mut Report<'_>, config: &Value) -> Result<()> {
        let kit = report.kit;
        let reason = "DeletionInProgress";
        if !kit.has(Bug::SamplesNotProgressing) {
            let lines = [("Available", "True"), ("Progressing", "True"), ("Degraded", "False")];
            self.write_each(report, lines.map(|(name, status)| (name, status, reason, ""))).await?;
        }
        sample_content::remove(kit).await?;
        kit.pause(7.0).await;
        let others: Vec<_> =
            items_at(config, "/metadata/finalizers").iter().filter(|finalizer| *finalizer != FINALIZER).collect();
        kit.merge(config, &json!({"metadata": {"finalizers": others}})).await.map(drop)
    }

    async fn create_default(&mut self, kit: &Kit) -> Result<Option<Duration>> {
        let (seconds, state) = if kit.options.disconnected { (303.0, "Removed") } else { (4.0, "Managed") };
        if let Some(left) = countdown(kit, &mut self.config_gone_since, seconds) {
            return Ok(Some(left));
        }
        let manifest = json!({
            "apiVersion": "samples.operator.openshift.io/v1", "kind": "Config", "metadata": {"name": "cluster", "finalizers": [FINALIZER]},
            "spec": {"architectures": ["x86_64"], "managementState": state},
        });
        let created = kit.create(&manifest).await?;
        self.offline_config = kit.options.disconnected.then(|| uid(&created).to_owned());
        Ok(None)
    }

    async fn manage(&mut self, report: &mut Report<'_>, config: &Value, is_starting: bool) -> Result<()> {
        let kit = report.kit;
        let release = report.release;
        let state = text_at(config, "/spec/managementState");
        let earlier_state = match &self.handled {
            Some((handled, earlier)) if handled == uid(config) => Some(earlier.as_str()),
            _ => (is_starting && !report.is_blank()).then_some(state),
        };
        if state == "Removed" && self.offline_config.as_deref() == Some(uid(config)) {
            self.write_each(
                report,
                [
                    ("Available", "True", UNREACHABLE, ""),
                    ("Progressing", "False", UNREACHABLE, ""),
                    ("Degraded", "False", UNREACHABLE, ""),
                ],
            )
            .await?;
        } else if state == "Removed" || state == "Unmanaged" {
            if state == "Removed" && earlier_state.is_some_and(|earlier| earlier != state) {
                report.write(&[("Progressing", "True", "", &format!("Deleting samples at {release}"))]).await?;
                sample_content::remove(kit).await?;
                kit.pause(4.4).await;
            }
            // Unmanaged is from the source. The reasons came with 4.2.
            let reason = if release.at_least(4, 2) && !kit.has(Bug::SamplesNoReason) {
                format!("Currently{state}")
            } else {
                String::new()
            };
            let message = format!(
                "Samples installation was previously successful at {release} but the samples operator is now {state}"
            );
            self.write_each(
                report,
                [
                    ("Degraded", "False", &reason, &message),
                    ("Available", "True", &reason, &message),
                    ("Progressing", "False", &reason, &message),
                ],
            )
            .await?;
        } else {
            if earlier_state.is_none_or(|earlier| earlier == "Removed") {
                self.write_each(
                    report,
                    [
                        ("Degraded", "False", "", ""),
                        ("Available", "False", "SampleUpsertsPending", ""),
                        ("Progressing", "False", "", ""),
                    ],
                )
                .await?;
                if kit.has(Bug::SamplesNotProgressing) {
                    // The code with that bug does report the reinstall, which a case must not take for the deletion.
                    report.write(&[("Progressing", "True", "", "")]).await?;
                }
                kit.pause(9.0).await;
            }
            let current = Some((uid(config).to_owned(), config["metadata"]["generation"].clone()));
            sample_content::install(kit, config, release, self.installed != current).await?;
            self.installed = current;
            let message = format!("Samples installation successful at {release}");
            self.write_each(
                report,
                [
                    ("Degraded", "False", "", ""),
                    ("Available", "True", "", &message),
                    ("Progressing", "False", "", &message),
                ],
            )
            .await?;
        }
        self.handled = Some((uid(config).to_owned(), state.to_owned()));
        Ok(())
    }
}
