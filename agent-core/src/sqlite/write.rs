//! Commits, letters, labels and claims, many to a transaction.

use std::time::SystemTime;

use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};

use super::error::Error;
use super::presence::Leases;
use super::tables::checksum;
use super::{Database, changes, claim, file, spare};
use crate::database::span_nanos;
use crate::run::clock::{nanos, time};
use crate::run::store::{Claim, Claimed, Commit, Lease, Mark, StoreError, Summary};

pub(super) enum Write {
    Commit(Box<Commit>),
    Post(Mark, Vec<String>),
    Label {
        id: String,
        name: String,
        value: Option<String>,
    },
    Claim(Claim),
}

/// What a write found. Each kind sets the field that its caller reads.
#[derive(Clone, Default)]
pub(super) struct Done {
    pub found_run: bool,
    pub claimed: Claimed,
}

pub(super) type Outcome = Result<Done, StoreError>;

/// Makes all of `writes` with one sync, and gives an outcome for each.
pub(super) fn write(
    database: &Database,
    writer: &mut Connection,
    writes: &[Write],
) -> Vec<Outcome> {
    if writes.is_empty() {
        return Vec::new();
    }
    let mut outcomes = together(database, writer, writes);
    // The log may be what fills the disk.
    if outcomes.as_ref().is_err_and(Error::is_full) && matches!(file::empty_log(writer), Ok(true)) {
        outcomes = together(database, writer, writes);
    }
    match outcomes {
        Ok(outcomes) => outcomes,
        Err(error) if writes.len() == 1 || error.is_busy() => {
            vec![Err(error.at(&database.path)); writes.len()]
        }
        // One run's damage or size must not fail the others.
        Err(_) => (writes.chunks(writes.len().div_ceil(2)))
            .flat_map(|half| write(database, writer, half))
            .collect(),
    }
}

fn together(
    database: &Database,
    writer: &mut Connection,
    writes: &[Write],
) -> Result<Vec<Outcome>, Error> {
    let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let mut batch = Batch {
        connection: &transaction,
        // Only now, so that stamps are in the order of the transactions.
        leases: database.leases(),
        holder: database.holder,
        largest_row: 0,
    };
    let outcomes = writes.iter().map(|write| batch.apply(write));
    let outcomes = outcomes.collect::<Result<Vec<_>, _>>()?;
    let made = || (writes.iter().zip(&outcomes)).filter_map(|(w, it)| Some((w, it.as_ref().ok()?)));
    if made().next().is_some() {
        changes::record(&transaction, made().flat_map(changed_runs))?;
        spare::cover(
            &transaction,
            (&database.path, database.page_size),
            batch.largest_row,
        )?;
    }
    transaction.commit()?;
    for made in made() {
        match made.0 {
            Write::Commit(commit) => database.watch.committed(commit),
            _ => (changed_runs(made).iter()).for_each(|id| database.watch.wake(id)),
        }
    }
    Ok(outcomes)
}

fn changed_runs<'a>((write, done): (&'a Write, &'a Done)) -> &'a [String] {
    match write {
        Write::Commit(commit) => std::slice::from_ref(&commit.summary.id),
        Write::Post(run, _) => std::slice::from_ref(&run.id),
        Write::Label { .. } | Write::Claim(_) => &done.claimed.ids,
    }
}

struct Batch<'a> {
    connection: &'a Connection,
    leases: Leases<'a>,
    holder: i64,
    largest_row: usize,
}

/// What a write needs to know of a stored run.
struct Existing {
    number: i64,
    head: Option<i64>,
    /// `None` if it does not parse.
    indexed: Option<Indexed>,
    /// Only what [`Commit::follows`] reads, and `letters`.
    summary: Summary,
}

/// The columns that have an index: `machine`, `status`, `deadline`, `due` and `requests`.
type Indexed = (String, String, Option<i64>, Option<i64>, Option<String>);

impl Batch<'_> {
    /// The inner error refuses this write before any of it is made; the outer spoils the transaction.
    fn apply(&mut self, write: &Write) -> Result<Outcome, Error> {
        let mut done = Done::default();
        match write {
            Write::Commit(commit) => return self.commit(commit),
            Write::Post(run, letters) => return self.post(run, letters),
            Write::Label { id, name, value } => {
                done.found_run = self.label(id, name, value.as_deref())?;
            }
            Write::Claim(asked) => {
                done.claimed = claim::take(self.connection, &mut self.leases, self.holder, asked)?;
            }
        }
        Ok(Ok(done))
    }

    fn execute(&self, sql: &str, values: impl rusqlite::Params) -> rusqlite::Result<usize> {
        self.connection.prepare_cached(sql)?.execute(values)
    }

    fn find(&mut self, id: &str) -> rusqlite::Result<Option<Existing>> {
        let sql = "SELECT owner, holder, lease_ends, number, head, created, length, epoch, letters, \
                   machine, status, deadline, due, requests FROM runs WHERE id = ?";
        let found = self.connection.prepare_cached(sql)?.query_row([id], |row| {
            let summary = Summary {
                lease: self.leases.of(row)?.0,
                created: time(row.get(5)?),
                length: row.get::<_, i64>(6)? as u64,
                epoch: row.get::<_, i64>(7)? as u64,
                letters: row.get::<_, i64>(8)? as u64,
                ..Summary::default()
            };
            let indexed = || -> rusqlite::Result<Indexed> {
                let (deadline, due) = (row.get(11)?, row.get(12)?);
                Ok((row.get(9)?, row.get(10)?, deadline, due, row.get(13)?))
            };
            Ok(Existing {
                indexed: indexed().ok(),
                number: row.get(3)?,
                head: row.get(4)?,
                summary,
            })
        });
        found.optional()
    }

    /// The stamp of the first letter after those that are `handled`.
    fn next_letter(&self, run: &Existing, handled: u64) -> rusqlite::Result<Option<SystemTime>> {
        if run.summary.letters <= handled {
            return Ok(None);
        }
        let sql = "SELECT at FROM inbox WHERE run = ? AND number > ? ORDER BY number LIMIT 1";
        let mut select = self.connection.prepare_cached(sql)?;
        let at = select.query_row((run.number, handled as i64), |row| row.get(0));
        Ok(at.optional()?.map(time))
    }

    fn commit(&mut self, commit: &Commit) -> Result<Outcome, Error> {
        let (run, stored) = (&commit.summary, self.find(&commit.summary.id)?);
        let next_letter = match &stored {
            Some(stored) => self.next_letter(stored, commit.handled)?,
            None => None,
        };
        if !commit.follows(stored.as_ref().map(|it| &it.summary), next_letter) {
            return Ok(Err(StoreError::Conflict { id: run.id.clone() }));
        }
        let Ok(length) = u32::try_from(run.length) else {
            let why = format!("a journal holds at most {} entries", u32::MAX);
            return Ok(Err(StoreError::backend(why)));
        };
        let (number, head, letters, was_indexed) = match stored {
            Some(it) => (it.number, it.head, it.summary.letters, it.indexed),
            None => (self.insert_run(run)?, None, 0, None),
        };
        let head = self.append(number, head, commit)?;
        if let Some(checkpoint) = &commit.checkpoint {
            let sql = "INSERT INTO checkpoints VALUES (?1, ?2, ?3, ?4) \
                       ON CONFLICT DO UPDATE SET covers = ?2, checksum = ?3, checkpoint = ?4";
            self.execute(
                sql,
                (number, length, checksum(length, checkpoint), checkpoint),
            )?;
        }
        if let handled @ 1.. = commit.handled.min(letters) {
            let sql = "DELETE FROM inbox WHERE run = ? AND number <= ?";
            self.execute(sql, (number, handled as i64))?;
        }

        let requests = (!run.requests.is_empty()).then(|| serde_json::to_string(&run.requests));
        let requests = requests
            .transpose()
            .map_err(|e| Error::Store(StoreError::backend(e)))?;
        let lease_ends = match run.lease {
            Lease::Free => None,
            Lease::Held(_) => Some(
                self.leases
                    .now
                    .saturating_add(span_nanos(commit.lease_time)),
            ),
            Lease::Lapsed => Some(0),
        };
        let sql = "UPDATE runs SET version = ?, states = ?, updated = ?, length = ?, head = ?, stop = ?, \
                   epoch = ?, owner = ?, holder = ?, lease_ends = ? WHERE number = ?";
        let values = params![
            run.version,
            serde_json::Value::from(run.states.as_slice()).to_string(),
            nanos(run.updated),
            length,
            head,
            run.stop,
            run.epoch as i64,
            run.lease.owner().map(|owner| owner as i64),
            run.lease.owner().map(|_| self.holder),
            lease_ends,
            number,
        ];
        self.execute(sql, values)?;
        self.note_sizes(commit.entries.iter().chain(&commit.checkpoint));
        self.note_sizes(requests.iter().chain(&run.stop));

        // SQLite rewrites the index of each column that is set, even to the value that it has.
        let due = run.due.into_iter().chain(next_letter).min().map(nanos);
        let (machine, status) = (run.machine.clone(), run.status.name().to_owned());
        let new = (machine, status, run.deadline.map(nanos), due, requests);
        if was_indexed.as_ref() != Some(&new) {
            let sql = "UPDATE runs SET machine = ?, status = ?, deadline = ?, due = ?, requests = ? \
                       WHERE number = ?";
            self.execute(sql, (new.0, new.1, new.2, new.3, new.4, number))?;
        }
        Ok(Ok(Done::default()))
    }

    fn note_sizes<'t>(&mut self, texts: impl IntoIterator<Item = &'t String>) {
        self.largest_row = (texts.into_iter().map(String::len)).fold(self.largest_row, usize::max);
    }

    /// A deleted run's number is not used again until all its rows are erased.
    fn insert_run(&self, run: &Summary) -> rusqlite::Result<i64> {
        let sql = "INSERT INTO runs (number, id, machine, version, status, states, created, updated, length) \
                   VALUES (1 + max((SELECT coalesce(max(number), 0) FROM runs), \
                                   (SELECT coalesce(max(run), 0) FROM deleted)), ?1, '', 0, '', '', ?2, ?2, 0)";
        (self.connection.prepare_cached(sql)?).insert((&run.id, nanos(run.created)))
    }

    /// Adds the commit's entries and tags, and gives the key of the run's last entry.
    fn append(
        &self,
        run: i64,
        mut head: Option<i64>,
        commit: &Commit,
    ) -> rusqlite::Result<Option<i64>> {
        let sql = "INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?)";
        let mut insert = self.connection.prepare_cached(sql)?;
        let mut rows = Vec::with_capacity(commit.entries.len());
        for (entry, position) in commit.entries.iter().zip(commit.position() as u32..) {
            head = Some(insert.insert((run, position, head, checksum(position, entry), entry))?);
            rows.push((position, head));
        }
        for &(index, tag) in &commit.tags {
            if let Some((position, key)) = rows.get(index) {
                let sql = "INSERT INTO tags VALUES (?, ?, ?, ?)";
                self.execute(sql, (run, tag as i64, position, key))?;
            }
        }
        for &tag in &commit.untag {
            self.execute(
                "DELETE FROM tags WHERE run = ? AND tag = ?",
                (run, tag as i64),
            )?;
        }
        Ok(head)
    }

    fn post(&mut self, run: &Mark, letters: &[String]) -> Result<Outcome, Error> {
        let stored = self.find(&run.id)?;
        let Some(stored) = stored.filter(|it| it.summary.created == run.created) else {
            return Ok(Err(StoreError::Conflict { id: run.id.clone() }));
        };
        let now = self.leases.now;
        for (letter, number) in letters.iter().zip(stored.summary.letters as i64 + 1..) {
            let values = (
                stored.number,
                number,
                now,
                checksum(number as u32, letter),
                letter,
            );
            self.execute("INSERT INTO inbox VALUES (?, ?, ?, ?, ?)", values)?;
            let sql =
                "UPDATE runs SET letters = ?1, due = min(coalesce(due, ?2), ?2) WHERE number = ?3";
            self.execute(sql, (number, now, stored.number))?;
        }
        self.note_sizes(letters);
        Ok(Ok(Done::default()))
    }

    fn label(&mut self, id: &str, name: &str, value: Option<&str>) -> rusqlite::Result<bool> {
        let Some(Existing { number, .. }) = self.find(id)? else {
            return Ok(false);
        };
        match value {
            Some(value) => {
                // Once in the table, and once in its index.
                self.largest_row = self.largest_row.max(2 * (name.len() + value.len()));
                self.execute(
                    "REPLACE INTO labels VALUES (?, ?, ?)",
                    (number, name, value),
                )?
            }
            None => self.execute(
                "DELETE FROM labels WHERE run = ? AND name = ?",
                (number, name),
            )?,
        };
        Ok(true)
    }
}
