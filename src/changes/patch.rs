//! Patches an object: exactly what a dry run has shown, and the journal holds.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::ledger::{Changes, Streak};
use super::write::{MOST_TRIES, Sent, Write};
use crate::api::{Call, ObjectId, Target};
use crate::journal::{Revert, Undo};
use crate::model::PatchBody;
use crate::object::dropped::dropped_field;
use crate::object::managers::lost_between;
use crate::object::revert::Edit;
use crate::object::uid;
use crate::watch::version_of;

/// A patch to one object.
pub(super) struct Patch<'a> {
    pub id: &'a ObjectId,
    pub body: &'a PatchBody,
    pub of_status: bool,
}

/// An object before a patch, and after it. A dry run shows defaults and webhooks' edits too.
pub(super) struct Preview {
    pub before: Value,
    pub after: Value,
}

/// What the journal holds for a patch that has not been made yet.
enum Reserved {
    Nothing,
    /// A new entry, after this many others.
    Entry(usize),
    /// The latest entry, which had this undo before.
    Streak(Box<Undo>),
}

impl Patch<'_> {
    /// Strict, because the server would otherwise drop a misspelt field and the case would test nothing.
    fn call(&self, unless_changed: Option<&Value>) -> Call {
        let path = self.id.patch_path(self.of_status);
        let call = match (self.body, unless_changed) {
            (PatchBody::Merge(patch), None) => Call::merge(path, patch),
            (PatchBody::Merge(patch), Some(object)) => Call::merge_unchanged(path, object, patch),
            (PatchBody::Json(patch), _) => {
                let version = unless_changed.map(|object| &object["metadata"]["resourceVersion"]);
                let precondition =
                    version.map(|one| json!({"op": "add", "path": "/metadata/resourceVersion", "value": one}));
                Call::json_patch(path, &patch.as_array().into_iter().flatten().cloned().chain(precondition).collect())
            }
        };
        call.strict()
    }

    /// The server drops, without a word, a `status` that is sent to the object and the rest if sent to `/status`.
    fn ensure_not_ignored(&self, edit: &Edit) -> Result<()> {
        let mut sections = self.body.sections().into_iter();
        // Types without that subresource take it all.
        if let Some(section) = sections.find(|section| (*section == "status") != self.of_status)
            && !edit.touches(&[section.to_owned()])
        {
            let need = if self.of_status { "a patch without" } else { "a patch with" };
            bail!("the server would ignore its `{section}`, which takes {need} `subresource: status`");
        }
        Ok(())
    }

    /// The server also drops a field that is behind a feature gate which is off.
    fn ensure_nothing_dropped(&self, Preview { before, after }: &Preview) -> Result<()> {
        let mut wanted = before.clone();
        match self.body {
            PatchBody::Merge(patch) => json_patch::merge(&mut wanted, patch),
            PatchBody::Json(patch) => {
                json_patch::patch(&mut wanted, &serde_json::from_value::<json_patch::Patch>(patch.clone())?).ok();
            }
        }
        match dropped_field(&Edit::between(before, &wanted).after, after) {
            Some(field) => bail!("the server would drop {field}; it may be behind a feature gate that is off"),
            None => Ok(()),
        }
    }

    /// The undo of a change from `before` to `after`, made after the patches of `streak`.
    fn undo(&self, streak: Option<&Streak>, before: &Value, after: &Value) -> Undo {
        let original = streak.map_or(before, |streak| &streak.original);
        let whole = Edit::between(original, after);
        let (edit, latest) =
            if streak.is_some() { (Edit::between(original, before), Some(whole)) } else { (whole, None) };
        // Each on its own, because the write may never land.
        let owners = [lost_between(original, before), lost_between(before, after)].concat();
        Undo::Revert(Revert {
            object: self.id.clone(),
            uid: Some(uid(before).to_owned()),
            edit,
            latest,
            of_status: self.of_status,
            owners,
        })
    }
}

/// All that matters of an object that the undo deletes.
fn finalizers_of(object: &Value) -> Value {
    json!({"metadata": {"uid": uid(object), "finalizers": object["metadata"]["finalizers"]}})
}

impl Changes {
    /// Patches each object of `target`.
    pub async fn patch(&mut self, target: &Target, body: &PatchBody, of_status: bool) -> Result<()> {
        let ids = match target.named() {
            Some(id) => vec![id],
            None => self.subjects(target).await?.iter().map(|object| target.id_of(object)).collect(),
        };
        for id in &ids {
            let patch = Patch { id, body, of_status };
            let check = |preview: &Preview, edit: &Edit| {
                patch.ensure_not_ignored(edit)?;
                patch.ensure_nothing_dropped(preview)
            };
            self.patch_checked(&patch, check).await?;
        }
        self.last_write = self.last_write.filter(|_| ids.len() == 1);
        Ok(())
    }

    pub(super) async fn merge(&mut self, id: &ObjectId, patch: Value) -> Result<()> {
        self.patch_checked(&Patch { id, body: &PatchBody::Merge(patch), of_status: false }, |_, _| Ok(())).await
    }

    async fn patch_checked(&mut self, patch: &Patch<'_>, check: impl Fn(&Preview, &Edit) -> Result<()>) -> Result<()> {
        self.last_write = None;
        let mut reserved = Reserved::Nothing;
        let outcome = Box::pin(self.try_to_patch(patch, check, &mut reserved)).await;
        self.release(reserved).await;
        outcome.with_context(|| format!("cannot patch {}", patch.id))
    }

    /// Leaves in `reserved` what the journal holds for a write that was not made.
    async fn try_to_patch(
        &mut self,
        patch: &Patch<'_>,
        check: impl Fn(&Preview, &Edit) -> Result<()>,
        reserved: &mut Reserved,
    ) -> Result<()> {
        let mut streak = self.streak.take().filter(|streak| self.may_extend(streak, patch));
        let mut journaled = None;
        let mut is_own = false;
        for _ in 0..MOST_TRIES {
            let Some(preview) = self.preview(patch, &mut streak).await? else { continue };
            let Preview { before, after } = &preview;
            let edit = Edit::between(before, after);
            check(&preview, &edit)?;
            if edit.is_empty() {
                self.note(format!("{} is so already: nothing changes", patch.id));
                return Ok(());
            }
            let undo = patch.undo(streak.as_ref(), before, after);
            // Where others have only written elsewhere in the object, the stored undo still holds.
            if journaled.as_ref() != Some(&undo) {
                self.release(std::mem::replace(reserved, Reserved::Nothing)).await;
                is_own = self.is_own(before).await?;
                if is_own {
                    let undo = patch.undo(None, &finalizers_of(before), &finalizers_of(after));
                    if finalizers_of(before) != finalizers_of(after) {
                        self.reserve(undo, false, reserved).await?;
                    }
                } else {
                    self.check_patch(patch.id, &preview).await?;
                    self.reserve(undo.clone(), streak.is_some(), reserved).await?;
                }
                journaled = Some(undo);
            }
            let write = Write {
                id: patch.id,
                before,
                call: patch.call(Some(before)),
                is_journaled: !matches!(reserved, Reserved::Nothing),
                moves_generation: before["metadata"]["generation"] != after["metadata"]["generation"],
            };
            let unused = std::mem::replace(reserved, Reserved::Nothing);
            let reply = match self.send(write, |now| now.is_some_and(|now| edit.is_shown_by(now))).await? {
                Sent::Made(reply) => reply,
                Sent::Seen => return Ok(()),
                Sent::Outdated => {
                    *reserved = unused;
                    continue;
                }
                Sent::Refused(error) => {
                    *reserved = unused;
                    return Err(error.into());
                }
            };
            self.last_write = version_of(&reply);
            return if is_own { Ok(()) } else { self.account_for(patch, streak, preview, reply).await };
        }
        bail!("it changes too often to tell what the patch would do")
    }

    fn may_extend(&self, streak: &Streak, patch: &Patch<'_>) -> bool {
        self.pending.last().filter(|entry| entry.name == streak.entry).is_some_and(|entry| {
            matches!(&entry.undo, Undo::Revert(revert) if revert.object == *patch.id && revert.of_status == patch.of_status)
        })
    }

    /// `None` if the object changed meanwhile. Ends the `streak` if anyone has written since its latest patch.
    async fn preview(&self, patch: &Patch<'_>, streak: &mut Option<Streak>) -> Result<Option<Preview>> {
        let api = &self.journal.cluster.api;
        let read = async {
            match streak.as_ref() {
                Some(streak) => Ok(Some(streak.latest.clone())),
                None => api.get(&patch.id.path()).await,
            }
        };
        let (before, after) = futures::join!(read, api.patiently(patch.call(None).dry_run()));
        let before = before?.context("it does not exist, so there is nothing to act on")?;
        let after = after?;
        if version_of(&before) != version_of(&after) {
            *streak = None;
            return Ok(None);
        }
        Ok(Some(Preview { before, after }))
    }

    async fn reserve(&mut self, undo: Undo, extends_streak: bool, reserved: &mut Reserved) -> Result<()> {
        match self.pending.last().filter(|_| extends_streak) {
            Some(entry) => {
                *reserved = Reserved::Streak(Box::new(entry.undo.clone()));
                self.replace_latest(undo).await.context("the undo could not be stored, so the change was not made")
            }
            None => {
                *reserved = Reserved::Entry(self.pending.len());
                self.store(undo).await
            }
        }
    }

    async fn release(&mut self, reserved: Reserved) {
        match reserved {
            Reserved::Nothing => {}
            Reserved::Entry(needed) => self.forget_from(needed).await,
            // If this fails, the stored undo is still right.
            Reserved::Streak(earlier) => drop(self.replace_latest(*earlier).await),
        }
    }

    /// Journals what the write did beyond its preview, as by assigning a port, and lets the next patch share its entry.
    async fn account_for(
        &mut self,
        patch: &Patch<'_>,
        streak: Option<Streak>,
        preview: Preview,
        reply: Value,
    ) -> Result<()> {
        let Preview { before, after } = preview;
        let Some(entry) = self.pending.last().map(|entry| entry.name.clone()) else { return Ok(()) };
        if !Edit::between(&after, &reply).is_empty() {
            self.replace_latest(patch.undo(streak.as_ref(), &before, &reply)).await?;
        }
        self.streak = Some(Streak { entry, original: streak.map_or(before, |streak| streak.original), latest: reply });
        // If this fails, the stored undos are still right for the case's own changes.
        self.cancel_out().await.ok();
        Ok(())
    }

    /// Leaves nothing to undo of a change that the case has just reversed itself: the same value is a rival's from now on.
    async fn cancel_out(&mut self) -> Result<()> {
        let Some((latest, earlier)) = self.pending.split_last_mut() else { return Ok(()) };
        let Undo::Revert(revert) = &mut latest.undo else { return Ok(()) };
        let is_shared = revert.latest.is_some();
        // The write has been made, so the state before it matters no more.
        if let Some(whole) = revert.latest.take() {
            revert.edit = whole;
        }
        let reversal = Edit { before: revert.edit.after.clone(), after: revert.edit.before.clone() };
        let previous = earlier.iter_mut().rfind(|entry| entry.undo.object() == Some(&revert.object));
        let reversed = previous.filter(|entry| matches!(&entry.undo, Undo::Revert(one) if one.edit == reversal));
        if reversed.is_none() && !(is_shared && reversal.is_empty()) {
            return Ok(());
        }
        self.streak = None;
        // The latest first: without it, the earlier one finds nothing to take back.
        for entry in [latest].into_iter().chain(reversed) {
            if let Undo::Revert(revert) = &mut entry.undo {
                revert.edit = Edit { before: json!({}), after: json!({}) };
            }
            self.journal.store(entry).await?;
        }
        Ok(())
    }
}
