//! What an installer would have put into the cluster.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::kit::Kit;
use super::options::SandboxOptions;
use super::{manifests, operators};
use crate::api::Call;
use crate::judge::Condition;
use crate::object::{is_control_plane, name, text_at};
use crate::parse::{Node, yaml};

const PLATFORM_TYPES: &str = include_str!("../../fixtures/sandbox/platform-types.yaml");
const PLATFORM: &str = include_str!("../../fixtures/sandbox/platform.yaml");
const TYPES: &str = include_str!("../../fixtures/sandbox/types.yaml");
const SETTINGS: &str = include_str!("../../fixtures/sandbox/settings.yaml");

/// The schema for the short form that types.yaml has. A defect may write a null anywhere.
fn schema(fields: &Value) -> Value {
    match fields {
        Value::Object(fields) => {
            let properties: Value = fields.iter().map(|(name, field)| (name, schema(field))).collect();
            json!({"type": "object", "nullable": true, "properties": properties})
        }
        Value::Array(list) if list.len() > 1 => {
            let mut item =
                json!({"type": "object", "required": list[1..], "properties": schema(&list[0])["properties"]});
            for key in list[1..].iter().filter_map(Value::as_str) {
                item["properties"][key] = json!({"type": "string"});
            }
            json!({"type": "array", "items": item, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": list[1..]})
        }
        Value::Array(_) => json!({"type": "array", "nullable": true, "items": schema(&fields[0])}),
        word if word == "text" => json!({"type": "string", "nullable": true}),
        word if word == "number" => json!({"type": "integer", "nullable": true}),
        word if word == "flag" => json!({"type": "boolean", "nullable": true}),
        _ => json!({"x-kubernetes-preserve-unknown-fields": true}),
    }
}

fn definition(entry: &Value) -> Value {
    let version = json!({
        "name": entry["version"], "served": true, "storage": true, "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "properties": schema(&entry["fields"])["properties"]}},
        "additionalPrinterColumns": (entry["kind"] == "ClusterOperator").then(|| ["Available", "Progressing", "Degraded"].map(|name| {
            json!({"name": name, "type": "string", "jsonPath": format!(".status.conditions[?(@.type==\"{name}\")].status")})
        })),
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", text_at(entry, "/plural"), text_at(entry, "/group"))},
        "spec": {
            "group": entry["group"], "scope": if entry["namespaced"] == true { "Namespaced" } else { "Cluster" },
            "names": {"kind": entry["kind"], "plural": entry["plural"], "shortNames": entry["short"]}, "versions": [version],
        },
    })
}

/// The built-in types, and the user's in their place.
fn definitions(options: &SandboxOptions) -> Result<Vec<Value>> {
    let mut entries = yaml::document("types.yaml", TYPES)?.items().to_vec();
    if !options.manifests.is_empty() {
        entries.extend_from_slice(yaml::document("platform-types.yaml", PLATFORM_TYPES)?.items());
    }
    let mut definitions: Vec<_> = entries.iter().map(|entry| definition(&entry.to_json())).collect();
    let given = options.crds.as_deref().map(manifests::read).transpose()?.unwrap_or_default();
    for real in given.iter().chain(&options.manifests).filter(|one| one.is("CustomResourceDefinition")) {
        let place = definitions.iter().position(|earlier| name(earlier) == name(&real.object));
        match place {
            // Kubernetes no longer takes the form in which the first releases wrote their types.
            Some(_) if real.object["apiVersion"] == "apiextensions.k8s.io/v1beta1" => {}
            Some(place) => definitions[place] = real.object.clone(),
            None => definitions.push(real.object.clone()),
        }
    }
    Ok(definitions)
}

/// Installs the CRDs, and waits until they are served.
pub async fn types(kit: &Kit) -> Result<()> {
    let definitions = definitions(&kit.options)?;
    try_join_all(definitions.iter().map(|definition| kit.create(definition))).await?;
    for definition in &definitions {
        let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}", name(definition));
        loop {
            let stored = kit.cluster.api.patiently(Call::get(&path)).await?;
            if Condition::is_true(&stored, "Established") {
                break;
            }
            if let Some(refusal) = Condition::find(&stored, "NamesAccepted").filter(|one| !one.reason.is_empty())
                && !Condition::is_true(&stored, "NamesAccepted")
            {
                bail!("the type {} cannot be served: {}", name(definition), refusal.message);
            }
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    }
    Ok(())
}

async fn namespaces<'a>(kit: &Kit, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let namespace = |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    let manifests: Vec<_> = BTreeSet::from_iter(names).into_iter().map(namespace).collect();
    try_join_all(manifests.iter().map(|manifest| kit.create(manifest))).await.map(drop)
}

/// Creates the cluster-wide settings that real operators read.
pub async fn platform(kit: &Kit) -> Result<()> {
    let release = kit.options.release;
    let text = PLATFORM.replace("NEXT_RELEASE", &operators::next_release(release).to_string());
    let mut objects: Vec<_> = yaml::documents("platform.yaml", &text.replace("RELEASE", &release.to_string()))?
        .iter()
        .map(Node::to_json)
        .collect();
    let used = objects.iter().chain(kit.options.manifests.iter().map(|manifest| &manifest.object));
    let used = used.filter_map(|object| object["metadata"]["namespace"].as_str());
    namespaces(kit, used.chain(operators::COMPONENTS.map(|component| component.namespace))).await?;
    for proxy in objects.iter_mut().filter(|object| object["kind"] == "Proxy" && kit.options.disconnected) {
        proxy["spec"] = json!({});
        proxy["status"] = json!({});
    }
    let create = async |object: &Value| with_status(kit, &kit.create(object).await?, object).await;
    try_join_all(objects.iter().map(create)).await.map(drop)
}

/// Applies the user's manifests.
pub async fn manifests(kit: &Kit) -> Result<()> {
    for manifest in kit.options.manifests.iter().filter(|manifest| manifest.is_applied()) {
        let applied = kit.apply(manifest, kit.options.release).await?;
        // The operators that would write the status of these settings are not here.
        if text_at(&applied, "/apiVersion").starts_with("config.openshift.io/") {
            with_status(kit, &applied, &manifest.for_release(kit.options.release)?).await?;
        }
    }
    Ok(())
}

async fn with_status(kit: &Kit, object: &Value, manifest: &Value) -> Result<()> {
    if !manifest["status"].is_null() {
        kit.set_status(object, manifest["status"].clone()).await?;
    }
    Ok(())
}

/// Creates the namespaces, the site's settings and its hosts.
pub async fn objects(kit: &Kit) -> Result<()> {
    namespaces(kit, operators::NAMESPACES).await?;
    let infrastructure = kit.create(&json!({"apiVersion": "config.openshift.io/v1", "kind": "Infrastructure", "metadata": {"name": "cluster"}, "spec": {}})).await?;
    let platform = &kit.options.platform;
    let status = json!({"apiServerInternalURI": "https://192.0.2.5:6443", "platform": platform, "platformStatus": {"type": platform}, "controlPlaneTopology": "HighlyAvailable", "infrastructureTopology": "HighlyAvailable"});
    kit.set_status(&infrastructure, status).await?;
    let has_metal3 = platform == "BareMetal" && operators::has_baremetal(kit.options.release);
    for manifest in yaml::documents("settings.yaml", SETTINGS)?
        .iter()
        .map(Node::to_json)
        .filter(|manifest| has_metal3 || manifest["kind"] != "Provisioning")
    {
        kit.create(&manifest).await?;
    }
    if has_metal3 {
        try_join_all(kit.read("nodes").await?.iter().zip(0..).map(|(node, number)| host(kit, node, number))).await?;
    }
    Ok(())
}

/// Creates a node's BareMetalHost, and for real operators its Machine.
async fn host(kit: &Kit, node: &Value, number: u8) -> Result<()> {
    let name = name(node);
    if !kit.options.manifests.is_empty() {
        let role = if is_control_plane(node) { "master" } else { "worker" };
        let metadata = json!({
            "name": name, "namespace": "openshift-machine-api",
            "labels": {"machine.openshift.io/cluster-api-machine-role": role},
            "annotations": {"metal3.io/BareMetalHost": format!("openshift-machine-api/{name}")},
        });
        let machine =
            json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": "Machine", "metadata": metadata, "spec": {}});
        kit.set_status(
            &kit.create(&machine).await?,
            json!({"phase": "Running", "nodeRef": {"kind": "Node", "name": name}}),
        )
        .await?;
    }
    let bmc = json!({"address": "ipmi://bmc.example.invalid", "credentialsName": format!("{name}-bmc-secret")});
    let manifest = json!({
        "apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": {"name": name, "namespace": "openshift-machine-api"},
        "spec": {"online": true, "bootMACAddress": format!("00:00:5e:00:53:{number:02x}"), "bmc": bmc},
    });
    let status = json!({"provisioning": {"state": "provisioned", "ID": ""}, "poweredOn": true, "operationalStatus": "OK", "errorCount": 0, "errorMessage": ""});
    kit.set_status(&kit.create(&manifest).await?, status).await.map(drop)
}
