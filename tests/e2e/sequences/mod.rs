//! Seeded sequences of actions on ordinary objects, with rivals, a faulty wire and kills. Afterwards the whole
//! cluster is as it was, but for what the rival has changed.

mod census;
mod rival;
mod script;
mod stock;

use std::time::Duration;

use fastrand::Rng;

use crate::support::binary::{Desk, Finished, Started};
use crate::support::cluster::TestCluster;
use crate::support::relay::{Fault, Relay};
use crate::support::until;
use census::Census;
use rival::Rival;

/// Well within the time that a lease of one second gives a write.
const LATE: Duration = Duration::from_millis(300);

struct Rig {
    cluster: TestCluster,
    relay: Relay,
    desk: Desk,
    flag: String,
}

impl Rig {
    fn new() -> Self {
        let cluster = stock::stocked_cluster();
        let relay = Relay::to(&cluster);
        let desk = Desk::new().with("E2E_LEASE_SECONDS", "1");
        let flag = format!("{} --time-scale 0.02", relay.flag(&cluster, &desk));
        Self { cluster, relay, desk, flag }
    }

    /// Runs a command, and meddles just before its writes. It is killed at the write with the number `fatal`.
    fn meddle_with(&self, command: &str, random: &mut Rng, rival: &mut Rival<'_>, fatal: Option<usize>) -> Finished {
        let requests = self.relay.direct();
        let mut started: Started = self.desk.start(&format!("{command} {}", self.flag));
        let mut writes = 0;
        while !started.has_exited() {
            let Ok(request) = requests.recv_timeout(Duration::from_millis(10)) else { continue };
            // How often the lock is renewed depends on the clock, which would make a seed mean something else each time.
            if !request.is_a_write() || request.line.contains("/leases") {
                continue;
            }
            writes += 1;
            let fault = match random.u8(0..100) {
                0..6 => Fault::LostReply,
                6..10 => Fault::Late(LATE),
                10..13 => Fault::Throttled,
                _ => Fault::None,
            };
            if random.u8(0..100) < 12 {
                rival.edit(random);
            }
            if fatal == Some(writes) {
                let killed = started.kill();
                request.release(if random.bool() { Fault::Late(LATE) } else { fault });
                return killed;
            }
            request.release(fault);
        }
        started.finish()
    }

    /// Returns whether the case was blocked.
    fn play(&self, seed: u64) -> bool {
        let mut random = Rng::with_seed(seed);
        let before = Census::at_rest(&self.cluster);
        let script = script::generate(&mut random);
        self.desk.case("sequence", &script.text);
        let mut rival = Rival::new(&self.cluster, &before, script.touched);
        let fatal = (random.u8(0..3) == 0).then(|| random.usize(1..25));
        let mut run = self.meddle_with("run cases", &mut random, &mut rival, fatal);
        let is_blocked = run.code == Some(3);
        let mut output = run.text.clone();
        while run.code.is_none() {
            if random.bool() {
                rival.replace(&mut random);
            }
            let fatal = (random.u8(0..5) == 0).then(|| random.usize(1..8));
            run = self.meddle_with("restore", &mut random, &mut rival, fatal);
            output += &run.text;
        }
        self.relay.await_late_requests();
        let listing = self.desk.run(&format!("restore --list {}", self.cluster.flag())).exits(0).text;
        let story = format!("seed {seed}:\n{}\nthe rival: {:#?}\n{output}\n{listing}", script.text, rival.story);
        assert!(matches!(run.code, Some(0 | 3)) && !listing.contains(" pending "), "{story}");
        let faults = rival.faults_in(&Census::at_rest(&self.cluster));
        assert!(faults.is_empty(), "{}\n{story}", faults.join("\n"));
        if rival.story.is_empty() && fatal.is_none() {
            assert!(output.contains("The lab is given back."), "a false alarm in {story}");
        }
        if is_blocked {
            println!("seed {seed} was blocked: {}", run.case("sequence")["message"]);
        }
        self.tidy_up(&rival);
        is_blocked
    }

    fn tidy_up(&self, rival: &Rival<'_>) {
        for entry in self.cluster.journal() {
            self.cluster.delete(&format!("secret/{} -n operator-e2e", operator_e2e::internal::name(&entry)));
        }
        rival.take_back();
        until("the dependent", || self.cluster.find(stock::DEPENDENT));
    }
}

/// Returns how many of the sequences were blocked.
fn play(seeds: impl Iterator<Item = u64>) -> usize {
    let rig = Rig::new();
    seeds.filter(|seed| rig.play(*seed)).count()
}

#[test]
fn short() {
    let halves = [[0, 1, 2, 3], [4, 5, 6, 28]].map(|seeds| std::thread::spawn(move || play(seeds.into_iter())));
    assert!(halves.into_iter().map(|half| half.join().unwrap()).sum::<usize>() <= 1);
}

#[rstest::rstest]
#[ignore = "run by `just soak`"]
fn long(#[values(0, 1, 2, 3)] quarter: u64) {
    let number = |variable, default| std::env::var(variable).map_or(default, |number| number.parse().unwrap());
    let first = number("SOAK_FIRST_SEED", 0);
    let count = number("SOAK_SEQUENCES", 1000);
    let blocked = play((first..first + count).filter(|seed| seed % 4 == quarter));
    println!("{blocked} of {} sequences were blocked", count / 4);
    assert!(blocked as u64 * 100 <= count / 4 * 3);
}
