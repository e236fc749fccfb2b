//! Loads cases from files or from the built-in suites, and selects among them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use walkdir::WalkDir;

use super::suite::Suite;
use crate::access::files::read_text;
use crate::case::{CaseMeta, parse_cases};
use crate::engine::{Case, longest_run};
use crate::model::Pace;
use crate::parse::yaml;
use crate::text::suggestion;

/// Which cases a command is for.
#[derive(Args, Clone, Debug, Default)]
pub struct SelectArgs {
    /// Case files and folders [default: the built-in suites]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Take the built-in suites as well as the PATHs
    #[arg(long, help_heading = "Selection")]
    built_in: bool,
    /// Only the cases with this id or Polarion id
    #[arg(long, value_delimiter = ',', help_heading = "Selection")]
    id: Vec<String>,
    /// Only the cases with one of these tags
    #[arg(long, value_delimiter = ',', help_heading = "Selection")]
    tag: Vec<String>,
    /// Leave out the cases with one of these tags
    #[arg(long, value_name = "TAG", value_delimiter = ',', help_heading = "Selection")]
    skip_tag: Vec<String>,
    /// Only share I of N, counted from 1
    #[arg(long, value_name = "I/N", value_parser = parse_shard, help_heading = "Selection")]
    shard: Option<(usize, usize)>,
}

fn parse_shard(text: &str) -> Result<(usize, usize), String> {
    let numbers = text.split_once('/').and_then(|(index, count)| Some((index.parse().ok()?, count.parse().ok()?)));
    numbers.filter(|(index, count)| (1..=*count).contains(index)).ok_or("write I/N, with I from 1 to N".into())
}

impl SelectArgs {
    /// With `with_opt_in`, also the cases that are run only when asked for by name.
    pub fn select(&self, suite: &Suite, with_opt_in: bool) -> Result<Vec<Case>> {
        let mut cases = load_cases(suite, &self.paths, self.built_in || self.paths.is_empty())?;
        let has_id =
            |meta: &CaseMeta, id: &String| meta.id == *id || meta.family() == id || meta.polarion.as_ref() == Some(id);
        // A misspelt id or tag would quietly shrink the night.
        if let Some(id) = self.id.iter().find(|id| !cases.iter().any(|case| has_id(&case.meta, id))) {
            let hint = match suggestion(id, cases.iter().map(|case| case.meta.family())) {
                hint if hint.is_empty() && self.paths.is_empty() => {
                    " in the built-in suites; name your own file or folder".into()
                }
                hint => hint,
            };
            bail!("no case has the id `{id}`{hint}");
        }
        let all_tags = || cases.iter().flat_map(|case| &case.meta.tags);
        let hint = |tag: &String| suggestion(tag, all_tags().map(String::as_str));
        let mut doubtful = self.tag.iter().chain(self.skip_tag.iter().filter(|tag| !hint(tag).is_empty()));
        if let Some(tag) = doubtful.find(|tag| !all_tags().any(|known| known == *tag)) {
            bail!("no case has the tag `{tag}`{}", hint(tag));
        }
        cases.retain(|Case { meta, .. }| {
            let is_named = self.id.iter().any(|id| has_id(meta, id));
            let has_tag = |tags: &[String]| tags.iter().any(|tag| meta.tags.contains(tag));
            let is_wanted = meta.opt_in.is_none()
                || with_opt_in
                || is_named
                || self.paths.iter().any(|path| path.as_os_str() == &*meta.place.file);
            is_wanted
                && (self.id.is_empty() || is_named)
                && (self.tag.is_empty() || has_tag(&self.tag))
                && !has_tag(&self.skip_tag)
        });
        if let Some((index, count)) = self.shard {
            // Dealt like cards, the longest first, so that the shares are even in number and close in time.
            cases.sort_by_cached_key(|case| {
                (std::cmp::Reverse(longest_run(&case.meta, Pace::REAL)), case.meta.id.clone())
            });
            cases = cases.into_iter().skip(index - 1).step_by(count).collect();
        }
        ensure!(!cases.is_empty(), "no case is selected");
        Ok(cases)
    }
}

/// Every case under `paths`, and perhaps the built-in ones. The error lists every bad file.
fn load_cases(suite: &Suite, paths: &[PathBuf], with_built_in: bool) -> Result<Vec<Case>> {
    let mut cases = if with_built_in { suite.cases()? } else { Vec::new() };
    let mut faults = Vec::new();
    let mut visited = std::collections::HashSet::new();
    for root in paths {
        let is_visible =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        for entry in WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible) {
            let entry = entry.map_err(|error| {
                anyhow::anyhow!(
                    "cannot read {}: {}",
                    error.path().unwrap_or(root).display(),
                    error.io_error().map_or("it is a loop of links".into(), ToString::to_string)
                )
            })?;
            if !entry.file_type().is_dir() && visited.insert(std::path::absolute(entry.path())?) {
                load_file(suite, entry.path(), entry.depth() == 0)
                    .map_or_else(|fault| faults.push(format!("{fault:#}")), |found| cases.extend(found));
            }
        }
    }
    let mut places = HashMap::new();
    for Case { meta, .. } in &cases {
        faults.extend(
            places
                .insert(&meta.id, &meta.place)
                .map(|earlier| format!("{}: the id `{}` is taken by {earlier}", meta.place, meta.id)),
        );
    }
    ensure!(faults.is_empty(), "{}", faults.join("\nerror: "));
    Ok(cases)
}

fn load_file(suite: &Suite, path: &Path, is_named: bool) -> Result<Vec<Case>> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    if extension == "rs" {
        let absolute = std::path::absolute(path)?;
        let compiled: Vec<_> =
            suite.in_rust()?.into_iter().filter(|case| absolute.ends_with(&*case.meta.place.file)).collect();
        ensure!(
            !is_named || !compiled.is_empty(),
            "{}: this program does not have that Rust case; run it with `cargo test`, or through `operator_e2e::main`",
            path.display()
        );
        return Ok(compiled);
    }
    if !is_named && extension != "yaml" && extension != "yml" {
        return Ok(Vec::new());
    }
    let name = path.display().to_string();
    let text = read_text(path)?;
    let read_manifest = |relative: &str| {
        let manifest = path.parent().context("no folder").map(|folder| folder.join(relative));
        manifest
            .and_then(|manifest| Ok((manifest.display().to_string(), read_text(&manifest)?)))
            .map_err(|error| format!("{error:#}"))
    };
    let is_manifest = || {
        yaml::documents(&name, &text).is_ok_and(|documents| {
            documents.first().is_some_and(|first| first.get("apiVersion").is_some() && first.get("steps").is_none())
        })
    };
    match parse_cases(&name, &text, &read_manifest) {
        Err(_) if !is_named && is_manifest() => Ok(Vec::new()),
        parsed => Ok(parsed?.into_iter().map(Case::from).collect()),
    }
}
