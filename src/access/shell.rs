//! Runs a script through a remote `sh -s`, and knows whether it really ended.
//!
//! The script travels on standard input, so that no secret in it reaches a command line. Its status comes back
//! in a marker, because libssh2 reports 0 for a command that never gave one.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::text::{random_token, shell_word, span};

const MOST_OUTPUT: usize = 16 << 20;

/// How a script has ended.
#[derive(Debug)]
pub struct Output {
    pub status: i32,
    /// Standard output and standard error together.
    pub text: String,
}

/// Why a script gave no status.
#[derive(Debug, thiserror::Error)]
pub enum Unfinished {
    #[error("the shell did not start: {0}")]
    NotStarted(String),
    #[error("the command ended without an exit status: the connection or the host went away")]
    NoStatus,
    #[error("the command did not end within {}, and was stopped", span(*.0))]
    TimedOut(Duration),
    #[error("the command printed more than {} MiB, and was stopped", MOST_OUTPUT >> 20)]
    TooLoud,
}

impl Output {
    /// The text, if the command succeeded.
    pub fn success(self) -> Result<String> {
        match self.status {
            0 => Ok(self.text),
            status => bail!("the command exited {status}: {:?}", self.text.trim()),
        }
    }
}

/// `script`, made to stop at its first failing line or pipe. Debian's `sh` has no `pipefail`, so there bash runs it,
/// with the same `echo`.
pub fn strictly(script: &str) -> String {
    let script = shell_word(script);
    format!(
        r#"e2e_script={script}
if (set -o pipefail) 2>/dev/null; then set -e -o pipefail; eval "$e2e_script"
elif command -v bash >/dev/null; then printf %s "$e2e_script" | bash --posix -O xpg_echo -e -o pipefail -c 'eval "$(cat)" </dev/null'
else set -e; eval "$e2e_script"; fi"#
    )
}

/// What the output of [`watchfully`] ends with if a line has failed.
pub const A_LINE_FAILED: &str = "e2e_a_line_failed";

/// `script`, which goes on past a failing line, made to tell of that. Only bash can.
pub fn watchfully(script: &str) -> String {
    let body = format!(
        r#"trap e2e_failed=1 ERR; eval "$e2e_script" </dev/null; e2e_exit=$?
[ -z "${{e2e_failed-}}" ] || [ $e2e_exit != 0 ] || echo {A_LINE_FAILED}; exit $e2e_exit"#
    );
    format!(
        r#"e2e_script={}
if [ -n "${{BASH_VERSION-}}" ]; then {body}
elif command -v bash >/dev/null; then printf %s "$e2e_script" | bash --posix -O xpg_echo -c {}
else eval "$e2e_script"; fi"#,
        shell_word(script),
        shell_word(&format!("e2e_script=$(cat); {body}"))
    )
}

/// Runs `script` in the shell at the other end of `shell`.
pub async fn run(mut shell: UnixStream, script: &str, timeout: Duration) -> Result<Output> {
    let marker = random_token();
    // The reader stops the whole process group if the channel closes first, so nothing outlives a timeout.
    let wrapped = format!(
        "{{ exec 3<&0 2>&1; (read -r _ <&3; kill -TERM 0) >/dev/null 2>&1 & e2e_watchdog=$!; echo {marker}; (eval {}) </dev/null 3<&-; \
         e2e_status=$?; kill $e2e_watchdog; printf '{marker}%3d\\n' $e2e_status; exit; }}\n",
        shell_word(script)
    );
    let mut received = Vec::new();
    let ends_with_status = |received: &[u8]| {
        received
            .len()
            .checked_sub(4)
            .is_some_and(|end| received[..end].ends_with(marker.as_bytes()) && received[end] != b'\n')
    };
    let exchange = async {
        // A failed write shows below, together with whatever the other side said.
        shell.write_all(wrapped.as_bytes()).await.ok();
        while !ends_with_status(&received)
            && received.len() <= MOST_OUTPUT
            && shell.read_buf(&mut received).await.is_ok_and(|count| count > 0)
        {}
    };
    let timed_out = tokio::time::timeout(timeout, exchange).await.is_err();
    let text = String::from_utf8_lossy(&received);
    let Some((_, body)) = text.split_once(&format!("{marker}\n")) else {
        // In silence, the script may have started without our hearing of it.
        bail!(match (text.trim(), timed_out) {
            ("", true) => Unfinished::TimedOut(timeout),
            ("", false) => Unfinished::NoStatus,
            (said, _) => Unfinished::NotStarted(said.to_owned()),
        })
    };
    match body.rsplit_once(&marker).and_then(|(text, status)| Some((text, status.get(..3)?.trim().parse().ok()?))) {
        Some((text, status)) => Ok(Output { status, text: text.to_owned() }),
        None if timed_out => bail!(Unfinished::TimedOut(timeout)),
        None if received.len() > MOST_OUTPUT => bail!(Unfinished::TooLoud),
        None => bail!(Unfinished::NoStatus),
    }
}
