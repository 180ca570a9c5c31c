//! What is written to a store, and read from it.

use std::time::{Duration, SystemTime};

use super::{Filter, Lease, Store, StoreError, Summary};
use crate::run::clock;

/// One atomic change to a run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Commit {
    /// Replaces the run's summary, but for its letters and labels. Its `length` counts the new
    /// entries, and its `lease` says whether the writer holds the run from now on.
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
    /// Who writes it.
    pub writer: u64,
    /// The epoch that the writer knows the run to have.
    pub epoch: u64,
    /// How long a lease that it takes or renews lasts.
    pub lease_time: Duration,
    /// The letters up to this number have been dealt with, and leave the inbox.
    pub handled: u64,
    /// The deadline of the last timer that it fires, which must not go ahead of an earlier letter.
    pub timer: Option<SystemTime>,
}

impl Commit {
    /// A commit that adds nothing, and leaves the run with this summary. It follows a run that has
    /// that length and epoch.
    pub fn new(summary: Summary) -> Self {
        Commit {
            writer: summary.lease.owner().unwrap_or(0),
            epoch: summary.epoch,
            summary,
            entries: Vec::new(),
            tags: Vec::new(),
            checkpoint: None,
            untag: Vec::new(),
            lease_time: Duration::ZERO,
            handled: 0,
            timer: None,
        }
    }

    /// The commit by which whoever holds `run` gives it up.
    pub(in crate::run) fn release(run: Summary) -> Self {
        let mut commit = Commit::new(run);
        (commit.summary.lease, commit.summary.epoch) = (Lease::Free, commit.epoch + 1);
        commit
    }

    /// The position of the first new entry, counted from 0.
    pub fn position(&self) -> u64 {
        (self.summary.length).saturating_sub(self.entries.len() as u64)
    }

    /// Whether this commit continues the `stored` run, or starts a run where there is none.
    ///
    /// `next_letter` is the stamp of the first letter after those that it has [`handled`](Self::handled).
    pub fn follows(&self, stored: Option<&Summary>, next_letter: Option<SystemTime>) -> bool {
        let Some(run) = stored else {
            return self.position() == 0;
        };
        (run.created, run.length, run.epoch) == (self.summary.created, self.position(), self.epoch)
            && run.lease.owner().is_none_or(|owner| owner == self.writer)
            && next_letter
                .zip(self.timer)
                .is_none_or(|(letter, timer)| timer <= letter)
    }
}

/// How much of a run's journal to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The checkpoint, the tagged entries before it and all those after it. With no checkpoint, every entry.
    Latest,
    /// Every entry, and no checkpoint.
    Journal,
    /// The entries from this position on, counted from 0, and no checkpoint.
    From(u64),
}

/// A run as it was read. A store starts from the default and sets each field.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stored {
    /// Its current summary.
    pub summary: Summary,
    /// The checkpoint, if there is one and it was asked for.
    pub checkpoint: Option<String>,
    /// With a checkpoint: the entries that it covers and that have a tag, in the journal's order.
    pub tagged: Vec<String>,
    /// The entries that were asked for, up to the end of the journal.
    pub entries: Vec<String>,
    /// The letters that have yet to be dealt with, oldest first.
    pub inbox: Vec<Letter>,
}

/// An input that waits in a run's inbox.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Letter {
    /// Counts the run's letters from 1.
    pub number: u64,
    /// When the store took it.
    pub at: SystemTime,
    /// What was posted.
    pub text: String,
}

impl Letter {
    /// A letter as a store has kept it.
    pub fn new(number: u64, at: SystemTime, text: String) -> Self {
        Letter { number, at, text }
    }
}

/// Which runs a process can claim.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Claim {
    /// Only those of this machine.
    pub machine: String,
    /// Only those of this version, or an older one.
    pub version: u32,
    /// At most this many.
    pub limit: usize,
    /// Who is to hold them.
    pub owner: u64,
    /// For how long.
    pub lease_time: Duration,
}

/// What a [`Claim`] got. A store starts from the default and sets each field.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Claimed {
    /// The ids of the runs.
    pub ids: Vec<String>,
    /// How many of those had a lease that had [lapsed](Lease::Lapsed).
    pub taken_over: usize,
    /// When the next such run falls due, if that is still to come and the store can tell.
    pub next_due: Option<SystemTime>,
}

pub(super) async fn claim_one_by_one<S: Store + ?Sized>(
    store: &S,
    claim: &Claim,
) -> Result<Claimed, StoreError> {
    let filter = Filter {
        machine: Some(claim.machine.clone()),
        queued_by: Some(store.time_at(clock::now())),
        ..Filter::default()
    };
    let mut runs = store.list(&filter).await?;
    runs.retain(|run| run.version <= claim.version);
    runs.sort_by_key(|run| run.due);
    let mut claimed = Claimed::default();
    for run in runs {
        if claimed.ids.len() >= claim.limit {
            break;
        }
        let (id, had_lapsed) = (run.id.clone(), run.lease == Lease::Lapsed);
        let mut commit = Commit::new(Summary {
            lease: Lease::Held(claim.owner),
            ..run
        });
        (commit.summary.epoch, commit.lease_time) = (commit.epoch + 1, claim.lease_time);
        match store.commit(commit).await {
            Ok(()) => claimed.ids.push(id),
            Err(StoreError::Conflict { .. }) => continue,
            Err(error) if claimed.ids.is_empty() => return Err(error),
            Err(_) => break,
        }
        claimed.taken_over += usize::from(had_lapsed);
    }
    Ok(claimed)
}
