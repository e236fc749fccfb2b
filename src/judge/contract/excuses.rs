//! The spells that openshift/origin excuses in an upgrade, from its `legacycvomonitortests/operators.go`.
//!
//! Two versions were read: commit 007d465b, for 4.23, and one from the making of 4.21, for the releases before.

use std::time::Duration;

use crate::model::Version;

const SHORT: Duration = Duration::from_secs(600);

/// The condition that a spell is of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    Unavailable,
    Degraded,
}

/// The clusters on which an excuse holds.
#[derive(Clone, Copy)]
enum On {
    All,
    Before423,
    TwoNodes,
}

/// How long an excused spell may be.
#[derive(Clone, Copy, PartialEq)]
enum Length {
    Short,
    Any,
}

use Length::{Any, Short};
use On::{All, Before423, TwoNodes};
use Trouble::{Degraded, Unavailable};

/// The last column has the reasons, or none for any reason.
#[rustfmt::skip]
const EXCUSES: &[(&str, Trouble, On, Length, &str)] = &[
    ("authentication", Unavailable, All, Any,
        "APIServices_Error APIServices_PreconditionNotReady APIServerDeployment_NoDeployment APIServerDeployment_NoPod \
         APIServerDeployment_PreconditionNotFulfilled OAuthServerDeployment_NoDeployment WellKnown_NotReady \
         OAuthServerRouteEndpointAccessibleController_EndpointUnavailable \
         OAuthServerServiceEndpointAccessibleController_EndpointUnavailable"),
    ("cloud-controller-manager", Degraded, All, Short, "SyncingFailed"),
    ("image-registry", Degraded, All, Short,
        "NodeCADaemonControllerError ProgressDeadlineExceeded ImageConfigControllerError Unavailable"),
    ("ingress", Unavailable, All, Short, "IngressUnavailable"),
    ("kube-apiserver", Degraded, All, Any, ""),
    ("kube-controller-manager", Degraded, All, Short,
        "NodeController_MasterNodesReady NodeController_MasterNodesReady::StaticPods_Error StaticPods_Error"),
    ("kube-scheduler", Degraded, All, Short,
        "NodeController_MasterNodesReady NodeController_MasterNodesReady::StaticPods_Error \
         GuardController_SyncError::NodeController_MasterNodesReady"),
    ("kube-storage-version-migrator", Unavailable, All, Short, "KubeStorageVersionMigrator_Deploying"),
    ("openshift-apiserver", Unavailable, All, Short,
        "APIServerDeployment_NoDeployment APIServerDeployment_NoPod APIServerDeployment_PreconditionNotFulfilled \
         APIServerDeployment_UnavailablePod APIServices_Error"),
    ("operator-lifecycle-manager-packageserver", Unavailable, All, Short, "ClusterServiceVersionNotSucceeded"),

    ("authentication", Degraded, TwoNodes, Any, "OAuthServerDeployment_UnavailablePod"),
    // origin goes by the message for the first of these, and by a family of reasons for the second.
    ("csi-snapshot-controller", Unavailable, TwoNodes, Any, ""),
    ("etcd", Unavailable, TwoNodes, Any, ""),
    ("openshift-apiserver", Unavailable, TwoNodes, Short, "APIServices_PreconditionNotReady"),
    ("openshift-controller-manager", Unavailable, TwoNodes, Short, "_NoPodsAvailable"),
    ("openshift-samples", Unavailable, TwoNodes, Short, "SampleUpsertsPending"),
    ("openshift-samples", Degraded, TwoNodes, Short, "APIServerServiceUnavailableError"),

    ("authentication", Degraded, Before423, Any, ""),
    ("cloud-credential", Degraded, Before423, Short, "CredentialsFailing StaticResourceReconcileFailed"),
    ("cluster-autoscaler", Degraded, Before423, Short, "MissingDependency"),
    ("console", Degraded, Before423, Any, ""),
    ("console", Unavailable, Before423, Short, "RouteHealth_FailedGet RouteHealth_RouteNotAdmitted RouteHealth_StatusError"),
    ("control-plane-machine-set", Unavailable, Before423, Short, "UnavailableReplicas"),
    ("dns", Degraded, Before423, Short, "DNSDegraded"),
    ("etcd", Degraded, Before423, Any, ""),
    // origin asks that the registry has one replica, as it mostly has on bare metal.
    ("image-registry", Unavailable, Before423, Any, ""),
    ("machine-api", Degraded, Before423, Short, "SyncingFailed"),
    ("machine-config", Unavailable, Before423, Short, "MachineConfigControllerFailed"),
    ("machine-config", Degraded, Before423, Any, ""),
    ("monitoring", Degraded, Before423, Any, ""),
    ("monitoring", Unavailable, Before423, Short,
        "PlatformTasksFailed UpdatingAlertmanagerFailed UpdatingConsolePluginComponentsFailed \
         UpdatingPrometheusK8SFailed UpdatingPrometheusOperatorFailed"),
    ("network", Degraded, Before423, Any, ""),
    ("olm", Unavailable, Before423, Short,
        "OperatorcontrollerDeploymentOperatorControllerControllerManager_Deploying \
         CatalogdDeploymentCatalogdControllerManager_Deploying"),
    ("openshift-controller-manager", Degraded, Before423, Short, "OpenshiftControllerManagerStaticResources_SyncError"),
    ("openshift-samples", Degraded, Before423, Short, "APIServerServiceUnavailableError"),
];

/// The longest spell of one operator that had one reason.
pub struct Spell<'a> {
    pub operator: &'a str,
    pub trouble: Trouble,
    pub reason: &'a str,
    pub length: Duration,
}

impl Spell<'_> {
    /// Whether it is excused in an upgrade to `release`.
    pub fn is_excused(&self, release: Option<Version>, has_two_nodes: bool) -> bool {
        EXCUSES.iter().any(|(operator, trouble, on, length, reasons)| {
            let applies = match on {
                All => true,
                Before423 => release.is_none_or(|release| !release.at_least(4, 23)),
                TwoNodes => has_two_nodes,
            };
            applies
                && (*operator, *trouble) == (self.operator, self.trouble)
                && (*length == Any || self.length < SHORT)
                && (reasons.is_empty() || reasons.split_whitespace().any(|reason| reason == self.reason))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[rstest::rstest]
    #[case("etcd", Degraded, "Any", 30, "4.21.1", false, true)]
    #[case("etcd", Degraded, "Any", 1, "4.23.0", false, false)]
    #[case("etcd", Unavailable, "Any", 1, "4.21.1", false, false)]
    #[case("ingress", Unavailable, "IngressUnavailable", 9, "4.23.0", false, true)]
    #[case("ingress", Unavailable, "IngressUnavailable", 11, "4.23.0", false, false)]
    #[case("ingress", Unavailable, "Other", 1, "4.23.0", false, false)]
    #[case("openshift-samples", Unavailable, "SampleUpsertsPending", 1, "4.23.0", true, true)]
    #[case("openshift-samples", Unavailable, "SampleUpsertsPending", 1, "4.23.0", false, false)]
    fn excuses_go_by_reason_release_and_topology(
        #[case] operator: &str,
        #[case] trouble: Trouble,
        #[case] reason: &str,
        #[case] minutes: u64,
        #[case] release: Version,
        #[case] has_two_nodes: bool,
        #[case] expected: bool,
    ) {
        let spell = Spell { operator, trouble, reason, length: Duration::from_secs(minutes * 60) };
        assert_eq!(spell.is_excused(Some(release), has_two_nodes), expected);
    }
}
