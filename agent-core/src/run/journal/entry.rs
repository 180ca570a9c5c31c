//! The stored format. Later releases must read what this writes: add to it, and change nothing.

use std::borrow::Cow;
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ledger::Ledger;
use crate::invocation::{DecidedBy, HostRequest, Progress, Record, Spend};
use crate::machine::{Snapshot, SnapshotError};
use crate::run::Error;
use crate::run::store::StoreError;

/// Written into every base and checkpoint, so that a reader meets it before any other entry.
pub(in crate::run) const FORMAT: u32 = 1;

/// Stands for the decision where an entry names a visit. Actors' visits count from 1.
pub(in crate::run) const DECISION: u64 = 0;

/// One line of a journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::run) enum Entry {
    /// The run started, or was migrated.
    Base(Box<Base<'static>>),
    Step(Step),
    /// A sub-step finished.
    Record {
        visit: u64,
        record: Record,
    },
    Asked {
        visit: u64,
        request: HostRequest,
    },
    Answered {
        visit: u64,
        record: Record,
    },
    Withdrawn {
        visit: u64,
        key: String,
    },
    /// The work can do nothing until one of its requests is answered.
    Suspended {
        visit: u64,
    },
    /// The decision ended with no event. Unless the model declined, it is asked again.
    Undecided {
        declined: bool,
    },
    /// The decision's last turn failed at the server. It is taken again, after the earlier ones.
    Outage {},
    /// The run's totals so far.
    Spent {
        total: Spend,
        streak: u64,
    },
    Progress(Report),
}

/// All that is needed to go on from one point. A checkpoint is one of these too.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::run) struct Base<'a> {
    pub format: u32,
    pub snapshot: Snapshot,
    pub ledger: Cow<'a, Ledger>,
    /// The states that starting entered, transient ones included.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub entered: Vec<String>,
    /// The arms that starting took.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arms: Vec<String>,
}

/// One input that a run took, as its journal holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Step {
    /// Counts from 1.
    pub number: u64,
    /// The input's stamp. A timer's is its deadline.
    #[serde(with = "stamp")]
    pub at: SystemTime,
    /// Where the input came from.
    pub source: Source,
    /// The input, as [`Input::to_json`](crate::machine::Input::to_json) writes it.
    pub input: Value,
    /// The arms that it took, such as `Judging --Revise--> Drafting`.
    pub arms: Vec<String>,
    /// Whether the input is a `#[host]` event.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub host_only: bool,
    /// The key that the host sent the event with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

impl Step {
    /// The event's `"type"`, if the input is an event.
    pub fn event(&self) -> Option<&str> {
        self.input["event"]["type"].as_str()
    }
}

/// Where an input came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The host sent an event, or started the run.
    Host,
    /// A decision chose an event.
    Decision(DecidedBy),
    /// An actor returned, or sent an event.
    Actor,
    /// A timer fell due.
    Timer,
}

/// Something that happened inside an actor or a decision: an offer, an attempt, a model turn or a
/// tool call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// When it happened.
    #[serde(with = "stamp")]
    pub at: SystemTime,
    /// The actor's visit, or `None` in a decision. A retry arm starts a new visit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub visit: Option<u64>,
    /// The key of the work or its sub-step: `run/State/visit/..` or `run/decision/step/..`.
    pub key: String,
    /// What happened.
    pub progress: Progress,
}

impl Entry {
    pub(in crate::run) fn to_text(&self) -> Result<String, SnapshotError> {
        let unsavable = |why: serde_json::Error| SnapshotError::Unsavable {
            what: "a journal entry".to_owned(),
            why: why.to_string(),
        };
        let text = serde_json::to_string(self).map_err(unsavable)?;
        // A step's input has been checked. Others can hold JSON that nests too deeply to parse.
        if !matches!(self, Entry::Step(_)) {
            serde_json::from_str::<Entry>(&text).map_err(unsavable)?;
        }
        Ok(text)
    }

    pub(in crate::run) fn parse(id: &str, position: u64, text: &str) -> Result<Self, Error> {
        if let Ok(Probe { base: Some(base) }) = serde_json::from_str(text) {
            base.check()?;
        }
        parse(id, format_args!("entry {position}"), text)
    }
}

impl Base<'static> {
    pub(super) fn parse_checkpoint(id: &str, text: &str) -> Result<Self, Error> {
        let what = "the checkpoint";
        parse::<Versioned>(id, what, text)?.check()?;
        parse(id, what, text)
    }
}

/// Reads the format alone, since a newer one may have changed all the rest.
#[derive(Deserialize)]
struct Versioned {
    format: u32,
}

#[derive(Deserialize)]
struct Probe {
    base: Option<Versioned>,
}

impl Versioned {
    fn check(self) -> Result<(), StoreError> {
        if self.format > FORMAT {
            let (found, supported) = (self.format, FORMAT);
            return Err(StoreError::NewerFormat { found, supported });
        }
        Ok(())
    }
}

fn parse<T: DeserializeOwned>(
    id: &str,
    what: impl std::fmt::Display,
    text: &str,
) -> Result<T, Error> {
    let unreadable = |error| damaged(id, format_args!("{what} does not parse ({error})"));
    serde_json::from_str(text).map_err(unreadable)
}

pub(in crate::run) fn damaged(id: &str, how: impl std::fmt::Display) -> Error {
    let what = format!("in run `{id}`, {how}");
    StoreError::Damaged { what }.into()
}

/// A time as nanoseconds since 1970.
mod stamp {
    use std::time::SystemTime;

    use serde::{Deserialize, Deserializer, Serializer};

    use crate::run::clock;

    pub fn serialize<S: Serializer>(time: &SystemTime, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_i64(clock::nanos(*time))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<SystemTime, D::Error> {
        i64::deserialize(from).map(clock::time)
    }
}
