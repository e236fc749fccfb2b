//! A small operator for the tests, which uses nothing of operator-e2e.
//!
//! It keeps a Deployment for the Widget `cluster`, reports in the ClusterOperator `widget`, elects a leader, and has a
//! webhook that refuses more than five replicas.

mod api;
mod leader;
mod reconcile;
mod webhook;

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

use api::Api;

const NAMESPACE: &str = "widget-operator";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let identity = std::env::var("POD_NAME").context("POD_NAME is not set")?;
    let version = std::env::var("RELEASE_VERSION").context("RELEASE_VERSION is not set")?;
    let image = std::env::var("OPERAND_IMAGE").context("OPERAND_IMAGE is not set")?;
    let api = Api::in_cluster()?;
    let mut terminated = signal(SignalKind::terminate())?;
    let lead = async {
        let mut is_leading = false;
        loop {
            let leads = leader::try_to_lead(&api, &identity).await;
            let leads = leads.inspect_err(|error| println!("cannot lead: {error:#}")).unwrap_or(false);
            if leads && !std::mem::replace(&mut is_leading, true) {
                println!("{identity} leads, at {version}");
            }
            if leads && let Err(error) = reconcile::once(&api, &version, &image).await {
                println!("will retry: {error:#}");
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::select! {
        stopped = webhook::serve() => stopped,
        _ = terminated.recv() => leader::resign(&api, &identity).await,
        never = lead => never,
    }
}
