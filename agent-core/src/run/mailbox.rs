//! What a driver shares with its handles and its tasks.
//!
//! One lock and one queue, both empty while the run waits: a channel's buffers would outweigh all
//! the rest of a waiting run. Nothing of the user's is called or dropped under that lock.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};
use std::task::{Context, Poll, Waker};
use std::time::SystemTime;

use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::clock;
use super::engine::{Command, Engine, Payload, Signal, TaskId, Verdict};
use super::error::Error;
use super::journal::Cursor;
use super::observer::{Feed, Update};
use crate::decide::{Decision, DecisionError};
use crate::invocation::{HostRequest, lock};
use crate::machine::{Definition, Machine};

/// The most events and answers that are queued for one run. Further ones wait for room, and
/// are withdrawn if their futures are dropped first.
pub const MAILBOX_CAPACITY: usize = 1024;

pub(super) enum Letter<M: Definition> {
    Command(Command<M::Event>, Replier<M>),
    /// An event that waits until the machine accepts it.
    SendWhenAccepted(M::Event, Replier<M>),
    Watch(Watcher<M>),
    AwaitIdle(oneshot::Sender<Result<(), Error>>),
    /// Feeds an observer from the journal's end, and says where that is.
    Follow(Feed, oneshot::Sender<Result<Cursor, Error>>),
    /// The run is to do what is due, with this permit. It must read the store first if it may be stale.
    Wake(Option<OwnedSemaphorePermit>, bool),
    Task(TaskId, Box<FromTask<M>>),
}

/// What a task posts to its shell.
#[allow(missing_debug_implementations)]
pub enum FromTask<M: Definition> {
    /// For the engine, with where its verdict goes if the task waits for that.
    Signal(Signal<Payload<M>>, Option<Replier<M>>),
    /// How a decision ended.
    Decided(Result<Decision<M::Event>, DecisionError>),
    /// Would the machine take this event from a model?
    Check(M::Event, oneshot::Sender<Result<M::Event, String>>),
}

pub(super) type Replier<M> = oneshot::Sender<Verdict<<M as Definition>::Event>>;

/// Says whether it has seen enough, or has been given up.
pub(super) type Watcher<M> = Box<dyn FnMut(WatcherInput<'_, M>) -> bool + Send>;

pub(super) enum WatcherInput<'a, M: Definition> {
    Machine(&'a Machine<M>),
    /// There is no machine to look at.
    Failure(&'a Error),
    Nothing,
}

impl<M: Definition> Letter<M> {
    /// Whether it counts against [`MAILBOX_CAPACITY`].
    fn takes_room(&self) -> bool {
        matches!(self, Letter::Command(..) | Letter::SendWhenAccepted(..))
    }

    fn is_withdrawn(&self) -> bool {
        matches!(self, Letter::Command(_, it) | Letter::SendWhenAccepted(_, it) if it.is_closed())
    }

    /// Whether it looks at the machine, and so must wait until that is committed.
    fn is_a_read(&self) -> bool {
        match self {
            Letter::Watch(_) | Letter::Follow(..) => true,
            Letter::Task(_, from) => matches!(**from, FromTask::Check(..)),
            _ => false,
        }
    }
}

pub(super) struct Mailbox<M: Definition> {
    contents: Mutex<Contents<M>>,
    /// The run, while it has returned from its `await`. Handles read it under this lock.
    resting: RwLock<Option<Arc<Engine<M>>>>,
}

pub(super) struct Contents<M: Definition> {
    /// Each with the time of its arrival.
    letters: VecDeque<(SystemTime, Letter<M>)>,
    /// How many of those take room.
    queued: u32,
    /// The letters that wait for room, oldest first.
    overflow: VecDeque<Letter<M>>,
    /// Set only while the driver waits, so that work inside its task does not wake it needlessly.
    waker: Option<Waker>,
    /// Whether something other than a letter needs the driver's attention.
    is_nudged: bool,
    is_closed: bool,
    is_abandoned: bool,
    /// Why it is closed, if that is for an error.
    pub error: Option<Box<Error>>,
    pub observers: Vec<Feed>,
    pub requests: Vec<HostRequest>,
    /// The handles of each [`HandleKind`].
    claims: [u32; 2],
}

/// Why a handle keeps the run alive.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum HandleKind {
    /// An event may yet come.
    Handle,
    /// A service keeps the run in memory.
    Residence,
}

impl<M: Definition> Mailbox<M> {
    pub fn new() -> Arc<Self> {
        let contents = Mutex::new(Contents {
            letters: VecDeque::new(),
            queued: 0,
            overflow: VecDeque::new(),
            waker: None,
            is_nudged: false,
            is_closed: false,
            is_abandoned: false,
            error: None,
            observers: Vec::new(),
            requests: Vec::new(),
            claims: [0; 2],
        });
        Arc::new(Mailbox {
            contents,
            resting: RwLock::new(None),
        })
    }

    pub fn contents(&self) -> MutexGuard<'_, Contents<M>> {
        lock(&self.contents)
    }

    /// Hands the letter back if no driver is listening. A task's waits for the next one.
    pub fn post(&self, letter: Letter<M>) -> Result<(), Letter<M>> {
        let mut contents = self.contents();
        let can_wait = matches!(letter, Letter::Task(..)) && !contents.is_abandoned;
        if contents.is_closed && !can_wait {
            return Err(letter);
        }
        if !letter.takes_room() || (contents.queued as usize) < MAILBOX_CAPACITY {
            contents.push(letter);
            wake(contents);
            return Ok(());
        }
        let (overflow, mut withdrawn) = (&mut contents.overflow, VecDeque::new());
        if overflow.len() == overflow.capacity() {
            (withdrawn, *overflow) = overflow.drain(..).partition(Letter::is_withdrawn);
            overflow.reserve(overflow.len());
        }
        overflow.push_back(letter);
        drop(contents);
        drop(withdrawn);
        Ok(())
    }

    /// Begins a round of the driver's, and says how many letters are waiting.
    pub fn begin_round(&self) -> usize {
        let mut contents = self.contents();
        (contents.is_nudged, contents.waker) = (false, None);
        contents.letters.len()
    }

    /// When the next letter arrived, and whether it looks at the machine.
    pub fn peek(&self) -> Option<(SystemTime, bool)> {
        let contents = self.contents();
        (contents.letters.front()).map(|(at, letter)| (*at, letter.is_a_read()))
    }

    /// Whether the next letter is from the host.
    pub fn is_hosts_turn(&self) -> bool {
        let contents = self.contents();
        let next = contents.letters.front();
        !matches!(next, Some((_, Letter::Task(..) | Letter::Wake(..))))
    }

    pub fn take(&self) -> Option<Letter<M>> {
        let mut contents = self.contents();
        let (_, letter) = contents.letters.pop_front()?;
        contents.queued -= u32::from(letter.takes_room());
        let mut withdrawn = Vec::new();
        while (contents.queued as usize) < MAILBOX_CAPACITY
            && let Some(next) = contents.overflow.pop_front()
        {
            match next.is_withdrawn() {
                true => withdrawn.push(next),
                false => contents.push(next),
            }
        }
        if contents.letters.is_empty() {
            (contents.letters, contents.overflow) = Default::default();
        }
        drop(contents);
        Some(letter)
    }

    pub fn is_quiet(&self) -> bool {
        self.contents().is_quiet()
    }

    pub fn stop_waiting(&self) {
        self.contents().waker = None;
    }

    /// Ready once there is a letter, or anything else for the driver to look at.
    pub fn poll_news(&self, cx: &Context<'_>) -> Poll<()> {
        let mut contents = self.contents();
        if !contents.is_quiet() {
            return Poll::Ready(());
        }
        contents.waker = Some(cx.waker().clone());
        Poll::Pending
    }

    /// Stops listening to the host, unless a letter has come or a handle has `unless_claimed`.
    pub fn try_close(&self, unless_claimed: Option<HandleKind>) -> bool {
        let mut contents = self.contents();
        contents.is_closed = !contents.is_claimed(unless_claimed) && contents.is_quiet();
        contents.is_closed
    }

    /// Stops listening to the host, and refuses its letters that are waiting.
    pub fn close(&self, error: Error) {
        let mut contents = self.contents();
        contents.is_closed = true;
        contents.error.get_or_insert(Box::new(error));
        contents.observers = Vec::new();
        let is_kept = !contents.is_abandoned;
        let (kept, turned_away): (VecDeque<_>, VecDeque<_>) = mem::take(&mut contents.letters)
            .into_iter()
            .partition(|(_, letter)| is_kept && matches!(letter, Letter::Task(..)));
        (contents.letters, contents.queued) = (kept, 0);
        let overflow = mem::take(&mut contents.overflow);
        drop(contents);
        drop((turned_away, overflow));
    }

    /// The driver is gone for good.
    pub fn abandon(&self) {
        let mut contents = self.contents();
        contents.is_abandoned = true;
        let had_returned = contents.is_closed && contents.error.is_none();
        drop(contents);
        self.close(Error::NotRunning);
        self.contents().error.take_if(|_| had_returned);
    }

    /// Lets handles read a run that has returned.
    pub fn leave(&self, run: Arc<Engine<M>>) {
        *self.resting.write().unwrap_or_else(PoisonError::into_inner) = Some(run);
    }

    /// Takes that run back once no handle is reading it, and listens again.
    pub fn reopen(&self) {
        let mut resting = self.resting.write().unwrap_or_else(PoisonError::into_inner);
        *resting = None;
        let mut contents = self.contents();
        (contents.is_closed, contents.error) = (false, None);
    }

    /// Looks at the machine of a run that has returned, if it has one.
    pub fn read_resting<T>(&self, look: impl FnOnce(&Machine<M>) -> T) -> Option<T> {
        let resting = self.resting.read().unwrap_or_else(PoisonError::into_inner);
        let run = resting.as_ref().filter(|run| run.is_ready())?;
        Some(look(run.machine()))
    }

    pub fn claim(&self, claim: HandleKind) {
        self.contents().claims[claim as usize] += 1;
    }

    /// As [`claim`](Self::claim), but only while a driver is listening.
    pub fn try_claim(&self, claim: HandleKind) -> bool {
        let mut contents = self.contents();
        contents.claims[claim as usize] += u32::from(!contents.is_closed);
        !contents.is_closed
    }

    pub fn release(&self, claim: HandleKind) {
        let mut contents = self.contents();
        contents.claims[claim as usize] -= 1;
        if contents.claims[claim as usize] == 0 {
            contents.is_nudged = true;
            wake(contents);
        }
    }

    /// Wakes the driver to check its state again.
    pub fn nudge(&self) {
        let mut contents = self.contents();
        contents.is_nudged = true;
        wake(contents);
    }

    /// Drops the feed at once if nothing more can happen.
    pub fn add_observer(&self, feed: Feed) {
        let is_over = self.read_resting(Machine::is_finished) == Some(true);
        let mut contents = self.contents();
        if !contents.is_abandoned && !is_over {
            contents.observers.retain(Feed::has_reader);
            contents.observers.push(feed);
            // A service's run stays loaded after it has finished, and only its driver knows that it has.
            contents.is_nudged = true;
            wake(contents);
        }
    }

    pub fn is_observed(&self) -> bool {
        self.contents().observers.iter().any(Feed::has_reader)
    }

    /// Builds the update only if someone is listening.
    pub fn announce(&self, update: impl FnOnce() -> Update) {
        let observers = &mut self.contents().observers;
        observers.retain(Feed::has_reader);
        if !observers.is_empty() {
            let update = update();
            let takers = observers
                .iter()
                .filter(|feed| !feed.follows || update.is_ephemeral());
            takers.for_each(|feed| feed.push(&update));
        }
    }

    /// Gives what has been committed to those who follow the journal. Other observers have heard
    /// what this driver did, and need only what another process did.
    pub fn announce_journal(&self, is_own: bool, updates: impl FnOnce() -> Vec<Update>) {
        if !(self.contents().observers.iter())
            .any(|feed| feed.has_reader() && (feed.follows || !is_own))
        {
            return;
        }
        let updates = updates();
        for feed in &self.contents().observers {
            let is_news = |update: &&Update| {
                feed.follows
                    || !is_own
                        && matches!(
                            update,
                            Update::Transition(_) | Update::Progress(_) | Update::Stopped(_)
                        )
            };
            updates
                .iter()
                .filter(is_news)
                .for_each(|update| feed.push(update));
        }
    }
}

impl<M: Definition> Contents<M> {
    fn push(&mut self, letter: Letter<M>) {
        self.queued += u32::from(letter.takes_room());
        self.letters.push_back((clock::now(), letter));
    }

    fn is_claimed(&self, claim: Option<HandleKind>) -> bool {
        claim.is_some_and(|claim| self.claims[claim as usize] > 0)
    }

    fn is_quiet(&self) -> bool {
        self.letters.is_empty() && !self.is_nudged
    }
}

fn wake<M: Definition>(mut contents: MutexGuard<'_, Contents<M>>) {
    let waker = contents.waker.take();
    drop(contents);
    if let Some(waker) = waker {
        waker.wake();
    }
}
