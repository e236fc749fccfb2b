//! Pure: the objects, states and expectations that a case can name.

mod change;
mod expectation;
mod jsonpath;
mod matcher;
mod objects;
mod requires;
mod schema;
mod script;
mod state;
mod terms;
mod variables;
mod version;

pub use change::{Grant, Need, OutlineStep, PatchBody, Via};
pub use expectation::{Allowance, Expectation, Mode, Pace};
pub use jsonpath::{JsonPath, Slot};
pub use matcher::{Matcher, TextMatcher};
pub use objects::{OPERATORS, Objects, Scope, name_as_word};
pub use requires::{Facts, Requires};
pub use schema::{Declared, FieldType, Schemas, TypeName};
pub use script::printable_by;
pub use state::{Clause, ConditionTest, Predicate, Shape, Situation, State};
pub use terms::{Tense, Terms, Times};
pub use variables::Variables;
pub use version::{Version, VersionRange};
