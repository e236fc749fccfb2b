//! What one attempt at an undo has to work with. An attempt looks before it writes, so it is safe to repeat.

use std::collections::hash_map::{Entry, HashMap};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use crate::api::{Api, ApiError, Call, ObjectId};
use crate::cluster::{Cluster, Owned};
use crate::object::managers::given_back;
use crate::object::revert::difference;
use crate::object::settings::settings;
use crate::timeline::Event;

/// A label that is set and removed again, to move an object's resourceVersion.
const FENCE: &str = "operator-e2e/fence";

/// What this process has learned about an entry.
#[derive(Default)]
pub struct Progress {
    /// Nothing is left to do but to remove the entry.
    pub is_done: bool,
    /// It was stored by a run that is dead.
    pub is_inherited: bool,
    /// Set while a write that the entry covers has had no answer: when it has certainly landed or been dropped.
    pub lands_by: Option<Instant>,
    /// Why the latest attempt did not succeed.
    pub reported: Option<String>,
    /// The same for a creation by the undo itself.
    pub(super) creation_lands_by: Option<Instant>,
    pub(super) first_attempt: Option<Instant>,
    pub(super) invalid_since: Option<Instant>,
    pub(super) owner_back_since: Option<Instant>,
    /// The fields that the undo's own write took from others.
    pub(super) displaced: Vec<Value>,
    pub(super) powered_on: Option<Instant>,
    pub(super) kubelet_pulse: Option<Value>,
}

/// How far one try at an undo has got.
pub enum Outcome {
    Done,
    Waiting(String),
    /// Nothing more can safely be done, and the saved copy differs from the lab in this way.
    Differs(String),
}

/// The outcome of a try that must be repeated.
pub fn waiting(why: impl Into<String>) -> Result<Outcome> {
    Ok(Outcome::Waiting(why.into()))
}

/// How far an attempt may go.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Licence {
    /// Operands are left to their operators.
    Gentle,
    /// What went with a deleted owner is created, once that has been back for this long.
    Dependents(Duration),
    /// Operators have had their time.
    LastResort,
    /// A person has asked for the saved values, whatever the lab holds.
    Forced,
}

/// An object, where the cluster serves its type now.
pub struct Found {
    pub id: ObjectId,
    pub current: Option<Value>,
}

/// The objects that have an owner, by the namespace of their possible owners. One pass reads each namespace once.
pub type OwnedByNamespace = HashMap<Option<String>, Vec<Owned>>;

/// One try at one entry, and what it may use.
pub struct UndoTry<'a> {
    pub cluster: &'a Cluster,
    /// With one try for each request.
    pub api: Api,
    pub case: &'a str,
    /// How long ago the entry was stored.
    pub age: Duration,
    pub licence: Licence,
    pub progress: &'a mut Progress,
    pub owned: &'a mut OwnedByNamespace,
}

impl UndoTry<'_> {
    /// Puts words on the record of the entry's case.
    pub fn note(&self, text: String) {
        self.cluster.log.note(Some(self.case), text);
    }

    /// Lists something under the lab's state.
    pub fn left_changed(&self, object: impl ToString, how: impl Into<String>) {
        self.cluster.log.emit(Event::LeftChanged { object: object.to_string(), how: how.into() });
    }

    /// `None` if the object's type is gone.
    pub async fn find(&self, object: &ObjectId) -> Result<Option<Found>> {
        let mut id = object.clone();
        let mut current = self.api.get(&id.path()).await;
        if current.as_ref().is_err_and(|error| error.code() == Some(404)) {
            let Some(resource) = self.cluster.served(&id.resource).await? else { return Ok(None) };
            id.resource = resource;
            current = self.api.get(&id.path()).await;
        }
        let current = match current? {
            Some(fenced) if fenced["metadata"]["labels"][FENCE].is_string() => {
                Some(self.set_fence(&id, &fenced, Value::Null).await?)
            }
            current => current,
        };
        Ok(Some(Found { id, current }))
    }

    /// The objects that `owner` could own.
    pub async fn possible_dependents(&mut self, owner: &ObjectId) -> Result<&[Owned]> {
        Ok(match self.owned.entry(owner.namespace.clone()) {
            Entry::Occupied(read) => read.into_mut(),
            Entry::Vacant(place) => place.insert(self.cluster.owned_objects(owner.namespace.as_deref()).await?.objects),
        })
    }

    async fn set_fence(&self, id: &ObjectId, current: &Value, value: Value) -> Result<Value, ApiError> {
        self.api.once(Call::merge_unchanged(id.path(), current, &json!({"metadata": {"labels": {FENCE: value}}}))).await
    }

    /// Whether an unanswered write may yet land.
    pub fn is_in_doubt(&self) -> bool {
        self.progress.lands_by.is_some_and(|by| Instant::now() < by)
    }

    /// Makes sure that an unanswered write, which carries the object's resourceVersion, can no longer land.
    pub async fn fence_off(&mut self, id: &ObjectId, current: Value) -> Result<Value> {
        if self.progress.lands_by.is_none() {
            return Ok(current);
        }
        let current = match self.set_fence(id, &current, "".into()).await {
            Ok(fenced) => self.set_fence(id, &fenced, Value::Null).await?,
            // Where the label is refused, time has to do.
            Err(error) if !error.is_transient() && !error.is_conflict() && !self.is_in_doubt() => current,
            Err(error) => return Err(error.into()),
        };
        self.progress.lands_by = None;
        Ok(current)
    }

    /// Gives `current` the `wanted` settings, unless someone has written to it since it was read.
    pub async fn set(&self, id: &ObjectId, current: Value, wanted: &Value) -> Result<Value> {
        let present = settings(&current);
        if present == *wanted {
            return Ok(current);
        }
        let mut patch = difference(&present, wanted);
        // The server's own labels and annotations are not among the settings, and must not go with the whole map.
        for section in ["labels", "annotations"] {
            if let Some(entries) = patch.pointer_mut(&format!("/metadata/{section}")).filter(|map| map.is_null()) {
                *entries = difference(&present["metadata"][section], &json!({}));
            }
        }
        Ok(self.api.once(Call::merge_unchanged(id.path(), &current, &patch).strict()).await?)
    }

    /// Takes this program off the object's field managers, and meets each of `claims`.
    pub async fn give_back_fields(&self, id: &ObjectId, current: &Value, claims: &[&[Value]]) -> Result<()> {
        let Some(managers) = given_back(current, claims) else { return Ok(()) };
        let patch = json!({"metadata": {"managedFields": managers}});
        match self.api.once(Call::merge_unchanged(id.path(), current, &patch)).await {
            Err(error) if error.is_transient() || error.is_conflict() => return Err(error.into()),
            Err(error) if !error.is_not_found() => {
                self.left_changed(id, format!("its fields have other owners: {error}"))
            }
            _ => {}
        }
        Ok(())
    }
}
