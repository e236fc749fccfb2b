//! The framework's own tests, with real processes. Those that are ignored name the recipe that runs them.

mod audit;
mod authoring;
mod bmc;
mod catalogue;
mod comparison;
mod docs;
mod hazards;
mod imports;
mod judge_model;
mod kept;
mod kind;
mod library;
mod lock;
mod outages;
mod own_trouble;
mod polarion;
mod reference;
mod reports;
mod sandbox;
mod secrets;
mod sequences;
mod soak;
mod ssh;
mod support;
mod undo;
mod verdicts;
