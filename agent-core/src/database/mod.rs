//! What the stores on databases share: batches of writes, and waits for a change.

pub(crate) mod queue;
pub(crate) mod watch;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A length of time as it is stored. One of over 292 years is stored as that.
pub(crate) fn span_nanos(span: Duration) -> i64 {
    i64::try_from(span.as_nanos()).unwrap_or(i64::MAX)
}
