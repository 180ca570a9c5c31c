//! Writes in the form that the function `write` of `schema.sql` takes them.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::json;

use super::write::{LONGEST_LEASE, Write};
use crate::database::span_nanos;
use crate::database::watch::{Bucket, bucket};
use crate::run::clock::nanos;
use crate::run::store::{Commit, Lease};

#[derive(Default, Serialize)]
pub(super) struct Batch<'a> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    locks: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    fresh: Vec<Fresh<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    commits: Vec<Update<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    others: Vec<Other<'a>>,
    /// They go beside the JSON, since that can hold no NUL.
    #[serde(skip)]
    pub texts: Vec<Cow<'a, [u8]>>,
}

/// An empty run, for its first commit to follow.
#[derive(Serialize)]
struct Fresh<'a> {
    id: &'a str,
    bucket: Bucket,
    created: i64,
    epoch: i64,
}

/// What every commit has: the run's new row, the row that it follows, and its entries.
#[derive(Serialize)]
struct Update<'a> {
    nth: usize,
    id: &'a str,
    machine: &'a str,
    version: u32,
    status: &'a str,
    states: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    deadline: Option<i64>,
    created: i64,
    updated: i64,
    length: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    stop: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    requests: Option<usize>,
    due: Option<i64>,
    epoch: i64,
    owner: Option<i64>,
    lease_time: Option<i64>,
    known_length: u64,
    known_epoch: i64,
    writer: i64,
    handled: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    timer: Option<i64>,
    first_text: usize,
    count: usize,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Other<'a> {
    /// What only some commits have.
    Commit {
        nth: usize,
        handled: i64,
        length: u64,
        checkpoint: Option<usize>,
        tags: Vec<i64>,
        tagged: Vec<u64>,
        untag: Vec<i64>,
    },
    Post {
        nth: usize,
        id: &'a str,
        created: i64,
        first_text: usize,
        count: usize,
    },
    Label {
        nth: usize,
        id: &'a str,
        name: usize,
        value: Option<usize>,
    },
    Delete {
        nth: usize,
        id: &'a str,
    },
}

impl<'a> Batch<'a> {
    /// `writes` are in the order of their ids, and a commit is the first of its run's.
    pub fn of(writes: impl ExactSizeIterator<Item = &'a Write> + Clone) -> Self {
        let mut batch = Batch::default();
        for (nth, write) in writes.clone().enumerate() {
            batch.add(nth, write);
        }
        let is_one_list = [0, writes.len()].contains(&batch.commits.len());
        if writes.len() > 1 && !(is_one_list && batch.fresh.is_empty()) {
            batch.locks = writes.map(Write::id).collect();
        }
        batch
    }

    /// Gives the index of the first, counted from 1 as in SQL.
    fn add_texts(&mut self, texts: impl IntoIterator<Item = &'a String>) -> usize {
        let first = self.texts.len() + 1;
        (self.texts).extend(texts.into_iter().map(|it| it.as_bytes().into()));
        first
    }

    fn add(&mut self, nth: usize, write: &'a Write) {
        let id = write.id();
        let other = match write {
            Write::Commit(commit) => return self.add_commit(nth, commit),
            Write::Post(run, letters) => Other::Post {
                nth,
                id,
                created: nanos(run.created),
                first_text: self.add_texts(letters),
                count: letters.len(),
            },
            Write::Label { name, value, .. } => Other::Label {
                nth,
                id,
                name: self.add_texts([name]),
                value: value.as_ref().map(|it| self.add_texts([it])),
            },
            Write::Delete(_) => Other::Delete { nth, id },
        };
        self.others.push(other);
    }

    fn add_commit(&mut self, nth: usize, commit: &'a Commit) {
        let (run, position) = (&commit.summary, commit.position());
        let (id, created, known_epoch) = (&*run.id, nanos(run.created), commit.epoch as i64);
        let handled = i64::try_from(commit.handled).unwrap_or(i64::MAX);
        self.fresh.extend((position == 0).then(|| Fresh {
            id,
            bucket: bucket(id),
            created,
            epoch: known_epoch,
        }));
        let requests = (!run.requests.is_empty()).then(|| {
            (self.texts).push(json!(run.requests).to_string().into_bytes().into());
            self.texts.len()
        });
        let update = Update {
            nth,
            id,
            machine: &run.machine,
            version: run.version,
            status: run.status.name(),
            states: &run.states,
            deadline: run.deadline.map(nanos),
            created,
            updated: nanos(run.updated),
            length: run.length,
            stop: run.stop.as_ref().map(|it| self.add_texts([it])),
            requests,
            due: run.due.map(nanos),
            epoch: run.epoch as i64,
            owner: run.lease.owner().map(|owner| owner as i64),
            lease_time: match run.lease {
                Lease::Free => None,
                Lease::Held(_) => Some(span_nanos(commit.lease_time.min(LONGEST_LEASE))),
                Lease::Lapsed => Some(0),
            },
            known_length: position,
            known_epoch,
            writer: commit.writer as i64,
            handled,
            timer: commit.timer.map(nanos),
            first_text: self.add_texts(&commit.entries),
            count: commit.entries.len(),
        };
        self.commits.push(update);

        let checkpoint = commit.checkpoint.as_ref().map(|it| self.add_texts([it]));
        if handled > 0 || checkpoint.is_some() || commit.tags.len() + commit.untag.len() > 0 {
            let tags = (commit.tags.iter()).map(|&(at, tag)| (tag as i64, position + at as u64));
            let (tags, tagged) = tags.unzip();
            self.others.push(Other::Commit {
                nth,
                handled,
                length: run.length,
                checkpoint,
                tags,
                tagged,
                untag: commit.untag.iter().map(|&tag| tag as i64).collect(),
            });
        }
    }
}
