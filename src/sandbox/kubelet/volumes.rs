//! The contents of a pod's volumes.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::api::Call;
use crate::object::{items_at, name, text_at, uid};
use crate::sandbox::kit::Kit;

/// Contents, by key or by path in a volume.
pub type Files = BTreeMap<String, Vec<u8>>;

const TOKEN_SECONDS: u64 = 365 * 24 * 3600;

/// What a Secret or ConfigMap is read for.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Files,
    /// These leave out `binaryData`.
    Variables,
}

/// The entries of the Secret or ConfigMap that `source` names, if it is there at all. Fails if a required one is missing.
pub async fn entries_of(kit: &Kit, pod: &Value, plural: &str, source: &Value, purpose: Use) -> Result<Files> {
    let Some(name) = source["secretName"].as_str().or(source["name"].as_str()) else { return Ok(Files::new()) };
    let found = kit.cluster.api.get(&format!("{}/{plural}/{name}", namespace_path(pod))).await?;
    ensure!(found.is_some() || source["optional"] == true, "{plural}/{name} does not exist");
    let object = found.unwrap_or_default();
    let mut entries = Files::new();
    let binary = (purpose == Use::Files).then_some(("binaryData", true));
    for (field, is_encoded) in [("data", plural == "secrets")].into_iter().chain(binary) {
        for (key, value) in object[field].as_object().into_iter().flatten() {
            let text = text_at(value, "");
            entries.insert(key.clone(), if is_encoded { BASE64_STANDARD.decode(text)? } else { text.into() });
        }
    }
    let wanted = items_at(source, "/items").iter().map(|item| &item["key"]).chain([&source["key"]]);
    for key in wanted.filter_map(Value::as_str).filter(|_| source["optional"] != true) {
        ensure!(entries.contains_key(key), "{plural}/{name} has no key {key}");
    }
    Ok(entries)
}

fn namespace_path(pod: &Value) -> String {
    format!("/api/v1/namespaces/{}", text_at(pod, "/metadata/namespace"))
}

/// The name of the pod's service account.
fn account_of(pod: &Value) -> &str {
    pod["spec"]["serviceAccountName"].as_str().unwrap_or("default")
}

/// What the downward API gives for `path`, such as `metadata.name` or `metadata.labels['app']`.
pub fn field_of(pod: &Value, path: &str) -> String {
    let (path, key) = path.strip_suffix("']").and_then(|path| path.split_once("['")).unwrap_or((path, ""));
    let field = path.split('.').fold(pod, |value, step| &value[step]);
    match field {
        // The only address that a program can listen on.
        _ if path.starts_with("status.") => "127.0.0.1".into(),
        _ if path == "spec.serviceAccountName" => account_of(pod).into(),
        Value::Object(map) if key.is_empty() => map.iter().map(|(key, value)| format!("{key}={value}\n")).collect(),
        _ => text_at(if key.is_empty() { field } else { &field[key] }, "").into(),
    }
}

/// A token of the pod's service account, which is void once the pod is gone.
pub async fn token_for(kit: &Kit, pod: &Value, audience: &Value) -> Result<String> {
    // The server binds none to a pod that does not name its account.
    let holder = json!({"apiVersion": "v1", "kind": "Pod", "name": name(pod), "uid": uid(pod)});
    let holder = pod["spec"]["serviceAccountName"].is_string().then_some(holder);
    let audiences = Vec::from_iter(audience.as_str());
    let request =
        json!({"spec": {"audiences": audiences, "expirationSeconds": TOKEN_SECONDS, "boundObjectRef": holder}});
    let path = format!("{}/serviceaccounts/{}/token", namespace_path(pod), account_of(pod));
    let granted = kit.cluster.api.once(Call::post(path, &request)).await;
    Ok(text_at(&granted.context("cannot get a token of its service account")?, "/status/token").to_owned())
}

/// The volume itself, and the parts of a projected one.
fn sources(volume: &Value) -> impl Iterator<Item = &Value> {
    items_at(volume, "/projected/sources").iter().chain([volume])
}

/// What a volume holds now, but for tokens. One of another kind, such as an emptyDir, has nothing.
pub async fn files_of(kit: &Kit, pod: &Value, volume: &Value) -> Result<Files> {
    let path = |item: &Value| text_at(item, "/path").to_owned();
    let mut files = Files::new();
    for source in sources(volume) {
        for (plural, key) in [("secrets", "secret"), ("configmaps", "configMap")] {
            let entries = entries_of(kit, pod, plural, &source[key], Use::Files).await?;
            let pick = |item: &Value| Some((path(item), entries.get(text_at(item, "/key"))?.clone()));
            match items_at(&source[key], "/items") {
                [] => files.extend(entries),
                items => files.extend(items.iter().filter_map(pick)),
            }
        }
        for item in items_at(source, "/downwardAPI/items") {
            files.insert(path(item), field_of(pod, text_at(item, "/fieldRef/fieldPath")).into());
        }
    }
    Ok(files)
}

/// The tokens that a volume asks for.
pub async fn tokens_of(kit: &Kit, pod: &Value, volume: &Value) -> Result<Files> {
    let mut files = Files::new();
    for wanted in sources(volume).filter_map(|source| source.get("serviceAccountToken")) {
        files.insert(text_at(wanted, "/path").into(), token_for(kit, pod, &wanted["audience"]).await?.into());
    }
    Ok(files)
}

/// The mode of the files of a volume that the kubelet fills, which no container may write to.
pub fn mode_of(volume: &Value) -> Option<u32> {
    let mut kinds = ["secret", "configMap", "projected", "downwardAPI"].into_iter();
    kinds.find_map(|kind| volume[kind]["defaultMode"].as_u64()?.try_into().ok())
}

/// Brings `folder` from holding `before` to holding `files`. A reader never sees half a file.
pub fn write(folder: &Path, volume: &Value, before: &Files, files: &Files) -> Result<()> {
    fs::create_dir_all(folder)?;
    for gone in before.keys().filter(|path| !files.contains_key(*path)) {
        fs::remove_file(folder.join(gone)).ok();
    }
    for (path, content) in files.iter().filter(|(path, content)| before.get(*path) != Some(content)) {
        let partial = folder.join("..partial");
        let path = folder.join(path);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(&partial, content)?;
        fs::set_permissions(&partial, PermissionsExt::from_mode(mode_of(volume).unwrap_or(0o644) | 0o400))?;
        fs::rename(partial, path)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[rstest::rstest]
    #[case("metadata.name", "p")]
    #[case("metadata.labels['a.b/c']", "1")]
    #[case("metadata.labels", "a.b/c=\"1\"\n")]
    #[case("spec.serviceAccountName", "default")]
    fn the_downward_api(#[case] path: &str, #[case] expected: &str) {
        assert_eq!(field_of(&json!({"metadata": {"name": "p", "labels": {"a.b/c": "1"}}}), path), expected);
    }
}
