//! Whether the API server reaches etcd. One that does not goes on answering pings, and its watches fall silent.

use parking_lot::Mutex;

use super::link::Beat;
use crate::judge::Tick;

/// The small reads that have gone to etcd, for all watches of a cluster.
#[derive(Default)]
pub struct Storage(Mutex<Reads>);

#[derive(Default)]
struct Reads {
    /// When each was sent that has not been answered.
    open: Vec<Tick>,
    /// The server may be catching up until then.
    suspect_until: Tick,
}

impl Storage {
    /// Takes in that a read has been sent.
    pub fn asked(&self, at: Tick) {
        self.0.lock().open.push(at);
    }

    /// Takes in that it has ended.
    pub fn answered(&self, asked: Tick, now: Tick, link: Beat) {
        let mut reads = self.0.lock();
        if let Some(index) = reads.open.iter().position(|open| *open == asked) {
            reads.open.swap_remove(index);
        }
        if now - asked > link.usual_wait() {
            reads.suspect_until = now + link.usual_wait();
        }
    }

    /// Whether an event that comes now may have been held up behind the server.
    pub fn is_suspect(&self, now: Tick, link: Beat) -> bool {
        let reads = self.0.lock();
        now < reads.suspect_until || reads.open.iter().any(|asked| now.saturating_sub(*asked) > link.usual_wait())
    }
}
