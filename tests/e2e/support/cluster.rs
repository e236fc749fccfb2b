//! A real API server, and a direct line to it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use operator_e2e::internal::{
    Access, Call, Cluster, ControlPlane, LabFile, Log, Objects, Sandbox, SandboxOptions, Target, document,
};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::spares::Reusable;
use super::until;

enum Server {
    /// It goes on to another test.
    Shared(Reusable),
    Bare(ControlPlane),
    StandIns(Sandbox),
}

pub struct TestCluster {
    pub runtime: Runtime,
    pub direct: Arc<Cluster>,
    pub kubeconfig: PathBuf,
    server: Option<Server>,
}

pub fn parse(text: &str) -> Value {
    document("test", text).unwrap().to_json()
}

/// A CRD of namespaced `KIND`s in `group`, with this schema for `spec`.
pub fn definition(group: &str, kind: &str, spec: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: {plural}.{group}}},
          spec: {{group: {group}, scope: Namespaced, names: {{plural: {plural}, kind: {kind}}}, versions: [
            {{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object, properties: {{spec: {spec}}}}}}}}}]}}}}"
    )
}

/// A schema that takes anything.
pub const ANYTHING: &str = "{type: object, x-kubernetes-preserve-unknown-fields: true}";

/// The metadata that makes `owner` an object's owner.
pub fn owned_by(owner: &Value) -> String {
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"],
    });
    format!("ownerReferences: [{reference}]")
}

impl Drop for TestCluster {
    fn drop(&mut self) {
        if let Some(Server::Shared(reusable)) = self.server.take().filter(|_| !std::thread::panicking()) {
            self.runtime.block_on(reusable.hand_on(&self.direct));
        }
    }
}

impl TestCluster {
    /// Kubernetes with no controllers, nodes or OpenShift API.
    pub fn bare() -> Self {
        let reusable = Reusable::take();
        let mut cluster = Self::on(reusable.plane.kubeconfig(), Server::Shared(reusable));
        for object in ["namespace/default", "namespace/kube-node-lease", "service/kubernetes"] {
            until(object, || cluster.find(object));
        }
        if let Some(Server::Shared(reusable)) = &mut cluster.server {
            cluster.runtime.block_on(reusable.take_stock(&cluster.direct));
        }
        cluster
    }

    /// The same with the type ClusterOperator.
    pub fn with_operator_type() -> Self {
        let cluster = Self::bare();
        cluster.add_type("config.openshift.io/v1", "ClusterOperator", "Cluster", "co");
        cluster
    }

    /// Installs a type that takes any spec and status.
    pub fn add_type(&self, api_version: &str, kind: &str, scope: &str, short_name: &str) {
        let (group, version) = api_version.split_once('/').unwrap();
        let mut new = parse(&definition(group, kind, ANYTHING));
        new["spec"]["scope"] = scope.into();
        new["spec"]["names"]["shortNames"] = json!([short_name]);
        let served = &mut new["spec"]["versions"][0];
        served["name"] = version.into();
        served["subresources"] = json!({"status": {}});
        served["schema"]["openAPIV3Schema"]["properties"]["status"] = parse(ANYTHING);
        self.create(&new.to_string());
    }

    /// Kubernetes with its garbage collector and its workloads' controllers. No pod is ever scheduled.
    pub fn with_controllers(definitions: &[&str]) -> Self {
        let mut cluster = Self::bare();
        for definition in definitions {
            cluster.create(definition);
        }
        cluster.plane().start_controllers().unwrap();
        until("the controllers", || cluster.find("serviceaccount/default"));
        cluster
    }

    pub fn sandbox() -> Self {
        Self::with(&SandboxOptions::new(None, None).unwrap())
    }

    pub fn with(options: &SandboxOptions) -> Self {
        let sandbox = Sandbox::start(options).unwrap();
        Self::on(sandbox.kubeconfig().to_owned(), Server::StandIns(sandbox))
    }

    fn on(kubeconfig: PathBuf, server: Server) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let access =
            Access::direct(&LabFile { kubeconfig: kubeconfig.display().to_string(), ..LabFile::default() }).unwrap();
        let direct = runtime
            .block_on(Cluster::connect(access.as_manager("tester"), Log::discarding(), Duration::from_secs(120)))
            .unwrap();
        Self { runtime, direct, kubeconfig, server: Some(server) }
    }

    /// A server whose programs a test has started or stopped is not handed on.
    pub fn plane(&mut self) -> &mut ControlPlane {
        let own = match self.server.take().unwrap() {
            Server::Shared(reusable) => Server::Bare(reusable.plane),
            own => own,
        };
        match self.server.insert(own) {
            Server::Shared(Reusable { plane, .. }) | Server::Bare(plane) => plane,
            Server::StandIns(sandbox) => sandbox.control_plane().unwrap(),
        }
    }

    pub fn restart_api(&mut self) {
        self.plane().stop_api();
        self.plane().start_api().unwrap();
    }

    pub fn port(&self) -> u16 {
        self.direct.access.config.cluster_url.port_u16().unwrap()
    }

    pub fn flag(&self) -> String {
        format!("--kubeconfig {}", self.kubeconfig.display())
    }

    /// The kubeconfig, with another address for the server.
    pub fn kubeconfig_for(&self, server: &str) -> Value {
        let mut config = parse(&std::fs::read_to_string(&self.kubeconfig).unwrap());
        config["clusters"][0]["cluster"]["server"] = server.into();
        config
    }

    /// A kubeconfig for a new service account with the RBAC `rules`.
    pub fn kubeconfig_with_rules(&self, name: &str, rules: &str) -> Value {
        let rbac = "apiVersion: rbac.authorization.k8s.io/v1";
        self.create(&format!("{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {name}}}}}"));
        self.create(&format!("{{{rbac}, kind: ClusterRole, metadata: {{name: {name}}}, rules: {rules}}}"));
        let binding = format!(
            "roleRef: {{kind: ClusterRole, name: {name}}}, subjects: [{{kind: ServiceAccount, name: {name}, namespace: default}}]"
        );
        self.create(&format!("{{{rbac}, kind: ClusterRoleBinding, metadata: {{name: {name}}}, {binding}}}"));
        let mut config = parse(&std::fs::read_to_string(&self.kubeconfig).unwrap());
        config["users"][0]["user"]["token"] = self
            .call(Call::post(format!("/api/v1/namespaces/default/serviceaccounts/{name}/token"), &json!({})))["status"]
            ["token"]
            .take();
        config
    }

    #[track_caller]
    pub fn call(&self, call: Call) -> Value {
        self.runtime.block_on(self.direct.api.patiently(call)).unwrap()
    }

    pub fn target(&self, objects: &str) -> Target {
        self.runtime.block_on(self.direct.target(&objects.parse().unwrap())).unwrap()
    }

    pub fn path(&self, object: &str) -> String {
        self.target(object).named().unwrap().path()
    }

    pub fn list(&self, objects: &str) -> Vec<Value> {
        self.runtime.block_on(self.direct.read(&objects.parse().unwrap())).unwrap()
    }

    pub fn find(&self, object: &str) -> Option<Value> {
        self.list(object).pop()
    }

    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        self.find(object).unwrap_or_else(|| panic!("{object} does not exist"))
    }

    pub fn create(&self, manifest: &str) -> Value {
        self.create_as("tester", manifest)
    }

    /// Creates an object whose fields `manager` owns.
    pub fn create_as(&self, manager: &str, manifest: &str) -> Value {
        let manifest = parse(manifest);
        let mut named = manifest.clone();
        // Its name may be generated.
        named["metadata"]["name"] = "any".into();
        let target = self.runtime.block_on(self.direct.target(&Objects::of_manifest(&named).unwrap())).unwrap();
        self.call(Call::post(target.collection_path(), &manifest).query("fieldManager", manager))
    }

    /// Waits until an admission rule has taken effect, by which a ConfigMap of this name is refused.
    pub fn await_refusal(&self, name: &str) {
        let probe = Call::post("/api/v1/namespaces/default/configmaps", &json!({"metadata": {"name": name}})).dry_run();
        until("the rule to take effect", || self.runtime.block_on(self.direct.api.once(probe.clone())).err());
    }

    pub fn config_map(&self, name: &str, data: &str) {
        self.create(&format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, labels: {{test: owned}}}}, data: {data}}}"
        ));
    }

    pub fn patch(&self, object: &str, patch: &str) {
        self.call(Call::merge(self.path(object), &parse(patch)));
    }

    pub fn patch_as(&self, manager: &str, object: &str, patch: &str) {
        self.call(Call::merge(self.path(object), &parse(patch)).query("fieldManager", manager));
    }

    pub fn patch_status(&self, object: &str, status: &Value) {
        self.call(Call::merge(self.path(object) + "/status", &json!({"status": status})));
    }

    pub fn delete(&self, object: &str) {
        self.call(Call::delete(self.path(object), None));
    }

    /// A ClusterOperator that no stand-in looks after.
    pub fn operator(&self, name: &str) {
        self.create(&format!(
            "{{apiVersion: config.openshift.io/v1, kind: ClusterOperator, metadata: {{name: {name}}}, spec: {{}}}}"
        ));
        self.set_available(name, "True", "");
    }

    pub fn set_available(&self, operator: &str, status: &str, message: &str) {
        let condition = |name, status| json!({"type": name, "status": status, "reason": "Scripted", "message": message, "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let conditions =
            [condition("Available", status), condition("Progressing", "False"), condition("Degraded", "False")];
        let related = json!([{"group": "", "resource": "namespaces", "name": "default"}]);
        let versions = json!([{"name": "operator", "version": "1"}]);
        self.patch_status(
            &format!("co/{operator}"),
            &json!({"conditions": conditions, "relatedObjects": related, "versions": versions}),
        );
    }

    /// What a lab's owner cares about in these objects: all but their status, and what the server assigns.
    pub fn settings(&self, objects: &[&str]) -> Vec<Value> {
        let essence = |mut object: Value| {
            object.as_object_mut().unwrap().remove("status");
            object["metadata"].as_object_mut().unwrap().retain(|key, _| {
                !["uid", "resourceVersion", "creationTimestamp", "generation"].contains(&key.as_str())
            });
            object
        };
        objects.iter().flat_map(|objects| self.list(objects)).map(essence).collect()
    }

    pub fn journal(&self) -> Vec<Value> {
        self.list("secrets -n operator-e2e")
    }
}
