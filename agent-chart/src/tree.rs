//! Questions about a chart's nesting: what contains what, and what an arm leaves.

use crate::{ArmId, Chart, Kind, ROOT, ResultPattern, StateId, Trigger, WaitId, WaitKind};

/// The part of the active states that an arm replaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Everything inside this state, which itself stays.
    Inside(StateId),
    /// This region and everything inside it. Its sibling regions stay.
    Region(StateId),
}

impl Chart {
    /// The state with this name.
    pub fn state_named(&self, name: &str) -> Option<StateId> {
        (1..self.states.len()).find(|&state| self.states[state].name == name)
    }

    /// `state`, its parent, and so on up to [`ROOT`].
    pub fn lineage(&self, state: StateId) -> impl Iterator<Item = StateId> + '_ {
        std::iter::successors(Some(state), |&at| {
            (at != ROOT).then(|| self.states[at].parent)
        })
    }

    /// Whether `inner` is `outer` or is declared inside it.
    pub fn contains(&self, outer: StateId, inner: StateId) -> bool {
        self.lineage(inner).any(|at| at == outer)
    }

    /// The children of `state` that can be active, which is all but its history states.
    pub fn substates(&self, state: StateId) -> impl DoubleEndedIterator<Item = StateId> + '_ {
        let children = self.states[state].children.iter().copied();
        children.filter(|&child| !self.states[child].kind.is_history())
    }

    /// The arms that `state` declares, in the order that they are tried.
    pub fn arms_of(&self, state: StateId) -> std::ops::Range<ArmId> {
        let first_from = |state| self.arms.partition_point(|arm| arm.state < state);
        first_from(state)..first_from(state + 1)
    }

    /// The actor calls, timers and model that `state` starts.
    pub fn waits_of(&self, state: StateId) -> std::ops::Range<WaitId> {
        let first_from = |state| self.waits.partition_point(|wait| wait.state < state);
        first_from(state)..first_from(state + 1)
    }

    /// The innermost state that contains both.
    pub fn common_ancestor(&self, one: StateId, other: StateId) -> StateId {
        let mut shared = self.lineage(one).filter(|&at| self.contains(at, other));
        shared.next().unwrap_or(ROOT)
    }

    /// Whether the two states are in different regions of one parallel state.
    pub fn are_orthogonal(&self, one: StateId, other: StateId) -> bool {
        let shared = self.common_ancestor(one, other);
        shared != one && shared != other && self.states[shared].kind == Kind::Parallel
    }

    /// What an arm of `source` that names `target` leaves and enters again.
    ///
    /// An arm leaves as little as it can: the target if that is active, and whatever stands in
    /// the target's way. So it never disturbs the siblings of a region that holds its target.
    pub fn scope(&self, source: StateId, target: StateId) -> Scope {
        let is_parallel = |state: StateId| self.states[state].kind == Kind::Parallel;
        let mut kept = self.common_ancestor(source, target);
        if kept == target {
            kept = self.states[target].parent;
        }
        while is_parallel(kept) {
            let mut toward = self.lineage(target);
            let region = toward.find(|&at| self.states[at].parent == kept);
            match region {
                Some(region) if self.states[region].kind.is_history() => break,
                Some(region) if region != target => kept = region,
                _ => return Scope::Region(target),
            }
        }
        Scope::Inside(kept)
    }

    /// The greatest sum of `weight` over states that can be active together.
    pub fn most_at_once(&self, weight: impl Fn(StateId) -> usize) -> usize {
        let mut most = vec![0; self.states.len()];
        for (id, state) in self.states.iter().enumerate().rev() {
            let inner = self.substates(id).map(|child| most[child]);
            let inner = match state.kind {
                Kind::Parallel => inner.sum(),
                _ => inner.max().unwrap_or(0),
            };
            most[id] = weight(id) + inner;
        }
        most[ROOT]
    }

    /// The name of the actor that `wait` calls, `after` for a timer, or `model`.
    pub fn wait_name(&self, wait: WaitId) -> &str {
        match self.waits[wait].kind {
            WaitKind::Actor(actor) => &self.actors[actor].name,
            WaitKind::Timer(_) => "after",
            WaitKind::Model(_) => "model",
        }
    }

    /// A short name for a trigger: `Revise`, `write_draft: Err`, `after`, `done` or `always`.
    pub fn trigger_name(&self, trigger: Trigger) -> String {
        match trigger {
            Trigger::Event(event) => self.events[event].name.clone(),
            Trigger::Always => "always".to_owned(),
            Trigger::Done => "done".to_owned(),
            Trigger::Timer(wait) | Trigger::Actor(wait, ResultPattern::Any) => {
                self.wait_name(wait).to_owned()
            }
            Trigger::Actor(wait, outcome) => format!("{}: {outcome:?}", self.wait_name(wait)),
            Trigger::Tool(tool) | Trigger::SharedTool(tool) => self.tools[tool].name.clone(),
            Trigger::Returned(offer, outcome) => {
                let tool = self.trigger_name(self.arms[offer].trigger);
                match outcome {
                    ResultPattern::Any => tool,
                    outcome => format!("{tool}: {outcome:?}"),
                }
            }
            Trigger::Said => "said".to_owned(),
            Trigger::Failed => "failed".to_owned(),
        }
    }

    /// An arm as `Judging --Revise--> Drafting`, or `Judging --Note--` if it stays. The text
    /// does not change when docs, guards, bodies or other arms do.
    pub fn arm_name(&self, arm: ArmId) -> String {
        let arm = &self.arms[arm];
        let source = &self.states[arm.state].name;
        let trigger = self.trigger_name(arm.trigger);
        match arm.target {
            Some(target) => format!("{source} --{trigger}--> {}", self.states[target].name),
            None => format!("{source} --{trigger}--"),
        }
    }
}
