//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::access::LabFile;
use crate::harness::{RunArgs, SelectArgs, StandInArgs, TargetArgs};
use crate::parse::parse_duration;

const EXIT_CODES: &str = "Exit codes: 2 bad usage or input; 4 the lab is not restored; 1 a case failed or a finding is an error; \
                          3 a case was blocked, or all were skipped; 0 otherwise.";

/// End-to-end tests of OpenShift cluster operators: it sees everything, never passes by accident, and gives the lab back.
#[derive(Parser)]
#[command(name = "operator-e2e", version, after_help = format!("Examples:
  operator-e2e run                              the built-in suites, on stand-ins
  operator-e2e run --ssh kni@provisionhost      the same, on a lab
  operator-e2e new my-case.yaml                 a starter case
  operator-e2e audit must-gather.tar.gz         the operator contract, on saved output

{EXIT_CODES}"))]
pub struct Cli {
    #[command(subcommand)]
    pub(super) command: Command,
}

/// The commands.
#[derive(Subcommand)]
pub enum Command {
    /// Run cases, and give the lab back
    #[command(after_help = format!("Examples:
  operator-e2e run --id delete-provisioning-cr --bug provisioning-not-found
  operator-e2e run cases/ --ssh kni@provisionhost --deadline 110m
  operator-e2e run --lab lab7.yaml --tag hosts --allow reboot

{EXIT_CODES}"))]
    Run(Box<RunCommand>),
    /// List cases
    #[command(after_help = "Example:\n  operator-e2e list --tag baremetal")]
    List {
        #[command(flatten)]
        select: SelectArgs,
    },
    /// Validate cases, with no cluster
    #[command(after_help = "Example:\n  operator-e2e check cases/")]
    Check {
        #[command(flatten)]
        select: SelectArgs,
    },
    /// Show each change, its undo and the longest run time, with no cluster
    #[command(after_help = "Example:\n  operator-e2e plan --id delete-provisioning-cr")]
    Plan {
        #[command(flatten)]
        select: SelectArgs,
        #[command(flatten)]
        target: TargetArgs,
        #[command(flatten)]
        run: RunArgs,
    },
    /// Undo what a killed run left, and check a recovery that failed. Safe to repeat
    #[command(
        after_help = "Examples:\n  operator-e2e restore --lab lab7.yaml\n  operator-e2e restore --lab lab7.yaml --list"
    )]
    Restore(Box<RestoreCommand>),
    /// Check the route, credentials, permissions, health, lock and pending undo, changing nothing
    #[command(after_help = "Example:\n  operator-e2e doctor --ssh kni@provisionhost")]
    Doctor {
        #[command(flatten)]
        select: SelectArgs,
        #[command(flatten)]
        target: TargetArgs,
        #[command(flatten)]
        run: RunArgs,
    },
    /// Check the operator contract on saved output or on a live cluster
    #[command(
        after_help = "Examples:\n  operator-e2e audit must-gather.tar.gz\n  operator-e2e audit --lab lab7.yaml --format json"
    )]
    Audit(Box<AuditCommand>),
    /// Keep a sandbox up until Ctrl-C, and print the path of its kubeconfig
    #[command(after_help = "Example:\n  operator-e2e sandbox --release 4.18")]
    Sandbox {
        /// Multiply the stand-ins' delays [default: 0.02; 1 with a program]
        #[arg(long, value_name = "F", value_parser = LabFile::parse_time_scale)]
        time_scale: Option<f64>,
        /// A lab file that has `sandbox`
        #[arg(long, value_name = "FILE")]
        lab: Option<PathBuf>,
        #[command(flatten)]
        stand_ins: StandInArgs,
    },
    /// Rebuild the reports of a run, or merge those of several
    #[command(
        after_help = "Examples:\n  operator-e2e report tonight --baseline yesterday\n  operator-e2e report lab7 lab8 --artifacts merged"
    )]
    Report {
        /// The artifacts folders of runs
        #[arg(value_name = "DIR", required = true)]
        folders: Vec<PathBuf>,
        /// An earlier run to compare with. Give one for each lab
        #[arg(long, value_name = "DIR")]
        baseline: Vec<PathBuf>,
        /// Where the reports go [default: the run's own folder; for several, a new one]
        #[arg(long, value_name = "DIR")]
        artifacts: Option<PathBuf>,
    },
    /// Write test cases for Polarion, or send a file to it
    #[command(subcommand)]
    Polarion(PolarionCommand),
    /// Write a commented starter case
    #[command(after_help = "Example:\n  operator-e2e new cases/my-bug.yaml")]
    New { path: PathBuf },
    /// Print a JSON Schema, for completion in editors
    #[command(after_help = "Example:\n  operator-e2e schema case")]
    Schema { kind: SchemaKind },
    /// Print a completion script
    #[command(after_help = "Example:\n  operator-e2e completions bash")]
    Completions { shell: clap_complete::Shell },
}

/// The arguments of `run`.
#[derive(Args)]
pub struct RunCommand {
    #[command(flatten)]
    pub select: SelectArgs,
    /// Run each case N times, and report the rate. Upgrade cases run once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    pub repeat: u16,
    /// An earlier run to compare with
    #[arg(long, value_name = "DIR")]
    pub baseline: Option<PathBuf>,
    /// Judge the cases against the record of this finished run, with no cluster and no waiting
    #[arg(long, value_name = "DIR", conflicts_with_all = ["target", "repeat", "time_scale", "release", "bug", "platform", "disconnected", "crds"])]
    pub replay: Option<PathBuf>,
    #[command(flatten)]
    pub target: TargetArgs,
    #[command(flatten)]
    pub run: RunArgs,
}

/// The arguments of `restore`.
#[derive(Args)]
pub struct RestoreCommand {
    /// Show the pending and kept entries of the journal, and change nothing
    #[arg(long, group = "errand")]
    pub list: bool,
    /// Give the lab the saved values of this entry, whatever it holds now
    #[arg(long, group = "errand", value_name = "ENTRY")]
    pub force: Option<String>,
    /// Drop this entry, with its saved copy
    #[arg(long, group = "errand", value_name = "ENTRY")]
    pub discard: Option<String>,
    /// How long to wait for a lab that a live run holds. A dead run's lock is always waited out
    #[arg(long, value_name = "D", default_value = "0s", value_parser = parse_duration)]
    pub lock_wait: Duration,
    #[command(flatten)]
    pub target: TargetArgs,
}

/// The arguments of `audit`.
#[derive(Args)]
pub struct AuditCommand {
    /// Output of `oc get`, a must-gather, inspect or Insights folder, an archive of one, or - for standard input
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    #[arg(long, default_value = "text", value_parser = ["text", "json"])]
    pub format: String,
    /// Count warnings as errors
    #[arg(long)]
    pub strict: bool,
    /// Findings that filed bugs excuse
    #[arg(long, value_name = "FILE")]
    pub known_issues: Option<PathBuf>,
    #[command(flatten)]
    pub target: TargetArgs,
}

/// The commands under `polarion`.
#[derive(Subcommand)]
pub enum PolarionCommand {
    /// Print the cases, with their steps and expected results, for the test-case importer
    #[command(after_help = "Example:\n  operator-e2e polarion export --project OSE")]
    Export {
        /// The project's key
        #[arg(long, value_name = "KEY", env = "POLARION_PROJECT")]
        project: String,
        /// Let an import create and overwrite work items. By default it is a dry run
        #[arg(long)]
        overwrite: bool,
        #[command(flatten)]
        select: SelectArgs,
    },
    /// Send results or test cases, and follow the import job
    #[command(after_help = "The credentials are POLARION_USERNAME and POLARION_PASSWORD, or POLARION_TOKEN.\n\n\
                            Example:\n  operator-e2e polarion upload tonight --url https://polarion.example.com/polarion")]
    Upload {
        /// An artifacts folder, its polarion.xml, or the output of `polarion export`
        path: PathBuf,
        /// The server's address, ending in /polarion
        #[arg(long, env = "POLARION_URL", hide_env_values = true)]
        url: String,
        /// The certificate authority to trust, in place of the system's
        #[arg(long, value_name = "FILE")]
        ca_file: Option<PathBuf>,
        /// How long to follow the job
        #[arg(long, value_name = "D", default_value = "10m", value_parser = parse_duration)]
        timeout: Duration,
    },
}

/// The files that have a schema.
#[derive(Clone, Copy, ValueEnum)]
pub enum SchemaKind {
    Case,
    Lab,
}
