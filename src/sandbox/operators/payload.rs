//! What a release holds: its operators and their Deployments.

use serde_json::{Value, json};

use crate::model::Version;
use crate::object::name;
use crate::sandbox::bugs::Bug;
use crate::sandbox::kit::Kit;
use crate::sandbox::manifests::Manifest;
use crate::sandbox::options::SandboxOptions;
use crate::text::sha256;

/// Where three of the operators run.
pub const MACHINE_API_NAMESPACE: &str = "openshift-machine-api";
/// All that the operators use.
pub const NAMESPACES: [&str; 6] = [
    MACHINE_API_NAMESPACE,
    "openshift-controller-manager",
    "openshift-route-controller-manager",
    "openshift-controller-manager-operator",
    "openshift-cluster-samples-operator",
    "openshift",
];

/// One operator of a release.
pub struct Component {
    pub name: &'static str,
    pub namespace: &'static str,
    pub deployment: &'static str,
    /// The label whose value is the Deployment's name.
    pub label: &'static str,
}

const fn component(
    name: &'static str,
    namespace: &'static str,
    deployment: &'static str,
    label: &'static str,
) -> Component {
    Component { name, namespace, deployment, label }
}

/// The operator of Machines.
pub const MACHINE_API: Component = component("machine-api", MACHINE_API_NAMESPACE, "machine-api-operator", "k8s-app");
/// The operator of metal3.
pub const BAREMETAL: Component = component("baremetal", MACHINE_API_NAMESPACE, "cluster-baremetal-operator", "k8s-app");
/// The operator of the cluster autoscaler.
pub const AUTOSCALER: Component =
    component("cluster-autoscaler", MACHINE_API_NAMESPACE, "cluster-autoscaler-operator", "k8s-app");
/// The operator of OpenShift's own controllers.
pub const CONTROLLER_MANAGER: Component =
    component("openshift-controller-manager", NAMESPACES[3], "openshift-controller-manager-operator", "app");
/// The operator of the sample image streams and templates.
pub const SAMPLES: Component = component("openshift-samples", NAMESPACES[4], "cluster-samples-operator", "name");

/// The operator of serving certificates. Its ClusterOperator exists only beside what a user has installed.
pub const SERVICE_CA: Component =
    component("service-ca", "openshift-service-ca-operator", "service-ca-operator", "app");

/// The earliest recording of the baremetal operator is of 4.8.
pub fn has_baremetal(release: Version) -> bool {
    release.at_least(4, 8)
}

/// All that have a stand-in, in the order in which they are upgraded.
pub const COMPONENTS: [&Component; 6] =
    [&MACHINE_API, &BAREMETAL, &AUTOSCALER, &CONTROLLER_MANAGER, &SAMPLES, &SERVICE_CA];

/// Those that this sandbox plays.
pub fn components(options: &SandboxOptions) -> impl Iterator<Item = &'static Component> {
    let is_there = |component: &&Component| match component.name {
        "baremetal" => has_baremetal(options.release),
        "service-ca" => !options.manifests.is_empty(),
        _ => true,
    };
    let is_played = |component: &&Component| !options.manifests.iter().any(|one| component.is_replaced_by(one));
    COMPONENTS.into_iter().filter(is_there).filter(is_played)
}

/// The release that an upgrade goes to.
pub fn next_release(Version([major, minor, patch]): Version) -> Version {
    Version([major, minor, patch.saturating_add(1)])
}

/// The image of a release, by digest.
pub fn image_of(release: Version) -> String {
    format!("example.invalid/ocp/release@sha256:{}", sha256(release.to_string().as_bytes()))
}

/// A ClusterOperator, as the version operator creates it.
pub fn empty_operator(name: &str) -> Value {
    json!({"apiVersion": "config.openshift.io/v1", "kind": "ClusterOperator", "metadata": {"name": name}, "spec": {}})
}

impl Component {
    /// Whether `manifest` is of the real operator: its ClusterOperator, or a workload or container of its name.
    pub fn is_replaced_by(&self, manifest: &Manifest) -> bool {
        let name = name(&manifest.object);
        (manifest.is("ClusterOperator") && name == self.name)
            || manifest.containers().any(|container| name == self.deployment || container["name"] == self.deployment)
    }

    /// Its pods carry the release, which is how a stand-in learns which version to be.
    pub fn manifest(&self, kit: &Kit, release: Version) -> Value {
        kit.workload(
            "Deployment",
            self.namespace,
            self.deployment,
            &json!({self.label: self.deployment}),
            &release.to_string(),
        )
    }

    /// What it lists in its status.
    pub fn related_objects(&self, kit: &Kit, release: Version) -> Value {
        let entry =
            |group: &str, resource: &str, name: &str| json!({"group": group, "resource": resource, "name": name});
        let namespaced = |group: &str, resource: &str| json!({"group": group, "resource": resource, "name": "", "namespace": self.namespace});
        let role = entry("rbac.authorization.k8s.io", "clusterroles", self.deployment);
        let mut related = vec![entry("", "namespaces", self.namespace)];
        match self.name {
            "machine-api" if kit.has(Bug::NullRelatedObjects) => return Value::Null,
            "machine-api" => related.extend([
                namespaced("machine.openshift.io", "machines"),
                role,
                namespaced("metal3.io", "baremetalhosts"),
            ]),
            "baremetal" => {
                related.extend([namespaced("metal3.io", "baremetalhosts"), entry("metal3.io", "provisioning", "")]);
                if release.at_least(4, 10) && !kit.has(Bug::FirmwareUnlisted) {
                    related.extend(
                        ["hostfirmwaresettings", "firmwareschemas", "preprovisioningimages", "bmceventsubscriptions"]
                            .map(|resource| namespaced("metal3.io", resource)),
                    );
                }
                related.extend((release.at_least(4, 22) && !kit.has(Bug::ClusterRoleUnlisted)).then_some(role));
            }
            "cluster-autoscaler" => {
                related.extend([namespaced("autoscaling.openshift.io", "machineautoscalers"), role])
            }
            "openshift-samples" => {
                let samples = |group, resource| json!({"group": group, "resource": resource, "name": "", "namespace": "openshift"});
                related.extend([
                    entry("samples.operator.openshift.io", "configs", "cluster"),
                    samples("template.openshift.io", "templates"),
                    samples("image.openshift.io", "imagestreams"),
                ]);
            }
            "service-ca" => {}
            _ => related.extend([
                entry("operator.openshift.io", "openshiftcontrollermanagers", "cluster"),
                entry("", "namespaces", NAMESPACES[1]),
            ]),
        }
        related.into()
    }
}
