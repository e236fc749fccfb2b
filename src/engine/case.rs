//! A case that is ready to run, whichever way it was written.

use std::rc::Rc;

use futures::future::LocalBoxFuture;

use super::budget::for_further_members;
use super::context::Cx;
use super::stop::Stop;
use crate::case::{CaseMeta, TableCase, TableStep};
use crate::library::Meta;
use crate::parse::InputError;
use crate::text::span;

type Script = Rc<dyn for<'a> Fn(&'a mut Cx) -> LocalBoxFuture<'a, Result<(), Stop>>>;

/// What a case does.
#[derive(Clone)]
pub enum Body {
    Table(Vec<TableStep>),
    Script(Script),
}

/// A case of either kind.
#[derive(Clone)]
pub struct Case {
    pub meta: CaseMeta,
    pub body: Body,
}

/// A case that is written in Rust, for [`main`](crate::main).
#[derive(Clone)]
pub struct RustCase {
    meta: Meta,
    script: Script,
}

impl RustCase {
    /// `body` is run once for each attempt.
    pub fn new(meta: Meta, body: impl AsyncFn(&mut Cx) -> Result<(), Stop> + 'static) -> Self {
        let body = Rc::new(body);
        let script: Script = Rc::new(move |cx| {
            let body = body.clone();
            Box::pin(async move { body(cx).await })
        });
        Self { meta, script }
    }
}

impl TryFrom<RustCase> for Case {
    type Error = InputError;

    fn try_from(RustCase { meta, script }: RustCase) -> Result<Self, InputError> {
        Ok(Self { meta: meta.build()?, body: Body::Script(script) })
    }
}

impl Case {
    /// Takes its steps.
    pub(super) async fn play(&self, cx: &mut Cx) -> Result<(), Stop> {
        match &self.body {
            Body::Table(steps) => cx.take_steps(steps).await,
            Body::Script(script) => within_limit(cx, async |cx: &mut Cx| script(cx).await).await,
        }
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

/// Runs `body`, held to the limit that its case declares.
pub async fn within_limit(cx: &mut Cx, body: impl AsyncFnOnce(&mut Cx) -> Result<(), Stop>) -> Result<(), Stop> {
    let mut limit = cx.meta.limit;
    if let Some(actor) = &cx.actor {
        limit += for_further_members(&actor.session.cluster, &cx.meta).await;
    }
    let limit = cx.pace.deadline(limit);
    tokio::time::timeout(limit, Box::pin(body(cx))).await.unwrap_or_else(|_| {
        let stop = Stop::blocked(format!("the case ran past its limit of {}", span(limit)));
        cx.view.halted(&stop);
        Err(stop)
    })
}
