//! A faulty wire between the binary and the API server.

use std::net::SocketAddr;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{oneshot, watch};
use tokio_rustls::TlsConnector;

use super::binary::Desk;
use super::cluster::TestCluster;

/// What the wire does to one request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    /// It arrives, and the connection closes in place of its reply.
    LostReply,
    /// A gateway gives up with 504, and it arrives after this all the same.
    Late(Duration),
    /// It is turned away with 429.
    Throttled,
}

/// A request that waits to be told its fault.
pub struct Held {
    /// Its method and path.
    pub line: String,
    fault: oneshot::Sender<Fault>,
}

impl Held {
    pub fn is_a_write(&self) -> bool {
        !self.line.starts_with("GET") && !self.line.contains("dryRun") && !self.line.contains("accessreviews")
    }

    pub fn release(self, fault: Fault) {
        self.fault.send(fault).ok();
    }
}

#[derive(Default)]
struct Faults {
    is_refusing: bool,
    /// The starts of requests that are to meet a fault, once each.
    doomed: Vec<(String, Fault)>,
    /// One request in this many is throttled.
    throttling: Option<usize>,
    director: Option<mpsc::Sender<Held>>,
    /// How many late requests are still on their way.
    late: usize,
    requests: Vec<String>,
}

impl Faults {
    /// Records a request. The answer comes at once, unless a director has to give it.
    fn take(&mut self, line: &str) -> oneshot::Receiver<Fault> {
        self.requests.push(line.to_owned());
        let (fault, answer) = oneshot::channel();
        let held = Held { line: line.to_owned(), fault };
        let doomed = self.doomed.iter().position(|(start, _)| line.starts_with(start) && !line.contains("dryRun"));
        match (doomed, &self.director) {
            (Some(index), _) => held.release(self.doomed.remove(index).1),
            _ if self.throttling.is_some_and(|every| self.requests.len().is_multiple_of(every)) => {
                held.release(Fault::Throttled)
            }
            (None, Some(director)) => drop(director.send(held)),
            (None, None) => {}
        }
        answer
    }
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
        let listener = cluster.runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = cluster.port();
        let relay = Self {
            address: listener.local_addr().unwrap(),
            faults: Arc::default(),
            severed: watch::Sender::new(false),
        };
        let faults = relay.faults.clone();
        let severed = relay.severed.clone();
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
        self.doom(request, Fault::LostReply);
    }

    /// The next request that starts with `request` meets `fault`.
    pub fn doom(&self, request: &str, fault: Fault) {
        self.faults.lock().doomed.push((request.to_owned(), fault));
    }

    pub fn throttle_one_in(&self, requests: usize) {
        self.faults.lock().throttling = Some(requests);
    }

    /// From now on each request waits for the receiver. One that is dropped goes through.
    pub fn direct(&self) -> mpsc::Receiver<Held> {
        let (director, requests) = mpsc::channel();
        self.faults.lock().director = Some(director);
        requests
    }

    pub fn await_late_requests(&self) {
        super::until("the late requests", || (self.faults.lock().late == 0).then_some(()));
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
    let mut up = vec![0; 65536];
    let mut down = vec![0; 65536];
    let mut is_doomed = false;
    loop {
        tokio::select! {
            biased;
            _ = severed.changed() => {
                let is_silent = *severed.borrow();
                return if is_silent { std::future::pending().await } else { Ok(()) };
            }
            count = client.read(&mut up) => {
                let count @ 1.. = count? else { return Ok(()) };
                let mut request = up[..count].to_vec();
                let line = String::from_utf8_lossy(&request).split_once(" HTTP/1.1\r\n").map(|(line, _)| line.to_owned());
                // Pings are no requests.
                if let Some(line) = line.filter(|line| line != "OPTIONS *") {
                    let answer = faults.lock().take(&line);
                    match answer.await.unwrap_or(Fault::None) {
                        Fault::Throttled => return refuse(&mut client, 429, &mut request).await,
                        Fault::Late(delay) => {
                            faults.lock().late += 1;
                            let delivery = async {
                                refuse(&mut client, 504, &mut request).await.ok();
                                tokio::time::sleep(delay).await;
                                server.write_all(&request).await?;
                                server.flush().await?;
                                server.read(&mut down).await.map(drop)
                            };
                            let delivered = delivery.await;
                            faults.lock().late -= 1;
                            return delivered;
                        }
                        fault => is_doomed = fault == Fault::LostReply,
                    }
                }
                server.write_all(&request).await?;
                server.flush().await?;
            }
            count = server.read(&mut down) => match count? {
                count if count == 0 || is_doomed => return Ok(()),
                count => client.write_all(&down[..count]).await?,
            },
        }
    }
}

/// Answers in the server's place, and adds the rest of the request to `request`.
async fn refuse(client: &mut TcpStream, status: u16, request: &mut Vec<u8>) -> std::io::Result<()> {
    let read_on = async { while client.read_buf(request).await.is_ok_and(|count| count > 0) {} };
    tokio::time::timeout(Duration::from_millis(10), read_on).await.ok();
    client.write_all(format!("HTTP/1.1 {status} No\r\nConnection: close\r\nContent-Length: 0\r\n\r\n").as_bytes()).await
}
