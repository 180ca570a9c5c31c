//! Drives a machine on tokio: its actors, timers and decisions, in memory or durably.
//!
//! Start with [`Run`]. [`Run::durable`] gives it a [`store`], a [`Service`] holds many runs by id,
//! and a [`History`] replays one.

mod builder;
mod child;
pub(crate) mod clock;
mod driver;
#[doc(hidden)]
#[allow(missing_debug_implementations)] // Its types are for `agent-temporal`.
pub mod engine;
mod error;
mod handle;
mod history;
mod journal;
mod mailbox;
mod meters;
mod model_work;
mod observer;
mod outcome;
mod runnable;
mod service;
pub mod store;
mod updates;

pub use builder::Run;
#[doc(hidden)]
pub use driver::{Outbox, Tasks};
pub use engine::{DEFAULT_CALL_LIMIT, DEFAULT_LEASE, Transition};
#[doc(hidden)]
pub use error::check_id;
pub use error::{Error, SendError, Stop};
pub use handle::RunHandle;
pub use history::{Answered, History, HostEvents, Replay};
pub use journal::{Cursor, Migration, Report, Source, StoredStep};
#[doc(hidden)]
pub use mailbox::FromTask;
pub use mailbox::MAILBOX_CAPACITY;
pub use observer::{Observer, Update};
pub use outcome::{Outcome, RunError};
pub use runnable::Runnable;
pub use service::{DEFAULT_CONCURRENCY, Service};
#[cfg(feature = "inspect")]
pub(crate) use {history::happenings::Happening, journal::exchange};
