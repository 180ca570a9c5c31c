//! The stored format. Later releases must read what this writes: add to it, and change nothing.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use agent_chart::Chart;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::exchange::StoredExchange;
use super::ledger::{DECISION, Ledger, Unfinished, is_default, sub_step_of};
use super::patch::Patch;
use super::quotes::{self, Quote};
use crate::Failure;
use crate::conversation::Batch;
use crate::invocation::{Budget, DecidedBy, HostRequest, Progress, Record, Spend};
use crate::machine::agent::Streamed;
use crate::machine::{Move, SavedRefusal, SnapshotError, WorkId};
use crate::model::Message;
use crate::run::clock;
use crate::run::error::{Error, Stop};
use crate::run::store::StoreError;

/// Written into every base and checkpoint, so that a reader meets it before any other entry.
pub(in crate::run) const FORMAT: u32 = 2;

/// One line of a journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::run) enum Entry {
    /// The run started, or was migrated.
    Base(Box<Base<'static>>),
    Step(StoredStep),
    /// Lines that the next step or base adds to a conversation.
    Messages(Batch),
    /// A call is about to be made that a crash would leave in doubt.
    Began {
        visit: u64,
    },
    /// It was not made after all, since the budget did not allow its cost.
    Unbegun {
        visit: u64,
    },
    /// The clock was found to have been set back, and timers were restarted. A fork takes its own
    /// identity in this way too.
    Rewound {
        at: i64,
        patch: Patch,
    },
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
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<Box<str>>,
        /// Format 1 has none.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        at: Option<i64>,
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
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reply: Option<Box<str>>,
    },
    Stopped {
        visit: u64,
        stop: Stop,
    },
    /// All stopped work may run again.
    Resumed {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        budget: Option<Box<Budget>>,
    },
    /// Work that has stopped for a transient failure runs again at this time.
    Backoff {
        until: i64,
    },
    /// That time has come.
    Retried {},
    /// The host ended the run.
    Cancelled {},
    /// What became of the letter with this id.
    Verdict {
        letter: String,
        ruling: Ruling,
    },
    /// The decision's last turn failed at the server. It is taken again, after the earlier ones.
    Outage {},
    /// The run's totals so far.
    Spent {
        total: Spend,
        streak: u64,
    },
    Progress(Report),
    /// What a model turn was asked, and what it answered.
    Exchange(Box<StoredExchange>),
}

/// A verdict, for a sender in another process.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::run) enum Ruling {
    Done,
    Repeated,
    Refused(SavedRefusal),
    UnknownRequest(String),
    WrongAnswer(Failure),
    InvalidKey(usize),
    Cancelled,
    Panicked(String),
    Unsettled(String),
    Failed(Stop),
}

/// All that is needed to go on from one point. A checkpoint is one of these too.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::run) struct Base<'a> {
    pub format: u32,
    /// Kept to the byte, since patches count bytes.
    pub snapshot: Cow<'a, RawValue>,
    pub ledger: Cow<'a, Ledger>,
    /// No conversation's log has had this number, or a higher one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub next_log: u64,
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
pub struct StoredStep {
    /// Counts from 1.
    pub number: u64,
    /// When the input arrived. For a timer, its deadline.
    #[serde(with = "stamp")]
    pub at: SystemTime,
    /// Where the input came from.
    pub source: Source,
    /// The input, as [`Input::to_json`](crate::machine::Input::to_json) writes it.
    pub input: Value,
    /// The arms that it took, such as `Judging --Revise--> Drafting`.
    pub arms: Vec<String>,
    /// If it left or entered a state, its moves: `-Left`, `*` for each of `arms`, and `+Entered`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(in crate::run) path: String,
    /// Whether the input is a `#[host]` event.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub host_only: bool,
    /// The key that the host sent the event with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The milliseconds from the stamp until the step was taken.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::run) lag: u64,
    /// What the step did to the snapshot. Format 1 has none, so its steps must be taken again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::run) patch: Option<Patch>,
    /// The parts of `input` that are stored only as messages. A history puts them back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(in crate::run) quotes: Vec<Quote>,
}

impl StoredStep {
    pub(in crate::run) fn set_moves(&mut self, chart: &Chart, moves: &[Move]) {
        self.arms = arm_names(chart, moves);
        for each in moves.iter().filter(|_| moves.len() > self.arms.len()) {
            self.path.extend(match *each {
                Move::Exit(state) => ["-", &chart.states[state].name],
                Move::Take(_) => ["*", ""],
                Move::Enter(state) => ["+", &chart.states[state].name],
            });
        }
    }

    /// Its moves, but for those whose names `chart` no longer has. Format 1 has only the arms.
    pub(in crate::run) fn moves(&self, chart: &Chart) -> Vec<Move> {
        let mut arms = self.arms.iter().map(|name| arm_named(chart, name));
        let signs = self.path.matches(['-', '*', '+']);
        let names = self.path.split(['-', '*', '+']).skip(1);
        let moves = signs.zip(names).filter_map(|(sign, name)| match sign {
            "-" => chart.state_named(name).map(Move::Exit),
            "+" => chart.state_named(name).map(Move::Enter),
            _ => arms.next()?,
        });
        let moves = Vec::from_iter(moves);
        moves.into_iter().chain(arms.flatten()).collect()
    }

    /// Notes what the step changed, and the text of the turns that it interrupted.
    pub(in crate::run) fn finish(
        &mut self,
        (patch, messages): (Option<Patch>, &[Message]),
        streamed: &[(WorkId, Streamed)],
    ) {
        if !streamed.is_empty() {
            self.input["streamed"] = serde_json::to_value(streamed).unwrap_or_default();
        }
        self.patch = patch;
        if !messages.is_empty() {
            self.quotes = quotes::take(&mut self.input, messages);
        }
    }

    /// Makes the input whole again, from the messages that the step added. `None` if they do not fit.
    pub(in crate::run) fn unquote(&mut self, messages: &[Message]) -> Option<()> {
        quotes::restore(&mut self.input, &std::mem::take(&mut self.quotes), messages)
    }

    pub(in crate::run) fn lag(&self) -> Duration {
        Duration::from_millis(self.lag)
    }

    pub(in crate::run) fn apply(&self, ledger: &mut Ledger) {
        let taken = self.at.checked_add(self.lag()).unwrap_or(self.at);
        ledger.stepped(clock::nanos(taken), self.key.as_deref());
    }

    /// The event's `"type"`, if the input is an event.
    pub fn event(&self) -> Option<&str> {
        self.input["event"]["type"].as_str()
    }
}

/// Where an input came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Source {
    /// The host sent an event, or started the run.
    Host,
    /// A decision chose an event.
    Decision(DecidedBy),
    /// A model outside the run, such as an MCP client, sent an event.
    Client,
    /// An actor returned, or sent an event.
    Actor,
    /// A timer fell due.
    Timer,
    /// A turn of a state's model ended.
    Model,
    /// A call of that model's ended, or the host answered a request for one.
    Tool,
    /// The run did not start a call: it was cut off by a crash, or its guard no longer holds.
    Recovery,
}

/// Something that happened inside an actor or a decision: an offer, an attempt, a model turn or a
/// tool call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// When it happened.
    #[serde(with = "stamp")]
    pub at: SystemTime,
    /// The visit of the actor, turn or call, or `None` in a decision. A retry arm starts a new visit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub visit: Option<u64>,
    /// The key of the work or its sub-step: `run/State/visit/..` or `run/decision/step/..`.
    pub key: String,
    /// The id of the tool call that it happened inside, as all that a sub-agent does. `None` for the
    /// work's own turns and calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_call: Option<String>,
    /// What happened.
    pub progress: Progress,
}

impl Report {
    /// What the run itself has to say of the work with this key and visit.
    #[doc(hidden)]
    pub fn about(key: String, visit: u64, progress: Progress, at: SystemTime) -> Self {
        Report {
            at,
            visit: Some(visit),
            key,
            parent_call: None,
            progress,
        }
    }
}

/// The arms among `moves`, as a [`StoredStep`] names them.
pub(in crate::run) fn arm_names(chart: &Chart, moves: &[Move]) -> Vec<String> {
    let name = |each: &Move| match *each {
        Move::Take(arm) => Some(chart.arm_name(arm)),
        _ => None,
    };
    moves.iter().filter_map(name).collect()
}

fn arm_named(chart: &Chart, name: &str) -> Option<Move> {
    let state = chart.state_named(name.split(' ').next()?)?;
    chart
        .arms_of(state)
        .find(|&arm| chart.arm_name(arm) == name)
        .map(Move::Take)
}

impl Entry {
    /// What the entry means to the ledger. A live run and a resume both change it by this alone.
    pub(in crate::run) fn apply(self, ledger: &mut Ledger) {
        fn active(ledger: &mut Ledger, visit: u64) -> &mut Unfinished {
            let work = ledger.work.entry(visit).or_default();
            work.suspended = false;
            work
        }

        match self {
            Entry::Step(step) => step.apply(ledger),
            Entry::Rewound { at, .. } => ledger.at = at,
            Entry::Record { visit, record } | Entry::Answered { visit, record, .. } => {
                let work = active(ledger, visit);
                (work.requests).retain(|request| sub_step_of(&request.key) != record.key);
                work.records.insert(record.key.clone(), record);
            }
            Entry::Asked { visit, request } => {
                let work = active(ledger, visit);
                work.requests.retain(|other| other.key != request.key);
                work.requests.push(request);
            }
            Entry::Withdrawn { visit, key } => {
                let work = active(ledger, visit);
                work.requests.retain(|request| request.key != key);
                work.withdrawn += 1;
            }
            // All that it has done is in its records, over which it will run again.
            Entry::Suspended { visit } => {
                let work = active(ledger, visit);
                (work.suspended, work.began) = (true, false);
            }
            Entry::Began { visit } => active(ledger, visit).began = true,
            Entry::Unbegun { visit } => active(ledger, visit).began = false,
            Entry::Undecided { declined, reply } => {
                ledger.work.remove(&DECISION);
                ledger.undecided += 1;
                (ledger.declined, ledger.reply) = (declined, reply);
            }
            Entry::Outage {} => {
                let records = &mut active(ledger, DECISION).records;
                let has_failed = |record: &Record| record.output.get("failed").is_some();
                if let Some(turn) = records.values().rposition(has_failed) {
                    records.shift_remove_index(turn);
                }
            }
            Entry::Stopped { visit, stop } => active(ledger, visit).stopped = Some(stop),
            Entry::Resumed { budget } => {
                ledger.budget = budget.or(ledger.budget.take());
                (ledger.work.values_mut()).for_each(|work| work.stopped = None);
                ledger.backoff = None;
            }
            Entry::Backoff { until } => ledger.backoff = Some(until),
            Entry::Retried {} => {
                (ledger.backoff, ledger.retries) = (None, ledger.retries.saturating_add(1));
                for work in ledger.work.values_mut() {
                    work.stopped.take_if(|stop| stop.is_transient());
                }
            }
            Entry::Cancelled {} => {
                (ledger.cancelled, ledger.backoff) = (true, None);
                ledger.work.clear();
            }
            Entry::Progress(Report {
                progress: Progress::Turn { failure: None, .. },
                ..
            }) => ledger.retries = 0,
            Entry::Exchange(exchange) => exchange.apply(ledger),
            Entry::Spent { total, streak } => (ledger.spent, ledger.streak) = (total, streak),
            Entry::Base(_) | Entry::Messages(_) | Entry::Progress(_) | Entry::Verdict { .. } => {}
        }
    }

    pub(in crate::run) fn to_text(&self) -> Result<String, SnapshotError> {
        let unsavable = |why: serde_json::Error| SnapshotError::Unsavable {
            what: "a journal entry".to_owned(),
            why: why.to_string(),
        };
        let text = serde_json::to_string(self).map_err(unsavable)?;
        // A step's input has been checked. Others can hold JSON that nests too deeply to parse.
        if !matches!(
            self,
            Entry::Step(_) | Entry::Spent { .. } | Entry::Began { .. }
        ) {
            serde_json::from_str::<Entry>(&text).map_err(unsavable)?;
        }
        Ok(text)
    }

    pub(in crate::run) fn parse(id: &str, position: u64, text: &str) -> Result<Self, Error> {
        if text.starts_with(r#"{"base""#)
            && let Ok(Probe { base }) = serde_json::from_str(text)
        {
            base.check()?;
        }
        parse(id, format_args!("entry {position}"), text)
    }
}

impl Base<'static> {
    /// The arms that starting took, then the states that it entered.
    pub fn moves(&self, chart: &Chart) -> Vec<Move> {
        let arms = self.arms.iter().filter_map(|name| arm_named(chart, name));
        let entered = self
            .entered
            .iter()
            .filter_map(|name| chart.state_named(name));
        arms.chain(entered.map(Move::Enter)).collect()
    }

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
    base: Versioned,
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

pub(super) fn parse<T: DeserializeOwned>(
    id: &str,
    what: impl std::fmt::Display,
    text: &str,
) -> Result<T, Error> {
    let unreadable = |error| Error::damaged(id, format_args!("{what} does not parse ({error})"));
    serde_json::from_str(text).map_err(unreadable)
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
