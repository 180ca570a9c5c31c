//! Checks of states: each can be entered, can be left, and leads to an end.

use super::flow::{Flow, Link, Stage, node};
use super::search::{Found, flood, origins};
use super::{Place, Report, list, stays};
use crate::{Kind, Lint, ROOT, StateId, Trigger};

/// `spinning` lists the leaves of eventless cycles, which have a finding of their own.
pub(super) fn check(flow: &Flow, reach: &Found, spinning: &[StateId], report: &mut Report) {
    let facts = flow.facts;
    let lenient = (report.blamed.contains(&true))
        .then(|| flow.reach(&|arm| facts.is_live(arm) || report.blamed[arm]));
    let reach = lenient.as_ref().unwrap_or(reach);
    check_unreachable(flow, reach, report);
    let mut excused = check_dead_ends(flow, reach, report);
    stays::check(flow, reach, &excused, report);
    excused.extend(spinning);
    check_cannot_finish(flow, reach, &excused, report);
}

/// Reports the first state of each part of the chart that no run enters.
fn check_unreachable(flow: &Flow, reach: &Found, report: &mut Report) {
    let (facts, chart) = (flow.facts, flow.facts.chart);
    let states = 0..chart.states.len();
    let mut fine: Vec<_> = states
        .clone()
        .map(|it| reach.is(Stage::Entered, it))
        .collect();
    let lost: Vec<_> = states.filter(|&state| !fine[state]).collect();
    // What would be entered too, if each lost state were.
    let mut brings = vec![Vec::new(); chart.states.len()];
    for &state in &lost {
        let brings = &mut brings[state];
        let mut arms: Vec<_> = facts.arms[state].clone().collect();
        if facts.kind(state) == Kind::Terminal {
            let completed = (chart.lineage(facts.parent(state)).enumerate())
                .take_while(|&(up, at)| up == 0 || facts.kind(at) == Kind::Parallel);
            let around = completed.flat_map(|(_, at)| facts.arms[at].clone());
            arms.extend(around.filter(|&arm| chart.arms[arm].trigger == Trigger::Done));
        }
        let targets = arms.iter().filter_map(|&arm| chart.arms[arm].target);
        for target in targets.chain(chart.states[state].initial) {
            brings.extend(
                chart
                    .lineage(target)
                    .take_while(|&at| !facts.contains(at, state)),
            );
        }
        brings.extend(&chart.states[state].children);
    }
    for &state in &lost {
        if report.allows(Place::State(state), Lint::UnreachableState) {
            flood(&brings, &mut fine, state);
        }
    }
    for (state, mut others) in origins(&brings, fine, &lost) {
        let name = &chart.states[state].name;
        let mut message = format!(
            "the state `{name}` can never be entered\n\
             note: no arm that a run can take leads to it"
        );
        others.retain(|&other| !facts.contains(state, other));
        others.sort_unstable();
        if !others.is_empty() {
            message += &format!("\nnote: it is the way to {}", list(chart, &others));
        }
        message += &format!("\nhelp: make `{name}` the value of an arm, or remove it");
        report.lint(Place::State(state), Lint::UnreachableState, &message);
    }
}

/// Reports the leaves that nothing leaves, and returns them, allowed or not.
fn check_dead_ends(flow: &Flow, reach: &Found, report: &mut Report) -> Vec<StateId> {
    let (facts, chart) = (flow.facts, flow.facts.chart);
    let mut has_exit = vec![false; chart.states.len()];
    let mut dead_ends = Vec::new();
    for state in 0..chart.states.len() {
        let mut arms = (flow.next[node(Stage::Active, state)].iter())
            .filter_map(|&(to, _)| flow.arm_at(to).filter(|_| reach.has(to)));
        has_exit[state] = has_exit[facts.parent(state)] || arms.any(|it| facts.scope[it].is_some());
        if facts.kind(state) != Kind::Atomic || has_exit[state] || !reach.is(Stage::Entered, state)
        {
            continue;
        }
        dead_ends.push(state);
        let message = format!(
            "the state `{}` can never be left, and is not terminal\n\
             help: give it an arm whose value is another state, or mark it `#[terminal]`",
            chart.states[state].name
        );
        report.lint(Place::State(state), Lint::DeadEnd, &message);
    }
    dead_ends
}

/// Reports one state of each group that a run can enter and then never finish.
fn check_cannot_finish(flow: &Flow, reach: &Found, excused: &[StateId], report: &mut Report) {
    let (facts, chart) = (flow.facts, flow.facts.chart);
    let finish = node(Stage::Complete, ROOT);
    // Otherwise the machine is not meant to end, or its ends were reported as unreachable.
    if !reach.has(finish) {
        return;
    }
    let mut before = vec![Vec::new(); flow.next.len()];
    for (from, links) in flow.next.iter().enumerate().filter(|it| reach.has(it.0)) {
        for &(to, link) in links {
            if !matches!(link, Link::Restores(held) if !reach.is(Stage::Entered, held)) {
                before[to].push(from);
            }
        }
    }
    let leaves: Vec<_> = (1..chart.states.len())
        .filter(|&state| facts.is_leaf(state) && reach.is(Stage::Active, state))
        .collect();
    let mut fine = vec![false; flow.next.len()];
    flood(&before, &mut fine, finish);
    let allowed =
        (leaves.iter()).filter(|&&it| report.allows(Place::State(it), Lint::CannotFinish));
    for &state in excused.iter().chain(allowed) {
        flood(&before, &mut fine, node(Stage::Active, state));
    }
    let mut trapped: Vec<_> = leaves.iter().map(|&it| node(Stage::Active, it)).collect();
    trapped.retain(|&at| !fine[at]);
    let ends: Vec<_> = (chart.substates(ROOT))
        .filter(|&state| facts.kind(state) == Kind::Terminal)
        .collect();
    let mut stuck_regions = vec![false; chart.states.len()];
    for (trap, _) in origins(&before, fine, &trapped) {
        let Some(state) = flow.state_at(trap) else {
            continue;
        };
        // A parallel state with no way out traps every one of its regions.
        let parallel = chart
            .lineage(state)
            .filter(|&at| facts.kind(at) == Kind::Parallel);
        if (parallel.last()).is_some_and(|it| std::mem::replace(&mut stuck_regions[it], true)) {
            continue;
        }
        let name = &chart.states[state].name;
        let help = if facts.kind(state) == Kind::Terminal {
            let completed = (chart.lineage(facts.parent(state)))
                .find(|&at| facts.kind(facts.parent(at)) != Kind::Parallel);
            let completed = &chart.states[completed.unwrap_or(ROOT)].name;
            format!(
                "a nested terminal state only completes its parent: give `{completed}` a `done!()` arm that leads on"
            )
        } else {
            format!("give `{name}`, or a state that follows it, an arm that leads out")
        };
        let message = format!(
            "the machine can never finish once it is in `{name}`\n\
             note: it finishes only in {}, and no path leads there\n\
             help: {help}",
            list(chart, &ends)
        );
        report.lint(Place::State(state), Lint::CannotFinish, &message);
    }
}
