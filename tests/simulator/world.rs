//! All that outlasts a process: the store, the clock, and what the run has been seen to do.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use agent_core::run::store::{Commit, MemoryStore, Part, Store, StoreError, Stored};
use futures::FutureExt;
use serde_json::Value;

use crate::shop::SURCHARGE;

pub const ID: &str = "shop";

pub struct World {
    seed: u64,
    pub random: fastrand::Rng,
    pub now: SystemTime,
    /// How many actions the engine has had a shell carry out.
    pub actions: u64,
    /// Whether anything may go wrong by chance.
    pub is_hostile: bool,
    crash_at: Option<u64>,
    store: MemoryStore,
    /// A commit that its caller gave up, and that may yet be written.
    straggler: Option<Commit>,
    /// Whether one has been. To the engine that is another writer, so it gives its tasks up.
    pub was_overtaken: bool,
    /// By number, the amounts of the notes whose senders were told that they count.
    pub acknowledged: BTreeMap<u64, Option<u64>>,
    /// The keys of the sub-steps that the store has as finished.
    pub recorded: BTreeSet<String>,
    /// Each sub-step's key with the arguments that the host approved for it.
    pub approved: BTreeSet<(String, u64)>,
    /// The stored notes, as they were last seen.
    notes: Vec<Value>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        SURCHARGE.set(0);
        World {
            seed,
            random: fastrand::Rng::with_seed(seed),
            now: UNIX_EPOCH + Duration::from_secs(1_800_000_000),
            actions: 0,
            is_hostile: true,
            crash_at: None,
            store: MemoryStore::new(),
            straggler: None,
            was_overtaken: false,
            acknowledged: BTreeMap::new(),
            recorded: BTreeSet::new(),
            approved: BTreeSet::new(),
            notes: Vec::new(),
        }
    }

    /// A world in which nothing goes wrong but a crash just before this action.
    pub fn with_one_crash(mut self, action: u64) -> Self {
        (self.is_hostile, self.crash_at) = (false, Some(action));
        self
    }

    /// Whether a misfortune that comes once in so many times comes now.
    pub fn befalls(&mut self, once_in: u32) -> bool {
        self.random.u32(..once_in) == 0 && self.is_hostile
    }

    pub fn crashes_before_the_next_action(&mut self) -> bool {
        self.actions += 1;
        self.crash_at.take_if(|at| *at < self.actions).is_some() || self.befalls(120)
    }

    /// `None` is a call that is dropped.
    pub fn commit(&mut self, commit: Commit) -> Option<Result<(), StoreError>> {
        if let Some(straggler) = self.straggler.take().filter(|_| self.befalls(2)) {
            self.was_overtaken |= self.write(straggler).is_ok();
        }
        let has_a_base = commit.entries.iter().any(|it| it.starts_with(r#"{"base""#));
        if !self.befalls(if has_a_base { 2 } else { 7 }) {
            return Some(self.write(commit));
        }
        let lost = Some(Err(StoreError::backend("the connection was lost")));
        match self.random.u8(..6) {
            0 => Some(Err(StoreError::Full)),
            1 => lost,
            2 => self
                .write(commit)
                .map_or_else(|error| Some(Err(error)), |()| lost),
            3 => None,
            4 => self.write(commit).err().map(Err),
            _ => self.straggler.replace(commit).and(None),
        }
    }

    fn write(&mut self, commit: Commit) -> Result<(), StoreError> {
        let entries = commit.entries.clone();
        self.store.commit(commit).now_or_never().unwrap()?;
        for entry in entries.iter().filter(|it| it.starts_with(r#"{"record""#)) {
            let entry: Value = serde_json::from_str(entry).unwrap();
            let key = entry["record"]["record"]["key"].as_str().unwrap();
            assert!(self.recorded.insert(key.into()), "{key} was recorded twice");
        }
        Ok(())
    }

    /// `None` is a call that is dropped.
    pub fn read(&mut self, part: Part) -> Option<Result<Option<Stored>, StoreError>> {
        match self.befalls(8) {
            true => (self.random.bool()).then(|| Err(StoreError::backend("no connection"))),
            false => Some(Ok(self.stored(part))),
        }
    }

    pub fn stored(&self, part: Part) -> Option<Stored> {
        self.store.read(ID, part).now_or_never().unwrap().unwrap()
    }

    pub fn store(&self) -> &MemoryStore {
        &self.store
    }

    /// Checks the stored context against all that has been seen of the run.
    pub fn audit(&mut self, context: &Value) {
        let notes = context["notes"].as_array().unwrap();
        assert!(notes.starts_with(&self.notes), "the past has changed");
        self.notes.clone_from(notes);
        let amounts: BTreeMap<_, _> = notes
            .iter()
            .map(|it| (it[0].as_u64(), it[1].as_u64()))
            .collect();
        assert_eq!(amounts.len(), notes.len(), "a keyed event counted twice");
        for (&number, &amount) in &self.acknowledged {
            let stored = amounts.get(&Some(number));
            let stored =
                *stored.unwrap_or_else(|| panic!("note {number} was acknowledged and lost"));
            assert!(
                amount.is_none() || amount == stored,
                "note {number} has changed"
            );
        }
        for list in ["reports", "results"] {
            let visits = context[list].as_array().unwrap();
            let distinct: BTreeSet<_> = visits.iter().map(Value::as_u64).collect();
            assert_eq!(
                distinct.len(),
                visits.len(),
                "one of the {list} counted twice"
            );
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "to play this again: SIM_SEED={} cargo test --test simulator",
                self.seed
            );
        }
    }
}
