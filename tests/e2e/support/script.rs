//! A record that is written by hand, of a cluster with three masters and a worker.

use serde_json::{Value, json};

/// At this second, this object has these conditions, each as `Type=Status/Reason`.
pub type Line = (u64, &'static str, &'static str);

const END: u64 = 3600;

/// What is watched, and the names of its type.
const WATCHES: [(&str, &[&str]); 7] = [
    ("co", &["co"]),
    ("nodes", &["node"]),
    ("bmh -n openshift-machine-api", &["bmh"]),
    ("configs.imageregistry", &["configs.imageregistry"]),
    ("clusterversion", &["clusterversion"]),
    ("pods -n openshift-ingress", &["pod"]),
    ("deployment -n openshift-image-registry", &["deployment"]),
];

const SCENERY: [Line; 7] = [
    (0, "node/master-0", "Ready=True"),
    (0, "node/master-1", "Ready=True"),
    (0, "node/master-2", "Ready=True"),
    (0, "node/worker", "Ready=True"),
    (0, "bmh/worker", ""),
    (0, "pod/router", "Ready=True"),
    (0, "clusterversion/version", "Failing=False Progressing=False"),
];

#[derive(Clone)]
pub struct Script {
    lines: Vec<Line>,
    /// Each as a command line, with the seconds at which it begins and returns.
    actions: Vec<(String, u64, u64)>,
}

fn object(name: &str, conditions: &str) -> Value {
    let condition = |text: &str| {
        let parts: Vec<_> = text.split(['=', '/']).collect();
        json!({"type": parts[0], "status": parts[1], "reason": parts.get(2)})
    };
    let role = name.split('-').next().unwrap();
    let labels = json!({
        format!("node-role.kubernetes.io/{role}"): "",
        "ingresscontroller.operator.openshift.io/deployment-ingresscontroller": "default",
    });
    json!({
        "metadata": {"name": name, "uid": name, "labels": labels},
        "spec": {"managementState": "Removed", "nodeName": "worker"},
        "status": {
            "conditions": conditions.split_whitespace().map(condition).collect::<Vec<_>>(),
            "versions": [{"name": "operator", "version": "4.23.0"}],
            "provisioning": {"state": "provisioned"},
        },
    })
}

fn answered(second: u64, topic: &str, about: &str, reply: Value) -> (u64, Value) {
    (
        second,
        json!({"saw": "answered", "topic": topic, "about": about, "reply": reply, "answered": second, "heard": second}),
    )
}

impl Script {
    pub fn new(lines: &[Line]) -> Self {
        Self { lines: [&SCENERY, lines].concat(), actions: Vec::new() }
    }

    pub fn with(mut self, lines: &[Line]) -> Self {
        self.lines.extend(lines);
        self
    }

    pub fn action(mut self, line: &str, begins: u64, returns: u64) -> Self {
        self.actions.push((line.to_owned(), begins, returns));
        self
    }

    fn observations(&self) -> Vec<(u64, Value)> {
        let mut seen = Vec::new();
        for (watch, (about, names)) in WATCHES.iter().enumerate() {
            let own = self.lines.iter().filter_map(|(second, object, conditions)| {
                let (kind, name) = object.split_once('/')?;
                names.contains(&kind).then_some((*second, name, conditions))
            });
            let (listed, changed): (Vec<_>, Vec<_>) = own.partition(|(second, ..)| *second == 0);
            let objects: Vec<_> = listed.iter().map(|(_, name, conditions)| object(name, conditions)).collect();
            seen.push((0, json!({"saw": "listed", "watch": watch, "objects": objects})));
            seen.push(answered(0, "watch", about, json!({"watching": {"watch": watch, "since": 0, "names": names}})));
            for (second, name, conditions) in changed {
                let when = json!({"earliest": second, "latest": second});
                let object = object(name, conditions);
                seen.push((
                    second,
                    json!({"saw": "changed", "watch": watch, "key": {"name": name}, "when": when, "object": object}),
                ));
            }
        }
        seen.push(answered(0, "namespace", "deployment/image-registry -n openshift-image-registry", json!("done")));
        for (line, begins, returns) in &self.actions {
            seen.push(answered(*begins, "approach", line, json!("done")));
            seen.push(answered(*returns, "act", "", json!("done")));
        }
        seen.push(answered(END, "end", "", json!("done")));
        seen.push(answered(END, "attest", "", json!("done")));
        seen.push(answered(END, "recover", "", json!({"allowed": 1200})));
        seen.push(answered(END + 60, "vouch", "", json!("done")));
        seen.sort_by_key(|(second, _)| *second);
        seen
    }

    /// The `timeline.jsonl` of a run of the case `id`.
    pub fn timeline(&self, id: &str) -> String {
        let capabilities = json!({"enabled": [], "known": ["ImageRegistry"]});
        let facts = json!({"release": "4.23.0", "topology": "HighlyAvailable", "capabilities": capabilities, "stand_ins": true});
        let mut events = vec![
            json!({"at": 0, "event": "run-started", "format": 2, "time_scale": 1}),
            json!({"at": 0, "event": "connected", "route": "a script", "facts": facts}),
            json!({"at": 0, "event": "case-started", "case": id}),
        ];
        let observed = |(second, what)| json!({"at": second, "event": "observed", "case": id, "what": what});
        events.extend(self.observations().into_iter().map(observed));
        events.push(json!({"at": END + 60, "event": "case-ended", "case": id, "recovered": true}));
        events.iter().map(|event| format!("{event}\n")).collect()
    }
}
