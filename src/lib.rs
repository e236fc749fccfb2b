//! End-to-end tests of OpenShift cluster operators, as a library for suites that are kept elsewhere.
//!
//! The [`lab`] fixture gives a [`Lab`]. [`Lab::case`] runs a case that a [`Meta`] declares, hands it a [`Cx`] to take
//! [`Step`]s with, and undoes its changes however it ends.
//!
//! ```no_run
//! use operator_e2e::{Expect, Lab, Meta, Step, lab};
//!
//! #[rstest::rstest]
//! #[tokio::test]
//! async fn the_operator_comes_back(lab: Lab) {
//!     let meta = Meta::new("comes-back", "A deleted ClusterOperator comes back")
//!         .disturbs("baremetal")
//!         .changes("co/baremetal");
//!     lab.case(meta, async |cx| {
//!         let back = Expect::object("co/baremetal").becomes("recreated").within("2m");
//!         cx.step(Step::new("Delete it").delete("co/baremetal").expect(back)).await
//!     })
//!     .await;
//! }
//! ```
//!
//! `E2E_LAB` names a lab file, and `E2E_ARGS` takes the target and run options of `operator-e2e run`. With neither,
//! the tests run on a sandbox with stand-in operators.

#![warn(missing_docs)]

pub use case::Importance;
pub use cli::main;
pub use engine::{Cx, RustCase, Stop};
pub use harness::{Lab, lab};
pub use judge::Verdict;
pub use library::Condition::{Available, Degraded, Progressing, Ready, Upgradeable};
pub use library::{Condition, ConditionState, Expect, Given, Meta, State, States, StatusRule, Step, Yaml};
pub use model::Need;
pub use {k8s_openapi, kube, serde_json};

#[doc(hidden)]
pub mod internal;

mod access;
mod actions;
mod api;
mod case;
mod changes;
mod cli;
mod cluster;
mod engine;
mod harness;
mod journal;
mod judge;
mod library;
mod model;
mod object;
mod parse;
mod redact;
mod report;
mod sandbox;
mod sources;
#[path = "../suites/mod.rs"]
mod suites;
mod surroundings;
mod text;
mod timeline;
mod watch;
