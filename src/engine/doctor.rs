//! Checks that a run could start, and changes nothing.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::StreamExt;
use serde_json::Value;

use super::budget::longest_run_here;
use super::case::Case;
use super::preflight::{screen, unmet};
use super::session::Session;
use super::view::View;
use crate::actions::Touch;
use crate::changes::address_of;
use crate::cluster::Cluster;
use crate::journal::{Journal, Listed, Lock, NAMESPACE, Unusable};
use crate::judge::Status;
use crate::model::Need;
use crate::model::{OPERATORS, Objects, Scope};
use crate::object::name;
use crate::text::span;
use crate::timeline::Exit;

/// One line of `doctor`.
pub struct Diagnosis {
    pub subject: &'static str,
    /// What it would mean for a run. [`Exit::Success`] if all is well.
    pub outcome: Exit,
    pub detail: String,
}

type Finding = (Exit, String);

fn well(detail: impl Into<String>) -> Result<Vec<Finding>> {
    Ok(vec![(Exit::Success, detail.into())])
}

/// Checks all that `cases` need, and changes nothing.
pub async fn examine(session: &Session, cases: &[Case]) -> Vec<Diagnosis> {
    let cluster = &*session.cluster;
    let mut runnable = Vec::new();
    for case in cases.iter().filter(|case| screen(session, &case.meta, case.steps()).is_ok()) {
        if !matches!(unmet(&mut View::of(&session.cluster), &case.meta.requires).await, Ok(Some(_))) {
            runnable.push(case);
        }
    }
    let release = cluster.facts().map(|facts| {
        format!(
            "accepted; release {}, platform {}",
            facts.release.as_deref().unwrap_or("none"),
            facts.platform.as_deref().unwrap_or("none")
        )
    });
    let selection = (
        if runnable.is_empty() { Exit::Blocked } else { Exit::Success },
        format!("{} of {} would run here", runnable.len(), cases.len()),
    );
    let examined = [
        ("route", well(&cluster.access.route)),
        ("credentials", release.map_err(Into::into).and_then(well)),
        ("cases", Ok(vec![selection])),
        ("permissions", permissions(cluster, &runnable).await),
        ("health", health(cluster, &runnable).await),
        ("nodes", node_login(cluster, &runnable).await),
        ("bmc", bmcs(cluster, &runnable).await),
        ("deadline", deadline(session, &runnable).await),
        ("lock", lock(cluster, &runnable).await),
        ("undo", pending_undo(cluster, &runnable).await),
    ];
    let lines = |(subject, findings): (_, Result<Vec<Finding>>)| {
        findings
            .unwrap_or_else(|error| vec![(Exit::Blocked, format!("{error:#}"))])
            .into_iter()
            .map(move |(outcome, detail)| Diagnosis { subject, outcome, detail })
    };
    examined.into_iter().flat_map(lines).collect()
}

/// The verbs that a case and its undo use on each of its objects.
fn verbs_of(case: &Case) -> Vec<(Objects, &'static [&'static str])> {
    const ANY_CHANGE: &[&str] = &["get", "create", "patch", "delete"];
    let within = |kind, scope| Objects { scope, ..Objects::all(kind) };
    let mut verbs: Vec<(_, &[&str])> =
        case.meta.watches.iter().map(|objects| (objects.clone(), &["get", "list", "watch"][..])).collect();
    verbs.extend(
        case.meta.disturbed().iter().map(|operator| (Objects::operator(operator), &["get", "list", "watch"][..])),
    );
    verbs.extend(case.meta.preserve.iter().map(|objects| (objects.clone(), ANY_CHANGE)));
    match case.steps() {
        None => verbs.extend(case.meta.changes.iter().map(|objects| (objects.clone(), ANY_CHANGE))),
        Some(steps) => {
            for (touch, objects) in steps.iter().flat_map(|step| step.outlook().footprint) {
                match touch {
                    Touch::Creates | Touch::Deletes => verbs.push((objects, ANY_CHANGE)),
                    Touch::Patches => verbs.push((objects, &["get", "patch"])),
                    Touch::Prints => {}
                }
            }
        }
    }
    if case.meta.needs.contains(&Need::Upgrade) {
        verbs.push((Objects::named("clusterversions", "version"), &["get", "watch", "patch"]));
    }
    if case.meta.needs.contains(&Need::Reboot) {
        verbs.push((within("baremetalhosts", Scope::AllNamespaces), &["list", "patch"]));
    }
    if case.meta.is_disruptive() {
        let ours = Scope::Namespace(NAMESPACE.into());
        verbs.push((within("secrets", ours.clone()), &["list", "create", "patch", "delete"]));
        verbs.push((within("leases", ours), &["get", "create", "patch"]));
        verbs.push((Objects::named("namespaces", "kube-system"), &["get"]));
    }
    verbs
}

async fn permissions(cluster: &Cluster, cases: &[&Case]) -> Result<Vec<Finding>> {
    let mut needed = BTreeMap::new();
    for case in cases {
        for (objects, verbs) in verbs_of(case) {
            let Some(mut target) = cluster.known_target(&objects)? else { continue };
            target.objects.name.take_if(|name| name.contains("${"));
            for verb in verbs {
                needed.entry(format!("{verb} {}", target.objects)).or_insert((*verb, target.clone(), &case.meta.id));
            }
        }
    }
    let mut denied = Vec::new();
    for (what, (verb, target, case)) in &needed {
        if cluster.permission(verb, target).await?.is_none() {
            denied.push((Exit::Blocked, format!("may not {what}, which {case} needs")));
        }
    }
    if denied.is_empty() { well(format!("all {} are granted", needed.len())) } else { Ok(denied) }
}

async fn health(cluster: &Cluster, cases: &[&Case]) -> Result<Vec<Finding>> {
    let operators = cluster.read(&Objects::all(OPERATORS)).await?;
    let unhealthy = operators.iter().filter_map(|operator| {
        let trouble = format!("{} has {}", name(operator), Status::of(operator).trouble()?);
        Some(
            match cases.iter().find(|case| case.meta.disturbed().iter().any(|disturbed| disturbed == name(operator))) {
                Some(case) => (Exit::Blocked, format!("{trouble}, which blocks {}", case.meta.id)),
                None => (Exit::Success, format!("{trouble}, which blocks no selected case")),
            },
        )
    });
    let unhealthy: Vec<_> = unhealthy.collect();
    if unhealthy.is_empty() { well(format!("all {} operators are healthy", operators.len())) } else { Ok(unhealthy) }
}

async fn node_login(cluster: &Cluster, cases: &[&Case]) -> Result<Vec<Finding>> {
    if !cases.iter().any(|case| case.meta.needs.contains(&Need::Ssh) && case.meta.needs.contains(&Need::Reboot)) {
        return Ok(Vec::new());
    }
    let nodes = cluster.read(&Objects::all("nodes")).await?;
    for node in &nodes {
        cluster
            .access
            .host()?
            .run(Some(&address_of(node)?), "sudo -n true", std::time::Duration::from_secs(30))
            .await?
            .success()?;
    }
    well(format!("sudo works on all {}", nodes.len()))
}

/// Asks the BMC of each node's host for its power state.
async fn bmcs(cluster: &Cluster, cases: &[&Case]) -> Result<Vec<Finding>> {
    let (Ok(lab_host), Some(_)) =
        (cluster.access.host(), cluster.known_target(&Objects::all("baremetalhosts.metal3.io"))?)
    else {
        return Ok(Vec::new());
    };
    let is_needed = cases.iter().any(|case| case.meta.needs.contains(&Need::Reboot));
    let ask = async |node: &Value| {
        let (id, host) = cluster.host_of(node).await?;
        if !cluster.has_a_bmc(&host) {
            return Ok("has none, so the cases that need it are skipped".to_owned());
        }
        let power = cluster.bmc_of(&id, &host).await?.power(lab_host).await?;
        anyhow::Ok(power.map_or("is changing its power".into(), |power| format!("is {power:?}")))
    };
    let describe = async |node: &Value| match ask(node).await {
        Ok(answer) => (Exit::Success, format!("{} {answer}", name(node))),
        Err(error) if is_needed => (Exit::Blocked, format!("{}: {error:#}", name(node))),
        Err(error) => (Exit::Success, format!("{}: {error:#}; no case that would run needs it", name(node))),
    };
    let nodes = match cluster.read(&Objects::all("nodes")).await {
        Err(_) if !is_needed => Vec::new(),
        nodes => nodes?,
    };
    // sshd takes ten sessions on one connection.
    Ok(futures::stream::iter(&nodes).map(describe).buffered(8).collect().await)
}

async fn deadline(session: &Session, cases: &[&Case]) -> Result<Vec<Finding>> {
    let Some(deadline) = session.settings.deadline else { return Ok(Vec::new()) };
    let mut too_long = Vec::new();
    for Case { meta, .. } in cases {
        let needed = longest_run_here(session, meta).await;
        let words = format!("{} may take {}, so it would never start within {}", meta.id, span(needed), span(deadline));
        too_long.extend((needed >= deadline).then_some((Exit::Blocked, words)));
    }
    if too_long.is_empty() { well(format!("each case fits within {}", span(deadline))) } else { Ok(too_long) }
}

async fn lock(cluster: &Cluster, cases: &[&Case]) -> Result<Vec<Finding>> {
    let is_needed = cases.iter().any(|case| case.meta.is_disruptive());
    match Lock::holder(cluster, &cluster.api).await {
        Ok(Some(holder)) => {
            Ok(vec![(if is_needed { Exit::Blocked } else { Exit::Success }, format!("held by {holder}"))])
        }
        Err(_) if !is_needed => well("not needed"),
        free => free.map_err(Into::into).and_then(|_| well("free")),
    }
}

async fn pending_undo(cluster: &Cluster, cases: &[&Case]) -> Result<Vec<Finding>> {
    let describe = |listed: &Listed| match listed {
        Ok(entry) if entry.is_pending() => (
            Exit::NotRestored,
            format!("pending from {}: {}; `restore` does it", entry.owner.case, entry.undo.describe()),
        ),
        Ok(entry) => {
            let case = &entry.owner.case;
            let what = entry.undo.describe();
            (Exit::Success, format!("left from {case}, and blocking no run: {what}; see `restore --list`"))
        }
        Err(Unusable { name, why, is_foreign }) => {
            (if *is_foreign { Exit::Success } else { Exit::NotRestored }, format!("cannot use {name}: {why}"))
        }
    };
    match Journal::list(cluster).await {
        Ok(left) if left.is_empty() => well("nothing is pending"),
        Err(_) if !cases.iter().any(|case| case.meta.is_disruptive()) => well("not readable, and not needed"),
        left => Ok(left?.iter().map(describe).collect()),
    }
}
