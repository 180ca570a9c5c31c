//! Does the engine's reads and commits.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::sharing::Sharing;
use crate::invocation::{Backend, Record, Spend};
use crate::run::journal::decision_tools;
use crate::run::store::{Commit, Part, StoreError, Stored, Summary};

#[expect(clippy::large_enum_variant, reason = "a keeper is always boxed")]
pub(in crate::run) enum Keeper {
    Store(Sharing),
    /// A child machine's journal is a series of sub-steps of its parent's actor, one for each commit.
    Parent(Arc<dyn Backend>),
}

#[derive(Deserialize)]
struct ChildCommit {
    /// Each is text, or in format 1 the entry itself.
    entries: Vec<Value>,
}

/// No name that is given to `Invocation::child` makes a key with `/#`.
fn key(id: &str, position: u64) -> String {
    format!("{id}/#{position}")
}

impl Keeper {
    pub fn sharing(&mut self) -> Option<&mut Sharing> {
        match self {
            Keeper::Store(sharing) => Some(sharing),
            Keeper::Parent(_) => None,
        }
    }

    pub async fn commit(
        &mut self,
        commit: Commit,
        machine: &'static str,
    ) -> Result<(), StoreError> {
        match self {
            Keeper::Store(store) => store.commit(commit, machine).await,
            Keeper::Parent(_) if commit.entries.is_empty() => Ok(()),
            Keeper::Parent(parent) => {
                let record = Record {
                    key: key(&commit.summary.id, commit.position()),
                    digest: String::new(),
                    output: json!({ "entries": commit.entries }),
                    used: Spend::default(),
                };
                parent.record(record).await.map_err(StoreError::backend)
            }
        }
    }

    pub async fn read(&mut self, id: &str, part: Part) -> Result<Option<Stored>, StoreError> {
        match self {
            Keeper::Store(store) => store.read(part).await,
            Keeper::Parent(parent) => recall(&**parent, id),
        }
    }
}

fn recall(parent: &dyn Backend, id: &str) -> Result<Option<Stored>, StoreError> {
    let (mut entries, mut is_format_1) = (Vec::new(), true);
    while let Some(record) = parent.recall(&key(id, entries.len() as u64)) {
        let commit = serde_json::from_value::<ChildCommit>(record.output).ok();
        let Some(commit) = commit.filter(|commit| !commit.entries.is_empty()) else {
            let what = format!("in run `{id}`, a child machine's step does not parse");
            return Err(StoreError::Damaged { what });
        };
        is_format_1 &= !commit.entries[0].is_string();
        entries.extend(commit.entries.into_iter().map(|entry| match entry {
            Value::String(text) => text,
            entry => entry.to_string(),
        }));
    }
    // Of a summary, the engine reads only the id and where the journal ends.
    let summary = Summary {
        id: id.to_owned(),
        length: entries.len() as u64,
        ..Summary::default()
    };
    if is_format_1 && !entries.is_empty() {
        entries.extend(decision_tools::of_child(id, &entries, |key| {
            parent.recall(key)
        }));
    }
    Ok((!entries.is_empty()).then_some(Stored {
        summary,
        entries,
        ..Stored::default()
    }))
}
