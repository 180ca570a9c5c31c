//! What a driver sees of the models' work, and how it reports back.

use std::time::SystemTime;

use agent_chart::{Agent as Declaration, StateId, ToolId, Trigger};
use serde_json::Value;

use super::offer::{ModelView, tool_of};
use super::round::{Slot, Stage};
use super::{Activity, Agent, ModelInput, News, Streamed, definition};
use crate::Conversation;
use crate::invocation::Needs;
use crate::machine::definition::Definition;
use crate::machine::event::Event;
use crate::machine::select::Selection;
use crate::machine::stepper::{Stepper, Trace, Unsettled};
use crate::machine::{Machine, WorkId};
use crate::model::{Message, ToolCall};
use crate::schema::ToolDefinition;

/// One piece of a model's work, with all that a driver needs to do it.
pub(crate) enum ModelWork {
    Turn(TurnWork),
    Ask {
        needs: Needs,
        name: String,
        label: String,
        arguments: Value,
    },
    Call(CallWork),
}

pub(crate) struct TurnWork {
    pub declaration: &'static Declaration,
    pub conversation: Conversation,
    /// The state's instructions, unless the conversation has them already.
    pub instructions: Option<Message>,
    /// All that this conversation can ever be offered, in a fixed order, and whether each is now.
    pub tools: Vec<(Offered, bool)>,
    pub takes_words: bool,
    pub compact_at: u64,
    /// Counts from 1, and rises when a reply is rejected.
    pub attempt: u32,
}

pub(crate) enum Offered {
    Tool(&'static ToolDefinition),
    Group(ToolId),
}

pub(crate) struct CallWork {
    /// `None` if the machine no longer declares it.
    pub tool: Option<ToolId>,
    pub call: ToolCall,
    pub edited: Option<Value>,
    pub state: Value,
    pub approved: bool,
}

impl Agent {
    pub(super) fn work(&self) -> impl Iterator<Item = WorkId> {
        let (turn, slots) = match &self.activity {
            Activity::Turn(id) => (Some(*id), &[][..]),
            Activity::Round(round) => (None, &round.slots[..]),
            _ => (None, &[][..]),
        };
        turn.into_iter().chain(slots.iter().filter_map(Slot::work))
    }

    fn slot(&self, id: WorkId) -> Option<(&Slot, &ToolCall)> {
        let Activity::Round(round) = &self.activity else {
            return None;
        };
        let index = round.index_of(id)?;
        Some((&round.slots[index], round.calls().get(index)?))
    }

    /// Whether `input` is of the kind that ends the work `id`. `None` is an unknown outcome.
    fn fits(&self, id: WorkId, input: Option<&ModelInput>) -> bool {
        use ModelInput::{Answer, Ended, Failed, Outdated, Summary, Turn};
        matches!(
            (self.slot(id).map(|(slot, _)| &slot.stage), input),
            (None, Some(Turn(_) | Summary { .. } | Failed { .. }))
                | (Some(Stage::Asking(_)), Some(Answer(_)))
                | (Some(Stage::Running(_)), None | Some(Ended(_) | Outdated))
        )
    }
}

impl<M: Definition> Machine<M> {
    fn agent_of(&self, id: WorkId) -> Option<&Agent> {
        self.parts
            .agents()
            .iter()
            .find(|agent| agent.work().any(|it| it == id))
    }

    /// The turns, requests and calls that the models wait for.
    pub(crate) fn model_work(&self) -> impl Iterator<Item = WorkId> {
        self.parts.agents().iter().flat_map(Agent::work)
    }

    /// The state whose model waits for `id`.
    pub(crate) fn model_state(&self, id: WorkId) -> Option<StateId> {
        self.agent_of(id).map(|agent| agent.state)
    }

    /// The state whose model can take this input.
    pub(in crate::machine) fn taker_of(
        &self,
        id: WorkId,
        input: Option<&ModelInput>,
    ) -> Option<StateId> {
        self.agent_of(id)
            .filter(|it| it.fits(id, input))
            .map(|it| it.state)
    }

    /// For a turn: how many lines it would be sent.
    pub(crate) fn lines_for(&self, id: WorkId) -> Option<usize> {
        let agent = self
            .agent_of(id)
            .filter(|it| matches!(it.activity, Activity::Turn(_)))?;
        agent.place.map(|place| place.size)
    }

    /// For a call that is to run: whether it is `read_only`, and whether it is `idempotent`.
    pub(crate) fn call_marks(&self, id: WorkId) -> Option<(bool, bool)> {
        let (slot, _) = self.agent_of(id)?.slot(id)?;
        let manner = slot
            .manner
            .as_ref()
            .filter(|_| matches!(slot.stage, Stage::Running(_)))?;
        Some((manner.read_only, manner.idempotent))
    }

    /// Whether the call `id` would be allowed at `now`, with the values that it has.
    pub(crate) fn still_allows(&self, id: WorkId, now: SystemTime) -> bool {
        self.agent_of(id).is_some_and(|agent| {
            agent.slot(id).is_some_and(|(slot, call)| {
                let view = self.parts.view(agent.state, Some(now));
                let plan = view.plan(call, slot.listed.as_ref(), slot.edited.as_ref());
                plan.is_ok_and(|it| {
                    it.state == slot.state && (slot.approved || it.manner.needs.is_none())
                })
            })
        })
    }

    /// Whether the call `id` is not approved, and its turn has missed a message.
    pub(crate) fn is_overtaken(&self, id: WorkId) -> bool {
        self.agent_of(id).is_some_and(|agent| {
            let named = self.parts.view(agent.state, None).conversation();
            matches!((&agent.activity, agent.slot(id)), (Activity::Round(round), Some((slot, _)))
                if !slot.approved && round.has_unseen(named.unwrap_or(&agent.own)))
        })
    }

    /// This runs the user's code for instructions and settings, which may panic.
    pub(crate) fn describe(&self, id: WorkId, now: SystemTime) -> Option<ModelWork> {
        let agent = self.agent_of(id)?;
        let Some((slot, call)) = agent.slot(id) else {
            return describe_turn(agent, &self.parts.view(agent.state, Some(now)))
                .map(ModelWork::Turn);
        };
        let (Stage::Asking(_), Some(manner)) = (&slot.stage, &slot.manner) else {
            return Some(ModelWork::Call(CallWork {
                tool: tool_of::<M>(call, slot.listed.as_ref()),
                call: call.clone(),
                edited: slot.edited.clone(),
                state: slot.state.clone(),
                approved: slot.approved,
            }));
        };
        let mut arguments = slot.arguments(call);
        // A model that writes a `#[state]` parameter's name must not hide the real value.
        if let (Some(shown), Some(state)) = (arguments.as_object_mut(), slot.state.as_object()) {
            shown.extend(state.clone());
        }
        Some(ModelWork::Ask {
            needs: manner.needs.unwrap_or(Needs::Approval),
            name: call.name.clone(),
            label: manner.label.clone(),
            arguments,
        })
    }

    /// Says what has arrived of each turn, which is kept if the next step interrupts that.
    pub(crate) fn set_streamed(&mut self, turns: &[(WorkId, Streamed)]) {
        for agent in self
            .parts
            .agenda
            .agents
            .iter_mut()
            .flat_map(|it| &mut it.active)
        {
            let is_own = |id| matches!(agent.activity, Activity::Turn(turn) if turn == id);
            agent.streamed = turns
                .iter()
                .find(|(id, _)| is_own(*id))
                .map(|(_, it)| it.clone());
        }
    }

    /// What the last step has for the driver.
    pub(crate) fn take_news(&mut self) -> News {
        let agents = self.parts.agenda.agents.as_mut();
        agents
            .map(|it| std::mem::take(&mut it.news))
            .unwrap_or_default()
    }
}

fn describe_turn<M: Definition>(agent: &Agent, view: &ModelView<'_, M>) -> Option<TurnWork> {
    let chart = M::chart();
    let declaration = chart.agent(view.at)?;
    let conversation = view.conversation().unwrap_or(&agent.own);
    let instructions = match (view.conversation(), conversation.instructions()) {
        (None, Some(_)) => None,
        (None, None) => Some(Message::user(view.instructions())),
        (Some(_), standing) => {
            let text = view.instructions();
            (standing.map_or("", Message::text) != text).then(|| Message::instructions(text))
        }
    };
    let (mut tools, mut events) = (
        vec![false; chart.tools.len()],
        vec![false; chart.events.len()],
    );
    for (state, _) in chart
        .agents()
        .filter(|(_, other)| other.shares_conversation(declaration))
    {
        chart.offers(state).for_each(|(_, tool)| tools[tool] = true);
        for arm in chart
            .in_sight_of_model(state)
            .flat_map(|at| chart.arms_of(at))
        {
            if let Trigger::Event(event) = chart.arms[arm].trigger {
                events[event] = true;
            }
        }
    }
    let (open_tools, open_events) = (Vec::from_iter(view.tools()), Vec::from_iter(view.events()));
    let tools = (0..tools.len()).filter(|&tool| tools[tool]).map(|tool| {
        let offered = definition::<M>(tool).map_or(Offered::Group(tool), Offered::Tool);
        (offered, open_tools.binary_search(&tool).is_ok())
    });
    let events = M::Event::tool_table()
        .iter()
        .filter(|(event, _)| events[*event]);
    let is_open = |tool| open_events.iter().any(|&it| std::ptr::eq(it, tool));
    Some(TurnWork {
        declaration,
        conversation: conversation.clone(),
        instructions,
        tools: tools
            .chain(events.map(|(_, tool)| (Offered::Tool(tool), is_open(tool))))
            .collect(),
        takes_words: view.takes_words(),
        attempt: agent.tally.rejections + 1,
        compact_at: view.settings().compact_at,
    })
}

impl<M: Definition, T: Trace> Stepper<'_, M, T> {
    /// Gives the model of `state` what became of its work `id`, and takes all that follows.
    pub(in crate::machine) fn take_model_input<S: Selection>(
        &mut self,
        (state, id): (StateId, WorkId),
        input: Option<ModelInput>,
    ) -> Result<(), Unsettled> {
        self.with_agent::<S>(state, |agent_context| {
            match (std::mem::take(&mut agent_context.agent.activity), input) {
                (Activity::Round(round), input) => agent_context.end_call(round, id, input),
                (_, input) => agent_context.end_turn(id, input.unwrap_or(ModelInput::Outdated)),
            }
        })?;
        self.advance_agents::<S>()
    }
}
