//! What the model of one conversation is doing, for whoever shows that conversation and no other.

use agent_chart::Trigger;

use super::Activity;
use crate::Conversation;
use crate::machine::{Definition, Machine, WorkId};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Speaker {
    /// It waits for a message, or no active state gives the conversation a model.
    Silent,
    /// It takes this turn, whose words can be shown as they come.
    Speaking(WorkId),
    /// Its calls are under way, or it takes a turn whose words a `said!` arm may yet reject.
    Busy,
}

impl<M: Definition> Machine<M> {
    /// `conversation` is borrowed from this machine.
    pub(crate) fn speaker_in(&self, conversation: &Conversation) -> Speaker {
        let agent = self.parts.agents().iter().find(|agent| {
            let named = self.parts.view(agent.state, None).conversation();
            named.is_some_and(|it| std::ptr::eq(it, conversation))
        });
        let Some(agent) = agent else {
            return Speaker::Silent;
        };
        let chart = M::chart();
        let mut arms = chart.arms[chart.arms_of(agent.state)].iter();
        let may_reject = arms.any(|arm| arm.trigger == Trigger::Said && arm.reason.is_some());
        match agent.activity {
            Activity::Turn(id) if !may_reject => Speaker::Speaking(id),
            Activity::Turn(_) | Activity::Round(_) => Speaker::Busy,
            Activity::Idle | Activity::Halted | Activity::Failing(_) => Speaker::Silent,
        }
    }
}
