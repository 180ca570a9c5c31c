//! The tool calls of one turn: asking the host, starting them in order, and applying their results.

mod endings;

use agent_chart::{Approval, ArmId, ResultPattern, ToolId, Trigger};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::input::{CallPolicy, Listed, Returned};
use super::offer::{Plan, for_arms, tool_of};
use super::turn::UNSEEN;
use super::{Activity, AgentContext, Next, is_default};
use crate::machine::{Definition, WorkId};
use crate::model::{Message, ToolCall};
use crate::tool_loop::{AT_ONCE, StopReason};
use crate::{Conversation, Failure, schema};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Round {
    /// The turn that made the calls.
    turn: WorkId,
    /// The line of the conversation that holds them. Their answers follow it, in order.
    at: usize,
    /// That line.
    #[serde(skip)]
    reply: Option<Message>,
    pub slots: Vec<Slot>,
    /// The sum of the fingerprints of the calls that have ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fingerprint: Option<u32>,
}

/// One call.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Slot {
    pub stage: Stage,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listed: Option<Listed>,
    /// The `#[state]` values that the host was shown, or that the call was started with.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub state: Value,
    /// Whether the host has approved it, with those values.
    #[serde(skip_serializing_if = "is_default")]
    pub approved: bool,
    /// The host's arguments, in place of the model's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edited: Option<Value>,
    /// Which offer allowed it, if that has arms for the result.
    #[serde(skip_serializing_if = "Option::is_none")]
    offer: Option<OfferName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manner: Option<CallPolicy>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    #[default]
    Queued,
    Asking(WorkId),
    Running(WorkId),
    /// Its answer is in the conversation, and its arm waits for those of earlier calls.
    Returned(Returned),
    /// As `Returned`, for an outcome that is not known.
    Unknown,
    Done,
}

/// Finds an offer again after its state has been edited.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct OfferName {
    /// Its position among the offers of its tool.
    nth: usize,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    condition: String,
}

impl Round {
    pub fn new(turn: WorkId, at: usize, reply: &Message, listed: Vec<Option<Listed>>) -> Self {
        let mut listed = listed.into_iter();
        let slot = |_| Slot {
            listed: listed.next().flatten(),
            ..Slot::default()
        };
        let slots = reply.calls().iter().map(slot).collect();
        Round {
            turn,
            at,
            reply: Some(reply.clone()),
            slots,
            fingerprint: None,
        }
    }

    pub fn calls(&self) -> &[ToolCall] {
        self.reply.as_ref().map_or(&[], Message::calls)
    }

    /// A handle on the calls that does not borrow the round.
    fn reply(&self) -> Message {
        self.reply.clone().unwrap_or_else(|| Message::assistant(""))
    }

    /// After a load, takes the calls from `conversation`, and says whether they are there.
    pub fn find_calls(&mut self, conversation: &Conversation) -> bool {
        self.reply = conversation.line(self.at).cloned();
        self.calls().len() == self.slots.len()
    }

    /// The line for the answer to the call `index`.
    pub fn line_of(&self, index: usize) -> usize {
        self.at
            + 1
            + self.slots[..index]
                .iter()
                .filter(|it| it.is_answered())
                .count()
    }

    /// Whether a message has come since the turn began.
    pub fn has_unseen(&self, conversation: &Conversation) -> bool {
        conversation.size() > self.line_of(self.slots.len())
    }

    /// The call that `id` is the request or the work of.
    pub fn index_of(&self, id: WorkId) -> Option<usize> {
        self.slots.iter().position(|slot| slot.work() == Some(id))
    }
}

impl Slot {
    fn is_answered(&self) -> bool {
        matches!(
            self.stage,
            Stage::Returned(_) | Stage::Unknown | Stage::Done
        )
    }

    pub fn work(&self) -> Option<WorkId> {
        match self.stage {
            Stage::Asking(id) | Stage::Running(id) => Some(id),
            _ => None,
        }
    }

    pub fn arguments(&self, call: &ToolCall) -> Value {
        let own =
            || schema::arguments(&call.arguments).unwrap_or_else(|_| call.arguments.clone().into());
        self.edited.clone().unwrap_or_else(own)
    }

    fn void_approval(&mut self) {
        *self = Slot {
            listed: self.listed.take(),
            ..Slot::default()
        };
    }
}

/// What the unfinished calls before some call allow of it.
#[derive(Default)]
struct Earlier {
    count: usize,
    running: usize,
    /// One of them does not run side by side.
    blocks: bool,
    /// One of them has an arm to come, which may change what a guard says.
    has_arms: bool,
}

impl<M: Definition> AgentContext<'_, M> {
    pub(super) fn begin_round(&mut self, mut round: Round) -> Next<M> {
        if self.agent.tally.rounds < self.view().settings().max_rounds {
            self.agent.tally.rounds += 1;
            self.agent.activity = Activity::Round(round);
            return Next::Settle;
        }
        for (index, call) in round.reply().calls().iter().enumerate() {
            self.refuse(
                &mut round,
                index,
                call,
                StopReason::MaxRounds.failure("the call was not run"),
            );
        }
        self.give_up(&StopReason::MaxRounds);
        Next::Settle
    }

    /// Moves each call on as far as those before it allow, and keeps the round unless it is over.
    pub(super) fn play(&mut self, mut round: Round) -> Next<M> {
        let (reply, mut earlier) = (round.reply(), Earlier::default());
        let mut next = Next::Nothing;
        for (index, call) in reply.calls().iter().enumerate() {
            next = self.advance(&mut round, index, call, &earlier);
            if !matches!(next, Next::Nothing) {
                break;
            }
            let slot = &round.slots[index];
            let is_running = matches!(slot.stage, Stage::Running(_));
            if !matches!(slot.stage, Stage::Done) {
                earlier.count += 1;
                earlier.running += usize::from(is_running);
                earlier.has_arms |= slot.offer.is_some();
                earlier.blocks |= !(is_running || slot.is_answered())
                    || !slot.manner.as_ref().is_some_and(|it| it.parallel);
            }
        }
        if !matches!(next, Next::Nothing) || earlier.count > 0 {
            self.agent.activity = Activity::Round(round);
        } else if self.agent.tally.repeats.is_stuck_after(round.fingerprint) {
            self.give_up(&StopReason::Stuck);
        }
        next
    }

    fn advance(
        &mut self,
        round: &mut Round,
        index: usize,
        call: &ToolCall,
        earlier: &Earlier,
    ) -> Next<M> {
        let has_unseen = round.has_unseen(self.conversation());
        let slot = &mut round.slots[index];
        let is_asking = match slot.stage {
            Stage::Returned(_) | Stage::Unknown if earlier.count == 0 => {
                return self.apply(slot, call);
            }
            Stage::Queued if earlier.blocks && !may_need_the_host::<M>(slot, call) => {
                return Next::Nothing;
            }
            Stage::Queued => false,
            Stage::Asking(_) => true,
            _ => return Next::Nothing,
        };
        let plan = self
            .view()
            .plan(call, slot.listed.as_ref(), slot.edited.as_ref());
        let is_unchanged = plan.as_ref().is_ok_and(|plan| plan.state == slot.state);
        if is_asking && is_unchanged {
            return Next::Nothing;
        }
        if is_asking || (slot.approved && plan.is_ok() && !is_unchanged) {
            slot.void_approval();
            return self.advance(round, index, call, earlier);
        }
        let plan =
            plan.and_then(
                |plan| match has_unseen && !slot.approved && !plan.manner.read_only {
                    true => Err(Failure::new(
                        "interrupted",
                        format!("the call was not run: {UNSEEN}"),
                    )),
                    false => Ok(plan),
                },
            );
        match plan {
            // The result of an earlier call may yet allow it.
            Err(_) if earlier.count > 0 => {}
            Err(failure) => {
                self.refuse(round, index, call, failure);
                return Next::Settle;
            }
            Ok(plan) if plan.manner.needs.is_some() && !slot.approved => {
                (slot.stage, slot.state) = (Stage::Asking(self.parts.agenda.next_id()), plan.state);
                slot.manner = Some(plan.manner);
            }
            Ok(mut plan) => {
                let chart = M::chart();
                let mut arms = chart
                    .result_arms(plan.offer)
                    .map(|arm| &chart.arms[arm])
                    .peekable();
                let is_plain = arms.peek().is_none();
                let can_leave = arms.any(|arm| arm.target.is_some() || !arm.raises.is_empty());
                let manner = &mut plan.manner;
                manner.parallel &= !can_leave && (manner.read_only || is_plain);
                let has_room = !earlier.blocks && earlier.running < AT_ONCE;
                if earlier.count == 0
                    || (manner.parallel && has_room && (manner.read_only || !earlier.has_arms))
                {
                    slot.stage = Stage::Running(self.parts.agenda.next_id());
                    self.allow(slot, plan);
                }
            }
        }
        Next::Nothing
    }

    fn allow(&mut self, slot: &mut Slot, plan: Plan) {
        let has_arms = M::chart().result_arms(plan.offer).next().is_some();
        let name = self.offers(plan.tool).find(|(arm, _)| *arm == plan.offer);
        slot.offer = name.filter(|_| has_arms).map(|(_, name)| name);
        (slot.state, slot.manner) = (plan.state, Some(plan.manner));
        self.taken.push(plan.offer);
    }

    fn offers(&self, tool: ToolId) -> impl Iterator<Item = (ArmId, OfferName)> + use<M> {
        let chart = M::chart();
        let offers = chart
            .offers(self.agent.state)
            .filter(move |&(_, it)| it == tool);
        offers.enumerate().map(|(nth, (arm, _))| {
            let condition = crate::machine::refusal::conditions([&chart.arms[arm]].into_iter());
            (arm, OfferName { nth, condition })
        })
    }

    /// The arm that takes what a call returned, or with `None` its unknown outcome.
    fn arm_for(
        &self,
        slot: &Slot,
        call: &ToolCall,
        returned: Option<&Returned>,
    ) -> Result<Next<M>, Failure> {
        let (Some(name), Some(tool)) = (&slot.offer, tool_of::<M>(call, slot.listed.as_ref()))
        else {
            return Ok(Next::Settle);
        };
        let likeness = |it: &OfferName| (it.condition == name.condition, it.nth == name.nth);
        let offer = self.offers(tool).max_by_key(|(_, it)| likeness(it));
        let has_arms = |&arm: &ArmId| M::chart().result_arms(arm).next().is_some();
        let Some(offer) = offer.map(|(arm, _)| arm).filter(has_arms) else {
            return Ok(Next::Settle);
        };
        let arguments = slot.arguments(call);
        let arguments = for_arms::<M>(tool, call, &arguments);
        let (outcome, reply) = match returned {
            Some(returned) => (
                ResultPattern::Any,
                M::read_result(tool, &arguments, returned)?,
            ),
            None => (ResultPattern::Unknown, M::read_call(tool, &arguments)?),
        };
        let state = M::chart().arms[offer].state;
        let arm = self
            .view()
            .select_in(state, Trigger::Returned(offer, outcome), &reply);
        Ok(arm.map_or(Next::Settle, |arm| Next::Take(arm, Some(reply))))
    }

    fn apply(&mut self, slot: &mut Slot, call: &ToolCall) -> Next<M> {
        let next = match std::mem::replace(&mut slot.stage, Stage::Done) {
            Stage::Returned(returned) => self.arm_for(slot, call, Some(&returned)),
            _ => self.arm_for(slot, call, None),
        };
        *slot = Slot {
            stage: Stage::Done,
            ..Slot::default()
        };
        next.unwrap_or(Next::Settle)
    }
}

/// Whether a call that cannot start yet is worth checking now, so that the host gets a turn's requests together.
fn may_need_the_host<M: Definition>(slot: &Slot, call: &ToolCall) -> bool {
    !slot.approved
        && match &slot.listed {
            Some(listed) => listed.manner.needs.is_some(),
            None => tool_of::<M>(call, None)
                .is_some_and(|it| M::chart().tools[it].approval != Approval::Never),
        }
}
