//! Performs a step's action.

use std::sync::Arc;

use anyhow::Context;

use super::give_back::patience;
use super::outcome::fits;
use super::session::Session;
use super::stop::Stop;
use super::upgrade::{Claim, Share};
use crate::access::strictly;
use crate::case::{Action, CaseMeta, Command, Need};
use crate::changes::{Changes, address_of, follow_upgrade};
use crate::model::{Objects, Variables};
use crate::timeline::{CommandResult, Event, Reply};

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
        if self.meta.is_disruptive() { self.session.ensure_unspoiled() } else { Ok(()) }
    }

    /// Whether the cluster had this type when it was last asked.
    pub fn has_the_type_of(&self, objects: &Objects) -> bool {
        self.session.cluster.known_target(objects).is_ok_and(|target| target.is_some())
    }

    /// Refuses what a Rust case has not declared: it was scheduled without it.
    pub fn ensure_declared(&self, action: &Action) -> Result<(), Stop> {
        if let Some(need) = Need::of(action).into_iter().find(|need| !self.meta.needs.contains(need)) {
            return Err(Stop::blocked(format!("refused: the case does not declare .uses({:?})", need.name())));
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

    /// Makes the change. It judges nothing: the reply says what came of it.
    pub async fn perform(&mut self, action: &Action, variables: &Variables) -> Result<Reply, Stop> {
        let session = self.session.clone();
        let (cluster, settings) = (&session.cluster, &session.settings);
        let ended = |expected, problem| Reply::Ended { expected, problem };
        let changes = match (action, &mut self.changes) {
            (Action::Run(command), _) => return self.run(command, variables).await,
            (Action::Restore, None) => return Ok(Reply::Done),
            (_, None) => return Err(Stop::blocked("refused: the case declares no change")),
            (_, Some(changes)) => changes,
        };
        if !matches!(action, Action::Restore) {
            session.ensure_unspoiled()?;
        }
        self.has_acted = true;
        match action {
            Action::Delete(objects) => changes.delete(&cluster.target(objects).await?).await?,
            Action::Patch(patch) => {
                changes.patch(&cluster.target(&patch.objects).await?, &patch.body, patch.of_status).await?
            }
            Action::Apply(manifests) => {
                for (objects, manifest) in manifests {
                    changes.apply(&cluster.target(objects).await?, manifest).await?;
                }
            }
            Action::Restore => {
                changes.undo(&patience(&session, settings.pace.deadline(self.meta.recover_within), false)).await;
                if !changes.is_undone(true) {
                    return Err(Stop::blocked(changes.obstacle().unwrap_or_default()));
                }
            }
            Action::Upgrade { timeout } => {
                let request = settings.upgrade.as_ref().ok_or_else(|| Stop::skipped("needs --upgrade-to IMAGE"))?;
                if let Some(share) = &mut self.share {
                    share.seat = None;
                }
                let upgrade = async {
                    // Another upgrade case may have failed, and not been undone, while this one waited.
                    session.ensure_unspoiled()?;
                    changes.request_upgrade(request, settings.pace).await?;
                    Ok(follow_upgrade(cluster, &request.image, settings.pace.deadline(*timeout), settings.pace).await?)
                };
                return Ok(ended(
                    format!("the upgrade to {} completes", request.image),
                    session.upgrade.join(upgrade).await?,
                ));
            }
            Action::Drain { nodes, timeout } => {
                changes.drain(&cluster.target(nodes).await?, settings.pace.deadline(*timeout)).await?
            }
            Action::Reboot(power) => {
                let problem = changes
                    .reboot(&cluster.target(&power.nodes).await?, power.via, settings.pace.deadline(power.timeout))
                    .await?;
                return Ok(ended(format!("{} comes back with a new boot ID, and is Ready", power.nodes), problem));
            }
            Action::PowerOff(power) => {
                changes
                    .power_off(&cluster.target(&power.nodes).await?, power.via, settings.pace.deadline(power.timeout))
                    .await?
            }
            Action::Run(_) => {}
        }
        Ok(Reply::Done)
    }

    async fn run(&mut self, command: &Command, variables: &Variables) -> Result<Reply, Stop> {
        let cluster = self.session.cluster.clone();
        let nodes = match &command.nodes {
            None => vec![None],
            Some(nodes) => {
                cluster.read(nodes).await?.iter().map(|node| address_of(node).map(Some)).collect::<Result<_, _>>()?
            }
        };
        if let Some(missing) = command.nodes.as_ref().filter(|_| nodes.is_empty()) {
            return Err(Stop::blocked(format!("{missing} does not exist, so there is nowhere to run the command")));
        }
        // Not scaled: a shell is no faster with stand-ins.
        let timeout = command.timeout;
        let mut results = Vec::new();
        for node in nodes {
            let on = node.as_ref().map_or("the lab host", |node| &node.name);
            let script = strictly(&variables.for_shell(&command.script));
            let output = match (&command.undo, &mut self.changes) {
                (Some(undo), Some(changes)) => {
                    self.session.ensure_unspoiled()?;
                    self.has_acted = true;
                    let undo = variables.for_shell(undo);
                    let secrets = variables.secrets_in(&undo);
                    changes.run(node.as_ref(), &script, undo, secrets, timeout).await?
                }
                _ => {
                    let host = cluster.access.host()?;
                    let how = format!("{} ran a command with no `undo`", self.meta.id);
                    cluster.log.emit(Event::LeftChanged { object: on.to_owned(), how });
                    host.run(node.as_ref(), &script, timeout).await?
                }
            };
            let mut result =
                CommandResult { on: on.to_owned(), status: output.status, output: Some(output.text.trim().into()) };
            let is_a_mere_action = command.expected().is_none();
            let has_failed = !fits(command, &result);
            if is_a_mere_action && !has_failed {
                result.output = None;
            }
            results.push(result);
            if is_a_mere_action && has_failed {
                break;
            }
        }
        Ok(Reply::Ran(results))
    }
}
