//! Every run of a small chart, by the SCXML algorithm, with each guard tried both ways. It shares
//! nothing with the checks but `Chart`.

use std::collections::{BTreeMap, HashMap};

use agent_chart::*;

use crate::monitor::{Breach, Memory, Monitor, Step};

/// A set of states or of waits.
pub type Set = u64;

/// Runs with longer queues, or past this many moments, are cut off.
const MAX_QUEUE: usize = 3;
const MAX_MOMENTS: usize = 1500;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
enum Approval {
    #[default]
    Missing,
    Fresh,
    Tampered,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Signal {
    Any(Trigger),
    Done(StateId),
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Moment {
    active: Set,
    spent_waits: Set,
    history: BTreeMap<StateId, Set>,
    queue: Vec<Signal>,
    approval: Approval,
    memory: Memory,
}

/// What the runs did.
#[derive(Default)]
pub struct Runs {
    pub entered: Set,
    pub left: Set,
    pub taken: Vec<bool>,
    /// The states that are active at some moment from which the machine can finish.
    pub finishing: Set,
    /// The waits that are spent at some moment from which their state is never left.
    pub stranded: Set,
    /// The states that are active at some moment, before the end, at which no input does anything.
    pub halted: Set,
    /// Whether some runs were not followed to their end.
    pub is_cut_off: bool,
    pub unapproved_entry: bool,
    pub model_after_approval: bool,
    pub breaches: Vec<Breach>,
}

pub fn has(set: Set, member: usize) -> bool {
    set >> member & 1 == 1
}

pub fn members(set: Set) -> impl DoubleEndedIterator<Item = usize> {
    (0..64 - set.leading_zeros() as usize).filter(move |&it| has(set, it))
}

struct Search<'a> {
    chart: &'a Chart,
    inside: Vec<Set>,
    guarded: StateId,
    approval: Trigger,
    runs: Runs,
    monitor: Monitor<'a>,
    /// The states that history has brought back in the move in hand.
    restored: Set,
}

pub fn run_all(chart: &Chart) -> Runs {
    let states = 0..chart.states.len();
    let guarded = states
        .clone()
        .find(|&it| !chart.states[it].only_after.is_empty())
        .unwrap();
    let inside = |outer| {
        let inner = states
            .clone()
            .filter(|&it| it != outer && chart.contains(outer, it));
        inner.map(|it| 1 << it).sum()
    };
    let mut search = Search {
        chart,
        inside: states.clone().map(inside).collect(),
        guarded,
        approval: Trigger::Event(chart.states[guarded].only_after[0]),
        runs: Runs::default(),
        monitor: Monitor::new(chart),
        restored: 0,
    };
    search.runs.taken = vec![false; chart.arms.len()];
    let mut start = Moment::default();
    let entries = search.entries(&start, ROOT, &[ROOT]);
    let opening = Step {
        arms: &[],
        by_model: false,
        before: 0,
        exits: 0,
        entries,
        restored: 0,
    };
    search.monitor.step(&mut start.memory, &opening);
    search.enter(&mut start, entries | 1);

    let mut ids = HashMap::from([(start.clone(), 0)]);
    let (mut moments, mut before, mut finished) = (vec![start], vec![Vec::new()], Vec::new());
    let mut at = 0;
    while at < moments.len() {
        if search.is_complete(moments[at].active, ROOT) {
            finished.push(at);
        } else {
            let successors = search.successors(&moments[at]);
            if successors.is_empty() {
                search.runs.halted |= moments[at].active;
            }
            for next in successors {
                if next.queue.len() > MAX_QUEUE || moments.len() > MAX_MOMENTS {
                    search.runs.is_cut_off = true;
                    continue;
                }
                let id = *ids.entry(next).or_insert_with_key(|next| {
                    moments.push(next.clone());
                    before.push(Vec::new());
                    moments.len() - 1
                });
                before[id].push(at);
            }
        }
        at += 1;
    }
    // For each moment, the waits that stay spent on every path from it.
    let mut spent: Vec<_> = moments.iter().map(|it| it.spent_waits).collect();
    let mut changed: Vec<_> = (0..moments.len()).collect();
    while let Some(at) = changed.pop() {
        for &earlier in &before[at] {
            if spent[earlier] & !spent[at] != 0 {
                spent[earlier] &= spent[at];
                changed.push(earlier);
            }
        }
    }
    search.runs.stranded = spent.iter().fold(0, |all, it| all | it);
    while let Some(at) = finished.pop() {
        search.runs.finishing |= moments[at].active;
        finished.append(&mut before[at]);
    }
    search.runs.breaches = search.monitor.breaches;
    search.runs
}

impl Search<'_> {
    fn successors(&mut self, now: &Moment) -> Vec<Moment> {
        let chart = self.chart;
        let (mut next, eventless) = (
            Vec::new(),
            self.selections(now, Signal::Any(Trigger::Always), Set::MAX),
        );
        for arms in eventless.iter().filter(|arms| !arms.is_empty()) {
            next.extend(self.take(now, arms, false));
        }
        if !eventless.contains(&Vec::new()) {
            return next;
        }
        if !now.queue.is_empty() {
            let mut now = now.clone();
            let signal = now.queue.remove(0);
            for arms in self.selections(&now, signal, Set::MAX) {
                next.extend(self.take(&now, &arms, false));
            }
            return next;
        }
        let mut now = now.clone();
        self.monitor.rest(&mut now.memory, now.active);
        for (input, among) in self.inputs(&now) {
            let mut now = now.clone();
            if let Trigger::Timer(wait) | Trigger::Actor(wait, _) = input {
                now.spent_waits |= 1 << wait;
            }
            let by_model = match input {
                Trigger::Event(event) => !chart.events[event].host,
                other => !matches!(other, Trigger::Timer(_) | Trigger::Actor(..)),
            };
            for arms in self.selections(&now, Signal::Any(input), among) {
                if !arms.is_empty() {
                    next.extend(self.take(&now, &arms, by_model));
                }
            }
        }
        next
    }

    /// All that can come to a machine at rest, each with the states that are offered it.
    fn inputs(&self, now: &Moment) -> Vec<(Trigger, Set)> {
        let chart = self.chart;
        let all_of = |state: StateId| self.inside[state] | 1 << state;
        let quarantines = members(now.active).filter(|&it| chart.states[it].quarantine);
        let confined: Set = quarantines.map(all_of).sum();
        let mut inputs = Vec::new();
        for (id, event) in chart.events.iter().enumerate() {
            let is_free = event.host || confined == 0;
            inputs.push((
                Trigger::Event(id),
                if is_free { Set::MAX } else { confined },
            ));
        }
        for (id, wait) in chart.waits.iter().enumerate() {
            if !has(now.active, wait.state) || has(now.spent_waits, id) {
                continue;
            }
            let own = 1 << wait.state;
            match wait.kind {
                WaitKind::Timer(_) => inputs.push((Trigger::Timer(id), own)),
                WaitKind::Actor(_) => {
                    inputs.extend(
                        [ResultPattern::Ok, ResultPattern::Err]
                            .map(|it| (Trigger::Actor(id, it), own)),
                    );
                }
                _ => {
                    let reach = chart.quarantine_of(wait.state).map_or(Set::MAX, all_of);
                    let in_sight = chart
                        .in_sight_of_model(wait.state)
                        .flat_map(|at| chart.arms_of(at));
                    let events = in_sight.map(|arm| chart.arms[arm].trigger);
                    let events = events
                        .filter(|it| matches!(*it, Trigger::Event(it) if !chart.events[it].host));
                    inputs.extend(events.filter(|_| confined != 0).map(|it| (it, reach)));
                    inputs.extend([(Trigger::Said, own), (Trigger::Failed, own)]);
                    let results = chart
                        .offers(wait.state)
                        .map(|it| Trigger::Returned(it.0, ResultPattern::Any));
                    inputs.extend(results.map(|it| (it, Set::MAX)));
                }
            }
        }
        inputs
    }

    /// Each set of arms that the guards could select, of the states `among`.
    fn selections(&self, now: &Moment, signal: Signal, among: Set) -> Vec<Vec<ArmId>> {
        let chart = self.chart;
        let fits = |arm: &Arm| match (signal, arm.trigger) {
            (Signal::Done(state), trigger) => trigger == Trigger::Done && arm.state == state,
            (Signal::Any(Trigger::Actor(one, _)), Trigger::Actor(other, ResultPattern::Any)) => {
                one == other
            }
            (Signal::Any(one), other) => one == other,
        };
        let mut selections = vec![Vec::new()];
        for leaf in members(now.active).filter(|&it| self.inside[it] == 0) {
            let mut choices = Vec::new();
            let mut arms = chart
                .lineage(leaf)
                .filter(|&it| has(among, it))
                .flat_map(|state| chart.arms_of(state));
            if !arms.any(|id| {
                let arm = &chart.arms[id];
                choices.extend(fits(arm).then_some(Some(id)));
                fits(arm) && !arm.is_conditional()
            }) {
                choices.push(None);
            }
            let with = |chosen: &Vec<ArmId>, choice: Option<ArmId>| {
                let clashes = |arm| {
                    chosen
                        .iter()
                        .any(|&it| it == arm || self.exits(now, it) & self.exits(now, arm) != 0)
                };
                chosen
                    .iter()
                    .copied()
                    .chain(choice.filter(|&arm| !clashes(arm)))
                    .collect()
            };
            selections = (selections.iter())
                .flat_map(|chosen| choices.iter().map(|&choice| with(chosen, choice)))
                .collect();
            selections.sort();
            selections.dedup();
        }
        selections
    }

    fn exits(&self, now: &Moment, arm: ArmId) -> Set {
        let arm = &self.chart.arms[arm];
        now.active
            & match arm.target.map(|target| self.chart.scope(arm.state, target)) {
                Some(Scope::Inside(kept)) => self.inside[kept],
                Some(Scope::Region(region)) => self.inside[region] | 1 << region,
                None => 0,
            }
    }

    /// The moments after `arms`: with their events raised, and without.
    fn take(&mut self, before: &Moment, arms: &[ArmId], by_model: bool) -> Vec<Moment> {
        let (chart, mut now) = (self.chart, before.clone());
        if by_model {
            self.runs.model_after_approval |= has(now.active, self.guarded);
            if now.approval == Approval::Fresh {
                now.approval = Approval::Tampered;
            }
        }
        let exits = arms
            .iter()
            .fold(0, |all, &arm| all | self.exits(before, arm));
        for state in members(exits) {
            for &child in &chart.states[state].children {
                let held = match chart.states[child].kind {
                    Kind::History => chart.substates(state).map(|it| 1 << it).sum(),
                    Kind::DeepHistory => self.inside[state],
                    _ => continue,
                };
                now.history.insert(child, before.active & held);
            }
            chart
                .waits_of(state)
                .for_each(|wait| now.spent_waits &= !(1 << wait));
        }
        now.active &= !exits;
        self.runs.left |= exits;
        if has(exits, self.guarded) {
            now.approval = Approval::Missing;
        }
        let (mut raised, mut entries) = (Vec::new(), 0);
        self.restored = 0;
        for &id in arms {
            let arm = &chart.arms[id];
            self.runs.taken[id] = true;
            if arm.trigger == self.approval {
                now.approval = Approval::Fresh;
            }
            raised.extend(arm.raises.iter().map(|&it| Signal::Any(Trigger::Event(it))));
            entries |= match arm.target.map(|it| (it, chart.scope(arm.state, it))) {
                Some((target, Scope::Inside(kept))) => self.entries(&now, kept, &[target]),
                Some((_, Scope::Region(region))) => self.entries(&now, region, &[]) | 1 << region,
                None => 0,
            };
        }
        let (before, restored) = (before.active, self.restored);
        (self.monitor).step(
            &mut now.memory,
            &Step {
                arms,
                by_model,
                before,
                exits,
                entries,
                restored,
            },
        );
        let mut moments = vec![now.clone()];
        if !raised.is_empty() {
            now.queue.extend(raised);
            moments.push(now);
        }
        moments.iter_mut().for_each(|now| self.enter(now, entries));
        moments
    }

    /// The states entered inside `state` on the way to `targets`.
    fn entries(&mut self, now: &Moment, state: StateId, targets: &[StateId]) -> Set {
        let chart = self.chart;
        let mut targets: Vec<_> = targets
            .iter()
            .copied()
            .filter(|&it| has(self.inside[state], it))
            .collect();
        if targets.is_empty() {
            targets.extend(chart.states[state].initial);
        }
        if let [history] = targets[..]
            && chart.states[history].kind.is_history()
            && chart.states[history].parent == state
        {
            self.runs.entered |= 1 << history;
            self.restored |= now.history.get(&history).unwrap_or(&0);
            targets = match now.history.get(&history) {
                Some(&held) => members(held).collect(),
                None => chart.states[history].initial.into_iter().collect(),
            };
        }
        let mut entries = 0;
        for child in chart.substates(state) {
            if chart.states[state].kind == Kind::Parallel
                || targets.iter().any(|&it| chart.contains(child, it))
            {
                entries |= 1 << child | self.entries(now, child, &targets);
            }
        }
        entries
    }

    fn enter(&mut self, now: &mut Moment, entries: Set) {
        let chart = self.chart;
        self.runs.entered |= entries;
        if has(entries, self.guarded) {
            self.runs.unapproved_entry |= now.approval == Approval::Missing;
            self.runs.model_after_approval |= now.approval == Approval::Tampered;
        }
        for state in members(entries) {
            now.active |= 1 << state;
            if chart.states[state].kind == Kind::Terminal {
                let around = chart.lineage(state).skip(1);
                let completed = around.take_while(|&at| self.is_complete(now.active, at));
                now.queue.extend(completed.map(Signal::Done));
            }
        }
    }

    fn is_complete(&self, active: Set, state: StateId) -> bool {
        let chart = self.chart;
        let mut children = chart.substates(state);
        match chart.states[state].kind {
            Kind::Parallel => children.all(|region| self.is_complete(active, region)),
            _ => children.any(|it| has(active, it) && chart.states[it].kind == Kind::Terminal),
        }
    }
}
