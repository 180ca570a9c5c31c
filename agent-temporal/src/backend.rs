//! An actor's way back to its workflow, for sub-steps, events, requests and the budget.

use std::any::Any;
use std::collections::HashMap;
use std::future::pending;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use agent_core::Failure;
use agent_core::invocation::{
    Answer, Backend, Halt, HostRequest, Interest, Meter, Progress, Record, Spend,
};
use futures::future::BoxFuture;
use serde_json::Value;
use tokio::sync::mpsc;

use crate::Stop;
use crate::client::Execution;
use crate::definition::Served;
use crate::protocol::{Account, Checkpoint, Outcome, Receipt, check_size};
use crate::workflow::MachineWorkflow;

/// Why an activity ends before its work does.
pub(crate) enum Interruption {
    Halted(Outcome),
    /// This try can record no more. If the work is still wanted, Temporal makes another.
    Lost(String),
}

/// The backend of one try at one task. It records by update: heartbeats are throttled, and would
/// lose the last sub-steps of a worker that dies.
pub(crate) struct Link {
    machine: Arc<dyn Served>,
    run: Execution,
    task: String,
    records: Mutex<HashMap<String, Record>>,
    meter: Meter,
    /// The part of the meter's total that the run knows of. It is locked through each update,
    /// which also keeps a fan-out under the server's limit on updates in flight.
    known: tokio::sync::Mutex<Spend>,
    /// A request lasts for as long as the future that asks it.
    requests: Mutex<Vec<Weak<HostRequest>>>,
    interruptions: mpsc::UnboundedSender<Interruption>,
}

impl Link {
    pub(crate) fn new(
        machine: Arc<dyn Served>,
        run: Execution,
        task: String,
        records: HashMap<String, Record>,
        account: Account,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<Interruption>) {
        let meter = Meter::new(machine.settings().budget.clone());
        meter.set_call_limit(machine.settings().call_limit);
        let known = tokio::sync::Mutex::new(settle(&meter, Spend::default(), account));
        let (interruptions, receiver) = mpsc::unbounded_channel();
        let link = Link {
            machine,
            run,
            task,
            records: Mutex::new(records),
            meter,
            known,
            requests: Mutex::default(),
            interruptions,
        };
        (Arc::new(link), receiver)
    }

    pub(crate) fn meter(&self) -> Meter {
        self.meter.clone()
    }

    /// Tells the run what an abandoned try spent, if the run can still be told.
    pub(crate) async fn charge(&self, spend: Spend) {
        let checkpoint = Checkpoint {
            task: self.task.clone(),
            spend,
            ..Checkpoint::default()
        };
        self.update(checkpoint).await.ok();
    }

    async fn update(&self, checkpoint: Checkpoint) -> Result<Receipt, String> {
        let update = MachineWorkflow::checkpoint;
        let receipt = self
            .run
            .execute_update(update, checkpoint, Default::default());
        receipt.await.map_err(|error| error.to_string())
    }

    /// Resolves once the run has kept this, or refused it.
    async fn checkpoint(&self, record: Option<Record>, event: Option<Value>) -> Result<(), String> {
        let spend = record.as_ref().map(|it| it.spend).unwrap_or_default();
        let checkpoint = Checkpoint {
            task: self.task.clone(),
            spend,
            record: record.clone(),
            event,
        };
        check_size("it", &checkpoint).map_err(|error| error.to_string())?;
        let mut known = self.known.lock().await;
        let reason = match self.update(checkpoint).await {
            Ok(Receipt::Kept(account)) => {
                *known += spend;
                *known = settle(&self.meter, *known, account);
                lock(&self.records).extend(record.map(|it| (it.key.clone(), it)));
                return Ok(());
            }
            Ok(Receipt::Refused(reason)) => return Err(reason),
            Ok(Receipt::Superseded) => "the run no longer wants this try".to_owned(),
            Err(reason) => format!("a sub-step could not be recorded: {reason}"),
        };
        self.interrupt(Interruption::Lost(reason)).await
    }

    /// Never resolves: the activity drops the work.
    async fn interrupt<T>(&self, interruption: Interruption) -> T {
        self.interruptions.send(interruption).ok();
        pending().await
    }
}

/// No lock here is held across the user's code, so a poisoned one has whole data.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Sets `meter` to the run's account, which has what other activities spent, plus what the meter
/// has counted beyond `known`. Gives the run's total.
fn settle(meter: &Meter, known: Spend, account: Account) -> Spend {
    let counted = meter.spent();
    let mut total = Spend {
        calls: counted.calls.saturating_sub(known.calls),
        input_tokens: counted.input_tokens.saturating_sub(known.input_tokens),
        output_tokens: counted.output_tokens.saturating_sub(known.output_tokens),
        cost: (counted.cost - known.cost).max(0.0),
        unmetered: counted.unmetered.saturating_sub(known.unmetered),
    };
    let streak = account.streak.saturating_add(total.calls);
    total += account.spent;
    meter.restore(total, streak);
    if let Some(budget) = account.budget {
        meter.set_budget(budget);
    }
    account.spent
}

impl Backend for Link {
    fn records(&self) -> bool {
        true
    }

    fn recall(&self, key: &str) -> Option<Record> {
        lock(&self.records).get(key).cloned()
    }

    fn record(&self, record: Record) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(self.checkpoint(Some(record), None))
    }

    fn interest(&self) -> Interest {
        match self.machine.settings().observer {
            Some(_) => Interest::Everything,
            None => Interest::Nothing,
        }
    }

    fn report(&self, key: &str, progress: Progress) {
        if let Some(observer) = &self.machine.settings().observer {
            observer(key, progress);
        }
    }

    fn send(
        &self,
        event: Box<dyn Any + Send>,
        receipt: Option<Record>,
    ) -> BoxFuture<'_, Result<(), Failure>> {
        let event = self.machine.write_event(&*event);
        Box::pin(async move {
            let event = event.map_err(|reason| Failure::new("wrong_event", reason))?;
            let taken = self.checkpoint(receipt, Some(event)).await;
            taken.map_err(|reason| Failure::new("refused", reason))
        })
    }

    /// The answer never comes to this try. It ends suspended, and the next one recalls the answer.
    fn ask(&self, request: HostRequest) -> BoxFuture<'_, Answer> {
        let request = Arc::new(request);
        lock(&self.requests).push(Arc::downgrade(&request));
        Box::pin(async move {
            let _listed = request;
            pending().await
        })
    }

    fn halt(&self, halt: Halt) -> BoxFuture<'_, ()> {
        let outcome = match halt {
            Halt::Suspended => {
                let requests = lock(&self.requests);
                let open = requests.iter().filter_map(Weak::upgrade);
                Outcome::Suspended(open.map(Arc::unwrap_or_clone).collect())
            }
            Halt::Budget(overspent) => Outcome::Stopped(Stop::Budget(overspent)),
            other => Outcome::Stopped(Stop::SubStep(other)),
        };
        Box::pin(self.interrupt(Interruption::Halted(outcome)))
    }
}
