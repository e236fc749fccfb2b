//! Someone else at work on the same objects, and a model of how the cluster must end up.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use operator_e2e::internal::{Call, difference};
use serde_json::{Value, json};

use super::census::{Census, Counted};
use super::stock::Article;
use crate::support::cluster::TestCluster;

const RIVAL: &str = "kubectl-edit";

pub struct Rival<'a> {
    cluster: &'a TestCluster,
    before: &'a Census,
    articles: Vec<&'static Article>,
    /// The content that each object must have: as before, with the rival's edits and none of the case's.
    expected: BTreeMap<String, Value>,
    /// The objects that the rival has made anew.
    replaced: BTreeSet<String>,
    pub story: Vec<String>,
}

impl<'a> Rival<'a> {
    pub fn new(cluster: &'a TestCluster, before: &'a Census, articles: Vec<&'static Article>) -> Self {
        let expected = before.0.iter().map(|(id, counted)| (id.clone(), counted.content.clone())).collect();
        Self { cluster, before, articles, expected, replaced: BTreeSet::new(), story: Vec::new() }
    }

    fn id_of(&self, article: &Article) -> String {
        self.cluster.target(&article.object()).named().unwrap().to_string()
    }

    /// Sets a field of its own, or the one that the case sets, or appends to the list that the case changes.
    pub fn edit(&mut self, random: &mut Rng) {
        let article = self.articles[random.usize(..self.articles.len())];
        let number = 1000 + self.story.len() as u32;
        let (path, value) = match (random.u8(0..3), article.list) {
            (0, _) => (article.field.to_owned(), article.value(number)),
            (1, Some((list, _))) => (format!("{list}/-"), article.item(number)),
            _ => ("/metadata/labels/rival".to_owned(), number.to_string().into()),
        };
        // What the case has created under the same name is the case's to delete.
        let is_the_sites = |object: &Value| {
            object["metadata"]["annotations"]["operator-e2e/created-by"].is_null()
                && object["metadata"]["deletionTimestamp"].is_null()
        };
        let Some(current) = self.cluster.find(&article.object()).filter(is_the_sites) else { return };
        let edit = json!({"op": "add", "path": path, "value": value});
        let is_the_same = json!({"op": "test", "path": "/metadata/uid", "value": current["metadata"]["uid"]});
        let call = Call::json_patch(self.cluster.path(&article.object()), &json!([is_the_same, edit]));
        if self.cluster.runtime.block_on(self.cluster.direct.api.once(call.query("fieldManager", RIVAL))).is_ok() {
            let id = self.id_of(article);
            let patch: json_patch::Patch = serde_json::from_value(json!([edit])).unwrap();
            json_patch::patch(self.expected.get_mut(&id).unwrap(), &patch).unwrap();
            self.story.push(format!("{id}: {edit}"));
        }
    }

    /// Creates by hand, with a newer value, something that a dead run has left deleted.
    pub fn replace(&mut self, random: &mut Rng) {
        let article = self.articles[random.usize(..self.articles.len())];
        let mut manifest = article.manifest();
        *manifest.pointer_mut(article.field).unwrap() = article.value(2000);
        let call = Call::post(self.cluster.target(&article.object()).collection_path(), &manifest);
        if let Ok(created) =
            self.cluster.runtime.block_on(self.cluster.direct.api.once(call.query("fieldManager", RIVAL)))
        {
            let id = self.id_of(article);
            self.expected.insert(id.clone(), Counted::of(&created).content);
            self.story.push(format!("{id}: created again"));
            self.replaced.insert(id);
        }
    }

    fn fault_in(&self, id: &str, after: Option<&Counted>) -> Option<String> {
        let (expected, after) = match (self.expected.get(id), after) {
            (None, _) => return Some(format!("{id} is new")),
            (Some(_), None) => return Some(format!("{id} is gone")),
            (Some(expected), Some(after)) => (expected, after),
        };
        if *expected != after.content {
            return Some(format!("{id} differs by {}", difference(expected, &after.content)));
        }
        let is_the_rivals = |field: &String| {
            after
                .owners
                .iter()
                .any(|(manager, owned)| manager == RIVAL && (owned.starts_with(field) || field.starts_with(owned)))
        };
        let sites = |counted: &Counted| {
            let owned = counted.owners.iter().filter(|(manager, field)| manager != RIVAL && !is_the_rivals(field));
            owned.cloned().collect::<BTreeSet<_>>()
        };
        let before = if self.replaced.contains(id) { BTreeSet::new() } else { sites(&self.before.0[id]) };
        let strays: Vec<_> = before.symmetric_difference(&sites(after)).cloned().collect();
        (!strays.is_empty()).then(|| format!("{id} has other field owners: {strays:?}"))
    }

    /// Each way in which `after` is not what it must be.
    pub fn faults_in(&self, after: &Census) -> Vec<String> {
        let ids: BTreeSet<_> = self.expected.keys().chain(after.0.keys()).collect();
        ids.into_iter().filter_map(|id| self.fault_in(id, after.0.get(id))).collect()
    }

    /// Leaves the cluster as the next sequence expects it.
    pub fn take_back(&self) {
        for article in &self.articles {
            let id = self.id_of(article);
            let mut patch = difference(&self.expected[&id], &self.before.0[&id].content);
            if self.replaced.contains(&id) {
                patch = article.manifest();
            }
            self.cluster.call(Call::merge(self.cluster.path(&article.object()), &patch).query("fieldManager", "site"));
        }
    }
}
