//! What the garbage collector would take with an object.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::StreamExt;
use serde_json::Value;

use super::connection::Cluster;
use crate::api::{ObjectId, Resource, Target, as_an_outline};
use crate::object::kinds::is_irreplaceable;
use crate::object::managers::Manager;
use crate::object::{is_terminating, owners, text_at, uid};

/// An object that has an owner.
pub struct Owned {
    pub id: ObjectId,
    /// Its metadata alone.
    pub outline: Value,
    /// Whether a person gave it that owner, where a controller usually does.
    pub is_by_hand: bool,
}

/// Every object that could be owned by one in a namespace, or by a cluster-scoped one, and has an owner.
pub struct OwnedObjects {
    pub objects: Vec<Owned>,
    /// The types that could not be listed.
    pub unread: Vec<String>,
}

/// Those of `owned` that go once the objects with the UIDs `gone` have, owners first. Adds their UIDs to `gone`.
pub fn collected<'a>(owned: &'a [Owned], gone: &mut HashSet<String>) -> Vec<&'a Owned> {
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

fn if_owned(target: &Target, object: Value) -> Option<Owned> {
    if owners(&object).is_empty() || is_terminating(&object) {
        return None;
    }
    let gave_the_owner = |manager: &Manager| manager.is_a_person() && manager.owns(&["metadata", "ownerReferences"]);
    let is_by_hand = Manager::all(&object).iter().any(gave_the_owner);
    Some(Owned { id: target.id_of(&object), outline: as_an_outline(object), is_by_hand })
}

impl Cluster {
    /// The possible dependents of an object in `namespace`, or of a cluster-scoped one.
    pub async fn owned_objects(&self, namespace: Option<&str>) -> Result<OwnedObjects> {
        let mut types = self.stored_types().await?;
        types.retain(|resource| resource.namespaced || namespace.is_none());
        let list = async |resource: Resource| {
            // One broken type must not keep every case from deleting, unless its objects are the ones that hold data.
            let holds_data = is_irreplaceable(&resource.qualified_kind()) || resource == Resource::pods();
            let api = if holds_data { self.api.clone() } else { self.api.briefly_patient() };
            let target = Target::all(&resource, namespace);
            let namer = target.clone();
            let found = api.metadata_as(&target, Arc::new(move |object| if_owned(&namer, object))).await;
            (found, target, holds_data)
        };
        let mut lists = futures::stream::iter(types).map(list).buffered(8);
        let mut owned = OwnedObjects { objects: Vec::new(), unread: Vec::new() };
        while let Some((found, target, holds_data)) = lists.next().await {
            match found {
                Ok(found) => owned.objects.extend(found),
                Err(error) if holds_data && error.is_transient() => {
                    return Err(error).context(format!("cannot tell which {} would go with it", target.objects));
                }
                Err(error) if error.code() == Some(404) => {}
                Err(_) => owned.unread.push(target.resource.name()),
            }
        }
        Ok(owned)
    }
}
