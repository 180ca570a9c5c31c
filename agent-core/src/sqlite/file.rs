//! Opening a database file: making a new one, and recognising one of ours before writing to it.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, MAIN_DB, OpenFlags, TransactionBehavior};

use super::error::Error;
use super::presence::Presence;
use super::spare::Loan;
use super::tables::{ADDITIONS, TABLES};
use crate::database::lock;
use crate::run::store::StoreError;

/// "AGNT", in the file's header.
const APPLICATION_ID: i32 = 0x4147_4E54;
/// The layout of the tables, kept as the file's `user_version`.
const FORMAT: u32 = 2;
/// How long to wait for another process's write.
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
/// How long every writer may be held up while readers are awaited, to empty the log.
const READER_TIMEOUT: Duration = Duration::from_millis(50);
/// A larger file of format 1 would take too long to rebuild when it is upgraded.
const LARGEST_TO_REBUILD: u64 = 1 << 30;
/// No database is shorter, but SQLite would take some shorter files as empty and overwrite them.
const SMALLEST_PAGE: u64 = 512;

pub(super) struct Opened {
    /// With no links in it, so that all processes find the same files beside it.
    pub path: PathBuf,
    pub page_size: u32,
    pub writer: Connection,
    pub readers: [Connection; 2],
    pub presence: Presence,
}

pub(super) fn open(path: &Path) -> Result<Opened, StoreError> {
    if path == Path::new(":memory:") {
        let why = "`:memory:` is not a file; use `MemoryStore` for runs that need not last";
        return Err(StoreError::backend(why));
    }
    let cannot_open = |error: io::Error| match error.kind() {
        ErrorKind::StorageFull => StoreError::Full,
        _ => StoreError::backend(format!("cannot open {}: {error}", path.display())),
    };
    // SQLite reads a relative path that starts with `file:` as a URI.
    let absolute = std::path::absolute(path).map_err(cannot_open)?;
    create_private(&absolute).map_err(cannot_open)?;
    let file = fs::metadata(&absolute).map_err(cannot_open)?;
    if !file.is_file() || (1..SMALLEST_PAGE).contains(&file.len()) {
        return Err(Error::Foreign.at(path));
    }
    let connect_all = || {
        let writer = connect(&absolute)?;
        // Reading would leave read-only side files, which fail writes after the file is repaired.
        if file.permissions().readonly() || writer.is_readonly(MAIN_DB)? {
            let why = format!(
                "{} is read-only; make it writable, or open a copy",
                path.display()
            );
            return Err(Error::Store(StoreError::backend(why)));
        }
        let writer = prepare(writer, file.len())?;
        let readers = [connect(&absolute)?, connect(&absolute)?];
        // Whichever connection closes last moves the log into the file.
        readers.iter().try_for_each(make_durable)?;
        let page_size = writer.pragma_query_value(None, "page_size", |row| row.get(0))?;
        Ok((writer, readers, page_size))
    };
    let real = fs::canonicalize(&absolute).map_err(cannot_open)?;
    let (writer, readers, page_size) = match connect_all() {
        Err(error) if error.is_full() => {
            let _room = Loan::take(&real);
            connect_all()
        }
        other => other,
    }
    .map_err(|error: Error| error.at(path))?;
    Ok(Opened {
        presence: Presence::announce(&real).map_err(cannot_open)?,
        path: real,
        page_size,
        writer,
        readers,
    })
}

/// The path of a file that belongs with the database.
pub(super) fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// Opens a file for writing. One that it creates can be read by its owner alone.
pub(super) fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// SQLite gives its side files the permissions of the database.
fn create_private(path: &Path) -> io::Result<()> {
    // Closing any descriptor of a file drops the whole process's locks on it, so no other thread
    // may connect until the descriptor made here is closed.
    static CREATING: Mutex<()> = Mutex::new(());
    let _alone = lock(&CREATING);
    match private().create_new(true).open(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

fn connect(path: &Path) -> Result<Connection, Error> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.set_prepared_statement_cache_capacity(48);
    wait_for_locks(&mut connection, BUSY_TIMEOUT)?;
    Ok(connection)
}

/// SQLite's own wait backs off to tenths of a second, and so seldom gets in between a busy process's writes.
fn wait_for_locks(connection: &mut Connection, timeout: Duration) -> rusqlite::Result<()> {
    let mut started = Instant::now();
    connection.busy_handler(Some(move |tries| {
        if tries == 0 {
            started = Instant::now();
        }
        std::thread::sleep(Duration::from_micros(if tries < 2000 { 200 } else { 2000 }));
        started.elapsed() < timeout
    }))
}

/// Moves the whole log into the database and cuts it to nothing. It gives `false` if others were in the way.
pub(super) fn empty_log(connection: &mut Connection) -> Result<bool, Error> {
    wait_for_locks(connection, READER_TIMEOUT)?;
    let sql = "PRAGMA wal_checkpoint(TRUNCATE)";
    let is_blocked = connection.query_row(sql, [], |row| row.get::<_, bool>(0));
    wait_for_locks(connection, BUSY_TIMEOUT)?;
    Ok(!is_blocked?)
}

fn make_durable(connection: &Connection) -> rusqlite::Result<()> {
    // On macOS a plain sync leaves data in the drive's cache.
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
}

fn prepare(mut connection: Connection, size: u64) -> Result<Connection, Error> {
    make_durable(&connection)?;
    // Whatever is replaced or deleted is overwritten with zeros.
    connection.execute_batch("PRAGMA secure_delete = ON")?;
    let found = format(&connection)?;
    if found == 1 && size <= LARGEST_TO_REBUILD {
        // The first release left what it deleted in the file. Lack of room for this must not keep the store shut.
        if let Err(error) = connection.execute_batch("VACUUM") {
            tracing::warn!(%error, "the text of runs that were deleted earlier may remain in the file");
        }
        let _ = empty_log(&mut connection);
    }
    if found < FORMAT {
        let changing = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another process may have been first.
        for tables in &[TABLES, ADDITIONS][format(&changing)? as usize..] {
            changing.execute_batch(tables)?;
        }
        changing.pragma_update(None, "application_id", APPLICATION_ID)?;
        changing.pragma_update(None, "user_version", FORMAT)?;
        changing.commit()?;
    }
    // Changing the journal mode is the one statement that does not wait when the file is busy.
    let started = Instant::now();
    while let Err(error) = connection.pragma_update(None, "journal_mode", "WAL") {
        let is_busy = error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
        if !is_busy || started.elapsed() > BUSY_TIMEOUT {
            return Err(error.into());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(connection)
}

/// The store's format, or 0 if the database holds nothing yet. Anything else is an error.
fn format(connection: &Connection) -> Result<u32, Error> {
    let header: (i32, i64, i64) = connection.query_row(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    match (header.0, u32::try_from(header.1), header.2) {
        (0, Ok(0), 0) => Ok(0),
        (APPLICATION_ID, Ok(found @ 1..=FORMAT), _) => Ok(found),
        (APPLICATION_ID, Ok(found), _) if found > FORMAT => {
            let supported = FORMAT;
            Err(Error::Store(StoreError::NewerFormat { found, supported }))
        }
        _ => Err(Error::Foreign),
    }
}
