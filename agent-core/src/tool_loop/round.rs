//! The tool calls of one turn: asking the host, running them, and answering the model.

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::Instant;
use tracing::Instrument;

use super::clock::{Clock, unless_cancelled};
use super::toolbox::Toolbox;
use super::{ExecutedCall, StopReason, Transcript, history, trace};
use crate::invocation::{Answer, HostRequest, Invocation, Needs, Progress, Purchase};
use crate::model::{Message, ToolCall};
use crate::tool::Tool;
use crate::{Failure, schema};

/// The most calls that run side by side.
const AT_ONCE: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Round {
    /// The assistant message that made the calls.
    message: Message,
    slots: Vec<Slot>,
}

/// Where one call stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Slot {
    Open,
    Asked(HostRequest),
    Answered(Answer),
    Settled(Settled),
}

/// The record of a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Settled {
    outcome: Result<Value, Failure>,
    /// The host's arguments, if they took the place of the model's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    edited: Option<Value>,
    /// What interrupted the call, and so ends the loop.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stop: Option<StopReason>,
}

/// What a round works with.
#[derive(Clone, Copy)]
pub(super) struct Bench<'a> {
    pub(super) toolbox: &'a Toolbox,
    pub(super) clock: &'a Clock,
    pub(super) scope: &'a Invocation,
    pub(super) turn: u32,
}

impl Bench<'_> {
    /// The scope in which the host is asked about a call.
    fn asking(&self, at: usize) -> Invocation {
        self.scope.child(&format!("{}.{at}.ask", self.turn))
    }
}

/// A call, read.
pub(super) struct Plan<'a> {
    call: &'a ToolCall,
    arguments: Value,
    label: String,
    /// The tool and what it needs of the host, or why the call cannot run.
    tool: Result<(&'a Tool, Option<Needs>), Failure>,
}

impl<'a> Plan<'a> {
    fn read(call: &'a ToolCall, toolbox: &'a Toolbox) -> Self {
        let (arguments, tool) = match (schema::arguments(&call.arguments), toolbox.find(&call.name))
        {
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

    fn is_parallel(&self) -> bool {
        matches!(self.tool, Ok((tool, None)) if tool.parallel)
    }

    fn request(&self) -> Option<HostRequest> {
        Some(HostRequest {
            key: self.call.id.clone(),
            needs: self.tool.as_ref().ok()?.1?,
            name: self.call.name.clone(),
            label: self.label.clone(),
            arguments: self.arguments.clone(),
        })
    }
}

impl Round {
    pub(super) fn new(message: Message) -> Self {
        Self {
            slots: vec![Slot::Open; message.calls().len()],
            message,
        }
    }

    pub(super) fn pending(&self) -> impl Iterator<Item = &HostRequest> {
        self.slots.iter().filter_map(|slot| match slot {
            Slot::Asked(request) => Some(request),
            _ => None,
        })
    }

    /// `None` if no such request is pending.
    pub(super) fn answer(&mut self, key: &str, answer: Answer) -> Option<Result<(), Failure>> {
        let (checked, slot) = self.slots.iter_mut().find_map(|slot| match slot {
            Slot::Asked(request) if request.key == key => Some((request.check(&answer), slot)),
            _ => None,
        })?;
        Some(checked.map(|()| *slot = Slot::Answered(answer)))
    }

    /// Takes back what the pause wrote to the transcript, and returns the messages that the host added since.
    pub(super) fn reopen(&self, transcript: &mut Transcript) -> Vec<Message> {
        let settled = self
            .slots
            .iter()
            .filter(|slot| matches!(slot, Slot::Settled(_)))
            .count();
        transcript
            .calls
            .truncate(transcript.calls.len().saturating_sub(settled));
        let messages = &mut transcript.messages;
        let Some(at) = messages
            .iter()
            .rposition(|message| message.calls() == self.message.calls())
        else {
            messages.push(self.message.clone());
            return Vec::new();
        };
        messages
            .drain(at + 1..)
            .filter(|message| message.call_id().is_none())
            .collect()
    }

    /// Settles what calls it can. However that ends, each call gets its answer in the transcript.
    pub(super) async fn play(
        mut self,
        bench: Bench<'_>,
        max_result_bytes: usize,
        transcript: &mut Transcript,
    ) -> Result<(), StopReason> {
        let message = self.message.clone();
        let plans: Vec<_> = message
            .calls()
            .iter()
            .map(|call| Plan::read(call, bench.toolbox))
            .collect();
        self.slots.resize(plans.len(), Slot::Open);
        let ended = self.settle_all(&plans, bench).await;
        if ended == Err(StopReason::Paused) {
            transcript.paused = Some(self.clone());
        }
        let mut unpolled = Vec::new();
        for (plan, slot) in plans.into_iter().zip(self.slots) {
            let text = match (slot, &ended) {
                (Slot::Settled(settled), _) => {
                    if !plan.tool().is_some_and(|tool| tool.polled) {
                        unpolled.push(transcript.calls.len());
                    }
                    let text = history::cut(settled.text(plan.tool()), max_result_bytes);
                    transcript.calls.push(ExecutedCall {
                        id: plan.call.id.clone(),
                        name: plan.call.name.clone(),
                        label: settled
                            .edited
                            .as_ref()
                            .map(|edited| plan.label_for(edited))
                            .unwrap_or(plan.label),
                        arguments: settled.edited.unwrap_or(plan.arguments),
                        outcome: settled.outcome,
                    });
                    text
                }
                (_, ended) => {
                    let reason = ended.as_ref().err().unwrap_or(&StopReason::Failed);
                    history::failure_text(&reason.failure("the call was not run"))
                }
            };
            transcript.messages.push(Message::tool(&plan.call.id, text));
        }
        ended?;
        match transcript
            .repeats
            .is_stuck_after(unpolled.into_iter().map(|at| &transcript.calls[at]))
        {
            true => Err(StopReason::Stuck),
            false => Ok(()),
        }
    }

    async fn settle_all(&mut self, plans: &[Plan<'_>], bench: Bench<'_>) -> Result<(), StopReason> {
        let mut running = FuturesUnordered::new();
        let mut ended = Ok(());
        for (at, plan) in plans.iter().enumerate() {
            let beside = plan.is_parallel() && at > 0 && plans[at - 1].is_parallel();
            while running.len() >= if beside { AT_ONCE } else { 1 }
                && let Some(result) = running.next().await
            {
                ended = ended.and(self.keep(result));
            }
            if ended.is_err() {
                break;
            }
            let answer = match (&self.slots[at], plan.request()) {
                (Slot::Settled(_), _) => continue,
                (Slot::Answered(answer), _) => Some(answer.clone()),
                // A refusal holds even if the tool's rule has changed since it was given.
                (Slot::Open, None) if bench.scope.records() => {
                    bench.asking(at).answer_to(&plan.call.name)
                }
                (Slot::Open, None) => None,
                // What was once put to the host stays its to settle, whatever the tool says now.
                (Slot::Asked(request), _) => {
                    Some(self.ask(request.clone(), at, plans, bench).await?)
                }
                (Slot::Open, Some(request)) => Some(self.ask(request, at, plans, bench).await?),
            };
            // Keyed by place, since the ids are the model's to choose.
            let scope = bench.scope.scoped(
                &format!("{}.{at}", bench.turn),
                Some(plan.call.id.as_str().into()),
            );
            running.push(async move {
                let input = (&plan.call.name, &plan.call.arguments);
                (
                    at,
                    scope
                        .once(&input, |scope| settle(plan, answer, bench.clock, scope))
                        .await,
                )
            });
        }
        while let Some(result) = running.next().await {
            ended = ended.and(self.keep(result));
        }
        ended
    }

    fn keep(
        &mut self,
        (at, result): (usize, Result<Settled, Unsettled>),
    ) -> Result<(), StopReason> {
        let settled = match result {
            Ok(settled) | Err(Unsettled::Cancelled(settled)) => settled,
            Err(Unsettled::Unbegun(reason)) => return Err(reason),
        };
        let stop = settled.stop.clone();
        self.slots[at] = Slot::Settled(settled);
        stop.map_or(Ok(()), Err)
    }

    /// In a run, waits for the host. Outside one, pauses with every request of the round, to be answered together.
    async fn ask(
        &mut self,
        request: HostRequest,
        at: usize,
        plans: &[Plan<'_>],
        bench: Bench<'_>,
    ) -> Result<Answer, StopReason> {
        let scope = bench.asking(at);
        let asked = scope.ask(
            request.needs,
            &request.name,
            &request.label,
            request.arguments,
        );
        unless_cancelled(&scope, asked).await?.map_err(|_| {
            for (slot, plan) in self.slots.iter_mut().zip(plans).skip(at) {
                if let (Slot::Open, Some(request)) = (&slot, plan.request()) {
                    *slot = Slot::Asked(request);
                }
            }
            StopReason::Paused
        })
    }
}

/// A call that is not recorded, so that a resume runs it.
enum Unsettled {
    Unbegun(StopReason),
    Cancelled(Settled),
}

async fn settle(
    plan: &Plan<'_>,
    answer: Option<Answer>,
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
        Some(Answer::Deny(reason)) => (
            Err(Err(Failure::new(
                "denied",
                format!("the call was denied: {reason}"),
            ))),
            None,
        ),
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
                });
            }
        }
        if tool.cost > 0.0 {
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
            clock
                .limit(
                    &scope,
                    tool.call(arguments, &scope).instrument(span.clone()),
                )
                .await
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
    };
    match settled.stop {
        Some(StopReason::Cancelled) => Err(Unsettled::Cancelled(settled)),
        _ => Ok(settled),
    }
}

impl Settled {
    /// What the model reads.
    fn text(&self, tool: Option<&Tool>) -> String {
        let text = match &self.outcome {
            Ok(result) => tool
                .and_then(|tool| tool.rendered(result))
                .unwrap_or_else(|| history::result_text(result)),
            Err(failure) => history::failure_text(failure),
        };
        match &self.edited {
            Some(edited) => {
                format!("[The arguments were changed to {edited} before the call ran.]\n{text}")
            }
            None => text,
        }
    }
}
