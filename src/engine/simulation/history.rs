//! What really happens in a simulated cluster, and to the link to it.

use fastrand::Rng;

/// Milliseconds since the start.
pub type Time = u64;

/// Changes come just after its multiples, and limits lie between, so that a healthy link leaves no doubt.
pub const GRID: Time = 500;
pub const TYPES: [&str; 2] = ["apples", "pears"];
/// The first always exists and has the label. The second comes and goes.
pub const NAMES: [&str; 2] = ["fixed", "restless"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Thing {
    pub exists: bool,
    pub is_labelled: bool,
    pub is_ready: bool,
    /// How often it has been created.
    pub incarnation: u64,
}

/// One write. Its resourceVersion is its place in the history.
#[derive(Clone, Copy, Debug)]
pub struct Write {
    pub at: Time,
    pub kind: usize,
    pub name: usize,
    pub thing: Thing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// Nothing gets through, and nothing is lost. Each watch takes this much longer to recover than the last.
    Stall { backoff: Time },
    /// Connections are closed and refused. The watches replay what they missed.
    Cut,
    /// The same, but the server loses its history.
    Restart,
    /// The open connections die without a sound.
    Silence,
    /// Our own process is stopped.
    Freeze,
    /// The server loses etcd: it answers pings and keeps its watches open, but knows of no write.
    StaleServer,
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub trouble: Trouble,
    pub from: Time,
    pub until: Time,
}

#[derive(Clone, Debug)]
pub struct History {
    /// The first four are there from the start.
    pub writes: Vec<Write>,
    pub fault: Option<Fault>,
}

impl Fault {
    fn random(random: &mut Rng) -> Self {
        let from = random.u64(10..3000);
        let (trouble, length) = match random.u8(..7) {
            0 => (Trouble::Stall { backoff: 0 }, random.u64(20..700)),
            1 => (Trouble::Stall { backoff: random.u64(0..400) }, random.u64(700..3000)),
            2 => (Trouble::Cut, random.u64(20..2000)),
            3 => (Trouble::Restart, random.u64(20..2000)),
            4 => (Trouble::Silence, 60),
            5 => (Trouble::Freeze, random.u64(20..3000)),
            // It shows only at a window's end, so it lasts past all of them, and now and then past a watch's own end.
            _ => (Trouble::StaleServer, if from.is_multiple_of(16) { 27_000 } else { 9000 }),
        };
        Self { trouble, from, until: from + length }
    }
}

impl History {
    pub fn random(random: &mut Rng) -> Self {
        let first = |kind, name| Write {
            at: 0,
            kind,
            name,
            thing: Thing { exists: true, is_labelled: true, is_ready: true, incarnation: 0 },
        };
        let mut history = Self { writes: vec![first(0, 0), first(0, 1), first(1, 0), first(1, 1)], fault: None };
        for write in &mut history.writes {
            write.thing.is_ready = random.u8(..5) > 0;
        }
        for slot in (1..14).filter(|_| random.u8(..3) > 0).collect::<Vec<Time>>() {
            let kind = usize::from(random.u8(..3) == 0);
            let name = usize::from(random.u8(..3) == 0);
            let at = slot * GRID + 3;
            let mut thing = history.thing(kind, name, at);
            match random.u8(..3) {
                _ if !thing.exists => {
                    thing = Thing { exists: true, is_labelled: random.bool(), incarnation: slot, ..thing }
                }
                0 if name == 1 => thing.exists = false,
                1 if name == 1 => thing.is_labelled ^= true,
                _ => thing.is_ready ^= true,
            }
            history.writes.push(Write { at, kind, name, thing });
        }
        history.fault = (random.u8(..4) > 0).then(|| Fault::random(random));
        history
    }

    /// The latest write to an object by `at`, and its index.
    pub fn latest(&self, kind: usize, name: usize, at: Time) -> (usize, &Write) {
        let is_it = |(_, write): &(usize, &Write)| write.kind == kind && write.name == name && write.at <= at;
        self.writes.iter().enumerate().rfind(is_it).unwrap()
    }

    pub fn thing(&self, kind: usize, name: usize, at: Time) -> Thing {
        self.latest(kind, name, at).1.thing
    }
}
