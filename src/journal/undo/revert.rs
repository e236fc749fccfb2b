//! The undo of a patch.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::{Call, ObjectId};
use crate::journal::attempt::{Found, Licence, Outcome, UndoTry};
use crate::object::managers::{Manager, lost_between};
use crate::object::revert::{Edit, FieldPath, difference};
use crate::object::{is_terminating, items_at, uid};
use crate::redact;
use crate::text::json_word;
use crate::text::name_some;

/// Takes back the fields that one patch changed, or several in a row.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Revert {
    /// The object.
    pub object: ObjectId,
    /// Its UID at the time. Format 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// What the patch changed. Of several, all but the latest.
    #[serde(flatten)]
    pub edit: Edit,
    /// What all of them change together. It is kept apart, because the latest write may never land. Both edits start
    /// from the same state, so an undo that is repeated can only come closer to that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latest: Option<Edit>,
    /// Whether the patch went to the subresource `status`.
    pub of_status: bool,
    /// The fields that others owned before, in the form of `managedFields`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owners: Vec<Value>,
}

/// Whether a merge patch holds only numbers, flags and single words, and so can be printed.
fn is_plain(patch: &Value) -> bool {
    match patch {
        Value::Object(fields) => fields.iter().all(|(key, value)| !redact::names_a_credential(key) && is_plain(value)),
        Value::String(word) => word.len() <= 20 && word.chars().all(|c| c.is_ascii_alphabetic()),
        other => !other.is_array(),
    }
}

impl Revert {
    /// The latest first.
    fn edits(&self) -> impl Iterator<Item = &Edit> {
        self.latest.iter().chain([&self.edit])
    }

    /// Whether it changes the field that `keys` lead to.
    pub fn touches(&self, keys: &[String]) -> bool {
        self.edits().any(|edit| edit.touches(keys))
    }

    pub(super) fn taken_back(&self, current: &Value) -> Value {
        let mut edits: Vec<_> = self.edits().collect();
        // The one that the object shows can be taken back exactly.
        edits.sort_by_key(|edit| !edit.is_shown_by(current));
        edits.iter().fold(current.clone(), |state, edit| edit.taken_back(&state))
    }

    /// Whether `current` was made anew, and shows none of our doing: it has none of the patch's values, or has them from a person.
    fn is_foreign(&self, current: &Value) -> bool {
        self.uid.as_ref().is_some_and(|patched| patched != uid(current))
            && (!self.edits().any(|edit| edit.has_left_a_value_in(current)) || self.is_set_by_hand_in(current))
    }

    /// A person may own a list for its other entries, so only single values tell.
    fn is_set_by_hand_in(&self, current: &Value) -> bool {
        let mut people = Manager::all(current);
        people.retain(Manager::is_a_person);
        let is_theirs = |field: &FieldPath| {
            let keys: Vec<_> = field.iter().map(String::as_str).collect();
            let value = keys.iter().fold(current, |value, key| &value[key]);
            !(value.is_array() || value.is_object()) && people.iter().any(|person| person.owns(&keys))
        };
        let fields = self.unrestored(current, &[]);
        !fields.is_empty() && fields.iter().all(is_theirs)
    }

    fn overwritten(&self, current: &Value) -> Value {
        let mut wanted = current.clone();
        for edit in self.edits() {
            json_patch::merge(&mut wanted, &edit.reversal());
        }
        wanted
    }

    /// The fields that are not as they were. Where an `earlier` patch changed one too, that patch's undo decides.
    fn unrestored(&self, current: &Value, earlier: &[&Self]) -> BTreeSet<FieldPath> {
        let mut fields: BTreeSet<_> = self.edits().flat_map(|edit| edit.unrestored(current)).collect();
        // A status belongs to its controller, which writes it anew as it sees fit.
        fields.retain(|field| field.first().is_some_and(|section| section != "status"));
        fields.retain(|field| !earlier.iter().any(|revert| revert.touches(field)));
        fields
    }

    pub(super) fn learn_secrets(&self) {
        let learn = if self.object.target().are_secrets() { redact::learn_secret } else { redact::learn_object };
        self.edits().flat_map(|edit| [&edit.before, &edit.after]).for_each(learn);
    }

    /// `stored` gives the command that prints a part of the entry.
    pub(super) fn command_line(&self, stored: impl Fn(&str) -> String) -> String {
        const REVERSAL: &str = r#"revert | reduce (.latest // empty, .) as $e ({}; . * ($e.after | walk(if type == "object" then . else null end)) * $e.before)"#;
        let reversal = self.edit.reversal();
        let holds_data = reversal.get("data").or(reversal.get("binaryData")).is_some();
        let is_printed = self.latest.is_none() && is_plain(&reversal) && !holds_data;
        let patch = if is_printed { json_word(&reversal) } else { format!("\"$({})\"", stored(REVERSAL)) };
        let subresource = if self.of_status { " --subresource status" } else { "" };
        format!("oc patch {}{subresource} --type merge -p {patch}", self.object)
    }

    pub(super) async fn attempt(&self, attempt: &mut UndoTry<'_>, earlier: &[&Self]) -> Result<Outcome> {
        let Some(Found { id, current: Some(current) }) = attempt.find(&self.object).await? else {
            return Ok(Outcome::Done);
        };
        let is_forced = attempt.licence == Licence::Forced;
        let mut wanted = if is_forced {
            self.overwritten(&current)
        } else if self.is_foreign(&current) {
            current.clone()
        } else {
            self.taken_back(&current)
        };
        if is_terminating(&current) {
            // The server lets no finalizer be added now.
            let present = items_at(&current, "/metadata/finalizers");
            if let Some(finalizers) = wanted.pointer_mut("/metadata/finalizers").and_then(Value::as_array_mut) {
                finalizers.retain(|finalizer| present.contains(finalizer));
            }
        }
        let reverted = if wanted == current {
            attempt.fence_off(&id, current).await?
        } else {
            let patch = Call::merge_unchanged(id.patch_path(self.of_status), &current, &difference(&current, &wanted));
            let reverted = match attempt.api.once(patch).await {
                // Our fields do not go with the values that someone has given the others.
                Err(error) if error.is_invalid() && !self.unrestored(&wanted, &[]).is_empty() => {
                    return Ok(Outcome::Differs(format!("someone has changed it since, and {error}")));
                }
                reverted => reverted?,
            };
            attempt.progress.lands_by = None;
            attempt.progress.displaced = if is_forced { Vec::new() } else { lost_between(&current, &reverted) };
            reverted
        };
        attempt.give_back_fields(&id, &reverted, &[&attempt.progress.displaced, &self.owners]).await?;
        let fields = self.unrestored(&reverted, earlier);
        let fields: Vec<_> = fields.iter().map(|field| format!(".{}", field.join("."))).collect();
        if fields.is_empty() || is_terminating(&reverted) {
            return Ok(Outcome::Done);
        }
        Ok(Outcome::Differs(format!("someone else's value stays in {}", name_some(&fields))))
    }
}
