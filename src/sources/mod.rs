//! Where a case's observations come from: a lab, or the record of one.

mod live;
mod replay;
mod source;

pub use live::Live;
pub use replay::{Record, Replay};
pub use source::{Answer, Halt, Request, Source, Work};
