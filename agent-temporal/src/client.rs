//! The way in: a connection and a task queue.

use std::fmt;

use agent_core::Machine;
use agent_core::machine::Persist;
use agent_core::run::{Runnable, check_id};
use temporalio_client::errors::WorkflowStartError;
use temporalio_client::{Client, ClientOptions, WorkflowIdReusePolicy, WorkflowStartOptions};

use crate::error::Error;
use crate::handle::RunHandle;
use crate::protocol::{Start, check_size};
use crate::worker::Worker;
use crate::workflow::MachineWorkflow;

/// A task queue on a Temporal server: starts runs, finds them, and makes workers. Clones are cheap.
#[derive(Clone)]
pub struct Temporal {
    client: Client,
    task_queue: String,
    max_updates: u32,
}

impl Temporal {
    /// Uses a client that you have set up, with your own TLS, codec or interceptors.
    pub fn new(client: Client, task_queue: impl Into<String>) -> Self {
        Temporal {
            client,
            task_queue: task_queue.into(),
            max_updates: 2_000,
        }
    }

    /// Connects as the `temporal` program would: by `TEMPORAL_ADDRESS`, `TEMPORAL_NAMESPACE`,
    /// `TEMPORAL_API_KEY` and its configuration file, or else to `localhost:7233`.
    pub async fn from_env(task_queue: impl Into<String>) -> Result<Self, Error> {
        let (connection, options) =
            ClientOptions::load_from_config(Default::default()).map_err(|error| {
                // The lines after the first quote the file, which may hold a key.
                let message = error.to_string();
                Error::temporal(
                    "read Temporal's configuration",
                    message.lines().next().unwrap_or_default(),
                )
            })?;
        let target = &connection.target;
        let action = format!(
            "reach Temporal at {}:{} (start one with `temporal server start-dev`, or set TEMPORAL_ADDRESS)",
            target.host_str().unwrap_or_default(),
            target.port_or_known_default().unwrap_or_default(),
        );
        let client = Client::connect(connection, options).await;
        let client = client.map_err(|error| Error::temporal(action, error))?;
        Ok(Self::new(client, task_queue))
    }

    /// Gives the server's `history.maxTotalUpdates`, where it is not the usual 2,000. Runs that
    /// are started from here continue as new before they reach it. The least is 40.
    #[must_use]
    pub fn max_updates(mut self, updates: u32) -> Self {
        self.max_updates = updates.max(40);
        self
    }

    /// A worker for this task queue, with no machines yet.
    pub fn worker(&self) -> Worker {
        Worker::new(self.client.clone(), &self.task_queue)
    }

    /// Starts a run of `machine`, from whatever state it is in. `id` is the workflow's id, and
    /// begins every idempotency key of the run, so it cannot be used twice.
    pub async fn start<M: Runnable + Persist>(
        &self,
        id: &str,
        mut machine: Machine<M>,
    ) -> Result<RunHandle<M>, Error> {
        check_id(id).map_err(Error::InvalidId)?;
        machine.begin_run(true);
        let start = Start {
            machine: machine.snapshot()?,
            max_updates: self.max_updates,
            ledger: None,
            reserved_until: None,
        };
        check_size("the machine", &start.machine)?;
        let options = WorkflowStartOptions::new(&self.task_queue, id)
            .id_reuse_policy(WorkflowIdReusePolicy::RejectDuplicate)
            .static_summary(start.machine.machine.clone());
        let started = (self.client).start_workflow(MachineWorkflow::run, start, options.build());
        match started.await {
            Ok(_) => Ok(self.handle(id)),
            Err(WorkflowStartError::AlreadyStarted { .. }) => Err(Error::Exists(id.to_owned())),
            Err(error) => Err(Error::temporal(format!("start run `{id}`"), error)),
        }
    }

    /// A handle on the run with this id. Its first call finds out whether there is one.
    pub fn handle<M: Runnable + Persist>(&self, id: &str) -> RunHandle<M> {
        RunHandle::new(self.client.get_workflow_handle(id))
    }
}

impl fmt::Debug for Temporal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Temporal({:?})", self.task_queue)
    }
}
