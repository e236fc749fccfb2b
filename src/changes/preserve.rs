//! Saves what a case says that its operator will damage.

use anyhow::{Result, ensure};

use super::ledger::Changes;
use crate::api::Target;
use crate::journal::{Preserve, Prune, Undo};
use crate::object::is_terminating;
use crate::object::kinds::is_stamped_out;

/// Each is an entry of its own.
const MOST_PRESERVED: usize = 1000;

impl Changes {
    /// Journals the objects of `target`, and which they are.
    pub async fn preserve(&mut self, target: &Target) -> Result<()> {
        let mut objects = self.cluster().api.read_whole(target).await?;
        objects.retain(|object| !is_terminating(object) && !is_stamped_out(object));
        let selection = &target.objects;
        ensure!(
            objects.len() <= MOST_PRESERVED,
            "{selection} is past the limit of {MOST_PRESERVED} objects to preserve"
        );
        for verb in ["create", "patch", "delete"] {
            self.ensure_undo_is_allowed(verb, target).await?;
        }
        self.prune_afterwards(target, Vec::new()).await?;
        for saved in objects {
            self.store(Undo::Preserve(Preserve { object: target.id_of(&saved), saved })).await?;
        }
        Ok(())
    }

    /// Has the undo delete the objects of `target` that do not exist yet; with `prefixes`, only those named so.
    pub(super) async fn prune_afterwards(&mut self, target: &Target, prefixes: Vec<String>) -> Result<()> {
        let api = self.cluster().api.clone();
        let all = match target.named() {
            Some(_) => api.read(target).await?,
            None => api.outlines(&Target::all(&target.resource, target.namespace.as_deref())).await?,
        };
        let members = all.iter().map(|object| target.id_of(object).to_string()).collect();
        let selection = target.objects.to_string();
        self.store(Undo::Prune(Prune { resource: target.resource.clone(), selection, members, prefixes })).await
    }
}
