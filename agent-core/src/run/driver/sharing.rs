//! A driver's side of a store that other processes use too.

use std::mem;
use std::sync::Arc;
use std::task::Context;
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::seat::Seat;
use crate::run::meters;
use crate::run::store::{Commit, Lease, Mark, Part, Store, StoreError, Stored};

/// A store has had time to report a change once a wait for one has lasted this long.
const LONG_ENOUGH: Duration = Duration::from_millis(100);
/// An owner that commits too often for that reads its inbox at this interval.
const INBOX_POLL_INTERVAL: Duration = Duration::from_millis(250);

pub(in crate::run) struct Sharing {
    pub store: Arc<dyn Store>,
    id: Box<str>,
    owner: u64,
    /// In a service, the run's place among those at work.
    pub seat: Option<Seat>,
    /// The run's start and its epoch, if a commit may have left its lease with this driver.
    held: Option<(SystemTime, u64)>,
    wait: Option<Wait>,
    heard_at: Instant,
    has_news: bool,
}

struct Wait {
    seen: Mark,
    since: Instant,
    changed: BoxFuture<'static, ()>,
}

impl Sharing {
    pub fn new(store: Arc<dyn Store>, id: &str, owner: u64, seat: Option<Seat>) -> Self {
        Sharing {
            store,
            id: id.into(),
            owner,
            seat,
            held: None,
            wait: None,
            heard_at: Instant::now(),
            has_news: false,
        }
    }

    pub async fn commit(
        &mut self,
        commit: Commit,
        machine: &'static str,
    ) -> Result<(), StoreError> {
        let (run, began) = (&commit.summary, Instant::now());
        let held = run.lease.owner().map(|_| (run.created, run.epoch));
        self.held = held.or(self.held);
        if self
            .wait
            .take()
            .is_some_and(|it| began - it.since >= LONG_ENOUGH)
        {
            self.heard_at = began;
        }
        self.store.commit(commit).await?;
        meters::committed(machine, began.elapsed());
        self.held = held;
        self.has_news |= held.is_some() && began - self.heard_at >= INBOX_POLL_INTERVAL;
        Ok(())
    }

    pub async fn read(&mut self, part: Part) -> Result<Option<Stored>, StoreError> {
        self.heard_at = Instant::now();
        self.store.read(&self.id, part).await
    }

    /// Waits, from now on, for the run to move from where it was `seen`.
    pub fn listen(&mut self, seen: Option<&Mark>) {
        if self.wait.as_ref().map(|it| &it.seen) != seen {
            self.wait = seen.cloned().map(|seen| {
                let (store, mark) = (self.store.clone(), seen.clone());
                let changed = Box::pin(async move { store.changed(&mark).await });
                Wait {
                    seen,
                    since: Instant::now(),
                    changed,
                }
            });
        }
    }

    /// Whether the run may have moved, or has been given its turn to work.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> bool {
        self.has_news |= (self.wait.take_if(|it| it.changed.poll_unpin(cx).is_ready())).is_some();
        self.has_news || self.seat.as_mut().is_some_and(|seat| seat.poll(cx))
    }

    pub fn take_news(&mut self) -> bool {
        mem::take(&mut self.has_news)
    }

    /// Notes that the run is known not to be this driver's.
    pub fn forget_lease(&mut self) {
        self.held = None;
    }
}

impl Drop for Sharing {
    /// Spares the next driver the wait for the lease to lapse.
    fn drop(&mut self) {
        let (Some((created, epoch)), Ok(runtime)) = (self.held, Handle::try_current()) else {
            return;
        };
        let (store, id, owner) = (self.store.clone(), mem::take(&mut self.id), self.owner);
        runtime.spawn(async move {
            if let Ok(Some(Stored { summary: run, .. })) =
                store.read(&id, Part::From(u64::MAX)).await
                && (run.created, run.lease) == (created, Lease::Held(owner))
                && run.epoch <= epoch
            {
                let _ = store.commit(Commit::release(run)).await;
            }
        });
    }
}
