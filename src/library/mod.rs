//! The builders with which Rust writes a case. They make the same model as a file does.

mod contract;
mod expect;
mod given;
mod meta;
mod state;
mod step;

pub use contract::StatusRule;
pub use expect::Expect;
pub use given::{Given, Yaml, typed};
pub use meta::Meta;
pub use state::{Condition, ConditionState, State, States};
pub use step::Step;
