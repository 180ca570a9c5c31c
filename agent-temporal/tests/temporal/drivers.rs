//! What a scenario can do to a run, and how each driver does it.

use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use agent_core::invocation::{Answer, Budget, HostRequest, Spend};
use agent_core::machine::{Bind, Job, ModelName, Persist, WorkId};
use agent_core::model::{Model, SharedModel};
use agent_core::run::engine::{DEFAULT_LEASE, Engine, Home, Ledger, Owner};
use agent_core::run::store::{MemoryStore, Part, Store};
use agent_core::run::{self, DEFAULT_CALL_LIMIT, Report, Runnable, Service, Stop, Update};
use agent_core::{Invocation, Machine, Prompt, Run};
use agent_temporal::{Error, Temporal, Workflow, WorkflowStatus};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::server::{Queue, connect, patiently};

pub trait Driver<M: Runnable + Persist>: Sized {
    async fn start(machine: Machine<M>, setup: Setup<M>) -> Self;

    /// Says whether the event was new, or why it was refused.
    async fn deliver(&self, key: Option<&str>, event: M::Event) -> Result<bool, String>;

    async fn answer(&self, key: &str, answer: Answer) -> Result<(), String>;

    async fn view(&self) -> View<M>;

    /// Waits until no work is running, or some has stopped.
    async fn idle(&self) -> Result<View<M>, Stop>;

    /// Ends the process that drives the run, and starts another after `downtime`.
    async fn restart(&mut self, downtime: Duration);

    async fn send(&self, event: M::Event) {
        self.deliver(None, event).await.unwrap();
    }

    async fn until(&self, holds: impl Fn(&View<M>) -> bool) -> View<M> {
        patiently(async {
            loop {
                match self.view().await {
                    view if holds(&view) => return view,
                    _ => sleep(Duration::from_millis(100)).await,
                }
            }
        })
        .await
    }

    async fn finished(&self) -> View<M> {
        self.until(|view| view.machine.is_finished()).await
    }
}

#[derive(Debug)]
pub struct View<M: Runnable> {
    pub machine: Machine<M>,
    /// Whether no actor is running.
    pub actors_wait: bool,
    pub requests: Vec<HostRequest>,
    pub stopped: Option<Stop>,
    pub reply: Option<String>,
    pub spent: Spend,
}

type Prompts<M> = fn(&Machine<M>) -> Option<Prompt<<M as agent_core::machine::Definition>::Event>>;

/// What both `Run` and `Workflow` are given.
pub struct Setup<M: Runnable + Persist> {
    run: Box<dyn Fn(Machine<M>) -> Run<M> + Send + Sync>,
    workflow: Box<dyn Fn() -> Workflow<M> + Send + Sync>,
    decider: Option<(SharedModel, Prompts<M>)>,
    budget: Budget,
    call_limit: u64,
    /// What observers have been shown, if there are any.
    seen: Option<Arc<Mutex<Vec<Report>>>>,
}

impl<M: Runnable + Persist> Setup<M> {
    pub fn new<A: Clone + Send + Sync + 'static>(actors: A) -> Self
    where
        M: Bind<A, Invocation>,
    {
        let same = actors.clone();
        Setup {
            run: Box::new(move |machine| Run::new(machine, same.clone())),
            workflow: Box::new(move || Workflow::new(actors.clone())),
            decider: None,
            budget: Budget::new(),
            call_limit: DEFAULT_CALL_LIMIT,
            seen: None,
        }
    }

    pub fn model(self, model: impl Model + Clone + 'static) -> Self {
        let (run, workflow, same) = (self.run, self.workflow, model.clone());
        Setup {
            run: Box::new(move |machine| run(machine).model(same.clone())),
            workflow: Box::new(move || workflow().model(model.clone())),
            ..self
        }
    }

    pub fn model_for(
        self,
        name: impl ModelName<M> + Send + Sync + 'static,
        model: impl Model + Clone + 'static,
    ) -> Self {
        let (run, workflow, same) = (self.run, self.workflow, model.clone());
        Setup {
            run: Box::new(move |machine| run(machine).model_for(name, same.clone())),
            workflow: Box::new(move || workflow().model_for(name, model.clone())),
            ..self
        }
    }

    /// Adds an observer, and gives what it will have been shown.
    pub fn observe(&mut self) -> Arc<Mutex<Vec<Report>>> {
        self.seen.insert(Arc::default()).clone()
    }

    pub fn decide(self, model: impl Model + 'static, prompt: Prompts<M>) -> Self {
        let decider = Some((model.shared(), prompt));
        Setup { decider, ..self }
    }

    pub fn budget(self, budget: Budget) -> Self {
        Setup { budget, ..self }
    }

    pub fn call_limit(self, call_limit: u64) -> Self {
        Setup { call_limit, ..self }
    }

    fn run(&self, machine: Machine<M>) -> Run<M> {
        let run = (self.run)(machine).budget(self.budget.clone());
        let decider = self.decider.clone().into_iter();
        decider.fold(run.call_limit(self.call_limit), |run, it| {
            run.decide(it.0, it.1)
        })
    }

    pub fn workflow(&self) -> Workflow<M> {
        let mut workflow = (self.workflow)().budget(self.budget.clone());
        if let Some(seen) = self.seen.clone() {
            workflow = workflow.observe_reports(move |it| seen.lock().unwrap().push(it.clone()));
        }
        let decider = self.decider.clone().into_iter();
        decider.fold(workflow.call_limit(self.call_limit), |run, it| {
            run.decide(it.0, it.1)
        })
    }
}

/// A service on a store in memory, under a paused clock.
pub struct OnTokio<M: Runnable + Persist> {
    store: MemoryStore,
    setup: Arc<Setup<M>>,
    process: Option<(JoinSet<()>, run::RunHandle<M>)>,
}

impl<M: Runnable + Persist> OnTokio<M> {
    fn service(&self) -> Service<M> {
        let setup = self.setup.clone();
        Service::new(self.store.clone(), move |_, machine| setup.run(machine))
    }

    fn adopt(&mut self, service: Service<M>, handle: run::RunHandle<M>) {
        if let Some(seen) = self.setup.seen.clone() {
            let mut observer = handle.observe();
            tokio::spawn(async move {
                while let Some(update) = observer.recv().await {
                    if let Update::Progress(report) = update {
                        seen.lock().unwrap().push(report);
                    }
                }
            });
        }
        let mut serving = JoinSet::new();
        serving.spawn(async move { match service.serve().await.unwrap() {} });
        self.process = Some((serving, handle));
    }

    fn handle(&self) -> &run::RunHandle<M> {
        &self.process.as_ref().unwrap().1
    }
}

impl<M: Runnable + Persist> Driver<M> for OnTokio<M> {
    async fn start(machine: Machine<M>, setup: Setup<M>) -> Self {
        tokio::time::pause();
        let (store, setup, process) = (MemoryStore::new(), Arc::new(setup), None);
        let mut driver = OnTokio {
            store,
            setup,
            process,
        };
        let service = driver.service();
        let handle = service.start("run", machine).await.unwrap();
        driver.adopt(service, handle);
        driver
    }

    async fn deliver(&self, key: Option<&str>, event: M::Event) -> Result<bool, String> {
        let sent = match key {
            Some(key) => self.handle().send_once(key, event).await,
            None => self.handle().send(event).await.map(|()| true),
        };
        sent.map_err(|error| error.to_string())
    }

    async fn answer(&self, key: &str, answer: Answer) -> Result<(), String> {
        (self.handle().answer(key, answer).await).map_err(|error| error.to_string())
    }

    /// A handle does not show all of this, so it is read from the store.
    async fn view(&self) -> View<M> {
        let snapshot = self.handle().read(|machine| machine.snapshot().unwrap());
        let machine = Machine::restore(snapshot.await.unwrap()).unwrap();
        let reader = Owner {
            id: 0,
            lease_time: DEFAULT_LEASE,
        };
        let mut copy = Engine::durable(
            machine,
            Ledger::default(),
            Home::Store("run".into(), reader),
        );
        copy.read(
            self.store.read("run", Part::Latest).await,
            std::time::UNIX_EPOCH,
        );
        let ledger = copy.ledger().clone();
        let waits = |id: WorkId| {
            (ledger.work.get(&id.0)).is_some_and(|it| it.suspended || it.stopped.is_some())
        };
        let calls = copy
            .machine()
            .pending()
            .iter()
            .filter(|it| matches!(it.job, Job::Actor(_)));
        View {
            actors_wait: calls.map(|it| it.id).all(waits),
            machine: copy.into_machine(),
            requests: ledger.requests().map(|(_, it)| it.clone()).collect(),
            stopped: ledger.stopped().cloned(),
            reply: ledger.reply.map(Into::into),
            spent: ledger.spent,
        }
    }

    async fn idle(&self) -> Result<View<M>, Stop> {
        patiently(self.handle().idle()).await?;
        Ok(self.view().await)
    }

    async fn restart(&mut self, downtime: Duration) {
        self.process = None;
        sleep(downtime + Duration::from_millis(1)).await;
        let service = self.service();
        let handle = service.get("run").await.unwrap();
        self.adopt(service, handle);
    }
}

/// A worker that keeps no run in memory, so that each scenario is also a test of replay.
pub struct OnTemporal<M: Runnable + Persist> {
    worker: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
    run: agent_temporal::RunHandle<M>,
    setup: Setup<M>,
    queue: Queue,
}

impl<M: Runnable + Persist> OnTemporal<M> {
    fn start_worker(&mut self) {
        let (port, name) = (self.queue.port(), self.queue.name.clone());
        let (workflow, (stop, stopped)) = (self.setup.workflow(), oneshot::channel());
        let work = async move || {
            let worker = Temporal::new(connect(port).await.unwrap(), name).worker();
            let worker = worker.register(workflow).configure(|options| {
                options.max_cached_workflows = 0;
                options.graceful_shutdown_period = Some(Duration::ZERO);
                options.max_heartbeat_throttle_interval = Duration::from_millis(500);
            });
            worker.run_until(stopped).await.unwrap().ok();
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        let thread = std::thread::spawn(move || runtime.unwrap().block_on(work()));
        self.worker = Some((stop, thread));
    }

    fn stop_worker(&mut self) {
        if let Some((stop, thread)) = self.worker.take() {
            drop(stop);
            assert!(thread.join().is_ok() || std::thread::panicking());
        }
    }
}

impl<M: Runnable + Persist> Drop for OnTemporal<M> {
    fn drop(&mut self) {
        self.stop_worker();
    }
}

fn refusal(error: Error) -> String {
    match error {
        Error::Refused(reason) => reason,
        error => panic!("{error}"),
    }
}

impl<M: Runnable + Persist> From<WorkflowStatus<M>> for View<M> {
    fn from(status: WorkflowStatus<M>) -> Self {
        View {
            actors_wait: status.is_idle,
            requests: status.requests.clone(),
            stopped: status.stopped.clone(),
            reply: status.reply.clone(),
            spent: status.spent,
            machine: status.into_machine(),
        }
    }
}

impl<M: Runnable + Persist> Driver<M> for OnTemporal<M> {
    async fn start(machine: Machine<M>, setup: Setup<M>) -> Self {
        let queue = Queue::new().await;
        let (worker, run) = (None, queue.start(machine).await);
        let mut driver = OnTemporal {
            worker,
            run,
            setup,
            queue,
        };
        driver.start_worker();
        driver
    }

    async fn deliver(&self, key: Option<&str>, event: M::Event) -> Result<bool, String> {
        let sent = match key {
            Some(key) => patiently(self.run.send_once(key, event)).await,
            None => patiently(self.run.send(event)).await.map(|()| true),
        };
        sent.map_err(refusal)
    }

    async fn answer(&self, key: &str, answer: Answer) -> Result<(), String> {
        patiently(self.run.answer(key, answer))
            .await
            .map_err(refusal)
    }

    async fn view(&self) -> View<M> {
        patiently(self.run.wait_for(|_| true)).await.unwrap().into()
    }

    async fn idle(&self) -> Result<View<M>, Stop> {
        match patiently(self.run.idle()).await {
            Err(Error::Stopped(stop)) => Err(stop),
            status => Ok(status.unwrap().into()),
        }
    }

    async fn restart(&mut self, downtime: Duration) {
        self.stop_worker();
        sleep(downtime).await;
        self.start_worker();
    }
}
