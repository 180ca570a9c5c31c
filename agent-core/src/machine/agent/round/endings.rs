//! How a call ends, and what the model and observers are told of that.

use std::time::Duration;

use serde_json::Value;

use super::{Round, Slot, Stage};
use crate::Failure;
use crate::conversation::Kind;
use crate::invocation::{Answer, Progress};
use crate::machine::agent::input::{Ended, ModelInput, Returned};
use crate::machine::agent::offer::{for_arms, tool_of};
use crate::machine::agent::{Activity, AgentContext, Next};
use crate::machine::{Definition, WorkId};
use crate::model::ToolCall;
use crate::tool_loop::{Repeats, history};

impl<M: Definition> AgentContext<'_, M> {
    /// Takes what became of the request or the call `id`. `None` says that nobody knows.
    pub(in crate::machine::agent) fn end_call(
        &mut self,
        mut round: Round,
        id: WorkId,
        input: Option<ModelInput>,
    ) -> Next<M> {
        let reply = round.reply();
        if let Some((index, call)) = round
            .index_of(id)
            .and_then(|at| Some((at, reply.calls().get(at)?)))
        {
            let slot = &mut round.slots[index];
            match input {
                Some(ModelInput::Answer(answer)) => {
                    self.take_answer(&mut round, index, call, answer)
                }
                Some(ModelInput::Ended(Ended::Returned(returned))) => {
                    self.take_result(&mut round, index, call, returned)
                }
                Some(ModelInput::Ended(Ended::Failed(failure))) => {
                    self.answer(&mut round, index, call, &Err(failure).into())
                }
                Some(_) => (slot.stage, slot.offer) = (Stage::Queued, None),
                None => {
                    let kept = Slot {
                        stage: Stage::Unknown,
                        ..slot.clone()
                    };
                    self.refuse(&mut round, index, call, history::unknown_outcome());
                    if kept.offer.is_some() {
                        round.slots[index] = kept;
                    }
                }
            }
        }
        // The result's own arm goes ahead of eventless arms that look at the conversation.
        let mut open = round.slots.iter_mut().zip(reply.calls());
        let next = match open.find(|(slot, _)| !matches!(slot.stage, Stage::Done)) {
            Some((slot, call)) if slot.is_answered() => self.apply(slot, call),
            _ => Next::Settle,
        };
        self.agent.activity = Activity::Round(round);
        next
    }

    fn take_answer(&mut self, round: &mut Round, index: usize, call: &ToolCall, answer: Answer) {
        let slot = &mut round.slots[index];
        match answer {
            Answer::Approve => (slot.stage, slot.approved) = (Stage::Queued, true),
            Answer::Edit(mut edited) => {
                // The request showed the `#[state]` values too, and the model will read the edit.
                if let Some(fields) = edited.as_object_mut() {
                    fields.retain(|name, _| slot.state.get(name).is_none());
                }
                (slot.stage, slot.approved, slot.edited) = (Stage::Queued, true, Some(edited))
            }
            Answer::Deny(reason) => self.refuse(round, index, call, history::denied(&reason)),
            Answer::Result(outcome) => {
                if let Ok(plan) = self.view().plan(call, slot.listed.as_ref(), None) {
                    self.allow(slot, plan);
                }
                self.show(round, index, call, outcome.clone());
                self.take_result(round, index, call, outcome.into());
            }
        }
    }

    fn take_result(
        &mut self,
        round: &mut Round,
        index: usize,
        call: &ToolCall,
        mut returned: Returned,
    ) {
        let slot = round.slots[index].clone();
        let tool = tool_of::<M>(call, slot.listed.as_ref()).filter(|_| slot.offer.is_some());
        let read = |tool| {
            M::read_result(
                tool,
                &for_arms::<M>(tool, call, &slot.arguments(call)),
                &returned,
            )
            .map(drop)
        };
        match tool.map(read) {
            Some(Ok(())) => {
                self.answer(round, index, call, &returned);
                returned.rendered = None;
                round.slots[index] = Slot {
                    stage: Stage::Returned(returned),
                    ..slot
                };
            }
            // The model must not go on as if the arm had run.
            Some(Err(failure)) => self.answer(round, index, call, &Err(failure).into()),
            None => self.answer(round, index, call, &returned),
        }
    }

    /// Writes the answer to a call, which is then done.
    pub(super) fn answer(
        &mut self,
        round: &mut Round,
        index: usize,
        call: &ToolCall,
        returned: &Returned,
    ) {
        let (line, slot) = (round.line_of(index), &mut round.slots[index]);
        let notes = history::Notes {
            rendered: returned.rendered.clone(),
            edited: slot.edited.as_ref(),
            ..Default::default()
        };
        let limit = self.view().settings().max_result_bytes;
        self.insert(
            line,
            history::answer(&call.id, &returned.outcome, notes, limit),
            Kind::Said,
        );
        if !slot.manner.as_ref().is_some_and(|it| it.polled) {
            let fingerprint =
                Repeats::fingerprint((&call.name, slot.arguments(call), &returned.outcome));
            round.fingerprint = Some(round.fingerprint.unwrap_or(0).wrapping_add(fingerprint));
        }
        *slot = Slot {
            stage: Stage::Done,
            ..Slot::default()
        };
    }

    /// Answers a call that no task will report on.
    pub(super) fn refuse(
        &mut self,
        round: &mut Round,
        index: usize,
        call: &ToolCall,
        failure: Failure,
    ) {
        self.show(round, index, call, Err(failure.clone()));
        self.answer(round, index, call, &Err(failure).into());
    }

    /// Tells observers of a call as its task would have.
    pub(super) fn show(
        &mut self,
        round: &Round,
        index: usize,
        call: &ToolCall,
        outcome: Result<Value, Failure>,
    ) {
        let slot = &round.slots[index];
        let (id, name) = (call.id.clone(), call.name.clone());
        let label = slot.manner.as_ref().map_or(&name, |it| &it.label).clone();
        let about = slot.work().unwrap_or(round.turn);
        if !matches!(slot.stage, Stage::Running(_)) {
            let (id, name, label, arguments) = (
                id.clone(),
                name.clone(),
                label.clone(),
                call.arguments.clone(),
            );
            self.tell(
                about,
                Progress::ToolCall {
                    id,
                    name,
                    label,
                    arguments,
                },
            );
        }
        let elapsed = Duration::ZERO;
        self.tell(
            about,
            Progress::ToolResult {
                id,
                name,
                label,
                outcome,
                elapsed,
            },
        );
    }

    /// Gives each open call an answer that says what is known of it.
    pub(in crate::machine::agent) fn close(&mut self, mut round: Round, is_reachable: bool) {
        for (index, call) in round.reply().calls().iter().enumerate() {
            let interrupted = |known| Failure::new("interrupted", known);
            let failure = match round.slots[index].stage {
                Stage::Queued => history::never_begun(),
                Stage::Asking(_) => interrupted(
                    "the call was not run: the work was interrupted before it was approved",
                ),
                Stage::Running(_) => {
                    interrupted("the call was interrupted, and may have taken effect")
                }
                Stage::Returned(_) | Stage::Unknown | Stage::Done => continue,
            };
            match is_reachable {
                true => self.refuse(&mut round, index, call, failure),
                false => self.show(&round, index, call, Err(failure)),
            }
        }
    }
}
