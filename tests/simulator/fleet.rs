//! The processes that share the run, and the time that passes for them all.

use std::time::Duration;

use agent_core::run::store::Status;

use crate::database::LEASE;
use crate::inputs::Replica;
use crate::process::Process;
use crate::shop::{first, second};
use crate::world::World;

pub struct Fleet<'a> {
    world: &'a mut World,
    processes: Vec<Box<dyn Replica>>,
}

impl<'a> Fleet<'a> {
    pub fn start(world: &'a mut World, count: usize) -> Self {
        let start = |_| Box::new(Process::<first::Shop>::start(world)) as _;
        let processes = (0..count).map(start).collect();
        Fleet { world, processes }
    }

    /// Replaces a process with one of the second version.
    pub fn deploy(&mut self, process: usize) {
        self.processes[process].shut_down(self.world);
        self.processes[process] = Box::new(Process::<second::Shop>::start(self.world));
    }

    /// One random input, for one process or for the clock.
    pub fn suffer(&mut self) {
        let world = &mut *self.world;
        let owner = world.database.owner();
        let owner = (self.processes.iter()).position(|it| Some(it.id()) == owner);
        let anyone = world.random.usize(..self.processes.len());
        match world.random.u8(..20) {
            0..10 => self.processes[owner.unwrap_or(anyone)].work(world),
            10..18 => self.processes[anyone].hear_from_outside(world),
            18 => self.processes[anyone].audit(world),
            _ if world.befalls(20) => world.pass(Duration::from_secs(6 * 3600)),
            _ if world.befalls(20) => {
                world.now -= Duration::from_secs(3600);
                world.set_back += Duration::from_secs(3600);
            }
            // Every process stands still meanwhile.
            _ if world.befalls(4) => {
                let pause = world.random.u64(..2 * LEASE.as_millis() as u64);
                world.pass(Duration::from_millis(pause));
            }
            _ => (0..world.random.u8(1..5)).for_each(|_| self.tick()),
        }
    }

    /// A short while, in which each process sees to its timers and its lease.
    fn tick(&mut self) {
        for _ in 0..2 {
            (self.processes.iter_mut()).for_each(|it| it.attend(self.world));
            self.world.pass(LEASE / 15);
        }
    }

    /// With no more misfortune, the run must get to its end, and every sender be answered.
    pub fn finish(&mut self) {
        self.world.is_hostile = false;
        // A dead owner's lease lasts until the clock is back where it was.
        if self.world.database.owner().is_some() {
            self.world.pass(self.world.set_back);
        }
        for round in 0..400 {
            if round % 4 == 0 {
                self.tick();
            }
            (self.processes.iter_mut()).for_each(|it| it.push_on(self.world));
            let run = self.world.database.glance();
            if run.is_some_and(|it| it.summary.status == Status::Finished && it.inbox.is_empty()) {
                (0..8).for_each(|_| self.tick());
                assert_eq!(self.world.database.owner(), None);
                for process in &mut self.processes {
                    process.audit(self.world);
                    assert!(!process.has_senders(), "a sender was never answered");
                }
                return;
            }
        }
        panic!(
            "the run is stuck: {:?}",
            self.world.database.glance().map(|it| it.summary)
        );
    }
}
