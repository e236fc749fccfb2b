//! `drain`.

use std::time::Duration;

use anyhow::Result;
use futures::future::LocalBoxFuture;
use serde_json::Value;

use super::action::{Act, Outlook, Stage, Touch, minutes};
use super::nodes::Nodes;
use crate::judge::Check;
use crate::model::{Need, Variables};
use crate::parse::{Definitions, Either, Node, Parsed, Place, Typed, form};
use crate::timeline::Reply;

/// Cordons nodes, and returns when their pods are gone.
#[derive(Debug)]
pub struct Drain {
    nodes: Nodes,
    timeout: Duration,
}

form! {
    struct DrainForm {
        object: Nodes,
        /// The default is 15m.
        timeout: Option<Duration>,
    }
}

impl Typed for Drain {
    fn read(node: &Node) -> Parsed<Self> {
        let DrainForm { object, timeout } = match Either::read(node)? {
            Either::Short(object) => DrainForm { object, timeout: None },
            Either::Long(form) => form,
        };
        Ok(Self { nodes: object, timeout: timeout.unwrap_or(minutes(15)) })
    }

    fn schema(definitions: &mut Definitions) -> Value {
        Either::<Nodes, DrainForm>::schema(definitions)
    }
}

impl Act for Drain {
    fn outlook(&self) -> Outlook {
        let footprint = vec![(Touch::Patches, self.nodes.0.clone())];
        Outlook {
            needs: vec![Need::Hosts],
            footprint,
            longest: self.timeout,
            for_each: self.nodes.if_several(),
            takes_time: true,
            expected: None,
        }
    }

    fn command_line(&self) -> String {
        format!("oc adm drain {} --ignore-daemonsets --delete-emptydir-data", self.nodes.word())
    }

    fn undo_in_words(&self) -> Option<String> {
        Some("uncordon each node that was schedulable".into())
    }

    fn perform<'a>(&'a self, stage: &'a mut dyn Stage, _: &'a Variables) -> LocalBoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            let target = stage.cluster().target(&self.nodes.0).await?;
            let limit = stage.pace().deadline(self.timeout);
            stage.changes()?.drain(&target, limit).await.map(|()| Reply::Done)
        })
    }

    fn judge(&self, _: Reply, _: bool, _: &Place) -> Result<Vec<Check>, String> {
        Ok(Vec::new())
    }
}
