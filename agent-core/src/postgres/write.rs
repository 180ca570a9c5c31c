//! Commits, letters, labels and deletions, many to a transaction, and claims.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::tokio_postgres::types::Type;
use serde_json::{Value, json};

use super::Database;
use super::error::Error;
use super::server::{LONG_PATIENCE, PATIENCE};
use crate::database::queue::{Queue, Reply};
use crate::database::span_nanos;
use crate::database::watch::bucket;
use crate::run::clock::{nanos, time};
use crate::run::store::{Claim, Claimed, Commit, Lease, Mark, StoreError};

/// The most writes in one transaction, whose runs other processes have to wait for.
const LARGEST_BATCH: usize = 256;
const MOST_BATCH_BYTES: usize = 8 << 20;
/// The server takes no message of a gigabyte.
const MOST_WRITE_BYTES: usize = 512 << 20;
/// A write gets a second longer for each so many bytes.
const SLOWEST_UPLOAD: usize = 1 << 20;
/// A century, which the server can add to the time.
const LONGEST_LEASE: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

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

/// The texts of a batch, which go beside its JSON since that can hold no NUL.
#[derive(Default)]
struct Texts<'a>(Vec<Cow<'a, [u8]>>);

impl<'a> Texts<'a> {
    /// Gives the index of the first, counted from 1 as in SQL.
    fn add(&mut self, texts: impl IntoIterator<Item = &'a String>) -> usize {
        let first = self.0.len() + 1;
        (self.0).extend(texts.into_iter().map(|it| it.as_bytes().into()));
        first
    }

    fn add_owned(&mut self, text: String) -> usize {
        self.0.push(text.into_bytes().into());
        self.0.len()
    }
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

    /// As the function `write` takes it.
    fn encode<'a>(&'a self, texts: &mut Texts<'a>) -> Value {
        let mut write = match self {
            Write::Commit(commit) => encode_commit(commit, texts),
            Write::Post(run, letters) => json!({
                "kind": "post",
                "created": nanos(run.created),
                "first_text": texts.add(letters),
                "count": letters.len(),
            }),
            Write::Label { name, value, .. } => json!({
                "kind": "label",
                "name": texts.add([name]),
                "value": value.as_ref().map(|it| texts.add([it])),
            }),
            Write::Delete(_) => json!({ "kind": "delete" }),
        };
        write["id"] = self.id().into();
        write["bucket"] = bucket(self.id()).into();
        write
    }
}

fn encode_commit<'a>(commit: &'a Commit, texts: &mut Texts<'a>) -> Value {
    let run = &commit.summary;
    let requests = (!run.requests.is_empty()).then(|| json!(run.requests).to_string());
    let tags = (commit.tags.iter()).map(|&(at, tag)| (tag as i64, commit.position() + at as u64));
    let (tags, tagged): (Vec<_>, Vec<_>) = tags.unzip();
    let lease_time = match run.lease {
        Lease::Free => None,
        Lease::Held(_) => Some(span_nanos(commit.lease_time.min(LONGEST_LEASE))),
        Lease::Lapsed => Some(0),
    };
    json!({
        "kind": "commit",
        "machine": run.machine,
        "version": run.version,
        "status": run.status.name(),
        "states": run.states,
        "deadline": run.deadline.map(nanos),
        "created": nanos(run.created),
        "updated": nanos(run.updated),
        "length": run.length,
        "stop": run.stop.as_ref().map(|it| texts.add([it])),
        "requests": requests.map(|it| texts.add_owned(it)),
        "due": run.due.map(nanos),
        "epoch": run.epoch as i64,
        "owner": run.lease.owner().map(|owner| owner as i64),
        "lease_time": lease_time,
        "known_length": commit.position(),
        "known_epoch": commit.epoch as i64,
        "writer": commit.writer as i64,
        "handled": i64::try_from(commit.handled).unwrap_or(i64::MAX),
        "timer": commit.timer.map(nanos),
        "first_text": texts.add(&commit.entries),
        "count": commit.entries.len(),
        "checkpoint": commit.checkpoint.as_ref().map(|it| texts.add([it])),
        "tags": tags,
        "tagged": tagged,
        "untag": Vec::from_iter(commit.untag.iter().map(|&tag| tag as i64)),
    })
}

/// A queue of writes, which has one batch at a time under way.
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

type Batch = Vec<(Write, Reply<bool>)>;

impl Flusher {
    async fn flush(mut self) {
        while !self.is_finished {
            let (queue, mut count, mut bytes) = (self.lane.queue(&self.database), 0, 0);
            let mut batch = queue.take(|write| {
                (count, bytes) = (count + 1, bytes + write.bytes());
                count <= LARGEST_BATCH && bytes <= MOST_BATCH_BYTES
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

    async fn send(&self, batch: &Batch) -> Result<Vec<bool>, Error> {
        let (server, mut texts) = (&self.database.server, Texts::default());
        let writes = Value::from_iter(batch.iter().map(|(write, _)| write.encode(&mut texts)));
        let bytes: usize = texts.0.iter().map(|it| it.len()).sum();
        let patience = match self.lane {
            Lane::Writes => PATIENCE + Duration::from_secs((bytes / SLOWEST_UPLOAD) as u64),
            Lane::Deletions => LONG_PATIENCE,
        };
        let (columns, writes) = (
            "$schema.write($1::jsonb, $2, $3, $4) AS made",
            writes.to_string(),
        );
        let parameters = [
            (&writes as _, Type::TEXT),
            (&texts.0 as _, Type::BYTEA_ARRAY),
            (&server.schema as _, Type::TEXT),
            (&self.database.sender as _, Type::TEXT),
        ];
        let row = server.select(columns, &parameters, patience).await?;
        Ok(row.try_get("made")?)
    }

    fn answer(&self, batch: Batch, made: Vec<bool>) {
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
