//! The one upgrade that all upgrade cases of a run share.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OnceCell, OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

use super::stop::Stop;
use crate::api::Target;

/// `Some` says why the upgrade did not complete.
type Outcome = Result<Option<String>, Stop>;

/// The upgrade, and who is waiting for it.
#[derive(Default)]
pub struct SharedUpgrade {
    seats: Arc<RwLock<()>>,
    outcome: OnceCell<Outcome>,
    /// Shared by the cases that change something before the upgrade. Each other case takes it alone, afterwards.
    turns: Arc<RwLock<()>>,
    claims: Mutex<Vec<Weak<Claim>>>,
}

/// What an action changes.
pub struct Claim {
    pub case: String,
    pub targets: Vec<Target>,
    /// Whether it changes hosts, whose reach no list of objects describes.
    pub hosts: bool,
}

enum Turn {
    /// With the others that have changed something before the upgrade, each within its claims.
    Together {
        _guard: OwnedRwLockReadGuard<()>,
        claims: Vec<Arc<Claim>>,
    },
    Alone {
        _guard: OwnedRwLockWriteGuard<()>,
    },
}

/// One case's part in the upgrade. These cases all run at once, so this keeps their changes apart until they end.
pub struct Share {
    /// Given up at its `upgrade` step.
    pub seat: Option<Seat>,
    turn: Option<Turn>,
}

impl Claim {
    fn clashes_with(&self, other: &Self) -> bool {
        let overlaps = self.targets.iter().any(|one| other.targets.iter().any(|two| one.may_overlap(two)));
        self.case != other.case && (overlaps || (self.hosts && other.hosts))
    }
}

impl Share {
    /// The part of a case that has not reached its `upgrade` step.
    pub fn new(seat: Seat) -> Self {
        Self { seat: Some(seat), turn: None }
    }

    /// Waits until the case may make the change. Cases that wait for the upgrade cannot wait for each other too.
    pub async fn admit(&mut self, upgrade: &SharedUpgrade, claim: Claim) -> Result<(), Stop> {
        if self.turn.is_none() {
            let turns = upgrade.turns.clone();
            self.turn = Some(match self.seat {
                Some(_) => Turn::Together { _guard: turns.read_owned().await, claims: Vec::new() },
                None => Turn::Alone { _guard: turns.write_owned().await },
            });
        }
        let Some(Turn::Together { claims, .. }) = &mut self.turn else { return Ok(()) };
        let mut all = upgrade.claims.lock();
        if let Some(rival) = all.iter().filter_map(Weak::upgrade).find(|other| other.clashes_with(&claim)) {
            let what = if claim.hosts && rival.hosts { "hosts too" } else { "the same objects" };
            let why = format!("{} shares the upgrade and changes {what}; give each a run of its own", rival.case);
            return Err(Stop::blocked(why));
        }
        all.push(Arc::downgrade(claims.push_mut(Arc::new(claim))));
        Ok(())
    }
}

/// Holds the upgrade back until its case has reached its `upgrade` step, or has ended.
pub type Seat = OwnedRwLockReadGuard<()>;

impl SharedUpgrade {
    /// Takes a seat for a case.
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

    /// Whether it has ended, one way or another.
    pub fn has_happened(&self) -> bool {
        self.outcome.initialized()
    }
}
