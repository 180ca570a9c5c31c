//! What awaiting a run gives back.

use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;
use std::{error, fmt};

use super::{Error, Run, Runnable, lock};
use crate::Failure;
use crate::invocation::{HostRequest, Spend};
use crate::machine::Machine;
use crate::tool_loop::Transcript;

/// A run that has finished, or is idle and can be resumed. It derefs to its [`Machine`].
pub struct Outcome<M: Runnable> {
    machine: Arc<Machine<M>>,
    transcript: Option<Box<Transcript>>,
    /// The lock is only to make this `Sync`, which an error must be to be boxed.
    run: Mutex<Run<M>>,
}

impl<M: Runnable> Outcome<M> {
    pub(super) fn new(mut run: Run<M>) -> Self {
        let transcript = run.driver.transcript.take();
        let machine = run.driver.machine.clone();
        let run = Mutex::new(run);
        Outcome {
            machine,
            transcript,
            run,
        }
    }

    /// When the next timer is due.
    pub fn deadline(&self) -> Option<SystemTime> {
        lock(&self.run).driver.deadline()
    }

    /// The approvals and other requests that wait for an [`answer`](Run::answer).
    pub fn requests(&self) -> Vec<HostRequest> {
        lock(&self.run).driver.mailbox.contents().requests.clone()
    }

    /// The conversation of the last decision that this `await` made, such as one that the model
    /// declined by answering in words.
    pub fn transcript(&self) -> Option<&Transcript> {
        self.transcript.as_deref()
    }

    /// What the run has spent since it started.
    pub fn spent(&self) -> Spend {
        lock(&self.run).driver.meter.spent()
    }

    /// The run, to send events to and await again. Its handles and observers still work.
    pub fn resume(self) -> Run<M> {
        let run = self.run.into_inner();
        let run = run.unwrap_or_else(PoisonError::into_inner);
        run.driver.mailbox.reopen();
        run
    }

    /// The machine alone.
    pub fn into_machine(self) -> Machine<M> {
        let mut machine = self.machine.clone();
        drop(self.resume());
        loop {
            match Arc::try_unwrap(machine) {
                Ok(machine) => return machine,
                // A handle on another thread is in the middle of reading it.
                Err(shared) => machine = shared,
            }
            std::thread::yield_now();
        }
    }
}

impl<M: Runnable> Deref for Outcome<M> {
    type Target = Machine<M>;

    fn deref(&self) -> &Machine<M> {
        &self.machine
    }
}

impl<M: Runnable> fmt::Debug for Outcome<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Outcome").field(&*self.machine).finish()
    }
}

/// A run that an [`Error`] stopped. It still holds the run, which can be resumed.
pub struct RunError<M: Runnable> {
    error: Box<Error>,
    stopped: Outcome<M>,
}

impl<M: Runnable> RunError<M> {
    pub(super) fn new(error: Box<Error>, run: Run<M>) -> Self {
        let stopped = Outcome::new(run);
        RunError { error, stopped }
    }

    /// What stopped the run.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// The machine as of the last step that counted. There is none if a step poisoned a run that is
    /// not durable, or if a durable run could not be read.
    pub fn machine(&self) -> Option<&Machine<M>> {
        let has_machine = lock(&self.stopped.run).driver.has_machine();
        has_machine.then_some(&self.stopped)
    }

    /// What the run has spent since it started.
    pub fn spent(&self) -> Spend {
        self.stopped.spent()
    }

    /// The run, to raise a limit on and await again. Its work goes on from where it stopped.
    pub fn resume(self) -> Run<M> {
        self.stopped.resume()
    }
}

impl<M: Runnable> fmt::Display for RunError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

/// In words, since this is what `main` prints when it returns one.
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
