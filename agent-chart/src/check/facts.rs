//! What is certain of each state and arm from the declaration alone, without following any path.

use std::collections::HashMap;
use std::ops::Range;

use crate::{ArmId, Chart, Kind, ROOT, ResultPattern, Scope, StateId, Trigger};

/// Why an arm is never taken.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dead {
    /// This earlier arm of its state takes all that it would.
    Hidden(ArmId),
    /// This unguarded eventless arm fires before its state can wait for anything.
    Overtaken(ArmId),
    /// It waits for the completion of a state that has no terminal state to complete it.
    NeverDone,
}

pub(super) struct Facts<'a> {
    pub chart: &'a Chart,
    /// For each state, the id after the last state inside it.
    end: Vec<StateId>,
    /// For each state, the arms that it declares.
    pub arms: Vec<Range<ArmId>>,
    /// For each arm, what it leaves, or `None` if it stays.
    pub scope: Vec<Option<Scope>>,
    /// For each arm, why it is never taken.
    pub dead: Vec<Option<Dead>>,
    /// For each arm, whether it can fire later in a step than the input that began the step.
    pub internal: Vec<bool>,
    /// For each state, an unguarded eventless arm on it or around it.
    hurried: Vec<Option<ArmId>>,
    /// For each state, whether its terminal states are enough to complete it.
    pub completable: Vec<bool>,
    /// For each state, whether the machine can move while the state's completion is queued. Its
    /// `done!()` arms may then fire when it is no longer complete.
    pub late_done: Vec<bool>,
}

impl<'a> Facts<'a> {
    pub fn of(chart: &'a Chart) -> Self {
        let count = chart.states.len();
        let mut facts = Facts {
            chart,
            end: (1..=count).collect(),
            arms: (0..count).map(|state| chart.arms_of(state)).collect(),
            scope: (chart.arms.iter())
                .map(|arm| Some(chart.scope(arm.state, arm.target?)))
                .collect(),
            dead: vec![None; chart.arms.len()],
            internal: internal_arms(chart),
            hurried: vec![None; count],
            completable: vec![false; count],
            late_done: vec![false; count],
        };
        for (id, state) in chart.states.iter().enumerate().rev() {
            facts.end[state.parent] = facts.end[state.parent].max(facts.end[id]);
            let mut inside = chart.substates(id);
            facts.completable[id] = match state.kind {
                Kind::Compound => inside.any(|child| facts.kind(child) == Kind::Terminal),
                Kind::Parallel => inside.all(|region| facts.completable[region]),
                kind => kind == Kind::Terminal,
            };
        }
        for state in 0..count {
            let own = facts.arms[state].clone().find(|&arm| {
                chart.arms[arm].trigger == Trigger::Always && !chart.arms[arm].is_conditional()
            });
            facts.hurried[state] = own.or(facts.hurried[facts.parent(state)]);
            facts.find_dead_arms(state);
        }
        facts.find_late_completions();
        facts
    }

    pub fn kind(&self, state: StateId) -> Kind {
        self.chart.states[state].kind
    }

    pub fn parent(&self, state: StateId) -> StateId {
        self.chart.states[state].parent
    }

    pub fn is_leaf(&self, state: StateId) -> bool {
        matches!(self.kind(state), Kind::Atomic | Kind::Terminal)
    }

    pub fn is_live(&self, arm: ArmId) -> bool {
        self.dead[arm].is_none()
    }

    /// `state` and all the states inside it.
    pub fn subtree(&self, state: StateId) -> Range<StateId> {
        state..self.end[state]
    }

    pub fn contains(&self, outer: StateId, inner: StateId) -> bool {
        outer <= inner && inner < self.end[outer]
    }

    /// Whether the nesting lets both states be active at once.
    pub fn can_coexist(&self, one: StateId, other: StateId) -> bool {
        let mut shared = one;
        while !self.contains(shared, other) {
            shared = self.parent(shared);
        }
        shared == one || shared == other || self.kind(shared) == Kind::Parallel
    }

    /// Whether taking `arm` leaves `state`, if that is active.
    pub fn leaves(&self, arm: ArmId, state: StateId) -> bool {
        match self.scope[arm] {
            Some(Scope::Inside(kept)) => kept != state && self.contains(kept, state),
            Some(Scope::Region(region)) => self.contains(region, state),
            None => false,
        }
    }

    /// Whether a step can end in this leaf with the machine still running.
    pub fn can_rest(&self, leaf: StateId) -> bool {
        let parent = self.parent(leaf);
        let completes = self.kind(leaf) == Kind::Terminal && self.kind(parent) == Kind::Compound;
        let moves_on = completes && (parent == ROOT || self.is_left_by(parent, Trigger::Done));
        self.hurried[leaf].is_none() && !moves_on
    }

    /// Whether `trigger` is sure to select one of the arms of `state`, and each that it may
    /// select names a state.
    pub fn is_left_by(&self, state: StateId, trigger: Trigger) -> bool {
        let arms = self.chart.arms[self.arms[state].clone()].iter();
        arms.filter(|arm| arm.trigger == trigger)
            .take_while(|arm| arm.target.is_some())
            .any(|arm| !arm.is_conditional())
    }

    fn find_dead_arms(&mut self, state: StateId) {
        // The first unguarded arm for each trigger and pattern.
        let mut takers: HashMap<(Trigger, Option<&str>), ArmId> = HashMap::new();
        for id in self.arms[state].clone() {
            let arm = &self.chart.arms[id];
            let key = (arm.trigger, arm.pattern.as_deref());
            let taker = |trigger| takers.get(&(trigger, None)).copied();
            let (result, outcome) = match arm.trigger {
                Trigger::Actor(wait, outcome) => (wait, Some(outcome)),
                Trigger::Returned(offer, outcome) => (offer, Some(outcome)),
                _ => (0, None),
            };
            let taker_of = |outcome| match arm.trigger {
                Trigger::Actor(..) => taker(Trigger::Actor(result, outcome)),
                _ => taker(Trigger::Returned(result, outcome)),
            };
            let earlier = taker(arm.trigger).or_else(|| match outcome? {
                ResultPattern::Any => {
                    Some(taker_of(ResultPattern::Ok)?.max(taker_of(ResultPattern::Err)?))
                }
                ResultPattern::Ok | ResultPattern::Err => taker_of(ResultPattern::Any),
                ResultPattern::Unknown => None,
            });
            let earlier = earlier.or_else(|| key.1.and_then(|_| takers.get(&key).copied()));
            self.dead[id] = match (earlier, self.hurried[state]) {
                (Some(earlier), _) => Some(Dead::Hidden(earlier)),
                (_, Some(eventless)) if arm.trigger != Trigger::Always => {
                    Some(Dead::Overtaken(eventless))
                }
                _ if arm.trigger == Trigger::Done && !self.completable[state] => {
                    Some(Dead::NeverDone)
                }
                _ => None,
            };
            if arm.guard.is_none() {
                takers.entry(key).or_insert(id);
            }
        }
    }

    /// A completion is handled where it arose unless an eventless arm, a raised event or another
    /// completion comes first, in a state that is active beside the completed one.
    fn find_late_completions(&mut self) {
        let (chart, count) = (self.chart, self.chart.states.len());
        // Whether each state has an internal arm that moves: on its completion, or otherwise.
        let (mut on_done, mut otherwise) = (vec![false; count], vec![false; count]);
        for (id, arm) in chart.arms.iter().enumerate() {
            if self.internal[id] && self.is_live(id) && arm.target.is_some() {
                match arm.trigger {
                    Trigger::Done => on_done[arm.state] = true,
                    _ => otherwise[arm.state] = true,
                }
            }
        }
        // How many children hold such an arm, and whether one of a state's regions declares one.
        let (mut busy_children, mut in_region) = (vec![0; count], vec![false; count]);
        let mut busy = vec![false; count];
        for state in (1..count).rev() {
            let (own, parent) = (on_done[state] || otherwise[state], self.parent(state));
            busy[state] = own || busy_children[state] > 0;
            busy_children[parent] += usize::from(busy[state]);
            in_region[parent] |= self.kind(parent) == Kind::Parallel && (own || in_region[state]);
        }
        let mut outside = vec![false; count];
        for state in 1..count {
            let parent = self.parent(state);
            let beside = self.kind(parent) == Kind::Parallel
                && busy_children[parent] > usize::from(busy[state]);
            let above = otherwise[parent] || on_done[parent] && self.late_done[parent];
            outside[state] = outside[parent] || beside || above;
            self.late_done[state] = outside[state] || otherwise[state] || in_region[state];
        }
    }
}

fn internal_arms(chart: &Chart) -> Vec<bool> {
    let mut raised = vec![false; chart.events.len()];
    let by_states = (chart.states.iter()).flat_map(|it| [&it.entry_raises, &it.exit_raises]);
    let by_arms = chart.arms.iter().map(|arm| &arm.raises);
    for &event in by_states.chain(by_arms).flatten() {
        raised[event] = true;
    }
    (chart.arms.iter())
        .map(|arm| match arm.trigger {
            Trigger::Event(event) => raised[event],
            Trigger::Always | Trigger::Done => true,
            Trigger::Actor(..) | Trigger::Timer(_) => false,
            // The machine has settled before a model's work is looked at.
            Trigger::Tool(_)
            | Trigger::SharedTool(_)
            | Trigger::Returned(..)
            | Trigger::Said
            | Trigger::Failed => false,
        })
        .collect()
}
