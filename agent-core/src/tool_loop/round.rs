//! The tool calls of one turn: asking the host, running them, and answering the model.

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};

use super::before_turn::peek;
use super::call::{Plan, Settled, Unsettled, settle};
use super::clock::{Clock, unless_cancelled};
use super::toolbox::Toolbox;
use super::{ExecutedCall, StopReason, Transcript, history};
use crate::Failure;
use crate::invocation::{Answer, HostRequest, Invocation};
use crate::model::Message;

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

/// What a round works with.
#[derive(Clone, Copy)]
pub(super) struct Bench<'a> {
    pub(super) toolbox: &'a Toolbox,
    pub(super) clock: &'a Clock,
    pub(super) scope: &'a Invocation,
    pub(super) turn: u32,
    pub(super) has_hook: bool,
}

impl Bench<'_> {
    /// The scope in which the host is asked about a call.
    fn asking(&self, at: usize) -> Invocation {
        self.scope.child(&format!("{}.{at}.ask", self.turn))
    }
}

/// The name of a call's sub-step. It goes by place, since the ids are the model's to choose.
fn step_name(turn: u32, at: usize) -> String {
    format!("{turn}.{at}")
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

    /// Whether playing it takes more than its records. A round that `was_paused` may come from anywhere, so only
    /// what its records show of the tools is relied on.
    pub(super) fn needs_tools(&self, scope: &Invocation, turn: u32, was_paused: bool) -> bool {
        let mut has_stopped = false;
        (0..self.message.calls().len()).any(|at| {
            let settled = match self.slots.get(at) {
                Some(Slot::Settled(settled)) => Some(settled.clone()),
                _ => peek(scope, &step_name(turn, at)),
            };
            let Some(settled) = settled else {
                return !has_stopped;
            };
            has_stopped |= settled.stop.is_some();
            was_paused && settled.shown.is_none()
        })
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
                (Slot::Settled(mut settled), _) => {
                    let shown = settled.shown.take().unwrap_or_else(|| plan.show(&settled));
                    if !shown.polled {
                        unpolled.push(transcript.calls.len());
                    }
                    let text = history::cut(settled.text(shown.rendered), max_result_bytes);
                    transcript.calls.push(ExecutedCall {
                        id: plan.call.id.clone(),
                        name: plan.call.name.clone(),
                        label: shown.label,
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
            let name = step_name(bench.turn, at);
            let answer = match (&self.slots[at], plan.request()) {
                (Slot::Settled(_), _) => continue,
                // The host is not asked about a call that has finished.
                (Slot::Open, Some(_)) if peek::<Settled>(bench.scope, &name).is_some() => None,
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
            let scope = (bench.scope).scoped(&name, Some(plan.call.id.as_str().into()));
            let work = move |scope| async move {
                let mut settled = settle(plan, answer, bench.clock, scope).await?;
                settled.shown = bench.has_hook.then(|| plan.show(&settled));
                Ok(settled)
            };
            running.push(async move {
                let input = (&plan.call.name, &plan.call.arguments);
                (at, scope.once(&input, work).await)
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
