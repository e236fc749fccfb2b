//! The files that a program sees: this machine's, read-only, with its container's volumes laid over them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// These are the program's own. They are where Docker, the SSH agent and other sandboxes have their sockets.
const PRIVATE: [&str; 4] = ["/dev", "/proc", "/run", "/tmp"];

/// A file or folder that a program sees at a path of its own.
#[derive(Clone)]
pub struct Mount {
    pub local: PathBuf,
    pub inside: PathBuf,
    pub is_writable: bool,
}

impl Mount {
    pub fn read_only(local: impl Into<PathBuf>, inside: impl Into<PathBuf>) -> Self {
        Self { local: local.into(), inside: inside.into(), is_writable: false }
    }
}

fn is_private(path: &Path) -> bool {
    PRIVATE.iter().any(|private| path.starts_with(private))
}

/// `path` with this machine's links followed, such as that from `/var/run`.
fn followed(path: &Path) -> PathBuf {
    let follow = |ancestor: &Path| Some(ancestor.canonicalize().ok()?.join(path.strip_prefix(ancestor).ok()?));
    let found = path.ancestors().skip(1).find_map(follow);
    found.unwrap_or_else(|| path.to_owned())
}

/// Nothing can be mounted in a read-only folder that lacks the place. So a folder on the way to a mount is made anew,
/// and each entry of it is shared singly.
fn share(folder: &Path, mounts: &[Mount], arguments: &mut Vec<OsString>) {
    for path in std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if is_private(&path) || mounts.iter().any(|mount| mount.inside == path) {
            continue;
        }
        if let Ok(target) = path.read_link() {
            arguments.extend(["--symlink".into(), target.into(), path.into()]);
        } else if mounts.iter().any(|mount| mount.inside.starts_with(&path)) {
            share(&path, mounts, arguments);
        } else {
            arguments.extend(["--ro-bind-try".into(), path.clone().into(), path.into()]);
        }
    }
}

/// The sockets that programs of this machine listen on. A read-only mount does not keep anyone from connecting.
fn sockets() -> Vec<PathBuf> {
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let paths = table.lines().filter_map(|line| Some(&line[line.find(" /")? + 1..]));
    let mut sockets: Vec<_> = paths.filter_map(|path| Path::new(path).canonicalize().ok()).collect();
    sockets.sort();
    sockets.dedup();
    sockets
}

/// bubblewrap's arguments for `mounts`. Those of the folders `wanted` that would be hidden are shared too.
pub fn arguments(mounts: &[Mount], wanted: &[PathBuf]) -> Vec<OsString> {
    let is_hidden =
        |folder: &&PathBuf| is_private(folder) && !PRIVATE.iter().any(|private| folder.as_path() == Path::new(private));
    let mut all: Vec<_> = wanted.iter().filter(is_hidden).map(|folder| Mount::read_only(folder, folder)).collect();
    all.extend(mounts.iter().map(|mount| Mount { inside: followed(&mount.inside), ..mount.clone() }));
    all.sort_by(|one, other| one.inside.cmp(&other.inside));
    let mut arguments =
        ["--dev", "/dev", "--proc", "/proc", "--dir", "/run", "--dir", "/tmp"].map(OsString::from).to_vec();
    share(Path::new("/"), &all, &mut arguments);
    for Mount { local, inside, is_writable } in &all {
        arguments.extend([if *is_writable { "--bind" } else { "--ro-bind" }.into(), local.into(), inside.into()]);
    }
    for socket in sockets() {
        let mount = all.iter().rfind(|mount| socket.starts_with(&mount.inside));
        if mount.map_or(!is_private(&socket), |mount| mount.local == mount.inside) {
            arguments.extend(["--ro-bind".into(), "/dev/null".into(), socket.into()]);
        }
    }
    arguments
}
