//! Everything about a case that is known before it runs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::action::{Action, Via};
use super::step::TableStep;
use crate::model::{Expectation, Objects, Requires};
use crate::parse::{Fields, Node, Parsed, Place};

/// The keys that YAML and Rust cases share.
pub const KEYS: [&str; 15] = [
    "id",
    "title",
    "description",
    "polarion",
    "importance",
    "bugs",
    "tags",
    "opt-in",
    "needs",
    "requires",
    "disturbs",
    "preserve",
    "throughout",
    "recovered",
    "recover-within",
];

#[derive(Clone, Debug)]
pub struct CaseMeta {
    pub id: String,
    pub title: String,
    pub description: String,
    pub polarion: Option<String>,
    pub importance: &'static str,
    pub bugs: Vec<String>,
    pub tags: Vec<String>,
    /// Why the case is left out unless it is asked for by id or by file.
    pub opt_in: Option<String>,
    pub parameters: BTreeMap<String, String>,
    pub requires: Requires,
    pub disturbs: Option<Vec<String>>,
    /// What its operators will damage, and the undo makes as it was.
    pub preserve: Vec<Objects>,
    pub throughout: Vec<Expectation>,
    pub recovered: Vec<Expectation>,
    pub recover_within: Duration,
    pub watches: Vec<Objects>,
    pub changes: Vec<Objects>,
    /// The Secrets that its commands may print.
    pub mentions: Vec<Objects>,
    /// The part of `needs` that the case states, because no step shows it.
    pub stated_needs: BTreeSet<Need>,
    pub needs: BTreeSet<Need>,
    /// The longest that its steps can take.
    pub limit: Duration,
    pub outline: Vec<OutlineStep>,
    pub place: Place,
}

/// What a case uses beyond reading and writing objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Upgrade,
    Reboot,
    Destroy,
    /// A shell on the lab host.
    Ssh,
    /// Changes to hosts, whose reach no list of objects describes.
    Hosts,
}

impl Need {
    pub fn of(action: &Action) -> Vec<Self> {
        match action {
            Action::Upgrade { .. } => vec![Self::Upgrade],
            Action::Run(command) if command.undo.is_some() => vec![Self::Ssh, Self::Hosts],
            Action::Run(_) => vec![Self::Ssh],
            Action::Drain { .. } => vec![Self::Hosts],
            Action::Reboot(power) | Action::PowerOff(power) if power.via == Via::Annotation => {
                vec![Self::Reboot, Self::Hosts]
            }
            Action::Reboot(_) | Action::PowerOff(_) => vec![Self::Reboot, Self::Ssh, Self::Hosts],
            _ => Vec::new(),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Upgrade => "upgrade",
            Self::Reboot => "reboot",
            Self::Destroy => "destroy",
            Self::Ssh => "ssh",
            Self::Hosts => "hosts",
        }
    }

    /// What `--allow` can grant.
    pub const GRANTED: [Self; 3] = [Self::Upgrade, Self::Reboot, Self::Destroy];

    pub fn parse(node: &Node, among: &[Self]) -> Parsed<Self> {
        let name = node.word(&among.iter().map(|need| need.name()).collect::<Vec<_>>())?;
        among.iter().copied().find(|need| need.name() == name).ok_or_else(|| node.error("unknown word"))
    }
}

/// A step as plans, reports and Polarion show it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OutlineStep {
    pub title: String,
    pub command: Option<String>,
    pub undo: Option<String>,
    pub expected: Vec<String>,
}

impl CaseMeta {
    pub(super) fn parse(fields: Fields<'_>, place: &Place) -> Parsed<Self> {
        let plain = |what: &'static str| {
            move |node: &Node| match node.text()? {
                text if text.len() <= 200
                    && text.starts_with(|c: char| c.is_ascii_alphanumeric())
                    && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) =>
                {
                    Ok(text.to_owned())
                }
                text => Err(node.error(format!("`{text}` is not {what}; use letters, digits, `-`, `_` and `.`"))),
            }
        };
        let operators =
            |node: &Node| node.items().iter().map(plain("an operator's name")).collect::<Parsed<BTreeSet<_>>>();
        let stated_needs =
            BTreeSet::from_iter(fields.list("needs", |node| Need::parse(node, &[Need::Reboot, Need::Destroy]))?);
        let mut meta = Self {
            id: plain("an id")(fields.require("id")?)?,
            title: fields.require("title")?.text()?.trim().to_owned(),
            description: fields.optional("description", Node::owned_text)?.unwrap_or_default(),
            polarion: fields.optional("polarion", plain("a Polarion id"))?,
            importance: fields
                .optional("importance", |node| node.word(&["critical", "high", "medium", "low"]))?
                .unwrap_or("medium"),
            bugs: fields.list("bugs", Node::owned_text)?,
            tags: fields.list("tags", Node::owned_text)?,
            opt_in: fields.optional("opt-in", Node::owned_text)?,
            parameters: BTreeMap::new(),
            requires: fields.optional("requires", Requires::parse)?.unwrap_or_default(),
            disturbs: fields
                .get("disturbs")
                .filter(|node| !node.is_null())
                .map(operators)
                .transpose()?
                .map(Vec::from_iter),
            preserve: fields.list("preserve", Node::parse)?,
            throughout: fields.list("throughout", Expectation::parse_throughout)?,
            recovered: fields.list("recovered", Expectation::parse_read)?,
            recover_within: fields.optional("recover-within", Node::duration)?.unwrap_or(Duration::from_secs(20 * 60)),
            watches: Vec::new(),
            changes: Vec::new(),
            mentions: Vec::new(),
            needs: stated_needs.clone(),
            stated_needs,
            limit: Duration::ZERO,
            outline: Vec::new(),
            place: place.clone(),
        };
        let named =
            meta.throughout.iter().chain(&meta.recovered).flat_map(Expectation::watched).chain(meta.requires.objects());
        meta.watches = named.cloned().collect();
        meta.changes.clone_from(&meta.preserve);
        Ok(meta)
    }

    /// Takes in what `step` watches, changes and needs.
    pub(super) fn account_for(&mut self, step: &TableStep) {
        let add = |list: &mut Vec<Objects>, objects: &Objects| {
            // Steps tend to repeat their neighbours, and a repeat that slips through is harmless.
            if !list.iter().rev().take(32).any(|listed| listed == objects) {
                list.push(objects.clone());
            }
        };
        step.watched().for_each(|objects| add(&mut self.watches, objects));
        if let Some(action) = &step.action {
            action.changes().iter().for_each(|objects| add(&mut self.changes, objects));
            self.needs.extend(Need::of(action));
        }
        if let Some(Action::Run(command)) = &step.action {
            self.mentions.extend(command.secrets());
        }
        self.limit += step.longest();
        self.outline.push(step.outline());
    }

    pub fn is_disruptive(&self) -> bool {
        !self.changes.is_empty() || self.needs.contains(&Need::Upgrade) || self.needs.contains(&Need::Hosts)
    }

    pub fn disturbed(&self) -> &[String] {
        self.disturbs.as_deref().unwrap_or_default()
    }

    /// Each object that it looks at, changes or disturbs.
    pub fn named(&self) -> impl Iterator<Item = Objects> {
        let operators = self.disturbed().iter().map(|operator| Objects::operator(operator));
        self.watches.iter().chain(&self.changes).chain(&self.mentions).cloned().chain(operators)
    }

    /// The id without its parameter, which all rows of a `for-each` share.
    pub fn family(&self) -> &str {
        self.id.split('[').next().unwrap_or_default()
    }
}
