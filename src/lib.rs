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

pub use case::{Expect, Meta, Step, Yaml};
pub use harness::{Lab, lab};
pub use judge::Verdict;
pub use run::{Cx, Stop};

// In the order of their imports: each uses only those below it. They are public for the binary and for the
// project's own tests, and are no part of the library's API.
#[doc(hidden)]
pub mod cli;

#[doc(hidden)]
pub mod harness;

#[doc(hidden)]
pub mod report;

#[doc(hidden)]
#[path = "../suites/mod.rs"]
pub mod suites;

#[doc(hidden)]
pub mod run;

#[doc(hidden)]
pub mod sandbox;

#[doc(hidden)]
pub mod actions;

#[doc(hidden)]
pub mod journal;

#[doc(hidden)]
pub mod cluster;

#[doc(hidden)]
pub mod labs;

#[doc(hidden)]
pub mod record;

#[doc(hidden)]
pub mod judge;

#[doc(hidden)]
pub mod case;

#[doc(hidden)]
pub mod object;

#[doc(hidden)]
pub mod redact;

#[doc(hidden)]
pub mod text;
