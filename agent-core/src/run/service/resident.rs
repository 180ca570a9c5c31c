//! The runs that a service has in memory: loading each once, driving it, and unloading it.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{oneshot, watch};

use super::cache::Cache;
use super::{Service, Setup};
use crate::invocation::lock;
use crate::machine::{Machine, Persist};
use crate::run::clock;
use crate::run::driver::{Driver, Seat, Until};
use crate::run::engine::{Engine, Home};
use crate::run::error::{Error, check_id};
use crate::run::handle::RunHandle;
use crate::run::mailbox::{HandleKind, Mailbox};
use crate::run::runnable::Runnable;
use crate::run::store::{Part, Stored};

pub(super) type Residents<M> = Mutex<HashMap<String, Slot<M>>>;
type MailboxWatch<M> = watch::Receiver<Option<Arc<Mailbox<M>>>>;
type Loading<M> = oneshot::Receiver<Result<RunHandle<M>, Error>>;

/// A run that is in memory, or on its way in or out.
pub(super) struct Slot<M: Runnable> {
    /// Set once the run is loaded, and closed once its task has ended.
    mailbox: MailboxWatch<M>,
    /// Dropping it stops the task.
    stop: Option<oneshot::Sender<()>>,
}

/// The task's end of a [`Slot`], which frees that when the task ends.
struct SlotGuard<M: Runnable> {
    id: String,
    residents: Weak<Residents<M>>,
    mailbox: watch::Sender<Option<Arc<Mailbox<M>>>>,
}

impl<M: Runnable> Drop for SlotGuard<M> {
    fn drop(&mut self) {
        if let Some(residents) = self.residents.upgrade() {
            let slot = lock(&residents).remove(&self.id);
            drop(slot);
        }
    }
}

impl<M: Runnable + Persist> Service<M> {
    /// The run `id` as it is stored now, or else a new one at `fresh`.
    pub(super) async fn open(
        &self,
        id: &str,
        mut fresh: Option<Machine<M>>,
    ) -> Result<RunHandle<M>, Error> {
        loop {
            let (run, is_just_loaded) = self.find(id, &mut fresh).await?;
            if is_just_loaded {
                return Ok(run);
            }
            match run.read(|_| ()).await {
                // Its driver is about to end.
                Err(Error::NotFound(_) | Error::NotRunning) => tokio::task::yield_now().await,
                read => return read.map(|()| run),
            }
        }
    }

    /// The run `id` in memory, and whether this call has loaded it.
    pub(super) async fn find(
        &self,
        id: &str,
        fresh: &mut Option<Machine<M>>,
    ) -> Result<(RunHandle<M>, bool), Error> {
        loop {
            let (mut mailbox, loading) = self.slot(id, fresh);
            if let Some(loading) = loading {
                return Ok((loading.await.unwrap_or(Err(Error::NotRunning))?, true));
            }
            let loaded = mailbox
                .wait_for(Option::is_some)
                .await
                .ok()
                .and_then(|it| it.clone());
            if let Some(handle) = loaded.and_then(RunHandle::resident) {
                return Ok((handle, false));
            }
            // It is leaving memory, or another caller failed to load it.
            let _ = mailbox.wait_for(|_| false).await;
        }
    }

    /// Drops the deleted run `id` from memory, and returns once its work has stopped.
    pub(super) async fn evict(&self, id: &str) {
        let stopping = lock(&self.residents).get_mut(id).map(|slot| {
            slot.stop = None;
            slot.mailbox.clone()
        });
        if let Some(mut mailbox) = stopping {
            let loaded = mailbox.borrow().clone();
            loaded.inspect(|it| it.close(Error::NotFound(id.to_owned())));
            let _ = mailbox.wait_for(|_| false).await;
        }
    }

    /// Has each run in memory look at what it shares with the others.
    pub(super) fn nudge_all(&self) {
        let mailboxes = Vec::from_iter(
            lock(&self.residents)
                .values()
                .filter_map(|it| it.mailbox.borrow().clone()),
        );
        mailboxes.iter().for_each(|mailbox| mailbox.nudge());
    }

    /// Finds the run's slot, or makes one with a task that loads the run and then drives it.
    fn slot(
        &self,
        id: &str,
        fresh: &mut Option<Machine<M>>,
    ) -> (MailboxWatch<M>, Option<Loading<M>>) {
        let mut residents = lock(&self.residents);
        if let Some(slot) = residents.get(id) {
            return (slot.mailbox.clone(), None);
        }
        let (publish, mailbox) = watch::channel(None);
        let ((stop, stopped), (reply, loading)) = (oneshot::channel(), oneshot::channel());
        let slot = Slot {
            mailbox: mailbox.clone(),
            stop: Some(stop),
        };
        residents.insert(id.to_owned(), slot);
        drop(residents);

        let tenancy = SlotGuard {
            id: id.to_owned(),
            residents: Arc::downgrade(&self.residents),
            mailbox: publish,
        };
        let load = Box::pin(load(id.to_owned(), fresh.take(), self.setup.clone()));
        let cache = self.setup.cache.clone();
        tokio::spawn(async move {
            let driver = match load.await {
                Ok(driver) => driver,
                Err(error) => return drop(reply.send(Err(error))),
            };
            let mailbox = &driver.shell.mailbox;
            let _ = reply.send(Ok(RunHandle::new(mailbox, HandleKind::Residence)));
            tenancy.mailbox.send_replace(Some(mailbox.clone()));
            tokio::select! {
                biased;
                _ = stopped => {}
                () = supervise(driver, &cache) => {}
            }
            drop(tenancy);
        });
        (mailbox, Some(loading))
    }
}

/// The stored run `id`, or else a new one at `fresh`, with what `make` adds to it.
async fn load<M: Runnable + Persist>(
    id: String,
    fresh: Option<Machine<M>>,
    setup: Setup<M>,
) -> Result<Box<Driver<M>>, Error> {
    check_id(&id)?;
    let Setup {
        store,
        make,
        migrate,
        owner,
        seats,
        cache,
    } = setup;
    let make = |machine| {
        let made = catch_unwind(AssertUnwindSafe(|| make(&id, machine).driver));
        made.map_err(|panic| Error::panicked("making the run", panic))
    };
    let open = |(bookmark, stored): (_, Stored)| {
        let (driver, now) = ((owner, migrate.clone()), store.time_at(clock::now()));
        let (engine, shell) = Engine::open_from(bookmark, stored, driver, now, |machine| {
            let Driver { engine, shell } = *make(machine)?;
            Ok((engine.into_machine(), shell))
        })?;
        Ok(Box::new(Driver { engine, shell }))
    };
    let (missing, is_start) = (|| Error::NotFound(id.clone()), fresh.is_some());
    let mut driver = match cache.read(&*store, &id).await?.map(open) {
        None => {
            let mut driver = make(fresh.ok_or_else(missing)?)?;
            driver.engine.keep_in(Some(Home::Store(id.clone(), owner)));
            driver
        }
        // In format 1 a checkpoint can be unreadable where the journal is not.
        Some(Err(Error::Value(_))) => {
            let journal = store.read(&id, Part::Journal).await?;
            open((None, journal.ok_or_else(missing)?))?
        }
        Some(opened) => opened?,
    };
    driver
        .shell
        .share(store, &id, owner, Some(Seat::new(seats)));
    driver.shell.migrate = migrate;
    if is_start {
        driver.engine.activate(driver.shell.now());
    }
    driver.get_ready_to_drive().await?;
    Ok(driver)
}

/// Drives a run until nobody needs it in memory. An error stops no more than it must: the host's
/// next event, or a timer, may well get the run past the cause.
async fn supervise<M: Runnable>(mut driver: Box<Driver<M>>, cache: &Cache) {
    while let Err(error) = driver.drive(Until::Unneeded, false).await {
        let run = driver.shell.tasks.run_id();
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
        match error {
            Error::NotFound(_) => tracing::debug!(run, "the run was deleted"),
            Error::Version {
                stored, current, ..
            } if stored > current => {
                tracing::info!(run, "the run has moved to a newer version");
            }
            _ => tracing::error!(run, error = why, "the run stopped"),
        }
        if driver.is_unloadable() {
            return driver.rest(Some(&error));
        }
    }
    let Driver { engine, shell } = *driver;
    if let Some(bookmark) = engine.into_bookmark() {
        cache.insert(&shell.tasks.run_id(), bookmark);
    }
}
