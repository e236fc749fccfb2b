//! Reads the Secrets around some cases, for no other purpose than to hide their values.

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::Value;

use super::api::{Api, ApiError};
use super::resource::{Resource, Target};
use super::surroundings::Surroundings;
use crate::object::{text_at, uid};

/// Where operators find the pull secret and the site's other credentials, whatever their relatedObjects say.
const SITE_CONFIGURATION: &str = "openshift-config";

/// The resourceVersion at which each Secret was read, by UID.
type Versions = HashMap<String, String>;

/// Remembers what it has read, so that each later look costs a list of names.
#[derive(Default)]
pub struct SecretReader(Mutex<HashMap<String, Versions>>);

fn version(secret: &Value) -> (String, String) {
    (uid(secret).to_owned(), text_at(secret, "/metadata/resourceVersion").to_owned())
}

impl SecretReader {
    /// Learns the Secrets in `surroundings`. Returns the namespaces in which they could not be read.
    pub async fn learn(&self, api: &Api, surroundings: &Surroundings) -> Vec<String> {
        let secrets = Resource::secrets();
        let namespaces = surroundings
            .namespaces
            .iter()
            .map(String::as_str)
            .filter(|one| *one != SITE_CONFIGURATION)
            .chain([SITE_CONFIGURATION]);
        let whole = namespaces.map(|namespace| Target::all(&secrets, Some(namespace)));
        let unread = self.learn_each(api, whole.collect()).await;
        // A user may be allowed to read a named Secret, and not to list the others.
        let is_missed = |target: &&Target| target.namespace.as_ref().is_none_or(|namespace| unread.contains(namespace));
        let named = surroundings.targets().filter(|target| target.are_secrets()).filter(is_missed);
        self.learn_each(api, named.cloned().collect()).await;
        unread
    }

    async fn learn_each(&self, api: &Api, targets: Vec<Target>) -> Vec<String> {
        let learn = async |target: Target| self.learn_changed(api, &target).await.err().and(target.namespace);
        let unread: Vec<_> = futures::stream::iter(targets).map(learn).buffered(4).collect().await;
        unread.into_iter().flatten().collect()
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
