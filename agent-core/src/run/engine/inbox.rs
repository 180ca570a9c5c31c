//! Inputs for a run that another process holds.
//!
//! The sender posts a letter to the store and follows the journal. Whoever has the run then takes
//! the letter, and writes its verdict in the same commit as its effect. That may be the sender.

use std::mem;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Engine;
use super::backlog::Pending;
use super::protocol::{Ack, Action, Command, Payload, Ticket, Verdict};
use super::storage::given_up;
use crate::machine::{Definition, Input, Poison, Refusal, SnapshotError};
use crate::run::clock;
use crate::run::error::{Error, SendError, Stop};
use crate::run::journal::{Entry, Ruling};
use crate::run::store::{Letter, StoreError};

/// The text of a letter. Later releases must read what this writes.
#[derive(Serialize, Deserialize)]
struct Mail<C> {
    id: String,
    /// Of the sender's machine.
    version: u32,
    command: C,
}

#[derive(Default)]
pub(super) struct Inbox {
    /// This driver's commands that went by post, oldest first.
    sent: Vec<Sent>,
    /// How many of the last of those have yet to be given to the store.
    unposted: usize,
    /// How many are on their way to it.
    posting: usize,
    /// The number of the last letter that the unsaved entries deal with.
    pub handled: u64,
    /// The version that the next letter needs, if this machine is too old to read it.
    pub newer: Option<u32>,
}

struct Sent {
    ticket: Ticket,
    mail: Mail<Command<Value>>,
    ruling: Option<Ruling>,
}

impl Inbox {
    pub fn awaits_verdicts(&self) -> bool {
        !self.sent.is_empty()
    }

    pub fn has_unposted(&self) -> bool {
        self.unposted > 0
    }

    /// Looks among journal entries for the verdicts that this driver waits for.
    pub fn collect_verdicts(&mut self, entries: &[String]) {
        let is_verdict = |text: &&String| text.starts_with(r#"{"verdict""#);
        for text in entries.iter().filter(is_verdict) {
            if self.awaits_verdicts()
                && let Ok(Entry::Verdict { letter, ruling }) = serde_json::from_str(text)
                && let Some(sent) = self.sent.iter_mut().find(|it| it.mail.id == letter)
            {
                sent.ruling = Some(ruling);
            }
        }
    }
}

impl<M: Definition> Engine<M> {
    /// Whether a sender waits for another process's verdict.
    pub fn awaits_verdicts(&self) -> bool {
        (self.storage.as_ref()).is_some_and(|it| it.inbox.awaits_verdicts())
    }

    pub(super) fn send_by_post(&mut self, ticket: Ticket, at: SystemTime, command: Command<Value>) {
        let owner = self.lease_state().map_or(0, |it| it.owner.id);
        let Some(storage) = &mut self.storage else {
            return;
        };
        let mail = Mail {
            id: format!("{owner:x}.{:x}.{ticket:x}", clock::nanos(at)),
            version: M::chart().version,
            command,
        };
        storage.inbox.unposted += 1;
        storage.inbox.sent.push(Sent {
            ticket,
            mail,
            ruling: None,
        });
    }

    pub(super) fn next_post(&mut self) -> Option<Action<M>> {
        if (self.storage.as_ref()).is_some_and(|it| it.inbox.posting > 0) {
            self.posted(Err(given_up()));
        }
        let storage = self.storage.as_mut().filter(|it| it.inbox.has_unposted())?;
        let (mark, inbox) = (storage.mark.clone()?, &mut storage.inbox);
        inbox.posting = mem::take(&mut inbox.unposted);
        let letters = inbox.sent[inbox.sent.len() - inbox.posting..].iter();
        let letters = letters.map(|it| serde_json::to_string(&it.mail).unwrap_or_default());
        Some(Action::Post(Box::new(mark), letters.collect()))
    }

    /// Says how an [`Action::Post`] ended.
    pub fn posted(&mut self, result: Result<(), StoreError>) {
        let Some(storage) = self.storage.as_mut().filter(|it| it.inbox.posting > 0) else {
            return;
        };
        (storage.has_news, storage.conflicts) = (true, 0);
        let end = storage.inbox.sent.len() - storage.inbox.unposted;
        let posted = end - mem::take(&mut storage.inbox.posting)..end;
        let error = match result {
            Ok(()) => return,
            Err(StoreError::Conflict { id }) => Error::NotFound(id),
            Err(error) => error.into(),
        };
        for sent in Vec::from_iter(storage.inbox.sent.drain(posted)) {
            self.release_now(Action::Reply(sent.ticket, Err(error.clone().into())));
        }
    }

    /// Answers the senders whose verdicts have come, and with an `error` all the others too.
    pub(super) fn answer_senders(&mut self, error: Option<&Error>) -> Vec<Action<M>> {
        let Some(storage) = self
            .storage
            .as_mut()
            .filter(|it| it.inbox.awaits_verdicts())
        else {
            return Vec::new();
        };
        if error.is_some() {
            (storage.inbox.unposted, storage.inbox.posting) = (0, 0);
        }
        let is_settled = |it: &mut Sent| it.ruling.is_some() || error.is_some();
        let settled = Vec::from_iter(storage.inbox.sent.extract_if(.., is_settled));
        let reply = |sent: Sent| {
            let verdict = match sent.ruling {
                Some(ruling) => self.verdict_of(ruling, sent.mail.command),
                None => Err(error.cloned().unwrap_or(Error::NotRunning).into()),
            };
            Action::Reply(sent.ticket, verdict)
        };
        settled.into_iter().map(reply).collect()
    }

    /// Takes a letter, unless it is left for a newer process.
    pub(super) fn take_letter(&mut self, letter: Letter, now: SystemTime) {
        let mail = serde_json::from_str::<Mail<Value>>(&letter.text);
        let (id, version, command) = mail.map_or_else(
            |_| (String::new(), 0, Value::Null),
            |mail| (mail.id, mail.version, mail.command),
        );
        let command = serde_json::from_value::<Command<Value>>(command)
            .map_err(|error| Stop::Value(format!("the input cannot be read: {error}")).into())
            .and_then(|it| {
                Ok(it.try_map(|json| Input::from_json(&json, &self.machine).map(Payload::Typed))?)
            });
        if command.is_err() && version > M::chart().version {
            self.storage
                .iter_mut()
                .for_each(|it| it.inbox.newer = Some(version));
            return self.defer(Pending::Letter(letter));
        }
        let verdict = command.map_err(SendError::Failed);
        let verdict = verdict.and_then(|command| self.handle_command(command, letter.at, now));
        if self.is_ready() {
            let ruling = ruling_of(verdict);
            self.note(Entry::Verdict { letter: id, ruling });
            self.storage
                .iter_mut()
                .for_each(|it| it.inbox.handled = letter.number);
        }
    }

    fn verdict_of(&self, ruling: Ruling, command: Command<Value>) -> Verdict<M::Event> {
        let error = match ruling {
            Ruling::Done => return Ok(Ack::Done),
            Ruling::Repeated => return Ok(Ack::Repeated),
            Ruling::Refused(saved) => {
                let input = command.try_map(|json| Input::from_json(&json, &self.machine));
                let input: Result<_, SnapshotError> = input;
                match (Refusal::restore(M::chart, &saved), input) {
                    (
                        Some(refusal),
                        Ok(
                            Command::Send(Input::Event(event), _)
                            | Command::SendAsClient(Input::Event(event), _),
                        ),
                    ) => return Err(SendError::Refused { refusal, event }),
                    // The owner's version has a state that this one lacks.
                    _ => Stop::Value(saved.message).into(),
                }
            }
            Ruling::UnknownRequest(key) => Error::UnknownRequest(key),
            Ruling::WrongAnswer(failure) => Error::WrongAnswer(failure),
            Ruling::InvalidKey(length) => Error::InvalidKey(length),
            Ruling::Cancelled => Error::Cancelled,
            Ruling::Panicked(message) => Poison::Panicked(message).into(),
            Ruling::Unsettled(state) => Poison::Unsettled(state).into(),
            Ruling::Failed(stop) => stop.into(),
        };
        Err(error.into())
    }
}

fn ruling_of<E>(verdict: Verdict<E>) -> Ruling {
    match verdict {
        Ok(Ack::Repeated) => Ruling::Repeated,
        Ok(_) => Ruling::Done,
        Err(SendError::Refused { refusal, .. }) => Ruling::Refused(refusal.save()),
        Err(SendError::Failed(error)) => match error {
            Error::UnknownRequest(key) => Ruling::UnknownRequest(key),
            Error::WrongAnswer(failure) => Ruling::WrongAnswer(failure),
            Error::InvalidKey(length) => Ruling::InvalidKey(length),
            Error::Cancelled => Ruling::Cancelled,
            Error::Poisoned(Poison::Panicked(message)) => Ruling::Panicked(message),
            Error::Poisoned(Poison::Unsettled(state)) => Ruling::Unsettled(state),
            other => Ruling::Failed(other.into()),
        },
    }
}
