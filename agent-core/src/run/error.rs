//! What can go wrong in a run.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::store::StoreError;
use crate::Failure;
use crate::decide::DecisionError;
use crate::invocation::{Halt, Overspent};
use crate::machine::{Poison, Refusal, SnapshotError};

/// The longest id of a run, and the longest key of an event.
pub(super) const MAX_ID_BYTES: usize = 512;

/// Why a run stopped, or could not do what was asked of it.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The run's budget or its call limit allows no more. Raise it and resume.
    #[error(transparent)]
    Budget(Overspent),
    /// A decision failed, and its prompt named no fallback. Resuming asks again.
    #[error(transparent)]
    Decision(Arc<DecisionError>),
    /// A state's model cannot go on, and it has no `failed!` arm. Resuming asks it again.
    #[error("the model of {state} failed: {}", error.message)]
    Model {
        /// The state.
        state: String,
        /// Why. Its code is a model error's kind, or `rejected`, `max_rounds`, `stuck` or `setup`.
        #[source]
        error: Failure,
    },
    /// A state names a model that the run was not given.
    #[error("{state} needs a model, and the run has none for it; call `.{binding}` on the run")]
    Unbound {
        /// The state.
        state: String,
        /// The call that binds it.
        binding: String,
    },
    /// An actor, a decision or a callback panicked. Resuming runs it again.
    #[error("{what} panicked: {message}")]
    Panicked {
        /// What was running.
        what: String,
        /// The panic's message.
        message: String,
    },
    /// An actor or a decision stopped in another process, or before the run was last loaded.
    #[error(transparent)]
    Stopped(Stop),
    /// A step panicked or did not settle. A durable run is as it was before that step.
    #[error(transparent)]
    Poisoned(#[from] Poison),
    /// Timers with no duration start one another, so no other input could ever be taken.
    #[error("timers of zero duration keep starting one another in {states}; give one a duration")]
    TimerLoop {
        /// The active states.
        states: String,
    },
    /// A sub-step could not be recorded, or was replayed with other input.
    #[error(transparent)]
    SubStep(Halt),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A value cannot be stored, or a stored one does not fit the machine.
    #[error(transparent)]
    Value(#[from] SnapshotError),
    /// The machine no longer does what the journal says that it did.
    #[error(
        "run `{id}` does not replay at step {step}: {difference}; undo the edit, or raise the machine's version and migrate"
    )]
    Diverged {
        /// The run.
        id: String,
        /// The first step that differs, counted from 1.
        step: u64,
        /// How it differs.
        difference: String,
    },
    /// The stored run is of another version of the machine, and was not migrated.
    #[error("run `{id}` is of version {stored} and the machine is of version {current}: {reason}")]
    Version {
        /// The run.
        id: String,
        /// The version that wrote it.
        stored: u32,
        /// The version declared now.
        current: u32,
        /// Why it was not migrated.
        reason: String,
    },
    /// The id belongs to a run of another machine.
    #[error("run `{id}` is a run of the machine {machine}; choose another id")]
    OtherMachine {
        /// The run.
        id: String,
        /// The machine that it is of.
        machine: String,
    },
    /// The text cannot be a run's id.
    #[error(
        "{0:?} cannot be a run's id: use 1 to {MAX_ID_BYTES} bytes, with no control characters and no space at either end"
    )]
    InvalidId(String),
    /// The store has no run with this id.
    #[error("there is no run `{0}` in the store")]
    NotFound(String),
    /// A fork's id is taken.
    #[error("there is already a run `{0}`; choose another id")]
    Exists(String),
    /// The step is outside what this history can replay.
    #[error("step {step} cannot be replayed; choose one from {first} to {last}")]
    NoSuchStep {
        /// The step asked for.
        step: u64,
        /// The start of the run, or its last migration.
        first: u64,
        /// The last step.
        last: u64,
    },
    /// A fork would inherit a `#[host]` event without consent.
    #[error(
        "the fork would inherit the host's {event} from step {step}, and could act on it again under new keys; fork before that step, or pass `HostEvents::Inherit`"
    )]
    InheritsHostEvent {
        /// The step that took it.
        step: u64,
        /// Its type.
        event: String,
    },
    /// An event's key, of this many bytes, is too long, or is blank as a missing header leaves it.
    #[error("an event's key must be 1 to {MAX_ID_BYTES} bytes, and this one is {0}")]
    InvalidKey(usize),
    /// The label with this name has no name, or is too long.
    #[error(
        "{0:?} cannot be a label: its name must be 1 to {MAX_ID_BYTES} bytes, and its value at most as long"
    )]
    InvalidLabel(String),
    /// Something other than the host sent this `#[host]` event.
    #[error("only the host may send {0}")]
    HostOnly(&'static str),
    /// No request with this key is waiting.
    #[error("no request `{0}` is waiting; it was answered or withdrawn, or its state was left")]
    UnknownRequest(String),
    /// The answer is of the wrong kind for its request.
    #[error("{}", .0.message)]
    WrongAnswer(#[source] Failure),
    /// A child machine waits for an event that nothing is left to send.
    #[error("the child machine waits in {states}, and nothing can send it an event")]
    Stuck {
        /// Its active states.
        states: String,
    },
    /// The machine finished before what was waited for came true.
    #[error("the run finished in {states}, so what was waited for will never be true")]
    Finished {
        /// Its final states.
        states: String,
    },
    /// The host [cancelled](super::RunHandle::cancel) the run.
    #[error("the run was cancelled, and takes no more input")]
    Cancelled,
    /// The run has returned from its `await`, or was dropped.
    #[error("the run is not running: resume it, or drive it with `until_finished`")]
    NotRunning,
}

/// Why an actor or a decision cannot go on, as it is kept with its run.
///
/// The run's other work, its timers and its events are not affected. The stopped work runs again,
/// replaying its finished sub-steps, when the run is resumed or after its next event, answer or timer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// The run's budget or its call limit allows no more.
    #[error(transparent)]
    Budget(Overspent),
    /// A decision failed, and its prompt named no fallback.
    #[error("the decision failed: {}", .0.message)]
    Decision(#[source] Failure),
    /// A state's model cannot go on, and it has no `failed!` arm.
    #[error("the model of {state} failed: {}", error.message)]
    Model {
        /// The state.
        state: String,
        /// Why.
        #[source]
        error: Failure,
    },
    /// An actor, a decision or a prompt panicked.
    #[error("{what} panicked: {message}")]
    Panicked {
        /// What was running.
        what: String,
        /// The panic's message.
        message: String,
    },
    /// A sub-step could not be recorded, or was replayed with other input.
    #[error(transparent)]
    SubStep(Halt),
    /// An actor's arguments or its result cannot be stored, or the machine could not take the result.
    #[error("{0}")]
    Value(String),
    /// On Temporal, the activity was ended from outside, as by an operator.
    #[error("the activity failed: {0}")]
    Activity(String),
}

impl Stop {
    /// Whether a model's server failed with a transient error, after which a service retries the work.
    pub fn is_transient(&self) -> bool {
        let (Stop::Decision(error) | Stop::Model { error, .. }) = self else {
            return false;
        };
        matches!(
            &*error.code,
            "connection" | "rate_limit" | "server" | "timeout"
        )
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error {
            Error::Stopped(stop) => stop,
            Error::Budget(overspent) => Stop::Budget(overspent),
            Error::Decision(error) => Stop::Decision(Arc::unwrap_or_clone(error).into()),
            Error::Panicked { what, message } => Stop::Panicked { what, message },
            Error::Model { state, error } => Stop::Model { state, error },
            Error::SubStep(halt) => Stop::SubStep(halt),
            other => Stop::Value(other.to_string()),
        }
    }
}

impl From<Stop> for Error {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Budget(overspent) => Error::Budget(overspent),
            Stop::Panicked { what, message } => Error::Panicked { what, message },
            Stop::Model { state, error } => Error::Model { state, error },
            Stop::SubStep(halt) => Error::SubStep(halt),
            other => Error::Stopped(other),
        }
    }
}

impl From<SnapshotError> for Stop {
    fn from(error: SnapshotError) -> Self {
        Stop::Value(error.to_string())
    }
}

/// Refuses text that cannot be a run's id.
pub fn check_id(id: &str) -> Result<(), Error> {
    let is_plain = id == id.trim() && !id.contains(char::is_control);
    if !is_plain || !(1..=MAX_ID_BYTES).contains(&id.len()) {
        return Err(Error::InvalidId(id.chars().take(80).collect()));
    }
    Ok(())
}

impl Error {
    /// Whether the same call may succeed later, with nothing changed but the store's health.
    pub(super) fn is_store_outage(&self) -> bool {
        matches!(
            self,
            Error::Store(StoreError::Backend(_) | StoreError::Full)
        )
    }

    pub(super) fn damaged(id: &str, how: impl fmt::Display) -> Self {
        let what = format!("in run `{id}`, {how}");
        StoreError::Damaged { what }.into()
    }

    /// Whether the store refused a write, though nobody else had written. A race with another
    /// process is no error: the run takes the input again, or passes it on.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Error::Store(StoreError::Conflict { .. }))
    }

    /// What a span may say of it. The message can quote a model's reply.
    pub(super) fn code(&self) -> String {
        let code = match self {
            Error::Decision(error) => return Failure::from((**error).clone()).code,
            Error::Stopped(Stop::Decision(failure)) => &failure.code,
            Error::Model { error, .. } => &error.code,
            Error::Budget(_) => "budget",
            Error::Cancelled => "cancelled",
            Error::Panicked { .. } => "panicked",
            Error::Poisoned(_) => "poisoned",
            Error::Store(_) => "store",
            Error::Diverged { .. } => "diverged",
            Error::Version { .. } => "version",
            _ => "run",
        };
        code.to_owned()
    }

    pub(super) fn panicked(what: impl Into<String>, panic: Box<dyn std::any::Any + Send>) -> Self {
        let message = crate::failure::panic_message(&*panic);
        let what = what.into();
        Error::Panicked { what, message }
    }
}

/// The same as `Display`, since this is what `main` prints when it returns one.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Halt> for Error {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Budget(overspent) => Error::Budget(overspent),
            other => Error::SubStep(other),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Failure::new(error.code(), error)
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Error::from(error).into()
    }
}

impl<E> From<SendError<E>> for Failure {
    fn from(error: SendError<E>) -> Self {
        match error {
            SendError::Refused { refusal, .. } => Failure::new("refused", refusal),
            SendError::Failed(error) => error.into(),
        }
    }
}

/// Why a run did not take an event.
#[derive(thiserror::Error)]
pub enum SendError<E> {
    /// The machine does not accept it now, and nothing changed.
    #[error("{refusal}")]
    Refused {
        /// Why.
        refusal: Refusal,
        /// The event, handed back.
        event: E,
    },
    /// The run could not take it.
    #[error(transparent)]
    Failed(#[from] Error),
}

impl<E> SendError<E> {
    /// For a command that is no event, and so is never refused by the machine.
    pub(super) fn into_error(self) -> Error {
        match self {
            SendError::Refused { refusal, .. } => {
                Error::WrongAnswer(Failure::new("refused", refusal))
            }
            SendError::Failed(error) => error,
        }
    }
}

// By hand, so that `?` and `unwrap` work on events that are not `Debug`.
impl<E> fmt::Debug for SendError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;
    use std::io;

    use super::*;

    #[test]
    fn the_source_of_a_store_failure_is_the_backends_own_error() {
        let error = Error::from(StoreError::backend(io::Error::from(
            io::ErrorKind::TimedOut,
        )));
        let source = error.source().and_then(|it| it.downcast_ref::<io::Error>());
        assert_eq!(source.map(io::Error::kind), Some(io::ErrorKind::TimedOut));
    }

    #[test]
    fn a_boxed_model_failure_keeps_its_code_and_says_its_message_once() {
        let (state, error) = ("Open".into(), Failure::new("rate_limit", "slow down"));
        let boxed: Box<dyn std::error::Error> = Box::new(Error::Model { state, error });
        let expected = Failure::new("rate_limit", "the model of Open failed: slow down");
        assert_eq!(Failure::from(boxed), expected);
    }
}
