//! What a machine declares about models and their tools.

use serde::{Deserialize, Serialize};

use crate::chart::is_default;
use crate::{ArmId, Chart, EventId, Field, Lint, ROOT, StateId, Trigger, WaitKind};

/// An index into [`Chart::tools`].
pub type ToolId = usize;

/// A method of the actors' trait that a model may call, or a group of tools known only at run time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Tool {
    /// The method's name.
    pub name: String,
    /// Its doc comment, which describes it to the model.
    #[serde(skip_serializing_if = "is_default")]
    pub doc: String,
    /// The parameters that the model gives.
    #[serde(skip_serializing_if = "is_default")]
    pub fields: Vec<Field>,
    /// The `#[state]` parameters, which the machine gives.
    #[serde(skip_serializing_if = "is_default")]
    pub state: Vec<Field>,
    /// Its result type, as written.
    pub output: String,
    /// Whether it is a `#[tools]` group.
    #[serde(skip_serializing_if = "is_default")]
    pub group: bool,
    /// Whether it changes nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub read_only: bool,
    /// Whether a call that is repeated under the same key has no further effect.
    #[serde(skip_serializing_if = "is_default")]
    pub idempotent: bool,
    /// Which of its calls wait for the host.
    #[serde(skip_serializing_if = "is_default")]
    pub approval: Approval,
    /// The events that must come before it is offered, from `#[only_after(..)]`.
    #[serde(skip_serializing_if = "is_default")]
    pub only_after: Vec<EventId>,
    /// Whether it brings text that an attacker may have written. A group does unless it is `#[trusted]`.
    #[serde(skip_serializing_if = "is_default")]
    pub untrusted: bool,
    /// The checks lifted for it.
    #[serde(skip_serializing_if = "is_default")]
    pub allow: Vec<Lint>,
}

/// Which calls of a [`Tool`] need the host's approval.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Approval {
    /// None.
    #[default]
    Never,
    /// Those for which this condition, as written, holds.
    If(String),
    /// All.
    Always,
}

/// A state's `model!(..)`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Agent {
    /// The path of its conversation, as written, if it names one.
    #[serde(skip_serializing_if = "is_default")]
    pub conversation: Option<String>,
    /// The state whose data holds that conversation, or [`ROOT`] for the context. With
    /// none named, it is the state itself.
    pub owner: StateId,
    /// Its instructions, as written.
    pub instructions: String,
    /// The model that it names with `using`.
    #[serde(skip_serializing_if = "is_default")]
    pub using: Option<String>,
    /// The model that it names with `compact_using`.
    #[serde(skip_serializing_if = "is_default")]
    pub compact_using: Option<String>,
}

impl Agent {
    /// Whether both work on the same conversation.
    pub fn shares_conversation(&self, other: &Agent) -> bool {
        (self.owner, &self.conversation) == (other.owner, &other.conversation)
    }
}

impl Trigger {
    /// The tool that this offers to a model.
    pub const fn offered_tool(self) -> Option<ToolId> {
        match self {
            Trigger::Tool(tool) | Trigger::SharedTool(tool) => Some(tool),
            _ => None,
        }
    }
}

impl Chart {
    /// The `model!` of `state`.
    pub fn agent(&self, state: StateId) -> Option<&Agent> {
        let mut waits = self.waits[self.waits_of(state)].iter();
        waits.find_map(|wait| match &wait.kind {
            WaitKind::Model(agent) => Some(&**agent),
            _ => None,
        })
    }

    /// Every `model!`, with its state.
    pub fn agents(&self) -> impl Iterator<Item = (StateId, &Agent)> {
        self.waits.iter().filter_map(|wait| match &wait.kind {
            WaitKind::Model(agent) => Some((wait.state, &**agent)),
            _ => None,
        })
    }

    /// The `#[quarantine]` that `state` is, or is inside.
    pub fn quarantine_of(&self, state: StateId) -> Option<StateId> {
        self.lineage(state).find(|&at| self.states[at].quarantine)
    }

    /// The states whose events and shared tools the model of `state` has: that and its parents, as
    /// far as a `#[quarantine]`.
    pub fn in_sight_of_model(&self, state: StateId) -> impl Iterator<Item = StateId> + Clone + '_ {
        std::iter::successors(Some(state), |&at| {
            (at != ROOT && !self.states[at].quarantine).then(|| self.states[at].parent)
        })
    }

    /// The arms that offer tools to the model of `state`, in the order that they are tried: those of
    /// its `model!`, then those of each `match tool` in its sight.
    pub fn offers(&self, state: StateId) -> impl Iterator<Item = (ArmId, ToolId)> + '_ {
        let own = self
            .arms_of(state)
            .filter_map(|arm| match self.arms[arm].trigger {
                Trigger::Tool(tool) => Some((arm, tool)),
                _ => None,
            });
        let around = self
            .in_sight_of_model(state)
            .flat_map(|at| self.arms_of(at));
        own.chain(around.filter_map(|arm| match self.arms[arm].trigger {
            Trigger::SharedTool(tool) => Some((arm, tool)),
            _ => None,
        }))
    }

    /// The arms of the `match run!()` in the arm `offer`. They follow it.
    pub fn result_arms(&self, offer: ArmId) -> impl Iterator<Item = ArmId> + '_ {
        (offer + 1..self.arms.len()).take_while(
            move |&arm| matches!(self.arms[arm].trigger, Trigger::Returned(it, _) if it == offer),
        )
    }
}
