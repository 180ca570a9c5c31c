//! The models' work in a snapshot.

use agent_chart::StateId;
use serde_json::{Map, Value};

use super::offer::tool_of;
use super::{Activity, Agent, AgentContext};
use crate::conversation::Kind;
use crate::machine::definition::Definition;
use crate::machine::snapshot::SnapshotError;
use crate::machine::{Machine, WorkId};
use crate::model::Message;

/// The turns, requests and calls in one of [`Snapshot::models`](crate::machine::Snapshot::models).
pub(crate) fn visits_in(saved: &Value) -> Vec<WorkId> {
    let activity = serde_json::from_value(saved["activity"].clone()).unwrap_or_default();
    Agent {
        activity,
        ..Agent::default()
    }
    .work()
    .collect()
}

impl<M: Definition> Machine<M> {
    pub(in crate::machine) fn save_models(&self) -> Result<Map<String, Value>, SnapshotError> {
        let each = self.parts.agents().iter().map(|agent| {
            let name = &M::chart().states[agent.state].name;
            let saved = serde_json::to_value(agent).map_err(|why| SnapshotError::Unsavable {
                what: format!("the model's work in {name}"),
                why: why.to_string(),
            });
            Ok((name.clone(), saved?))
        });
        each.collect()
    }

    /// Gives models that have yet to speak what a decision did in their place: those that offer one of its
    /// tools, or else the first. `false` if there is no such model.
    pub(crate) fn inherit(&mut self, messages: &[Message]) -> bool {
        let mut states = self.parts.create_agents();
        let is_new = |agent_context: &mut AgentContext<'_, M>| {
            agent_context.conversation().instructions().is_none()
        };
        states.retain(|&state| self.parts.with_agent_context(state, is_new) == Some(true));
        let calls = messages.iter().flat_map(Message::calls);
        let called = Vec::from_iter(calls.filter_map(|call| tool_of::<M>(call, None)));
        let offers_one = |&state: &StateId| {
            let mut offers = M::chart().offers(state);
            offers.any(|(_, tool)| called.contains(&tool) || M::chart().tools[tool].group)
        };
        match states.iter().any(offers_one) {
            true => states.retain(offers_one),
            false => states.truncate(1),
        }
        for &state in &states {
            self.parts.with_agent_context(state, |agent_context| {
                for message in messages {
                    agent_context.insert(usize::MAX, message.clone(), Kind::Said);
                }
                agent_context.agent.activity = Activity::Idle;
                agent_context.proceed();
            });
        }
        !states.is_empty()
    }

    /// Takes back the turns that were the last work to be given ids. A step of stored format 1 knew of no models, and
    /// the work that it starts must get the ids that it had then.
    pub(crate) fn take_back_turns(&mut self) {
        let agenda = &mut self.parts.agenda;
        for agent in agenda.agents.iter_mut().flat_map(|it| &mut it.active).rev() {
            if matches!(agent.activity, Activity::Turn(id) if id.0 == agenda.started) {
                (agent.activity, agenda.started) = (Activity::Idle, agenda.started - 1);
            }
        }
    }

    /// A state that has gained its `model!` since the snapshot gets to work at once.
    pub(in crate::machine) fn load_models(
        &mut self,
        saved: &Map<String, Value>,
    ) -> Result<(), SnapshotError> {
        let (chart, states) = (M::chart(), self.parts.create_agents());
        for (name, json) in saved {
            let unfit = |why: &dyn std::fmt::Display| {
                SnapshotError::unfit(format!("the model's work in {name}"), why)
            };
            let mut agent: Agent =
                serde_path_to_error::deserialize(json).map_err(|why| unfit(&why))?;
            let Some(state) = chart.state_named(name).filter(|it| states.contains(it)) else {
                match agent.activity {
                    Activity::Round(_) => {
                        return Err(unfit(
                            &"it has calls open, and that state has no `model!` now",
                        ));
                    }
                    _ => continue,
                }
            };
            if agent
                .work()
                .any(|id| id.0 > self.parts.agenda.started || self.waits_for(id))
            {
                return Err(unfit(&"an id is used twice, or is past `started`"));
            }
            agent.state = state;
            let is_whole = self.parts.with_agent_context(state, |agent_context| {
                *agent_context.agent = agent;
                let conversation = agent_context.conversation().clone();
                match &mut agent_context.agent.activity {
                    Activity::Round(round) => round.find_calls(&conversation),
                    _ => true,
                }
            });
            if is_whole != Some(true) {
                return Err(unfit(
                    &"its conversation does not hold the calls that are open",
                ));
            }
        }
        for state in states {
            let is_new = !saved.contains_key(&chart.states[state].name);
            self.parts.with_agent_context(state, |agent_context| {
                agent_context.look_at_conversation();
                if is_new {
                    agent_context.proceed();
                }
            });
        }
        Ok(())
    }
}
