//! Keeping a run and its store in step.
//!
//! Memory is either the stored run plus entries that are about to be committed, or is not used.
//! After a commit that failed or was given up, the store is read to learn which it is.

use std::collections::VecDeque;
use std::mem;
use std::time::SystemTime;

use serde_json::Value;

use super::protocol::{Action, Envelope, Signal};
use super::{Engine, IsModelsTurn, RETRY, Setback};
use crate::conversation::Logs;
use crate::machine::{Definition, Machine, SnapshotError};
use crate::run::clock;
use crate::run::error::{Error, check_id};
use crate::run::journal::{
    Change, Entry, Head, Hook, Ledger, Origin, Position, Reader, Source, Writer,
};
use crate::run::store::{Part, StoreError, Stored, Summary};

/// Entries that nothing waits for are committed once there are this many.
const MOST_UNSAVED: usize = 64;

/// Where a run's journal is kept.
#[derive(Clone, Debug)]
pub enum Home {
    /// In a store under this id, where other processes can write to it too.
    Store(String),
    /// Inside something that has this key and no other writer: a parent run, or a Temporal
    /// workflow. It needs no checkpoints, and its machine may be at most this many bytes of JSON.
    Inside(String, usize),
}

pub(super) struct Storage {
    home: Home,
    hook: Option<Hook>,
    phase: Phase,
    writer: Writer,
    /// Not after a read has failed, until the run is tried again.
    pub may_read: bool,
    /// Whether something waits for the unsaved entries.
    is_urgent: bool,
    /// Whether a refusal waits to learn if the store has moved on.
    is_doubted: bool,
    /// Whether the unsaved entries are a base alone, which anyone may write first.
    is_opening: bool,
    /// The signals that the unsaved entries came from.
    pub uncommitted: Vec<(Envelope, Signal<Value>)>,
    /// Signals that wait for the run to be whole again, oldest first.
    pub untaken: VecDeque<(Envelope, Signal<Value>)>,
}

enum Phase {
    /// This much must be read before memory can be used.
    Stale(Part),
    Current,
    /// The unsaved entries may or may not be in the store, which would then have this head.
    Unsure(Head, Option<StoreError>),
}

impl Storage {
    pub fn is_current(&self) -> bool {
        matches!(self.phase, Phase::Current) && !self.is_opening
    }

    pub fn add(&mut self, entry: &Entry) -> Result<(), SnapshotError> {
        self.writer.add(entry)?;
        self.is_urgent |= !matches!(entry, Entry::Progress(_) | Entry::Suspended { .. });
        Ok(())
    }

    pub fn patch<M: Definition>(&mut self, of: &Machine<M>) -> Result<Change, SnapshotError> {
        self.writer.patch(of, self.max_bytes())
    }

    pub fn undo<M: Definition>(&mut self) -> Option<Machine<M>> {
        self.writer.undo()
    }

    pub fn doubt(&mut self) {
        self.is_doubted = matches!(self.home, Home::Store(_));
    }

    fn id(&self) -> &str {
        let (Home::Store(id) | Home::Inside(id, _)) = &self.home;
        id
    }

    fn max_bytes(&self) -> usize {
        match self.home {
            Home::Store(_) => usize::MAX,
            Home::Inside(_, max_bytes) => max_bytes,
        }
    }

    fn conflict(&self) -> StoreError {
        let id = self.id().to_owned();
        StoreError::Conflict { id }
    }
}

impl<M: Definition> Engine<M> {
    /// Makes the run durable, or with `None` keeps it only in memory. If `home` already has a run,
    /// that takes the place of this one.
    pub(in crate::run) fn keep_in(&mut self, home: Option<Home>) {
        // Work that is under way has the keys of the run as it was.
        self.cancel_all();
        self.ledger.work.clear();
        (self.has_begun, self.has_new_requests) = (false, true);
        self.storage = home.map(|home| {
            Box::new(Storage {
                home,
                hook: None,
                phase: Phase::Stale(Part::Latest),
                writer: Writer::default(),
                may_read: true,
                is_urgent: false,
                is_doubted: false,
                is_opening: false,
                uncommitted: Vec::new(),
                untaken: VecDeque::new(),
            })
        });
    }

    /// A durable run that has already done what `ledger` says. If `home` has a run, that takes its
    /// place.
    pub fn durable(machine: Machine<M>, ledger: Ledger, home: Home) -> Self {
        let mut engine = Engine::new(machine);
        engine.keep_in(Some(home));
        engine.ledger = ledger;
        engine
    }

    /// The run that `stored` holds. `lend` is handed its machine, and hands it back with a `T`.
    pub(in crate::run) fn open<T>(
        stored: &Stored,
        hook: Option<Hook>,
        now: SystemTime,
        lend: impl FnOnce(Machine<M>) -> Result<(Machine<M>, T), Error>,
    ) -> Result<(Self, T), Error> {
        let run = position::<M>(stored, hook.as_ref())?;
        let home = Home::Store(stored.summary.id.clone());
        let (machine, made) = lend(run.machine)?;
        let mut engine = Engine::durable(machine, run.ledger, home);
        engine.set_migration(hook);
        engine.adopt(stored, (run.origin, run.logs), now)?;
        Ok((engine, made))
    }

    /// Gives the hook that brings a stored run up from an older version of its machine.
    pub fn set_migration(&mut self, hook: Option<Hook>) {
        if let Some(storage) = &mut self.storage {
            storage.hook = hook;
        }
    }

    /// Whether sub-steps are kept.
    pub fn is_durable(&self) -> bool {
        self.storage.is_some()
    }

    /// What the keys of a stored run's work start with. The time tells them from those of a deleted
    /// run with the same id, which a payment service would take as repeats.
    pub(in crate::run) fn stored_key(&self) -> Option<String> {
        let storage = self.storage.as_ref()?;
        let created = clock::nanos(storage.writer.head?.created);
        Some(format!("{}@{created:x}", storage.id()))
    }

    /// Has the run read again if `stored`, which may have been listed a while ago, is ahead of it.
    pub fn refresh(&mut self, stored: &Summary) {
        let Some(storage) = self.storage.as_mut().filter(|it| it.is_current()) else {
            return;
        };
        if (storage.writer.head).is_some_and(|head| head.place() < Head::of(stored).place()) {
            self.setback = None;
            self.roll_back(None);
        }
    }

    /// Lifts a setback, and takes the signals that waited for that.
    pub fn retry(&mut self, now: SystemTime) {
        if self.machine.is_poisoned() && self.storage.is_none() {
            if self.has_begun {
                self.fail(self.machine.poisoned().into(), None);
            }
            return;
        }
        self.setback = None;
        if let Some(storage) = &mut self.storage {
            storage.may_read = true;
        }
        self.take_untaken(now);
    }

    pub(super) fn take_untaken(&mut self, now: SystemTime) {
        let can_take = self.is_ready() && self.retry_at().is_none();
        let Some(storage) = self.storage.as_mut().filter(|_| can_take) else {
            return;
        };
        for (from, signal) in mem::take(&mut storage.untaken) {
            self.advance(from.at, now);
            self.keep_and_take(from, signal, now);
        }
    }

    pub(super) fn next_io(
        &mut self,
        now: SystemTime,
        ask: IsModelsTurn<'_, M>,
    ) -> Option<Action<M>> {
        let storage = self.storage.as_ref()?;
        let length = storage.writer.head.map_or(0, |head| head.length);
        match storage.phase {
            Phase::Stale(part) => return storage.may_read.then_some(Action::Read(part)),
            Phase::Unsure(..) => {
                return storage.may_read.then_some(Action::Read(Part::From(length)));
            }
            Phase::Current => {}
        }
        let status = self.status(ask);
        let is_quiet = self.setback.is_none() && self.is_idle() && self.unstarted(ask).is_none();
        let storage = self.storage.as_mut()?;
        let (writer, is_shared) = (&mut storage.writer, matches!(storage.home, Home::Store(_)));
        let is_behind = !writer.unsaved.is_empty() || !writer.has_account(&self.ledger);
        let is_mislisted = is_shared && writer.head.is_some_and(|head| head.status != status);
        let backlog = writer.unsaved.len().max(storage.uncommitted.len());
        let is_due = is_quiet && (is_behind || is_mislisted) || backlog >= MOST_UNSAVED;
        if !(storage.is_urgent || is_due || storage.is_doubted && is_behind) {
            let head = writer.head.filter(|_| mem::take(&mut storage.is_doubted))?;
            storage.phase = Phase::Unsure(head, None);
            return Some(Action::Read(Part::From(head.length)));
        }
        writer.add_account(&self.ledger);
        let (Home::Store(id) | Home::Inside(id, _)) = &storage.home;
        let mut commit = writer.commit(id, &self.machine, status, now);
        if is_shared {
            writer.add_checkpoint(&self.ledger, &mut commit);
        }
        storage.phase = Phase::Unsure(Head::of(&commit.summary), None);
        Some(Action::Commit(Box::new(commit)))
    }

    /// Says how an [`Action::Commit`] ended.
    pub fn committed(&mut self, result: Result<(), StoreError>) {
        let Some(Phase::Unsure(head, error)) = self.storage.as_mut().map(|it| &mut it.phase) else {
            return;
        };
        match (*head, result) {
            (head, Ok(())) => self.landed(head),
            (_, Err(failed)) => *error = Some(failed),
        }
    }

    fn landed(&mut self, head: Head) {
        let Some(storage) = &mut self.storage else {
            return;
        };
        storage.writer.saved(head);
        (storage.phase, storage.uncommitted) = (Phase::Current, Vec::new());
        (storage.is_urgent, storage.is_doubted, storage.is_opening) = Default::default();
    }

    /// Gives what an [`Action::Read`] found.
    pub fn read(&mut self, result: Result<Option<Stored>, StoreError>, now: SystemTime) {
        let Some(storage) = &mut self.storage else {
            return;
        };
        let read = match (&mut storage.phase, result) {
            (Phase::Current, _) => Ok(()),
            // What made a commit fail says more than that the store cannot be read either.
            (Phase::Unsure(_, failed), Err(error)) => Err(failed.take().unwrap_or(error).into()),
            (_, Err(error)) => Err(error.into()),
            (Phase::Unsure(head, error), Ok(stored)) => {
                let (head, error) = (*head, error.clone());
                return self.resolve(head, error, stored, now);
            }
            (Phase::Stale(_), Ok(None)) => self.create(now),
            (Phase::Stale(_), Ok(Some(stored))) => match self.load(&stored, now) {
                // In format 1 a checkpoint can be unreadable where the journal is not.
                Err(Error::Value(_)) if stored.checkpoint.is_some() => {
                    return self.set_phase(Phase::Stale(Part::Journal));
                }
                loaded => loaded,
            },
        };
        if let Err(error) = read {
            let retry_at = error.is_store_outage().then(|| now + RETRY);
            self.give_up(error, retry_at);
            self.storage.iter_mut().for_each(|it| it.may_read = false);
        }
    }

    /// Learns from the end of the journal whether the unsaved entries are in it.
    fn resolve(
        &mut self,
        hoped: Head,
        error: Option<StoreError>,
        stored: Option<Stored>,
        now: SystemTime,
    ) {
        let Some(storage) = &self.storage else {
            return;
        };
        let (before, unsaved) = (storage.writer.head, &storage.writer.unsaved);
        let found = stored.as_ref().map(|stored| Head::of(&stored.summary));
        let is_unmoved = found.map(Head::place) == before.map(Head::place);
        let added = stored.as_ref().map_or(&[][..], |stored| {
            let count = (stored.summary.length).saturating_sub(before.map_or(0, |it| it.length));
            &stored.entries[stored.entries.len().saturating_sub(count as usize)..]
        });
        let has_landed = match &error {
            None if unsaved.is_empty() => is_unmoved,
            None | Some(StoreError::Backend(_)) => {
                let is_same_run = found.is_some_and(|found| found.created == hoped.created);
                is_same_run && !unsaved.is_empty() && added.starts_with(unsaved)
            }
            Some(_) => false,
        };
        if has_landed && let Some(found) = found {
            if found.length == hoped.length {
                return self.landed(found);
            }
            // Another process has gone on from there, so only the verdicts still hold.
            self.landed(hoped);
            self.released = self.actions.len() as u32;
            return self.roll_back(None);
        }
        let setback = match error {
            _ if !is_unmoved && storage.is_opening => None,
            // Unless the other process only sent an input, it is doing the work.
            _ if !is_unmoved => {
                let retry_at = ends_with_the_host(added).then_some(now);
                Some((storage.conflict().into(), retry_at))
            }
            error => error.map(|error| (error.into(), Some(now + RETRY))),
        };
        self.roll_back(setback);
    }

    /// Gives up all that is not committed, and has the run read again.
    pub(super) fn roll_back(&mut self, setback: Option<(Error, Option<SystemTime>)>) {
        let Some(storage) = &mut self.storage else {
            return;
        };
        storage.phase = Phase::Stale(Part::Latest);
        let mut signals = VecDeque::from(mem::take(&mut storage.uncommitted));
        for (from, _) in &signals {
            let senders = self.tasks.iter_mut().filter(|task| task.id == from.task);
            senders.for_each(|task| task.has_ended = false);
        }
        self.tasks.iter_mut().for_each(|task| task.is_kept = false);
        signals.append(&mut storage.untaken);
        storage.untaken = signals;
        let (was_opening, conflict) = (mem::take(&mut storage.is_opening), storage.conflict());
        self.has_begun &= !was_opening;
        // Reading would only lead to the same base again.
        storage.may_read = !was_opening || setback.is_none();
        match setback {
            Some((error, retry_at)) => self.give_up(error, retry_at),
            None => self.refuse_held(&conflict.into()),
        }
        self.actions.truncate(self.released as usize);
    }

    /// Tells the shell, and each sender that waits, that the run has failed with `error`.
    fn give_up(&mut self, error: Error, retry_at: Option<SystemTime>) {
        self.refuse_held(&error);
        self.release_now(Action::Failed(error.clone()));
        self.setback = Some(Box::new(Setback { error, retry_at }));
    }

    fn refuse_held(&mut self, error: &Error) {
        let mut rest = Vec::new();
        for action in self.actions.split_off(self.released as usize) {
            match action {
                Action::Reply(ticket, _) => {
                    let reply = Action::Reply(ticket, Err(error.clone().into()));
                    self.actions.push_back(reply);
                }
                other => rest.push(other),
            }
        }
        self.released = self.actions.len() as u32;
        self.actions.extend(rest);
    }

    /// Stores the machine that was given, since there is no run yet.
    fn create(&mut self, now: SystemTime) -> Result<(), Error> {
        let Some(storage) = &self.storage else {
            return Ok(());
        };
        if storage.writer.head.is_some() {
            return Err(Error::NotFound(storage.id().to_owned()));
        }
        if let Home::Store(id) = &storage.home {
            check_id(id)?;
        }
        self.machine.begin_run(false);
        self.machine.start_timers(now);
        self.ledger.at = clock::nanos(now);
        self.open_with(Writer::default(), true)?;
        self.begin(now);
        Ok(())
    }

    fn load(&mut self, stored: &Stored, now: SystemTime) -> Result<(), Error> {
        let hook = self.storage.as_ref().and_then(|it| it.hook.as_ref());
        let run = position::<M>(stored, hook)?;
        (self.machine, self.ledger) = (run.machine, run.ledger);
        // If this fails the run stays stale, so that nothing builds on what was just put in place.
        self.adopt(stored, (run.origin, run.logs), now)
    }

    /// Goes on from the machine and the ledger in memory, which were read from `stored`.
    fn adopt(
        &mut self,
        stored: &Stored,
        (origin, logs): (Origin, Logs),
        now: SystemTime,
    ) -> Result<(), Error> {
        let head = Head::of(&stored.summary);
        let known = self.storage.as_ref().and_then(|it| it.writer.head);
        if known.map(Head::place) != Some(head.place()) {
            self.cancel_all();
        }
        let is_migrated = matches!(origin, Origin::Migration);
        // A migration may have added a timer.
        self.machine.start_timers(now);
        let sizes = (
            stored.checkpoint.as_ref().map_or(0, String::len),
            stored.entries.iter().map(String::len).sum(),
        );
        let writer = Writer::resume(
            Some(head),
            (&self.machine, &self.ledger, origin, logs),
            sizes,
        );
        self.cleared.clear();
        self.open_with(writer, is_migrated)?;
        (self.has_begun, self.has_new_requests, self.is_models_turn) = (true, true, None);
        Ok(())
    }

    fn open_with(&mut self, mut writer: Writer, needs_base: bool) -> Result<(), Error> {
        let Some(storage) = &mut self.storage else {
            return Ok(());
        };
        if needs_base {
            writer.add_base(&self.machine, &self.ledger, storage.max_bytes())?;
        }
        (storage.writer, storage.phase) = (writer, Phase::Current);
        (storage.is_urgent, storage.is_opening, storage.is_doubted) =
            (needs_base, needs_base, false);
        Ok(())
    }

    fn set_phase(&mut self, phase: Phase) {
        if let Some(storage) = &mut self.storage {
            storage.phase = phase;
        }
    }

    fn cancel_all(&mut self) {
        for task in mem::take(&mut self.tasks) {
            Self::ending(&task)
                .rev()
                .for_each(|action| self.release_now(action));
        }
    }
}

fn position<M: Definition>(stored: &Stored, hook: Option<&Hook>) -> Result<Position<M>, Error> {
    Reader::of(stored)?.finish(&stored.summary.id, hook)
}

/// Whether the last thing that `entries` say is an event or an answer from a host.
fn ends_with_the_host(entries: &[String]) -> bool {
    let mut entries = (entries.iter().rev()).map_while(|text| serde_json::from_str(text).ok());
    let is_hosts = entries.find_map(|entry| match entry {
        Entry::Step(step) => Some(step.source == Source::Host),
        Entry::Answered { .. } => Some(true),
        Entry::Spent { .. } | Entry::Resumed { .. } => None,
        _ => Some(false),
    });
    is_hosts == Some(true)
}
