//! Tells, without comparing messages, whether one conversation grew from another.
//!
//! Clones share a lineage. The first of them to grow keeps it, and any other that grows gets a new
//! one. So a lineage and a size always stand for the same lines.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::Conversation;

#[derive(Clone)]
pub(super) struct Lineage(Arc<Shared>);

struct Shared {
    id: u64,
    /// The size of the longest conversation that has it.
    longest: AtomicUsize,
    /// Where it branched off.
    parent: Option<Place>,
}

/// A conversation as it was at one moment. It means nothing outside this process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Place {
    lineage: u64,
    pub(crate) size: usize,
}

impl Lineage {
    pub(super) fn new(size: usize, parent: Option<Place>) -> Self {
        static LAST: AtomicU64 = AtomicU64::new(0);
        Lineage(Arc::new(Shared {
            id: LAST.fetch_add(1, Relaxed),
            longest: size.into(),
            parent,
        }))
    }

    /// Notes that a conversation of this size gets one more line.
    pub(super) fn grow_from(&mut self, size: usize) {
        if (self
            .0
            .longest
            .compare_exchange(size, size + 1, Relaxed, Relaxed))
        .is_err()
        {
            let lineage = self.0.id;
            *self = Lineage::new(size + 1, Some(Place { lineage, size }));
        }
    }

    pub(super) fn id(&self) -> u64 {
        self.0.id
    }
}

impl Default for Lineage {
    fn default() -> Self {
        Lineage::new(0, None)
    }
}

impl Conversation {
    pub(crate) fn place(&self) -> Place {
        Place {
            lineage: self.lineage.id(),
            size: self.size(),
        }
    }

    /// Whether it is the conversation that was at `earlier`, with any lines more.
    pub(crate) fn continues(&self, earlier: Place) -> bool {
        let covers = |later: Place| later.lineage == earlier.lineage && later.size >= earlier.size;
        covers(self.place()) || self.lineage.0.parent.is_some_and(covers)
    }
}
