//! SQLite's failures, as a store's.

use std::fmt::Display;
use std::path::Path;

use rusqlite::{ErrorCode, ffi};

use crate::run::store::StoreError;

/// A failure that does not yet know which file it is about.
pub(super) enum Error {
    Foreign,
    Sqlite(rusqlite::Error),
    Store(StoreError),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error
            .sqlite_error()
            .map(|it| (it.code, it.extended_code.get()))
        {
            Some((ErrorCode::NotADatabase, _)) => Error::Foreign,
            Some((ErrorCode::DiskFull, _) | (_, ffi::SQLITE_IOERR_SHMSIZE)) => Error::FULL,
            _ => Error::Sqlite(error),
        }
    }
}

impl Error {
    pub const FULL: Error = Error::Store(StoreError::Full);

    pub fn damaged(id: &str, how: impl Display) -> Error {
        let what = format!("in run `{id}`, {how}");
        Error::Store(StoreError::Damaged { what })
    }

    pub fn is_full(&self) -> bool {
        matches!(self, Error::Store(StoreError::Full))
    }

    /// Whether another connection kept its lock for longer than this one would wait.
    pub fn is_busy(&self) -> bool {
        matches!(self, Error::Sqlite(it) if it.sqlite_error_code() == Some(ErrorCode::DatabaseBusy))
    }

    pub fn at(self, path: &Path) -> StoreError {
        let place = path.display().to_string();
        match self {
            Error::Foreign => StoreError::NotAStore { place },
            Error::Sqlite(error) => match error.sqlite_error_code() {
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::ConstraintViolation) => {
                    let what = format!("{place}: {error}");
                    StoreError::Damaged { what }
                }
                _ => StoreError::backend(format!("{place}: {error}")),
            },
            Error::Store(error) => error,
        }
    }
}
