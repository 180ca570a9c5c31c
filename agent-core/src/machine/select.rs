//! Reads a machine: which states are active, and which arms an input takes.

use std::ops::ControlFlow;

use agent_chart::table::{MAX_REGIONS, signal};
use agent_chart::{ArmId, Kind, ROOT, StateId};
use arrayvec::ArrayVec;

use super::constant::as_constant;
use super::definition::{Choice, Definition, GuardInput};

/// The arms that one input takes, in the order that their bodies run.
pub(super) trait Selection: Default {
    fn add<M: Definition>(&mut self, arm: ArmId);
    fn arms(&self) -> &[ArmId];
}

/// For a machine without regions, where an input takes one arm at most.
#[derive(Default)]
pub(super) struct One(Option<ArmId>);

impl Selection for One {
    #[inline(always)]
    fn add<M: Definition>(&mut self, arm: ArmId) {
        self.0 = Some(arm);
    }

    #[inline(always)]
    fn arms(&self) -> &[ArmId] {
        self.0.as_slice()
    }
}

/// Each region gives an arm, and for eventless arms so may each parallel state around it.
#[derive(Default)]
pub(super) struct Many {
    arms: ArrayVec<ArmId, MAX_REGIONS>,
    /// No arm so far leaves this state or a later one. Regions are asked in order, so most arms
    /// lie past it and need no comparing with the others.
    reach: StateId,
}

impl Selection for Many {
    fn add<M: Definition>(&mut self, arm: ArmId) {
        let (table, earlier) = (M::TABLE, &mut self.arms);
        let leaves = table.leaves(arm);
        let overlaps = |&other: &ArmId| {
            let other = table.leaves(other);
            other.start < leaves.end && leaves.start < other.end
        };
        if leaves.end > 0 && leaves.start < self.reach && earlier.iter().any(overlaps) {
            return;
        }
        // An arm that stays and uses state data must run while that data still exists.
        let source = table.source(arm);
        let takes_its_data = |&other: &ArmId| table.leaves(other).contains(&source);
        let place = (table.uses_data(arm) && source < self.reach)
            .then(|| earlier.iter().position(takes_its_data))
            .flatten();
        earlier.insert(place.unwrap_or(earlier.len()), arm);
        self.reach = self.reach.max(leaves.end);
    }

    fn arms(&self) -> &[ArmId] {
        &self.arms
    }
}

/// The innermost active state at or under the active state `top`, short of any regions.
#[inline(always)]
pub(super) fn tip<M: Definition>(state: &M::State, top: StateId) -> StateId {
    if top == ROOT {
        return M::tip(state, ROOT);
    }
    let table = M::TABLE;
    let mut anchor = top;
    if table.parallel {
        while anchor != ROOT && !table.is_parallel(table.parent(anchor)) {
            anchor = table.parent(anchor);
        }
        if table.kind(top) != Kind::Compound {
            return top;
        }
    } else {
        anchor = ROOT;
    }
    M::tip(state, anchor)
}

/// The child of `parent` that is `inner` or holds it.
#[inline(always)]
pub(super) fn child_toward<M: Definition>(parent: StateId, mut inner: StateId) -> StateId {
    for _ in 1..M::TABLE.depth {
        if M::TABLE.parent(inner) == parent {
            break;
        }
        inner = M::TABLE.parent(inner);
    }
    inner
}

/// Visits the active states inside `top`, parents first, in declaration order.
pub(super) fn visit<M: Definition, B>(
    state: &M::State,
    top: StateId,
    visitor: &mut impl FnMut(StateId) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let (mut at, tip) = (top, tip::<M>(state, top));
    while at != tip {
        at = child_toward::<M>(at, tip);
        visitor(at)?;
    }
    if M::TABLE.is_parallel(tip) {
        for region in M::TABLE.regions(tip) {
            visitor(region)?;
            visit::<M, B>(state, region, visitor)?;
        }
    }
    ControlFlow::Continue(())
}

/// Whether any active state passes `test`.
pub(super) fn any_active<M: Definition>(
    state: &M::State,
    mut test: impl FnMut(StateId) -> bool,
) -> bool {
    let mut visitor = |at| match test(at) {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    visit::<M, ()>(state, ROOT, &mut visitor).is_break()
}

/// Whether the active state `at` has come to its end.
pub(super) fn is_complete<M: Definition>(state: &M::State, at: StateId) -> bool {
    let table = M::TABLE;
    match table.kind(at) {
        Kind::Parallel => table.regions(at).all(|each| is_complete::<M>(state, each)),
        Kind::Compound => {
            let tip = tip::<M>(state, at);
            table.parent(tip) == at && table.kind(tip) == Kind::Terminal
        }
        kind => kind == Kind::Terminal,
    }
}

/// Offers an input to the active states, innermost first.
pub(super) struct Selector<'a, M: Definition, S> {
    context: &'a M,
    state: &'a M::State,
    cue: &'a GuardInput<'a, M>,
    pub(super) selection: S,
    /// The first state that had arms for the input and took none.
    pub(super) refuser: Option<StateId>,
}

impl<'a, M: Definition, S: Selection> Selector<'a, M, S> {
    #[inline(always)]
    pub(super) fn new(context: &'a M, state: &'a M::State, cue: &'a GuardInput<'a, M>) -> Self {
        Selector {
            context,
            state,
            cue,
            selection: S::default(),
            refuser: None,
        }
    }

    /// Offers the input to the one state `at`, and says whether that took it.
    #[inline(always)]
    pub(super) fn ask(&mut self, at: StateId) -> bool {
        match M::select(self.context, self.state, at, self.cue) {
            Choice::Take(arm) => {
                self.selection.add::<M>(arm);
                true
            }
            Choice::Refuse => {
                self.refuser.get_or_insert(at);
                false
            }
            Choice::Pass => false,
        }
    }

    /// Offers the input to `top` and the active states inside it, and says whether any took it.
    #[inline(always)]
    pub(super) fn search(&mut self, top: StateId) -> bool {
        let tip = tip::<M>(self.state, top);
        if M::TABLE.is_parallel(tip) && self.search_regions(tip) {
            return true;
        }
        as_constant::<M, _>(
            tip,
            M::TABLE.state_count(),
            #[cfg_attr(not(debug_assertions), inline(always))]
            |tip| self.climb(tip, top),
        )
    }

    /// Offers the input to `at` and its parents, as far as `top`.
    #[inline(always)]
    fn climb(&mut self, mut at: StateId, top: StateId) -> bool {
        for _ in 0..M::TABLE.depth {
            if self.ask(at) {
                return true;
            }
            if at == top || M::TABLE.parent(at) == ROOT {
                break;
            }
            at = M::TABLE.parent(at);
        }
        false
    }

    fn search_regions(&mut self, parallel: StateId) -> bool {
        let (mut any, mut all) = (false, true);
        for region in M::TABLE.regions(parallel) {
            let took = self.search(region);
            any |= took;
            all &= took;
        }
        // As in SCXML, each region that has no eventless arm to take looks to its parents'.
        if self.cue.signal == signal::ALWAYS {
            all
        } else {
            any
        }
    }
}
