//! A sandbox from start to stop.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::runtime::Runtime;

use super::bugs::Bug;
use super::control_plane::ControlPlane;
use super::kind::{KindCluster, KindOptions};
use super::kit::Kit;
use super::{install, nodes, operators};
use crate::access::{Access, LabFile};
use crate::cluster::Cluster;
use crate::model::Version;
use crate::timeline::Log;

pub const DEFAULT_RELEASE: Version = Version::new(4, 22);
pub const TIME_SCALE: f64 = 0.02;
/// Real pods take seconds to start.
pub const KIND_TIME_SCALE: f64 = 0.1;

#[derive(Clone, Debug)]
pub struct SandboxOptions {
    pub release: Version,
    pub bug: Option<Bug>,
    pub platform: String,
    /// Whether the samples operator cannot reach its registry.
    pub disconnected: bool,
    /// Multiplies the stand-ins' recorded delays, but not their blips.
    pub time_scale: f64,
    /// A folder of CRDs to install in place of the built-in ones.
    pub crds: Option<PathBuf>,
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

    /// The one release image that the stand-in version operator takes as signed.
    pub fn upgrade_image(&self) -> String {
        operators::image_of(operators::next_release(self.release))
    }
}

enum Base {
    Local(ControlPlane),
    Kind { _cluster: KindCluster },
}

pub struct Sandbox {
    /// The stand-ins have a thread of their own, so that they do not disturb a run's timing.
    runtime: Option<Runtime>,
    base: Base,
    kubeconfig: PathBuf,
}

impl Sandbox {
    /// Blocks until every stand-in is installed and at rest.
    pub fn start(options: &SandboxOptions) -> Result<Self> {
        let (kubeconfig, base) = match &options.kind {
            None => ControlPlane::start().map(|plane| (plane.kubeconfig(), Base::Local(plane)))?,
            Some(kind) => KindCluster::start(kind)
                .map(|cluster| (cluster.kubeconfig.clone(), Base::Kind { _cluster: cluster }))?,
        };
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("stand-ins")
            .enable_all()
            .build()?;
        let handle = runtime.handle().clone();
        let mut sandbox = Self { runtime: Some(runtime), base, kubeconfig };
        let installed =
            handle.block_on(async { tokio::time::timeout(Duration::from_secs(300), sandbox.install(options)).await });
        installed.context("the stand-ins did not come to rest")?.map(|()| sandbox)
    }

    async fn install(&mut self, options: &SandboxOptions) -> Result<()> {
        let access =
            Access::direct(&LabFile { kubeconfig: self.kubeconfig.display().to_string(), ..LabFile::default() })?;
        let cluster =
            Cluster::connect(access.as_manager("stand-in"), Log::discarding(), Duration::from_secs(10)).await?;
        let mut kit = Kit { cluster, options: options.clone(), image: "stand-in".into() };
        install::types(&kit).await?;
        match &mut self.base {
            Base::Local(plane) => {
                plane.start_controllers()?;
                nodes::register(&kit).await?;
            }
            Base::Kind { .. } => kit.image = nodes::adopt(&kit).await?,
        }
        let kit = Arc::new(kit);
        install::objects(&kit).await?;
        if options.kind.is_none() {
            tokio::spawn(nodes::run_pods(kit.clone()));
        }
        operators::start(&kit);
        operators::come_to_rest(&kit).await
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// `None` on kind.
    pub fn control_plane(&mut self) -> Option<&mut ControlPlane> {
        match &mut self.base {
            Base::Local(plane) => Some(plane),
            Base::Kind { .. } => None,
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
