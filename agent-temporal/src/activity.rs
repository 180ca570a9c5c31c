//! The one activity type, which runs an actor or a decision.

use std::collections::HashMap;
use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use agent_core::Invocation;
use agent_core::invocation::{CancellationToken, Record, Spend};
use agent_core::machine::panic_message;
use futures::FutureExt;
use temporalio_macros::activities;
use temporalio_sdk::ApplicationFailure;
use temporalio_sdk::activities::{ActivityContext, ActivityError};

use crate::Stop;
use crate::backend::{Interruption, Link};
use crate::client::Execution;
use crate::definition::Registry;
use crate::protocol::{Duty, Order, Outcome, Page, Report, check_size};
use crate::workflow::MachineWorkflow;

/// An activity hears that it is cancelled only in the answer to a heartbeat.
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(1);
/// How long a cancelled activity may take to say what it spent.
const FAREWELL: Duration = Duration::from_secs(5);

pub(crate) struct Activities(pub Arc<Registry>);

#[activities]
impl Activities {
    /// An error here means that this try was lost, and Temporal makes another. All that the
    /// machine or its host should hear of is in the `Ok`.
    #[activity(name = "AgentWork")]
    pub(crate) async fn work(
        self: Arc<Self>,
        ctx: ActivityContext,
        order: Order,
    ) -> Result<Report, ActivityError> {
        tokio::select! {
            report = attempt(&self.0, &ctx, order) => report,
            never = heartbeats(&ctx) => match never {},
        }
    }
}

async fn heartbeats(ctx: &ActivityContext) -> Infallible {
    loop {
        // Only encoding the details can fail, and there are none.
        ctx.record_heartbeat(()).await.ok();
        tokio::time::sleep(HEARTBEAT / 2).await;
    }
}

async fn attempt(
    registry: &Registry,
    ctx: &ActivityContext,
    order: Order,
) -> Result<Report, ActivityError> {
    let machine = registry.get(&order.machine).map_err(lost)?;
    let run = ctx.workflow_handle();
    let run: Execution = run.ok_or_else(|| lost("only a run can start this activity"))?;
    let key = format!("{}/{}", run.info().workflow_id, order.task);
    let task = order.task;
    let assignment = run.query(
        MachineWorkflow::assignment,
        task.clone(),
        Default::default(),
    );
    let assignment = assignment.await?;
    let records = match assignment.has_records {
        true => records(&run, &task).await?,
        false => HashMap::new(),
    };
    let what = match &assignment.duty {
        Duty::Actor { name, .. } => format!("the actor `{name}`"),
        Duty::Decision(_) => "the decision".to_owned(),
    };

    let (link, mut interruptions) =
        Link::new(machine.clone(), run, task, records, assignment.account);
    let cancellation = CancellationToken::new();
    let call = Invocation::driven(key, link.clone(), link.meter(), cancellation.clone());
    let work = AssertUnwindSafe(machine.perform(assignment.duty, call.clone())).catch_unwind();
    let ended = {
        // Tells whatever the work spawned, however it ends.
        let _cancel = cancellation.drop_guard();
        tokio::select! {
            biased;
            ended = work => Ok(ended.unwrap_or_else(|panic| {
                let (what, message) = (what.clone(), panic_message(&*panic));
                Err(Stop::Panicked { what, message })
            })
            .unwrap_or_else(Outcome::Stopped)),
            Some(interruption) = interruptions.recv() => match interruption {
                Interruption::Halted(outcome) => Ok(outcome),
                Interruption::Lost(reason) => Err(lost(reason)),
            },
            () = ctx.cancelled() => Err(ActivityError::cancelled()),
        }
    };

    let spend = call.take_unrecorded_spend();
    match ended {
        Ok(outcome) => Ok(Report {
            outcome: match check_size(&format!("the result of {what}"), &outcome) {
                Ok(()) => outcome,
                Err(error) => Outcome::Stopped(error.into()),
            },
            spend,
        }),
        Err(error) => {
            // A call that was cut short still counts, or a timer could keep dropping decisions
            // and no limit would ever be reached.
            if spend != Spend::default() {
                tokio::time::timeout(FAREWELL, link.charge(spend))
                    .await
                    .ok();
            }
            Err(error)
        }
    }
}

/// The sub-steps that earlier tries finished.
async fn records(run: &Execution, task: &str) -> Result<HashMap<String, Record>, ActivityError> {
    let (mut records, mut after) = (HashMap::new(), String::new());
    loop {
        let task = task.to_owned();
        let page = run.query(
            MachineWorkflow::records,
            Page { task, after },
            Default::default(),
        );
        let page = page.await?;
        let Some(last) = page.last() else {
            return Ok(records);
        };
        after = last.key.clone();
        records.extend(page.into_iter().map(|record| (record.key.clone(), record)));
    }
}

fn lost(reason: impl Into<String>) -> ActivityError {
    ActivityError::application(ApplicationFailure::new(reason.into()))
}
