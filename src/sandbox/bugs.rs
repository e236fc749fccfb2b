//! The defects that `--bug` switches on.

use clap::ValueEnum;

use crate::model::Version;

/// A defect that a stand-in can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Bug {
    /// baremetal gives the reason ProvisioningCRNotFound without its CR
    ProvisioningNotFound,
    /// baremetal is unavailable without its CR
    ProvisioningUnavailable,
    /// openshift-controller-manager stays available with no pods under Unmanaged
    UnmanagedAvailable,
    /// openshift-samples reports nothing while its Config is being deleted
    SamplesNotProgressing,
    /// A re-created openshift-samples lacks Degraded for minutes
    DegradedMissing,
    /// machine-api does not move Progressing's lastTransitionTime in an upgrade
    StaleTransitionTime,
    /// machine-api has no relatedObjects
    NullRelatedObjects,
    /// machine-api and cluster-autoscaler report Failing in place of Degraded
    FailingCondition,
    /// baremetal is degraded while metal3 is missing
    DegradedWithoutMetal3,
    /// baremetal does not list its ClusterRole in relatedObjects
    ClusterRoleUnlisted,
    /// baremetal does not list the firmware resources in relatedObjects
    FirmwareUnlisted,
    /// baremetal does not report Progressing in an upgrade
    SilentUpgrade,
    /// baremetal does not report Disabled on an unsupported platform
    NeverDisabled,
    /// baremetal reports Progressing for a reconcile that changes nothing
    IdleProgressing,
    /// Each operator ignores its deleted ClusterOperator for 13 minutes
    ClusteroperatorNotRestored,
    /// Each operator is degraded for a moment when it restarts
    DegradedOnRestart,
    /// The version operator does not create a missing ClusterOperator
    NoPrecreation,
    /// openshift-samples gives no reason while Unmanaged or Removed
    SamplesNoReason,
    /// cluster-autoscaler reports a version that is not the cluster's
    WrongOperatorVersion,
    /// ClusterVersion is Failing although every operator is well
    ClusterVersionFailing,
}

impl Bug {
    /// The first release whose correct behaviour differs from the bug.
    pub fn since(self) -> Version {
        match self {
            Self::ProvisioningUnavailable => Version::new(4, 9),
            Self::ProvisioningNotFound | Self::FirmwareUnlisted => Version::new(4, 10),
            Self::NeverDisabled | Self::IdleProgressing => Version::new(4, 8),
            Self::NoPrecreation => Version::new(4, 12),
            Self::DegradedWithoutMetal3 => Version::new(4, 19),
            Self::ClusterRoleUnlisted => Version::new(4, 22),
            Self::SilentUpgrade => Version::new(4, 23),
            Self::SamplesNoReason => Version::new(4, 2),
            _ => Version::new(4, 1),
        }
    }

    /// As `--bug` takes it.
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }
}
