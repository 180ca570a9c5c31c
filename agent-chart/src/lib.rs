//! A statechart as plain data, with its graph checks and its drawing.
//!
//! This crate is internal to `agent-core`, which re-exports what users need.

mod access;
mod agent;
mod chart;
mod check;
mod draw;
mod lint;
pub mod table;
mod tree;

pub use access::Access;
pub use agent::{Agent, Approval, Tool, ToolId};
pub use chart::{
    Actor, ActorId, Arm, ArmId, Chart, Event, EventId, Field, Kind, ROOT, ResultPattern, State,
    StateId, Trigger, Wait, WaitId, WaitKind,
};
pub use check::{Finding, Place, check};
pub use draw::rustdoc;
pub use lint::{Allow, Lint};
pub use tree::Scope;
