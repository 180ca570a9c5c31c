//! Keeping the engine, the tasks and the service agreed on whether a stored run is at work here.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::SystemTime;

use super::fence::Fence;
use super::sharing::Sharing;
use super::{Driver, Keeper, Scope, Seat, Shell};
use crate::run::clock;
use crate::run::engine::{DEFAULT_LEASE, Owner};
use crate::run::runnable::Runnable;
use crate::run::store::Store;

pub(in crate::run) fn new_owner() -> Owner {
    // From the system, since processes that seed a generator at the same moment must still differ.
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    Owner {
        id: high ^ low,
        lease_time: DEFAULT_LEASE,
    }
}

impl<M: Runnable> Shell<M> {
    /// Makes this the shell of the run `id` in `store`.
    pub fn share(&mut self, store: Arc<dyn Store>, id: &str, owner: Owner, seat: Option<Seat>) {
        self.tasks.scope = Scope::Stored(id.into());
        self.tasks.fence = Some(Fence::new(owner.lease_time));
        self.keeper = Some(Box::new(Keeper::Store(Sharing::new(
            store, id, owner.id, seat,
        ))));
    }

    pub(super) fn sharing(&mut self) -> Option<&mut Sharing> {
        self.keeper.as_mut()?.sharing()
    }

    pub(super) fn seat(&mut self) -> Option<&mut Seat> {
        self.sharing()?.seat.as_mut()
    }

    /// A stored run goes by its database's clock, which all processes share.
    pub(super) fn time_at(&self, local: SystemTime) -> SystemTime {
        match self.keeper.as_deref() {
            Some(Keeper::Store(sharing)) => sharing.store.time_at(local),
            _ => local,
        }
    }

    pub fn now(&self) -> SystemTime {
        self.time_at(clock::now())
    }
}

impl<M: Runnable> Driver<M> {
    /// Tells the engine all that its next action depends on.
    pub(super) fn update_engine(&mut self, now: SystemTime) {
        let Driver { engine, shell } = self;
        let Some(sharing) = shell.keeper.as_mut().and_then(|it| it.sharing()) else {
            return;
        };
        if sharing.take_news() {
            engine.look();
        }
        shell.has_reported_wake = shell.tasks.has_woken_task();
        let mut has_woken_task = shell.has_reported_wake;
        if let Some(seat) = &mut sharing.seat {
            let pace = seat.pace(|| engine.has_work(&mut shell.tasks.asker(now)));
            engine.set_pace(pace);
            has_woken_task &= !seat.seats.is_draining.load(SeqCst);
        }
        engine.set_has_woken_task(has_woken_task);
    }

    /// Frees what a run does not need while this process is not working on it, and says whether that calls for
    /// another round.
    pub(super) fn release_resources(&mut self) -> bool {
        let (is_held, is_ready) = (self.engine.held_until().is_some(), self.engine.is_ready());
        if self
            .shell
            .seat()
            .is_some_and(|it| it.seats.is_closed.load(SeqCst))
        {
            self.shell.tasks.interrupt();
        }
        let Some(sharing) = self.shell.sharing() else {
            return false;
        };
        if !is_held && is_ready {
            sharing.forget_lease();
        }
        let has_vacated = !is_held && sharing.seat.as_mut().is_some_and(Seat::vacate);
        has_vacated || !self.shell.mailbox.is_quiet()
    }

    /// Whether a run that is not idle can leave memory, since its work is elsewhere or queued in the store.
    pub(super) fn is_left_to_others(&mut self) -> bool {
        let (engine, must_stay) = (
            &self.engine,
            self.shell.seat().is_some_and(|it| it.must_stay()),
        );
        let is_involved =
            engine.held_until().is_some() || engine.failure().is_some() && !engine.is_passive();
        !is_involved && !must_stay && !engine.awaits_verdicts() && self.shell.waiting.is_none()
    }
}
