//! Everything about a case that is known before it runs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::step::TableStep;
use crate::actions::Touch;
use crate::model::{Expectation, JsonPath, Mode, Need, Objects, OutlineStep, Requires};
use crate::parse::{At, Parsed, Place, words};
use crate::timeline::CaseInfo;

/// Steps tend to repeat their neighbours, and a repeat that slips through is harmless.
const NEIGHBOURS: usize = 32;

words! {
    /// How much a case matters, in Polarion's terms.
    pub enum Importance {
        /// The most.
        Critical = "critical",
        /// More than usual.
        High = "high",
        /// The default.
        Medium = "medium",
        /// The least.
        Low = "low",
    }
}

/// A case, less its steps.
#[derive(Clone, Debug)]
pub struct CaseMeta {
    /// Unique in a run. A row of a `for-each` has its label after it, in brackets.
    pub id: String,
    /// One line.
    pub title: String,
    /// For Polarion and for bug drafts.
    pub description: String,
    /// The id of its work item.
    pub polarion: Option<String>,
    /// For Polarion.
    pub importance: Importance,
    /// The bugs that it guards against.
    pub bugs: Vec<String>,
    /// Words to select it by.
    pub tags: Vec<String>,
    /// Why the case is left out unless it is asked for by id or by file.
    pub opt_in: Option<String>,
    /// Its row of a `for-each`.
    pub parameters: BTreeMap<String, String>,
    /// The clusters that it is for.
    pub requires: Requires,
    /// The operators that it may upset. A case that changes something and does not say runs alone.
    pub disturbs: Option<Vec<String>>,
    /// What its operators will damage, and the undo makes as it was.
    pub preserve: Vec<Objects>,
    /// The guards that span its steps.
    pub throughout: Vec<Expectation>,
    /// What must hold before the lab counts as given back.
    pub recovered: Vec<Expectation>,
    /// How long the undo and the recovery may take.
    pub recover_within: Duration,
    /// What it looks at.
    pub watches: Vec<Objects>,
    /// The fields of those that its steps look at.
    pub fields: Vec<(Objects, JsonPath)>,
    /// What it may change.
    pub changes: Vec<Objects>,
    /// The Secrets that its commands may print.
    pub mentions: Vec<Objects>,
    /// The part of `needs` that the case states, because no step shows it.
    pub stated_needs: BTreeSet<Need>,
    /// What it uses beyond reading and writing objects.
    pub needs: BTreeSet<Need>,
    /// The longest that its steps can take, if each selection has one member.
    pub limit: Duration,
    /// What each further member of a selection adds to that.
    pub limit_for_each: Vec<(Objects, Duration)>,
    /// Its steps, as a table.
    pub outline: Vec<OutlineStep>,
    /// Where it is written.
    pub place: Place,
}

/// The text, if it can be part of a file's name. `what` is what it is meant to be.
pub fn plain_word(At { value: text, place }: At<String>, what: &str) -> Parsed<String> {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if is_plain && text.len() <= 200 {
        return Ok(text);
    }
    Err(place.error(format!("`{text}` is not {what}; use letters, digits, `-`, `_` and `.`")))
}

fn add(list: &mut Vec<Objects>, objects: &Objects) {
    if !list.iter().rev().take(NEIGHBOURS).any(|listed| listed == objects) {
        list.push(objects.clone());
    }
}

impl CaseMeta {
    /// A case that does nothing yet.
    pub fn new(id: At<String>, title: &str, place: Place) -> Parsed<Self> {
        Ok(Self {
            id: plain_word(id, "an id")?,
            title: title.trim().to_owned(),
            description: String::new(),
            polarion: None,
            importance: Importance::Medium,
            bugs: Vec::new(),
            tags: Vec::new(),
            opt_in: None,
            parameters: BTreeMap::new(),
            requires: Requires::default(),
            disturbs: None,
            preserve: Vec::new(),
            throughout: Vec::new(),
            recovered: Vec::new(),
            recover_within: Duration::from_secs(20 * 60),
            watches: Vec::new(),
            fields: Vec::new(),
            changes: Vec::new(),
            mentions: Vec::new(),
            stated_needs: BTreeSet::new(),
            needs: BTreeSet::new(),
            limit: Duration::ZERO,
            limit_for_each: Vec::new(),
            outline: Vec::new(),
            place,
        })
    }

    /// Sets the clusters that it is for.
    pub fn require(&mut self, requires: Requires) {
        self.watches.extend(requires.objects().cloned());
        self.requires = requires;
    }

    /// Adds an operator that it may upset.
    pub fn disturb(&mut self, operator: At<String>) -> Parsed<()> {
        let operators = self.disturbs.get_or_insert_default();
        operators.push(plain_word(operator, "an operator's name")?);
        operators.sort();
        operators.dedup();
        Ok(())
    }

    /// Adds objects to be made as they were.
    pub fn add_preserved(&mut self, objects: Objects) {
        self.changes.push(objects.clone());
        self.preserve.push(objects);
    }

    /// Adds a guard that spans its steps.
    pub fn add_throughout(&mut self, guard: Expectation) -> Parsed<()> {
        if !guard.is_open_ended() {
            return Err(guard.place.error("`throughout` takes `stays` and `never`, without `for`"));
        }
        self.watches.extend(guard.watched().cloned());
        self.throughout.push(guard);
        Ok(())
    }

    /// Adds a check on the recovery.
    pub fn add_recovered(&mut self, check: Expectation) -> Parsed<()> {
        if !matches!(check.mode, Mode::Is(_)) {
            return Err(check.place.error("only `is` can stand here"));
        }
        self.watches.push(check.objects.clone());
        self.recovered.push(check);
        Ok(())
    }

    /// Takes in what `step` watches, changes and needs.
    pub(super) fn account_for(&mut self, step: &TableStep) {
        for objects in step.watched() {
            add(&mut self.watches, objects);
        }
        for (objects, path) in step.expect.iter().flat_map(Expectation::fields) {
            if !self
                .fields
                .iter()
                .rev()
                .take(NEIGHBOURS)
                .any(|(listed, own)| listed.kind == objects.kind && own.to_string() == path.to_string())
            {
                self.fields.push((objects.clone(), path.clone()));
            }
        }
        let outlook = step.outlook();
        for (touch, objects) in &outlook.footprint {
            add(if *touch == Touch::Prints { &mut self.mentions } else { &mut self.changes }, objects);
        }
        self.needs.extend(outlook.needs);
        self.limit += step.longest();
        self.limit_for_each.extend(outlook.for_each.map(|nodes| (nodes, outlook.longest)));
        self.outline.push(step.outline());
    }

    /// Whether it changes the lab.
    pub fn is_disruptive(&self) -> bool {
        !self.changes.is_empty() || self.needs.contains(&Need::Upgrade) || self.needs.contains(&Need::Hosts)
    }

    /// The operators that it may upset.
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

impl From<&CaseMeta> for CaseInfo {
    fn from(meta: &CaseMeta) -> Self {
        let closing = [("Throughout the case", &meta.throughout), ("After the undo", &meta.recovered)];
        let closing = closing.into_iter().filter(|(_, checks)| !checks.is_empty()).map(|(title, checks)| OutlineStep {
            title: title.into(),
            expected: checks.iter().map(ToString::to_string).collect(),
            ..OutlineStep::default()
        });
        Self {
            id: meta.id.clone(),
            title: meta.title.clone(),
            description: meta.description.clone(),
            polarion: meta.polarion.clone(),
            importance: meta.importance.word().into(),
            bugs: meta.bugs.clone(),
            tags: meta.tags.clone(),
            parameters: meta.parameters.clone(),
            disturbs: meta.disturbed().to_vec(),
            place: meta.place.to_string(),
            outline: meta.outline.iter().cloned().chain(closing).collect(),
        }
    }
}
