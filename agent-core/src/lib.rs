//! Typed agent machines: statecharts that the compiler checks and a model drives.

// Lets generated code name this crate from inside it.
extern crate self as agent_core;

#[cfg(feature = "run")]
pub mod model;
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
