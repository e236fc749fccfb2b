//! The library's way in: an rstest fixture that gives the lab.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use clap::Parser;
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use super::artifacts;
use super::launch::Launch;
use super::options::RunArgs;
use super::recording::Recording;
use super::signals::{Signals, guard_output};
use super::target::TargetArgs;
use crate::engine::{Cx, Stop, conclude_unrun, run_alone};
use crate::judge::Verdict;
use crate::library::Meta;
use crate::report::console::{lab_state, verdict_lines};
use crate::timeline::{CaseInfo, Event, Exit};

#[derive(Parser)]
#[command(name = "E2E_ARGS", no_binary_name = true)]
struct Arguments {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    run: RunArgs,
}

/// What the tests of one process share. It outlives each test's runtime, on a thread of its own.
struct Shared {
    recording: Recording,
    launch: Result<Launch>,
    folder: std::path::PathBuf,
    /// Held for reading by each running case.
    running: RwLock<()>,
}

/// The lab that `E2E_LAB` or `E2E_ARGS` names, or else a sandbox. The tests of one process share it, and its lock.
#[derive(Clone)]
pub struct Lab(Arc<Shared>);

/// The fixture: name a test's argument `lab`.
///
/// # Panics
/// If `E2E_ARGS`, or a file that it names, is not valid.
#[rstest::fixture]
pub fn lab() -> Lab {
    static SHARED: OnceLock<Result<Arc<Shared>, String>> = OnceLock::new();
    match SHARED.get_or_init(|| start().map_err(|error| crate::redact::presentable(&format!("{error:#}")))) {
        Ok(shared) => Lab(shared.clone()),
        Err(error) => panic!("{error}"),
    }
}

fn start() -> Result<Arc<Shared>> {
    guard_output(false);
    let words =
        shlex::split(&std::env::var("E2E_ARGS").unwrap_or_default()).context("E2E_ARGS: a quote is not closed")?;
    let Arguments { target, run } = Arguments::try_parse_from(words)?;
    let plan = target.plan()?;
    let (mut settings, header) = run.resolve(&plan)?;
    // Several test programs may be given the same folder.
    let folder =
        artifacts::create(run.artifacts.or_else(artifacts::of_ci).map(|folder| folder.join(artifacts::fresh_name())))?;
    settings.artifacts.clone_from(&folder);
    let (recording, (ready, started)) =
        (Recording::start(header, Some(&folder), None, None)?, std::sync::mpsc::channel());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let serve = async move {
        let interrupt = CancellationToken::new();
        let launch = plan.launch(settings, &recording.log, &interrupt).await;
        let mut signals = Signals::catch()?;
        let shared = Arc::new(Shared { recording, launch, folder, running: RwLock::new(()) });
        ready.send(shared.clone()).ok();
        let all_undone = async {
            interrupt.cancelled().await;
            shared.running.write().await
        };
        tokio::select! { () = signals.interrupt(&shared.recording, &interrupt) => {}, _ = all_undone => {} }
        let (results, _) = shared.recording.report().await;
        eprintln!("interrupted. {}", lab_state(&results));
        std::process::exit(results.exit().max(Exit::Blocked).code().into())
    };
    std::thread::Builder::new().name("operator-e2e".into()).spawn(move || -> Result<()> { runtime.block_on(serve) })?;
    started.recv().context("cannot catch signals")
}

impl Lab {
    /// Runs `body` as a case, and gives the lab back however it ends. Returns `Passed`, `Skipped` or `Known`.
    ///
    /// If the future is dropped half way, the undo stays in the journal for the next run.
    ///
    /// # Panics
    /// If the case fails or is blocked, if the operator contract has an error, or if the lab is not restored.
    pub async fn case(&self, meta: Meta, body: impl AsyncFnOnce(&mut Cx) -> Result<(), Stop>) -> Verdict {
        let (Shared { recording, launch, folder, running }, mut meta) =
            (&*self.0, meta.build().unwrap_or_else(|error| panic!("{error}")));
        let turn = running.read().await;
        meta.id = unique(&meta.id);
        recording.log.emit(Event::Selected(Box::new(CaseInfo::from(&meta))));
        match launch {
            Ok(launch) => run_alone(&launch.session, &meta, body).await,
            Err(error) => conclude_unrun(&recording.log, &meta.id, &Stop::blocked(format!("{error:#}"))),
        }
        // No test knows that it is the last, so each leaves a finished record.
        recording.log.emit(Event::RunEnded);
        let (results, written) = recording.report().await;
        drop(turn);
        let Some(attempt) =
            results.cases.iter().find(|case| case.info.id == meta.id).and_then(|case| case.attempts.last())
        else {
            panic!("the record was lost: {written:?}")
        };
        let mut trouble: Vec<_> = results
            .findings
            .iter()
            .filter(|finding| finding.is_fatal() && finding.cases.contains(&meta.id))
            .map(crate::report::console::finding_line)
            .collect();
        trouble
            .extend(results.remaining.iter().any(|remaining| remaining.case == meta.id).then(|| lab_state(&results)));
        trouble.extend(written.err().map(|error| format!("{error:#}")));
        let left_changed = if results.left_changed.is_empty() { String::new() } else { lab_state(&results) + "\n" };
        let notice = crate::report::notice_of(&results).unwrap_or_default();
        let text = [
            &[verdict_lines(&meta.id, &crate::redact::presentable(&meta.title), attempt)],
            trouble.as_slice(),
            &[format!("{left_changed}reports: {} {notice}", folder.display())],
        ]
        .concat()
        .join("\n");
        assert!(attempt.verdict < Verdict::Blocked && trouble.is_empty(), "{text}");
        println!("{text}");
        attempt.verdict
    }
}

/// The cases of one `#[rstest]` function may share an id, and must not share a result.
fn unique(id: &str) -> String {
    static USED: parking_lot::Mutex<std::collections::BTreeMap<String, usize>> =
        parking_lot::Mutex::new(std::collections::BTreeMap::new());
    match USED.lock().entry(id.to_owned()).and_modify(|count| *count += 1).or_insert(1) {
        1 => id.to_owned(),
        count => format!("{id}[{count}]"),
    }
}
