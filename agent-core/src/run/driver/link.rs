//! What one actor or decision reaches its driver through.

use std::any::Any;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use tokio::sync::oneshot;

use crate::Failure;
use crate::decide::{Decision, DecisionError};
use crate::invocation::{Answer, Backend, Halt, HostRequest, Interest, Progress, Record};
use crate::machine::Event;
use crate::run::journal::{DECISION, Report};
use crate::run::mailbox::{Command, Mailbox, Reply};
use crate::run::{Error, Runnable, Update, clock, lock};

/// What a job tells its driver.
pub(in crate::run) enum Signal<M: Runnable> {
    Returned(M::Reply),
    Decided(Box<Result<Decision<M::Event>, DecisionError>>),
    Panicked(Error),
    /// Would the machine take this event from a model?
    Check(M::Event, Reply<M::Event, String>),
    Send(M::Event, Option<Record>, Reply<(), Failure>),
    Record(Record, Reply<(), String>),
    Progress(Report),
    Ask(HostRequest, oneshot::Sender<Answer>),
    Withdraw(String),
}

pub(super) struct Link<M: Runnable> {
    mailbox: Arc<Mailbox<M>>,
    pub serial: u64,
    pub visit: u64,
    /// What earlier tries recorded, if the run records at all.
    earlier: Option<HashMap<String, Record>>,
    /// In a child machine: the parent's, which keeps sub-steps, takes requests and holds the budget.
    outer: Option<Arc<dyn Backend>>,
    /// The number of the suspension in force, or 0.
    suspension: AtomicU64,
    suspensions: AtomicU64,
    /// Dropping a sender has the work look at its budget again.
    halts: Mutex<Vec<(Halt, oneshot::Sender<()>)>>,
}

impl<M: Runnable> Link<M> {
    pub fn new(
        mailbox: Arc<Mailbox<M>>,
        (serial, visit): (u64, u64),
        earlier: Option<&[Record]>,
        outer: Option<Arc<dyn Backend>>,
    ) -> Self {
        let by_key = |record: &Record| (record.key.clone(), record.clone());
        Link {
            mailbox,
            serial,
            visit,
            earlier: earlier.map(|records| records.iter().map(by_key).collect()),
            outer,
            suspension: AtomicU64::new(0),
            suspensions: AtomicU64::new(0),
            halts: Mutex::default(),
        }
    }

    pub fn signal(&self, signal: Signal<M>) {
        let _ = (self.mailbox).post(Command::Signal(self.serial, Box::new(signal)));
    }

    /// `None` if the driver does not reply, which means that the work is being dropped.
    pub async fn request<T>(
        &self,
        signal: impl FnOnce(oneshot::Sender<T>) -> Signal<M>,
    ) -> Option<T> {
        let (reply, replied) = oneshot::channel();
        self.signal(signal(reply));
        replied.await.ok()
    }

    pub fn is_suspended(&self) -> bool {
        self.suspension.load(SeqCst) != 0
    }

    /// Counts the work as running from now, though it may be a while before it is next polled.
    pub fn wake(&self) {
        self.suspension.store(0, SeqCst);
    }

    pub fn halted_by(&self) -> Option<Halt> {
        lock(&self.halts).first().map(|(halt, _)| halt.clone())
    }

    pub fn lift_halts(&self) {
        lock(&self.halts).retain(|(halt, _)| !matches!(halt, Halt::Budget(_)));
    }

    async fn suspend(&self) {
        let number = self.suspensions.fetch_add(1, SeqCst) + 1;
        self.suspension.store(number, SeqCst);
        self.mailbox.nudge();
        let _ends = OnDrop(Some(|| {
            let _ = self.suspension.compare_exchange(number, 0, SeqCst, SeqCst);
            self.mailbox.nudge();
        }));
        std::future::pending().await
    }
}

const OVER: &str = "the work that this is part of has ended";

impl<M: Runnable> Backend for Link<M> {
    fn records(&self) -> bool {
        self.earlier.is_some()
    }

    fn recall(&self, key: &str) -> Option<Record> {
        let own = self.earlier.as_ref()?.get(key).cloned();
        own.or_else(|| self.outer.as_ref()?.recall(key))
    }

    fn record(&self, record: Record) -> BoxFuture<'_, Result<(), String>> {
        if let Some(outer) = &self.outer {
            return outer.record(record);
        }
        Box::pin(async {
            let kept = self.request(|reply| Signal::Record(record, reply)).await;
            kept.unwrap_or_else(|| Err(OVER.to_owned()))
        })
    }

    fn interest(&self) -> Interest {
        match &self.outer {
            _ if self.mailbox.is_observed() => Interest::Everything,
            Some(outer) => outer.interest(),
            None if self.records() => Interest::Milestones,
            None => Interest::Nothing,
        }
    }

    fn report(&self, key: &str, progress: Progress) {
        let is_piece = matches!(progress, Progress::Text { .. } | Progress::Reasoning { .. });
        let report = Report {
            at: clock::now(),
            visit: Some(self.visit).filter(|&visit| visit != DECISION),
            key: key.to_owned(),
            progress,
        };
        self.mailbox.announce(|| Update::Progress(report.clone()));
        match &self.outer {
            Some(outer) => outer.report(key, report.progress),
            None if self.records() && !is_piece => self.signal(Signal::Progress(report)),
            None => {}
        }
    }

    fn send(
        &self,
        event: Box<dyn Any + Send>,
        receipt: Option<Record>,
    ) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async {
            let event = event.downcast::<M::Event>().map_err(|_| {
                let why = format!("that is not an event of the machine {}", M::chart().name);
                Failure::new("wrong_machine", why)
            })?;
            if event.is_host() {
                let why = format!("only the host may send {}", event.type_name());
                return Err(Failure::new("host_only", why));
            }
            let sent = self
                .request(|reply| Signal::Send(*event, receipt, reply))
                .await;
            sent.unwrap_or_else(|| Err(Failure::new("cancelled", OVER)))
        })
    }

    fn ask(&self, request: HostRequest) -> BoxFuture<'_, Answer> {
        if let Some(outer) = &self.outer {
            return outer.ask(request);
        }
        Box::pin(async {
            let key = request.key.clone();
            let mut withdraws = OnDrop(Some(|| self.signal(Signal::Withdraw(key))));
            let Some(answer) = self.request(|reply| Signal::Ask(request, reply)).await else {
                return std::future::pending().await;
            };
            withdraws.0 = None;
            answer
        })
    }

    fn halt(&self, halt: Halt) -> BoxFuture<'_, ()> {
        match (halt, &self.outer) {
            (Halt::Suspended, _) => Box::pin(self.suspend()),
            (halt, Some(outer)) => outer.halt(halt),
            (halt, None) => Box::pin(async {
                let (lift, lifted) = oneshot::channel();
                lock(&self.halts).push((halt, lift));
                self.mailbox.nudge();
                let _ = lifted.await;
            }),
        }
    }
}

struct OnDrop<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        if let Some(action) = self.0.take() {
            action();
        }
    }
}
