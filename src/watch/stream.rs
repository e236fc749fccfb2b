//! The events of one watch request, as they come off the wire.

use std::collections::VecDeque;
use std::time::Duration;

use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::Value;
use tokio::time::Instant;

use crate::api::{Api, ApiError, Call, ObjectId};
use crate::judge::Tick;
use crate::object::text_at;
use crate::timeline::{Log, Verb};

/// How a watch request has ended.
pub enum Ending {
    Clean,
    Dropped,
    HistoryLost(String),
}

/// An open watch request.
pub struct Stream {
    body: Body,
    partial: Vec<u8>,
    lines: VecDeque<Vec<u8>>,
    /// When the latest event came in.
    pub arrived: Tick,
    /// How often the link had lapsed when it was opened.
    pub lapses: u64,
}

/// An object's resourceVersion.
pub fn version_of(object: &Value) -> Option<u64> {
    text_at(object, "/metadata/resourceVersion").parse().ok()
}

impl Stream {
    /// Watches `path` from the resourceVersion `from`, for `seconds`.
    pub async fn open(api: &Api, path: &str, from: u64, seconds: u64) -> Result<Self, ApiError> {
        Self::open_call(api, Call::get(path), from, seconds).await
    }

    async fn open_call(api: &Api, call: Call, from: u64, seconds: u64) -> Result<Self, ApiError> {
        let call = call
            .query("watch", "true")
            .query("allowWatchBookmarks", "true")
            .query("timeoutSeconds", &seconds.to_string())
            .query("resourceVersion", &from.to_string());
        Ok(Self {
            body: api.open(call).await?,
            partial: Vec::new(),
            lines: VecDeque::new(),
            arrived: Tick::ZERO,
            lapses: 0,
        })
    }

    /// The resourceVersion of the newest change after `from`, by a watch that runs for a second to its clean end.
    pub async fn newest_change(api: Api, log: Log, path: String, from: u64) -> Result<u64, ApiError> {
        let started = Instant::now();
        let mut newest = from;
        let read = async {
            let mut stream = Self::open(&api, &path, from, 1).await?;
            loop {
                match stream.next(&log).await {
                    Ok(Some((None, _))) => {}
                    Ok(Some((_, object))) => newest = newest.max(version_of(&object).unwrap_or_default()),
                    Ok(None) if started.elapsed() >= Duration::from_secs(1) => return Ok(newest),
                    _ => return Err(ApiError::Unreachable("a watch was cut short".into())),
                }
            }
        };
        tokio::time::timeout(Duration::from_secs(6), read)
            .await
            .unwrap_or(Err(ApiError::Unreachable("a watch did not end in time".into())))
    }

    /// The next event, `None` at a clean end. A bookmark has no verb.
    pub async fn next(&mut self, log: &Log) -> Result<Option<(Option<Verb>, Value)>, Ending> {
        while self.lines.is_empty() {
            let Some(frame) = self.body.frame().await else {
                return if self.partial.is_empty() { Ok(None) } else { Err(Ending::Dropped) };
            };
            self.arrived = log.now();
            for piece in frame
                .map_err(|_| Ending::Dropped)?
                .data_ref()
                .into_iter()
                .flat_map(|data| data.split_inclusive(|byte| *byte == b'\n'))
            {
                self.partial.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    self.lines.push_back(std::mem::take(&mut self.partial));
                }
            }
        }
        let mut event: Value = serde_json::from_slice(&self.lines.pop_front().unwrap_or_default()).unwrap_or_default();
        let object = event.get_mut("object").map(Value::take).unwrap_or_default();
        match text_at(&event, "/type") {
            "ERROR" if matches!(object["code"].as_u64(), Some(429 | 503)) => Err(Ending::Dropped),
            "ERROR" => Err(Ending::HistoryLost(format!(
                "the server no longer has the history ({})",
                text_at(&object, "/message")
            ))),
            _ if version_of(&object).is_none() => Err(Ending::HistoryLost("an event could not be read".into())),
            "ADDED" => Ok(Some((Some(Verb::Added), object))),
            "DELETED" => Ok(Some((Some(Verb::Deleted), object))),
            "BOOKMARK" => Ok(Some((None, object))),
            _ => Ok(Some((Some(Verb::Modified), object))),
        }
    }
}

/// The object after the first write to it since the resourceVersion `from`, or `None` if that deleted it.
/// The error is for a server that no longer has the history, or has no such write.
pub async fn next_state(api: &Api, log: &Log, id: &ObjectId, from: u64) -> Result<Option<Value>, ApiError> {
    let name = id.name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
    let call = Call::get(id.collection_path()).query("fieldSelector", &format!("metadata.name={name}"));
    let api = api.clone();
    let log = log.clone();
    let runtime = api.runtime().clone();
    let read = async move {
        let mut stream = api.through_outage(|| Stream::open_call(&api, call.clone(), from, 1)).await.ok()?;
        let (verb, object) = stream.next(&log).await.ok()??;
        Some((verb? != Verb::Deleted).then_some(object))
    };
    let state = runtime.spawn(tokio::time::timeout(Duration::from_secs(6), read)).await;
    state
        .ok()
        .and_then(Result::ok)
        .flatten()
        .ok_or_else(|| ApiError::Unreachable("it does not have the history".into()))
}
