//! Where the parts of a run send their events, and the clock that they share.

use std::sync::Arc;

use tokio::time::Instant;

use super::event::{Entry, Event};
use crate::judge::Tick;

/// A run's clock, and the way to its record.
#[derive(Clone)]
pub struct Log {
    start: Instant,
    sink: Arc<dyn Fn(Entry) + Send + Sync>,
}

impl Log {
    /// Starts the clock.
    pub fn new(sink: impl Fn(Entry) + Send + Sync + 'static) -> Self {
        Self { start: Instant::now(), sink: Arc::new(sink) }
    }

    /// A log for work that keeps no record.
    pub fn discarding() -> Self {
        Self::new(|_| {})
    }

    /// The time since then.
    pub fn now(&self) -> Tick {
        // Whole microseconds, so that a stored time reads back the same.
        Tick::from_micros(self.start.elapsed().as_micros() as u64)
    }

    /// A time on that clock, for a timer.
    pub fn instant(&self, tick: Tick) -> Instant {
        self.start + tick
    }

    /// Puts an event on the record, with the present time.
    pub fn emit(&self, event: Event) {
        (self.sink)(Entry { at: self.now().as_micros() as f64 / 1e6, event });
    }

    /// Puts words on the record of a case, or of the run.
    pub fn note(&self, case: Option<&str>, text: impl Into<String>) {
        self.emit(Event::Note { case: case.map(str::to_owned), text: text.into() });
    }
}
