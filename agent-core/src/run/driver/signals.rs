//! Acting on what actors and decisions tell the driver.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::oneshot;

use super::Driver;
use super::inputs::Stamp;
use super::link::Signal;
use crate::Failure;
use crate::decide::{Decision, DecisionError};
use crate::invocation::{Answer, HostRequest};
use crate::machine::{Event, Input, WorkId};
use crate::run::journal::{Entry, Source};
use crate::run::{Error, Runnable, SendError, Update};
use crate::tool_loop::Cause;

impl<M: Runnable> Driver<M> {
    pub(super) async fn heed(&mut self, serial: u64, signal: Signal<M>) -> Result<(), Error> {
        let heeded = self.act_on(serial, signal).await;
        // The signal has come to nothing, so its work must begin again.
        if let (Err(_), Some(visit)) = (&heeded, self.jobs.visit_of(serial)) {
            self.end_job(visit);
        }
        heeded
    }

    async fn act_on(&mut self, serial: u64, signal: Signal<M>) -> Result<(), Error> {
        let now = self.stamp().await?;
        let (visit, signal) = match (self.jobs.visit_of(serial), signal) {
            // It happened, whether or not its work is still wanted. If it cannot be stored, that is
            // no reason to stop the run.
            (_, Signal::Progress(report)) => {
                let _ = self.note(Entry::Progress(report));
                return Ok(());
            }
            (Some(visit), signal) => (visit, signal),
            (None, _) => return Ok(()),
        };
        match signal {
            Signal::Returned(reply) => {
                self.end_job(visit);
                let input = Input::Reply(WorkId(visit), reply);
                self.step_own(input, Stamp::new(now, Source::Actor)).await?;
            }
            Signal::Decided(decision) => {
                self.end_job(visit);
                self.decided(*decision, now).await?;
            }
            Signal::Panicked(error) => return Err(error),
            Signal::Check(event, reply) => _ = reply.send(self.check(event)),
            Signal::Send(event, receipt, reply) => {
                let receipt = receipt.map(|record| Box::new(Entry::Record { visit, record }));
                let stamp = Stamp {
                    receipt,
                    ..Stamp::new(now, Source::Actor)
                };
                match self.step(Input::Event(event), stamp).await {
                    Err(SendError::Failed(error)) if !self.has_machine() => return Err(error),
                    sent => _ = reply.send(sent.map_err(|error| Failure::new("refused", error))),
                }
            }
            Signal::Record(record, reply) => {
                match (
                    self.note(Entry::Record { visit, record }),
                    &mut self.journal,
                ) {
                    (Ok(()), Some(journal)) => journal.acknowledge(Some(reply)),
                    (noted, _) => _ = reply.send(noted.map_err(|error| error.to_string())),
                }
            }
            Signal::Ask(request, reply) => self.ask(visit, request, reply)?,
            Signal::Withdraw(key) => {
                if let Some(job) = self.jobs.of_visit(visit) {
                    job.asking.retain(|(asked, _)| *asked != key);
                }
                self.note_request(Entry::Withdrawn { visit, key })?;
            }
            Signal::Progress(_) => {}
        }
        Ok(())
    }

    fn check(&self, event: M::Event) -> Result<M::Event, String> {
        if event.is_host() {
            return Err(format!("only the host may send {}", event.type_name()));
        }
        self.machine
            .check(&event)
            .map_err(|refusal| refusal.to_string())?;
        if self.journal.is_some() {
            event.to_json().map_err(|error| error.to_string())?;
        }
        Ok(event)
    }

    async fn decided(
        &mut self,
        decision: Result<Decision<M::Event>, DecisionError>,
        now: SystemTime,
    ) -> Result<(), Error> {
        let undecided = |declined| Entry::Undecided { declined };
        match decision {
            Ok(Decision {
                event,
                by,
                transcript,
            }) => {
                self.transcript = Some(Box::new(transcript));
                let Some(event) = event else {
                    return self.note_request(undecided(true));
                };
                let stamp = Stamp::new(now, Source::Decision(by));
                match self.step(Input::Event(event), stamp).await {
                    Ok(()) => Ok(()),
                    // A guard that reads the time has changed its mind since the check.
                    Err(SendError::Refused { .. }) => self.note_request(undecided(false)),
                    Err(SendError::Failed(error)) => Err(error),
                }
            }
            Err(error) => {
                // Replaying bad replies would only fail again. After a server's failure, the turns
                // and tool calls before it are worth keeping.
                let is_kept = is_outage(&error) && self.journal.is_some();
                self.note_request(if is_kept {
                    Entry::Outage {}
                } else {
                    undecided(false)
                })?;
                Err(Error::Decision(Arc::new(error)))
            }
        }
    }

    fn ask(
        &mut self,
        visit: u64,
        request: HostRequest,
        reply: oneshot::Sender<Answer>,
    ) -> Result<(), Error> {
        let Some(job) = self.jobs.of_visit(visit) else {
            return Ok(());
        };
        // Work that began again may come to a request after the host has answered it.
        let records = self.ledger.work.get(&visit).map(|work| &work.records);
        let record = (records.into_iter().flatten()).rfind(|record| record.key == request.key);
        if let Some(record) = record
            && let Ok(answer) = serde_json::from_value(record.output.clone())
            && request.record(&answer).is_ok_and(|same| same == *record)
        {
            job.link.wake();
            let _ = reply.send(answer);
            return Ok(());
        }
        job.asking.push((request.key.clone(), reply));
        if self.ledger.requests().any(|(_, known)| *known == request) {
            return Ok(());
        }
        self.note_request(Entry::Asked { visit, request })
    }

    /// Notes a change to the requests, which the host is shown only once it is committed.
    pub(super) fn note_request(&mut self, entry: Entry) -> Result<(), Error> {
        self.note(entry)?;
        self.has_new_requests = true;
        if let Some(journal) = &mut self.journal {
            journal.acknowledge(None);
        }
        Ok(())
    }

    pub(super) fn publish_requests(&mut self) {
        if !std::mem::take(&mut self.has_new_requests) {
            return;
        }
        let requests = || self.ledger.requests().map(|(_, request)| request);
        let shown = requests().cloned().collect();
        let earlier = std::mem::replace(&mut self.mailbox.contents().requests, shown);
        let earlier: HashSet<_> = earlier.iter().map(|request| &request.key).collect();
        for request in requests().filter(|request| !earlier.contains(&request.key)) {
            self.mailbox.announce(|| Update::Request(request.clone()));
        }
    }
}

fn is_outage(error: &DecisionError) -> bool {
    matches!(error, DecisionError::Unanswered(error) if matches!(error.cause, Cause::Model(_)))
}
