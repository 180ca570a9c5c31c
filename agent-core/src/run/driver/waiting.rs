//! The callers that wait for a run to get somewhere.

use std::collections::VecDeque;

use tokio::sync::oneshot;

use crate::machine::Definition;
use crate::run::engine::{Engine, Ticket, Verdict};
use crate::run::error::{Error, SendError};
use crate::run::mailbox::{Replier, Watcher, WatcherInput};

pub(super) struct Waiting<M: Definition> {
    /// For verdicts, most of which come in this order.
    tickets: VecDeque<(Ticket, Replier<M>)>,
    /// Those of the tickets that are for `send_when_accepted` events, each with the step that it was sent after.
    tries: Vec<(Ticket, u64)>,
    /// For the machine to accept their events, at any step but the one where it was last tried.
    pub until_accepted: Vec<(M::Event, Replier<M>, Option<u64>)>,
    pub watchers: Vec<Watcher<M>>,
    pub for_idle: Vec<oneshot::Sender<Result<(), Error>>>,
}

impl<M: Definition> Default for Waiting<M> {
    fn default() -> Self {
        Waiting {
            tickets: VecDeque::new(),
            tries: Vec::new(),
            until_accepted: Vec::new(),
            watchers: Vec::new(),
            for_idle: Vec::new(),
        }
    }
}

impl<M: Definition> Waiting<M> {
    pub fn is_empty(&self) -> bool {
        self.tickets.is_empty()
            && self.until_accepted.is_empty()
            && self.watchers.is_empty()
            && self.for_idle.is_empty()
    }

    pub fn expect(&mut self, ticket: Ticket, replier: Replier<M>) {
        self.tickets.push_back((ticket, replier));
    }

    /// Notes that a `send_when_accepted` event is being tried. Another process may have taken a step meanwhile.
    pub fn try_after(&mut self, ticket: Ticket, step: u64) {
        self.tries.push((ticket, step));
    }

    pub fn answer(&mut self, ticket: Ticket, verdict: Verdict<M::Event>, run: &Engine<M>) {
        let tried = self.tries.extract_if(.., |(it, _)| *it == ticket).next();
        let at = self.tickets.iter().position(|(it, _)| *it == ticket);
        match (at.and_then(|at| self.tickets.remove(at)), verdict, tried) {
            (Some((_, replier)), Err(SendError::Refused { event, .. }), Some((_, step)))
                if !run.has_ended() =>
            {
                self.until_accepted.insert(0, (event, replier, Some(step)));
            }
            (Some((_, replier)), verdict, _) => drop(replier.send(verdict)),
            (None, ..) => {}
        }
    }

    /// Tells those who wait for a step that there will be none.
    pub fn fail(&mut self, error: &Error) {
        for (_, replier, _) in self.until_accepted.drain(..) {
            let _ = replier.send(Err(error.clone().into()));
        }
        (self.watchers.drain(..)).for_each(|mut it| _ = it(WatcherInput::Failure(error)));
    }

    /// A task that was dropped, or gave up a request, is never answered.
    pub fn forget_closed_tickets(&mut self) {
        self.tickets.retain(|(_, replier)| !replier.is_closed());
    }

    /// Refuses the host's callers. Tasks go on waiting, for the run to be resumed.
    pub fn reject_callers(&mut self) {
        (self.until_accepted, self.watchers, self.for_idle) = Default::default();
    }

    pub fn watch(&mut self, watcher: Watcher<M>) {
        push_pruned(&mut self.watchers, watcher, |it| it(WatcherInput::Nothing));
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
