//! The one place that keeps secrets out of output.
//!
//! Whatever reads a secret hands it to [`learn`]; whatever writes text passes it through [`redact`].
//! What is known is process-wide, because a log line has no context to carry it in.

mod comparison;
mod known;
mod objects;
mod shapes;
mod spellings;
mod text;

pub use comparison::learn_by_comparison;
pub use objects::{
    is_a_credential, is_an_outline, is_withheld, learn_object, learn_secret, outline, redact_within, shorten_within,
    vouch_for, without_nameless_values,
};
pub use shapes::names_a_credential;
pub use text::{HIDDEN, knowledge, learn, learn_encoded, learn_from_url, presentable, redact, shortened, tidy};
