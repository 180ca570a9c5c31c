//! What `explore` needs to know of the models' work.

use std::hash::{Hash, Hasher};

use super::round::Stage;
use super::{Activity, Agent};
use crate::machine::{Definition, Machine, WorkId};
use crate::model::Role;

impl<M: Definition> Machine<M> {
    /// Hashes where each model's work stands, without ids, messages or what counts toward its limits.
    pub(crate) fn hash_models(&self, hasher: &mut impl Hasher) {
        for agent in self.parts.agents() {
            let Agent {
                state,
                own,
                activity,
                ..
            } = agent;
            (
                state,
                own.is_empty(),
                own.is_unanswered(),
                std::mem::discriminant(activity),
            )
                .hash(hasher);
            let Activity::Round(round) = activity else {
                continue;
            };
            (agent.place.map_or(0, |it| it.size) > round.line_of(round.slots.len())).hash(hasher);
            for (call, slot) in round.calls().iter().zip(&round.slots) {
                let mut slot = slot.clone();
                if let Stage::Asking(id) | Stage::Running(id) = &mut slot.stage {
                    *id = WorkId(0);
                }
                (&call.name, &call.arguments, serde_json::to_value(slot).ok()).hash(hasher);
            }
        }
    }

    /// The rounds that each model has used of its limit.
    pub(crate) fn rounds(&self) -> Vec<u32> {
        Vec::from_iter(self.parts.agents().iter().map(|agent| agent.tally.rounds))
    }

    /// A real model can vary its calls, where a sample is always the same.
    pub(crate) fn forget_repeats(&mut self) {
        for agent in self
            .parts
            .agenda
            .agents
            .iter_mut()
            .flat_map(|it| &mut it.active)
        {
            agent.tally.repeats = Default::default();
        }
    }

    /// Changes whenever a user's message joins a conversation that some `model!` names.
    pub(crate) fn user_messages(&self) -> usize {
        let of = |(at, _)| M::conversation(self.context(), self.parts.state.as_ref()?, at);
        let messages = M::chart()
            .agents()
            .filter_map(of)
            .flat_map(|it| it.messages());
        messages.filter(|it| it.role() == Role::User).count()
    }
}
