//! Runs a program under bubblewrap, in a network whose only way out leads to the sandbox's API server.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::net::Ipv4Addr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::mounts::{self, Mount};
use super::network::Network;
use crate::sandbox::process::{Tethered, output_of};

/// The program is root in name only. With another user, bubblewrap would nest a namespace that [`Network`] cannot use.
const ISOLATION: &str = "--unshare-all --unshare-user --uid 0 --gid 0 --cap-drop ALL --as-pid-1";
/// The options go through a file, since a container's variables may be secrets. The gate holds the program back.
const START: &str =
    r#"exec env -i "$(command -v bwrap)" --args 4 --info-fd 5 --block-fd 6 -- "$@" 4<options 5>info 6<>gate"#;
/// What the program prints, in its folder.
pub const LOG: &str = "log";
/// Where a kubelet begins a new file.
const LONGEST_LOG: u64 = 10 << 20;

/// All that a program is started with.
pub struct Invocation {
    pub file: PathBuf,
    /// The name under which it is run. Some programs are several in one.
    pub name: OsString,
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
    pub mounts: Vec<Mount>,
    pub host_name: String,
}

/// A running program. It is killed when this is dropped.
pub struct Jail {
    process: Tethered,
    pid: Pid,
    log: fs::File,
    pub network: Arc<Network>,
    _relaying: DropGuard,
}

/// Fails with the cause if this machine cannot isolate a program.
pub fn ensure_possible() -> Result<()> {
    let mut trial = Command::new("bwrap");
    trial.args(ISOLATION.split(' ')).args(["--ro-bind", "/", "/", "--proc", "/proc", "true"]);
    output_of(&mut trial).map(drop).context("a program needs the package bubblewrap, and user namespaces")
}

impl Invocation {
    fn path(&self) -> PathBuf {
        Path::new("/run/operator-e2e").join(&self.name)
    }

    fn options(&self) -> Result<Vec<u8>> {
        let here = std::env::current_dir().unwrap_or_else(|_| "/".into());
        let wanted = [self.file.parent().unwrap_or(&here).to_owned(), here.clone()];
        let mounts = [self.mounts.as_slice(), &[Mount::read_only(&self.file, self.path())]].concat();
        let mut words: Vec<OsString> = ISOLATION.split(' ').map(Into::into).collect();
        words.extend(["--hostname".into(), self.host_name.clone().into(), "--chdir".into(), here.into()]);
        words.extend(mounts::arguments(&mounts, &wanted));
        for (name, value) in &self.environment {
            ensure!(!value.contains('\0'), "the variable {name} holds a NUL byte");
            words.extend(["--setenv".into(), name.into(), value.into()]);
        }
        Ok(words.iter().flat_map(|word| word.as_bytes().iter().chain(&[0])).copied().collect())
    }
}

impl Jail {
    /// Starts the program, with its own files in `folder`. It finds the API server at its usual port.
    pub async fn start(invocation: &Invocation, folder: &Path, api_port: u16) -> Result<Self> {
        let [options, info, gate] = ["options", "info", "gate"].map(|name| folder.join(name));
        fs::write(options, invocation.options()?)?;
        fs::write(&info, "")?;
        fs::remove_file(&gate).ok();
        rustix::fs::mkfifoat(rustix::fs::CWD, &gate, rustix::fs::Mode::RWXU)?;
        let mut words: Vec<OsString> = vec!["-c".into(), START.into(), "jail".into(), invocation.path().into()];
        words.extend(invocation.arguments.iter().map(Into::into));
        let mut process = Tethered::spawn(Path::new("sh"), &words, folder, LOG)?;
        let pid = loop {
            let said = serde_json::from_slice::<Value>(&fs::read(&info)?).unwrap_or_default();
            if let Some(pid) = said["child-pid"].as_i64().and_then(|pid| Pid::from_raw(pid.try_into().ok()?)) {
                break pid;
            }
            ensure!(!process.has_exited(), "bubblewrap did not start");
            tokio::time::sleep(Duration::from_millis(2)).await;
        };
        let network = Network::of(pid.as_raw_pid())?;
        let relaying = CancellationToken::new();
        tokio::spawn(relaying.clone().run_until_cancelled_owned(relay(network.listen(api_port).await?, api_port)));
        // Opened for reading too, it does not wait for a reader that may have died.
        std::io::Write::write_all(&mut fs::File::options().read(true).write(true).open(gate)?, b"\n")?;
        let log = fs::File::options().append(true).open(folder.join(LOG))?;
        Ok(Self { process, pid, log, network, _relaying: relaying.drop_guard() })
    }

    /// Waits for its exit code, and meanwhile keeps its log from filling the disk.
    pub async fn exit(&mut self) -> i32 {
        loop {
            if let Some(code) = self.process.exit_code() {
                return code;
            }
            if self.log.metadata().is_ok_and(|log| log.len() > LONGEST_LOG) {
                self.log.set_len(0).ok();
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }

    /// Asks it to end, and kills it after `grace`.
    pub async fn stop(mut self, grace: Duration) {
        if !self.process.has_exited() {
            kill_process(self.pid, Signal::TERM).ok();
            tokio::time::timeout(grace, self.exit()).await.ok();
        }
    }
}

async fn relay(listener: TcpListener, port: u16) {
    while let Ok((mut program, _)) = listener.accept().await {
        tokio::spawn(async move {
            let mut api = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
            api.set_nodelay(true)?;
            program.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut program, &mut api).await
        });
    }
}
