//! The one upgrade that all upgrade cases of a run share.

use std::sync::Arc;

use tokio::sync::{OnceCell, OwnedRwLockReadGuard, RwLock};

use super::stop::Stop;

/// `Some` says why the upgrade did not complete.
type Outcome = Result<Option<String>, Stop>;

#[derive(Default)]
pub struct SharedUpgrade {
    seats: Arc<RwLock<()>>,
    outcome: OnceCell<Outcome>,
}

/// Holds the upgrade back until its case has reached its `upgrade` step, or has ended.
pub type Seat = OwnedRwLockReadGuard<()>;

impl SharedUpgrade {
    pub async fn seat(&self) -> Seat {
        self.seats.clone().read_owned().await
    }

    /// Call it after giving up the seat. Only the first caller's `upgrade` runs.
    pub async fn join(&self, upgrade: impl Future<Output = Outcome>) -> Outcome {
        let when_all_are_ready = async {
            drop(self.seats.write().await);
            upgrade.await
        };
        self.outcome.get_or_init(|| when_all_are_ready).await.clone()
    }

    pub fn has_happened(&self) -> bool {
        self.outcome.initialized()
    }
}
