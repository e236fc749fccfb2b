//! A faulty wire between the binary and the API server.

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_rustls::TlsConnector;

use super::binary::Desk;
use super::cluster::TestCluster;

#[derive(Default)]
struct Faults {
    is_refusing: bool,
    /// The starts of requests whose reply is to be lost, once each.
    doomed: Vec<String>,
    requests: Vec<String>,
}

/// It takes plain HTTP, so that it can see requests.
pub struct Relay {
    address: SocketAddr,
    faults: Arc<Mutex<Faults>>,
    /// Each message ends the open connections: `true` without a sound.
    severed: watch::Sender<bool>,
}

impl Relay {
    pub fn to(cluster: &TestCluster) -> Self {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(
            cluster.direct.access.config.root_cert.clone().unwrap().into_iter().map(CertificateDer::from),
        );
        let builder =
            rustls::ClientConfig::builder_with_provider(rustls::crypto::CryptoProvider::get_default().unwrap().clone())
                .with_safe_default_protocol_versions()
                .unwrap();
        let tls = TlsConnector::from(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()));
        let (listener, port) = (cluster.runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap(), cluster.port());
        let relay = Self {
            address: listener.local_addr().unwrap(),
            faults: Arc::default(),
            severed: watch::Sender::new(false),
        };
        let (faults, severed) = (relay.faults.clone(), relay.severed.clone());
        cluster.runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, port, tls.clone(), faults.clone(), severed.subscribe()));
            }
        });
        relay
    }

    /// Writes a kubeconfig that leads through the relay, and returns the flag for it.
    pub fn flag(&self, cluster: &TestCluster, desk: &Desk) -> String {
        format!(
            "--kubeconfig {}",
            desk.write("relayed", cluster.kubeconfig_for(&format!("http://{}", self.address)).to_string()).display()
        )
    }

    /// Closes every connection, and refuses new ones until [`Self::mend`].
    pub fn cut(&self) {
        self.faults.lock().is_refusing = true;
        self.severed.send_replace(false);
    }

    pub fn mend(&self) {
        self.faults.lock().is_refusing = false;
    }

    /// The open connections stay open and carry nothing more. New ones work.
    pub fn go_silent(&self) {
        self.severed.send_replace(true);
    }

    pub fn lose_reply_to(&self, request: &str) {
        self.faults.lock().doomed.push(request.to_owned());
    }

    /// The first line of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.faults.lock().requests.clone()
    }
}

async fn carry(
    mut client: TcpStream,
    port: u16,
    tls: TlsConnector,
    faults: Arc<Mutex<Faults>>,
    mut severed: watch::Receiver<bool>,
) -> std::io::Result<()> {
    if faults.lock().is_refusing {
        return Ok(());
    }
    let socket = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true).and(socket.set_nodelay(true))?;
    let mut server = tls.connect("localhost".try_into().unwrap(), socket).await?;
    let (mut up, mut down, mut is_doomed) = (vec![0; 65536], vec![0; 65536], false);
    loop {
        tokio::select! {
            biased;
            _ = severed.changed() => {
                let is_silent = *severed.borrow();
                return if is_silent { std::future::pending().await } else { Ok(()) };
            }
            count = client.read(&mut up) => {
                let count @ 1.. = count? else { return Ok(()) };
                if let Some((line, _)) = String::from_utf8_lossy(&up[..count]).split_once(" HTTP/1.1\r\n") {
                    let mut faults = faults.lock();
                    let doomed = faults.doomed.iter().position(|start| line.starts_with(start) && !line.contains("dryRun"));
                    is_doomed = doomed.map(|index| faults.doomed.remove(index)).is_some();
                    faults.requests.push(line.to_owned());
                }
                server.write_all(&up[..count]).await?;
                server.flush().await?;
            }
            count = server.read(&mut down) => match count? {
                count if count == 0 || is_doomed => return Ok(()),
                count => client.write_all(&down[..count]).await?,
            },
        }
    }
}
