//! A stand-in's Lease. The names and releases are from the operators' source.

use anyhow::Result;
use serde_json::json;

use super::payload::Component;
use crate::model::Version;
use crate::sandbox::kit::Kit;

/// The real machine-api operator took 146 to 180 s to get its Lease after a restart.
const MACHINE_API_WAITS_SECONDS: f64 = 146.0;

fn lease_of(component: &Component, release: Version) -> Option<&'static str> {
    let (name, since) = match component.name {
        "baremetal" => ("cluster-baremetal-operator", 15),
        "machine-api" => ("machine-api-operator", 11),
        "cluster-autoscaler" => ("cluster-autoscaler-operator-leader", 11),
        "openshift-controller-manager" => ("openshift-controller-manager-operator-lock", 11),
        _ => return None,
    };
    release.at_least(4, since).then_some(name)
}

/// Returns once `pod` leads.
pub async fn lead(kit: &Kit, component: &Component, release: Version, pod: &str) -> Result<()> {
    let Some(name) = lease_of(component, release) else { return Ok(()) };
    let metadata = json!({"name": name, "namespace": component.namespace});
    let spec = json!({"holderIdentity": pod, "leaseTransitions": 0});
    let lease = kit
        .create(&json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}))
        .await?;
    if lease["spec"]["holderIdentity"] != pod {
        if component.name == "machine-api" {
            kit.pause(MACHINE_API_WAITS_SECONDS).await;
        }
        let transitions = lease["spec"]["leaseTransitions"].as_u64().unwrap_or(0) + 1;
        kit.merge(&lease, &json!({"spec": {"holderIdentity": pod, "leaseTransitions": transitions}})).await?;
    }
    Ok(())
}
