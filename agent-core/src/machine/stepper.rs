//! Moves a machine: exits, arm bodies and entries, until nothing more fires.
//!
//! Every test of `M::TABLE`'s summary is a constant, so a machine pays only for what it uses.

use agent_chart::table::{MAX_REGIONS, signal, uses};
use agent_chart::{ArmId, Kind, ROOT, Scope, StateId};
use arrayvec::ArrayVec;

use super::constant::as_constant;
use super::definition::{ActionInput, Definition, GuardInput, Parts};
use super::event::Event;
use super::select::{Selection, Selector, any_active, child_toward, is_complete, tip};
use super::work::{Move, Queued};

/// The most eventless arms, raised events and completions that may follow from one input.
pub const SETTLE_LIMIT: usize = 10_000;

/// Where a step reports its moves. `()` drops them, at no cost.
pub(super) trait Trace {
    const ON: bool;
    fn note(&mut self, each: Move);
}

impl Trace for () {
    const ON: bool = false;
    #[inline(always)]
    fn note(&mut self, _: Move) {}
}

impl Trace for Vec<Move> {
    const ON: bool = true;
    fn note(&mut self, each: Move) {
        self.push(each);
    }
}

/// A step that passed [`SETTLE_LIMIT`], and the state that it was in then.
pub(super) struct Unsettled(pub StateId);

/// The states that an input is offered to.
pub(super) enum To {
    /// This active state, and those that are active inside it.
    Within(StateId),
    /// This state, if it is active.
    Only(StateId),
}

pub(super) struct Stepper<'a, M: Definition, T> {
    pub parts: &'a mut Parts<M>,
    pub trace: &'a mut T,
}

impl<M: Definition, T: Trace> Stepper<'_, M, T> {
    const EXITS: bool = T::ON || M::TABLE.seen || M::TABLE.uses(uses::EXIT | uses::WAITS);
    const ENTRIES: bool = T::ON || M::TABLE.seen || M::TABLE.uses(uses::ENTRY | uses::DONE);

    #[inline(always)]
    fn state(&self) -> &M::State {
        match &self.parts.state {
            Some(state) => state,
            None => unreachable!("an action gives the state back before it returns"),
        }
    }

    #[inline(always)]
    fn note(&mut self, each: Move) {
        self.trace.note(each);
        if const { M::TABLE.seen } {
            self.parts.agenda.note_change(each);
        }
    }

    /// Enters the initial states.
    pub(super) fn open<S: Selection>(&mut self) -> Result<(), Unsettled> {
        self.parts.state = Some(M::initial(self.parts));
        self.enter_inside(ROOT);
        self.settle::<S>()?;
        self.advance_models::<S>()
    }

    #[inline(always)]
    fn advance_models<S: Selection>(&mut self) -> Result<(), Unsettled> {
        #[cfg(feature = "run")]
        if const { M::TABLE.models } {
            return self.advance_agents::<S>();
        }
        Ok(())
    }

    /// Takes `arms`, and all that follows from them.
    #[inline(always)]
    pub(super) fn run<S: Selection>(
        &mut self,
        arms: &[ArmId],
        cargo: ActionInput<M>,
    ) -> Result<(), Unsettled> {
        self.take_and_settle::<S>(arms, cargo)?;
        self.advance_models::<S>()
    }

    #[inline(always)]
    pub(super) fn take_and_settle<S: Selection>(
        &mut self,
        arms: &[ArmId],
        cargo: ActionInput<M>,
    ) -> Result<(), Unsettled> {
        match *arms {
            [arm] if !M::TABLE.parallel => as_constant::<M, _>(
                arm,
                M::TABLE.arm_count(),
                #[cfg_attr(not(debug_assertions), inline(always))]
                |arm| self.take(&[arm], cargo),
            ),
            _ => self.take(arms, cargo),
        }
        if M::TABLE.uses(uses::ALWAYS | uses::DONE | uses::RAISE) {
            self.settle::<S>()
        } else {
            Ok(())
        }
    }

    pub(super) fn settle<S: Selection>(&mut self) -> Result<(), Unsettled> {
        for _ in 0..=SETTLE_LIMIT {
            if M::TABLE.uses(uses::ALWAYS) && self.fire::<S>(signal::ALWAYS, None, To::Within(ROOT))
            {
                continue;
            }
            match self.parts.agenda.queue.pop_front() {
                Some(Queued::Raised(event)) => {
                    self.fire::<S>(event.index(), Some(event), To::Within(ROOT))
                }
                Some(Queued::Done(at)) => self.fire::<S>(signal::DONE, None, To::Only(at)),
                None => return Ok(()),
            };
        }
        Err(Unsettled(M::tip(self.state(), ROOT)))
    }

    /// Offers an input of the machine's own, and says whether an arm took it.
    pub(super) fn fire<S: Selection>(
        &mut self,
        signal: usize,
        event: Option<M::Event>,
        to: To,
    ) -> bool {
        let cue = GuardInput {
            signal,
            event: event.as_ref(),
            reply: None,
            now: self.parts.agenda.now,
        };
        let mut selector = Selector::<M, S>::new(&self.parts.context, self.state(), &cue);
        match to {
            To::Only(only) => any_active::<M>(self.state(), |at| at == only) && selector.ask(only),
            To::Within(top) => selector.search(top),
        };
        let selection = selector.selection;
        let fired = !selection.arms().is_empty();
        if fired {
            self.take(selection.arms(), ActionInput { event, reply: None });
        }
        fired
    }

    #[inline(always)]
    fn take(&mut self, arms: &[ArmId], mut cargo: ActionInput<M>) {
        if Self::EXITS {
            for &arm in arms.iter().rev() {
                match M::TABLE.scope(arm) {
                    Some(Scope::Inside(kept)) => self.exit_inside(kept, M::TABLE.source(arm)),
                    Some(Scope::Region(region)) => self.exit_region(region),
                    None => {}
                }
            }
        }
        for &arm in arms {
            self.note(Move::Take(arm));
            M::act(self.parts, arm, &mut cargo);
        }
        if T::ON && M::TABLE.uses(uses::TIME | uses::WAITS) {
            self.parts.agenda.catch_up();
        }
        if Self::ENTRIES {
            for (index, &arm) in arms.iter().enumerate() {
                let top = match M::TABLE.scope(arm) {
                    Some(Scope::Inside(kept)) => {
                        self.enter_inside(kept);
                        kept
                    }
                    Some(Scope::Region(region)) => {
                        self.enter_region(region);
                        region
                    }
                    None => continue,
                };
                if M::TABLE.parallel && M::TABLE.uses(uses::DONE) {
                    self.complete_around(top, &arms[index + 1..]);
                }
            }
        }
    }

    /// Leaves the states inside `kept`. If the active state `known` is a leaf, that saves a look.
    #[inline(always)]
    fn exit_inside(&mut self, kept: StateId, known: StateId) {
        let mut at = match M::TABLE.kind(known) {
            Kind::Atomic if !M::TABLE.parallel => known,
            _ => tip::<M>(self.state(), kept),
        };
        if M::TABLE.is_parallel(at) {
            let regions: ArrayVec<StateId, MAX_REGIONS> = M::TABLE.regions(at).collect();
            for &region in regions.iter().rev() {
                self.exit_region(region);
            }
        }
        for _ in 0..M::TABLE.depth {
            if at == kept {
                break;
            }
            self.exit(at);
            at = M::TABLE.parent(at);
        }
    }

    fn exit_region(&mut self, region: StateId) {
        self.exit_inside(region, region);
        self.exit(region);
    }

    #[inline(always)]
    fn exit(&mut self, at: StateId) {
        self.note(Move::Exit(at));
        // First, so that `exit` and history find the conversation with no call open.
        #[cfg(feature = "run")]
        if const { M::TABLE.models } && M::TABLE.state_uses(at, uses::WAITS) {
            self.parts.end_agent(at);
        }
        if M::TABLE.uses(uses::EXIT) {
            M::exit(self.parts, at);
        }
        if M::TABLE.state_uses(at, uses::WAITS) {
            self.parts.agenda.work.retain(|work| work.state != at);
        }
    }

    #[inline(always)]
    fn enter_inside(&mut self, kept: StateId) {
        let table = M::TABLE;
        let (mut at, tip) = (kept, tip::<M>(self.state(), kept));
        for _ in 0..table.depth {
            if at == tip {
                break;
            }
            at = child_toward::<M>(at, tip);
            self.enter(at);
        }
        if table.is_parallel(tip) {
            for region in table.regions(tip) {
                self.enter_region(region);
            }
            self.complete(tip);
        } else if table.uses(uses::DONE) && tip != kept && table.kind(tip) == Kind::Terminal {
            self.complete(table.parent(tip));
        }
    }

    fn enter_region(&mut self, region: StateId) {
        self.enter(region);
        self.enter_inside(region);
    }

    #[inline(always)]
    fn enter(&mut self, at: StateId) {
        self.note(Move::Enter(at));
        if M::TABLE.uses(uses::ENTRY) {
            M::enter(self.parts, at);
        }
    }

    /// Queues the completion of `at`, if it is complete and has an arm for that.
    fn complete(&mut self, at: StateId) {
        if M::TABLE.state_uses(at, uses::DONE) && is_complete::<M>(self.state(), at) {
            self.parts.agenda.queue.push_back(Queued::Done(at));
        }
    }

    /// Completes the parallel states that `top` is a region of. When several regions move at
    /// once, that falls to the last of them.
    fn complete_around(&mut self, top: StateId, later: &[ArmId]) {
        let table = M::TABLE;
        let mut at = table.parent(top);
        let moves_in = |at, &arm: &ArmId| table.extent(at).contains(&table.leaves(arm).start);
        while table.is_parallel(at) && !later.iter().any(|arm| moves_in(at, arm)) {
            self.complete(at);
            at = table.parent(at);
        }
    }
}
