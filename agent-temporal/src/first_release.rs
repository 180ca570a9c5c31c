//! Reads what release 0.1.0 left in histories. The engine knows which of its rules were different.
//!
//! Such a history continues as new at its first moment with no activity, and is then like any other.

use std::collections::BTreeMap;

use agent_core::Failure;
use agent_core::invocation::{Budget, DecidedBy, HostRequest, Record, Spend};
use agent_core::run::Stop;
use agent_core::run::engine::{DECISION, EventKeys, Ledger, Note, Role, Signal, Unfinished};
use serde::Deserialize;
use serde_json::Value;

/// That release named a decision by counting those that were due, whether or not they began.
pub(crate) struct Decisions {
    count: u64,
    /// The step that the last one followed, and how many had ended undecided since.
    last: Option<(u64, u32)>,
}

impl Decisions {
    /// For a history that began with `ledger`, as [`read_ledger`] gave it.
    pub fn new(ledger: Option<&Ledger>) -> Self {
        Decisions {
            count: ledger.map_or(0, |ledger| ledger.steps),
            last: ledger.map(|ledger| (ledger.steps, ledger.undecided)),
        }
    }

    /// Notes that it is a model's turn.
    pub fn due(&mut self, ledger: &Ledger) {
        let moment = Some((ledger.steps, ledger.undecided));
        self.count += u64::from(self.last != moment);
        self.last = moment;
    }

    pub fn name(&self) -> String {
        format!("decision/{}", self.count)
    }

    /// Makes the engine give the current decision its name, and later ones names that are unused.
    pub fn renumber(&self, ledger: &mut Ledger) {
        (ledger.steps, ledger.undecided) = (self.count, 0);
    }
}

#[derive(Deserialize)]
struct OldLedger {
    decisions: u64,
    account: Account,
    tasks: Vec<Task>,
    reply: Option<Box<str>>,
    event_keys: EventKeys,
}

#[derive(Deserialize)]
struct Account {
    spent: Spend,
    streak: u64,
    budget: Option<Box<Budget>>,
}

#[derive(Deserialize)]
struct Task {
    /// `None` for a decision.
    work: Option<u64>,
    phase: Phase,
    requests: Vec<HostRequest>,
    records: BTreeMap<String, Record>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    Active,
    Suspended,
    Stopped(Stop),
}

/// Reads the ledger that a run continued as new with, whichever release wrote it.
pub(crate) fn read_ledger(json: Value) -> serde_json::Result<Ledger> {
    if json.get("tasks").is_none() {
        return serde_json::from_value(json);
    }
    let old: OldLedger = serde_json::from_value(json)?;
    let work = (old.tasks.into_iter()).map(|task| (task.work.unwrap_or(DECISION), task.into()));
    let work: BTreeMap<_, _> = work.collect();
    Ok(Ledger {
        steps: old.decisions,
        spent: old.account.spent,
        streak: old.account.streak,
        budget: old.account.budget,
        keys: old.event_keys,
        // With no decision under way, none began before the next step.
        declined: !work.contains_key(&DECISION),
        reply: old.reply,
        work,
        ..Ledger::default()
    })
}

impl From<Task> for Unfinished {
    fn from(task: Task) -> Self {
        // Keys end in numbers, so this puts a decision's turns in their order.
        let mut records = Vec::from_iter(task.records);
        records.sort_by_key(|(key, _)| key.len());
        // The turn that met an outage was kept, and would be replayed in place of asking again.
        if let Phase::Stopped(Stop::Decision(_)) = task.phase
            && let Some(turn) = (records.iter()).rposition(|it| it.1.output.get("failed").is_some())
        {
            records.remove(turn);
        }
        Unfinished {
            records: records.into_iter().collect(),
            requests: task.requests,
            suspended: matches!(task.phase, Phase::Suspended),
            stopped: match task.phase {
                Phase::Stopped(stop) => Some(stop),
                Phase::Active | Phase::Suspended => None,
            },
            ..Unfinished::default()
        }
    }
}

/// The input of the `checkpoint` update.
#[derive(Deserialize)]
struct Checkpoint {
    task: String,
    spend: Spend,
    record: Option<Record>,
    event: Option<Value>,
}

/// The name of the task that sent a checkpoint, and what that said.
pub(crate) fn read_checkpoint(json: Value) -> serde_json::Result<(String, Vec<Signal<Value>>)> {
    let old: Checkpoint = serde_json::from_value(json)?;
    let mut signals = vec![Signal::Note(Note::Spent(old.spend))];
    signals.extend(match (old.event, old.record) {
        (Some(event), receipt) => {
            let input = serde_json::json!({ "event": event });
            Some(Signal::Step(input, Role::Sent(receipt)))
        }
        (None, record) => record.map(|record| Signal::Note(Note::Record(record))),
    });
    Ok((old.task, signals))
}

/// The answer to a checkpoint that has its worker give the task up, to go on in a newer one.
pub(crate) const GIVE_UP: &str = "superseded";

/// An activity's result.
#[derive(Deserialize)]
struct Report {
    outcome: Outcome,
    spend: Spend,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Input(Value),
    Undecided(Option<String>),
    DeadEnd(Failure),
    Suspended(Vec<HostRequest>),
    Stopped(Stop),
}

/// What the result of the activity for `visit` said.
pub(crate) fn read_report(json: Value, visit: u64) -> serde_json::Result<Vec<Signal<Value>>> {
    let Report { outcome, spend } = serde_json::from_value(json)?;
    let mut signals = vec![Signal::Note(Note::Spent(spend))];
    let last = match outcome {
        Outcome::Input(input) => {
            let role = match visit {
                DECISION => Role::Decided(DecidedBy::Model),
                _ => Role::Returned,
            };
            signals.push(Signal::Step(input, role));
            return Ok(signals);
        }
        Outcome::Undecided(reply) => Note::Declined(reply),
        Outcome::DeadEnd(failure) => Note::Stopped(Stop::Decision(failure).into()),
        Outcome::Suspended(requests) => {
            let keys = requests.iter().map(|it| it.key.clone()).collect();
            signals.extend(requests.into_iter().map(Note::Ask).map(Signal::Note));
            Note::Suspended(keys)
        }
        // Such a decision kept its name and its finished turns.
        Outcome::Stopped(stop @ (Stop::Decision(_) | Stop::SubStep(_))) if visit == DECISION => {
            Note::Outage(stop.into())
        }
        Outcome::Stopped(stop) => Note::Stopped(stop.into()),
    };
    signals.push(Signal::Note(last));
    Ok(signals)
}
