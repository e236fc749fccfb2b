//! YAML text to typed values, with errors that point at their line.

mod node;
mod typed;
pub mod yaml;

pub use node::{Content, InputError, Node, Parsed, Place, parse_duration};
pub use typed::{At, Definitions, Either, Named, Typed, at_most_one, describe, entry_of, key_of, map_schema};
pub(crate) use typed::{form, from_text, words};
