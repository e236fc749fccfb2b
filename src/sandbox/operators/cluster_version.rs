//! cluster-version-operator.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::payload::{Component, components, image_of, next_release};
use super::report::{Line, with_lines};
use crate::api::Call;
use crate::cluster::STAND_INS;
use crate::judge::{Condition, Status};
use crate::model::Version;
use crate::object::{items_at, name, text_at};
use crate::sandbox::bugs::Bug;
use crate::sandbox::kit::{Kit, Triggers, now, owner_reference};

/// When a deleted ClusterOperator came back in the recording.
const RECONCILE_SECONDS: f64 = 125.0;

/// Tells this process's install from the one that a reused kind cluster shows at first.
pub fn install_id() -> &'static str {
    static ID: LazyLock<String> = LazyLock::new(crate::text::random_token);
    &ID
}

struct VersionOperator<'a> {
    kit: &'a Kit,
    object: Value,
    reconciled: Instant,
}

/// Plays the version operator.
pub async fn run(kit: Arc<Kit>) -> Result<()> {
    let mut operator = VersionOperator::install(&kit)
        .await
        .inspect_err(|error| tracing::error!("cannot install the stand-ins: {error:#}"))?;
    let mut triggers = Triggers::new(&kit, &["clusterversion".into(), "co".into()]).await?;
    loop {
        let again = match operator.sync().await {
            Ok(()) => kit.scaled(RECONCILE_SECONDS).saturating_sub(operator.reconciled.elapsed()),
            Err(error) => {
                tracing::debug!("the stand-in version operator will retry: {error:#}");
                Duration::ZERO
            }
        };
        triggers.wait(Some(again.max(Duration::from_millis(50)))).await;
    }
}

impl<'a> VersionOperator<'a> {
    async fn install(kit: &'a Kit) -> Result<Self> {
        let manifest = json!({
            "apiVersion": "config.openshift.io/v1", "kind": "ClusterVersion",
            "metadata": {"name": "version", "annotations": {STAND_INS: "true"}}, "spec": {"clusterID": uuid::Uuid::new_v4().to_string()},
        });
        let object = kit.ensure(&manifest, &json!({"spec": {"desiredUpdate": null}})).await?;
        let mut operator = Self { kit, object, reconciled: Instant::now() };
        let release = kit.options.release;
        let mut status = json!({"availableUpdates": [], "versionHash": install_id(), "history": []});
        if release.at_least(4, 11) {
            let capabilities: Vec<_> =
                [("baremetal", 11), ("openshift-samples", 11), ("MachineAPI", 14), ("ImageRegistry", 14)]
                    .into_iter()
                    .filter(|(_, since)| release.at_least(4, *since))
                    .map(|(name, _)| name)
                    .collect();
            status["capabilities"] = json!({"enabledCapabilities": capabilities, "knownCapabilities": capabilities});
        }
        operator
            .begin(
                status,
                release,
                &image_of(release),
                &[("Available", "False", "", ""), ("RetrievedUpdates", "False", "", "")],
            )
            .await?;
        for component in components(release) {
            operator.precreate(component).await?;
            kit.ensure_workload(&component.manifest(kit, release)).await?;
        }
        Ok(operator)
    }

    fn release(&self) -> Version {
        text_at(&self.object, "/status/desired/version").parse().unwrap_or(self.kit.options.release)
    }

    async fn write(&mut self, mut status: Value, lines: &[Line<'_>]) -> Result<()> {
        let has_condition = |line: &&Line<'_>| line.0 != "ReleaseAccepted" || self.kit.options.release.at_least(4, 10);
        status["conditions"] = with_lines(
            items_at(&status, "/conditions"),
            &lines.iter().filter(has_condition).copied().collect::<Vec<_>>(),
        )
        .into();
        self.object = self.kit.set_status(&self.object, status).await?;
        Ok(())
    }

    /// Accepts a release and starts on it.
    async fn begin(&mut self, mut status: Value, release: Version, image: &str, more: &[Line<'_>]) -> Result<()> {
        let entry = json!({"state": "Partial", "version": release.to_string(), "image": image, "startedTime": now(), "completionTime": null, "verified": image == image_of(release)});
        status["history"] = [&[entry], items_at(&status, "/history")].concat().into();
        status["desired"] = json!({"version": release.to_string(), "image": image});
        status["observedGeneration"] = self.object["metadata"]["generation"].clone();
        let loaded = format!("Payload loaded version=\"{release}\" image=\"{image}\"");
        let working = format!("Working towards {release}");
        let lines = [
            ("ReleaseAccepted", "True", "PayloadLoaded", loaded.as_str()),
            ("Failing", "False", "", ""),
            ("Progressing", "True", "", &working),
        ];
        self.write(status, &[&lines, more].concat()).await
    }

    async fn sync(&mut self) -> Result<()> {
        self.object = self.kit.get("clusterversion/version").await?.context("ClusterVersion is gone")?;
        let operators = self.kit.read("co").await?;
        if text_at(&self.object, "/status/history/0/state") == "Partial" {
            return self.roll_out(&operators).await;
        }
        let requested = text_at(&self.object, "/spec/desiredUpdate/image").to_owned();
        if !requested.is_empty() && requested != text_at(&self.object, "/status/desired/image") {
            return self.consider(&requested).await;
        }
        self.reconcile(&operators).await
    }

    async fn consider(&mut self, image: &str) -> Result<()> {
        let release = next_release(self.release());
        let status = self.object["status"].clone();
        if image != image_of(release) && self.object["spec"]["desiredUpdate"]["force"] != true {
            let message = format!(
                "Retrieving payload failed version=\"\" image=\"{image}\" failure=The update cannot be verified: verification is not possible"
            );
            // There is no recording from before 4.10, which had only Failing to say it with.
            let refusal = if release.at_least(4, 10) {
                ("ReleaseAccepted", "False", "RetrievePayload", message.as_str())
            } else {
                ("Failing", "True", "", message.as_str())
            };
            return self.write(status, &[refusal]).await;
        }
        // Not scaled: lastTransitionTime has whole seconds, and a faster upgrade could share a stamp with what came before.
        tokio::time::sleep(Duration::from_secs(1)).await;
        self.begin(status, release, image, &[]).await
    }

    async fn roll_out(&mut self, operators: &[Value]) -> Result<()> {
        let release = self.release();
        let mut status = self.object["status"].clone();
        let is_install = items_at(&status, "/history").len() == 1;
        let is_done = |component: &Component| {
            let Some(operator) = operators.iter().find(|operator| name(operator) == component.name) else {
                return false;
            };
            let has_version = Status::of(operator)
                .version
                .is_some_and(|version| version == release.to_string() || self.kit.has(Bug::WrongOperatorVersion));
            // The real one ignores Progressing. At install a sandbox waits for it too, so as to start at rest.
            let is_restless =
                is_install && (Condition::is_true(operator, "Progressing") || self.is_about_to_deploy(operator));
            has_version
                && Condition::is_true(operator, "Available")
                && !Condition::is_true(operator, "Degraded")
                && !is_restless
        };
        let waiting: Vec<_> = components(release).filter(|component| !is_done(component)).collect();
        // machine-api is on an earlier run level than the others.
        let started =
            if waiting.first().is_some_and(|first| first.name == "machine-api") { &waiting[..1] } else { &waiting };
        for component in started {
            self.kit.ensure_workload(&component.manifest(self.kit, release)).await?;
        }
        if let Some(first) = waiting.first() {
            return self
                .write(
                    status,
                    &[(
                        "Progressing",
                        "True",
                        "ClusterOperatorUpdating",
                        &format!("Working towards {release}: waiting on {}", first.name),
                    )],
                )
                .await;
        }
        status["history"][0]["state"] = "Completed".into();
        status["history"][0]["completionTime"] = now().into();
        self.reconciled = Instant::now();
        let done = format!("Done applying {release}");
        let current = format!("Cluster version is {release}");
        self.write(status, &[("Available", "True", "", &done), ("Progressing", "False", "", &current), self.failing()])
            .await
    }

    /// Whether this is baremetal, still showing what it says at each start.
    fn is_about_to_deploy(&self, operator: &Value) -> bool {
        name(operator) == "baremetal"
            && self.kit.options.platform == "BareMetal"
            && !Condition::find(operator, "Available").is_some_and(|available| available.message.contains("running"))
    }

    fn failing(&self) -> Line<'static> {
        if self.kit.has(Bug::ClusterVersionFailing) {
            ("Failing", "True", "UpdatePayloadFailed", "Could not update a manifest of the release")
        } else {
            ("Failing", "False", "", "")
        }
    }

    async fn reconcile(&mut self, operators: &[Value]) -> Result<()> {
        let kit = self.kit;
        let release = self.release();
        let mut status = self.object["status"].clone();
        let is_due = self.reconciled.elapsed() >= kit.scaled(RECONCILE_SECONDS);
        if is_due {
            self.reconciled = Instant::now();
            for component in components(release) {
                let is_overridden = items_at(&self.object, "/spec/overrides")
                    .iter()
                    .any(|entry| entry["name"] == component.deployment && entry["unmanaged"] == true);
                if !is_overridden {
                    kit.ensure_workload(&component.manifest(kit, release)).await?;
                }
                if release.at_least(4, 12) && !kit.has(Bug::NoPrecreation) {
                    self.precreate(component).await?;
                }
            }
        }
        let is_available = |component: &&Component| {
            operators
                .iter()
                .any(|operator| name(operator) == component.name && Condition::is_true(operator, "Available"))
        };
        let down = components(release)
            .find(|component| !is_available(component))
            .filter(|_| is_due || Condition::is_true(&self.object, "Failing"));
        let message = down.map(|down| format!("Cluster operator {} is not available", down.name));
        let loaded = format!("Payload loaded version=\"{release}\" image=\"{}\"", text_at(&status, "/desired/image"));
        status["observedGeneration"] = self.object["metadata"]["generation"].clone();
        let failing = message
            .as_deref()
            .map_or(self.failing(), |message| ("Failing", "True", "ClusterOperatorNotAvailable", message));
        self.write(status, &[("ReleaseAccepted", "True", "PayloadLoaded", &loaded), failing]).await
    }

    /// Creates the ClusterOperator with no status, and then gives it relatedObjects only.
    async fn precreate(&self, component: &Component) -> Result<()> {
        let kit = self.kit;
        let release = self.release();
        let mut manifest = component.empty_operator();
        if release.at_least(4, 9) {
            manifest["metadata"]["ownerReferences"] = owner_reference(&self.object);
        }
        let owned = if release.at_least(4, 9) { json!({"metadata": manifest["metadata"]}) } else { json!({}) };
        let operator = kit.ensure(&manifest, &owned).await?;
        if operator["status"].is_null() {
            // With the resourceVersion, so that it cannot overwrite what the operator has written meanwhile.
            let patch = json!({"metadata": {"resourceVersion": operator["metadata"]["resourceVersion"]}, "status": {"relatedObjects": component.related_objects(kit, release)}});
            kit.cluster.api.once(Call::merge(kit.id_of(&operator).await?.patch_path(true), &patch)).await.ok();
        }
        Ok(())
    }
}
