//! The activities: one runs a task, and the other fetches a ledger from an earlier history.

#![expect(
    dead_code,
    reason = "the SDK makes a constant for each, and the workflow has its own in `protocol`"
)]

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use agent_core::machine::Persist;
use agent_core::run::engine::{Note, Signal};
use agent_core::run::{self, FromTask, Runnable};
use futures::future::BoxFuture;
use temporalio_macros::activities;
use temporalio_sdk::ApplicationFailure;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use tokio::time::sleep;

use crate::definition::{Machines, Open, Workflow, find, restore};
use crate::erased::Kind;
use crate::execution::{execution, query};
use crate::observer::Display;
use crate::protocol::{Order, Page, Report};
use crate::relay::{Lost, Outbox, Relay, stopped};
use crate::workflow::MachineWorkflow;

/// How long a cancelled activity may take to report what it finished and spent.
const FAREWELL: Duration = Duration::from_secs(5);

pub(crate) struct Activities {
    pub machines: Machines<dyn Perform>,
    /// The longest time between two heartbeats.
    pub heartbeat_interval: Duration,
}

#[activities]
impl Activities {
    /// An error means that the task was lost. All that the machine or its host should hear of is in
    /// the `Ok`.
    #[activity(name = "AgentWork")]
    async fn work(
        self: Arc<Self>,
        ctx: ActivityContext,
        order: Order,
    ) -> Result<Report, ActivityError> {
        let lost = |reason: Lost| ActivityError::application(ApplicationFailure::new(reason));
        let machine = find(&self.machines, &order.machine).map_err(lost)?;
        // Each is billed, so they are as far apart as the SDK's own throttle would let them be.
        let timeout = ctx.info().heartbeat_timeout.unwrap_or_default();
        let interval = (timeout * 4 / 5).min(self.heartbeat_interval);
        let heartbeats = async {
            loop {
                sleep(interval.max(Duration::from_millis(100))).await;
                // Only encoding the details can fail, and there are none.
                ctx.record_heartbeat(()).await.ok();
            }
        };
        let ended = tokio::select! {
            ended = machine.perform(&ctx, order) => ended,
            () = async { ctx.cancelled().await; sleep(FAREWELL).await } => Err(Lost::new()),
            never = heartbeats => never,
        };
        ended.map_err(|reason| match ctx.is_cancelled() {
            true => ActivityError::cancelled(),
            false => lost(reason),
        })
    }

    #[activity(name = "AgentHandover")]
    async fn handover(
        ctx: ActivityContext,
        part: (String, usize),
    ) -> Result<String, ActivityError> {
        let id = ctx.info().workflow_id.as_deref().unwrap_or_default();
        let last = execution(&ctx.client(), id, Some(&part.0));
        Ok(query(
            &last,
            || MachineWorkflow::ledger_part,
            part.1,
            Default::default(),
        )
        .await?)
    }
}

/// A [`Workflow`] of any machine, as an activity needs it.
pub(crate) trait Perform: Open {
    /// Fails unless each model that the machine names is bound.
    fn check_models(&self) -> Result<(), run::Error>;

    fn perform<'a>(
        &'a self,
        ctx: &'a ActivityContext,
        order: Order,
    ) -> BoxFuture<'a, Result<Report, Lost>>;
}

impl<M: Runnable + Persist> Perform for Workflow<M> {
    fn check_models(&self) -> Result<(), run::Error> {
        self.tasks().check_models()
    }

    fn perform<'a>(
        &'a self,
        ctx: &'a ActivityContext,
        order: Order,
    ) -> BoxFuture<'a, Result<Report, Lost>> {
        Box::pin(perform(self, ctx, order))
    }
}

async fn perform<M: Runnable + Persist>(
    workflow: &Workflow<M>,
    ctx: &ActivityContext,
    order: Order,
) -> Result<Report, Lost> {
    let run = ctx
        .workflow_handle()
        .ok_or("only a run can start this activity")?;
    let unread = |error| format!("the run could not be read: {error}");
    let assigned = query(
        &run,
        || MachineWorkflow::assignment,
        order.clone(),
        Default::default(),
    );
    let Some(mut assignment) = assigned.await.map_err(unread)? else {
        let (at, signals) = (SystemTime::now(), Vec::new());
        return Ok(Report { order, at, signals });
    };
    let records = &mut (assignment.ledger.work.entry(assignment.visit).or_default()).records;
    while records.len() < assignment.records {
        let (order, skip) = (order.clone(), records.len());
        let page = query(
            &run,
            || MachineWorkflow::records,
            Page { order, skip },
            Default::default(),
        );
        records.extend((page.await.map_err(unread)?.into_iter()).map(|it| (it.key.clone(), it)));
        if records.len() == skip {
            return Err("the run no longer waits for this work".to_owned());
        }
    }

    let (id, (outbox, letters)) = (
        run.info().workflow_id.clone(),
        tokio::sync::mpsc::unbounded_channel(),
    );
    let mut relay = Relay {
        run,
        order,
        limits: workflow.limits.clone(),
        letters,
        spent: Default::default(),
        display: None,
    };
    let copy = match restore::<M>(assignment.machine, assignment.ledger) {
        Ok(copy) => copy,
        Err(error) => return relay.finish(Ok(vec![stopped(error.into())])).await,
    };
    if copy.runs_at_most_once(assignment.visit) {
        relay.open().await?;
    }
    let models_work = (Kind::of(copy.machine(), assignment.visit) == Kind::Model)
        .then(|| (format!("{id}/{}", relay.order.task), assignment.visit));
    relay.display = workflow
        .observer
        .clone()
        .map(|it| Arc::new(Display::new(it, models_work)));
    let observed = Outbox(outbox.clone(), relay.display.clone());
    let ended = {
        let mut listening = pin!(relay.listen(&copy));
        let mut tasks = workflow.tasks();
        tasks.start_remote(&id, assignment.visit, &copy, Arc::new(observed));
        tokio::select! {
            ended = tasks.alongside(&mut listening) => ended,
            () = ctx.cancelled() => {
                // The sub-steps that it has finished are still reported.
                drop(tasks);
                outbox.send(FromTask::Signal(Signal::Note(Note::Gone), None)).ok();
                listening.await
            }
        }
    };
    relay.finish(ended).await
}
