//! A case's place in the record, and the loop that feeds the record to a window.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;

use crate::api::Target;
use crate::cluster::Cluster;
use crate::judge::{Check, Judge, SourceId, Tick, Window};
use crate::model::{Expectation, Mode, Objects};
use crate::text::suggestion;
use crate::watch::{Feed, Sighting, Watch};

pub struct View {
    cluster: Arc<Cluster>,
    feed: Feed,
    /// The time of the point up to which the feed has been applied.
    cursor: Tick,
    /// It sees each change as the cursor passes it.
    throughout: Window,
    /// Judged, but perhaps past the point where the step was decided. The flag says that it was not decided before.
    held: VecDeque<(SourceId, Sighting, bool)>,
    watched: HashMap<Objects, (Target, Arc<Watch>)>,
    /// For a case with known issues: how long to follow a spell that has failed.
    pub known_issue_patience: Option<Duration>,
}

fn show(window: &mut Window, source: SourceId, sighting: &Sighting) {
    match sighting {
        Sighting::Change(change) => window.observe(source, change),
        Sighting::Blind { from, to, why } => window.blind(source, *from, *to, why),
    }
}

impl View {
    pub fn new(cluster: &Arc<Cluster>) -> Self {
        let (feed, cursor) = (cluster.recorder.feed(), cluster.log.now());
        Self {
            cluster: cluster.clone(),
            feed,
            cursor,
            throughout: Window::default(),
            held: VecDeque::new(),
            watched: HashMap::new(),
            known_issue_patience: None,
        }
    }

    /// Records `objects` from now on, if it does not yet.
    pub async fn watch(&mut self, objects: &Objects) -> Result<(Target, Arc<Watch>)> {
        if let Some(known) = self.watched.get(objects) {
            return Ok(known.clone());
        }
        let target = self.cluster.target(objects).await?;
        let is_new = self.feed.watch(&target).is_none();
        let watch = self.feed.include(&target).await?;
        if is_new {
            // No window can begin before all of its watches have.
            self.skip_to_now();
        }
        self.watched.insert(objects.clone(), (target.clone(), watch.clone()));
        Ok((target, watch))
    }

    fn apply(&mut self, source: SourceId, sighting: &Sighting) {
        show(&mut self.throughout, source, sighting);
        self.feed.apply(source, sighting);
    }

    fn skip_to_now(&mut self) {
        while let Some((source, sighting)) =
            self.held.pop_front().map(|(source, sighting, _)| (source, sighting)).or_else(|| self.feed.next_arrived())
        {
            self.apply(source, &sighting);
        }
        self.cursor = self.cluster.log.now();
    }

    /// Moves the cursor to the present state of `objects`, so that nothing older can pass for an action's effect.
    pub async fn catch_up<'a>(
        &mut self,
        objects: impl IntoIterator<Item = &'a Objects>,
        last_write: Option<u64>,
    ) -> Result<()> {
        let mut behind = self.by_watch(objects).await?;
        behind.retain(|(watch, _)| !last_write.is_some_and(|version| watch.is_fresh(version)));
        try_join_all(behind.iter().map(|(watch, targets)| watch.catch_up(&self.cluster.api, targets))).await?;
        self.skip_to_now();
        Ok(())
    }

    async fn by_watch<'a>(
        &mut self,
        objects: impl IntoIterator<Item = &'a Objects>,
    ) -> Result<Vec<(Arc<Watch>, Vec<Target>)>> {
        let mut groups = BTreeMap::new();
        for objects in objects {
            let (target, watch) = self.watch(objects).await?;
            let (_, targets) = groups.entry(watch.id).or_insert((watch, Vec::<Target>::new()));
            // Only whether there is more than one matters, so a repeat is looked for just there.
            if targets.first().is_none_or(|first| first.objects != *objects) {
                targets.push(target);
            }
        }
        Ok(groups.into_values().collect())
    }

    pub fn names_every_operator(&self, objects: &Objects) -> bool {
        objects.name.is_none() && self.cluster.are_operators(objects)
    }

    pub fn is_watching(&self, objects: &Objects) -> bool {
        self.cluster
            .known_target(objects)
            .is_ok_and(|target| target.is_some_and(|target| self.feed.watch(&target).is_some()))
    }

    /// Opens a window at the cursor.
    pub async fn open(&mut self, expectations: Vec<Expectation>) -> Result<Window> {
        let mut sources = Vec::new();
        for expectation in &expectations {
            let mut of_one = Vec::new();
            for objects in expectation.watched() {
                of_one.push(self.watch(objects).await?.1.id);
            }
            sources.push(of_one);
        }
        let mut window = Window::new(self.known_issue_patience.is_some());
        for (expectation, sources) in expectations.into_iter().zip(sources) {
            let worlds: Vec<_> = sources.iter().filter_map(|source| self.feed.world(*source)).collect();
            let snapshots: Vec<_> =
                worlds.iter().zip(expectation.watched()).map(|(world, objects)| world.snapshot(objects)).collect();
            let missing = expectation
                .objects
                .name
                .as_deref()
                .filter(|_| snapshots.first().is_some_and(|snapshot| snapshot.present.is_empty()));
            let hint =
                missing.zip(worlds.first()).map(|(name, world)| suggestion(name, world.names())).unwrap_or_default();
            let mut judge = Judge::new(expectation, &snapshots, self.cursor, self.known_issue_patience);
            judge.hint_if_unseen(hint);
            window.add(judge, sources);
        }
        Ok(window)
    }

    pub async fn open_throughout(&mut self, expectations: Vec<Expectation>) -> Result<()> {
        self.throughout = self.open(expectations).await?;
        self.throughout.begin(self.cursor);
        Ok(())
    }

    pub fn has_throughout_failed(&self) -> bool {
        self.throughout.has_failed()
    }

    /// Ends the `throughout` window. Unless the case `completed`, only a violation that was seen counts.
    pub async fn close_throughout(&mut self, completed: bool) -> Vec<Check> {
        self.skip_to_now();
        let mut window = std::mem::take(&mut self.throughout);
        window.end_at(self.cursor);
        if completed {
            self.decide(&mut window).await;
        } else if window.judges().any(|judge| !judge.is_passing() && judge.due().is_some_and(|due| due <= self.cursor))
        {
            self.confirm(&mut window).await;
        }
        window.into_checks(self.cursor)
    }

    /// Feeds `window` for as long as `action` runs.
    pub async fn during<T>(&mut self, window: &mut Window, action: impl Future<Output = T>) -> T {
        let mut action = pin!(action);
        loop {
            tokio::select! {
                biased;
                outcome = &mut action => return outcome,
                (source, sighting) = self.feed.next() => self.take(window, source, sighting),
            }
        }
    }

    /// Judges `window` to its end. Times count from `origin`, or else from the cursor.
    pub async fn judge(&mut self, mut window: Window, origin: Option<Tick>) -> Vec<Check> {
        window.begin(origin.unwrap_or(self.cursor));
        let mut unreadable = None;
        for judge in window.judges().filter(|judge| matches!(judge.expectation().mode, Mode::Is(_))) {
            match self.cluster.read(&judge.expectation().objects).await {
                Ok(objects) => {
                    judge.read(&objects.into_iter().map(Arc::new).collect::<Vec<_>>(), self.cluster.log.now())
                }
                Err(error) => unreadable = Some(error),
            }
        }
        if let Some(error) = unreadable {
            window.block(self.cluster.log.now(), &format!("{error:#}"));
        }
        self.decide(&mut window).await;
        window.into_checks(self.cluster.log.now())
    }

    async fn decide(&mut self, window: &mut Window) {
        let log = self.cluster.log.clone();
        while !window.is_decided() && !self.throughout.has_failed() {
            let due = window.due();
            let alarm = tokio::time::sleep_until(log.instant(due.unwrap_or_default()).into());
            tokio::select! {
                (source, sighting) = self.feed.next() => self.take(window, source, sighting),
                () = alarm, if due.is_some() => self.confirm(window).await,
            }
        }
        self.pass_decided(window);
        self.cursor = window.decided_at().unwrap_or(self.cursor).max(self.cursor);
        self.feed.put_back(self.held.drain(..).map(|(source, sighting, _)| (source, sighting)).collect());
    }

    /// Silence decides nothing until the watches are proven to have been alive.
    async fn confirm(&mut self, window: &mut Window) {
        let (now, cluster) = (self.cluster.log.now(), self.cluster.clone());
        let wanted = window.to_confirm(now);
        let proof = async {
            let groups = self.by_watch(&wanted).await?;
            try_join_all(groups.iter().map(|(watch, targets)| watch.confirm(&cluster.api, targets))).await
        }
        .await;
        while let Some((source, sighting)) = self.feed.next_arrived() {
            self.take(window, source, sighting);
        }
        match proof {
            Ok(_) => window.confirm(now, &wanted),
            Err(error) => {
                window.block(now, &format!("the watch was not known to be alive at the window's end: {error:#}"))
            }
        }
    }

    fn take(&mut self, window: &mut Window, source: SourceId, sighting: Sighting) {
        let was_open = window.decided_at().is_none();
        show(window, source, &sighting);
        self.held.push_back((source, sighting, was_open));
        self.pass_decided(window);
    }

    /// Moves the cursor over what certainly lies before the point where the step is decided.
    fn pass_decided(&mut self, window: &Window) {
        let (decided, due) = (window.decided_at(), window.undecided_until());
        let is_before = |(_, sighting, was_open): &mut (SourceId, Sighting, bool)| match decided {
            Some(decided) => sighting.arrived() < decided || (sighting.arrived() == decided && *was_open),
            None => due.is_none_or(|due| sighting.arrived() < due),
        };
        while let Some((source, sighting, _)) = self.held.pop_front_if(is_before) {
            self.apply(source, &sighting);
        }
    }

    /// Judges expectations that stand alone, from the present.
    pub async fn judge_now(&mut self, expectations: Vec<Expectation>) -> Result<Vec<Check>> {
        self.catch_up(expectations.iter().flat_map(Expectation::watched), None).await?;
        let window = self.open(expectations).await?;
        Ok(self.judge(window, None).await)
    }
}
