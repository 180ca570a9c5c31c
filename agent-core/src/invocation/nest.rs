//! Lets work inside a tool ask the host where there is no run to ask through.
//!
//! The tool's sub-steps are recorded, and it is dropped once all that is left of it waits for an answer. The records
//! go into the paused transcript, and the tool later runs again over them.
//!
//! Nothing else is as in a run: budgets are values, and a sub-step that cannot be recorded is no error. A tool that has
//! one cannot be run again, so its requests fail as they do where there is no host.

use std::any::Any;
use std::collections::BTreeMap;
use std::future::{pending, ready};
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::{
    Answer, Backend, Halt, HostRequest, Interest, Invocation, Overspent, Progress, Purchase,
    Record, Spend, lock,
};
use crate::Failure;

/// A tool call that waits for the host. Its keys start with the call's id in place of the invocation's key, which
/// need not be the same when the loop goes on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Suspended {
    records: BTreeMap<String, Record>,
    pub(crate) requests: Vec<HostRequest>,
}

impl Suspended {
    /// `None` if no such request is pending.
    pub(crate) fn answer(&mut self, key: &str, answer: &Answer) -> Option<Result<(), Failure>> {
        let at = self.requests.iter().position(|it| it.key == key)?;
        Some(self.requests[at].record(answer).map(|record| {
            self.records.insert(key.into(), record);
            self.requests.remove(at);
        }))
    }
}

impl Invocation {
    /// Runs `work`, the tool call `id` whose scope this is, until it ends or is suspended.
    pub(crate) async fn nested<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        id: &str,
        earlier: Option<Suspended>,
        work: impl FnOnce(Invocation) -> F,
    ) -> Result<Result<T, Failure>, Suspended> {
        let nest = Arc::new(Nest {
            outer: self.clone(),
            id: id.into(),
            kept: Mutex::new(Suspended {
                requests: Vec::new(),
                ..earlier.unwrap_or_default()
            }),
            unrecorded: Mutex::default(),
            halt: Mutex::default(),
            halted: Notify::new(),
        });
        let inner = self.with(|work| {
            work.backend = Some(nest.clone());
            work.nest = Some(nest.clone());
            // The budgets outside it are reached only through the nest, so a replay adds nothing to them.
            (work.budgets, work.activity) = Default::default();
        });
        let mut work = std::pin::pin!(work(inner));
        tokio::select! {
            biased;
            outcome = &mut work => return Ok(outcome),
            () = nest.halted.notified() => {}
        }
        // Dropping the work withdraws its requests, so they are taken first.
        let halt = lock(&nest.halt).take();
        match halt {
            Some(Halt::Suspended) | None => Err(std::mem::take(&mut *lock(&nest.kept))),
            Some(halt) => Ok(Err(halt.into())),
        }
    }

    /// Whether this is inside a tool, and in no run.
    pub(super) fn is_nested(&self) -> bool {
        self.work.nest.is_some()
    }

    /// Lets this sub-step go unrecorded, and says whether it may: not in a run.
    pub(super) fn skip_record(&self) -> bool {
        let note = |nest: &Arc<Nest>| lock(&nest.unrecorded).push(self.key().to_owned());
        self.work.nest.as_ref().map(note).is_some()
    }

    /// Whether the work could be dropped now, and run again with nothing repeated.
    pub(super) fn can_suspend(&self) -> bool {
        (self.work.nest.as_ref()).is_none_or(|nest| lock(&nest.unrecorded).is_empty())
    }

    /// This scope for a child machine, which only a run records.
    pub(crate) fn for_machine(self) -> Self {
        let Some(nest) = self.work.nest.as_ref().filter(|_| self.skip_record()) else {
            return self;
        };
        let outer = nest.outer.work.budgets.clone();
        self.with(|work| {
            work.budgets.splice(..0, outer);
            (work.backend, work.nest) = (None, None);
        })
    }
}

pub(super) struct Nest {
    outer: Invocation,
    id: String,
    kept: Mutex<Suspended>,
    /// The keys of the work that has no record, and is inside no sub-step that has one.
    unrecorded: Mutex<Vec<String>>,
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
        let is_inside = |key: &str| {
            key.strip_prefix(&record.key)
                .is_some_and(|it| it.starts_with('/'))
        };
        lock(&self.unrecorded).retain(|key| !is_inside(key));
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

    /// The work has the observers of the scope around it.
    fn interest(&self) -> Interest {
        Interest::Nothing
    }

    fn report(&self, _: &str, _: Option<&str>, _: Progress) {}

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
