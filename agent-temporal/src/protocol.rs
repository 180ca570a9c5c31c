//! The JSON that clients, the workflow and activities exchange. Histories hold it, so a change
//! here must still read what was written before.

use std::time::SystemTime;

use agent_core::Failure;
use agent_core::invocation::{Answer, Budget, HostRequest, Record, Spend};
use agent_core::machine::{Snapshot, SnapshotError, WorkId};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Stop;
use crate::driver::Ledger;

/// Temporal's limit on a payload is 2 MiB. This leaves room for what is wrapped around a value.
const LARGEST_VALUE: usize = 1_900_000;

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

/// The workflow's input.
#[derive(Serialize, Deserialize)]
pub(crate) struct Start {
    pub machine: Snapshot,
    /// How many updates the server allows one history.
    pub max_updates: u32,
    /// Present when the run continues as new.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ledger: Option<Ledger>,
}

/// The workflow's result.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ending {
    #[serde(flatten)]
    pub view: View,
    /// So that a repeat of the event that finished the run is still known for one.
    pub event_keys: Vec<String>,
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
#[derive(Serialize, Deserialize)]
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
#[derive(Serialize, Deserialize)]
pub(crate) struct Answered {
    pub key: String,
    pub answer: Answer,
}

/// The activity's input. It asks for the rest by query, so that a history does not hold a growing
/// conversation once for each call.
#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    pub machine: String,
    pub task: String,
}

/// What an activity is to do.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Duty {
    Actor {
        id: WorkId,
        name: String,
        arguments: Value,
    },
    Decision(Snapshot),
}

/// The answer to the `assignment` query.
#[derive(Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub duty: Duty,
    pub account: Account,
    pub has_records: bool,
}

/// The input of the `records` query, which gives the next few records in the order of their keys.
#[derive(Serialize, Deserialize)]
pub(crate) struct Page {
    pub task: String,
    pub after: String,
}

/// The run's side of its budget.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Account {
    pub spent: Spend,
    /// Decisions and model calls since the host last acted.
    pub streak: u64,
    /// Replaces the worker's budget for this run.
    pub budget: Option<Budget>,
}

/// The input of the `checkpoint` update: what an activity has done since its last one.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub task: String,
    pub spend: Spend,
    pub record: Option<Record>,
    /// An event from the actor. `record` is then kept only if this is taken.
    pub event: Option<Value>,
}

/// The result of the `checkpoint` update.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Receipt {
    Kept(Account),
    /// The machine did not take the event.
    Refused(String),
    /// This try must end: its state was left, another try was first, or the history is full.
    Superseded,
}

/// The activity's result.
#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    pub outcome: Outcome,
    /// What was spent since the last checkpoint.
    pub spend: Spend,
}

/// How an actor or a decision ended. An actor's `Err` is an `Input` like any other result.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    /// A result or a chosen event, as `Input::to_json` writes it.
    Input(Value),
    /// The model declined with these words, or there was nothing to ask it.
    Undecided(Option<String>),
    /// A decision failed, and would again if its turns were replayed.
    DeadEnd(Failure),
    /// Nothing is left but to wait for these answers, which needs no worker.
    Suspended(Vec<HostRequest>),
    Stopped(Stop),
}
