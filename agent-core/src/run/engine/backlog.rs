//! Inputs that a durable run keeps until they are committed, to take them again if that fails.

use std::collections::VecDeque;
use std::mem;
use std::time::SystemTime;

use serde_json::Value;

use super::Engine;
use super::protocol::{Action, Command, Envelope, Note, Payload, Signal, Ticket};
use crate::machine::Definition;
use crate::run::error::Error;
use crate::run::store::Letter;

/// After losing this many races for a run, a driver queues in its inbox, where nobody starves.
const MOST_CONFLICTS: u8 = 3;

pub(super) enum Pending {
    Signal(Envelope, Signal<Value>),
    Command(Ticket, SystemTime, Command<Value>),
    Letter(Letter),
}

impl Pending {
    fn at(&self) -> SystemTime {
        match self {
            Pending::Signal(from, _) => from.at,
            Pending::Command(_, at, _) => *at,
            Pending::Letter(letter) => letter.at,
        }
    }
}

#[derive(Default)]
pub(super) struct Backlog {
    /// What the unsaved entries came from. Letters are not here, since the store has them.
    pub uncommitted: Vec<Pending>,
    /// What waits until the run can take it, oldest first.
    deferred: VecDeque<Pending>,
}

impl Backlog {
    /// Puts what the inbox now holds among the rest, by time.
    pub fn receive(&mut self, letters: Vec<Letter>) {
        let mut letters = letters.into_iter().peekable();
        for pending in mem::take(&mut self.deferred) {
            if !matches!(pending, Pending::Letter(_)) {
                while let Some(letter) = letters.next_if(|it| it.at < pending.at()) {
                    self.deferred.push_back(Pending::Letter(letter));
                }
                self.deferred.push_back(pending);
            }
        }
        self.deferred.extend(letters.map(Pending::Letter));
    }

    /// Senders that have been answered must not be served again.
    pub fn forget_commands(&mut self) {
        self.uncommitted
            .retain(|it| matches!(it, Pending::Signal(..)));
    }

    /// What dropped tasks have spent still counts.
    pub fn forget_tasks(&mut self) {
        let is_void = |it: &Pending| matches!(it, Pending::Signal(_, signal) if !matches!(signal, Signal::Note(Note::Spent(_))));
        self.deferred.retain(|it| !is_void(it));
    }
}

impl<M: Definition> Engine<M> {
    pub(super) fn can_take(&self) -> bool {
        self.is_ready() && self.retry_at().is_none() && self.may_write()
    }

    pub(super) fn defer(&mut self, pending: Pending) {
        if let Some(storage) = &mut self.storage {
            storage.backlog.deferred.push_back(pending);
        }
    }

    pub(super) fn handle_deferred(&mut self, now: SystemTime) {
        if !self.is_ready() || self.retry_at().is_some() {
            return;
        }
        self.store_migration(now);
        let Some(storage) = &mut self.storage else {
            return;
        };
        for pending in mem::take(&mut storage.backlog.deferred) {
            let is_next = (self.storage.as_ref()).is_some_and(|it| it.inbox.newer.is_none());
            match pending {
                Pending::Signal(from, signal) => {
                    self.advance(from.at, now);
                    self.keep_and_handle_signal(from, signal, now);
                }
                Pending::Command(ticket, at, command) => {
                    self.keep_and_handle_command(command, ticket, at, now)
                }
                Pending::Letter(letter) if is_next && self.is_ready() && self.may_write() => {
                    self.take_letter(letter, now);
                }
                letter => self.defer(letter),
            }
        }
    }

    pub(super) fn keep_and_handle_signal(
        &mut self,
        from: Envelope,
        signal: Signal<Value>,
        now: SystemTime,
    ) {
        let can_take = self.can_take();
        let Some(storage) = self.storage.as_mut().filter(|_| can_take) else {
            return self.defer(Pending::Signal(from, signal));
        };
        (storage.backlog.uncommitted).push(Pending::Signal(from, signal.clone()));
        let signal = match signal {
            Signal::Step(json, role) => Signal::Step(Payload::Json(json), role),
            Signal::Note(note) => Signal::Note(note),
        };
        self.take_signal(from, signal, now);
    }

    /// Takes a command for a run that others can write to, or sends it to whoever has the run.
    pub(super) fn keep_and_handle_command(
        &mut self,
        command: Command<Value>,
        ticket: Ticket,
        at: SystemTime,
        now: SystemTime,
    ) {
        let (is_ready, has_failed) = (self.is_ready(), self.run_failure.is_some());
        let Some(storage) = &mut self.storage else {
            return;
        };
        let is_queue = storage.inbox.has_unposted() || storage.inbox.newer.is_some();
        if is_ready && (!storage.may_write() || is_queue || storage.conflicts >= MOST_CONFLICTS) {
            return self.send_by_post(ticket, at, command);
        }
        if !is_ready && !has_failed {
            return self.defer(Pending::Command(ticket, at, command));
        }
        if is_ready {
            (storage.backlog.uncommitted).push(Pending::Command(ticket, at, command.clone()));
        }
        self.handle_and_reply(command.map(Payload::Json), ticket, at, now);
    }

    /// Drops all that was held back for the unsaved entries, and has their inputs taken again.
    pub(super) fn requeue(&mut self) {
        let Some(storage) = &mut self.storage else {
            return;
        };
        let mut inputs = VecDeque::from(mem::take(&mut storage.backlog.uncommitted));
        for input in &inputs {
            if let Pending::Signal(from, _) = input {
                let senders = self.tasks.iter_mut().filter(|task| task.id == from.task);
                senders.for_each(|task| task.has_ended = false);
            }
        }
        self.tasks.iter_mut().for_each(|task| task.is_kept = false);
        inputs.append(&mut storage.backlog.deferred);
        storage.backlog.deferred = inputs;
        self.actions.truncate(self.released as usize);
    }

    /// Tells each sender whose command is not committed that it has failed with `error`.
    pub(super) fn refuse_commands(&mut self, error: &Error) {
        let is_reply = |action: &Action<M>| matches!(action, Action::Reply(..));
        let (replies, rest): (Vec<_>, Vec<_>) =
            (self.actions.split_off(self.released as usize).into_iter()).partition(is_reply);
        self.actions.extend(rest);
        let mut tickets = Vec::from_iter(replies.into_iter().filter_map(|it| match it {
            Action::Reply(ticket, _) => Some(ticket),
            _ => None,
        }));
        if let Some(storage) = &mut self.storage {
            storage.backlog.forget_commands();
            storage.backlog.deferred.retain(|it| match it {
                Pending::Command(ticket, ..) => {
                    tickets.push(*ticket);
                    false
                }
                _ => true,
            });
        }
        for ticket in tickets {
            self.release_now(Action::Reply(ticket, Err(error.clone().into())));
        }
    }
}
