//! Where the proofs start their searches: all that may be active at some moment of a run.

use super::flow::{Flow, Link, Stage, node};
use super::search::{Found, Query, Seed, flood};
use crate::{Access, ArmId, Kind, ROOT, Scope, State, StateId};

/// For each state, one of some chosen states that can be active with it.
pub(super) struct Company {
    /// The state itself, or one inside it.
    pub inside: Vec<Option<StateId>>,
    /// The state itself, one around it, or one in another region.
    pub around: Vec<Option<StateId>>,
}

impl Flow<'_> {
    /// All that may be active just after one of `arms`: what it enters, and the leaves that it
    /// does not leave, if they pass `stays`.
    pub fn after(
        &self,
        reach: &Found,
        arms: &[ArmId],
        stays: impl Fn(StateId) -> bool,
    ) -> Vec<Seed> {
        let (facts, chart) = (self.facts, self.facts.chart);
        let mut seeds: Vec<Seed> = arms.iter().map(|&it| (self.taken(it), Some(it))).collect();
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
            if spared[state].is_some() && facts.is_leaf(state) && reach.has(active) && stays(state)
            {
                seeds.push((active, spared[state]));
            }
        }
        seeds
    }

    pub fn company(&self, is_chosen: impl Fn(StateId) -> bool) -> Company {
        let (facts, chart) = (self.facts, self.facts.chart);
        let states = 0..chart.states.len();
        let mut around = Vec::from_iter(states.clone().map(|it| is_chosen(it).then_some(it)));
        let mut inside = around.clone();
        for state in states.clone().skip(1).rev() {
            let parent = facts.parent(state);
            inside[parent] = inside[parent].or(inside[state]);
        }
        for state in states.skip(1) {
            let parent = facts.parent(state);
            around[state] = around[state].or(around[parent]);
            if facts.kind(parent) == Kind::Parallel && inside[parent].is_some() {
                let mut others = chart.substates(parent).filter(|&it| it != state);
                around[state] = around[state].or_else(|| others.find_map(|it| inside[it]));
            }
        }
        Company { inside, around }
    }

    /// All that may be active while the machine waits for input in one of the chosen states.
    pub fn beside(&self, reach: &Found, company: &Company) -> Vec<Seed> {
        let facts = self.facts;
        let states = (1..company.around.len()).filter(|&it| company.around[it].is_some());
        let leaves = states.filter(|&it| facts.is_leaf(it) && facts.can_rest(it));
        let active = leaves.map(|leaf| node(Stage::Active, leaf));
        Vec::from_iter(active.filter(|&it| reach.has(it)).map(|it| (it, None)))
    }

    /// All that may follow `seeds`.
    pub fn onward(&self, reach: &Found, seeds: &[Seed]) -> Found {
        self.search(&Query {
            seeds,
            open: &|arm| reach.has(self.taken(arm)),
            reach: Some(reach),
            loosely: false,
        })
    }

    /// For each arm, whether it may run code that passes `test`: its own, or that of a state which it
    /// leaves or enters. Leaving or entering a state that passes `counts` is enough too.
    pub fn arms_that_run(
        &self,
        test: impl Fn(&Access) -> bool,
        counts: impl Fn(&State) -> bool,
    ) -> Vec<bool> {
        let (facts, chart) = (self.facts, self.facts.chart);
        let states = &chart.states;
        let mut enters = vec![false; self.next.len()];
        let mut before = Vec::new();
        for state in (0..states.len()).filter(|&it| test(&states[it].entry) || counts(&states[it]))
        {
            if before.is_empty() {
                before = self.entries_backward();
            }
            flood(&before, &mut enters, node(Stage::Entered, state));
        }
        let on_exit = self.company(|it| test(&states[it].exit) || counts(&states[it]));
        let leaves = |arm: ArmId| {
            let top = match facts.scope[arm] {
                None => return false,
                Some(Scope::Region(region)) => return on_exit.inside[region].is_some(),
                Some(Scope::Inside(kept)) => kept,
            };
            let mut lineage = chart.lineage(chart.arms[arm].state);
            match lineage.find(|&at| at != ROOT && facts.parent(at) == top) {
                Some(child) if facts.kind(top) == Kind::Compound => on_exit.inside[child].is_some(),
                _ => chart.substates(top).any(|it| on_exit.inside[it].is_some()),
            }
        };
        let arms = chart.arms.iter().enumerate();
        Vec::from_iter(
            arms.map(|(id, arm)| test(&arm.access) || enters[self.taken(id)] || leaves(id)),
        )
    }

    /// For each node, those that lead to it with no arm in between.
    fn entries_backward(&self) -> Vec<Vec<usize>> {
        let mut before = vec![Vec::new(); self.next.len()];
        for (from, links) in self.next.iter().enumerate() {
            for &(to, link) in links {
                if link != Link::Accompanies && self.arm_at(to).is_none() {
                    before[to].push(from);
                }
            }
        }
        before
    }
}
