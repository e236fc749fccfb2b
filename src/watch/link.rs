//! Proofs that the link to the API server is flowing. Without them, a stall would look like a quiet cluster.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;

use crate::api::{Api, ApiError, Call};
use crate::judge::Tick;
use crate::timeline::Log;

const PERIOD: Duration = Duration::from_millis(50);
/// What a busy machine may add to a round trip.
const SLACK: Duration = Duration::from_millis(500);
const FIRST_TIMEOUT: Duration = Duration::from_secs(2);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(16);

/// The latest word on the link.
#[derive(Clone, Copy, Debug, Default)]
pub struct Beat {
    /// The last ping that was answered left at this time, so what happened before it has arrived.
    pub flowing_at: Tick,
    /// How often the link has stalled or failed. Each connection recovers in its own time, so the next proof says
    /// nothing about a watch that is older.
    pub lapses: u64,
    /// The quickest round trip so far.
    round_trip: Option<Duration>,
}

impl Beat {
    /// The age at which the next proof is overdue, though the link may only be busy.
    pub fn overdue_at(self) -> Duration {
        PERIOD * 2 + self.round_trip.unwrap_or_default() * 4
    }

    /// The longest that a proof takes on this link while it is healthy.
    pub fn usual_wait(self) -> Duration {
        SLACK + self.round_trip.unwrap_or_default() * 4
    }
}

/// Pings the API server for as long as it is polled.
pub async fn prove(api: Api, log: Log, beats: watch::Sender<Beat>) {
    let mut timeout = FIRST_TIMEOUT;
    let mut has_lapsed = false;
    let mut answered = log.now();
    loop {
        let sent = log.now();
        // A refusal, as by a proxy, has come over the link too.
        let is_answered = !matches!(api.bytes(Call::ping().within(timeout)).await, Err(ApiError::Unreachable(_)));
        let now = log.now();
        beats.send_modify(|beat| {
            let is_on_time = is_answered && now - answered <= beat.usual_wait();
            beat.lapses += u64::from(!is_on_time && (is_answered || !has_lapsed));
            if is_answered {
                beat.flowing_at = sent;
                beat.round_trip = Some(beat.round_trip.unwrap_or(Duration::MAX).min(now - sent));
            }
        });
        has_lapsed = !is_answered;
        if is_answered {
            answered = now;
            timeout = FIRST_TIMEOUT.max((now - sent) * 2);
        } else if now - sent >= timeout {
            timeout = LONGEST_TIMEOUT.min(timeout * 2);
        }
        sleep(if is_answered { PERIOD } else { PERIOD * 5 }).await;
    }
}
