//! The schemas that a cluster publishes for its types.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;

use super::call::Call;
use super::client::{Api, ApiError};
use super::resource::Resource;
use crate::model::{Declared, JsonPath, Schemas, TypeName};

const WHOLE_CLUSTER: &str = "/openapi/v2";

/// Reads each document once, when a case first names a field of one of its types.
#[derive(Default)]
pub struct OpenApi(Mutex<Documents>);

#[derive(Default)]
struct Documents {
    /// By the `apiVersion` that each describes.
    read: HashMap<String, Arc<Schemas>>,
    /// The one document of a cluster before Kubernetes 1.24.
    whole: Option<Arc<Schemas>>,
    undescribed: HashSet<String>,
}

impl OpenApi {
    /// What the schema of `resource` says about `path`.
    pub async fn field(&self, api: &Api, resource: &Resource, path: &JsonPath) -> Result<Option<Declared>, ApiError> {
        let Resource { group, version, kind, .. } = resource.clone();
        let name = TypeName { group, version, kind };
        if let Some(field) = Declared::without_a_schema(&name, path) {
            return Ok(Some(field));
        }
        let mut documents = self.0.lock().await;
        // A CRD that was just applied takes a moment to be published.
        for pause in [0, 50, 200, 750] {
            let known = documents.read.get(&resource.api_version()).or(documents.whole.as_ref());
            if known.is_some_and(|schemas| schemas.has(&name)) || documents.undescribed.contains(&resource.name()) {
                break;
            }
            tokio::time::sleep(Duration::from_millis(pause)).await;
            documents.read_anew(api, resource).await?;
        }
        let schemas = documents.read.get(&resource.api_version()).cloned().or(documents.whole.clone());
        let schemas = schemas.filter(|schemas| schemas.has(&name));
        if schemas.is_none() {
            documents.undescribed.insert(resource.name());
        }
        Ok(schemas.and_then(|schemas| schemas.field(&name, path)))
    }

    /// Forgets what was read, as after an upgrade.
    pub async fn forget(&self) {
        *self.0.lock().await = Documents::default();
    }
}

impl Documents {
    async fn read_anew(&mut self, api: &Api, resource: &Resource) -> Result<(), ApiError> {
        let root = if resource.group.is_empty() { "api" } else { "apis" };
        if let Some(schemas) = read(api, &format!("/openapi/v3/{root}/{}", resource.api_version())).await? {
            self.read.insert(resource.api_version(), schemas);
        } else if read(api, "/openapi/v3").await?.is_none() {
            self.whole = read(api, WHOLE_CLUSTER).await?;
        }
        Ok(())
    }
}

/// `None` if the cluster has no such document for this user.
async fn read(api: &Api, path: &str) -> Result<Option<Arc<Schemas>>, ApiError> {
    let bytes = match api.through_outage(|| api.bytes(Call::get(path).accept("application/json"))).await {
        Err(error) if !error.is_transient() => return Ok(None),
        reply => reply?,
    };
    // Off the thread that stamps events.
    let schemas = api.runtime().spawn_blocking(move || serde_json::from_slice(&bytes).ok()).await;
    Ok(schemas.ok().flatten().map(Arc::new))
}
