//! The operand, and the status.

use anyhow::Result;
use serde_json::{Value, json};

use crate::NAMESPACE;
use crate::api::Api;

const WIDGET: &str = "/apis/example.test/v1/widgets/cluster";
const OPERAND: &str = "/apis/apps/v1/namespaces/widget-operator/deployments/widget";
const OPERATOR: &str = "/apis/config.openshift.io/v1/clusteroperators/widget";

fn operand(widget: &Value, image: &str) -> Value {
    let labels = json!({"app": "widget"});
    let owner =
        json!({"apiVersion": "example.test/v1", "kind": "Widget", "name": "cluster", "uid": widget["metadata"]["uid"]});
    let container = json!({"name": "widget", "image": image, "command": ["/bin/sleep", "infinity"]});
    let pod = json!({"containers": [container], "terminationGracePeriodSeconds": 1});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"ownerReferences": [owner]},
        "spec": {
            "replicas": widget["spec"]["replicas"], "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    })
}

/// One pass.
pub async fn once(api: &Api, version: &str, image: &str) -> Result<()> {
    let widget = api.get(WIDGET).await?;
    let (mut is_available, mut is_progressing) = (true, false);
    if !widget.is_null() {
        let operand = api.apply(OPERAND, &operand(&widget, image)).await?;
        let ready = operand["status"]["readyReplicas"].as_u64().unwrap_or(0);
        is_available = ready > 0;
        is_progressing = widget["spec"]["replicas"] != ready;
    }
    let mut operator = json!({"apiVersion": "config.openshift.io/v1", "kind": "ClusterOperator", "spec": {}});
    let earlier = api.apply(OPERATOR, &operator).await?;
    let condition = |(name, is_true): (&str, bool)| {
        let status = if is_true { "True" } else { "False" };
        let mut conditions = earlier["status"]["conditions"].as_array().into_iter().flatten();
        let unchanged = conditions.find(|one| one["type"] == name && one["status"] == status).cloned();
        let now = format!("{:.0}", jiff::Timestamp::now());
        unchanged.unwrap_or_else(
            || json!({"type": name, "status": status, "reason": "Reconciled", "lastTransitionTime": now}),
        )
    };
    let conditions = [("Available", is_available), ("Progressing", is_progressing), ("Degraded", false)].map(condition);
    operator["status"] = json!({
        "conditions": conditions,
        "versions": [{"name": "operator", "version": version}],
        "relatedObjects": [
            {"group": "", "resource": "namespaces", "name": NAMESPACE},
            {"group": "example.test", "resource": "widgets", "name": "cluster"},
        ],
    });
    if operator["status"] != earlier["status"] {
        api.apply(&format!("{OPERATOR}/status"), &operator).await?;
    }
    Ok(())
}
