//! The local files that the rest of the crate reads, and where it keeps its own.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

/// Reads text of at most `limit` bytes.
pub fn read_limited(name: &str, source: impl Read, limit: usize) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    ensure!(bytes.len() <= limit, "{name}: the file is past the limit of {} MiB", limit >> 20);
    String::from_utf8(bytes).map_err(|fault| {
        let line = fault.as_bytes()[..fault.utf8_error().valid_up_to()].split(|byte| *byte == b'\n').count();
        anyhow!("{name}:{line}: this is not UTF-8 text; save the file as UTF-8")
    })
}

/// Reads a case, lab or other small file.
pub fn read_text(path: &Path) -> Result<String> {
    let name = path.display().to_string();
    let file = std::fs::File::open(path).with_context(|| format!("cannot read {name}"))?;
    read_limited(&name, file, crate::parse::yaml::MAX_BYTES)
}

/// Whole or not at all, because a kill can come at any moment.
pub fn write_whole(path: &Path, content: &str) -> Result<()> {
    let partial = path.with_added_extension("partial");
    std::fs::write(&partial, content)
        .and_then(|()| std::fs::rename(&partial, path))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// The user's home folder.
pub fn home() -> PathBuf {
    std::env::home_dir().unwrap_or_else(|| "/".into())
}

/// `path` with `~` expanded, and else taken as relative to `base`.
pub fn resolve(base: &Path, path: &str) -> PathBuf {
    path.strip_prefix("~/").map_or_else(|| base.join(path), |rest| home().join(rest))
}

/// This program's folder under the XDG folder that `variable` names, by default `~/{default}`.
pub fn user_folder(variable: &str, default: &str) -> PathBuf {
    let base = std::env::var_os(variable).filter(|value| !value.is_empty());
    base.map_or_else(|| home().join(default), PathBuf::from).join("operator-e2e")
}

/// The value of an environment variable that holds a secret.
pub fn secret_from_env(variable: &str) -> Option<String> {
    std::env::var(variable).ok().filter(|value| !value.is_empty()).inspect(|value| crate::redact::learn(value))
}
