//! Judges cases against the record of a finished run.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::case::Case;
use super::context::Cx;
use super::health::recover;
use super::stop::Stop;
use super::verdict::{Excuses, after_recovery, announce, conclude_unrun, judge, prepare};
use super::view::View;
use crate::judge::{KnownIssue, Verdict, excuse_case, in_force};
use crate::model::{Facts, Pace};
use crate::redact::{HIDDEN, learn_by_comparison};
use crate::sources::{Record, Replay};
use crate::timeline::{CaseInfo, Entry, Event, Header, Log};

/// One attempt at a case, as it went live.
#[derive(Default)]
struct Recorded {
    record: Record,
    /// `None` if the run was killed first.
    verdict: Option<(Verdict, String)>,
    /// Whether the recovery was seen to its end.
    was_recovery_judged: bool,
}

/// What a replay needs of a run's timeline.
#[derive(Default)]
pub struct RecordedRun {
    /// The run's settings.
    pub header: Header,
    connection: Option<(String, Facts)>,
    attempts: HashMap<String, Vec<Recorded>>,
    /// How the run described each case, with its secrets hidden.
    described: HashMap<String, Box<CaseInfo>>,
}

impl RecordedRun {
    /// Keeps the records of `cases`, and of no others.
    pub fn for_cases(cases: &[Case]) -> Self {
        Self { attempts: cases.iter().map(|case| (case.meta.id.clone(), Vec::new())).collect(), ..Self::default() }
    }

    /// Takes the next entry.
    pub fn take(&mut self, entry: Entry) {
        match entry.event {
            Event::RunStarted(header) => self.header = *header,
            Event::Connected { route, facts } => self.connection = Some((route, facts)),
            Event::Selected(info) => drop(self.described.insert(info.id.clone(), info)),
            Event::CaseStarted { case } => {
                if let Some(attempts) = self.attempts.get_mut(&case) {
                    attempts.push(Recorded::default());
                }
            }
            Event::Observed { case, what } => self.update(&case, |attempt| attempt.record.push(what)),
            Event::Judged { case, verdict, message, .. } => {
                self.update(&case, |attempt| attempt.verdict = Some((verdict, message)))
            }
            Event::CaseEnded { case, recovered: true } | Event::NotRecovered { case, .. } => {
                self.update(&case, |attempt| attempt.was_recovery_judged = true);
            }
            _ => {}
        }
    }

    fn update(&mut self, case: &str, change: impl FnOnce(&mut Recorded)) {
        if let Some(attempt) = self.attempts.get_mut(case).and_then(|attempts| attempts.last_mut()) {
            change(attempt);
        }
    }

    /// Learns the secrets that stand in `cases`. The run knew them from the lab, which a replay does not read.
    pub fn learn_what_it_hid(&self, cases: &[Case]) {
        for case in cases {
            learn_by_comparison(&json!(self.described.get(&case.meta.id)), &json!(CaseInfo::from(&case.meta)));
        }
    }

    /// Judges each recorded attempt at `cases`.
    pub async fn replay(mut self, cases: &[Case], known_issues: &[KnownIssue], log: &Log) {
        let facts = self.connection.as_ref().map(|(_, facts)| facts.clone()).unwrap_or_default();
        if let Some((route, _)) = self.connection {
            log.emit(Event::Connected { route: format!("the record of a run on {route}"), facts: facts.clone() });
        }
        let excuses = in_force(known_issues, self.header.date(), facts.release.as_deref());
        let shortest_deadline = Duration::try_from_secs_f64(self.header.shortest_deadline_seconds).unwrap_or_default();
        let pace = Pace { scale: self.header.time_scale, shortest_deadline };
        for case in cases {
            let id = &case.meta.id;
            let attempts = self.attempts.remove(id).unwrap_or_default();
            if attempts.is_empty() {
                conclude_unrun(log, id, &Stop::blocked(format!("the record lacks the case {id}")));
            }
            for Recorded { record, verdict, was_recovery_judged } in attempts {
                if record.is_empty() {
                    let (verdict, message) = verdict.unwrap_or((Verdict::Blocked, String::new()));
                    let never_began =
                        if verdict == Verdict::Skipped { Stop::skipped(message) } else { Stop::blocked(message) };
                    conclude_unrun(log, id, &never_began);
                    continue;
                }
                log.emit(Event::CaseStarted { case: id.clone() });
                let mut cx = Cx::new(&case.meta, pace, log, View::new(Replay::new(record, facts.clone())), None);
                let live = verdict.map(|(verdict, _)| verdict);
                let recovered = Box::pin(replay_one(&mut cx, case, &excuses, live, was_recovery_judged)).await;
                log.emit(Event::CaseEnded { case: id.clone(), recovered });
            }
        }
    }
}

/// Returns whether the lab was seen to recover. `live` is the verdict that the attempt got.
async fn replay_one(cx: &mut Cx, case: &Case, excuses: &Excuses, live: Option<Verdict>, has_recovery: bool) -> bool {
    let id = &case.meta.id;
    let never = CancellationToken::new();
    if let Err(stop) = prepare(cx, excuses, &never).await {
        announce(&cx.log, id, Some(&stop), excuses);
        return false;
    }
    let mut stop = judge(cx, &never, async |cx: &mut Cx| case.play(cx).await).await;
    let verdict = stop.as_ref().map_or(Verdict::Passed, |stop| stop.verdict);
    let has_changed = live.map(|live| if live == Verdict::Known { Verdict::Failed } else { live }) != Some(verdict);
    if cx.score.has_read_in_part && has_changed && verdict != Verdict::Blocked {
        stop = Some(Stop::blocked(
            "the record leaves out values of the objects that the case reads, and its verdict may rest on them",
        ));
    }
    let hides_what_was_excused = |stop: &Stop| {
        let issues = excuses.iter().map(|(index, issue)| (*index, issue));
        live == Some(Verdict::Known) && stop.message.contains(HIDDEN) && excuse_case(id, &stop.checks, issues).is_none()
    };
    if stop.as_ref().is_some_and(hides_what_was_excused) {
        stop = Some(Stop::blocked("the record leaves out a secret that a known issue may have matched"));
    }
    announce(&cx.log, id, stop.as_ref(), excuses);
    let checks = cx.recovery_checks();
    if !has_recovery {
        if stop.is_none() && !checks.is_empty() {
            announce(&cx.log, id, Some(&Stop::blocked("the record lacks the recovery")), excuses);
        }
        return false;
    }
    let context = cx.begin_step("Give the lab back", None);
    let outcome = recover(&mut cx.view, case.meta.disturbed(), checks, Duration::ZERO, cx.pace).await;
    let Err(changed) = after_recovery(cx, &context, stop, outcome) else { return true };
    if changed.is_some() {
        announce(&cx.log, id, changed.as_ref(), excuses);
    }
    false
}
