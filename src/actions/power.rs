//! `reboot` and `power-off`.

use std::time::Duration;

use anyhow::Result;
use futures::future::LocalBoxFuture;
use serde_json::Value;

use super::action::{Act, Outlook, Stage, Touch, judge_ending, minutes};
use super::nodes::Nodes;
use crate::api::{ObjectId, Target};
use crate::cluster::Cluster;
use crate::judge::Check;
use crate::model::{Need, Variables, Via};
use crate::parse::{Definitions, Either, Node, Parsed, Place, Typed, form};
use crate::timeline::Reply;

/// Takes hosts down. If they `COME_BACK`, it is one at a time, and returns when each is Ready again.
#[derive(Debug)]
pub struct Power<const COME_BACK: bool> {
    nodes: Nodes,
    via: Via,
    timeout: Duration,
}

/// `reboot`.
pub type Reboot = Power<true>;
/// `power-off`.
pub type PowerOff = Power<false>;

form! {
    struct PowerForm {
        object: Nodes,
        /// The default is ssh for a reboot, and else bmc.
        via: Option<Via>,
        /// The default is 30m.
        timeout: Option<Duration>,
    }
}

impl<const COME_BACK: bool> Typed for Power<COME_BACK> {
    fn read(node: &Node) -> Parsed<Self> {
        let PowerForm { object, via, timeout } = match Either::read(node)? {
            Either::Short(object) => PowerForm { object, via: None, timeout: None },
            Either::Long(form) => form,
        };
        let via = via.unwrap_or(if COME_BACK { Via::Ssh } else { Via::Bmc });
        Ok(Self { nodes: object, via, timeout: timeout.unwrap_or(minutes(30)) })
    }

    fn schema(definitions: &mut Definitions) -> Value {
        Either::<Nodes, PowerForm>::schema(definitions)
    }
}

async fn host_without_a_bmc(cluster: &Cluster, nodes: &Target) -> Result<Option<ObjectId>> {
    for node in cluster.api.read(nodes).await? {
        let (id, host) = cluster.host_of(&node).await?;
        if !cluster.has_a_bmc(&host) {
            return Ok(Some(id));
        }
    }
    Ok(None)
}

impl<const COME_BACK: bool> Act for Power<COME_BACK> {
    fn outlook(&self) -> Outlook {
        let shell = (self.via != Via::Annotation).then_some(Need::Ssh);
        Outlook {
            needs: [Need::Reboot].into_iter().chain(shell).chain([Need::Hosts]).collect(),
            footprint: vec![(Touch::Patches, self.nodes.0.clone())],
            longest: self.timeout,
            for_each: self.nodes.if_several(),
            takes_time: true,
            expected: None,
        }
    }

    fn command_line(&self) -> String {
        let host = self.nodes.word();
        let annotate = |name: &str| format!("oc annotate bmh/{host} -n openshift-machine-api {name}=");
        match (self.via, COME_BACK) {
            (Via::Ssh, true) => format!("ssh core@{host} sudo systemctl reboot"),
            (Via::Ssh, false) => format!("ssh core@{host} sudo systemctl poweroff"),
            (Via::Bmc, true) => format!("# power-cycle {host} through its BMC"),
            (Via::Bmc, false) => format!("# switch off {host} through its BMC"),
            (Via::Annotation, true) => annotate("reboot.metal3.io"),
            (Via::Annotation, false) => annotate("reboot.metal3.io/operator-e2e"),
        }
    }

    fn undo_in_words(&self) -> Option<String> {
        Some("switch the host on if it is off, and wait until its node is Ready".into())
    }

    fn perform<'a>(&'a self, stage: &'a mut dyn Stage, _: &'a Variables) -> LocalBoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            let target = stage.cluster().target(&self.nodes.0).await?;
            let limit = stage.pace().deadline(self.timeout);
            if (self.via != Via::Ssh || !COME_BACK)
                && let Some(host) = host_without_a_bmc(&stage.cluster(), &target).await?
            {
                return Ok(Reply::Unsuited(format!("needs a BMC, and {host} has none")));
            }
            if !COME_BACK {
                return stage.changes()?.power_off(&target, self.via, limit).await.map(|()| Reply::Done);
            }
            let problem = stage.changes()?.reboot(&target, self.via, limit).await?;
            Ok(Reply::Ended {
                expected: format!("{} comes back with a new boot ID, and is Ready", self.nodes.0),
                problem,
            })
        })
    }

    fn judge(&self, reply: Reply, _: bool, place: &Place) -> Result<Vec<Check>, String> {
        Ok(judge_ending(reply, place))
    }
}
