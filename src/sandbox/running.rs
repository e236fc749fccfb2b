//! A sandbox from start to stop.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::runtime::Runtime;

use super::control_plane::ControlPlane;
use super::kind::KindCluster;
use super::kit::Kit;
use super::options::SandboxOptions;
use super::{install, nodes, operators};
use crate::access::{Access, LabFile};
use crate::cluster::Cluster;
use crate::timeline::Log;

impl SandboxOptions {
    /// The one release image that the stand-in version operator takes as signed.
    pub fn upgrade_image(&self) -> String {
        operators::image_of(operators::next_release(self.release))
    }
}

enum Base {
    Local(ControlPlane),
    Kind { _cluster: KindCluster },
}

/// A cluster with stand-ins, which stops when this is dropped.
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

    /// The path of an administrator's kubeconfig.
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
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
