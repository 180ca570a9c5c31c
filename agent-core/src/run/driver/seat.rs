//! Bounding how many of a service's runs are at work at once, and having them take turns.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::Instant;

use crate::run::engine::Pace;
use crate::run::meters;

/// While no place is free, a run that has worked this long yields at its next pause.
const TURN: Duration = Duration::from_secs(10);

/// The right to work on one run.
pub(in crate::run) type Permit = OwnedSemaphorePermit;

/// What all the runs of a service share.
pub(in crate::run) struct Seats {
    machine: &'static str,
    pub free: Arc<Semaphore>,
    /// How many runs have a permit.
    pub taken: watch::Sender<usize>,
    /// How many calls of `serve` there are to take runs from the store's queue.
    pub servers: AtomicUsize,
    /// Tells them of a run that was left in that queue.
    pub queued: Notify,
    /// Whether the service is shutting down, and whether the time for that is up.
    pub is_draining: AtomicBool,
    pub is_closed: AtomicBool,
}

impl Seats {
    pub fn new(machine: &'static str, count: usize) -> Arc<Self> {
        Arc::new(Seats {
            machine,
            free: Arc::new(Semaphore::new(count.clamp(1, Semaphore::MAX_PERMITS))),
            taken: watch::Sender::new(0),
            servers: AtomicUsize::new(0),
            queued: Notify::new(),
            is_draining: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
        })
    }

    pub fn try_permit(&self) -> Option<Permit> {
        self.free.clone().try_acquire_owned().ok()
    }
}

/// One run's place, or its wait for one.
pub(in crate::run) struct Seat {
    pub seats: Arc<Seats>,
    permit: Option<(Permit, Instant)>,
    /// While the run has work and no permit.
    in_line: Option<BoxFuture<'static, Option<Permit>>>,
}

impl Seat {
    pub fn new(seats: Arc<Seats>) -> Self {
        Seat {
            seats,
            permit: None,
            in_line: None,
        }
    }

    /// Which work may start. A run that `has_work` gets a permit if one is free.
    pub fn pace(&mut self, has_work: impl FnOnce() -> bool) -> Pace {
        let is_draining = self.seats.is_draining.load(SeqCst);
        if is_draining || self.permit.is_none() && !has_work() {
            self.in_line = None;
            return Pace::Drain;
        }
        if self.permit.is_none() && self.in_line.is_none() {
            let free = self.seats.free.clone();
            self.in_line = Some(Box::pin(free.acquire_owned().map(Result::ok)));
            self.take(self.seats.try_permit());
        }
        match &self.permit {
            None => Pace::Drain,
            Some((_, since))
                if self.seats.free.available_permits() == 0 && since.elapsed() >= TURN =>
            {
                Pace::Yield
            }
            Some(_) => Pace::Full,
        }
    }

    pub fn take(&mut self, permit: Option<Permit>) {
        if let Some(permit) = permit.filter(|_| self.permit.is_none()) {
            (self.permit, self.in_line) = (Some((permit, Instant::now())), None);
            self.count(1);
        }
    }

    /// Gives the permit back, and says whether there was one.
    pub fn vacate(&mut self) -> bool {
        self.permit.take().inspect(|_| self.count(-1)).is_some()
    }

    fn count(&self, change: isize) {
        (self.seats.taken).send_modify(|count| *count = count.saturating_add_signed(change));
        meters::at_work(self.seats.machine, change);
    }

    /// Whether a permit has come.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> bool {
        let Some(Poll::Ready(permit)) = self.in_line.as_mut().map(|it| it.poll_unpin(cx)) else {
            return false;
        };
        self.in_line = None;
        self.take(permit);
        true
    }

    /// Whether the run has work that nothing would come back for if it left memory.
    pub fn must_stay(&self) -> bool {
        self.in_line.is_some() && self.seats.servers.load(SeqCst) == 0
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.vacate();
        if self.in_line.is_some() {
            self.seats.queued.notify_one();
        }
    }
}
