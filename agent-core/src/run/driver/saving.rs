//! Keeping a durable run and its store in step.

use std::sync::Arc;

use super::{Driver, Turn};
use crate::machine::{Job, Work};
use crate::run::journal::{DECISION, Entry, Journal, Ledger, Occasion, Position};
use crate::run::mailbox::Claim;
use crate::run::store::{Status, Summary};
use crate::run::{Error, Runnable};

impl<M: Runnable> Driver<M> {
    /// Has the run got or started in this journal's store before anything else is done.
    pub fn set_journal(&mut self, journal: Journal) {
        self.id = journal.id().into();
        self.journal = Some(Box::new(journal));
        // Work that is under way has the keys of the run as it was.
        self.jobs.retain(|_| false);
        self.ledger.work.clear();
        self.turn = Turn::Unknown;
        (self.is_stale, self.has_begun, self.has_new_requests) = (true, false, true);
    }

    /// Takes over a journal that is open, and the ledger that goes with this driver's machine.
    pub fn adopt(&mut self, journal: Journal, ledger: Ledger) {
        self.set_journal(journal);
        self.meter.restore(ledger.spent, ledger.streak);
        (self.ledger, self.is_stale) = (ledger, false);
        self.publish_requests();
    }

    pub(super) async fn open_journal(&mut self) -> Result<(), Error> {
        let Some(journal) = self.journal.as_mut().filter(|_| self.is_stale) else {
            return Ok(());
        };
        journal.migrate = self.migrate.clone();
        if let Some(position) = Box::pin(journal.open(&self.machine, &self.ledger)).await? {
            self.take_up(position, true);
        }
        self.is_stale = false;
        Ok(())
    }

    /// Replaces what is in memory with what is in the store.
    pub(super) async fn reload(&mut self) -> Result<(), Error> {
        if let Some(journal) = &mut self.journal {
            let (position, has_moved) = Box::pin(journal.load()).await?;
            self.take_up(position, has_moved);
        }
        Ok(())
    }

    /// Catches up with what another process has written, if `stored` shows any.
    pub(super) async fn refresh(&mut self, stored: &Summary) -> Result<(), Error> {
        if (self.journal.as_ref()).is_some_and(|journal| journal.is_behind(stored)) {
            self.is_stale = true;
            self.reload().await?;
            self.has_announced_idle = false;
        }
        Ok(())
    }

    /// Unless the store has moved on, work that is under way is still wanted.
    fn take_up(&mut self, position: Position<M>, has_moved: bool) {
        (self.machine, self.ledger) = (Arc::new(position.machine), position.ledger);
        if has_moved {
            self.jobs.retain(|_| false);
            self.meter.restore(self.ledger.spent, self.ledger.streak);
        }
        self.turn = match self.jobs.of_visit(DECISION) {
            Some(_) => Turn::Asked,
            None => Turn::Unknown,
        };
        (self.is_stale, self.has_new_requests) = (false, true);
        self.publish_requests();
        if let Some(waiting) = &mut self.waiting {
            (waiting.watchers).retain_mut(|watcher| !watcher(Some(&self.machine)));
        }
    }

    /// After an error: saves what is unsaved, and leaves in memory only what the store has. If the
    /// store cannot be read either, the run stays stale and the first error is the one to report.
    pub(super) async fn recover(&mut self) {
        if self.has_machine() && self.journal.is_some() && self.commit_changes().await.is_ok() {
            self.publish_requests();
        }
        if self.is_stale && self.has_begun && self.parent.is_none() {
            let _ = self.reload().await;
        }
    }

    /// Applies an entry now, and has the next commit take it along.
    pub(super) fn note(&mut self, entry: Entry) -> Result<(), Error> {
        if let Some(journal) = &mut self.journal {
            journal.add(entry.to_text()?);
        }
        self.ledger.apply(entry);
        Ok(())
    }

    fn note_spending(&mut self) -> Result<(), Error> {
        let (total, streak) = (self.meter.spent(), self.meter.streak());
        if (total, streak) != (self.ledger.spent, self.ledger.streak) {
            self.note(Entry::Spent { total, streak })?;
        }
        Ok(())
    }

    fn status(&mut self) -> Status {
        if self.machine.is_finished() {
            return Status::Finished;
        }
        let calls = |work: &Work<M>| {
            matches!(work.job, Job::Actor(_)) && !self.ledger.is_suspended(work.id.0)
        };
        // A prompt that panics is reported when the decision is to start.
        let is_running = self.machine.pending().iter().any(calls)
            || self.wants_decision().unwrap_or(true) && !self.ledger.is_suspended(DECISION);
        if is_running {
            Status::Running
        } else {
            Status::Waiting
        }
    }

    pub(super) async fn commit(&mut self, occasion: Occasion) -> Result<(), Error> {
        self.is_stale = true;
        self.note_spending()?;
        let status = self.status();
        if let Some(journal) = &mut self.journal {
            let commit = journal.commit(&self.machine, &self.ledger, status, occasion);
            self.jobs.alongside(commit).await?;
        }
        self.is_stale = false;
        Ok(())
    }

    async fn commit_changes(&mut self) -> Result<(), Error> {
        self.note_spending()?;
        let status = self.status();
        if (self.journal.as_ref()).is_some_and(|journal| !journal.is_saved(status)) {
            Box::pin(self.commit(Occasion::Flush)).await?;
        }
        Ok(())
    }

    pub(super) async fn save_if_pressed(&mut self) -> Result<(), Error> {
        if (self.journal.as_ref()).is_some_and(|journal| journal.is_pressed()) {
            Box::pin(self.commit(Occasion::Flush)).await?;
        }
        self.publish_requests();
        Ok(())
    }

    /// Leaves the store with all that an idle run needs to go on in another process.
    pub(super) async fn save_at_idle(
        &mut self,
        leaving: Option<Option<Claim>>,
    ) -> Result<(), Error> {
        // A child is rebuilt by its parent's actor, and a paused run was saved when it paused.
        if self.journal.is_none() || self.parent.is_some() || self.jobs.are_paused {
            return Ok(());
        }
        let visits: Vec<_> = self.jobs.all.iter().map(|job| job.link.visit).collect();
        for visit in visits {
            if !self.ledger.is_suspended(visit) {
                self.note(Entry::Suspended { visit })?;
            }
        }
        self.commit_changes().await?;
        let is_leaving = leaving.is_some_and(|unless| !self.mailbox.is_claimed(unless));
        let status = self.status();
        if let Some(journal) = self
            .journal
            .as_mut()
            .filter(|it| is_leaving && it.wants_rest())
        {
            // Only a cache is lost if this fails.
            let commit = journal.commit(&self.machine, &self.ledger, status, Occasion::Rest);
            let _ = Box::pin(self.jobs.alongside(commit)).await;
        }
        Ok(())
    }

    /// Fails if another process has moved the run on.
    pub(super) async fn check_current(&mut self) -> Result<(), Error> {
        let Some(journal) = self.journal.as_ref().filter(|_| self.parent.is_none()) else {
            return Ok(());
        };
        let checked = Box::pin(self.jobs.alongside(journal.check_current())).await;
        self.is_stale |= checked.as_ref().is_err_and(Error::is_conflict);
        checked
    }
}
