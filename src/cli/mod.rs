//! Arguments in, exit code out.

mod arguments;
mod audit;
mod authoring;
mod lab_commands;
mod replay;
mod reporting;
mod restore;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

pub use arguments::Cli;
use arguments::Command;

use crate::harness::guard_output;
use crate::redact::{presentable, redact};
use crate::timeline::Exit;

pub fn main() -> ExitCode {
    guard_output(true);
    let outcome = match Cli::try_parse() {
        Ok(cli) => dispatch(cli.command),
        Err(usage) if !usage.use_stderr() => usage.print().map(|()| Exit::Success).map_err(Into::into),
        Err(usage) => {
            write!(std::io::stderr(), "{}", crate::text::printable(&redact(&usage.to_string()))).ok();
            Ok(Exit::Usage)
        }
    };
    // A command that has touched a cluster returns its own code. An error comes before that.
    ExitCode::from(outcome.unwrap_or_else(|error| complain(&error, Exit::Usage)).code())
}

fn complain(error: &anyhow::Error, exit: Exit) -> Exit {
    writeln!(std::io::stderr(), "error: {}", presentable(&format!("{error:#}"))).ok();
    exit
}

/// One thread, so that nothing is handed between threads on the way from an event to its verdict.
fn block_on(work: impl Future<Output = Result<Exit>>) -> Result<Exit> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

fn dispatch(command: Command) -> Result<Exit> {
    match command {
        Command::Run(arguments) => match &arguments.replay {
            Some(source) => block_on(replay::replay(&arguments, source)),
            None => block_on(lab_commands::run(*arguments)),
        },
        Command::Restore(arguments) => block_on(restore::restore(*arguments)),
        Command::Doctor { select, target, run } => block_on(lab_commands::doctor(&select, &target, &run)),
        Command::Sandbox { stand_ins, time_scale } => block_on(lab_commands::sandbox(&stand_ins, time_scale)),
        Command::Audit(arguments) => block_on(audit::audit(&arguments)),
        Command::List { select } => authoring::list(&select),
        Command::Check { select } => authoring::check(&select),
        Command::Plan { select, target, run } => authoring::plan(&select, &target, &run),
        Command::New { path } => authoring::new(&path),
        Command::Schema { kind } => Ok(authoring::schema(kind)),
        Command::Completions { shell } => Ok(authoring::completions(shell)),
        Command::Report { folders, baseline, artifacts } => reporting::report(&folders, &baseline, artifacts),
        Command::Polarion(command) => reporting::polarion(command),
    }
}
