//! Untrusted text cannot act.
//!
//! Arms are any Rust, so once such text has come in no field is clean: all that may follow is tainted.
//! A `#[quarantine]` keeps it in, and is taken to be tainted from the moment that it waits for anything.

use super::facts::Facts;
use super::flow::{Flow, Node, Stage, node};
use super::moments::Company;
use super::search::{Found, Query};
use super::{Place, Report, spell};
use crate::{Approval, ArmId, Chart, EventId, Kind, Lint, ROOT, StateId, Trigger, WaitKind};

/// What may come after untrusted text.
pub(crate) struct Exposure {
    /// For each state, whether it may be active in a tainted run.
    pub is_tainted: Vec<bool>,
    /// For each state, whether the text may have come before it is entered, even in a quarantine.
    pub is_entered_after: Vec<bool>,
}

impl Exposure {
    pub fn of(chart: &Chart) -> Self {
        let states = 0..chart.states.len();
        if !has_marks(chart) {
            let none = vec![false; states.len()];
            return Exposure {
                is_tainted: none.clone(),
                is_entered_after: none,
            };
        }
        let facts = Facts::of(chart);
        let flow = Flow::of(&facts);
        let reach = flow.reach(&|arm| facts.is_live(arm));
        let taint = Taint::of(&flow, &reach);
        Exposure {
            is_tainted: Vec::from_iter(states.clone().map(|it| taint.run.is(Stage::Active, it))),
            is_entered_after: Vec::from_iter(states.map(|it| taint.before_entry(it).is_some())),
        }
    }
}

fn has_marks(chart: &Chart) -> bool {
    chart.untrusted
        || chart.events.iter().any(|it| it.untrusted)
        || chart.actors.iter().any(|it| it.untrusted)
        || chart.tools.iter().any(|it| it.untrusted)
        || chart.states.iter().any(|it| it.quarantine)
}

/// The events among `misnamed` have a finding of their own, and count as the host's.
pub(super) fn check(flow: &Flow, reach: &Found, misnamed: &[EventId], report: &mut Report) {
    if has_marks(flow.facts.chart) {
        let taint = Taint::of(flow, reach);
        taint.check_tools(report);
        taint.check_actors(misnamed, report);
    }
}

struct Taint<'a> {
    flow: &'a Flow<'a>,
    reach: &'a Found,
    /// For each state outside the quarantines, how it brings untrusted text in while it waits.
    sources: Vec<Option<String>>,
    company: Company,
    /// All that may follow once the text is in, outside a quarantine.
    run: Found,
    /// The entries that arms make into a quarantine's states, without leaving that.
    confined: Found,
}

impl<'a> Taint<'a> {
    fn of(flow: &'a Flow<'a>, reach: &'a Found) -> Self {
        let (facts, chart) = (flow.facts, flow.facts.chart);
        let sources = sources(chart, reach);
        let company = flow.company(|state| sources[state].is_some());
        let arms = || (0..chart.arms.len()).filter(|&arm| reach.has(flow.taken(arm)));
        let events = Vec::from_iter(arms().filter(|&arm| {
            let arm = &chart.arms[arm];
            matches!(arm.trigger, Trigger::Event(event) if chart.events[event].untrusted)
                && chart.quarantine_of(arm.state).is_none()
        }));
        let mut seeds = Vec::from_iter(chart.untrusted.then_some((node(Stage::Named, ROOT), None)));
        seeds.extend(flow.beside(reach, &company));
        seeds.extend(flow.after(reach, &events, |_| true));

        let stays_in = |&arm: &ArmId| {
            let quarantine = chart.arms[arm]
                .target
                .and_then(|it| chart.quarantine_of(it));
            quarantine.is_some_and(|it| !facts.leaves(arm, it))
        };
        let within = Vec::from_iter(arms().filter(stays_in).map(|it| (flow.taken(it), Some(it))));
        Taint {
            run: flow.onward(reach, &seeds),
            confined: flow.search(&Query {
                seeds: &within,
                open: &|_| false,
                reach: Some(reach),
                loosely: false,
            }),
            flow,
            reach,
            sources,
            company,
        }
    }

    /// Says how the text comes in, and what leads from there to `end`.
    fn story(&self, end: Node) -> Option<String> {
        let (flow, chart) = (self.flow, self.flow.facts.chart);
        if !self.run.has(end) {
            return None;
        }
        let (cause, path) = self.run.path(flow, end);
        let leaf = flow.state_at(self.run.origin(end));
        let source = leaf.and_then(|leaf| self.sources[self.company.around[leaf]?].clone());
        let source = match (cause, source) {
            (Some(arm), _) => {
                let event = chart.trigger_name(chart.arms[arm].trigger);
                format!("`{event}` is `#[untrusted]`")
            }
            (None, Some(source)) => source,
            (None, None) => format!("`{}` is `#[untrusted]`", chart.states[ROOT].name),
        };
        Some(match path.is_empty() {
            true => source,
            false => format!("{source}, then {}", spell(chart, &path)),
        })
    }

    /// Says how the text can come before the model of `state` makes a call.
    fn before_call(&self, state: StateId) -> Option<String> {
        let (chart, active) = (self.flow.facts.chart, node(Stage::Active, state));
        match chart.quarantine_of(state) {
            Some(quarantine) if self.reach.has(active) => Some(format!(
                "`{}` is a `#[quarantine]`",
                chart.states[quarantine].name
            )),
            _ => self.story(active),
        }
    }

    /// Says how the text can come before `state` is entered, and so before it calls its actors.
    fn before_entry(&self, state: StateId) -> Option<String> {
        let (flow, chart) = (self.flow, self.flow.facts.chart);
        let entered = node(Stage::Entered, state);
        self.story(entered).or_else(|| {
            let quarantine = chart
                .quarantine_of(state)
                .filter(|_| self.reach.has(entered))?;
            let how = match self.confined.has(entered) {
                true => format!(
                    "then {}",
                    spell(chart, &self.confined.path(flow, entered).1)
                ),
                false => {
                    let history = &chart.states[self.restorer(quarantine)?].name;
                    format!("whose data `{history}` restores")
                }
            };
            Some(format!(
                "`{}` is a `#[quarantine]`, {how}",
                chart.states[quarantine].name
            ))
        })
    }

    /// A history state that may bring back what an earlier visit to `quarantine` read.
    fn restorer(&self, quarantine: StateId) -> Option<StateId> {
        let facts = self.flow.facts;
        (1..facts.chart.states.len()).find(|&history| {
            let parent = facts.parent(history);
            let holds = match facts.kind(history) {
                Kind::DeepHistory => facts.contains(parent, quarantine),
                Kind::History => parent == facts.parent(quarantine),
                _ => return false,
            };
            (holds || facts.contains(quarantine, parent)) && self.reach.is(Stage::Named, history)
        })
    }

    fn check_tools(&self, report: &mut Report) {
        let (chart, lint) = (self.flow.facts.chart, Lint::TaintedAction);
        let mut is_reported = vec![false; chart.tools.len()];
        for (state, _) in chart.agents() {
            for (arm, id) in chart.offers(state) {
                let tool = &chart.tools[id];
                let is_safe = tool.read_only || tool.approval == Approval::Always;
                let places = [Place::Tool(id), Place::Arm(arm), Place::Model(state)];
                if is_safe || is_reported[id] || places.iter().any(|&it| report.allows(it, lint)) {
                    continue;
                }
                let Some(story) = self.before_call(state) else {
                    continue;
                };
                is_reported[id] = true;
                let (name, place) = (&tool.name, &chart.states[state].name);
                let approve = match tool.approval {
                    Approval::If(_) => "untrusted text would choose the arguments, so replace `needs_approval_if` with `needs_approval`".to_owned(),
                    _ => format!("give `{name}` the option `needs_approval`"),
                };
                let or = self.alternative(state, "offer it");
                report.liftable(
                    Place::Arm(arm),
                    (lint, Place::Tool(id)),
                    &format!(
                        "untrusted text can make the model call `{name}`\n\
                     note: {story}, and `{place}` offers `{name}`\n\
                     help: {approve}, or {or}"
                    ),
                );
            }
        }
    }

    fn check_actors(&self, misnamed: &[EventId], report: &mut Report) {
        let (chart, lint) = (self.flow.facts.chart, Lint::TaintedAction);
        let mut is_reported = vec![false; chart.actors.len()];
        for (call, wait) in chart.waits.iter().enumerate() {
            let WaitKind::Actor(id) = wait.kind else {
                continue;
            };
            let actor = &chart.actors[id];
            let by_host = |event: &EventId| chart.events[*event].host || misnamed.contains(event);
            let is_safe = actor.read_only || actor.only_after.iter().any(by_host);
            let places = [Place::Actor(id), Place::Call(call)];
            if is_safe || is_reported[id] || places.iter().any(|&it| report.allows(it, lint)) {
                continue;
            }
            let Some(story) = self.before_entry(wait.state) else {
                continue;
            };
            is_reported[id] = true;
            let (name, place) = (&actor.name, &chart.states[wait.state].name);
            let or = self.alternative(wait.state, "call it");
            report.liftable(Place::Call(call), (lint, Place::Actor(id)), &format!(
                "untrusted text can steer the call of `{name}`\n\
                 note: {story}, and `{place}` calls `{name}`\n\
                 help: put `#[only_after(..)]` on `{name}`, with a `#[host]` event, or {or}\n\
                 help: if it changes nothing and sends nothing out, not even an address to fetch, mark it `#[read_only]`"
            ));
        }
    }

    fn alternative(&self, state: StateId, act: &str) -> String {
        match self.flow.facts.chart.quarantine_of(state) {
            Some(_) => format!("{act} after the quarantine"),
            None => "read the text inside a `#[quarantine]` state".to_owned(),
        }
    }
}

/// For each state outside the quarantines, how it brings untrusted text in. An actor counts from
/// when it starts, since it can send events.
fn sources(chart: &Chart, reach: &Found) -> Vec<Option<String>> {
    let mut sources = vec![None; chart.states.len()];
    let is_open = |state| reach.is(Stage::Active, state) && chart.quarantine_of(state).is_none();
    let name = |state: StateId| &chart.states[state].name;
    for wait in chart.waits.iter().filter(|it| is_open(it.state)) {
        if let WaitKind::Actor(actor) = wait.kind
            && chart.actors[actor].untrusted
        {
            let (actor, state) = (&chart.actors[actor].name, name(wait.state));
            sources[wait.state] = Some(format!("`{actor}` is `#[untrusted]` in `{state}`"));
        }
    }
    let mut with_groups: Vec<(&crate::Agent, &str)> = Vec::new();
    for (state, agent) in chart.agents() {
        let tools = chart.offers(state).map(|(_, tool)| &chart.tools[tool]);
        for tool in tools.filter(|it| it.untrusted) {
            if tool.group && !with_groups.iter().any(|it| it.0.shares_conversation(agent)) {
                with_groups.push((agent, &tool.name));
            }
            if is_open(state) && sources[state].is_none() {
                let (how, state) = match tool.group {
                    true => ("a `#[tools]` group that is not `#[trusted]`,", state),
                    false => ("`#[untrusted]`", state),
                };
                sources[state] = Some(format!("`{}` is {how} in `{}`", tool.name, name(state)));
            }
        }
    }
    // So that requests keep their prefix, each lists the tools of all states that share its conversation.
    for (state, agent) in chart.agents().filter(|&(state, _)| is_open(state)) {
        if let Some((_, group)) = with_groups
            .iter()
            .find(|it| it.0.shares_conversation(agent))
        {
            sources[state].get_or_insert_with(|| format!(
                "`{group}` is a `#[tools]` group that is not `#[trusted]`, whose descriptions reach `{}` with its conversation",
                name(state)
            ));
        }
    }
    sources
}
