//! Plain requests to the API server.

use anyhow::Result;
use serde_json::Value;

/// The pod's own way to the cluster.
pub struct Api(kube::Client);

impl Api {
    pub fn in_cluster() -> Result<Self> {
        Ok(Self(kube::Config::incluster()?.try_into()?))
    }

    async fn send(&self, method: &str, path: &str, content_type: &str, body: String) -> kube::Result<Value> {
        let request = http::Request::builder().method(method).uri(path).header("Content-Type", content_type);
        self.0.request(request.body(body.into_bytes()).map_err(kube::Error::HttpError)?).await
    }

    /// Null if it does not exist.
    pub async fn get(&self, path: &str) -> Result<Value> {
        match self.send("GET", path, "application/json", String::new()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(Value::Null),
            found => Ok(found?),
        }
    }

    /// A server-side apply, which fails if `object` has a resourceVersion that is outdated.
    pub async fn apply(&self, path: &str, object: &Value) -> Result<Value> {
        let mut object = object.clone();
        object["metadata"]["name"] = path.trim_end_matches("/status").rsplit('/').next().into();
        let path = format!("{path}?fieldManager=widget-operator&force=true");
        Ok(self.send("PATCH", &path, "application/apply-patch+yaml", object.to_string()).await?)
    }
}
