//! `delete`.

use anyhow::Result;
use futures::future::LocalBoxFuture;
use serde_json::Value;

use super::action::{Act, Outlook, Stage, Touch};
use crate::judge::Check;
use crate::model::{Objects, Variables};
use crate::parse::{Definitions, Node, Parsed, Place, Typed};
use crate::timeline::Reply;

/// Deletes objects, and returns when the request is accepted.
#[derive(Debug)]
pub struct Delete(pub Objects);

impl Typed for Delete {
    fn read(node: &Node) -> Parsed<Self> {
        Objects::read(node).map(Self)
    }

    fn schema(definitions: &mut Definitions) -> Value {
        Objects::schema(definitions)
    }
}

impl Act for Delete {
    fn outlook(&self) -> Outlook {
        Outlook::of_write(vec![(Touch::Deletes, self.0.clone())])
    }

    fn command_line(&self) -> String {
        let all = if self.0.name.is_none() && self.0.selector.is_none() { " --all" } else { "" };
        format!("oc delete {}{all} --wait=false", self.0)
    }

    fn undo_in_words(&self) -> Option<String> {
        Some(format!("put back the saved {}; an operand is left for its operator", self.0))
    }

    fn perform<'a>(&'a self, stage: &'a mut dyn Stage, _: &'a Variables) -> LocalBoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            let target = stage.cluster().target(&self.0).await?;
            stage.changes()?.delete(&target).await.map(|()| Reply::Done)
        })
    }

    fn judge(&self, _: Reply, _: bool, _: &Place) -> Result<Vec<Check>, String> {
        Ok(Vec::new())
    }
}
