//! Room that is set aside, so that a run can be deleted when the disk is full.
//!
//! Deleting writes to the log, and then moves the whole log into the database, which may have to
//! grow for it. So no commit goes ahead unless a spare file beside the database holds that much room.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use rusqlite::Connection;

use super::error::Error;
use super::file::{beside, private};

/// Enough to open the store, and for the smallest step of a deletion.
const LEAST: u64 = 192 << 10;
/// The file grows by at least this, and leaves this much for the log when the disk runs out.
const STEP: u64 = 128 << 10;

fn path(database: &Path) -> PathBuf {
    beside(database, "-spare")
}

fn length(file: &Path) -> u64 {
    fs::metadata(file).map_or(0, |it| it.len())
}

/// Sets aside what the open transaction would need. `largest` is the size of its largest row.
pub(super) fn cover(
    transaction: &Connection,
    (database, page_size): (&Path, u32),
    largest: usize,
) -> Result<(), Error> {
    let pages: u32 =
        (transaction.prepare_cached("PRAGMA page_count")?).query_row([], |row| row.get(0))?;
    let size = u64::from(pages) * u64::from(page_size);
    // Pages and frames have headers, which add about a hundredth.
    let row = (largest + largest / 32) as u64;
    let needed = LEAST + row + size.saturating_sub(length(database));
    let path = path(database);
    if length(&path) >= needed {
        return Ok(());
    }
    let grown = private().create(true).open(path).and_then(|file| {
        match file.try_lock() {
            // A deletion is using the room.
            Err(TryLockError::WouldBlock) => Err(ErrorKind::StorageFull.into()),
            _ => fill(&file, needed, needed + STEP),
        }
    });
    match grown.map_err(|error| error.kind()) {
        Err(ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => Err(Error::FULL),
        // Another user's file, say. That is no reason to lose a commit.
        _ => Ok(()),
    }
}

/// Grows the file to `wanted` bytes, and fails if there is no room for `needed`.
fn fill(mut file: &File, needed: u64, wanted: u64) -> io::Result<()> {
    let before = file.metadata()?.len();
    // A file system may store zeros in no room at all.
    let mut noise = vec![0; STEP as usize];
    fastrand::Rng::new().fill(&mut noise);
    let mut grow = || {
        io::Seek::seek(&mut file, io::SeekFrom::End(0))?;
        let mut starts = (before..wanted).step_by(noise.len());
        starts.try_for_each(|at| file.write_all(&noise[..STEP.min(wanted - at) as usize]))
    };
    let Err(error) = grow() else {
        return Ok(());
    };
    let reached = file.metadata()?.len();
    if reached < needed {
        file.set_len(before)?;
        return Err(error);
    }
    file.set_len(needed.max(before).max(reached.saturating_sub(STEP)))
}

/// The spare room, given back to the disk until this is dropped.
pub(super) struct Loan {
    file: File,
    length: u64,
}

impl Loan {
    pub fn take(database: &Path) -> Option<Loan> {
        let file = private().open(path(database)).ok()?;
        // It fails if another process has a loan, which then keeps commits out just as well.
        let _ = file.try_lock();
        let length = file.metadata().ok()?.len();
        file.set_len(0).ok()?;
        Some(Loan { file, length })
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let _ = fill(&self.file, LEAST, self.length).or_else(|_| fill(&self.file, 0, LEAST));
    }
}
