//! The framework's own tests, with real processes. Those that are ignored name the recipe that runs them.

mod audit;
mod authoring;
mod bmc;
mod catalogue;
mod docs;
mod judge_model;
mod kind;
mod library;
mod lock;
mod outages;
mod polarion;
mod reference;
mod reports;
mod sandbox;
mod secrets;
mod soak;
mod ssh;
mod support;
mod undo;
mod verdicts;
