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

use crate::engine::RustCase;
use crate::harness::{Suite, guard_output};
use crate::redact::{presentable, redact};
use crate::timeline::Exit;

/// The whole command line of `operator-e2e`, with `cases` in place of the built-in suites.
///
/// They can then be listed, planned, sharded, replayed and exported like those.
///
/// ```no_run
/// use operator_e2e::{Expect, Meta, RustCase, State, Step};
///
/// fn main() -> std::process::ExitCode {
///     let meta = Meta::new("dns-is-well", "The DNS operator is healthy").watches("co/dns");
///     let step = || Step::new("Look at it").expect(Expect::operator("dns").is(State::healthy()));
///     operator_e2e::main([RustCase::new(meta, async move |cx| cx.step(step()).await)])
/// }
/// ```
pub fn main(cases: impl IntoIterator<Item = RustCase>) -> ExitCode {
    run_with(&Suite::Outside(cases.into_iter().collect()))
}

/// The command line, on the cases of `suite`.
pub fn run_with(suite: &Suite) -> ExitCode {
    guard_output(true);
    let outcome = match Cli::try_parse() {
        Ok(cli) => dispatch(suite, cli.command),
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

fn dispatch(suite: &Suite, command: Command) -> Result<Exit> {
    match command {
        Command::Run(arguments) => match &arguments.replay {
            Some(source) => block_on(replay::replay(suite, &arguments, source)),
            None => block_on(lab_commands::run(suite, *arguments)),
        },
        Command::Restore(arguments) => block_on(restore::restore(*arguments)),
        Command::Doctor { select, target, run } => block_on(lab_commands::doctor(suite, &select, &target, &run)),
        Command::Sandbox { stand_ins, lab, time_scale } => {
            block_on(lab_commands::sandbox(&stand_ins, lab.as_deref(), time_scale))
        }
        Command::Audit(arguments) => block_on(audit::audit(&arguments)),
        Command::List { select } => authoring::list(suite, &select),
        Command::Check { select } => authoring::check(suite, &select),
        Command::Plan { select, target, run } => authoring::plan(suite, &select, &target, &run),
        Command::New { path } => authoring::new(&path),
        Command::Schema { kind } => Ok(authoring::schema(kind)),
        Command::Completions { shell } => Ok(authoring::completions(shell)),
        Command::Report { folders, baseline, artifacts } => reporting::report(&folders, &baseline, artifacts),
        Command::Polarion(command) => reporting::polarion(suite, command),
    }
}
