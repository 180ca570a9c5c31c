//! Bringing a run that an older version of its machine stored up to the current one.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde_json::{Map, Value};

use super::entry::StoredStep;
use super::ledger::Ledger;
use crate::Failure;
use crate::machine::agent::visits_in;
use crate::machine::{SavedJob, Snapshot};
use crate::run::error::Error;

pub type Hook = Arc<dyn Fn(&mut Migration) -> Result<(), Failure> + Send + Sync>;

/// A stored run of an older version, for a hook to edit until it fits the current one.
///
/// The hook is called once, however many versions lie between.
#[derive(Debug)]
pub struct Migration {
    /// The machine as it was last saved. Its `version` is the one to migrate from.
    pub snapshot: Snapshot,
    pub(super) steps: Vec<StoredStep>,
}

impl Migration {
    /// The steps taken since the snapshot, which the current machine then replays and checks.
    ///
    /// Only a run in stored format 1 can have any, and only if its snapshot is over 4 KB.
    pub fn steps(&mut self) -> impl Iterator<Item = &mut StoredStep> {
        self.steps.iter_mut()
    }

    /// Renames a state wherever the run names it. Its work in flight keeps its idempotency key.
    pub fn rename_state(&mut self, old: &str, new: &str) {
        let rename = |name: &str| if name == old { new } else { name }.to_owned();
        let rename_all = |states: Map<String, Value>| {
            let states = states.into_iter();
            states.map(|(name, data)| (rename(&name), data)).collect()
        };
        let snapshot = &mut self.snapshot;
        snapshot.states = rename_all(mem::take(&mut snapshot.states));
        snapshot.models = rename_all(mem::take(&mut snapshot.models));
        snapshot.history = (mem::take(&mut snapshot.history).into_iter())
            .map(|(parent, states)| (rename(&parent), rename_all(states)))
            .collect();
        for work in &mut snapshot.pending {
            for name in work.targets.iter_mut().chain([&mut work.state]) {
                *name = rename(name);
            }
        }
        for arm in self.steps().flat_map(|step| &mut step.arms) {
            *arm = arm.split(' ').map(rename).collect::<Vec<_>>().join(" ");
        }
    }

    /// Has `hook` bring the run `id` up to the `current` version.
    pub(super) fn run(
        &mut self,
        id: &str,
        current: u32,
        hook: Option<&Hook>,
        ledger: &mut Ledger,
    ) -> Result<(), Error> {
        let stored = self.snapshot.version;
        let unmigrated = |reason: &str| unmigrated(id, stored, current, reason);
        if stored > current {
            return Err(unmigrated("open it with the newer program"));
        }
        let advice = "give `migrate` a hook for it (in a service, `Service::migrate`)";
        let hook = hook.ok_or_else(|| unmigrated(advice))?;
        let calls = self.snapshot.pending.iter();
        let calls = calls.filter(|work| matches!(work.job, SavedJob::Actor { .. }));
        let models = (self.snapshot.models.iter())
            .flat_map(|(state, saved)| visits_in(saved).into_iter().map(move |id| (id, state)));
        for (id, state) in calls.map(|work| (work.id, &work.state)).chain(models) {
            let unfinished = ledger.work.entry(id.0).or_default();
            (unfinished.began_in).get_or_insert_with(|| state.clone());
        }
        catch_unwind(AssertUnwindSafe(|| hook(self)))
            .map_err(|panic| Error::panicked("the migration", panic))?
            .map_err(|failure| unmigrated(&format!("the migration failed: {failure}")))?;
        self.snapshot.version = current;
        Ok(())
    }
}

pub(super) fn unmigrated(id: &str, stored: u32, current: u32, reason: &str) -> Error {
    Error::Version {
        id: id.to_owned(),
        stored,
        current,
        reason: reason.to_owned(),
    }
}
