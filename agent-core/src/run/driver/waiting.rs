//! The callers that wait for a run to get somewhere.

use std::collections::VecDeque;

use tokio::sync::oneshot;

use crate::machine::Definition;
use crate::run::engine::{Ticket, Verdict};
use crate::run::error::Error;
use crate::run::mailbox::{Replier, Sight, Watcher};

pub(super) struct Waiting<M: Definition> {
    /// For verdicts, most of which come in this order.
    tickets: VecDeque<(Ticket, Replier<M>)>,
    /// For the machine to accept their events.
    pub patient: Vec<(M::Event, Replier<M>)>,
    pub watchers: Vec<Watcher<M>>,
    pub for_idle: Vec<oneshot::Sender<Result<(), Error>>>,
}

impl<M: Definition> Default for Waiting<M> {
    fn default() -> Self {
        Waiting {
            tickets: VecDeque::new(),
            patient: Vec::new(),
            watchers: Vec::new(),
            for_idle: Vec::new(),
        }
    }
}

impl<M: Definition> Waiting<M> {
    pub fn is_empty(&self) -> bool {
        self.tickets.is_empty()
            && self.patient.is_empty()
            && self.watchers.is_empty()
            && self.for_idle.is_empty()
    }

    pub fn expect(&mut self, ticket: Ticket, replier: Replier<M>) {
        self.tickets.push_back((ticket, replier));
    }

    pub fn answer(&mut self, ticket: Ticket, verdict: Verdict<M::Event>) {
        let at = self.tickets.iter().position(|(it, _)| *it == ticket);
        if let Some((_, replier)) = at.and_then(|at| self.tickets.remove(at)) {
            let _ = replier.send(verdict);
        }
    }

    /// A task that was dropped, or gave up a request, is never answered.
    pub fn forget_closed_tickets(&mut self) {
        self.tickets.retain(|(_, replier)| !replier.is_closed());
    }

    /// Turns the host's callers away. Tasks go on waiting, for the run to be resumed.
    pub fn turn_away(&mut self) {
        (self.patient, self.watchers, self.for_idle) = Default::default();
    }

    pub fn watch(&mut self, watcher: Watcher<M>) {
        push_pruned(&mut self.watchers, watcher, |it| it(Sight::Nothing));
    }

    pub fn await_idle(&mut self, replier: oneshot::Sender<Result<(), Error>>) {
        push_pruned(&mut self.for_idle, replier, |it| it.is_closed());
    }
}

/// Forgets the waits that were given up before the list grows, since a run may not move for days.
fn push_pruned<T>(waits: &mut Vec<T>, wait: T, is_given_up: impl Fn(&mut T) -> bool) {
    if waits.len() == waits.capacity() {
        waits.retain_mut(|wait| !is_given_up(wait));
        waits.reserve(waits.len());
    }
    waits.push(wait);
}
