//! Finds the operators in saved output: `oc get`, must-gather, `oc adm inspect`, Insights, and their archives.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use regex::{Captures, Regex};
use serde_json::Value;
use walkdir::WalkDir;

use crate::access::files::read_limited;
use crate::object::{items_at, name, text_at, uid};

/// The most that is read of one file.
pub const MAX_BYTES: usize = 64 << 20;
const MAX_ALIASED_VALUES: usize = 100_000;

/// A shell prompt, with the `oc` command that was typed at it (group 1) or with nothing; or a bug tracker's code fence.
static PROMPT: LazyLock<Regex> = LazyLock::new(|| {
    // No line of a dump starts like this: at the margin it has only `key:` and `- `.
    let prompt = r#"[^\s\-{}"](?:[^:\n]|:\S)*?"#;
    let command = format!(r"(?:{prompt} )?((?:\./)?(?:oc|kubectl) [^\n]*)");
    let bare = format!(r"(?:{prompt})?[$#%❯] *\r?");
    let fence = r"(?:```\w*|\{code[:\w]*\}|\{noformat\}) *\r?";
    Regex::new(&format!(r"(?m)(?:\A[ \t]*|^)(?:{command}|{bare}|{fence})$")).expect("the pattern is a constant")
});

/// By name and UID, so that a list and its single files count once, and two clusters do not hide each other.
#[derive(Default)]
pub struct Dump {
    pub operators: BTreeMap<(String, String), Value>,
    pub cluster_versions: BTreeMap<(String, String), Value>,
}

/// What a file in a folder or archive holds: `Some("")` where only its content can tell.
fn kind_by_path(path: &Path) -> Option<&'static str> {
    let has = |part: &str| path.parent().is_some_and(|folder| folder.iter().any(|component| component == part));
    let stem = path.file_stem()?.to_str()?;
    let folder = path.parent().and_then(Path::file_name).unwrap_or_default();
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let is_data = ["yaml", "yml", "json"].iter().any(|known| extension == *known);
    match () {
        () if stem.starts_with('.') => None,
        () if folder == "clusteroperator" && (is_data || extension.is_empty()) => Some("ClusterOperator"),
        () if folder == "config" && stem == "version" => Some("ClusterVersion"),
        () if has("cluster-scoped-resources") => (is_data
            && has("config.openshift.io")
            && ["clusteroperators", "clusterversions"].iter().any(|plural| stem == *plural || folder == *plural))
        .then_some(""),
        () if has("namespaces") || has("config") => None,
        () => is_data.then_some(""),
    }
}

impl Dump {
    /// Reads a file, a folder, a `.tar.gz`, or standard input for `-`.
    pub fn read(&mut self, path: &Path) -> Result<()> {
        let label = path.display().to_string();
        let open = |path: &Path| File::open(path).with_context(|| format!("cannot read {}", path.display()));
        if label == "-" {
            self.add_text("standard input", &read_limited("standard input", std::io::stdin(), MAX_BYTES)?, "")
        } else if path.is_dir() {
            for entry in WalkDir::new(path).sort_by_file_name() {
                let entry = entry?;
                // The folder's own name counts, but not those above it.
                let inside = entry.path().strip_prefix(path.parent().unwrap_or(path)).unwrap_or(entry.path());
                if let Some(kind) = kind_by_path(inside).filter(|_| entry.path().is_file()) {
                    self.add_found(&entry.path().display().to_string(), open(entry.path())?, kind)?;
                }
            }
            Ok(())
        } else if [".tar.gz", ".tgz"].iter().any(|ending| label.to_lowercase().ends_with(ending)) {
            self.add_archive(&label, flate2::read::MultiGzDecoder::new(open(path)?))
        } else if label.to_lowercase().ends_with(".tar") {
            self.add_archive(&label, open(path)?)
        } else {
            self.add_text(
                &label,
                &read_limited(&label, open(path)?, MAX_BYTES)?,
                kind_by_path(path).unwrap_or_default(),
            )
        }
    }

    /// Nothing is unpacked, so an entry's path cannot reach the disk.
    fn add_archive(&mut self, label: &str, source: impl Read) -> Result<()> {
        let damaged = || format!("{label} is not a whole tar archive");
        for entry in tar::Archive::new(source).entries().with_context(damaged)? {
            let entry = entry.with_context(damaged)?;
            let path = entry.path()?.into_owned();
            if let Some(kind) = kind_by_path(&path).filter(|_| entry.header().entry_type().is_file()) {
                self.add_found(&format!("{label}:{}", path.display()), entry, kind)?;
            }
        }
        Ok(())
    }

    fn add_found(&mut self, label: &str, source: impl Read, kind: &str) -> Result<()> {
        let text = read_limited(label, source, MAX_BYTES)?;
        let is_relevant = !kind.is_empty() || text.contains("ClusterOperator") || text.contains("ClusterVersion");
        if is_relevant { self.add_text(label, &text, kind) } else { Ok(()) }
    }

    /// Takes the objects of one file. `kind` is that of an object that does not say.
    pub fn add_text(&mut self, label: &str, text: &str, kind: &str) -> Result<()> {
        let text = text.trim_start_matches('\u{feff}');
        // Each prompt keeps its line, so that an error names the right one.
        let blanked = PROMPT.replace_all(text, "");
        let documents: Vec<Value> = if blanked.trim_start().starts_with(['{', '[']) {
            let values = serde_json::Deserializer::from_str(&blanked).into_iter().collect::<Result<_, _>>();
            values.map_err(|error| anyhow!("{label}:{}: not valid JSON: {error}", error.line()))?
        } else {
            let separated =
                PROMPT.replace_all(text, |prompt: &Captures<'_>| if prompt.get(1).is_some() { "---" } else { "" });
            serde_saphyr::from_multiple_with_options(&separated, yaml_options()).map_err(|error| {
                let line = error.location().map_or(1, |place| place.line());
                anyhow!(
                    "{label}:{line}: not valid YAML, or past a limit: {error}{}",
                    crate::parse::yaml::hint(text, line as usize)
                )
            })?
        };
        for document in documents {
            self.add(document, kind);
        }
        Ok(())
    }

    /// `implied` is the kind of an object that does not name its own.
    pub fn add(&mut self, mut object: Value, implied: &str) {
        let kind = object["kind"].as_str().unwrap_or(implied).to_owned();
        let list = if object.is_array() { Some(&mut object) } else { object.get_mut("items") };
        if let Some(Value::Array(items)) = list.map(Value::take) {
            return items.into_iter().for_each(|item| self.add(item, kind.trim_end_matches("List")));
        }
        let known = match kind.as_str() {
            "ClusterOperator" => &mut self.operators,
            "ClusterVersion" => &mut self.cluster_versions,
            _ => return,
        };
        let key = (name(&object).to_owned(), uid(&object).to_owned());
        let version = |object: &Value| text_at(object, "/metadata/resourceVersion").parse::<u64>().ok();
        if known.get(&key).is_none_or(|earlier| version(earlier) <= version(&object)) {
            known.insert(key, object);
        }
    }

    /// The latest time that the dump mentions: the best guess at when it was taken.
    pub fn taken(&self) -> Option<Timestamp> {
        let lists = [
            ("/status/conditions", "lastTransitionTime"),
            ("/metadata/managedFields", "time"),
            ("/status/history", "startedTime"),
        ];
        let objects = self.operators.values().chain(self.cluster_versions.values());
        objects
            .flat_map(|object| {
                lists.iter().flat_map(move |(list, field)| {
                    items_at(object, list).iter().filter_map(move |entry| entry[field].as_str()?.parse().ok())
                })
            })
            .max()
    }
}

fn yaml_options() -> serde_saphyr::Options {
    let mut options = serde_saphyr::Options::default();
    let mut budget = serde_saphyr::Budget::default();
    (budget.max_events, budget.max_nodes, budget.max_documents) = (MAX_BYTES, MAX_BYTES, MAX_BYTES);
    budget.max_depth = crate::parse::yaml::MAX_DEPTH;
    options.budget = Some(budget);
    options.alias_limits.max_total_replayed_events = MAX_ALIASED_VALUES;
    (options.strict_booleans, options.with_snippet) = (true, false);
    options
}
