//! What a shell tells the engine, and what the engine has a shell do.
//!
//! Temporal's histories hold signals as JSON, so later releases must read what these types write.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use agent_chart::Chart;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::decide::{Decision, DecisionError};
use crate::invocation::{
    Answer, Budget, DecidedBy, Exchange, HostRequest, Overspent, Progress, Purchase, Record, Spend,
};
use crate::machine::{Definition, Input, Move};
use crate::run::error::{Error, SendError};
use crate::run::journal::{Cursor, Report, Source, arm_names};
use crate::run::store::{Commit, Mark, Part};
use crate::tool_loop::Cause;

/// The most decisions and model calls between two host events, unless the host sets another limit.
pub const DEFAULT_CALL_LIMIT: u64 = 100;

/// A number of the shell's choosing, by which a [`Verdict`] finds whoever waits for it.
pub type Ticket = u64;

/// Names one execution of an actor call or a decision. Work that starts again is a new task.
pub type TaskId = u64;

/// What became of an input.
pub type Verdict<E> = Result<Ack, SendError<E>>;

/// How an input was taken.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ack {
    /// It has had its effect.
    Done,
    /// The run already has an event or a sub-step with this key.
    Repeated,
    /// The purchase is allowed, and this is the run's total with it.
    Admitted(Spend),
    /// The host gave this answer.
    Answered(Answer),
}

/// The limits that a driver sets. They come with each input that needs them, so that a replay of
/// the inputs is not changed by a deploy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Limits {
    /// For the whole run.
    pub budget: Budget,
    /// For the calls between two acts of the host.
    pub call_limit: u64,
}

impl Default for Limits {
    fn default() -> Self {
        let (budget, call_limit) = (Budget::new(), DEFAULT_CALL_LIMIT);
        Limits { budget, call_limit }
    }
}

/// An input from outside the run. Inboxes hold these as JSON.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command<E> {
    /// The host's event, which counts once for each key.
    Send(E, Option<String>),
    /// An event from a model outside the run, which counts as a call against these limits.
    SendAsClient(E, Box<Limits>),
    /// The answer to the request with this key, and who gave it.
    Answer(String, Box<Answer>, Option<Box<str>>),
    /// Runs stopped work again and resets the call limit, with a new budget if there is one.
    Resume(Option<Box<Budget>>),
    /// Ends the run in its current state.
    Cancel,
}

impl<E> Command<E> {
    pub(super) fn try_map<T, X>(
        self,
        map: impl FnOnce(E) -> Result<T, X>,
    ) -> Result<Command<T>, X> {
        Ok(match self {
            Command::Send(event, key) => Command::Send(map(event)?, key),
            Command::SendAsClient(event, limits) => Command::SendAsClient(map(event)?, limits),
            Command::Answer(key, answer, by) => Command::Answer(key, answer, by),
            Command::Resume(budget) => Command::Resume(budget),
            Command::Cancel => Command::Cancel,
        })
    }

    pub(super) fn map<T>(self, map: impl FnOnce(E) -> T) -> Command<T> {
        let Ok(command) = self.try_map(|event| Ok::<_, Infallible>(map(event)));
        command
    }
}

/// An input for the machine, as a task has it.
pub enum Payload<M: Definition> {
    /// From a task in this process.
    Typed(Input<M>),
    /// As [`Input::to_json`] writes it.
    Json(Value),
}

/// What a task tells the engine.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal<I> {
    /// An input for the machine.
    Step(I, Role),
    /// Anything else.
    Note(Note),
}

/// What an input for the machine is to its task.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The result of an actor, or of a piece of a model's work.
    Returned,
    /// The decision's event.
    Decided(DecidedBy),
    /// An event from an actor that goes on, with the record that keeps it from being sent twice.
    Sent(Option<Record>),
}

/// A [`Signal`] that does not step the machine.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    /// May the task spend on this?
    Admit(Purchase, Limits),
    /// Tokens or a cost. It counts even if the task is no longer wanted.
    Spent(Spend),
    /// A sub-step has finished.
    Record(Record),
    /// For the history.
    Progress(Report),
    /// A request for the host, whose answer is the verdict.
    Ask(HostRequest),
    /// The sub-step with this key no longer waits for an answer.
    Withdraw(String),
    /// The task can do nothing until one of the sub-steps with these keys is answered.
    Suspended(Vec<String>),
    /// The task is at work again.
    Woke,
    /// The decision ended with no event, and with these words if the model was asked.
    Declined(Option<String>),
    /// The task cannot go on. If that is for a budget it may wait, and its verdict lets it go on.
    Stopped(#[serde(with = "as_stop")] Error),
    /// As `Stopped`, for a decision whose last turn failed at the server.
    Outage(#[serde(with = "as_stop")] Error),
    /// The task has ended with no result. If its work is still wanted, another is started.
    Gone,
    /// As `Gone`, for a task that is known to have done nothing.
    Unbegun,
    /// For the history: a model turn of this visit. It never leaves its process.
    #[serde(skip)]
    Exchange(u64, Box<Exchange>),
}

impl<M: Definition> Signal<Payload<M>> {
    /// How a decision ended.
    pub fn decided(decision: Result<Decision<M::Event>, DecisionError>) -> Self {
        Signal::Note(match decision {
            Ok(Decision {
                event: Some(event),
                by,
                ..
            }) => return Signal::Step(Payload::Typed(Input::Event(event)), Role::Decided(by)),
            Ok(declined) => Note::Declined(Some(declined.transcript.text)),
            Err(DecisionError::NothingToOffer(_)) => Note::Declined(None),
            Err(DecisionError::Unanswered(error)) if matches!(error.cause, Cause::Model(_)) => {
                Note::Outage(Error::Decision(Arc::new(error.into())))
            }
            Err(error) => Note::Stopped(Error::Decision(Arc::new(error))),
        })
    }
}

/// Serialises the part of an error that a run stores.
mod as_stop {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::run::error::{Error, Stop};

    pub fn serialize<S: Serializer>(error: &Error, to: S) -> Result<S::Ok, S::Error> {
        Stop::from(error.clone()).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Error, D::Error> {
        Stop::deserialize(from).map(Error::from)
    }
}

/// Where a [`Signal`] came from, and when.
#[derive(Clone, Copy, Debug)]
pub struct Envelope {
    /// When it reached the shell, however long it has waited since.
    pub at: SystemTime,
    /// Its sender.
    pub task: TaskId,
    /// For its verdict, if it has one.
    pub ticket: Ticket,
}

/// What a shell is to do next.
pub enum Action<M: Definition> {
    /// Read this much of the run, and call [`Engine::read`](super::Engine::read).
    Read(Part),
    /// Write this, and call [`Engine::committed`](super::Engine::committed).
    Commit(Box<Commit>),
    /// Put these letters in the run's inbox, and call [`Engine::posted`](super::Engine::posted).
    Post(Box<Mark>, Vec<String>),
    /// Show those who follow the journal what it has gained.
    Appended(Box<Appended>),
    /// Run the work with this visit, or the decision, as this task.
    Start(TaskId, u64),
    /// Tell observers that whatever this task has streamed is void. It is cancelled next.
    Void(TaskId),
    /// Show this of the model's work with this visit in this state. It has no task to report it.
    Progress(&'static str, u64, Box<Progress>),
    /// Drop this task, if it has not ended.
    Cancel(TaskId),
    /// Answer a [`Command`].
    Reply(Ticket, Verdict<M::Event>),
    /// Answer a [`Signal`]. Nobody may be waiting any more.
    Tell(Ticket, Verdict<M::Event>),
    /// Show this step.
    Transition(Transition),
    /// These are now the requests that wait for the host.
    Requests(Vec<HostRequest>),
    /// A task has stopped.
    Stopped(Error),
    /// The store or a timer's step has failed, and the run is as it was last committed.
    Failed(Error),
}

/// Entries that are now in the journal of a run in a store.
pub struct Appended {
    /// Their text.
    pub entries: Vec<String>,
    /// Where they end.
    pub end: Cursor,
    /// Whether this driver wrote them, and so has other actions for what they say.
    pub are_own: bool,
}

impl From<Overspent> for Error {
    fn from(overspent: Overspent) -> Self {
        Error::Budget(overspent)
    }
}

/// What one input did to a machine. It displays as the arms that it took.
#[derive(Clone)]
#[non_exhaustive]
pub struct Transition {
    /// The step's number. The start is 0.
    pub step: u64,
    /// When the input arrived.
    pub at: SystemTime,
    /// Where the input came from.
    pub source: Source,
    /// The event's `"type"`, if the input was an event.
    pub event: Option<&'static str>,
    /// Every state left, arm taken and state entered, in order, transient states included.
    pub moves: Vec<Move>,
    /// What the ids in `moves` index.
    pub chart: &'static Chart,
}

impl Transition {
    /// The names of the states that it entered, in order.
    pub fn entered(&self) -> impl Iterator<Item = &'static str> + '_ {
        self.moves.iter().filter_map(|each| match *each {
            Move::Enter(state) => Some(self.chart.states[state].name.as_str()),
            _ => None,
        })
    }
}

impl fmt::Display for Transition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.step == 0 {
            let entered: Vec<_> = self.entered().collect();
            return write!(f, "--start--> {}", entered.join(", "));
        }
        f.write_str(&arm_names(self.chart, &self.moves).join(", "))
    }
}

impl fmt::Debug for Transition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Transition({}, {:?}, {self})", self.step, self.source)
    }
}
