//! Waits until a new sandbox is at rest, and says why if it does not get there.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::Value;

use super::crashes::last_words;
use super::kit::{Kit, Triggers, is_rolled_out};
use super::operators;
use crate::api::Call;
use crate::judge::Condition;
use crate::object::{is_terminating, items_at, name, text_at};
use crate::redact::presentable;

const WITHIN: Duration = Duration::from_secs(300);
const REPORT_EVERY: Duration = Duration::from_secs(20);
/// A correct operator may take this long, if it limits its own pace.
const LOGS_AFTER: Duration = Duration::from_secs(60);
/// An operator may well exit once or twice as its certificates and settings appear.
const MOST_RESTARTS: u64 = 5;

/// Waits until `is_done` holds for the objects.
pub async fn until(kit: &Kit, objects: &str, is_done: impl Fn(&Value) -> bool) -> Result<()> {
    let mut triggers = Triggers::new(kit, &[objects.into(), "pods -A".into()]).await?;
    let start = Instant::now();
    let mut next_report = REPORT_EVERY;
    while !triggers.present(0).iter().any(|object| is_done(object)) {
        let pods = triggers.present(1);
        ensure_no_crash_loop(kit, &pods).await?;
        if start.elapsed() >= next_report {
            let mut lines = awaited(kit, &pods).await?;
            if [LOGS_AFTER, WITHIN].contains(&next_report) {
                lines.extend(ends_of_logs(kit, &pods).await?);
            }
            let awaited = lines.join("\n  ");
            if next_report >= WITHIN {
                bail!("it did not come to rest within {}:\n  {awaited}", crate::text::span(WITHIN));
            }
            eprintln!("{}", presentable(&format!("still waiting for the sandbox:\n  {awaited}")));
            next_report += REPORT_EVERY;
        }
        triggers.wait(Some(next_report.saturating_sub(start.elapsed()))).await;
    }
    Ok(())
}

/// Waits until the release is installed, and the user's Deployments have rolled out.
pub async fn all(kit: &Kit) -> Result<()> {
    until(kit, "clusterversions", operators::is_installed).await?;
    for manifest in kit.options.manifests.iter().filter(|manifest| manifest.is("Deployment")) {
        let is_held_back = |container: &Value| kit.options.never_ready.iter().any(|one| container["name"] == *one);
        if manifest.object["spec"]["replicas"] != 0 && !manifest.containers().any(is_held_back) {
            until(kit, &kit.id_of(&manifest.object).await?.to_string(), is_rolled_out).await?;
        }
    }
    Ok(())
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    items_at(pod, "/status/initContainerStatuses").iter().chain(items_at(pod, "/status/containerStatuses"))
}

/// Which of a container's runs a log is of.
#[derive(PartialEq)]
enum Run {
    Current,
    Previous,
}

async fn end_of_log(kit: &Kit, pod: &Value, container: &str, run: Run) -> Result<String> {
    let call = Call::get(format!("{}/log", kit.id_of(pod).await?.path())).query("container", container);
    let call = call.query("previous", &(run == Run::Previous).to_string()).query("tailLines", "12");
    let log = kit.cluster.api.bytes(call).await.unwrap_or_default();
    Ok(last_words(&log))
}

async fn ensure_no_crash_loop(kit: &Kit, pods: &[Arc<Value>]) -> Result<()> {
    let is_installed = |container: &&Value| {
        let name = text_at(container, "/name");
        let mut installed = kit.options.manifests.iter().flat_map(|manifest| manifest.containers());
        kit.options.program_for(name).is_some() || installed.any(|one| one["name"] == name)
    };
    for pod in pods {
        let is_looping = |one: &&Value| one["restartCount"].as_u64() >= Some(MOST_RESTARTS) && one["ready"] != true;
        let Some(container) = containers(pod).filter(is_looping).find(is_installed) else { continue };
        let name = text_at(container, "/name");
        bail!(
            "{name} keeps exiting, last with the code {}. {}{}",
            container["lastState"]["terminated"]["exitCode"],
            text_at(container, "/state/waiting/message"),
            end_of_log(kit, pod, name, Run::Previous).await?
        );
    }
    Ok(())
}

/// A line for the version operator, for each operator that is unwell, and for each pod that has not started.
async fn awaited(kit: &Kit, pods: &[Arc<Value>]) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for object in [kit.read("clusterversions").await?, kit.read("co").await?].concat() {
        for (condition, unwell) in [("Available", false), ("Progressing", true), ("Degraded", true)] {
            let found =
                Condition::find(&object, condition).filter(|_| Condition::is_true(&object, condition) == unwell);
            let message = found.map(|found| found.message).filter(|message| !message.is_empty());
            let status = if unwell { "True" } else { "False" };
            lines.extend(message.map(|message| format!("{}: {condition}={status}: {message}", name(&object))));
        }
    }
    for deployment in kit.read("deployments -A").await? {
        let failure = Condition::find(&deployment, "ReplicaFailure");
        lines.extend(failure.map(|failure| format!("deployment/{}: {}", name(&deployment), failure.message)));
    }
    for pod in pods.iter().filter(|pod| !is_terminating(pod)) {
        let waiting = containers(pod).find_map(|container| container["state"].get("waiting"));
        let why = waiting.map(|state| format!("{} {}", text_at(state, "/reason"), text_at(state, "/message")));
        lines.extend(why.map(|why| format!("pod/{}: {why}", name(pod))));
    }
    Ok(lines)
}

async fn ends_of_logs(kit: &Kit, pods: &[Arc<Value>]) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for pod in pods {
        for program in containers(pod).filter_map(|container| kit.options.program_for(text_at(container, "/name"))) {
            let log = end_of_log(kit, pod, &program.container, Run::Current).await?;
            lines.push(format!("{} has last printed:{log}", program.container));
        }
    }
    Ok(lines)
}
