//! The graph of what may follow what. Every guard may be true, and may be false.

use super::facts::{Dead, Facts};
use crate::{ArmId, Kind, ROOT, Scope, StateId, Trigger};

pub(super) type Node = usize;

/// The things that can happen to a state. Each has a node, as has the taking of each arm.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// It is entered with nothing inside it named, so its initial states follow.
    Named,
    /// It is entered, in any way.
    Entered,
    /// It is active. A parallel state is so only when all of its regions are.
    Active,
    /// It is complete. A parallel state is so only when all of its regions are.
    Complete,
}

const STAGES: [Stage; 4] = [Stage::Named, Stage::Entered, Stage::Active, Stage::Complete];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Link {
    /// The first node is enough for the second.
    Causes,
    /// History: it is enough, if this state is ever entered.
    Restores(StateId),
    /// The arm may be taken while the state is active, though that is not enough for it: it
    /// belongs to one region and leaves them all, or it answers a completion late.
    Accompanies,
}

pub(super) struct Flow<'a> {
    pub facts: &'a Facts<'a>,
    pub next: Vec<Vec<(Node, Link)>>,
    /// How many of the nodes before each it needs.
    pub needs: Vec<usize>,
}

pub(super) fn node(stage: Stage, state: StateId) -> Node {
    state * STAGES.len() + stage as usize
}

impl<'a> Flow<'a> {
    pub fn of(facts: &'a Facts<'a>) -> Self {
        let chart = facts.chart;
        let nodes = chart.states.len() * STAGES.len() + chart.arms.len();
        let mut flow = Flow {
            facts,
            next: vec![Vec::new(); nodes],
            needs: vec![1; nodes],
        };
        (0..chart.states.len()).for_each(|state| flow.add_state(state));
        (0..chart.arms.len()).for_each(|arm| flow.add_arm(arm));
        flow
    }

    pub fn taken(&self, arm: ArmId) -> Node {
        self.facts.chart.states.len() * STAGES.len() + arm
    }

    /// The arm whose taking this node stands for.
    pub fn arm_at(&self, node: Node) -> Option<ArmId> {
        node.checked_sub(self.taken(0))
    }

    /// The state that this node is a stage of.
    pub fn state_at(&self, node: Node) -> Option<StateId> {
        (node < self.taken(0)).then_some(node / STAGES.len())
    }

    fn causes(&mut self, from: Node, to: Node) {
        self.next[from].push((to, Link::Causes));
    }

    fn add_state(&mut self, state: StateId) {
        let facts = self.facts;
        let (kind, parent) = (facts.kind(state), facts.parent(state));
        let [named, entered, active, complete] = STAGES.map(|stage| node(stage, state));
        self.causes(named, entered);
        match kind {
            Kind::Atomic => self.causes(named, active),
            Kind::Terminal => {
                self.causes(named, active);
                self.causes(active, complete);
            }
            Kind::Compound => self.enter_initial(named, state),
            Kind::Parallel => {
                self.enter_initial(named, state);
                self.needs[active] = facts.chart.substates(state).count();
                self.needs[complete] = self.needs[active];
            }
            Kind::History | Kind::DeepHistory => return self.add_history(state),
        }
        if state == ROOT {
            return;
        }
        self.causes(active, node(Stage::Active, parent));
        if kind == Kind::Terminal || facts.kind(parent) == Kind::Parallel {
            self.causes(complete, node(Stage::Complete, parent));
        }
    }

    fn enter_initial(&mut self, from: Node, state: StateId) {
        let chart = self.facts.chart;
        match (self.facts.kind(state), chart.states[state].initial) {
            (Kind::Compound, Some(initial)) => self.enter(from, state, initial),
            _ => (chart.substates(state)).for_each(|it| self.causes(from, node(Stage::Named, it))),
        }
    }

    fn add_history(&mut self, history: StateId) {
        let facts = self.facts;
        let (parent, from) = (facts.parent(history), node(Stage::Named, history));
        match facts.chart.states[history].initial {
            Some(default) => self.enter(from, parent, default),
            None => self.enter_initial(from, parent),
        }
        let deep = facts.kind(history) == Kind::DeepHistory;
        for held in facts.subtree(parent).skip(1) {
            if facts.kind(held).is_history() || !deep && facts.parent(held) != parent {
                continue;
            }
            let stage = if deep && !facts.is_leaf(held) {
                Stage::Entered
            } else {
                Stage::Named
            };
            self.next[from].push((node(stage, held), Link::Restores(held)));
        }
    }

    /// Enters `target`, the states between `kept` and it, and the other regions on the way.
    fn enter(&mut self, from: Node, kept: StateId, target: StateId) {
        let facts = self.facts;
        self.causes(from, node(Stage::Named, target));
        let mut at = target;
        while at != kept && at != ROOT {
            let parent = facts.parent(at);
            if facts.kind(parent) == Kind::Parallel && !facts.kind(at).is_history() {
                for region in facts.chart.substates(parent).filter(|&it| it != at) {
                    self.causes(from, node(Stage::Named, region));
                }
            }
            if parent != kept {
                self.causes(from, node(Stage::Entered, parent));
            }
            at = parent;
        }
    }

    fn add_arm(&mut self, id: ArmId) {
        let facts = self.facts;
        let (arm, taken) = (&facts.chart.arms[id], self.taken(id));
        let active = node(Stage::Active, arm.state);
        // A `done!()` that can never fire is open only to the checks that pretend that it can.
        if arm.trigger == Trigger::Done && !matches!(facts.dead[id], Some(Dead::NeverDone)) {
            self.causes(node(Stage::Complete, arm.state), taken);
            if facts.late_done[arm.state] {
                self.next[active].push((taken, Link::Accompanies));
            }
        } else {
            self.causes(active, taken);
        }
        let (Some(target), Some(scope)) = (arm.target, facts.scope[id]) else {
            return;
        };
        match scope {
            Scope::Inside(kept) => self.enter(taken, kept, target),
            Scope::Region(region) => self.causes(taken, node(Stage::Named, region)),
        }
        let mut inner = arm.state;
        while facts.leaves(id, inner) {
            let outer = facts.parent(inner);
            if facts.kind(outer) == Kind::Parallel && scope != Scope::Region(inner) {
                self.next[node(Stage::Active, outer)].push((taken, Link::Accompanies));
            }
            inner = outer;
        }
    }
}
