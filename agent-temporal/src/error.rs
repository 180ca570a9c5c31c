//! What can go wrong with a run, or with reaching it.

use agent_core::Failure;
use agent_core::invocation::{Halt, Overspent};
use agent_core::machine::SnapshotError;
use serde::{Deserialize, Serialize};

/// Why a call to a run, or a worker, failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The run did not take the event or the answer, for this reason. Nothing changed.
    #[error("{0}")]
    Refused(String),
    /// An actor or a decision cannot go on. The run is still open.
    #[error("{0} (the run is open, and `resume` goes on from there)")]
    Stopped(Stop),
    /// The workflow closed before its machine finished: it failed, or was cancelled or terminated.
    #[error("run `{id}` ended before its machine finished: {reason}")]
    Ended {
        /// The run.
        id: String,
        /// How it ended.
        reason: String,
    },
    /// The machine finished without ever meeting the condition that was waited for.
    #[error("run `{0}` finished without meeting the condition")]
    Finished(String),
    /// The text cannot be a run's id, here or in a store.
    #[error(transparent)]
    InvalidId(agent_core::run::Error),
    /// The id is taken, by an open run or by one that the namespace still keeps.
    #[error("there is already a run `{0}`; reach it with `handle`, or choose another id")]
    Exists(String),
    /// The namespace has no run with this id.
    #[error("there is no run `{0}` in this namespace")]
    NotFound(String),
    /// A value cannot be stored, or a stored one does not fit the machine.
    #[error(transparent)]
    Value(#[from] SnapshotError),
    /// The worker was given no machine, or two with one name.
    #[error("the worker cannot start: {0}")]
    Setup(String),
    /// The server or the SDK failed. An event that was being sent may or may not have been taken.
    #[error("could not {action}: {source}")]
    Temporal {
        /// What was being done.
        action: String,
        /// The SDK's error.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
}

impl Error {
    pub(crate) fn temporal(
        action: impl Into<String>,
        source: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        let (action, source) = (action.into(), source.into());
        Error::Temporal { action, source }
    }
}

/// Why an actor or a decision cannot go on. The run's timers and events still work, and
/// [`RunHandle::resume`](crate::RunHandle::resume) runs it again over its finished sub-steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// The run's budget or its call limit allows no more.
    #[error(transparent)]
    Budget(Overspent),
    /// A decision failed, and its prompt named no fallback.
    #[error("the decision failed: {}", .0.message)]
    Decision(Failure),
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
    /// An actor's arguments or its result cannot be passed through Temporal.
    #[error("{0}")]
    Value(String),
    /// The activity was ended from outside, as by an operator.
    #[error("the activity failed: {0}")]
    Activity(String),
}

impl From<SnapshotError> for Stop {
    fn from(error: SnapshotError) -> Self {
        Stop::Value(error.to_string())
    }
}
