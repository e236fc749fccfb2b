//! Whether a case, step or expectation is for this cluster and this run.

use super::session::Session;
use super::stop::Stop;
use super::view::View;
use crate::actions::Touch;
use crate::api::Target;
use crate::case::{CaseMeta, TableStep};
use crate::cluster::Cluster;
use crate::model::Need;
use crate::model::{Expectation, Facts, Grant, Objects, Requires};
use crate::object::kinds::is_irreplaceable;

/// What the cluster's facts rule out. Where they cannot be read, nothing may be skipped on their account.
fn unmet_by(facts: Result<Facts, String>, requires: &Requires) -> Result<Option<String>, Stop> {
    match facts {
        Ok(facts) => Ok(requires.unmet(&facts)),
        Err(_) if requires.unmet(&Facts::default()).is_none() => Ok(None),
        Err(error) => Err(Stop::blocked(format!("cannot tell which release or platform this is: {error}"))),
    }
}

fn unmet_by_facts(cluster: &Cluster, requires: &Requires) -> Result<Option<String>, Stop> {
    unmet_by(cluster.facts().map_err(|error| error.to_string()), requires)
}

/// The first requirement that is unmet.
pub async fn unmet(view: &mut View, requires: &Requires) -> Result<Option<String>, Stop> {
    if requires.needs_facts()
        && let Some(reason) = unmet_by(view.facts().await.map_err(|stop| stop.message), requires)?
    {
        return Ok(Some(reason));
    }
    for objects in requires.existing() {
        if view.find(objects).await?.is_empty() {
            return Ok(Some(format!("needs {objects}, which does not exist")));
        }
    }
    for check in requires.situations().iter().cloned().map(Expectation::from) {
        if !view.holds(&check).await? {
            return Ok(Some(format!("needs that {check}")));
        }
    }
    Ok(None)
}

/// Skips a case for whatever can be told without waiting for its turn or for the lock.
pub fn screen(session: &Session, meta: &CaseMeta, steps: Option<&[TableStep]>) -> Result<(), Stop> {
    let cluster = &session.cluster;
    let settings = &session.settings;
    if let Some(reason) = unmet_by_facts(cluster, &meta.requires)? {
        return Err(Stop::skipped(reason));
    }
    let applies = |when: &Requires| !matches!(unmet_by_facts(cluster, when), Ok(Some(_)));
    let live_steps = steps.map(|steps| steps.iter().filter(|step| applies(&step.when)).collect::<Vec<_>>());
    let mut needs = meta.needs.clone();
    if let Some(steps) = &live_steps {
        let judges =
            |step: &&TableStep| step.expect.iter().any(|one| applies(&one.when)) || step.outlook().expected.is_some();
        if steps.is_empty() || (!steps.iter().any(judges) && !meta.throughout.iter().any(|one| applies(&one.when))) {
            return Err(Stop::skipped(NOTHING_TO_JUDGE));
        }
        needs = steps.iter().flat_map(|step| step.outlook().needs).chain(meta.stated_needs.clone()).collect();
        needs.extend(destroys(cluster, steps).then_some(Need::Destroy));
    }
    if let Some(need) = Grant::NEEDS.iter().find(|need| needs.contains(need) && !settings.allow.contains(need)) {
        return Err(Stop::skipped(format!("needs --allow {}", need.word())));
    }
    if needs.contains(&Need::Upgrade) && settings.upgrade.is_none() {
        return Err(Stop::skipped("needs --upgrade-to IMAGE"));
    }
    if needs.contains(&Need::Ssh) && cluster.access.host.is_none() {
        return Err(Stop::skipped("needs a lab host: --ssh, or a lab file with `ssh`"));
    }
    Ok(())
}

/// Why a case with no check left is skipped.
pub const NOTHING_TO_JUDGE: &str = "no expectation is left to judge on this cluster";

/// Whether the steps delete, beyond any undo, something that they have not created.
fn destroys(cluster: &Cluster, steps: &[&TableStep]) -> bool {
    let target = |objects: &Objects| {
        cluster
            .known_target(objects)
            .ok()
            .flatten()
            .filter(|target| is_irreplaceable(&target.resource.qualified_kind()))
    };
    let mut applied: Vec<Target> = Vec::new();
    for (touch, objects) in steps.iter().flat_map(|step| step.outlook().footprint) {
        let Some(touched) = target(&objects) else { continue };
        let is_own = |own: &Target| own.resource.name() == touched.resource.name() && own.may_overlap(&touched);
        match touch {
            Touch::Creates => applied.push(touched),
            Touch::Deletes if !applied.iter().any(is_own) => return true,
            _ => {}
        }
    }
    false
}
