//! Drives a machine on tokio: its actors, timers and decisions, in memory or durably.
//!
//! Start with [`Run`]. [`Run::durable`] gives it a [`store`], a [`Service`] holds many runs by id,
//! and a [`History`] replays one.

mod child;
pub(crate) mod clock;
mod driver;
mod error;
mod handle;
mod history;
mod journal;
mod mailbox;
mod observer;
mod outcome;
mod service;
pub mod store;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use driver::{Decider, Driver, Until};
pub use error::{Error, SendError};
use futures::future::BoxFuture;
pub use handle::RunHandle;
pub use history::{History, HostEvents, Replay};
use journal::Journal;
#[doc(hidden)]
pub use journal::check_id;
pub use journal::{Migration, Report, Source, Step};
use mailbox::Claim;
pub use observer::{Observer, Transition, Update};
pub use outcome::{Outcome, RunError};
pub use service::Service;
use store::Store;
use tracing::Instrument;

use crate::Failure;
use crate::decide::Prompt;
use crate::invocation::{Answer, Budget, Invocation, Meter};
use crate::machine::{Bind, Definition, Machine, Persist};
use crate::model::Model;

/// The most decisions and model calls between two host events, unless [`Run::call_limit`] says.
pub const DEFAULT_CALL_LIMIT: u64 = 100;

/// A machine that can move between threads, as a run's must: every one whose context, state data,
/// events and actors' arguments are `Send` and `Sync`.
pub trait Runnable:
    Definition<
        State: Send + Sync,
        Event: Send + Sync,
        Call: Send + Sync,
        Reply: Send,
        Memory: Send + Sync,
    > + Send
    + Sync
{
}

impl<M> Runnable for M where
    M: Definition<
            State: Send + Sync,
            Event: Send + Sync,
            Call: Send + Sync,
            Reply: Send,
            Memory: Send + Sync,
        > + Send
        + Sync
{
}

/// A machine with its actors, ready to be driven.
///
/// Awaiting it runs actors, decisions and due timers until the machine has finished or is idle.
/// [`until_finished`](Self::until_finished) also stays on for later timers and the host's events.
/// Dropping it, or that future, stops its actors.
///
/// ```
/// use agent_core::model::{Scripted, Turn};
/// use agent_core::{Prompt, Run, machine};
///
/// machine!(
///     struct Triage {
///         ticket: String,
///     }
///
///     enum TriageEvent {
///         /// A person must look at it.
///         Escalate,
///         /// It needs no answer.
///         Close,
///     }
///
///     #[initial]
///     fn Reading() {
///         match event {
///             Escalate => Escalated,
///             Close => Closed,
///         }
///     }
///
///     #[terminal]
///     fn Escalated();
///
///     #[terminal]
///     fn Closed();
/// );
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let model = Scripted::new([Turn::call("send_event_Escalate", serde_json::json!({}))]);
/// let outcome = Run::new(Triage { ticket: "The site is down".into() }.start(), ())
///     .decide(model, |machine| Some(Prompt::new(&machine.context().ticket)))
///     .await?;
/// assert!(matches!(outcome.state(), TriageState::Escalated));
/// # Ok(()) }
/// ```
#[must_use = "a run does nothing until it is awaited"]
pub struct Run<M: Runnable> {
    driver: Box<Driver<M>>,
}

impl<M: Runnable> Run<M> {
    /// A run of `machine`, whose actors are the methods of `actors`. `()` serves when the machine
    /// has none, or each has a default body.
    pub fn new<A: Send + Sync + 'static>(machine: Machine<M>, actors: A) -> Self
    where
        M: Bind<A, Invocation>,
    {
        let actors = Arc::new(actors);
        let start = move |call, invocation| {
            let actors = actors.clone();
            Box::pin(async move { M::call(&actors, call, &invocation).await }) as _
        };
        let meter = Meter::default();
        meter.set_call_limit(DEFAULT_CALL_LIMIT);
        let driver = Box::new(Driver::new(machine, Box::new(start), meter));
        Run { driver }
    }

    /// Has `model` choose the next event wherever `prompt` gives one. `None` leaves it to the host.
    ///
    /// `prompt` is called after each step. If the machine takes another input while the model is
    /// thinking, that decision is dropped, so a late choice never lands on a newer state.
    pub fn decide(
        mut self,
        model: impl Model + 'static,
        prompt: impl FnMut(&Machine<M>) -> Option<Prompt<M::Event>> + Send + 'static,
    ) -> Self {
        let (model, prompt) = (model.shared(), Box::new(prompt));
        self.driver.set_decider(Decider { model, prompt });
        self
    }

    /// Limits what the whole run spends: its decisions, the loops in its actors and its child
    /// machines. Reaching a limit stops the run with [`Error::Budget`], past any retry arm.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.driver.meter.set_budget(budget.clone());
        self.driver.budget = Some(Box::new(budget));
        self
    }

    /// Limits the decisions and model calls between two of the host's events or answers, in place
    /// of [`DEFAULT_CALL_LIMIT`].
    pub fn call_limit(self, limit: u64) -> Self {
        self.driver.meter.set_call_limit(limit);
        self
    }

    /// Lets `tracing` spans hold prompts, replies and tools' arguments and results, which by default
    /// they leave out.
    pub fn trace_content(mut self) -> Self {
        self.driver.traces_content = true;
        self
    }

    /// Keeps the run in `store` under `id`, so that it survives its process.
    ///
    /// If the store already has a run with this id, that one is resumed and the machine given to
    /// [`new`](Self::new) is dropped.
    pub fn durable(mut self, store: impl Store, id: &str) -> Self
    where
        M: Persist,
    {
        self.driver.set_journal(Journal::new(Arc::new(store), id));
        self
    }

    /// Gives a durable run the hook that brings it up from an older version of its machine.
    pub fn migrate(
        mut self,
        hook: impl Fn(&mut Migration) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Self {
        self.driver.migrate = Some(Arc::new(hook));
        self
    }

    /// A handle for other tasks to send events, answer requests and watch the run with.
    pub fn handle(&self) -> RunHandle<M> {
        RunHandle::new(&self.driver.mailbox, Claim::Handle)
    }

    /// Gives the machine an event before the run is awaited, which is when its work starts.
    pub async fn send(&mut self, event: M::Event) -> Result<(), SendError<M::Event>> {
        let span = self.driver.span();
        let sent = async {
            self.driver.get_ready().await?;
            let sent = self.driver.send(event, None).await;
            self.driver.confirm(sent).await.map(drop)
        };
        sent.instrument(span).await
    }

    /// Answers one of [`Outcome::requests`] before the run is awaited again.
    pub async fn answer(&mut self, key: &str, answer: Answer) -> Result<(), Error> {
        self.driver.get_ready().await?;
        self.driver.answer(key, answer).await
    }

    /// Drives the run until its machine finishes, waiting for timers and for its handles.
    ///
    /// It returns an idle run only if nothing could move it: there is no timer, and no handle.
    pub async fn until_finished(self) -> Result<Outcome<M>, RunError<M>> {
        self.drive(Until::Finished).await
    }

    async fn drive(mut self, until: Until) -> Result<Outcome<M>, RunError<M>> {
        self.driver.unpause();
        let error = self.driver.drive(until).await.err().map(Box::new);
        Box::pin(self.driver.rest(error.as_deref())).await;
        match error {
            None => Ok(Outcome::new(self)),
            Some(error) => Err(RunError::new(error, self)),
        }
    }
}

impl<M: Runnable> IntoFuture for Run<M> {
    type Output = Result<Outcome<M>, RunError<M>>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.drive(Until::Idle))
    }
}

impl<M: Runnable> fmt::Debug for Run<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Run({:?}, {:?})", self.driver.id, self.driver.machine)
    }
}

/// No lock in this module is held across the user's code, so a poisoned one has whole data.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
