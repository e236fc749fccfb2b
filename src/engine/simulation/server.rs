//! An API server that plays a history, behind the history's faulty link.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use http::{Method, Request, Response};
use http_body::Frame;
use http_body_util::StreamBody;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::history::{Fault, History, NAMES, TYPES, Time, Trouble};

type Body = StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>;

pub struct Server {
    pub history: History,
    pub start: Instant,
}

fn line(value: &Value) -> io::Result<Frame<Bytes>> {
    Ok(Frame::data(format!("{value}\n").into()))
}

fn reply(code: u16, body: &Value) -> Response<Body> {
    Response::builder().status(code).body(StreamBody::new(stream::iter([line(body)]).boxed())).unwrap()
}

impl Server {
    pub fn client(self: &Arc<Self>) -> kube::Client {
        let server = self.clone();
        kube::Client::new(tower::service_fn(move |request| server.clone().serve(request)), "default")
    }

    fn now(&self) -> Time {
        self.start.elapsed().as_millis() as Time
    }

    async fn until(&self, time: Time) {
        sleep_until(self.start + Duration::from_millis(time)).await;
    }

    fn fault_at(&self, time: Time) -> Option<Fault> {
        self.history.fault.filter(|fault| (fault.from..fault.until).contains(&time))
    }

    fn object(&self, index: usize) -> Value {
        let write = self.history.writes[index];
        let thing = write.thing;
        json!({
            "metadata": {
                "name": NAMES[write.name], "uid": format!("{}-{}", write.name, thing.incarnation),
                "resourceVersion": (index + 1).to_string(), "labels": {"chosen": thing.is_labelled.to_string()},
            },
            "status": {"conditions": [{"type": "Ready", "status": if thing.is_ready { "True" } else { "False" }}]},
        })
    }

    fn version_at(&self, time: Time) -> usize {
        self.history.writes.iter().filter(|write| write.at <= time).count()
    }

    async fn serve(self: Arc<Self>, request: Request<kube::client::Body>) -> io::Result<Response<Body>> {
        let query = request.uri().query().unwrap_or_default();
        let option = |name: &str| query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        let reaches_etcd = request.method() == Method::GET && option("watch").is_none();
        match self.fault_at(self.now()) {
            Some(Fault { trouble: Trouble::Cut | Trouble::Restart, .. }) => {
                return Err(io::ErrorKind::ConnectionRefused.into());
            }
            Some(Fault { trouble: Trouble::Silence, .. }) => std::future::pending().await,
            Some(Fault { trouble: Trouble::Stall { .. }, until, .. }) => self.until(until).await,
            Some(Fault { trouble: Trouble::StaleServer, until, .. }) if reaches_etcd => self.until(until).await,
            _ => {}
        }
        let now = self.now();
        let path: Vec<_> = request.uri().path().split('/').skip(1).collect();
        let Some(kind) = TYPES.iter().position(|kind| path.get(2) == Some(kind)) else {
            let resources = TYPES.map(|name| json!({"name": name, "kind": name, "verbs": ["watch"]}));
            return Ok(reply(200, &json!({"groupVersion": "v1", "resources": resources})));
        };
        if let Some(from) = option("resourceVersion") {
            return Ok(self.watch(kind, from.parse().unwrap(), option("timeoutSeconds").unwrap().parse().unwrap()));
        }
        let present =
            (0..NAMES.len()).map(|name| self.history.latest(kind, name, now)).filter(|(_, write)| write.thing.exists);
        let is_selected =
            |thing: super::history::Thing| option("labelSelector").is_none_or(str::is_empty) || thing.is_labelled;
        let items: Vec<_> =
            present.filter(|(_, write)| is_selected(write.thing)).map(|(index, _)| self.object(index)).collect();
        Ok(match path.get(3) {
            Some(_) => reply(200, &items[0]),
            None => {
                reply(200, &json!({"metadata": {"resourceVersion": self.version_at(now).to_string()}, "items": items}))
            }
        })
    }

    /// When something that a watch on `kind` sends at `time` arrives.
    fn arrival(&self, kind: usize, opened: Time, time: Time) -> Time {
        match self.history.fault {
            Some(Fault { trouble: Trouble::Stall { backoff }, from, until }) if time >= from && opened < from => {
                time.max(until + backoff * (2 - kind as Time))
            }
            Some(Fault { trouble: Trouble::StaleServer, from, until }) if time >= from => time.max(until),
            _ => time,
        }
    }

    fn watch(self: Arc<Self>, kind: usize, from: usize, seconds: Time) -> Response<Body> {
        let opened = self.now();
        let is_forgotten = |fault: Fault| {
            fault.trouble == Trouble::Restart && opened >= fault.until && from < self.version_at(fault.until)
        };
        if self.history.fault.is_some_and(is_forgotten) {
            return reply(200, &json!({"type": "ERROR", "object": {"code": 410, "message": "too old"}}));
        }
        let end = opened + seconds * 1000;
        let is_fatal = |fault: &Fault| matches!(fault.trouble, Trouble::Cut | Trouble::Restart | Trouble::Silence);
        let death = self.history.fault.filter(is_fatal).filter(|fault| (opened..end).contains(&fault.from));
        let mut frames = Vec::new();
        for (index, write) in self.history.writes.iter().enumerate().skip(from).filter(|(_, write)| write.kind == kind)
        {
            let sent = self.arrival(kind, opened, write.at).max(opened);
            // A server without etcd still ends its watches on time.
            let is_stale = self.history.fault.is_some_and(|fault| fault.trouble == Trouble::StaleServer) && sent >= end;
            if write.at < death.map_or(end, |fault| fault.from) && !is_stale {
                let verb = if write.thing.exists { "MODIFIED" } else { "DELETED" };
                frames.push((sent, Some(line(&json!({"type": verb, "object": self.object(index)})))));
            }
        }
        frames.push(match (death, self.history.fault) {
            (Some(Fault { trouble: Trouble::Silence, .. }), _) => (1_000_000, None),
            (Some(fault), _) => (fault.from, Some(Err(io::ErrorKind::ConnectionReset.into()))),
            (_, Some(Fault { trouble: Trouble::StaleServer, .. })) => (end, None),
            _ => (self.arrival(kind, opened, end), None),
        });
        let timed = stream::iter(frames).filter_map(move |(time, frame)| {
            let server = self.clone();
            async move {
                server.until(time).await;
                frame
            }
        });
        Response::new(StreamBody::new(timed.boxed()))
    }
}
