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

use super::builder::Run;
use super::clock;
use super::driver::{Driver, Keeper, NEAR, Scope, Until};
use super::engine::{Engine, RETRY};
use super::error::{Error, check_id};
use super::handle::RunHandle;
use super::journal::{Hook, Migration, check_machine};
use super::mailbox::{Claim, Letter, Mailbox};
use super::runnable::Runnable;
use super::store::{Filter, Part, Status, Store, Summary};
use crate::Failure;
use crate::invocation::lock;
use crate::machine::{Machine, Persist};

/// How often the store is asked for timers, which other processes may have set.
const POLL: Duration = Duration::from_secs(1);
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
        check_id(id)?;
        let filter = Filter {
            prefix: Some(id.to_owned()),
            limit: Some(1),
            ..Filter::default()
        };
        if let Some(run) = self
            .store
            .list(&filter)
            .await?
            .pop()
            .filter(|run| run.id == id)
        {
            check_machine::<M>(id, &run.machine)?;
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
        let (mut failed, mut unread) = (HashMap::new(), BTreeSet::new());
        loop {
            match self.timers_out_of_memory().await {
                Ok(ids) => due.extend(ids),
                Err(error) => tracing::error!(%error, "could not look for timers"),
            }
            failed.retain(|_, at: &mut Instant| at.elapsed() < RETRY);
            due.retain(|id| !failed.contains_key(id));
            due.extend(unread.extract_if(.., |id| !failed.contains_key(id)));
            let wake = |id: String| async move { (self.get(&id).await.err(), id) };
            let mut woken = futures::stream::iter(std::mem::take(&mut due))
                .map(wake)
                .buffer_unordered(LOADS_AT_ONCE);
            while let Some((error, id)) = woken.next().await {
                let Some(error) = error.filter(|error| !matches!(error, Error::NotFound(_))) else {
                    continue;
                };
                tracing::error!(run = id, %error, "could not load a run");
                if error.is_store_outage() {
                    unread.insert(id.clone());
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
                Some(Some(mailbox)) => _ = mailbox.post(Letter::Refresh(Box::new(run))),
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
            if let Some(handle) = loaded.and_then(RunHandle::resident) {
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
        let (store, make, hook) = (self.store.clone(), self.make.clone(), self.migrate.clone());
        let load = Box::pin(load(id.to_owned(), fresh.take(), store, make, hook));
        tokio::spawn(async move {
            let driver = match load.await {
                Ok(driver) => driver,
                Err(error) => return drop(reply.send(Err(error))),
            };
            let mailbox = &driver.shell.mailbox;
            let _ = reply.send(Ok(RunHandle::new(mailbox, Claim::Residence)));
            tenancy.mailbox.send_replace(Some(mailbox.clone()));
            tokio::select! {
                biased;
                _ = stopped => {}
                () = supervise(driver) => {}
            }
            drop(tenancy);
        });
        (mailbox, Some(loading))
    }
}

type MailboxWatch<M> = watch::Receiver<Option<Arc<Mailbox<M>>>>;
type Loading<M> = oneshot::Receiver<Result<RunHandle<M>, Error>>;

/// The stored run `id`, or else a new one at `fresh`, with what `make` adds to it.
async fn load<M: Runnable + Persist>(
    id: String,
    fresh: Option<Machine<M>>,
    store: Arc<dyn Store>,
    make: Arc<Make<M>>,
    hook: Option<Hook>,
) -> Result<Box<Driver<M>>, Error> {
    check_id(&id)?;
    let make = |machine| {
        let made = catch_unwind(AssertUnwindSafe(|| make(&id, machine)));
        made.map_err(|panic| Error::panicked("making the run", panic))
    };
    let open = |stored| {
        let (engine, mut shell) = Engine::open(&stored, hook.clone(), clock::now(), |machine| {
            let Driver { engine, shell } = *make(machine)?.driver;
            Ok((engine.into_machine(), shell))
        })?;
        shell.tasks.scope = Scope::Stored(id.as_str().into());
        shell.keeper = Some(Box::new(Keeper::Store(store.clone())));
        Ok(Box::new(Driver { engine, shell }))
    };
    let missing = || Error::NotFound(id.clone());
    let mut driver = match store.read(&id, Part::Latest).await?.map(open) {
        None => {
            make(fresh.ok_or_else(missing)?)?
                .durable(store.clone(), &id)
                .driver
        }
        // In format 1 a checkpoint can be unreadable where the journal is not.
        Some(Err(Error::Value(_))) => {
            open(store.read(&id, Part::Journal).await?.ok_or_else(missing)?)?
        }
        Some(opened) => opened?,
    };
    driver.shell.migrate = hook;
    driver.get_ready().await?;
    Ok(driver)
}

/// Drives a run until nobody needs it in memory. An error stops no more than it must: the host's
/// next event, or a timer, may well get the run past the cause.
async fn supervise<M: Runnable>(mut driver: Box<Driver<M>>) {
    let mut is_first = true;
    while let Err(error) = driver
        .drive(Until::Unneeded, std::mem::take(&mut is_first))
        .await
    {
        // A failed decision's message quotes what the model sent.
        let why = match error {
            Error::Decision(_) if !driver.shell.tasks.traces_content => {
                format!("a decision failed: {}", error.code())
            }
            Error::Model { .. } if !driver.shell.tasks.traces_content => {
                format!("a model failed: {}", error.code())
            }
            _ => error.to_string(),
        };
        tracing::error!(
            run = driver.shell.tasks.run_id(),
            error = why,
            "the run stopped"
        );
        if !driver.engine.is_ready() && driver.engine.retry_at().is_none() {
            return driver.rest(Some(&error));
        }
    }
}

impl<M: Runnable> Clone for Service<M> {
    fn clone(&self) -> Self {
        Service {
            store: self.store.clone(),
            make: self.make.clone(),
            migrate: self.migrate.clone(),
            live: self.live.clone(),
        }
    }
}

impl<M: Runnable> fmt::Debug for Service<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, live) = (&M::chart().name, lock(&self.live).len());
        write!(f, "Service<{name}>({live} runs in memory)")
    }
}
