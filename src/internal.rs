//! What the project's own tests and benchmarks use. None of it is part of the library's API.

pub use crate::access::files::user_folder;
pub use crate::access::http::basic_auth;
pub use crate::access::ssh::Destination;
pub use crate::access::{Access, Additions, DEFAULT_KUBECONFIG, LabFile, Program};
pub use crate::api::{Api, Call, Target};
pub use crate::case::parse_cases;
pub use crate::cli::{Cli, run_with};
pub use crate::cluster::Cluster;
pub use crate::harness::Suite;
pub use crate::journal::JournalEntry;
pub use crate::judge::contract::RULES;
pub use crate::judge::{
    Change, Condition, Judge, Key, KnownIssue, Moment, Outset, Role, Sighting, Snapshot, Status, Verdict,
};
pub use crate::model::{Expectation, Objects, Version};
pub use crate::object::revert::difference;
pub use crate::object::{is_terminating, items_at, name, owners, text_at, uid};
pub use crate::parse::Typed;
pub use crate::parse::yaml::document;
pub use crate::sandbox::download::{Releases, folder as programs_folder, from_releases};
pub use crate::sandbox::{Bug, ControlPlane, KIND_TIME_SCALE, KindOptions, Sandbox, SandboxOptions, Tethered};
pub use crate::text::{random_token, sha256};
pub use crate::timeline::Log;
pub use crate::watch::Feed;
