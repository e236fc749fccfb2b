//! `upgrade`.

use std::time::Duration;

use anyhow::Result;
use futures::future::LocalBoxFuture;
use serde_json::Value;

use super::action::{Act, Outlook, Stage, judge_ending, minutes};
use crate::changes::AROUND_AN_UPGRADE;
use crate::judge::Check;
use crate::model::{Need, Variables};
use crate::parse::{Definitions, Node, Parsed, Place, Typed, form};
use crate::timeline::Reply;

/// Upgrades the cluster, and returns when the upgrade is complete.
#[derive(Debug)]
pub struct Upgrade {
    timeout: Duration,
}

impl Default for Upgrade {
    fn default() -> Self {
        Self { timeout: minutes(180) }
    }
}

form! {
    struct UpgradeForm {
        /// The default is 3h.
        timeout: Option<Duration>,
    }
}

impl Typed for Upgrade {
    fn read(node: &Node) -> Parsed<Self> {
        if node.is_map() {
            Ok(UpgradeForm::read(node)?.timeout.map_or_else(Self::default, |timeout| Self { timeout }))
        } else if node.is_null() || node.boolean().unwrap_or(false) {
            Ok(Self::default())
        } else {
            Err(node.error("write `upgrade: true`; the image comes from --upgrade-to"))
        }
    }

    fn schema(definitions: &mut Definitions) -> Value {
        serde_json::json!({"anyOf": [{"enum": [true, null]}, UpgradeForm::schema(definitions)]})
    }
}

impl Act for Upgrade {
    fn outlook(&self) -> Outlook {
        let longest = self.timeout + AROUND_AN_UPGRADE;
        Outlook {
            needs: vec![Need::Upgrade],
            footprint: Vec::new(),
            longest,
            for_each: None,
            takes_time: true,
            expected: None,
        }
    }

    fn command_line(&self) -> String {
        "oc adm upgrade --allow-explicit-upgrade --to-image \"$IMAGE\"".into()
    }

    fn undo_in_words(&self) -> Option<String> {
        Some("none once the release is accepted; if it is refused, put back desiredUpdate".into())
    }

    fn perform<'a>(&'a self, stage: &'a mut dyn Stage, _: &'a Variables) -> LocalBoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            let (image, problem) = stage.upgrade(self.timeout).await?;
            Ok(Reply::Ended { expected: format!("the upgrade to {image} completes"), problem })
        })
    }

    fn judge(&self, reply: Reply, _: bool, place: &Place) -> Result<Vec<Check>, String> {
        Ok(judge_ending(reply, place))
    }
}
