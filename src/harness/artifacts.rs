//! The folder that a run leaves: writing its reports, and reading its record back.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::access::files::write_whole;
use crate::judge::Verdict;
use crate::report::{bug_draft, html, junit, polarion};
use crate::text::{file_name, random_token};
use crate::timeline::{Entry, Event, FORMAT, Lanes, Results, ResultsBuilder};

/// The record of a run.
pub const TIMELINE: &str = "timeline.jsonl";
/// What it adds up to.
pub const RESULTS: &str = "results.json";

/// `$ARTIFACT_DIR`, if it is set.
pub fn of_ci() -> Option<PathBuf> {
    std::env::var_os("ARTIFACT_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

/// A name for a folder that no other run has.
pub fn fresh_name() -> String {
    format!("{}-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), &random_token()[..4])
}

/// Creates the given folder, or else the default one.
pub fn create(given: Option<PathBuf>) -> Result<PathBuf> {
    let folder = given.or_else(of_ci).unwrap_or_else(|| Path::new("artifacts").join(fresh_name()));
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display())).map(|()| folder)
}

/// Writes `content`, or removes what an earlier run left under that name.
fn write_or_remove(path: &Path, content: Option<String>) -> Result<()> {
    match content {
        Some(content) => path
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .map_err(Into::into)
            .and_then(|()| write_whole(path, &content)),
        None if path.exists() => Ok(fs::remove_file(path)?),
        None => Ok(()),
    }
}

/// Writes each report, in place of an earlier one.
pub fn write_reports(folder: &Path, results: &Results, lanes: &Lanes) -> Result<()> {
    write_whole(&folder.join(junit::FILE), &junit::render(results))?;
    write_whole(&folder.join(RESULTS), &serde_json::to_string_pretty(results)?)?;
    write_or_remove(
        &folder.join(polarion::FILE),
        results.polarion.as_ref().map(|settings| polarion::results(results, settings)),
    )?;
    for case in &results.cases {
        let draft = (case.verdict == Verdict::Failed).then(|| bug_draft::render(results, case));
        write_or_remove(&folder.join("bugs").join(format!("{}.txt", file_name(&case.info.id))), draft)?;
    }
    write_whole(&folder.join(html::FILE), &html::render(results, lanes))
}

fn check_format(path: &Path, format: u32) -> Result<()> {
    ensure!(
        (1..=FORMAT).contains(&format),
        "{} has format {format}, and this release reads formats up to {FORMAT}; use a newer operator-e2e",
        path.display()
    );
    Ok(())
}

/// Adds up a run's timeline.
pub fn read_timeline(folder: &Path) -> Result<ResultsBuilder> {
    let mut so_far = ResultsBuilder::default();
    read_entries(folder, Reading::Results, |entry| so_far.take(&entry))?;
    Ok(so_far)
}

/// What a timeline is read for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// Its results, which need none of the observations. Those are most of its bytes.
    Results,
    /// A replay.
    Replay,
}

fn is_an_observation(line: &[u8]) -> bool {
    line.ends_with(b"\n")
        && line.splitn(2, |byte| *byte == b',').nth(1).is_some_and(|rest| rest.starts_with(br#""event":"observed""#))
}

/// Gives each entry of a run's timeline to `take`. A last line that a kill has cut short is left out.
pub fn read_entries(folder: &Path, reading: Reading, mut take: impl FnMut(Entry)) -> Result<()> {
    let path = folder.join(TIMELINE);
    let mut line = Vec::new();
    let mut reader = BufReader::new(File::open(&path).with_context(|| format!("cannot read {}", path.display()))?);
    for number in 1.. {
        line.clear();
        reader.read_until(b'\n', &mut line)?;
        if reading == Reading::Results && is_an_observation(&line) {
            continue;
        }
        let entry = match serde_json::from_slice::<Entry>(&line) {
            Err(_) if !line.ends_with(b"\n") && number > 1 => break,
            parsed => {
                parsed.with_context(|| format!("{}:{number}: this is not an event of a timeline", path.display()))?
            }
        };
        match &entry.event {
            Event::RunStarted(header) => check_format(&path, header.format)?,
            _ => ensure!(number > 1, "{}:1: a timeline begins with the event `run-started`", path.display()),
        }
        take(entry);
    }
    Ok(())
}

/// The results of a run, from its timeline or else from `results.json`.
pub fn read_results(folder: &Path) -> Result<Results> {
    let path = folder.join(RESULTS);
    if folder.join(TIMELINE).exists() || !path.exists() {
        return Ok(read_timeline(folder)?.results());
    }
    let results: Results =
        serde_json::from_slice(&fs::read(&path)?).with_context(|| format!("cannot read {}", path.display()))?;
    check_format(&path, results.format).map(|()| results)
}
