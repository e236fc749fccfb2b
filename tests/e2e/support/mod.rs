//! Real clusters, relays, SSH servers and the binary, for tests and for the benchmark.

pub mod binary;
pub mod cluster;
pub mod relay;
pub mod script;
mod spares;
pub mod sshd;

use std::path::PathBuf;
use std::time::{Duration, Instant};

/// Headless, and with no way to any network.
pub const CHROMIUM: [&str; 6] = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-background-networking",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND",
];

/// Waits for `ready`. The limit only turns a hang into a failure.
#[track_caller]
pub fn until<T>(what: &str, mut ready: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = ready() {
            return value;
        }
        assert!(start.elapsed() < Duration::from_secs(180), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn repository() -> PathBuf {
    env!("CARGO_MANIFEST_DIR").into()
}

/// A program that `ci/install-tools.sh` has put into the user's cache.
pub fn tool(path: &str) -> PathBuf {
    let tool = operator_e2e::internal::user_folder("XDG_CACHE_HOME", ".cache").join(path);
    assert!(tool.exists(), "{} is missing; run the tests through `just`", tool.display());
    tool
}

/// Runs a program that must succeed, and returns what it printed.
#[track_caller]
pub fn output_of(command: &mut std::process::Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}\n{stdout}{stderr}");
    stdout.into_owned()
}
