//! A real run whose one actor lends its invocation to the test.

use agent_core::invocation::{Answer, HostRequest};
use agent_core::run::store::{MemoryStore, Part, Store};
use agent_core::run::{Error, Outcome, RunError, RunHandle};
use agent_core::{Invocation, Run, machine};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

machine!(
    #[derive(Default)]
    pub struct Lender {
        pub heard: Vec<usize>,
    }

    pub enum LenderEvent {
        Heard {
            item: usize,
        },
        #[host]
        Nudge,
    }

    pub trait LenderActors {
        async fn lend(&self, call: &Invocation);
    }

    #[initial]
    fn Working() {
        match lend().await {
            () => Done,
        }
        match event {
            Heard { item } => ctx.heard.push(item),
            Nudge => {}
        }
    }

    #[terminal]
    fn Done();
);

impl LenderActors for mpsc::Sender<Invocation> {
    async fn lend(&self, call: &Invocation) {
        self.send(call.clone()).await.unwrap();
        std::future::pending().await
    }
}

/// Dropping it is a crash.
pub struct Actor {
    pub call: Invocation,
    pub run: RunHandle<Lender>,
    task: JoinHandle<Result<Outcome<Lender>, RunError<Lender>>>,
}

impl Actor {
    pub async fn in_memory() -> Self {
        Self::start(|run| run).await
    }

    /// Starts the run in `store`, or goes on with the one that is there.
    pub async fn durable(store: &(impl Store + Clone)) -> Self {
        Self::start(|run| run.durable(store.clone(), "run")).await
    }

    pub async fn start(set_up: impl FnOnce(Run<Lender>) -> Run<Lender>) -> Self {
        let (lend, mut lent) = mpsc::channel(1);
        let run = set_up(Run::new(Lender::default().start(), lend));
        let (run, task) = (run.handle(), tokio::spawn(run.until_finished()));
        let call = lent.recv().await.unwrap();
        Actor { call, run, task }
    }

    /// Polls `work` until it ends, or else until the run is idle (`None`) or has stopped.
    pub async fn drive<T>(&self, work: impl Future<Output = T>) -> Result<Option<T>, Error> {
        tokio::select! {
            biased;
            output = work => Ok(Some(output)),
            idle = self.run.idle() => idle.map(|()| None),
        }
    }

    /// Answers the oldest request.
    pub async fn answer(&self, answer: Answer) -> HostRequest {
        let request = self.run.requests().remove(0);
        self.run.answer(&request.key, answer).await.unwrap();
        request
    }

    /// Waits for the run to return its error, and drives what `resume` makes of that.
    pub async fn resume(&mut self, resume: impl FnOnce(RunError<Lender>) -> Run<Lender>) {
        let stopped = (&mut self.task).await.unwrap().unwrap_err();
        self.task = tokio::spawn(resume(stopped).until_finished());
    }
}

impl Drop for Actor {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The journal of the run in `store`.
pub async fn entries(store: &MemoryStore) -> Vec<String> {
    let stored = store.read("run", Part::Journal).await.unwrap();
    stored.unwrap().entries
}
