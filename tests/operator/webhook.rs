//! The validating webhook.

use std::sync::Arc;

use anyhow::Result;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

/// Serves it on a fixed port of every address, as real operators do.
pub async fn serve() -> Result<()> {
    let certificates = CertificateDer::pem_file_iter("/etc/widget/tls/tls.crt")?.collect::<Result<_, _>>()?;
    let key = PrivateKeyDer::from_pem_file("/etc/widget/tls/tls.key")?;
    #[expect(deprecated, reason = "only one provider is compiled in")]
    let configuration = rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(certificates, key)?;
    let acceptor = TlsAcceptor::from(Arc::new(configuration));
    let listener = TcpListener::bind("0.0.0.0:9443").await?;
    loop {
        tokio::spawn(answer(acceptor.clone(), listener.accept().await?.0));
    }
}

async fn answer(acceptor: TlsAcceptor, stream: TcpStream) -> Result<()> {
    let mut stream = BufReader::new(acceptor.accept(stream).await?);
    let mut length = 0;
    let mut line = String::new();
    while stream.read_line(&mut line).await? > 2 {
        if let Some(value) = std::mem::take(&mut line).to_lowercase().strip_prefix("content-length:") {
            length = value.trim().parse()?;
        }
    }
    let mut body = vec![0; length];
    stream.read_exact(&mut body).await?;
    let request = serde_json::from_slice::<Value>(&body)?["request"].take();
    let is_allowed = request["object"]["spec"]["replicas"].as_u64() <= Some(5);
    let response =
        json!({"uid": request["uid"], "allowed": is_allowed, "status": {"message": "at most five replicas"}});
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    let reply = format!("HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n{review}");
    stream.write_all(reply.as_bytes()).await?;
    Ok(stream.shutdown().await?)
}
