//! Processes that end with this one, even if it is killed.
//!
//! Each has a shell beside it that reads a pipe from us, and acts when the pipe closes.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

/// A child process that ends with this one.
pub struct Tethered(Child);

impl Tethered {
    /// Starts `program` in `folder`, with its output in the file `log` there.
    pub fn spawn(program: &Path, arguments: &[impl AsRef<OsStr>], folder: &Path, log: &str) -> Result<Self> {
        let log = File::options().create(true).append(true).open(folder.join(log))?;
        let mut command = shell(r#"exec 3<&0; (read -r _ <&3; kill -KILL 0) & exec "$@" </dev/null 3<&-"#);
        // Less garbage collection buys the Go programs a faster start for some memory.
        command
            .arg(program)
            .args(arguments)
            .current_dir(folder)
            .env("GOGC", "300")
            .stdout(log.try_clone()?)
            .stderr(log);
        Ok(Self(command.spawn().with_context(|| format!("cannot start {}", program.display()))?))
    }

    /// Runs `script` with `arguments` when this is dropped, or when this process dies.
    pub fn afterwards(script: &str, arguments: &[impl AsRef<OsStr>]) -> Result<Self> {
        Ok(Self(
            shell(&format!("read -r _; {script}"))
                .args(arguments)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?,
        ))
    }

    /// Its exit code once it has ended; after a signal, as a shell would give it.
    pub fn exit_code(&mut self) -> Option<i32> {
        let status = self.0.try_wait().ok()??;
        status.code().or(status.signal().map(|signal| 128 + signal))
    }

    /// Whether it has ended.
    pub fn has_exited(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }
}

/// In a process group of its own, so that Ctrl-C does not stop the cluster before the undo.
fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script, "operator-e2e"]).stdin(Stdio::piped()).process_group(0);
    command
}

impl Drop for Tethered {
    /// Waiting closes the pipe.
    fn drop(&mut self) {
        self.0.wait().ok();
    }
}

/// Runs a program to its end, and returns what it printed.
pub fn output_of(command: &mut Command) -> Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let output =
        command.stdin(Stdio::null()).output().with_context(|| format!("cannot run `{name}`; is it on PATH?"))?;
    ensure!(output.status.success(), "`{name}` failed: {}", last_lines(&String::from_utf8_lossy(&output.stderr)));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The end of a program's output, for an error.
pub fn last_lines(text: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(12)..].join("\n")
}
