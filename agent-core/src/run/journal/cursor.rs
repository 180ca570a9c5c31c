//! A place in a run's journal, for a client to keep.

use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use crate::Failure;
use crate::run::clock;

/// A place in a run's journal, from which to [follow](crate::run::Service::follow) it.
///
/// It is short text, fit for the id of a server-sent event, and means the same in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cursor {
    /// Distinguishes the run from a deleted one with the same id.
    created: i64,
    position: u64,
}

impl Cursor {
    /// Before all that any run has done.
    pub const START: Cursor = Cursor {
        created: 0,
        position: 0,
    };

    /// After all that a run has done so far.
    pub const END: Cursor = Cursor {
        created: 0,
        position: u64::MAX,
    };

    pub(in crate::run) fn new(created: SystemTime, position: u64) -> Self {
        Cursor {
            created: clock::nanos(created),
            position,
        }
    }

    pub(in crate::run) fn position(self) -> u64 {
        self.position
    }

    /// The same run's cursor at another position.
    pub(in crate::run) fn at(self, position: u64) -> Self {
        Cursor { position, ..self }
    }

    /// This cursor's position in the run that ends at `end`. One of another run is at the start.
    pub(in crate::run) fn position_in(self, end: Cursor) -> u64 {
        match self.created == end.created || self == Cursor::END {
            true => self.position.min(end.position),
            false => 0,
        }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{}", self.created, self.position)
    }
}

impl FromStr for Cursor {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let cursor = text.trim().split_once('-').and_then(|(created, position)| {
            Some(Cursor {
                created: i64::from_str_radix(created, 16).ok()?,
                position: position.parse().ok()?,
            })
        });
        let advice = "that is not a cursor; use one from `Update::Committed`, as it was displayed";
        cursor.ok_or_else(|| Failure::new("invalid_cursor", advice))
    }
}
