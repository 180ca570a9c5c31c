//! Carries what a task says to its workflow, and the verdicts back.
//!
//! It does so by update: heartbeats are throttled, and would lose the last sub-steps of a worker
//! that dies. One update at a time keeps a fan-out under the server's limit on those in flight.

use std::mem::take;
use std::sync::Arc;
use std::time::SystemTime;

use agent_core::invocation::Spend;
use agent_core::run::engine::{self, Ack, Engine, Limits, Note, Signal, TaskId};
use agent_core::run::{self, FromTask, Runnable, SendError, Stop};
use backon::Retryable;
use serde_json::Value;
use temporalio_client::errors::WorkflowUpdateError;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;

use crate::execution::{Execution, backoff, execution, is_paused, update};
use crate::observer::Display;
use crate::protocol::{LARGEST_UNRESERVED, NO_ROOM, Order, Report, Verdict, check_size, size_of};
use crate::workflow::MachineWorkflow;

pub(crate) struct Outbox<M: Runnable>(pub UnboundedSender<FromTask<M>>, pub Option<Arc<Display>>);

impl<M: Runnable> run::Outbox<M> for Outbox<M> {
    fn send(&self, _: TaskId, letter: FromTask<M>) {
        self.0.send(letter).ok();
    }

    fn is_observed(&self) -> bool {
        self.1.is_some()
    }

    fn show(&self, report: &run::Report) {
        (self.1.iter()).for_each(|display| display.show(report));
    }
}

pub(crate) struct Relay<M: Runnable> {
    pub run: Execution,
    pub order: Order,
    pub limits: Limits,
    pub letters: UnboundedReceiver<FromTask<M>>,
    /// What was spent since the last report.
    pub spent: Spend,
    pub display: Option<Arc<Display>>,
}

/// Why a task ends with nothing to say. If its work is still wanted, the engine starts another.
pub(crate) type Lost = String;

impl<M: Runnable> Relay<M> {
    /// Relays until the task ends, and gives its last signals. `copy` is the run as it began.
    pub async fn listen(&mut self, copy: &Engine<M>) -> Result<Vec<Signal<Value>>, Lost> {
        // No answer can reach a running activity, so these wait until it has nothing else to do.
        let mut requests = Vec::new();
        while let Some(letter) = self.letters.recv().await {
            let (signal, replier) = match letter {
                FromTask::Signal(signal, replier) => (signal, replier),
                FromTask::Decided(decision) => (Signal::decided(decision), None),
                FromTask::Check(event, replier) => {
                    let checked = copy.check(&event, SystemTime::now());
                    replier.send(checked.map(|()| event)).ok();
                    continue;
                }
            };
            let note = match signal {
                Signal::Note(note) => note,
                Signal::Step(input, role) => {
                    let step = input.into_json().map(|json| Signal::Step(json, role));
                    match replier {
                        Some(replier) => self.pass_on(step.map_err(Stop::from), replier).await?,
                        None => return Ok(vec![step.unwrap_or_else(|it| stopped(it.into()))]),
                    }
                    continue;
                }
            };
            match (note, replier) {
                (Note::Spent(spend), _) => self.spent += spend,
                (Note::Ask(request), _) => requests.push(request),
                (Note::Withdraw(key), _) => requests.retain(|request| request.key != key),
                (Note::Suspended(keys), _) if !keys.is_empty() => {
                    let asks = requests.into_iter().map(Note::Ask);
                    return Ok(asks
                        .chain([Note::Suspended(keys)])
                        .map(Signal::Note)
                        .collect());
                }
                (Note::Progress(_) | Note::Suspended(_) | Note::Woke, _) => {}
                (Note::Gone, _) => break,
                (Note::Admit(..), Some(replier)) if replier.is_closed() => {}
                (Note::Admit(purchase, _), Some(replier)) => {
                    let admit = Note::Admit(purchase, self.limits.clone());
                    self.pass_on(Ok(Signal::Note(admit)), replier).await?;
                }
                (note @ Note::Stopped(_), _) | (note, None) => return Ok(vec![Signal::Note(note)]),
                (note, Some(replier)) => self.pass_on(Ok(Signal::Note(note)), replier).await?,
            }
        }
        Err("the activity was cancelled".to_owned())
    }

    /// Asks to begin work that runs at most once. If it is lost before this, it can start again.
    pub async fn open(&mut self) -> Result<(), Lost> {
        match self.report("it", vec![Signal::Note(Note::Woke)]).await? {
            Some(Ok(_)) => Ok(()),
            _ => Err("the run no longer wants this attempt".to_owned()),
        }
    }

    async fn pass_on(
        &mut self,
        signal: Result<Signal<Value>, Stop>,
        replier: oneshot::Sender<engine::Verdict<M::Event>>,
    ) -> Result<(), Lost> {
        let verdict = match signal {
            Ok(signal) => self.report("it", vec![signal]).await?,
            Err(unwritable) => Some(Err(unwritable)),
        };
        let verdict = verdict.filter(|verdict| *verdict != Ok(Ack::Repeated));
        let verdict = verdict.ok_or("the run no longer wants this attempt")?;
        let _ = replier.send(verdict.map_err(|stop| SendError::Failed(stop.into())));
        Ok(())
    }

    /// Once the task is dropped: the activity's result.
    pub async fn finish(mut self, ended: Result<Vec<Signal<Value>>, Lost>) -> Result<Report, Lost> {
        while let Ok(letter) = self.letters.try_recv() {
            if let FromTask::Signal(Signal::Note(Note::Spent(spend)), _) = letter {
                self.spent += spend;
            }
        }
        let result = match ended {
            // The server takes a result of any size at any time, and hides it from a workflow that
            // has cancelled the activity. So what is large, or must be counted, goes by update.
            // So does all that a worker of the first release, which could not read it, asked for,
            // and a turn that was streamed, whose observer must learn if it came too late.
            Ok(mut signals)
                if size_of(&signals) > LARGEST_UNRESERVED
                    || self.spent != Spend::default()
                    || self.order.number.is_none()
                    || self.display.as_ref().is_some_and(|it| it.has_streamed()) =>
            {
                signals.push(Signal::Note(Note::Gone));
                let what = format!("the result of `{}`", self.order.task);
                let reported = self.report(&what, signals).await;
                if let (Ok(Some(_)), Some(display)) = (&reported, &self.display) {
                    display.hand_over();
                }
                reported.map(|verdict| match verdict {
                    Some(Err(stop)) => vec![stopped(stop)],
                    _ => Vec::new(),
                })
            }
            ended => ended,
        };
        // A call that was cut short still counts, or a timer could keep dropping decisions and no
        // limit would ever be reached. The run may have continued as new since.
        let order = take(&mut self.order);
        if self.spent != Spend::default() {
            self.run = execution(self.run.client(), &self.run.info().workflow_id, None);
            self.report("it", Vec::new()).await.ok();
        }
        let at = SystemTime::now();
        result.map(|signals| Report { order, at, signals })
    }

    /// Gives the verdict of the last signal, or why `what` cannot be stored.
    async fn report(
        &mut self,
        what: &str,
        signals: Vec<Signal<Value>>,
    ) -> Result<Option<Verdict>, Lost> {
        let spent =
            (self.spent != Spend::default()).then_some(Signal::Note(Note::Spent(self.spent)));
        let report = Report {
            order: self.order.clone(),
            at: SystemTime::now(),
            signals: spent.into_iter().chain(signals).collect(),
        };
        if let Err(error) = check_size(what, &report) {
            return Ok(Some(Err(error.into())));
        }
        let attempt = || update(&self.run, || MachineWorkflow::report, report.clone());
        match attempt.retry(backoff(30)).when(is_paused).await {
            Ok(verdict) => {
                self.spent = Spend::default();
                Ok(verdict)
            }
            Err(WorkflowUpdateError::Failed(failure)) if failure.message == NO_ROOM => {
                Ok(Some(Err(Stop::Value(failure.message))))
            }
            Err(error) => Err(format!("the run could not be reached: {error}")),
        }
    }
}

pub(crate) fn stopped(stop: Stop) -> Signal<Value> {
    Signal::Note(Note::Stopped(stop.into()))
}
