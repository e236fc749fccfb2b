//! One object of a selection, held against a state.

use std::sync::Arc;

use serde_json::Value;

use super::clause::Subject;
use super::world::Generation;
use crate::model::{Clause, State};
use crate::object::items_at;

/// An object, and what has been seen of it in this window.
#[derive(Debug)]
pub struct Member {
    /// Its latest state.
    pub object: Arc<Value>,
    /// One for each clause.
    pub subjects: Vec<Subject>,
    /// Whether each clause holds.
    pub fits: Vec<bool>,
    /// Whether it counts as being in the state.
    pub holds: bool,
    /// Why its status does not speak of its present `spec`, if it does not.
    pub stale: Option<String>,
    /// Whether its status has ever caught up with a `spec` from the time of the case.
    pub has_caught_up: bool,
}

/// Whether `object` is not at the generation that it had as the case began.
pub fn has_moved(object: &Value, original: Option<&Generation>) -> bool {
    original.is_none_or(|original| *original != Generation::of(object))
}

/// How the status that `state` reads lags behind the object's generation, in words.
pub fn lag(state: &State, subjects: &[Subject], object: &Value) -> Option<String> {
    let generation = object["metadata"]["generation"].as_u64()?;
    // A state that asks about it knows what it is doing.
    if state.paths().any(|path| path.ends_in("observedGeneration")) {
        return None;
    }
    let status = &object["status"];
    let of_status = status["observedGeneration"].as_u64();
    let is_blank = status.as_object().is_none_or(serde_json::Map::is_empty);
    let observed = |(clause, subject): (&Clause, &Subject)| match clause {
        Clause::HasCondition { name, .. } | Clause::Condition { name, .. } => {
            let condition = items_at(object, "/status/conditions").iter().find(|one| one["type"] == **name);
            // A controller that leaves an unchanged condition alone still stamps the status as a whole.
            of_status.max(condition.and_then(|condition| condition["observedGeneration"].as_u64()))
        }
        Clause::Code(_) => of_status,
        // A count is not 0 before anyone has counted.
        Clause::Field { path, .. } if is_blank && subject.is_a_count(path) => Some(0),
        Clause::Field { path, .. } => of_status.filter(|_| path.is_of_status()),
    };
    let observed = state.clauses().iter().zip(subjects).filter_map(observed).min()?;
    (observed < generation).then(|| format!("stale status: observedGeneration {observed}, generation {generation}"))
}
