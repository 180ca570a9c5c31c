//! What can go wrong in a store.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

/// Why a store could not do what was asked.
///
/// A commit that fails with [`Backend`](Self::Backend) may have been written all the same, as when
/// a connection is lost. After any other error the store is unchanged.
#[derive(Clone)]
#[non_exhaustive]
pub enum StoreError {
    /// Another writer changed, started or deleted the run first, or holds its lease. A run deals with
    /// this by itself.
    Conflict {
        /// The run.
        id: String,
    },
    /// The data was written by a later release.
    NewerFormat {
        /// The format of the data.
        found: u32,
        /// The newest format that this release knows.
        supported: u32,
    },
    /// The file or database holds something else.
    NotAStore {
        /// What was opened.
        place: String,
    },
    /// What was read is not what was written.
    Damaged {
        /// Which part, and how.
        what: String,
    },
    /// There is no room for the write.
    Full,
    /// The store does not implement this method of [`Store`](super::Store).
    Unsupported(&'static str),
    /// Any other failure of the storage beneath.
    Backend(Arc<dyn Error + Send + Sync>),
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conflict { id } => write!(
                f,
                "another writer changed or deleted run `{id}` first; load it again and retry"
            ),
            Self::NewerFormat { found, supported } => write!(
                f,
                "the store has format {found} and this release reads up to {supported}; upgrade agent-core"
            ),
            Self::NotAStore { place } => write!(
                f,
                "{place} is not a store of runs, and was left as it is; choose another"
            ),
            Self::Damaged { what } => write!(
                f,
                "the store is damaged: {what}; restore it from a backup, or delete that run"
            ),
            Self::Full => write!(
                f,
                "the store's disk is full, and nothing was written; free some space and retry"
            ),
            Self::Unsupported(method) => write!(
                f,
                "the store does not implement `Store::{method}`; a store that wraps another must pass it on"
            ),
            Self::Backend(cause) => write!(f, "the store failed: {cause}"),
        }
    }
}

// By hand, since a derived `source` would be the `Arc`, which cannot be downcast to what it holds.
impl Error for StoreError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Backend(cause) => Some(&**cause),
            _ => None,
        }
    }
}

/// The same as `Display`, since this is what `main` prints when it returns one.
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
