//! The dev server, shared by the tests that run at the same time.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use agent_core::Machine;
use agent_core::machine::Persist;
use agent_core::run::Runnable;
use agent_temporal::temporalio_client::{
    Client, ClientOptions, ConnectionOptions, UntypedWorkflow, Url, WorkflowStartOptions,
};
use agent_temporal::{RunHandle, Temporal, Worker, Workflow};
use serde_json::Value;
use temporalio_common::data_converters::{PayloadConverter, RawValue};
use temporalio_common::protos::temporal::api::history::v1::history_event::Attributes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

/// Low, so that short tests reach the limits that long runs do.
pub const MAX_UPDATES: u32 = 60;
const SUGGESTED_EVENTS: u32 = 150;
/// Only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(300);

/// A process that is killed, with SIGKILL, when this is dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

struct Server {
    port: u16,
    metrics_port: u16,
    _process: Process,
}

impl Server {
    /// The server dies if one of its ports is taken between being chosen and being bound.
    async fn start(settings: Vec<String>) -> Self {
        for _ in 0..3 {
            if let Some(server) = Self::try_start(settings.clone()).await {
                return server;
            }
        }
        panic!("the dev server ended at each start");
    }

    async fn try_start(mut settings: Vec<String>) -> Option<Self> {
        let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [port, metrics_port] = free.map(|socket| socket.local_addr().unwrap().port());
        settings.push("frontend.enableServerVersionCheck=false".to_owned());
        settings.push("frontend.WorkflowPauseEnabled=true".to_owned());
        let mut process = Command::new("temporal")
            .args(["server", "start-dev", "--headless", "--ip", "127.0.0.1"])
            .args(["--port", &port.to_string(), "--log-level", "never"])
            .args(["--metrics-port", &metrics_port.to_string()])
            .args(settings.iter().flat_map(|it| ["--dynamic-config-value", it]))
            .stdout(Stdio::null())
            .spawn()
            .map(Process)
            .unwrap_or_else(|error| {
                panic!(
                    "these tests need the `temporal` program on PATH ({error}). Run `.ci/temporal`, which \
                     installs it, or install conda-forge's `temporalio-cli`, or see https://docs.temporal.io/cli"
                )
            });
        patiently(async {
            while !is_ready(port).await {
                if process.0.try_wait().unwrap().is_some() {
                    return None;
                }
                sleep(Duration::from_millis(100)).await;
            }
            Some(Server {
                port,
                metrics_port,
                _process: process,
            })
        })
        .await
    }
}

/// The server listens before its namespace exists.
async fn is_ready(port: u16) -> bool {
    match connect(port).await {
        Some(client) => client.count_workflows("", Default::default()).await.is_ok(),
        None => false,
    }
}

pub async fn connect(port: u16) -> Option<Client> {
    let url = Url::parse(&format!("http://127.0.0.1:{port}")).unwrap();
    let options = ClientOptions::new("default").build();
    let client = Client::connect(ConnectionOptions::new(url).build(), options);
    client.await.ok()
}

/// A task queue of one test's own. Its name also serves as the id of the test's run.
pub struct Queue {
    pub name: String,
    pub temporal: Temporal,
    client: Client,
    server: Arc<Server>,
}

impl Queue {
    pub async fn new() -> Self {
        static SHARED: Mutex<Weak<Server>> = Mutex::const_new(Weak::new());
        let mut shared = SHARED.lock().await;
        let server = match shared.upgrade() {
            Some(server) => server,
            None => Arc::new(
                Server::start(vec![
                    format!("history.maxTotalUpdates={MAX_UPDATES}"),
                    format!("limit.historyCount.suggestContinueAsNew={SUGGESTED_EVENTS}"),
                ])
                .await,
            ),
        };
        *shared = Arc::downgrade(&server);
        Self::on(server, MAX_UPDATES).await
    }

    /// On a server of its own, with the usual limits.
    pub async fn alone() -> Self {
        Self::on(Arc::new(Server::start(Vec::new()).await), 2_000).await
    }

    async fn on(server: Arc<Server>, max_updates: u32) -> Self {
        static QUEUES: AtomicU32 = AtomicU32::new(0);
        let client = connect(server.port).await.unwrap();
        let name = format!("test-{}", QUEUES.fetch_add(1, Ordering::Relaxed));
        Queue {
            temporal: Temporal::new(client.clone(), &name).max_updates(max_updates),
            name,
            client,
            server,
        }
    }

    pub fn port(&self) -> u16 {
        self.server.port
    }

    pub async fn start<M: Runnable + Persist>(&self, machine: Machine<M>) -> RunHandle<M> {
        self.temporal.start(&self.name, machine).await.unwrap()
    }

    /// Starts a run as a history that continued as new would.
    pub async fn start_json<M: Runnable + Persist>(&self, id: &str, input: Value) -> RunHandle<M> {
        let input = RawValue::from_value(&input, &PayloadConverter::default());
        let options = WorkflowStartOptions::new(&self.name, id).build();
        let started =
            self.client
                .start_workflow(UntypedWorkflow::new("AgentMachine"), input, options);
        started.await.unwrap();
        self.temporal.handle(id)
    }

    /// A worker whose actors soon hear that they are cancelled.
    pub fn worker<M: Runnable + Persist>(&self, workflow: Workflow<M>) -> Worker {
        let worker = self.temporal.worker().register(workflow);
        worker.configure(|options| {
            options.max_heartbeat_throttle_interval = Duration::from_millis(500)
        })
    }

    /// How many calls of this kind the server has had, by its own count.
    pub async fn calls(&self, operation: &str) -> u64 {
        let metrics = TcpStream::connect(("127.0.0.1", self.server.metrics_port));
        let (mut metrics, mut text) = (metrics.await.unwrap(), String::new());
        metrics
            .write_all(b"GET /metrics HTTP/1.0\r\n\r\n")
            .await
            .unwrap();
        metrics.read_to_string(&mut text).await.unwrap();
        let labels = [
            "service_requests{",
            "service_name=\"frontend\"",
            &format!("\"{operation}\""),
        ];
        let lines = text
            .lines()
            .filter(|line| labels.iter().all(|it| line.contains(it)));
        lines
            .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
            .sum()
    }

    /// Runs `test` beside a worker.
    pub async fn serve<M: Runnable + Persist, T>(
        &self,
        workflow: Workflow<M>,
        test: impl Future<Output = T>,
    ) -> T {
        patiently(self.worker(workflow).run_until(test))
            .await
            .unwrap()
    }

    /// As `serve`, with a worker that keeps no run in memory, and so replays the history for each task.
    pub async fn serve_replaying<M: Runnable + Persist, T>(
        &self,
        workflow: Workflow<M>,
        test: impl Future<Output = T>,
    ) -> T {
        let worker = self
            .worker(workflow)
            .configure(|options| options.max_cached_workflows = 0);
        patiently(worker.run_until(test)).await.unwrap()
    }

    /// Runs `temporal` on this server, and gives its JSON or its complaint.
    pub async fn command(&self, words: &[&str]) -> Result<Value, String> {
        let mut command = tokio::process::Command::new("temporal");
        command
            .args(["--disable-config-env", "--disable-config-file"])
            .args(words);
        command.args([
            "--address",
            &format!("127.0.0.1:{}", self.port()),
            "--output",
            "json",
        ]);
        let output = command.output().await.unwrap();
        match output.status.success() {
            true => Ok(serde_json::from_slice(&output.stdout).unwrap_or_default()),
            false => Err(String::from_utf8_lossy(&output.stderr).into_owned()),
        }
    }

    /// The events since the run last continued as new.
    pub async fn history(&self, id: &str) -> Vec<Attributes> {
        let run = self.client.get_workflow_handle::<UntypedWorkflow>(id);
        let history = run.fetch_history(Default::default());
        let events = history.into_events().await.unwrap().into_iter();
        events.filter_map(|event| event.attributes).collect()
    }

    pub async fn has_continued_as_new(&self, id: &str) -> bool {
        matches!(
            &self.history(id).await[0],
            Attributes::WorkflowExecutionStartedEventAttributes(start)
                if !start.continued_execution_run_id.is_empty()
        )
    }
}

pub async fn patiently<T>(work: impl Future<Output = T>) -> T {
    timeout(PATIENCE, work).await.expect("the test hangs")
}

pub async fn eventually(mut holds: impl FnMut() -> bool) {
    patiently(async {
        while !holds() {
            sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}
