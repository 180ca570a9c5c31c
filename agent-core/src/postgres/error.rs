//! The client's failures, as a store's.

use std::error::Error as _;
use std::time::Duration;

use deadpool_postgres::PoolError;
use deadpool_postgres::tokio_postgres::{self, error::SqlState};

use crate::run::store::StoreError;

pub(super) enum Error {
    Client(tokio_postgres::Error),
    Pool(PoolError),
    Silent(Duration),
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Error::Client(error)
    }
}

impl From<PoolError> for Error {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => Error::Client(error),
            other => Error::Pool(other),
        }
    }
}

impl Error {
    fn code(&self) -> Option<&SqlState> {
        match self {
            Error::Client(error) => error.code(),
            _ => None,
        }
    }

    /// Whether the server undid the statement for clashing with another, so that it can be sent again.
    pub fn is_clash(&self) -> bool {
        let clashes = [
            SqlState::T_R_SERIALIZATION_FAILURE,
            SqlState::T_R_DEADLOCK_DETECTED,
        ];
        self.code().is_some_and(|code| clashes.contains(code))
    }

    /// Whether the server undid the statement for a value in it: a bad one, a duplicate, or one too large.
    pub fn is_about_a_value(&self) -> bool {
        (self.code()).is_some_and(|it| matches!(it.code().get(..2), Some("22" | "23" | "54")))
    }
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        let why = match error {
            _ if error.code() == Some(&SqlState::DISK_FULL) => return StoreError::Full,
            Error::Client(error) => describe(&error),
            Error::Pool(error) => error.to_string(),
            Error::Silent(time) => format!("no answer within {} seconds", time.as_secs()),
        };
        StoreError::backend(format!("PostgreSQL: {why}"))
    }
}

/// Leaves out the server's details, which can quote a run's text.
pub(super) fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
