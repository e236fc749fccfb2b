//! Enough of an object to tell later whether it has changed, and none of its values.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use serde_json::Value;

use super::fields::{is_terminating, owners, text_at, uid};
use super::kinds::{has_generated_name, is_irreplaceable, is_of_the_platform, is_operand, is_stamped_out, kind_of};
use super::managers::{Manager, OURS, status_writers};
use super::settings::{remove, settings};
use crate::text::name_some;

/// As deep as a pod template's annotations.
const DEEPEST_FIELD: usize = 5;

struct Field {
    hash: u64,
    managers: Vec<String>,
}

/// An object at one moment.
pub struct Fingerprint {
    uid: String,
    is_terminating: bool,
    is_irreplaceable: bool,
    is_operand: bool,
    fields: BTreeMap<String, Field>,
    /// The managers that have given it an owner.
    adopters: Vec<String>,
    /// The programs that write its status, and so are controllers wherever they write.
    pub status_writers: Vec<String>,
}

/// Whether controllers make and remove the object in the normal course of things.
fn comes_and_goes(object: &Value) -> bool {
    let kind = kind_of(object);
    let is_replaced_at_will = is_stamped_out(object) || has_generated_name(object);
    (is_replaced_at_will && !is_irreplaceable(&kind)) || (kind == "Pod" && is_of_the_platform(object))
}

fn add_fields<'a>(value: &'a Value, keys: &mut Vec<&'a str>, by: &[Manager], fields: &mut BTreeMap<String, Field>) {
    match value.as_object().filter(|map| keys.len() < DEEPEST_FIELD && !map.is_empty()) {
        Some(map) => {
            for (key, inner) in map {
                keys.push(key);
                add_fields(inner, keys, by, fields);
                keys.pop();
            }
        }
        None => {
            let hash = foldhash::quality::FixedState::default().hash_one(value);
            let managers = by.iter().filter(|one| one.owns(keys)).map(|one| one.name().to_owned()).collect();
            fields.insert(format!(".{}", keys.join(".")), Field { hash, managers });
        }
    }
}

impl Fingerprint {
    /// `None` for an object that comes and goes.
    pub fn of(object: &Value) -> Option<Self> {
        if comes_and_goes(object) {
            return None;
        }
        let mut compared = settings(object);
        remove(&mut compared, "", &["apiVersion"]);
        let owner_name = |owner: &Value| format!("{}/{}", text_at(owner, "/kind"), text_at(owner, "/name"));
        // The version operator takes minutes to adopt an object again.
        let lasting_owners = owners(object).iter().filter(|owner| owner["kind"] != "ClusterVersion");
        let owner_names: Vec<_> = lasting_owners.map(owner_name).collect();
        if !owner_names.is_empty() {
            compared["metadata"]["ownerReferences"] = owner_names.into();
        }
        let managers = Manager::all(object);
        let mut fields = BTreeMap::new();
        add_fields(&compared, &mut Vec::new(), &managers, &mut fields);
        let adopts =
            |one: &&Manager| !one.is_a_person() && one.name() != OURS && one.owns(&["metadata", "ownerReferences"]);
        Some(Self {
            uid: uid(object).to_owned(),
            is_terminating: is_terminating(object),
            is_irreplaceable: is_irreplaceable(&kind_of(object)),
            is_operand: is_operand(object),
            fields,
            adopters: managers.iter().filter(adopts).map(|manager| manager.name().to_owned()).collect(),
            status_writers: status_writers(object),
        })
    }

    fn managers(&self) -> impl Iterator<Item = &String> {
        self.fields.values().flat_map(|field| &field.managers)
    }

    /// The fields that differ, but for those that only the object's controllers have had a hand in.
    fn changed_fields<'a>(&'a self, later: &'a Self, controllers: &BTreeSet<String>) -> Vec<&'a str> {
        let is_controller =
            |name: &String| controllers.contains(name) || self.adopters.contains(name) || later.adopters.contains(name);
        let is_controlled = self.is_operand || later.managers().any(is_controller);
        let is_a_difference = |path: &&String| {
            let sides = [self.fields.get(*path), later.fields.get(*path)];
            let [before, after] = sides.map(|field| field.map(|field| field.hash));
            let mut managers = sides.into_iter().flatten().flat_map(|field| &field.managers);
            // An empty map that has been filled shows in its fields.
            let inside = format!("{path}.");
            let is_filled = |side: &Self| {
                side.fields.range(inside.clone()..).next().is_some_and(|(one, _)| one.starts_with(&inside))
            };
            let is_regenerated = is_controlled && managers.all(is_controller);
            !(before == after || is_filled(self) || is_filled(later) || is_regenerated)
        };
        let paths: BTreeSet<_> = self.fields.keys().chain(later.fields.keys()).filter(is_a_difference).collect();
        paths.into_iter().map(String::as_str).collect()
    }
}

/// How an object differs from what it was, in words. `controllers` are the managers known to be operators.
pub fn difference(
    before: Option<&Fingerprint>,
    after: Option<&Fingerprint>,
    controllers: &BTreeSet<String>,
) -> Option<String> {
    match (before.filter(|before| !before.is_terminating), after) {
        (None, None) => None,
        (None, Some(after)) => (!after.is_terminating).then(|| "new".into()),
        (Some(_), None) => Some("gone".into()),
        (Some(_), Some(after)) if after.is_terminating => Some("being deleted".into()),
        (Some(before), Some(after)) if before.is_irreplaceable && before.uid != after.uid => {
            Some("replaced by a new one".into())
        }
        (Some(before), Some(after)) => {
            let fields = before.changed_fields(after, controllers);
            (!fields.is_empty()).then(|| format!("changed: {}", name_some(&fields)))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn set_by(manager: &str, value: &str) -> Option<Fingerprint> {
        let managers = json!([{"manager": manager, "fieldsV1": {"f:data": {".": {}, "f:key": {}}}}]);
        let metadata = json!({"uid": value, "resourceVersion": value, "managedFields": managers});
        Fingerprint::of(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"key": value}}))
    }

    #[test]
    fn an_empty_map_is_a_value() {
        let with = |storage: Value| Fingerprint::of(&json!({"spec": {"storage": storage}}));
        let how = difference(with(json!({"emptyDir": {}})).as_ref(), with(json!({})).as_ref(), &BTreeSet::new());
        assert_eq!(how.as_deref(), Some("changed: .spec.storage.emptyDir"));
    }

    #[rstest::rstest]
    #[case::same(set_by("oc", "1"), set_by("operator", "1"), None)]
    #[case::regenerated(set_by("operator", "1"), set_by("operator", "2"), None)]
    #[case::taken_over(set_by("oc", "1"), set_by("operator", "2"), Some("changed: .data.key"))]
    #[case::edited(set_by("operator", "1"), set_by("oc", "2"), Some("changed: .data.key"))]
    #[case::by_a_script(set_by("script", "1"), set_by("script", "2"), Some("changed: .data.key"))]
    #[case::gone(set_by("operator", "1"), None, Some("gone"))]
    #[case::new(None, set_by("operator", "1"), Some("new"))]
    fn only_what_its_controller_regenerates_is_no_difference(
        #[case] before: Option<Fingerprint>,
        #[case] after: Option<Fingerprint>,
        #[case] how: Option<&str>,
    ) {
        assert_eq!(difference(before.as_ref(), after.as_ref(), &["operator".into()].into()).as_deref(), how);
    }
}
