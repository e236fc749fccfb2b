//! The case model and its YAML form. Pure: text goes in, cases come out.

mod action;
mod builder;
mod file;
mod meta;
mod step;

pub use action::{Action, Command, PatchBody, Via, json_word};
pub use builder::{Expect, Meta, Step, Yaml};
pub use file::{KEYS as CASE_KEYS, TableCase, parse_cases};
pub use meta::{CaseMeta, Need, OutlineStep};
pub use step::{Capture, TableStep};
