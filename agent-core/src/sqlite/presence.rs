//! Telling whether the store that took a lease is still open.
//!
//! Each open store locks a file of its own beside the database. The system releases the lock
//! when the process dies, however that happens.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rusqlite::Row;

use super::file::{beside, private};
use crate::database::watch::Held;
use crate::run::clock;
use crate::run::store::Lease;

const INFIX: &str = "-lock-";

fn lock_file(database: &Path, holder: i64) -> PathBuf {
    beside(database, &format!("{INFIX}{holder:016x}"))
}

/// Shows other stores that this one is open, until it is dropped.
pub(super) struct Presence {
    pub holder: i64,
    path: PathBuf,
    _locked: File,
}

impl Presence {
    pub fn announce(database: &Path) -> io::Result<Self> {
        remove_dead(database);
        loop {
            let holder = uuid::Uuid::new_v4().as_u64_pair().1 as i64;
            let path = lock_file(database, holder);
            let _locked = private().create_new(true).open(&path)?;
            // Until it is locked, another store may take it for a dead one's and remove it.
            match _locked.try_lock() {
                Ok(()) if path.try_exists()? => {
                    return Ok(Presence {
                        holder,
                        path,
                        _locked,
                    });
                }
                Ok(()) | Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => {
                    let _ = fs::remove_file(path);
                    return Err(error);
                }
            }
        }
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn remove_dead(database: &Path) {
    let folder = database.parent().and_then(|it| fs::read_dir(it).ok());
    for file in folder.into_iter().flatten().flatten() {
        let name = file.file_name();
        let holder = (name.to_string_lossy().rsplit_once(INFIX))
            .and_then(|(_, digits)| u64::from_str_radix(digits, 16).ok());
        if holder.is_some_and(|it| lock_file(database, it as i64) == file.path()) {
            is_dead(&file.path());
        }
    }
}

/// Removes the lock file if it is. Where that cannot be told, the store's leases end by time.
fn is_dead(lock_file: &Path) -> bool {
    match File::open(lock_file) {
        Ok(file) if file.try_lock_shared().is_ok() => {
            let _ = fs::remove_file(lock_file);
            true
        }
        Ok(_) => false,
        Err(error) => error.kind() == ErrorKind::NotFound,
    }
}

/// Judges leases as of one moment, and looks at each lock file once.
pub(super) struct Leases<'a> {
    pub now: i64,
    database: &'a Path,
    is_dead: HashMap<i64, bool>,
}

impl<'a> Leases<'a> {
    /// `holder` is the store that asks.
    pub fn now(database: &'a Path, holder: i64) -> Self {
        Leases {
            now: clock::nanos(clock::now()),
            database,
            is_dead: HashMap::from([(holder, false)]),
        }
    }

    pub fn has_lapsed(&mut self, held: Held) -> bool {
        let look = || is_dead(&lock_file(self.database, held.holder));
        held.ends <= self.now || *self.is_dead.entry(held.holder).or_insert_with(look)
    }

    /// The lease of a row that begins with `owner`, `holder` and `lease_ends`.
    pub fn of(&mut self, row: &Row) -> rusqlite::Result<(Lease, Option<Held>)> {
        let Some(ends) = row.get(2)? else {
            return Ok((Lease::Free, None));
        };
        let held = row
            .get::<_, Option<i64>>(1)?
            .map(|holder| Held { ends, holder });
        Ok(match (row.get::<_, Option<i64>>(0)?, held) {
            (Some(owner), Some(held)) if !self.has_lapsed(held) => {
                (Lease::Held(owner as u64), Some(held))
            }
            _ => (Lease::Lapsed, None),
        })
    }
}
