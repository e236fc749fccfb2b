//! YAML text to typed values, with errors that point at their line.

mod node;
pub mod yaml;
pub use node::{Content, Fields, InputError, Node, Parsed, Place, parse_duration};
