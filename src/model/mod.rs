//! Pure: the objects, states and expectations that a case can name.

mod expectation;
mod jsonpath;
mod objects;
mod requires;
mod schema;
mod state;
mod variables;
mod version;

pub use expectation::{Allowance, Expectation, Mode, Pace};
pub use jsonpath::{JsonPath, Slot};
pub use objects::{OPERATORS, Objects, Scope, name_as_word};
pub use requires::{Facts, Requires};
pub use schema::{Declared, FieldType, Schemas, TypeName};
pub use state::{Clause, ConditionTest, Matcher, Shape, State};
pub use variables::Variables;
pub use version::{Version, VersionRange};
