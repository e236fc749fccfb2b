//! The objects that the sequences act on.

use serde_json::{Value, json};

use crate::support::cluster::{ANYTHING, TestCluster, definition, owned_by, parse};
use crate::support::until;

/// It goes with `cm/owner`.
pub const DEPENDENT: &str = "cm/dependent";

/// An object, and the ways in which it can be changed.
pub struct Article {
    /// As `oc` takes it.
    pub kind: &'static str,
    pub name: &'static str,
    /// The manifest without its metadata. Words in capitals stand for the parts that several share.
    body: &'static str,
    /// A field that holds a number, or text.
    pub field: &'static str,
    /// A list, and an item for it in which `N` stands for a number.
    pub list: Option<(&'static str, &'static str)>,
    /// Whether it can be deleted without `--allow destroy`.
    pub is_replaceable: bool,
}

const fn article(kind: &'static str, name: &'static str, field: &'static str, body: &'static str) -> Article {
    Article { kind, name, body, field, list: None, is_replaceable: true }
}

const LABEL: &str = "/metadata/labels/tier";
const ARGUMENTS: (&str, &str) = ("/spec/template/spec/containers/0/args", "'N'");
const VARIABLES: (&str, &str) = ("/spec/template/spec/containers/0/env", "{name: VN, value: x}");
const RULES: (&str, &str) = ("/rules", "{apiGroups: [''], resources: [rN], verbs: [get]}");
const SUBJECTS: (&str, &str) = ("/subjects", "{apiGroup: rbac.authorization.k8s.io, kind: User, name: uN}");

pub const ARTICLES: [Article; 24] = [
    article("configmap", "settings", "/data/a", "apiVersion: v1, kind: ConfigMap, data: {a: one, b: two}"),
    article("configmap", "owner", "/data/a", "apiVersion: v1, kind: ConfigMap, data: {a: one}"),
    article("secret", "login", LABEL, "apiVersion: v1, kind: Secret, data: {a: c2VxdWVuY2Utc2VjcmV0}"),
    article("serviceaccount", "robot", LABEL, "apiVersion: v1, kind: ServiceAccount").with(("/imagePullSecrets", "{name: sN}")),
    article("service", "web", "/spec/selector/app", "apiVersion: v1, kind: Service, spec: {type: NodePort, selector: {app: a}, ports: [{name: p, port: 80}]}"),
    article("deployment", "web", "/spec/minReadySeconds", "apiVersion: apps/v1, kind: Deployment, spec: {minReadySeconds: 1, WORKLOAD}").with(ARGUMENTS),
    article("daemonset", "agent", "/spec/minReadySeconds", "apiVersion: apps/v1, kind: DaemonSet, spec: {minReadySeconds: 1, WORKLOAD}").with(VARIABLES),
    article(
        "statefulset",
        "db",
        "/spec/minReadySeconds",
        "apiVersion: apps/v1, kind: StatefulSet, spec: {minReadySeconds: 1, WORKLOAD, volumeClaimTemplates: [{metadata: {name: data}, spec: CLAIM}]}",
    )
    .with(ARGUMENTS),
    article("job", "once", "/spec/backoffLimit", "apiVersion: batch/v1, kind: Job, spec: {backoffLimit: 1, template: JOB}"),
    article("cronjob", "never", "/spec/startingDeadlineSeconds", "apiVersion: batch/v1, kind: CronJob, spec: {schedule: '@yearly', suspend: true, startingDeadlineSeconds: 1, jobTemplate: {spec: {template: JOB}}}"),
    article("role", "reader", LABEL, "apiVersion: rbac.authorization.k8s.io/v1, kind: Role").with(RULES),
    article("clusterrole", "team#2", LABEL, "apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole").with(RULES),
    article("rolebinding", "a b?c", LABEL, "apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {kind: Role, name: reader}").with(SUBJECTS),
    article("clusterrolebinding", "team", LABEL, "apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, roleRef: {kind: ClusterRole, name: view}").with(SUBJECTS),
    article(
        "validatingwebhookconfiguration",
        "policy",
        "/webhooks/0/clientConfig/service/name",
        "apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, webhooks: [{name: a.example.test, sideEffects: None,
           admissionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: hook}}}]",
    ),
    article("networkpolicy", "wall", LABEL, "apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {}}").with(("/spec/ingress", "{ports: [{port: 1N, protocol: TCP}]}")),
    article("poddisruptionbudget", "budget", "/spec/minAvailable", "apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {minAvailable: 1, selector: {matchLabels: {app: none}}}"),
    article("ingress", "door", "/spec/ingressClassName", "apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {ingressClassName: a}").with(("/spec/rules", "{host: hN.example.test}")),
    article("priorityclass", "urgent", "/description", "apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: 5, description: a"),
    article("widget", "custom", "/spec/size", "apiVersion: example.test/v1, kind: Widget, spec: {size: 1}").with(("/spec/parts", "{part: N}")),
    article("pod", "bare", LABEL, "apiVersion: v1, kind: Pod, spec: {containers: [{name: c, image: i}]}"),
    article("persistentvolumeclaim", "disk", LABEL, "apiVersion: v1, kind: PersistentVolumeClaim, spec: CLAIM").irreplaceable(),
    article("namespace", "team", LABEL, "apiVersion: v1, kind: Namespace").irreplaceable(),
    article("customresourcedefinition", "gadgets.example.test", LABEL, "DEFINITION").irreplaceable(),
];

impl Article {
    const fn with(self, list: (&'static str, &'static str)) -> Self {
        Self { list: Some(list), ..self }
    }

    const fn irreplaceable(self) -> Self {
        Self { is_replaceable: false, ..self }
    }

    pub fn object(&self) -> String {
        operator_e2e::internal::Objects::named(self.kind, self.name).to_string()
    }

    pub fn manifest(&self) -> Value {
        self.manifest_with(self.name)
    }

    /// Another of its kind.
    pub fn twin(&self) -> Value {
        self.manifest_with(&format!("new{}", self.name))
    }

    fn manifest_with(&self, name: &str) -> Value {
        let label =
            format!("{{app: {}}}", name.replace(|c: char| !c.is_ascii_lowercase(), "") + self.kind.split_at(3).0);
        let pod = "containers: [{name: c, image: i}]";
        let body = self
            .body
            .replace(
                "WORKLOAD",
                &format!(
                    "selector: {{matchLabels: {label}}}, template: {{metadata: {{labels: {label}}}, spec: {{{pod}}}}}"
                ),
            )
            .replace("JOB", &format!("{{spec: {{restartPolicy: Never, {pod}}}}}"))
            .replace("CLAIM", "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}");
        let mut manifest = match name.strip_suffix("s.example.test") {
            Some(kind) => parse(&definition("example.test", &(kind[..1].to_uppercase() + &kind[1..]), ANYTHING)),
            None => parse(&format!("{{{body}}}")),
        };
        manifest["metadata"] = json!({"name": name, "labels": {"tier": "a"}});
        if let Some((list, _)) = self.list {
            // Equal items, where the list allows them.
            let items = if list.ends_with("args") { [2, 1, 2] } else { [1, 2, 3] }.map(|number| self.item(number));
            let (parent, key) = list.rsplit_once('/').unwrap();
            manifest.pointer_mut(parent).unwrap()[key] = json!(items);
        }
        manifest
    }

    pub fn item(&self, number: u32) -> Value {
        parse(&self.list.unwrap().1.replace('N', &number.to_string()))
    }

    /// A value for its field.
    pub fn value(&self, number: u32) -> Value {
        if self.manifest().pointer(self.field).unwrap().is_number() {
            number.into()
        } else {
            format!("v{number}").into()
        }
    }
}

pub fn stocked_cluster() -> TestCluster {
    let cluster = TestCluster::with_controllers(&[&definition("example.test", "Widget", ANYTHING)]);
    for article in &ARTICLES {
        cluster.create_as("site", &article.manifest().to_string());
    }
    let owner = owned_by(&cluster.get("cm/owner"));
    cluster.create_as(
        "site",
        &format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: dependent, {owner}}}, data: {{a: only}}}}"),
    );
    until("the claim", || cluster.find("pvc/data-db-0"));
    cluster
}
