//! The checks that a machine can lift.

use serde::{Deserialize, Serialize};

use crate::chart::is_default;

/// A check that `#[allow(..)]` can lift.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Lint {
    /// No path from the start enters the state.
    UnreachableState,
    /// The state is not terminal and cannot be left, or cannot once an actor's or a timer's arm has
    /// stayed in it.
    DeadEnd,
    /// The machine has terminal states, and none can be reached from this one.
    CannotFinish,
    /// No state takes the event.
    UnusedEvent,
    /// No state calls the actor, or offers the tool.
    UnusedActor,
    /// `done!()` is in a state that can never complete.
    NeverDone,
    /// An earlier arm always wins over this one.
    HiddenArm,
    /// Unguarded eventless arms form a cycle.
    EventlessCycle,
    /// A model can send an event between an `#[only_after]` event and the state, or inside it.
    ModelAfterApproval,
    /// A value from an actor, an untrusted source or a conversation can come in after an `#[only_after]` event.
    ValueAfterApproval,
    /// `#[only_after]` names an event that a model can send, or that is `#[untrusted]`.
    ApprovalByModel,
    /// A tool or an actor can act with no approval after untrusted text has come in.
    TaintedAction,
    /// An actor that acts, and has no `#[only_after]`, is called both in a guarded state and outside all.
    UnguardedCall,
}

impl Lint {
    /// Every check, with its name in `#[allow(..)]`.
    pub const ALL: [(Lint, &'static str); 13] = [
        (Lint::UnreachableState, "unreachable_state"),
        (Lint::DeadEnd, "dead_end"),
        (Lint::CannotFinish, "cannot_finish"),
        (Lint::UnusedEvent, "unused_event"),
        (Lint::UnusedActor, "unused_actor"),
        (Lint::NeverDone, "never_done"),
        (Lint::HiddenArm, "hidden_arm"),
        (Lint::EventlessCycle, "eventless_cycle"),
        (Lint::ModelAfterApproval, "model_after_approval"),
        (Lint::ValueAfterApproval, "value_after_approval"),
        (Lint::ApprovalByModel, "approval_by_model"),
        (Lint::TaintedAction, "tainted_action"),
        (Lint::UnguardedCall, "unguarded_call"),
    ];

    /// Its name in `#[allow(..)]`.
    pub const fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}

/// One check in an `#[allow(..)]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allow {
    /// The check.
    pub lint: Lint,
    /// The name of the item, the state or the arm that it is on.
    pub on: String,
    /// Its `reason = ".."`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
}
