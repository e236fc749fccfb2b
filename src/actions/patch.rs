//! `patch`.

use anyhow::Result;
use futures::future::LocalBoxFuture;
use serde_json::Value;

use super::action::{Act, Outlook, Stage, Touch};
use crate::judge::Check;
use crate::model::{Objects, PatchBody, Variables};
use crate::parse::{At, Definitions, Node, Parsed, Place, Typed, at_most_one, form, words};
use crate::redact;
use crate::text::{json_word, shell_word};
use crate::timeline::Reply;

/// Patches objects.
#[derive(Debug)]
pub struct Patch {
    objects: Objects,
    body: PatchBody,
    of_status: bool,
}

words! {
    enum Subresource {
        Status = "status",
    }
}

words! {
    enum Op {
        Add = "add",
        Remove = "remove",
        Replace = "replace",
        Move = "move",
        Copy = "copy",
        Test = "test",
    }
}

form! {
    struct Operation {
        op: Op,
        path: Node,
        value: Option<Node>,
        from: Option<Node>,
    }
}

form! {
    struct PatchForm {
        object: Objects,
        /// A JSON merge patch.
        merge: Option<At<Node>>,
        /// The operations of a JSON patch.
        json: Option<At<Vec<Operation>>>,
        subresource: Option<Subresource>,
    }
}

impl Operation {
    fn to_json(&self) -> Value {
        let optional = [("value", &self.value), ("from", &self.from)].into_iter();
        let optional = optional.filter_map(|(key, node)| Some((key, node.as_ref()?.to_json())));
        [("op", self.op.word().into()), ("path", self.path.to_json())].into_iter().chain(optional).collect()
    }
}

/// `value` as a word of a command line, unless it is for a Secret.
pub(super) fn shown(objects: &Objects, value: &Value) -> String {
    if objects.are_secrets() { shell_word(redact::HIDDEN) } else { json_word(value) }
}

impl Typed for Patch {
    fn read(node: &Node) -> Parsed<Self> {
        let PatchForm { object: objects, merge, json, subresource } = PatchForm::read(node)?;
        if let Some(merge) = &merge {
            merge.value.entries()?;
        }
        let values = json.iter().flat_map(|operations| &operations.value).filter_map(|one| one.value.as_ref());
        for value in values.flat_map(Node::scalars).filter(|_| objects.are_secrets()) {
            redact::learn(value);
            redact::learn_encoded(value);
        }
        let merge = merge.map(|merge| merge.map(|patch| PatchBody::Merge(patch.to_json())));
        let json = json
            .map(|json| json.map(|operations| PatchBody::Json(operations.iter().map(Operation::to_json).collect())));
        let (_, At { value: body, .. }) = at_most_one([("merge", merge), ("json", json)])?
            .ok_or_else(|| node.error("a patch needs `merge` or `json`"))?;
        match &body {
            PatchBody::Merge(patch) if objects.are_secrets() => redact::learn_secret(patch),
            PatchBody::Merge(patch) | PatchBody::Json(patch) => redact::learn_object(patch),
        }
        Ok(Self { objects, body, of_status: subresource.is_some() })
    }

    fn schema(definitions: &mut Definitions) -> Value {
        PatchForm::schema(definitions)
    }
}

impl Act for Patch {
    fn outlook(&self) -> Outlook {
        Outlook::of_write(vec![(Touch::Patches, self.objects.clone())])
    }

    fn command_line(&self) -> String {
        let Self { objects, body, of_status } = self;
        let (kind, value) = match body {
            PatchBody::Merge(value) => ("merge", value.clone()),
            PatchBody::Json(operations) => ("json", redact::without_nameless_values(operations)),
        };
        let subresource = if *of_status { " --subresource status" } else { "" };
        let options = format!("{subresource} --type {kind} -p {}", shown(objects, &value));
        match objects.name {
            Some(_) => format!("oc patch {objects}{options}"),
            None => format!("oc get {objects} -o json | oc patch -f -{options}"),
        }
    }

    fn undo_in_words(&self) -> Option<String> {
        Some(format!("give the patched fields of {} their earlier values", self.objects))
    }

    fn perform<'a>(&'a self, stage: &'a mut dyn Stage, _: &'a Variables) -> LocalBoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            let target = stage.cluster().target(&self.objects).await?;
            stage.changes()?.patch(&target, &self.body, self.of_status).await.map(|()| Reply::Done)
        })
    }

    fn judge(&self, _: Reply, _: bool, _: &Place) -> Result<Vec<Check>, String> {
        Ok(Vec::new())
    }
}
