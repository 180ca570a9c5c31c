//! What can go wrong with a run, or with reaching it.

use agent_core::machine::SnapshotError;
use agent_core::run::Stop;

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
    /// An operator has paused the workflow. It can be neither read nor updated until that is undone.
    #[error("run `{0}` is paused; `temporal workflow unpause` lets it go on")]
    Paused(String),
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
