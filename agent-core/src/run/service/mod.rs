//! Many durable runs of one machine, held through one value.

mod cache;
mod resident;
mod serve;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use cache::Cache;
use futures::{StreamExt, TryStreamExt};
use resident::Residents;

use super::builder::Run;
use super::driver::Seats;
use super::engine::Owner;
use super::error::{Error, MAX_ID_BYTES, check_id};
use super::handle::RunHandle;
use super::journal::{Cursor, Hook, Migration, check_machine};
use super::observer::Observer;
use super::runnable::Runnable;
use super::store::{Filter, Part, Status, Store, Summary};
use super::updates::updates;
use crate::Failure;
use crate::invocation::lock;
use crate::machine::{Machine, Persist};

/// The most runs that a service works on at once, unless the host sets another limit.
pub const DEFAULT_CONCURRENCY: usize = 256;

const DEFAULT_CACHE_BYTES: usize = 64 << 20;
const SHORTEST_LEASE: Duration = Duration::from_millis(100);
const LONGEST_LEASE: Duration = Duration::from_secs(24 * 3600);
const PURGED_AT_ONCE: usize = 256;

/// Holds any number of durable runs of one machine. Clones are cheap, and are the same service.
///
/// Any number of processes can have a service on one store: each run is at work in one of them at
/// a time, and takes input through any. Poll [`serve`](Self::serve) to have timers fire and
/// interrupted runs resume. Dropping the last clone stops every run, as a crash would.
///
/// ```
/// use agent_core::run::{Service, store::MemoryStore};
/// use agent_core::{Run, machine};
///
/// machine!(
///     struct Order {}
///
///     enum OrderEvent {
///         #[host]
///         Paid,
///     }
///
///     #[initial]
///     fn Unpaid() {
///         match event {
///             Paid => Done,
///         }
///     }
///
///     #[terminal]
///     fn Done();
/// );
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let orders = Service::new(MemoryStore::new(), |_id, machine| Run::new(machine, ()));
/// orders.start("order-7", Order {}.start()).await?;
///
/// let order = orders.get("order-7").await?;
/// assert!(order.send_once("webhook-1", OrderEvent::Paid).await?);
/// assert!(!order.send_once("webhook-1", OrderEvent::Paid).await?);
/// # Ok(()) }
/// ```
pub struct Service<M: Runnable> {
    setup: Setup<M>,
    residents: Arc<Residents<M>>,
}

/// All that loading a run needs.
struct Setup<M: Runnable> {
    store: Arc<dyn Store>,
    make: Arc<Make<M>>,
    migrate: Option<Hook>,
    owner: Owner,
    seats: Arc<Seats>,
    cache: Arc<Cache>,
}

type Make<M> = dyn Fn(&str, Machine<M>) -> Run<M> + Send + Sync;

impl<M: Runnable + Persist> Service<M> {
    /// A service on `store`. Each time that a run is loaded, `make` is given its id and its machine
    /// and adds the actors, the models and the budget.
    pub fn new(
        store: impl Store,
        make: impl Fn(&str, Machine<M>) -> Run<M> + Send + Sync + 'static,
    ) -> Self {
        let setup = Setup {
            store: Arc::new(store),
            make: Arc::new(make),
            migrate: None,
            owner: super::driver::new_owner(),
            seats: Seats::new(&M::chart().name, DEFAULT_CONCURRENCY),
            cache: Cache::new(DEFAULT_CACHE_BYTES),
        };
        Service {
            setup,
            residents: Arc::default(),
        }
    }

    /// Gives the hook that brings runs up from older versions of the machine as they are loaded.
    /// The result is stored when the run next takes an input or does work, and not when it is read.
    #[must_use]
    pub fn migrate(
        mut self,
        hook: impl Fn(&mut Migration) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Self {
        self.setup.migrate = Some(Arc::new(hook));
        self
    }

    /// Works on at most this many runs at once, in place of [`DEFAULT_CONCURRENCY`]. The others
    /// still take events, and their work waits its turn in the store.
    #[must_use]
    pub fn concurrency(mut self, runs: usize) -> Self {
        self.setup.seats = Seats::new(&M::chart().name, runs);
        self
    }

    /// Sets how long this process may fail to renew a lease before another takes its runs over, in place of
    /// [`DEFAULT_LEASE`](super::DEFAULT_LEASE). It is kept between 100 ms and a day.
    #[must_use]
    pub fn lease(mut self, time: Duration) -> Self {
        self.setup.owner.lease_time = time.clamp(SHORTEST_LEASE, LONGEST_LEASE);
        self
    }

    /// Keeps about this many bytes of the runs that left memory last, in place of 64 MiB. Loading
    /// one of those reads only what the store has gained since. 0 keeps none.
    #[must_use]
    pub fn cache_bytes(mut self, bytes: usize) -> Self {
        self.setup.cache = Cache::new(bytes);
        self
    }

    /// The run `id`. If there is none, `machine` is stored as it, atomically across processes.
    pub async fn start(&self, id: &str, machine: Machine<M>) -> Result<RunHandle<M>, Error> {
        let run = self.open(id, Some(machine)).await?;
        run.wake(None, false);
        Ok(run)
    }

    /// The run `id`, or [`Error::NotFound`]. Getting, reading and observing a run start no work.
    pub async fn get(&self, id: &str) -> Result<RunHandle<M>, Error> {
        self.open(id, None).await
    }

    /// All that the run `id` has committed since `cursor`, and then all that it commits, in any process.
    ///
    /// Each update is followed by an [`Update::Committed`](super::Update::Committed), whose cursor
    /// goes on from there with nothing missed or repeated. Streamed text is never committed, and
    /// comes only while the run is at work in this process.
    pub async fn follow(&self, id: &str, cursor: Cursor) -> Result<Observer, Error> {
        let (mut observer, end) = self.get(id).await?.follow().await?;
        let (from, mut entries) = (cursor.position_in(end), Vec::new());
        if from < end.position() {
            let stored = self.setup.store.read(id, Part::From(from)).await?;
            let stored = stored.filter(|it| Cursor::new(it.summary.created, end.position()) == end);
            entries = stored
                .ok_or_else(|| Error::NotFound(id.to_owned()))?
                .entries;
            entries.truncate((end.position() - from) as usize);
        }
        observer.begin_with(updates::<M>(&entries, end), end);
        Ok(observer)
    }

    /// This machine's runs that `filter` matches, in the order of their ids. None is loaded.
    pub async fn list(&self, mut filter: Filter) -> Result<Vec<Summary>, Error> {
        (filter.machine).get_or_insert_with(|| M::chart().name.clone());
        filter.label = filter
            .label
            .map(|(name, value)| (name.trim().into(), value.trim().into()));
        Ok(self.setup.store.list(&filter).await?)
    }

    /// Gives the run `id` a label to [`list`](Self::list) it by, or with `None` takes that off.
    ///
    /// Spaces around a name or a value do not count, and each is at most 512 bytes.
    pub async fn label(&self, id: &str, name: &str, value: Option<&str>) -> Result<(), Error> {
        let (name, value) = (name.trim(), value.map(str::trim));
        if !(1..=MAX_ID_BYTES).contains(&name.len())
            || value.is_some_and(|it| it.len() > MAX_ID_BYTES)
        {
            return Err(Error::InvalidLabel(name.chars().take(80).collect()));
        }
        let exists =
            self.summary(id).await?.is_some() && self.setup.store.label(id, name, value).await?;
        exists
            .then_some(())
            .ok_or_else(|| Error::NotFound(id.to_owned()))
    }

    /// Stops the run `id`, in whichever process, and removes it from the store. Says whether there was one.
    ///
    /// A run of another machine is left alone, and is an [`Error::OtherMachine`].
    pub async fn delete(&self, id: &str) -> Result<bool, Error> {
        self.summary(id).await?;
        self.remove(id).await
    }

    /// Deletes the runs that `filter` matches and that have finished or were cancelled, and says how many.
    pub async fn purge(&self, filter: Filter) -> Result<usize, Error> {
        let (mut count, most) = (0, filter.limit.unwrap_or(usize::MAX));
        let ended = [Status::Finished, Status::Cancelled].into_iter();
        for status in ended.filter(|&status| filter.status.is_none_or(|it| it == status)) {
            let mut page = Filter {
                status: Some(status),
                ..filter.clone()
            };
            while count < most {
                page.limit = Some(PURGED_AT_ONCE.min(most - count));
                let runs = self.list(page.clone()).await?;
                let Some(last) = runs.last() else { break };
                page.after = Some(last.id.clone());
                let removals = Vec::from_iter(runs.iter().map(|run| self.remove(&run.id)));
                let removed = futures::stream::iter(removals).buffer_unordered(PURGED_AT_ONCE);
                count += removed
                    .try_fold(0, async |sum, it| Ok(sum + usize::from(it)))
                    .await?;
            }
        }
        Ok(count)
    }

    async fn remove(&self, id: &str) -> Result<bool, Error> {
        let existed = self.setup.store.delete(id).await?;
        self.evict(id).await;
        self.setup.cache.remove(id);
        Ok(existed)
    }

    /// From a listing, which a damaged run does not fail.
    async fn summary(&self, id: &str) -> Result<Option<Summary>, Error> {
        check_id(id)?;
        let filter = Filter {
            prefix: Some(id.to_owned()),
            limit: Some(1),
            ..Filter::default()
        };
        let run = self
            .setup
            .store
            .list(&filter)
            .await?
            .pop()
            .filter(|run| run.id == id);
        run.iter()
            .try_for_each(|run| check_machine::<M>(id, &run.machine))?;
        Ok(run)
    }
}

impl<M: Runnable> Clone for Setup<M> {
    fn clone(&self) -> Self {
        Setup {
            store: self.store.clone(),
            make: self.make.clone(),
            migrate: self.migrate.clone(),
            owner: self.owner,
            seats: self.seats.clone(),
            cache: self.cache.clone(),
        }
    }
}

impl<M: Runnable> Clone for Service<M> {
    fn clone(&self) -> Self {
        Service {
            setup: self.setup.clone(),
            residents: self.residents.clone(),
        }
    }
}

impl<M: Runnable> fmt::Debug for Service<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, count) = (&M::chart().name, lock(&self.residents).len());
        write!(f, "Service<{name}>({count} runs in memory)")
    }
}
