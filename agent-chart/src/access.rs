//! What the proofs know of the user's code, and which states wait for an approval.

use serde::{Deserialize, Serialize};

use crate::chart::is_default;
use crate::{ArmId, Chart, Scope, StateId, Trigger};

/// What some of a machine's code may do with its data. It errs toward more, and is filled in only
/// for a machine that has an `#[only_after]` or a `Seen`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Access {
    /// What it may change: `ctx.field`, all of `ctx`, or a state's data by name. Adding to a model's
    /// conversation does not count.
    #[serde(skip_serializing_if = "is_default")]
    pub changes: Vec<String>,
    /// A model's conversation that it may read.
    #[serde(skip_serializing_if = "is_default")]
    pub reads: Option<String>,
}

impl Chart {
    /// Whether `arm` takes an event that carries a `Seen`.
    pub fn checks_seen(&self, arm: ArmId) -> bool {
        matches!(self.arms[arm].trigger, Trigger::Event(event) if self.events[event].seen)
    }

    /// Whether `state` has an arm for an event that carries a `Seen`.
    pub fn waits_for_seen(&self, state: StateId) -> bool {
        self.arms_of(state).any(|arm| self.checks_seen(arm))
    }

    /// Whether `arm` leaves the state that declares it.
    pub fn leaves_own_state(&self, arm: ArmId) -> bool {
        let (source, target) = (self.arms[arm].state, self.arms[arm].target);
        target.is_some_and(|target| match self.scope(source, target) {
            Scope::Inside(kept) => kept != source && self.contains(kept, source),
            Scope::Region(region) => self.contains(region, source),
        })
    }
}
