//! The case model and its YAML form. Pure: text goes in, cases come out.

mod action;
mod builder;
mod expectation;
mod file;
mod jsonpath;
mod meta;
mod node;
mod objects;
mod requires;
mod state;
mod step;
mod variables;
mod version;
pub mod yaml;

pub use action::{Action, Command, Patch, PatchBody, Power, Via, json_word};
pub use builder::{Expect, Meta, Step, Yaml};
pub use expectation::{Allowance, Expectation, Mode, Pace};
pub use file::{KEYS as CASE_KEYS, TableCase, parse_cases};
pub use jsonpath::JsonPath;
pub use meta::{CaseMeta, Need, OutlineStep};
pub use node::{Fields, InputError, Node, Place, parse_duration};
pub use objects::{OPERATORS, Objects, Scope, name_as_word};
pub use requires::{Facts, Requires};
pub use state::{Clause, ConditionTest, Matcher, Shape, State};
pub use step::{Capture, TableStep};
pub use variables::Variables;
pub use version::{Version, VersionRange};
