//! The JSON that clients, the workflow and activities exchange. Histories hold it, so a change
//! here must still read what was written before.

use std::time::SystemTime;

use agent_core::invocation::{Answer, HostRequest, Spend};
use agent_core::machine::{Snapshot, SnapshotError};
use agent_core::run::Stop;
use agent_core::run::engine::{Ack, EventKeys, Ledger, Note, Signal};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use temporalio_common::ActivityDefinition;

/// Temporal's limit on a payload is 2 MiB. This leaves room for what is wrapped around a value.
pub(crate) const LARGEST_VALUE: usize = 1_900_000;

/// The most that a history passes on in one payload. Event keys have what a value leaves of it.
pub(crate) const LARGEST_PAYLOAD: usize = 2_000_000;

/// A worker's answer to a workflow task repeats each update of that task, even one that it rejects,
/// and the server ends the workflow if that passes 4 MiB. There is room for ten updates of this
/// size beside any two of: a larger update, the answer to a query, and the workflow's result.
/// So a larger update must first `reserve` its turn.
pub(crate) const LARGEST_UNRESERVED: usize = 20_000;

/// The rejection of an update or a query that will soon be taken.
pub(crate) const BUSY: &str = "the run is busy; try again";

/// A new history must have room for all that unfinished work has stored.
pub(crate) const MOST_UNFINISHED: usize = 10_000_000;
/// The rejection of what would pass that.
pub(crate) const NO_ROOM: &str = "the sub-steps and requests of a run's unfinished work may be 10 MB of JSON on Temporal; store large data elsewhere and keep its address";

/// Refuses a value that the server would. Temporal itself would retry for ever, and pay for the
/// work each time.
pub(crate) fn check_size(what: &str, value: &impl Serialize) -> Result<(), SnapshotError> {
    match size_of(value) {
        ..=LARGEST_VALUE => Ok(()),
        size => Err(SnapshotError::Unsavable {
            what: what.to_owned(),
            why: format!(
                "it is {size} bytes of JSON and the limit on Temporal is {LARGEST_VALUE}; store large data elsewhere and keep its address"
            ),
        }),
    }
}

pub(crate) fn size_of(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(usize::MAX, |json| json.len())
}

/// The start of a reason, which may quote a large event.
pub(crate) fn clip(reason: impl ToString) -> String {
    let reason = reason.to_string();
    reason[..reason.floor_char_boundary(4_000)].to_owned()
}

/// The workflow's input.
#[derive(Serialize, Deserialize)]
pub(crate) struct Start {
    pub machine: Snapshot,
    /// How many updates the server allows one history.
    pub max_updates: u32,
    /// Present when the run continues as new: its [`Ledger`], or if that is too large, the number
    /// of parts in which to fetch it from the last history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ledger: Option<Value>,
    /// Until then a large update that the last history expected may arrive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reserved_until: Option<SystemTime>,
}

/// The workflow's result.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ending {
    #[serde(flatten)]
    pub view: View,
    /// So that a repeat of the event that finished the run is still known for one.
    pub event_keys: EventKeys,
}

/// The answer to the `status` query.
#[derive(Serialize, Deserialize)]
pub(crate) struct View {
    pub machine: Snapshot,
    pub is_idle: bool,
    pub deadline: Option<SystemTime>,
    pub requests: Vec<HostRequest>,
    pub stopped: Option<Stop>,
    pub reply: Option<String>,
    pub spent: Spend,
}

/// The input of the `send` update.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Delivery {
    pub event: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The machine that the sender believes this to be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
}

/// The input of the `answer` update.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Answered {
    pub key: String,
    pub answer: Answer,
}

/// The activity that runs a task. Its result is a [`Report`], or what the first release wrote.
pub(crate) struct Work;

impl ActivityDefinition for Work {
    type Input = Order;
    type Output = Value;

    fn name(&self) -> &str {
        "AgentWork"
    }
}

/// The activity that fetches one part of the ledger from the history with this run id.
pub(crate) struct Handover;

impl ActivityDefinition for Handover {
    type Input = (String, usize);
    type Output = String;

    fn name(&self) -> &str {
        "AgentHandover"
    }
}

/// Names an activity. It asks for the rest by query, so that a history does not hold a growing
/// conversation once for each call.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Order {
    #[serde(default)]
    pub machine: String,
    /// The work's idempotency key, less the run's id. It is also the id of the activity.
    pub task: String,
    /// Tells this activity from the others of its history. The first release gave none.
    pub number: Option<u64>,
}

/// The answer to the `assignment` query: as much of the run as a task needs.
#[derive(Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub machine: Snapshot,
    pub visit: u64,
    /// Without its keys, its requests and its sub-steps.
    pub ledger: Ledger,
    /// How many finished sub-steps the `records` query has to give.
    pub records: usize,
}

/// The input of the `records` query.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Page {
    pub order: Order,
    pub skip: usize,
}

/// What a task has had to say since its last report: the input of the `report` update, and the
/// activity's result.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Report {
    pub order: Order,
    /// By the clock of the task's worker.
    pub at: SystemTime,
    pub signals: Vec<Signal<Value>>,
}

impl Report {
    /// Whether it asks to begin work that runs at most once.
    pub fn is_opening(&self) -> bool {
        matches!(self.signals[..], [Signal::Note(Note::Woke)])
    }

    /// Whether its task has ended.
    pub fn is_last(&self) -> bool {
        matches!(self.signals.last(), Some(Signal::Note(Note::Gone)))
    }
}

/// What became of an input.
pub(crate) type Verdict = Result<Ack, Stop>;
