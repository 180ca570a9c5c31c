//! Updates and queries that wait their turn.
//!
//! Each is named by a closure, since the SDK's definitions cannot be copied for another attempt.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use serde::Serialize;
use temporalio_client::errors::{WorkflowQueryError, WorkflowUpdateError};
use temporalio_client::tonic::Code;
use temporalio_client::{
    Client, NamespacedClient, WorkflowExecuteUpdateOptions, WorkflowExecutionInfo, WorkflowHandle,
    WorkflowQueryOptions,
};
use temporalio_common::{QueryDefinition, UpdateDefinition};
use temporalio_sdk::workflows::WorkflowImplementation;

use crate::protocol::{BUSY, LARGEST_UNRESERVED, size_of};
use crate::workflow::MachineWorkflow;

type Run = <MachineWorkflow as WorkflowImplementation>::Run;

/// The SDK's handle on a run.
pub(crate) type Execution = WorkflowHandle<Client, Run>;

/// One history of the run `id`, or with `None` whichever is its latest.
pub(crate) fn execution(client: &Client, id: &str, history: Option<&str>) -> Execution {
    let info = WorkflowExecutionInfo::builder().namespace(client.namespace());
    let info = info.workflow_id(id).maybe_run_id(history);
    WorkflowHandle::new(client.clone(), info.build())
}

/// Pauses that grow from 25 milliseconds to `longest`, without end.
pub(crate) fn backoff(longest: u64) -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(25))
        .with_max_delay(Duration::from_secs(longest))
        .with_factor(1.5)
        .without_max_times()
}

pub(crate) async fn update<U>(
    run: &Execution,
    update: fn() -> U,
    input: U::Input,
) -> Result<U::Output, WorkflowUpdateError>
where
    U: UpdateDefinition<Workflow = Run, Input: Clone + Serialize + Send>,
{
    let is_large = size_of(&input) > LARGEST_UNRESERVED;
    // With one id, it counts once however often it is sent.
    let options =
        WorkflowExecuteUpdateOptions::builder().update_id(uuid::Uuid::new_v4().to_string());
    let options = options.build();
    let attempt = || async {
        if is_large {
            (run.execute_update(MachineWorkflow::reserve, (), Default::default())).await?;
        }
        (run.execute_update(update(), input.clone(), options.clone())).await
    };
    let mut was_refused = false;
    let may_pass = |error: &_| match error {
        WorkflowUpdateError::Failed(failure) if failure.message == BUSY => true,
        // A validator runs before the results that share its task, though a query may have shown
        // what follows from them. They have been taken by the time that it is answered.
        WorkflowUpdateError::Failed(_) => !std::mem::replace(&mut was_refused, true),
        // The server aborts the updates that it has not yet written when a history closes.
        WorkflowUpdateError::Rpc(status) => {
            status.code() == Code::ResourceExhausted || status.message().contains("was aborted")
        }
        _ => false,
    };
    attempt.retry(backoff(2).with_jitter()).when(may_pass).await
}

pub(crate) fn is_paused(error: &WorkflowUpdateError) -> bool {
    matches!(error, WorkflowUpdateError::Rpc(status) if status.message().contains("is paused"))
}

pub(crate) async fn query<Q>(
    run: &Execution,
    query: fn() -> Q,
    input: Q::Input,
    options: WorkflowQueryOptions,
) -> Result<Q::Output, WorkflowQueryError>
where
    Q: QueryDefinition<Workflow = Run, Input: Clone + Send>,
{
    let attempt = || run.query(query(), input.clone(), options.clone());
    let is_busy = |error: &_| {
        matches!(error, WorkflowQueryError::Rpc(status)
            if status.code() == Code::ResourceExhausted || status.message().contains(BUSY))
    };
    attempt.retry(backoff(2).with_jitter()).when(is_busy).await
}
