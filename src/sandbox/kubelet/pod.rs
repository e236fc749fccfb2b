//! The life of a pod that has programs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::container::{self, Environment};
use super::jail::{Invocation, Jail, LOG};
use super::mounts::Mount;
use super::node::Node;
use super::status::{self, Record, Records, State, containers};
use super::volumes::{self, Files};
use crate::access::Program;
use crate::object::{items_at, name, text_at, uid};
use crate::sandbox::kit::now;

/// What a container's program printed before its last restart, in its folder.
pub const PREVIOUS_LOG: &str = "previous-log";
const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// How long a program with no probe must run to be Ready. One that exits at once must not pass for one that works.
const STAYS_UP: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(100);
const REFRESH_VOLUMES: Duration = Duration::from_secs(1);
/// A kubelet waits 10 s to 5 minutes, which nobody wants to sit through.
const FIRST_BACK_OFF: Duration = Duration::from_millis(200);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(10);

struct LocalPod {
    node: Arc<Node>,
    pod: Arc<Value>,
    records: Mutex<Records>,
    deleted: CancellationToken,
}

/// Runs `pod` until it is `deleted` and its programs have ended.
pub async fn run(node: Arc<Node>, pod: Arc<Value>, deleted: CancellationToken) {
    let records = Mutex::new(status::all_in(&pod, &State::creating(String::new())));
    let local = LocalPod { node, pod, records, deleted };
    if let Some(files) = local.deleted.run_until_cancelled(local.set_up()).await {
        tokio::join!(local.run_containers(), local.deleted.run_until_cancelled(local.follow_volumes(files)));
    }
    std::fs::remove_dir_all(local.node.folder_of(&local.pod)).ok();
}

impl LocalPod {
    fn volume_folder(&self, volume: &str) -> PathBuf {
        self.node.folder_of(&self.pod).join("volumes").join(volume)
    }

    fn account_folder(&self) -> PathBuf {
        self.node.folder_of(&self.pod).join("account")
    }

    async fn change(&self, edit: impl FnOnce(&mut Records)) {
        let mut records = self.records.lock().await;
        let before = records.clone();
        edit(&mut records);
        if *records != before {
            status::publish(&self.node.kit, &self.pod, &records).await.ok();
        }
    }

    async fn record(&self, container: &str, edit: impl FnOnce(&mut Record)) {
        self.change(|records| records.get_mut(container).map_or((), edit)).await;
    }

    /// Returns what each volume holds, once all can be filled.
    async fn set_up(&self) -> Vec<Files> {
        let mut files = vec![Files::new(); items_at(&self.pod, "/spec/volumes").len()];
        while let Err(lack) = async { self.fill_volumes(&mut files).await.and(self.write_tokens().await) }.await {
            self.change(|records| *records = status::all_in(&self.pod, &State::creating(format!("{lack:#}")))).await;
            sleep(RETRY).await;
        }
        files
    }

    async fn fill_volumes(&self, files: &mut [Files]) -> Result<()> {
        for (volume, before) in items_at(&self.pod, "/spec/volumes").iter().zip(files) {
            let now = volumes::files_of(&self.node.kit, &self.pod, volume).await?;
            volumes::write(&self.volume_folder(text_at(volume, "/name")), volume, before, &now)?;
            *before = now;
        }
        Ok(())
    }

    async fn follow_volumes(&self, mut files: Vec<Files>) {
        loop {
            sleep(REFRESH_VOLUMES).await;
            // A volume whose source is gone keeps what it had.
            self.fill_volumes(&mut files).await.ok();
        }
    }

    async fn write_tokens(&self) -> Result<()> {
        let kit = &self.node.kit;
        for volume in items_at(&self.pod, "/spec/volumes") {
            let tokens = volumes::tokens_of(kit, &self.pod, volume).await?;
            volumes::write(&self.volume_folder(text_at(volume, "/name")), volume, &Files::new(), &tokens)?;
        }
        let token = volumes::token_for(kit, &self.pod, &Value::Null).await?;
        let namespace = text_at(&self.pod, "/metadata/namespace");
        let server = format!("https://127.0.0.1:{}", self.node.api_port);
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "pod",
            "clusters": [{"name": "sandbox", "cluster": {"server": server, "certificate-authority": format!("{ACCOUNT}/ca.crt")}}],
            "users": [{"name": "pod", "user": {"token": token}}],
            "contexts": [{"name": "pod", "context": {"cluster": "sandbox", "user": "pod", "namespace": namespace}}],
        });
        let files = Files::from([
            ("token".into(), token.into()),
            ("namespace".into(), namespace.into()),
            ("ca.crt".into(), std::fs::read(self.node.folder.join("ca.crt"))?),
            ("service-ca.crt".into(), kit.service_ca.certificate.clone().into()),
            ("kubeconfig".into(), kubeconfig.to_string().into()),
        ]);
        volumes::write(&self.account_folder(), &Value::Null, &Files::new(), &files)
    }

    async fn run_containers(&self) {
        let policy = text_at(&self.pod, "/spec/restartPolicy");
        let program_for = |name| self.node.kit.options.program_for(name);
        let is_a_sidecar = |(_, container): &(&str, &Value)| container["restartPolicy"] == "Always";
        let (sidecars, first): (Vec<_>, Vec<_>) = containers(&self.pod, "initContainers").partition(is_a_sidecar);
        for (name, container) in first {
            let exit = match program_for(name) {
                Some(program) => self.keep_running(container, program, |code| code != 0 && policy != "Never").await,
                None => Some(0),
            };
            if exit != Some(0) {
                return;
            }
            self.record(name, |record| record.state = State::Exited(0)).await;
        }
        let restarts = |code| policy == "Always" || (policy == "OnFailure" && code != 0);
        let run = async |(name, container)| match program_for(name) {
            Some(program) => drop(self.keep_running(container, program, restarts).await),
            None => self.record(name, |record| record.state = State::Running { since: now(), is_ready: true }).await,
        };
        join_all(sidecars.into_iter().chain(containers(&self.pod, "containers")).map(run)).await;
    }

    /// Returns the exit code after which it was not restarted, unless the pod was deleted first.
    async fn keep_running(&self, container: &Value, program: &Program, restarts: impl Fn(i32) -> bool) -> Option<i32> {
        let name = &program.container;
        let folder = self.node.folder_of(&self.pod).join("containers").join(name);
        let mut back_off = FIRST_BACK_OFF;
        loop {
            let invocation = self.deleted.run_until_cancelled(self.await_invocation(container, program)).await?;
            let started = Instant::now();
            let (code, message) = match self.run_once(container, &invocation, &folder).await {
                Ok(code) => (code?, String::new()),
                Err(error) => (128, format!("it could not be started: {error:#}")),
            };
            if code != 0 {
                self.node.kit.note_crash(name, code, &std::fs::read(folder.join(LOG)).unwrap_or_default());
            }
            if !restarts(code) {
                self.record(name, |record| record.state = State::Exited(code)).await;
                return Some(code);
            }
            let state = State::Waiting { reason: "CrashLoopBackOff", message };
            self.record(name, |record| {
                *record = Record { state, restarts: record.restarts + 1, last_exit: Some(code) }
            })
            .await;
            if started.elapsed() > LONGEST_BACK_OFF {
                back_off = FIRST_BACK_OFF;
            }
            self.deleted.run_until_cancelled(sleep(back_off)).await?;
            back_off = (back_off * 2).min(LONGEST_BACK_OFF);
            std::fs::rename(folder.join(LOG), folder.join(PREVIOUS_LOG)).ok();
        }
    }

    /// The exit code, unless the pod was deleted first.
    async fn run_once(&self, container: &Value, invocation: &Invocation, folder: &Path) -> Result<Option<i32>> {
        let name = text_at(container, "/name");
        std::fs::create_dir_all(folder)?;
        let mut jail = Jail::start(invocation, folder, self.node.api_port).await?;
        let key = (uid(&self.pod).to_owned(), name.to_owned());
        self.node.networks.lock().insert(key.clone(), jail.network.clone());
        self.node.kit.real.lock().insert(name.to_owned());
        let exit = tokio::select! {
            code = jail.exit() => Some(code),
            () = self.deleted.cancelled() => None,
            never = self.report_readiness(container) => match never {},
        };
        jail.stop(Duration::from_secs(self.pod["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap_or(30))).await;
        self.node.networks.lock().remove(&key);
        Ok(exit)
    }

    /// A container with a readiness probe is Ready once that probe's port is open.
    async fn report_readiness(&self, container: &Value) -> std::convert::Infallible {
        let since = now();
        let report = async |is_ready| {
            let state = State::Running { since: since.clone(), is_ready };
            self.record(text_at(container, "/name"), |record| record.state = state).await;
        };
        let mut probes = ["httpGet", "tcpSocket", "grpc"].iter().map(|kind| &container["readinessProbe"][kind]["port"]);
        report(false).await;
        match probes.find_map(|port| container::port_number(&self.pod, port)) {
            Some(port) => {
                while self.node.connect(&self.pod, port).await.is_none() {
                    sleep(RETRY).await;
                }
            }
            None => sleep(STAYS_UP).await,
        }
        report(true).await;
        std::future::pending().await
    }

    async fn await_invocation(&self, container: &Value, program: &Program) -> Invocation {
        loop {
            match self.invocation(container, program).await {
                Ok(invocation) => return invocation,
                Err(lack) => {
                    self.record(&program.container, |one| one.state = State::creating(format!("{lack:#}"))).await
                }
            }
            sleep(RETRY).await;
        }
    }

    async fn invocation(&self, container: &Value, program: &Program) -> Result<Invocation> {
        let host_name: String = name(&self.pod).chars().take(63).collect();
        let mut environment = Environment::from([
            ("PATH".into(), std::env::var("PATH").unwrap_or_default()),
            ("HOME".into(), "/tmp".into()),
            ("HOSTNAME".into(), host_name.clone()),
            ("KUBECONFIG".into(), format!("{ACCOUNT}/kubeconfig")),
            ("KUBERNETES_SERVICE_HOST".into(), "127.0.0.1".into()),
            ("KUBERNETES_SERVICE_PORT".into(), self.node.api_port.to_string()),
        ]);
        container::add_variables(&self.node.kit, &self.pod, container, &mut environment).await?;
        environment.extend(program.env.clone());
        let own = if program.replaces_args { Vec::new() } else { container::arguments(container, &environment) };
        let mut mounts = vec![Mount::read_only(self.account_folder(), ACCOUNT)];
        for mount in items_at(container, "/volumeMounts") {
            let mut local = self.volume_folder(text_at(mount, "/name"));
            local.extend(mount["subPath"].as_str());
            local.extend(mount["subPathExpr"].as_str().map(|path| container::expanded(path, &environment)));
            if !local.exists() {
                std::fs::create_dir_all(&local)?;
            }
            let inside = Path::new("/").join(text_at(mount, "/mountPath"));
            let volume = items_at(&self.pod, "/spec/volumes").iter().find(|volume| volume["name"] == mount["name"]);
            let is_writable = mount["readOnly"] != true && volume.and_then(volumes::mode_of).is_none();
            mounts.push(Mount { local, inside, is_writable });
        }
        mounts.extend(program.files.iter().map(|(inside, local)| Mount::read_only(local, inside)));
        let command = container["command"][0].as_str().map_or(program.file.as_path(), Path::new);
        Ok(Invocation {
            file: program.file.clone(),
            name: command.file_name().unwrap_or("program".as_ref()).to_owned(),
            arguments: [own, program.args.clone()].concat(),
            environment,
            mounts,
            host_name,
        })
    }
}
