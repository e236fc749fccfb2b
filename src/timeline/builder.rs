//! Adds events up to results, the same way for a live run and for a stored timeline.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use super::event::{CaseInfo, Entry, Event, FORMAT, Header, Verb};
use super::lanes::Lanes;
use super::results::{Attempt, CaseResult, LeftChanged, Remaining, Results, Span, StepResult};
use crate::judge::contract::{Finding, Monitor};
use crate::judge::{Check, KnownIssue, Moment, Verdict, excuse_case, excuse_findings};
use crate::model::{Facts, OPERATORS};

const CUT_SHORT: &str = "the run ended before this case was judged";

/// The results so far.
#[derive(Default)]
pub struct ResultsBuilder {
    header: Header,
    route: Option<String>,
    facts: Facts,
    cases: Vec<(CaseInfo, Vec<Attempt>)>,
    index: HashMap<String, usize>,
    monitor: Monitor,
    /// The findings of the live run, until something happens after them.
    concluded: Option<Vec<Finding>>,
    lanes: Lanes,
    /// By the name of the journal entry, or of the case for a failed recovery.
    remaining: Vec<(String, Remaining)>,
    /// Each way in which an object is not as it was, by its name.
    left_changed: BTreeMap<String, Vec<String>>,
    used_issues: BTreeSet<usize>,
    notes: Vec<String>,
    blind_spans: Vec<Span>,
    now: f64,
    finished: bool,
    touched: bool,
}

impl ResultsBuilder {
    /// Takes in the next line of the timeline.
    pub fn take(&mut self, entry: &Entry) {
        let at = entry.at;
        let tick = Duration::try_from_secs_f64(at).unwrap_or_default();
        self.now = self.now.max(at);
        if !matches!(entry.event, Event::Unknown) {
            self.concluded = None;
        }
        match &entry.event {
            Event::RunStarted(header) => self.header = (**header).clone(),
            Event::Selected(info) if !self.index.contains_key(&info.id) => {
                self.index.insert(info.id.clone(), self.cases.len());
                self.cases.push(((**info).clone(), Vec::new()));
            }
            Event::Selected(_) => {}
            Event::Connected { route, facts } => {
                (self.route, self.facts) = (Some(route.clone()), facts.clone());
                self.monitor.set_facts(facts.clone());
            }
            Event::Note { case, text } => match case.as_ref().and_then(|case| self.attempt(case, at)) {
                Some(attempt) => attempt.notes.push(text.clone()),
                None => self.notes.push(text.clone()),
            },
            Event::CaseStarted { case } => {
                if let Some((info, attempts)) = self.index.get(case).and_then(|index| self.cases.get_mut(*index)) {
                    attempts.push(Attempt {
                        verdict: Verdict::Blocked,
                        message: CUT_SHORT.into(),
                        from: at,
                        to: at,
                        steps: Vec::new(),
                        notes: Vec::new(),
                    });
                    self.monitor.case_started(case, &info.disturbs);
                }
            }
            Event::StepStarted { case, title, command } => {
                self.touched |= command.is_some() && self.header.replay_of.is_none();
                let step =
                    StepResult { title: title.clone(), command: command.clone(), from: at, to: at, checks: Vec::new() };
                if let Some(attempt) = self.attempt(case, at) {
                    attempt.steps.push(step.clone());
                }
            }
            Event::StepEnded { case, checks } => {
                if let Some(step) = self.attempt(case, at).and_then(|attempt| attempt.steps.last_mut()) {
                    (step.to, step.checks) = (at, checks.clone());
                }
            }
            Event::Judged { case, verdict, message, checks, excused_by } => {
                self.used_issues.extend(excused_by);
                let excused = self.excused_in_format_1(case, *verdict, message, checks);
                if let Some(attempt) = self.attempt(case, at) {
                    (attempt.verdict, attempt.message) = excused.unwrap_or((*verdict, message.clone()));
                }
            }
            Event::CaseEnded { case, recovered } => {
                self.attempt(case, at);
                self.monitor.case_ended(case, *recovered);
            }
            Event::Change { resource, name, verb, status, earliest, .. } => {
                let status = (*verb != Verb::Deleted).then_some(status);
                if resource == OPERATORS {
                    let earliest = earliest.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                    let when = Moment { earliest: earliest.unwrap_or(tick), ..Moment::exactly(tick) };
                    self.monitor.observe(when, name, status, *verb == Verb::Listed);
                    self.lanes.observe(at, name, status);
                }
            }
            Event::Blind { resource, from, why } => {
                if resource == OPERATORS {
                    self.monitor.blind(why);
                }
                self.blind_spans.push(Span { from: *from, to: at, why: format!("{resource}: {why}") });
            }
            Event::UndoStored { case, name, what, command } => {
                self.touched = true;
                self.remaining.retain(|(listed, _)| listed != name);
                let remaining =
                    Remaining { case: case.clone(), what: what.clone(), why: None, command: Some(command.clone()) };
                self.remaining.push((name.clone(), remaining));
            }
            Event::UndoFailed { name, why } => {
                self.remaining
                    .iter_mut()
                    .filter(|(listed, _)| listed == name)
                    .for_each(|(_, remaining)| remaining.why = Some(why.clone()));
            }
            Event::UndoDone { name } => self.remaining.retain(|(listed, _)| listed != name),
            Event::LeftChanged { object, how } => {
                let ways = self.left_changed.entry(object.clone()).or_default();
                if !ways.contains(how) {
                    ways.push(how.clone());
                }
            }
            Event::NotRecovered { case, why } => {
                let remaining = Remaining {
                    case: case.clone(),
                    what: "the lab did not recover".into(),
                    why: Some(why.clone()),
                    command: None,
                };
                self.remaining.push((case.clone(), remaining));
            }
            Event::UpgradeStarted { .. } => self.monitor.upgrade_started(tick),
            Event::UpgradeRefused => self.monitor.upgrade_refused(),
            Event::UpgradeEnded { version, completed } => self.monitor.upgrade_ended(tick, version, *completed),
            Event::RunEnded => self.finished = true,
            Event::Concluded { findings } => self.concluded = Some(findings.clone()),
            Event::Observed { .. } | Event::Unknown => {}
        }
    }

    /// The latest attempt of `case`, extended up to `at`.
    fn attempt(&mut self, case: &str, at: f64) -> Option<&mut Attempt> {
        let attempt = self.cases.get_mut(*self.index.get(case)?)?.1.last_mut()?;
        attempt.to = at;
        Some(attempt)
    }

    fn issues_in_force(&self) -> impl Iterator<Item = (usize, &KnownIssue)> + Clone {
        let all = self.header.known_issues.iter().enumerate();
        all.filter(|(_, issue)| issue.is_in_force(self.header.date(), self.facts.release.as_deref()))
    }

    /// Format 1 has a failure as it was before its known issues, and left those to its reader.
    fn excused_in_format_1(
        &mut self,
        case: &str,
        verdict: Verdict,
        message: &str,
        checks: &[Check],
    ) -> Option<(Verdict, String)> {
        if self.header.format != 1 || verdict != Verdict::Failed {
            return None;
        }
        let (bugs, used) = excuse_case(case, checks, self.issues_in_force())?;
        self.used_issues.extend(used);
        Some((Verdict::Known, format!("{bugs}: {message}")))
    }

    /// What the run was asked to do.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Each operator condition over time.
    pub fn lanes(&self) -> &Lanes {
        &self.lanes
    }

    /// The attempt at `case` that began last.
    pub fn latest_attempt(&self, case: &str) -> Option<&Attempt> {
        self.cases.get(*self.index.get(case)?)?.1.last()
    }

    /// The title of a selected case.
    pub fn title_of(&self, case: &str) -> &str {
        self.index.get(case).and_then(|index| self.cases.get(*index)).map_or("", |(info, _)| &info.title)
    }

    /// What the contract has found so far.
    pub fn findings(&self) -> Vec<Finding> {
        if let Some(findings) = &self.concluded {
            return findings.clone();
        }
        let mut findings = self.monitor.findings(Duration::try_from_secs_f64(self.now).unwrap_or_default());
        findings.iter_mut().filter(|_| self.header.strict).for_each(Finding::make_strict);
        excuse_findings(&mut findings, self.issues_in_force());
        findings
    }

    /// All of it, added up.
    pub fn results(&self) -> Results {
        let findings = self.findings();
        let mut used = self.used_issues.clone();
        used.extend(excuse_findings(&mut findings.clone(), self.issues_in_force()));
        let cases: Vec<_> = self.cases.iter().map(|(info, attempts)| case_result(info, attempts)).collect();
        let left_changed = self.left_changed.iter();
        Results {
            format: FORMAT,
            replay_of: self.header.replay_of.clone(),
            lab_clean: self.remaining.is_empty(),
            touched: self.touched,
            finished: self.finished,
            stand_ins: self.header.stand_ins || self.facts.stand_ins,
            real_operators: self.facts.real_operators.clone(),
            lab: self.header.lab.clone(),
            route: self.route.clone(),
            release: self.facts.release.clone(),
            platform: self.facts.platform.clone(),
            started: self.header.started,
            seconds: self.now,
            time_scale: self.header.time_scale,
            notes: self.notes.clone(),
            stale_known_issues: self.stale_issues(&cases, &used),
            cases,
            findings,
            remaining: self.remaining.iter().map(|(_, remaining)| remaining.clone()).collect(),
            left_changed: left_changed
                .map(|(object, ways)| LeftChanged { object: object.clone(), how: ways.join("; ") })
                .collect(),
            restore_command: format!("operator-e2e restore {}", self.header.target_arguments),
            blind_spans: self.blind_spans.clone(),
            upgrade: self.monitor.upgrade_summary().cloned(),
            polarion: self.header.polarion.clone(),
        }
    }

    fn stale_issues(&self, cases: &[CaseResult], used: &BTreeSet<usize>) -> Vec<String> {
        let was_judged = |issue: &KnownIssue| match issue.case {
            Some(_) => cases.iter().any(|case| {
                issue.is_for_case(&case.info.id) && matches!(case.verdict, Verdict::Passed | Verdict::Failed)
            }),
            None => self.route.is_some() && self.header.replay_of.is_none(),
        };
        let remark = |(index, issue): (usize, &KnownIssue)| {
            issue.staleness(
                self.header.date(),
                self.facts.release.as_deref(),
                !used.contains(&index) && was_judged(issue),
            )
        };
        self.header.known_issues.iter().enumerate().filter_map(remark).collect()
    }
}

fn case_result(info: &CaseInfo, attempts: &[Attempt]) -> CaseResult {
    let count = |verdict| attempts.iter().filter(|attempt| attempt.verdict == verdict).count();
    let judged = attempts.len() - count(Verdict::Skipped);
    let mut result = CaseResult {
        info: info.clone(),
        verdict: attempts.iter().map(|attempt| attempt.verdict).max().unwrap_or(Verdict::Blocked),
        message: CUT_SHORT.into(),
        seconds: (attempts.iter().map(|attempt| attempt.to - attempt.from).sum::<f64>().abs() * 1000.0).round()
            / 1000.0,
        pass_rate: (judged > 0).then(|| count(Verdict::Passed) as f64 / judged as f64),
        attempts: attempts.to_vec(),
        baseline: None,
        slower_steps: Vec::new(),
    };
    if let Some(decisive) = result.decisive() {
        result.message = match judged {
            0 | 1 => decisive.message.clone(),
            _ => format!("{} attempts {}. {}", result.rate_of(result.verdict), result.verdict, decisive.message)
                .trim_end()
                .to_owned(),
        };
    }
    result
}
