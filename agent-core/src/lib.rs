//! Typed agent machines: statecharts that the compiler checks and a model drives.

// Lets generated code name this crate from inside it.
extern crate self as agent_core;

pub mod machine;
#[cfg(feature = "run")]
pub mod model;
#[cfg(feature = "openai")]
pub mod openai;
#[cfg(feature = "run")]
pub mod run;
pub mod schema;
#[cfg(feature = "sqlite")]
pub mod sqlite;

mod exact;
mod failure;
#[cfg(feature = "run")]
pub mod invocation;

pub use failure::Failure;
#[cfg(feature = "run")]
pub use invocation::Invocation;
pub use machine::{Event, Machine};

/// The declaration of a machine as data.
pub mod chart {
    pub use agent_chart::{
        Actor, ActorId, Arm, ArmId, Chart, Event, EventId, Field, Kind, Lint, Outcome, ROOT, State,
        StateId, Trigger, Wait, WaitId, WaitKind,
    };
}

#[doc(hidden)]
pub mod __private {
    pub use {schemars, serde, serde_json};
}

#[cfg(feature = "openai")]
pub use openai::OpenAi;
