//! What one task reaches its driver through.

use std::any::Any;
use std::future::pending;
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use indexmap::IndexMap;
use tokio::sync::oneshot;

use crate::Failure;
use crate::invocation::{
    Answer, Backend, Exchange, Halt, HostRequest, Interest, Overspent, Progress, Purchase, Purpose,
    Record, Spend, lock,
};
use crate::machine::Input;
use crate::run::clock;
use crate::run::engine::{Ack, DECISION, Limits, Note, Payload, Role, Signal, TaskId, Verdict};
use crate::run::error::{Error, SendError};
use crate::run::journal::Report;
use crate::run::mailbox::{FromTask, Letter, Mailbox};
use crate::run::observer::Update;
use crate::run::runnable::Runnable;

/// Where tasks post to: a driver's mailbox, or the relay of a Temporal activity.
pub trait Outbox<M: Runnable>: Send + Sync {
    /// Takes a letter. It must not block.
    fn send(&self, from: TaskId, letter: FromTask<M>);
    /// Whether anyone wants [`show`](Self::show) to be called.
    fn is_observed(&self) -> bool;
    /// Gives observers a task's progress.
    fn show(&self, report: &Report);
    /// Whether it takes a [`Note::Exchange`].
    fn takes_exchanges(&self) -> bool {
        false
    }
}

impl<M: Runnable> Outbox<M> for Mailbox<M> {
    fn send(&self, from: TaskId, letter: FromTask<M>) {
        let _ = self.post(Letter::Task(from, Box::new(letter)));
    }

    fn is_observed(&self) -> bool {
        Mailbox::is_observed(self)
    }

    fn show(&self, report: &Report) {
        self.announce(|| Update::Progress(report.clone()));
    }

    fn takes_exchanges(&self) -> bool {
        true
    }
}

/// Follows what a turn or a call of a state's model itself reports, apart from any work inside it.
pub(super) struct Watch {
    /// The tool call that its machine runs inside, if any.
    pub parent_call: Option<String>,
    /// The text that the engine has yet to be given, once any piece of the reply has come.
    pub streamed: Mutex<Option<String>>,
}

impl Watch {
    /// Notes a piece, or takes out of a milestone what the conversation stores.
    fn see(&self, progress: &mut Progress) {
        match progress {
            Progress::Text { text, .. } => {
                lock(&self.streamed).get_or_insert_default().push_str(text)
            }
            piece if piece.is_piece() => _ = lock(&self.streamed).get_or_insert_default(),
            Progress::Turn { text, .. }
            | Progress::Compacted { summary: text }
            | Progress::ToolCall {
                arguments: text, ..
            } => text.clear(),
            Progress::ToolResult {
                outcome: Ok(result),
                ..
            } => *result = Default::default(),
            _ => {}
        }
    }
}

pub(super) struct Link<M: Runnable> {
    pub outbox: Arc<dyn Outbox<M>>,
    pub task: TaskId,
    pub visit: u64,
    /// What earlier tasks of this visit recorded, if the run records at all.
    pub earlier: Option<IndexMap<String, Record>>,
    /// In a child machine: the parent's, which keeps sub-steps, takes requests and holds the budget.
    pub outer: Option<Arc<dyn Backend>>,
    pub spent: Mutex<Spend>,
    /// The keys of the sub-steps that wait for an answer.
    pub asking: Mutex<Vec<String>>,
    /// For a piece of a model's work.
    pub watch: Option<Watch>,
}

impl<M: Runnable> Link<M> {
    pub fn post(&self, letter: FromTask<M>) {
        self.outbox.send(self.task, letter);
    }

    pub fn note(&self, note: Note) {
        self.post(FromTask::Signal(Signal::Note(note), None));
    }

    /// Never resolves if the task is no longer wanted, since it is then being dropped.
    pub async fn request<T>(&self, letter: impl FnOnce(oneshot::Sender<T>) -> FromTask<M>) -> T {
        let (reply, replied) = oneshot::channel();
        self.post(letter(reply));
        match replied.await {
            Ok(reply) => reply,
            Err(_) => pending().await,
        }
    }

    async fn verdict(&self, signal: Signal<Payload<M>>) -> Verdict<M::Event> {
        (self.request(|reply| FromTask::Signal(signal, Some(reply)))).await
    }
}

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
            let kept = self.verdict(Signal::Note(Note::Record(record))).await;
            kept.map(drop).map_err(|error| error.to_string())
        })
    }

    fn admit(&self, purchase: Purchase) -> BoxFuture<'_, Result<(), Overspent>> {
        if let Some(outer) = &self.outer {
            return outer.admit(purchase);
        }
        Box::pin(async {
            // The driver puts in the limits that it has when it gets to this.
            let admit = Note::Admit(purchase, Limits::default());
            match self.verdict(Signal::Note(admit)).await {
                Ok(Ack::Admitted(total)) => *lock(&self.spent) = total,
                Err(SendError::Failed(Error::Budget(overspent))) => return Err(overspent),
                _ => {}
            }
            Ok(())
        })
    }

    fn spend(&self, spend: Spend) {
        if let Some(outer) = &self.outer {
            return outer.spend(spend);
        }
        *lock(&self.spent) += spend;
        self.note(Note::Spent(spend));
    }

    fn spent(&self) -> Spend {
        (self.outer.as_ref()).map_or_else(|| *lock(&self.spent), |outer| outer.spent())
    }

    fn interest(&self) -> Interest {
        match &self.outer {
            _ if self.outbox.is_observed() => Interest::Everything,
            Some(outer) => outer.interest(),
            None if self.records() => Interest::Milestones,
            None => Interest::Nothing,
        }
    }

    fn report(&self, key: &str, inside: Option<&str>, progress: Progress) {
        let mut report = Report {
            at: clock::now(),
            visit: Some(self.visit).filter(|&visit| visit != DECISION),
            key: key.to_owned(),
            parent_call: inside.map(str::to_owned),
            progress,
        };
        self.outbox.show(&report);
        if let Some(outer) = &self.outer {
            outer.report(key, inside, report.progress.clone());
        }
        if let Some(watch) = self
            .watch
            .as_ref()
            .filter(|it| it.parent_call.as_deref() == inside)
        {
            watch.see(&mut report.progress);
        }
        if self.outer.is_none() && self.records() && !report.progress.is_piece() {
            self.note(Note::Progress(report));
        }
    }

    fn keeps_exchanges(&self) -> bool {
        match &self.outer {
            Some(outer) => outer.keeps_exchanges(),
            None => self.records() && self.outbox.takes_exchanges(),
        }
    }

    fn keep_exchange(&self, mut exchange: Exchange) {
        let Some(outer) = &self.outer else {
            return self.note(Note::Exchange(self.visit, Box::new(exchange)));
        };
        // A child machine's steps are not its parent's.
        if exchange.purpose == Purpose::State {
            exchange.purpose = Purpose::Work;
        }
        outer.keep_exchange(exchange);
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
            let input = Payload::Typed(Input::Event(*event));
            let sent = self.verdict(Signal::Step(input, Role::Sent(receipt))).await;
            (sent.map(drop)).map_err(|error| Failure::new("refused", error))
        })
    }

    fn ask(&self, request: HostRequest) -> BoxFuture<'_, Answer> {
        if let Some(outer) = &self.outer {
            return outer.ask(request);
        }
        Box::pin(async {
            let key = request.key.clone();
            lock(&self.asking).push(key.clone());
            let _ends = OnDrop(|| {
                lock(&self.asking).retain(|other| *other != key);
                self.note(Note::Withdraw(key.clone()));
            });
            match self.verdict(Signal::Note(Note::Ask(request))).await {
                Ok(Ack::Answered(answer)) => answer,
                _ => pending().await,
            }
        })
    }

    fn halt(&self, halt: Halt) -> BoxFuture<'_, ()> {
        match (halt, &self.outer) {
            (Halt::Suspended, _) => Box::pin(async {
                self.note(Note::Suspended(lock(&self.asking).clone()));
                let _wakes = OnDrop(|| self.note(Note::Woke));
                pending().await
            }),
            (halt, Some(outer)) => outer.halt(halt),
            (halt, None) => Box::pin(async {
                let _ = self.verdict(Signal::Note(Note::Stopped(halt.into()))).await;
            }),
        }
    }
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
