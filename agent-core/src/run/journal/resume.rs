//! From stored text back to a run. It is built from stored values: no arm runs, but for the steps
//! of format 1 that no checkpoint covers.

use std::borrow::Cow;

use super::decision_tools::DecisionTools;
use super::entry::{self, Base, Entry, StoredStep, arm_names};
use super::ledger::Ledger;
use super::migration::{Hook, Migration, unmigrated};
use super::patch::Patch;
use crate::conversation::Logs;
use crate::machine::{Definition, Input, Machine, Move, Snapshot};
use crate::run::error::Error;
use crate::run::store::Stored;

/// A run at one point of its journal.
pub(in crate::run) struct Position<M: Definition> {
    pub machine: Machine<M>,
    pub ledger: Ledger,
    pub origin: Origin,
    pub logs: Logs,
}

/// How the machine of a [`Position`] was made.
pub(in crate::run) enum Origin {
    /// From this snapshot, which the journal holds to the byte.
    Snapshot(String),
    /// From entries of format 1, which have nothing that a patch could be applied to.
    Format1,
    /// By a migration, which is not yet stored.
    Migration,
}

/// Adds entries up, in order.
#[derive(Default)]
pub(in crate::run) struct Reader {
    snapshot: String,
    is_format_1: bool,
    patches: Vec<Patch>,
    /// Steps with no patch, which come after all of `patches`.
    steps: Vec<StoredStep>,
    ledger: Ledger,
    logs: Logs,
    decision_tools: DecisionTools,
    /// Whether some messages did not follow on from those before them.
    has_a_gap: bool,
}

impl Reader {
    /// Reads a checkpoint, the entries that are kept with it, and those after it.
    pub fn of(stored: &Stored) -> Result<Self, Error> {
        let (id, mut reader) = (&stored.summary.id, Reader::default());
        if let Some(text) = &stored.checkpoint {
            reader.start_from(Base::parse_checkpoint(id, text)?);
        }
        for text in &stored.tagged {
            reader.add(entry::parse(id, "a conversation", text)?);
        }
        reader.followed_by(stored)
    }

    /// Stands at a run that is already in memory.
    pub fn at(snapshot: String, ledger: Ledger, logs: Logs) -> Self {
        Reader {
            snapshot,
            ledger,
            logs,
            ..Reader::default()
        }
    }

    /// How many lines its conversations have.
    pub fn lines(&self) -> usize {
        self.logs.lines()
    }

    /// Adds the entries of `stored`.
    pub fn followed_by(mut self, stored: &Stored) -> Result<Self, Error> {
        let first = (stored.summary.length).saturating_sub(stored.entries.len() as u64);
        for (text, position) in stored.entries.iter().zip(first..) {
            self.add(Entry::parse(&stored.summary.id, position, text)?);
        }
        Ok(self)
    }

    fn start_from(&mut self, base: Base<'_>) {
        self.snapshot = Box::<str>::from(Cow::into_owned(base.snapshot)).into();
        (self.patches, self.steps) = Default::default();
        (self.is_format_1, self.ledger) = (base.format == 1, base.ledger.into_owned());
        self.logs.next = self.logs.next.max(base.next_log);
    }

    pub fn add(&mut self, entry: Entry) {
        self.decision_tools.see(&entry, &self.ledger);
        let mut entry = match entry {
            Entry::Base(base) => return self.start_from(*base),
            Entry::Messages(batch) => return self.has_a_gap |= !self.logs.add(batch),
            entry => entry,
        };
        let patch = match &mut entry {
            Entry::Step(step) if step.patch.is_none() => {
                self.steps.push(step.clone());
                None
            }
            Entry::Step(step) => step.patch.take(),
            Entry::Rewound { patch, .. } => Some(std::mem::take(patch)),
            _ => None,
        };
        if let Some(patch) = patch {
            // The first patch after format 1 holds the whole snapshot.
            (self.steps, self.is_format_1) = (Vec::new(), false);
            self.patches.push(patch);
        }
        entry.apply(&mut self.ledger);
    }

    /// The run as the entries leave it, migrated by `hook` if it is of an older version.
    pub fn finish<M: Definition>(
        mut self,
        id: &str,
        hook: Option<&Hook>,
    ) -> Result<Position<M>, Error> {
        if self.snapshot.is_empty() {
            return Err(Error::damaged(id, "the journal has no base"));
        }
        if self.has_a_gap {
            return Err(Error::damaged(
                id,
                "a conversation lacks some of its messages",
            ));
        }
        let mut logs = std::mem::take(&mut self.logs);
        let (mut machine, mut origin) = logs.lend(|| self.machine(id, hook))?;
        if self.decision_tools.retire(&mut machine, &mut self.ledger) {
            origin = Origin::Migration;
        }
        self.ledger.prune(&machine);
        let ledger = self.ledger;
        Ok(Position {
            machine,
            ledger,
            origin,
            logs,
        })
    }

    fn machine<M: Definition>(
        &mut self,
        id: &str,
        hook: Option<&Hook>,
    ) -> Result<(Machine<M>, Origin), Error> {
        let text = Patch::apply(&self.patches, &self.snapshot);
        let text = text.ok_or_else(|| Error::damaged(id, "a patch does not fit its snapshot"))?;
        let snapshot: Snapshot = entry::parse(id, "the snapshot", &text)?;
        check_machine::<M>(id, &snapshot.machine)?;
        let (stored, current) = (snapshot.version, M::chart().version);
        let steps = std::mem::take(&mut self.steps);
        let mut run = Migration { snapshot, steps };
        let (mut machine, origin) = if stored != current {
            run.run(id, current, hook, &mut self.ledger)?;
            let unfit = |error| format!("after the migration, {error}");
            let machine = Machine::restore(run.snapshot);
            let machine =
                machine.map_err(|error| unmigrated(id, stored, current, &unfit(error)))?;
            (machine, Origin::Migration)
        } else if self.is_format_1 || !run.steps.is_empty() {
            (Machine::restore(run.snapshot)?, Origin::Format1)
        } else {
            (Machine::restore(run.snapshot)?, Origin::Snapshot(text))
        };
        machine.resume_run(id);
        for step in &run.steps {
            take_again(id, &mut machine, step)?;
        }
        Ok((machine, origin))
    }
}

/// Gives today's arms a stored input, and checks that it takes the arms that it took then.
pub(in crate::run) fn take_again<M: Definition>(
    id: &str,
    machine: &mut Machine<M>,
    step: &StoredStep,
) -> Result<Vec<Move>, Error> {
    let diverged = |difference: String| Error::Diverged {
        id: id.to_owned(),
        step: step.number,
        difference,
    };
    let input = Input::from_json(&step.input, machine);
    let mut input = input.map_err(|error| diverged(error.to_string()))?;
    machine.refresh_seen(&mut input);
    let streamed: Vec<_> =
        serde_json::from_value(step.input["streamed"].clone()).unwrap_or_default();
    machine.set_streamed(&streamed);
    if step.patch.is_none() {
        machine.take_back_turns();
    }
    let taken = machine.step_late(input, step.at, step.lag());
    let moves = taken.map_err(|error| diverged(error.to_string()))?.moves;
    let arms = arm_names(M::chart(), &moves);
    if arms != step.arms {
        let (then, now) = (step.arms.join(", "), arms.join(", "));
        return Err(diverged(format!("it took [{then}] and now takes [{now}]")));
    }
    Ok(moves)
}

/// Refuses a run of another machine.
pub(in crate::run) fn check_machine<M: Definition>(id: &str, machine: &str) -> Result<(), Error> {
    if machine != M::chart().name {
        let (id, machine) = (id.to_owned(), machine.to_owned());
        return Err(Error::OtherMachine { id, machine });
    }
    Ok(())
}
