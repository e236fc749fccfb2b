//! The API server's way to services, pods and nodes: a CONNECT proxy on a private socket.

use std::os::fd::AsRawFd;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpStream, UnixListener, UnixStream};

use super::container::port_number;
use super::logs::LogServer;
use super::node::Node;
use crate::access::http::read_head;
use crate::judge::Condition;
use crate::object::{is_terminating, items_at, text_at};
use crate::sandbox::control_plane::EGRESS;

const KUBELET_PORT: u16 = 10250;
const CONNECTED: &[u8] = b"HTTP/1.1 200 OK\r\n\r\n";
const UNREACHABLE: &[u8] = b"HTTP/1.1 502 No program of a Ready pod listens there\r\nContent-Length: 0\r\n\r\n";

/// Starts the proxy.
pub fn listen(node: Arc<Node>) -> Result<()> {
    // The folder's own path may be too long for a socket's address.
    let folder = std::fs::File::open(&node.folder)?;
    let listener = UnixListener::bind(format!("/proc/self/fd/{}/{EGRESS}", folder.as_raw_fd()))?;
    let logs = Arc::new(LogServer::new(node.clone())?);
    tokio::spawn(async move {
        while let Ok((api, _)) = listener.accept().await {
            tokio::spawn(serve(node.clone(), logs.clone(), api));
        }
    });
    Ok(())
}

async fn serve(node: Arc<Node>, logs: Arc<LogServer>, mut api: UnixStream) -> Result<()> {
    let head = read_head(&mut api).await?;
    let destination = head.first().and_then(|line| line.split(' ').nth(1)?.rsplit_once(':'));
    let (address, port) = destination.context("not a CONNECT request")?;
    let port = port.parse()?;
    if port == KUBELET_PORT {
        api.write_all(CONNECTED).await?;
        return logs.serve(api).await;
    }
    let Some(mut program) = connect(&node, address, port).await? else { return Ok(api.write_all(UNREACHABLE).await?) };
    api.write_all(CONNECTED).await?;
    program.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut api, &mut program).await?;
    Ok(())
}

/// A connection to the pod, or to a pod of the service, that has this address.
async fn connect(node: &Node, address: &str, port: u16) -> Result<Option<TcpStream>> {
    if node.networks.lock().is_empty() {
        return Ok(None);
    }
    let services = node.kit.read("services -A").await?;
    let service = services.iter().find(|service| service["spec"]["clusterIP"] == address);
    for pod in node.kit.read("pods -A").await? {
        let port = match service {
            Some(service) => target_port(service, port, &pod),
            None => (pod["status"]["podIP"] == address).then_some(port),
        };
        if let Some(port) = port
            && let Some(stream) = node.connect(&pod, port).await
        {
            return Ok(Some(stream));
        }
    }
    Ok(None)
}

/// The port of `pod` to which `port` of `service` leads, if it leads to that pod.
fn target_port(service: &Value, port: u16, pod: &Value) -> Option<u16> {
    let selector = service["spec"]["selector"].as_object()?;
    let is_an_endpoint = text_at(pod, "/metadata/namespace") == text_at(service, "/metadata/namespace")
        && selector.iter().all(|(label, value)| pod["metadata"]["labels"][label] == *value)
        && Condition::is_true(pod, "Ready")
        && !is_terminating(pod);
    let entry = items_at(service, "/spec/ports").iter().find(|entry| entry["port"] == port)?;
    port_number(pod, &entry["targetPort"]).filter(|_| is_an_endpoint)
}
