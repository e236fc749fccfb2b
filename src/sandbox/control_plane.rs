//! etcd, kube-apiserver and kube-controller-manager on this machine.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::KeyPair;
use serde_json::json;

use super::authority::Authority;
use super::download;
use super::process::{Tethered, last_lines};
use crate::access::http::{Trust, agent};
use crate::text::random_token;

/// A socket in the private folder: on a port, etcd would be open to every local user.
const ETCD: &str = "unix://localhost:2379";
/// The socket in the private folder through which the API server reaches services and nodes. So it dials no address.
pub const EGRESS: &str = "egress";
const CONTROLLERS: &str = "deployment,replicaset,daemonset,statefulset,job,garbagecollector,namespace,serviceaccount,\
                           disruption,resourcequota,clusterrole-aggregation,pv-protection,pvc-protection";

/// The fields are dropped in this order, which is the order in which things must stop.
pub struct ControlPlane {
    controllers: Option<Tethered>,
    api: Option<Tethered>,
    etcd: Tethered,
    _cleanup: Tethered,
    folder: PathBuf,
    programs: PathBuf,
    port: u16,
    token: String,
}

/// A new folder that only this user can enter, and the process that removes it in the end.
pub fn private_folder() -> Result<(PathBuf, Tethered)> {
    let folder = tempfile::Builder::new()
        .prefix("operator-e2e-")
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir()?
        .keep();
    // After a kill, a program may still be writing there for a moment.
    let cleanup = Tethered::afterwards(r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#, &[&folder])?;
    Ok((folder, cleanup))
}

impl ControlPlane {
    /// Starts etcd and the API server, and returns when they are ready.
    pub fn start() -> Result<Self> {
        let (programs, (folder, cleanup), token) = (download::folder()?, private_folder()?, random_token());
        write_certificates(&folder)?;
        fs::write(folder.join("egress.json"), egress_configuration().to_string())?;
        fs::write(folder.join("tokens.csv"), format!("{token},admin,admin,system:masters\n"))?;
        let arguments = format!(
            "--data-dir=etcd --listen-client-urls={ETCD} --advertise-client-urls={ETCD} --listen-peer-urls=unix://localhost:2380 \
             --initial-advertise-peer-urls=unix://localhost:2380 --initial-cluster=default=unix://localhost:2380 \
             --heartbeat-interval=10 --election-timeout=100 --unsafe-no-fsync"
        );
        let etcd = Tethered::spawn(&programs.join("etcd"), &words(&arguments), &folder, "etcd.log")?;
        let mut plane =
            Self { controllers: None, api: None, etcd, _cleanup: cleanup, folder, programs, port: 0, token };
        // The API server backs off for a second if it finds no etcd.
        let waiting = Instant::now();
        while !plane.folder.join("localhost:2379").exists()
            && !plane.etcd.has_exited()
            && waiting.elapsed() < Duration::from_secs(10)
        {
            std::thread::sleep(Duration::from_millis(5));
        }
        // Another process can take the port between our choosing it and the server's binding it.
        for attempts_left in (0..3).rev() {
            plane.port = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
            match plane.start_api() {
                Err(error) if attempts_left == 0 || !error.to_string().contains("address already in use") => {
                    return Err(error);
                }
                Err(_) => {}
                Ok(()) => break,
            }
        }
        let cluster = json!({"server": format!("https://127.0.0.1:{}", plane.port), "certificate-authority-data": BASE64_STANDARD.encode(fs::read(plane.folder.join("ca.crt"))?)});
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": plane.token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "admin"}}],
        });
        fs::write(plane.kubeconfig(), serde_saphyr::to_string(&kubeconfig)?)?;
        Ok(plane)
    }

    /// The path of an administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    /// Where its programs run, and its certificates are.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The API server's, on loopback.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Kills the API server.
    pub fn stop_api(&mut self) {
        self.api = None;
    }

    /// Starts the API server, and returns when it is ready.
    pub fn start_api(&mut self) -> Result<()> {
        // With no kubelets, nothing would lift a new node's taint or mount a service account's token.
        let arguments = format!(
            "--etcd-servers={ETCD} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={} --endpoint-reconciler-type=none \
             --tls-cert-file=api.crt --tls-private-key-file=api.key --token-auth-file=tokens.csv --authorization-mode=RBAC --allow-privileged \
             --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key --service-account-issuer=https://sandbox.invalid \
             --service-cluster-ip-range=10.0.0.0/24 --disable-admission-plugins=TaintNodesByCondition,ServiceAccount --profiling=false \
             --client-ca-file=ca.crt --requestheader-client-ca-file=ca.crt --requestheader-allowed-names=nobody \
             --requestheader-username-headers=X-Remote-User --egress-selector-config-file=egress.json",
            self.port
        );
        let api = self.api.insert(Tethered::spawn(
            &self.programs.join("kube-apiserver"),
            &words(&arguments),
            &self.folder,
            "kube-apiserver.log",
        )?);
        let agent = agent(&Trust::CaFile(&self.folder.join("ca.crt")), None, Duration::from_secs(2))?;
        let started = Instant::now();
        let ask = || {
            agent
                .get(format!("https://127.0.0.1:{}/readyz", self.port))
                .header("Authorization", format!("Bearer {}", self.token))
                .call()
        };
        while !ask().is_ok_and(|response| response.status().is_success()) {
            let culprit = if self.etcd.has_exited() { "etcd" } else { "kube-apiserver" };
            if culprit == "etcd" || api.has_exited() || started.elapsed() > Duration::from_secs(180) {
                bail!(
                    "{culprit} did not start:\n{}",
                    last_lines(&fs::read_to_string(self.folder.join(format!("{culprit}.log")))?)
                );
            }
            std::thread::sleep(Duration::from_millis(40));
        }
        Ok(())
    }

    /// Call it after the CRDs are in: the garbage collector looks for new types only every 30 s.
    pub fn start_controllers(&mut self) -> Result<()> {
        let arguments = format!(
            "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=1000 --kube-api-burst=1000 --controllers={CONTROLLERS}"
        );
        self.controllers = Some(Tethered::spawn(
            &self.programs.join("kube-controller-manager"),
            &words(&arguments),
            &self.folder,
            "kube-controller-manager.log",
        )?);
        Ok(())
    }
}

fn words(text: &str) -> Vec<&str> {
    text.split_whitespace().collect()
}

fn egress_configuration() -> serde_json::Value {
    let connection = json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": EGRESS}}});
    json!({
        "apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": connection}],
    })
}

fn write_certificates(folder: &Path) -> Result<()> {
    let authority = Authority::new("operator-e2e sandbox")?;
    // The last name lets a tunnel be tried with a name that only its far side resolves.
    let api = authority.issue(&["127.0.0.1", "::1", "localhost", "api.sandbox.invalid"])?;
    let accounts_key = KeyPair::generate()?;
    let files = [
        ("ca.crt", authority.certificate),
        ("api.crt", api.certificate),
        ("api.key", api.key),
        ("accounts.key", accounts_key.serialize_pem()),
        ("accounts.pub", accounts_key.public_key_pem()),
    ];
    Ok(files.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?)
}
