//! What a driver shares with its handles and its work.
//!
//! One lock and one queue, both empty while the run waits: a channel's buffers would outweigh all
//! the rest of a waiting run. Nothing of the user's is called or dropped under the lock.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};

use tokio::sync::oneshot;

use super::driver::Signal;
use super::observer::{Feed, Update};
use super::store::Summary;
use super::{Error, Runnable, SendError, lock};
use crate::invocation::{Answer, HostRequest};
use crate::machine::Machine;

pub(super) enum Command<M: Runnable> {
    Send(Delivery<M>),
    Answer(Box<(String, Answer)>, Reply<()>),
    Watch(Watcher<M>),
    AwaitIdle(Reply<()>),
    /// What the store was seen to hold, which another process may have written.
    Refresh(Box<Summary>),
    /// From the job with this serial number.
    Signal(u64, Box<Signal<M>>),
}

pub(super) type Reply<T, E = Error> = oneshot::Sender<Result<T, E>>;

/// Looks at the machine, if it is given one, and says whether it has seen enough or been given up.
pub(super) type Watcher<M> = Box<dyn FnMut(Option<&Machine<M>>) -> bool + Send>;

/// An event from the host.
pub(super) struct Delivery<M: Runnable> {
    pub event: M::Event,
    pub key: Option<String>,
    /// Whether it waits until it is accepted.
    pub is_patient: bool,
    /// Told whether the event was new.
    pub reply: Reply<bool, SendError<M::Event>>,
}

pub(super) struct Mailbox<M: Runnable> {
    contents: Mutex<Contents<M>>,
}

pub(super) struct Contents<M: Runnable> {
    commands: VecDeque<Command<M>>,
    /// Set only while the driver waits, so that work inside its task does not wake it needlessly.
    waker: Option<Waker>,
    /// Whether something other than a command needs the driver's attention.
    is_nudged: bool,
    is_abandoned: bool,
    /// Set while no driver is listening.
    pub rest: Option<Box<Rest<M>>>,
    pub observers: Vec<Feed>,
    pub requests: Vec<HostRequest>,
    /// The handles of each [`Claim`].
    claims: [u32; 2],
}

/// How a run was left.
pub(super) struct Rest<M: Runnable> {
    pub machine: Option<Arc<Machine<M>>>,
    pub error: Option<Error>,
}

/// What a handle's existence means to the run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Claim {
    /// An event may yet come.
    Handle,
    /// A service keeps the run in memory.
    Lease,
}

impl<M: Runnable> Mailbox<M> {
    pub fn new() -> Arc<Self> {
        let contents = Mutex::new(Contents {
            commands: VecDeque::new(),
            waker: None,
            is_nudged: false,
            is_abandoned: false,
            rest: None,
            observers: Vec::new(),
            requests: Vec::new(),
            claims: [0; 2],
        });
        Arc::new(Mailbox { contents })
    }

    pub fn contents(&self) -> MutexGuard<'_, Contents<M>> {
        lock(&self.contents)
    }

    /// Hands the command back if no driver is listening. Signals wait for the next one.
    pub fn post(&self, command: Command<M>) -> Result<(), Command<M>> {
        let mut contents = self.contents();
        let can_wait = matches!(command, Command::Signal(..)) && !contents.is_abandoned;
        if contents.rest.is_some() && !can_wait {
            return Err(command);
        }
        contents.commands.push_back(command);
        wake(contents);
        Ok(())
    }

    pub fn nudge(&self) {
        let mut contents = self.contents();
        contents.is_nudged = true;
        wake(contents);
    }

    /// Begins a round of the driver's, and says how many commands are waiting.
    pub fn begin_round(&self) -> usize {
        let mut contents = self.contents();
        (contents.is_nudged, contents.waker) = (false, None);
        contents.commands.len()
    }

    pub fn take(&self) -> Option<Command<M>> {
        let commands = &mut self.contents().commands;
        let command = commands.pop_front();
        if commands.is_empty() {
            commands.shrink_to_fit();
        }
        command
    }

    pub fn is_quiet(&self) -> bool {
        self.contents().is_quiet()
    }

    pub fn stop_waiting(&self) {
        self.contents().waker = None;
    }

    pub fn poll_stirred(&self, cx: &Context<'_>) -> Poll<()> {
        let mut contents = self.contents();
        if !contents.is_quiet() {
            return Poll::Ready(());
        }
        contents.waker = Some(cx.waker().clone());
        Poll::Pending
    }

    /// Stops listening, unless a command has come or a handle has `unless_claimed`.
    pub fn try_close(&self, machine: &Arc<Machine<M>>, unless_claimed: Option<Claim>) -> bool {
        let mut contents = self.contents();
        if contents.is_claimed(unless_claimed) || !contents.is_quiet() {
            return false;
        }
        let (machine, error) = (Some(machine.clone()), None);
        contents.rest = Some(Box::new(Rest { machine, error }));
        true
    }

    /// Stops listening, and turns away the host's commands that are waiting.
    pub fn close(&self, rest: Rest<M>) {
        let mut contents = self.contents();
        let earlier = contents.rest.replace(Box::new(rest));
        let is_signal = |command: &Command<M>| matches!(command, Command::Signal(..));
        let (signals, turned_away) = mem::take(&mut contents.commands)
            .into_iter()
            .partition(is_signal);
        contents.commands = signals;
        drop(contents);
        drop::<(_, VecDeque<_>)>((earlier, turned_away));
    }

    pub fn reopen(&self) {
        let rest = self.contents().rest.take();
        drop(rest);
    }

    pub fn is_claimed(&self, claim: Option<Claim>) -> bool {
        self.contents().is_claimed(claim)
    }

    pub fn claim(&self, claim: Claim) {
        self.contents().claims[claim as usize] += 1;
    }

    /// As [`claim`](Self::claim), but only while a driver is listening.
    pub fn try_claim(&self, claim: Claim) -> bool {
        let mut contents = self.contents();
        let is_open = contents.rest.is_none();
        contents.claims[claim as usize] += u32::from(is_open);
        is_open
    }

    pub fn release(&self, claim: Claim) {
        let mut contents = self.contents();
        contents.claims[claim as usize] -= 1;
        if contents.claims[claim as usize] == 0 {
            contents.is_nudged = true;
            wake(contents);
        }
    }

    /// Drops the feed at once if nothing more can happen.
    pub fn add_observer(&self, feed: Feed) {
        let mut contents = self.contents();
        let is_over = |rest: &Rest<M>| rest.machine.as_ref().is_some_and(|it| it.is_finished());
        if !contents.is_abandoned && !contents.rest.as_deref().is_some_and(is_over) {
            contents.observers.retain(Feed::is_heard);
            contents.observers.push(feed);
            // A service's run stays on after it has finished, and only its driver knows that it has.
            contents.is_nudged = true;
            wake(contents);
        }
    }

    /// The driver is gone for good.
    pub fn abandon(&self) {
        let mut contents = self.contents();
        contents.is_abandoned = true;
        let (machine, error) = (None, Some(Error::NotRunning));
        (contents.rest).get_or_insert_with(|| Box::new(Rest { machine, error }));
        contents.observers = Vec::new();
        let commands = mem::take(&mut contents.commands);
        drop(contents);
        drop(commands);
    }

    pub fn is_observed(&self) -> bool {
        self.contents().observers.iter().any(Feed::is_heard)
    }

    /// Builds the update only if someone is listening.
    pub fn announce(&self, update: impl FnOnce() -> Update) {
        let observers = &mut self.contents().observers;
        observers.retain(Feed::is_heard);
        if !observers.is_empty() {
            let update = update();
            observers.iter().for_each(|feed| feed.push(&update));
        }
    }
}

impl<M: Runnable> Contents<M> {
    fn is_claimed(&self, claim: Option<Claim>) -> bool {
        claim.is_some_and(|claim| self.claims[claim as usize] > 0)
    }

    fn is_quiet(&self) -> bool {
        self.commands.is_empty() && !self.is_nudged
    }
}

fn wake<M: Runnable>(mut contents: MutexGuard<'_, Contents<M>>) {
    let waker = contents.waker.take();
    drop(contents);
    if let Some(waker) = waker {
        waker.wake();
    }
}
