//! All that outlasts a process: the store, the clock, and what the run has been seen to do.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use agent_core::Conversation;
use agent_core::invocation::HostRequest;
use agent_core::model::{Message, Role};
use agent_core::run::store::{Commit, Mark, Part, StoreError, Stored};
use serde_json::Value;

use crate::database::Database;
use crate::shop::SURCHARGE;

pub struct World {
    seed: u64,
    pub random: fastrand::Rng,
    pub now: SystemTime,
    /// How far the clock has been set back.
    pub set_back: Duration,
    /// How many actions the engine has had a shell carry out.
    pub actions: u64,
    /// Whether anything may go wrong by chance.
    pub is_hostile: bool,
    /// Whether anything has.
    pub has_suffered: bool,
    crash_at: Option<u64>,
    pub database: Database,
    /// A commit that its caller gave up, and that may yet be written.
    straggler: Option<Commit>,
    /// Whose has been. To that engine it is another writer's, so it gives its tasks up.
    pub overtaken: BTreeSet<u64>,
    /// How often an arm has been edited.
    pub edits: u64,
    /// Every request that was ever shown, since a person may answer from an old page.
    pub shown: Vec<HostRequest>,
    /// The sub-steps that have run since a fault last made a process give its tasks up.
    pub effects: BTreeSet<String>,
    /// How many tool calls the model has made, and the numbers of those that have acted.
    pub calls: u64,
    pub acted: BTreeSet<u64>,
    /// The hard cases that have come up.
    pub seen: BTreeSet<&'static str>,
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
            now: UNIX_EPOCH + Duration::from_secs(1_600_000_000),
            set_back: Duration::ZERO,
            actions: 0,
            is_hostile: true,
            has_suffered: false,
            crash_at: None,
            database: Database::default(),
            straggler: None,
            overtaken: BTreeSet::new(),
            edits: 0,
            shown: Vec::new(),
            effects: BTreeSet::new(),
            calls: 0,
            acted: BTreeSet::new(),
            seen: BTreeSet::new(),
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
        let befalls = self.random.u32(..once_in) == 0 && self.is_hostile;
        self.has_suffered |= befalls;
        befalls
    }

    pub fn crashes_before_the_next_action(&mut self) -> bool {
        self.actions += 1;
        self.crash_at.take_if(|at| *at < self.actions).is_some() || self.befalls(120)
    }

    /// Says what happens, where one life is played alone.
    pub fn tell(&self, process: u64, what: std::fmt::Arguments<'_>) {
        if std::env::var_os("SIM_SEED").is_some() {
            let time = self.now.duration_since(UNIX_EPOCH).unwrap().as_millis() % 1_000_000;
            println!("{time:6} {:04x} {what}", process as u16);
        }
    }

    pub fn pass(&mut self, time: Duration) {
        self.now += time;
        if self.database.lease_ends.is_some_and(|end| end <= self.now) {
            self.end_the_lease();
        }
    }

    fn end_the_lease(&mut self) {
        self.tell(0, format_args!("the lease ends"));
        self.database.end_the_lease(self.now);
        self.effects.clear();
        self.seen.insert("a takeover");
    }

    /// Notes that a process has gone. Some stores can tell so at once, and the next may have an edited arm.
    pub fn bury(&mut self, owner: u64, is_sudden: bool) {
        self.tell(owner, format_args!("is gone"));
        if is_sudden {
            self.has_suffered = true;
            self.effects.clear();
        }
        if self.database.owner() == Some(owner) && self.random.bool() {
            self.end_the_lease();
        }
        if self.befalls(3) {
            self.edits += 1;
            SURCHARGE.set(self.random.u64(..1000));
        }
    }

    /// `None` is a call that is dropped.
    pub fn post(&mut self, run: &Mark, letters: Vec<String>) -> Option<Result<(), StoreError>> {
        self.seen.insert("a letter");
        let fails = self.befalls(7);
        if !fails || self.random.bool() {
            self.database.post(run, letters, self.now);
        }
        match fails {
            true => (self.random.bool()).then(|| Err(StoreError::backend("no connection"))),
            false => Some(Ok(())),
        }
    }

    /// `None` is a call that is dropped.
    pub fn commit(&mut self, commit: Commit) -> Option<Result<(), StoreError>> {
        if let Some(straggler) = self.straggler.take().filter(|_| self.befalls(2)) {
            let writer = straggler.writer;
            if self.write(straggler).is_ok() {
                self.overtaken.insert(writer);
            }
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
        let (entries, writer, lease) =
            (commit.entries.clone(), commit.writer, commit.summary.lease);
        let written = self.database.commit(commit, self.now);
        self.tell(
            writer,
            format_args!("writes {lease:x?} {entries:?}: {written:?}"),
        );
        written.inspect_err(|_| _ = self.seen.insert("a lost race"))?;
        let timers = entries
            .iter()
            .filter(|it| it.contains(r#""source":"timer""#));
        assert!(timers.count() <= 8, "missed periods were replayed");
        for (sign, case) in [
            (r#""ahead""#, "steering"),
            (r#""input":{"unknown""#, "an unknown outcome"),
        ] {
            if entries.iter().any(|it| it.contains(sign)) {
                self.seen.insert(case);
            }
        }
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
            false => Some(Ok(self.database.read(part))),
        }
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
        let chat: Conversation = serde_json::from_value(context["chat"].clone()).unwrap();
        let said = chat.messages().filter(|it| it.role() == Role::User);
        let noted = notes.iter().map(|it| format!("note {}", it[0]));
        assert!(said.map(Message::text).eq(noted), "a message was lost");
        let calls = chat.messages().flat_map(Message::calls).map(|it| &*it.id);
        let (calls, mut answers) = (
            Vec::from_iter(calls),
            chat.messages().filter_map(Message::call_id),
        );
        let mut open = calls.iter();
        assert!(
            answers.all(|id| open.any(|it| *it == id)),
            "a call was answered twice, or out of order"
        );
        let is_stored = |number| calls.contains(&&*format!("call_{number}"));
        assert!(
            self.acted.iter().all(is_stored),
            "a call acted before its commit"
        );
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
