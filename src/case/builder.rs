//! The Rust form of a case. It builds the same tree as a file does, so that one parser checks both.

use serde_json::Value;

use super::meta;
use super::meta::{CaseMeta, Need, OutlineStep};
use super::step::TableStep;
use crate::parse::{Content, Node, Parsed, Place, yaml};

/// A part of a case, written as in a case file (`"{Available: True}"`) or computed (`json!({…})`).
///
/// Use JSON for anything that comes from a cluster: it needs no quoting.
#[derive(Clone, Debug)]
pub enum Yaml {
    /// YAML text.
    Text(String),
    /// A computed value.
    Json(Value),
}

impl From<&str> for Yaml {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<Value> for Yaml {
    fn from(value: Value) -> Self {
        Self::Json(value)
    }
}

/// A map under construction. The first fault is kept until the map is used.
#[derive(Clone, Debug)]
struct Draft {
    place: Place,
    entries: Parsed<Vec<(Node, Node)>>,
}

impl Draft {
    #[track_caller]
    fn new() -> Self {
        Self { place: Place::of_caller(), entries: Ok(Vec::new()) }
    }

    fn read(&self, value: impl Into<Yaml>) -> Parsed<Node> {
        match value.into() {
            Yaml::Json(value) => Ok(Node::from_json(&self.place, &value)),
            Yaml::Text(text) => match yaml::document("", &text) {
                Ok(node) => Ok(relocated(node, &self.place)),
                Err(fault) => Err(self.place.error(fault.cause)),
            },
        }
    }

    /// Sets `key`. A repeated key collects its values in a list.
    fn add(mut self, key: &str, value: Parsed<Node>) -> Self {
        self.entries = self.entries.and_then(|mut entries| {
            let value = value?;
            match entries.iter_mut().find(|(name, _)| name.scalar() == Some(key)) {
                Some((_, earlier)) => earlier.content = Content::List([earlier.items(), &[value]].concat()),
                None => entries.push((Node::string(&self.place, key), value)),
            }
            Ok(entries)
        });
        self
    }

    fn text(self, key: &str, text: &str) -> Self {
        let node = Node::string(&self.place, text);
        self.add(key, Ok(node))
    }

    fn yaml(self, key: &str, value: impl Into<Yaml>) -> Self {
        let node = self.read(value);
        self.add(key, node)
    }

    fn finish(self) -> Parsed<Node> {
        Ok(Node { place: self.place, content: Content::Map(self.entries?) })
    }
}

fn relocated(node: Node, place: &Place) -> Node {
    let content = match node.content {
        Content::List(items) => Content::List(items.into_iter().map(|item| relocated(item, place)).collect()),
        Content::Map(entries) => Content::Map(
            entries.into_iter().map(|(key, value)| (relocated(key, place), relocated(value, place))).collect(),
        ),
        scalar => scalar,
    };
    Node { place: place.clone(), content }
}

/// Methods that set one key of a builder to plain text or to YAML.
macro_rules! setters {
    ($($(#[$doc:meta])* $method:ident($key:literal, $form:ident);)*) => { $(setters!(@one $(#[$doc])* $method $key $form);)* };
    (@one $(#[$doc:meta])* $method:ident $key:literal text) => {
        $(#[$doc])*
        pub fn $method(self, text: &str) -> Self { Self(self.0.text($key, text)) }
    };
    (@one $(#[$doc:meta])* $method:ident $key:literal yaml) => {
        $(#[$doc])*
        pub fn $method(self, value: impl Into<Yaml>) -> Self { Self(self.0.yaml($key, value)) }
    };
}

/// An expectation. Each method is the key of the same name in a case file.
///
/// ```
/// use operator_e2e::Expect;
/// let _ = Expect::object("co/baremetal").stays("{Available: True}").lasting("1m").tolerate("2s");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Expect(Draft);

impl Expect {
    /// Begins an expectation about `objects`, written as for `oc`. A failure points to the calling line.
    #[track_caller]
    pub fn object(objects: &str) -> Self {
        Self(Draft::new().text("object", objects))
    }

    setters! {
        /// A fresh read is in this state.
        is("is", yaml);
        /// The object is seen out of this state, and then in it.
        becomes("becomes", yaml);
        /// The state holds unbroken for a time. It may hold already.
        settles("settles", yaml);
        /// The state holds at every moment.
        stays("stays", yaml);
        /// The state holds at no moment.
        never("never", yaml);
        /// The states of this list are seen in order.
        sequence("sequence", yaml);
        /// The deadline, counted from the action's return.
        within("within", text);
        /// `for` in a case file.
        lasting("for", text);
        /// Spells that total less than this do not fail.
        tolerate("tolerate", text);
        /// Spells that are each shorter than this do not fail.
        longest_spell("longest-spell", text);
        /// The most spells that do not fail.
        max_spells("max-spells", yaml);
        /// `while` in a case file: `{object: …, is: …}`.
        only_while("while", yaml);
        /// The clusters that the expectation is for.
        when("when", yaml);
    }

    /// Lets `absent` pass for an object that the case has not seen.
    pub fn never_existed(self) -> Self {
        Self(self.0.text("never-existed", "true"))
    }
}

/// One step: at most one action, and any number of expectations.
#[derive(Clone, Debug)]
#[must_use]
pub struct Step(Draft);

impl Step {
    /// Begins a step.
    #[track_caller]
    pub fn new(title: &str) -> Self {
        Self(Draft::new().text("step", title))
    }

    setters! {
        /// Deletes objects.
        delete("delete", text);
        /// Patches objects: `{object: …, merge: …}` or `{object: …, json: …}`.
        patch("patch", yaml);
        /// Creates or updates the objects of a manifest.
        apply("apply", yaml);
        /// Runs a command: `{on: …, command: …, undo: …}`.
        run("run", yaml);
        /// Cordons nodes and evicts their pods.
        drain("drain", yaml);
        /// Reboots nodes, one at a time.
        reboot("reboot", yaml);
        /// Switches nodes off.
        power_off("power-off", yaml);
        /// The clusters that the step is for.
        when("when", yaml);
    }

    /// Undoes what the case has changed so far.
    pub fn restore(self) -> Self {
        Self(self.0.text("restore", "all"))
    }

    /// Upgrades the cluster, and returns when the upgrade is complete.
    pub fn upgrade(self) -> Self {
        Self(self.0.text("upgrade", "true"))
    }

    /// Adds an expectation.
    pub fn expect(self, expectation: Expect) -> Self {
        Self(self.0.add("expect", expectation.0.finish()))
    }

    pub(crate) fn build(self) -> Parsed<TableStep> {
        TableStep::parse(&self.0.finish()?)
    }
}

/// What a Rust case declares, so that it can be planned and scheduled. An undeclared change is refused.
///
/// Methods that take one item of a list can be called again to add more.
#[derive(Clone, Debug)]
#[must_use]
pub struct Meta(Draft);

impl Meta {
    /// Begins a declaration.
    #[track_caller]
    pub fn new(id: &str, title: &str) -> Self {
        Self(Draft::new().text("id", id).text("title", title))
    }

    setters! {
        /// What the case is about, for Polarion and for bug drafts.
        description("description", text);
        /// The id of the Polarion work item.
        polarion("polarion", text);
        /// `critical`, `high`, `medium` or `low`.
        importance("importance", text);
        /// The URL of a bug that the case guards against.
        bug("bugs", text);
        /// A tag to select the case by.
        tag("tags", text);
        /// Keeps the case out of the default selection, and says why.
        opt_in("opt-in", text);
        /// The clusters that the case is for.
        requires("requires", yaml);
        /// An operator that the case may upset.
        disturbs("disturbs", text);
        /// Objects that the case looks at. They are recorded from its start.
        watches("watches", text);
        /// Objects that the case may change.
        changes("changes", text);
        /// Objects that its operators will damage. After the undo they are as they were, and new ones are deleted.
        preserve("preserve", text);
        /// `upgrade`, `reboot`, `destroy`, `ssh` (commands) or `hosts` (drains, power, and commands with an undo).
        uses("uses", text);
        /// The longest that the body may take. The default is 10 minutes.
        limit("limit", text);
        /// The longest that the lab may take to recover. The default is 20 minutes.
        recover_within("recover-within", text);
    }

    /// A `stays` or `never` that spans the whole case.
    pub fn throughout(self, expectation: Expect) -> Self {
        Self(self.0.add("throughout", expectation.0.finish()))
    }

    /// An `is` that must hold before the lab counts as given back.
    pub fn recovered(self, expectation: Expect) -> Self {
        Self(self.0.add("recovered", expectation.0.finish()))
    }

    /// A row of the case's table in plans and in Polarion.
    pub fn outline(self, step: &str, expected: &str) -> Self {
        Self(self.0.yaml("outline", serde_json::json!({"step": step, "expected": expected})))
    }

    pub(crate) fn build(self) -> Parsed<CaseMeta> {
        let node = self.0.finish()?;
        let fields = node.fields(&[&meta::KEYS[..], &["watches", "changes", "uses", "limit", "outline"]].concat())?;
        let mut meta = CaseMeta::parse(fields, &node.place)?;
        meta.watches.extend(fields.list("watches", Node::parse)?);
        meta.changes.extend(fields.list("changes", Node::parse)?);
        let needs = [Need::Upgrade, Need::Reboot, Need::Destroy, Need::Ssh, Need::Hosts];
        meta.needs = fields.list("uses", |node| Need::parse(node, &needs))?.into_iter().collect();
        meta.limit = fields.optional("limit", Node::duration)?.unwrap_or(std::time::Duration::from_secs(600));
        meta.outline = fields.list("outline", |row| {
            let row = row.fields(&["step", "expected"])?;
            Ok(OutlineStep {
                title: row.require("step")?.owned_text()?,
                expected: vec![row.require("expected")?.owned_text()?],
                ..OutlineStep::default()
            })
        })?;
        Ok(meta)
    }
}
