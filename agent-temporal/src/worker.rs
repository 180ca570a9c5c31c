//! The process that steps machines and runs their actors.

use std::collections::HashMap;
use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use agent_core::machine::Persist;
use agent_core::run::{self, Runnable};
use temporalio_client::Client;
use temporalio_sdk::{Runtime, WorkerOptions};

use crate::activity::{Activities, Perform};
use crate::definition::{Machines, Open, Workflow};
use crate::error::Error;
use crate::workflow::MachineWorkflow;

/// Serves the runs of one task queue. Start as many as you like, each with the same machines.
///
/// The SDK's worker is not `Send`: await it in `main` or on a thread of its own.
#[must_use]
pub struct Worker {
    client: Client,
    options: WorkerOptions,
    machines: Vec<(&'static str, Arc<dyn Perform>)>,
    heartbeat_timeout: Duration,
}

impl Worker {
    pub(crate) fn new(client: Client, task_queue: &str) -> Self {
        let options =
            WorkerOptions::new(task_queue).graceful_shutdown_period(Duration::from_secs(20));
        Worker {
            client,
            options: options.build(),
            machines: Vec::new(),
            heartbeat_timeout: Duration::from_secs(30),
        }
    }

    /// Adds a machine. Runs find it by the name of its context struct.
    pub fn register<M: Runnable + Persist>(mut self, workflow: Workflow<M>) -> Self {
        self.machines.push((&M::chart().name, Arc::new(workflow)));
        self
    }

    /// Sets how long a worker may miss heartbeats before its actors start again on another: 30 seconds
    /// by default, and at least 2.
    ///
    /// An actor sends a heartbeat after four fifths of this, and at least once a minute. That is
    /// when it hears that it is cancelled, unless it finishes a sub-step sooner.
    pub fn heartbeat_timeout(mut self, timeout: Duration) -> Self {
        self.heartbeat_timeout = timeout.max(Duration::from_secs(2));
        self
    }

    /// Changes the SDK's own options, such as concurrency and versioning, or registers other
    /// workflows and activities beside the machines.
    pub fn configure(mut self, change: impl FnOnce(&mut WorkerOptions)) -> Self {
        change(&mut self.options);
        self
    }

    /// Works until `done` resolves, such as `tokio::signal::ctrl_c()`, and gives its output.
    ///
    /// Running actors then have 20 seconds to finish. The rest go on in another worker, from
    /// their last finished sub-step.
    pub async fn run_until<T>(mut self, done: impl Future<Output = T>) -> Result<T, Error> {
        let mut machines = HashMap::new();
        for (name, machine) in self.machines {
            if let Err(run::Error::Unbound { state, binding }) = machine.check_models() {
                return Err(Error::Setup(format!(
                    "{state} of {name} needs a model; call `.{binding}` on its `Workflow`"
                )));
            }
            if machines.insert(name, machine).is_some() {
                return Err(Error::Setup(format!(
                    "two machines are named {name}; rename one, or give it another task queue"
                )));
            }
        }
        if machines.is_empty() {
            return Err(Error::Setup("it has no machine; `register` one".to_owned()));
        }
        let opening = (machines.iter()).map(|(&name, it)| (name, it.clone() as Arc<dyn Open>));
        let (opening, timeout) = (
            Arc::new(Machines::from_iter(opening)),
            self.heartbeat_timeout,
        );
        let heartbeat_interval = self.options.max_heartbeat_throttle_interval;
        (self.options)
            .register_activities(Activities {
                machines,
                heartbeat_interval,
            })
            .register_workflow_with_factory(move || MachineWorkflow::new(opening.clone(), timeout))
            .map_err(|error| Error::Setup(error.to_string()))?;

        let runtime = Runtime::from_current_tokio(Default::default());
        let runtime = runtime.map_err(|error| Error::temporal("start the worker", error))?;
        let worker = temporalio_sdk::Worker::new(&runtime, self.client, self.options);
        let mut worker = worker.map_err(|error| Error::temporal("start the worker", error))?;
        let shut_down = worker.shutdown_handle();
        let mut working = pin!(worker.run());
        let failed = |error| Error::temporal("keep the worker running", error);
        let output = tokio::select! {
            output = done => output,
            ended = &mut working => {
                ended.map_err(failed)?;
                return Err(Error::temporal("keep the worker running", "the SDK shut it down"));
            }
        };
        shut_down();
        working.await.map_err(failed)?;
        Ok(output)
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Worker({:?})", self.options.task_queue)
    }
}
