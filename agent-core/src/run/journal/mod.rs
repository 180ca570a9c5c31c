//! A run's journal in its store: opening it, and adding to it.

mod entry;
mod ledger;
mod migration;
pub(super) mod replay;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

pub(super) use entry::{Base, DECISION, Entry, damaged};
pub use entry::{Report, Source, Step};
pub(super) use ledger::Ledger;
pub(super) use migration::Hook;
pub use migration::Migration;
pub(super) use replay::Position;
use tokio::sync::oneshot;

use super::store::{Commit, Filter, Part, Status, Store, StoreError, Stored, Summary};
use super::{Error, clock};
use crate::machine::{Definition, Machine, Move};

/// A checkpoint up to this size costs about as much as an entry, so one goes with every step.
const SMALL_CHECKPOINT: usize = 4096;
/// A larger one waits for entries of this fraction of its size. That keeps all that is written
/// linear in the run, and what a resume replays in proportion to what it must read anyway.
const CHECKPOINT_RATIO: usize = 4;
/// Also the limit for an event's key, since every checkpoint holds all of those.
pub(super) const MAX_ID_BYTES: usize = 512;

pub(super) struct Journal {
    store: Arc<dyn Store>,
    id: String,
    pub migrate: Option<Hook>,
    /// A child machine's journal is inside its parent's, with no checkpoints and no id of its own.
    pub is_top_level: bool,
    /// The run as this process last read or wrote it.
    head: Option<Head>,
    /// Entries that the ledger has, and the next commit takes along.
    unsaved: Vec<String>,
    /// Sub-steps that wait for that commit.
    receipts: Vec<oneshot::Sender<Result<(), String>>>,
    is_awaited: bool,
    checkpoint_bytes: usize,
    bytes_since_checkpoint: usize,
    has_uncovered_steps: bool,
    has_rested: bool,
}

#[derive(Clone, Copy)]
struct Head {
    created: SystemTime,
    length: u64,
    status: Status,
}

/// What a commit is for, which decides whether it has a checkpoint.
pub(super) enum Occasion {
    /// This entry, which is forgotten if the commit fails.
    Answer(String),
    /// These entries, the last a step or a base, which are forgotten if the commit fails.
    Step(Vec<String>),
    /// The unsaved entries alone.
    Flush,
    /// The run may be about to leave memory.
    Rest,
}

/// Refuses text that cannot be a run's id.
pub fn check_id(id: &str) -> Result<(), Error> {
    let is_plain = id == id.trim() && !id.contains(char::is_control);
    if !is_plain || !(1..=MAX_ID_BYTES).contains(&id.len()) {
        return Err(Error::InvalidId(id.chars().take(80).collect()));
    }
    Ok(())
}

/// The summary of the run `id`, without reading its journal.
pub(super) async fn find(store: &dyn Store, id: &str) -> Result<Option<Summary>, StoreError> {
    let filter = Filter {
        prefix: Some(id.to_owned()),
        limit: Some(1),
        ..Filter::default()
    };
    Ok(store.list(&filter).await?.pop().filter(|run| run.id == id))
}

impl Journal {
    pub fn new(store: Arc<dyn Store>, id: &str) -> Self {
        Journal {
            store,
            id: id.to_owned(),
            migrate: None,
            is_top_level: true,
            head: None,
            unsaved: Vec::new(),
            receipts: Vec::new(),
            is_awaited: false,
            checkpoint_bytes: 0,
            bytes_since_checkpoint: 0,
            has_uncovered_steps: false,
            has_rested: false,
        }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Resumes the stored run. If there is none it starts one at `fresh`, and gives `None`.
    pub async fn open<M: Definition>(
        &mut self,
        fresh: &Machine<M>,
        ledger: &Ledger,
    ) -> Result<Option<Position<M>>, Error> {
        loop {
            // An earlier try may have read the run and then failed to migrate it.
            self.head = None;
            match self.load().await {
                Err(Error::NotFound(_)) => {}
                loaded => return loaded.map(|(position, _)| Some(position)),
            }
            match self.write_base(fresh, ledger).await {
                Err(error) if error.is_conflict() => {}
                started => return started.map(|()| None),
            }
        }
    }

    /// Reads the run, and migrates it if need be. Also says whether the store holds anything that
    /// this journal did not know of, in which case the unsaved entries are given up.
    pub async fn load<M: Definition>(&mut self) -> Result<(Position<M>, bool), Error> {
        if self.is_top_level {
            check_id(&self.id)?;
        }
        loop {
            let mut stored = self.read::<M>(Part::Latest).await?;
            let version = M::chart().version;
            let mut position = self.resume(&stored);
            // A checkpoint is only a cache of the journal.
            let is_unfit = matches!(position, Err(Error::Value(_)));
            if is_unfit && stored.checkpoint.is_some() && stored.summary.version == version {
                stored = self.read::<M>(Part::Journal).await?;
                position = self.resume(&stored);
            }
            let mut position = position?;
            let run = &stored.summary;
            let has_moved = !self.is_at(run);
            if has_moved {
                (self.unsaved, self.receipts, self.is_awaited) = Default::default();
            }
            for text in &self.unsaved {
                (position.ledger).apply(Entry::parse(&self.id, run.length, text)?);
            }
            self.head = Some(Head::of(run));
            self.checkpoint_bytes = stored.checkpoint.as_ref().map_or(0, String::len);
            self.bytes_since_checkpoint = stored.entries.iter().map(String::len).sum();
            self.has_uncovered_steps = false;
            if run.version != version {
                match self.write_base(&position.machine, &position.ledger).await {
                    Err(error) if error.is_conflict() => continue,
                    migrated => migrated?,
                }
            }
            return Ok((position, has_moved));
        }
    }

    async fn read<M: Definition>(&self, part: Part) -> Result<Stored, Error> {
        let stored = self.store.read(&self.id, part).await?;
        let stored = stored.ok_or_else(|| Error::NotFound(self.id.clone()))?;
        replay::check_machine::<M>(&stored.summary)?;
        Ok(stored)
    }

    fn resume<M: Definition>(&self, stored: &Stored) -> Result<Position<M>, Error> {
        let (base, tail) = replay::latest(stored)?;
        if base.snapshot.version != M::chart().version {
            return migration::migrate(&self.id, self.migrate.as_ref(), base, tail);
        }
        Position::at(base)?.replay(&self.id, tail)
    }

    async fn write_base<M: Definition>(
        &mut self,
        machine: &Machine<M>,
        ledger: &Ledger,
    ) -> Result<(), Error> {
        let mut base = replay::base(machine, Cow::Owned(ledger.clone()))?;
        Machine::<M>::restore(base.snapshot.clone())?;
        base.arms = replay::arm_names(M::chart(), machine.opening());
        for each in machine.opening() {
            if let Move::Enter(state) = *each {
                base.entered.push(M::chart().states[state].name.clone());
            }
        }
        let entry = Entry::Base(Box::new(base)).to_text()?;
        let occasion = Occasion::Step(vec![entry]);
        (self.commit(machine, ledger, unknown_status(machine), occasion)).await
    }

    fn is_at(&self, run: &Summary) -> bool {
        let head = self.head.map(|head| (head.created, head.length));
        head == Some((run.created, run.length))
    }

    /// Whether `run`, which may have been listed a while ago, has anything that this has not read.
    pub fn is_behind(&self, run: &Summary) -> bool {
        (self.head).is_some_and(|head| (head.created, head.length) < (run.created, run.length))
    }

    /// What the keys of the run's work start with. The time tells them from those of a deleted run
    /// with the same id, which a payment service would take as repeats.
    pub fn key(&self) -> String {
        let created = self.head.map_or(0, |head| clock::nanos(head.created));
        format!("{}@{created:x}", self.id)
    }

    /// Fails if another writer has changed the run.
    pub async fn check_current(&self) -> Result<(), Error> {
        let stored = find(&*self.store, &self.id).await?;
        if !stored.is_some_and(|run| self.is_at(&run)) {
            let id = self.id.clone();
            return Err(StoreError::Conflict { id }.into());
        }
        Ok(())
    }

    /// Whether the run had work to do when this process last read or wrote it.
    pub fn is_running(&self) -> bool {
        self.head.is_some_and(|head| head.status == Status::Running)
    }

    /// Whether the last thing to happen in the store was an event or an answer from a host. If so,
    /// nothing shows that its writer is doing the run's work.
    pub async fn ends_with_host(&self) -> bool {
        let stored = self
            .store
            .read(&self.id, Part::Journal)
            .await
            .ok()
            .flatten();
        let entries = stored.iter().flat_map(|stored| stored.entries.iter().rev());
        let mut entries = entries.map_while(|text| serde_json::from_str(text).ok());
        let is_hosts = entries.find_map(|entry| match entry {
            Entry::Step(step) => Some(step.source == Source::Host),
            Entry::Answered { .. } => Some(true),
            Entry::Spent { .. } => None,
            _ => Some(false),
        });
        is_hosts == Some(true)
    }

    /// Keeps an entry for the next commit.
    pub fn add(&mut self, entry: String) {
        self.unsaved.push(entry);
    }

    /// Asks for a commit soon, and has `receipt` told when all that has been added is in one.
    pub fn acknowledge(&mut self, receipt: Option<oneshot::Sender<Result<(), String>>>) {
        self.is_awaited = true;
        self.receipts.extend(receipt);
    }

    /// Whether work is waiting for a commit, or so much is unsaved that one is due anyway.
    pub fn is_pressed(&self) -> bool {
        self.is_awaited || self.unsaved.len() >= 64
    }

    /// Whether the store has all that there is to say of a run with this status.
    pub fn is_saved(&self, status: Status) -> bool {
        self.unsaved.is_empty() && self.head.is_some_and(|head| head.status == status)
    }

    /// Whether to write a checkpoint before the run leaves memory. That is done once for each time
    /// that it is loaded, which has cost as much, and spares the next load a replay.
    pub fn wants_rest(&self) -> bool {
        self.has_uncovered_steps && !self.has_rested
    }

    pub async fn commit<M: Definition>(
        &mut self,
        machine: &Machine<M>,
        ledger: &Ledger,
        status: Status,
        occasion: Occasion,
    ) -> Result<(), Error> {
        let (is_step, is_rest) = match occasion {
            Occasion::Step(_) => (true, false),
            _ => (false, matches!(occasion, Occasion::Rest)),
        };
        let mut entries = self.unsaved.clone();
        match occasion {
            Occasion::Answer(entry) => entries.push(entry),
            Occasion::Step(step) => entries.extend(step),
            Occasion::Flush | Occasion::Rest => {}
        }
        self.has_rested |= is_rest;
        self.has_uncovered_steps |= is_step;
        self.bytes_since_checkpoint += entries.iter().map(String::len).sum::<usize>();
        let is_due = self.checkpoint_bytes <= SMALL_CHECKPOINT
            || self.checkpoint_bytes <= self.bytes_since_checkpoint * CHECKPOINT_RATIO;
        let wanted = self.is_top_level && (is_rest || is_step && is_due);
        let checkpoint = wanted.then(|| self.checkpoint(machine, ledger)).flatten();

        let mut summary = summary(&self.id, machine, status, ledger.now());
        summary.length = entries.len() as u64;
        if let Some(head) = self.head {
            summary.created = head.created;
            summary.length += head.length;
        }
        let head = Head::of(&summary);
        let commit = Commit {
            summary,
            entries,
            checkpoint,
        };
        self.store.commit(commit).await?;
        self.head = Some(head);
        (self.unsaved, self.is_awaited) = (Vec::new(), false);
        for receipt in self.receipts.drain(..) {
            let _ = receipt.send(Ok(()));
        }
        Ok(())
    }

    fn checkpoint<M: Definition>(
        &mut self,
        machine: &Machine<M>,
        ledger: &Ledger,
    ) -> Option<String> {
        let text = replay::checkpoint(machine, ledger);
        let bytes_since = std::mem::take(&mut self.bytes_since_checkpoint);
        match &text {
            Some(text) => (self.checkpoint_bytes, self.has_uncovered_steps) = (text.len(), false),
            // It may have grown by this much, and trying costs as much as succeeding.
            None => self.checkpoint_bytes += bytes_since,
        }
        text
    }
}

impl Head {
    fn of(run: &Summary) -> Self {
        Head {
            created: run.created,
            length: run.length,
            status: run.status,
        }
    }
}

/// Only a driver knows whether a decision is due. Until one says, the run counts as having work.
pub(super) fn unknown_status<M: Definition>(machine: &Machine<M>) -> Status {
    match machine.is_finished() {
        true => Status::Finished,
        false => Status::Running,
    }
}

/// The summary of a run that starts `now` and has no entries yet.
pub(super) fn summary<M: Definition>(
    id: &str,
    machine: &Machine<M>,
    status: Status,
    now: SystemTime,
) -> Summary {
    let chart = M::chart();
    let name = |state: usize| chart.states[state].name.clone();
    let stored = |time| clock::time(clock::nanos(time));
    Summary {
        id: id.to_owned(),
        machine: chart.name.clone(),
        version: chart.version,
        status,
        states: machine.active().into_iter().map(name).collect(),
        deadline: machine.next_timer().map(|(_, deadline)| stored(deadline)),
        created: now,
        updated: now,
        length: 0,
    }
}
