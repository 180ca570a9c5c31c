//! Many durable runs of one machine, held through one value.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures::StreamExt;
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;

use super::driver::{NEAR, Until};
use super::journal::{self, Hook, Journal, Ledger, Position, replay};
use super::mailbox::{Claim, Command, Mailbox, Rest};
use super::store::{Filter, Status, Store, StoreError, Summary};
use super::{Error, Migration, Run, RunHandle, Runnable, clock, lock};
use crate::Failure;
use crate::machine::{Machine, Persist};

/// How often the store is asked for timers, which other processes may have set.
const POLL: Duration = Duration::from_secs(1);
/// How long a due run that failed to load or to step is left alone.
const RETRY: Duration = Duration::from_secs(10);
const LOADS_AT_ONCE: usize = 32;

/// Holds any number of durable runs of one machine. Clones are cheap, and are the same service.
///
/// A run is in memory while it has work to do or a handle from here, and has one driver however
/// many tasks ask for it. Poll [`serve`](Self::serve) to have timers fire and interrupted runs
/// resume. Dropping the last clone stops every run, as a crash would.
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
    store: Arc<dyn Store>,
    make: Arc<Make<M>>,
    migrate: Option<Hook>,
    live: Arc<Live<M>>,
    /// Runs whose work was cut off by a failure of the store, for `serve` to load again.
    stranded: Arc<Mutex<BTreeSet<String>>>,
}

type Make<M> = dyn Fn(&str, Machine<M>) -> Run<M> + Send + Sync;
type Live<M> = Mutex<HashMap<String, Slot<M>>>;

/// A run that is in memory, or on its way in or out.
struct Slot<M: Runnable> {
    /// Set once the run is loaded, and closed once its task has ended.
    mailbox: watch::Receiver<Option<Arc<Mailbox<M>>>>,
    /// Dropping it stops the task.
    stop: Option<oneshot::Sender<()>>,
}

/// The task's end of a [`Slot`], which frees that when the task ends.
struct Tenancy<M: Runnable> {
    id: String,
    live: Weak<Live<M>>,
    mailbox: watch::Sender<Option<Arc<Mailbox<M>>>>,
}

impl<M: Runnable> Drop for Tenancy<M> {
    fn drop(&mut self) {
        if let Some(live) = self.live.upgrade() {
            let slot = lock(&live).remove(&self.id);
            drop(slot);
        }
    }
}

impl<M: Runnable + Persist> Service<M> {
    /// A service on `store`. Each time that a run is loaded, `make` is given its id and its machine
    /// and adds the actors, the decisions and the budget.
    pub fn new(
        store: impl Store,
        make: impl Fn(&str, Machine<M>) -> Run<M> + Send + Sync + 'static,
    ) -> Self {
        Service {
            store: Arc::new(store),
            make: Arc::new(make),
            migrate: None,
            live: Arc::default(),
            stranded: Arc::default(),
        }
    }

    /// Gives the hook that brings runs up from older versions of the machine as they are loaded.
    #[must_use]
    pub fn migrate(
        mut self,
        hook: impl Fn(&mut Migration) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Self {
        self.migrate = Some(Arc::new(hook));
        self
    }

    /// The run `id`. If there is none, `machine` is stored as it, atomically across processes.
    pub async fn start(&self, id: &str, machine: Machine<M>) -> Result<RunHandle<M>, Error> {
        self.open(id, Some(machine)).await
    }

    /// The run `id`, or [`Error::NotFound`].
    pub async fn get(&self, id: &str) -> Result<RunHandle<M>, Error> {
        self.open(id, None).await
    }

    /// This machine's runs that `filter` matches, in the order of their ids. None is loaded.
    pub async fn list(&self, mut filter: Filter) -> Result<Vec<Summary>, Error> {
        (filter.machine).get_or_insert_with(|| M::chart().name.clone());
        Ok(self.store.list(&filter).await?)
    }

    /// Stops the run `id` and removes it from the store. Says whether there was one.
    ///
    /// A run of another machine is left alone, and is an [`Error::OtherMachine`].
    pub async fn delete(&self, id: &str) -> Result<bool, Error> {
        journal::check_id(id)?;
        if let Some(run) = journal::find(&*self.store, id).await? {
            replay::check_machine::<M>(&run)?;
        }
        let existed = self.store.delete(id).await?;
        let stopping = lock(&self.live).get_mut(id).map(|slot| {
            slot.stop = None;
            slot.mailbox.clone()
        });
        if let Some(mut mailbox) = stopping {
            let _ = mailbox.wait_for(|_| false).await;
        }
        Ok(existed)
    }

    /// Resumes the runs that were interrupted, then wakes each run as its timer falls due, for ever.
    ///
    /// It fails only if the store cannot be listed at the start. Later errors go to `tracing`.
    pub async fn serve(&self) -> Result<Infallible, Error> {
        let interrupted = Filter {
            status: Some(Status::Running),
            ..Filter::default()
        };
        let interrupted = self.list(interrupted).await?;
        let mut due: BTreeSet<_> = interrupted.into_iter().map(|run| run.id).collect();
        let mut failed = HashMap::new();
        loop {
            match self.timers_out_of_memory().await {
                Ok(ids) => due.extend(ids),
                Err(error) => tracing::error!(%error, "could not look for timers"),
            }
            failed.retain(|_, at: &mut Instant| at.elapsed() < RETRY);
            due.retain(|id| !failed.contains_key(id));
            due.extend(lock(&self.stranded).extract_if(.., |id| !failed.contains_key(id)));
            let wake = |id: String| async move { (self.get(&id).await.err(), id) };
            let mut woken = futures::stream::iter(std::mem::take(&mut due))
                .map(wake)
                .buffer_unordered(LOADS_AT_ONCE);
            while let Some((error, id)) = woken.next().await {
                let Some(error) = error.filter(|error| !matches!(error, Error::NotFound(_))) else {
                    continue;
                };
                tracing::error!(run = id, %error, "could not load a run");
                if let Error::Store(StoreError::Backend(_) | StoreError::Full) = error {
                    lock(&self.stranded).insert(id.clone());
                }
                failed.insert(id, Instant::now());
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// The runs with a timer that is near. Those in memory are told instead, in case another
    /// process set it.
    async fn timers_out_of_memory(&self) -> Result<Vec<String>, Error> {
        let near = Filter {
            due_by: Some(clock::now() + NEAR),
            ..Filter::default()
        };
        let mut ids = Vec::new();
        for run in self.list(near).await? {
            let loaded = (lock(&self.live).get(&run.id)).map(|slot| slot.mailbox.borrow().clone());
            match loaded {
                Some(Some(mailbox)) => _ = mailbox.post(Command::Refresh(Box::new(run))),
                Some(None) => {}
                None => ids.push(run.id),
            }
        }
        Ok(ids)
    }

    async fn open(&self, id: &str, mut fresh: Option<Machine<M>>) -> Result<RunHandle<M>, Error> {
        loop {
            let (mut mailbox, loading) = self.slot(id, &mut fresh);
            if let Some(loading) = loading {
                return loading.await.unwrap_or(Err(Error::NotRunning));
            }
            let loaded = mailbox
                .wait_for(Option::is_some)
                .await
                .ok()
                .and_then(|it| it.clone());
            if let Some(handle) = loaded.and_then(RunHandle::lease) {
                return Ok(handle);
            }
            // It is leaving memory, or another caller failed to load it.
            let _ = mailbox.wait_for(|_| false).await;
        }
    }

    /// Finds the run's slot, or makes one with a task that loads the run and then drives it.
    fn slot(
        &self,
        id: &str,
        fresh: &mut Option<Machine<M>>,
    ) -> (MailboxWatch<M>, Option<Loading<M>>) {
        let mut live = lock(&self.live);
        if let Some(slot) = live.get(id) {
            return (slot.mailbox.clone(), None);
        }
        let (publish, mailbox) = watch::channel(None);
        let ((stop, stopped), (reply, loading)) = (oneshot::channel(), oneshot::channel());
        let slot = Slot {
            mailbox: mailbox.clone(),
            stop: Some(stop),
        };
        live.insert(id.to_owned(), slot);
        drop(live);

        let tenancy = Tenancy {
            id: id.to_owned(),
            live: Arc::downgrade(&self.live),
            mailbox: publish,
        };
        let mut journal = Journal::new(self.store.clone(), id);
        journal.migrate = self.migrate.clone();
        let load = Box::pin(load(journal, fresh.take(), self.make.clone()));
        let stranded = self.stranded.clone();
        tokio::spawn(async move {
            let run = match load.await {
                Ok(run) => run,
                Err(error) => return drop(reply.send(Err(error))),
            };
            let _ = reply.send(Ok(RunHandle::new(&run.driver.mailbox, Claim::Lease)));
            tenancy
                .mailbox
                .send_replace(Some(run.driver.mailbox.clone()));
            tokio::select! {
                biased;
                _ = stopped => {}
                is_saved = tend(run) => if !is_saved {
                    lock(&stranded).insert(tenancy.id.clone());
                },
            }
            drop(tenancy);
        });
        (mailbox, Some(loading))
    }
}

type MailboxWatch<M> = watch::Receiver<Option<Arc<Mailbox<M>>>>;
type Loading<M> = oneshot::Receiver<Result<RunHandle<M>, Error>>;

async fn load<M: Runnable>(
    mut journal: Journal,
    fresh: Option<Machine<M>>,
    make: Arc<Make<M>>,
) -> Result<Run<M>, Error> {
    let position = match fresh {
        None => journal.load().await?.0,
        Some(mut machine) => {
            let now = clock::now();
            machine.start_timers(now);
            let ledger = Ledger {
                at: clock::nanos(now),
                ..Ledger::default()
            };
            let stored = journal.open(&machine, &ledger).await?;
            stored.unwrap_or(Position { machine, ledger })
        }
    };
    let made = catch_unwind(AssertUnwindSafe(|| make(journal.id(), position.machine)));
    let mut run = made.map_err(|panic| Error::panicked("making the run", panic))?;
    run.driver.adopt(journal, position.ledger);
    Ok(run)
}

/// Drives a run until nobody needs it in memory. An error pauses its work, and no more: the host's
/// next event, or a timer, may well get it past the cause.
///
/// Gives `false` if it had to stop because the run could be neither written nor read back.
async fn tend<M: Runnable>(mut run: Run<M>) -> bool {
    let driver = &mut *run.driver;
    driver.unpause();
    while let Err(error) = driver.drive(Until::Unleased).await {
        // A failed decision's message quotes what the model sent.
        let is_private = matches!(error, Error::Decision(_)) && !driver.traces_content;
        let why = if is_private {
            format!("a decision failed: {}", error.code())
        } else {
            error.to_string()
        };
        tracing::error!(run = &*driver.id, error = why, "the run stopped");
        let was_running = driver.journal.as_deref().is_some_and(Journal::is_running);
        Box::pin(driver.pause(&error)).await;
        if !driver.has_machine() {
            let (machine, error) = (None, Some(error));
            driver.mailbox.close(Rest { machine, error });
            return false;
        }
        driver.retry_after(&error, RETRY);
        // A process that only sent an event may be gone, and nobody else would finish the work.
        if let Some(journal) = &driver.journal
            && error.is_conflict()
            && was_running
            && Box::pin(journal.ends_with_host()).await
        {
            driver.unpause();
        }
    }
    true
}

impl<M: Runnable> Clone for Service<M> {
    fn clone(&self) -> Self {
        Service {
            store: self.store.clone(),
            make: self.make.clone(),
            migrate: self.migrate.clone(),
            live: self.live.clone(),
            stranded: self.stranded.clone(),
        }
    }
}

impl<M: Runnable> fmt::Debug for Service<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, live) = (&M::chart().name, lock(&self.live).len());
        write!(f, "Service<{name}>({live} runs in memory)")
    }
}
