//! Where durable runs are kept.
//!
//! For each run a store holds a journal that only grows, the latest checkpoint, an inbox, and a
//! [`Summary`] to find the run by. It interprets none of their text. It also says which process may
//! write to the run, and is all that processes share. To write one, implement [`Store`] and pass it
//! to [`conformance`].

mod commit;
mod conformance;
mod error;
mod memory;
mod summary;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub use commit::{Claim, Claimed, Commit, Letter, Part, Stored};
pub use conformance::{Violation, conformance};
pub use error::StoreError;
pub use futures::future::BoxFuture;
pub use memory::MemoryStore;
pub use summary::{Filter, Lease, Mark, Status, Summary};

/// Keeps runs. Clones of a store, and other processes that open it, must all see the same runs.
///
/// Leases and letters are timed by one clock, the database's. A store that wraps another must pass
/// on every method, those with defaults too.
pub trait Store: Send + Sync + 'static {
    /// Applies all of `commit` or none of it, and succeeds only once it would survive a power cut.
    ///
    /// It fails with [`StoreError::Conflict`] unless [`Commit::follows`] holds of what is stored.
    /// That test and the write are one atomic operation, which is what keeps a journal from forking.
    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<(), StoreError>>;

    /// Reads one run as it was at a single moment, or `None` if there is no such run.
    fn read<'a>(
        &'a self,
        id: &'a str,
        part: Part,
    ) -> BoxFuture<'a, Result<Option<Stored>, StoreError>>;

    /// The runs that `filter` matches, in the byte order of their ids.
    ///
    /// One damaged run must not fail a listing: report the damage when that run is read.
    fn list<'a>(&'a self, filter: &'a Filter) -> BoxFuture<'a, Result<Vec<Summary>, StoreError>>;

    /// Removes a run with all that it holds, whoever owns it, and says whether there was one.
    fn delete<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<bool, StoreError>>;

    /// Adds inputs for the run's owner to its inbox, durably, and makes it [due](Summary::due).
    ///
    /// They are numbered and stamped while no commit to the run can go ahead. It fails with
    /// [`StoreError::Conflict`] unless there is a run with the id and the `created` of `run`.
    /// Without this method, an input fails if another process is at work on its run.
    fn post<'a>(
        &'a self,
        run: &'a Mark,
        letters: Vec<String>,
    ) -> BoxFuture<'a, Result<(), StoreError>> {
        let _ = (run, letters);
        Box::pin(async { Err(StoreError::Unsupported("post")) })
    }

    /// Sets a run's label, or with `None` removes it, and says whether there is such a run.
    fn label<'a>(
        &'a self,
        id: &'a str,
        name: &'a str,
        value: Option<&'a str>,
    ) -> BoxFuture<'a, Result<bool, StoreError>> {
        let _ = (id, name, value);
        Box::pin(async { Err(StoreError::Unsupported("label")) })
    }

    /// Takes the leases of runs that are due and that nobody holds, those due longest first, and
    /// raises their epochs. No run goes to two callers.
    ///
    /// The default lists such runs and commits to each. A database can do it in one statement.
    fn claim<'a>(&'a self, claim: &'a Claim) -> BoxFuture<'a, Result<Claimed, StoreError>> {
        Box::pin(commit::claim_one_by_one(self, claim))
    }

    /// Waits until the run's [`Summary::mark`] may differ from `seen`, or the run is gone.
    ///
    /// It may end early, but should not end much later. The default waits for half a second.
    fn changed<'a>(&'a self, seen: &'a Mark) -> BoxFuture<'a, ()> {
        let _ = seen;
        Box::pin(tokio::time::sleep(Duration::from_millis(500)))
    }

    /// What the database's clock showed when this computer's showed `local`. It must not block.
    fn time_at(&self, local: SystemTime) -> SystemTime {
        local
    }
}

impl<S: Store + ?Sized> Store for Arc<S> {
    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<(), StoreError>> {
        (**self).commit(commit)
    }

    fn read<'a>(
        &'a self,
        id: &'a str,
        part: Part,
    ) -> BoxFuture<'a, Result<Option<Stored>, StoreError>> {
        (**self).read(id, part)
    }

    fn list<'a>(&'a self, filter: &'a Filter) -> BoxFuture<'a, Result<Vec<Summary>, StoreError>> {
        (**self).list(filter)
    }

    fn delete<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<bool, StoreError>> {
        (**self).delete(id)
    }

    fn post<'a>(
        &'a self,
        run: &'a Mark,
        letters: Vec<String>,
    ) -> BoxFuture<'a, Result<(), StoreError>> {
        (**self).post(run, letters)
    }

    fn label<'a>(
        &'a self,
        id: &'a str,
        name: &'a str,
        value: Option<&'a str>,
    ) -> BoxFuture<'a, Result<bool, StoreError>> {
        (**self).label(id, name, value)
    }

    fn claim<'a>(&'a self, claim: &'a Claim) -> BoxFuture<'a, Result<Claimed, StoreError>> {
        (**self).claim(claim)
    }

    fn changed<'a>(&'a self, seen: &'a Mark) -> BoxFuture<'a, ()> {
        (**self).changed(seen)
    }

    fn time_at(&self, local: SystemTime) -> SystemTime {
        (**self).time_at(local)
    }
}
