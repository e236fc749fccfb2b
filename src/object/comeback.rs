//! A deleted object is there again: who brought it back, and which of its saved settings it gets.

use std::collections::BTreeSet;

use serde_json::Value;

use super::fields::{items_at, owners, text_at};
use super::kinds::{is_custom, is_of_the_platform, is_operator};
use super::managers::{Manager, OURS, has_ours, is_anonymous};
use super::revert::is_applied;
use super::settings::{remove, settings};

/// The version operator creates such an object once, and leaves its content to the admin.
const CREATE_ONLY: &str = "release.openshift.io/create-only";

/// The settings that `current` is to have, given `saved`, the object that it replaces. `None` if someone other than
/// an operator has made it, and it is to be left alone. `controllers` are the managers known to be operators.
pub fn settings_for(saved: &Value, current: &Value, controllers: &BTreeSet<String>) -> Option<Value> {
    let whole = with_all_of(saved, current);
    if whole == settings(current) {
        return Some(whole);
    }
    let authors = authors(current);
    if authors.iter().any(Manager::is_a_person) {
        return None;
    }
    if is_by_its_operator(saved, current, &authors, controllers) {
        return Some(if holds_settings(saved) { whole } else { with_additions_of(saved, current, controllers) });
    }
    // `oc create serviceaccount` leaves no manager's name.
    if is_anonymous(current) && owners(saved).is_empty() && !is_of_the_platform(saved) {
        return None;
    }
    // A blank one loses nothing.
    let is_blank = is_applied(&settings(current), &whole) && !authors.iter().any(Manager::is_a_named_program);
    is_blank.then_some(whole)
}

/// Whether an earlier attempt at the undo has made `current` from `saved`. What others have written since is theirs.
pub fn is_restored(saved: &Value, current: &Value) -> bool {
    let created = text_at(current, "/metadata/creationTimestamp");
    // Only a field that was given back can have been set before its object was created.
    let is_given_back = |entry: &Value| {
        let is_it = |old: &Value| old["manager"] == entry["manager"] && old["time"] == entry["time"];
        entry["time"].as_str().is_some_and(|time| time < created)
            && items_at(saved, "/metadata/managedFields").iter().any(is_it)
    };
    has_ours(current)
        || items_at(current, "/metadata/managedFields").iter().any(is_given_back)
        || exactly(saved, current) == settings(current)
}

/// Those who have set something in `object`, this program aside.
fn authors(object: &Value) -> Vec<Manager> {
    Manager::all(object).into_iter().filter(|manager| manager.has_set_something() && manager.name() != OURS).collect()
}

fn is_by_its_operator(saved: &Value, current: &Value, authors: &[Manager], controllers: &BTreeSet<String>) -> bool {
    if !authors.is_empty() && authors.iter().all(|author| controllers.contains(author.name())) {
        return true;
    }
    let is_reconciled = saved["status"].is_object() || !items_at(saved, "/metadata/finalizers").is_empty();
    let has_an_operator = !owners(saved).is_empty() || is_of_the_platform(saved) || (is_custom(saved) && is_reconciled);
    let earlier = Manager::all(saved);
    let reporting: Vec<_> = Manager::all(current).into_iter().filter(|manager| manager.owns(&["status"])).collect();
    let is_familiar = |author: &Manager| {
        controllers.contains(author.name()) || earlier.iter().chain(&reporting).any(|one| one.name() == author.name())
    };
    // An unowned object may have been made by a site's own automation, both times.
    let is_its_controller = |author: &Manager| {
        let reconciles = |one: &Manager| one.owns(&["status"]) || one.owns(&["metadata", "finalizers"]);
        !owners(saved).is_empty() || earlier.iter().any(|one| one.name() == author.name() && reconciles(one))
    };
    has_an_operator
        && (earlier.is_empty() || (authors.iter().all(is_familiar) && authors.iter().any(is_its_controller)))
}

/// Whether the object is configuration, which its operator brings back with defaults only.
fn holds_settings(saved: &Value) -> bool {
    let is_installed = owners(saved).iter().all(|owner| owner["kind"] == "ClusterVersion");
    saved["metadata"]["annotations"][CREATE_ONLY].is_string()
        || (is_custom(saved) && is_installed && !is_operator(saved))
        || (owners(saved).is_empty() && !is_of_the_platform(saved) && !is_operator(saved))
}

/// The settings of `saved`. The labels, annotations and finalizers that `current` has besides stay.
fn with_all_of(saved: &Value, current: &Value) -> Value {
    let mut wanted = exactly(saved, current);
    let mut metadata = settings(current)["metadata"].take();
    json_patch::merge(&mut metadata, &wanted["metadata"]);
    wanted["metadata"] = metadata;
    wanted
}

/// The settings of `saved`, as far as `current` can be given them.
pub fn exactly(saved: &Value, current: &Value) -> Value {
    let mut wanted = settings(saved);
    wanted["apiVersion"] = current["apiVersion"].clone();
    // No finalizer is ever stripped.
    let mut finalizers = items_at(current, "/metadata/finalizers").to_vec();
    for finalizer in items_at(saved, "/metadata/finalizers") {
        if !finalizers.contains(finalizer) {
            finalizers.push(finalizer.clone());
        }
    }
    if !finalizers.is_empty() {
        wanted["metadata"]["finalizers"] = finalizers.into();
    }
    // The server assigns a Service's addresses, and lets nobody change them.
    for pointer in ["/spec/clusterIP", "/spec/clusterIPs"] {
        if let Some((saved, assigned)) = wanted.pointer_mut(pointer).zip(current.pointer(pointer)) {
            saved.clone_from(assigned);
        }
    }
    wanted
}

/// What its operator has made anew, with what others had added to the old one.
fn with_additions_of(saved: &Value, current: &Value, controllers: &BTreeSet<String>) -> Value {
    let mut wanted = settings(current);
    let mut source = settings(saved);
    remove(&mut source, "/metadata", &["finalizers"]);
    let present = Manager::all(current);
    let is_back = |author: &Manager| present.iter().any(|manager| manager.name() == author.name());
    for author in authors(saved).iter().filter(|author| !is_back(author) && !controllers.contains(author.name())) {
        // An operator may go by another name than when it made the old one.
        if author.is_a_person() || !author.owns(&["metadata", "ownerReferences"]) {
            author.copy_fields(&source, &mut wanted);
        }
    }
    for section in ["data", "binaryData"].into_iter().filter(|_| saved["apiVersion"] == "v1") {
        for (key, value) in source[section].as_object().into_iter().flatten() {
            if wanted[section][key].is_null() {
                wanted[section][key] = value.clone();
            }
        }
    }
    wanted
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A ConfigMap whose keys are each set by a manager.
    fn object(is_owned: bool, keys: &[(&str, &str, &str)]) -> Value {
        let data: Value = keys.iter().map(|(_, key, value)| (*key, *value)).collect();
        let entry = |(manager, key, _): &(&str, &str, &str)| json!({"manager": manager, "fieldsV1": {"f:data": {format!("f:{key}"): {}}}});
        let owners: &[Value] = if is_owned { &[json!({"kind": "Widget"})] } else { &[] };
        let metadata = json!({"ownerReferences": owners, "managedFields": keys.iter().map(entry).collect::<Value>()});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    }

    #[rstest::rstest]
    #[case::regenerated(true, &[("op", "a", "old")], &[("op", "a", "new")], json!({"a": "new"}))]
    #[case::with_an_admins_value(true, &[("op", "a", "old"), ("oc", "b", "mine")], &[("op", "a", "new"), ("op", "b", "default")], json!({"a": "new", "b": "mine"}))]
    #[case::with_defaults(false, &[("oc", "a", "mine")], &[("known", "a", "default")], json!({"a": "mine"}))]
    #[case::blank(false, &[("script", "a", "mine")], &[], json!({"a": "mine"}))]
    #[case::by_hand(true, &[("op", "a", "old")], &[("kubectl-create", "a", "new")], json!(null))]
    #[case::by_a_stranger(true, &[("op", "a", "old")], &[("ansible", "a", "new")], json!(null))]
    #[case::by_the_same_script(false, &[("script", "a", "old")], &[("script", "a", "new")], json!(null))]
    fn saved_settings_go_only_onto_what_an_operator_brought_back(
        #[case] is_owned: bool,
        #[case] saved: &[(&str, &str, &str)],
        #[case] current: &[(&str, &str, &str)],
        #[case] data: Value,
    ) {
        let wanted = settings_for(&object(is_owned, saved), &object(is_owned, current), &["known".into()].into());
        assert_eq!(wanted.unwrap_or_default()["data"], data);
    }
}
