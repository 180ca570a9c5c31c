//! The language of `machine!`, rule by rule. Clippy checks these as it would a user's crate.

mod actors;
mod conditions;
mod data;
mod events;
mod guards;
mod handles;
mod hierarchy;
mod near_misses;
mod oddities;
mod placement;
mod poison;
mod round_trips;
mod snapshots;
mod stays;

use agent_core::Machine;
use agent_core::machine::Definition;

fn accepted<M: Definition>(machine: &Machine<M>) -> Vec<&'static str> {
    machine.accepted_events().collect()
}
