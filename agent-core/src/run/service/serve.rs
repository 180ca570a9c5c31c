//! Claiming the runs that need a process, and handing them over again.

use std::convert::Infallible;
use std::future::pending;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures::StreamExt;
use tokio::time::{sleep, timeout};

use super::Service;
use crate::machine::Persist;
use crate::run::driver::Permit;
use crate::run::engine::RETRY;
use crate::run::error::Error;
use crate::run::runnable::Runnable;
use crate::run::store::{Claim, Commit, Filter, Lease, Status};
use crate::run::{clock, meters};

/// How often the store is asked for runs that other processes have left.
const POLL: Duration = Duration::from_secs(1);
const SHORTEST_POLL: Duration = Duration::from_millis(2);
const MOST_IN_A_CLAIM: usize = 256;
const LOADS_AT_ONCE: usize = 32;
/// When a run that could not be loaded is tried again, since a deploy may have fixed that.
const RELOAD: Duration = Duration::from_secs(60);
const COUNT_EVERY: Duration = Duration::from_secs(10);
const MOST_COUNTED: usize = 10_000;

/// Counts a call of `serve` for as long as it lasts.
struct Serving<'a>(&'a AtomicUsize);

impl Drop for Serving<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl<M: Runnable + Persist> Service<M> {
    /// Keeps claiming the runs that need a process, those that have waited longest first: runs
    /// whose owner has gone, whose timer is due, or whose failed work is to be tried again.
    ///
    /// It fails only if the store cannot be listed at the start. Later errors go to `tracing`.
    pub async fn serve(&self) -> Result<Infallible, Error> {
        self.list(Filter {
            limit: Some(1),
            ..Filter::default()
        })
        .await?;
        let seats = &self.setup.seats;
        seats.servers.fetch_add(1, SeqCst);
        let _serving = Serving(&seats.servers);
        let sweeps = async {
            while let Ok(permit) = seats.free.clone().acquire_owned().await
                && !seats.is_draining.load(SeqCst)
            {
                let pause = self.claim_due_runs(permit).await.unwrap_or_else(|error| {
                    tracing::error!(%error, "could not look for runs");
                    POLL
                });
                let _ = timeout(pause, seats.queued.notified()).await;
            }
        };
        futures::future::join(sweeps, self.count_the_queue()).await;
        pending().await
    }

    /// Claims as many runs as there is room for, and says how soon to look again.
    async fn claim_due_runs(&self, permit: Permit) -> Result<Duration, Error> {
        let (chart, setup) = (M::chart(), &self.setup);
        let claim = Claim {
            machine: chart.name.clone(),
            version: chart.version,
            limit: (1 + setup.seats.free.available_permits()).min(MOST_IN_A_CLAIM),
            owner: setup.owner.id,
            lease_time: setup.owner.lease_time,
        };
        let claimed = setup.store.claim(&claim).await?;
        meters::taken_over(&chart.name, claimed.taken_over);
        let is_full = claimed.ids.len() == claim.limit;
        let mut first = Some(permit);
        let runs = claimed
            .ids
            .into_iter()
            .map(|id| (id, first.take().or_else(|| setup.seats.try_permit())));
        let runs = Vec::from_iter(runs);
        let wake = |(id, permit): (String, _)| async move {
            match self.find(&id, &mut None).await {
                Ok((run, is_just_loaded)) => run.wake(permit, !is_just_loaded),
                Err(Error::NotFound(_)) => {}
                Err(error) => self.mark_unloadable(&id, error).await,
            }
        };
        futures::stream::iter(runs)
            .for_each_concurrent(LOADS_AT_ONCE, wake)
            .await;
        let now = setup.store.time_at(clock::now());
        let until = |due: std::time::SystemTime| due.duration_since(now).unwrap_or_default();
        let next = if is_full { Some(now) } else { claimed.next_due };
        Ok(next.map_or(POLL, until).clamp(SHORTEST_POLL, POLL))
    }

    /// Gives up a claimed run that cannot be loaded, so that it holds up no other and operators see why.
    async fn mark_unloadable(&self, id: &str, error: Error) {
        tracing::error!(run = id, %error, "could not load a run");
        let is_mine = |lease| lease == Lease::Held(self.setup.owner.id);
        let Some(run) = self
            .summary(id)
            .await
            .ok()
            .flatten()
            .filter(|run| is_mine(run.lease))
        else {
            return;
        };
        let (mut commit, now) = (Commit::release(run), self.setup.store.time_at(clock::now()));
        commit.summary.due = Some(now + RETRY);
        if !error.is_store_outage() {
            let run = &mut commit.summary;
            (run.status, run.stop, run.due) =
                (Status::Stopped, Some(error.to_string()), Some(now + RELOAD));
        }
        // If this fails, the lease lapses.
        let _ = self.setup.store.commit(commit).await;
    }

    /// With room to spare the queue is empty, so an idle service makes no query for this.
    async fn count_the_queue(&self) {
        while cfg!(feature = "metrics") {
            let queued = Filter {
                queued_by: Some(self.setup.store.time_at(clock::now())),
                limit: Some(MOST_COUNTED),
                ..Filter::default()
            };
            if self.setup.seats.free.available_permits() > 0 {
                meters::queued(&M::chart().name, 0);
            } else if let Ok(runs) = self.list(queued).await {
                meters::queued(&M::chart().name, runs.len());
            }
            sleep(COUNT_EVERY).await;
        }
    }

    /// Starts no more work, and returns once other processes are free to take every run.
    ///
    /// Each run is handed over as soon as the calls that it has under way have ended. After `grace`
    /// the rest are dropped, as in a crash. Inputs are still stored, for another process to act on.
    pub async fn shutdown(&self, grace: Duration) {
        let seats = &self.setup.seats;
        let mut taken = seats.taken.subscribe();
        // If the store is out of reach, a lease ends by itself.
        for (stage, patience) in [
            (&seats.is_draining, grace),
            (&seats.is_closed, self.setup.owner.lease_time),
        ] {
            stage.store(true, SeqCst);
            self.nudge_all();
            let _ = timeout(patience, async {
                taken.wait_for(|&count| count == 0).await.is_ok()
            })
            .await;
        }
    }
}
