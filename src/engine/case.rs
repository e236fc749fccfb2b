//! A case that is ready to run, whichever way it was written.

use std::time::Duration;

use futures::future::LocalBoxFuture;

use super::context::Cx;
use super::health::{GATE_WAIT, HEALTHY_FOR};
use super::stop::Stop;
use crate::case::{CaseMeta, Meta, TableCase, TableStep};
use crate::model::Pace;
use crate::parse::InputError;

pub type Script = for<'a> fn(&'a mut Cx) -> LocalBoxFuture<'a, Result<(), Stop>>;

#[derive(Clone)]
pub enum Body {
    Table(Vec<TableStep>),
    Script(Script),
}

#[derive(Clone)]
pub struct Case {
    pub meta: CaseMeta,
    pub body: Body,
}

impl Case {
    pub fn scripted(meta: Meta, script: Script) -> Result<Self, InputError> {
        Ok(Self { meta: meta.build()?, body: Body::Script(script) })
    }

    /// The steps, where they are known before the case runs.
    pub fn steps(&self) -> Option<&[TableStep]> {
        match &self.body {
            Body::Table(steps) => Some(steps),
            Body::Script(_) => None,
        }
    }
}

impl From<TableCase> for Case {
    fn from(TableCase { meta, steps }: TableCase) -> Self {
        Self { meta, body: Body::Table(steps) }
    }
}

/// The longest that a case can take on a reachable lab, with its gate and its recovery.
pub fn longest_run(meta: &CaseMeta, pace: Pace) -> Duration {
    let gate = if meta.disturbed().is_empty() { Duration::ZERO } else { GATE_WAIT };
    let recovery = if meta.is_disruptive() || !meta.recovered.is_empty() {
        meta.recover_within + HEALTHY_FOR
    } else {
        Duration::ZERO
    };
    pace.deadline(gate + meta.limit + recovery)
}
