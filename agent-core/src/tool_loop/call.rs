//! One tool call: reading it, running it, and its record.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::Instant;
use tracing::Instrument;

use super::clock::{Clock, unless_cancelled};
use super::toolbox::Toolbox;
use super::{StopReason, history, trace};
use crate::invocation::{Answer, HostRequest, Invocation, Needs, Progress, Purchase, Suspended};
use crate::model::ToolCall;
use crate::tool::Tool;
use crate::{Failure, schema};

/// A tool call with parsed arguments.
pub(super) struct Plan<'a> {
    pub(super) call: &'a ToolCall,
    pub(super) arguments: Value,
    label: String,
    /// The tool and what it needs of the host, or why the call cannot run.
    tool: Result<(&'a Tool, Option<Needs>), Failure>,
}

impl<'a> Plan<'a> {
    pub(super) fn read(call: &'a ToolCall, toolbox: &'a Toolbox) -> Self {
        Self::of(call, toolbox.find(&call.name))
    }

    pub(super) fn of(call: &'a ToolCall, tool: Result<&'a Tool, Failure>) -> Self {
        let (arguments, tool) = match (schema::arguments(&call.arguments), tool) {
            (Ok(arguments), tool) => (arguments, tool),
            (Err(error), tool) => (call.arguments.clone().into(), tool.and(Err(error.into()))),
        };
        let tool = tool.and_then(|tool| Ok((tool, tool.needs(&arguments)?)));
        let mut plan = Self {
            call,
            arguments,
            label: String::new(),
            tool,
        };
        plan.label = plan.label_for(&plan.arguments);
        plan
    }

    fn tool(&self) -> Option<&'a Tool> {
        self.tool.as_ref().ok().map(|(tool, _)| *tool)
    }

    fn label_for(&self, arguments: &Value) -> String {
        self.tool()
            .and_then(|tool| tool.label_for(arguments))
            .unwrap_or_else(|| self.call.name.clone())
    }

    pub(super) fn show(&self, settled: &Settled) -> Shown {
        let (tool, edited) = (self.tool(), settled.edited.as_ref());
        Shown {
            label: edited.map_or_else(|| self.label.clone(), |edited| self.label_for(edited)),
            rendered: (tool.zip(settled.outcome.as_ref().ok()))
                .and_then(|(tool, result)| tool.rendered(result)),
            polled: tool.is_some_and(|tool| tool.polled),
        }
    }

    pub(super) fn is_parallel(&self) -> bool {
        matches!(self.tool, Ok((tool, None)) if tool.parallel)
    }

    pub(super) fn request(&self) -> Option<HostRequest> {
        Some(HostRequest {
            key: self.call.id.clone(),
            needs: self.tool.as_ref().ok()?.1?,
            name: self.call.name.clone(),
            label: self.label.clone(),
            arguments: self.arguments.clone(),
        })
    }
}

/// The record of a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Settled {
    pub(super) outcome: Result<Value, Failure>,
    /// The host's arguments, if they took the place of the model's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) edited: Option<Value>,
    /// What interrupted the call, and so ends the loop.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) stop: Option<StopReason>,
    /// Kept if the tool came from `before_turn`, which a replay does not call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) shown: Option<Shown>,
}

/// What a transcript takes from the tool of a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Shown {
    pub(super) label: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) rendered: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) polled: bool,
}

/// A call that is not recorded, so that a resume runs it.
pub(super) enum Unsettled {
    Unbegun(StopReason),
    Cancelled(Settled),
    /// Outside a run, work inside the tool waits for the host.
    Suspended(Suspended),
}

pub(super) async fn settle(
    plan: &Plan<'_>,
    answer: Option<Answer>,
    earlier: Option<Suspended>,
    clock: &Clock,
    scope: Invocation,
) -> Result<Settled, Unsettled> {
    let (tool, edited) = match answer {
        None | Some(Answer::Approve) => {
            (plan.tool.clone().map(|(tool, _)| tool).map_err(Err), None)
        }
        Some(Answer::Edit(edited)) => (
            plan.tool.clone().map(|(tool, _)| tool).map_err(Err),
            Some(edited),
        ),
        Some(Answer::Deny(reason)) => (Err(Err(history::denied(&reason))), None),
        Some(Answer::Result(outcome)) => (Err(outcome), None),
    };
    if let Ok(tool) = tool {
        match clock.check(&scope) {
            Ok(()) => {}
            Err(StopReason::Cancelled) => return Err(Unsettled::Unbegun(StopReason::Cancelled)),
            Err(late) => {
                return Ok(Settled {
                    outcome: Err(late.failure("the call was not run")),
                    edited,
                    stop: Some(late),
                    shown: None,
                });
            }
        }
        if tool.cost > 0.0 && earlier.is_none() {
            let admitted = unless_cancelled(&scope, scope.admit(Purchase::Tool)).await;
            admitted
                .and_then(|admitted| admitted.map_err(StopReason::Budget))
                .map_err(Unsettled::Unbegun)?;
            scope.charge(tool.cost);
        }
    }
    let ToolCall { id, name, .. } = plan.call;
    let arguments = edited.as_ref().unwrap_or(&plan.arguments);
    let label = || {
        edited
            .as_ref()
            .map_or_else(|| plan.label.clone(), |edited| plan.label_for(edited))
    };
    scope.report(|| Progress::ToolCall {
        id: id.clone(),
        name: name.clone(),
        label: label(),
        arguments: arguments.to_string(),
    });
    let span = trace::tool(plan.call, arguments, &scope);
    let began = Instant::now();
    let ended = match tool {
        Ok(tool) => {
            let work = |scope| async move { tool.call(arguments, &scope).await };
            let running = async {
                match scope.backend() {
                    Some(_) => Ok(work(scope.clone()).await),
                    None => scope.nested(id, earlier, work).await,
                }
            };
            let ended = clock.limit(&scope, running.instrument(span.clone())).await;
            match ended {
                Ok(outcome) => Ok(outcome.map_err(Unsettled::Suspended)?),
                Err(reason) => Err(reason),
            }
        }
        Err(outcome) => Ok(outcome),
    };
    let (outcome, stop) = match ended {
        // A tool that gave up because it was cancelled has not finished either.
        Ok(Err(failure)) if scope.is_cancelled() => (Err(failure), Some(StopReason::Cancelled)),
        Ok(outcome) => (outcome, None),
        Err(reason) => (
            Err(reason.failure("the call was interrupted, and may have taken effect")),
            Some(reason),
        ),
    };
    trace::tool_ended(&span, &outcome, &scope);
    scope.report(|| Progress::ToolResult {
        id: id.clone(),
        name: name.clone(),
        label: label(),
        outcome: outcome.clone(),
        elapsed: began.elapsed(),
    });
    let settled = Settled {
        outcome,
        edited,
        stop,
        shown: None,
    };
    match settled.stop {
        Some(StopReason::Cancelled) => Err(Unsettled::Cancelled(settled)),
        _ => Ok(settled),
    }
}
