//! "Given back" is measured: the surroundings of the cases that change something are compared before and after.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio_util::sync::CancellationToken;

use super::health::HEALTHY_FOR;
use crate::case::CaseMeta;
use crate::cluster::Cluster;
use crate::model::Need;
use crate::model::Pace;
use crate::surroundings::{Difference, Surroundings, Survey};
use crate::text::name_some;
use crate::timeline::Event;

/// The garbage collector's time, where no operator has been disturbed.
const SHORTEST_GRACE: Duration = Duration::from_secs(1);

/// The surroundings as they were, for as long as the lab is held.
#[derive(Default)]
pub struct Comparison {
    survey: Survey,
    /// The cases whose surroundings it has.
    cases: HashSet<String>,
    has_operators: bool,
    /// Why it does not have all of them.
    failure: Option<anyhow::Error>,
    /// Whether any case has changed something.
    pub is_needed: bool,
}

impl Comparison {
    /// Takes in the surroundings of those `cases` that change something. An upgrade changes everything.
    pub async fn cover(&mut self, cluster: &Cluster, cases: &[&CaseMeta]) {
        let is_compared = |case: &&&CaseMeta| case.is_disruptive() && !case.needs.contains(&Need::Upgrade);
        let new: Vec<_> = cases.iter().filter(is_compared).filter(|case| self.cases.insert(case.id.clone())).collect();
        if new.is_empty() {
            return;
        }
        self.has_operators |= new.iter().any(|case| !case.disturbed().is_empty() || case.needs.contains(&Need::Hosts));
        let named: HashSet<_> = new.iter().flat_map(|case| case.named()).collect();
        let cover = async { self.survey.cover(cluster, &Surroundings::of(cluster, &cluster.api, &named).await?).await };
        if let Err(error) = Box::pin(cover).await {
            self.failure = Some(error);
        }
    }

    /// Puts each difference on the record, or why they are not known.
    pub async fn conclude(self, cluster: &Cluster, pace: Pace, interrupt: &CancellationToken) {
        if !self.is_needed || self.cases.is_empty() {
            return;
        }
        if !self.survey.forbidden.is_empty() {
            let types = name_some(&Vec::from_iter(&self.survey.forbidden));
            cluster.log.note(None, format!("these types are not compared, because they may not be listed: {types}"));
        }
        let differences = interrupt.run_until_cancelled(Box::pin(self.differences(cluster, pace))).await;
        let differences =
            differences.unwrap_or_else(|| Err(anyhow!("the run was interrupted"))).unwrap_or_else(|error| {
                vec![Difference { object: "the cases' surroundings".into(), how: format!("not compared: {error:#}") }]
            });
        for Difference { object, how } in differences {
            cluster.log.emit(Event::LeftChanged { object, how });
        }
    }

    async fn differences(self, cluster: &Cluster, pace: Pace) -> Result<Vec<Difference>> {
        let grace = if self.has_operators { pace.length(HEALTHY_FOR) } else { Duration::ZERO };
        match self.failure {
            Some(error) => Err(error),
            None => self.survey.compare(cluster, grace.max(SHORTEST_GRACE)).await,
        }
    }
}
