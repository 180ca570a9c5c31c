//! One turn or one call by itself, for a state's model, whose loop is in the stepper.

use serde_json::Value;

use super::StopReason;
use super::call::{Plan, Unsettled, settle};
use super::clock::Clock;
use super::turn::{self, Reply, Visibility};
use crate::invocation::{Answer, Invocation};
use crate::model::{Message, Model, ModelError, Request, ToolCall};
use crate::{Failure, Tool};

pub(crate) enum TurnError {
    Model(ModelError),
    Stopped(StopReason),
}

impl From<TurnError> for Failure {
    fn from(error: TurnError) -> Self {
        match error {
            TurnError::Model(error) => error.into(),
            TurnError::Stopped(reason) => reason.failure("the model gave no answer"),
        }
    }
}

pub(crate) async fn take_turn(
    model: &impl Model,
    request: Request<'_>,
    attempt: u32,
    visibility: Visibility,
    mut scope: Invocation,
) -> Result<Message, TurnError> {
    let clock = Clock(scope.time(None));
    let (Ok(reply) | Err(turn::Unrecorded(reply))) =
        turn::take(model, (request, &[]), (attempt, visibility), &clock, scope).await;
    match reply {
        Reply::Whole(turn) => Ok(turn.message),
        Reply::Failed { error, .. } => Err(TurnError::Model(error)),
        Reply::Interrupted { by, .. } => Err(TurnError::Stopped(by)),
    }
}

/// Runs a call that the host has no more to say about, with the host's arguments if they were `edited`.
pub(crate) async fn run_call(
    tool: Result<&Tool, Failure>,
    call: &ToolCall,
    edited: Option<Value>,
    mut scope: Invocation,
) -> Result<Value, Failure> {
    let clock = Clock(scope.time(None));
    let (plan, scope) = (Plan::of(call, tool), scope.inside_call(&call.id));
    match settle(&plan, edited.map(Answer::Edit), None, &clock, scope).await {
        Ok(settled) | Err(Unsettled::Cancelled(settled)) => settled.outcome,
        Err(Unsettled::Unbegun(reason)) => Err(reason.failure("the call was not run")),
        Err(Unsettled::Suspended(_)) => {
            Err(StopReason::Paused.failure("the call has not finished"))
        }
    }
}
