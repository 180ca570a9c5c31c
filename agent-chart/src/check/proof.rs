//! The proof of `#[only_after(Event)]` on a state: its order here, and what may come after the
//! event in [`inflow`](super::inflow).
//!
//! Each part asks whether the state can be entered after something that spoils the approval, with
//! no new approval in between. It marks every leaf that may be active just after such a moment,
//! follows all arms but those of the event, and looks for an entry. Whenever a real run is spoiled
//! all its active leaves are marked, so it is enough that one region of a parallel state is not.

use super::flow::{Flow, Stage, node};
use super::search::{Found, Query, Seed};
use super::{Place, Report, spell};
use crate::{ArmId, Chart, EventId, ROOT, StateId, Trigger};

/// The events among `misnamed` have a finding of their own.
pub(super) fn check(flow: &Flow, reach: &Found, misnamed: &[EventId], report: &mut Report) {
    let chart = flow.facts.chart;
    for (state, guarded) in chart.states.iter().enumerate() {
        for &event in guarded
            .only_after
            .iter()
            .filter(|it| !misnamed.contains(it))
        {
            let proof = Proof {
                flow,
                chart,
                reach,
                state,
                event,
            };
            match proof.unapproved_entry() {
                Some(message) => report.error(Place::OnlyAfter(state, event), message),
                None => proof.check_inflow(report),
            }
        }
    }
}

pub(super) struct Proof<'a> {
    pub flow: &'a Flow<'a>,
    pub chart: &'a Chart,
    pub reach: &'a Found,
    pub state: StateId,
    pub event: EventId,
}

impl Proof<'_> {
    pub fn names(&self) -> (&str, &str) {
        let chart = self.chart;
        (
            &chart.states[self.state].name,
            &chart.events[self.event].name,
        )
    }

    pub fn approves(&self, arm: ArmId) -> bool {
        self.chart.arms[arm].trigger == Trigger::Event(self.event)
    }

    /// The arms that some run may take and that pass `test`.
    pub fn arms(&self, test: impl Fn(ArmId) -> bool) -> Vec<ArmId> {
        let arms = 0..self.chart.arms.len();
        arms.filter(|&arm| self.reach.has(self.flow.taken(arm)) && test(arm))
            .collect()
    }

    pub fn after(&self, arms: &[ArmId], stays: impl Fn(StateId) -> bool) -> Vec<Seed> {
        self.flow.after(self.reach, arms, stays)
    }

    pub fn search(&self, seeds: &[Seed], loosely: bool, open: impl Fn(ArmId) -> bool) -> Found {
        self.flow.search(&Query {
            seeds,
            open: &|arm| self.reach.has(self.flow.taken(arm)) && open(arm),
            reach: Some(self.reach),
            loosely,
        })
    }

    /// Describes an entry that the event did not precede, from the start or since the last exit.
    fn unapproved_entry(&self) -> Option<String> {
        let (flow, facts, chart) = (self.flow, self.flow.facts, self.chart);
        let ((state, event), entered) = (self.names(), node(Stage::Entered, self.state));
        let unapproved = |arm| !self.approves(arm);

        let from_start = self.search(&[(node(Stage::Named, ROOT), None)], false, unapproved);
        if from_start.has(entered) {
            let (_, path) = from_start.path(flow, entered);
            let how = if path.is_empty() {
                format!("the machine starts in it\nhelp: start in a state that waits for `{event}`")
            } else {
                format!(
                    "from the start, by {}{}\n\
                     help: send this path through a state that waits for `{event}`",
                    spell(chart, &path),
                    self.remarks(&path),
                )
            };
            return Some(format!(
                "`{state}` can be entered without `{event}`\nnote: {how}"
            ));
        }

        let exits = self.arms(|arm| {
            facts.leaves(arm, self.state)
                && facts.can_coexist(chart.arms[arm].state, self.state)
                && unapproved(arm)
        });
        if !self.reach.has(entered) || exits.is_empty() {
            return None;
        }
        let mut seeds = self.after(&exits, |_| true);
        // A completion that was queued before an exit may be answered after it, in the same step.
        let mut late = exits;
        late.retain(|&arm| facts.internal[arm]);
        let same_step = self.search(&self.after(&late, |_| true), true, |arm| {
            facts.internal[arm] && unapproved(arm)
        });
        let answers = self.arms(|it| chart.arms[it].trigger == Trigger::Done);
        let answers = answers.into_iter().map(|arm| flow.taken(arm));
        let answers: Vec<_> = answers.filter(|&taken| same_step.has(taken)).collect();
        let mut found = self.search(&seeds, false, unapproved);
        let mut queued = "";
        if !found.has(entered) && !answers.is_empty() {
            seeds.extend(answers.iter().map(|&at| (at, same_step.path(flow, at).0)));
            found = self.search(&seeds, false, unapproved);
            queued = "\nnote: a completion from before the exit may still be queued after it";
        }
        found.has(entered).then(|| {
            let (_, path) = found.path(flow, entered);
            format!(
                "`{state}` can be entered again without a new `{event}`\n\
                 note: it is left and entered again by {}{}{queued}\n\
                 help: if this is a retry, put the states of the loop inside one parent state, and move `#[only_after({event})]` to that\n\
                 help: otherwise send this path through a state that waits for `{event}`",
                spell(chart, &path),
                self.remarks(&path),
            )
        })
    }

    /// Explains how the last arm of a path enters the state, if it does not name it.
    fn remarks(&self, path: &[ArmId]) -> String {
        let chart = self.chart;
        let Some(target) = path.last().and_then(|&arm| chart.arms[arm].target) else {
            return String::new();
        };
        let (state, named) = (self.names().0, &chart.states[target].name);
        if target == self.state {
            String::new()
        } else if chart.states[target].kind.is_history() {
            format!("\nnote: the history state `{named}` can lead into `{state}`")
        } else {
            format!("\nnote: entering `{named}` enters `{state}`")
        }
    }
}
