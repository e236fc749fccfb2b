//! When a run reads Secrets, so that it can hide them: at its start, before it tells of a failure, before an undo that
//! may remove one, and at its end.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::api::Api;
use crate::cluster::Cluster;
use crate::model::Objects;
use crate::surroundings::{SecretReader, Surroundings, Vetted};

const FIRST_READ_WITHIN: Duration = Duration::from_secs(60);
/// An undo may be waiting behind it.
const LATER_READ_WITHIN: Duration = Duration::from_secs(10);

/// The names of the operators that have been unwell during the run.
pub type Unwell = Arc<Mutex<BTreeSet<String>>>;

/// A run's reads of Secrets.
pub struct Secrets {
    cluster: Arc<Cluster>,
    api: Api,
    pub reader: Arc<SecretReader>,
    pub unwell: Unwell,
}

impl Secrets {
    /// It has read none yet.
    pub fn new(cluster: &Arc<Cluster>) -> Self {
        let api = cluster.api.briefly_patient();
        Self { cluster: cluster.clone(), api, reader: Arc::default(), unwell: Unwell::default() }
    }

    /// Reads those around `named`, with more patience than later.
    pub async fn read_at_the_start(&self, named: &HashSet<Objects>) {
        self.read_within(FIRST_READ_WITHIN, named).await;
    }

    /// Reads those that are new or changed. `None` if the cluster does not answer in time.
    pub async fn read_again(&self, named: &HashSet<Objects>) -> Option<(Surroundings, Vetted)> {
        self.read_within(LATER_READ_WITHIN, named).await
    }

    async fn read_within(&self, limit: Duration, named: &HashSet<Objects>) -> Option<(Surroundings, Vetted)> {
        let read = async {
            let surroundings = Surroundings::of(&self.cluster, &self.api, named).await.ok()?;
            let vetted = self.reader.learn(&self.api, &surroundings).await;
            let were_unwell = self.unwell.lock().clone();
            let quoted = Surroundings::of_the_unwell(&self.cluster, &self.api, &were_unwell).await.ok()?;
            if !quoted.namespaces.is_subset(&surroundings.namespaces) {
                self.reader.learn(&self.api, &quoted).await;
            }
            Some((surroundings, vetted))
        };
        tokio::time::timeout(limit, Box::pin(read)).await.ok()?
    }
}
