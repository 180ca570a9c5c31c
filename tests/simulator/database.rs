//! A `MemoryStore` whose leases and letters go by the simulated clock.

use std::time::{Duration, SystemTime};

use agent_core::run::store::{Commit, Lease, Mark, MemoryStore, Part, Store, StoreError, Stored};
use futures::FutureExt;

pub const ID: &str = "shop";
pub const LEASE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Database {
    pub store: MemoryStore,
    pub lease_ends: Option<SystemTime>,
    /// When each letter was posted.
    stamps: Vec<SystemTime>,
}

impl Database {
    pub fn read(&self, part: Part) -> Option<Stored> {
        let mut stored = self.store.read(ID, part).now_or_never()?.unwrap()?;
        for letter in &mut stored.inbox {
            letter.at = self.stamps[letter.number as usize - 1];
        }
        if let Some(letter) = stored.inbox.first() {
            stored.summary.due = Some(stored.summary.due.unwrap().min(letter.at));
        }
        Some(stored)
    }

    /// The run without its journal.
    pub fn glance(&self) -> Option<Stored> {
        self.read(Part::From(u64::MAX))
    }

    pub fn commit(&mut self, mut commit: Commit, now: SystemTime) -> Result<(), StoreError> {
        let stored = self.glance();
        let mut inbox = stored.iter().flat_map(|it| &it.inbox);
        let next_letter = inbox.find(|it| it.number > commit.handled).map(|it| it.at);
        if !commit.follows(stored.as_ref().map(|it| &it.summary), next_letter) {
            return Err(StoreError::Conflict { id: ID.into() });
        }
        self.lease_ends = (commit.summary.lease.owner()).map(|_| now + commit.lease_time);
        (commit.timer, commit.lease_time) = (None, LEASE * 10_000);
        self.store.commit(commit).now_or_never().unwrap()
    }

    pub fn post(&mut self, run: &Mark, letters: Vec<String>, now: SystemTime) {
        self.stamps.extend(letters.iter().map(|_| now));
        let posted = self.store.post(run, letters).now_or_never();
        posted.unwrap().unwrap();
    }

    /// Gives the run to `owner` if it needs a process of this version, and says whether it did.
    pub fn claim(&mut self, owner: u64, version: u32, now: SystemTime) -> bool {
        let Some(Stored { summary: run, .. }) = self.glance() else {
            return false;
        };
        let is_due = run.due.is_some_and(|due| due <= now);
        let is_open = run.lease.owner().is_none() && run.version <= version;
        let mut claim = Commit::new(run);
        (claim.summary.lease, claim.lease_time) = (Lease::Held(owner), LEASE);
        claim.summary.epoch += 1;
        is_due && is_open && self.commit(claim, now).is_ok()
    }

    pub fn owner(&self) -> Option<u64> {
        self.glance()?.summary.lease.owner()
    }

    pub fn end_the_lease(&mut self, now: SystemTime) {
        let mut lapse = Commit::new(self.glance().unwrap().summary);
        lapse.summary.lease = Lease::Lapsed;
        self.commit(lapse, now).unwrap();
    }
}
