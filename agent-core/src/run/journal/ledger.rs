//! What a run knows besides its machine.

use std::collections::BTreeMap;
use std::hash::Hasher;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use indexmap::{IndexMap, IndexSet};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use siphasher::sip128::{Hasher128, SipHasher13};

use super::exchange::KnownPrompts;
use crate::invocation::{Budget, HostRequest, Record, Spend};
use crate::machine::{Definition, Machine, WorkId};
use crate::run::error::Stop;

/// Stands for the decision where a visit is named. Actors' visits count from 1.
pub const DECISION: u64 = 0;

/// What a run knows besides its machine.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// The number of the last step.
    pub steps: u64,
    /// When that was taken, in nanoseconds since 1970.
    pub at: i64,
    /// The run's total.
    #[serde(skip_serializing_if = "is_default")]
    pub spent: Spend,
    /// The calls that count against the call limit.
    #[serde(skip_serializing_if = "is_default")]
    pub streak: u64,
    /// A budget that the host gave this run, in place of its driver's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<Box<Budget>>,
    /// The keys of the events that were taken.
    #[serde(skip_serializing_if = "EventKeys::is_empty")]
    pub keys: EventKeys,
    /// By visit, what unfinished work has done.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub work: BTreeMap<u64, Unfinished>,
    /// The decisions since the last step that ended with no event.
    #[serde(skip_serializing_if = "is_default")]
    pub undecided: u32,
    /// Whether the last of those was declined, which stands until the next step.
    #[serde(skip_serializing_if = "is_default")]
    pub declined: bool,
    /// What the model said when it declined.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<Box<str>>,
    /// When work that has stopped for a transient failure is tried again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backoff: Option<i64>,
    /// How often that has been done since a model last answered.
    #[serde(skip_serializing_if = "is_default")]
    pub retries: u16,
    /// Whether the host has ended the run.
    #[serde(skip_serializing_if = "is_default")]
    pub cancelled: bool,
    /// What the journal has of the latest requests to models.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompts: Option<Box<KnownPrompts>>,
}

/// What an actor call or a decision has done so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Unfinished {
    /// Its finished sub-steps, oldest first.
    #[serde(skip_serializing_if = "IndexMap::is_empty", with = "by_key")]
    pub records: IndexMap<String, Record>,
    /// What it has asked of the host.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<HostRequest>,
    /// How many of its requests have been withdrawn or replaced.
    #[serde(skip_serializing_if = "is_default")]
    pub withdrawn: u32,
    /// Whether it can do nothing until a request is answered.
    #[serde(skip_serializing_if = "is_default")]
    pub suspended: bool,
    /// Whether it may have had an effect that no record accounts for. Kept only where that matters.
    #[serde(skip_serializing_if = "is_default")]
    pub began: bool,
    /// Why it cannot go on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped: Option<Stop>,
    /// The name that its state had before a migration, which its key keeps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub began_in: Option<String>,
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Ledger {
    /// Notes a step that was taken `at` this time, with an event that had this `key`.
    pub(in crate::run) fn stepped(&mut self, at: i64, key: Option<&str>) {
        (self.steps, self.at) = (self.steps + 1, at);
        if let Some(key) = key {
            self.keys.insert(key);
        }
        (self.undecided, self.declined, self.reply) = (0, false, None);
        self.work.remove(&DECISION);
    }

    /// Forgets the work that `machine` no longer waits for.
    pub(in crate::run) fn prune<M: Definition>(&mut self, machine: &Machine<M>) {
        (self.work).retain(|&visit, _| visit == DECISION || machine.waits_for(WorkId(visit)));
        if self.backoff.is_some() && !self.has_transient_stop() {
            self.backoff = None;
        }
        if self.work.is_empty() {
            // An emptied map keeps its first node, which outweighs the rest of a waiting run.
            self.work = BTreeMap::new();
        }
    }

    /// Each waiting request, with its visit.
    pub fn requests(&self) -> impl Iterator<Item = (u64, &HostRequest)> {
        let work = self.work.iter();
        work.flat_map(|(&visit, work)| work.requests.iter().map(move |request| (visit, request)))
    }

    pub(in crate::run) fn has_transient_stop(&self) -> bool {
        (self.work.values()).any(|work| work.stopped.as_ref().is_some_and(Stop::is_transient))
    }

    /// Why some of the run's work cannot go on.
    pub fn stopped(&self) -> Option<&Stop> {
        self.work.values().find_map(|work| work.stopped.as_ref())
    }
}

impl Unfinished {
    /// The waiting request that the sub-step `key` made.
    pub(in crate::run) fn request(&self, key: &str) -> Option<&HostRequest> {
        self.requests.iter().find(|it| sub_step_of(&it.key) == key)
    }

    /// The key under which to show the host a new request of the sub-step `key`. No earlier request
    /// had it, so an answer that comes late or twice cannot land on other arguments.
    pub(in crate::run) fn request_key(&self, key: &str) -> String {
        match self.withdrawn {
            0 => key.to_owned(),
            withdrawn => format!("{key}/#{withdrawn}"),
        }
    }
}

/// The reverse of [`Unfinished::request_key`]. No sub-step's name makes a key with `/#`.
pub(in crate::run) fn sub_step_of(request_key: &str) -> &str {
    match request_key.rsplit_once("/#") {
        Some((key, number)) if number.parse::<u32>().is_ok() => key,
        _ => request_key,
    }
}

/// The keys of a run's events, oldest first. Each is kept as a digest, so all take the same room.
#[derive(Clone, Debug, Default)]
pub struct EventKeys(Option<Box<IndexSet<[u8; 16]>>>);

impl EventKeys {
    /// Stored runs depend on this: it must never change.
    fn digest(key: &str) -> [u8; 16] {
        let mut hasher = SipHasher13::new();
        hasher.write(key.as_bytes());
        hasher.finish128().as_u128().to_le_bytes()
    }

    /// Whether an event with this key was taken.
    pub fn contains(&self, key: &str) -> bool {
        (self.0.as_ref()).is_some_and(|keys| keys.contains(&Self::digest(key)))
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    fn insert(&mut self, key: &str) {
        self.0.get_or_insert_default().insert(Self::digest(key));
    }

    /// Forgets the oldest keys until the rest are at most `bytes` of JSON.
    pub fn fit_into(&mut self, bytes: usize) {
        self.keep_last(bytes.saturating_sub(6) / 4 * 3 / 16);
    }

    pub(in crate::run) fn keep_last(&mut self, count: usize) {
        if let Some(keys) = &mut self.0 {
            keys.drain(..keys.len().saturating_sub(count));
        }
    }
}

impl Serialize for EventKeys {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let digests = self.0.iter().flat_map(|keys| keys.iter());
        let bytes: Vec<u8> = digests.flatten().copied().collect();
        to.serialize_str(&BASE64_STANDARD.encode(bytes))
    }
}

impl<'de> Deserialize<'de> for EventKeys {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Written {
            Digests(String),
            Format1(Vec<String>),
        }

        let digests: IndexSet<_> = match Written::deserialize(from)? {
            Written::Format1(keys) => keys.iter().map(|key| Self::digest(key)).collect(),
            Written::Digests(text) => {
                let bytes = BASE64_STANDARD.decode(text).map_err(D::Error::custom)?;
                bytes.as_chunks().0.iter().copied().collect()
            }
        };
        Ok(EventKeys((!digests.is_empty()).then(|| Box::new(digests))))
    }
}

/// Records as a list, since each holds its own key.
mod by_key {
    use super::*;

    pub fn serialize<S: Serializer>(
        records: &IndexMap<String, Record>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.collect_seq(records.values())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<IndexMap<String, Record>, D::Error> {
        let records = Vec::<Record>::deserialize(from)?.into_iter();
        Ok(records.map(|record| (record.key.clone(), record)).collect())
    }
}
