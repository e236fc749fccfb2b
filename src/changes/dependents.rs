//! What the garbage collector would take with an object, and what belongs to the case's own objects.

use std::collections::HashSet;

use anyhow::{Context, Result};
use futures::StreamExt;
use serde_json::Value;

use super::ledger::Changes;
use crate::api::{ObjectId, Resource, Target};
use crate::journal::Undo;
use crate::object::kinds::is_irreplaceable;
use crate::object::{is_terminating, name, owners, text_at, uid};

/// Longer than any real chain of owners, and an end to a circle of them.
const LONGEST_CHAIN: usize = 8;

/// An object that has an owner, with its metadata alone.
pub(super) struct Owned {
    pub id: ObjectId,
    pub outline: Value,
}

/// Those of `owned` that go once the objects with the UIDs `gone` have, owners first. Adds their UIDs to `gone`.
pub(super) fn collected<'a>(owned: &'a [Owned], gone: &mut HashSet<String>) -> Vec<&'a Owned> {
    let mut found = Vec::new();
    loop {
        let is_orphaned = |one: &&Owned| {
            !gone.contains(uid(&one.outline))
                && owners(&one.outline).iter().all(|owner| gone.contains(text_at(owner, "/uid")))
        };
        let next: Vec<_> = owned.iter().filter(is_orphaned).collect();
        if next.is_empty() {
            return found;
        }
        gone.extend(next.iter().map(|one| uid(&one.outline).to_owned()));
        found.extend(next);
    }
}

impl Changes {
    /// Every object that could be owned by one in `namespace`, or by a cluster-scoped one, and has an owner.
    pub(super) async fn owned_objects(&self, namespace: Option<&str>) -> Result<Vec<Owned>> {
        let cluster = self.cluster();
        let mut types = cluster.stored_types().await?;
        types.retain(|resource| resource.namespaced || namespace.is_none());
        let list = async |resource: Resource| {
            // One broken type must not keep every case from deleting, unless its objects are the ones that hold data.
            let holds_data = is_irreplaceable(&resource.qualified_kind()) || resource == Resource::pods();
            let api = if holds_data { cluster.api.clone() } else { cluster.api.briefly_patient() };
            let target = Target::all(&resource, namespace);
            (api.outlines(&target).await, target, holds_data)
        };
        let mut lists = futures::stream::iter(types).map(list).buffered(8);
        let mut owned = Vec::new();
        let mut unread = Vec::new();
        while let Some((found, target, holds_data)) = lists.next().await {
            match found {
                Ok(found) => {
                    let found = found.into_iter().filter(|one| !owners(one).is_empty() && !is_terminating(one));
                    owned.extend(found.map(|outline| Owned { id: target.id_of(&outline), outline }));
                }
                Err(error) if holds_data && error.is_transient() => {
                    return Err(error).context(format!("cannot tell which {} would go with it", target.objects));
                }
                Err(error) if error.code() == Some(404) => {}
                Err(_) => unread.push(target.resource.name()),
            }
        }
        if !unread.is_empty() {
            let types = crate::text::name_some(&unread);
            self.note(format!(
                "these types cannot be listed, so none of their objects is saved as a dependent: {types}"
            ));
        }
        Ok(owned)
    }

    fn has_created(&self, object: &Value) -> bool {
        self.pending.iter().any(|entry| matches!(&entry.undo, Undo::Remove(remove) if remove.is_about(object)))
    }

    /// Whether the undo deletes `object` anyway: the case created it, its namespace, or the owner that it came from.
    pub(super) async fn is_own(&self, object: &Value) -> Result<bool> {
        let created: Vec<_> = self.undos().into_iter().filter(|undo| matches!(undo, Undo::Remove(_))).collect();
        let namespace = text_at(object, "/metadata/namespace");
        let is_its_namespace = |id: &ObjectId| id.resource.is("", "namespaces") && id.name == namespace;
        if created.is_empty() || created.iter().filter_map(|undo| undo.object()).any(is_its_namespace) {
            return Ok(!created.is_empty());
        }
        let mut object = object.clone();
        for _ in 0..LONGEST_CHAIN {
            if self.has_created(&object) {
                return Ok(true);
            }
            if owners(&object).len() != 1 || self.has_given_an_owner(&object) {
                break;
            }
            let created_at = |one: &Value| text_at(one, "/metadata/creationTimestamp").to_owned();
            match self.cluster().living_owners(&object).await.unwrap_or_default().pop() {
                // An object that is older than its owner has been adopted.
                Some((_, owner)) if created_at(&owner) <= created_at(&object) => object = owner,
                _ => break,
            }
        }
        Ok(false)
    }

    fn has_given_an_owner(&self, object: &Value) -> bool {
        let field = ["metadata".to_owned(), "ownerReferences".to_owned()];
        let gives =
            |undo: &&Undo| matches!(undo, Undo::Revert(one) if one.object.name == name(object) && one.touches(&field));
        self.undos().iter().any(gives)
    }
}
