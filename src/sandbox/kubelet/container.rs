//! A container's variables and arguments, as a kubelet works them out.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;
use regex::{Captures, Regex};
use serde_json::Value;

use super::volumes::{Use, entries_of, field_of};
use crate::object::{items_at, text_at};
use crate::sandbox::kit::Kit;

/// Variables by name.
pub type Environment = BTreeMap<String, String>;

/// `text` with each `$(NAME)` that is known filled in. `$$` is a dollar sign.
pub fn expanded(text: &str, environment: &Environment) -> String {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\$|\$\(([^)]*)\)").expect("it is a constant"));
    let fill = |found: &Captures<'_>| match found.get(1) {
        Some(name) => environment.get(name.as_str()).map_or(&found[0], String::as_str).to_owned(),
        None => "$".to_owned(),
    };
    REFERENCE.replace_all(text, fill).into_owned()
}

/// The words that follow the container's program.
pub fn arguments(container: &Value, environment: &Environment) -> Vec<String> {
    let words = items_at(container, "/command").iter().skip(1).chain(items_at(container, "/args"));
    words.map(|word| expanded(text_at(word, ""), environment)).collect()
}

/// Adds the container's variables to `environment`. Fails while a Secret or ConfigMap that it needs is missing.
pub async fn add_variables(kit: &Kit, pod: &Value, container: &Value, environment: &mut Environment) -> Result<()> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    for source in items_at(container, "/envFrom") {
        for (plural, key) in [("secrets", "secretRef"), ("configmaps", "configMapRef")] {
            for (name, value) in entries_of(kit, pod, plural, &source[key], Use::Variables).await? {
                environment.insert(format!("{}{name}", text_at(source, "/prefix")), text(&value));
            }
        }
    }
    for variable in items_at(container, "/env") {
        let from = &variable["valueFrom"];
        let mut value = from.is_null().then(|| expanded(text_at(variable, "/value"), environment));
        value = value.or(from["fieldRef"]["fieldPath"].as_str().map(|path| field_of(pod, path)));
        for (plural, key) in [("secrets", "secretKeyRef"), ("configmaps", "configMapKeyRef")] {
            let entries = entries_of(kit, pod, plural, &from[key], Use::Variables).await?;
            value = value.or(entries.get(text_at(&from[key], "/key")).map(|bytes| text(bytes)));
        }
        environment.extend(value.map(|value| (text_at(variable, "/name").to_owned(), value)));
    }
    Ok(())
}

/// The number of a port that is given by number or by name.
pub fn port_number(pod: &Value, port: &Value) -> Option<u16> {
    let mut ports = items_at(pod, "/spec/containers").iter().flat_map(|container| items_at(container, "/ports"));
    let number = if port.is_string() { &ports.find(|one| one["name"] == *port)?["containerPort"] } else { port };
    number.as_u64()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn arguments_refer_to_variables() {
        let container = json!({"command": ["/bin/x", "start"], "args": ["--a=$(A)", "$$(A)", "$(B)", "$A"]});
        assert_eq!(arguments(&container, &[("A".into(), "1".into())].into()), ["start", "--a=1", "$(A)", "$(B)", "$A"]);
    }
}
