//! An approval is for what was shown: it carries a `Seen`, unless the machine asks only once.

use super::flow::{Flow, Stage, node};
use super::moments::Company;
use super::search::Found;
use super::{Place, Report, spell};
use crate::{ArmId, EventId, Scope, State, StateId, Trigger};

/// The events among `misnamed` have a finding of their own.
pub(super) fn check(flow: &Flow, reach: &Found, misnamed: &[EventId], report: &mut Report) {
    let chart = flow.facts.chart;
    let mut is_approval = vec![false; chart.events.len()];
    for &event in chart.states.iter().flat_map(|it| &it.only_after) {
        is_approval[event] = !misnamed.contains(&event);
    }
    // What follows from a failed proof is the same mistake, such as a way back to the waiting state.
    for finding in &report.findings {
        if let Place::OnlyAfter(_, event) = finding.place {
            is_approval[event] = false;
        }
    }
    let mut changes = None;
    for (id, event) in chart.events.iter().enumerate() {
        if !is_approval[id] || !event.host || event.seen {
            continue;
        }
        let changes = changes.get_or_insert_with(|| {
            // The approval would run a state's `exit`, so entering that state is a change too.
            let counts = |it: &State| !it.fields.is_empty() || !it.exit.changes.is_empty();
            flow.arms_that_run(|it| !it.changes.is_empty(), counts)
        });
        let Some(how) = Waiting::of(flow, reach, id).goes_out_of_date(changes) else {
            continue;
        };
        let name = &event.name;
        report.error(Place::Event(id), format!(
            "`{name}` can approve something other than what the person saw\n\
             note: {how}\n\
             help: give it the field `seen: agent_core::Seen`, and send the `machine.seen()` that was read with what the person was shown"
        ));
    }
}

/// The states that wait for one approval.
struct Waiting<'a> {
    flow: &'a Flow<'a>,
    reach: &'a Found,
    approvals: Vec<ArmId>,
    company: Company,
}

impl<'a> Waiting<'a> {
    fn of(flow: &'a Flow<'a>, reach: &'a Found, event: EventId) -> Self {
        let chart = flow.facts.chart;
        let approvals = Vec::from_iter((0..chart.arms.len()).filter(|&arm| {
            chart.arms[arm].trigger == Trigger::Event(event) && reach.has(flow.taken(arm))
        }));
        let mut waits = vec![false; chart.states.len()];
        for &arm in &approvals {
            waits[chart.arms[arm].state] = true;
        }
        let company = flow.company(|state| waits[state]);
        Waiting {
            flow,
            reach,
            approvals,
            company,
        }
    }

    /// Says how, if it can. `changes` says of each arm whether it may change any data.
    fn goes_out_of_date(&self, changes: &[bool]) -> Option<String> {
        let (flow, chart) = (self.flow, self.flow.facts.chart);
        let name = |state: StateId| &chart.states[state].name;
        let seeds = flow.beside(self.reach, &self.company);
        let later = flow.onward(self.reach, &seeds);
        for &arm in &self.approvals {
            let state = chart.arms[arm].state;
            let entered = node(Stage::Entered, state);
            if later.has(entered) {
                let path = spell(chart, &later.path(flow, entered).1);
                let state = name(state);
                return Some(format!(
                    "while the person reads, {path} can enter `{state}` and ask again"
                ));
            }
            if !chart.leaves_own_state(arm) {
                let (arm, state) = (chart.arm_name(arm), name(state));
                return Some(format!(
                    "`{arm}` does not leave `{state}`, so one approval that is sent twice counts twice"
                ));
            }
        }
        let arms = (0..chart.arms.len()).filter(|&arm| changes[arm] && later.has(flow.taken(arm)));
        let (arm, state) = (arms.into_iter()).find_map(|arm| Some((arm, self.survivor(arm)?)))?;
        let (arm, state) = (chart.arm_name(arm), name(state));
        Some(format!(
            "`{arm}` can change the machine's data while `{state}` waits"
        ))
    }

    /// A waiting state that may be active both before and after `arm`.
    fn survivor(&self, arm: ArmId) -> Option<StateId> {
        let (facts, Company { inside, around }) = (self.flow.facts, &self.company);
        let source = facts.chart.arms[arm].state;
        match facts.scope[arm] {
            None => around[source].or(inside[source]),
            Some(Scope::Inside(kept)) => around[kept],
            Some(Scope::Region(region)) => {
                let parent = facts.parent(region);
                let mut others = facts.chart.substates(parent).filter(|&it| it != region);
                around[parent].or_else(|| others.find_map(|it| inside[it]))
            }
        }
    }
}
