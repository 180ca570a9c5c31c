//! A backend that keeps everything where a test can see it.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use agent_core::invocation::{
    Answer, Backend, CancellationToken, Halt, HostRequest, Interest, Meter, Progress, Record,
};
use agent_core::{Failure, Invocation};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{Notify, oneshot};

#[derive(Default)]
pub struct Driver {
    state: Mutex<State>,
    halted: Notify,
    /// Lets work that a budget halted look again.
    pub raised: Notify,
    pub meter: Meter,
}

#[derive(Default)]
pub struct State {
    pub forgets: bool,
    /// After this many records the store fails.
    pub room: Option<usize>,
    pub records: BTreeMap<String, Record>,
    pub asked: Vec<(HostRequest, oneshot::Sender<Answer>)>,
    pub events: Vec<Box<dyn Any + Send>>,
    pub progress: Vec<Progress>,
    halt: Option<Halt>,
}

impl Driver {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn invocation(self: &Arc<Self>) -> Invocation {
        Invocation::driven(
            "run/Working/1".into(),
            self.clone(),
            self.meter.clone(),
            CancellationToken::new(),
        )
    }

    /// Runs `work` until it ends or halts.
    pub async fn drive<T>(&self, work: impl Future<Output = T>) -> Result<T, Halt> {
        let halt = async {
            loop {
                self.halted.notified().await;
                if let Some(halt) = self.state().halt.take() {
                    return halt;
                }
            }
        };
        tokio::select! {
            biased;
            output = work => Ok(output),
            halt = halt => Err(halt),
        }
    }

    /// Answers the oldest request, whether its work was kept or dropped.
    pub fn answer(&self, answer: Answer) -> HostRequest {
        let (request, waiting) = self.state().asked.remove(0);
        self.state()
            .records
            .insert(request.key.clone(), request.record(&answer).unwrap());
        self.state().halt = None;
        waiting.send(answer).ok();
        request
    }
}

impl Backend for Driver {
    fn records(&self) -> bool {
        !self.state().forgets
    }

    fn recall(&self, key: &str) -> Option<Record> {
        self.state().records.get(key).cloned()
    }

    fn record(&self, record: Record) -> BoxFuture<'_, Result<(), String>> {
        let mut state = self.state();
        if state.room == Some(state.records.len()) {
            return async { Err("the disk is full".into()) }.boxed();
        }
        let stored = serde_json::from_str(&serde_json::to_string(&record).unwrap()).unwrap();
        assert!(
            state.records.insert(record.key, stored).is_none(),
            "a sub-step was recorded twice"
        );
        async { Ok(()) }.boxed()
    }

    fn interest(&self) -> Interest {
        Interest::Milestones
    }

    fn report(&self, _: &str, progress: Progress) {
        self.state().progress.push(progress);
    }

    fn send(
        &self,
        event: Box<dyn Any + Send>,
        receipt: Option<Record>,
    ) -> BoxFuture<'_, Result<(), Failure>> {
        let mut state = self.state();
        state.events.push(event);
        state
            .records
            .extend(receipt.map(|receipt| (receipt.key.clone(), receipt)));
        async { Ok(()) }.boxed()
    }

    fn ask(&self, request: HostRequest) -> BoxFuture<'_, Answer> {
        let (sender, answer) = oneshot::channel();
        self.state().asked.push((request, sender));
        answer.map(Result::unwrap).boxed()
    }

    fn halt(&self, halt: Halt) -> BoxFuture<'_, ()> {
        self.state().halt = Some(halt);
        self.halted.notify_one();
        self.raised.notified().boxed()
    }
}
