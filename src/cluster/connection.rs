//! A cluster that has answered.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::access::Access;
use crate::api::{Api, ApiError, Call, Discovery, ObjectId, OpenApi, Resource, Target};
use crate::model::{Facts, OPERATORS, Objects, Scope};
use crate::object::kinds::qualified;
use crate::object::managers::status_writers;
use crate::object::{owners, text_at};
use crate::timeline::Log;
use crate::watch::WatchPool;

/// The path of the one ClusterVersion.
pub const CLUSTER_VERSION: &str = "/apis/config.openshift.io/v1/clusterversions/version";
/// The annotation on ClusterVersion by which stand-ins own up, however they are reached.
pub const STAND_INS: &str = "operator-e2e/stand-ins";
/// The one beside it, which names the containers that run real code.
pub const REAL_OPERATORS: &str = "operator-e2e/real-operators";
const INFRASTRUCTURE: &str = "/apis/config.openshift.io/v1/infrastructures/cluster";

/// What all cases of a run share of their cluster.
pub struct Cluster {
    /// The way to it.
    pub access: Access,
    /// Its API server.
    pub api: Api,
    /// Its watches.
    pub watch_pool: WatchPool,
    /// Where what is seen of it goes.
    pub log: Log,
    /// The schemas of its types.
    pub open_api: OpenApi,
    /// Its types.
    pub discovery: Discovery,
    /// The error is for a user who may not read them: a case must then be blocked, not skipped.
    facts: Mutex<Result<Facts, ApiError>>,
}

impl Cluster {
    /// Fails at once if the cluster is down, or is not the one that the lab file names.
    pub async fn connect(access: Access, log: Log, outage_wait: Duration) -> Result<Arc<Self>> {
        let api = Api::new(access.config.clone(), access.host.clone(), outage_wait)
            .await
            .context("cannot use the kubeconfig's credentials")?;
        Self::over(access, api, log).await
    }

    /// The cluster that `api` reaches.
    pub async fn over(access: Access, api: Api, log: Log) -> Result<Arc<Self>> {
        let watch_pool = WatchPool::new(api.clone(), log.clone());
        let facts = Mutex::new(Ok(Facts::default()));
        let cluster =
            Self { access, api, watch_pool, log, open_api: OpenApi::default(), discovery: Discovery::default(), facts };
        // A lab that is down from the start is reported at once; only a run under way waits out an outage.
        cluster.discovery.refresh(&cluster.api.briefly_patient()).await.map_err(|error| {
            let hint = if matches!(error.code(), Some(401 | 403)) {
                "the kubeconfig's credentials are wrong or have expired, on "
            } else {
                ""
            };
            anyhow::Error::from(error).context(format!("{hint}the route {}", cluster.access.route))
        })?;
        cluster.refresh_facts().await;
        if let Some(wanted) = &cluster.access.lab.cluster_id {
            let version =
                cluster.api.patiently(Call::get(CLUSTER_VERSION)).await.context("cannot read the cluster's id")?;
            let actual = text_at(&version, "/spec/clusterID");
            ensure!(
                wanted.eq_ignore_ascii_case(actual),
                "this is the cluster {actual:?}, but the lab file is for the cluster-id {wanted:?}"
            );
        }
        Ok(Arc::new(cluster))
    }

    /// What it said about itself when it was last asked.
    pub fn facts(&self) -> Result<Facts, ApiError> {
        self.facts.lock().clone()
    }

    /// Reads anew what an upgrade changes.
    pub async fn refresh_facts(&self) {
        self.open_api.forget().await;
        // A cluster without these types may refuse to say so to a user with few permissions.
        let read = async |kind, path| match self.discovery.known(kind) {
            Ok(None) => Ok(Value::Null),
            _ => self.api.get(path).await.map(Option::unwrap_or_default),
        };
        let version = read("clusterversions.config.openshift.io", CLUSTER_VERSION);
        let infrastructure = read("infrastructures.config.openshift.io", INFRASTRUCTURE);
        let facts = futures::try_join!(version, infrastructure).map(|(version, infrastructure)| {
            let text =
                |object: &Value, pointer| Some(text_at(object, pointer).to_owned()).filter(|text| !text.is_empty());
            let real_operators = version["metadata"]["annotations"][REAL_OPERATORS].as_str().unwrap_or_default();
            Facts {
                release: text(&version, "/status/desired/version"),
                platform: text(&infrastructure, "/status/platformStatus/type")
                    .or(text(&infrastructure, "/status/platform")),
                // The field came with single-node clusters.
                topology: text(&infrastructure, "/status/controlPlaneTopology")
                    .or((!infrastructure.is_null()).then(|| "HighlyAvailable".into())),
                stand_ins: version["metadata"]["annotations"][STAND_INS].is_string(),
                real_operators: real_operators.split_terminator(',').map(str::to_owned).collect(),
                capabilities: serde_json::from_value(version["status"]["capabilities"].clone()).ok(),
            }
        });
        *self.facts.lock() = facts;
    }

    /// `None` if the cluster had no such type when it was last asked.
    pub fn known_target(&self, objects: &Objects) -> Result<Option<Target>> {
        Ok(self.discovery.known(&objects.kind)?.map(|resource| Target::new(resource, objects)))
    }

    /// `None` if the cluster has no such type.
    pub async fn find_target(&self, objects: &Objects) -> Result<Option<Target>> {
        if self.known_target(objects)?.is_none() {
            self.discovery.refresh(&self.api).await?;
        }
        self.known_target(objects)
    }

    /// What `objects` mean here. A type that it lacks is an error.
    pub async fn target(&self, objects: &Objects) -> Result<Target> {
        // A CRD that was just applied takes a moment to show in discovery.
        for _ in 0..5 {
            if let Some(target) = self.find_target(objects).await? {
                return Ok(target);
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Err(anyhow!("the cluster has no type `{}`{}", objects.kind, self.discovery.hint(&objects.kind)))
    }

    /// A fresh read. A type that the cluster lacks has no objects.
    pub async fn read(&self, objects: &Objects) -> Result<Vec<Value>> {
        match self.find_target(objects).await? {
            Some(target) => Ok(self.api.read(&target).await?),
            None => match self.discovery.silent_group(&objects.kind) {
                Some(group) => Err(anyhow!("cannot tell whether {objects} exists: the API {group} does not answer")),
                None => Ok(Vec::new()),
            },
        }
    }

    /// Each type whose objects are stored and can be owned, as the cluster has them now.
    pub async fn stored_types(&self) -> Result<Vec<Resource>, ApiError> {
        self.discovery.refresh(&self.api).await?;
        Ok(self.discovery.stored_types())
    }

    /// The version in which the cluster serves a type now. `None` once the type is gone for good.
    pub async fn served(&self, resource: &Resource) -> Result<Option<Resource>, ApiError> {
        let api = self.api.impatient();
        self.discovery.refresh(&api).await?;
        if let Some(served) = self.discovery.preferred(resource) {
            return Ok(Some(served));
        }
        // A type is also missing while the server starts, and while the server that adds it is away.
        let Resource { group, version, .. } = resource;
        let find = async |path: String| match api.get(&path).await {
            Err(error) if error.code() == Some(403) => Ok(Value::Null),
            found => found.map(Option::unwrap_or_default),
        };
        let definition = find(resource.definition_path()).await?;
        let service = find(format!("/apis/apiregistration.k8s.io/v1/apiservices/{version}.{group}")).await?;
        if definition.is_null() && service["spec"]["service"].is_null() {
            return Ok(None);
        }
        Err(ApiError::Unreachable(format!("it does not serve {} at the moment", resource.name())))
    }

    /// The owners of `object` that exist now, whatever their UID.
    pub async fn living_owners(&self, object: &Value) -> Result<Vec<(ObjectId, Value)>> {
        let mut living = Vec::new();
        for owner in owners(object) {
            let group = text_at(owner, "/apiVersion").split_once('/').map(|(group, _)| group);
            let kind = qualified(text_at(owner, "/kind"), group.unwrap_or_default());
            let scope = Scope::Namespace(text_at(object, "/metadata/namespace").to_owned());
            let objects = Objects { scope, ..Objects::named(&kind, text_at(owner, "/name")) };
            if let Some(id) = self.find_target(&objects).await?.and_then(|target| target.named())
                && let Some(found) = self.api.get(&id.path()).await?
            {
                living.push((id, found));
            }
        }
        Ok(living)
    }

    /// The field managers that are known to be controllers: Kubernetes' own, and each that writes an operator's status.
    pub async fn operator_managers(&self) -> Result<BTreeSet<String>> {
        let mut managers = BTreeSet::from(["kube-controller-manager".to_owned()]);
        if let Some(target) = self.known_target(&Objects::all(OPERATORS))? {
            match self.api.read_as(&target, Arc::new(|operator| Some(status_writers(&operator)))).await {
                Err(error) if error.code() == Some(403) => {}
                writers => managers.extend(writers?.into_iter().flatten()),
            }
        }
        Ok(managers)
    }

    /// Why the user may do `verb` to the objects of `target`, in the authorizer's words. `None` if they may not.
    pub async fn permission(&self, verb: &str, target: &Target) -> Result<Option<String>> {
        let resource = &target.resource;
        let name = target.objects.name.as_ref().filter(|_| !["list", "watch", "create"].contains(&verb));
        let attributes = json!({"verb": verb, "group": resource.group, "resource": resource.plural, "namespace": target.namespace, "name": name});
        let review = Call::post(
            "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
            &json!({"spec": {"resourceAttributes": attributes}}),
        );
        let review = self.api.patiently(review).await?;
        Ok((review["status"]["allowed"] == true).then(|| text_at(&review, "/status/reason").to_owned()))
    }

    /// Waits until `decide` has an answer for the objects. For actions only: it ignores blind spans, so no verdict may rest on it.
    pub async fn wait_for<T>(
        &self,
        objects: &Objects,
        mut decide: impl FnMut(&[Arc<Value>]) -> Option<T>,
    ) -> Result<T> {
        let target = self.target(objects).await?;
        let mut feed = self.watch_pool.feed();
        feed.include(&target).await?;
        loop {
            if let Some(answer) = decide(&feed.present(&target)) {
                return Ok(answer);
            }
            // The tick lets `decide` act on the time as well.
            tokio::time::timeout(Duration::from_secs(1), feed.advance()).await.ok();
        }
    }
}
