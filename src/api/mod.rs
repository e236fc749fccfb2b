//! Requests to the API server, and the types and objects that they are about.

mod call;
mod client;
mod discovery;
mod listing;
mod openapi;
mod read_only;
mod resource;

pub use call::Call;
pub use client::{Api, ApiError, JOURNAL_TYPE, OUTAGE_WAIT, learn_from};
pub use discovery::Discovery;
pub use listing::{Reduce, as_an_outline, as_cases_see_it};
pub use openapi::OpenApi;
pub use read_only::read_only_client;
pub use resource::{ObjectId, Resource, Target};
