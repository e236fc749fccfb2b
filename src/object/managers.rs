//! `metadata.managedFields`: who owns which field of an object, and giving fields back to their owners.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::fields::{items_at, text_at};

/// The manager of this program's own writes.
pub const OURS: &str = "operator-e2e";
/// The manager of a client that gives no name. It may be anyone.
const NAMELESS: &str = "unknown";

/// The way to a field, in the server's notation: `f:spec`, `k:{"name":"c"}`, `v:"finalizer"`.
type Path = Vec<String>;

/// One entry of `managedFields`.
#[derive(Clone)]
pub struct Manager {
    entry: Value,
    fields: BTreeSet<Path>,
}

fn read_paths(tree: &Value, path: &mut Path, paths: &mut BTreeSet<Path>) {
    let Some(children) = tree.as_object() else { return };
    if (children.is_empty() || children.contains_key(".")) && !path.is_empty() {
        paths.insert(path.clone());
    }
    for (step, child) in children.iter().filter(|(step, _)| *step != ".") {
        path.push(step.clone());
        read_paths(child, path, paths);
        path.pop();
    }
}

/// Where the list item that `step` names stands in `list`.
fn position(list: &Value, step: &str) -> Option<usize> {
    let (form, text) = step.split_once(':')?;
    let wanted: Value = serde_json::from_str(text).ok()?;
    let has_keys =
        |item: &Value| wanted.as_object().is_some_and(|keys| keys.iter().all(|(key, one)| item[key] == *one));
    list.as_array()?.iter().position(|item| if form == "k" { has_keys(item) } else { *item == wanted })
}

fn follow<'a>(object: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(object, |value, step| match step.strip_prefix("f:") {
        Some(key) => value.get(key),
        None => value.get(position(value, step)?),
    })
}

/// Gives `target` the value that `source` has at `path`.
fn copy_field(source: &Value, target: &mut Value, path: &[String]) {
    let Some((step, rest)) = path.split_first() else { return source.clone_into(target) };
    let Some(inner) = follow(source, &path[..1]) else { return };
    if target.is_null() {
        *target = if source.is_array() { json!([]) } else { json!({}) };
    }
    let place = position(target, step);
    match (step.strip_prefix("f:"), target) {
        (Some(key), Value::Object(map)) => copy_field(inner, map.entry(key).or_insert(Value::Null), rest),
        (None, Value::Array(items)) => match place {
            Some(index) => copy_field(inner, &mut items[index], rest),
            None => items.push(inner.clone()),
        },
        _ => {}
    }
}

/// Whether `object` is of the kind that `oc create` makes with nothing in it, so that no manager is recorded. Then none
/// is for a later edit either.
pub fn is_anonymous(object: &Value) -> bool {
    let metadata = &object["metadata"];
    let managers = Manager::all(object);
    let is_untracked = managers.is_empty();
    let was_blank = match text_at(object, "/kind") {
        "ServiceAccount" => !["default", "builder", "deployer", "pipeline"].contains(&text_at(metadata, "/name")),
        "ConfigMap" => is_untracked || (object["data"].is_null() && object["binaryData"].is_null()),
        _ => false,
    };
    was_blank
        && metadata["ownerReferences"].is_null()
        && (is_untracked || metadata["labels"].is_null())
        && managers.iter().all(Manager::is_a_fixture)
}

/// Whether a person may have made `object`. A client can give any name, so that is all but the platform and `operators`.
pub fn is_someone_elses(object: &Value, operators: &BTreeSet<String>) -> bool {
    let is_a_stranger = |manager: &Manager| !manager.is_a_fixture() && !operators.contains(manager.name());
    let is_bookkeeping = ["Lease", "Endpoints", "EndpointSlice"].contains(&text_at(object, "/kind"));
    let may_be_made_by_hand = !is_bookkeeping && object["metadata"]["ownerReferences"].is_null();
    let managers = Manager::all(object);
    is_anonymous(object)
        || managers.iter().any(Manager::is_a_person)
        || (may_be_made_by_hand && managers.iter().any(is_a_stranger))
}

impl Manager {
    fn read(entry: &Value) -> Self {
        let mut fields = BTreeSet::new();
        read_paths(&entry["fieldsV1"], &mut Vec::new(), &mut fields);
        Self { entry: entry.clone(), fields }
    }

    /// The managers of `object`. A cluster before Kubernetes 1.18 records none.
    pub fn all(object: &Value) -> Vec<Self> {
        items_at(object, "/metadata/managedFields").iter().map(Self::read).collect()
    }

    /// Those who have written to the object since it was `before`.
    pub fn who_wrote_since(before: &Value, now: &Value) -> Vec<Self> {
        let earlier = Self::all(before);
        let is_as_it_was = |manager: &Self, old: &Self| {
            // The time has whole seconds, and a write to `scale` has none.
            let is_unchanged = |path: &Path| {
                follow(now, path)
                    .is_none_or(|value| value.is_object() || value.is_array() || follow(before, path) == Some(value))
            };
            old.is_same(manager)
                && old.entry["time"] == manager.entry["time"]
                && manager.fields.is_subset(&old.fields)
                && manager.fields.iter().all(is_unchanged)
        };
        Self::all(now).into_iter().filter(|manager| !earlier.iter().any(|old| is_as_it_was(manager, old))).collect()
    }

    fn to_entry(&self) -> Value {
        let mut tree = Value::Object(Map::new());
        // In reverse, each path comes after those that it holds.
        for path in self.fields.iter().rev() {
            let node = path.iter().fold(&mut tree, |node, step| &mut node[step]);
            match node {
                Value::Object(children) => drop(children.insert(".".into(), json!({}))),
                _ => *node = json!({}),
            }
        }
        let mut entry = self.entry.clone();
        entry["fieldsV1"] = tree;
        entry
    }

    /// The name that its client gave.
    pub fn name(&self) -> &str {
        text_at(&self.entry, "/manager")
    }

    /// Whether it is a tool that a person drives, such as `oc`, the web console, Helm, Ansible or Terraform.
    pub fn is_a_person(&self) -> bool {
        const TOOLS: [&str; 12] = [
            "curl",
            "oc",
            "oc.exe",
            "Mozilla",
            "before-first-apply",
            "helm",
            "OpenAPI-Generator",
            "Terraform",
            "k9s",
            "node-fetch",
            "python-requests",
            "HashiCorp",
        ];
        TOOLS.contains(&self.name()) || self.name().starts_with("kubectl")
    }

    /// Whether it is this program, or a part of the platform that furnishes every namespace.
    pub fn is_a_fixture(&self) -> bool {
        [OURS, "olm", "catalog", "service-ca-operator"].contains(&self.name())
            || ["kube-", "openshift"].iter().any(|start| self.name().starts_with(start))
    }

    /// Whether its name tells one program from all others.
    pub fn is_a_named_program(&self) -> bool {
        !self.is_a_person() && ![OURS, NAMELESS, "Go-http-client"].contains(&self.name())
    }

    fn is_same(&self, other: &Self) -> bool {
        let is_same = |key: &str| self.entry[key] == other.entry[key];
        ["manager", "operation", "subresource"].into_iter().all(is_same)
            && (self.entry["operation"] == "Apply" || is_same("apiVersion"))
    }

    /// Whether it owns the field that `keys` lead to, a part of it, or a whole that holds it.
    pub fn owns(&self, keys: &[&str]) -> bool {
        let path: Path = keys.iter().map(|key| format!("f:{key}")).collect();
        self.owns_within(&path) || (1..path.len()).any(|length| self.owns_as_a_whole(&path[..length]))
    }

    fn owns_within(&self, path: &[String]) -> bool {
        self.fields.range(path.to_vec()..).next().is_some_and(|first| first.starts_with(path))
    }

    fn owns_as_a_whole(&self, path: &[String]) -> bool {
        let mut from_here = self.fields.range(path.to_vec()..);
        from_here.next().is_some_and(|first| first == path)
            && from_here.next().is_none_or(|next| !next.starts_with(path))
    }

    /// Whether it has written more than the status.
    pub fn has_set_something(&self) -> bool {
        self.entry["subresource"] != "status" && self.fields.iter().any(|path| path[0] != "f:status")
    }

    /// Gives `target` the values that this manager has set in `source`.
    pub fn copy_fields(&self, source: &Value, target: &mut Value) {
        let is_a_value = |path: &&Path| self.owns_as_a_whole(path) && follow(source, path).is_some();
        for path in self.fields.iter().filter(is_a_value) {
            copy_field(source, target, path);
        }
    }
}

/// The names of the programs that write the status of `object`, which makes them controllers.
pub fn status_writers(object: &Value) -> Vec<String> {
    let writers = Manager::all(object).into_iter().filter(|one| one.is_a_named_program() && one.owns(&["status"]));
    writers.map(|manager| manager.name().to_owned()).collect()
}

/// Whether this program owns a field of `object`.
pub fn has_ours(object: &Value) -> bool {
    items_at(object, "/metadata/managedFields").iter().any(|entry| entry["manager"] == OURS)
}

/// What others owned in `before` and no longer own in `after`, in the form of `managedFields`.
pub fn lost_between(before: &Value, after: &Value) -> Vec<Value> {
    let later = Manager::all(after);
    let mut earlier = Manager::all(before);
    for manager in &mut earlier {
        if let Some(still) = later.iter().find(|other| other.is_same(manager)) {
            // The server drops some fields only after it has settled who owns them.
            let is_dropped = |path: &Path| follow(before, path).is_some() && follow(after, path).is_none();
            manager.fields.retain(|path| !still.fields.contains(path) || is_dropped(path));
        }
    }
    earlier.retain(|manager| manager.name() != OURS && !manager.fields.is_empty());
    earlier.iter().map(Manager::to_entry).collect()
}

/// The `managedFields` of `object` without this program, and with each of `claims` met in turn as far as its fields
/// exist and nobody else has taken them. `None` if they are so already.
pub fn given_back(object: &Value, claims: &[&[Value]]) -> Option<Value> {
    let mut managers = Manager::all(object);
    let mut is_changed = has_ours(object);
    managers.retain(|manager| manager.name() != OURS);
    for claim in claims {
        let taken: BTreeSet<_> = managers.iter().flat_map(|manager| manager.fields.clone()).collect();
        for mut claimant in claim.iter().map(Manager::read).filter(|claimant| claimant.name() != OURS) {
            // A map or a list item belongs to all who own something in it.
            let is_shared = |path: &Path| !claimant.owns_as_a_whole(path);
            let is_free = |path: &&Path| (!taken.contains(*path) || is_shared(path)) && follow(object, path).is_some();
            claimant.fields = claimant.fields.iter().filter(is_free).cloned().collect();
            match managers.iter_mut().find(|manager| manager.is_same(&claimant)) {
                Some(manager) => {
                    is_changed |= !claimant.fields.is_subset(&manager.fields);
                    manager.fields.extend(claimant.fields);
                }
                None if claimant.fields.is_empty() => {}
                None => {
                    is_changed = true;
                    managers.push(claimant);
                }
            }
        }
    }
    // To the server, an empty list means "leave them as they are".
    let entries = if managers.is_empty() { json!([{}]) } else { managers.iter().map(Manager::to_entry).collect() };
    is_changed.then_some(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn manager(name: &str, data: &[&str]) -> Value {
        let data: Value = data.iter().map(|key| (format!("f:{key}"), json!({}))).collect();
        json!({"manager": name, "operation": "Apply", "fieldsV1": {"f:data": data}})
    }

    fn object(managers: &[Value]) -> Value {
        json!({"metadata": {"managedFields": managers}, "data": {"a": "1", "b": "2", "c": "3"}})
    }

    #[test]
    fn fields_go_back_to_their_owner_unless_a_rival_has_taken_them() {
        let before = object(&[manager("gitops", &["a", "b", "c", "gone"])]);
        let lost = lost_between(&before, &object(&[manager("gitops", &["a"]), manager(OURS, &["b", "c"])]));
        assert_eq!(lost, [manager("gitops", &["b", "c", "gone"])]);

        let undone = object(&[manager("gitops", &["a"]), manager(OURS, &["b"]), manager("rival", &["c"])]);
        let expected = [manager("gitops", &["a", "b"]), manager("rival", &["c"])];
        assert_eq!(given_back(&undone, &[&lost]), Some(json!(expected)));
        assert_eq!(given_back(&object(&expected), &[&lost]), None);
    }

    #[rstest::rstest]
    #[case(&[], true)]
    #[case(&["curl"], true)]
    #[case(&["a-name-of-their-own"], true)]
    #[case(&["kube-controller-manager"], false)]
    fn a_config_map_is_a_colleagues_unless_the_platform_made_it(#[case] names: &[&str], #[case] expected: bool) {
        let mut config_map = object(&names.iter().map(|name| manager(name, &["a"])).collect::<Vec<_>>());
        config_map["kind"] = "ConfigMap".into();
        assert_eq!(is_someone_elses(&config_map, &BTreeSet::new()), expected);
    }

    #[test]
    fn a_managers_values_are_copied_into_the_right_items() {
        let variable = json!({r#"k:{"name":"MODE"}"#: {".": {}, "f:name": {}, "f:value": {}}});
        let fields = json!({"f:containers": {r#"k:{"name":"b"}"#: {"f:env": variable}}});
        let env = json!([{"name": "MODE", "value": "debug"}]);
        let source = json!({"containers": [{"name": "b", "image": "old", "env": env}]});
        let mut target = json!({"containers": [{"name": "a"}, {"name": "b", "image": "new"}]});
        Manager::read(&json!({"fieldsV1": fields})).copy_fields(&source, &mut target);
        assert_eq!(target, json!({"containers": [{"name": "a"}, {"name": "b", "image": "new", "env": env}]}));
    }

    #[test]
    fn a_second_oc_scale_is_a_write() {
        let entry = json!({"manager": "oc", "subresource": "scale", "fieldsV1": {"f:spec": {"f:replicas": {}}}});
        let scaled = |replicas| json!({"metadata": {"managedFields": [entry]}, "spec": {"replicas": replicas}});
        assert_eq!([2, 5].map(|replicas| Manager::who_wrote_since(&scaled(2), &scaled(replicas)).len()), [0, 1]);
    }
}
