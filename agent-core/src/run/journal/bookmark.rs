//! What was read of a journal, kept so that the next load reads only what has been added.

use super::extent::{Extent, Tail};
use super::resume::Reader;
use super::writer::Head;
use crate::run::store::{Part, Stored, Summary};

/// What a message takes in memory besides its text, and a bookmark besides its contents.
const BYTES_FOR_A_LINE: usize = 400;
const BYTES_FOR_A_BOOKMARK: usize = 2048;
/// A run whose checkpoint and messages are smaller than this is as quick to read again.
const SMALLEST: usize = 4096;
/// With more new entries than this and one for each message, the checkpoint is less to read.
const FEW_ENTRIES: u64 = 64;

/// Holds only what the journal had at `head`, so a run that is loaded from it is the same as one that
/// is read whole.
pub(in crate::run) struct Bookmark {
    pub reader: Reader,
    pub extent: Extent,
    head: Head,
}

impl Bookmark {
    pub fn new(reader: Reader, extent: Extent, head: Head) -> Option<Self> {
        let is_worth_keeping = extent.checkpoint + extent.messages >= SMALLEST;
        is_worth_keeping.then_some(Bookmark {
            reader,
            extent,
            head,
        })
    }

    /// An estimate of its heap. A message is also kept in the form that its server takes.
    pub fn bytes(&self) -> usize {
        let extent = &self.extent;
        let texts = 2 * extent.messages + 2 * extent.checkpoint + extent.since_checkpoint;
        texts + BYTES_FOR_A_LINE * self.reader.lines() + BYTES_FOR_A_BOOKMARK
    }

    /// Whether the journal of `run` ends where this does.
    pub fn is_at_end_of(&self, run: &Summary) -> bool {
        (run.created, run.length, run.updated)
            == (self.head.created, self.head.length, self.head.updated)
    }

    /// What to read of `run` to [catch up](Self::catch_up), unless reading it whole is better.
    pub fn part_to_read(&self, run: &Summary) -> Option<Part> {
        let (length, known) = (self.head.length, u64::from(self.extent.tail.entries));
        let near = length..length + FEW_ENTRIES + self.reader.lines() as u64;
        let may_follow =
            run.created == self.head.created && known > 0 && near.contains(&run.length);
        may_follow.then(|| Part::From(length.saturating_sub(known)))
    }

    /// That part with only its new entries, if it does go on from here.
    pub fn catch_up(&self, mut part: Stored) -> Option<Stored> {
        let tail = self.extent.tail;
        let known = part.entries.get(..tail.entries.into())?;
        if part.summary.created != self.head.created || Tail::default().followed_by(known) != tail {
            return None;
        }
        part.entries.drain(..usize::from(tail.entries));
        Some(part)
    }
}
