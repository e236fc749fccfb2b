//! The part of a write that the server would not keep.

use serde_json::Value;

/// A field that `written` gives a value, and `stored` lacks. Kubernetes omits an empty value, which is no loss.
pub fn dropped_field(written: &Value, stored: &Value) -> Option<String> {
    match written {
        Value::Object(fields) => {
            // A Secret's `stringData` is stored as `data`.
            let mut kept = fields.iter().filter(|(key, _)| *key != "stringData");
            kept.find_map(|(key, value)| Some(format!(".{key}{}", dropped_field(value, &stored[key])?)))
        }
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            let field = dropped_field(item, &stored[index])?;
            // Admission may put items in another order, or merge two that are the same.
            let mut others = stored.as_array().into_iter().flatten();
            others.all(|other| dropped_field(item, other).is_some()).then(|| format!("[{index}]{field}"))
        }),
        _ => {
            let is_empty = written.is_null() || *written == false || *written == 0 || *written == "";
            (stored.is_null() && !is_empty).then(String::new)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[rstest::rstest]
    #[case(json!({"spec": {"gated": "x"}}), Some(".spec.gated"))]
    #[case(json!({"spec": {"items": [{"name": "b"}, {"name": "a", "gated": 1}]}}), Some(".spec.items[1].gated"))]
    #[case(json!({"spec": {"items": [{"port": 1}, {"name": "a"}]}}), None)]
    #[case(json!({"spec": {"paused": false, "count": 0, "labels": {}, "memory": "1024Mi"}}), None)]
    #[case(json!({"stringData": {"a": "b"}}), None)]
    fn only_a_value_that_is_gone_counts(#[case] written: Value, #[case] expected: Option<&str>) {
        let stored = json!({"spec": {"memory": "1Gi", "items": [{"name": "a"}, {"name": "b", "port": 1}]}});
        assert_eq!(dropped_field(&written, &stored).as_deref(), expected);
    }
}
