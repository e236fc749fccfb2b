//! HTTP to things other than the API server: BMCs, Polarion and release downloads.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

/// Which certificates a server may show.
pub enum Trust<'a> {
    System,
    CaFile(&'a Path),
    Anyone,
}

/// What does the cryptography.
#[expect(deprecated, reason = "ring is what kube uses by default")]
pub fn tls_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// rustls cannot choose by itself in a program that has two providers compiled in, as a user's test crate may.
pub fn choose_tls_provider() {
    tls_provider().install_default().ok();
}

/// An agent that returns error statuses as responses.
pub fn agent(trust: &Trust<'_>, proxy: Option<Proxy>, timeout: Duration) -> Result<Agent> {
    choose_tls_provider();
    let roots = match trust {
        Trust::CaFile(path) => {
            let blocks = pem::parse_many(super::files::read_text(path)?)?;
            ensure!(!blocks.is_empty(), "{} holds no PEM certificate", path.display());
            RootCerts::from(blocks.iter().map(|block| Certificate::from_der(block.contents()).to_owned()))
        }
        Trust::System | Trust::Anyone => RootCerts::PlatformVerifier,
    };
    let tls = TlsConfig::builder().root_certs(roots).disable_verification(matches!(trust, Trust::Anyone)).build();
    Ok(Agent::config_builder()
        .tls_config(tls)
        .proxy(proxy)
        .timeout_global(Some(timeout))
        .http_status_as_error(false)
        .build()
        .into())
}

/// The host of `url`, without the brackets of an IPv6 address.
pub fn bare_host(url: &http::Uri) -> Option<&str> {
    url.host().map(|host| host.trim_matches(['[', ']']))
}

/// The host and port that `url` leads to.
pub fn destination(url: &http::Uri) -> (String, u16) {
    let default = if url.scheme_str() == Some("http") { 80 } else { 443 };
    (bare_host(url).unwrap_or_default().to_owned(), url.port_u16().unwrap_or(default))
}

/// The value of an `Authorization` header for `user:password`.
pub fn basic_auth(credentials: &str) -> String {
    crate::redact::learn(credentials);
    format!("Basic {}", BASE64_STANDARD.encode(credentials))
}

/// The lines of a request with no body. Its client sends nothing more until it has an answer, so the buffer cannot
/// swallow any of its data.
pub async fn read_head(client: &mut (impl AsyncRead + Unpin)) -> Result<Vec<String>> {
    let mut lines = BufReader::new(client.take(8192)).lines();
    let mut head = Vec::new();
    while let Some(line) = lines.next_line().await?.filter(|line| !line.is_empty()) {
        head.push(line);
    }
    Ok(head)
}
