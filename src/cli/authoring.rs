//! The commands that need no cluster: `list`, `check`, `plan`, `new`, `schema` and `completions`.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::CommandFactory;

use super::arguments::{Cli, SchemaKind};
use crate::engine::{Case, longest_run};
use crate::harness::{RunArgs, SelectArgs, Suite, TargetArgs};
use crate::model::Pace;
use crate::model::{Grant, Need};
use crate::redact::presentable;
use crate::report::console::say;
use crate::text::{file_name, span};
use crate::timeline::{CaseInfo, Exit};

/// Prints a line for each case.
pub fn list(suite: &Suite, select: &SelectArgs) -> Result<Exit> {
    let cases = select.select(suite, true)?;
    let width = cases.iter().map(|case| case.meta.id.len()).max().unwrap_or(0);
    let line = |Case { meta, .. }: &Case| {
        let labels: Vec<_> = meta
            .polarion
            .iter()
            .chain(&meta.tags)
            .map(String::as_str)
            .chain(meta.opt_in.as_ref().map(|_| "opt-in"))
            .collect();
        presentable(&format!("{:<width$}  {}  [{}]", meta.id, meta.title.replace('\n', " "), labels.join(", ")))
    };
    say(&cases.iter().map(line).collect::<Vec<_>>().join("\n"));
    Ok(Exit::Success)
}

/// Says whether the cases are valid.
pub fn check(suite: &Suite, select: &SelectArgs) -> Result<Exit> {
    say(&match select.select(suite, true)?.len() {
        1 => "1 case is valid".into(),
        count => format!("{count} cases are valid"),
    });
    Ok(Exit::Success)
}

/// Prints what each case would do.
pub fn plan(suite: &Suite, select: &SelectArgs, target: &TargetArgs, run: &RunArgs) -> Result<Exit> {
    let cases = select.select(suite, false)?;
    let settings = if target.is_given() { Some(run.resolve(&target.plan()?)?.0) } else { None };
    let pace = settings.map_or(Pace::exactly(target.time_scale().unwrap_or(1.0)), |settings| settings.pace);
    say(&cases.iter().map(|case| plan_of(case, pace)).collect::<Vec<_>>().join("\n\n"));
    let (upgrading, others): (Vec<_>, Vec<_>) = cases.iter().partition(|case| case.meta.needs.contains(&Need::Upgrade));
    let longest = |case: &&Case| longest_run(&case.meta, pace);
    let total = others.iter().map(longest).sum::<Duration>() + upgrading.iter().map(longest).max().unwrap_or_default();
    say(&format!("\nlongest run time: {}, if no cases overlap and each uses every deadline", span(total)));
    if let Some(deadline) = run.deadline {
        for case in cases.iter().filter(|case| longest(case) >= deadline) {
            let needed = span(longest(&case));
            say(&format!(
                "warning: {} may take {needed}, so it would never start within {}",
                case.meta.id,
                span(deadline)
            ));
        }
    }
    Ok(Exit::Success)
}

fn plan_of(case: &Case, pace: Pace) -> String {
    let meta = &case.meta;
    let mut info = CaseInfo::from(&case.meta);
    info.make_presentable();
    let longest = longest_run(meta, pace);
    let time = if longest.is_zero() { "it waits for nothing".into() } else { format!("at most {}", span(longest)) };
    let mut lines = vec![format!("{}: {} ({time})", info.id, info.title)];
    let further = |(objects, each): &(_, _)| {
        format!("  takes {} more for each further one of {objects}", span(pace.length(*each)))
    };
    lines.extend(meta.limit_for_each.iter().map(further));
    let grants = Grant::NEEDS
        .iter()
        .filter(|need| meta.needs.contains(need))
        .map(|need| format!("needs --allow {}", need.word()));
    lines.extend(
        grants
            .chain(meta.disturbed().iter().map(|operator| format!("disturbs {operator}")))
            .map(|line| format!("  {line}")),
    );
    lines.extend(
        meta.preserve.iter().map(|objects| format!("  preserves {objects}: made as they were, and new ones deleted")),
    );
    if case.steps().is_none() {
        lines.extend(meta.changes.iter().map(|objects| format!("  may change {objects}; each change is undone")));
    }
    for (index, step) in info.outline.iter().enumerate() {
        lines.push(format!("  {}. {}", index + 1, step.title));
        lines
            .extend(step.command.iter().flat_map(|command| command.lines()).map(|command| format!("     $ {command}")));
        lines.extend(step.undo.iter().map(|undo| format!("     undo: {undo}")));
        lines.extend(step.expected.iter().map(|expected| format!("     expect: {expected}")));
    }
    lines.join("\n")
}

/// Writes a starter case.
pub fn new(path: &Path) -> Result<Exit> {
    let path = if path.extension().is_some() { path.to_owned() } else { path.with_extension("yaml") };
    let id = file_name(&path.file_stem().unwrap_or_default().to_string_lossy());
    let text = include_str!("../../fixtures/starter-case.yaml")
        .replace("id: starter-case", &format!("id: \"{}\"", id.trim_start_matches(['_', '-', '.'])));
    path.parent().map(std::fs::create_dir_all).transpose()?;
    std::fs::File::create_new(&path)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot create {}", path.display()))?;
    say(&format!("wrote {0}; try it with `operator-e2e run {0}`", path.display()));
    Ok(Exit::Success)
}

/// Prints a JSON Schema.
pub fn schema(kind: SchemaKind) -> Exit {
    let schema = match kind {
        SchemaKind::Case => crate::case::schema(),
        SchemaKind::Lab => crate::access::LabFile::schema(),
    };
    say(&format!("{schema:#}"));
    Exit::Success
}

/// Prints a completion script.
pub fn completions(shell: clap_complete::Shell) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "operator-e2e", &mut script);
    say(&String::from_utf8_lossy(&script));
    Exit::Success
}
