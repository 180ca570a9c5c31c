//! The synchronous stepper: a [`Machine`] is a plain value, with no runtime and no I/O.
//!
//! Declare one with [`machine!`](crate::machine!), then use it by hand with [`Machine::send`], or
//! give it to a driver, which calls [`Machine::step`].

mod accepted;
#[cfg(feature = "run")]
pub(crate) mod agent;
mod closed;
#[allow(missing_debug_implementations)] // Its types are for generated code.
mod codec;
mod collection;
mod constant;
#[allow(missing_debug_implementations)] // Its types are for generated code.
mod definition;
mod event;
#[allow(missing_debug_implementations)] // Its types are for generated code.
mod handle;
mod input;
mod input_json;
mod page;
mod refusal;
#[allow(missing_debug_implementations)] // Its types are for generated code.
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

#[doc(hidden)]
pub use accepted::AsOf;
pub use accepted::Offer;
pub use closed::Closed;
#[cfg(feature = "run")]
pub(crate) use collection::{Collection, Omissions};
pub use definition::{Bind, Definition, ModelName, Persist};
pub use event::{Event, EventError};
#[doc(hidden)]
pub use handle::Handle;
#[cfg(feature = "run")]
pub(crate) use refusal::SavedRefusal;
pub use refusal::{Poison, Refusal, StepError, TransitionError};
pub use saved_work::{SavedJob, SavedWork};
#[doc(hidden)]
pub use seen::Revision;
pub use seen::Seen;
pub use snapshot::{Snapshot, SnapshotError};
pub use stepper::SETTLE_LIMIT;
pub use value::Machine;
pub use work::{Effect, Input, Job, Move, Step, Work, WorkId};
