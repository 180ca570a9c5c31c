//! The models' work in a snapshot.

use serde_json::{Map, Value};

use super::{Activity, Agent};
use crate::machine::definition::Definition;
use crate::machine::snapshot::SnapshotError;
use crate::machine::{Machine, WorkId};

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

    /// A state that has gained its `model!` since the snapshot gets to work at once.
    pub(in crate::machine) fn load_models(
        &mut self,
        saved: &Map<String, Value>,
    ) -> Result<(), SnapshotError> {
        let (chart, states) = (M::chart(), self.parts.staff());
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
            let is_whole = self.parts.at_desk(state, |desk| {
                *desk.agent = agent;
                let conversation = desk.conversation().clone();
                match &mut desk.agent.activity {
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
            self.parts.at_desk(state, |desk| {
                desk.look_at_conversation();
                if is_new {
                    desk.tend();
                }
            });
        }
        Ok(())
    }
}
