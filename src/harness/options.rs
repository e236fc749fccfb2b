//! The options of a run, whether it starts from the command line or from a test.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;

use super::target::Plan;
use crate::access::files::read_text;
use crate::changes::UpgradeRequest;
use crate::engine::Settings;
use crate::judge::KnownIssue;
use crate::model::{Grant, Need};
use crate::parse::{Node, Place, Typed, parse_duration};
use crate::timeline::{FORMAT, Header, Polarion};

/// The options that `run` and the fixture share.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Run")]
pub struct RunArgs {
    /// How many independent cases run at once
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..))]
    jobs: u16,
    /// Start no case that could not finish and recover within this time of the start
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub deadline: Option<Duration>,
    /// Permit cases that need it: upgrade, reboot, destroy
    #[arg(long, value_name = "WHAT", value_delimiter = ',', value_parser = parse_grant)]
    allow: Vec<Need>,
    /// The release image for upgrade cases
    #[arg(long, value_name = "IMAGE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    upgrade_to: Option<String>,
    /// Skip the release's signature check and preconditions, as for a nightly
    #[arg(long, requires = "upgrade_to")]
    upgrade_force: bool,
    /// Failures that filed bugs excuse
    #[arg(long, value_name = "FILE")]
    pub known_issues: Option<PathBuf>,
    /// Count warnings as errors
    #[arg(long)]
    strict: bool,
    /// How long to wait for a lab that a live run holds
    #[arg(long, value_name = "D", default_value = "10m", value_parser = parse_duration)]
    lock_wait: Duration,
    /// Where the reports go [default: $ARTIFACT_DIR, else a new folder under artifacts/]
    #[arg(long, value_name = "DIR")]
    pub artifacts: Option<PathBuf>,
    /// Also write polarion.xml, for this project
    #[arg(long, value_name = "KEY", env = "POLARION_PROJECT")]
    polarion_project: Option<String>,
}

fn parse_grant(text: &str) -> Result<Need, String> {
    Grant::read(&Node::string(&Place::built_in(), text)).map(|Grant(need)| need).map_err(|error| error.cause)
}

/// The entries of the file, if one is given.
pub fn read_known_issues(path: Option<&Path>) -> Result<Vec<KnownIssue>> {
    path.map_or(Ok(Vec::new()), |path| Ok(KnownIssue::parse_file(&path.display().to_string(), &read_text(path)?)?))
}

impl Plan {
    /// The settings of a command that runs no case.
    pub fn settings(&self) -> Settings {
        let upgrade =
            self.stand_ins.as_ref().map(|options| UpgradeRequest { image: options.upgrade_image(), force: false });
        Settings {
            pace: self.pace,
            allow: self.lab.allow.clone(),
            upgrade,
            jobs: 1,
            lock_wait: Duration::ZERO,
            outage_wait: self.outage_wait,
            deadline: None,
            artifacts: PathBuf::new(),
            known_issues: Vec::new(),
            today: self.header().date(),
            named: std::collections::HashSet::new(),
        }
    }

    /// The first event of a run on this target.
    pub fn header(&self) -> Header {
        Header {
            format: FORMAT,
            started: Timestamp::now(),
            lab: self.lab.name.clone(),
            stand_ins: self.stand_ins.is_some(),
            target_arguments: self.arguments.clone(),
            time_scale: self.pace.scale,
            shortest_deadline_seconds: self.pace.shortest_deadline.as_secs_f64(),
            polarion: self.lab.polarion.clone(),
            ..Header::default()
        }
    }
}

impl RunArgs {
    /// The settings, less the artifacts folder, which is made only once everything else has been checked.
    pub fn resolve(&self, plan: &Plan) -> Result<(Settings, Header)> {
        let known_issues = read_known_issues(self.known_issues.as_deref())?;
        let mut settings = plan.settings();
        let mut header = plan.header();
        settings.allow.extend(&self.allow);
        settings.upgrade = self
            .upgrade_to
            .clone()
            .map(|image| UpgradeRequest { image, force: self.upgrade_force })
            .or(settings.upgrade);
        if let Some(project) = self.polarion_project.clone().filter(|project| !project.is_empty()) {
            header.polarion = Some(Polarion { project, ..header.polarion.unwrap_or_default() });
        }
        Ok((
            Settings {
                jobs: self.jobs.into(),
                lock_wait: self.lock_wait,
                deadline: self.deadline,
                known_issues: known_issues.clone(),
                ..settings
            },
            Header { strict: self.strict, known_issues, ..header },
        ))
    }
}
