//! A machine as JSON, by name, so that it outlives edits to the declaration.

use std::collections::BTreeMap;

use agent_chart::ROOT;
use serde::de::Error as _;
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use super::codec::{Loader, Saver};
use super::collection::Omissions;
use super::definition::{Definition, Persist};
use super::refusal::Poison;
use super::saved_work::SavedWork;
use super::seen::Revision;
use super::value::Machine;
use super::work::Agenda;
use crate::Failure;

/// A saved machine. The fields are public so that a migration can edit them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The name of the context struct.
    pub machine: String,
    /// The machine's `#[machine(version = ..)]`, or 1.
    pub version: u32,
    /// The context.
    pub context: Value,
    /// Each active state's name, with its data as an object.
    pub states: Map<String, Value>,
    /// For each state with a history state, what was active inside it when it was last left.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub history: BTreeMap<String, Map<String, Value>>,
    /// The actor calls and timers that the machine is waiting for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pending: Vec<SavedWork>,
    /// For each active state with a `model!`, where its work stands.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub models: Map<String, Value>,
    /// How many calls, timers and model turns the machine has ever started.
    #[serde(default)]
    pub started: u64,
    /// For a machine whose events carry a [`Seen`](super::Seen), what that is made from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
}

/// Why a machine, or a value that it holds, could not be saved or read back.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SnapshotError {
    /// A value cannot be written as JSON that reads back the same.
    #[error("cannot save {what}: {why}")]
    Unsavable {
        /// Which value.
        what: String,
        /// What is wrong with it.
        why: String,
    },
    /// What was saved does not fit the machine as it is declared now.
    #[error("cannot restore {what}: {why}")]
    Unfit {
        /// Which value.
        what: String,
        /// How it differs.
        why: String,
    },
    /// The snapshot is of another version of the machine.
    #[error(
        "the snapshot is of version {saved} of the machine and this is version {current}; migrate it"
    )]
    Version {
        /// The snapshot's version.
        saved: u32,
        /// The machine's.
        current: u32,
    },
    /// The machine with this name is declared `#[machine(serde = false)]`.
    #[error("{0} is declared `#[machine(serde = false)]`, so it has no JSON form")]
    OptedOut(String),
    /// The machine stopped half way through a step.
    #[error("the machine is poisoned: {0}")]
    Poisoned(Poison),
}

impl SnapshotError {
    #[doc(hidden)]
    pub fn opted_out<M: Definition>() -> Self {
        SnapshotError::OptedOut(M::chart().name.clone())
    }

    pub(super) fn unfit(what: impl Into<String>, why: impl ToString) -> Self {
        SnapshotError::Unfit {
            what: what.into(),
            why: why.to_string(),
        }
    }
}

impl From<SnapshotError> for Failure {
    fn from(error: SnapshotError) -> Self {
        Failure::new("snapshot", error)
    }
}

impl<M: Definition> Machine<M> {
    /// Saves the context, the states with their data, history and pending work.
    ///
    /// # Errors
    /// If the machine is poisoned or opted out of serde, or holds a value that would not read
    /// back, such as NaN.
    pub fn snapshot(&self) -> Result<Snapshot, SnapshotError> {
        self.snapshot_without(Omissions::new())
    }

    pub(crate) fn snapshot_without(&self, omissions: Omissions) -> Result<Snapshot, SnapshotError> {
        let Some(state) = &self.parts.state else {
            return Err(SnapshotError::Poisoned(self.poisoned()));
        };
        let chart = M::chart();
        let mut saver = Saver::new(chart);
        saver.omissions = omissions;
        M::save(self.context(), state, &self.parts.memory, &mut saver)?;
        let pending = self.pending().iter().map(Self::save_work);
        Ok(Snapshot {
            machine: chart.name.clone(),
            version: chart.version,
            context: saver.context,
            states: saver.states,
            history: saver.history,
            pending: pending.collect::<Result<_, _>>()?,
            #[cfg(feature = "run")]
            models: self.save_models()?,
            #[cfg(not(feature = "run"))]
            models: Map::new(),
            started: self.parts.agenda.started,
            revision: M::TABLE.seen.then(|| self.parts.agenda.revision()),
        })
    }

    /// [`Snapshot::states`], without the cost of saving the context.
    #[cfg(feature = "inspect")]
    pub(crate) fn state_data(&self) -> Result<Map<String, Value>, SnapshotError> {
        let mut saver = Saver::new(M::chart());
        saver.wants_context = false;
        M::save(self.context(), self.state(), &self.parts.memory, &mut saver)?;
        Ok(saver.states)
    }

    /// Brings a saved machine back. No entry action runs, and timers keep their deadlines.
    ///
    /// # Errors
    /// If the snapshot is of another machine or version, or does not fit the declaration.
    pub fn restore(snapshot: Snapshot) -> Result<Self, SnapshotError> {
        let chart = M::chart();
        if snapshot.machine != chart.name {
            let why = format!("the snapshot is of {}", snapshot.machine);
            return Err(SnapshotError::unfit(&chart.name, why));
        }
        if snapshot.version != chart.version {
            return Err(SnapshotError::Version {
                saved: snapshot.version,
                current: chart.version,
            });
        }
        let loader = Loader::new(chart, &snapshot, ROOT, &snapshot.states)?;
        let (context, state, memory) = M::load(&loader)?;
        let mut agenda = Agenda::new(snapshot.started);
        if let Some(revision) = snapshot.revision.filter(|_| M::TABLE.seen) {
            *agenda.revision_mut() = revision;
        }
        let mut machine = Self::assemble(context, Some(state), memory, agenda);
        for saved in &snapshot.pending {
            let work = machine.load_work(saved)?;
            machine.parts.agenda.work.push(work);
        }
        #[cfg(feature = "run")]
        if const { M::TABLE.models } {
            machine.load_models(&snapshot.models)?;
        }
        Ok(machine)
    }
}

impl<M: Persist> Serialize for Machine<M> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let snapshot = self.snapshot().map_err(S::Error::custom)?;
        snapshot.serialize(serializer)
    }
}

impl<'de, M: Persist> Deserialize<'de> for Machine<M> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::restore(Snapshot::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
