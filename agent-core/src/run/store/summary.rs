//! What is known of runs without loading them, and choosing among them by that.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::invocation::HostRequest;

/// What is known of a run without loading it. Its times are kept to the nanosecond.
///
/// A store that builds one starts from the default and sets each field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Summary {
    /// The run's id.
    pub id: String,
    /// The name of its machine.
    pub machine: String,
    /// The version of the machine that last wrote to it.
    pub version: u32,
    /// Whether it has work to do.
    pub status: Status,
    /// The names of its active states, parents first.
    pub states: Vec<String>,
    /// When its next timer is due.
    pub deadline: Option<SystemTime>,
    /// When it was started. This distinguishes it from an earlier, deleted run with the same id.
    pub created: SystemTime,
    /// When its journal last grew.
    pub updated: SystemTime,
    /// The number of entries in its journal.
    pub length: u64,
    /// Why some of its work cannot go on.
    pub stop: Option<String>,
    /// What it waits for a person to answer.
    pub requests: Vec<HostRequest>,
    /// From when it needs a process: for its work, a timer or a retry. While its inbox holds a
    /// letter, the store keeps this no later than that letter.
    pub due: Option<SystemTime>,
    /// Who may write to it, at the moment that it was read.
    pub lease: Lease,
    /// Rises whenever the run changes hands, so that an earlier owner's commit no longer follows.
    pub epoch: u64,
    /// How many letters it has ever been sent. A commit leaves this as it is.
    pub letters: u64,
    /// Its labels. A commit leaves these as they are.
    pub labels: BTreeMap<String, String>,
}

impl Default for Summary {
    fn default() -> Self {
        Summary {
            id: String::new(),
            machine: String::new(),
            version: 0,
            status: Status::Running,
            states: Vec::new(),
            deadline: None,
            created: UNIX_EPOCH,
            updated: UNIX_EPOCH,
            length: 0,
            stop: None,
            requests: Vec::new(),
            due: None,
            lease: Lease::Free,
            epoch: 0,
            letters: 0,
            labels: BTreeMap::new(),
        }
    }
}

impl Summary {
    /// The part of it that those who follow the run watch.
    pub fn mark(&self) -> Mark {
        Mark {
            id: self.id.clone(),
            created: self.created,
            length: self.length,
            epoch: self.epoch,
            is_held: self.lease.owner().is_some(),
            letters: self.letters,
        }
    }
}

/// A run's position and ownership, to detect changes by. It differs after anything that another process must act on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mark {
    /// As in [`Summary`], as are the other fields.
    pub id: String,
    /// When the run was started.
    pub created: SystemTime,
    /// The number of entries in its journal.
    pub length: u64,
    /// Its epoch.
    pub epoch: u64,
    /// Whether its lease is [held](Lease::Held).
    pub is_held: bool,
    /// How many letters it has ever been sent.
    pub letters: u64,
}

/// Who may write to a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lease {
    /// Anyone: nobody is at work on it.
    Free,
    /// Only this owner, which is a random number.
    Held(u64),
    /// Anyone: its owner did not renew it in time, or is known to be dead.
    Lapsed,
}

impl Lease {
    /// Who holds it, if anyone does.
    pub const fn owner(self) -> Option<u64> {
        match self {
            Lease::Held(owner) => Some(owner),
            Lease::Free | Lease::Lapsed => None,
        }
    }
}

/// Whether a stored run has work to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It has work to do: under way if its lease is held, and otherwise queued.
    Running,
    /// It waits for an event, an answer or a timer, and needs no process until then.
    Waiting,
    /// All the work that it has is [stopped](Summary::stop).
    Stopped,
    /// Its machine has finished.
    Finished,
    /// It was cancelled, and takes no more input.
    Cancelled,
}

impl Status {
    /// Every status.
    pub const ALL: &[Status] = &[
        Status::Running,
        Status::Waiting,
        Status::Stopped,
        Status::Finished,
        Status::Cancelled,
    ];

    /// Its name in lower case.
    pub const fn name(self) -> &'static str {
        match self {
            Status::Running => "running",
            Status::Waiting => "waiting",
            Status::Stopped => "stopped",
            Status::Finished => "finished",
            Status::Cancelled => "cancelled",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Which runs to list. A run must meet every condition that is set, so the default matches all.
///
/// End a literal with `..Filter::default()`, since later releases may add conditions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// Its machine has this name.
    pub machine: Option<String>,
    /// It has this status.
    pub status: Option<Status>,
    /// This state is active, at any depth.
    pub state: Option<String>,
    /// Its id starts with exactly this text.
    pub prefix: Option<String>,
    /// It has the label with this name and this value.
    pub label: Option<(String, String)>,
    /// It waits for a person to answer a request.
    pub has_requests: bool,
    /// It has a timer that is due at this time or before.
    pub due_by: Option<SystemTime>,
    /// Nobody holds it, and it has been [due](Summary::due) since this time or before.
    pub queued_by: Option<SystemTime>,
    /// It was started before this time.
    pub created_before: Option<SystemTime>,
    /// Nothing has happened in it since before this time.
    pub updated_before: Option<SystemTime>,
    /// Its id comes after this one. Pass the last id of a page to get the next page.
    pub after: Option<String>,
    /// The most runs to list.
    pub limit: Option<usize>,
}

impl Filter {
    /// Whether `run` meets every condition but `limit`.
    pub fn matches(&self, run: &Summary) -> bool {
        let has_timer = |by| run.deadline.is_some_and(|deadline| deadline <= by);
        let is_queued = |by| run.lease.owner().is_none() && run.due.is_some_and(|due| due <= by);
        (self.machine.as_ref()).is_none_or(|machine| *machine == run.machine)
            && self.status.is_none_or(|status| status == run.status)
            && (self.state.as_ref()).is_none_or(|state| run.states.contains(state))
            && (self.prefix.as_ref()).is_none_or(|prefix| run.id.starts_with(prefix))
            && (self.label.as_ref()).is_none_or(|(name, value)| run.labels.get(name) == Some(value))
            && !(self.has_requests && run.requests.is_empty())
            && self.due_by.is_none_or(has_timer)
            && self.queued_by.is_none_or(is_queued)
            && self.created_before.is_none_or(|time| run.created < time)
            && self.updated_before.is_none_or(|time| run.updated < time)
            && self.after.as_ref().is_none_or(|after| run.id > *after)
    }
}
