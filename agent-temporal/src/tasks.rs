//! What the workflow remembers of each actor call and decision until it has its result.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use agent_core::invocation::{Answer, HostRequest, Overspent, Record};
use agent_core::machine::WorkId;
use serde::{Deserialize, Serialize};

use crate::Stop;
use crate::protocol::size_of;

/// How many bytes of records one query gives, unless a single record is larger.
const PAGE: usize = 1_000_000;

/// An actor call or a decision. It may take several activities, one after another.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Task {
    /// Its idempotency key, less the run's id. It is also the id of its activity.
    pub key: String,
    /// What Temporal's UI shows beside the activity.
    pub summary: String,
    /// `None` for a decision.
    pub work: Option<WorkId>,
    pub phase: Phase,
    pub requests: Vec<HostRequest>,
    pub records: BTreeMap<String, Record>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    /// It has an activity, or is about to.
    Active,
    /// It waits for an answer to one of its requests.
    Suspended,
    Stopped(Stop),
}

impl Task {
    pub(crate) fn new(key: String, summary: String, work: Option<WorkId>) -> Self {
        Task {
            key,
            summary,
            work,
            phase: Phase::Active,
            requests: Vec::new(),
            records: BTreeMap::new(),
        }
    }

    pub(crate) fn keep(&mut self, record: Record) {
        self.records.insert(record.key.clone(), record);
    }

    pub(crate) fn records_after(&self, key: &str) -> Vec<Record> {
        let later = self.records.range::<str, _>((Excluded(key), Unbounded));
        let (mut page, mut bytes) = (Vec::new(), 0_usize);
        for (_, record) in later {
            bytes = bytes.saturating_add(size_of(record));
            if bytes > PAGE && !page.is_empty() {
                break;
            }
            page.push(record.clone());
        }
        page
    }

    /// A request that was answered while the activity ran is news to it, so it then runs again.
    pub(crate) fn suspend(&mut self, mut requests: Vec<HostRequest>) {
        let asked = requests.len();
        requests.retain(|request| !self.records.contains_key(&request.key));
        if requests.len() == asked {
            self.phase = Phase::Suspended;
        }
        self.requests = requests;
    }

    /// The record that this answer would leave, if the request is one of this task's.
    pub(crate) fn record_of(&self, key: &str, answer: &Answer) -> Option<Result<Record, String>> {
        let request = self.requests.iter().find(|request| request.key == key)?;
        Some(request.record(answer).map_err(|failure| failure.message))
    }

    pub(crate) fn answer(&mut self, record: Record) {
        self.requests.retain(|request| request.key != record.key);
        self.keep(record);
        if self.phase == Phase::Suspended {
            self.phase = Phase::Active;
        }
    }

    pub(crate) fn stop(&self) -> Option<&Stop> {
        match &self.phase {
            Phase::Stopped(stop) => Some(stop),
            Phase::Active | Phase::Suspended => None,
        }
    }

    /// Goes on if it stopped at a call limit that the run is now under.
    pub(crate) fn lift_call_limit(&mut self, streak: u64) {
        if let Some(Stop::Budget(Overspent::CallLimit { limit })) = self.stop()
            && streak < *limit
        {
            self.phase = Phase::Active;
        }
    }
}
