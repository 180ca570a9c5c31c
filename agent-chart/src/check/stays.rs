//! Checks the arms of actors and timers that stay. Each of those fires once for each visit, so
//! something else must then move the machine on.

use super::facts::Facts;
use super::flow::Flow;
use super::search::Found;
use super::{Place, Report};
use crate::{Arm, ArmId, Kind, Lint, ResultPattern, StateId, Trigger, WaitId, WaitKind};

/// Reports each arm that stays with nothing left to wait for. `dead_ends` have a finding of their own.
pub(super) fn check(flow: &Flow, reach: &Found, dead_ends: &[StateId], report: &mut Report) {
    let (facts, chart) = (flow.facts, flow.facts.chart);
    let is_open = |arm: ArmId| reach.has(flow.taken(arm));
    let mut stays = Vec::new();
    // For each wait, whether it has a result that is sure to stay, and whether any arm moves.
    let mut can_stall = vec![false; chart.waits.len()];
    let mut moves = can_stall.clone();
    for (id, arm) in chart.arms.iter().enumerate() {
        let Some(wait) = wait_of(arm).filter(|_| is_open(id)) else {
            continue;
        };
        if arm.target.is_some() {
            moves[wait] = true;
        } else if facts.is_live(id) && !report.allows(Place::Arm(id), Lint::DeadEnd) {
            can_stall[wait] |= is_sure(facts, id);
            stays.push((id, wait));
        }
    }
    // Where several must stay for the machine to hang, the one to fix is one that also moves.
    stays.sort_by_key(|&(_, wait)| !moves[wait]);
    for (id, wait) in stays {
        let state = chart.arms[id].state;
        let inside = facts.subtree(state);
        let first = dead_ends.partition_point(|&it| it < inside.start);
        if dead_ends.get(first).is_some_and(|it| inside.contains(it)) {
            continue;
        }
        let others = arms_beside(facts, state)
            .filter(|&arm| is_open(arm) && wait_of(&chart.arms[arm]) != Some(wait));
        if !can_go_on(facts, state, &Vec::from_iter(others), &can_stall, report) {
            report.lint(Place::Arm(id), Lint::DeadEnd, &message(facts, id, wait));
            can_stall[wait] = false;
        }
    }
}

fn wait_of(arm: &Arm) -> Option<WaitId> {
    match arm.trigger {
        Trigger::Actor(wait, _) | Trigger::Timer(wait) => Some(wait),
        _ => None,
    }
}

/// Whether some result takes this arm, or another that stays, whatever the guards say. Guards can
/// depend on the other waits, as when each of two actors moves on if the other has finished.
fn is_sure(facts: &Facts, id: ArmId) -> bool {
    let arms = &facts.chart.arms;
    let arm = &arms[id];
    let overlaps = |other: &Arm| match (arm.trigger, other.trigger) {
        (Trigger::Actor(one, ResultPattern::Any), Trigger::Actor(two, _))
        | (Trigger::Actor(one, _), Trigger::Actor(two, ResultPattern::Any)) => one == two,
        (one, two) => one == two,
    };
    let mut earlier = arms[facts.arms[arm.state].start..id].iter();
    arm.guard.is_none()
        && !earlier.any(|it| overlaps(it) && it.guard.is_some() && it.target.is_some())
}

/// The arms of all the states that can be active while `state` is.
fn arms_beside<'a>(facts: &'a Facts, state: StateId) -> impl Iterator<Item = ArmId> + 'a {
    let around = facts.chart.lineage(state);
    let parallel = around.filter(|&at| facts.kind(at) == Kind::Parallel);
    let top = parallel.last().unwrap_or(state);
    let inside = (facts.subtree(top)).filter(move |&it| facts.can_coexist(it, state));
    let states = facts.chart.lineage(top).skip(1).chain(inside);
    states.flat_map(|it| facts.arms[it].clone())
}

/// Whether one of `arms` may leave `state`, or give the machine a reason to remain in it.
///
/// A raised event needs an arm that takes it, and any such arm may fire anyway.
fn can_go_on(
    facts: &Facts,
    state: StateId,
    arms: &[ArmId],
    can_stall: &[bool],
    report: &Report,
) -> bool {
    let chart = facts.chart;
    let is_around = |arm: &Arm| facts.contains(arm.state, state);
    // A model can give its inputs any number of times, as a sender of events can.
    let is_event = |arm: &Arm| {
        wait_of(arm).is_none() && !matches!(arm.trigger, Trigger::Always | Trigger::Done)
    };
    // A completion around `state` needs that to be left first.
    let is_held_up = |id: ArmId| {
        let arm = &chart.arms[id];
        let never_fires = !facts.completable[state] && !report.blamed[id];
        arm.trigger == Trigger::Done && is_around(arm) && never_fires
    };
    let stalls = |id: ArmId| wait_of(&chart.arms[id]).is_some_and(|wait| can_stall[wait]);
    // Every cycle has an arm that leads to an earlier state, or back into its own.
    let may_repeat = |id: ArmId| {
        let arm = &chart.arms[id];
        let leads_back = |to| to < facts.subtree(arm.state).end || facts.kind(to).is_history();
        is_event(arm) || arm.target.is_some_and(leads_back)
    };
    let frees = |id: ArmId| {
        let arm = &chart.arms[id];
        let is_own = is_around(arm) || facts.contains(state, arm.state);
        facts.leaves(id, state) || is_own && is_event(arm)
    };
    let open = || arms.iter().copied().filter(|&id| !is_held_up(id));
    let reliable = || open().filter(|&id| !stalls(id));
    if !reliable().any(may_repeat) {
        return reliable().any(frees);
    }
    // Another part of the machine stays busy. That is enough, unless a `done!()` waits for this one.
    let is_awaited = arms.iter().any(|&id| {
        let arm = &chart.arms[id];
        is_held_up(id) && facts.kind(arm.state) == Kind::Parallel && arm.target.is_some()
    });
    // The busy part may start its own waits again, but not those around `state`.
    !is_awaited || open().any(|id| frees(id) && !(stalls(id) && is_around(&chart.arms[id])))
}

fn message(facts: &Facts, arm: ArmId, wait: WaitId) -> String {
    let chart = facts.chart;
    let name = &chart.states[chart.waits[wait].state].name;
    let (once, again) = match chart.waits[wait].kind {
        WaitKind::Timer(_) => ("a timer fires", "start the timer"),
        _ => ("an actor returns", "call the actor"),
    };
    format!(
        "the arm `{}` stays in `{name}`, and the machine can then hang there\n\
         note: {once} once for each visit, and nothing else is sure to leave `{name}`\n\
         help: end the arm with the next state, or with `{name}` to {again} again",
        chart.arm_name(arm)
    )
}
