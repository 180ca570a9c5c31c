//! [`Run`]: setting a run up, and awaiting it.

use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;
use tracing::Instrument;

use super::driver::{Driver, Tasks, Until, new_owner};
use super::engine::{Command, Home};
use super::error::{Error, SendError};
use super::handle::RunHandle;
use super::journal::Migration;
use super::mailbox::HandleKind;
use super::outcome::{Outcome, RunError};
use super::runnable::Runnable;
use super::store::Store;
use crate::Failure;
use crate::decide::Prompt;
use crate::invocation::{Answer, Budget, Invocation};
use crate::machine::{Bind, Machine, ModelName, Persist};
use crate::model::Model;

/// A machine with its actors, ready to be driven.
///
/// Awaiting it runs actors, decisions and due timers until the machine has finished or is idle.
/// [`until_finished`](Self::until_finished) also waits for later timers and the host's events.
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
    pub(super) driver: Box<Driver<M>>,
}

impl<M: Runnable> Run<M> {
    /// A run of `machine`, whose actors are the methods of `actors`. `()` serves when the machine
    /// has none, or each has a default body.
    pub fn new<A: Send + Sync + 'static>(machine: Machine<M>, actors: A) -> Self
    where
        M: Bind<A, Invocation>,
    {
        let driver = Box::new(Driver::new(machine, Tasks::new(Arc::new(actors))));
        Run { driver }
    }

    /// Gives the machine's [`model!`](crate::machine!)s their model, other than those that name one.
    pub fn model(mut self, model: impl Model + 'static) -> Self {
        self.driver.shell.tasks.bind(None, model.shared());
        self
    }

    /// Binds a model that the machine names with `using = Name` or `compact_using = Name`.
    pub fn model_for(mut self, name: impl ModelName<M>, model: impl Model + 'static) -> Self {
        (self.driver.shell.tasks).bind(Some(name.name()), model.shared());
        self
    }

    /// For a machine with no `model!`: has `model` choose the next event wherever `prompt` gives one. `None` leaves it to the host.
    ///
    /// `prompt` is called after each step. If the machine takes another input while the model is
    /// thinking, that decision is dropped, so a late choice never lands on a newer state.
    pub fn decide(
        mut self,
        model: impl Model + 'static,
        prompt: impl FnMut(&Machine<M>) -> Option<Prompt<M::Event>> + Send + 'static,
    ) -> Self {
        (self.driver.shell.tasks).decide(model.shared(), Box::new(prompt));
        self.driver.engine.forget_decision();
        self
    }

    /// Limits what the whole run spends: its decisions, the loops in its actors and its child
    /// machines. Reaching a limit stops the run with [`Error::Budget`], past any retry arm.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.driver.shell.limits.get_or_insert_default().budget = budget;
        self
    }

    /// Limits the decisions and model calls between two of the host's events or answers, in place
    /// of [`DEFAULT_CALL_LIMIT`](super::DEFAULT_CALL_LIMIT). The count is also reset when a
    /// timer of a second or more starts work.
    pub fn call_limit(mut self, limit: u64) -> Self {
        self.driver.shell.limits.get_or_insert_default().call_limit = limit;
        self
    }

    /// Lets `tracing` spans hold prompts, replies and tools' arguments and results, which by default
    /// they leave out.
    pub fn trace_content(mut self) -> Self {
        self.driver.shell.tasks.traces_content = true;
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
        let owner = new_owner();
        self.driver
            .engine
            .keep_in(Some(Home::Store(id.to_owned(), owner)));
        self.driver.shell.share(Arc::new(store), id, owner, None);
        self
    }

    /// Gives a durable run the hook that brings it up from an older version of its machine.
    pub fn migrate(
        mut self,
        hook: impl Fn(&mut Migration) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Self {
        self.driver.shell.migrate = Some(Arc::new(hook));
        self
    }

    /// A handle for other tasks to send events, answer requests and watch the run with.
    pub fn handle(&self) -> RunHandle<M> {
        RunHandle::new(&self.driver.shell.mailbox, HandleKind::Handle)
    }

    /// Gives the machine an event before the run is awaited, which is when its work starts.
    pub async fn send(&mut self, event: M::Event) -> Result<(), SendError<M::Event>> {
        let span = self.driver.span();
        let sent = self.driver.command(Command::Send(event, None));
        sent.instrument(span).await.map(drop)
    }

    /// Answers one of [`Outcome::requests`] before the run is awaited again.
    pub async fn answer(&mut self, key: &str, answer: Answer) -> Result<(), Error> {
        let command = Command::Answer(key.to_owned(), Box::new(answer), None);
        (self.driver.command(command).await.map(drop)).map_err(SendError::into_error)
    }

    /// Drives the run until its machine finishes, waiting for timers and for its handles.
    ///
    /// It returns an idle run only if nothing could move it: there is no timer, and no handle.
    pub fn until_finished(self) -> impl Future<Output = Result<Outcome<M>, RunError<M>>> + Send {
        self.drive(Until::Finished)
    }

    async fn drive(mut self, until: Until) -> Result<Outcome<M>, RunError<M>> {
        let error = self.driver.drive(until, true).await.err().map(Box::new);
        if self.driver.engine.held_until().is_some() {
            Box::pin(self.driver.release_lease()).await;
        }
        self.driver.rest(error.as_deref());
        let outcome = Outcome::new(*self.driver);
        match error {
            None => Ok(outcome),
            Some(error) => Err(RunError::new(error, outcome)),
        }
    }
}

impl<M: Runnable> Outcome<M> {
    /// The run, to send events to and await again. Its handles and observers still work.
    pub fn resume(self) -> Run<M> {
        let driver = Box::new(self.into_driver());
        Run { driver }
    }
}

impl<M: Runnable> RunError<M> {
    /// The run, to raise a limit on and await again. Its work goes on from where it stopped.
    pub fn resume(self) -> Run<M> {
        self.stopped.resume()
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
        let Driver { engine, shell } = &*self.driver;
        write!(f, "Run({:?}, {:?})", shell.tasks.run_id(), engine.machine())
    }
}
