//! Lets work inside a tool ask the host where there is no run to ask through.
//!
//! The tool gets what a run would give it: its sub-steps are recorded, and it is dropped once all that is left of it
//! waits for an answer. The records go into the paused transcript, and the tool later runs again over them.

use std::any::Any;
use std::collections::BTreeMap;
use std::future::{pending, ready};
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::Failure;
use crate::invocation::{
    Answer, Backend, Halt, HostRequest, Interest, Invocation, Overspent, Progress, Purchase,
    Record, Spend, lock,
};

/// A tool call that waits for the host. Its keys start with the call's id in place of the invocation's key, which
/// need not be the same when the loop goes on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Suspended {
    records: BTreeMap<String, Record>,
    pub(super) requests: Vec<HostRequest>,
}

impl Suspended {
    /// `None` if no such request is pending.
    pub(super) fn answer(&mut self, key: &str, answer: &Answer) -> Option<Result<(), Failure>> {
        let at = self.requests.iter().position(|it| it.key == key)?;
        Some(self.requests[at].record(answer).map(|record| {
            self.records.insert(key.into(), record);
            self.requests.remove(at);
        }))
    }
}

/// Runs `work`, the tool call `id` whose scope is `scope`, until it ends or is suspended.
pub(super) async fn run<T, F: Future<Output = Result<T, Failure>>>(
    id: &str,
    earlier: Option<Suspended>,
    scope: &Invocation,
    work: impl FnOnce(Invocation) -> F,
) -> Result<Result<T, Failure>, Suspended> {
    let nest = Arc::new(Nest {
        outer: scope.clone(),
        id: id.into(),
        kept: Mutex::new(Suspended {
            requests: Vec::new(),
            ..earlier.unwrap_or_default()
        }),
        halt: Mutex::default(),
        halted: Notify::new(),
    });
    // The same key and call id. Budgets outside it are reached only through the nest, so a replay adds nothing to them.
    let (parent, name) = scope.key().rsplit_once('/').unwrap_or_default();
    let mut inner = Invocation::driven(parent.into(), nest.clone())
        .child(name)
        .inside_call(id);
    if scope.traces_content() {
        inner = inner.with_traced_content();
    }
    let mut work = std::pin::pin!(work(inner.clone()));
    loop {
        tokio::select! {
            biased;
            () = scope.cancelled(), if !inner.is_cancelled() => inner.cancel(),
            outcome = &mut work => return Ok(outcome),
            () = nest.halted.notified() => break,
        }
    }
    // Dropping the work withdraws its requests, so they are taken first.
    let halt = lock(&nest.halt).take();
    match halt {
        Some(Halt::Suspended) | None => Err(std::mem::take(&mut *lock(&nest.kept))),
        Some(halt) => Ok(Err(halt.into())),
    }
}

struct Nest {
    outer: Invocation,
    id: String,
    kept: Mutex<Suspended>,
    halt: Mutex<Option<Halt>>,
    halted: Notify,
}

impl Nest {
    fn own_key(&self, key: &str) -> String {
        [&self.id, key.strip_prefix(self.outer.key()).unwrap_or(key)].concat()
    }
}

/// Withdraws a request when it is dropped.
struct Asking<'a>(&'a Nest, String);

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        lock(&self.0.kept).requests.retain(|it| it.key != self.1);
    }
}

impl Backend for Nest {
    fn records(&self) -> bool {
        true
    }

    fn recall(&self, key: &str) -> Option<Record> {
        lock(&self.kept).records.get(&self.own_key(key)).cloned()
    }

    fn record(&self, mut record: Record) -> BoxFuture<'_, Result<(), String>> {
        record.key = self.own_key(&record.key);
        lock(&self.kept).records.insert(record.key.clone(), record);
        Box::pin(ready(Ok(())))
    }

    fn admit(&self, purchase: Purchase) -> BoxFuture<'_, Result<(), Overspent>> {
        Box::pin(self.outer.admit(purchase))
    }

    fn spend(&self, spend: Spend) {
        self.outer.add(spend);
    }

    fn spent(&self) -> Spend {
        self.outer.spent()
    }

    fn interest(&self) -> Interest {
        self.outer.interest()
    }

    fn report(&self, _: &str, _: Option<&str>, progress: Progress) {
        self.outer.report(|| progress);
    }

    fn send(
        &self,
        _: Box<dyn Any + Send>,
        _: Option<Record>,
    ) -> BoxFuture<'_, Result<(), Failure>> {
        let why = "only an actor in a run has a machine to send events to";
        Box::pin(ready(Err(Failure::new("no_machine", why))))
    }

    fn ask(&self, request: HostRequest) -> BoxFuture<'_, Answer> {
        let key = self.own_key(&request.key);
        let asking = Asking(self, key.clone());
        lock(&self.kept)
            .requests
            .push(HostRequest { key, ..request });
        Box::pin(async move {
            let _asking = asking;
            pending().await
        })
    }

    fn halt(&self, halt: Halt) -> BoxFuture<'_, ()> {
        lock(&self.halt).get_or_insert(halt);
        self.halted.notify_one();
        Box::pin(pending())
    }
}
