//! What follows from reading a durable run: loading it, learning whether a commit was written, and
//! following what other processes have done.

use std::mem;
use std::time::SystemTime;

use super::lease::Owner;
use super::protocol::{Action, Appended};
use super::storage::{Home, Phase, given_up};
use super::{Engine, RETRY, RunFailure};
use crate::conversation::Logs;
use crate::machine::{Definition, Machine};
use crate::run::clock;
use crate::run::error::{Error, check_id};
use crate::run::journal::{Bookmark, Cursor, Extent, Head, Hook, Origin, Position, Reader, Writer};
use crate::run::store::{Part, StoreError, Stored};

impl<M: Definition> Engine<M> {
    /// The run that `stored` holds, to be only read until it is [activated](Self::activate).
    /// `lend` is handed its machine, and hands it back with a `T`.
    pub fn open<T>(
        stored: Stored,
        driver: (Owner, Option<Hook>),
        now: SystemTime,
        lend: impl FnOnce(Machine<M>) -> Result<(Machine<M>, T), Error>,
    ) -> Result<(Self, T), Error> {
        Self::open_from(None, stored, driver, now, lend)
    }

    /// As [`open`](Self::open). With a `bookmark`, `stored` holds only the entries after that.
    pub(in crate::run) fn open_from<T>(
        bookmark: Option<Box<Bookmark>>,
        stored: Stored,
        (owner, hook): (Owner, Option<Hook>),
        now: SystemTime,
        lend: impl FnOnce(Machine<M>) -> Result<(Machine<M>, T), Error>,
    ) -> Result<(Self, T), Error> {
        let id = &stored.summary.id;
        let (reader, extent) = match bookmark {
            Some(bookmark) => (bookmark.reader.followed_by(&stored)?, bookmark.extent),
            None => (Reader::of(&stored)?, Extent::of_checkpoint(&stored)),
        };
        let run = reader.finish::<M>(id, hook.as_ref())?;
        let (machine, made) = lend(run.machine)?;
        let mut engine = Engine::durable(machine, run.ledger, Home::Store(id.clone(), owner));
        engine.set_migration(hook);
        engine
            .lease_state_mut()
            .into_iter()
            .for_each(|it| it.is_passive = true);
        engine.collect_verdicts(&stored);
        engine.adopt(stored, (run.origin, run.logs, extent), now);
        Ok((engine, made))
    }

    /// What is known of the journal, if memory holds no more and no less than that.
    pub(in crate::run) fn into_bookmark(self) -> Option<Bookmark> {
        let is_sound = self.is_ready() && self.failure().is_none();
        let mut storage = (self.storage).filter(|it| is_sound && !it.is_ahead(&self.ledger))?;
        let (reader, extent) = storage.writer.hand_over(self.ledger)?;
        Bookmark::new(reader, extent, storage.writer.head?)
    }

    /// Gives what an [`Action::Read`] found.
    pub fn read(&mut self, result: Result<Option<Stored>, StoreError>, now: SystemTime) {
        let Some(storage) = &mut self.storage else {
            return;
        };
        let stored = match (result, &mut storage.phase) {
            (Ok(stored), _) => stored,
            // What made a commit fail says more than that the store cannot be read either.
            (Err(error), Phase::Unsure(_, failed)) => {
                let failed = failed
                    .take()
                    .filter(|it| !matches!(it, StoreError::Conflict { .. }));
                return self.cannot_read(failed.unwrap_or(error).into(), now);
            }
            (Err(error), _) => return self.cannot_read(error.into(), now),
        };
        let created = stored.as_ref().map(|it| it.summary.created);
        if storage
            .mark
            .take_if(|mark| Some(mark.created) != created)
            .is_some()
        {
            let deleted = Error::NotFound(storage.id.clone());
            storage
                .lease_state
                .iter_mut()
                .for_each(|it| it.since = None);
            self.roll_back();
            self.cancel_all();
            return self.cannot_read(deleted, now);
        }
        let read = match (&mut storage.phase, stored) {
            (Phase::Current, _) => Ok(()),
            (Phase::Unsure(head, error), stored) => {
                let (head, error) = (*head, error.take());
                self.resolve(head, error, stored, now)
            }
            (Phase::Stale(_), Some(stored)) if !storage.may_read => {
                self.collect_verdicts(&stored);
                let replies = self.answer_senders(None);
                return replies.into_iter().for_each(|it| self.release_now(it));
            }
            (Phase::Stale(_), None) => self.create(now),
            (Phase::Stale(_), Some(stored)) => {
                let has_checkpoint = stored.checkpoint.is_some();
                self.collect_verdicts(&stored);
                let (reader, extent) = (Reader::of(&stored), Extent::of_checkpoint(&stored));
                match reader.and_then(|reader| self.load(reader, extent, stored, now)) {
                    // In format 1 a checkpoint can be unreadable where the journal is not.
                    Err(Error::Value(_)) if has_checkpoint => {
                        return self.set_phase(Phase::Stale(Part::Journal));
                    }
                    loaded => loaded,
                }
            }
        };
        if let Err(error) = read {
            self.cannot_read(error, now);
        }
    }

    /// Learns from the end of the journal whether the unsaved entries are in it, and what else is.
    fn resolve(
        &mut self,
        hoped: Head,
        error: Option<StoreError>,
        stored: Option<Stored>,
        now: SystemTime,
    ) -> Result<(), Error> {
        let Some(storage) = &mut self.storage else {
            return Ok(());
        };
        let (before, unsaved) = (storage.writer.head, &storage.writer.unsaved);
        let found = stored.as_ref().map(|stored| Head::of(&stored.summary));
        let added = (stored.as_ref()).map_or(&[][..], |it| {
            entries_from(it, before.map_or(0, |it| it.length))
        });
        let has_landed = match (&error, found) {
            (None | Some(StoreError::Backend(_)), Some(found)) if unsaved.is_empty() => {
                before.is_some_and(|it| it.epoch != hoped.epoch)
                    && (found.place(), found.lease) == (hoped.place(), hoped.lease)
            }
            (None | Some(StoreError::Backend(_)), Some(found)) => {
                found.created == hoped.created && added.starts_with(unsaved)
            }
            _ => false,
        };
        let is_news = stored.as_ref().map(|it| it.summary.mark()) != storage.mark;
        let is_overtaken = match error {
            Some(StoreError::Conflict { .. }) => is_news,
            _ => found.map(Head::place) != before.map(Head::place),
        };
        let is_ahead = storage.is_ahead(&self.ledger);
        if has_landed {
            self.landed(hoped);
        } else if is_overtaken {
            storage.conflicts = storage.conflicts.saturating_add(u8::from(is_ahead));
            if is_ahead || storage.is_opening {
                stored
                    .iter()
                    .for_each(|stored| self.collect_verdicts(stored));
                self.roll_back();
                return Ok(());
            }
            self.requeue();
        } else if let Some(error) = error {
            self.undo_for(error.into(), now);
            return Ok(());
        } else if !unsaved.is_empty() {
            // Its commands are not taken again, since it may be written yet.
            self.refuse_commands(&given_up().into());
            self.roll_back();
            return Ok(());
        }
        stored.map_or(Ok(()), |stored| self.follow(stored, now))
    }

    /// Brings memory, which holds nothing unsaved, up to the end of `stored`.
    fn follow(&mut self, mut stored: Stored, now: SystemTime) -> Result<(), Error> {
        self.collect_verdicts(&stored);
        let Some(storage) = &mut self.storage else {
            return Ok(());
        };
        let length = storage.writer.head.map_or(0, |head| head.length);
        let known = stored.entries.len() - entries_from(&stored, length).len();
        stored.entries.drain(..known);
        if stored.summary.length == length {
            self.take_stock(stored);
            return Ok(());
        }
        storage.phase = Phase::Stale(Part::Latest);
        // A database that was restored from a backup can have less than it had.
        let reader = storage
            .writer
            .hand_over(self.ledger.clone())
            .filter(|_| !stored.entries.is_empty());
        let Some((reader, extent)) = reader else {
            return Ok(());
        };
        self.load(reader.followed_by(&stored)?, extent, stored, now)
    }

    fn load(
        &mut self,
        reader: Reader,
        extent: Extent,
        stored: Stored,
        now: SystemTime,
    ) -> Result<(), Error> {
        let hook = self.storage.as_ref().and_then(|it| it.hook.as_ref());
        let Position {
            machine,
            ledger,
            origin,
            logs,
        } = reader.finish(&stored.summary.id, hook)?;
        (self.machine, self.ledger) = (machine, ledger);
        self.adopt(stored, (origin, logs, extent), now);
        Ok(())
    }

    /// Goes on from the machine and the ledger in memory, which were read from `stored`. Its
    /// entries come after `extent`.
    fn adopt(
        &mut self,
        stored: Stored,
        (origin, logs, extent): (Origin, Logs, Extent),
        now: SystemTime,
    ) {
        // A migration may have added a timer.
        self.machine.start_timers(now);
        if let Some(storage) = &mut self.storage {
            storage.needs_base = matches!(origin, Origin::Migration);
            let run = (&self.machine, &self.ledger, origin, logs);
            storage.writer = Writer::resume(
                storage.writer.head,
                run,
                extent.followed_by(&stored.entries),
            );
        }
        self.cleared.clear();
        (self.has_begun, self.has_new_requests, self.is_models_turn) = (true, true, None);
        self.take_stock(stored);
    }

    /// Notes who holds the run, which memory is now in step with, and what is in its inbox.
    fn take_stock(&mut self, stored: Stored) {
        let Some(storage) = &mut self.storage else {
            return;
        };
        let head = Head::of(&stored.summary);
        let known = storage.writer.head.replace(head);
        let mut is_taken =
            known.is_none_or(|it| (it.created, it.length) != (head.created, head.length));
        if let Some(lease_state) = &mut storage.lease_state {
            let is_kept =
                lease_state.is_mine(Some(head)) && known.is_some_and(|it| it.epoch == head.epoch);
            lease_state.since = lease_state.since.filter(|_| is_kept);
            lease_state.has_worked &= is_kept;
            is_taken |= lease_state.is_anothers(Some(head));
        }
        (storage.is_urgent, storage.is_doubted, storage.has_news) = Default::default();
        (storage.timer, storage.inbox.handled, storage.inbox.newer) = Default::default();
        storage
            .failing_since
            .take_if(|_| self.run_failure.is_none());
        storage.backlog.receive(stored.inbox);
        storage.phase = match storage.heard < head.length {
            // A checkpoint hid some entries, which observers and senders have yet to see.
            true => Phase::Unsure(head, None),
            false => Phase::Current,
        };
        if is_taken {
            self.cancel_all();
        }
    }

    /// Notes where the stored run stands, and passes on its entries that are new to this driver.
    fn collect_verdicts(&mut self, stored: &Stored) {
        let Some(storage) = &mut self.storage else {
            return;
        };
        let length = stored.summary.length;
        if storage.lease_state.is_none() || storage.mark.replace(stored.summary.mark()).is_none() {
            storage.heard = length;
        }
        storage.heard = storage.heard.min(length);
        let new = entries_from(stored, storage.heard);
        if storage.heard + new.len() as u64 == length {
            storage.heard = length;
            self.publish(new.to_vec(), false);
        }
    }

    /// Passes on the entries that end where the journal has been heard to.
    pub(super) fn publish(&mut self, entries: Vec<String>, are_own: bool) {
        let Some(storage) = self.storage.as_mut().filter(|_| !entries.is_empty()) else {
            return;
        };
        storage.inbox.collect_verdicts(&entries);
        if let Some(end) = self.cursor() {
            self.release_now(Action::Appended(Box::new(Appended {
                entries,
                end,
                are_own,
            })));
        }
    }

    /// The end of what has been [appended](Action::Appended), if the run is in a store.
    pub fn cursor(&self) -> Option<Cursor> {
        let storage = self.storage.as_ref()?;
        Some(Cursor::new(storage.mark.as_ref()?.created, storage.heard))
    }

    /// Stores the machine that was given, since there is no run yet.
    fn create(&mut self, now: SystemTime) -> Result<(), Error> {
        let Some(storage) = &mut self.storage else {
            return Ok(());
        };
        if storage.writer.head.is_some() {
            return Err(Error::NotFound(storage.id.clone()));
        }
        if storage.lease_state.is_some() {
            check_id(&storage.id)?;
            // Only in a store: a workflow comes here on each replay, and must stay the same run.
            self.machine.begin_run(false);
        }
        self.machine.start_timers(now);
        self.ledger.at = clock::nanos(now);
        storage.writer = Writer::default();
        self.add_base()?;
        self.begin(now);
        Ok(())
    }

    /// A migration is stored by whoever first writes to the run, before anything else.
    pub(super) fn store_migration(&mut self, now: SystemTime) {
        if self
            .storage
            .as_ref()
            .is_some_and(|it| it.needs_base && it.may_write())
            && let Err(error) = self.add_base()
        {
            self.roll_back();
            self.cannot_read(error, now);
        }
    }

    fn add_base(&mut self) -> Result<(), Error> {
        if let Some(storage) = &mut self.storage {
            (storage.writer).add_base(&self.machine, &self.ledger, storage.max_bytes)?;
            (storage.phase, storage.needs_base) = (Phase::Current, false);
            (storage.is_urgent, storage.is_opening) = (true, true);
        }
        Ok(())
    }

    /// Gives up all that is not committed, and has the run read again and its inputs taken again.
    fn roll_back(&mut self) {
        self.requeue();
        if let Some(storage) = &mut self.storage {
            (storage.phase, storage.may_read) = (Phase::Stale(Part::Latest), true);
            self.has_begun &= !mem::take(&mut storage.is_opening);
        }
    }

    /// As [`roll_back`](Self::roll_back), but senders are told of `error` and the run waits a while.
    pub(super) fn undo_for(&mut self, error: Error, now: SystemTime) {
        let was_opening = self.storage.as_ref().is_some_and(|it| it.is_opening);
        self.set_back(error, true, now);
        self.roll_back();
        // Reading would only lead to the same base again.
        self.storage
            .iter_mut()
            .for_each(|it| it.may_read = !was_opening);
    }

    fn cannot_read(&mut self, error: Error, now: SystemTime) {
        let may_pass = error.is_store_outage();
        self.set_back(error, may_pass, now);
        self.storage.iter_mut().for_each(|it| it.may_read = false);
    }

    /// Tells the shell, and each sender that waits, that the run has failed with `error`.
    ///
    /// A short outage that only a renewal or a look has met is nobody's concern.
    fn set_back(&mut self, error: Error, may_pass: bool, now: SystemTime) {
        self.refuse_commands(&error);
        let (mut pause, mut is_silent, mut is_patient) = (RETRY, false, false);
        if let Some(storage) = &mut self.storage
            && let Some(lease_state) = &storage.lease_state
        {
            let since = *storage.failing_since.get_or_insert(now);
            is_patient = now
                < lease_state
                    .ends_at()
                    .unwrap_or(since + lease_state.owner.lease_time);
            is_silent = is_patient && storage.is_routine && error.is_store_outage();
            if is_silent || lease_state.holds(now) {
                pause = lease_state.pause().min(RETRY);
            }
        }
        // A letter is dealt with whatever happens here, so its sender waits if there is any hope.
        let has_hope = may_pass && is_patient || matches!(error, Error::Version { .. });
        for reply in self.answer_senders(Some(&error).filter(|_| !has_hope)) {
            self.release_now(reply);
        }
        if !is_silent {
            self.release_now(Action::Failed(error.clone()));
        }
        let retry_at = may_pass.then(|| now + pause);
        self.run_failure = Some(Box::new(RunFailure {
            error,
            retry_at,
            is_silent,
        }));
    }

    fn set_phase(&mut self, phase: Phase) {
        if let Some(storage) = &mut self.storage {
            storage.phase = phase;
        }
    }

    pub(super) fn cancel_all(&mut self) {
        self.cleared.clear();
        if let Some(storage) = &mut self.storage {
            storage.backlog.forget_tasks();
        }
        for task in mem::take(&mut self.tasks) {
            self.end(&task);
        }
    }
}

/// Those of the entries that were read that are at `position` or after.
fn entries_from(stored: &Stored, position: u64) -> &[String] {
    let count = stored.summary.length.saturating_sub(position);
    &stored.entries[stored.entries.len().saturating_sub(count as usize)..]
}
