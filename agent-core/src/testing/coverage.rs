//! Which states and arms were never taken.

use std::fmt;

use agent_chart::{ArmId, Chart, StateId};

use crate::machine::{Definition, Move, Persist};
use crate::run::{self, History};

/// The states and arms of one machine that a set of runs took. Its `Display` lists the rest.
#[derive(Clone)]
pub struct Coverage {
    chart: &'static Chart,
    entered: Vec<bool>,
    taken: Vec<bool>,
}

impl Coverage {
    /// The coverage of no run at all.
    pub fn of<M: Definition>() -> Self {
        let chart = M::chart();
        Coverage {
            chart,
            entered: vec![false; chart.states.len()],
            taken: vec![false; chart.arms.len()],
        }
    }

    /// Counts the moves of a [`Step`](crate::machine::Step), of an observed
    /// [`Transition`](run::Transition), or of
    /// [`Machine::opening`](crate::Machine::opening).
    ///
    /// # Panics
    /// It may, if they are another machine's.
    pub fn add(&mut self, moves: &[Move]) {
        for each in moves {
            match *each {
                Move::Enter(state) | Move::Exit(state) => self.entered[state] = true,
                Move::Take(arm) => self.taken[arm] = true,
            }
        }
    }

    /// Counts all that a stored run did, by replaying it.
    ///
    /// # Errors
    /// If the run no longer replays as it ran.
    ///
    /// # Panics
    /// If it is another machine's.
    pub fn add_run<M: Persist>(&mut self, history: &History<M>) -> Result<(), run::Error> {
        let name = &self.chart.name;
        assert!(
            std::ptr::eq(self.chart, M::chart()),
            "this is the coverage of {name}"
        );
        let mut replay = history.replay()?;
        self.add(&replay.moves());
        while replay.advance()?.is_some() {
            self.add(&replay.moves());
        }
        Ok(())
    }

    /// The names of the states that were never entered. History states are never active, and are
    /// not counted.
    pub fn missed_states(&self) -> Vec<&'static str> {
        let chart = self.chart;
        let missed = self.states().filter(|&state| !self.entered[state]);
        missed.map(|state| &chart.states[state].name[..]).collect()
    }

    /// The arms that were never taken, each as `Judging --Revise--> Drafting`, with its pattern and
    /// guard if it has them.
    pub fn missed_arms(&self) -> Vec<String> {
        let missed = (0..self.taken.len()).filter(|&arm| !self.taken[arm]);
        missed.map(|arm| self.describe(arm)).collect()
    }

    /// Whether every state was entered and every arm taken.
    pub fn is_full(&self) -> bool {
        !self.taken.contains(&false) && self.states().all(|state| self.entered[state])
    }

    fn states(&self) -> impl Iterator<Item = StateId> + '_ {
        (1..self.entered.len()).filter(|&state| !self.chart.states[state].kind.is_history())
    }

    fn describe(&self, id: ArmId) -> String {
        let arm = &self.chart.arms[id];
        let pattern = arm.pattern.iter().map(|it| format!(" on {it}"));
        let guard = arm.guard.iter().map(|it| format!(" if {it}"));
        self.chart.arm_name(id) + &pattern.chain(guard).collect::<String>()
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (missed_states, missed_arms) = (self.missed_states(), self.missed_arms());
        let (states, arms) = (self.states().count(), self.taken.len());
        let (entered, taken) = (states - missed_states.len(), arms - missed_arms.len());
        write!(
            f,
            "{entered} of {states} states entered, {taken} of {arms} arms taken"
        )?;
        for state in missed_states {
            write!(f, "\n  never entered: {state}")?;
        }
        missed_arms
            .iter()
            .try_for_each(|arm| write!(f, "\n  never taken: {arm}"))
    }
}

impl fmt::Debug for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
