//! A loopback CONNECT proxy into the lab. Names resolve on the far side, so TLS verification stays on.
//! A random password closes it to other local users, and it leads only where the run has allowed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use http::Uri;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::http::{basic_auth, destination, read_head};
use super::ssh::{Preload, SshHost};
use crate::text::{random_token, sha256};

const USER: &str = "e2e";

/// A local proxy whose connections go through the lab host.
pub struct Tunnel {
    port: u16,
    password: String,
    shared: Arc<Shared>,
    _listening: DropGuard,
}

struct Shared {
    ssh: Arc<SshHost>,
    authorization_hash: String,
    /// Each destination, with the lab's own proxy if it needs one.
    allowed: Mutex<HashMap<(String, u16), Option<Uri>>>,
    last_failure: Mutex<Option<String>>,
}

impl Tunnel {
    /// Starts it on loopback.
    pub async fn listen(ssh: Arc<SshHost>) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.context("cannot listen on loopback")?;
        let port = listener.local_addr()?.port();
        let password = random_token();
        let credentials = format!("{USER}:{password}");
        let authorization_hash = sha256(basic_auth(&credentials).as_bytes());
        let shared =
            Arc::new(Shared { ssh, authorization_hash, allowed: Mutex::default(), last_failure: Mutex::default() });
        let stop = CancellationToken::new();
        let served = shared.clone();
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            loop {
                match listener.accept().await {
                    Ok((client, _)) => drop(tokio::spawn(served.clone().serve(client))),
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        }));
        Ok(Self { port, password, shared, _listening: stop.drop_guard() })
    }

    /// The proxy's URL, password included.
    pub fn url(&self) -> String {
        format!("http://{USER}:{}@127.0.0.1:{}", self.password, self.port)
    }

    /// Its address, for HTTP clients.
    pub fn proxy(&self) -> Result<ureq::Proxy> {
        let proxy = ureq::Proxy::builder(ureq::ProxyProtocol::Http).host("127.0.0.1").port(self.port);
        Ok(proxy.username(USER).password(&self.password).force_tunnel(true).build()?)
    }

    /// Lets clients connect to `destination`, by way of an `upstream` proxy if there is one.
    pub fn allow(&self, destination: (String, u16), upstream: Option<Uri>) {
        self.shared.allowed.lock().insert(destination, upstream);
    }

    /// Why the latest connection failed, if it did. A proxy's client is told only that it failed.
    pub fn last_failure(&self) -> Option<String> {
        self.shared.last_failure.lock().clone()
    }
}

impl Shared {
    async fn serve(self: Arc<Self>, mut client: TcpStream) -> Result<()> {
        let head = tokio::time::timeout(Duration::from_secs(10), read_head(&mut client)).await??;
        let mut headers = head.iter().filter_map(|line| line.split_once(':'));
        let is_authorized = headers.any(|(name, value)| {
            name.eq_ignore_ascii_case("proxy-authorization")
                && sha256(value.trim().as_bytes()) == self.authorization_hash
        });
        let authority =
            head.first().and_then(|line| line.strip_prefix("CONNECT ")?.split(' ').next()).unwrap_or_default();
        let target = authority.parse().map(|authority| destination(&authority)).unwrap_or_default();
        let upstream = self.allowed.lock().get(&target).cloned();
        let refusal = match upstream {
            _ if !is_authorized => "407 Proxy Authentication Required",
            None => "403 Forbidden",
            Some(upstream) => {
                let ((host, port), preload) = match upstream {
                    None => (target, Preload { to_local: b"HTTP/1.1 200 OK\r\n\r\n".into(), ..Preload::default() }),
                    Some(proxy) => (
                        destination(&proxy),
                        Preload { to_remote: connect_request(authority, &proxy), ..Preload::default() },
                    ),
                };
                client.set_nodelay(true)?;
                let opened = self.ssh.forward(&host, port, &client, preload).await;
                *self.last_failure.lock() = opened.as_ref().err().map(|error| format!("{error:#}"));
                if opened.is_ok() {
                    return Ok(());
                }
                "502 Bad Gateway"
            }
        };
        Ok(client.write_all(format!("HTTP/1.1 {refusal}\r\nContent-Length: 0\r\n\r\n").as_bytes()).await?)
    }
}

fn connect_request(authority: &str, proxy: &Uri) -> Vec<u8> {
    let credentials = proxy.authority().and_then(|authority| authority.as_str().rsplit_once('@'));
    let header = credentials.map(|(credentials, _)| format!("Proxy-Authorization: {}\r\n", basic_auth(credentials)));
    format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n{}\r\n", header.unwrap_or_default()).into_bytes()
}
