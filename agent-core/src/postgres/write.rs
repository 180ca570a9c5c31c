//! Commits, letters, labels and deletions, many to a transaction, and claims.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use deadpool_postgres::tokio_postgres::types::Type;

use super::Database;
use super::batch::Batch;
use super::changes::SHORTEST_PAUSE;
use super::error::Error;
use super::server::{LONG_PATIENCE, PATIENCE};
use crate::database::queue::{Queue, Reply};
use crate::database::{lock, span_nanos};
use crate::run::clock::time;
use crate::run::store::{Claim, Claimed, Commit, Mark, StoreError};

/// The most writes in one transaction, whose runs other processes have to wait for.
const LARGEST_BATCH: usize = 256;
const MOST_BATCH_BYTES: usize = 8 << 20;
/// The server takes no message of a gigabyte.
const MOST_WRITE_BYTES: usize = 512 << 20;
/// A write gets a second longer for each so many bytes.
const SLOWEST_UPLOAD: usize = 1 << 20;
/// A century, which the server can add to the time.
pub(super) const LONGEST_LEASE: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub(super) enum Write {
    Commit(Box<Commit>),
    Post(Mark, Vec<String>),
    Label {
        id: String,
        name: String,
        value: Option<String>,
    },
    Delete(String),
}

impl Write {
    pub fn id(&self) -> &str {
        match self {
            Write::Commit(commit) => &commit.summary.id,
            Write::Post(Mark { id, .. }, _) | Write::Label { id, .. } | Write::Delete(id) => id,
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Write::Commit(it) => (it.entries.iter().chain(&it.checkpoint).map(String::len)).sum(),
            Write::Post(_, letters) => letters.iter().map(String::len).sum(),
            Write::Label { .. } | Write::Delete(_) => 0,
        }
    }

    /// Whether another process may be waiting to act on it: it is more than a step of a run at work.
    fn is_urgent(&self) -> bool {
        !matches!(self, Write::Commit(it) if it.summary.lease.owner().is_some() && it.handled == 0)
    }
}

/// A queue of writes, which has one batch at a time under way.
///
/// Busy runs fall into two groups by themselves, of which one steps while the other is written.
/// More lanes only make more transactions.
#[derive(Clone, Copy)]
pub(super) enum Lane {
    Writes,
    Deletions,
}

impl Lane {
    fn queue(self, database: &Database) -> &Queue<Write, bool> {
        match self {
            Lane::Writes => &database.writes,
            Lane::Deletions => &database.deletions,
        }
    }

    /// Says whether the write was made. It is not if the run is missing, or is not as it expects.
    pub async fn submit(self, database: &Arc<Database>, write: Write) -> Result<bool, StoreError> {
        if write.bytes() > MOST_WRITE_BYTES {
            let why = format!("one write holds at most {} MB", MOST_WRITE_BYTES >> 20);
            return Err(StoreError::backend(why));
        }
        let start = || {
            let flusher = Flusher {
                database: database.clone(),
                lane: self,
                is_finished: false,
            };
            tokio::spawn(flusher.flush());
        };
        self.queue(database).submit(write, start).await
    }
}

/// The duty to write a lane until it is empty.
struct Flusher {
    database: Arc<Database>,
    lane: Lane,
    is_finished: bool,
}

type Queued = Vec<(Write, Reply<bool>)>;

impl Flusher {
    async fn flush(mut self) {
        while !self.is_finished {
            let (queue, mut count, mut bytes) = (self.lane.queue(&self.database), 0, 0);
            let mut ids = HashSet::new();
            let mut batch = queue.take(|write| {
                (count, bytes) = (count + 1, bytes + write.bytes());
                // A transaction makes its commits first, and all at once.
                let is_in_order =
                    ids.insert(write.id().to_owned()) || !matches!(write, Write::Commit(_));
                is_in_order && count <= LARGEST_BATCH && bytes <= MOST_BATCH_BYTES
            });
            batch.sort_by(|a, b| a.0.id().cmp(b.0.id()));
            let mut parts = vec![batch];
            while let Some(mut part) = parts.pop() {
                match self.send(&part).await {
                    Ok(made) => self.answer(part, made),
                    // One run's damage or bad value must not fail the others.
                    Err(error) if error.is_about_a_value() && part.len() > 1 => {
                        parts.extend([part.split_off(part.len() / 2), part]);
                    }
                    Err(error) => {
                        let error = StoreError::from(error);
                        for (_, reply) in part {
                            let _ = reply.send(Err(error.clone()));
                        }
                    }
                }
            }
            self.is_finished = queue.try_finish();
        }
    }

    async fn send(&self, batch: &Queued) -> Result<Vec<bool>, Error> {
        let (server, writes) = (&self.database.server, batch.iter().map(|(write, _)| write));
        let sender = self
            .database
            .sender
            .as_ref()
            .filter(|_| self.notifies(batch));
        let writes = Batch::of(writes);
        let bytes: usize = writes.texts.iter().map(|it| it.len()).sum();
        let patience = match self.lane {
            Lane::Writes => PATIENCE + Duration::from_secs((bytes / SLOWEST_UPLOAD) as u64),
            Lane::Deletions => LONG_PATIENCE,
        };
        let json = serde_json::to_string(&writes).expect("strings and numbers serialise");
        let parameters = [
            (&writes.commits as _, Type::INT8_ARRAY),
            (&writes.names as _, Type::TEXT_ARRAY),
            (&writes.texts as _, Type::BYTEA_ARRAY),
            (&json as _, Type::TEXT),
            (&server.schema as _, Type::TEXT),
            (&sender as _, Type::TEXT),
        ];
        let columns = "$schema.write($1, $2, $3, $4::jsonb, $5, $6) AS made";
        let row = server.select(columns, &parameters, patience).await?;
        let made = HashSet::<i32>::from_iter(row.try_get::<_, Vec<i32>>("made")?);
        Ok((0..batch.len() as i32)
            .map(|nth| made.contains(&nth))
            .collect())
    }

    /// Steps notify other processes no more often than those would look. Their polls find the rest.
    fn notifies(&self, batch: &Queued) -> bool {
        let mut last = lock(&self.database.notified_at);
        let is_due = last.is_none_or(|at| at.elapsed() >= SHORTEST_PAUSE)
            || batch.iter().any(|(write, _)| write.is_urgent());
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
    }

    fn answer(&self, batch: Queued, made: Vec<bool>) {
        for ((write, reply), is_made) in batch.into_iter().zip(made) {
            match &write {
                _ if !is_made => {}
                Write::Commit(commit) => self.database.watch.committed(commit),
                Write::Post(..) | Write::Delete(_) => self.database.watch.wake(write.id()),
                Write::Label { .. } => {}
            }
            let _ = reply.send(Ok(is_made));
        }
    }
}

impl Drop for Flusher {
    fn drop(&mut self) {
        if !self.is_finished {
            self.lane.queue(&self.database).abort();
        }
    }
}

pub(super) async fn claim(database: &Database, claim: &Claim) -> Result<Claimed, StoreError> {
    let (server, limit) = (&database.server, claim.limit.try_into().unwrap_or(i64::MAX));
    let (version, owner) = (i64::from(claim.version), claim.owner as i64);
    let lease_time = span_nanos(claim.lease_time.min(LONGEST_LEASE));
    let parameters = [
        (&claim.machine as _, Type::TEXT),
        (&version as _, Type::INT8),
        (&limit as _, Type::INT8),
        (&owner as _, Type::INT8),
        (&lease_time as _, Type::INT8),
        (&server.schema as _, Type::TEXT),
        (&database.sender as _, Type::TEXT),
    ];
    let columns = "* FROM $schema.claim($1, $2, $3, $4, $5, $6, $7)";
    let row = server.select(columns, &parameters, PATIENCE).await?;
    let read = || -> Result<_, Error> {
        Ok(Claimed {
            ids: row.try_get("ids")?,
            taken_over: row.try_get::<_, i64>("taken_over")? as usize,
            next_due: row.try_get::<_, Option<i64>>("next_due")?.map(time),
        })
    };
    let claimed = read()?;
    claimed.ids.iter().for_each(|id| database.watch.wake(id));
    Ok(claimed)
}
