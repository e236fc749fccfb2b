//! Pure: the objects, states and expectations that a case can name.

mod expectation;
mod jsonpath;
mod objects;
mod requires;
mod state;
mod variables;
mod version;

pub use expectation::{Allowance, Expectation, Mode, Pace};
pub use jsonpath::JsonPath;
pub use objects::{OPERATORS, Objects, Scope, name_as_word};
pub use requires::{Facts, Requires};
pub use state::{Clause, ConditionTest, Matcher, Shape, State};
pub use variables::Variables;
pub use version::{Version, VersionRange};
