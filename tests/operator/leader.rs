//! Leader election through a Lease.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::api::Api;

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/widget-operator/leases/widget-operator";
const LASTS: SignedDuration = SignedDuration::from_secs(15);

async fn write(api: &Api, lease: &Value, holder: &str) -> Result<()> {
    let is_new = !holder.is_empty() && !lease.is_null() && lease["spec"]["holderIdentity"] != holder;
    let transitions = lease["spec"]["leaseTransitions"].as_u64().unwrap_or(0) + u64::from(is_new);
    let spec = json!({
        "holderIdentity": holder, "leaseTransitions": transitions,
        "leaseDurationSeconds": LASTS.as_secs(), "renewTime": format!("{:.6}", Timestamp::now()),
    });
    let metadata = json!({"resourceVersion": lease["metadata"]["resourceVersion"]});
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec});
    api.apply(LEASE, &lease).await.map(drop)
}

/// Takes or renews the Lease. Returns whether `identity` leads.
pub async fn try_to_lead(api: &Api, identity: &str) -> Result<bool> {
    let lease = api.get(LEASE).await?;
    let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
    let renewed: Timestamp = lease["spec"]["renewTime"].as_str().and_then(|time| time.parse().ok()).unwrap_or_default();
    let age = Timestamp::now().duration_since(renewed);
    let may_lead = holder == identity || holder.is_empty() || age > LASTS;
    if may_lead && (holder != identity || age > LASTS / 3) {
        write(api, &lease, identity).await?;
    }
    Ok(may_lead)
}

/// Lets the next one lead at once.
pub async fn resign(api: &Api, identity: &str) -> Result<()> {
    let lease = api.get(LEASE).await?;
    if lease["spec"]["holderIdentity"] == identity {
        write(api, &lease, "").await?;
    }
    println!("{identity} has resigned");
    Ok(())
}
