//! Objects as a timeline holds them: only what can be vouched for, and each change as a patch.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::observation::Observation;
use crate::judge::{Key, WatchId};
use crate::object::revert::difference;
use crate::redact::{shorten_within, vouch_for};

/// The latest stored state of each object of one case.
#[derive(Default)]
pub struct Packer(HashMap<(WatchId, Key), Arc<Value>>);

impl Packer {
    /// Makes `observation` fit to be stored.
    pub fn pack(&mut self, observation: &mut Observation) {
        for object in observation.objects_mut() {
            vouch_for(Arc::make_mut(object));
            shorten_within(Arc::make_mut(object));
        }
        let earlier = self.follow(observation);
        if let (Observation::Changed { object, patch, .. }, Some(earlier)) = (observation, earlier) {
            *patch = object.take().map(|object| difference(&earlier, &object));
        }
    }

    /// Makes the object of a stored `observation` whole again.
    pub fn unpack(&mut self, observation: &mut Observation) {
        if let Observation::Changed { watch, key, object, patch, .. } = observation
            && let Some(patch) = patch.take()
        {
            let mut whole = self.0.get(&(*watch, key.clone())).map(|earlier| Value::clone(earlier)).unwrap_or_default();
            json_patch::merge(&mut whole, &patch);
            *object = Some(Arc::new(whole));
        }
        self.follow(observation);
    }

    /// Returns the state that a change replaces.
    fn follow(&mut self, observation: &Observation) -> Option<Arc<Value>> {
        match observation {
            Observation::Listed { watch, objects } => {
                self.0.extend(objects.iter().map(|object| ((*watch, Key::of(object)), object.clone())));
                None
            }
            Observation::Changed { watch, key, object: Some(object), .. } => {
                self.0.insert((*watch, key.clone()), object.clone())
            }
            Observation::Changed { watch, key, .. } => self.0.remove(&(*watch, key.clone())),
            _ => None,
        }
    }
}
