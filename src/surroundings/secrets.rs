//! Reads the Secrets around some cases, for no other purpose than to hide their values.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::Value;

use super::extent::Surroundings;
use crate::api::{Api, ApiError, Resource, Target};
use crate::object::{text_at, uid};

/// Where operators find the pull secret and the site's other credentials, whatever their relatedObjects say.
const SITE_CONFIGURATION: &str = "openshift-config";

/// The resourceVersion at which each Secret was read, by UID.
type Versions = HashMap<String, String>;

/// Remembers what it has read, so that each later look costs a list of names.
#[derive(Default)]
pub struct SecretReader(Mutex<HashMap<String, Versions>>);

/// Where the Secrets have been read, so that their values can be hidden.
pub enum Vetted {
    /// In all namespaces.
    Everywhere,
    /// In these.
    Namespaces(BTreeSet<String>),
}

impl Vetted {
    /// Whether `namespace` is among them.
    pub fn covers(&self, namespace: &str) -> bool {
        match self {
            Self::Everywhere => true,
            Self::Namespaces(namespaces) => namespaces.contains(namespace),
        }
    }
}

fn version(secret: &Value) -> (String, String) {
    (uid(secret).to_owned(), text_at(secret, "/metadata/resourceVersion").to_owned())
}

impl SecretReader {
    /// Whether all the Secrets of `namespace` have been read, at some time.
    pub fn has_read(&self, namespace: &str) -> bool {
        let key = |namespace| Target::all(&Resource::secrets(), namespace).objects.to_string();
        let read = self.0.lock();
        read.contains_key(&key(Some(namespace))) || read.contains_key(&key(None))
    }

    /// Learns the Secrets in `surroundings`.
    pub async fn learn(&self, api: &Api, surroundings: &Surroundings) -> Vetted {
        let secrets = Resource::secrets();
        if surroundings.is_everywhere && self.learn_changed(api, &Target::all(&secrets, None)).await.is_ok() {
            return Vetted::Everywhere;
        }
        let mut namespaces: BTreeSet<_> = surroundings.namespaces.iter().map(String::as_str).collect();
        namespaces.insert(SITE_CONFIGURATION);
        let whole = namespaces.into_iter().map(|namespace| Target::all(&secrets, Some(namespace)));
        let vetted = Vetted::Namespaces(self.learn_each(api, whole.collect()).await);
        // A user may be allowed to read a named Secret, and not to list the others.
        let is_missed = |target: &&Target| target.namespace.as_ref().is_none_or(|one| !vetted.covers(one));
        let named = surroundings.targets().filter(|target| target.are_secrets()).filter(is_missed);
        self.learn_each(api, named.cloned().collect()).await;
        vetted
    }

    /// Returns the namespaces of those that could be read.
    async fn learn_each(&self, api: &Api, targets: Vec<Target>) -> BTreeSet<String> {
        let learn = async |target: Target| self.learn_changed(api, &target).await.ok().and(target.namespace);
        let read: Vec<_> = futures::stream::iter(targets).map(learn).buffered(4).collect().await;
        read.into_iter().flatten().collect()
    }

    async fn learn_changed(&self, api: &Api, target: &Target) -> Result<(), ApiError> {
        let key = target.objects.to_string();
        let earlier = self.0.lock().get(&key).cloned().filter(|_| target.named().is_none());
        let versions = match earlier {
            None => api.read_as(target, Arc::new(|secret| Some(version(&secret)))).await?.into_iter().collect(),
            Some(mut versions) => {
                for secret in api.outlines(target).await? {
                    let (uid, now) = version(&secret);
                    if versions.insert(uid, now.clone()) != Some(now) {
                        api.get(&target.id_of(&secret).path()).await?;
                    }
                }
                versions
            }
        };
        self.0.lock().insert(key, versions);
        Ok(())
    }
}
