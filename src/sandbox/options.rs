//! What a sandbox is to be like.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::bugs::Bug;
use super::kind::KindOptions;
use crate::model::Version;

/// The release that the stand-ins follow unless told otherwise.
pub const DEFAULT_RELEASE: Version = Version::new(4, 22);
/// The stand-ins' pace on a local control plane.
pub const TIME_SCALE: f64 = 0.02;
/// Real pods take seconds to start.
pub const KIND_TIME_SCALE: f64 = 0.1;

/// What a sandbox is to be like.
#[derive(Clone, Debug)]
pub struct SandboxOptions {
    /// The release that the stand-ins follow.
    pub release: Version,
    /// The one defect that they have.
    pub bug: Option<Bug>,
    /// The platform that the cluster reports.
    pub platform: String,
    /// Whether the samples operator cannot reach its registry.
    pub disconnected: bool,
    /// Multiplies the stand-ins' recorded delays, but not their blips.
    pub time_scale: f64,
    /// A folder of CRDs to install in place of the built-in ones.
    pub crds: Option<PathBuf>,
    /// With these, it runs on kind.
    pub kind: Option<KindOptions>,
}

impl SandboxOptions {
    /// Without a `release`, the default one, or the first on which `bug` applies if that is later.
    pub fn new(release: Option<Version>, bug: Option<Bug>) -> Result<Self> {
        let earliest = bug.map_or(Version::new(4, 1), Bug::since);
        let release = release.unwrap_or(DEFAULT_RELEASE.max(earliest));
        let subject = bug.map_or("the stand-ins apply".into(), |bug| format!("the bug {} applies", bug.name()));
        ensure!(release >= earliest, "{subject} from release {earliest}, not on {release}");
        let platform = if bug == Some(Bug::NeverDisabled) { "Nutanix" } else { "BareMetal" };
        Ok(Self {
            release,
            bug,
            platform: platform.into(),
            disconnected: false,
            time_scale: TIME_SCALE,
            crds: None,
            kind: None,
        })
    }
}
