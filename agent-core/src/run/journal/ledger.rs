//! What a run knows besides its machine. A live run and a replay change it by the same calls.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::entry::{DECISION, Entry};
use crate::invocation::{HostRequest, Record, Spend};
use crate::machine::{Definition, Machine, WorkId};
use crate::run::clock;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::run) struct Ledger {
    /// The number of the last step.
    pub steps: u64,
    /// The latest stamp, in nanoseconds since 1970.
    pub at: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub spent: Spend,
    /// Decisions and model calls since the host last acted.
    #[serde(skip_serializing_if = "is_default")]
    pub streak: u64,
    /// The keys of the host events taken.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub keys: BTreeSet<String>,
    /// By visit, what unfinished work has done.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub work: BTreeMap<u64, Unfinished>,
    /// The decisions since the last step that ended with no event.
    #[serde(skip_serializing_if = "is_default")]
    pub undecided: u32,
    /// Whether the last of those was declined, which stands until the next step.
    #[serde(skip_serializing_if = "is_default")]
    pub declined: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::run) struct Unfinished {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub records: Vec<Record>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<HostRequest>,
    #[serde(skip_serializing_if = "is_default")]
    pub suspended: bool,
    /// The name that its state had before a migration, which its key keeps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub began_in: Option<String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Ledger {
    /// Notes a step that `machine` has just taken, and forgets the work that it ended.
    pub fn stepped<M: Definition>(
        &mut self,
        machine: &Machine<M>,
        at: SystemTime,
        key: Option<String>,
    ) {
        self.steps += 1;
        self.at = self.at.max(clock::nanos(at));
        self.keys.extend(key);
        (self.undecided, self.declined) = (0, false);
        (self.work).retain(|&visit, _| machine.work(WorkId(visit)).is_some());
        if self.work.is_empty() {
            // An emptied map keeps its first node, which outweighs the rest of a waiting run.
            self.work = BTreeMap::new();
        }
    }

    /// Notes any entry but a base or a step.
    pub fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Record { visit, record } => self.stirred(visit).records.push(record),
            Entry::Asked { visit, request } => {
                self.settled(visit, &request.key).requests.push(request)
            }
            Entry::Answered { visit, record } => {
                self.settled(visit, &record.key).records.push(record)
            }
            Entry::Withdrawn { visit, key } => _ = self.settled(visit, &key),
            Entry::Suspended { visit } => self.work.entry(visit).or_default().suspended = true,
            Entry::Undecided { declined } => {
                self.work.remove(&DECISION);
                (self.undecided, self.declined) = (self.undecided + 1, declined);
            }
            Entry::Outage {} => _ = self.stirred(DECISION).records.pop(),
            Entry::Spent { total, streak } => (self.spent, self.streak) = (total, streak),
            Entry::Base(_) | Entry::Step(_) | Entry::Progress(_) => {}
        }
    }

    fn stirred(&mut self, visit: u64) -> &mut Unfinished {
        let work = self.work.entry(visit).or_default();
        work.suspended = false;
        work
    }

    fn settled(&mut self, visit: u64, key: &str) -> &mut Unfinished {
        let work = self.stirred(visit);
        work.requests.retain(|request| request.key != key);
        work
    }

    pub fn is_suspended(&self, visit: u64) -> bool {
        self.work.get(&visit).is_some_and(|work| work.suspended)
    }

    /// Each waiting request, with its visit.
    pub fn requests(&self) -> impl Iterator<Item = (u64, &HostRequest)> {
        let work = self.work.iter();
        work.flat_map(|(&visit, work)| work.requests.iter().map(move |request| (visit, request)))
    }

    /// The time now, and never before an earlier stamp, whatever is done to the system clock.
    pub fn now(&self) -> SystemTime {
        clock::now().max(clock::time(self.at))
    }
}
