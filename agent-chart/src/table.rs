//! The chart's shape, packed for the stepper.
//!
//! The macro writes the rows as two byte strings, because one literal costs the compiler nothing
//! to check, and the optimiser still folds reads from it.

use std::ops::Range;

use crate::{ArmId, Chart, Kind, ResultPattern, Scope, StateId, Trigger};

const ROW: usize = 6;

const KINDS: [Kind; 8] = [
    Kind::Atomic,
    Kind::Compound,
    Kind::Parallel,
    Kind::Terminal,
    Kind::History,
    Kind::DeepHistory,
    Kind::Atomic,
    Kind::Atomic,
];

/// What a machine or one of its states uses, so that the stepper can skip the rest.
pub mod uses {
    /// Code to run on entry: an `entry`, an actor or a timer.
    pub const ENTRY: u8 = 1;
    /// Code to run on exit: an `exit`, or history to record.
    pub const EXIT: u8 = 1 << 1;
    /// Actors, timers or a model.
    pub const WAITS: u8 = 1 << 2;
    /// Eventless arms.
    pub const ALWAYS: u8 = 1 << 3;
    /// `done!()` arms.
    pub const DONE: u8 = 1 << 4;
    /// `raise!`.
    pub const RAISE: u8 = 1 << 5;
    /// `now!()`.
    pub const TIME: u8 = 1 << 6;
    /// `#[reason]`.
    pub const REASON: u8 = 1 << 7;
}

/// Triggers as the numbers that generated code matches on. An event's is its id.
pub mod signal {
    /// [`Trigger::Always`](crate::Trigger::Always).
    pub const ALWAYS: usize = 0x8000;
    /// [`Trigger::Done`](crate::Trigger::Done).
    pub const DONE: usize = 0x8001;

    /// The actor's result or the timer of this wait.
    pub const fn wait(wait: crate::WaitId) -> usize {
        0x8002 + wait
    }

    /// [`Trigger::Said`](crate::Trigger::Said).
    pub const SAID: usize = 0x1_0000;
    /// [`Trigger::Failed`](crate::Trigger::Failed).
    pub const FAILED: usize = 0x1_0001;
}

/// The most states that can be active side by side.
pub const MAX_REGIONS: usize = 128;

impl Trigger {
    /// Its number in generated code.
    pub const fn signal(self) -> usize {
        match self {
            Trigger::Event(event) => event,
            Trigger::Always => signal::ALWAYS,
            Trigger::Done => signal::DONE,
            Trigger::Actor(wait, ResultPattern::Unknown) => 0x2_0000 + wait,
            Trigger::Actor(wait, _) | Trigger::Timer(wait) => signal::wait(wait),
            Trigger::Said => signal::SAID,
            Trigger::Failed => signal::FAILED,
            Trigger::Tool(tool) => 0x3_0000 + tool,
            Trigger::SharedTool(tool) => 0x4_0000 + tool,
            Trigger::Returned(offer, ResultPattern::Unknown) => 0x5_0000 + offer,
            Trigger::Returned(offer, _) => 0x6_0000 + offer,
        }
    }
}

/// A machine's shape.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    /// From [`Table::state_rows`].
    pub states: &'static [u8],
    /// From [`Table::arm_rows`].
    pub arms: &'static [u8],
    /// What any part of the machine [`uses`].
    pub uses: u8,
    /// How deep states are nested: 1 for a flat machine.
    pub depth: usize,
    /// Whether any state is parallel.
    pub parallel: bool,
    /// The most actor calls and timers that can be pending at once.
    pub waits: usize,
    /// Whether any state has a `model!`.
    pub models: bool,
    /// Whether any state is a `#[quarantine]`.
    pub quarantines: bool,
    /// Whether any event carries a `Seen`.
    pub seen: bool,
    /// Whether a snapshot lacks some of the machine's data, as with `#[serde(skip)]`.
    pub has_unsaved_data: bool,
}

fn row(first: usize, second: usize, kind: u8, flags: u8) -> [u8; ROW] {
    let ([a, b], [c, d]) = ((first as u16).to_le_bytes(), (second as u16).to_le_bytes());
    [a, b, c, d, kind, flags]
}

#[inline(always)]
const fn number(rows: &[u8], at: usize) -> usize {
    u16::from_le_bytes([rows[at], rows[at + 1]]) as usize
}

impl Table {
    /// Packs each state's parent, extent, kind and [`uses`].
    pub fn state_rows(chart: &Chart, uses: &[u8]) -> Vec<u8> {
        let mut ends: Vec<usize> = (1..=chart.states.len()).collect();
        for (id, state) in chart.states.iter().enumerate().rev() {
            ends[state.parent] = ends[state.parent].max(ends[id]);
        }
        let states = chart.states.iter().zip(ends).zip(uses);
        states
            .flat_map(|((state, end), &uses)| row(state.parent, end, state.kind as u8, uses))
            .collect()
    }

    /// Packs each arm's state and scope, and whether its body uses state data.
    pub fn arm_rows(chart: &Chart, uses_data: &[bool]) -> Vec<u8> {
        let arms = chart.arms.iter().zip(uses_data);
        arms.flat_map(|(arm, &uses_data)| {
            let (mode, state) = match arm.target.map(|target| chart.scope(arm.state, target)) {
                None => (0, 0),
                Some(Scope::Inside(state)) => (1, state),
                Some(Scope::Region(state)) => (2, state),
            };
            row(arm.state, state, mode, uses_data.into())
        })
        .collect()
    }

    /// How many states there are, the root included.
    pub const fn state_count(&self) -> usize {
        self.states.len() / ROW
    }

    /// How many arms there are.
    pub const fn arm_count(&self) -> usize {
        self.arms.len() / ROW
    }

    /// Whether any part of the machine uses any of `what`.
    #[inline(always)]
    pub const fn uses(&self, what: u8) -> bool {
        self.uses & what != 0
    }

    /// Whether `state` itself uses any of `what`.
    #[inline(always)]
    pub const fn state_uses(&self, state: StateId, what: u8) -> bool {
        self.uses(what) && self.states[state * ROW + 5] & what != 0
    }

    /// The state that `state` is declared in.
    #[inline(always)]
    pub const fn parent(&self, state: StateId) -> StateId {
        if self.depth > 1 {
            number(self.states, state * ROW)
        } else {
            crate::ROOT
        }
    }

    /// `state` and every state inside it.
    #[inline(always)]
    pub const fn extent(&self, state: StateId) -> Range<StateId> {
        state..number(self.states, state * ROW + 2)
    }

    /// What sort of state it is.
    #[inline(always)]
    pub const fn kind(&self, state: StateId) -> Kind {
        KINDS[self.states[state * ROW + 4] as usize % KINDS.len()]
    }

    /// Whether `state` is parallel.
    #[inline(always)]
    pub const fn is_parallel(&self, state: StateId) -> bool {
        self.parallel && matches!(self.kind(state), Kind::Parallel)
    }

    /// The regions of a parallel state, in declaration order.
    pub fn regions(&self, state: StateId) -> impl Iterator<Item = StateId> + use<> {
        let (table, end) = (*self, self.extent(state).end);
        let within = move |child: StateId| (child < end).then_some(child);
        std::iter::successors(within(state + 1), move |&child| {
            within(table.extent(child).end)
        })
        .filter(move |&child| !table.kind(child).is_history())
    }

    /// The state that declares `arm`.
    #[inline(always)]
    pub const fn source(&self, arm: ArmId) -> StateId {
        number(self.arms, arm * ROW)
    }

    /// What `arm` replaces, or `None` if it stays.
    #[inline(always)]
    pub const fn scope(&self, arm: ArmId) -> Option<Scope> {
        let state = if self.depth > 1 {
            number(self.arms, arm * ROW + 2)
        } else {
            crate::ROOT
        };
        match self.arms[arm * ROW + 4] {
            0 => None,
            2 if self.parallel => Some(Scope::Region(state)),
            _ => Some(Scope::Inside(state)),
        }
    }

    /// The states that `arm` leaves if they are active. Empty if it stays.
    pub const fn leaves(&self, arm: ArmId) -> Range<StateId> {
        match self.scope(arm) {
            None => 0..0,
            Some(Scope::Inside(state)) => state + 1..self.extent(state).end,
            Some(Scope::Region(state)) => self.extent(state),
        }
    }

    /// Whether the body of `arm` uses state data.
    pub const fn uses_data(&self, arm: ArmId) -> bool {
        self.arms[arm * ROW + 5] != 0
    }
}
