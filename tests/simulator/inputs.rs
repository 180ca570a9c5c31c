//! What can happen to a process, whichever version of the machine it has.

use agent_core::invocation::{Answer, HostRequest};
use agent_core::machine::Persist;
use agent_core::run::History;
use agent_core::run::engine::{Command, Pace};
use agent_core::run::store::Part;
use agent_core::{Event, Machine};
use futures::FutureExt;
use serde_json::{Value, json};

use crate::database::ID;
use crate::process::{Process, Sender, is_models_turn, open};
use crate::shop::SURCHARGE;
use crate::world::World;

pub trait Replica {
    fn id(&self) -> u64;
    fn has_senders(&self) -> bool;
    /// One of its tasks does the next thing.
    fn work(&mut self, world: &mut World);
    fn hear_from_outside(&mut self, world: &mut World);
    /// Does all that a process does unasked: it follows the store, sweeps it, and fires timers.
    fn attend(&mut self, world: &mut World);
    /// Does what brings the run nearer to its end.
    fn push_on(&mut self, world: &mut World);
    fn shut_down(&mut self, world: &mut World);
    /// Reads the run afresh, and checks that against this process and against all that was seen.
    fn audit(&mut self, world: &mut World);
}

impl<M: Persist + Default> Replica for Process<M> {
    fn id(&self) -> u64 {
        self.owner.id
    }

    fn has_senders(&self) -> bool {
        !self.senders.is_empty()
    }

    fn work(&mut self, world: &mut World) {
        self.let_a_task_act(world);
        self.go_on(world);
    }

    fn hear_from_outside(&mut self, world: &mut World) {
        match world.random.u8(..20) {
            _ if self.is_in_a_call() => {}
            0..6 => self.send_a_note(world),
            6..9 => self.send(json!({"type": "Order"}), world),
            9 if world.befalls(2) => self.send(json!({"type": "Explode"}), world),
            9 => self.send(json!({"type": "Interrupt"}), world),
            10..15 => {
                let recent = Vec::from_iter(world.shown.iter().rev().take(3).cloned());
                if let Some(request) = world.random.choice(recent) {
                    self.approve(&request, world);
                }
            }
            15 => self.leave_memory(world),
            16 => {
                let paces = [Pace::Full, Pace::Full, Pace::Yield, Pace::Drain];
                self.run.set_pace(paces[world.random.usize(..4)]);
            }
            _ => self.look_around(world),
        }
        self.go_on(world);
    }

    fn attend(&mut self, world: &mut World) {
        self.settle(world);
        self.run.set_pace(Pace::Full);
        self.look_around(world);
        self.settle(world);
    }

    fn push_on(&mut self, world: &mut World) {
        self.attend(world);
        let run = world.database.glance().map(|it| it.summary);
        let Some(run) = run.filter(|_| !self.run.awaits_verdicts()) else {
            return;
        };
        match run.requests.first() {
            _ if self.can_work() => self.let_a_task_act(world),
            Some(request) => self.approve(request, world),
            None if run.stop.is_some() => self.command(Command::Resume(None), None, world),
            None if run.states.contains(&"Idle".into()) => {
                self.send(json!({"type": "Close"}), world);
            }
            None => {}
        }
        self.settle(world);
    }

    fn shut_down(&mut self, world: &mut World) {
        self.settle(world);
        self.run.set_pace(Pace::Drain);
        while self.can_work() && !world.befalls(4) {
            self.let_a_task_act(world);
            self.settle(world);
        }
        self.settle(world);
        world.bury(self.owner.id, self.is_at_work());
    }

    fn audit(&mut self, world: &mut World) {
        self.settle(world);
        self.run.doubt(world.now);
        let is_settled = self.settle(world);
        let history = History::<M>::read(&world.database.store, ID).now_or_never();
        let history = history.unwrap().ok();
        let Some(history) = history.filter(|it| it.summary().version == M::chart().version) else {
            return;
        };
        let last = history.steps().next_back().map_or(0, |step| step.number);
        let stored = history.machine_at(last).unwrap().snapshot().unwrap();
        world.audit(&stored.context);
        let latest = world.database.read(Part::Latest).unwrap();
        let due = latest.summary.due;
        let mut other = open::<M>(latest, self.owner, world.now).unwrap();
        assert_eq!(other.machine().snapshot().unwrap().context, stored.context);
        if is_settled && self.run.is_ready() {
            assert!(!self.keeps_a_task_waiting(), "a task's verdict was lost");
            let state = |it: &Machine<M>| it.snapshot();
            assert_eq!(
                (state(self.run.machine()), self.run.ledger().steps),
                (state(other.machine()), other.ledger().steps),
                "memory differs from the store"
            );
        }
        other.drive(true);
        other.activate(world.now);
        let is_needed = other.has_work(&mut is_models_turn) || other.wake_at().is_some();
        assert!(due.is_some() || !is_needed, "no process would come for it");
    }
}

impl<M: Persist + Default> Process<M> {
    fn send(&mut self, event: Value, world: &mut World) {
        let event = M::Event::from_value(event).unwrap();
        self.command(Command::Send(event, None), None, world);
    }

    /// A number often comes again, as from a sender who was not answered.
    fn send_a_note(&mut self, world: &mut World) {
        let number = world.actions / 8 + world.random.u64(..3);
        let text = "é".repeat(world.random.usize(..120));
        let note = json!({"type": "Note", "number": number, "text": text});
        let note = M::Event::from_value(note).unwrap();
        let sender = Sender {
            number,
            amount: number + SURCHARGE.get(),
            edits: world.edits,
        };
        let command = Command::Send(note, Some(number.to_string()));
        self.command(command, Some(sender), world);
    }

    fn approve(&mut self, request: &HostRequest, world: &mut World) {
        let asker = request.key.split("/#").next().unwrap().to_owned();
        (world.approved).insert((asker, request.arguments.as_u64().unwrap()));
        let answer = Command::Answer(request.key.clone(), Box::new(Answer::Approve), None);
        self.command(answer, None, world);
    }

    fn look_around(&mut self, world: &mut World) {
        let mark = world.database.glance().map(|it| it.summary.mark());
        if self.run.mark().is_some_and(|it| Some(it) != mark.as_ref()) {
            self.run.look();
        }
        if (world.database).claim(self.owner.id, M::chart().version, world.now) {
            self.run.activate(world.now);
            self.run.look();
        }
        self.run.advance(world.now, world.now);
    }
}
