//! `run`, `doctor` and `sandbox`.

use std::path::Path;

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

use super::arguments::RunCommand;
use super::complain;
use crate::access::LabFile;
use crate::engine::{Stop, conclude_unrun, doctor::examine, run_suite};
use crate::harness::{Recording, RunArgs, SelectArgs, Signals, StandInArgs, Suite, TargetArgs, artifacts};
use crate::redact::presentable;
use crate::report::console::{Console, say, summary};
use crate::sandbox::Sandbox;
use crate::timeline::{CaseInfo, Event, Exit};

/// Runs the selected cases, and writes the reports.
pub async fn run(suite: &Suite, command: RunCommand) -> Result<Exit> {
    let cases = command.select.select(suite, false)?;
    let plan = command.target.plan()?;
    let (mut settings, header) = command.run.resolve(&plan)?;
    let baseline = command.baseline.as_deref().map(artifacts::read_results).transpose()?;
    let folder = artifacts::create(command.run.artifacts)?;
    let mut signals = Signals::catch()?;
    let interrupt = CancellationToken::new();
    settings.artifacts.clone_from(&folder);
    settings.named = cases.iter().flat_map(|case| case.meta.named()).collect();
    let recording = Recording::start(header, Some(&folder), Some(Console::default()), baseline)?;
    for case in cases.iter() {
        recording.log.emit(Event::Selected(Box::new(CaseInfo::from(&case.meta))));
    }
    // A run that is killed outright must not leave an earlier run's reports, or none.
    recording.report().await.1?;
    say(&format!("running {} cases on {}", cases.len(), presentable(&plan.lab.name)));
    let work = async {
        let launch = plan.launch(settings, &recording.log, &interrupt).await;
        match &launch {
            Ok(launch) => {
                run_suite(&launch.session, &cases, command.repeat.into()).await;
                launch.note_crashes();
            }
            Err(error) => cases
                .iter()
                .for_each(|case| conclude_unrun(&recording.log, &case.meta.id, &Stop::blocked(format!("{error:#}")))),
        }
        launch
    };
    let launch = tokio::select! {
        launch = work => Some(launch),
        () = signals.interrupt(&recording, &interrupt) => None,
    };
    recording.log.emit(Event::RunEnded);
    let (results, written) = recording.report().await;
    say(&format!("\n{}\nreports: {}", summary(&results), folder.display()));
    drop(launch);
    // A signal can cut a recovery or a repeat short, and leave nothing but passes behind.
    let least = if interrupt.is_cancelled() { Exit::Blocked } else { Exit::Success };
    Ok(results.exit().max(written.map_or_else(|error| complain(&error, Exit::Blocked), |()| least)))
}

/// Prints what would keep the cases from running.
pub async fn doctor(suite: &Suite, select: &SelectArgs, target: &TargetArgs, run: &RunArgs) -> Result<Exit> {
    let cases = select.select(suite, false)?;
    let plan = target.plan()?;
    let launch = match plan.look(run.resolve(&plan)?.0).await {
        Ok(launch) => launch,
        Err(error) => {
            say(&presentable(&format!("FAIL: route: {error:#}")));
            return Ok(Exit::Blocked);
        }
    };
    let diagnoses = examine(&launch.session, &cases).await;
    for diagnosis in &diagnoses {
        say(&presentable(&format!(
            "{} {}: {}",
            if diagnosis.outcome == Exit::Success { "ok:  " } else { "FAIL:" },
            diagnosis.subject,
            diagnosis.detail
        )));
    }
    Ok(diagnoses.iter().map(|diagnosis| diagnosis.outcome).max().unwrap_or(Exit::Success))
}

/// Keeps a sandbox up until a signal comes.
pub async fn sandbox(stand_ins: &StandInArgs, lab_file: Option<&Path>, time_scale: Option<f64>) -> Result<Exit> {
    let lab = lab_file.map(LabFile::read).transpose()?.unwrap_or_default();
    ensure!(lab_file.is_none() || lab.sandbox.is_some(), "this lab file has no `sandbox`");
    let (options, _) = stand_ins.options(&lab, None, time_scale)?;
    let hint = format!("--time-scale {} --allow upgrade --upgrade-to {}", options.time_scale, options.upgrade_image());
    let sandbox = match tokio::task::spawn_blocking(move || Sandbox::start(&options)).await? {
        Ok(sandbox) => sandbox,
        Err(error) => return Ok(complain(&error, Exit::Blocked)),
    };
    let mut signals = Signals::catch()?;
    say(&sandbox.kubeconfig().display().to_string());
    eprintln!(
        "This cluster has stand-in operators: it is not OpenShift.\nTo run cases on it, add: --kubeconfig {} {hint}\nCtrl-C stops it.",
        sandbox.kubeconfig().display()
    );
    signals.next().await;
    Ok(Exit::Success)
}
