//! The proof of `#[only_after(Event)]`.
//!
//! Each part asks whether the state can be entered after something that spoils the approval, with
//! no new approval in between. It marks every leaf that may be active just after such a moment,
//! follows all arms but those of the event, and looks for an entry. Whenever a real run is spoiled
//! all its active leaves are marked, so it is enough that one region of a parallel state is not.

use super::flow::{Flow, Stage, node};
use super::search::{Found, Query, Seed};
use super::{Finding, Place, Report, spell};
use crate::{ArmId, Chart, EventId, Kind, Lint, ROOT, Scope, StateId, Trigger};

pub(super) fn check(flow: &Flow, reach: &Found, report: &mut Report) {
    let chart = flow.facts.chart;
    for (state, guarded) in chart.states.iter().enumerate() {
        for &event in &guarded.only_after {
            let proof = Proof {
                flow,
                chart,
                reach,
                state,
                event,
            };
            let place = Place::OnlyAfter(state, event);
            if let Some(message) = proof.unapproved_entry() {
                report.findings.push(Finding { place, message });
            } else if let Some(message) = proof.model_after_approval(report) {
                report.lint(place, Lint::ModelAfterApproval, &message);
            }
        }
    }
}

struct Proof<'a> {
    flow: &'a Flow<'a>,
    chart: &'a Chart,
    reach: &'a Found,
    state: StateId,
    event: EventId,
}

impl Proof<'_> {
    fn names(&self) -> (&str, &str) {
        let chart = self.chart;
        (
            &chart.states[self.state].name,
            &chart.events[self.event].name,
        )
    }

    fn approves(&self, arm: ArmId) -> bool {
        self.chart.arms[arm].trigger == Trigger::Event(self.event)
    }

    /// The arms that some run may take and that pass `test`.
    fn arms(&self, test: impl Fn(ArmId) -> bool) -> Vec<ArmId> {
        let arms = 0..self.chart.arms.len();
        arms.filter(|&arm| self.reach.has(self.flow.taken(arm)) && test(arm))
            .collect()
    }

    fn search(&self, seeds: &[Seed], loosely: bool, open: impl Fn(ArmId) -> bool) -> Found {
        self.flow.search(&Query {
            seeds,
            open: &|arm| self.reach.has(self.flow.taken(arm)) && open(arm),
            reach: Some(self.reach),
            loosely,
        })
    }

    /// All that may be active just after one of `arms`: what it enters, and the leaves that it
    /// does not leave, if they pass `stays`.
    fn after(&self, arms: &[ArmId], stays: impl Fn(StateId) -> bool) -> Vec<Seed> {
        let (facts, chart) = (self.flow.facts, self.chart);
        let mut seeds: Vec<Seed> = arms
            .iter()
            .map(|&it| (self.flow.taken(it), Some(it)))
            .collect();
        // For each state, an arm that may leave the leaves in it alone.
        let mut spared = vec![None; chart.states.len()];
        let mut climbed = vec![false; chart.states.len()];
        for &arm in arms {
            let mut at = match facts.scope[arm] {
                Some(Scope::Inside(state) | Scope::Region(state)) => state,
                None => {
                    spared[chart.arms[arm].state].get_or_insert(arm);
                    chart.arms[arm].state
                }
            };
            while at != ROOT && !std::mem::replace(&mut climbed[at], true) {
                let parent = facts.parent(at);
                if facts.kind(parent) == Kind::Parallel {
                    for region in chart.substates(parent).filter(|&it| it != at) {
                        spared[region].get_or_insert(arm);
                    }
                }
                at = parent;
            }
        }
        for state in 1..chart.states.len() {
            spared[state] = spared[state].or(spared[facts.parent(state)]);
            let active = node(Stage::Active, state);
            if spared[state].is_some()
                && facts.is_leaf(state)
                && self.reach.has(active)
                && stays(state)
            {
                seeds.push((active, spared[state]));
            }
        }
        seeds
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

    /// Describes an event that a model can send after the approval and before the state is left.
    /// It relies on every entry being approved.
    fn model_after_approval(&self, report: &Report) -> Option<String> {
        let (flow, facts, chart) = (self.flow, self.flow.facts, self.chart);
        let approvals = self.arms(|arm| self.approves(arm));
        let seeds = self.after(&approvals, |leaf| !self.is_left_on_approval(leaf));
        let approved = self.search(&seeds, false, |arm| {
            !(facts.contains(self.state, chart.arms[arm].state) && facts.leaves(arm, self.state))
        });
        // The states in which an approved machine may wait for input.
        let mut waits = vec![false; chart.states.len()];
        for state in (0..chart.states.len()).rev() {
            waits[state] = match facts.kind(state) {
                Kind::Compound => chart.substates(state).any(|child| waits[child]),
                Kind::Parallel => chart.substates(state).all(|region| waits[region]),
                _ => approved.is(Stage::Active, state) && facts.can_rest(state),
            };
        }
        let lint = Lint::ModelAfterApproval;
        let mut by_model = self.arms(|arm| {
            waits[chart.arms[arm].state]
                && match chart.arms[arm].trigger {
                    Trigger::Event(event) => {
                        !chart.events[event].host && !report.allows(Place::Event(event), lint)
                    }
                    Trigger::Returned(..) | Trigger::Said | Trigger::Failed => true,
                    _ => false,
                }
                && !report.allows(Place::Arm(arm), lint)
        });
        let (state, event) = self.names();
        let describe = |arm: ArmId, when: String, path: &[ArmId]| {
            let sent = chart.trigger_name(chart.arms[arm].trigger);
            let (does, help) = match chart.arms[arm].trigger {
                Trigger::Event(_) => ("send", format!("mark `{sent}` as `#[host]`, or take")),
                _ => ("set off", "take".to_owned()),
            };
            format!(
                "a model can {does} `{sent}` {when}\n\
                 note: {} could change or repeat what `{event}` approved\n\
                 help: {help} it only in states that `{event}` leaves",
                spell(chart, path)
            )
        };

        let inside = |&&arm: &&ArmId| facts.can_coexist(chart.arms[arm].state, self.state);
        if let Some(&arm) = by_model.iter().find(inside).filter(|_| waits[self.state]) {
            return Some(describe(arm, format!("while `{state}` is active"), &[arm]));
        }
        by_model.retain(|&arm| !self.approves(arm));
        let seeds = self.after(&by_model, |leaf| waits[leaf]);
        let found = self.search(&seeds, false, |arm| !self.approves(arm));
        let (arm, path) = found.path(flow, node(Stage::Entered, self.state));
        Some(describe(
            arm?,
            format!("between `{event}` and `{state}`"),
            &path,
        ))
    }

    /// Whether the event is sure to leave `leaf`. Its arms must keep to their own region, or an
    /// earlier region's could win over them.
    fn is_left_on_approval(&self, leaf: StateId) -> bool {
        let facts = self.flow.facts;
        let mut around = self.chart.lineage(leaf);
        let parallel = around.find(|&at| facts.kind(at) == Kind::Parallel);
        let mut arms = facts.arms[leaf].clone().filter(|&arm| self.approves(arm));
        facts.is_left_by(leaf, Trigger::Event(self.event))
            && arms.all(|arm| {
                parallel.is_none_or(|it| {
                    !facts.leaves(arm, it) && facts.scope[arm] != Some(Scope::Inside(it))
                })
            })
    }
}
