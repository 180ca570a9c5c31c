//! Where a durable run is kept, and what to write there next.
//!
//! Memory is either the stored run plus entries that are about to be committed, or is not used.
//! After a commit that failed or was given up, the store is read to learn which it is.

use std::mem;
use std::time::SystemTime;

use super::backlog::Backlog;
use super::inbox::Inbox;
use super::lease::{LeaseState, Owner};
use super::protocol::Action;
use super::{Engine, IsModelsTurn};
use crate::machine::{Definition, Machine, Move, SnapshotError};
use crate::run::clock;
use crate::run::error::Error;
use crate::run::journal::{Change, Entry, Head, Hook, Ledger, Writer};
use crate::run::store::{Mark, Part, Status, StoreError, Summary};

/// Entries that nothing waits for are committed once there are this many.
const MOST_UNSAVED: usize = 64;

/// Where a run's journal is kept.
#[derive(Clone, Debug)]
pub enum Home {
    /// In a store under this id, where other processes can write to it too.
    Store(String, Owner),
    /// Inside something that has this key and no other writer: a parent run, or a Temporal
    /// workflow. It needs no checkpoints, and its machine may be at most this many bytes of JSON.
    Inside(String, usize),
}

pub(super) struct Storage {
    pub id: String,
    pub max_bytes: usize,
    pub hook: Option<Hook>,
    pub phase: Phase,
    pub writer: Writer,
    pub backlog: Backlog,
    /// `None` if there is no other writer.
    pub lease_state: Option<LeaseState>,
    pub inbox: Inbox,
    /// Where the stored run was last seen to stand, even if it could not be loaded.
    pub mark: Option<Mark>,
    /// How much of the journal has been shown, and searched for verdicts.
    pub heard: u64,
    /// The deadline of the last timer among the unsaved entries.
    pub timer: Option<SystemTime>,
    /// Since when the store has failed every call.
    pub failing_since: Option<SystemTime>,
    /// The races for the run that this driver has lost in a row.
    pub conflicts: u8,
    /// Not after a read has failed, until the run is tried again.
    pub may_read: bool,
    /// Whether something waits for the unsaved entries.
    pub is_urgent: bool,
    /// Whether a reader or a refusal waits to learn if the store has moved on.
    pub is_doubted: bool,
    /// Whether the store must be read, since it may have moved on or have letters.
    pub has_news: bool,
    /// Whether the last call of the store was one that no step waited for.
    pub is_routine: bool,
    /// Whether the stored summary has yet to be checked against the run.
    pub may_relist: bool,
    /// Whether the run was migrated in memory, and the journal has yet to say so.
    pub needs_base: bool,
    /// Whether the unsaved entries are a base alone, which anyone may write first.
    pub is_opening: bool,
}

pub(super) enum Phase {
    /// This much must be read before memory can be used.
    Stale(Part),
    Current,
    /// The unsaved entries may or may not be in the store, which would then have this head.
    Unsure(Head, Option<StoreError>),
}

pub(super) fn given_up() -> StoreError {
    StoreError::backend(
        "the call was cancelled during a commit, and its input may have been stored",
    )
}

impl Storage {
    fn new(home: Home) -> Self {
        let (id, max_bytes, lease_state) = match home {
            Home::Store(id, owner) => (id, usize::MAX, Some(LeaseState::new(owner))),
            Home::Inside(key, max_bytes) => (key, max_bytes, None),
        };
        Storage {
            id,
            max_bytes,
            hook: None,
            phase: Phase::Stale(Part::Latest),
            writer: Writer::default(),
            backlog: Backlog::default(),
            lease_state,
            inbox: Inbox::default(),
            mark: None,
            heard: 0,
            timer: None,
            failing_since: None,
            conflicts: 0,
            may_read: true,
            is_urgent: false,
            is_doubted: false,
            has_news: false,
            is_routine: false,
            may_relist: true,
            needs_base: false,
            is_opening: false,
        }
    }

    pub fn is_current(&self) -> bool {
        matches!(self.phase, Phase::Current) && !self.is_opening
    }

    /// Whether memory holds more than the store.
    pub fn is_ahead(&self, ledger: &Ledger) -> bool {
        !self.writer.unsaved.is_empty() || !self.writer.has_account(ledger)
    }

    /// A run with a letter that needs a newer version is left to that, but for giving up its lease.
    pub fn may_write(&self) -> bool {
        self.lease_state.as_ref().is_none_or(|lease_state| {
            let has_begun =
                lease_state.is_mine(self.writer.head) || !self.writer.unsaved.is_empty();
            let is_open = self.inbox.newer.is_none() || has_begun;
            is_open && !lease_state.is_passive && !lease_state.is_anothers(self.writer.head)
        })
    }

    pub fn add(&mut self, entry: &Entry) -> Result<(), SnapshotError> {
        self.writer.add(entry)?;
        self.is_urgent |= !matches!(
            entry,
            Entry::Progress(_) | Entry::Exchange(_) | Entry::Suspended { .. }
        );
        Ok(())
    }

    pub fn patch<M: Definition>(
        &mut self,
        of: &Machine<M>,
        moves: Option<&[Move]>,
    ) -> Result<Change, SnapshotError> {
        self.writer.patch(of, moves, self.max_bytes)
    }

    pub fn undo<M: Definition>(&mut self) -> Option<Machine<M>> {
        self.writer.undo()
    }

    /// The read that learns what has become of the run since it was last heard of.
    fn look<M: Definition>(&mut self) -> Action<M> {
        let length = self.writer.head.map_or(0, |head| head.length);
        Action::Read(Part::From(length.min(self.heard)))
    }
}

impl<M: Definition> Engine<M> {
    /// Makes the run durable, or with `None` keeps it only in memory. If `home` already has a run,
    /// that takes the place of this one.
    pub(in crate::run) fn keep_in(&mut self, home: Option<Home>) {
        // Work that is under way has the keys of the run as it was.
        self.cancel_all();
        self.ledger.work.clear();
        self.ledger.prompts = None;
        (self.has_begun, self.has_new_requests) = (false, true);
        self.storage = home.map(|home| Box::new(Storage::new(home)));
    }

    /// A durable run that has already done what `ledger` says. If `home` has a run, that takes its
    /// place.
    pub fn durable(machine: Machine<M>, ledger: Ledger, home: Home) -> Self {
        let mut engine = Engine::new(machine);
        engine.keep_in(Some(home));
        engine.ledger = ledger;
        engine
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
        Some(format!("{}@{created:x}", storage.id))
    }

    /// Where the stored run was last seen to stand. Once it moves from there, call [`look`](Self::look).
    pub fn mark(&self) -> Option<&Mark> {
        let storage = self
            .storage
            .as_ref()
            .filter(|it| it.lease_state.is_some())?;
        let is_listening =
            self.is_ready() || storage.inbox.awaits_verdicts() && self.retry_at().is_none();
        storage.mark.as_ref().filter(|_| is_listening)
    }

    /// Has the store read for what other processes have written or posted.
    pub fn look(&mut self) {
        if let Some(storage) = self.storage.as_mut().filter(|it| it.lease_state.is_some()) {
            storage.has_news = true;
        }
    }

    /// Has it made sure that memory holds all that any process has acknowledged.
    pub fn doubt(&mut self, now: SystemTime) {
        if let Some(storage) = &mut self.storage {
            storage.is_doubted |= storage
                .lease_state
                .as_ref()
                .is_some_and(|it| !it.holds(now));
        }
    }

    /// Lifts a setback, and takes the inputs that waited for that.
    pub fn retry(&mut self, now: SystemTime) {
        if self.machine.is_poisoned() && self.storage.is_none() {
            if self.has_begun {
                self.fail(self.machine.poisoned().into(), None);
            }
            return;
        }
        self.run_failure = None;
        if let Some(storage) = &mut self.storage {
            storage.may_read = true;
        }
        self.handle_deferred(now);
    }

    pub(super) fn next_io(
        &mut self,
        now: SystemTime,
        ask: IsModelsTurn<'_, M>,
    ) -> Option<Action<M>> {
        if let Some(post) = self.next_post() {
            return Some(post);
        }
        let storage = self.storage.as_mut()?;
        match storage.phase {
            Phase::Stale(part) if storage.may_read => return Some(Action::Read(part)),
            Phase::Unsure(..) if storage.may_read => return Some(storage.look()),
            // A run that cannot be loaded here can still have the verdict on a letter from here.
            Phase::Stale(_)
                if storage.inbox.awaits_verdicts() && mem::take(&mut storage.has_news) =>
            {
                return Some(Action::Read(Part::From(storage.heard)));
            }
            Phase::Stale(_) | Phase::Unsure(..) => return None,
            Phase::Current => {}
        }
        if let Some(commit) = self.next_commit(now, ask) {
            return Some(commit);
        }
        let storage = self
            .storage
            .as_mut()
            .filter(|it| it.is_doubted || it.has_news)?;
        (storage.phase, storage.is_routine) = (Phase::Unsure(storage.writer.head?, None), true);
        Some(storage.look())
    }

    fn next_commit(&mut self, now: SystemTime, ask: IsModelsTurn<'_, M>) -> Option<Action<M>> {
        if !self.may_write() {
            return None;
        }
        let (status, holds) = (self.status(ask), self.wants_lease(ask));
        let is_quiet = self.run_failure.is_none()
            && self.tasks.iter().all(|it| self.waits(it))
            && self.unstarted(ask).is_none();
        let is_paused = matches!(self.failure(), Some(Error::Store(_)));
        // Whichever process starts that work will not know what led to it.
        if self.begins_a_period
            && !holds
            && self.lease_state().is_some()
            && self.unstarted(ask).is_some()
        {
            self.ledger.streak = 0;
        }
        let due = self.due(status, holds, now);
        // The timer's commit will do as well.
        let is_about_to_step = self.is_driven && self.timer_due().is_some_and(|at| at <= now);
        let storage = self.storage.as_mut()?;
        let (head, is_ahead) = (storage.writer.head, storage.is_ahead(&self.ledger));
        let backlog = (storage.writer.unsaved.len()).max(storage.backlog.uncommitted.len());
        let is_awaited = storage.is_urgent || is_quiet && is_ahead || backlog >= MOST_UNSAVED;
        let is_routine = (storage.lease_state.as_ref()).is_some_and(|lease_state| {
            let listing = (status, self.ledger.requests().count(), due.is_some());
            let is_mislisted =
                head.is_some_and(|it| (it.status, it.requests, it.due.is_some()) != listing);
            let is_lease_due = match holds {
                true => lease_state.needs_renewal(now),
                false => lease_state.is_mine(head) && !is_about_to_step,
            };
            !is_paused && (is_lease_due || is_mislisted && storage.may_relist)
                || is_ahead && (storage.is_doubted || storage.has_news)
        });
        storage.may_relist &= is_paused || !self.is_driven;
        if !is_awaited && !is_routine {
            return None;
        }
        storage.writer.add_account(&self.ledger);
        let mut commit = storage
            .writer
            .commit(&storage.id, &self.machine, status, now);
        if let Some(lease_state) = &mut storage.lease_state {
            lease_state.set_lease_terms(&mut commit, head, holds, now);
            (commit.handled, commit.timer) = (storage.inbox.handled, storage.timer);
            storage.writer.add_checkpoint(&self.ledger, &mut commit);
            storage.is_routine = !is_awaited && lease_state.holds(now);
            self.list(&mut commit.summary, due);
        }
        self.storage.as_mut()?.phase = Phase::Unsure(Head::of(&commit.summary), None);
        Some(Action::Commit(Box::new(commit)))
    }

    fn status(&mut self, ask: IsModelsTurn<'_, M>) -> Status {
        match () {
            () if self.ledger.cancelled => Status::Cancelled,
            () if self.machine.is_finished() => Status::Finished,
            () if self.failed_step().is_some() => Status::Stopped,
            () if self.has_runnable_work(ask) => Status::Running,
            () if self.ledger.stopped().is_some() => Status::Stopped,
            () => Status::Waiting,
        }
    }

    fn failed_step(&self) -> Option<&Error> {
        self.failure()
            .filter(|error| !matches!(error, Error::Store(_)))
    }

    /// From when the run needs a process. It keeps its place in the queue until it is released after a turn.
    fn due(&self, status: Status, holds: bool, now: SystemTime) -> Option<SystemTime> {
        let head = self.storage.as_ref().and_then(|it| it.writer.head);
        let has_had_a_turn = !holds && self.lease_state().is_some_and(|it| it.has_worked);
        let queued_since = head.filter(|it| it.status == Status::Running && !has_had_a_turn);
        let due = match status {
            Status::Running => Some(
                queued_since
                    .and_then(|it| it.due)
                    .map_or(now, |due| due.min(now)),
            ),
            _ if self.failed_step().is_some() => self.retry_at(),
            _ => self.next_deadline(),
        };
        due.map(|due| clock::time(clock::nanos(due)))
    }

    /// Adds what operators and other processes find the run by.
    fn list(&self, summary: &mut Summary, due: Option<SystemTime>) {
        let stop = self.ledger.stopped().map(ToString::to_string);
        summary.stop = self.failed_step().map(ToString::to_string).or(stop);
        summary.requests = self.ledger.requests().map(|(_, it)| it.clone()).collect();
        summary.due = due;
        summary.deadline.take_if(|_| self.ledger.cancelled);
        // Then no process of this version claims it again.
        let newer = self.storage.as_ref().and_then(|it| it.inbox.newer);
        summary.version = newer.unwrap_or(summary.version);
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

    /// Notes that all that was unsaved is in the store, which then had this head.
    pub(super) fn landed(&mut self, head: Head) {
        let Some(storage) = &mut self.storage else {
            return;
        };
        let entries = storage.writer.saved(head);
        (storage.phase, storage.backlog.uncommitted) = (Phase::Current, Vec::new());
        (storage.is_urgent, storage.is_doubted, storage.is_opening) = Default::default();
        (
            storage.timer,
            storage.failing_since,
            storage.conflicts,
            storage.inbox.handled,
        ) = Default::default();
        storage.heard = head.length;
        if let Some(lease_state) = &mut storage.lease_state {
            lease_state.since = lease_state
                .is_mine(Some(head))
                .then_some(lease_state.sent_at);
            lease_state.has_worked &= lease_state.since.is_some();
            let letters = storage.mark.take().map_or(0, |mark| mark.letters);
            storage.mark = Some(head.mark(&storage.id, letters));
            self.publish(entries, true);
        }
        self.release_held();
    }
}
