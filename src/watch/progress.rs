//! How far a watch is known to have got, and so when each of its events can have happened.

use super::link::Beat;
use crate::judge::{Moment, Tick};

/// A server sends what a watch has missed at once, or says that it cannot.
const REPLAYS_WITHIN: Tick = Tick::from_secs(5);

/// The state of a watch's connection.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// The resourceVersion of the latest event.
    pub version: u64,
    /// Whether a request is open.
    pub connected: bool,
    /// Everything up to this time has been delivered, if the connection is as well as the link.
    pub heard: Tick,
    /// The same, as of the last thing that the connection itself brought.
    pub received: Tick,
    /// Events up to this resourceVersion happened while there was no connection.
    pub replays_until: u64,
    /// They happened after this.
    pub gap_from: Tick,
    /// And before this.
    pub gap_ended: Tick,
    /// When each read began that is to prove the watch up to date, and has not yet.
    pub reads: Vec<Tick>,
}

impl Progress {
    /// Takes in a proof of the link. A server that does not answer a read may have lost etcd, which no ping shows.
    pub fn hear(&mut self, flowing_at: Tick) {
        if self.reads.iter().all(|asked| flowing_at < *asked) {
            self.heard = self.heard.max(flowing_at);
        }
    }

    /// Whether the watch has been behind a read for longer than a healthy one is.
    pub fn is_lagging(&self, now: Tick, link: Beat) -> bool {
        self.reads.iter().any(|asked| now.saturating_sub(*asked) > link.usual_wait())
    }

    /// Takes a read off [`Self::reads`].
    pub fn end_read(&mut self, since: Tick) {
        if let Some(index) = self.reads.iter().position(|asked| *asked == since) {
            self.reads.swap_remove(index);
        }
    }

    /// Takes back what only the link has proved: the connection, or the server behind it, was not well.
    pub fn distrust(&mut self) {
        self.heard = self.received;
    }

    /// Whether the last gap may hold events that have not come. It need not: other types move the version too.
    pub fn may_be_replaying(&self) -> bool {
        self.version < self.replays_until
    }

    /// The connection has ended. If that is soon after a gap, the gap was never closed.
    pub fn disconnect(&mut self, now: Tick) {
        self.connected = false;
        if self.may_be_replaying() && now < self.gap_ended + REPLAYS_WITHIN {
            self.heard = self.gap_from;
            self.received = self.received.min(self.gap_from);
        }
    }

    /// There is a connection again. The server was at the resourceVersion `head` when it was `asked`.
    pub fn resume(&mut self, head: u64, asked: Tick) {
        self.connected = true;
        self.replays_until = head;
        self.gap_from = self.heard;
        self.gap_ended = asked;
        self.heard = asked;
    }

    /// Takes in an event, and returns when it happened.
    pub fn receive(&mut self, version: u64, arrived: Tick, link: Beat) -> Moment {
        let is_replayed = version <= self.replays_until;
        let earliest = if is_replayed { self.gap_from } else { self.heard }.min(arrived);
        self.version = self.version.max(version);
        self.received = self.received.max(earliest);
        let is_late = is_replayed || arrived - earliest > link.usual_wait();
        Moment { earliest, latest: arrived, version: Some(version), is_late }
    }
}
