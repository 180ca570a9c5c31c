//! The tables, and the statements that read and write them.

use std::path::Path;

use rusqlite::types::Value;
use rusqlite::{
    Connection, ErrorCode, OptionalExtension, Row, TransactionBehavior, params, params_from_iter,
};

use crate::run::clock::{nanos, time};
use crate::run::store::{Commit, Filter, Part, Status, StoreError, Stored, Summary};

/// Entries lie in the order that they were committed, each linked to its run's previous one. So a
/// sync that many runs share writes a few pages, where an index by run would write one for each.
pub(super) const TABLES: &str = "
CREATE TABLE runs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    machine TEXT NOT NULL,
    version INTEGER NOT NULL,
    status TEXT NOT NULL,
    states TEXT NOT NULL,
    deadline INTEGER,
    created INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    length INTEGER NOT NULL,
    last_entry INTEGER
) STRICT;
CREATE INDEX runs_by_deadline ON runs (deadline) WHERE deadline IS NOT NULL;
CREATE TABLE entries (
    key INTEGER PRIMARY KEY,
    run INTEGER NOT NULL,
    position INTEGER NOT NULL,
    previous INTEGER,
    checksum INTEGER NOT NULL,
    entry TEXT NOT NULL
) STRICT;
CREATE TABLE checkpoints (
    run INTEGER PRIMARY KEY,
    covers INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    checkpoint TEXT NOT NULL
) STRICT;
";

/// What format 2 adds to [`TABLES`].
pub(super) const ADDITIONS: &str = "
CREATE TABLE tags (
    run INTEGER NOT NULL,
    tag INTEGER NOT NULL,
    position INTEGER NOT NULL,
    entry INTEGER NOT NULL,
    PRIMARY KEY (run, tag, position)
) STRICT, WITHOUT ROWID;
";

const SELECT_RUNS: &str = "SELECT number, id, machine, version, status, states, deadline, \
                           created, updated, length, last_entry FROM runs";

/// A failure that does not yet know which file it is about.
pub(super) enum Error {
    Foreign,
    Sqlite(rusqlite::Error),
    Store(StoreError),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => Error::Foreign,
            Some(ErrorCode::DiskFull) => Error::Store(StoreError::Full),
            _ => Error::Sqlite(error),
        }
    }
}

impl Error {
    pub(super) fn at(self, path: &Path) -> StoreError {
        let place = path.display().to_string();
        match self {
            Error::Foreign => StoreError::NotAStore { place },
            Error::Sqlite(error) => match error.sqlite_error_code() {
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::ConstraintViolation) => {
                    let what = format!("{place}: {error}");
                    StoreError::Damaged { what }
                }
                _ => StoreError::backend(format!("{place}: {error}")),
            },
            Error::Store(error) => error,
        }
    }
}

fn damaged(id: &str, how: impl std::fmt::Display) -> Error {
    let what = format!("in run `{id}`, {how}");
    Error::Store(StoreError::Damaged { what })
}

/// Seeded with the row's position, so that a row in the wrong place fails too.
fn checksum(position: u32, text: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(position);
    hasher.update(text);
    hasher.finalize()
}

/// Writes all of `commits` with one sync, and gives a result for each.
pub(super) fn write(connection: &mut Connection, commits: &[Commit]) -> Vec<Result<(), Error>> {
    let mut together = || -> Result<Vec<_>, Error> {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let results = commits.iter().map(|commit| apply(&transaction, commit));
        let results = results.collect::<Result<Vec<_>, _>>()?;
        transaction.commit()?;
        Ok(results)
    };
    match together() {
        Ok(results) => (results.into_iter())
            .map(|result| result.map_err(Error::Store))
            .collect(),
        Err(error) if commits.len() == 1 => vec![Err(error)],
        Err(Error::Sqlite(error)) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
            let busy = || Error::Store(StoreError::backend(error.to_string()));
            commits.iter().map(|_| Err(busy())).collect()
        }
        // One run's damage or size must not fail the others.
        Err(_) => (commits.chunks(1))
            .flat_map(|alone| write(connection, alone))
            .collect(),
    }
}

/// The inner error refuses this commit before any of it is written; the outer spoils the transaction.
fn apply(connection: &Connection, commit: &Commit) -> Result<Result<(), StoreError>, Error> {
    let run = &commit.summary;
    let stored: Option<(i64, i64, i64, Option<i64>)> = connection
        .prepare_cached("SELECT number, created, length, last_entry FROM runs WHERE id = ?")?
        .query_row([&run.id], |row| row.try_into())
        .optional()?;
    let known = stored.map(|(_, created, length, _)| Summary {
        created: time(created),
        length: length as u64,
        epoch: commit.epoch,
        ..Summary::default()
    });
    if !commit.follows(known.as_ref(), None) {
        return Ok(Err(StoreError::Conflict { id: run.id.clone() }));
    }
    let Ok(length) = u32::try_from(run.length) else {
        let why = format!("a journal holds at most {} entries", u32::MAX);
        return Ok(Err(StoreError::backend(why)));
    };
    let (number, mut last_entry) = match stored {
        Some((number, .., last_entry)) => (number, last_entry),
        None => {
            let sql = "INSERT INTO runs VALUES (NULL, ?, ?, 0, '', '', NULL, ?, 0, 0, NULL)";
            let values = (&run.id, &run.machine, nanos(run.created));
            (connection.prepare_cached(sql)?.insert(values)?, None)
        }
    };

    let sql = "INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?)";
    let mut insert = connection.prepare_cached(sql)?;
    let mut rows = Vec::with_capacity(commit.entries.len());
    for (entry, position) in commit.entries.iter().zip(commit.position() as u32..) {
        let sum = checksum(position, entry.as_bytes());
        last_entry = Some(insert.insert((number, position, last_entry, sum, entry))?);
        rows.push((position, last_entry));
    }
    for (&(position, key), tag) in commit
        .tags
        .iter()
        .filter_map(|&(at, tag)| Some((rows.get(at)?, tag)))
    {
        let sql = "INSERT INTO tags VALUES (?, ?, ?, ?)";
        (connection.prepare_cached(sql)?).execute((number, tag as i64, position, key))?;
    }
    for &tag in &commit.untag {
        let sql = "DELETE FROM tags WHERE run = ? AND tag = ?";
        connection
            .prepare_cached(sql)?
            .execute((number, tag as i64))?;
    }
    let sql = "UPDATE runs SET version = ?, status = ?, states = ?, deadline = ?, updated = ?, \
               length = ?, last_entry = ? WHERE number = ?";
    connection.prepare_cached(sql)?.execute(params![
        run.version,
        run.status.name(),
        serde_json::Value::from(run.states.as_slice()).to_string(),
        run.deadline.map(nanos),
        nanos(run.updated),
        length,
        last_entry,
        number,
    ])?;
    if let Some(checkpoint) = &commit.checkpoint {
        let sql = "INSERT INTO checkpoints VALUES (?1, ?2, ?3, ?4) \
                   ON CONFLICT DO UPDATE SET covers = ?2, checksum = ?3, checkpoint = ?4";
        let sum = checksum(length, checkpoint.as_bytes());
        (connection.prepare_cached(sql)?).execute((number, length, sum, checkpoint))?;
    }
    Ok(Ok(()))
}

pub(super) fn read(
    connection: &mut Connection,
    id: &str,
    part: Part,
) -> Result<Option<Stored>, Error> {
    let moment = connection.transaction()?;
    let mut find = moment.prepare_cached(&format!("{SELECT_RUNS} WHERE id = ?"))?;
    let mut found = find.query([id])?;
    let Some(row) = found.next()? else {
        return Ok(None);
    };
    let (number, summary): (i64, _) = (row.get(0)?, summary(row)?);
    let mut key: Option<i64> = row.get(10)?;

    let (mut covers, mut checkpoint) = (0, None);
    if let Part::From(position) = part {
        covers = position.min(summary.length) as u32;
    } else if part == Part::Latest {
        let sql = "SELECT covers, checksum, checkpoint FROM checkpoints WHERE run = ?";
        if let Some(row) = moment.prepare_cached(sql)?.query([number])?.next()? {
            covers = row.get(0).unwrap_or_default();
            let fails = || damaged(id, "the checkpoint fails its checksum");
            checkpoint = Some(checked_text(row, covers).ok_or_else(fails)?);
        }
    }

    let mut tagged = Vec::new();
    if checkpoint.is_some() {
        let sql = "SELECT tags.position, checksum, entries.entry FROM tags \
                   LEFT JOIN entries ON key = tags.entry AND entries.run = tags.run \
                   WHERE tags.run = ? AND tags.position < ?";
        let mut select = moment.prepare_cached(sql)?;
        let mut rows = select.query((number, covers))?;
        while let Some(row) = rows.next()? {
            let position: u32 = row.get(0)?;
            let fails = || damaged(id, format!("entry {position} fails its checksum"));
            tagged.push((position, checked_text(row, position).ok_or_else(fails)?));
        }
        tagged.sort_by_key(|(position, _)| *position);
    }

    let sql = "SELECT previous, checksum, entry FROM entries \
               WHERE key = ? AND run = ? AND position = ?";
    let mut select = moment.prepare_cached(sql)?;
    let length = summary.length as u32;
    let mut entries = Vec::new();
    // The last entry is read even if the checkpoint covers it, since that checks the length.
    for position in (covers.min(length.saturating_sub(1))..length).rev() {
        let mut rows = select.query((key, number, position))?;
        let fails = |how| damaged(id, format!("entry {position} {how}"));
        let row = rows.next()?.ok_or_else(|| fails("is missing"))?;
        entries.push(checked_text(row, position).ok_or_else(|| fails("fails its checksum"))?);
        key = row.get(0)?;
    }
    entries.truncate(length.saturating_sub(covers) as usize);
    entries.reverse();
    Ok(Some(Stored {
        summary,
        checkpoint,
        tagged: tagged.into_iter().map(|(_, entry)| entry).collect(),
        entries,
        inbox: Vec::new(),
    }))
}

/// The text in the third column, if it has the checksum in the second.
fn checked_text(row: &Row, position: u32) -> Option<String> {
    let text: String = row.get(2).ok()?;
    (row.get(1).ok() == Some(checksum(position, text.as_bytes()))).then_some(text)
}

fn summary(row: &Row) -> Result<Summary, Error> {
    let id: String = row.get(1)?;
    let rest = || {
        let status: String = row.get(4).ok()?;
        Some(Summary {
            id: id.clone(),
            machine: row.get(2).ok()?,
            version: row.get(3).ok()?,
            status: Status::ALL.iter().copied().find(|s| s.name() == status)?,
            states: serde_json::from_str(&row.get::<_, String>(5).ok()?).ok()?,
            deadline: row.get::<_, Option<i64>>(6).ok()?.map(time),
            created: time(row.get(7).ok()?),
            updated: time(row.get(8).ok()?),
            length: row.get::<_, u32>(9).ok()?.into(),
            ..Summary::default()
        })
    };
    rest().ok_or_else(|| damaged(&id, "its row in `runs` does not parse"))
}

/// A row that does not parse is listed as a run with work to do, so that it hides no other run and
/// a service, which loads such runs, reports it.
fn listed(row: &Row) -> Result<Summary, Error> {
    summary(row).or_else(|_| {
        Ok(Summary {
            id: row.get(1)?,
            machine: row.get(2).unwrap_or_default(),
            version: 0,
            status: Status::Running,
            states: Vec::new(),
            deadline: None,
            created: time(0),
            updated: time(0),
            ..Summary::default()
        })
    })
}

pub(super) fn list(connection: &Connection, filter: &Filter) -> Result<Vec<Summary>, Error> {
    let text = |text: &Option<String>| text.clone().map(Value::Text);
    let status = filter.status.map(|status| status.name().to_owned());
    let conditions = [
        ("machine = ?", text(&filter.machine)),
        ("status = ?", text(&status)),
        (
            "? IN (SELECT value FROM json_each(iif(json_valid(states), states, '[]')))",
            text(&filter.state),
        ),
        ("id >= ?", text(&filter.prefix)),
        // No UTF-8 has the byte 0xFF, so this is past every id with the prefix.
        ("id < ? || CAST(x'ff' AS TEXT)", text(&filter.prefix)),
        ("deadline <= ?", filter.due_by.map(|by| nanos(by).into())),
        ("id > ?", text(&filter.after)),
    ];
    let mut sql = format!("{SELECT_RUNS} WHERE true");
    let mut values = Vec::new();
    for (condition, value) in conditions {
        if let Some(value) = value {
            sql = format!("{sql} AND {condition}");
            values.push(value);
        }
    }
    // The `+` stops SQLite from walking every run in id order to find the few that are due.
    let order = if filter.due_by.is_some() { "+id" } else { "id" };
    let limit = filter.limit.and_then(|limit| i64::try_from(limit).ok());
    values.push(limit.unwrap_or(-1).into());
    let mut select = connection.prepare_cached(&format!("{sql} ORDER BY {order} LIMIT ?"))?;
    let runs = select.query_and_then(params_from_iter(values), listed)?;
    runs.collect()
}

pub(super) fn delete(connection: &mut Connection, id: &str) -> Result<bool, Error> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let sql = "DELETE FROM runs WHERE id = ? RETURNING number, last_entry, length";
    let deleted = transaction.query_row(sql, [id], |row| row.try_into());
    let Some::<(i64, Option<i64>, i64)>((number, last_entry, length)) = deleted.optional()? else {
        return Ok(false);
    };
    let sql = "WITH RECURSIVE chain(key) AS \
               (SELECT ? UNION SELECT previous FROM entries JOIN chain USING (key)) \
               DELETE FROM entries WHERE key IN chain AND run = ?";
    // In a damaged run the chain may be broken, and only a scan finds the rest.
    if transaction.execute(sql, (last_entry, number))? as i64 != length {
        transaction.execute("DELETE FROM entries WHERE run = ?", [number])?;
    }
    transaction.execute("DELETE FROM tags WHERE run = ?", [number])?;
    transaction.execute("DELETE FROM checkpoints WHERE run = ?", [number])?;
    transaction.commit()?;
    Ok(true)
}
