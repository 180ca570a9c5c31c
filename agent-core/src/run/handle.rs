//! Reaching a run from other tasks.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use tokio::sync::oneshot;

use super::mailbox::{Claim, Command, Delivery, Mailbox};
use super::{Error, Observer, Runnable, SendError};
use crate::invocation::{Answer, HostRequest};
use crate::machine::Machine;

/// Sends a run events, answers its requests and watches it, from any task. Clones are cheap.
///
/// Each call is queued when it is made, in order, and its future waits for the run to get to it.
/// Once the run has returned from its `await`, calls fail with [`Error::NotRunning`] until it is
/// resumed, but the machine can still be read.
pub struct RunHandle<M: Runnable> {
    mailbox: Arc<Mailbox<M>>,
    claim: Claim,
}

type Sent<M, T = ()> = Result<T, SendError<<M as crate::machine::Definition>::Event>>;

impl<M: Runnable> RunHandle<M> {
    pub(super) fn new(mailbox: &Arc<Mailbox<M>>, claim: Claim) -> Self {
        mailbox.claim(claim);
        let mailbox = mailbox.clone();
        RunHandle { mailbox, claim }
    }

    /// A service's handle, unless the run has left memory.
    pub(super) fn lease(mailbox: Arc<Mailbox<M>>) -> Option<Self> {
        let claim = Claim::Lease;
        (mailbox.try_claim(claim)).then(|| RunHandle { mailbox, claim })
    }

    /// Sends an event, which the machine takes or refuses now. In a durable run, `Ok` means that
    /// the step is committed.
    pub fn send(&self, event: M::Event) -> impl Future<Output = Sent<M>> + Send + use<M> {
        let sent = self.deliver(event, None, false);
        async { sent.await.map(drop) }
    }

    /// As [`send`](Self::send), but the event counts once for each `key`, such as a webhook's id.
    ///
    /// Gives `false` if the run has already taken an event with this key. A refusal does not use
    /// the key up.
    pub fn send_once(
        &self,
        key: &str,
        event: M::Event,
    ) -> impl Future<Output = Sent<M, bool>> + Send + use<M> {
        self.deliver(event, Some(key.trim().to_owned()), false)
    }

    /// Sends an event as soon as the machine accepts it, ahead of any decision. It is refused only
    /// if the machine finishes first. Dropping the future withdraws it.
    pub fn send_when_accepted(
        &self,
        event: M::Event,
    ) -> impl Future<Output = Sent<M>> + Send + use<M> {
        let sent = self.deliver(event, None, true);
        async { sent.await.map(drop) }
    }

    fn deliver(
        &self,
        event: M::Event,
        key: Option<String>,
        is_patient: bool,
    ) -> impl Future<Output = Sent<M, bool>> + Send + use<M> {
        let (reply, replied) = oneshot::channel();
        let delivery = Delivery {
            event,
            key,
            is_patient,
            reply,
        };
        if let Err(Command::Send(Delivery { event, reply, .. })) =
            self.mailbox.post(Command::Send(delivery))
            && let Some(machine) = self
                .resting_machine()
                .filter(|machine| machine.is_finished())
            && let Err(refusal) = machine.check(&event)
        {
            let _ = reply.send(Err(SendError::Refused { refusal, event }));
        }
        async { replied.await.unwrap_or(Err(Error::NotRunning.into())) }
    }

    /// The approvals and other requests that are waiting for an [`answer`](Self::answer).
    pub fn requests(&self) -> Vec<HostRequest> {
        self.mailbox.contents().requests.clone()
    }

    /// Answers the request with this key, and the work that asked goes on.
    pub fn answer(
        &self,
        key: &str,
        answer: Answer,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<M> {
        let (reply, replied) = oneshot::channel();
        let _ = (self.mailbox).post(Command::Answer(Box::new((key.to_owned(), answer)), reply));
        async { replied.await.unwrap_or(Err(Error::NotRunning)) }
    }

    /// Looks at the machine between two steps.
    pub fn read<T, F>(
        &self,
        look: F,
    ) -> impl Future<Output = Result<T, Error>> + Send + use<M, T, F>
    where
        T: Send + 'static,
        F: FnOnce(&Machine<M>) -> T + Send + 'static,
    {
        let mut look = Some(look);
        self.watch(move |machine| look.take().map(|look| look(machine)))
    }

    /// Waits until `holds` is true of the machine: now, or after any step. If the machine finishes
    /// first, it gives [`Error::Finished`].
    pub fn wait_for<F>(
        &self,
        mut holds: F,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<M, F>
    where
        F: FnMut(&Machine<M>) -> bool + Send + 'static,
    {
        self.watch(move |machine| holds(machine).then_some(()))
    }

    fn watch<T, F>(
        &self,
        mut look: F,
    ) -> impl Future<Output = Result<T, Error>> + Send + use<M, T, F>
    where
        T: Send + 'static,
        F: FnMut(&Machine<M>) -> Option<T> + Send + 'static,
    {
        let (reply, replied) = oneshot::channel();
        let mut reply = Some(reply);
        let watcher = Box::new(move |machine: Option<&Machine<M>>| {
            let seen = machine.and_then(|machine| {
                match catch_unwind(AssertUnwindSafe(|| look(machine))) {
                    Ok(None) if machine.is_finished() => Some(Err(Error::Finished {
                        states: machine.to_string(),
                    })),
                    Ok(seen) => seen.map(Ok),
                    Err(panic) => Some(Err(Error::panicked("the closure", panic))),
                }
            });
            if let Some(seen) = seen
                && let Some(reply) = reply.take()
            {
                let _ = reply.send(seen);
            }
            reply.as_ref().is_none_or(oneshot::Sender::is_closed)
        });
        if let Err(Command::Watch(mut watcher)) = self.mailbox.post(Command::Watch(watcher))
            && let Some(machine) = self.resting_machine()
        {
            watcher(Some(&machine));
        }
        async { replied.await.unwrap_or(Err(Error::NotRunning)) }
    }

    /// Waits until no actor or decision is running. If an error stopped the run, it gives that.
    pub fn idle(&self) -> impl Future<Output = Result<(), Error>> + Send + use<M> {
        let (reply, replied) = oneshot::channel();
        let _ = self.mailbox.post(Command::AwaitIdle(reply));
        let mailbox = self.mailbox.clone();
        async move {
            replied.await.unwrap_or_else(|_| {
                let contents = mailbox.contents();
                let rest = contents.rest.as_ref().ok_or(Error::NotRunning)?;
                rest.error.clone().map_or(Ok(()), Err)
            })
        }
    }

    /// Every [`Update`](super::Update) from now on. While a run is observed, its models stream.
    pub fn observe(&self) -> Observer {
        let lease = (self.claim == Claim::Lease).then(|| Box::new(self.clone()) as _);
        let (observer, feed) = Observer::new(lease);
        self.mailbox.add_observer(feed);
        observer
    }

    fn resting_machine(&self) -> Option<Arc<Machine<M>>> {
        self.mailbox.contents().rest.as_ref()?.machine.clone()
    }
}

impl<M: Runnable> Clone for RunHandle<M> {
    fn clone(&self) -> Self {
        Self::new(&self.mailbox, self.claim)
    }
}

impl<M: Runnable> Drop for RunHandle<M> {
    fn drop(&mut self) {
        self.mailbox.release(self.claim);
    }
}

impl<M: Runnable> fmt::Debug for RunHandle<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RunHandle<{}>", M::chart().name)
    }
}
