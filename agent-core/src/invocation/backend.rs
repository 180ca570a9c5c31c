//! The interface between running work and whatever drives it.

use std::any::Any;

use futures::future::BoxFuture;

use super::{
    Answer, Exchange, HostRequest, Interest, Overspent, Progress, Purchase, Record, Spend,
};
use crate::Failure;

/// What a driver gives the actors and decisions that it starts. There is one for tokio and one for Temporal.
///
/// One backend serves one piece of work and everything inside it. Keys are whole and unique in the run.
#[doc(hidden)]
pub trait Backend: Send + Sync + 'static {
    /// Whether sub-steps are kept. If not, nothing is serialised or hashed, and neither
    /// [`recall`](Self::recall) nor [`record`](Self::record) is called.
    fn records(&self) -> bool;

    /// The record that an earlier try at this work left under `key`.
    fn recall(&self, key: &str) -> Option<Record>;

    /// Keeps a finished sub-step, and resolves once it is safe. An error halts the work.
    fn record(&self, record: Record) -> BoxFuture<'_, Result<(), String>>;

    /// Counts a purchase against the run's limits, or says which of them refuses it.
    fn admit(&self, purchase: Purchase) -> BoxFuture<'_, Result<(), Overspent>>;

    /// Adds tokens or a cost to the run's total. It must not block.
    fn spend(&self, spend: Spend);

    /// The run's total, as far as this work has heard.
    fn spent(&self) -> Spend;

    /// How much progress is wanted now.
    fn interest(&self) -> Interest;

    /// Takes progress from the scope `key`, which may be `inside` a tool call. It must not block.
    fn report(&self, key: &str, inside: Option<&str>, progress: Progress);

    /// Whether a journal keeps what models are asked. If not, no [`Exchange`] is built.
    fn keeps_exchanges(&self) -> bool {
        false
    }

    /// Takes a model turn that has ended. It must not block.
    fn keep_exchange(&self, _: Exchange) {}

    /// Gives the machine an event, which is never a `#[host]` one, and resolves when it is taken or refused.
    ///
    /// `receipt` must be kept in the same commit as the step, so that the event counts once.
    fn send(
        &self,
        event: Box<dyn Any + Send>,
        receipt: Option<Record>,
    ) -> BoxFuture<'_, Result<(), Failure>>;

    /// Shows the host a request, and resolves with its answer once that is kept.
    ///
    /// The same request comes again each time the work is run again unanswered. Dropping the future withdraws it.
    fn ask(&self, request: HostRequest) -> BoxFuture<'_, Answer>;

    /// Says that the work cannot go on. For a suspension or a budget, no other sub-step of it is in flight.
    ///
    /// The driver may now drop the work and later run it again over its records, or keep it waiting. Resolve
    /// only to have a budget looked at again; the other halts are not lifted this way.
    fn halt(&self, halt: Halt) -> BoxFuture<'_, ()>;
}

/// Why work cannot go on. In a run it goes to the driver, past the actor's code; standalone it is an error value.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Halt {
    /// All that is left waits for the host's answer.
    #[error("the host must answer a request first, which it can only do in a run")]
    Suspended,
    /// The budget allows no more.
    #[error(transparent)]
    Budget(#[from] Overspent),
    /// A sub-step could not be kept or read back.
    #[error("the sub-step `{key}` could not be recorded: {reason}")]
    Recording {
        /// The sub-step.
        key: String,
        /// What the store or serde said.
        reason: String,
    },
    /// A sub-step was replayed with other input than it was recorded with.
    #[error(
        "the sub-step `{key}` was recorded with other input; build its input only from the actor's arguments and earlier sub-steps"
    )]
    Diverged {
        /// The sub-step.
        key: String,
    },
}

impl From<Halt> for Failure {
    fn from(halt: Halt) -> Self {
        let code = match halt {
            Halt::Suspended => "suspended",
            Halt::Budget(_) => "budget",
            Halt::Recording { .. } => "recording",
            Halt::Diverged { .. } => "diverged",
        };
        Self::new(code, halt)
    }
}
