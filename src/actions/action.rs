//! All that the rest of the product needs to know of an action. None of it has a default, so a new one cannot forget any.

use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use futures::future::LocalBoxFuture;

use crate::changes::Changes;
use crate::cluster::Cluster;
use crate::judge::Check;
use crate::model::{Need, Objects, Pace, Variables};
use crate::parse::Place;
use crate::timeline::Reply;

/// What a step does.
pub type Action = Rc<dyn Act>;

/// How an action touches some objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    /// It makes them, unless they exist.
    Creates,
    /// It writes to them.
    Patches,
    /// It deletes them.
    Deletes,
    /// It may print them.
    Prints,
}

/// What is known of an action before it is performed.
#[derive(Clone, Debug)]
pub struct Outlook {
    /// What it uses beyond reading and writing objects.
    pub needs: Vec<Need>,
    /// The objects that it touches.
    pub footprint: Vec<(Touch, Objects)>,
    /// The longest that it waits by design.
    pub longest: Duration,
    /// The nodes, if it takes that long for each of them in turn.
    pub for_each: Option<Objects>,
    /// Whether it lasts long enough to be a window of its own.
    pub takes_time: bool,
    /// What the case expects of the action itself, if it says.
    pub expected: Option<String>,
}

impl Outlook {
    /// That of a write through the API, which returns at once.
    pub fn of_write(footprint: Vec<(Touch, Objects)>) -> Self {
        Self {
            needs: Vec::new(),
            footprint,
            longest: Duration::ZERO,
            for_each: None,
            takes_time: false,
            expected: None,
        }
    }

    /// The objects that it changes.
    pub fn changes(&self) -> Vec<Objects> {
        self.footprint.iter().filter(|(touch, _)| *touch != Touch::Prints).map(|(_, objects)| objects.clone()).collect()
    }
}

/// One kind of action.
pub trait Act: fmt::Debug {
    /// Its needs, its footprint and its time.
    fn outlook(&self) -> Outlook;

    /// The same change as an engineer would type it. A replay knows the action by this.
    fn command_line(&self) -> String;

    /// How the change is taken back, in words.
    fn undo_in_words(&self) -> Option<String>;

    /// Makes the change, through [`Stage::changes`], which stores its undo. It judges nothing.
    fn perform<'a>(&'a self, stage: &'a mut dyn Stage, variables: &'a Variables) -> LocalBoxFuture<'a, Result<Reply>>;

    /// Pure: the checks on what came of it. The error blocks the case. A record may hold only a part of a reply.
    fn judge(&self, reply: Reply, is_recorded: bool, place: &Place) -> Result<Vec<Check>, String>;
}

/// What a running case gives its actions.
pub trait Stage {
    /// The case's id.
    fn case(&self) -> &str;

    /// The lab.
    fn cluster(&self) -> std::sync::Arc<Cluster>;

    /// How the case's durations map to the lab's clock.
    fn pace(&self) -> Pace;

    /// The way to change the lab, provided that the case may.
    fn changes(&mut self) -> Result<&mut Changes>;

    /// Undoes what the case has changed so far.
    fn undo_so_far(&mut self) -> LocalBoxFuture<'_, Result<()>>;

    /// Takes part in the run's one upgrade. Returns its image, and why it did not complete, if it did not.
    fn upgrade(&mut self, timeout: Duration) -> LocalBoxFuture<'_, Result<(String, Option<String>)>>;
}

/// The check on an action that has an end of its own to reach.
pub(super) fn judge_ending(reply: Reply, place: &Place) -> Vec<Check> {
    match reply {
        Reply::Ended { expected, problem } => vec![Check::unless(problem, expected, "it did", place.to_string())],
        _ => Vec::new(),
    }
}

/// A duration in the unit of these actions' defaults.
pub(super) const fn minutes(count: u64) -> Duration {
    Duration::from_secs(count * 60)
}
