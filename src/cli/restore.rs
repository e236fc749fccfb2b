//! `restore`.

use anyhow::{Result, anyhow, ensure};
use tokio_util::sync::CancellationToken;

use super::arguments::RestoreCommand;
use super::complain;
use crate::engine::{Errand, NoSuchEntry, restore_lab};
use crate::harness::{Plan, Recording, Signals};
use crate::journal::{Journal, Listed, Undo};
use crate::redact::presentable;
use crate::report::console::{Console, lab_state, say};
use crate::timeline::{Event, Exit, Results};

/// Works on a lab's journal.
pub async fn restore(command: RestoreCommand) -> Result<Exit> {
    ensure!(command.target.is_given(), "name the lab with --kubeconfig FILE, --ssh HOST or --lab FILE");
    let plan = command.target.plan()?;
    if command.list {
        return Ok(list(&plan).await.unwrap_or_else(|error| complain(&error, Exit::Blocked)));
    }
    let errand = command.force.map(Errand::Force).or(command.discard.map(Errand::Discard)).unwrap_or(Errand::Undo);
    let mut signals = Signals::catch()?;
    let interrupt = CancellationToken::new();
    let recording = Recording::start(plan.header(), None, Some(Console::default()), None)?;
    let work = async {
        let launch = plan.launch(plan.settings(), &recording.log, &interrupt).await?;
        restore_lab(&launch.session, &errand, command.lock_wait).await?;
        ensure!(!interrupt.is_cancelled(), "interrupted by a signal");
        Ok(Journal::list(&launch.session.cluster).await?.iter().flatten().filter(|entry| entry.kept.is_some()).count())
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        () = signals.interrupt(&recording, &interrupt) => Err(anyhow!("interrupted by a signal")),
    };
    recording.log.emit(Event::RunEnded);
    let (results, _) = recording.report().await;
    if outcome.is_ok() || !results.lab_clean {
        say(&conclusion(&errand, &results));
    }
    let exit = match outcome {
        Ok(0) => Exit::Success,
        Ok(kept) => {
            say(&format!("Kept entries: {kept}. They block no run, and `restore --list` shows them."));
            Exit::Success
        }
        Err(error) => complain(&error, if error.is::<NoSuchEntry>() { Exit::Usage } else { Exit::Blocked }),
    };
    Ok(if results.lab_clean { exit } else { Exit::NotRestored })
}

fn conclusion(errand: &Errand, results: &Results) -> String {
    match errand {
        _ if !results.is_as_it_was() => lab_state(results),
        Errand::Force(name) => format!("Applied {name}."),
        Errand::Discard(name) => format!("Dropped {name}."),
        // Only the run that made the changes knew how the rest of the lab was before.
        Errand::Undo if results.touched => "Each change in the lab's journal is undone.".into(),
        Errand::Undo => "Nothing is pending in the lab's journal.".into(),
    }
}

async fn list(plan: &Plan) -> Result<Exit> {
    let entries = Journal::list(&plan.look(plan.settings()).await?.session.cluster).await?;
    if entries.is_empty() {
        say("The lab's journal is empty.");
    }
    for entry in &entries {
        say(&presentable(&describe(entry)));
    }
    Ok(Exit::Success)
}

fn describe(listed: &Listed) -> String {
    let entry = match listed {
        Ok(entry) => entry,
        Err(unusable) => return format!("{}  unusable    {}", unusable.name, unusable.why),
    };
    let state = match (&entry.kept, &entry.undo) {
        (Some(_), _) => "kept",
        (None, Undo::Recover) => "unrecovered",
        (None, _) => "pending",
    };
    let why = entry.kept.as_ref().map(|kept| format!("\n    {}", kept.why)).unwrap_or_default();
    let expiry = entry.expiry().map(|expiry| format!(", expires {}", expiry.strftime("%F"))).unwrap_or_default();
    let what = entry.undo.describe();
    format!("{}  {state:<11} {what}\n    from {}, {:.0}{expiry}{why}", entry.name, entry.owner.case, entry.stored)
}
