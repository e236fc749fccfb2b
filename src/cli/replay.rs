//! `run --replay`.

use std::path::Path;

use anyhow::{Result, ensure};

use super::arguments::RunCommand;
use crate::engine::RecordedRun;
use crate::harness::{Recording, Suite, artifacts, read_known_issues};
use crate::report::console::{Console, say, summary};
use crate::timeline::{CaseInfo, Event, Exit, FORMAT, Header};

/// Judges the selected cases against the run in `source`.
pub async fn replay(suite: &Suite, command: &RunCommand, source: &Path) -> Result<Exit> {
    let cases = command.select.select(suite, false)?;
    let mut recorded = RecordedRun::for_cases(&cases);
    artifacts::read_entries(source, artifacts::Reading::Replay, |entry| recorded.take(entry))?;
    recorded.learn_what_it_hid(&cases);
    let shown = source.display();
    ensure!(recorded.header.format > 1, "{shown} has format 1, which does not hold what the cases saw; run them again");
    ensure!(recorded.header.replay_of.is_none(), "{shown} is a replay itself; name the folder of the live run");
    let known_issues = match &command.run.known_issues {
        Some(path) => read_known_issues(Some(path))?,
        None => recorded.header.known_issues.clone(),
    };
    let baseline = command.baseline.as_deref().map(artifacts::read_results).transpose()?;
    let folder = artifacts::create(command.run.artifacts.clone())?;
    ensure!(
        folder.canonicalize()? != source.canonicalize()?,
        "the reports would overwrite the record in {shown}; give them another folder with --artifacts"
    );
    // Nothing has been tested anew, so there is nothing to tell Polarion.
    let header = Header {
        format: FORMAT,
        known_issues: known_issues.clone(),
        polarion: None,
        replay_of: Some(shown.to_string()),
        ..recorded.header.clone()
    };
    say(&format!("replaying {} cases on the record in {shown}", cases.len()));
    let recording = Recording::start(header, Some(&folder), Some(Console::default()), baseline)?;
    for case in &cases {
        recording.log.emit(Event::Selected(Box::new(CaseInfo::from(&case.meta))));
    }
    recording
        .log
        .note(None, format!("this is a replay of {shown}: no cluster was used, and the contract is not judged again"));
    recorded.replay(&cases, &known_issues, &recording.log).await;
    recording.log.emit(Event::RunEnded);
    let (results, written) = recording.report().await;
    written?;
    say(&format!("\n{}\nreports: {}", summary(&results), folder.display()));
    Ok(results.exit())
}
