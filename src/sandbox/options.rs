//! What a sandbox is to be like.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::bugs::Bug;
use super::kind::KindOptions;
use super::manifests::{self, Manifest};
use crate::access::{Additions, Program};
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
    /// What the user installs, in the order in which it is applied.
    pub manifests: Vec<Manifest>,
    /// What runs as containers. Their paths are absolute.
    pub programs: Vec<Program>,
    /// The names of containers that never become Ready.
    pub never_ready: Vec<String>,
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
            manifests: Vec::new(),
            programs: Vec::new(),
            never_ready: Vec::new(),
        })
    }

    /// Reads the manifests, and checks that the programs can be run.
    pub fn add(&mut self, additions: &Additions) -> Result<()> {
        for path in &additions.install {
            self.manifests.extend(manifests::read(path)?);
        }
        self.manifests.sort_by_key(Manifest::turn);
        for program in &additions.programs {
            let checked = checked(program).with_context(|| format!("the program for {}", program.container))?;
            self.programs.retain(|earlier| earlier.container != program.container);
            self.programs.push(checked);
        }
        self.never_ready.extend_from_slice(&additions.never_ready);
        Ok(())
    }

    /// The program for a container of this name.
    pub fn program_for(&self, container: &str) -> Option<&Program> {
        self.programs.iter().find(|program| program.container == container)
    }

    /// Whether anything runs that keeps real time.
    pub fn has_real_operators(&self) -> bool {
        !self.programs.is_empty() || (self.kind.is_some() && !self.manifests.is_empty())
    }
}

fn checked(program: &Program) -> Result<Program> {
    let find = |path: &PathBuf| path.canonicalize().with_context(|| format!("cannot find {}", path.display()));
    let file = find(&program.file)?;
    if !file.is_file() || rustix::fs::access(&file, rustix::fs::Access::EXEC_OK).is_err() {
        bail!("{} is not an executable file", program.file.display());
    }
    let files = program.files.iter().map(|(inside, local)| Ok((inside.clone(), find(local)?)));
    Ok(Program { file, files: files.collect::<Result<_>>()?, ..program.clone() })
}
