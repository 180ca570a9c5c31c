//! The synchronous stepper: a [`Machine`] is a plain value, with no runtime and no I/O.
//!
//! Declare one with [`machine!`](crate::machine!), then use it by hand with [`Machine::send`], or
//! give it to a driver, which calls [`Machine::step`].

mod accepted;
#[cfg(feature = "run")]
pub(crate) mod agent;
mod closed;
mod codec;
mod constant;
mod definition;
mod event;
mod handle;
mod input;
mod input_json;
mod page;
mod refusal;
mod rules;
mod saved_work;
mod seen;
mod select;
mod snapshot;
mod stepper;
#[doc(hidden)]
pub mod support;
mod value;
mod work;

pub use accepted::{AsOf, Offer};
pub use closed::Closed;
pub use definition::{Bind, Definition, ModelName, Persist};
pub use event::{Event, EventError};
pub use handle::Handle;
#[cfg(feature = "run")]
pub(crate) use refusal::SavedRefusal;
pub use refusal::{Poison, Refusal, SendError, StepError};
pub use saved_work::{SavedJob, SavedWork};
pub use seen::{ParseSeenError, Revision, Seen};
pub use snapshot::{Snapshot, SnapshotError};
pub use stepper::SETTLE_LIMIT;
pub use value::Machine;
pub use work::{Effect, Input, Job, Move, Step, Work, WorkId};
