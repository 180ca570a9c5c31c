//! Reaching a run from any process.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;
use std::time::SystemTime;

use agent_core::invocation::{Answer, Budget, HostRequest, Spend};
use agent_core::machine::Persist;
use agent_core::run::{Runnable, Stop};
use agent_core::{Event, Machine};
use backon::BackoffBuilder;
use futures::TryStreamExt;
use temporalio_client::errors::{
    WorkflowGetResultError, WorkflowInteractionError, WorkflowQueryError, WorkflowUpdateError,
};
use temporalio_client::tonic::Code;
use temporalio_client::{
    QueryRejectCondition, WorkflowExecutionStatus, WorkflowFetchHistoryOptions, WorkflowHistory,
    WorkflowQueryOptions,
};
use temporalio_common::protos::temporal::api::enums::v1::EventType;

use crate::error::Error;
use crate::execution::{Execution, backoff, execution, is_paused, query, update};
use crate::protocol::{Answered, Delivery, Ending, View, check_size};
use crate::workflow::MachineWorkflow;

/// Sends a run events, answers its requests and reads it. Clones are cheap, and dropping one does
/// nothing to the run.
///
/// A worker answers for a run that has not finished. While there is none, [`status`](Self::status)
/// fails and the other calls wait.
pub struct RunHandle<M: Runnable + Persist> {
    run: Arc<Execution>,
    machine: PhantomData<fn() -> M>,
}

/// A run at one moment. It derefs to a copy of its [`Machine`], for the state, the context and the
/// events that it accepts.
pub struct WorkflowStatus<M: Runnable + Persist> {
    machine: Machine<M>,
    /// Whether no actor or decision is running.
    pub is_idle: bool,
    /// When the next timer falls due.
    pub deadline: Option<SystemTime>,
    /// The approvals and other requests that wait for an [`answer`](RunHandle::answer).
    pub requests: Vec<HostRequest>,
    /// Why an actor or a decision cannot go on, if one cannot.
    pub stopped: Option<Stop>,
    /// What the model said in place of an event, if it has declined to decide since the last step.
    pub reply: Option<String>,
    /// What the run has spent.
    pub spent: Spend,
}

impl<M: Runnable + Persist> WorkflowStatus<M> {
    fn read(view: View) -> Result<Self, Error> {
        Ok(WorkflowStatus {
            machine: Machine::restore(view.machine)?,
            is_idle: view.is_idle,
            deadline: view.deadline,
            requests: view.requests,
            stopped: view.stopped,
            reply: view.reply,
            spent: view.spent,
        })
    }

    /// The machine alone.
    pub fn into_machine(self) -> Machine<M> {
        self.machine
    }
}

impl<M: Runnable + Persist> Deref for WorkflowStatus<M> {
    type Target = Machine<M>;

    fn deref(&self) -> &Machine<M> {
        &self.machine
    }
}

impl<M: Runnable + Persist> RunHandle<M> {
    pub(crate) fn new(run: Execution) -> Self {
        let (run, machine) = (Arc::new(run), PhantomData);
        RunHandle { run, machine }
    }

    /// The run's id.
    pub fn id(&self) -> &str {
        &self.run.info().workflow_id
    }

    /// Sends an event, which the machine takes or refuses now. `Ok` means that the step is in the
    /// history; [`Error::Refused`] has the machine's reason.
    pub async fn send(&self, event: M::Event) -> Result<(), Error> {
        self.deliver(event, None).await.map(drop)
    }

    /// As [`send`](Self::send), but the event counts once for each `key`, such as a webhook's id.
    ///
    /// Gives `false` if the run has already taken an event with this key. A refusal does not use
    /// the key up.
    pub async fn send_once(&self, key: &str, event: M::Event) -> Result<bool, Error> {
        self.deliver(event, Some(key.trim())).await
    }

    async fn deliver(&self, event: M::Event, key: Option<&str>) -> Result<bool, Error> {
        let delivery = Delivery {
            event: event.to_json()?,
            key: key.map(str::to_owned),
            machine: Some(M::chart().name.clone()),
        };
        check_size("the event", &delivery)?;
        let sent = update(&self.run, || MachineWorkflow::send, delivery);
        let error = match sent.await {
            Ok(is_new) => return Ok(is_new),
            Err(error) => error,
        };
        let ending = self.explain(error).await?;
        if key.is_some_and(|key| ending.event_keys.contains(key)) {
            return Ok(false);
        }
        let refusal = Machine::<M>::restore(ending.view.machine)?
            .check(&event)
            .err();
        Err(refusal.map_or_else(|| self.too_late(), |it| Error::Refused(it.to_string())))
    }

    /// Answers the request with this key, and the work that asked goes on.
    pub async fn answer(&self, key: &str, answer: Answer) -> Result<(), Error> {
        let key = key.to_owned();
        let answered = Answered { key, answer };
        check_size("the answer", &answered)?;
        let answered = update(&self.run, || MachineWorkflow::answer, answered);
        self.acknowledge(answered.await).await
    }

    /// Runs whatever has [stopped](Stop) again, and resets the call limit.
    pub async fn resume(&self) -> Result<(), Error> {
        self.go_on(None).await
    }

    /// As [`resume`](Self::resume), and this run has `budget` from now on in place of the worker's.
    pub async fn resume_with(&self, budget: Budget) -> Result<(), Error> {
        self.go_on(Some(budget)).await
    }

    async fn go_on(&self, budget: Option<Budget>) -> Result<(), Error> {
        let resumed = update(&self.run, || MachineWorkflow::resume, budget);
        self.acknowledge(resumed.await).await
    }

    /// Asks Temporal to end the run where it is, and to cancel its actors. No exit action runs.
    pub async fn cancel(&self) -> Result<(), Error> {
        let cancelled = self.run.cancel(Default::default()).await;
        cancelled.map_err(|error| self.unreached("cancel", error))
    }

    /// The run as it is now.
    pub async fn status(&self) -> Result<WorkflowStatus<M>, Error> {
        let status = self.look().await?;
        status.ok_or_else(|| self.unserved("read", "no worker answered"))
    }

    /// Gives `None` if no worker answered in time.
    async fn look(&self) -> Result<Option<WorkflowStatus<M>>, Error> {
        // To query a closed workflow would take a worker, and a replay of its history.
        let options =
            WorkflowQueryOptions::builder().reject_condition(QueryRejectCondition::NotOpen);
        let options = options.build();
        let view = loop {
            match query(&self.run, || MachineWorkflow::status, (), options.clone()).await {
                Ok(view) => break view,
                Err(WorkflowQueryError::Rejected {
                    status: Some(WorkflowExecutionStatus::ContinuedAsNew),
                }) => {}
                Err(WorkflowQueryError::Rejected {
                    status: Some(WorkflowExecutionStatus::Paused),
                }) => return Err(Error::Paused(self.id().to_owned())),
                Err(WorkflowQueryError::Rejected { .. }) => break self.ending().await?.view,
                Err(WorkflowQueryError::NotFound(_)) => {
                    return Err(Error::NotFound(self.id().to_owned()));
                }
                Err(WorkflowQueryError::Rpc(status))
                    if matches!(status.code(), Code::DeadlineExceeded | Code::Cancelled)
                        || status.message().contains("no poller") =>
                {
                    return Ok(None);
                }
                Err(error) => return Err(self.unserved("read", error)),
            }
        };
        WorkflowStatus::read(view).map(Some)
    }

    /// Waits until no actor or decision is running: the machine has finished, or waits for a
    /// timer, an event or an answer. If some work has stopped, it gives that as an error.
    pub async fn idle(&self) -> Result<WorkflowStatus<M>, Error> {
        self.watch(|status| status.is_idle && status.stopped.is_none())
            .await
    }

    /// Waits until `holds` is true of the machine. It looks up to two seconds after a step, so use
    /// it for states that last.
    pub async fn wait_for(
        &self,
        mut holds: impl FnMut(&Machine<M>) -> bool,
    ) -> Result<WorkflowStatus<M>, Error> {
        self.watch(|status| holds(&status.machine)).await
    }

    /// Waits until the machine has finished, through timers and events from elsewhere. If some
    /// work has stopped, it gives that as an error.
    pub async fn until_finished(&self) -> Result<WorkflowStatus<M>, Error> {
        self.wait_for(Machine::is_finished).await
    }

    /// Queries are billed, so this makes one only when the history shows that the run has moved.
    async fn watch(
        &self,
        mut holds: impl FnMut(&WorkflowStatus<M>) -> bool,
    ) -> Result<WorkflowStatus<M>, Error> {
        let failed = |error| self.unreached("wait for", error);
        let (mut pauses, mut retries) = (backoff(2).build(), backoff(60).build());
        let mut followed: Option<(String, WorkflowHistory)> = None;
        loop {
            let before = self
                .run
                .describe(Default::default())
                .await
                .map_err(failed)?;
            let Some(status) = self.look().await? else {
                let pause = retries.next().unwrap_or_default();
                tokio::time::timeout(pause, self.ending()).await.ok();
                continue;
            };
            if holds(&status) {
                return Ok(status);
            }
            if let Some(stop) = status.stopped {
                return Err(Error::Stopped(stop));
            }
            if status.machine.is_finished() {
                return Err(Error::Finished(self.id().to_owned()));
            }
            followed.take_if(|(history, _)| history != before.run_id());
            let (_, events) = followed.get_or_insert_with(|| {
                let history = execution(self.run.client(), self.id(), Some(before.run_id()));
                let options = WorkflowFetchHistoryOptions::builder().wait_new_event(true);
                (
                    before.run_id().to_owned(),
                    history.fetch_history(options.build()),
                )
            });
            // The events end when the history closes.
            while let Some(event) = events.try_next().await.map_err(failed)? {
                use EventType::{WorkflowExecutionPaused, WorkflowTaskCompleted};
                if event.event_id > before.history_length() as i64
                    && matches!(
                        event.event_type(),
                        WorkflowTaskCompleted | WorkflowExecutionPaused
                    )
                {
                    // A busy run is read less and less often.
                    tokio::time::sleep(pauses.next().unwrap_or_default()).await;
                    break;
                }
            }
        }
    }

    /// Waits for the workflow to close.
    async fn ending(&self) -> Result<Ending, Error> {
        let id = self.id().to_owned();
        let ending = self.run.get_result(Default::default()).await;
        ending.map_err(|error| match error {
            WorkflowGetResultError::NotFound(_) => Error::NotFound(id),
            WorkflowGetResultError::Failed(failure) => {
                let reason = failure.failure().message.clone();
                Error::Ended { id, reason }
            }
            error if error.is_workflow_outcome() => {
                let reason = error.to_string().to_lowercase();
                Error::Ended { id, reason }
            }
            error => Error::temporal(format!("wait for run `{id}`"), error),
        })
    }

    /// Says why an update failed, or gives the ending if it was because the machine had finished.
    async fn explain(&self, error: WorkflowUpdateError) -> Result<Ending, Error> {
        match error {
            WorkflowUpdateError::Failed(failure) => Err(Error::Refused(failure.message)),
            // The server says this of a closed workflow too.
            WorkflowUpdateError::NotFound(_) => self.ending().await,
            error if is_paused(&error) => Err(Error::Paused(self.id().to_owned())),
            error => Err(self.unserved("update", error)),
        }
    }

    async fn acknowledge(&self, updated: Result<(), WorkflowUpdateError>) -> Result<(), Error> {
        let Err(error) = updated else {
            return Ok(());
        };
        self.explain(error).await?;
        Err(self.too_late())
    }

    fn unserved(
        &self,
        verb: &str,
        cause: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Error {
        let (id, name) = (self.id(), &M::chart().name);
        let hint = format!("is a worker with this version of {name} running on its task queue?");
        Error::temporal(format!("{verb} run `{id}` ({hint})"), cause)
    }

    fn unreached(&self, verb: &str, error: WorkflowInteractionError) -> Error {
        match error {
            WorkflowInteractionError::NotFound(_) => Error::NotFound(self.id().to_owned()),
            error => Error::temporal(format!("{verb} run `{}`", self.id()), error),
        }
    }

    fn too_late(&self) -> Error {
        Error::Refused(format!("run `{}` has finished", self.id()))
    }
}

impl<M: Runnable + Persist> Clone for RunHandle<M> {
    fn clone(&self) -> Self {
        let (run, machine) = (self.run.clone(), PhantomData);
        RunHandle { run, machine }
    }
}

impl<M: Runnable + Persist> fmt::Debug for RunHandle<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RunHandle<{}>({:?})", M::chart().name, self.id())
    }
}

impl<M: Runnable + Persist> fmt::Debug for WorkflowStatus<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkflowStatus")
            .field("machine", &self.machine)
            .field("is_idle", &self.is_idle)
            .field("deadline", &self.deadline)
            .field("requests", &self.requests)
            .field("stopped", &self.stopped)
            .field("reply", &self.reply)
            .field("spent", &self.spent)
            .finish()
    }
}
