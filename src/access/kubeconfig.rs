//! A kubeconfig to a client configuration. kube's own loader is not used: it falls back to anonymous
//! access, quotes the file in its errors, and would let a fetched file run programs here.

use std::path::Path;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::Config;

use super::files::{read_text, resolve};
use crate::parse::{InputError, Node, yaml};
use crate::redact;
use crate::text::suggestion;

const FILE_KEYS: [&str; 3] = ["client-certificate", "client-key", "tokenFile"];

/// Where a kubeconfig was read, which decides what it may refer to.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// The user's own file, in this folder.
    Local(&'a Path),
    /// Read from a lab host, and trusted for nothing but that lab.
    Fetched,
}

/// The settings of one context of a kubeconfig.
pub fn load(file: &str, text: &str, context: Option<&str>, origin: Origin<'_>) -> Result<Config> {
    let root = yaml::document(file, text)?;
    let current = root.get("current-context").and_then(|node| node.text().ok());
    let name = context.or(current).ok_or_else(|| root.error("there is no current-context; name one with --context"))?;
    let context = entry(&root, "context", name)?;
    let cluster = entry(&root, "cluster", field(context, "cluster")?.text()?)?;
    let user = entry(&root, "user", field(context, "user")?.text()?)?;
    let server = field(cluster, "server")?;
    let mut config = Config::new(server.parse()?);
    config.default_retry = false;
    config.accept_invalid_certs =
        cluster.get("insecure-skip-tls-verify").map(Node::boolean).transpose()?.unwrap_or(false);
    config.tls_server_name = cluster.get("tls-server-name").map(Node::owned_text).transpose()?;
    redact::learn_from_url(cluster.get("proxy-url").and_then(Node::scalar).unwrap_or_default());
    config.proxy_url = cluster.get("proxy-url").filter(|url| url.text().is_ok()).map(Node::parse).transpose()?;
    let mut credentials = user.to_json();
    let mut authority = cluster.get("certificate-authority-data").map(decode).transpose()?;
    match origin {
        Origin::Local(folder) => {
            for key in FILE_KEYS {
                if let Some(path) = user.get(key) {
                    credentials[key] = resolve(folder, path.text()?).display().to_string().into();
                }
            }
            if let (None, Some(path)) = (&authority, cluster.get("certificate-authority")) {
                authority = Some(read_text(&resolve(folder, path.text()?))?.into_bytes());
            }
        }
        Origin::Fetched => refuse_local_effects(cluster, user, server, &config)?,
    }
    for key in ["client-certificate-data", "client-key-data"] {
        if let Some(data) = user.get(key) {
            credentials[key] = BASE64_STANDARD.encode(decode(data)?).into();
        }
    }
    ["token", "password"].iter().filter_map(|key| credentials[key].as_str()).for_each(redact::learn);
    if let Some(key) = credentials["client-key-data"].as_str() {
        redact::learn_encoded(key);
    }
    config.auth_info =
        serde_json::from_value(credentials).map_err(|_| user.error("a key of this user has the wrong type"))?;
    if let Some(authority) = authority {
        let blocks = pem::parse_many(authority)
            .with_context(|| format!("{}: the certificate authority is not PEM", cluster.place))?;
        config.root_cert = Some(blocks.into_iter().map(pem::Pem::into_contents).collect());
    }
    Ok(config)
}

fn refuse_local_effects(cluster: &Node, user: &Node, server: &Node, config: &Config) -> Result<(), InputError> {
    let mut keys = ["exec", "auth-provider"]
        .iter()
        .chain(&FILE_KEYS)
        .map(|key| (user, key))
        .chain([(cluster, &"certificate-authority")]);
    if let Some((key, node)) =
        keys.find_map(|(section, key)| Some((key, section.get(key).filter(|node| !node.is_null())?)))
    {
        return Err(node.error(format!(
            "a fetched kubeconfig may not run a program or read a file here, as `{key}` would; embed the credentials with `oc config view --flatten --minify`"
        )));
    }
    if config.accept_invalid_certs || config.cluster_url.scheme_str() != Some("https") {
        Err(server.error("a fetched kubeconfig must verify TLS; use https, and certificate-authority-data in place of insecure-skip-tls-verify"))
    } else {
        Ok(())
    }
}

fn field<'a>(node: &'a Node, key: &str) -> Result<&'a Node, InputError> {
    node.get(key).ok_or_else(|| node.error(format!("`{key}` is missing")))
}

/// The `cluster`, `user` or `context` called `name`.
fn entry<'a>(root: &'a Node, kind: &str, name: &str) -> Result<&'a Node, InputError> {
    let list = field(root, &format!("{kind}s"))?;
    let name_of = |entry: &'a Node| entry.get("name").and_then(Node::scalar);
    let found = list.items().iter().find(|entry| name_of(entry) == Some(name));
    let found = found.ok_or_else(|| {
        list.error(format!("there is no {kind} `{name}`{}", suggestion(name, list.items().iter().filter_map(name_of))))
    })?;
    field(found, kind).and_then(|section| section.entries().map(|_| section))
}

fn decode(node: &Node) -> Result<Vec<u8>, InputError> {
    BASE64_STANDARD
        .decode(node.text()?.split_whitespace().collect::<String>())
        .map_err(|_| node.error("this is not base64"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "current-context: c\ncontexts: [{name: c, context: {cluster: k, user: u}}]\nclusters: [{name: k, cluster: {server: 'https://api:6443'}}]\nusers: [{name: u, user: {token: planted-token}}]\n";

    #[rstest::rstest]
    #[case("token: planted-token", "exec: {command: touch}", "may not run a program")]
    #[case("token: planted-token", "tokenFile: /etc/shadow", "`tokenFile`")]
    #[case("server:", "certificate-authority: /etc/ca, server:", "`certificate-authority`")]
    #[case("server:", "insecure-skip-tls-verify: true, server:", "must verify TLS")]
    #[case("user: u}", "user: x}", "config:4: there is no user `x`")]
    #[case("planted-token}}]", "planted-token", "not valid YAML")]
    fn a_fetched_file_is_refused(#[case] from: &str, #[case] to: &str, #[case] message: &str) {
        assert!(load("config", FILE, None, Origin::Fetched).is_ok());
        let error = load("config", &FILE.replace(from, to), None, Origin::Fetched).unwrap_err().to_string();
        assert!(error.contains(message) && !error.contains("planted"), "{error}");
    }
}
