//! Gathers entries into commits.

use std::borrow::Cow;
use std::time::SystemTime;

use serde_json::value::RawValue;

use super::entry::{Base, Entry, FORMAT, arm_names};
use super::exchange::StoredExchange;
use super::extent::Extent;
use super::ledger::Ledger;
use super::patch::Patch;
use super::resume::{Origin, Reader};
use super::text::{Draft, SnapshotText};
use crate::conversation::Logs;
use crate::invocation::{Exchange, Spend};
use crate::machine::{Definition, Machine, Move, SnapshotError};
use crate::model::Message;
use crate::run::clock;
use crate::run::store::{Commit, Lease, Mark, Status, Summary};

/// A checkpoint is due once the entries since the last one outweigh both it and this many bytes.
/// So all that is written is linear in the run, and a resume reads about twice the checkpoint.
const LEAST_BETWEEN_CHECKPOINTS: usize = 4096;

/// Where a stored run ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::run) struct Head {
    pub created: SystemTime,
    pub length: u64,
    pub epoch: u64,
    pub lease: Lease,
    pub status: Status,
    pub due: Option<SystemTime>,
    pub updated: SystemTime,
    /// How many requests it is listed with.
    pub requests: usize,
}

impl Head {
    pub fn of(run: &Summary) -> Self {
        Head {
            created: run.created,
            length: run.length,
            epoch: run.epoch,
            lease: run.lease,
            status: run.status,
            due: run.due,
            updated: run.updated,
            requests: run.requests.len(),
        }
    }

    /// The mark of the run `id`, if it has this head and has been sent so many letters.
    pub fn mark(self, id: &str, letters: u64) -> Mark {
        let Head {
            created,
            length,
            epoch,
            lease,
            ..
        } = self;
        let (id, is_held) = (id.to_owned(), lease.owner().is_some());
        Mark {
            id,
            created,
            length,
            epoch,
            is_held,
            letters,
        }
    }

    /// Which of two heads is the later.
    pub fn place(self) -> (SystemTime, u64) {
        (self.created, self.length)
    }
}

/// What has become of a machine since it was last noted.
#[derive(Default)]
pub(in crate::run) struct Change {
    /// `None` while a run of format 1 holds what JSON cannot.
    pub patch: Option<Patch>,
    /// Those that its conversations have gained, whose entries have been added.
    pub messages: Vec<Message>,
}

#[derive(Default)]
pub(in crate::run) struct Writer {
    /// The run as it was last read or written, if it is stored at all.
    pub head: Option<Head>,
    /// The entries that the next commit adds.
    pub unsaved: Vec<String>,
    /// Which of those hold messages, and of which log.
    tags: Vec<(usize, u64)>,
    logs: Logs,
    /// The machine as JSON. A run of format 1 can have come to hold what JSON cannot.
    snapshot: Option<SnapshotText>,
    /// Whether a reader of the journal has `snapshot` to the byte, so that a patch can quote it.
    is_quotable: bool,
    /// The ledger's `spent` and `streak`, as far as the entries say.
    account: (Spend, u64),
    extent: Extent,
}

impl Writer {
    /// Goes on from a run of which this `extent` was read.
    pub fn resume<M: Definition>(
        head: Option<Head>,
        (machine, ledger, origin, logs): (&Machine<M>, &Ledger, Origin, Logs),
        extent: Extent,
    ) -> Self {
        let (snapshot, is_quotable) = match origin {
            Origin::Snapshot(text) => (Some(text), true),
            Origin::Format1 | Origin::Migration => (text_of(machine).ok(), false),
        };
        Writer {
            head,
            unsaved: Vec::new(),
            tags: Vec::new(),
            logs,
            snapshot: snapshot.map(SnapshotText::from),
            is_quotable,
            account: (ledger.spent, ledger.streak),
            extent,
        }
    }

    pub fn add(&mut self, entry: &Entry) -> Result<(), SnapshotError> {
        self.unsaved.push(entry.to_text()?);
        if let Entry::Messages(batch) = entry {
            self.tags.push((self.unsaved.len() - 1, batch.log));
        }
        Ok(())
    }

    /// The entry for a model turn of `visit`, which refers to what the journal already has.
    pub fn exchange(&self, visit: u64, exchange: Exchange, ledger: &Ledger) -> Entry {
        Entry::Exchange(Box::new(StoredExchange::new(
            visit, exchange, ledger, &self.logs,
        )))
    }

    /// Notes that all that was unsaved is in the store, which then has this head, and gives that.
    pub fn saved(&mut self, head: Head) -> Vec<String> {
        (self.head, self.tags) = (Some(head), Vec::new());
        self.extent.end_with(&self.unsaved);
        std::mem::take(&mut self.unsaved)
    }

    /// A reader that stands where this has got to, and the extent to resume with. This is then of no use.
    pub fn hand_over(&mut self, ledger: Ledger) -> Option<(Reader, Extent)> {
        let snapshot = std::mem::take(self.snapshot.take().filter(|_| self.is_quotable)?.whole());
        // A copy that the host has kept must not count as the continuation of a log.
        self.logs.take_back();
        let reader = Reader::at(snapshot, ledger, std::mem::take(&mut self.logs));
        Some((reader, self.extent))
    }

    /// The snapshot of `machine`, and the messages that are new in it, for which this adds entries.
    fn save<M: Definition>(
        &mut self,
        (machine, moves): (&Machine<M>, Option<&[Move]>),
        max_bytes: usize,
    ) -> Result<(Draft, Vec<Message>), SnapshotError> {
        let mut none = SnapshotText::default();
        let last = self.snapshot.as_mut().unwrap_or(&mut none);
        let drafted = self.logs.lend(|| last.draft(machine, moves));
        let drafted = drafted.and_then(|(draft, mut length)| {
            // A home with a limit passes the machine on whole, with its conversations.
            if max_bytes < usize::MAX && self.logs.were_referred_to() {
                length = length.max(text_of(machine)?.len());
            }
            if length > max_bytes {
                return Err(unsavable(format_args!(
                    "it is {length} bytes of JSON and the limit is {max_bytes}; store large data elsewhere and keep its address"
                )));
            }
            Ok(draft)
        });
        let draft = drafted.inspect_err(|_| self.logs.discard())?;
        let mut messages = Vec::new();
        for batch in self.logs.take_news() {
            messages.extend_from_slice(&batch.messages);
            // The logs are now ahead of the journal, so only reading the store can undo the step.
            (self.add(&Entry::Messages(batch))).inspect_err(|_| self.snapshot = None)?;
        }
        Ok((draft, messages))
    }

    /// Adds a base, from which the run can be read with nothing before it.
    pub fn add_base<M: Definition>(
        &mut self,
        machine: &Machine<M>,
        ledger: &Ledger,
        max_bytes: usize,
    ) -> Result<(), SnapshotError> {
        let (draft, _) = self.save((machine, None), max_bytes)?;
        let mut snapshot = SnapshotText::default();
        snapshot.accept(draft);
        let (chart, opening) = (M::chart(), machine.opening());
        let entered = opening.iter().filter_map(|each| match *each {
            Move::Enter(state) => Some(chart.states[state].name.clone()),
            _ => None,
        });
        self.add(&Entry::Base(Box::new(Base {
            format: FORMAT,
            snapshot: Cow::Owned(
                RawValue::from_string(snapshot.whole().clone()).map_err(unsavable)?,
            ),
            ledger: Cow::Owned(ledger.clone()),
            next_log: self.logs.next,
            entered: entered.collect(),
            arms: arm_names(chart, opening),
        })))?;
        (self.snapshot, self.is_quotable) = (Some(snapshot), true);
        self.account = (ledger.spent, ledger.streak);
        Ok(())
    }

    /// Notes what `machine` has become, and gives the change. The caller must add an entry for it.
    /// `moves` are those of the one step since the last patch, if that is all that has happened.
    pub fn patch<M: Definition>(
        &mut self,
        machine: &Machine<M>,
        moves: Option<&[Move]>,
        max_bytes: usize,
    ) -> Result<Change, SnapshotError> {
        let was_savable = self.snapshot.is_some();
        let (draft, messages) = match self.save((machine, moves), max_bytes) {
            Err(_) if !was_savable => return Ok(Change::default()),
            saved => saved?,
        };
        let snapshot = self.snapshot.take().filter(|_| self.is_quotable);
        let mut snapshot = snapshot.unwrap_or_default();
        let patch = snapshot.patch_to(&draft);
        snapshot.accept(draft);
        (self.snapshot, self.is_quotable) = (Some(snapshot), true);
        let patch = Some(patch);
        Ok(Change { patch, messages })
    }

    /// The machine as it was at the last [`patch`](Self::patch).
    pub fn undo<M: Definition>(&mut self) -> Option<Machine<M>> {
        let snapshot = serde_json::from_str(self.snapshot.as_mut()?.whole()).ok()?;
        self.logs.take_back();
        self.logs.lend(|| Machine::restore(snapshot).ok())
    }

    /// Whether the entries so far have all that `ledger` has spent.
    pub fn has_account(&self, ledger: &Ledger) -> bool {
        self.account == (ledger.spent, ledger.streak)
    }

    /// Adds an entry for what has been spent since the last one, if anything has.
    pub fn add_account(&mut self, ledger: &Ledger) {
        let (total, streak) = (ledger.spent, ledger.streak);
        if !self.has_account(ledger) && self.add(&Entry::Spent { total, streak }).is_ok() {
            self.account = (total, streak);
        }
    }

    /// All that is unsaved, as a commit with no checkpoint.
    pub fn commit<M: Definition>(
        &self,
        id: &str,
        machine: &Machine<M>,
        status: Status,
        now: SystemTime,
    ) -> Commit {
        let chart = M::chart();
        let name = |state: usize| chart.states[state].name.clone();
        let stored = |time| clock::time(clock::nanos(time));
        let summary = Summary {
            id: id.to_owned(),
            machine: chart.name.clone(),
            version: chart.version,
            status,
            states: machine.active().into_iter().map(name).collect(),
            deadline: machine.next_timer().map(|(_, deadline)| stored(deadline)),
            created: self.head.map_or(stored(now), |head| head.created),
            updated: (self.head.filter(|_| self.unsaved.is_empty()))
                .map_or(stored(now), |head| head.updated),
            due: (status == Status::Running).then(|| stored(now)),
            length: self.head.map_or(0, |head| head.length) + self.unsaved.len() as u64,
            ..Summary::default()
        };
        Commit {
            entries: self.unsaved.clone(),
            tags: self.tags.clone(),
            ..Commit::new(summary)
        }
    }

    /// Gives `commit` a checkpoint, if one is due.
    pub fn add_checkpoint(&mut self, ledger: &Ledger, commit: &mut Commit) {
        commit.checkpoint = self.checkpoint(ledger);
        if commit.checkpoint.is_some() {
            commit.untag = std::mem::take(&mut self.logs.forgotten);
        }
    }

    fn checkpoint(&mut self, ledger: &Ledger) -> Option<String> {
        self.extent.since_checkpoint += self.unsaved.iter().map(String::len).sum::<usize>();
        if self.extent.since_checkpoint < self.extent.checkpoint.max(LEAST_BETWEEN_CHECKPOINTS) {
            return None;
        }
        let snapshot = self.snapshot.as_mut().filter(|_| self.is_quotable)?.whole();
        let base = Base {
            format: FORMAT,
            snapshot: Cow::Borrowed(serde_json::from_str(snapshot).ok()?),
            ledger: Cow::Borrowed(ledger),
            next_log: self.logs.next,
            entered: Vec::new(),
            arms: Vec::new(),
        };
        let text = serde_json::to_string(&base).ok()?;
        (self.extent.checkpoint, self.extent.since_checkpoint) = (text.len(), 0);
        Some(text)
    }
}

fn text_of<M: Definition>(machine: &Machine<M>) -> Result<String, SnapshotError> {
    serde_json::to_string(&machine.snapshot()?).map_err(unsavable)
}

pub(super) fn unsavable(why: impl ToString) -> SnapshotError {
    let (what, why) = ("the machine".to_owned(), why.to_string());
    SnapshotError::Unsavable { what, why }
}
