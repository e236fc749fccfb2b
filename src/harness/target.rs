//! Which cluster a command is for. The ambient kubeconfig, context and pod credentials never are.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use crate::access::ssh::Destination;
use crate::access::{Access, Additions, DEFAULT_KUBECONFIG, LabFile, Program};
use crate::api::OUTAGE_WAIT;
use crate::model::Need;
use crate::model::{Pace, Version};
use crate::parse::parse_duration;
use crate::sandbox::{Bug, KIND_TIME_SCALE, KindOptions, SandboxOptions, TIME_SCALE};
use crate::text::shell_word;

/// With stand-ins at their default pace, no deadline gets shorter than this.
const SHORTEST_DEADLINE: Duration = Duration::from_secs(5);

/// What the stand-ins are to be like.
#[derive(Args, Clone, Debug, Default)]
#[group(skip)]
#[command(next_help_heading = "Stand-ins")]
pub struct StandInArgs {
    /// The OpenShift release that the stand-ins follow [default: 4.22]
    #[arg(long, value_name = "V")]
    release: Option<Version>,
    /// Switch one defect on in the stand-ins
    #[arg(long, value_name = "NAME", hide_possible_values = true, long_help = bug_help())]
    bug: Option<Bug>,
    /// The platform that the stand-ins report [default: BareMetal]
    #[arg(long, value_parser = ["BareMetal", "AWS", "Nutanix"])]
    platform: Option<String>,
    /// Have the samples stand-in find no registry
    #[arg(long)]
    disconnected: bool,
    /// A folder of CRDs to install in place of the built-in ones
    #[arg(long, value_name = "DIR")]
    crds: Option<PathBuf>,
    /// Apply the manifests of this file or folder at the start
    #[arg(long, value_name = "PATH")]
    install: Vec<PathBuf>,
    /// Run this local program wherever a pod has a container of this name
    #[arg(long, value_name = "CONTAINER=FILE")]
    program: Vec<Program>,
    /// Keep containers of this name from ever becoming Ready
    #[arg(long, value_name = "CONTAINER")]
    never_ready: Vec<String>,
}

fn bug_help() -> String {
    let bugs = <Bug as clap::ValueEnum>::value_variants().iter().filter_map(clap::ValueEnum::to_possible_value);
    bugs.fold("Switch one defect on in the stand-ins:".into(), |help, bug| {
        format!("{help}\n  {}: {}", bug.get_name(), bug.get_help().map(ToString::to_string).unwrap_or_default())
    })
}

impl StandInArgs {
    fn is_given(&self) -> bool {
        self.release.is_some()
            || self.bug.is_some()
            || self.platform.is_some()
            || self.disconnected
            || self.crds.is_some()
            || !(self.install.is_empty() && self.program.is_empty() && self.never_ready.is_empty())
    }

    /// The sandbox that they describe, on top of what `lab` says of it, and the pace of its cases.
    pub fn options(
        &self,
        lab: &LabFile,
        kind: Option<KindOptions>,
        scale: Option<f64>,
    ) -> Result<(SandboxOptions, Pace)> {
        let from_file = lab.sandbox.clone().unwrap_or_default();
        let mut options = SandboxOptions::new(self.release.or(from_file.release), self.bug)?;
        options.platform = self.platform.clone().unwrap_or(options.platform);
        options.disconnected = self.disconnected;
        options.crds.clone_from(&self.crds);
        options.kind = kind;
        options.add(&from_file)?;
        options.add(&Additions {
            release: None,
            install: self.install.clone(),
            programs: self.program.clone(),
            never_ready: self.never_ready.clone(),
        })?;
        options.check()?;
        let fast = if options.kind.is_some() { KIND_TIME_SCALE } else { TIME_SCALE };
        let exact = scale.or(lab.time_scale).or(options.has_real_operators().then_some(1.0));
        let pace = exact.map_or(Pace { scale: fast, shortest_deadline: SHORTEST_DEADLINE }, Pace::exactly);
        options.time_scale = pace.scale;
        Ok((options, pace))
    }
}

/// Which cluster a command is for, and how to treat it.
#[derive(Args, Clone, Debug, Default)]
#[group(skip)]
#[command(next_help_heading = "Target")]
pub struct TargetArgs {
    /// A local control plane with stand-in operators (the default)
    #[arg(long, group = "target")]
    sandbox: bool,
    /// A kind cluster with stand-in operators
    #[arg(long, group = "target")]
    kind: bool,
    /// Any cluster that is directly reachable
    #[arg(long, group = "target", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// A lab, through its provisioning host
    #[arg(long, group = "target", value_name = "[USER@]HOST[:PORT]")]
    ssh: Option<String>,
    /// A lab as a file describes it [env: E2E_LAB]
    #[arg(long, group = "target", value_name = "FILE")]
    lab: Option<PathBuf>,
    /// The kubeconfig's context, if not its current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig's path on the lab host [default: ~/clusterconfigs/auth/kubeconfig]
    #[arg(long, value_name = "PATH")]
    remote_kubeconfig: Option<String>,
    /// Multiply the durations of cases and health gates, but not `tolerate` [default: 1; less with stand-ins]
    #[arg(long, value_name = "F", value_parser = LabFile::parse_time_scale)]
    time_scale: Option<f64>,
    /// How long verdicts and undo wait for a lost connection [default: 2m]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    outage_wait: Option<Duration>,
    /// Reuse the kind cluster of this name, or create it
    #[arg(long, value_name = "NAME")]
    kind_name: Option<String>,
    /// The node image, if not kind's stock one
    #[arg(long, value_name = "IMAGE")]
    kind_image: Option<String>,
    /// A kind configuration file, for more nodes
    #[arg(long, value_name = "FILE")]
    kind_config: Option<PathBuf>,
    /// Keep the kind cluster afterwards
    #[arg(long)]
    kind_keep: bool,
    #[command(flatten)]
    stand_ins: StandInArgs,
}

/// A target that has been checked, but not touched.
#[derive(Clone)]
pub struct Plan {
    /// With stand-ins, its kubeconfig is filled in once they run.
    pub lab: LabFile,
    pub stand_ins: Option<SandboxOptions>,
    pub pace: Pace,
    pub outage_wait: Duration,
    /// The arguments that name this target again.
    pub arguments: String,
}

impl TargetArgs {
    /// Whether an option names a target.
    pub fn has_flag(&self) -> bool {
        self.sandbox || self.kind || self.kubeconfig.is_some() || self.ssh.is_some() || self.lab.is_some()
    }

    /// Whether an option or the environment does.
    pub fn is_given(&self) -> bool {
        self.has_flag() || std::env::var_os("E2E_LAB").is_some()
    }

    /// The factor for durations, if one is given.
    pub fn time_scale(&self) -> Option<f64> {
        self.time_scale
    }

    fn lab_file(&self) -> Result<Option<PathBuf>> {
        const CHOICES: &str = "Name a real cluster with --kubeconfig FILE, --ssh HOST or --lab FILE, or ask for stand-in operators with --sandbox";
        match std::env::var_os("E2E_LAB") {
            _ if self.has_flag() => Ok(self.lab.clone()),
            Some(path) if path.is_empty() => bail!("E2E_LAB is set but empty. {CHOICES}"),
            None if std::env::var_os("KUBECONFIG").is_some() => {
                bail!("KUBECONFIG is set, but is never used by itself. {CHOICES}")
            }
            path => Ok(path.map(PathBuf::from)),
        }
    }

    /// Checks the options against each other, and reads the lab file.
    pub fn plan(&self) -> Result<Plan> {
        let has_kind_option =
            self.kind_name.is_some() || self.kind_image.is_some() || self.kind_config.is_some() || self.kind_keep;
        ensure!(self.kind || !has_kind_option, "the --kind-… options go with --kind");
        let flag = |name: &str, value: &str| format!("--{name} {}", shell_word(value));
        let (mut lab, mut arguments) = match (self.lab_file()?, &self.kubeconfig, &self.ssh) {
            (Some(path), ..) => (LabFile::read(&path)?, flag("lab", &path.to_string_lossy())),
            (_, Some(path), _) => (
                LabFile { name: "cluster".into(), kubeconfig: path.display().to_string(), ..LabFile::default() },
                flag("kubeconfig", &path.to_string_lossy()),
            ),
            (.., Some(text)) => {
                let ssh: Destination = text.parse().map_err(anyhow::Error::msg).context("--ssh")?;
                (
                    LabFile {
                        name: ssh.host.clone(),
                        ssh: Some(ssh),
                        kubeconfig: DEFAULT_KUBECONFIG.into(),
                        ..LabFile::default()
                    },
                    flag("ssh", text),
                )
            }
            _ => return self.plan_stand_ins(None),
        };
        if lab.sandbox.is_some() {
            return Ok(Plan { arguments, ..self.plan_stand_ins(Some(lab))? });
        }
        ensure!(
            !self.stand_ins.is_given(),
            "--release, --bug and their like set up stand-ins, and cannot go with {arguments}"
        );
        if let Some(path) = &self.remote_kubeconfig {
            ensure!(lab.ssh.is_some(), "--remote-kubeconfig goes with a lab that is reached over SSH");
            lab.kubeconfig.clone_from(path);
            arguments = format!("{arguments} {}", flag("remote-kubeconfig", path));
        }
        if let Some(context) = &self.context {
            lab.context = Some(context.clone());
            arguments = format!("{arguments} {}", flag("context", context));
        }
        if lab.ssh.is_none() {
            let access = Access::direct(&lab)?;
            if self.kubeconfig.is_some() {
                lab.name = access.config.cluster_url.host().unwrap_or("cluster").trim_start_matches("api.").to_owned();
            }
        }
        let pace = Pace::exactly(self.time_scale.or(lab.time_scale).unwrap_or(1.0));
        Ok(Plan { lab, stand_ins: None, pace, outage_wait: self.outage_wait.unwrap_or(OUTAGE_WAIT), arguments })
    }

    fn plan_stand_ins(&self, lab: Option<LabFile>) -> Result<Plan> {
        ensure!(
            self.context.is_none() && self.remote_kubeconfig.is_none(),
            "--context and --remote-kubeconfig need a real target: --kubeconfig, --ssh or --lab"
        );
        let name = if self.kind { "kind" } else { "sandbox" };
        let kind = self.kind.then(|| KindOptions {
            name: self.kind_name.clone(),
            image: self.kind_image.clone(),
            config: self.kind_config.clone(),
            keep: self.kind_keep,
        });
        let arguments = format!(
            "--{name}{}",
            self.kind_name.as_ref().map(|name| format!(" --kind-name {}", shell_word(name))).unwrap_or_default()
        );
        let mut lab = lab.unwrap_or_else(|| LabFile { name: name.into(), ..LabFile::default() });
        lab.allow.insert(Need::Upgrade);
        let (options, pace) = self.stand_ins.options(&lab, kind, self.time_scale)?;
        Ok(Plan {
            lab,
            stand_ins: Some(options),
            pace,
            outage_wait: self.outage_wait.unwrap_or(OUTAGE_WAIT),
            arguments,
        })
    }
}
