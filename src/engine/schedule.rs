//! Lets independent cases run at once, in the order in which they queued.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::api::{Resource, Target};
use crate::case::CaseMeta;
use crate::model::Need;
use crate::model::Objects;

/// What a case reaches.
pub struct Footprint {
    id: String,
    alone: bool,
    /// What it disturbs or changes.
    affects: Vec<Target>,
    /// That, and what it looks at.
    names: Vec<Target>,
}

impl Footprint {
    /// `resolve` says what objects mean on the cluster.
    pub fn new(meta: &CaseMeta, resolve: impl Fn(&Objects) -> Option<Target>) -> Self {
        // A type that a case has yet to install is known only by its spelling.
        let target = |objects: &Objects| {
            resolve(objects).unwrap_or_else(|| Target::new(Resource::new("", "", &objects.kind, false), objects))
        };
        let operators: Vec<_> = meta.disturbed().iter().map(|operator| Objects::operator(operator)).collect();
        let affects: Vec<_> = meta.changes.iter().chain(&operators).map(target).collect();
        let names = meta.watches.iter().map(target).chain(affects.clone()).collect();
        let alone = meta.needs.contains(&Need::Hosts)
            || meta.needs.contains(&Need::Upgrade)
            || (meta.is_disruptive() && meta.disturbs.is_none());
        Self { id: meta.id.clone(), alone, affects, names }
    }

    /// Whether the two must not run at once.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        let reaches = |one: &Self, two: &Self| {
            one.affects.iter().any(|affected| two.names.iter().any(|named| affected.may_overlap(named)))
        };
        self.alone || other.alone || self.id == other.id || reaches(self, other) || reaches(other, self)
    }
}

#[derive(Default)]
struct Queue {
    waiting: Vec<(Arc<Footprint>, oneshot::Sender<()>)>,
    running: Vec<Arc<Footprint>>,
}

/// The queue of a run's cases.
pub struct Scheduler {
    jobs: usize,
    queue: Mutex<Queue>,
}

/// A place in the queue, and then the right to run. Dropping it gives up either.
pub struct Ticket {
    scheduler: Arc<Scheduler>,
    footprint: Arc<Footprint>,
    admitted: oneshot::Receiver<()>,
}

impl Scheduler {
    /// At most `jobs` run at once.
    pub fn new(jobs: usize) -> Arc<Self> {
        Arc::new(Self { jobs, queue: Mutex::default() })
    }

    /// Adds a case at the end.
    pub fn enqueue(self: &Arc<Self>, footprint: Footprint) -> Ticket {
        let ((admit, admitted), footprint) = (oneshot::channel(), Arc::new(footprint));
        let mut queue = self.queue.lock();
        queue.waiting.push((footprint.clone(), admit));
        let newest = queue.waiting.len() - 1;
        self.admit(&mut queue, newest);
        Ticket { scheduler: self.clone(), footprint, admitted }
    }

    fn admit(&self, queue: &mut Queue, mut index: usize) {
        while let Some((next, _)) = queue
            .waiting
            .get(index)
            .filter(|_| queue.running.len() < self.jobs && !queue.running.iter().any(|running| running.alone))
        {
            if queue.running.iter().any(|running| running.conflicts_with(next)) {
                index += 1;
            } else {
                let (footprint, admit) = queue.waiting.remove(index);
                queue.running.push(footprint);
                admit.send(()).ok();
            }
        }
    }
}

impl Ticket {
    /// Returns when the case may run.
    pub async fn turn(&mut self) {
        (&mut self.admitted).await.ok();
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut queue = self.scheduler.queue.lock();
        match queue.running.iter().position(|running| Arc::ptr_eq(running, &self.footprint)) {
            Some(index) => {
                queue.running.swap_remove(index);
                self.scheduler.admit(&mut queue, 0);
            }
            None => queue.waiting.retain(|(waiting, _)| !Arc::ptr_eq(waiting, &self.footprint)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::library::Meta;

    fn footprint(meta: Meta) -> Footprint {
        let resolve = |objects: &Objects| {
            Some(Target::new(
                Resource::new("v1", "", if objects.kind == "cm" { "configmaps" } else { "co" }, false),
                objects,
            ))
        };
        Footprint::new(&meta.build().unwrap(), resolve)
    }

    #[rstest::rstest]
    #[case::other_operator(Meta::new("b", "b").disturbs("etcd").changes("cm/b"), false)]
    #[case::same_operator(Meta::new("b", "b").disturbs("dns").changes("cm/b"), true)]
    #[case::same_object(Meta::new("b", "b").disturbs("etcd").changes("cm/a"), true)]
    #[case::reads_all_operators(Meta::new("b", "b").watches("co"), true)]
    #[case::reads_the_same(Meta::new("b", "b").watches("cm/shared"), false)]
    #[case::declares_nothing(Meta::new("b", "b").changes("cm/b"), true)]
    #[case::changes_hosts(Meta::new("b", "b").disturbs("etcd").uses("hosts"), true)]
    fn conflicts(#[case] other: Meta, #[case] expected: bool) {
        let one = footprint(Meta::new("a", "a").disturbs("dns").changes("cm/a").watches("cm/shared"));
        let other = footprint(other);
        assert_eq!([one.conflicts_with(&other), other.conflicts_with(&one)], [expected; 2]);
    }

    #[test]
    fn the_queue_keeps_its_order_and_its_limit() {
        let scheduler = Scheduler::new(2);
        let queue = |id, operator| scheduler.enqueue(footprint(Meta::new(id, id).disturbs(operator)));
        let running = || {
            scheduler
                .queue
                .lock()
                .running
                .iter()
                .map(|running| running.id.clone())
                .collect::<std::collections::BTreeSet<_>>()
        };
        let first = queue("a", "dns");
        let _second = queue("b", "dns");
        let _third = queue("c", "etcd");
        let _fourth = queue("d", "ingress");
        assert_eq!(running(), ["a".into(), "c".into()].into());
        drop(first);
        assert_eq!(running(), ["b".into(), "c".into()].into());
    }
}
