//! `run`.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::LocalBoxFuture;
use serde_json::Value;

use super::action::{Act, Outlook, Stage, Touch, minutes};
use super::nodes::Nodes;
use crate::access::{NodeAddress, strictly};
use crate::changes::address_of;
use crate::judge::{Check, Verdict, matches_text};
use crate::model::{Need, TextMatcher, Variables, printable_by};
use crate::parse::{Definitions, Either, Node, Parsed, Place, Typed, form};
use crate::redact::is_withheld;
use crate::text::shell_word;
use crate::timeline::{CommandResult, Event, Reply};

/// Runs a command on the lab host or on nodes.
#[derive(Debug)]
pub struct Run {
    /// `None` for the lab host.
    nodes: Option<Nodes>,
    script: String,
    undo: Option<String>,
    /// Not scaled: a shell is no faster with stand-ins.
    timeout: Duration,
    exit: Option<i32>,
    output: Option<TextMatcher>,
}

form! {
    #[derive(Default)]
    struct RunForm {
        /// host, or nodes.
        on: Option<Node>,
        /// It stops at its first failing line or pipe.
        command: String,
        /// It must be safe to run even if the command did not get far.
        undo: Option<String>,
        /// The default is 2m.
        timeout: Option<Duration>,
        /// The status that it must end with.
        exit: Option<i32>,
        /// What it must print.
        output: Option<TextMatcher>,
    }
}

impl Typed for Run {
    fn read(node: &Node) -> Parsed<Self> {
        let RunForm { on, command, undo, timeout, exit, output } = match Either::read(node)? {
            Either::Short(command) => RunForm { command, ..RunForm::default() },
            Either::Long(form) => form,
        };
        let nodes = on.filter(|on| on.scalar() != Some("host")).as_ref().map(Nodes::read).transpose()?;
        Ok(Self { nodes, script: command, undo, timeout: timeout.unwrap_or(minutes(2)), exit, output })
    }

    fn schema(definitions: &mut Definitions) -> Value {
        Either::<String, RunForm>::schema(definitions)
    }
}

impl Run {
    fn expected(&self) -> Option<String> {
        let output = self.output.as_ref().map(|output| format!(" and prints {}", output.text));
        (self.exit.is_some() || output.is_some())
            .then(|| format!("the command exits {}{}", self.exit.unwrap_or(0), output.unwrap_or_default()))
    }

    fn typed(&self, script: &str) -> String {
        match &self.nodes {
            None => format!("{script}  # on the lab host"),
            Some(nodes) => format!("ssh core@{} {}", nodes.word(), shell_word(script)),
        }
    }

    /// Each node, or `None` for the lab host.
    async fn places(&self, stage: &dyn Stage) -> Result<Vec<Option<NodeAddress>>> {
        let Some(Nodes(nodes)) = &self.nodes else { return Ok(vec![None]) };
        let found = stage.cluster().read(nodes).await?;
        ensure!(!found.is_empty(), "{nodes} does not exist, so there is nowhere to run the command");
        found.iter().map(|node| address_of(node).map(Some)).collect()
    }

    async fn run_on(
        &self,
        node: Option<&NodeAddress>,
        stage: &mut dyn Stage,
        variables: &Variables,
    ) -> Result<CommandResult> {
        let cluster = stage.cluster();
        let on = node.map_or("the lab host", |node| &node.name).to_owned();
        let script = strictly(&variables.for_shell(&self.script));
        let output = if let Some(undo) = &self.undo {
            let undo = variables.for_shell(undo);
            let secrets = variables.secrets_in(&undo);
            stage.changes()?.run(node, &script, undo, secrets, self.timeout).await?
        } else {
            let host = cluster.access.host()?;
            let how = format!("{} ran a command with no `undo`", stage.case());
            cluster.log.emit(Event::LeftChanged { object: on.clone(), how });
            host.run(node, &script, self.timeout).await?
        };
        let is_shown = self.expected().is_some() || output.status != 0;
        Ok(CommandResult { on, status: output.status, output: is_shown.then(|| output.text.trim().to_owned()) })
    }
}

impl Act for Run {
    fn outlook(&self) -> Outlook {
        Outlook {
            needs: [Need::Ssh].into_iter().chain(self.undo.as_ref().map(|_| Need::Hosts)).collect(),
            footprint: self
                .undo
                .iter()
                .chain([&self.script])
                .flat_map(|script| printable_by(script))
                .map(|secrets| (Touch::Prints, secrets))
                .collect(),
            longest: self.timeout,
            for_each: self.nodes.as_ref().and_then(Nodes::if_several),
            takes_time: false,
            expected: self.expected(),
        }
    }

    fn command_line(&self) -> String {
        self.typed(&self.script)
    }

    fn undo_in_words(&self) -> Option<String> {
        self.undo.as_ref().map(|undo| self.typed(undo))
    }

    fn perform<'a>(&'a self, stage: &'a mut dyn Stage, variables: &'a Variables) -> LocalBoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            let mut results = Vec::new();
            for node in self.places(stage).await? {
                let result = results.push_mut(self.run_on(node.as_ref(), stage, variables).await?);
                // A command that is no expectation has blocked the case by failing.
                if result.status != 0 && self.expected().is_none() {
                    break;
                }
            }
            Ok(Reply::Ran(results))
        })
    }

    fn judge(&self, reply: Reply, is_recorded: bool, place: &Place) -> Result<Vec<Check>, String> {
        let Reply::Ran(results) = reply else { return Ok(Vec::new()) };
        let mut checks = Vec::new();
        for CommandResult { on, status, output } in results {
            let is_lacking = output.as_deref().is_none_or(|output| is_withheld(&output.into()));
            if is_recorded && is_lacking && self.output.is_some() {
                return Err("the record lacks the command's output, or a part of it".into());
            }
            let prints_it = |wanted: &TextMatcher| matches_text(&wanted.matcher, output.as_deref().unwrap_or_default());
            let fits = status == self.exit.unwrap_or(0) && self.output.as_ref().is_none_or(prints_it);
            let printed = output.map(|output| format!(" and printed {output:?}")).unwrap_or_default();
            let actual = format!("on {on} it exited {status}{printed}");
            let verdict = if fits { Verdict::Passed } else { Verdict::Failed };
            match self.expected() {
                Some(expected) => checks.push(Check::new(verdict, expected, actual, place.to_string())),
                None if fits => {}
                None => return Err(format!("the command failed: {actual}")),
            }
        }
        Ok(checks)
    }
}
