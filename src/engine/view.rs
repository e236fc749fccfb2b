//! Joins a case's state machine to its source: it fetches what the machine wants, and does no more than that.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::stop::Stop;
use crate::cluster::Cluster;
use crate::judge::{Check, Judge, Moment, Outset, Prepared, Steps, Tick, Verdict, Want, WatchId};
use crate::model::{Declared, Expectation, Facts, JsonPath, Mode, Objects, Scope};
use crate::sources::{Answer, Halt, Live, Request, Source, Work};
use crate::timeline::{Reply, Topic};

/// What a case sees of its lab.
pub struct View {
    source: Box<dyn Source>,
    steps: Steps,
    /// The time of the latest answer.
    now: Tick,
    watches: HashMap<Objects, WatchId>,
    /// By the type as it is written, and the path.
    fields: HashMap<(String, String), Option<Declared>>,
    /// The time up to which each selection has been vouched for.
    vouched: HashMap<Objects, Tick>,
    /// The namespaces that the case makes or deletes itself, so that they may well be missing.
    pub own_namespaces: HashSet<String>,
    /// Whether the steps are over.
    is_recovering: bool,
    /// Why a record says that the case was ended.
    halt: Option<String>,
}

fn unexpected(reply: Reply) -> Stop {
    Stop::blocked(format!("the record holds an answer that does not fit its question: {reply:?}"))
}

fn watched_by(expectations: &[Expectation]) -> Vec<Objects> {
    expectations.iter().flat_map(Expectation::watched).cloned().collect()
}

impl View {
    /// A view that has seen nothing yet.
    pub fn new(source: impl Source + 'static) -> Self {
        Self {
            source: Box::new(source),
            steps: Steps::default(),
            now: Tick::ZERO,
            watches: HashMap::new(),
            fields: HashMap::new(),
            vouched: HashMap::new(),
            own_namespaces: HashSet::new(),
            is_recovering: false,
            halt: None,
        }
    }

    /// A view of `cluster` that is no case's, and is not recorded.
    pub fn of(cluster: &Arc<Cluster>) -> Self {
        Self::new(Live::new(cluster, None))
    }

    /// The time of the latest answer.
    pub fn now(&self) -> Tick {
        self.now
    }

    /// Has a failed spell followed for this long, and a failed step to its end, for the sake of known issues.
    pub fn set_patience(&mut self, patience: Option<Duration>) {
        self.steps.known_issue_patience = patience;
    }

    /// Puts on the record that something other than the lab's answers has ended the case.
    pub fn halted(&mut self, stop: &Stop) {
        self.source.halted(&stop.message);
    }

    /// Why the record says that the case was ended, once it has got there.
    pub fn halt(&self) -> Option<Stop> {
        self.halt.clone().map(Stop::blocked)
    }

    fn accept(&mut self, answer: Result<Answer, Halt>) -> Result<Answer, Stop> {
        let answer = answer.map_err(|Halt(why)| Stop::blocked(self.halt.insert(why).as_str()))?;
        self.now = self.now.max(answer.at);
        match answer.reply {
            Reply::Trouble(why) => Err(Stop::blocked(why)),
            _ => Ok(answer),
        }
    }

    async fn ask(&mut self, request: Request<'_>) -> Result<Answer, Stop> {
        let answer = self.source.ask(request, &mut |sighted| self.steps.push(sighted)).await;
        self.accept(answer)
    }

    /// Has `work` done on the lab, or takes its reply from the record.
    pub async fn witness(&mut self, topic: Topic, work: Work<'_>) -> Result<Reply, Stop> {
        let answer = self.source.witness(topic, work, &mut |sighted| self.steps.observe(sighted)).await;
        Ok(self.accept(answer)?.reply)
    }

    /// What the cluster says about itself.
    pub async fn facts(&mut self) -> Result<Facts, Stop> {
        match self.ask(Request::Facts).await?.reply {
            Reply::Facts(facts) => Ok(facts),
            other => Err(unexpected(other)),
        }
    }

    async fn objects(&mut self, request: Request<'_>) -> Result<Vec<Arc<Value>>, Stop> {
        match self.ask(request).await?.reply {
            Reply::Objects(objects) => Ok(objects),
            other => Err(unexpected(other)),
        }
    }

    /// A fresh read.
    pub async fn read(&mut self, objects: &Objects) -> Result<Vec<Arc<Value>>, Stop> {
        self.objects(Request::Read(objects)).await
    }

    /// The same, but a type that the cluster lacks has no objects.
    pub async fn find(&mut self, objects: &Objects) -> Result<Vec<Arc<Value>>, Stop> {
        self.objects(Request::Find(objects)).await
    }

    /// Records `objects` from now on, if it does not yet.
    pub async fn watch(&mut self, objects: &Objects) -> Result<WatchId, Stop> {
        if let Some(watch) = self.watches.get(objects) {
            return Ok(*watch);
        }
        let (watch, since) = match self.ask(Request::Watch(objects)).await?.reply {
            Reply::Watching { watch, since, .. } => (watch, since),
            other => return Err(unexpected(other)),
        };
        // No window can begin before all of its watches have.
        if since >= self.steps.cursor().latest {
            self.steps.skip_to(self.now);
        }
        self.watches.insert(objects.clone(), watch);
        Ok(watch)
    }

    /// Reads the schema of `objects` ahead, so that no step has to wait for it.
    pub async fn read_schema(&mut self, objects: &Objects, path: &JsonPath) {
        self.ask(Request::Field(objects, path)).await.ok();
    }

    /// What the schema of `objects` says about the fields that `expectation` looks at.
    async fn fields(
        &mut self,
        expectation: &Expectation,
        objects: &Objects,
    ) -> Result<HashMap<String, Declared>, Stop> {
        let mut fields = HashMap::new();
        for (_, path) in expectation.fields().into_iter().filter(|(owner, _)| *owner == objects) {
            let key = (objects.kind.clone(), path.to_string());
            if !self.fields.contains_key(&key) {
                let reply = self.ask(Request::Field(objects, path)).await?.reply;
                self.fields.insert(key.clone(), if let Reply::Declared(field) = reply { Some(field) } else { None });
            }
            fields.extend(self.fields.get(&key).copied().flatten().map(|field| (key.1, field)));
        }
        Ok(fields)
    }

    async fn prepare(&mut self, expectations: Vec<Expectation>) -> Result<Vec<Prepared>, Stop> {
        let mut prepared = Vec::new();
        for expectation in expectations {
            let mut watches = Vec::new();
            for objects in expectation.watched() {
                watches.push((self.watch(objects).await?, self.fields(&expectation, objects).await?));
            }
            if let Some(what) = self.source.withheld(&expectation) {
                return Err(Stop::blocked(what));
            }
            prepared.push(Prepared { expectation, watches });
        }
        Ok(prepared)
    }

    /// Whether an `is` holds on a fresh read. It needs no watch, and a mistake in it is an error.
    pub async fn holds(&mut self, check: &Expectation) -> Result<bool, Stop> {
        let objects = self.find(&check.objects).await?;
        let fields = if objects.is_empty() { HashMap::new() } else { self.fields(check, &check.objects).await? };
        if let Some(what) = self.source.withheld(check) {
            return Err(Stop::blocked(what));
        }
        let outset = Outset { fields, ..Outset::default() };
        let mut judge = Judge::new(check.clone(), &[outset], Moment::exactly(self.now), None);
        judge.read(&objects, self.now);
        match judge.mistake() {
            Some(mistake) => Err(Stop::blocked(format!("{}: {mistake}", check.place))),
            None => Ok(judge.has(Verdict::Passed)),
        }
    }

    /// Moves the cursor to the present state of those of `objects` that are watched.
    pub async fn catch_up(&mut self, objects: &[Objects]) -> Result<(), Stop> {
        self.ask(Request::CatchUp(objects)).await?;
        self.steps.skip_to(self.now);
        Ok(())
    }

    /// Opens a step's window where the last one was decided.
    pub async fn open(&mut self, expectations: Vec<Expectation>) -> Result<(), Stop> {
        let prepared = self.prepare(expectations).await?;
        self.steps.open(prepared);
        Ok(())
    }

    /// Opens it at the present, so that nothing older can pass for the effect of `action`.
    pub async fn open_before(
        &mut self,
        action: &str,
        expectations: Vec<Expectation>,
        last_write: Option<u64>,
    ) -> Result<(), Stop> {
        let objects = watched_by(&expectations);
        let prepared = self.prepare(expectations).await?;
        self.ask(Request::Approach { action, objects: &objects, last_write }).await?;
        self.steps.skip_to(self.now);
        self.steps.open(prepared);
        Ok(())
    }

    async fn prepare_from_now(&mut self, expectations: Vec<Expectation>) -> Result<Vec<Prepared>, Stop> {
        let objects = watched_by(&expectations);
        let prepared = self.prepare(expectations).await?;
        self.catch_up(&objects).await?;
        Ok(prepared)
    }

    /// Opens the window that spans the case.
    pub async fn open_throughout(&mut self, expectations: Vec<Expectation>) -> Result<(), Stop> {
        let prepared = self.prepare_from_now(expectations).await?;
        self.steps.open_throughout(prepared);
        Ok(())
    }

    /// Whether that window has been broken.
    pub fn has_throughout_failed(&self) -> bool {
        self.steps.has_throughout_failed()
    }

    /// Ends that window now, or at `not_before`. Without it the case has stopped, and only a violation counts.
    pub async fn close_throughout(&mut self, not_before: Option<Tick>) -> Vec<Check> {
        self.ask(Request::End).await.ok();
        self.steps.skip_to(self.now);
        self.steps.take_up_throughout();
        let now = self.now;
        self.steps.step.end_at(Moment::exactly(not_before.unwrap_or_default().max(now)));
        let is_overdue = |judge: &mut Judge| !judge.is_passing() && judge.due().is_some_and(|due| due <= now);
        if not_before.is_some() {
            self.decide().await;
        } else if self.steps.step.judges().any(is_overdue) {
            self.prove(now).await;
        }
        self.abandon()
    }

    /// Ends the window under way. A violation that it has seen still fails.
    pub fn abandon(&mut self) -> Vec<Check> {
        self.steps.close(self.now)
    }

    /// The same for the window that spans the case, or for what is left of it.
    pub fn abandon_throughout(&mut self) -> Vec<Check> {
        let mut checks = self.abandon();
        self.steps.take_up_throughout();
        checks.extend(self.abandon());
        checks
    }

    /// Judges the open window to its end. Times count from the action's return, or else from where it was opened.
    pub async fn judge(&mut self, has_acted: bool) -> Result<Vec<Check>, Stop> {
        let origin = if has_acted { Moment::exactly(self.now) } else { self.steps.cursor() };
        self.steps.step.begin(origin);
        let is_a_read = |judge: &Judge| matches!(judge.expectation().mode, Mode::Is(_));
        for (index, objects) in self.subjects(is_a_read) {
            match self.find(&objects).await {
                Ok(found) => self.with_judge(index, |judge, now| judge.read(&found, now)),
                Err(stop) => self.steps.step.block(self.now, &stop.message),
            }
        }
        self.decide().await;
        self.halt().map_or(Ok(()), Err)?;
        Ok(self.abandon())
    }

    /// The index and the objects of each judge that is `wanted`.
    fn subjects(&mut self, wanted: impl Fn(&Judge) -> bool) -> Vec<(usize, Objects)> {
        let judges = self.steps.step.judges().enumerate().filter(|(_, judge)| wanted(judge));
        judges.map(|(index, judge)| (index, judge.expectation().objects.clone())).collect()
    }

    fn with_judge(&mut self, index: usize, tell: impl FnOnce(&mut Judge, Tick)) {
        if let Some(judge) = self.steps.step.judges().nth(index) {
            tell(judge, self.now);
        }
    }

    async fn decide(&mut self) {
        loop {
            match self.steps.advance() {
                Want::Nothing => break,
                Want::Proof(due) => self.prove(due).await,
                Want::Sighting(due) => match self.source.next(due).await {
                    Some(sighted) => self.steps.push(sighted),
                    None => self.prove(due.unwrap_or(Tick::MAX)).await,
                },
            }
        }
        self.look_for_typos().await;
    }

    /// Silence decides nothing until the watches are proven to have been alive.
    async fn prove(&mut self, until: Tick) {
        let needed = self.steps.vouch_needed(until);
        let mut unproved = needed.clone();
        unproved.retain(|objects| self.vouched.get(objects).is_none_or(|vouched| *vouched < until));
        let mut proof = Ok(());
        if !unproved.is_empty() || needed.is_empty() {
            match self.ask(Request::Vouch { objects: &unproved, until }).await {
                Ok(answer) => self.vouched.extend(unproved.into_iter().map(|objects| (objects, answer.heard))),
                Err(stop) => proof = Err(stop.message),
            }
        }
        self.steps.vouched(until, &needed, proof);
    }

    /// An object that was never seen may be misspelt, and so may its namespace.
    async fn look_for_typos(&mut self) {
        for (index, objects) in self.subjects(Judge::has_failed_unseen) {
            if let Ok(Answer { reply: Reply::Remark(hint), .. }) = self.ask(Request::Hint(&objects)).await {
                self.with_judge(index, |judge, _| judge.add_hint(&hint));
            }
        }
        for (index, objects) in self.subjects(Judge::has_passed_on_absence) {
            // The undo may have taken a namespace away.
            if self.is_recovering
                || !matches!(&objects.scope, Scope::Namespace(name) if !self.own_namespaces.contains(name))
            {
                continue;
            }
            let (verdict, why) = match self.ask(Request::Namespace(&objects)).await.map(|answer| answer.reply) {
                Ok(Reply::Remark(name)) => {
                    (Verdict::Failed, format!("there was nothing to look at: the namespace {name} does not exist"))
                }
                Ok(_) => continue,
                Err(stop) => (Verdict::Blocked, stop.message),
            };
            self.with_judge(index, |judge, _| judge.overrule(verdict, why));
        }
    }

    /// Judges expectations that stand alone, from the present.
    pub async fn judge_now(&mut self, expectations: Vec<Expectation>) -> Result<Vec<Check>, Stop> {
        let prepared = self.prepare_from_now(expectations).await?;
        self.steps.open(prepared);
        self.judge(false).await
    }

    /// The undo is over. Returns how long the recovery may take: `limit`, or what the record says.
    pub async fn begin_recovery(&mut self, limit: Duration) -> Result<Duration, Stop> {
        self.is_recovering = true;
        self.halt = None;
        self.set_patience(None);
        // As it will read back from the record.
        let limit = Duration::from_micros(limit.as_micros() as u64);
        match self.witness(Topic::Recover, Box::pin(std::future::ready(Reply::Allowed(limit)))).await? {
            Reply::Allowed(limit) => Ok(limit),
            other => Err(unexpected(other)),
        }
    }
}
