//! cluster-version-operator.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::payload::{COMPONENTS, Component, components, empty_operator, image_of, next_release};
use super::report::{Line, with_lines};
use crate::api::Call;
use crate::cluster::STAND_INS;
use crate::judge::{Condition, Status};
use crate::model::Version;
use crate::object::{items_at, name, text_at};
use crate::sandbox::bugs::Bug;
use crate::sandbox::kit::{Kit, Triggers, now, owner_reference};
use crate::sandbox::manifests::Manifest;

/// When a deleted ClusterOperator came back in the recording.
const RECONCILE_SECONDS: f64 = 125.0;

/// Tells this process's install from the one that a reused kind cluster shows at first.
fn install_id() -> &'static str {
    static ID: LazyLock<String> = LazyLock::new(crate::text::random_token);
    &ID
}

/// Whether `version` shows that this process's install is complete.
pub fn is_installed(version: &Value) -> bool {
    Condition::is_true(version, "Available") && version["status"]["versionHash"] == install_id()
}

struct VersionOperator<'a> {
    kit: &'a Kit,
    object: Value,
    reconciled: Instant,
    /// The release as which the user's manifests were last applied.
    applied: Version,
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
        let mut operator = Self { kit, object, reconciled: Instant::now(), applied: kit.options.release };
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
        operator.precreate_all().await?;
        for component in components(&kit.options) {
            kit.ensure_workload(&component.manifest(kit, release)).await?;
        }
        Ok(operator)
    }

    fn release(&self) -> Version {
        text_at(&self.object, "/status/history/0/version").parse().unwrap_or(self.kit.options.release)
    }

    /// The user's manifests that are part of the release.
    fn payload(&self) -> impl Iterator<Item = &'a Manifest> + use<'a> {
        self.kit.options.manifests.iter().filter(|manifest| manifest.is_of_the_release)
    }

    /// The ClusterOperators of the release, each with the relatedObjects that it is created with.
    fn operators(&self) -> Vec<(&'a str, Value)> {
        let options = &self.kit.options;
        let installed = self.payload().filter(|manifest| manifest.is("ClusterOperator"));
        let installed: Vec<_> =
            installed.map(|one| (name(&one.object), one.object["status"]["relatedObjects"].clone())).collect();
        // One that has been replaced owes its ClusterOperator, whether or not that is among its manifests.
        let is_expected = |one: &&Component| {
            let is_there = components(options).any(|played| played.name == one.name)
                || options.manifests.iter().any(|manifest| one.is_replaced_by(manifest));
            is_there && installed.iter().all(|(name, _)| *name != one.name)
        };
        let known = COMPONENTS.into_iter().filter(is_expected);
        known.map(|one| (one.name, one.related_objects(self.kit, self.release()))).chain(installed.clone()).collect()
    }

    fn is_overridden(&self, kind: &str, name: &str) -> bool {
        let overrides = items_at(&self.object, "/spec/overrides");
        overrides.iter().any(|entry| entry["kind"] == kind && entry["name"] == name && entry["unmanaged"] == true)
    }

    async fn apply_payload(&mut self) -> Result<()> {
        for manifest in self.payload().filter(|manifest| manifest.is_applied()) {
            if !self.is_overridden(text_at(&manifest.object, "/kind"), name(&manifest.object)) {
                self.kit.apply(manifest, self.release()).await?;
            }
        }
        self.applied = self.release();
        Ok(())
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
        if !requested.is_empty() && requested != text_at(&self.object, "/status/history/0/image") {
            return self.consider(&requested).await;
        }
        self.reconcile(&operators).await
    }

    async fn consider(&mut self, image: &str) -> Result<()> {
        let release = next_release(self.release());
        let mut status = self.object["status"].clone();
        if image != image_of(release) && self.object["spec"]["desiredUpdate"]["force"] != true {
            let message = format!(
                "Retrieving payload failed version=\"\" image=\"{image}\" failure=The update cannot be verified: verification is not possible"
            );
            if release.at_least(4, 10) {
                return self.write(status, &[("ReleaseAccepted", "False", "RetrievePayload", &message)]).await;
            }
            // From the source: up to 4.9 a release is `desired` before it has been verified.
            status["desired"] = json!({"version": "", "image": image});
            let lines =
                ["Failing", "Progressing"].map(|name| (name, "True", "ImageVerificationFailed", message.as_str()));
            return self.write(status, &lines).await;
        }
        // Not scaled: lastTransitionTime has whole seconds, and a faster upgrade could share a stamp with what came before.
        tokio::time::sleep(Duration::from_secs(1)).await;
        self.begin(status, release, image, &[]).await
    }

    async fn roll_out(&mut self, operators: &[Value]) -> Result<()> {
        let release = self.release();
        let mut status = self.object["status"].clone();
        let is_install = items_at(&status, "/history").len() == 1;
        let is_done = |wanted: &str| {
            let Some(operator) = operators.iter().find(|operator| name(operator) == wanted) else {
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
        let waiting: Vec<_> =
            self.operators().into_iter().map(|(name, _)| name).filter(|name| !is_done(name)).collect();
        // machine-api is on an earlier run level than the others.
        let is_first_level = waiting.first() == Some(&"machine-api");
        let started = if is_first_level { &waiting[..1] } else { &waiting };
        for component in components(&self.kit.options).filter(|component| started.contains(&component.name)) {
            self.kit.ensure_workload(&component.manifest(self.kit, release)).await?;
        }
        let plays_the_first = components(&self.kit.options).any(|component| component.name == "machine-api");
        if self.applied != release && !(is_first_level && plays_the_first) {
            self.apply_payload().await?;
        }
        if let Some(first) = waiting.first() {
            let percent = 100 - 100 * waiting.len() / (self.operators().len() + 1);
            return self
                .write(
                    status,
                    &[(
                        "Progressing",
                        "True",
                        "ClusterOperatorUpdating",
                        &format!("Working towards {release}: {percent}% complete, waiting on {first}"),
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
            for component in components(&kit.options) {
                if !self.is_overridden("Deployment", component.deployment) {
                    kit.ensure_workload(&component.manifest(kit, release)).await?;
                }
            }
            if release.at_least(4, 12) && !kit.has(Bug::NoPrecreation) {
                self.precreate_all().await?;
            }
            self.apply_payload().await?;
        }
        let is_available = |wanted: &str| {
            operators.iter().any(|operator| name(operator) == wanted && Condition::is_true(operator, "Available"))
        };
        let down = self.operators().into_iter().find(|(name, _)| !is_available(name));
        let down = down.filter(|_| is_due || Condition::is_true(&self.object, "Failing"));
        let message = down.map(|(name, _)| format!("Cluster operator {name} is not available"));
        status["desired"] = json!({"version": release.to_string(), "image": status["history"][0]["image"]});
        let current = format!("Cluster version is {release}");
        let loaded = format!("Payload loaded version=\"{release}\" image=\"{}\"", text_at(&status, "/desired/image"));
        status["observedGeneration"] = self.object["metadata"]["generation"].clone();
        let failing = message
            .as_deref()
            .map_or(self.failing(), |message| ("Failing", "True", "ClusterOperatorNotAvailable", message));
        self.write(
            status,
            &[("ReleaseAccepted", "True", "PayloadLoaded", &loaded), ("Progressing", "False", "", &current), failing],
        )
        .await
    }

    async fn precreate_all(&self) -> Result<()> {
        for (name, related) in self.operators() {
            self.precreate(name, related).await?;
        }
        Ok(())
    }

    /// Creates the ClusterOperator with no status, and then gives it relatedObjects only.
    async fn precreate(&self, name: &str, related: Value) -> Result<()> {
        let kit = self.kit;
        let release = self.release();
        let mut manifest = empty_operator(name);
        if release.at_least(4, 9) {
            manifest["metadata"]["ownerReferences"] = owner_reference(&self.object);
        }
        let owned = if release.at_least(4, 9) { json!({"metadata": manifest["metadata"]}) } else { json!({}) };
        let operator = kit.ensure(&manifest, &owned).await?;
        if operator["status"].is_null() {
            // With the resourceVersion, so that it cannot overwrite what the operator has written meanwhile.
            let patch = json!({"metadata": {"resourceVersion": operator["metadata"]["resourceVersion"]}, "status": {"relatedObjects": related}});
            kit.cluster.api.once(Call::merge(kit.id_of(&operator).await?.patch_path(true), &patch)).await.ok();
        }
        Ok(())
    }
}
