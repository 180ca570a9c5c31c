//! Carries what a task says to its workflow, and the verdicts back.
//!
//! It does so by update: heartbeats are throttled, and would lose the last sub-steps of a worker
//! that dies. One update at a time keeps a fan-out under the server's limit on those in flight.

use std::mem::take;
use std::time::SystemTime;

use agent_core::run::engine::{Ack, Engine, Limits, Note, Payload, Signal, TaskId};
use agent_core::run::{self, FromTask, Runnable, SendError, Stop};
use backon::Retryable;
use serde_json::Value;
use temporalio_client::errors::WorkflowUpdateError;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use crate::definition::Observer;
use crate::execution::{Execution, backoff, execution, is_paused, update};
use crate::protocol::{LARGEST_UNRESERVED, NO_ROOM, Order, Report, Verdict, check_size, size_of};
use crate::workflow::MachineWorkflow;

pub(crate) struct Outbox<M: Runnable>(pub UnboundedSender<FromTask<M>>, pub Option<Observer>);

impl<M: Runnable> run::Outbox<M> for Outbox<M> {
    fn send(&self, _: TaskId, letter: FromTask<M>) {
        self.0.send(letter).ok();
    }

    fn is_observed(&self) -> bool {
        self.1.is_some()
    }

    fn show(&self, report: &run::Report) {
        (self.1.iter()).for_each(|observer| observer(&report.key, report.progress.clone()));
    }
}

pub(crate) struct Relay<M: Runnable> {
    pub run: Execution,
    pub order: Order,
    pub limits: Limits,
    pub letters: UnboundedReceiver<FromTask<M>>,
    /// What was spent since the last report.
    pub spending: Vec<Signal<Value>>,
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
                    replier
                        .send(copy.check(&event, SystemTime::now()).map(|()| event))
                        .ok();
                    continue;
                }
            };
            let signal = match signal {
                Signal::Note(Note::Spent(spend)) => {
                    self.spending.push(Signal::Note(Note::Spent(spend)));
                    continue;
                }
                Signal::Note(Note::Ask(request)) => {
                    requests.push(request);
                    continue;
                }
                Signal::Note(Note::Suspended(keys)) if !keys.is_empty() => {
                    let notes = requests
                        .into_iter()
                        .map(Note::Ask)
                        .chain([Note::Suspended(keys)]);
                    return Ok(notes.map(Signal::Note).collect());
                }
                Signal::Note(Note::Withdraw(key)) => {
                    requests.retain(|request| request.key != key);
                    continue;
                }
                Signal::Note(Note::Progress(_) | Note::Suspended(_) | Note::Woke) => continue,
                Signal::Note(Note::Gone) => break,
                Signal::Note(Note::Admit(..))
                    if replier.as_ref().is_some_and(|it| it.is_closed()) =>
                {
                    continue;
                }
                Signal::Note(Note::Admit(purchase, _)) => {
                    Ok(Signal::Note(Note::Admit(purchase, self.limits.clone())))
                }
                Signal::Note(note) => Ok(Signal::Note(note)),
                Signal::Step(input, role) => {
                    Payload::into_json(input).map(|json| Signal::Step(json, role))
                }
            };
            let is_last = matches!(signal, Ok(Signal::Note(Note::Stopped(_))));
            let Some(replier) = replier.filter(|_| !is_last) else {
                return Ok(vec![signal.unwrap_or_else(|error| stopped(error.into()))]);
            };
            let verdict = match signal {
                Ok(signal) => self.report("it", vec![signal]).await?,
                Err(error) => Some(Err(error.into())),
            };
            let verdict = verdict.filter(|verdict| *verdict != Ok(Ack::Repeated));
            let verdict = verdict.ok_or("the run no longer wants this try")?;
            replier
                .send(verdict.map_err(|stop| SendError::Failed(stop.into())))
                .ok();
        }
        Err("the activity was cancelled".to_owned())
    }

    /// Once the task is dropped: the activity's result.
    pub async fn finish(mut self, ended: Result<Vec<Signal<Value>>, Lost>) -> Result<Report, Lost> {
        while let Ok(letter) = self.letters.try_recv() {
            if let FromTask::Signal(Signal::Note(note @ Note::Spent(_)), _) = letter {
                self.spending.push(Signal::Note(note));
            }
        }
        let result = match ended {
            // The server takes a result of any size at any time, and hides it from a workflow that
            // has cancelled the activity. So what is large, or must be counted, goes by update.
            // So does all that a worker of the first release, which could not read it, asked for.
            Ok(mut signals)
                if size_of(&signals) > LARGEST_UNRESERVED
                    || !self.spending.is_empty()
                    || self.order.number.is_none() =>
            {
                signals.push(Signal::Note(Note::Gone));
                let what = format!("the result of `{}`", self.order.task);
                self.report(&what, signals)
                    .await
                    .map(|verdict| match verdict {
                        Some(Err(stop)) => vec![stopped(stop)],
                        _ => Vec::new(),
                    })
            }
            ended => ended,
        };
        // A call that was cut short still counts, or a timer could keep dropping decisions and no
        // limit would ever be reached. The run may have continued as new since.
        let order = take(&mut self.order);
        if !self.spending.is_empty() {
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
        let report = Report {
            order: self.order.clone(),
            at: SystemTime::now(),
            signals: self.spending.iter().cloned().chain(signals).collect(),
        };
        if let Err(error) = check_size(what, &report) {
            return Ok(Some(Err(error.into())));
        }
        let attempt = || update(&self.run, || MachineWorkflow::report, report.clone());
        match attempt.retry(backoff(30)).when(is_paused).await {
            Ok(verdict) => {
                self.spending.clear();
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
