//! Pure: what a patch changed, and how to take back just that.

use std::collections::HashSet;

use serde_json::{Map, Value};

/// `before` and `after`, cut down to the fields in which they differ.
pub fn narrow(before: &Value, after: &Value) -> (Value, Value) {
    let (Value::Object(old), Value::Object(new)) = (before, after) else { return (before.clone(), after.clone()) };
    let (mut kept_old, mut kept_new) = (Map::new(), Map::new());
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

/// Whether taking back `before` → `after` also takes back the merge patch `patch`, made later.
pub fn covers(before: &Value, after: &Value, patch: &Value) -> bool {
    let is_plain = |value: &Value| !value.is_object() && !value.is_array();
    match patch {
        Value::Object(fields) => {
            !fields.is_empty()
                && after.is_object()
                && fields.iter().all(|(key, value)| covers(&before[key], &after[key], value))
        }
        _ => is_plain(patch) && is_plain(before) && is_plain(after) && before != after,
    }
}

/// `current` without the change from `before` to `after`. What others have changed elsewhere stays. Null is "unset".
pub fn revert(before: &Value, after: &Value, current: &Value) -> Value {
    match current {
        _ if before == after || current == before => current.clone(),
        Value::Object(fields) if [before, after].iter().all(|side| side.is_object() || side.is_null()) => {
            let mut fields = fields.clone();
            let touched: std::collections::BTreeSet<_> =
                [before, after].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
            for key in touched {
                match revert(&before[key], &after[key], &current[key]) {
                    Value::Null => fields.remove(key),
                    value => fields.insert(key.clone(), value),
                };
            }
            if before.is_null() && fields.is_empty() { Value::Null } else { fields.into() }
        }
        Value::Array(items)
            if current != after && [before, after].iter().all(|side| side.is_array() || side.is_null()) =>
        {
            let [old, new] = [before, after].map(|side| side.as_array().map(Vec::as_slice).unwrap_or_default());
            let items = revert_list(old, new, items);
            if before.is_null() && items.is_empty() { Value::Null } else { items.into() }
        }
        // The case only added to a map that is gone now.
        Value::Null if after.is_object() && before.as_object().is_some_and(Map::is_empty) => Value::Null,
        _ => before.clone(),
    }
}

fn revert_list(before: &[Value], after: &[Value], current: &[Value]) -> Vec<Value> {
    let identifies = |key: &&str| {
        [before, after, current].iter().all(|list| {
            list.iter().filter_map(|item| item.get(*key)).map(Value::to_string).collect::<HashSet<_>>().len()
                == list.len()
        })
    };
    let key = ["name", "type", "port", "containerPort", "mountPath", "key"].into_iter().find(identifies);
    let twin = |list: &[Value], item: &Value| {
        list.iter().find(|other| key.map_or(*other == item, |key| other[key] == item[key])).cloned()
    };
    let keep = |item: &Value| match (twin(before, item), twin(after, item)) {
        (Some(old), Some(new)) => Some(revert(&old, &new, item)),
        (None, Some(_)) => None,
        _ => Some(item.clone()),
    };
    let mut items: Vec<_> = current.iter().filter_map(keep).collect();
    for (index, removed) in
        before.iter().enumerate().filter(|(_, item)| twin(after, item).is_none() && twin(current, item).is_none())
    {
        items.insert(index.min(items.len()), removed.clone());
    }
    items
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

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
    fn only_the_change_is_taken_back(
        #[case] before: Value,
        #[case] after: Value,
        #[case] current: Value,
        #[case] expected: Value,
    ) {
        let (old, new) = narrow(&before, &after);
        assert_eq!(revert(&old, &new, &after), before);
        assert_eq!(revert(&old, &new, &current), expected);
        assert_eq!(revert(&old, &new, &expected), expected, "a second undo changes nothing");
        assert!(is_applied(&difference(&current, &expected), &expected));
    }

    #[test]
    fn a_later_patch_is_covered_only_on_the_same_plain_fields() {
        let (before, after) = (json!({"s": {"a": 1, "l": [1]}}), json!({"s": {"a": 2, "l": [2]}}));
        let covered = [json!({"a": 3}), json!({"a": null}), json!({"b": 3}), json!({"l": [3]}), json!({})]
            .map(|patch| covers(&before, &after, &json!({"s": patch})));
        assert_eq!(covered, [true, true, false, false, false]);
    }
}
