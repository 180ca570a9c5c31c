//! Feeding the engine what has arrived, in the order of its arrival.

use std::time::SystemTime;

use tokio::sync::oneshot;
use tokio::task::coop::consume_budget;

use super::Driver;
use crate::run::engine::{Command, Envelope, Note, Signal, TaskId, Ticket, Verdict};
use crate::run::error::Error;
use crate::run::mailbox::{FromTask, Letter, Replier, WatcherInput};
use crate::run::meters;
use crate::run::runnable::Runnable;

impl<M: Runnable> Driver<M> {
    /// Takes one command from whoever holds the run, after all that has arrived before it.
    pub(in crate::run) async fn command(
        &mut self,
        command: Command<M::Event>,
    ) -> Verdict<M::Event> {
        self.engine.hold_starts(false);
        self.get_ready().await?;
        self.take_letters().await;
        let (now, (replier, mut verdict)) = (self.shell.now(), oneshot::channel());
        self.fire_timers(now).await;
        self.submit(command, replier, now);
        self.after_input().await;
        self.settle().await;
        loop {
            match verdict.try_recv() {
                Ok(verdict) => return verdict,
                Err(_) if !self.engine.awaits_verdicts() => return Err(Error::NotRunning.into()),
                Err(_) => self.wait().await,
            }
            self.take_letters().await;
            self.fire_timers(self.shell.now()).await;
            self.settle().await;
        }
    }

    /// Takes the letters that are waiting. Steps that nothing looks at in between share a commit.
    pub(super) async fn take_letters(&mut self) {
        // One look at the store serves all the reads that had arrived before it.
        let mut has_looked = false;
        for _ in 0..self.shell.mailbox.begin_round() {
            let Some((at, is_a_read)) = self.shell.mailbox.peek() else {
                break;
            };
            let at = self.shell.time_at(at);
            self.fire_timers(at).await;
            if is_a_read {
                if self.shell.mailbox.is_hosts_turn() && !std::mem::replace(&mut has_looked, true) {
                    self.engine.doubt(self.shell.now());
                }
                self.settle().await;
            }
            // A run that could not be read is tried again for each of the host's calls.
            if !self.engine.is_ready() && self.shell.mailbox.is_hosts_turn() {
                self.engine.retry(self.shell.now());
                self.settle().await;
            }
            if let Some(letter) = self.shell.mailbox.take() {
                self.open(letter, at);
                self.after_input().await;
            }
        }
    }

    /// Fires the timers that are due by `until`, and says whether there were any.
    pub(super) async fn fire_timers(&mut self, until: SystemTime) -> bool {
        // Each input is preceded by a look at the timers.
        if M::TABLE.models {
            self.shell.tasks.tell_streamed(&mut self.engine);
        }
        let mut has_fired = false;
        while self.engine.fire_timer(until, self.shell.now()) {
            has_fired = true;
            self.after_input().await;
            consume_budget().await;
        }
        has_fired
    }

    /// Shows each step to those who watch, and gives the machine the waiting events that it now
    /// accepts, oldest first.
    pub(super) async fn after_input(&mut self) {
        while let Some(waiting) = &self.shell.waiting {
            let step = self.engine.ledger().steps;
            if !waiting.watchers.is_empty() {
                // A decision must not start while an event that goes ahead of it is yet to be tried.
                self.engine.hold_starts(true);
                Box::pin(self.settle()).await;
                self.engine.hold_starts(false);
            }
            let now = self.shell.now();
            let Some(waiting) = self
                .shell
                .waiting
                .as_mut()
                .filter(|_| self.engine.is_ready())
            else {
                return;
            };
            waiting
                .until_accepted
                .retain(|(_, replier, _)| !replier.is_closed());
            let machine = self.engine.machine();
            let is_due = |(event, _, tried): &(_, _, _)| {
                machine.is_finished() || *tried != Some(step) && machine.as_of(now).can(event)
            };
            let Some(at) = waiting.until_accepted.iter().position(is_due) else {
                return;
            };
            // An overdue timer would fire first, and might make the machine refuse it.
            if !self.engine.fire_timer(now, now) && step == self.engine.ledger().steps {
                let (event, replier, _) = waiting.until_accepted.remove(at);
                waiting.try_after(self.shell.last_ticket + 1, step);
                let ticket = self.ticket(Some(replier));
                (self.engine).command(Command::Send(event, None), ticket, now, now);
            }
        }
    }

    fn open(&mut self, letter: Letter<M>, at: SystemTime) {
        let (now, shell) = (self.shell.now(), &mut self.shell);
        match letter {
            Letter::Command(command, replier) => self.submit(command, replier, at),
            Letter::SendWhenAccepted(event, replier) => {
                let waiting = shell.waiting.get_or_insert_default();
                waiting.until_accepted.push((event, replier, None));
                self.engine.activate(now);
            }
            Letter::Watch(mut watcher) => {
                let sight = match self.engine.is_ready() {
                    true => WatcherInput::Machine(self.engine.machine()),
                    false => {
                        WatcherInput::Failure(self.engine.failure().unwrap_or(&Error::NotRunning))
                    }
                };
                if !watcher(sight) {
                    shell.waiting.get_or_insert_default().watch(watcher);
                    self.engine.activate(now);
                }
            }
            Letter::AwaitIdle(replier) => {
                shell.waiting.get_or_insert_default().await_idle(replier);
                self.engine.activate(now);
                self.engine.doubt(now);
            }
            Letter::Follow(feed, replier) => {
                let end = self.engine.cursor().filter(|_| self.engine.is_ready());
                shell.mailbox.add_observer(feed);
                let _ =
                    replier.send(end.ok_or_else(|| {
                        self.engine.failure().cloned().unwrap_or(Error::NotRunning)
                    }));
            }
            Letter::Wake(permit, may_be_stale) => {
                shell
                    .seat()
                    .into_iter()
                    .zip(permit)
                    .for_each(|(seat, permit)| seat.take(Some(permit)));
                self.engine.activate(now);
                if may_be_stale {
                    self.engine.look();
                    self.engine.retry(now);
                }
            }
            Letter::Task(task, letter) => self.handle_task_letter(task, *letter, at),
        }
    }

    fn submit(&mut self, mut command: Command<M::Event>, replier: Replier<M>, at: SystemTime) {
        if let (Command::SendAsClient(_, limits), Some(own)) = (&mut command, &self.shell.limits) {
            limits.clone_from(own);
        }
        let ticket = self.ticket(Some(replier));
        self.engine.command(command, ticket, at, self.shell.now());
    }

    fn handle_task_letter(&mut self, task: TaskId, letter: FromTask<M>, at: SystemTime) {
        let now = self.shell.now();
        let (mut signal, replier) = match letter {
            FromTask::Signal(signal, replier) => (signal, replier),
            FromTask::Decided(mut decision) => {
                if let (Ok(decision), true) = (&mut decision, self.engine.wants(task)) {
                    let transcript = std::mem::take(&mut decision.transcript);
                    decision.transcript.text.clone_from(&transcript.text);
                    self.shell.transcript = Some(Box::new(transcript));
                }
                (Signal::decided(decision), None)
            }
            // Without a machine to ask, the step itself will tell.
            FromTask::Check(event, replier) => {
                let checked = self
                    .engine
                    .is_ready()
                    .then(|| self.engine.check(&event, now));
                return drop(replier.send(checked.unwrap_or(Ok(())).map(|()| event)));
            }
        };
        if let (Signal::Note(Note::Admit(_, limits)), Some(own)) = (&mut signal, &self.shell.limits)
        {
            limits.clone_from(own);
        }
        if let Signal::Note(Note::Spent(spend)) = &signal {
            meters::spent(&M::chart().name, spend);
        }
        let ticket = self.ticket(replier);
        self.engine
            .signal(Envelope { at, task, ticket }, signal, now);
    }

    fn ticket(&mut self, replier: Option<Replier<M>>) -> Ticket {
        let shell = &mut self.shell;
        shell.last_ticket += 1;
        if let Some(replier) = replier {
            (shell.waiting.get_or_insert_default()).expect(shell.last_ticket, replier);
        }
        shell.last_ticket
    }
}
