//! What can go wrong in a store.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

/// Why a store could not do what was asked.
///
/// A commit that fails with [`Backend`](Self::Backend) may have been written all the same, as when
/// a connection is lost. After any other error the store is unchanged.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// Another writer changed, started or deleted the run first, or holds its lease. A run deals with
    /// this by itself.
    #[error("another writer changed or deleted run `{id}` first; load it again and retry")]
    Conflict {
        /// The run.
        id: String,
    },
    /// The data was written by a later release.
    #[error(
        "the store has format {found} and this release reads up to {supported}; upgrade agent-core"
    )]
    NewerFormat {
        /// The format of the data.
        found: u32,
        /// The newest format that this release knows.
        supported: u32,
    },
    /// The file or database holds something else.
    #[error("{place} is not a store of runs, and was left as it is; choose another")]
    NotAStore {
        /// What was opened.
        place: String,
    },
    /// What was read is not what was written.
    #[error("the store is damaged: {what}; restore it from a backup, or delete that run")]
    Damaged {
        /// Which part, and how.
        what: String,
    },
    /// There is no room for the write.
    #[error("the store's disk is full, and nothing was written; free some space and retry")]
    Full,
    /// The store does not implement this method of [`Store`](super::Store).
    #[error(
        "the store does not implement `Store::{0}`; a store that wraps another must pass it on"
    )]
    Unsupported(&'static str),
    /// Any other failure of the storage beneath.
    #[error("the store failed: {0}")]
    Backend(Arc<dyn Error + Send + Sync>),
}

/// In words, since this is what `main` prints when it returns one.
impl fmt::Debug for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl StoreError {
    /// Wraps an error, or a message, from the storage beneath.
    pub fn backend(error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        StoreError::Backend(error.into().into())
    }
}
