//! Writes in the form that the function `write` of `schema.sql` takes them.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::json;

use super::write::{LONGEST_LEASE, Write};
use crate::database::span_nanos;
use crate::database::watch::{Bucket, bucket};
use crate::run::clock::nanos;
use crate::run::store::{Commit, Lease};

const COMMIT_COLUMNS: usize = 20;

#[derive(Default, Serialize)]
pub(super) struct Batch<'a> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    locks: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    fresh: Vec<Fresh<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    others: Vec<Other<'a>>,
    /// [`COMMIT_COLUMNS`] numbers for each commit.
    #[serde(skip)]
    pub commits: Vec<Option<i64>>,
    #[serde(skip)]
    pub names: Vec<&'a str>,
    /// These may hold a NUL.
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
        let is_one_list = [0, writes.len()].contains(&(batch.commits.len() / COMMIT_COLUMNS));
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
        let stop = run.stop.as_ref().map(|it| self.add_texts([it]));
        let lease_time = match run.lease {
            Lease::Free => None,
            Lease::Held(_) => Some(span_nanos(commit.lease_time.min(LONGEST_LEASE))),
            Lease::Lapsed => Some(0),
        };
        let (first_name, first_text) = (self.names.len() + 1, self.add_texts(&commit.entries));
        self.names.extend([id, &run.machine, run.status.name()]);
        self.names.extend(run.states.iter().map(String::as_str));
        let row: [_; COMMIT_COLUMNS] = [
            Some(nth as i64),
            Some(first_name as i64),
            Some(self.names.len() as i64),
            Some(run.version.into()),
            run.deadline.map(nanos),
            Some(created),
            Some(nanos(run.updated)),
            Some(run.length as i64),
            stop.map(|it| it as i64),
            requests.map(|it| it as i64),
            run.due.map(nanos),
            Some(run.epoch as i64),
            run.lease.owner().map(|owner| owner as i64),
            lease_time,
            Some(position as i64),
            Some(known_epoch),
            Some(commit.writer as i64),
            Some(handled),
            commit.timer.map(nanos),
            Some(first_text as i64),
        ];
        self.commits.extend(row);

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
