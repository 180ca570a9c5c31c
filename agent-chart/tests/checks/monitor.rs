//! The rules about approvals and untrusted text, as a watcher of one run. The brute-force search
//! shows it every run. It knows one approval, `Sign`.

use agent_chart::*;

use crate::brute_force::{Set, has, members};

/// The ways in which a run can break a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breach {
    /// A guarded actor or tool is called outside every guarded state.
    Call,
    /// A guarded state is entered with no new approval.
    Order,
    /// Something came in after the approval.
    Inflow,
    /// An approval with no `Seen` is taken after what was shown has changed.
    Stale,
    /// Something acts unapproved after untrusted text.
    Taint,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
enum Shown {
    #[default]
    Nothing,
    Current,
    Stale,
}

/// What the watcher remembers of a run.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Memory {
    /// The guarded states that have not been left since the last approval.
    approved: Set,
    /// Whether something has come in since then, and whether it may be in `ctx.x`.
    is_spoiled: bool,
    is_x_spoiled: bool,
    shown: Shown,
    is_tainted: bool,
    /// The quarantines that hold untrusted text, and those that ever have.
    holding: Set,
    have_held: Set,
}

/// One move of a machine.
pub struct Step<'a> {
    pub arms: &'a [ArmId],
    pub by_model: bool,
    pub before: Set,
    pub exits: Set,
    pub entries: Set,
    /// The states that history brought back.
    pub restored: Set,
}

pub struct Monitor<'a> {
    chart: &'a Chart,
    sign: Option<EventId>,
    guarded: Set,
    waiting: Set,
    quarantines: Set,
    pub breaches: Vec<Breach>,
}

impl<'a> Monitor<'a> {
    pub fn new(chart: &'a Chart) -> Self {
        let sign = chart.events.iter().position(|it| it.name == "Sign");
        let set = |test: &dyn Fn(StateId, &State) -> bool| {
            let states = chart.states.iter().enumerate();
            states.map(|(id, it)| Set::from(test(id, it)) << id).sum()
        };
        let approves = |arm: ArmId| sign.map(Trigger::Event) == Some(chart.arms[arm].trigger);
        Monitor {
            chart,
            sign,
            guarded: set(&|_, state| !state.only_after.is_empty()),
            waiting: set(&|id, _| chart.arms_of(id).any(approves)),
            quarantines: set(&|_, state| state.quarantine),
            breaches: Vec::new(),
        }
    }

    fn note(&mut self, breach: Breach, happens: bool) {
        if happens && !self.breaches.contains(&breach) {
            self.breaches.push(breach);
        }
    }

    fn around(&self, state: StateId) -> Set {
        self.chart.lineage(state).map(|at| 1 << at).sum()
    }

    fn is_quarantined(&self, state: StateId) -> bool {
        self.around(state) & self.quarantines != 0
    }

    fn actors(&self, state: StateId) -> impl Iterator<Item = (WaitId, &'a Actor)> + use<'a> {
        let chart = self.chart;
        chart
            .waits_of(state)
            .filter_map(|wait| match chart.waits[wait].kind {
                WaitKind::Actor(actor) => Some((wait, &chart.actors[actor])),
                _ => None,
            })
    }

    fn tools(&self, state: StateId) -> impl Iterator<Item = &'a Tool> + use<'a> {
        let chart = self.chart;
        let offers = chart
            .agent(state)
            .into_iter()
            .flat_map(move |_| chart.offers(state));
        offers.map(|(_, tool)| &chart.tools[tool])
    }

    pub fn step(&mut self, memory: &mut Memory, step: &Step) {
        let chart = self.chart;
        let arms = || step.arms.iter().map(|&arm| &chart.arms[arm]);
        let is_sign = |arm: &Arm| self.sign.map(Trigger::Event) == Some(arm.trigger);
        let code = || {
            let exits = members(step.exits).map(|it| &chart.states[it].exit);
            let entries = members(step.entries).map(|it| &chart.states[it].entry);
            arms().map(|arm| &arm.access).chain(exits).chain(entries)
        };
        let is_strangers =
            |arm: &Arm| matches!(arm.trigger, Trigger::Event(it) if chart.events[it].untrusted);
        let brings_in = |arm: &Arm| match arm.trigger {
            Trigger::Actor(wait, _) => {
                arm.binds
                    || self.actors(arm.state).any(|it| {
                        it.0 == wait
                            && (it.1.untrusted
                                || arm.pattern.is_some() && it.1.only_after.is_empty())
                    })
            }
            _ => is_strangers(arm) && (arm.binds || !is_sign(arm)),
        };
        let comes_in =
            step.by_model || arms().any(brings_in) || code().any(|it| it.reads.is_some());
        let is_approved = arms().any(is_sign);
        let asks_anew = step.entries & self.waiting != 0
            || arms().any(|arm| is_sign(arm) && !has(step.exits, arm.state));

        memory.approved &= !step.exits;
        if is_approved {
            self.note(Breach::Stale, memory.shown == Shown::Stale);
            (memory.approved, memory.is_spoiled, memory.is_x_spoiled) =
                (self.guarded, false, false);
        }
        memory.is_spoiled |= comes_in && memory.approved != 0;
        memory.is_x_spoiled |= memory.is_spoiled && code().any(|it| it.changes == ["ctx.x"]);
        for state in members(step.before & self.guarded).filter(|_| step.by_model) {
            let inside = (0..chart.states.len()).filter(|&it| chart.contains(state, it));
            let is_for_tools = inside
                .flat_map(|it| self.tools(it))
                .any(|it| !it.only_after.is_empty());
            self.note(Breach::Inflow, !is_for_tools);
        }

        let changes = code().any(|it| !it.changes.is_empty())
            || members(step.exits | step.entries).any(|it| !chart.states[it].fields.is_empty())
            || members(step.entries).any(|it| !chart.states[it].exit.changes.is_empty());
        let still_waits = step.before & !step.exits & self.waiting != 0;
        if memory.shown == Shown::Current && (asks_anew || changes && still_waits) {
            memory.shown = Shown::Stale;
        }

        memory.is_tainted |= chart.untrusted
            || arms().any(|arm| is_strangers(arm) && !self.is_quarantined(arm.state));
        memory.holding &= !step.exits;
        for state in members(step.restored) {
            memory.holding |= self.around(state) & memory.have_held;
        }
        for state in members(step.entries) {
            if has(self.guarded, state) {
                self.note(Breach::Order, !has(memory.approved, state));
                self.note(Breach::Inflow, memory.is_spoiled);
            }
            let is_exposed = memory.is_tainted || self.around(state) & memory.holding != 0;
            for (_, actor) in self.actors(state) {
                let is_guarded = !actor.only_after.is_empty();
                self.note(
                    Breach::Call,
                    is_guarded && self.around(state) & self.guarded == 0,
                );
                self.note(Breach::Inflow, is_guarded && memory.is_spoiled);
                self.note(Breach::Taint, !is_guarded && !actor.read_only && is_exposed);
            }
        }
    }

    /// The machine waits for input in `active`, where people read, actors work and models call tools.
    pub fn rest(&mut self, memory: &mut Memory, active: Set) {
        let chart = self.chart;
        let has_no_seen = self.sign.is_some_and(|it| !chart.events[it].seen);
        if has_no_seen && memory.shown == Shown::Nothing && active & self.waiting != 0 {
            memory.shown = Shown::Current;
        }
        memory.holding |= active & self.quarantines;
        memory.have_held |= memory.holding;
        for state in members(active).filter(|&it| !self.is_quarantined(it)) {
            let mut sharers = chart.agents().filter(|(_, other)| {
                chart
                    .agent(state)
                    .is_some_and(|it| it.shares_conversation(other))
            });
            memory.is_tainted |= self.actors(state).any(|it| it.1.untrusted)
                || self.tools(state).any(|it| it.untrusted)
                || sharers.any(|(at, _)| self.tools(at).any(|it| it.group && it.untrusted));
        }
        for state in members(active) {
            let is_exposed = memory.is_tainted || self.is_quarantined(state);
            for tool in self.tools(state) {
                let is_guarded = !tool.only_after.is_empty();
                self.note(
                    Breach::Call,
                    is_guarded && self.around(state) & self.guarded == 0,
                );
                self.note(
                    Breach::Inflow,
                    is_guarded && !tool.state.is_empty() && memory.is_x_spoiled,
                );
                self.note(
                    Breach::Taint,
                    is_exposed && !tool.read_only && tool.approval != Approval::Always,
                );
            }
        }
    }
}
