//! Live progress on a terminal, plain lines in a log, and the closing summary.

use std::collections::{HashMap, HashSet};
use std::io::{IsTerminal, Write};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::{notice_of, seconds, stand_in_notice};
use crate::judge::Verdict;
use crate::judge::contract::{Finding, Severity};
use crate::redact::presentable;
use crate::text::printable;
use crate::timeline::{Attempt, Entry, Event, Results, ResultsBuilder};

/// Prints a line. A closed pipe or terminal must not stop the undo, so errors are ignored.
pub fn say(text: &str) {
    writeln!(std::io::stdout().lock(), "{}", printable(text)).ok();
}

/// What is shown while a run goes on.
pub struct Console {
    /// `None` in a log.
    live: Option<MultiProgress>,
    bars: HashMap<String, ProgressBar>,
    /// What each journal entry is for.
    undo: HashMap<String, String>,
    /// The entries that were said to be outstanding.
    delayed: HashSet<String>,
    last_message: String,
    /// The message that has been printed for each case that is still being undone.
    announced: HashMap<String, String>,
}

impl Default for Console {
    fn default() -> Self {
        let live =
            std::io::stdout().is_terminal().then(|| MultiProgress::with_draw_target(ProgressDrawTarget::stdout()));
        Self {
            live,
            bars: HashMap::new(),
            undo: HashMap::new(),
            delayed: HashSet::new(),
            last_message: String::new(),
            announced: HashMap::new(),
        }
    }
}

impl Console {
    /// Shows `entry`, which `so_far` has taken in already.
    pub fn show(&mut self, entry: &Entry, so_far: &ResultsBuilder) {
        match &entry.event {
            Event::Connected { route, facts } => {
                let release = facts
                    .release
                    .as_ref()
                    .map_or("no OpenShift release".into(), |release| format!("release {release}"));
                self.print(&format!("route: {route} ({release})"));
                if so_far.header().stand_ins || facts.stand_ins {
                    self.print(&stand_in_notice(&facts.real_operators));
                }
                if so_far.header().time_scale != 1.0 {
                    self.print(&format!("time scale: {}; durations are shown as scaled", so_far.header().time_scale));
                }
            }
            Event::Note { case: None, text } => self.print(&format!("note: {text}")),
            Event::Note { case: Some(case), text } => self.progress(case, text),
            Event::StepStarted { case, title, .. } => self.progress(case, title),
            Event::Judged { case, .. } => {
                let Some(attempt) = so_far.latest_attempt(case).filter(|attempt| attempt.verdict != Verdict::Passed)
                else {
                    return;
                };
                let earlier = self.announced.insert(case.clone(), attempt.message.clone());
                if let Some(more) = earlier.and_then(|earlier| attempt.message.strip_prefix(&earlier)) {
                    let more = more.trim().replace('\n', "\n    ");
                    return self.print(&format!("note: after {case}, the lab did not recover either:\n    {more}"));
                }
                // An unreachable lab blocks every case for the one reason.
                if attempt.verdict == Verdict::Blocked && attempt.message == self.last_message {
                    self.print(&format!("BLOCKED: {case}: for the same reason"))
                } else {
                    self.print(&verdict_lines(case, so_far.title_of(case), attempt))
                }
                self.last_message.clone_from(&attempt.message);
            }
            Event::CaseEnded { case, .. } => {
                self.announced.remove(case);
                if let Some(bar) = self.bars.remove(case) {
                    bar.finish_and_clear();
                }
                // A pass stands only once the lab has recovered.
                if let Some(attempt) = so_far.latest_attempt(case).filter(|attempt| attempt.verdict == Verdict::Passed)
                {
                    self.print(&verdict_lines(case, so_far.title_of(case), attempt));
                }
            }
            Event::Blind { resource, from, why } => {
                self.print(&format!("note: blind on {resource} for {}: {why}", seconds(entry.at - from)))
            }
            Event::UndoStored { name, what, .. } => drop(self.undo.insert(name.clone(), what.clone())),
            Event::UndoFailed { name, why } => {
                self.delayed.insert(name.clone());
                self.print(&format!("note: still to {}: {why}", self.undo.get(name).unwrap_or(name)))
            }
            Event::UndoDone { name } if self.delayed.remove(name) => {
                self.print(&format!("note: now done: {}", self.undo.get(name).unwrap_or(name)))
            }
            Event::RunEnded => self.bars.drain().for_each(|(_, bar)| bar.finish_and_clear()),
            _ => {}
        }
    }

    fn progress(&mut self, case: &str, text: &str) {
        let text = presentable(text);
        let text = text.lines().next().unwrap_or_default();
        let Some(live) = &self.live else { return say(&format!("      {case}: {text}")) };
        let bar = self.bars.entry(case.to_owned()).or_insert_with(|| {
            let style = ProgressStyle::with_template("{spinner} {elapsed:>4} {prefix}: {wide_msg}")
                .unwrap_or_else(|_| ProgressStyle::default_spinner());
            let bar = live.add(ProgressBar::new_spinner().with_style(style).with_prefix(case.to_owned()));
            bar.enable_steady_tick(Duration::from_millis(200));
            bar
        });
        bar.set_message(text.to_owned());
    }

    fn print(&self, text: &str) {
        let text = &presentable(text);
        match &self.live {
            Some(live) => live.suspend(|| say(text)),
            None => say(text),
        }
    }
}

/// Prow's log viewer highlights `FAIL: ` and `ERROR:`.
pub fn verdict_lines(case: &str, title: &str, attempt: &Attempt) -> String {
    let took = seconds(attempt.to - attempt.from);
    let details = format!("\n{}", attempt.message).replace('\n', "\n    ");
    match attempt.verdict {
        Verdict::Passed => format!("PASS: {case} ({took})"),
        Verdict::Skipped => format!("SKIP: {case}: {}", attempt.message),
        Verdict::Known => format!("KNOWN: {case} ({took}): {title}{details}"),
        Verdict::Failed => format!("FAIL: {case} ({took}): {title}{details}"),
        Verdict::Blocked => format!("BLOCKED: {case} ({took}){details}"),
    }
}

/// A finding on one line.
pub fn finding_line(finding: &Finding) -> String {
    let label = finding.known.as_ref().map_or(finding.severity.to_string(), |bug| format!("known issue {bug}"));
    format!("{label}: {}: {}: {}", finding.operator, finding.rule, finding.message)
}

/// Whether the lab is as it was, and what is not.
pub fn lab_state(results: &Results) -> String {
    let differences = results.left_changed.iter().map(|left| format!("  {}: {}", left.object, left.how));
    let heading = (!results.left_changed.is_empty()).then(|| "These are not as they were:".to_owned());
    [state_of_the_undo(results)].into_iter().chain(heading).chain(differences).collect::<Vec<_>>().join("\n")
}

fn state_of_the_undo(results: &Results) -> String {
    if let Some(source) = &results.replay_of {
        return format!("This was a replay of {source}, and used no lab.");
    }
    if results.lab_clean {
        let state = if results.left_changed.is_empty() { "The lab is given back" } else { "Nothing is left to undo" };
        return match (&results.route, results.finished, &results.upgrade) {
            (None, ..) => "The lab was not reached, and nothing was changed.".into(),
            (_, false, _) => "The run did not finish. No change was pending where its record ends.".into(),
            (.., Some(upgrade)) if upgrade.completed => format!("{state}, upgraded to {}.", upgrade.version),
            (.., Some(upgrade)) => format!("{state}, but its upgrade is unfinished, to {}.", upgrade.version),
            _ if results.touched => format!("{state}."),
            _ => "This run changed nothing on the lab.".into(),
        };
    }
    let mut lines = vec!["The lab is NOT restored. What remains:".to_owned()];
    for remaining in results.remaining.iter().rev() {
        lines.push(format!(
            "  {}: {}{}",
            remaining.case,
            remaining.what,
            remaining.why.as_ref().map(|why| format!(" ({why})")).unwrap_or_default()
        ));
        lines.extend(remaining.command.iter().map(|command| format!("    by hand: {command}")));
    }
    if results.remaining.iter().any(|remaining| remaining.command.is_some()) {
        lines.push(format!("To undo it, run: {}", results.restore_command));
    }
    lines.join("\n")
}

/// What is printed when a run has ended.
pub fn summary(results: &Results) -> String {
    let mut lines = vec![format!("{}{}", if results.lab_clean { "" } else { "ERROR: " }, lab_state(results))];
    for case in &results.cases {
        let is_notable = case.verdict > Verdict::Passed && results.count(Verdict::Blocked) < results.cases.len();
        let rate = (case.attempts.len() > 1).then(|| format!("{} attempts passed", case.rate_of(Verdict::Passed)));
        let remarks: Vec<_> = case
            .baseline
            .and_then(|trend| trend.label())
            .map(str::to_owned)
            .into_iter()
            .chain(rate)
            .chain(case.slower_steps.clone())
            .collect();
        if is_notable || !remarks.is_empty() {
            lines.push(format!(
                "{:<8}{}{}",
                case.verdict,
                case.info.id,
                remarks.iter().map(|remark| format!("; {remark}")).collect::<String>()
            ));
        }
    }
    lines.extend(results.findings.iter().filter(|finding| finding.severity > Severity::Note).map(finding_line));
    lines.extend(results.stale_known_issues.iter().map(|remark| format!("note: {remark}")));
    if let Some(upgrade) = &results.upgrade {
        let reached = upgrade.operators.iter().map(|operator| {
            format!("{} {}", operator.operator, operator.reached_after_seconds.map_or("never".into(), seconds))
        });
        lines.push(format!(
            "upgrade took {}; at the new version after: {}",
            seconds(upgrade.seconds),
            reached.collect::<Vec<_>>().join(", ")
        ));
    }
    lines.extend(notice_of(results));
    lines.push(format!("{} in {}", results.tally(), seconds(results.seconds)));
    lines.join("\n")
}
