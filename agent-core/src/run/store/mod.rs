//! Where durable runs are kept.
//!
//! A store holds text that it does not interpret: for each run a list of journal entries that only
//! grows, the latest checkpoint, and a [`Summary`] to find the run by. To write one, implement
//! [`Store`] and pass it to [`conformance`].

mod conformance;
mod memory;

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

pub use conformance::{Violation, conformance};
pub use futures::future::BoxFuture;
pub use memory::MemoryStore;

/// Keeps runs. Clones of a store, and other processes that open it, must all see the same runs.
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

    /// Removes a run with all that it holds, and says whether there was one.
    fn delete<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<bool, StoreError>>;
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
}

/// What is known of a run without loading it. Its times are kept to the nanosecond.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    /// The run's id.
    pub id: String,
    /// The name of its machine.
    pub machine: String,
    /// The version of the machine that last wrote to it.
    pub version: u32,
    /// Whether it has work to do.
    pub status: Status,
    /// The names of its active states, parents first.
    pub states: Vec<String>,
    /// When its next timer is due.
    pub deadline: Option<SystemTime>,
    /// When it was started. This tells it from an earlier, deleted run with the same id.
    pub created: SystemTime,
    /// When it was last written to.
    pub updated: SystemTime,
    /// The number of entries in its journal.
    pub length: u64,
}

/// Whether a stored run has work to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Status {
    /// An actor or a decision is in flight, or was when its process stopped.
    Running,
    /// It waits for an event, an answer or a timer, and needs no process until then.
    Waiting,
    /// Its machine has finished.
    Finished,
}

impl Status {
    /// Every status.
    pub const ALL: [Status; 3] = [Status::Running, Status::Waiting, Status::Finished];

    /// Its name in lower case.
    pub const fn name(self) -> &'static str {
        match self {
            Status::Running => "running",
            Status::Waiting => "waiting",
            Status::Finished => "finished",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One atomic change to a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    /// Replaces the run's summary. Its `length` counts the new entries.
    pub summary: Summary,
    /// Added to the end of the journal. There may be none.
    pub entries: Vec<String>,
    /// The entries that are still read once a checkpoint covers them, such as a conversation's:
    /// each one's index in `entries`, and a tag that it shares with the rest of its kind.
    pub tags: Vec<(usize, u64)>,
    /// If given, replaces the run's checkpoint. It covers the whole journal, the new entries too.
    pub checkpoint: Option<String>,
    /// Tags to take off all the run's entries, the new ones too. The entries stay in the journal.
    pub untag: Vec<u64>,
}

impl Commit {
    /// The position of the first new entry, counted from 0.
    pub fn position(&self) -> u64 {
        (self.summary.length).saturating_sub(self.entries.len() as u64)
    }

    /// Whether this commit continues the stored run, given as its `created` and its `length`, or
    /// starts a run where there is none.
    pub fn follows(&self, stored: Option<(SystemTime, u64)>) -> bool {
        match self.position() {
            0 => stored.is_none(),
            position => stored == Some((self.summary.created, position)),
        }
    }
}

/// How much of a run to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The checkpoint, the tagged entries before it and all those after it. With no checkpoint, every entry.
    Latest,
    /// Every entry, and no checkpoint.
    Journal,
    /// The entries from this position on, counted from 0, and no checkpoint.
    From(u64),
}

/// A run as it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    /// As last committed.
    pub summary: Summary,
    /// The checkpoint, if there is one and it was asked for.
    pub checkpoint: Option<String>,
    /// With a checkpoint: the entries that it covers and that have a tag, in the journal's order.
    pub tagged: Vec<String>,
    /// The entries that were asked for, up to the end of the journal.
    pub entries: Vec<String>,
}

/// Which runs to list. A run must meet every condition that is set, so the default matches all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// Its machine has this name.
    pub machine: Option<String>,
    /// It has this status.
    pub status: Option<Status>,
    /// This state is active, at any depth.
    pub state: Option<String>,
    /// Its id starts with exactly this text.
    pub prefix: Option<String>,
    /// It has a timer that is due at this time or before.
    pub due_by: Option<SystemTime>,
    /// Its id comes after this one. Pass the last id of a page to get the next page.
    pub after: Option<String>,
    /// The most runs to list.
    pub limit: Option<usize>,
}

impl Filter {
    /// Whether `run` meets every condition but `limit`.
    pub fn matches(&self, run: &Summary) -> bool {
        let is_due = |by| run.deadline.is_some_and(|deadline| deadline <= by);
        (self.machine.as_ref()).is_none_or(|machine| *machine == run.machine)
            && self.status.is_none_or(|status| status == run.status)
            && (self.state.as_ref()).is_none_or(|state| run.states.contains(state))
            && (self.prefix.as_ref()).is_none_or(|prefix| run.id.starts_with(prefix))
            && self.due_by.is_none_or(is_due)
            && self.after.as_ref().is_none_or(|after| run.id > *after)
    }
}

/// Why a store could not do what was asked.
///
/// A commit that fails with [`Backend`](Self::Backend) may have been written all the same, as when
/// a connection is lost. After any other error the store is unchanged.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// Another writer changed, started or deleted the run first.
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
    #[error("{place} is not a store of runs, and was left as it is; choose another path")]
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
