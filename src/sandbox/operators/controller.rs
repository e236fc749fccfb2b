//! The loop around a stand-in. It runs only while its pod is Ready, and starts afresh with each new pod.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::election::lead;
use super::payload::{Component, empty_operator};
use super::report::Report;
use crate::judge::Condition;
use crate::model::Version;
use crate::object::{is_terminating, text_at, uid};
use crate::sandbox::bugs::Bug;
use crate::sandbox::kit::{Kit, Triggers};

/// An operator's behaviour.
pub trait StandIn: Default + Send {
    const COMPONENT: &'static Component;
    /// What it watches besides its pod and its ClusterOperator.
    const WATCHES: &'static [&'static str];

    /// One reconcile. Returns when to run again if nothing changes.
    fn sync(&mut self, pass: &Reconcile<'_>) -> impl Future<Output = Result<Option<Duration>>> + Send;
}

/// One reconcile of a stand-in.
pub struct Reconcile<'a> {
    pub kit: &'a Kit,
    pub release: Version,
    component: &'static Component,
    pub is_starting: bool,
}

impl<'a> Reconcile<'a> {
    /// The ClusterOperator. A missing one is made if `may_create`.
    pub async fn report(&self, may_create: bool) -> Result<Option<Report<'a>>> {
        let object = match self.kit.get(&format!("co/{}", self.component.name)).await? {
            None if may_create => Some(self.kit.create(&empty_operator(self.component.name)).await?),
            found => found,
        };
        Ok(object.map(|object| Report::new(self.kit, self.component, self.release, object)))
    }
}

/// Runs a stand-in's loop.
pub async fn run<S: StandIn>(kit: Arc<Kit>) -> Result<()> {
    let Component { name, namespace, deployment, label } = S::COMPONENT;
    let own = [format!("pods -n {namespace} -l {label}={deployment}"), format!("co/{name}")];
    let mut triggers =
        Triggers::new(&kit, &own.into_iter().chain(S::WATCHES.iter().map(ToString::to_string)).collect::<Vec<_>>())
            .await?;
    let mut stand_in = S::default();
    let mut started_pod = None::<String>;
    loop {
        let pods = triggers.present(0);
        let running = pods.iter().filter(|pod| Condition::is_true(pod, "Ready") && !is_terminating(pod));
        let newest = running
            .filter_map(|pod| {
                Some((text_at(pod, "/metadata/annotations/operator-e2e~1revision").parse::<Version>().ok()?, uid(pod)))
            })
            .max();
        let mut again = None;
        if let Some((release, pod)) = newest {
            let pass = Reconcile {
                kit: &kit,
                release,
                component: S::COMPONENT,
                is_starting: started_pod.as_deref() != Some(pod),
            };
            if pass.is_starting {
                stand_in = S::default();
                lead(&kit, S::COMPONENT, release, pod).await.ok();
                if started_pod.is_some() && kit.has(Bug::DegradedOnRestart) {
                    degrade_briefly(&pass).await.ok();
                }
            }
            if kit.has(Bug::ClusteroperatorNotRestored)
                && !pass.is_starting
                && pass.report(false).await?.is_none_or(|report| report.is_blank())
            {
                kit.pause(13.0 * 60.0).await;
            }
            again = match stand_in.sync(&pass).await {
                Ok(again) => {
                    started_pod = Some(pod.to_owned());
                    again
                }
                Err(error) => {
                    tracing::debug!("the stand-in {name} will retry: {error:#}");
                    Some(Duration::from_millis(50))
                }
            };
        }
        triggers.wait(again).await;
    }
}

async fn degrade_briefly(pass: &Reconcile<'_>) -> Result<()> {
    let Some(mut report) = pass.report(false).await? else { return Ok(()) };
    report.write(&[("Degraded", "True", "Starting", "caches are not synced")]).await?;
    report.write(&[("Degraded", "False", "", "")]).await
}
