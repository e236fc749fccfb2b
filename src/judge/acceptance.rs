//! What the version operator has made of a request for an upgrade.

use serde_json::Value;

use super::status::Condition;
use crate::object::text_at;

/// The reasons with which the version operator, up to 4.9, fails before it has applied anything of a release.
const BEFORE_APPLYING: [&str; 4] = [
    "ImageVerificationFailed",
    "UpdatePayloadRetrievalFailed",
    "UpdatePayloadIntegrity",
    "UpgradePreconditionCheckFailed",
];

/// How a request stands.
#[derive(Clone, Debug, PartialEq)]
pub enum Acceptance {
    /// Nothing of the release has been applied, and it has not been refused.
    Pending,
    /// Nothing of it has been applied, for this reason.
    Refused(Condition),
    /// The status does not tell whether the upgrade has begun.
    Unclear,
    /// The upgrade has begun, and cannot be taken back.
    Accepted,
}

/// From 4.10 to 4.14, refusing a release for want of a backup is how the version operator asks etcd for one.
fn asks_only_for_a_backup(refusal: &Condition) -> bool {
    refusal.message.contains("EtcdRecentBackup") && refusal.message.matches("Precondition \"").count() <= 1
}

impl Acceptance {
    /// That of a request for `image`. A refusal may be of an earlier request.
    pub fn of(version: &Value, image: &str) -> Self {
        let is_desired = text_at(version, "/status/desired/image") == image;
        let refused = |why: Condition| if asks_only_for_a_backup(&why) { Self::Pending } else { Self::Refused(why) };
        if let Some(accepted) = Condition::find(version, "ReleaseAccepted") {
            return match (is_desired, accepted.status == "False") {
                (true, _) => Self::Accepted,
                (false, true) => refused(accepted),
                (false, false) => Self::Pending,
            };
        }
        // Up to 4.9 there is no such condition, and the release is `desired` before it has been verified.
        let progressing = Condition::find(version, "Progressing").filter(|one| one.status == "True");
        match (Condition::find(version, "Failing").filter(|one| one.status == "True"), progressing) {
            (Some(failing), _) if !is_desired || BEFORE_APPLYING.contains(&failing.reason.as_str()) => refused(failing),
            _ if !is_desired => Self::Pending,
            (None, Some(progressing)) if progressing.reason == "DownloadingUpdate" => Self::Pending,
            (None, Some(progressing)) if !progressing.message.contains("% complete") => Self::Unclear,
            _ => Self::Accepted,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const BACKUP: &str = r#"Precondition "EtcdRecentBackup" failed because of "ControllerStarted""#;
    const TWO: &str = r#"* Precondition "EtcdRecentBackup" failed * Precondition "ClusterVersionUpgradeable" failed"#;

    #[rstest::rstest]
    #[case("old", ["ReleaseAccepted", "False", "RetrievePayload", "cannot be verified"], "Refused")]
    #[case("old", ["ReleaseAccepted", "False", "PreconditionChecks", BACKUP], "Pending")]
    #[case("old", ["ReleaseAccepted", "False", "PreconditionChecks", TWO], "Refused")]
    #[case("new", ["ReleaseAccepted", "True", "PayloadLoaded", ""], "Accepted")]
    #[case("new", ["Progressing", "True", "DownloadingUpdate", "Working towards new: downloading update"], "Pending")]
    #[case("new", ["Failing", "True", "ImageVerificationFailed", ""], "Refused")]
    #[case("new", ["Failing", "True", "UpgradePreconditionCheckFailed", BACKUP], "Pending")]
    #[case("new", ["Progressing", "True", "", "Working towards 4.9.1"], "Unclear")]
    #[case("new", ["Progressing", "True", "", "Working towards 4.9.1: 9 of 700 done (1% complete)"], "Accepted")]
    #[case("new", ["Failing", "True", "ClusterOperatorDegraded", ""], "Accepted")]
    #[case("new", ["Progressing", "False", "", "Cluster version is 4.9.1"], "Accepted")]
    fn a_request(#[case] desired: &str, #[case] condition: [&str; 4], #[case] expected: &str) {
        let [name, status, reason, message] = condition;
        let conditions = [json!({"type": name, "status": status, "reason": reason, "message": message})];
        let standing =
            Acceptance::of(&json!({"status": {"desired": {"image": desired}, "conditions": conditions}}), "new");
        assert!(format!("{standing:?}").starts_with(expected), "{standing:?}");
    }
}
