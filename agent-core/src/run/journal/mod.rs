//! A run's journal: what its entries say, how they are gathered into commits, and how they are
//! read back. Nothing here touches a store.

mod bookmark;
mod cursor;
pub(super) mod decision_tools;
mod entry;
pub(crate) mod exchange;
mod extent;
mod ledger;
mod migration;
mod patch;
mod quotes;
mod resume;
mod text;
mod writer;

pub(super) use bookmark::Bookmark;
pub use cursor::Cursor;
pub(super) use entry::{Base, Entry, Ruling, arm_names};
pub use entry::{Report, Source, StoredStep};
pub(super) use extent::Extent;
pub(super) use ledger::sub_step_of;
pub use ledger::{DECISION, EventKeys, Ledger, Unfinished};
pub(super) use migration::Hook;
pub use migration::Migration;
pub(super) use resume::{Origin, Position, Reader, check_machine, take_again};
pub(super) use writer::{Change, Head, Writer};
