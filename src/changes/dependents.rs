//! What may go with an object that the case deletes, and what belongs to the case's own objects.

use anyhow::Result;
use serde_json::Value;

use super::ledger::Changes;
use crate::api::ObjectId;
use crate::cluster::{Owned, OwnedObjects};
use crate::journal::Undo;
use crate::object::{name, owners, text_at};

/// Longer than any real chain of owners, and an end to a circle of them.
const LONGEST_CHAIN: usize = 8;

impl Changes {
    /// Every object that could be owned by one in `namespace`, or by a cluster-scoped one, and has an owner.
    pub(super) async fn owned_objects(&self, namespace: Option<&str>) -> Result<Vec<Owned>> {
        let OwnedObjects { objects, unread } = self.cluster().owned_objects(namespace).await?;
        if !unread.is_empty() {
            let types = crate::text::name_some(&unread);
            self.note(format!(
                "these types cannot be listed, so none of their objects is saved as a dependent: {types}"
            ));
        }
        Ok(objects)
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
