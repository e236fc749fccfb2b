//! The part of a kubelet's API that `oc logs` uses.

use std::io::{Read, Seek};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio_rustls::TlsAcceptor;

use super::jail::LOG;
use super::node::Node;
use super::pod::PREVIOUS_LOG;
use crate::access::http::{read_head, tls_provider};
use crate::object::uid;

/// Serves the logs of all nodes.
pub struct LogServer {
    node: Arc<Node>,
    acceptor: TlsAcceptor,
}

/// The last `count` lines of `log`.
fn tail(log: &[u8], count: usize) -> &[u8] {
    let length: usize = log.split_inclusive(|byte| *byte == b'\n').rev().take(count).map(<[u8]>::len).sum();
    &log[log.len() - length..]
}

impl LogServer {
    pub fn new(node: Arc<Node>) -> Result<Self> {
        // The API server does not verify it.
        let identity = node.kit.service_ca.issue(&["kubelet"])?;
        let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes())?;
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?;
        let configuration = rustls::ServerConfig::builder_with_provider(tls_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)?;
        Ok(Self { node, acceptor: Arc::new(configuration).into() })
    }

    /// Answers one request.
    pub async fn serve(&self, api: UnixStream) -> Result<()> {
        let mut api = self.acceptor.accept(api).await?;
        let head = read_head(&mut api).await?;
        let url: http::Uri = head.first().and_then(|line| line.split(' ').nth(1)).context("no request")?.parse()?;
        if let ["", "containerLogs", namespace, pod, container] = url.path().split('/').collect::<Vec<_>>()[..] {
            api.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n").await?;
            self.send(&mut api, &format!("pod/{pod} -n {namespace}"), container, url.query().unwrap_or_default())
                .await?;
        } else {
            api.write_all(
                b"HTTP/1.1 501 Not Implemented\r\nConnection: close\r\n\r\nthe sandbox's nodes serve only logs",
            )
            .await?;
        }
        Ok(api.shutdown().await?)
    }

    async fn send(&self, api: &mut (impl AsyncWrite + Unpin), pod: &str, container: &str, query: &str) -> Result<()> {
        let option = |name: &str| query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        let number = |name: &str| option(name).and_then(|text| text.parse().ok()).unwrap_or(usize::MAX);
        let Some(pod) = self.node.kit.get(pod).await? else { return Ok(()) };
        let folder = self.node.folder_of(&pod).join("containers").join(container);
        let is_previous = option("previous") == Some("true");
        let key = (uid(&pod).to_owned(), container.to_owned());
        let is_running = || self.node.networks.lock().contains_key(&key);
        // Until its restart, the log of a program that has exited is the previous one too.
        let name = if is_previous && is_running() { PREVIOUS_LOG } else { LOG };
        // A stand-in has printed nothing.
        let Ok(mut file) = std::fs::File::open(folder.join(name)) else { return Ok(()) };
        let mut lines = number("tailLines");
        let mut room = number("limitBytes");
        loop {
            let goes_on = option("follow") == Some("true") && !is_previous && is_running();
            if file.metadata()?.len() < file.stream_position()? {
                file.rewind()?;
            }
            let mut more = Vec::new();
            file.read_to_end(&mut more)?;
            let more = tail(&more, std::mem::replace(&mut lines, usize::MAX));
            let more = &more[..more.len().min(room)];
            api.write_all(more).await?;
            api.flush().await?;
            room -= more.len();
            if !goes_on || room == 0 {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}
