//! Inputs from outside the run: events, answers and resuming.

use std::time::SystemTime;

use super::Engine;
use super::protocol::{Ack, Action, Command, Limits, Payload, Ticket, Verdict};
use super::steps::Stamp;
use crate::invocation::{Answer, Overspent, Purchase, Record, Spend};
use crate::machine::{Definition, Event, Input};
use crate::run::clock;
use crate::run::error::{Error, MAX_ID_BYTES, Stop};
use crate::run::journal::{Entry, Source, sub_step_of};

impl<M: Definition> Engine<M> {
    /// Takes a command that arrived `at` this time. Its verdict comes as an [`Action::Reply`].
    pub fn command(
        &mut self,
        command: Command<M::Event>,
        ticket: Ticket,
        at: SystemTime,
        now: SystemTime,
    ) {
        self.activate(now);
        if self.is_ready() {
            self.retry(now);
        }
        let command = command.map(|event| Payload::Typed(Input::Event(event)));
        if self.lease_state().is_none() {
            return self.handle_and_reply(command, ticket, at, now);
        }
        match command.try_map(Payload::into_json) {
            Ok(command) => self.keep_and_handle_command(command, ticket, at, now),
            Err(error) => self.release_now(Action::Reply(ticket, Err(Error::from(error).into()))),
        }
    }

    pub(super) fn handle_and_reply(
        &mut self,
        command: Command<Payload<M>>,
        ticket: Ticket,
        at: SystemTime,
        now: SystemTime,
    ) {
        let verdict = self.handle_command(command, at, now);
        // A refusal stands only if no other process has moved the run on.
        if verdict.is_err() && self.is_ready() {
            self.doubt(now);
        }
        match self.is_ready() {
            true => self.actions.push_back(Action::Reply(ticket, verdict)),
            false => self.release_now(Action::Reply(ticket, verdict)),
        }
    }

    pub(super) fn handle_command(
        &mut self,
        command: Command<Payload<M>>,
        at: SystemTime,
        now: SystemTime,
    ) -> Verdict<M::Event> {
        self.advance(at, now);
        match (self.failure(), command) {
            // A run whose timer's step keeps failing can be ended all the same.
            (_, Command::Cancel) if self.is_ready() => {
                if !self.has_ended() {
                    self.run_failure = None;
                    self.note(Entry::Cancelled {});
                }
                Ok(Ack::Done)
            }
            (Some(error), _) => Err(error.clone().into()),
            (None, Command::Cancel) => Err(Error::NotRunning.into()),
            _ if !self.is_ready() => Err(Error::NotRunning.into()),
            _ if self.ledger.cancelled => Err(Error::Cancelled.into()),
            (None, Command::Send(event, key)) => self.send(event, key, at, now),
            (None, Command::SendAsClient(event, limits)) => self.send_as(event, &limits, at, now),
            (None, Command::Answer(key, answer, by)) => self.answer(&key, &answer, by, at),
            (None, Command::Resume(budget)) => {
                self.try_note(Entry::Resumed { budget })
                    .map_err(Error::from)?;
                self.ledger.streak = 0;
                Ok(Ack::Done)
            }
        }
    }

    /// Says why the machine would not take `event` from a model now.
    pub fn check(&self, event: &M::Event, now: SystemTime) -> Result<(), String> {
        if event.is_host() {
            return Err(Error::HostOnly(event.type_name()).to_string());
        }
        let verdict = self.machine.as_of(now).check(event);
        verdict.map_err(|refusal| refusal.to_string())?;
        if self.storage.is_some() {
            event.to_json().map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    /// Whether the run has yet to take an event with this key. Outer spaces do not count.
    pub fn is_new_key(&self, key: &str) -> Result<bool, Error> {
        match key.trim().len() {
            1..=MAX_ID_BYTES => Ok(!self.ledger.keys.contains(key.trim())),
            length => Err(Error::InvalidKey(length)),
        }
    }

    fn send(
        &mut self,
        event: Payload<M>,
        key: Option<String>,
        at: SystemTime,
        now: SystemTime,
    ) -> Verdict<M::Event> {
        if let Some(key) = &key
            && !self.is_new_key(key)?
        {
            return Ok(Ack::Repeated);
        }
        let stamp = Stamp {
            key: key.map(|key| key.trim().to_owned()),
            ..Stamp::new(at, Source::Host)
        };
        self.step(event, stamp, now)?;
        self.host_acted();
        Ok(Ack::Done)
    }

    fn send_as(
        &mut self,
        event: Payload<M>,
        limits: &Limits,
        at: SystemTime,
        now: SystemTime,
    ) -> Verdict<M::Event> {
        self.allows(&Purchase::Call, limits).map_err(Error::from)?;
        let stamp = Stamp::new(at, Source::Client);
        self.step(event, stamp, now)?;
        self.spend(Purchase::Call.spend());
        Ok(Ack::Done)
    }

    /// The visit that waits for this answer, and the record that it would leave.
    pub fn fit_answer(&self, key: &str, answer: &Answer) -> Result<(u64, Record), Error> {
        let waiting = self.ledger.requests().find(|(_, it)| it.key == key);
        let (visit, request) = waiting.ok_or_else(|| Error::UnknownRequest(key.to_owned()))?;
        let mut record = request.record(answer).map_err(Error::WrongAnswer)?;
        record.key = sub_step_of(key).to_owned();
        Ok((visit, record))
    }

    fn answer(
        &mut self,
        key: &str,
        answer: &Answer,
        by: Option<Box<str>>,
        at: SystemTime,
    ) -> Verdict<M::Event> {
        let (visit, record) = self.fit_answer(key, answer)?;
        let at = Some(clock::nanos(at));
        (self.try_note(Entry::Answered {
            visit,
            record,
            by,
            at,
        }))
        .map_err(Error::from)?;
        self.host_acted();
        Ok(Ack::Done)
    }

    fn host_acted(&mut self) {
        self.ledger.streak = 0;
        if !self.has_first_release_rules {
            return self.restart_stopped();
        }
        self.ledger.keys.keep_last(1_000);
        for work in self.ledger.work.values_mut() {
            (work.stopped)
                .take_if(|stop| matches!(stop, Stop::Budget(Overspent::CallLimit { .. })));
        }
    }

    pub(super) fn allows(&self, purchase: &Purchase, limits: &Limits) -> Result<(), Overspent> {
        let budget = self.ledger.budget.as_deref().unwrap_or(&limits.budget);
        budget.allows(purchase, &self.ledger.spent)?;
        let limit = limits.call_limit;
        if purchase.spend().calls > 0 && self.ledger.streak >= limit {
            return Err(Overspent::CallLimit { limit });
        }
        Ok(())
    }

    pub(super) fn spend(&mut self, spend: Spend) {
        self.ledger.spent += spend;
        self.ledger.streak = self.ledger.streak.saturating_add(spend.calls);
    }
}
