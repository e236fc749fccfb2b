//! What an installer would have put into the cluster.

use anyhow::{Context, Result};
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::kit::Kit;
use super::operators;
use crate::access::files::read_text;
use crate::api::Call;
use crate::object::{name, text_at};
use crate::parse::{Node, yaml};

const TYPES: &str = include_str!("../../fixtures/sandbox/types.yaml");
const SETTINGS: &str = include_str!("../../fixtures/sandbox/settings.yaml");

/// The schema for the short form that types.yaml has. A defect may write a null anywhere.
fn schema(fields: &Value) -> Value {
    match fields {
        Value::Object(fields) => {
            let properties: Value = fields.iter().map(|(name, field)| (name, schema(field))).collect();
            json!({"type": "object", "nullable": true, "properties": properties})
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

/// Installs the CRDs, and waits until they are served.
pub async fn types(kit: &Kit) -> Result<()> {
    let mut definitions: Vec<_> =
        yaml::document("types.yaml", TYPES)?.items().iter().map(|entry| definition(&entry.to_json())).collect();
    let given = kit
        .options
        .crds
        .iter()
        .map(std::fs::read_dir)
        .collect::<Result<Vec<_>, _>>()
        .context("cannot read the folder of CRDs")?;
    for path in given
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "yaml"))
    {
        for real in yaml::documents(&path.display().to_string(), &read_text(&path)?)?.iter().map(Node::to_json) {
            definitions.retain(|built_in| name(built_in) != name(&real));
            definitions.push(real);
        }
    }
    try_join_all(definitions.iter().map(|definition| kit.create(definition))).await?;
    for definition in &definitions {
        let path = format!(
            "/apis/{}/{}/{}",
            text_at(definition, "/spec/group"),
            text_at(definition, "/spec/versions/0/name"),
            text_at(definition, "/spec/names/plural")
        );
        while kit.cluster.api.once(Call::get(&path)).await.is_err() {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    }
    Ok(())
}

/// Creates the namespaces, the site's settings and its hosts.
pub async fn objects(kit: &Kit) -> Result<()> {
    let namespace = |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    try_join_all(operators::NAMESPACES.map(namespace).iter().map(|namespace| kit.create(namespace))).await?;
    let infrastructure = kit.create(&json!({"apiVersion": "config.openshift.io/v1", "kind": "Infrastructure", "metadata": {"name": "cluster"}, "spec": {}})).await?;
    let platform = &kit.options.platform;
    let status = json!({"platform": platform, "platformStatus": {"type": platform}, "controlPlaneTopology": "HighlyAvailable", "infrastructureTopology": "HighlyAvailable"});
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
        try_join_all(kit.read("nodes").await?.iter().map(|node| host(kit, name(node)))).await?;
    }
    Ok(())
}

async fn host(kit: &Kit, name: &str) -> Result<()> {
    let manifest = json!({
        "apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": {"name": name, "namespace": "openshift-machine-api"},
        "spec": {"online": true, "bmc": {"address": "ipmi://bmc.example.invalid", "credentialsName": format!("{name}-bmc-secret")}},
    });
    let status = json!({"provisioning": {"state": "provisioned", "ID": ""}, "poweredOn": true, "operationalStatus": "OK", "errorCount": 0, "errorMessage": ""});
    kit.set_status(&kit.create(&manifest).await?, status).await.map(drop)
}
