//! What a machine waits for, and what a step asks its driver to do about it.

use std::collections::VecDeque;
use std::fmt;
use std::time::{Duration, SystemTime};

use agent_chart::table::uses;
use agent_chart::{ArmId, StateId, WaitId};
use serde::{Deserialize, Serialize};

use super::definition::Definition;
use super::event::Event;
use super::seen::{Changes, Revision};

/// Longer timers are cut to this, so that every deadline can be stored and slept on.
const LONGEST_TIMER: Duration = Duration::from_secs(100 * 366 * 24 * 60 * 60);

/// An input that is taken this long after its stamp enters its states at the later time.
const LATE: Duration = Duration::from_secs(1);

/// Numbers each call, timer and model turn that a machine starts, from 1. A state that is entered
/// again gets new numbers, which is how a late result is distinguished from a current one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct WorkId(pub u64);

impl fmt::Display for WorkId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// An actor call or a timer that an active state is waiting for.
#[non_exhaustive]
pub struct Work<M: Definition> {
    /// Names it in an [`Input`] and an [`Effect`].
    pub id: WorkId,
    /// The state that started it.
    pub state: StateId,
    /// Its place in the chart.
    pub wait: WaitId,
    /// What to do.
    pub job: Job<M>,
}

/// What a driver does for a piece of [`Work`].
pub enum Job<M: Definition> {
    /// Call this actor, and give its result as [`Input::Reply`].
    Actor(M::Call),
    /// Give [`Input::Timer`] when the time is up.
    Timer {
        /// The duration, as evaluated on entry.
        after: Duration,
        /// When it falls due: `None` until a driver has told the machine the time.
        deadline: Option<SystemTime>,
    },
}

impl<M: Definition> Work<M> {
    /// When it falls due, if it is a timer that a driver has started.
    pub(crate) fn deadline(&self) -> Option<SystemTime> {
        match self.job {
            Job::Timer { deadline, .. } => deadline,
            Job::Actor(_) => None,
        }
    }
}

impl<M: Definition> Clone for Work<M> {
    fn clone(&self) -> Self {
        let job = match self.job {
            Job::Actor(ref call) => Job::Actor(call.clone()),
            Job::Timer { after, deadline } => Job::Timer { after, deadline },
        };
        Work { job, ..*self }
    }
}

/// What [`Machine::step`](super::Machine::step) takes.
#[non_exhaustive]
pub enum Input<M: Definition> {
    /// An event.
    Event(M::Event),
    /// The result of a pending actor.
    Reply(WorkId, M::Reply),
    /// A pending timer has fallen due.
    Timer(WorkId),
    /// A pending call was under way at a crash, and is not to be made again. An actor's
    /// `unknown!()` arm takes this.
    Unknown(WorkId),
    /// What became of a model's turn, or of one of its calls.
    #[doc(hidden)]
    #[cfg(feature = "run")]
    Model(WorkId, Box<super::agent::ModelInput>),
}

// These are by hand, since events and actors' values need not be `Debug`.
impl<M: Definition> fmt::Debug for Work<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Work")
            .field("id", &self.id)
            .field("state", &M::chart().states[self.state].name)
            .field("job", &self.job)
            .finish_non_exhaustive()
    }
}

impl<M: Definition> fmt::Debug for Job<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Job::Actor(_) => f.debug_tuple("Actor").finish_non_exhaustive(),
            Job::Timer { after, deadline } => f
                .debug_struct("Timer")
                .field("after", after)
                .field("deadline", deadline)
                .finish(),
        }
    }
}

impl<M: Definition> fmt::Debug for Input<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Input::Event(event) => write!(f, "Event({})", event.type_name()),
            Input::Reply(id, _) => write!(f, "Reply({id}, ..)"),
            Input::Timer(id) => write!(f, "Timer({id})"),
            Input::Unknown(id) => write!(f, "Unknown({id})"),
            #[cfg(feature = "run")]
            Input::Model(id, _) => write!(f, "Model({id}, ..)"),
        }
    }
}

/// What one input did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// Every state left, arm taken and state entered, in order, transient states included.
    pub moves: Vec<Move>,
    /// What the driver must do now: cancellations, then starts. Work that began and ended
    /// within the step is in neither.
    pub effects: Vec<Effect>,
}

impl Step {
    /// The arms that it took, in order.
    pub fn arms(&self) -> impl Iterator<Item = ArmId> + '_ {
        self.moves.iter().filter_map(|each| match *each {
            Move::Take(arm) => Some(arm),
            _ => None,
        })
    }
}

/// One part of a [`Step`]. The ids index the machine's [`Chart`](agent_chart::Chart).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Move {
    /// This state was left.
    Exit(StateId),
    /// This arm's body ran.
    Take(ArmId),
    /// This state was entered.
    Enter(StateId),
}

/// A change to [`Machine::pending`](super::Machine::pending).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Begin this work.
    Start(WorkId),
    /// Stop this work: its state was left.
    Cancel(WorkId),
}

/// An input that the machine gave itself.
pub(super) enum Queued<E> {
    Raised(E),
    Done(StateId),
}

/// What actions have asked for: pending work, and raised events.
#[doc(hidden)]
#[allow(missing_debug_implementations)]
pub struct Agenda<M: Definition> {
    /// The stamp of the input in hand.
    pub now: Option<SystemTime>,
    /// How long after `now` the input is being taken.
    pub(super) lag: Duration,
    pub(super) work: Vec<Work<M>>,
    /// The last [`WorkId`] given out.
    pub(super) started: u64,
    pub(super) queue: VecDeque<Queued<M::Event>>,
    /// Only for a machine that has a `Seen`.
    seen: Option<Box<(Revision, Changes)>>,
    #[cfg(feature = "run")]
    pub(super) agents: Option<Box<super::agent::Agents>>,
}

impl<M: Definition> Agenda<M> {
    /// Takes its room now, so that steps do not allocate.
    pub(super) fn new(started: u64) -> Self {
        let queues = M::TABLE.uses(uses::RAISE | uses::DONE);
        Agenda {
            now: None,
            lag: Duration::ZERO,
            work: Vec::with_capacity(M::TABLE.waits),
            started,
            queue: VecDeque::with_capacity(if queues { 4 } else { 0 }),
            seen: M::TABLE.seen.then(Box::default),
            #[cfg(feature = "run")]
            agents: None,
        }
    }

    pub(super) fn revision(&self) -> Revision {
        self.seen.as_ref().map(|it| it.0).unwrap_or_default()
    }

    pub(super) fn revision_mut(&mut self) -> &mut Revision {
        &mut self.seen.get_or_insert_default().0
    }

    pub(super) fn note_change(&mut self, each: Move) {
        self.seen.get_or_insert_default().1.note(M::chart(), each);
    }

    pub(super) fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.seen.get_or_insert_default().1)
    }

    pub fn raise(&mut self, event: M::Event) {
        self.queue.push_back(Queued::Raised(event));
    }

    pub fn call(&mut self, state: StateId, wait: WaitId, call: M::Call) {
        self.start(state, wait, Job::Actor(call));
    }

    pub fn after(&mut self, state: StateId, wait: WaitId, after: Duration) {
        // Ignoring a slight lag keeps timers that start one another from drifting.
        let lag = Some(self.lag).filter(|&lag| lag > after / 10);
        let start = self.now.map(|now| deadline(now, lag.unwrap_or_default()));
        let deadline = start.map(|start| deadline(start, after));
        self.start(state, wait, Job::Timer { after, deadline });
    }

    /// Called once the input's own arms have run, and before any state is entered.
    #[inline]
    pub(super) fn catch_up(&mut self) {
        if self.lag >= LATE {
            let lag = std::mem::take(&mut self.lag);
            self.now = self.now.map(|now| deadline(now, lag));
        }
    }

    pub(super) fn next_id(&mut self) -> WorkId {
        self.started += 1;
        WorkId(self.started)
    }

    fn start(&mut self, state: StateId, wait: WaitId, job: Job<M>) {
        let id = self.next_id();
        self.work.push(Work {
            id,
            state,
            wait,
            job,
        });
    }
}

pub(super) fn deadline(now: SystemTime, after: Duration) -> SystemTime {
    now.checked_add(after.min(LONGEST_TIMER)).unwrap_or(now)
}
