//! Checks of events, actors and arms.

use super::facts::{Dead, Facts};
use super::{Place, Report, spell};
use crate::{ArmId, Kind, Lint, ROOT, StateId, Trigger, WaitKind};

pub(super) fn check_unused_events(report: &mut Report) {
    let chart = report.chart;
    let mut taken = vec![false; chart.events.len()];
    for arm in &chart.arms {
        if let Trigger::Event(event) = arm.trigger {
            taken[event] = true;
        }
    }
    for (id, event) in chart.events.iter().enumerate().filter(|it| !taken[it.0]) {
        let message = format!(
            "no state takes the event `{}`\n\
             help: give it an arm in some state's `match event`, or remove it",
            event.name
        );
        report.lint(Place::Event(id), Lint::UnusedEvent, &message);
    }
}

pub(super) fn check_unused_actors(report: &mut Report) {
    let chart = report.chart;
    let mut called = vec![false; chart.actors.len()];
    for wait in &chart.waits {
        if let WaitKind::Actor(actor) = wait.kind {
            called[actor] = true;
        }
    }
    for (id, actor) in chart.actors.iter().enumerate().filter(|it| !called[it.0]) {
        let name = &actor.name;
        let message = format!(
            "no state calls the actor `{name}`\n\
             help: call it in a state with `match {name}(..).await {{ .. }}`, or remove it"
        );
        report.lint(Place::Actor(id), Lint::UnusedActor, &message);
    }
}

/// Reports arms that are never taken, once for each cause.
pub(super) fn check_dead_arms(facts: &Facts, report: &mut Report) {
    let chart = facts.chart;
    let mut hides = vec![false; chart.arms.len()];
    let mut never_done = vec![false; chart.states.len()];
    for (id, arm) in chart.arms.iter().enumerate() {
        let Some(dead) = facts.dead[id] else { continue };
        let reported = match dead {
            Dead::Hidden(by) | Dead::Overtaken(by) => &mut hides[by],
            Dead::NeverDone => &mut never_done[arm.state],
        };
        if !*reported {
            let (lint, message) = match dead {
                Dead::Hidden(by) => (Lint::HiddenArm, hidden(facts, id, by)),
                Dead::Overtaken(by) => (Lint::HiddenArm, overtaken(facts, id, by)),
                Dead::NeverDone => (Lint::NeverDone, incomplete(facts, arm.state)),
            };
            *reported = report.lint(Place::Arm(id), lint, &message);
        }
        report.blamed[id] = *reported;
    }
}

fn hidden(facts: &Facts, arm: ArmId, by: ArmId) -> String {
    let (arm, by) = (facts.chart.arm_name(arm), facts.chart.arm_name(by));
    format!(
        "the arm `{arm}` is hidden by an earlier one\n\
         note: the first arm that fits wins, and `{by}` has no guard\n\
         help: move this arm above that one, give that one a guard, or remove one of them"
    )
}

fn overtaken(facts: &Facts, arm: ArmId, by: ArmId) -> String {
    let (arm, by) = (facts.chart.arm_name(arm), facts.chart.arm_name(by));
    format!(
        "the arm `{arm}` is hidden by an eventless arm\n\
         note: `{by}` has no guard, so it fires before the state can wait for anything\n\
         help: put the eventless arm under an `if` with no `else`, or remove this arm"
    )
}

fn incomplete(facts: &Facts, state: StateId) -> String {
    let chart = facts.chart;
    let mut lacking = state;
    while facts.kind(lacking) == Kind::Parallel
        && let Some(region) = chart.substates(lacking).find(|&it| !facts.completable[it])
    {
        lacking = region;
    }
    let (name, part) = (&chart.states[state].name, &chart.states[lacking].name);
    let rule = if lacking == state {
        "a state completes when it enters a `#[terminal]` state declared directly in it".to_owned()
    } else {
        format!("a parallel state completes when all its regions have, and `{part}` never does")
    };
    format!(
        "`done!()` can never fire, because `{name}` can never complete\n\
         note: {rule}\n\
         help: add a `#[terminal]` state to `{part}`, or remove this arm"
    )
}

/// Reports eventless arms that are sure to fire for ever, and returns the leaves that they visit.
pub(super) fn check_eventless_cycles(facts: &Facts, report: &mut Report) -> Vec<StateId> {
    let chart = facts.chart;
    let eventless: Vec<ArmId> = (0..chart.arms.len())
        .filter(|&arm| chart.arms[arm].trigger == Trigger::Always && facts.is_live(arm))
        .collect();
    let mut first = vec![None; chart.states.len()];
    for &arm in eventless.iter().rev() {
        first[chart.arms[arm].state] = Some(arm);
    }
    for state in 1..chart.states.len() {
        first[state] = first[state].or(first[facts.parent(state)]);
    }
    let mut visited = vec![false; chart.states.len()];
    let mut spinning = Vec::new();
    for start in (1..chart.states.len()).filter(|&state| facts.is_leaf(state)) {
        let (mut walk, mut at) = (Vec::new(), Some(start));
        while let Some(leaf) = at.filter(|&leaf| !std::mem::replace(&mut visited[leaf], true)) {
            let arm = first[leaf].filter(|&arm| !chart.arms[arm].is_conditional());
            walk.extend(arm.map(|arm| (leaf, arm)));
            at = arm.and_then(|arm| leaf_after(facts, leaf, arm));
        }
        let Some(closed) = walk.iter().position(|&(leaf, _)| Some(leaf) == at) else {
            continue;
        };
        let cycle = &walk[closed..];
        let can_break = |&(leaf, arm): &(StateId, ArmId)| {
            (eventless.iter()).any(|&other| other != arm && can_upset(facts, other, leaf, arm))
        };
        if cycle.iter().any(can_break) {
            continue;
        }
        let (leaves, arms): (Vec<_>, Vec<_>) = cycle.iter().copied().unzip();
        spinning.extend(leaves);
        if (arms.iter()).all(|&arm| !report.allows(Place::Arm(arm), Lint::EventlessCycle)) {
            let message = format!(
                "these eventless arms form a cycle that never ends\n\
                 note: no arm of {} has a guard or waits for anything\n\
                 help: put one of them under an `if`, or make it wait for an event or `after!(..)`",
                spell(chart, &arms)
            );
            report.lint(Place::Arm(arms[0]), Lint::EventlessCycle, &message);
        }
    }
    spinning
}

/// A leaf that is sure to be active, in a running machine, once `arm` was taken for `leaf`.
fn leaf_after(facts: &Facts, leaf: StateId, arm: ArmId) -> Option<StateId> {
    let chart = facts.chart;
    let mut at = chart.arms[arm].target.unwrap_or(leaf);
    loop {
        at = match facts.kind(at) {
            Kind::Compound => chart.states[at].initial?,
            Kind::Parallel => chart.substates(at).next()?,
            Kind::History | Kind::DeepHistory => return None,
            Kind::Terminal if facts.parent(at) == ROOT => return None,
            Kind::Atomic | Kind::Terminal => return Some(at),
        }
    }
}

/// Whether another region may select `other` as `leaf` selects `arm`, and so change what follows.
fn can_upset(facts: &Facts, other: ArmId, leaf: StateId, arm: ArmId) -> bool {
    let chart = facts.chart;
    let source = chart.arms[other].state;
    if facts.scope[other].is_none() {
        false
    } else if facts.contains(source, leaf) {
        let mut between = chart
            .lineage(leaf)
            .take_while(|&at| facts.contains(source, at));
        between.any(|at| facts.kind(at) == Kind::Parallel)
    } else {
        facts.can_coexist(source, leaf) && (facts.leaves(other, leaf) || facts.leaves(arm, source))
    }
}
