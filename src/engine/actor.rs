//! The part of a case that changes the lab.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::future::LocalBoxFuture;

use super::give_back::patience;
use super::session::Session;
use super::stop::Stop;
use super::upgrade::{Claim, Share};
use crate::actions::{Outlook, Stage, Touch};
use crate::case::CaseMeta;
use crate::changes::{Changes, follow_upgrade};
use crate::cluster::Cluster;
use crate::model::{Need, Objects, Pace};

/// What a case may do to the lab, and has done.
pub struct Actor {
    pub session: Arc<Session>,
    pub meta: CaseMeta,
    /// `None` in a case that declares no change.
    pub changes: Option<Changes>,
    /// `Some` in a case that shares the upgrade with others.
    pub share: Option<Share>,
    pub has_acted: bool,
}

impl Actor {
    /// Refuses a case that the lab is no longer fit for.
    pub fn ensure_fit_to_begin(&self) -> Result<(), Stop> {
        // Only a case that shares the upgrade has been watching since before it.
        if self.meta.needs.contains(&Need::Upgrade) && self.share.is_none() && self.session.upgrade.has_happened() {
            return Err(Stop::blocked("this process has had its one upgrade"));
        }
        if self.meta.is_disruptive() { self.session.ensure_restored() } else { Ok(()) }
    }

    /// Whether the cluster had this type when it was last asked.
    pub fn has_the_type_of(&self, objects: &Objects) -> bool {
        self.session.cluster.known_target(objects).is_ok_and(|target| target.is_some())
    }

    /// Does for a step of a Rust case what is done for those of a file before the run.
    pub async fn admit_undeclared(&mut self, action: &Outlook) -> Result<(), Stop> {
        self.ensure_declared(action)?;
        let printable = action.footprint.iter().filter(|(touch, _)| *touch == Touch::Prints);
        let printable: HashSet<_> = printable.map(|(_, secrets)| secrets.clone()).collect();
        if !printable.is_empty() {
            self.session.secrets.read_at_the_start(&printable).await;
        }
        Ok(())
    }

    /// Refuses what a Rust case has not declared: it was scheduled without it.
    fn ensure_declared(&self, action: &Outlook) -> Result<(), Stop> {
        if let Some(need) = action.needs.iter().find(|need| !self.meta.needs.contains(need)) {
            return Err(Stop::blocked(format!("refused: the case does not declare .uses({:?})", need.word())));
        }
        let target = |objects: &Objects| self.session.cluster.known_target(objects).ok().flatten();
        let is_declared = |changed: &Objects| {
            self.meta
                .changes
                .iter()
                .filter(|declared| declared.selector.is_none() || declared.selector == changed.selector)
                .any(|declared| match (target(declared), target(changed)) {
                    (Some(declared), Some(changed)) => declared.includes(&changed),
                    _ => declared == changed,
                })
        };
        action.changes().iter().find(|changed| !is_declared(changed)).map_or(Ok(()), |changed| {
            Err(Stop::blocked(format!("refused: the case does not declare .changes(\"{changed}\")")))
        })
    }

    /// Waits until changing `objects`, or `hosts`, gets in the way of no other case that shares the upgrade.
    pub async fn await_turn(&mut self, objects: &[Objects], hosts: bool) -> Result<(), Stop> {
        let Some(share) = self.share.as_mut().filter(|_| hosts || !objects.is_empty()) else { return Ok(()) };
        let targets = objects.iter().filter_map(|objects| self.session.cluster.known_target(objects).ok()?).collect();
        share.admit(&self.session.upgrade, Claim { case: self.meta.id.clone(), targets, hosts }).await
    }

    /// Journals what the case preserves.
    pub async fn preserve(&mut self) -> Result<(), Stop> {
        let preserved = self.meta.preserve.clone();
        self.await_turn(&preserved, false).await?;
        let Some(changes) = &mut self.changes else { return Ok(()) };
        for objects in &preserved {
            self.has_acted = true;
            let saving = async { changes.preserve(&self.session.cluster.target(objects).await?).await };
            Box::pin(saving).await.with_context(|| format!("cannot preserve {objects}"))?;
        }
        Ok(())
    }
}

impl Stage for Actor {
    fn case(&self) -> &str {
        &self.meta.id
    }

    fn cluster(&self) -> Arc<Cluster> {
        self.session.cluster.clone()
    }

    fn pace(&self) -> Pace {
        self.session.settings.pace
    }

    fn changes(&mut self) -> Result<&mut Changes> {
        self.session.ensure_restored().map_err(|stop| anyhow!(stop.message))?;
        let changes = self.changes.as_mut().context("refused: the case declares no change")?;
        self.has_acted = true;
        Ok(changes)
    }

    fn undo_so_far(&mut self) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let limit = self.pace().deadline(self.meta.recover_within);
            let Some(changes) = &mut self.changes else { return Ok(()) };
            self.has_acted = true;
            // The undo may remove a value that a command has put in a Secret.
            let named: HashSet<_> = self.meta.named().collect();
            if named.iter().any(Objects::are_secrets) {
                self.session.secrets.read_again(&named).await;
            }
            changes.undo(&patience(&self.session, limit, false)).await;
            ensure!(changes.is_undone(true), changes.obstacle().unwrap_or_default());
            Ok(())
        })
    }

    fn upgrade(&mut self, timeout: Duration) -> LocalBoxFuture<'_, Result<(String, Option<String>)>> {
        Box::pin(async move {
            let session = self.session.clone();
            let pace = self.pace();
            let request = session.settings.upgrade.as_ref().context("needs --upgrade-to IMAGE")?;
            if let Some(share) = &mut self.share {
                share.seat = None;
            }
            let changes = self.changes()?;
            let upgrade = async {
                // Another upgrade case may have failed, and not been undone, while this one waited.
                session.ensure_restored()?;
                changes.request_upgrade(request, pace).await?;
                Ok(follow_upgrade(&session.cluster, &request.image, pace.deadline(timeout), pace).await?)
            };
            let problem = session.upgrade.join(upgrade).await.map_err(|stop| anyhow!(stop.message))?;
            Ok((request.image.clone(), problem))
        })
    }
}
