//! Bringing a run that an older version of its machine stored up to the current one.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde_json::{Map, Value};

use super::entry::{Base, Entry, Step};
use super::replay::Position;
use crate::Failure;
use crate::machine::{Definition, SavedJob, Snapshot};
use crate::run::Error;

pub(in crate::run) type Hook = Arc<dyn Fn(&mut Migration) -> Result<(), Failure> + Send + Sync>;

/// A stored run of an older version, for a hook to edit until it fits the current one.
///
/// The hook is called once, however many versions lie between.
#[derive(Debug)]
pub struct Migration {
    /// The machine as it was last saved. Its `version` is the one to migrate from.
    pub snapshot: Snapshot,
    /// With the steps among them.
    tail: Vec<Entry>,
}

impl Migration {
    /// The steps taken since the snapshot, which the current machine then replays and checks.
    ///
    /// A snapshot of up to 4 KB is saved with every step, so only a larger one can have any.
    pub fn steps(&mut self) -> impl Iterator<Item = &mut Step> {
        self.tail.iter_mut().filter_map(|entry| match entry {
            Entry::Step(step) => Some(step),
            _ => None,
        })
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
}

pub(super) fn migrate<M: Definition>(
    id: &str,
    hook: Option<&Hook>,
    mut base: Base<'static>,
    tail: Vec<Entry>,
) -> Result<Position<M>, Error> {
    let (stored, current) = (base.snapshot.version, M::chart().version);
    let unmigrated = |reason: String| Error::Version {
        id: id.to_owned(),
        stored,
        current,
        reason,
    };
    if stored > current {
        return Err(unmigrated("open it with the newer program".to_owned()));
    }
    let advice = "give `migrate` a hook for it (in a service, `Service::migrate`)";
    let hook = hook.ok_or_else(|| unmigrated(advice.to_owned()))?;
    for work in &base.snapshot.pending {
        if let SavedJob::Actor { .. } = work.job {
            let unfinished = base.ledger.to_mut().work.entry(work.id.0).or_default();
            (unfinished.began_in).get_or_insert_with(|| work.state.clone());
        }
    }
    let snapshot = base.snapshot;
    let mut migration = Migration { snapshot, tail };
    catch_unwind(AssertUnwindSafe(|| hook(&mut migration)))
        .map_err(|panic| Error::panicked("the migration", panic))?
        .map_err(|failure| unmigrated(format!("the migration failed: {failure}")))?;
    base.snapshot = migration.snapshot;
    base.snapshot.version = current;
    let position = Position::at(base);
    let position = position.map_err(|error| unmigrated(format!("after the migration, {error}")))?;
    let mut position = position.replay(id, migration.tail)?;
    // The hook may have added a timer.
    position.machine.start_timers(position.ledger.now());
    Ok(position)
}
