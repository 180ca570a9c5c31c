//! A machine as another's actor.

use std::future::ready;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use futures::future::BoxFuture;
use serde::Deserialize;
use serde_json::Value;

use super::journal::{Journal, damaged};
use super::store::{Commit, Filter, Part, Status, Store, StoreError, Stored, Summary};
use super::{Error, Run, Runnable};
use crate::invocation::{Backend, Halt, Invocation, Record, Spend};
use crate::machine::Machine;

impl<M: Runnable> Run<M> {
    /// Runs this machine to its end as part of an actor of another, and gives it back finished.
    ///
    /// The child spends its parent's budget, shows its progress and requests on its parent's handle,
    /// and stops when the parent leaves the state. If the parent is durable the child is too, and a
    /// resume repeats none of its finished work. A [`budget`](Self::budget) of its own is a further
    /// limit, and reaching that is an error value in the child.
    pub async fn within(mut self, call: &Invocation) -> Result<Machine<M>, Error> {
        let mut scope = call.child(&M::chart().name);
        if let Some(budget) = self.driver.budget.take() {
            scope = scope.with_budget(*budget);
        }
        let recorder = scope.backend().filter(|backend| backend.records()).cloned();
        self.driver.id = scope.key().into();
        self.driver.journal = None;
        self.driver.is_stale = false;
        if let Some(backend) = &recorder {
            let chart = M::chart();
            let store = InParent {
                backend: backend.clone(),
                machine: &chart.name,
            };
            let mut journal = Journal::new(Arc::new(store), scope.key());
            journal.is_top_level = false;
            self.driver.set_journal(journal);
        }
        let key = scope.key().to_owned();
        self.driver.parent = Some(Box::new(scope));
        match (self.until_finished().await.map_err(Error::from), recorder) {
            (Ok(outcome), _) if outcome.is_finished() => Ok(outcome.into_machine()),
            (Ok(outcome), _) => Err(Error::Stuck {
                states: outcome.to_string(),
            }),
            // No retry arm of the parent's may carry on past a child that cannot be kept or resumed.
            (
                Err(
                    error @ (Error::Store(_)
                    | Error::Value(_)
                    | Error::Diverged { .. }
                    | Error::Version { .. }),
                ),
                Some(backend),
            ) => {
                let reason = error.to_string();
                backend.halt(Halt::Recording { key, reason }).await;
                std::future::pending().await
            }
            (Err(error), _) => Err(error),
        }
    }
}

/// Keeps a child's journal as sub-steps of its parent's actor, one for each commit.
struct InParent {
    backend: Arc<dyn Backend>,
    machine: &'static str,
}

#[derive(Deserialize)]
struct Kept {
    version: u32,
    entries: Vec<Value>,
}

/// No name that is given to `Invocation::child` makes a key with `/#`.
fn key(id: &str, position: u64) -> String {
    format!("{id}/#{position}")
}

impl InParent {
    fn recall(&self, id: &str) -> Result<Option<Stored>, Error> {
        let (mut version, mut entries) = (0, Vec::new());
        while let Some(record) = self.backend.recall(&key(id, entries.len() as u64)) {
            let kept = serde_json::from_value(record.output).ok();
            let kept = kept.filter(|kept: &Kept| !kept.entries.is_empty());
            let kept = kept.ok_or_else(|| damaged(id, "a child machine's step does not parse"))?;
            version = kept.version;
            entries.extend(kept.entries.iter().map(Value::to_string));
        }
        let summary = Summary {
            id: id.to_owned(),
            machine: self.machine.to_owned(),
            version,
            status: Status::Running,
            states: Vec::new(),
            deadline: None,
            created: UNIX_EPOCH,
            updated: UNIX_EPOCH,
            length: entries.len() as u64,
        };
        let checkpoint = None;
        Ok((!entries.is_empty()).then_some(Stored {
            summary,
            checkpoint,
            entries,
        }))
    }
}

impl Store for InParent {
    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<(), StoreError>> {
        Box::pin(async move {
            if commit.entries.is_empty() {
                return Ok(());
            }
            let entries = commit
                .entries
                .iter()
                .map(|entry| serde_json::from_str(entry));
            let entries: Vec<Value> = entries
                .collect::<Result<_, _>>()
                .map_err(StoreError::backend)?;
            let record = Record {
                key: key(&commit.summary.id, commit.position()),
                digest: String::new(),
                output: serde_json::json!({ "version": commit.summary.version, "entries": entries }),
                spend: Spend::default(),
                used: Spend::default(),
            };
            self.backend
                .record(record)
                .await
                .map_err(StoreError::backend)
        })
    }

    fn read<'a>(
        &'a self,
        id: &'a str,
        _: Part,
    ) -> BoxFuture<'a, Result<Option<Stored>, StoreError>> {
        Box::pin(ready(self.recall(id).map_err(StoreError::backend)))
    }

    fn list<'a>(&'a self, _: &'a Filter) -> BoxFuture<'a, Result<Vec<Summary>, StoreError>> {
        Box::pin(ready(Err(StoreError::backend(
            "a child machine is listed with its parent",
        ))))
    }

    fn delete<'a>(&'a self, _: &'a str) -> BoxFuture<'a, Result<bool, StoreError>> {
        Box::pin(ready(Err(StoreError::backend(
            "a child machine is deleted with its parent",
        ))))
    }
}
