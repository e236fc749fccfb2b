//! The binary, run as a user would run it, in a scratch folder that is also its home.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::until;

pub const BINARY: &str = env!("CARGO_BIN_EXE_operator-e2e");

pub struct Desk {
    folder: Arc<TempDir>,
    runs: AtomicUsize,
    pub environment: Vec<(&'static str, String)>,
}

pub struct Started {
    child: Child,
    log: PathBuf,
    artifacts: PathBuf,
    folder: Arc<TempDir>,
    /// For a live `run`: the command that judges the same cases against its record.
    replay: Option<Command>,
}

pub struct Finished {
    pub code: Option<i32>,
    /// Standard output and standard error together.
    pub text: String,
    pub artifacts: PathBuf,
    _folder: Arc<TempDir>,
}

impl Desk {
    pub fn new() -> Self {
        Self { folder: Arc::new(TempDir::new().unwrap()), runs: AtomicUsize::new(0), environment: Vec::new() }
    }

    pub fn with(mut self, variable: &'static str, value: &str) -> Self {
        self.environment.push((variable, value.to_owned()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).map(|()| path).unwrap()
    }

    /// Writes `cases/ID.yaml`. `body` is everything but the id and the title.
    pub fn case(&self, id: &str, body: &str) {
        self.write(&format!("cases/{id}.yaml"), format!("id: {id}\ntitle: The case {id}\n{}\n", body.trim()));
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("HOME", self.folder.path());
        command.env("E2E_PROGRAMS", operator_e2e::internal::programs_folder().unwrap()).envs(self.environment.clone());
        command.current_dir(self.folder.path()).stdin(Stdio::null());
        command
    }

    pub fn spawn(&self, command: &mut Command) -> Started {
        let number = self.runs.fetch_add(1, Ordering::Relaxed);
        let log = self.path(&format!("run-{number}.log"));
        let artifacts = self.path(&format!("run-{number}"));
        let file = File::create(&log).unwrap();
        Started {
            child: command
                .env("ARTIFACT_DIR", &artifacts)
                .stdout(file.try_clone().unwrap())
                .stderr(file)
                .spawn()
                .unwrap(),
            log,
            artifacts,
            folder: self.folder.clone(),
            replay: None,
        }
    }

    /// In a test, each `run` is replayed as it ends, and must come out the same.
    pub fn start(&self, arguments: &str) -> Started {
        let words = shlex::split(arguments).unwrap();
        let mut started = self.spawn(self.command(BINARY).args(&words));
        if env!("CARGO_CRATE_NAME") == "e2e"
            && words.first().is_some_and(|word| word == "run")
            && !arguments.contains("--replay")
        {
            let mut replay = self.command(BINARY);
            replay.args(words.iter().take_while(|word| !word.starts_with('-')));
            started.replay = Some(replay);
        }
        started
    }

    pub fn run(&self, arguments: &str) -> Finished {
        self.start(arguments).finish()
    }
}

impl Started {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn await_text(&mut self, text: &str) {
        until(text, || {
            let has_exited = self.has_exited();
            let is_there = self.text().contains(text);
            assert!(is_there || !has_exited, "it ended without saying {text:?}:\n{}", self.text());
            is_there.then_some(())
        });
    }

    pub fn timeline(&self) -> String {
        fs::read_to_string(self.artifacts.join("timeline.jsonl")).unwrap_or_default()
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.id().cast_signed()).unwrap(), signal).unwrap();
    }

    pub fn kill(mut self) -> Finished {
        self.child.kill().unwrap();
        self.finish()
    }

    pub fn finish(mut self) -> Finished {
        let finished = Finished {
            code: self.child.wait().unwrap().code(),
            text: self.text(),
            artifacts: self.artifacts.clone(),
            _folder: self.folder.clone(),
        };
        if let Some(replay) = self.replay.take() {
            finished.assert_replays_the_same(replay);
        }
        finished
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

impl Finished {
    fn assert_replays_the_same(&self, mut replay: Command) {
        let read = |folder: &Path| serde_json::from_slice::<Value>(&fs::read(folder.join("results.json")).ok()?).ok();
        let Some(live) = read(&self.artifacts).filter(|results| results["finished"] == true) else { return };
        let cases = live["cases"].as_array().unwrap();
        let output = TempDir::new().unwrap();
        for case in cases {
            replay.args(["--id", case["id"].as_str().unwrap()]);
        }
        let said = replay.arg("--replay").arg(&self.artifacts).arg("--artifacts").arg(output.path()).output().unwrap();
        let again = read(output.path()).unwrap_or_else(|| panic!("no replay: {said:?}"));
        for case in cases {
            let replayed = again["cases"].as_array().unwrap().iter().find(|other| other["id"] == case["id"]).unwrap();
            let [message, replayed_message] = [case, replayed].map(|one| one["message"].as_str().unwrap());
            let needs_a_secret = replayed["verdict"] == "blocked"
                && ["leaves out", "lacks the command's output"].iter().any(|words| replayed_message.contains(words));
            let is_the_same = replayed["verdict"] == case["verdict"]
                && (message == replayed_message || message.contains("[redacted]"));
            assert!(
                is_the_same || needs_a_secret,
                "{} replays as {}:\n{replayed_message}\nLive it was {}:\n{message}",
                case["id"],
                replayed["verdict"],
                case["verdict"]
            );
        }
    }

    /// For a command that wrote its reports elsewhere.
    pub fn with_artifacts(self, artifacts: PathBuf) -> Self {
        Self { artifacts, ..self }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.text);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.text.contains(text), "no {text:?} in:\n{}", self.text);
        self
    }

    pub fn file(&self, name: &str) -> String {
        fs::read_to_string(self.artifacts.join(name)).unwrap_or_else(|error| panic!("{name}: {error}\n{}", self.text))
    }

    pub fn results(&self) -> Value {
        serde_json::from_str(&self.file("results.json")).unwrap()
    }

    pub fn case(&self, id: &str) -> Value {
        self.results()["cases"]
            .as_array()
            .unwrap()
            .iter()
            .find(|case| case["id"] == id)
            .unwrap_or_else(|| panic!("no case {id}"))
            .clone()
    }

    /// The case has the verdict, and its message holds `words`.
    #[track_caller]
    pub fn judged(self, id: &str, verdict: &str, words: &str) -> Self {
        let case = self.case(id);
        assert!(
            case["verdict"] == verdict && case["message"].as_str().unwrap().contains(words),
            "{id} is not {verdict} with {words:?}:\n{}",
            self.text
        );
        self
    }

    /// Each entry of `left_changed`, as `OBJECT: HOW`.
    pub fn left_changed(&self) -> Vec<String> {
        let line = |left: &Value| format!("{}: {}", left["object"].as_str().unwrap(), left["how"].as_str().unwrap());
        self.results()["left_changed"].as_array().unwrap().iter().map(line).collect()
    }

    /// The console and every artifact.
    pub fn all_output(&self) -> String {
        let files =
            walkdir::WalkDir::new(&self.artifacts).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        files.map(|entry| fs::read_to_string(entry.path()).unwrap()).chain([self.text.clone()]).collect()
    }
}

/// Lets the process end, and returns its peak resident memory in MB. Its children do not count.
pub fn with_peak_memory(mut started: Started) -> (Finished, u64) {
    let mut peak = 0;
    while !started.has_exited() {
        let status = fs::read_to_string(format!("/proc/{}/status", started.id())).unwrap_or_default();
        peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok())
            .unwrap_or(peak);
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    (started.finish(), peak / 1000)
}
