//! Pure: the checks that are part of an action, such as a command's exit status.

use super::stop::Stop;
use crate::case::{Action, Command};
use crate::judge::{Check, Verdict, matches_text};
use crate::parse::Place;
use crate::timeline::{CommandResult, Reply};

/// Whether a command has ended as its step expects.
pub fn fits(command: &Command, result: &CommandResult) -> bool {
    let output = result.output.as_deref().unwrap_or_default();
    result.status == command.exit.unwrap_or(0)
        && command.output.as_ref().is_none_or(|(matcher, _)| matches_text(matcher, output))
}

/// Judges what came of `action`.
pub fn checks_of(action: &Action, reply: Reply, place: &Place) -> Result<Vec<Check>, Stop> {
    match (action, reply) {
        (_, Reply::Ended { expected, problem }) => {
            Ok(vec![Check::unless(problem, expected, "it did", place.to_string())])
        }
        (Action::Run(command), Reply::Ran(results)) => {
            results.iter().filter_map(|result| check_of(command, result, place).transpose()).collect()
        }
        _ => Ok(Vec::new()),
    }
}

fn check_of(command: &Command, result: &CommandResult, place: &Place) -> Result<Option<Check>, Stop> {
    let CommandResult { on, status, output } = result;
    let printed = output.as_ref().map(|output| format!(" and printed {output:?}")).unwrap_or_default();
    let actual = format!("on {on} it exited {status}{printed}");
    let verdict = if fits(command, result) { Verdict::Passed } else { Verdict::Failed };
    match command.expected() {
        Some(expected) => Ok(Some(Check::new(verdict, expected, actual, place.to_string()))),
        None if verdict == Verdict::Passed => Ok(None),
        None => Err(Stop::blocked(format!("the command failed: {actual}"))),
    }
}
