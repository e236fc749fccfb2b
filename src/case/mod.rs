//! A case and its steps, and their YAML form.

mod file;
mod meta;
mod step;

pub use file::{TableCase, parse_cases, schema};
pub use meta::{CaseMeta, Importance, plain_word};
pub use step::{Capture, TableStep};
