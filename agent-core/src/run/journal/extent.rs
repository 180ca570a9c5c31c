//! How much of a journal has been read or written, and how that part ends.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::run::store::Stored;

/// The most entries in a [`Tail`].
const LONGEST_TAIL: u8 = 64;

#[derive(Clone, Copy, Default)]
pub(in crate::run) struct Extent {
    /// The bytes of the latest checkpoint.
    pub checkpoint: usize,
    /// The bytes of the entries after it.
    pub since_checkpoint: usize,
    /// The bytes of the entries that hold messages.
    pub messages: usize,
    pub tail: Tail,
}

/// A digest of the last step and the entries after it. A step has its time to the nanosecond, so a
/// journal that was cut back and has grown again does not have the same tail.
#[derive(Clone, Copy, Default, PartialEq)]
pub(in crate::run) struct Tail {
    pub entries: u8,
    digest: [u8; 7],
}

impl Extent {
    /// Of a run's checkpoint and the entries that are kept with it, without those after it.
    pub fn of_checkpoint(stored: &Stored) -> Self {
        Extent {
            checkpoint: stored.checkpoint.as_ref().map_or(0, String::len),
            messages: stored.tagged.iter().map(String::len).sum(),
            ..Extent::default()
        }
    }

    /// With `entries` too, which were read from the store.
    pub fn followed_by(mut self, entries: &[String]) -> Self {
        self.since_checkpoint += entries.iter().map(String::len).sum::<usize>();
        self.end_with(entries);
        self
    }

    /// As [`followed_by`](Self::followed_by), for entries that already count toward a checkpoint.
    pub fn end_with(&mut self, entries: &[String]) {
        let messages = entries.iter().filter(|it| it.starts_with(r#"{"messages""#));
        self.messages += messages.map(String::len).sum::<usize>();
        self.tail = self.tail.followed_by(entries);
    }
}

impl Tail {
    pub fn followed_by(self, entries: &[String]) -> Self {
        let (mut tail, entries) = match entries.iter().rposition(|it| it.starts_with(r#"{"step""#))
        {
            Some(step) => (Tail::default(), &entries[step..]),
            None => (self, entries),
        };
        for entry in entries {
            if tail.entries == LONGEST_TAIL {
                tail = Tail::default();
            }
            let [_, digest @ ..] = FixedState::default()
                .hash_one((tail.digest, entry))
                .to_le_bytes();
            (tail.entries, tail.digest) = (tail.entries + 1, digest);
        }
        tail
    }
}
