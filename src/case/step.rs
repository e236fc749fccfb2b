//! One row of a case: at most one action, and what is expected of it.

use std::borrow::Cow;
use std::time::Duration;

use serde_json::Value;

use crate::actions::{Action, KEYWORDS, Outlook};
use crate::model::{Expectation, JsonPath, Objects, OutlineStep, Requires, Variables};
use crate::parse::{At, Definitions, Named, Node, Parsed, Place, Typed, at_most_one, form};

/// A step, whether a file or Rust has given it.
#[derive(Clone, Debug)]
pub struct TableStep {
    /// What it does, in words.
    pub title: String,
    /// The clusters that it is for.
    pub when: Requires,
    /// The values that it reads as it begins.
    pub captures: Vec<Capture>,
    /// What it does.
    pub action: Option<Action>,
    /// What must come of it.
    pub expect: Vec<Expectation>,
    /// Where it is written.
    pub place: Place,
    /// How it is written, if it has a `${…}`. Only then is it read again, once the values are known.
    pub template: Option<Node>,
}

/// A value that is read as the step begins, for use as `${name}`.
#[derive(Clone, Debug)]
pub struct Capture {
    /// What later text calls it.
    pub name: String,
    /// Where it is read.
    pub objects: Objects,
    /// `None` for `pick`, which takes the name of one of the objects.
    pub field: Option<JsonPath>,
}

form! {
    struct SaveForm {
        object: Objects,
        field: JsonPath,
    }
}

form! {
    struct StepForm {
        /// What the step does, in words.
        step: Option<String>,
        when: Requires,
        /// Names for one ready object each.
        pick: Named<Objects>,
        /// Names for fields, as they are before the action.
        save: Named<SaveForm>,
        expect: Vec<Expectation>,
    }
}

impl Typed for TableStep {
    fn read(node: &Node) -> Parsed<Self> {
        node.ensure_keys(&[StepForm::keys(), &KEYWORDS.map(|keyword| keyword.key)].concat())?;
        let given = KEYWORDS.iter().map(|keyword| {
            (keyword.key, node.get(keyword.key).map(|value| At { value: (keyword, value), place: value.place.clone() }))
        });
        let action =
            at_most_one(given)?.map(|(_, At { value: (keyword, value), .. })| (keyword.read)(value)).transpose()?;
        let StepForm { step, when, pick, save, expect } = StepForm::read_own(node)?;
        let picks = pick.0.into_iter().map(|(name, objects)| (name, objects, None));
        let saves = save.0.into_iter().map(|(name, SaveForm { object, field })| (name, object, Some(field)));
        let capture = |(name, objects, field)| Ok(Capture { name: Variables::check_name(name)?, objects, field });
        let step = Self {
            title: step
                .or_else(|| action.as_ref().map(|action| action.command_line()))
                .unwrap_or_else(|| "Check".into()),
            when,
            captures: picks.chain(saves).map(capture).collect::<Parsed<_>>()?,
            action,
            expect,
            place: node.place.clone(),
            template: node.mentions("${").then(|| node.clone()),
        };
        step.checked()
    }

    fn schema(definitions: &mut Definitions) -> Value {
        definitions.named("step", |definitions| {
            let mut schema = StepForm::schema(definitions);
            for keyword in KEYWORDS {
                schema["properties"][keyword.key] = (keyword.schema)(definitions);
            }
            schema
        })
    }
}

impl TableStep {
    /// The step, if its parts fit together.
    pub fn checked(self) -> Parsed<Self> {
        if self.action.is_none() && self.expect.is_empty() && self.captures.is_empty() {
            return Err(self.place.error("this step neither does nor expects anything"));
        }
        match self.endless(&self.expect) {
            Some(open) => {
                Err(open.place.error("this window has no end; add `for`, or a timed expectation to the same step"))
            }
            None => Ok(self),
        }
    }

    /// One of `expectations` whose window nothing in this step would end.
    pub fn endless<'a>(&self, expectations: &'a [Expectation]) -> Option<&'a Expectation> {
        let open = expectations.iter().find(|one| one.is_open_ended())?;
        let has_an_end = expectations.iter().any(Expectation::is_timed) || self.outlook().takes_time;
        (!has_an_end).then_some(open)
    }

    /// What is known of its action. Without one, it touches nothing.
    pub fn outlook(&self) -> Outlook {
        self.action.as_ref().map_or_else(|| Outlook::of_write(Vec::new()), |action| action.outlook())
    }

    /// The step with the values captured so far filled in.
    pub fn filled(&self, variables: &Variables) -> Parsed<Cow<'_, Self>> {
        match &self.template {
            Some(template) => Self::read(&variables.fill(template)?).map(Cow::Owned),
            None => Ok(Cow::Borrowed(self)),
        }
    }

    /// The longest that it can take.
    pub fn longest(&self) -> Duration {
        self.outlook().longest + self.expect.iter().map(Expectation::longest).max().unwrap_or_default()
    }

    /// Every object that it looks at.
    pub fn watched(&self) -> impl Iterator<Item = &Objects> {
        let expected = self.expect.iter().flat_map(|one| one.watched().chain(one.when.objects()));
        expected.chain(self.captures.iter().map(|capture| &capture.objects)).chain(self.when.objects())
    }

    /// The step as a row of a table.
    pub fn outline(&self) -> OutlineStep {
        let expected = self.expect.iter().map(|one| one.when.qualify(one.to_string()));
        OutlineStep {
            title: self.when.qualify(self.title.clone()),
            command: self.action.as_ref().map(|action| action.command_line()),
            undo: self.action.as_ref().and_then(|action| action.undo_in_words()),
            expected: self.outlook().expected.into_iter().chain(expected).collect(),
        }
    }
}
