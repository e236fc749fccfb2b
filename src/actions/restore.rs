//! `restore`.

use anyhow::Result;
use futures::future::LocalBoxFuture;

use super::action::{Act, Outlook, Stage, minutes};
use crate::judge::Check;
use crate::model::Variables;
use crate::parse::{Place, words};
use crate::timeline::Reply;

words! {
    /// Undoes changes before the case's end.
    pub enum Restore {
        /// All that the case has made so far.
        All = "all",
    }
}

impl Act for Restore {
    fn outlook(&self) -> Outlook {
        Outlook { longest: minutes(5), ..Outlook::of_write(Vec::new()) }
    }

    fn command_line(&self) -> String {
        "# undo the changes above, in reverse".into()
    }

    fn undo_in_words(&self) -> Option<String> {
        None
    }

    fn perform<'a>(&'a self, stage: &'a mut dyn Stage, _: &'a Variables) -> LocalBoxFuture<'a, Result<Reply>> {
        Box::pin(async move { stage.undo_so_far().await.map(|()| Reply::Done) })
    }

    fn judge(&self, _: Reply, _: bool, _: &Place) -> Result<Vec<Check>, String> {
        Ok(Vec::new())
    }
}
