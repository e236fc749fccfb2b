//! What a case can ask of the world. It has no other input, not even a clock.

use futures::future::LocalBoxFuture;

use crate::judge::{Sighted, Tick};
use crate::model::{Expectation, JsonPath, Objects};
use crate::timeline::{Reply, Topic};

/// What a case wants to know.
#[derive(Clone, Copy, Debug)]
pub enum Request<'a> {
    /// What the cluster says about itself.
    Facts,
    /// The present state of these objects, and each change from now on.
    Watch(&'a Objects),
    /// What their type's schema says about a field.
    Field(&'a Objects, &'a JsonPath),
    /// A fresh read. A type that the cluster lacks is trouble.
    Read(&'a Objects),
    /// The same, but such a type has no objects.
    Find(&'a Objects),
    /// The name of their namespace, if it does not exist.
    Namespace(&'a Objects),
    /// Words about an object whose name is close to theirs.
    Hint(&'a Objects),
    /// Every change so far to those of these objects that are watched.
    CatchUp(&'a [Objects]),
    /// The same, just before `action`. `last_write` is the resourceVersion of the case's latest write.
    Approach { action: &'a str, objects: &'a [Objects], last_write: Option<u64> },
    /// Proof that no change to these objects up to `until` is still on its way, not even to one that came and went.
    Vouch { objects: &'a [Objects], until: Tick },
    /// The time at which the steps are over.
    End,
}

impl Request<'_> {
    /// Its topic and its subject, by which a record finds its answer.
    pub fn question(self) -> (Topic, String) {
        let list = |objects: &[Objects]| objects.iter().map(Objects::to_string).collect::<Vec<_>>().join(", ");
        match self {
            Self::Facts => (Topic::Facts, String::new()),
            Self::Watch(objects) => (Topic::Watch, objects.to_string()),
            Self::Field(objects, path) => (Topic::Field, format!("{} {path}", objects.kind)),
            Self::Read(objects) | Self::Find(objects) => (Topic::Read, objects.to_string()),
            Self::Namespace(objects) => (Topic::Namespace, objects.to_string()),
            Self::Hint(objects) => (Topic::Hint, objects.to_string()),
            Self::CatchUp(objects) => (Topic::CatchUp, list(objects)),
            Self::Approach { action, .. } => (Topic::Approach, action.to_owned()),
            Self::Vouch { objects, .. } => (Topic::Vouch, list(objects)),
            Self::End => (Topic::End, String::new()),
        }
    }
}

/// A reply, and its times.
#[derive(Clone, Debug)]
pub struct Answer {
    /// What the source says.
    pub reply: Reply,
    /// When it said so.
    pub at: Tick,
    /// The watches had delivered everything up to this time.
    pub heard: Tick,
}

/// The record says that the case was ended here, for this reason.
#[derive(Clone, Debug)]
pub struct Halt(pub String);

/// Something that only a lab can do, such as an action. A record has its reply instead.
pub type Work<'a> = LocalBoxFuture<'a, Reply>;

/// Takes each sighting that comes before an answer.
pub type Sink<'a> = &'a mut dyn FnMut(Sighted);

/// The observations of one case, in one order.
pub trait Source {
    /// Answers a request.
    fn ask<'a>(&'a mut self, request: Request<'a>, sink: Sink<'a>) -> LocalBoxFuture<'a, Result<Answer, Halt>>;

    /// Has `work` done, and keeps its reply under `topic`.
    fn witness<'a>(
        &'a mut self,
        topic: Topic,
        work: Work<'a>,
        sink: Sink<'a>,
    ) -> LocalBoxFuture<'a, Result<Answer, Halt>>;

    /// The next sighting, or `None` once `until` has come without one.
    fn next(&mut self, until: Option<Tick>) -> LocalBoxFuture<'_, Option<Sighted>>;

    /// Takes note that something other than its answers has ended the case.
    fn halted(&mut self, why: &str);

    /// What `expectation` needs that the source has seen, but may not tell.
    fn withheld(&self, expectation: &Expectation) -> Option<String>;
}
