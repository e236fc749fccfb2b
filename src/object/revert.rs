//! What a patch changed, and how to take back just that.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::lists::{is_reverted, revert_items};
use super::settings::content;

/// The fields by which the items of Kubernetes' lists are told apart.
const ITEM_KEYS: [&str; 6] = ["name", "type", "port", "containerPort", "mountPath", "key"];

/// The fields that a write changed, before and after it. A field that is missing is unset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    /// The values that it replaced.
    pub before: Value,
    /// The values that it wrote.
    pub after: Value,
}

/// The keys that lead to a field. A list is one field.
pub type FieldPath = Vec<String>;

impl Edit {
    /// What differs between two states of an object.
    pub fn between(before: &Value, after: &Value) -> Self {
        let (before, after) = narrow(&content(before), &content(after));
        Self { before, after }
    }

    /// Whether nothing differs.
    pub fn is_empty(&self) -> bool {
        self.before == self.after
    }

    /// Whether `object` has the values that the edit wrote.
    pub fn is_shown_by(&self, object: &Value) -> bool {
        is_applied(&difference(&self.before, &self.after), object)
    }

    /// Whether `object` has any of the values that the edit wrote. What it removed does not count.
    pub fn has_left_a_value_in(&self, object: &Value) -> bool {
        fn shares(written: &Value, object: &Value) -> bool {
            match written {
                Value::Object(fields) => fields.iter().any(|(key, value)| shares(value, &object[key])),
                value => value == object,
            }
        }
        shares(&self.after, object)
    }

    /// `current` without this edit. What others have changed since stays, also in the same field.
    pub fn taken_back(&self, current: &Value) -> Value {
        revert(&self.before, &self.after, current)
    }

    /// The merge patch that gives the fields their earlier values, whatever they hold.
    pub fn reversal(&self) -> Value {
        difference(&self.after, &self.before)
    }

    /// The fields that do not have their earlier values in `current`.
    pub fn unrestored(&self, current: &Value) -> Vec<FieldPath> {
        unrestored(&self.before, &self.after, current)
    }

    /// Whether the edit changed the field, or one that holds it.
    pub fn touches(&self, path: &[String]) -> bool {
        let at = |side: &Value| path.iter().fold(side, |value, key| &value[key]).clone();
        at(&self.before) != at(&self.after)
    }
}

/// `before` and `after`, cut down to the fields in which they differ.
fn narrow(before: &Value, after: &Value) -> (Value, Value) {
    let (Value::Object(old), Value::Object(new)) = (before, after) else { return (before.clone(), after.clone()) };
    let mut kept_old = Map::new();
    let mut kept_new = Map::new();
    for key in
        old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))).filter(|key| before[*key] != after[*key])
    {
        let (old, new) = narrow(&before[key], &after[key]);
        kept_old.extend((!old.is_null()).then(|| (key.clone(), old)));
        kept_new.extend((!new.is_null()).then(|| (key.clone(), new)));
    }
    (kept_old.into(), kept_new.into())
}

/// The merge patch that turns `from` into `to`.
pub fn difference(from: &Value, to: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (from, to) else { return to.clone() };
    old.keys()
        .chain(new.keys())
        .filter(|key| from[*key] != to[*key])
        .map(|key| (key.clone(), difference(&from[key], &to[key])))
        .collect()
}

/// Whether the merge patch `patch` would change nothing in `object`.
pub fn is_applied(patch: &Value, object: &Value) -> bool {
    match patch {
        Value::Object(fields) => fields.iter().all(|(key, value)| is_applied(value, &object[key])),
        value => value == object,
    }
}

/// The keys of two maps. `None` unless all three are maps or unset: the server leaves an empty map out.
fn touched_keys<'a>(before: &'a Value, after: &'a Value, current: &Value) -> Option<BTreeSet<&'a String>> {
    let are_maps = [before, after, current].iter().all(|side| side.is_object() || side.is_null());
    are_maps.then(|| [before, after].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect())
}

fn revert(before: &Value, after: &Value, current: &Value) -> Value {
    if before == after || current == before {
        return current.clone();
    }
    if let Some(touched) = touched_keys(before, after, current) {
        let mut fields = current.as_object().cloned().unwrap_or_default();
        for key in touched {
            match revert(&before[key], &after[key], &current[key]) {
                Value::Null => fields.remove(key),
                value => fields.insert(key.clone(), value),
            };
        }
        let is_unset = fields.is_empty() && (before.is_null() || (current.is_null() && !after.is_null()));
        return if is_unset { Value::Null } else { fields.into() };
    }
    if current == after {
        return before.clone();
    }
    match Lists::of(before, after, current).map(|lists| lists.reverted()) {
        Some(items) if items.is_empty() && (before.is_null() || current.is_null()) => Value::Null,
        Some(items) => items.into(),
        None => current.clone(),
    }
}

fn unrestored(before: &Value, after: &Value, current: &Value) -> Vec<FieldPath> {
    if before == after || current == before {
        return Vec::new();
    }
    if let Some(touched) = touched_keys(before, after, current) {
        let under = |key: &String| {
            let paths = unrestored(&before[key], &after[key], &current[key]);
            paths.into_iter().map(|path| [vec![key.clone()], path].concat()).collect::<Vec<_>>()
        };
        return touched.into_iter().flat_map(under).collect();
    }
    if Lists::of(before, after, current).is_some_and(|lists| lists.is_restored()) {
        Vec::new()
    } else {
        vec![Vec::new()]
    }
}

/// One state of a list: what tells its items apart, in order, and the items by that.
struct Listed<'a> {
    order: Vec<String>,
    items: HashMap<String, &'a Value>,
}

struct Lists<'a> {
    before: Listed<'a>,
    after: Listed<'a>,
    current: Listed<'a>,
}

impl<'a> Lists<'a> {
    /// `None` unless all three are lists or unset.
    fn of(before: &'a Value, after: &'a Value, current: &'a Value) -> Option<Self> {
        let as_list = |side: &'a Value| if side.is_null() { Some(&[][..]) } else { side.as_array().map(Vec::as_slice) };
        let sides = [as_list(before)?, as_list(after)?, as_list(current)?];
        let is_unique = |key: &str, list: &[Value]| {
            list.iter().filter_map(|item| item.get(key)).map(Value::to_string).collect::<HashSet<_>>().len()
                == list.len()
        };
        let key = ITEM_KEYS.into_iter().find(|key| sides.iter().all(|list| is_unique(key, list)));
        let [before, mut after, mut current] = sides
            .map(|list| list.iter().map(|item| key.map_or(item, |key| &item[key]).to_string()).collect::<Vec<_>>());
        // An item whose key alone has changed is still the same item.
        for (index, (old, new)) in sides[0].iter().zip(sides[1]).enumerate() {
            let is_renamed =
                key.is_some_and(|key| difference(old, new) == json!({key: new[key]}) && old[key] != new[key]);
            let old_id = &before[index];
            let new_id = after[index].clone();
            if is_renamed && !before.contains(&new_id) && !after.contains(old_id) && !current.contains(old_id) {
                for id in after.iter_mut().chain(&mut current).filter(|id| **id == new_id) {
                    id.clone_from(old_id);
                }
            }
        }
        let listed =
            |order: Vec<String>, list: &'a [Value]| Listed { items: order.iter().cloned().zip(list).collect(), order };
        Some(Self {
            before: listed(before, sides[0]),
            after: listed(after, sides[1]),
            current: listed(current, sides[2]),
        })
    }

    fn reverted(&self) -> Vec<Value> {
        let mut order = revert_items(&self.before.order, &self.after.order, &self.current.order);
        let mut items = Vec::new();
        let mut seen = HashSet::new();
        // An item that someone has moved would otherwise come back beside itself.
        order.retain(|id| seen.insert(id.clone()) || self.is_repeated(id));
        for id in &order {
            items.extend(match [&self.before, &self.after, &self.current].map(|side| side.items.get(id)) {
                [Some(before), Some(after), Some(current)] => Some(revert(before, after, current)),
                [before, _, current] => current.or(before).map(|item| (*item).clone()),
            });
        }
        // An item that we added is theirs once they have changed a value in it.
        for (index, id) in self.current.order.iter().enumerate().filter(|(_, id)| !seen.contains(*id)) {
            let theirs = self.current.items.get(id).zip(self.after.items.get(id));
            if let Some((current, _)) = theirs.filter(|(current, added)| !is_applied(added, current)) {
                items.insert(index.min(items.len()), (*current).clone());
            }
        }
        items
    }

    fn is_repeated(&self, id: &String) -> bool {
        [&self.before, &self.current].iter().any(|side| side.order.iter().filter(|other| *other == id).count() > 1)
    }

    fn is_restored(&self) -> bool {
        let has_its_values = |(id, before): (&String, &&Value)| {
            let after = self.after.items.get(id).copied().unwrap_or(&Value::Null);
            unrestored(before, after, self.current.items.get(id).copied().unwrap_or(&Value::Null)).is_empty()
        };
        is_reverted(&self.before.order, &self.after.order, &self.current.order)
            && self.before.items.iter().all(has_its_values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[rstest::rstest]
    #[case::unset(json!({"s": {"a": 1}}), json!({"s": {"a": 1, "b": 2}}), json!({"s": {"a": 9, "b": 2}}), json!({"s": {"a": 9}}))]
    #[case::new_parent(json!({}), json!({"s": {"b": 2}}), json!({"s": {"b": 2}}), json!({}))]
    #[case::shared_parent(json!({}), json!({"s": {"b": 2}}), json!({"s": {"b": 2, "c": 3}}), json!({"s": {"c": 3}}))]
    #[case::removed(json!({"s": {"a": {"x": 1}}}), json!({"s": {}}), json!({"s": {"c": 3}}), json!({"s": {"a": {"x": 1}, "c": 3}}))]
    #[case::list(json!({"l": [1, 2]}), json!({"l": [2, 3]}), json!({"l": [2, 3, 4]}), json!({"l": [1, 2, 4]}))]
    #[case::new_list(json!({}), json!({"l": [1]}), json!({"l": [1, 4]}), json!({"l": [4]}))]
    #[case::conditions(
        json!({"l": [{"type": "A", "status": "True"}]}),
        json!({"l": [{"type": "A", "status": "False"}]}),
        json!({"l": [{"type": "A", "status": "False", "reason": "New"}]}),
        json!({"l": [{"type": "A", "status": "True", "reason": "New"}]})
    )]
    #[case::named_items(
        json!({"l": [{"name": "a", "x": 1, "y": 1}]}),
        json!({"l": [{"name": "a", "x": 2, "y": 1}]}),
        json!({"l": [{"name": "b"}, {"name": "a", "x": 2, "y": 5}]}),
        json!({"l": [{"name": "b"}, {"name": "a", "x": 1, "y": 5}]})
    )]
    #[case::new_key(
        json!({"l": [{"port": 80}]}),
        json!({"l": [{"port": 81}]}),
        json!({"l": [{"port": 81, "x": 1}]}),
        json!({"l": [{"port": 80, "x": 1}]})
    )]
    fn only_the_change_is_taken_back(
        #[case] before: Value,
        #[case] after: Value,
        #[case] current: Value,
        #[case] expected: Value,
    ) {
        let edit = Edit::between(&before, &after);
        assert_eq!(edit.taken_back(&after), before);
        assert_eq!(edit.taken_back(&current), expected);
        assert_eq!(edit.taken_back(&expected), expected, "a second undo changes nothing");
        assert_eq!(edit.unrestored(&expected), Vec::<FieldPath>::new());
        assert!(is_applied(&difference(&current, &expected), &expected));
    }

    #[rstest::rstest]
    #[case::changed(json!(1), json!(2), json!(3))]
    #[case::unset(json!(1), json!(2), json!(null))]
    #[case::set_again(json!(1), json!(null), json!(3))]
    #[case::added(json!(null), json!(2), json!(3))]
    #[case::other_type(json!({"a": 1}), json!({"a": 2}), json!("text"))]
    #[case::in_an_item(json!([{"name": "a", "v": 1}]), json!([{"name": "a", "v": 2}]), json!([{"name": "a", "v": 3}]))]
    #[case::in_our_item(json!(null), json!([{"name": "a", "v": 2}]), json!([{"name": "a", "v": 3}]))]
    #[case::item_removed(json!([{"name": "a", "v": 1}]), json!([{"name": "a", "v": 2}]), json!([{"name": "b"}]))]
    #[case::in_a_plain_item(json!([{"v": 1}]), json!([{"v": 2}]), json!([{"v": 3}]))]
    fn a_third_value_stays_and_is_named(#[case] before: Value, #[case] after: Value, #[case] third: Value) {
        let object = |field: &Value, other: u8| {
            let mut object = json!({"s": {"other": other}});
            json_patch::merge(&mut object, &json!({"s": {"field": field}}));
            object
        };
        let edit = Edit::between(&object(&before, 1), &object(&after, 2));
        let reverted = edit.taken_back(&object(&third, 2));
        assert_eq!(reverted, object(&third, 1));
        assert_eq!(edit.unrestored(&reverted), [["s", "field"]]);
    }
}
