//! What OpenShift's service-ca does: it signs certificates for Services, and hands its bundle to whatever asks for it.
//!
//! The network operator's bundle of trusted authorities is handed out here too.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::kit::{Kit, Triggers, owner_reference};
use crate::api::Call;
use crate::object::revert::is_applied;
use crate::object::{is_terminating, items_at, name, text_at, uid};

const WATCHED: [&str; 6] = [
    "services -A",
    "configmaps -A",
    "validatingwebhookconfigurations",
    "mutatingwebhookconfigurations",
    "customresourcedefinitions",
    "apiservices",
];
const WANTS_TRUSTED: &str = "config.openshift.io/inject-trusted-cabundle";
/// Secrets are not watched, so that the sandbox's memory does not grow with them.
const RECHECK: Duration = Duration::from_secs(2);

/// The value of one of service-ca's annotations, in its new or its old spelling.
fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    let annotations = &object["metadata"]["annotations"];
    ["beta", "alpha"].iter().find_map(|stage| annotations[format!("service.{stage}.openshift.io/{key}")].as_str())
}

/// Signs and injects for as long as the sandbox runs.
pub async fn run(kit: Arc<Kit>) -> Result<()> {
    let mut triggers = Triggers::new(&kit, &WATCHED.map(String::from)).await?;
    loop {
        let mut again = None;
        for object in (0..WATCHED.len()).flat_map(|index| triggers.present(index)).filter(|one| !is_terminating(one)) {
            let outcome = match annotation(&object, "serving-cert-secret-name") {
                Some(secret) if object["kind"] == "Service" => sign(&kit, &object, secret).await,
                _ if annotation(&object, "inject-cabundle") == Some("true") => inject(&kit, &object).await,
                _ if object["metadata"]["labels"][WANTS_TRUSTED] == "true" && object["kind"] == "ConfigMap" => {
                    write(&kit, &object, &json!({"data": {"ca-bundle.crt": kit.service_ca.certificate}})).await
                }
                _ => continue,
            };
            again = Some(RECHECK);
            if let Err(error) = outcome {
                tracing::debug!("service-ca will retry {}: {error:#}", name(&object));
            }
        }
        triggers.wait(again).await;
    }
}

async fn sign(kit: &Kit, service: &Value, secret: &str) -> Result<()> {
    let namespace = text_at(service, "/metadata/namespace");
    let existing = kit.get(&format!("secret/{secret} -n {namespace}")).await?;
    if existing.is_some() {
        return Ok(());
    }
    let host = format!("{}.{namespace}.svc", name(service));
    let identity = kit.service_ca.issue(&[&host, &format!("{host}.cluster.local")])?;
    let annotations = json!({
        "service.beta.openshift.io/originating-service-name": name(service),
        "service.beta.openshift.io/originating-service-uid": uid(service),
    });
    let manifest = json!({
        "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls",
        "metadata": {"name": secret, "namespace": namespace, "annotations": annotations, "ownerReferences": owner_reference(service)},
        "stringData": {"tls.crt": identity.certificate + &kit.service_ca.certificate, "tls.key": identity.key},
    });
    kit.create(&manifest).await.map(drop)
}

async fn inject(kit: &Kit, object: &Value) -> Result<()> {
    let certificate = &kit.service_ca.certificate;
    let bundle = BASE64_STANDARD.encode(certificate);
    let patch = match text_at(object, "/kind") {
        "Service" => return Ok(()),
        "ConfigMap" => json!({"data": {"service-ca.crt": certificate}}),
        "APIService" => json!({"spec": {"caBundle": bundle}}),
        "CustomResourceDefinition" if object["spec"]["conversion"]["strategy"] != "Webhook" => return Ok(()),
        "CustomResourceDefinition" => {
            json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": bundle}}}}})
        }
        _ => {
            let mut webhooks = items_at(object, "/webhooks").to_vec();
            for webhook in &mut webhooks {
                webhook["clientConfig"]["caBundle"] = bundle.clone().into();
            }
            json!({"webhooks": (!webhooks.is_empty()).then_some(webhooks)})
        }
    };
    write(kit, object, &patch).await
}

async fn write(kit: &Kit, object: &Value, patch: &Value) -> Result<()> {
    if !is_applied(patch, object) {
        kit.cluster.api.once(Call::merge_unchanged(kit.id_of(object).await?.path(), object, patch)).await?;
    }
    Ok(())
}
