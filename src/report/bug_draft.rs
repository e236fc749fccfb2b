//! A failure in the form that QA engineers file.

use std::fmt::Write;

use super::notice_of;
use crate::judge::Verdict;
use crate::timeline::{CaseResult, Results};

/// The draft for one failed case.
pub fn render(results: &Results, case: &CaseResult) -> String {
    let attempt = case.decisive();
    let steps = attempt.map(|attempt| attempt.steps.as_slice()).unwrap_or_default();
    let has_failed =
        |step: &&crate::timeline::StepResult| step.checks.iter().any(|check| check.verdict == Verdict::Failed);
    let failed: Vec<_> =
        steps.iter().flat_map(|step| &step.checks).filter(|check| check.verdict == Verdict::Failed).collect();
    let mut reproduce = String::new();
    let taken = steps.iter().rposition(|step| has_failed(&step)).map_or(steps, |last| &steps[..=last]);
    for (index, step) in taken.iter().enumerate() {
        writeln!(reproduce, "{}. {}", index + 1, step.title).ok();
        let looks = step
            .checks
            .iter()
            .filter(|check| !check.object.is_empty())
            .map(|check| format!("oc get {} -o yaml --watch", check.object));
        let mut commands: Vec<_> = step.command.iter().flat_map(|command| command.lines()).map(str::to_owned).collect();
        commands.extend(looks.collect::<std::collections::BTreeSet<_>>());
        reproduce.extend(
            commands
                .iter()
                .map(|command| format!("   {}{command}\n", if command.starts_with('#') { "" } else { "$ " })),
        );
    }
    let actual = failed.iter().map(|check| {
        [&check.actual]
            .into_iter()
            .chain(&check.seen)
            .chain(&check.transitions)
            .cloned()
            .collect::<Vec<_>>()
            .join("\n  ")
    });
    let actual = if failed.is_empty() { case.message.clone() } else { actual.collect::<Vec<_>>().join("\n") };
    let expected = if failed.is_empty() {
        case.info.title.clone()
    } else {
        failed.iter().map(|check| check.expected.as_str()).collect::<Vec<_>>().join("\n")
    };
    let description = [format!("This does not hold: {}.", case.info.title), case.info.description.trim().to_owned()];
    let notice = notice_of(results);
    let polarion = case.info.polarion.iter().map(|id| format!("Polarion: {id}"));
    let origin = format!("Case {} ({}), on {} at {:.0}", case.info.id, case.info.place, results.lab, results.started);
    let additional = [origin]
        .into_iter()
        .chain(polarion)
        .chain(case.info.bugs.iter().map(|bug| format!("Earlier report: {bug}")))
        .chain(attempt.into_iter().flat_map(|attempt| attempt.notes.clone()));
    let sections = [
        ("Description of problem", notice.into_iter().chain(description).collect::<Vec<_>>().join("\n")),
        (
            "Version-Release number of selected component",
            format!(
                "{} on platform {}",
                results.release.as_deref().unwrap_or("unknown"),
                results.platform.as_deref().unwrap_or("unknown")
            ),
        ),
        ("How reproducible", format!("{} attempts", case.rate_of(Verdict::Failed))),
        ("Steps to Reproduce", reproduce),
        ("Actual results", actual),
        ("Expected results", expected),
        ("Additional info", additional.collect::<Vec<_>>().join("\n")),
    ];
    crate::text::printable(&sections.map(|(title, text)| format!("{title}:\n{}\n", text.trim_end())).join("\n"))
        .into_owned()
}
