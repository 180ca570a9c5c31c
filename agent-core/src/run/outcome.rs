//! What awaiting a run gives back.

use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;
use std::{error, fmt};

use super::driver::{Driver, Shell};
use super::engine::Engine;
use super::error::Error;
use super::runnable::Runnable;
use crate::Failure;
use crate::invocation::{HostRequest, Spend};
use crate::machine::Machine;
use crate::tool_loop::Transcript;

/// A run that has finished, or is idle and can be resumed. It derefs to its [`Machine`].
pub struct Outcome<M: Runnable> {
    /// Shared with the mailbox, through which handles read it.
    engine: Arc<Engine<M>>,
    transcript: Option<Box<Transcript>>,
    /// The lock is only to make this `Sync`, which an error must be to be boxed.
    shell: Box<Mutex<Shell<M>>>,
}

impl<M: Runnable> Outcome<M> {
    pub(super) fn new(Driver { engine, mut shell }: Driver<M>) -> Self {
        let (engine, transcript) = (Arc::new(engine), shell.transcript.take());
        shell.mailbox.leave(engine.clone());
        Outcome {
            engine,
            transcript,
            shell: Box::new(Mutex::new(shell)),
        }
    }

    pub(super) fn into_driver(self) -> Driver<M> {
        let shell = (self.shell.into_inner()).unwrap_or_else(PoisonError::into_inner);
        shell.mailbox.reopen();
        let engine = Arc::into_inner(self.engine).expect("only the mailbox shared it");
        Driver { engine, shell }
    }

    /// When the next timer is due.
    pub fn deadline(&self) -> Option<SystemTime> {
        self.next_timer().map(|(_, deadline)| deadline)
    }

    /// The approvals and other requests that wait for an [`answer`](super::Run::answer).
    pub fn requests(&self) -> Vec<HostRequest> {
        let requests = self.engine.ledger().requests();
        requests.map(|(_, request)| request.clone()).collect()
    }

    /// The conversation of the last decision that this `await` made, such as one that the model
    /// declined by answering in words.
    pub fn transcript(&self) -> Option<&Transcript> {
        self.transcript.as_deref()
    }

    /// What the run has spent since it started.
    pub fn spent(&self) -> Spend {
        self.engine.ledger().spent
    }

    /// The machine alone.
    pub fn into_machine(self) -> Machine<M> {
        self.into_driver().engine.into_machine()
    }
}

impl<M: Runnable> Deref for Outcome<M> {
    type Target = Machine<M>;

    fn deref(&self) -> &Machine<M> {
        self.engine.machine()
    }
}

impl<M: Runnable> fmt::Debug for Outcome<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Outcome").field(&**self).finish()
    }
}

/// A run that an [`Error`] stopped. It still holds the run, which can be resumed.
pub struct RunError<M: Runnable> {
    error: Box<Error>,
    pub(super) stopped: Outcome<M>,
}

impl<M: Runnable> RunError<M> {
    pub(super) fn new(error: Box<Error>, stopped: Outcome<M>) -> Self {
        RunError { error, stopped }
    }

    /// What stopped the run.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// The machine as of the last step that counted. There is none if a step poisoned a run that is
    /// not durable, or if a durable run could not be read.
    pub fn machine(&self) -> Option<&Machine<M>> {
        self.stopped.engine.is_ready().then_some(&self.stopped)
    }

    /// What the run has spent since it started.
    pub fn spent(&self) -> Spend {
        self.stopped.spent()
    }
}

impl<M: Runnable> fmt::Display for RunError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

/// The same as `Display`, since this is what `main` prints when it returns one.
impl<M: Runnable> fmt::Debug for RunError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<M: Runnable> error::Error for RunError<M> {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        self.error.source()
    }
}

impl<M: Runnable> From<RunError<M>> for Error {
    fn from(stopped: RunError<M>) -> Self {
        *stopped.error
    }
}

impl<M: Runnable> From<RunError<M>> for Failure {
    fn from(stopped: RunError<M>) -> Self {
        Error::from(stopped).into()
    }
}
