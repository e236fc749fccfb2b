//! `report` and `polarion`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;

use super::arguments::PolarionCommand;
use super::complain;
use crate::access::files::{read_limited, secret_from_env, write_whole};
use crate::access::http::{Trust, agent, basic_auth};
use crate::access::proxy::agent_proxy;
use crate::harness::{Suite, artifacts};
use crate::redact::presentable;
use crate::report::console::{lab_state, say, summary};
use crate::report::matrix::{Matrix, column_name};
use crate::report::polarion_upload::{Importer, kind_of};
use crate::report::{html, junit, polarion};
use crate::timeline::{CaseInfo, Exit, FORMAT, Results};

/// Rebuilds the reports of one run, or merges those of several.
pub fn report(folders: &[PathBuf], baselines: &[PathBuf], output: Option<PathBuf>) -> Result<Exit> {
    let baselines = baselines.iter().map(|folder| artifacts::read_results(folder)).collect::<Result<Vec<_>>>()?;
    let compared = |mut results: Results| {
        results.make_presentable();
        // The lab's own baselines, which may be shards; or all of them, if it has none.
        let has_own = baselines.iter().any(|baseline| baseline.lab == results.lab);
        let cases = baselines
            .iter()
            .filter(|baseline| !has_own || baseline.lab == results.lab)
            .flat_map(|baseline| baseline.cases.clone())
            .collect();
        if !baselines.is_empty() {
            results.compare_with(&Results { cases, ..Results::default() });
        }
        results
    };
    if let [folder] = folders {
        let so_far = artifacts::read_timeline(folder)?;
        let results = compared(so_far.results());
        let output = artifacts::create(output.or(Some(folder.clone())))?;
        artifacts::write_reports(&output, &results, so_far.lanes())?;
        say(&format!("{}\nreports: {}", summary(&results), output.display()));
        return Ok(Exit::Success);
    }
    let runs =
        folders.iter().map(|folder| artifacts::read_results(folder).map(&compared)).collect::<Result<Vec<_>>>()?;
    let output = artifacts::create(output)?;
    anyhow::ensure!(
        !output.join(artifacts::TIMELINE).exists(),
        "{} holds a run of its own; give the merged reports another folder with --artifacts",
        output.display()
    );
    let merged = json!({"format": FORMAT, "lab_clean": runs.iter().all(|run| run.lab_clean), "runs": runs});
    write_whole(&output.join("merged.json"), &serde_json::to_string_pretty(&merged)?)?;
    write_whole(&output.join(junit::FILE), &junit::render_merged(&runs))?;
    write_whole(&output.join(html::FILE), &html::render_merged(&runs))?;
    runs.iter()
        .filter(|run| !run.is_as_it_was())
        .for_each(|run| say(&format!("{}: {}", column_name(run), lab_state(run))));
    say(&format!("{}\nreports: {}", Matrix::of(&runs).to_text(), output.display()));
    Ok(Exit::Success)
}

/// Exports cases, or uploads a file.
pub fn polarion(suite: &Suite, command: PolarionCommand) -> Result<Exit> {
    match command {
        PolarionCommand::Export { project, overwrite, select } => {
            let mut cases: Vec<_> = select.select(suite, true)?.iter().map(|case| CaseInfo::from(&case.meta)).collect();
            cases.iter_mut().for_each(CaseInfo::make_presentable);
            say(polarion::test_cases(&cases, &project, !overwrite).trim_end());
            Ok(Exit::Success)
        }
        PolarionCommand::Upload { path, url, ca_file, timeout } => upload(&path, &url, ca_file.as_deref(), timeout),
    }
}

fn upload(path: &Path, url: &str, ca_file: Option<&Path>, timeout: Duration) -> Result<Exit> {
    let path = if path.is_dir() { path.join(polarion::FILE) } else { path.to_owned() };
    let name = path.display().to_string();
    let file = std::fs::File::open(&path)
        .with_context(|| format!("cannot read {name}; a run writes it when it is given --polarion-project"))?;
    let xml = read_limited(&name, file, 256 << 20)?;
    let kind = kind_of(&xml).with_context(|| format!("{name} is not sent"))?;
    let basic = || {
        Some(basic_auth(&format!(
            "{}:{}",
            std::env::var("POLARION_USERNAME").ok()?,
            secret_from_env("POLARION_PASSWORD")?
        )))
    };
    let authorization = basic().or_else(|| secret_from_env("POLARION_TOKEN").map(|token| format!("Bearer {token}")));
    let importer = Importer {
        agent: agent(&ca_file.map_or(Trust::System, Trust::CaFile), agent_proxy(url)?, Duration::from_secs(120))?,
        url: url.trim_end_matches('/').to_owned(),
        authorization: authorization.context("set POLARION_USERNAME and POLARION_PASSWORD, or POLARION_TOKEN")?,
        timeout,
    };
    let imported = match importer.upload(kind, &xml) {
        Ok(imported) => imported,
        Err(error) => return Ok(complain(&error, Exit::Blocked)),
    };
    for line in imported.unmatched.iter() {
        say(&presentable(&format!("ERROR: not matched: {line}")));
    }
    say(&presentable(&format!(
        "imported, with {} cases not matched{}",
        imported.unmatched.len(),
        imported.test_run.map(|url| format!(": {url}")).unwrap_or_default()
    )));
    Ok(if imported.unmatched.is_empty() { Exit::Success } else { Exit::Failed })
}
