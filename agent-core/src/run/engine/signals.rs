//! Inputs from the run's own tasks.

use std::time::SystemTime;

use super::protocol::{Ack, Action, Envelope, Note, Payload, Role, Signal, Ticket, Verdict};
use super::steps::Stamp;
use super::{DECISION, Engine, Parked};
use crate::invocation::{Halt, HostRequest, Overspent, Purchase, Record};
use crate::machine::{Definition, WorkId};
use crate::run::error::{Error, SendError, Stop};
use crate::run::journal::{Entry, Source, sub_step_of};

impl<M: Definition> Engine<M> {
    /// Takes a signal from a task. Its verdict, if it has one, comes as an [`Action::Tell`].
    ///
    /// A durable run keeps the signal until it is committed, and takes it again if that fails. So
    /// finished work is not lost to a failed write.
    pub fn signal(&mut self, from: Envelope, signal: Signal<Payload<M>>, now: SystemTime) {
        self.advance(from.at, now);
        if self.storage.is_none() {
            return self.take_signal(from, signal, now);
        }
        let signal = match signal {
            Signal::Note(note) => Signal::Note(note),
            Signal::Step(input, role) => match (input.into_json(), role) {
                (Ok(json), role) => Signal::Step(json, role),
                (Err(error), Role::Sent(_)) => {
                    let verdict = Err(Error::from(error).into());
                    return self.release_now(Action::Tell(from.ticket, verdict));
                }
                (Err(error), _) => Signal::Note(Note::Stopped(error.into())),
            },
        };
        self.keep_and_handle_signal(from, signal, now);
    }

    pub(super) fn take_signal(
        &mut self,
        from: Envelope,
        signal: Signal<Payload<M>>,
        now: SystemTime,
    ) {
        let is_sender = |task: &super::Task| task.id == from.task && !task.has_ended;
        let at = self.tasks.iter().position(is_sender);
        let at = at.filter(|&at| self.is_wanted(&self.tasks[at]));
        match (signal, at) {
            // These happened, whether or not their work is still wanted.
            (Signal::Note(Note::Spent(spend)), _) => self.spend(spend),
            (Signal::Note(Note::Progress(report)), _) => {
                // One that cannot be stored is no reason to stop the run.
                let _ = self.try_note(Entry::Progress(report));
            }
            (Signal::Note(Note::Exchange(visit, exchange)), _) => {
                if let Some(storage) = &self.storage {
                    let entry = storage.writer.exchange(visit, *exchange, &self.ledger);
                    let _ = self.try_note(entry);
                }
            }
            (_, None) => {}
            (Signal::Step(input, role), Some(at)) => self.take_step(at, from, input, role, now),
            (Signal::Note(note), Some(at)) => self.take_note(at, from, note),
        }
    }

    fn take_step(
        &mut self,
        at: usize,
        from: Envelope,
        input: Payload<M>,
        role: Role,
        now: SystemTime,
    ) {
        let visit = self.tasks[at].visit;
        let source = match &role {
            Role::Decided(by) => Source::Decision(*by),
            Role::Sent(Some(receipt)) if self.is_superseded(at, receipt) => {
                return self.tell(from.ticket, Ok(Ack::Repeated));
            }
            Role::Returned if self.tasks[at].streamed.is_some() => Source::Model,
            _ if self.machine.model_state(WorkId(visit)).is_some() => Source::Tool,
            Role::Returned | Role::Sent(_) => Source::Actor,
        };
        let stepped = self.step(input, Stamp::new(from.at, source), now);
        if !self.is_ready() {
            return;
        }
        match (role, stepped) {
            (Role::Sent(receipt), stepped) => {
                let is_kept = stepped.is_ok() && self.is_wanted(&self.tasks[at]);
                if let Some(record) = receipt.filter(|_| is_kept) {
                    self.note(Entry::Record { visit, record });
                }
                self.tell(from.ticket, stepped.map(|()| Ack::Done));
            }
            (_, Ok(())) => self.tasks[at].has_ended = true,
            // A guard that reads the time has changed its mind, so the model is asked again.
            (_, Err(SendError::Refused { .. })) => self.undecided(false, None),
            (_, Err(SendError::Failed(error))) => self.stop(at, error, from.ticket),
        }
    }

    fn take_note(&mut self, at: usize, from: Envelope, note: Note) {
        let (visit, ticket) = (self.tasks[at].visit, from.ticket);
        match note {
            Note::Admit(purchase, limits) => {
                let admitted = self.allows(&purchase, &limits).map(|()| {
                    self.spend(purchase.spend());
                    self.tasks[at].has_called_a_model = true;
                    Ack::Admitted(self.ledger.spent)
                });
                let task = &mut self.tasks[at];
                task.is_unpaid = matches!(purchase, Purchase::Tool) && !task.has_called_a_model;
                self.tell(ticket, admitted.map_err(|it| Error::from(it).into()));
            }
            Note::Record(record) if self.is_superseded(at, &record) => {
                self.tell(ticket, Ok(Ack::Repeated))
            }
            Note::Record(record) => {
                let noted = self.try_note(Entry::Record { visit, record });
                let noted = noted.map_err(|error| Error::from(error).into());
                self.tell(ticket, noted.map(|()| Ack::Done));
            }
            Note::Ask(request) => self.ask(at, request, ticket),
            Note::Withdraw(key) => {
                self.withdraw(visit, |asker| asker == key);
                let withdrawn = Parked::Answer(key);
                self.tasks[at].parked.retain(|(_, it)| *it != withdrawn);
            }
            Note::Suspended(keys) => self.suspend(at, &keys),
            Note::Woke => self.tasks[at].is_suspended = false,
            Note::Declined(reply) => self.undecided(true, reply),
            Note::Stopped(error) => {
                // Replaying the same bad replies, or records that an edited prompt no longer fits,
                // would only fail again.
                let is_dead_end = matches!(
                    error,
                    Error::Decision(_) | Error::SubStep(_) | Error::Stopped(Stop::Decision(_))
                );
                // Its records must outlast a mistake in the program.
                if visit == DECISION && is_dead_end && error.code() != "setup" {
                    self.undecided(false, None);
                }
                self.stop(at, error, ticket);
            }
            // The turns and tool calls before the one that failed are worth keeping.
            Note::Outage(error) => {
                match self.storage {
                    Some(_) => self.note(Entry::Outage {}),
                    None => self.undecided(false, None),
                }
                self.stop(at, error, ticket);
            }
            Note::Gone => self.tasks[at].has_ended = true,
            Note::Unbegun => {
                self.tasks[at].has_ended = true;
                if !self.tasks[at].follows_a_loss {
                    self.note(Entry::Unbegun { visit });
                }
            }
            Note::Spent(_) | Note::Progress(_) | Note::Exchange(..) => {}
        }
    }

    /// A worker that was given up for dead may still be at work. The first record of a sub-step
    /// stands, and a task that has another result must not build on it.
    fn is_superseded(&self, at: usize, record: &Record) -> bool {
        let work = self.ledger.work.get(&self.tasks[at].visit);
        work.is_some_and(|work| work.records.contains_key(&record.key))
    }

    fn ask(&mut self, at: usize, mut request: HostRequest, ticket: Ticket) {
        let (visit, key) = (self.tasks[at].visit, request.key.clone());
        let work = self.ledger.work.entry(visit).or_default();
        let is_known = match work.records.get(&key) {
            // The host answered between this task's start and its request.
            Some(record) if request.digest().is_ok_and(|it| it == record.digest) => true,
            Some(_) => return self.stop(at, Halt::Diverged { key }.into(), ticket),
            None => (work.request(&key)).is_some_and(|known| known.subject() == request.subject()),
        };
        if !is_known {
            self.withdraw(visit, |asker| asker == key);
            if !self.has_first_release_rules {
                request.key = self.ledger.work[&visit].request_key(&key);
            }
            if let Err(error) = self.try_note(Entry::Asked { visit, request }) {
                return self.stop(at, error.into(), ticket);
            }
        }
        self.tasks[at].parked.push((ticket, Parked::Answer(key)));
    }

    /// Takes back the requests of each sub-step whose key is `chosen`.
    fn withdraw(&mut self, visit: u64, chosen: impl Fn(&str) -> bool) {
        let requests = self.ledger.work.get(&visit).map(|work| &work.requests);
        let keys = requests.into_iter().flatten().map(|request| &request.key);
        let keys: Vec<_> = keys
            .filter(|key| chosen(sub_step_of(key)))
            .cloned()
            .collect();
        for key in keys {
            self.note(Entry::Withdrawn { visit, key });
        }
    }

    fn suspend(&mut self, at: usize, keys: &[String]) {
        let visit = self.tasks[at].visit;
        let work = self.ledger.work.get(&visit);
        // An answer has overtaken the signal.
        if (keys.iter()).any(|key| work.is_none_or(|work| work.request(key).is_none())) {
            return;
        }
        let is_news = work.is_none_or(|work| !work.suspended);
        self.tasks[at].is_suspended = true;
        // An earlier task of this visit may have asked for what this one does not.
        self.withdraw(visit, |asker| !keys.iter().any(|key| key == asker));
        // A child machine's requests are its parent's, so its own journal cannot say when to continue.
        if is_news && !keys.is_empty() {
            self.note(Entry::Suspended { visit });
        }
    }

    fn undecided(&mut self, declined: bool, reply: Option<String>) {
        let reply = reply.map(String::into_boxed_str);
        self.note(Entry::Undecided { declined, reply });
        self.is_models_turn = None;
    }

    /// Only a task that waits for a budget can go on. Any other starts again over its records.
    fn stop(&mut self, at: usize, error: Error, ticket: Ticket) {
        let visit = self.tasks[at].visit;
        if let Error::Budget(overspent) = &error {
            // The host may have acted since the task was refused.
            if matches!(overspent, Overspent::CallLimit { limit } if self.ledger.streak < *limit) {
                return self.tell(ticket, Ok(Ack::Done));
            }
            self.tasks[at].parked.push((ticket, Parked::Budget));
            let work = self.ledger.work.get(&visit);
            let is_unbegun =
                self.tasks[at].is_unpaid && work.is_none_or(|it| it.records.is_empty());
            if is_unbegun && work.is_some_and(|it| it.began) {
                self.note(Entry::Unbegun { visit });
            }
            // A model's call starts again, so that its guard is tried again after the wait.
            self.tasks[at].has_ended =
                is_unbegun && self.machine.call_marks(WorkId(visit)).is_some();
        } else {
            self.tasks[at].has_ended = true;
            if visit == DECISION {
                self.is_models_turn = None;
            }
            // With no records it starts from nothing, and what it asked before no longer holds.
            if self.storage.is_none() {
                self.withdraw(visit, |_| true);
                let work = self.ledger.work.entry(visit).or_default();
                (work.records, work.withdrawn) = (Default::default(), work.withdrawn + 1);
            }
        }
        if self.stop_of(visit).is_none() || self.tasks[at].has_ended {
            let stop = error.clone().into();
            self.note(Entry::Stopped { visit, stop });
            self.actions.push_back(Action::Stopped(error));
        }
    }

    fn tell(&mut self, ticket: Ticket, verdict: Verdict<M::Event>) {
        self.actions.push_back(Action::Tell(ticket, verdict));
    }
}
