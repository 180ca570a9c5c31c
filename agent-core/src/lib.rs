//! Typed agent machines: statecharts that the compiler checks and a model drives.
//!
//! [`machine!`] declares a machine, and its page has an example. The result is a [`Machine`], a
//! plain value that says which events it accepts and offers them to a model as tools.
//!
//! | to | use | feature |
//! | --- | --- | --- |
//! | step a machine by hand | [`Machine`] | none |
//! | drive it with actors, timers and a model | `Run` | `run` |
//! | give a state a model, a conversation and tools | `model!`, `Conversation` | `run` |
//! | chat with a run in the terminal | `Terminal` | `terminal` |
//! | read, write and run programs in one folder | `folder` | `folder` |
//! | have a model pick one legal event | `decide` | `run` |
//! | have a model call tools until it can answer | `ToolLoop`, `#[tool]` | `run` |
//! | reach an OpenAI-compatible server | `OpenAi` | `openai`, the default |
//! | reach Anthropic's Messages API | `Anthropic` | `anthropic` |
//! | keep runs across crashes and days | `Run::durable`, `sqlite` | `sqlite` |
//! | put a service behind a chat page | `ag_ui` | `ag-ui` |
//! | share runs between computers | `postgres` | `postgres` |
//! | use or serve tools over MCP | `mcp` | `mcp` |
//! | step through a run in a browser | `inspect` | `inspect` |
//! | test everything that a model could do | `testing` | `testing` |
//!
//! The manual is the `docs` folder of the repository.

#![warn(missing_debug_implementations)]

// Lets generated code name this crate from inside it.
extern crate self as agent_core;

#[cfg(feature = "ag-ui")]
pub mod ag_ui;
#[cfg(feature = "anthropic")]
pub mod anthropic;
#[cfg(feature = "run")]
pub mod decide;
#[cfg(feature = "folder")]
pub mod folder;
#[cfg(feature = "run")]
pub mod generate;
#[cfg(feature = "inspect")]
pub mod inspect;
pub mod machine;
#[cfg(feature = "mcp")]
pub mod mcp;
#[cfg(feature = "run")]
pub mod model;
#[cfg(feature = "openai")]
pub mod openai;
#[cfg(feature = "postgres")]
pub mod postgres;
#[cfg(feature = "run")]
pub mod run;
pub mod schema;
#[cfg(feature = "sqlite")]
pub mod sqlite;
#[cfg(feature = "testing")]
pub mod testing;
#[cfg(feature = "run")]
pub mod tool;
#[cfg(feature = "run")]
pub mod tool_loop;

#[cfg(feature = "run")]
mod conversation;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod database;
mod declare;
mod exact;
mod failure;
#[cfg(feature = "_transport")]
mod forms;
#[cfg(feature = "_http")]
mod http;
#[cfg(feature = "run")]
pub mod invocation;
#[cfg(feature = "terminal")]
mod terminal;
#[cfg(feature = "_tls")]
mod tls;
#[cfg(feature = "_transport")]
mod transport;

pub use agent_macros::Closed;
#[cfg(feature = "run")]
pub use agent_macros::tool;
#[cfg(feature = "run")]
pub use conversation::Conversation;
#[cfg(feature = "run")]
pub use decide::{Prompt, decide};
pub use failure::Failure;
#[cfg(feature = "run")]
pub use invocation::Invocation;
pub use machine::{Closed, Event, Machine, Seen};
#[cfg(feature = "terminal")]
pub use terminal::Terminal;
#[cfg(feature = "run")]
pub use tool::Tool;
#[cfg(feature = "run")]
pub use tool_loop::ToolLoop;

/// The declaration of a machine as data.
pub mod chart {
    pub use agent_chart::{
        Actor, ActorId, Agent, Allow, Approval, Arm, ArmId, Chart, Event, EventId, Field, Kind,
        Lint, ROOT, ResultPattern, State, StateId, Tool, ToolId, Trigger, Wait, WaitId, WaitKind,
    };
}

#[doc(hidden)]
pub mod __private {
    pub use agent_macros::{draw, machine};
    pub use {schemars, serde, serde_json};
}

#[cfg(feature = "anthropic")]
pub use anthropic::Anthropic;
#[cfg(feature = "openai")]
pub use openai::OpenAi;
#[cfg(feature = "run")]
pub use run::Run;
