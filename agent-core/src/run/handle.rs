//! Reaching a run from other tasks.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use tokio::sync::oneshot;

use super::driver::Permit;
use super::engine::{Ack, Command, Verdict};
use super::error::{Error, SendError};
use super::journal::Cursor;
use super::mailbox::{HandleKind, Letter, Mailbox, Replier, WatcherInput};
use super::observer::Observer;
use super::runnable::Runnable;
use crate::invocation::{Answer, HostRequest};
use crate::machine::Machine;

/// Sends a run events, answers its requests and watches it, from any task. Clones are cheap.
///
/// Each call is queued when it is made, in order, and its future waits for the run to get to it.
/// An event or an answer that finds [`MAILBOX_CAPACITY`](super::MAILBOX_CAPACITY) others queued
/// waits for room, while reads go past it. Dropping its future then withdraws it.
///
/// Once the run has returned from its `await`, calls fail with [`Error::NotRunning`] until it is
/// resumed, but the machine can still be read.
pub struct RunHandle<M: Runnable> {
    mailbox: Arc<Mailbox<M>>,
    claim: HandleKind,
}

type Sent<M, T = ()> = Result<T, SendError<<M as crate::machine::Definition>::Event>>;

impl<M: Runnable> RunHandle<M> {
    pub(super) fn new(mailbox: &Arc<Mailbox<M>>, claim: HandleKind) -> Self {
        mailbox.claim(claim);
        let mailbox = mailbox.clone();
        RunHandle { mailbox, claim }
    }

    /// A service's handle, unless the run has left memory.
    pub(super) fn resident(mailbox: Arc<Mailbox<M>>) -> Option<Self> {
        let claim = HandleKind::Residence;
        (mailbox.try_claim(claim)).then(|| RunHandle { mailbox, claim })
    }

    /// Sends an event, which the machine takes or refuses now. In a durable run, `Ok` means that
    /// the step is committed.
    pub fn send(&self, event: M::Event) -> impl Future<Output = Sent<M>> + Send + use<M> {
        let sent = self.post(|reply| Letter::Command(Command::Send(event, None), reply));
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
        let command = Command::Send(event, Some(key.to_owned()));
        let sent = self.post(|reply| Letter::Command(command, reply));
        async { Ok(sent.await? != Ack::Repeated) }
    }

    /// Sends an event as soon as the machine accepts it, ahead of any decision. It is refused only
    /// if the machine finishes first. Dropping the future withdraws it.
    pub fn send_when_accepted(
        &self,
        event: M::Event,
    ) -> impl Future<Output = Sent<M>> + Send + use<M> {
        let sent = self.post(|reply| Letter::SendWhenAccepted(event, reply));
        async { sent.await.map(drop) }
    }

    /// As [`send`](Self::send), for a model outside the run. The event counts as one of its calls.
    #[cfg(feature = "mcp")]
    pub(crate) async fn send_as_client(&self, event: M::Event) -> Sent<M> {
        let command = Command::SendAsClient(event, Box::default());
        (self.post(|reply| Letter::Command(command, reply)).await).map(drop)
    }

    fn post<F: FnOnce(Replier<M>) -> Letter<M>>(
        &self,
        letter: F,
    ) -> impl Future<Output = Verdict<M::Event>> + Send + use<M, F> {
        let (reply, replied) = oneshot::channel();
        post_or_refuse(&self.mailbox, letter(reply));
        let why = self.why_unanswered();
        async { replied.await.unwrap_or_else(|_| Err(why().into())) }
    }

    /// A service's run has no owner to be told what ended it, such as being deleted.
    fn why_unanswered(&self) -> impl FnOnce() -> Error + Send + use<M> {
        let mailbox = (self.claim == HandleKind::Residence).then(|| self.mailbox.clone());
        || {
            let error = mailbox.and_then(|it| it.contents().error.clone());
            error.map_or(Error::NotRunning, |error| *error)
        }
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
        self.post_command(Command::Answer(key.to_owned(), Box::new(answer), None))
    }

    /// As [`answer`](Self::answer), and the run's [history](super::History::answers) keeps who gave it.
    pub fn answer_as(
        &self,
        who: &str,
        key: &str,
        answer: Answer,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<M> {
        self.post_command(Command::Answer(
            key.to_owned(),
            Box::new(answer),
            Some(who.into()),
        ))
    }

    /// Runs all [stopped](super::Stop) work again, and resets the call limit.
    pub fn retry(&self) -> impl Future<Output = Result<(), Error>> + Send + use<M> {
        self.post_command(Command::Resume(None))
    }

    /// Ends the run permanently, in its current state: its work is dropped, and no arm runs. It can still be
    /// read, and all else gives [`Error::Cancelled`]. A run that has finished is left as it is.
    pub fn cancel(&self) -> impl Future<Output = Result<(), Error>> + Send + use<M> {
        self.post_command(Command::Cancel)
    }

    fn post_command(
        &self,
        command: Command<M::Event>,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<M> {
        let handled = self.post(|reply| Letter::Command(command, reply));
        async { handled.await.map(drop).map_err(SendError::into_error) }
    }

    /// Has a service's run do what is due.
    pub(super) fn wake(&self, permit: Option<Permit>, may_be_stale: bool) {
        let _ = self.mailbox.post(Letter::Wake(permit, may_be_stale));
    }

    /// An observer of the journal, and the cursor that it begins at.
    pub(super) async fn follow(&self) -> Result<(Observer, Cursor), Error> {
        let ((observer, feed), (reply, replied)) = (
            Observer::new(Some(Box::new(self.clone())), true),
            oneshot::channel(),
        );
        let _ = self.mailbox.post(Letter::Follow(feed, reply));
        Ok((observer, replied.await.unwrap_or(Err(Error::NotRunning))?))
    }

    /// Looks at the machine between two steps. It sees every input that any process has acknowledged.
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
        let watcher = Box::new(move |sight: WatcherInput<'_, M>| {
            let seen = match sight {
                WatcherInput::Machine(machine) => {
                    match catch_unwind(AssertUnwindSafe(|| look(machine))) {
                        Ok(None) if machine.is_finished() => Some(Err(Error::Finished {
                            states: machine.to_string(),
                        })),
                        Ok(seen) => seen.map(Ok),
                        Err(panic) => Some(Err(Error::panicked("the closure", panic))),
                    }
                }
                WatcherInput::Failure(error) => Some(Err(error.clone())),
                WatcherInput::Nothing => None,
            };
            if let Some(seen) = seen
                && let Some(reply) = reply.take()
            {
                let _ = reply.send(seen);
            }
            reply.as_ref().is_none_or(oneshot::Sender::is_closed)
        });
        if let Err(Letter::Watch(mut watcher)) = self.mailbox.post(Letter::Watch(watcher)) {
            (self.mailbox).read_resting(|machine| watcher(WatcherInput::Machine(machine)));
        }
        let why = self.why_unanswered();
        async { replied.await.unwrap_or_else(|_| Err(why())) }
    }

    /// Waits until no actor or decision is running. If an error stopped the run, it gives that.
    pub fn idle(&self) -> impl Future<Output = Result<(), Error>> + Send + use<M> {
        let (reply, replied) = oneshot::channel();
        let _ = self.mailbox.post(Letter::AwaitIdle(reply));
        let mailbox = self.mailbox.clone();
        async move {
            replied.await.unwrap_or_else(|_| {
                let error = mailbox.contents().error.clone();
                error.map_or(Ok(()), |error| Err(*error))
            })
        }
    }

    /// Every [`Update`](super::Update) from now on. While a run is observed, its models stream.
    pub fn observe(&self) -> Observer {
        let residence = (self.claim == HandleKind::Residence).then(|| Box::new(self.clone()) as _);
        let (observer, feed) = Observer::new(residence, false);
        self.mailbox.add_observer(feed);
        observer
    }
}

/// A run that has returned takes no letters. If it has finished, its machine says so.
fn post_or_refuse<M: Runnable>(mailbox: &Mailbox<M>, letter: Letter<M>) {
    let (event, reply) = match mailbox.post(letter) {
        Err(Letter::Command(Command::Send(event, _) | Command::SendAsClient(event, _), reply))
        | Err(Letter::SendWhenAccepted(event, reply)) => (event, reply),
        _ => return,
    };
    let refusal = |machine: &Machine<M>| {
        machine
            .check(&event)
            .err()
            .filter(|_| machine.is_finished())
    };
    if let Some(refusal) = mailbox.read_resting(refusal).flatten() {
        let _ = reply.send(Err(SendError::Refused { refusal, event }));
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
