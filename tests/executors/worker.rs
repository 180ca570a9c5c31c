//! A durable run of one actor, which tests reload and crash.

use std::sync::Arc;
use std::time::Duration;

use agent_core::invocation::Answer;
use agent_core::model::Model;
use agent_core::run::store::{MemoryStore, Store};
use agent_core::tool_loop::Transcript;
use agent_core::{Failure, Invocation, Run, ToolLoop, machine};
use futures::FutureExt;
use futures::future::BoxFuture;

machine!(
    pub struct Chore {}

    trait ChoreActors {
        async fn work(&self, call: &Invocation) -> Result<Transcript, Failure>;
    }

    #[initial]
    fn Working() {
        match work().await {
            result => Done { result },
        }
    }

    #[terminal]
    fn Done(result: Result<Transcript, Failure>);
);

pub type Work = dyn Fn(Invocation) -> BoxFuture<'static, Result<Transcript, Failure>> + Send + Sync;

#[derive(Clone)]
pub struct Worker(pub Arc<Work>);

impl ChoreActors for Worker {
    async fn work(&self, call: &Invocation) -> Result<Transcript, Failure> {
        self.0(call.clone()).await
    }
}

impl Worker {
    pub fn of(tool_loop: ToolLoop, model: impl Model + 'static) -> Self {
        Self::starting(tool_loop, model, "Go.".into())
    }

    pub fn starting(tool_loop: ToolLoop, model: impl Model + 'static, start: Transcript) -> Self {
        let model = model.shared();
        Self(Arc::new(move |call| {
            let (tool_loop, model, start) = (tool_loop.clone(), model.clone(), start.clone());
            async move { Ok(tool_loop.run(&model, start, &call).await?) }.boxed()
        }))
    }

    /// The run as a new process would open it.
    pub fn load(&self, store: &(impl Store + Clone)) -> Run<Chore> {
        Run::new(Chore {}.start(), self.clone()).durable(store.clone(), "chore")
    }

    /// Loads the run and approves its request, if it has one. Gives the transcript if it then ends.
    pub async fn approve(&self, store: &(impl Store + Clone)) -> Option<Transcript> {
        let mut outcome = self.load(store).await.unwrap();
        if let Some(request) = outcome.requests().first() {
            let mut run = self.load(store);
            run.answer(&request.key, Answer::Approve).await.unwrap();
            outcome = run.await.unwrap();
        }
        match outcome.into_machine().into_parts().1 {
            ChoreState::Done { result } => Some(result.unwrap()),
            ChoreState::Working => None,
        }
    }

    /// Runs it until it is stuck in a turn or a tool, and drops it there.
    pub async fn crash(&self, store: &MemoryStore) {
        let run = self.load(store).until_finished();
        let ended = tokio::time::timeout(Duration::from_secs(60), run).await;
        assert!(ended.is_err(), "the run was to hang");
    }
}
