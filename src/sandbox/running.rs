//! A sandbox from start to stop.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tokio::runtime::Runtime;

use super::control_plane::ControlPlane;
use super::kind::KindCluster;
use super::kit::{Kit, MANAGER};
use super::manifests::Manifest;
use super::options::SandboxOptions;
use super::{install, kubelet, nodes, operators, rest, service_ca};
use crate::access::{Access, LabFile};
use crate::api::Call;
use crate::cluster::{CLUSTER_VERSION, Cluster, REAL_OPERATORS};
use crate::judge::Condition;
use crate::object::text_at;
use crate::timeline::Log;

impl SandboxOptions {
    /// The one release image that the stand-in version operator takes as signed.
    pub fn upgrade_image(&self) -> String {
        operators::image_of(operators::next_release(self.release))
    }
}

/// Notes on the cluster which programs are real, so that a run can say so however it reaches it.
async fn own_up(kit: &Kit) -> Result<()> {
    let real = kit.real.lock().clone();
    for unused in kit.options.programs.iter().filter(|program| !real.contains(&program.container)) {
        eprintln!("note: no pod has a container `{}` yet, so its program has not run", unused.container);
    }
    let names = (!real.is_empty()).then(|| Vec::from_iter(real).join(","));
    let patch = json!({"metadata": {"annotations": {REAL_OPERATORS: names}}});
    kit.cluster.api.patiently(Call::merge(CLUSTER_VERSION, &patch)).await?;
    Ok(())
}

enum Base {
    Local(ControlPlane),
    Kind(KindCluster),
}

/// A cluster with stand-ins, which stops when this is dropped.
pub struct Sandbox {
    /// The stand-ins have a thread of their own, so that they do not disturb a run's timing.
    runtime: Option<Runtime>,
    base: Base,
    kubeconfig: PathBuf,
    kit: Option<Arc<Kit>>,
}

impl Sandbox {
    /// Blocks until every stand-in is installed and at rest.
    pub fn start(options: &SandboxOptions) -> Result<Self> {
        let (kubeconfig, base) = match &options.kind {
            None => ControlPlane::start().map(|plane| (plane.kubeconfig(), Base::Local(plane)))?,
            Some(kind) => KindCluster::start(kind).map(|cluster| (cluster.kubeconfig.clone(), Base::Kind(cluster)))?,
        };
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("stand-ins")
            .enable_all()
            .build()?;
        let handle = runtime.handle().clone();
        let mut sandbox = Self { runtime: Some(runtime), base, kubeconfig, kit: None };
        handle.block_on(sandbox.install(options))?;
        Ok(sandbox)
    }

    async fn install(&mut self, options: &SandboxOptions) -> Result<()> {
        let access =
            Access::direct(&LabFile { kubeconfig: self.kubeconfig.display().to_string(), ..LabFile::default() })?;
        let cluster = Cluster::connect(access.as_manager(MANAGER), Log::discarding(), Duration::from_secs(10)).await?;
        let mut kit = Kit::new(cluster, options.clone())?;
        install::types(&kit).await?;
        match &mut self.base {
            Base::Local(plane) => {
                plane.start_controllers()?;
                nodes::register(&kit).await?;
            }
            Base::Kind(cluster) => {
                kit.image = nodes::adopt(&kit).await?;
                let containers = || options.manifests.iter().flat_map(Manifest::containers);
                cluster.load(containers().map(|container| text_at(container, "/image")))?;
                kit.real.get_mut().extend(containers().map(|container| text_at(container, "/name").to_owned()));
            }
        }
        let kit = Arc::new(kit);
        install::objects(&kit).await?;
        if !options.manifests.is_empty() {
            install::platform(&kit).await?;
        }
        if let Base::Local(plane) = &self.base {
            kubelet::start(&kit, plane)?;
        }
        tokio::spawn(service_ca::run(kit.clone()));
        operators::start(&kit);
        // Some operators look for it once, as they start, and do without their webhooks if it is not there.
        if operators::components(options).any(|component| component.name == "service-ca") {
            rest::until(&kit, "co/service-ca", |operator| Condition::is_true(operator, "Available")).await?;
        }
        install::manifests(&kit).await?;
        rest::all(&kit).await?;
        own_up(&kit).await?;
        kit.is_ready.store(true, Ordering::Relaxed);
        self.kit = Some(kit);
        Ok(())
    }

    /// The path of an administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// What there is to tell of programs that have exited since the start.
    pub fn crash_notes(&self) -> Vec<String> {
        self.kit.iter().flat_map(|kit| kit.crashes.lock().notes()).collect()
    }

    /// `None` on kind.
    pub fn control_plane(&mut self) -> Option<&mut ControlPlane> {
        match &mut self.base {
            Base::Local(plane) => Some(plane),
            Base::Kind(_) => None,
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
