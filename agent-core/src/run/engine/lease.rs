//! Who may write to a stored run, and start its work.
//!
//! A lease is taken, renewed and given up by ordinary commits, so it costs a round trip of its own
//! only while work goes on for long. It is held only while tasks run: an idle run has no owner.

use std::time::{Duration, SystemTime};

use super::{Engine, IsModelsTurn, Task};
use crate::machine::Definition;
use crate::run::clock;
use crate::run::journal::Head;
use crate::run::store::{Commit, Lease};

/// How long a process may fail to renew a lease before another takes its runs over, unless the host sets that.
pub const DEFAULT_LEASE: Duration = Duration::from_secs(15);

/// Who drives a stored run. No two drivers of one run may have the same `id` at once.
#[derive(Clone, Copy, Debug)]
pub struct Owner {
    /// A random number.
    pub id: u64,
    /// How long its leases last.
    pub lease_time: Duration,
}

/// Which of a stored run's work may start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// All of it.
    Full,
    /// Only beside work that is under way. At its first pause the run yields to other runs.
    Yield,
    /// None. The lease is released once the work that is under way has ended.
    Drain,
}

/// The state of this driver's lease on a run.
pub(super) struct LeaseState {
    pub owner: Owner,
    pub pace: Pace,
    /// When the commit was sent that last took or renewed the lease, while that is this driver's.
    pub since: Option<SystemTime>,
    /// When the last commit was sent.
    pub sent_at: SystemTime,
    /// Whether the driver only reads, and so commits nothing.
    pub is_passive: bool,
    /// Whether a task that waits for an answer has something else to do.
    pub has_woken_task: bool,
    /// Whether work has started under this lease, which costs the run its place in the queue.
    pub has_worked: bool,
    /// Whether the run has work that this driver is not doing.
    pub is_elsewhere: bool,
}

impl LeaseState {
    pub fn new(owner: Owner) -> Self {
        LeaseState {
            owner,
            pace: Pace::Full,
            since: None,
            sent_at: SystemTime::UNIX_EPOCH,
            is_passive: false,
            has_woken_task: false,
            has_worked: false,
            is_elsewhere: false,
        }
    }

    pub fn is_mine(&self, head: Option<Head>) -> bool {
        head.is_some_and(|head| head.lease == Lease::Held(self.owner.id))
    }

    pub fn is_anothers(&self, head: Option<Head>) -> bool {
        head.is_some_and(|head| head.lease.owner().is_some_and(|it| it != self.owner.id))
    }

    /// When work must pause, which is well before anyone else may take it.
    pub fn ends_at(&self) -> Option<SystemTime> {
        Some(self.since? + self.owner.lease_time / 5 * 4)
    }

    /// The same for all runs of a process, so that their renewals share a write.
    pub fn renews_at(&self) -> Option<SystemTime> {
        let period = (self.owner.lease_time / 3).as_nanos().max(1) as i64;
        let earliest = clock::nanos(self.since?).saturating_add(period / 2);
        Some(clock::time(
            (earliest / period).saturating_add(1).saturating_mul(period),
        ))
    }

    /// A lease that begins in the future was taken by a clock that has since been set back.
    pub fn holds(&self, now: SystemTime) -> bool {
        let is_ahead = |since| since > now + self.owner.lease_time / 5;
        self.ends_at().is_some_and(|end| now < end) && !self.since.is_some_and(is_ahead)
    }

    pub fn needs_renewal(&self, now: SystemTime) -> bool {
        self.renews_at().is_none_or(|at| at <= now) || !self.holds(now)
    }

    /// How long to wait after the store has failed, so that several tries fit into a lease.
    pub fn pause(&self) -> Duration {
        self.owner.lease_time / 10
    }

    /// Has `commit` take, keep or give up the lease of the run that ends at `head`.
    pub fn set_lease_terms(
        &mut self,
        commit: &mut Commit,
        head: Option<Head>,
        holds: bool,
        now: SystemTime,
    ) {
        let is_renewal = holds && self.since.is_some();
        commit.epoch = head.map_or(0, |head| head.epoch);
        commit.summary.epoch = commit.epoch + u64::from(!is_renewal);
        (commit.writer, commit.lease_time) = (self.owner.id, self.owner.lease_time);
        commit.summary.lease = match holds {
            true => Lease::Held(self.owner.id),
            false => Lease::Free,
        };
        // A commit that gives the lease up may be written whatever it reports.
        (self.since, self.sent_at) = (self.since.filter(|_| holds), now);
    }
}

impl<M: Definition> Engine<M> {
    /// `None` for a run that no other process can reach.
    pub(super) fn lease_state(&self) -> Option<&LeaseState> {
        self.storage.as_ref()?.lease_state.as_ref()
    }

    pub(super) fn lease_state_mut(&mut self) -> Option<&mut LeaseState> {
        self.storage.as_mut()?.lease_state.as_mut()
    }

    /// Whether the run is only being read. It then commits nothing, until it is given an input.
    pub fn is_passive(&self) -> bool {
        self.lease_state().is_some_and(|it| it.is_passive)
    }

    /// Lets a run that was only being read fire its timers, and take its work if nobody else has it.
    pub fn activate(&mut self, now: SystemTime) {
        if let Some(lease_state) = self.lease_state_mut().filter(|it| it.is_passive) {
            lease_state.is_passive = false;
            self.handle_deferred(now);
        }
    }

    /// Says which work may start.
    pub fn set_pace(&mut self, pace: Pace) {
        self.lease_state_mut()
            .into_iter()
            .for_each(|it| it.pace = pace);
    }

    /// Says whether a task that waits for an answer needs the lease all the same.
    pub fn set_has_woken_task(&mut self, has_woken_task: bool) {
        (self.lease_state_mut().into_iter()).for_each(|it| it.has_woken_task = has_woken_task);
    }

    /// Until when tasks may go on, if this driver holds the run's lease.
    pub fn held_until(&self) -> Option<SystemTime> {
        self.lease_state()?.ends_at()
    }

    /// For how long from `now` tasks may go on, if they may.
    pub fn lease_left(&self, now: SystemTime) -> Option<Duration> {
        let lease_state = self.lease_state().filter(|it| it.holds(now))?;
        lease_state.ends_at()?.duration_since(now).ok()
    }

    /// Whether the last owner lost the run, and did not give it up.
    pub fn has_lapsed(&self) -> bool {
        let head = self.storage.as_ref().and_then(|it| it.writer.head);
        head.is_some_and(|head| head.lease == Lease::Lapsed)
    }

    /// Whether the run has work that this driver would start, at [`Pace::Full`].
    pub fn has_work(&mut self, ask: IsModelsTurn<'_, M>) -> bool {
        let is_opening = self.storage.as_ref().is_some_and(|it| it.is_opening);
        let is_able =
            self.is_driven && self.run_failure.is_none() && (self.is_ready() || is_opening);
        is_able && self.may_write() && self.has_runnable_work(ask)
    }

    pub(super) fn has_runnable_work(&mut self, ask: IsModelsTurn<'_, M>) -> bool {
        self.find_runnable(ask, |_, _| true).is_some()
    }

    /// Whether inputs may be taken here, as far as is known. The commit will tell for certain.
    pub(super) fn may_write(&self) -> bool {
        (self.storage.as_ref()).is_none_or(|it| it.may_write() && !it.needs_base)
    }

    /// Whether work is under way, or the journal says that it is.
    fn is_busy(&self) -> bool {
        let is_at_work = |task: &Task| !task.has_ended && self.is_wanted(task) && !self.waits(task);
        let is_cleared = |&visit: &u64| self.visits().any(|it| it == visit);
        self.tasks.iter().any(is_at_work) || self.cleared.iter().any(is_cleared)
    }

    /// Whether new work may start, once the lease is held.
    pub(super) fn is_paced_to_start(&self) -> bool {
        let is_behind = self
            .storage
            .as_ref()
            .is_some_and(|it| it.inbox.newer.is_some());
        match self.lease_state().map_or(Pace::Full, |it| it.pace) {
            _ if is_behind => false,
            Pace::Full => true,
            Pace::Yield => self.is_busy(),
            Pace::Drain => false,
        }
    }

    pub(super) fn note_work_elsewhere(&mut self, ask: IsModelsTurn<'_, M>) {
        let Some(lease_state) = self.lease_state() else {
            return;
        };
        let is_anothers =
            lease_state.is_anothers(self.storage.as_ref().and_then(|it| it.writer.head));
        let may_be_queued = lease_state.since.is_none() && !lease_state.is_passive;
        let is_elsewhere = is_anothers || may_be_queued && self.has_runnable_work(ask);
        (self.lease_state_mut().into_iter()).for_each(|it| it.is_elsewhere = is_elsewhere);
    }

    pub(super) fn wants_lease(&mut self, ask: IsModelsTurn<'_, M>) -> bool {
        let Some(has_woken_task) = self.lease_state().map(|it| it.has_woken_task) else {
            return false;
        };
        let goes_on = self.is_driven && self.may_write() && (has_woken_task || self.is_busy());
        goes_on || self.is_paced_to_start() && self.has_work(ask)
    }
}
