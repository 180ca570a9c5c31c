//! The graph checks, and the proofs about approvals and untrusted text.
//!
//! All rest on one graph, [`flow::Flow`], which holds every move that a run could make and some
//! that it could not. So what the graph rules out is certain, and that is all that a check reports
//! or a proof relies on. The graph has a few nodes for each state and arm: regions are never
//! multiplied out.

mod agents;
mod approvals;
mod arms;
mod facts;
mod flow;
mod inflow;
mod moments;
mod proof;
mod search;
mod seen;
mod states;
mod stays;
mod taint;

use crate::{ActorId, ArmId, Chart, EventId, Lint, StateId, ToolId, WaitId};
pub(crate) use taint::Exposure;

/// The token that a [`Finding`] belongs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// A state's name.
    State(StateId),
    /// An event's variant.
    Event(EventId),
    /// An actor's method.
    Actor(ActorId),
    /// A tool's method.
    Tool(ToolId),
    /// This state's `model!`.
    Model(StateId),
    /// This call of an actor.
    Call(WaitId),
    /// An arm.
    Arm(ArmId),
    /// This event in this state's `#[only_after(..)]`.
    OnlyAfter(StateId, EventId),
}

/// One mistake in a chart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// Where it is.
    pub place: Place,
    /// A line that states the fault, then lines that start with `note: ` or `help: `.
    pub message: String,
}

/// Every mistake in `chart` that its `allow` lists do not excuse, each once.
///
/// The chart must be well formed: ids in range, an initial child in each compound state, and no
/// arm from one region into a sibling.
pub fn check(chart: &Chart) -> Vec<Finding> {
    let facts = facts::Facts::of(chart);
    let flow = flow::Flow::of(&facts);
    let reach = flow.reach(&|arm| facts.is_live(arm));
    let mut report = Report {
        chart,
        findings: Vec::new(),
        blamed: vec![false; chart.arms.len()],
    };
    arms::check_unused_events(&mut report);
    arms::check_unused_actors(&mut report);
    agents::check(&facts, &mut report);
    arms::check_dead_arms(&facts, &mut report);
    let spinning = arms::check_eventless_cycles(&facts, &mut report);
    states::check(&flow, &reach, &spinning, &mut report);
    let misnamed = approvals::check(&mut report);
    proof::check(&flow, &reach, &misnamed, &mut report);
    seen::check(&flow, &reach, &misnamed, &mut report);
    taint::check(&flow, &reach, &misnamed, &mut report);
    report.findings
}

/// Collects findings.
struct Report<'a> {
    chart: &'a Chart,
    findings: Vec<Finding>,
    /// Arms that were reported as never taken. Later checks pretend that they are, since what
    /// follows from them is the same mistake.
    blamed: Vec<bool>,
}

impl Report<'_> {
    fn allows(&self, place: Place, lint: Lint) -> bool {
        let chart = self.chart;
        let (own, state): (&[Lint], StateId) = match place {
            Place::State(state) | Place::Model(state) | Place::OnlyAfter(state, _) => (&[], state),
            Place::Event(event) => (&chart.events[event].allow, crate::ROOT),
            Place::Actor(actor) => (&chart.actors[actor].allow, crate::ROOT),
            Place::Tool(tool) => (&chart.tools[tool].allow, crate::ROOT),
            Place::Call(wait) => (&[], chart.waits[wait].state),
            Place::Arm(arm) => (&chart.arms[arm].allow, chart.arms[arm].state),
        };
        let mut around = chart.lineage(state);
        own.contains(&lint) || around.any(|at| chart.states[at].allow.contains(&lint))
    }

    /// Adds a finding that nothing can lift.
    fn error(&mut self, place: Place, message: String) {
        self.findings.push(Finding { place, message });
    }

    /// Adds a finding unless `lint` is allowed there, and says whether it did.
    fn lint(&mut self, place: Place, lint: Lint, message: &str) -> bool {
        if self.allows(place, lint) {
            return false;
        }
        let holder = match place {
            Place::Arm(arm) => Place::State(self.chart.arms[arm].state),
            other => other,
        };
        self.liftable(place, (lint, holder), message);
        true
    }

    /// Adds a finding, with the advice that an `#[allow]` on `holder` would lift it.
    fn liftable(&mut self, place: Place, (lint, holder): (Lint, Place), message: &str) {
        let chart = self.chart;
        let holder = match holder {
            Place::State(state) | Place::Model(state) | Place::OnlyAfter(state, _) => {
                format!("`{}`", chart.states[state].name)
            }
            Place::Event(event) => format!("`{}`", chart.events[event].name),
            Place::Actor(actor) => format!("`{}`", chart.actors[actor].name),
            Place::Tool(tool) => format!("`{}`", chart.tools[tool].name),
            Place::Call(wait) => format!("`{}`", chart.states[chart.waits[wait].state].name),
            Place::Arm(arm) => format!("the arm `{}`", chart.arm_name(arm)),
        };
        let lint = lint.name();
        let help = format!("help: if this is intended, put `#[allow({lint})]` on {holder}");
        self.error(place, format!("{message}\n{help}"));
    }
}

/// `` `A`, `B` and `C` ``, cut short if there are many.
fn list(chart: &Chart, states: &[StateId]) -> String {
    const SHOWN: usize = 5;
    let shown = states.iter().take(SHOWN);
    let mut names: Vec<_> = shown
        .map(|&state| format!("`{}`", chart.states[state].name))
        .collect();
    if states.len() > SHOWN {
        names.push(format!("{} more", states.len() - SHOWN));
    }
    match names.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => names.concat(),
    }
}

/// Arms in a row, as `` `A --Go--> B --after--> C` ``. A new piece starts wherever an arm is not
/// declared by the state that the one before it named.
fn spell(chart: &Chart, path: &[ArmId]) -> String {
    const ENDS: usize = 8;
    if path.len() > 3 * ENDS {
        let first = spell(chart, &path[..ENDS]);
        let last = spell(chart, &path[path.len() - ENDS..]);
        let between = path.len() - 2 * ENDS;
        return format!("{first}, then {between} more arms, then {last}");
    }
    let mut pieces: Vec<String> = Vec::new();
    let mut named = None;
    for &id in path {
        let (arm, text) = (&chart.arms[id], chart.arm_name(id));
        match pieces.last_mut() {
            Some(piece) if named == Some(arm.state) => {
                piece.push_str(&text[chart.states[arm.state].name.len()..]);
            }
            _ => pieces.push(text),
        }
        named = arm.target;
    }
    format!("`{}`", pieces.join("`, then `"))
}
