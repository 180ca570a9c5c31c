//! From stored text back to a machine. Nothing here runs an actor or asks a model.

use std::borrow::Cow;

use agent_chart::Chart;

use super::entry::{Base, Entry, FORMAT, Step, damaged};
use super::ledger::Ledger;
use crate::machine::{self, Definition, Input, Machine, Move, SnapshotError};
use crate::run::Error;
use crate::run::store::{Stored, Summary};

/// A run at one point of its journal.
pub(in crate::run) struct Position<M: Definition> {
    pub machine: Machine<M>,
    pub ledger: Ledger,
}

impl<M: Definition> Position<M> {
    pub fn at(base: Base<'_>) -> Result<Self, Error> {
        Ok(Position {
            machine: Machine::restore(base.snapshot)?,
            ledger: base.ledger.into_owned(),
        })
    }

    pub fn replay(mut self, id: &str, entries: Vec<Entry>) -> Result<Self, Error> {
        for entry in entries {
            match entry {
                Entry::Step(step) => _ = self.step(id, &step)?,
                other => self.ledger.apply(other),
            }
        }
        Ok(self)
    }

    /// Takes a stored step again, and checks that it takes the same arms.
    pub fn step(&mut self, id: &str, step: &Step) -> Result<machine::Step, Error> {
        let diverged = |difference: String| Error::Diverged {
            id: id.to_owned(),
            step: step.number,
            difference,
        };
        let input = Input::from_json(&step.input, &self.machine);
        let input = input.map_err(|error| diverged(error.to_string()))?;
        let taken = self.machine.step(input, step.at);
        let taken = taken.map_err(|error| diverged(error.to_string()))?;
        let arms = arm_names(M::chart(), &taken.moves);
        if arms != step.arms {
            let (then, now) = (step.arms.join(", "), arms.join(", "));
            return Err(diverged(format!("it took [{then}] and now takes [{now}]")));
        }
        (self.ledger).stepped(&self.machine, step.at, step.key.clone());
        Ok(taken)
    }
}

pub(in crate::run) fn arm_names(chart: &Chart, moves: &[Move]) -> Vec<String> {
    let name = |each: &Move| match *each {
        Move::Take(arm) => Some(chart.arm_name(arm)),
        _ => None,
    };
    moves.iter().filter_map(name).collect()
}

pub(in crate::run) fn base<'a, M: Definition>(
    machine: &Machine<M>,
    ledger: Cow<'a, Ledger>,
) -> Result<Base<'a>, SnapshotError> {
    Ok(Base {
        format: FORMAT,
        snapshot: machine.snapshot()?,
        ledger,
        entered: Vec::new(),
        arms: Vec::new(),
    })
}

/// `None` while the machine holds what JSON cannot. Replay from the last one still gives that.
pub(in crate::run) fn checkpoint<M: Definition>(
    machine: &Machine<M>,
    ledger: &Ledger,
) -> Option<String> {
    serde_json::to_string(&base(machine, Cow::Borrowed(ledger)).ok()?).ok()
}

/// Refuses a run of another machine.
pub(in crate::run) fn check_machine<M: Definition>(run: &Summary) -> Result<(), Error> {
    if run.machine != M::chart().name {
        let (id, machine) = (run.id.clone(), run.machine.clone());
        return Err(Error::OtherMachine { id, machine });
    }
    Ok(())
}

pub(in crate::run) fn entries(stored: &Stored) -> Result<Vec<Entry>, Error> {
    let first = (stored.summary.length).saturating_sub(stored.entries.len() as u64);
    let parse = |(text, position): (&String, _)| Entry::parse(&stored.summary.id, position, text);
    stored.entries.iter().zip(first..).map(parse).collect()
}

/// The checkpoint or else the last base, and the entries after it.
pub(in crate::run) fn latest(stored: &Stored) -> Result<(Base<'static>, Vec<Entry>), Error> {
    let id = &stored.summary.id;
    let checkpoint = stored.checkpoint.as_deref();
    let mut base = (checkpoint.map(|text| Base::parse_checkpoint(id, text))).transpose()?;
    let mut tail = Vec::new();
    for entry in entries(stored)? {
        match entry {
            Entry::Base(later) => (base, tail) = (Some(*later), Vec::new()),
            other => tail.push(other),
        }
    }
    let base = base.ok_or_else(|| damaged(id, "the journal has no base"))?;
    Ok((base, tail))
}
