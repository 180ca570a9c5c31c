//! A shell around the engine that the world treats badly.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::SystemTime;

use agent_core::Machine;
use agent_core::machine::Persist;
use agent_core::run::engine::{
    Ack, Action, Command, Engine, Envelope, Home, Ledger, Note, Owner, Payload, Signal, TaskId,
    Ticket, Verdict,
};
use agent_core::run::store::{Part, Status, StoreError, Stored};
use agent_core::run::{Error, SendError};

use crate::database::{ID, LEASE};
use crate::shop::migrate;
use crate::task::Task;
use crate::world::World;

pub struct Process<M: Persist> {
    pub run: Engine<M>,
    pub owner: Owner,
    tasks: BTreeMap<TaskId, Task>,
    last_ticket: Ticket,
    /// By ticket, those who wait for a verdict, and which note each has sent.
    pub senders: BTreeMap<Ticket, Option<Sender>>,
    /// Other processes act while this one waits for the store.
    call: Option<Call<M>>,
    /// What tasks have said meanwhile.
    mail: VecDeque<(Envelope, Signal<Payload<M>>)>,
}

pub struct Sender {
    pub number: u64,
    /// What the note comes to, unless its arm has more than this many `edits` by the time it counts.
    pub amount: u64,
    pub edits: u64,
}

/// A call of the store, on its way there or back.
enum Call<M: Persist> {
    Made(Action<M>),
    Read(Box<Result<Option<Stored>, StoreError>>),
    Committed(Result<(), StoreError>),
    Posted(Result<(), StoreError>),
}

/// The run as a service loads it, only to be read at first.
pub fn open<M: Persist>(stored: Stored, owner: Owner, now: SystemTime) -> Result<Engine<M>, Error> {
    let setup = (owner, Some(Arc::new(migrate) as _));
    Engine::open(stored, setup, now, |machine| Ok((machine, ()))).map(|(run, ())| run)
}

pub fn is_models_turn<M: Persist>(machine: &Machine<M>) -> bool {
    machine.to_string().contains("Judging")
}

impl<M: Persist + Default> Process<M> {
    pub fn start(world: &mut World) -> Self {
        let owner = Owner {
            id: world.random.u64(..),
            lease_time: LEASE,
        };
        let blank = Machine::start_at(M::default(), world.now);
        let mut run = Engine::durable(blank, Ledger::default(), Home::Store(ID.into(), owner));
        run.set_migration(Some(Arc::new(migrate)));
        run.drive(true);
        Process {
            run,
            owner,
            tasks: BTreeMap::new(),
            last_ticket: 0,
            senders: BTreeMap::new(),
            call: None,
            mail: VecDeque::new(),
        }
    }

    fn crash(&mut self, world: &mut World) {
        world.bury(self.owner.id, true);
        *self = Self::start(world);
    }

    /// Lets go of a run that is not at work here, and loads it again as a reader would.
    pub fn leave_memory(&mut self, world: &mut World) {
        let is_involved = !self.settle(world)
            || !self.run.is_ready()
            || self.run.failure().is_some()
            || self.run.held_until().is_some()
            || self.has_waiters();
        let stored = world.database.read(Part::Latest).filter(|_| !is_involved);
        if let Some(Ok(run)) = stored.map(|it| open(it, self.owner, world.now)) {
            (self.run, self.tasks) = (run, BTreeMap::new());
            self.run.drive(true);
        }
    }

    fn has_waiters(&self) -> bool {
        !self.senders.is_empty() || self.is_at_work()
    }

    pub fn is_in_a_call(&self) -> bool {
        self.call.is_some()
    }

    pub fn is_at_work(&self) -> bool {
        self.tasks.keys().any(|&task| !self.run.is_waiting(task))
    }

    pub fn keeps_a_task_waiting(&self) -> bool {
        self.run.failure().is_none() && self.tasks.values().any(Task::is_kept_waiting)
    }

    pub fn can_work(&self) -> bool {
        (self.tasks.iter()).any(|(&id, task)| task.can_act() && self.run.wants(id))
    }

    fn ticket(&mut self) -> Ticket {
        self.last_ticket += 1;
        self.last_ticket
    }

    pub fn command(
        &mut self,
        command: Command<M::Event>,
        sender: Option<Sender>,
        world: &mut World,
    ) {
        if !self.run.is_ready() {
            self.run.retry(world.now);
            self.settle(world);
        }
        let ticket = self.ticket();
        self.senders.insert(ticket, sender);
        self.run.command(command, ticket, world.now, world.now);
    }

    pub fn let_a_task_act(&mut self, world: &mut World) {
        let (ticket, at) = (self.ticket(), world.now);
        let able = (self.tasks.iter_mut()).filter(|(id, it)| it.can_act() && self.run.wants(**id));
        let Some((&task, acting)) = world.random.choice(Vec::from_iter(able)) else {
            return;
        };
        let signal = match self.run.lease_left(at) {
            Some(_) => {
                let owner = world.database.owner();
                assert_eq!(owner, Some(self.owner.id), "a stale owner is at work");
                world.tell(self.owner.id, format_args!("task {task} acts"));
                acting.act(ticket, world)
            }
            // The lease may yet be renewed.
            None if world.random.bool() => return,
            None => {
                assert!(world.has_suffered, "work lost its lease with no fault");
                world.effects.clear();
                acting.drop_work();
                Signal::Note(Note::Gone)
            }
        };
        self.mail.push_back((Envelope { at, task, ticket }, signal));
        if !self.is_in_a_call() {
            self.read_mail(world);
        }
    }

    fn read_mail(&mut self, world: &World) {
        for (from, signal) in std::mem::take(&mut self.mail) {
            self.run.signal(from, signal, world.now);
        }
    }

    /// Goes some way with what is to be done. If that is no way, the next input shares the commit.
    pub fn go_on(&mut self, world: &mut World) {
        for _ in 0..world.random.u8(..16).saturating_sub(2) {
            if self.step(world) != Some(true) {
                return;
            }
        }
        if !self.is_in_a_call() && world.random.bool() {
            self.settle(world);
        }
    }

    /// Does all that is to be done. `false` if a call was dropped on the way.
    pub fn settle(&mut self, world: &mut World) -> bool {
        for _ in 0..10_000 {
            match self.step(world) {
                Some(true) => {}
                end => return end.is_some(),
            }
        }
        panic!("the engine never runs out of actions");
    }

    /// Goes as far as the store, or back from it. Says whether there is more, unless the call is dropped.
    fn step(&mut self, world: &mut World) -> Option<bool> {
        match self.call.take() {
            Some(Call::Made(action)) => {
                self.call = match action {
                    Action::Read(part) => world.read(part).map(Box::new).map(Call::Read),
                    Action::Commit(commit) => world.commit(*commit).map(Call::Committed),
                    Action::Post(run, letters) => world.post(&run, letters).map(Call::Posted),
                    _ => unreachable!("it is not for the store"),
                };
                return self.call.as_ref().map(|_| true);
            }
            Some(Call::Read(read)) => {
                world.tell(self.owner.id, format_args!("has read: {}", read.is_ok()));
                self.run.read(*read, world.now);
            }
            Some(Call::Committed(result)) => {
                world.tell(self.owner.id, format_args!("hears {result:?}"));
                self.run.committed(result);
            }
            Some(Call::Posted(result)) => self.run.posted(result),
            None => {}
        }
        while let Some(action) = self.run.next(world.now, &mut is_models_turn) {
            if world.crashes_before_the_next_action() {
                self.crash(world);
            } else if matches!(
                action,
                Action::Read(_) | Action::Commit(_) | Action::Post(..)
            ) {
                self.call = Some(Call::Made(action));
                return Some(true);
            } else {
                self.carry_out(action, world);
            }
        }
        let has_mail = !self.mail.is_empty();
        self.read_mail(world);
        Some(has_mail)
    }

    fn carry_out(&mut self, action: Action<M>, world: &mut World) {
        match action {
            Action::Start(task, visit) => {
                world.tell(
                    self.owner.id,
                    format_args!("starts task {task} for {visit}"),
                );
                let stored = world.database.glance().unwrap().summary;
                assert_eq!(
                    (stored.status, stored.lease.owner()),
                    (Status::Running, Some(self.owner.id)),
                    "work began before its commit"
                );
                (self.tasks).insert(task, Task::start(&self.run, visit, world));
            }
            Action::Cancel(task) => {
                world.tell(self.owner.id, format_args!("cancels task {task}"));
                self.tasks.remove(&task);
                if world.overtaken.remove(&self.owner.id) {
                    world.effects.clear();
                }
            }
            Action::Reply(ticket, verdict) => self.reply(ticket, verdict, world),
            Action::Tell(ticket, verdict) => {
                let mut tasks = self.tasks.values_mut();
                if let Some(task) = tasks.find(|it| it.awaited == Some(ticket)) {
                    task.hear(verdict);
                }
            }
            Action::Requests(requests) => world.shown.extend(requests),
            _ => {}
        }
    }

    fn reply(&mut self, ticket: Ticket, verdict: Verdict<M::Event>, world: &mut World) {
        let sender = self.senders.remove(&ticket);
        match (sender.expect("each sender is answered once"), verdict) {
            (_, Err(SendError::Failed(Error::Store(error)))) => {
                assert!(
                    !matches!(error, StoreError::Conflict { .. }),
                    "a sender saw a conflict"
                );
                assert!(world.has_suffered, "{error}");
            }
            (Some(sender), Ok(ack)) => {
                let known = world.acknowledged.entry(sender.number).or_default();
                let is_known = ack == Ack::Done && sender.edits == world.edits;
                assert!(
                    ack != Ack::Done || known.is_none(),
                    "note {} counted twice",
                    sender.number
                );
                *known = known.or(is_known.then_some(sender.amount));
            }
            _ => {}
        }
    }
}
