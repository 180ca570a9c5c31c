//! Runs [`agent_core`] machines as [Temporal](https://temporal.io) workflows, unchanged.
//!
//! A [`Worker`] serves the machines that it is given, each a [`Workflow`] with its actors and its
//! models. Any process starts a run through [`Temporal`], and reaches it through a [`RunHandle`].
//!
//! ```no_run
//! use agent_temporal::{Temporal, Workflow};
//!
//! agent_core::machine!(
//!     struct Door {}
//!
//!     enum DoorEvent {
//!         Open,
//!     }
//!
//!     #[initial]
//!     fn Shut() {
//!         match event {
//!             Open => Opened,
//!         }
//!     }
//!
//!     #[terminal]
//!     fn Opened();
//! );
//!
//! # #[tokio::main] async fn main() -> Result<(), agent_temporal::Error> {
//! let temporal = Temporal::from_env("doors").await?;
//! let worker = temporal.worker().register(Workflow::<Door>::new(()));
//! worker.run_until(async {
//!     let run = temporal.start("front-door", Door {}.start()).await?;
//!     run.send(DoorEvent::Open).await?;
//!     run.until_finished().await
//! }).await??;
//! # Ok(()) }
//! ```

mod activity;
mod client;
mod definition;
mod erased;
mod error;
mod execution;
mod first_release;
mod handle;
mod handover;
mod observer;
mod outstanding;
mod protocol;
mod relay;
mod shell;
mod worker;
mod workflow;

pub use agent_core::run::Stop;
pub use client::Temporal;
pub use definition::Workflow;
pub use error::Error;
pub use handle::{RunHandle, WorkflowStatus};
pub use worker::Worker;
pub use {temporalio_client, temporalio_sdk};

#[doc = include_str!("../../docs/temporal.md")]
#[cfg(doctest)]
mod manual {}

#[cfg(test)]
#[path = "../tests/first_release/replay.rs"]
mod replay;
