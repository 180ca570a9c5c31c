//! The tool calls of one turn: asking the host, running them, and answering the model.

use futures::stream::FuturesUnordered;
use futures::{Stream, StreamExt};
use serde::{Deserialize, Serialize};

use super::before_turn::peek;
use super::call::{Plan, Settled, Unsettled, settle};
use super::clock::{Clock, unless_cancelled};
use super::toolbox::Toolbox;
use super::{ExecutedCall, Repeats, StopReason, Transcript, history};
use crate::Failure;
use crate::invocation::{Answer, HostRequest, Invocation, Suspended};
use crate::model::Message;

/// The most calls that run side by side.
pub(crate) const AT_ONCE: usize = 16;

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
    /// The tool began, with this answer if it needed one, and work inside it waits for the host.
    Suspended(Option<Answer>, Suspended),
    Settled(Settled),
}

/// The tools, limits and scope of a round.
#[derive(Clone, Copy)]
pub(super) struct RoundContext<'a> {
    pub(super) toolbox: &'a Toolbox,
    pub(super) clock: &'a Clock,
    pub(super) scope: &'a Invocation,
    pub(super) turn: u32,
    pub(super) has_hook: bool,
    pub(super) is_format_1: bool,
}

impl RoundContext<'_> {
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
        self.slots.iter().flat_map(|slot| match slot {
            Slot::Asked(request) => std::slice::from_ref(request),
            Slot::Suspended(_, inside) => &inside.requests,
            _ => &[],
        })
    }

    /// `None` if no such request is pending.
    pub(super) fn answer(&mut self, key: &str, answer: Answer) -> Option<Result<(), Failure>> {
        self.slots.iter_mut().find_map(|slot| match slot {
            Slot::Asked(request) if request.key == key => {
                Some((request.check(&answer)).map(|()| *slot = Slot::Answered(answer.clone())))
            }
            Slot::Suspended(_, inside) => inside.answer(key, &answer),
            _ => None,
        })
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
        context: RoundContext<'_>,
        max_result_bytes: usize,
        transcript: &mut Transcript,
    ) -> Result<(), StopReason> {
        let message = self.message.clone();
        let plans: Vec<_> = message
            .calls()
            .iter()
            .map(|call| Plan::read(call, context.toolbox))
            .collect();
        self.slots.resize(plans.len(), Slot::Open);
        let ended = self.settle_all(&plans, context).await;
        if ended == Err(StopReason::Paused) {
            transcript.paused = Some(self.clone());
        }
        let mut unpolled = Vec::new();
        for (plan, slot) in plans.into_iter().zip(self.slots) {
            let answer = match (slot, &ended) {
                (Slot::Settled(mut settled), _) => {
                    let shown = settled.shown.take().unwrap_or_else(|| plan.show(&settled));
                    if !shown.polled {
                        unpolled.push(transcript.calls.len());
                    }
                    let notes = history::Notes {
                        rendered: shown.rendered,
                        edited: settled.edited.as_ref(),
                        keeps_no_tail: context.is_format_1,
                    };
                    let answer =
                        history::answer(&plan.call.id, &settled.outcome, notes, max_result_bytes);
                    transcript.calls.push(ExecutedCall {
                        id: plan.call.id.clone(),
                        name: plan.call.name.clone(),
                        label: shown.label,
                        arguments: settled.edited.unwrap_or(plan.arguments),
                        outcome: settled.outcome,
                    });
                    answer
                }
                (slot, ended) => {
                    let reason = ended.as_ref().err().unwrap_or(&StopReason::Failed);
                    let what = match slot {
                        Slot::Suspended(..) => {
                            "the call has not finished, and may have taken effect"
                        }
                        _ => "the call was not run",
                    };
                    Message::tool(&plan.call.id, history::failure_text(&reason.failure(what)))
                }
            };
            transcript.messages.push(answer);
        }
        ended?;
        let calls = unpolled.into_iter().map(|at| &transcript.calls[at]);
        let each =
            calls.map(|call| Repeats::fingerprint((&call.name, &call.arguments, &call.outcome)));
        match transcript
            .repeats
            .is_stuck_after(each.reduce(u32::wrapping_add))
        {
            true => Err(StopReason::Stuck),
            false => Ok(()),
        }
    }

    async fn settle_all(
        &mut self,
        plans: &[Plan<'_>],
        context: RoundContext<'_>,
    ) -> Result<(), StopReason> {
        let (mut running, mut asking) = (FuturesUnordered::new(), FuturesUnordered::new());
        let mut ended = Ok(());
        for (at, plan) in plans.iter().enumerate() {
            let beside = plan.is_parallel() && at > 0 && plans[at - 1].is_parallel();
            while running.len() >= if beside { AT_ONCE } else { 1 } {
                ended = ended.and(self.next(&mut running, &mut asking).await);
            }
            // Calls that run side by side all get as far as they can, so that their requests come together.
            if ended.is_err() && !(beside && ended == Err(StopReason::Paused)) {
                break;
            }
            if self.request(at, plan, context).is_some() {
                if context.scope.backend().is_none() {
                    ended = Err(StopReason::Paused);
                    break;
                }
                // The host gets every request of the round at once, and each call runs as soon as its turn comes.
                if asking.is_empty() {
                    let later = plans.iter().enumerate().skip(at);
                    asking.extend(later.filter_map(|(at, plan)| {
                        Some(ask(at, self.request(at, plan, context)?, context))
                    }));
                }
                while ended.is_ok() && !matches!(self.slots[at], Slot::Answered(_)) {
                    ended = self.next(&mut running, &mut asking).await;
                }
                if ended.is_err() {
                    break;
                }
            }
            let (answer, earlier) = match &self.slots[at] {
                Slot::Settled(_) => continue,
                Slot::Answered(answer) => (Some(answer.clone()), None),
                Slot::Suspended(answer, inside) => (answer.clone(), Some(inside.clone())),
                // A refusal holds even if the tool's rule has changed since it was given.
                _ if context.scope.records() => {
                    (context.asking(at).answer_to(&plan.call.name), None)
                }
                _ => (None, None),
            };
            let scope = context
                .scope
                .child(&step_name(context.turn, at))
                .inside_call(&plan.call.id);
            let work = move |scope| async move {
                let mut settled = settle(plan, answer, earlier, context.clock, scope).await?;
                settled.shown = context.has_hook.then(|| plan.show(&settled));
                Ok(settled)
            };
            running.push(async move {
                let input = (&plan.call.name, &plan.call.arguments);
                (at, scope.once(&input, work).await)
            });
        }
        while !running.is_empty() {
            ended = ended.and(self.next(&mut running, &mut asking).await);
        }
        if ended == Err(StopReason::Paused) {
            for (slot, plan) in self.slots.iter_mut().zip(plans) {
                if let (Slot::Open, Some(request)) = (&slot, plan.request()) {
                    *slot = Slot::Asked(request);
                }
            }
        }
        ended
    }

    /// What the host has yet to answer before the call at `at` can run.
    fn request(
        &self,
        at: usize,
        plan: &Plan<'_>,
        context: RoundContext<'_>,
    ) -> Option<HostRequest> {
        match &self.slots[at] {
            // What was once put to the host stays its to settle, whatever the tool says now.
            Slot::Asked(request) => Some(request.clone()),
            // The host is not asked about a call that has finished.
            Slot::Open => (plan.request())
                .filter(|_| peek::<Settled>(context.scope, &step_name(context.turn, at)).is_none()),
            _ => None,
        }
    }

    /// Waits until a call ends or the host answers, and keeps what came.
    async fn next(
        &mut self,
        running: &mut (impl Stream<Item = (usize, Result<Settled, Unsettled>)> + Unpin),
        asking: &mut (impl Stream<Item = (usize, Result<Answer, StopReason>)> + Unpin),
    ) -> Result<(), StopReason> {
        tokio::select! {
            biased;
            Some((at, result)) = running.next() => self.keep(at, result),
            Some((at, answer)) = asking.next() => answer.map(|answer| self.slots[at] = Slot::Answered(answer)),
        }
    }

    fn keep(&mut self, at: usize, result: Result<Settled, Unsettled>) -> Result<(), StopReason> {
        let settled = match result {
            Ok(settled) | Err(Unsettled::Cancelled(settled)) => settled,
            Err(Unsettled::Unbegun(reason)) => return Err(reason),
            Err(Unsettled::Suspended(inside)) => {
                let answer = match std::mem::replace(&mut self.slots[at], Slot::Open) {
                    Slot::Answered(answer) => Some(answer),
                    Slot::Suspended(answer, _) => answer,
                    _ => None,
                };
                self.slots[at] = Slot::Suspended(answer, inside);
                return Err(StopReason::Paused);
            }
        };
        let stop = settled.stop.clone();
        self.slots[at] = Slot::Settled(settled);
        stop.map_or(Ok(()), Err)
    }
}

/// Puts the request of the call at `at` to the host, and waits for its answer.
async fn ask(
    at: usize,
    request: HostRequest,
    context: RoundContext<'_>,
) -> (usize, Result<Answer, StopReason>) {
    let scope = context.asking(at);
    let asked = scope.ask(
        request.needs,
        &request.name,
        &request.label,
        request.arguments,
    );
    let answer = unless_cancelled(&scope, asked).await;
    (
        at,
        answer.and_then(|answer| answer.map_err(|_| StopReason::Paused)),
    )
}
