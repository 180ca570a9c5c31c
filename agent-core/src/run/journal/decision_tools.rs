//! Runs that release 0.1.0 stored in a decision with tools, which decisions no longer have.
//!
//! A decision that is still one replays its calls by itself. This withdraws its requests, and hands
//! its calls to a `model!` that has taken its place.

use indexmap::{IndexMap, IndexSet};

use super::entry::Entry;
use super::ledger::{DECISION, Ledger};
use crate::invocation::Record;
use crate::machine::{Definition, Machine};
use crate::model::Message;
use crate::tool_loop::OldDecision;

/// What the decisions since the last step did, of those that have ended with no event.
#[derive(Default)]
pub(super) struct DecisionTools(Vec<Message>);

impl DecisionTools {
    /// Looks at an entry that is about to be applied to `ledger`.
    pub fn see(&mut self, entry: &Entry, ledger: &Ledger) {
        match *entry {
            Entry::Step(_) | Entry::Base(_) => self.0.clear(),
            Entry::Undecided { declined, .. } => self.0.extend(messages(ledger, declined)),
            _ => {}
        }
    }

    /// Brings a run that has been read up to date, and says whether its machine has changed.
    pub fn retire<M: Definition>(mut self, machine: &mut Machine<M>, ledger: &mut Ledger) -> bool {
        let withdrawals = ledger.requests().filter_map(|(visit, request)| {
            let (key, records) = (
                OldDecision::key_of(&request.key)?,
                &ledger.work[&visit].records,
            );
            let recall = &|key: &str| records.get(key).cloned();
            OldDecision { key, recall }.exists().then_some(())?;
            let record = request.record(&OldDecision::withdrawal()).ok()?;
            Some(Entry::Answered {
                visit,
                record,
                by: None,
                at: None,
            })
        });
        for entry in Vec::from_iter(withdrawals) {
            entry.apply(ledger);
        }
        if !M::TABLE.models {
            return false;
        }
        self.0.extend(messages(ledger, false));
        let is_taken = !self.0.is_empty() && machine.inherit(&self.0);
        if is_taken {
            ledger.work.remove(&DECISION);
        }
        is_taken
    }
}

/// What the decision that is under way has done, if release 0.1.0 began it.
fn messages(ledger: &Ledger, declined: bool) -> Vec<Message> {
    let records = ledger.work.get(&DECISION).map(|work| &work.records);
    let first = records.and_then(IndexMap::first);
    let key = first.and_then(|(key, _)| OldDecision::key_of(key));
    let recall = &|key: &str| records?.get(key).cloned();
    key.map_or(Vec::new(), |key| {
        OldDecision { key, recall }.messages(declined)
    })
}

/// A child machine's records are its parent's. This gives those of its decision as entries, to be
/// read after its own `entries`, if those are all of format 1.
pub(in crate::run) fn of_child(
    id: &str,
    entries: &[String],
    recall: impl Fn(&str) -> Option<Record>,
) -> Vec<String> {
    let steps = entries.iter().filter(|it| it.starts_with(r#"{"step""#));
    let key = &format!("{id}/decision.{}/decide", steps.count());
    let found = std::cell::RefCell::new(IndexSet::new());
    let recall = &|key: &str| {
        let (visit, record) = (DECISION, recall(key)?);
        let entry = Entry::Record {
            visit,
            record: record.clone(),
        };
        found.borrow_mut().extend(entry.to_text().ok());
        Some(record)
    };
    OldDecision { key, recall }.messages(false);
    found.into_inner().into_iter().collect()
}
