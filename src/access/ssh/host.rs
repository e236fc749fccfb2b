//! One connection to one host, made again whenever it has died.

use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use socket2::{Socket, TcpKeepalive};
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::{Mutex, Semaphore};

use super::config::{Destination, SshSettings};
use super::login::log_in;
use super::pump::{Link, OpenError, Preload, Purpose};
use crate::access::shell::{self, Output};

const MOST_HOPS: usize = 8;
/// sshd allows ten command channels on a connection.
const MOST_COMMANDS: usize = 8;

/// A destination that drops packets is left alone for this long, or it would starve the commands that could mend it.
const REST_AFTER_A_HANG: Duration = Duration::from_secs(20);

/// One SSH host, with a connection that is opened again when it drops.
pub struct SshHost {
    settings: SshSettings,
    via: Option<Arc<SshHost>>,
    link: Mutex<Option<Arc<Link>>>,
    commands: Semaphore,
    /// The destination whose open last hung, and when.
    stuck: parking_lot::Mutex<Option<(Purpose, Instant)>>,
}

impl SshHost {
    fn new(settings: SshSettings, via: Option<Arc<Self>>) -> Arc<Self> {
        Arc::new(Self {
            settings,
            via,
            link: Mutex::default(),
            commands: Semaphore::new(MOST_COMMANDS),
            stuck: parking_lot::Mutex::default(),
        })
    }

    /// Works out the route. The connection is made on first use.
    pub async fn resolve(destination: &Destination) -> Result<Arc<Self>> {
        let mut hops = vec![SshSettings::resolve(destination).await?];
        // As in OpenSSH, only the first hop's own jumps count.
        while let Some(jumps) = hops.last().map(|hop| hop.jump.clone()).filter(|jumps| !jumps.is_empty()) {
            ensure!(
                hops.len() + jumps.len() <= MOST_HOPS,
                "the route to {} has more than {MOST_HOPS} hops; do its jump hosts form a loop?",
                destination.host
            );
            for mut jump in jumps.into_iter().rev() {
                jump.known_hosts = jump.known_hosts.or(destination.known_hosts.clone());
                let mut settings = SshSettings::resolve(&jump).await?;
                settings.identities.extend(destination.identity.clone());
                hops.push(settings);
            }
        }
        hops.into_iter().rev().fold(None, |via, settings| Some(Self::new(settings, via))).context("the route is empty")
    }

    /// A node behind `via`, whose key is pinned as `key_name` in the file `pins`.
    pub async fn behind(
        via: &Arc<Self>,
        destination: &Destination,
        key_name: &str,
        pins: PathBuf,
    ) -> Result<Arc<Self>> {
        let mut settings = SshSettings::resolve(destination).await?;
        if destination.identity.is_none() {
            settings.identities = via.settings.identities.clone();
        }
        let settings =
            SshSettings { key_name: key_name.to_owned(), known_hosts: vec![pins], pin_on_first_use: true, ..settings };
        Ok(Self::new(settings, Some(via.clone())))
    }

    /// What messages call it.
    pub fn name(&self) -> String {
        let SshSettings { user, host, port, .. } = &self.settings;
        match (*port, host.contains(':')) {
            (22, _) => format!("{user}@{host}"),
            (_, true) => format!("{user}@[{host}]:{port}"),
            (_, false) => format!("{user}@{host}:{port}"),
        }
    }

    /// The way to it, in words.
    pub fn route(&self) -> String {
        match (&self.via, &self.settings.proxy_command) {
            (Some(via), _) => format!("{} -> ssh {}", via.route(), self.name()),
            (None, Some(_)) => format!("ProxyCommand -> ssh {}", self.name()),
            (None, None) => format!("ssh {}", self.name()),
        }
    }

    /// Runs a script with `sh`.
    pub async fn run(&self, script: &str, timeout: Duration) -> Result<Output> {
        self.run_in("sh -s", script, timeout).await
    }

    /// Runs a script in the shell that `command` starts.
    pub async fn run_in(&self, command: &str, script: &str, timeout: Duration) -> Result<Output> {
        let _slot = self.commands.acquire().await?;
        let (ours, theirs) = UnixStream::pair()?;
        self.attach(Purpose::Exec(command.to_owned()), &theirs, Preload::default()).await?;
        drop(theirs);
        shell::run(ours, script, timeout).await
    }

    /// A stream to `host`, a name that this host resolves.
    pub async fn open_stream(&self, host: &str, port: u16) -> Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        self.forward(host, port, &theirs, Preload::default()).await?;
        Ok(ours)
    }

    /// Joins a local socket to `host`.
    pub async fn forward(&self, host: &str, port: u16, socket: &(impl AsFd + Sync), preload: Preload) -> Result<()> {
        self.attach(Purpose::Forward { host: host.to_owned(), port }, socket, preload).await
    }

    async fn attach(&self, purpose: Purpose, socket: &(impl AsFd + Sync), preload: Preload) -> Result<()> {
        let mut dead = None;
        // Nothing has been sent when an open fails, so trying again on a new connection is safe.
        for _ in 0..2 {
            let link = self.link(dead.take()).await?;
            if let Some((Purpose::Forward { host, port }, _)) = self
                .stuck
                .lock()
                .as_ref()
                .filter(|(stuck, since)| *stuck == purpose && since.elapsed() < REST_AFTER_A_HANG)
            {
                bail!("{} gets no answer from {host} on port {port}", self.name());
            }
            match (
                link.attach(purpose.clone(), socket.as_fd().try_clone_to_owned()?.into(), preload.clone()).await,
                &purpose,
            ) {
                (Ok(()), _) => return Ok(()),
                (Err(OpenError::ConnectionLost), _) => dead = Some(link),
                (Err(OpenError::TimedOut), _) => {
                    (dead, *self.stuck.lock()) = (Some(link), Some((purpose.clone(), Instant::now())))
                }
                (Err(OpenError::Refused(why)), Purpose::Exec(_)) => {
                    bail!("{} refused to run a command: {why}", self.name())
                }
                (Err(OpenError::Refused(why)), Purpose::Forward { host, port }) => bail!(
                    "{} cannot reach {host} on port {port} ({why}); check that it is up, that the name resolves there, and that sshd has AllowTcpForwarding",
                    self.name()
                ),
            }
        }
        bail!("the SSH connection to {} was lost, or its channel did not open in time", self.name())
    }

    /// The live connection, or a new one if there is none or it is `dead`.
    async fn link(&self, dead: Option<Arc<Link>>) -> Result<Arc<Link>> {
        let mut current = self.link.lock().await;
        current.take_if(|link| dead.as_ref().is_some_and(|dead| Arc::ptr_eq(link, dead)));
        if let Some(link) = &*current {
            return Ok(link.clone());
        }
        let socket = self.transport().await?;
        let second = socket.try_clone()?;
        let settings = self.settings.clone();
        let session = tokio::task::spawn_blocking(move || log_in(socket, &settings)).await??;
        tracing::debug!("connected: {}", self.route());
        Ok(current.insert(Arc::new(Link::start(session, second)?)).clone())
    }

    /// Boxed, because a jump host's connection is made the same way.
    fn transport(&self) -> futures::future::BoxFuture<'_, Result<Socket>> {
        Box::pin(async move {
            let SshSettings { host, port, proxy_command, .. } = &self.settings;
            if let Some(via) = &self.via {
                return Ok(via.open_stream(host, *port).await?.into_std()?.into());
            }
            if let Some(command) = proxy_command {
                let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
                let input = OwnedFd::from(theirs.try_clone()?);
                let output = OwnedFd::from(theirs);
                // In its own process group, so that Ctrl-C leaves the route up for the undo.
                let mut proxy = tokio::process::Command::new("sh");
                proxy
                    .args(["-c", &format!("exec {command}")])
                    .stdin(input)
                    .stdout(output)
                    .process_group(0)
                    .spawn()
                    .context("cannot start the ProxyCommand")?;
                return Ok(ours.into());
            }
            let connected =
                tokio::time::timeout(Duration::from_secs(10), TcpStream::connect((host.as_str(), *port))).await;
            let stream = connected.map_err(std::io::Error::from).flatten();
            let stream = stream.map_err(|error| {
                anyhow!("cannot connect to {host} on port {port}: {error}; check the name, the VPN, and that sshd runs")
            })?;
            stream.set_nodelay(true)?;
            let socket = Socket::from(stream.into_std()?);
            socket.set_tcp_keepalive(
                &TcpKeepalive::new().with_time(Duration::from_secs(15)).with_interval(Duration::from_secs(5)),
            )?;
            Ok(socket)
        })
    }
}
