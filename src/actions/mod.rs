//! What a step can do. Each action has a file, with its form, needs, footprint, wording, doing and checks.

mod action;
mod apply;
mod delete;
mod drain;
mod nodes;
mod patch;
mod power;
mod restore;
mod run;
mod upgrade;

use std::rc::Rc;

use serde_json::Value;

pub use action::{Act, Action, Outlook, Stage, Touch};
pub use apply::Apply;
pub use delete::Delete;
pub use drain::Drain;
pub use patch::Patch;
pub use power::{PowerOff, Reboot};
pub use restore::Restore;
pub use run::Run;
pub use upgrade::Upgrade;

use crate::parse::{Definitions, Node, Parsed, Typed};

/// An action's key in a step, and how it is read.
pub struct Keyword {
    /// The key.
    pub key: &'static str,
    /// Reads its value.
    pub read: fn(&Node) -> Parsed<Action>,
    /// The schema of its value.
    pub schema: fn(&mut Definitions) -> Value,
}

/// Reads an action of the kind `A`.
pub fn read<A: Act + Typed + 'static>(node: &Node) -> Parsed<Action> {
    Ok(Rc::new(A::read(node)?))
}

const fn keyword<A: Act + Typed + 'static>(key: &'static str) -> Keyword {
    Keyword { key, read: read::<A>, schema: A::schema }
}

/// Every action.
pub const KEYWORDS: [Keyword; 9] = [
    keyword::<Delete>("delete"),
    keyword::<Patch>("patch"),
    keyword::<Apply>("apply"),
    keyword::<Restore>("restore"),
    keyword::<Upgrade>("upgrade"),
    keyword::<Run>("run"),
    keyword::<Drain>("drain"),
    keyword::<Reboot>("reboot"),
    keyword::<PowerOff>("power-off"),
];
