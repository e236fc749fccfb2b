//! What lies around a case: its Secrets, the evidence of a failure, and the comparison before and after.

pub mod evidence;
mod extent;
mod secrets;
mod survey;
pub use extent::Surroundings;
pub use secrets::{SecretReader, Vetted};
pub use survey::{Difference, Survey};
