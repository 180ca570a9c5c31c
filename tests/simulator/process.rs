//! A shell around the engine that the world treats badly.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use agent_core::invocation::{Answer, HostRequest};
use agent_core::machine::Persist;
use agent_core::run::History;
use agent_core::run::engine::{Action, Command, Engine, Envelope, Home, Ledger, TaskId, Ticket};
use agent_core::run::store::{Part, Status};
use agent_core::{Event, Machine};
use futures::FutureExt;
use serde_json::{Value, json};

use crate::shop::{SURCHARGE, migrate};
use crate::task::Task;
use crate::world::{ID, World};

pub struct Process<'a, M: Persist> {
    world: &'a mut World,
    run: Engine<M>,
    tasks: BTreeMap<TaskId, Task>,
    last_ticket: Ticket,
    /// By ticket, the number and the amount of each note whose sender waits.
    senders: BTreeMap<Ticket, (u64, u64)>,
    /// Every request that was ever shown, since a person may answer from an old page.
    shown: Vec<HostRequest>,
    /// The sub-steps that have run since this process last had to give its tasks up.
    effects: BTreeSet<String>,
}

fn engine<M: Persist + Default>(world: &World) -> Engine<M> {
    let blank = Machine::start_at(M::default(), world.now);
    let mut run = Engine::durable(blank, Ledger::default(), Home::Store(ID.into()));
    run.set_migration(Some(Arc::new(migrate)));
    run
}

fn is_models_turn<M: Persist>(machine: &Machine<M>) -> bool {
    machine.to_string().contains("Judging")
}

impl<'a, M: Persist + Default> Process<'a, M> {
    pub fn start(world: &'a mut World) -> Self {
        let mut process = Process {
            run: engine(world),
            world,
            tasks: BTreeMap::new(),
            last_ticket: 0,
            senders: BTreeMap::new(),
            shown: Vec::new(),
            effects: BTreeSet::new(),
        };
        process.run.drive(true);
        process
    }

    fn crash(&mut self) {
        self.run = engine(self.world);
        self.run.drive(true);
        (self.tasks, self.senders, self.effects) = Default::default();
        if self.world.befalls(3) {
            SURCHARGE.set(self.world.random.u64(..1000));
        }
    }

    /// Takes this many random inputs.
    pub fn suffer(&mut self, inputs: u64) {
        for _ in 0..inputs {
            match self.world.random.u8(..20) {
                0..4 => self.send_a_note(),
                4..6 => _ = self.send(json!({"type": "Order"}), None),
                6 if self.world.befalls(3) => _ = self.send(json!({"type": "Explode"}), None),
                6..9 => {
                    let recent = self.shown.iter().rev().take(3).collect::<Vec<_>>();
                    if let Some(request) = self.world.random.choice(recent).cloned() {
                        self.approve(&request);
                    }
                }
                9..11 => self.pass_time(),
                _ => self.let_a_task_act(),
            }
            // Otherwise the next input shares this one's commit.
            if self.world.random.u8(..4) > 0 {
                self.settle();
            }
            if self.world.random.u8(..10) == 0 {
                self.audit();
            }
        }
    }

    /// With no more misfortune, the run must get to its end.
    pub fn finish(&mut self) {
        self.world.is_hostile = false;
        for _ in 0..200 {
            self.run.retry(self.world.now);
            self.settle();
            self.run.restart_stopped();
            self.settle();
            if self.run.is_ready() && self.run.machine().is_finished() {
                let summary = self.world.stored(Part::Latest).unwrap().summary;
                assert_eq!(summary.status, Status::Finished);
                return self.audit();
            }
            let waiting = self.run.ledger().requests().next();
            match waiting.map(|(_, request)| request.clone()) {
                _ if self.tasks.values().any(Task::can_act) => self.let_a_task_act(),
                Some(request) => self.approve(&request),
                None => _ = self.send(json!({"type": "Close"}), None),
            }
        }
        panic!("the run is stuck in {}", self.run.machine());
    }

    fn ticket(&mut self) -> Ticket {
        self.last_ticket += 1;
        self.last_ticket
    }

    fn command(&mut self, command: Command<M::Event>) -> Ticket {
        if !self.run.is_ready() {
            self.run.retry(self.world.now);
            self.settle();
        }
        let (ticket, now) = (self.ticket(), self.world.now);
        self.run.command(command, ticket, now, now);
        ticket
    }

    fn send(&mut self, event: Value, key: Option<String>) -> Ticket {
        let event = M::Event::from_json(&event.to_string()).unwrap();
        self.command(Command::Send(event, key))
    }

    /// A number often comes again, as from a sender who was not answered.
    fn send_a_note(&mut self) {
        let number = self.world.actions / 8 + self.world.random.u64(..3);
        let text = "é".repeat(self.world.random.usize(..120));
        let note = json!({"type": "Note", "number": number, "text": text});
        let ticket = self.send(note, Some(number.to_string()));
        self.senders
            .insert(ticket, (number, number + SURCHARGE.get()));
    }

    fn approve(&mut self, request: &HostRequest) {
        let asker = request.key.split("/#").next().unwrap().to_owned();
        (self.world.approved).insert((asker, request.arguments.as_u64().unwrap()));
        self.command(Command::Answer(
            request.key.clone(),
            Box::new(Answer::Approve),
        ));
    }

    fn pass_time(&mut self) {
        let world = &mut *self.world;
        match world.random.u8(..40) {
            0 => world.now += Duration::from_secs(6 * 3600),
            1 => world.now -= Duration::from_secs(3600),
            _ => world.now += Duration::from_millis(world.random.u64(..12_000)),
        }
        let steps = self.run.ledger().steps;
        self.run.advance(world.now, world.now);
        assert!(
            self.run.ledger().steps <= steps + 8,
            "missed periods were replayed"
        );
    }

    fn let_a_task_act(&mut self) {
        let (ticket, now) = (self.ticket(), self.world.now);
        let able: Vec<_> = self
            .tasks
            .iter_mut()
            .filter(|(_, it)| it.can_act())
            .collect();
        if let Some((&task, acting)) = self.world.random.choice(able) {
            let signal = acting.act(ticket, self.world, &mut self.effects);
            self.run.signal(
                Envelope {
                    at: now,
                    task,
                    ticket,
                },
                signal,
                now,
            );
        }
    }

    fn settle(&mut self) {
        for _ in 0..10_000 {
            let Some(action) = self.run.next(self.world.now, &mut is_models_turn) else {
                return;
            };
            if self.world.crashes_before_the_next_action() {
                self.crash();
            } else if self.carry_out(action).is_none() {
                return;
            }
        }
        panic!("the engine never runs out of actions");
    }

    /// `None` if the call that this is part of is dropped.
    fn carry_out(&mut self, action: Action<M>) -> Option<()> {
        match action {
            Action::Read(part) => {
                let read = self.world.read(part)?;
                self.run.read(read, self.world.now);
            }
            Action::Commit(commit) => self.run.committed(self.world.commit(*commit)?),
            Action::Start(task, visit) => {
                if std::mem::take(&mut self.world.was_overtaken) {
                    self.effects.clear();
                }
                let stored = self.world.stored(Part::From(u64::MAX)).unwrap().summary;
                assert_eq!(
                    stored.status,
                    Status::Running,
                    "work began before its commit"
                );
                self.tasks
                    .insert(task, Task::start(&self.run, visit, self.world));
            }
            Action::Cancel(task) => _ = self.tasks.remove(&task),
            Action::Reply(ticket, verdict) => {
                use agent_core::run::engine::Ack;
                if let (Some((number, amount)), Ok(ack)) = (self.senders.remove(&ticket), verdict) {
                    let amount = (ack == Ack::Done).then_some(amount);
                    let known = self.world.acknowledged.entry(number).or_default();
                    assert!(
                        amount.is_none() || known.is_none(),
                        "note {number} counted twice"
                    );
                    *known = known.or(amount);
                }
            }
            Action::Tell(ticket, verdict) => {
                if let Some(task) = self
                    .tasks
                    .values_mut()
                    .find(|it| it.awaited == Some(ticket))
                {
                    task.hear(verdict);
                }
            }
            Action::Requests(requests) => self.shown.extend(requests),
            Action::Transition(_)
            | Action::Stopped(_)
            | Action::Failed(_)
            | Action::Void(_)
            | Action::Progress(..) => {}
        }
        Some(())
    }

    /// Reads the run afresh, and checks that against this process and against all that was seen.
    fn audit(&mut self) {
        self.settle();
        let history = History::<M>::read(self.world.store(), ID)
            .now_or_never()
            .unwrap();
        let Some(history) = history
            .ok()
            .filter(|it| it.summary().version == M::chart().version)
        else {
            return;
        };
        let last = history.steps().next_back().map_or(0, |step| step.number);
        let stored = history.machine_at(last).unwrap().snapshot().unwrap();
        self.world.audit(&stored.context);
        let mut other = engine::<M>(self.world);
        other.read(Ok(self.world.stored(Part::Latest)), self.world.now);
        assert_eq!(other.machine().snapshot().unwrap().context, stored.context);
        if self.run.is_ready() {
            let state = |run: &Engine<M>| (run.machine().snapshot(), run.ledger().steps);
            assert_eq!(
                state(&self.run),
                state(&other),
                "memory differs from the store"
            );
        }
    }
}
