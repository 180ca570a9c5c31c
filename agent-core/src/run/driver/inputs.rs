//! Giving the machine an input: step, commit, and only then act on it.

use std::mem;
use std::time::SystemTime;

use tracing::field::{Empty, display};
use tracing::{Instrument, info_span};

use super::{Driver, Turn};
use crate::invocation::Answer;
use crate::machine::{Event, Input, Move, SETTLE_LIMIT, StepError};
use crate::run::journal::{Entry, MAX_ID_BYTES, Occasion, Source, Step, replay};
use crate::run::mailbox::Delivery;
use crate::run::{Error, Runnable, SendError, Transition, Update};

/// What goes into the journal with an input.
pub(super) struct Stamp {
    pub at: SystemTime,
    pub source: Source,
    pub key: Option<String>,
    /// The record that stops an actor from sending its event twice.
    pub receipt: Option<Box<Entry>>,
}

impl Stamp {
    pub fn new(at: SystemTime, source: Source) -> Self {
        let (key, receipt) = (None, None);
        Stamp {
            at,
            source,
            key,
            receipt,
        }
    }
}

impl<M: Runnable> Driver<M> {
    /// Stamps an input: gives the time now, once every timer that is due by then has fired.
    pub(super) async fn stamp(&mut self) -> Result<SystemTime, Error> {
        let now = self.ledger.now();
        self.fire_timers(now).await?;
        Ok(now)
    }

    pub(super) async fn fire_timers(&mut self, now: SystemTime) -> Result<(), Error> {
        let (mut last, mut at_once) = (None, 0);
        while let Some((timer, at)) = self.machine.next_timer().filter(|&(_, at)| at <= now) {
            at_once = if last.replace(at) == Some(at) {
                at_once + 1
            } else {
                0
            };
            if at_once > SETTLE_LIMIT {
                let states = self.machine.to_string();
                return Err(Error::TimerLoop { states });
            }
            tokio::task::coop::consume_budget().await;
            let stamp = Stamp::new(at, Source::Timer);
            Box::pin(self.step_own(Input::Timer(timer), stamp)).await?;
        }
        Ok(())
    }

    /// Takes a timer or an actor's result, which a machine never refuses.
    pub(super) async fn step_own(&mut self, input: Input<M>, stamp: Stamp) -> Result<(), Error> {
        match self.step(input, stamp).await {
            Err(SendError::Failed(error)) => Err(error),
            Ok(()) | Err(SendError::Refused { .. }) => Ok(()),
        }
    }

    pub(super) async fn step(
        &mut self,
        mut input: Input<M>,
        stamp: Stamp,
    ) -> Result<(), SendError<M::Event>> {
        let Stamp {
            at,
            source,
            key,
            receipt,
        } = stamp;
        let (event, host_only) = match &input {
            Input::Event(event) => (Some(event.type_name()), event.is_host()),
            Input::Reply(..) | Input::Timer(_) => (None, false),
        };
        let number = self.ledger.steps + 1;
        let span = info_span!(
            "step",
            step = number,
            ?source,
            event,
            states = Empty,
            refused = Empty
        );
        let mut json = None;
        if self.journal.is_some() {
            // The machine takes what a replay would read, so the two cannot differ.
            let written = input.to_json().map_err(Error::from)?;
            input = Input::from_json(&written, &self.machine).map_err(Error::from)?;
            json = Some(written);
        }
        let moves = match span.in_scope(|| self.machine_mut().step(input, at)) {
            Ok(step) => step.moves,
            Err(StepError::Stale(_)) => return Ok(()),
            Err(StepError::Refused { refusal, event }) => {
                span.record("refused", true);
                return Err(SendError::Refused { refusal, event });
            }
            Err(StepError::Poisoned(poison)) => {
                self.is_stale = self.journal.is_some();
                return Err(Error::from(poison).into());
            }
        };
        span.record("states", display(&self.machine));
        self.is_stale = self.journal.is_some();
        self.turn = Turn::Unknown;
        self.has_new_requests |= !self.ledger.work.is_empty();
        if source == Source::Host {
            self.meter.host_acted();
        }
        let mut entries = Vec::new();
        if let Some(receipt) = receipt {
            entries.push(receipt.to_text().map_err(Error::from)?);
            self.ledger.apply(*receipt);
        }
        self.ledger.stepped(&self.machine, at, key.clone());
        if let Some(input) = json {
            let arms = replay::arm_names(M::chart(), &moves);
            let step = Step {
                number,
                at,
                source,
                input,
                arms,
                host_only,
                key,
            };
            entries.push(Entry::Step(step).to_text().map_err(Error::from)?);
            Box::pin(self.commit(Occasion::Step(entries)).instrument(span)).await?;
        }

        self.cancel_left_behind();
        self.announce_step(at, source, event, &moves);
        self.moved();
        Ok(())
    }

    /// Tells those who wait on the run that it has changed, and lets paused work try again.
    fn moved(&mut self) {
        self.has_announced_idle = false;
        self.publish_requests();
        if let Some(waiting) = &mut self.waiting {
            (waiting.watchers).retain_mut(|watcher| !watcher(Some(&self.machine)));
            if waiting.error.is_some() {
                self.unpause();
            }
        }
    }

    pub(super) fn announce_step(
        &self,
        at: SystemTime,
        source: Source,
        event: Option<&'static str>,
        moves: &[Move],
    ) {
        self.mailbox.announce(|| {
            let (step, moves, chart) = (self.ledger.steps, moves.to_vec(), M::chart());
            Update::Transition(Transition {
                step,
                at,
                source,
                event,
                moves,
                chart,
            })
        });
    }

    /// Takes an event from the host, and says whether it was new.
    pub(in crate::run) async fn send(
        &mut self,
        event: M::Event,
        key: Option<String>,
    ) -> Result<bool, SendError<M::Event>> {
        if let Some(key) = &key
            && !(1..=MAX_ID_BYTES).contains(&key.len())
        {
            return Err(Error::InvalidKey(key.len()).into());
        }
        let at = self.stamp().await?;
        if key
            .as_ref()
            .is_some_and(|key| self.ledger.keys.contains(key))
        {
            return Ok(false);
        }
        let stamp = Stamp {
            key,
            ..Stamp::new(at, Source::Host)
        };
        self.step(Input::Event(event), stamp).await.map(|()| true)
    }

    pub(super) async fn deliver(&mut self, delivery: Delivery<M>) -> Result<(), Error> {
        let Delivery {
            event,
            key,
            is_patient,
            reply,
        } = delivery;
        if is_patient && reply.is_closed() {
            return Ok(());
        }
        let sent = match self.send(event, key).await {
            Err(SendError::Refused { event, .. }) if is_patient && !self.machine.is_finished() => {
                let delivery = Delivery {
                    event,
                    key: None,
                    is_patient,
                    reply,
                };
                self.waiting().deliveries.push(delivery);
                return Ok(());
            }
            sent => self.confirm(sent).await,
        };
        let error = match &sent {
            Err(SendError::Failed(error)) => Some(error.clone()),
            _ => None,
        };
        let _ = reply.send(sent);
        self.survive(error).await
    }

    /// A refusal stands only if no other process has moved the run on.
    pub(in crate::run) async fn confirm(
        &mut self,
        sent: Result<bool, SendError<M::Event>>,
    ) -> Result<bool, SendError<M::Event>> {
        if let Err(SendError::Refused { .. }) = sent {
            self.check_current().await?;
        }
        sent
    }

    /// Gives the machine each waiting event that it now accepts, oldest first.
    pub(super) async fn deliver_waiting(&mut self) -> Result<(), Error> {
        let (mut tried, mut step) = (0, self.ledger.steps);
        while let Some(waiting) = &mut self.waiting {
            if mem::replace(&mut step, self.ledger.steps) != self.ledger.steps {
                tried = 0;
            }
            waiting.deliveries.retain(|it| !it.reply.is_closed());
            let machine = &self.machine;
            let is_due = |it: &Delivery<M>| machine.is_finished() || machine.can(&it.event);
            // A guard that reads the time can refuse what `can` allowed, and that event comes back.
            match waiting.deliveries.iter().position(is_due) {
                Some(at) if machine.is_finished() || tried < waiting.deliveries.len() => {
                    let delivery = waiting.deliveries.remove(at);
                    tried += 1;
                    Box::pin(self.deliver(delivery)).await?;
                }
                _ => break,
            }
        }
        Ok(())
    }

    /// After a call of the host's has failed, and the host has been told: carries on if it can.
    pub(super) async fn survive(&mut self, error: Option<Error>) -> Result<(), Error> {
        match error {
            Some(Error::Poisoned(_)) if self.is_stale && self.parent.is_none() => {
                self.reload().await
            }
            Some(error) if !self.has_machine() => Err(error),
            _ => Ok(()),
        }
    }

    pub(in crate::run) async fn answer(&mut self, key: &str, answer: Answer) -> Result<(), Error> {
        self.stamp().await?;
        let request = self
            .ledger
            .requests()
            .find(|(_, request)| request.key == key);
        let Some((visit, request)) = request else {
            self.check_current().await?;
            return Err(Error::UnknownRequest(key.to_owned()));
        };
        let record = request.record(&answer).map_err(Error::WrongAnswer)?;
        let entry = Entry::Answered { visit, record };
        let text = self
            .journal
            .is_some()
            .then(|| entry.to_text())
            .transpose()?;
        self.ledger.apply(entry);
        self.meter.host_acted();
        self.has_new_requests = true;
        if let Some(text) = text {
            Box::pin(self.commit(Occasion::Answer(text))).await?;
        }
        if let Some(job) = self.jobs.of_visit(visit) {
            job.link.wake();
            if let Some(at) = job.asking.iter().position(|(asked, _)| asked == key) {
                let _ = job.asking.remove(at).1.send(answer);
            }
        }
        self.moved();
        Ok(())
    }
}
