//! `#[only_after]` on actors and tools, and the events that it may name.

use super::{Place, Report};
use crate::{Chart, EventId, Lint, ResultPattern, StateId, Trigger, WaitKind};

/// Returns the events that were reported as unfit to be an approval.
pub(super) fn check(report: &mut Report) -> Vec<EventId> {
    check_actors(report);
    check_unmarked_actors(report);
    check_tools(report);
    check_events(report)
}

/// The innermost state that is `state` or is around it, and is `#[only_after(event)]`.
pub(super) fn guard_of(chart: &Chart, state: StateId, event: EventId) -> Option<StateId> {
    (chart.lineage(state)).find(|&at| chart.states[at].only_after.contains(&event))
}

/// What to say if one of `events` does not guard `state`, which `does` something with `name`.
fn unguarded(
    chart: &Chart,
    (state, does): (StateId, &str),
    (name, events): (&str, &[EventId]),
) -> Option<String> {
    let mut events = events.iter();
    let event = events.find(|&&event| guard_of(chart, state, event).is_none())?;
    let (state, event) = (&chart.states[state].name, &chart.events[*event].name);
    Some(format!(
        "`{state}` {does} `{name}` with no proof of `{event}`\n\
         note: `{name}` is `#[only_after({event})]`, and neither `{state}` nor a state around it is\n\
         help: put `#[only_after({event})]` on `{state}` or on a parent, and the compiler checks every way into that"
    ))
}

fn check_actors(report: &mut Report) {
    let chart = report.chart;
    let mut is_reported = vec![false; chart.actors.len()];
    for (id, wait) in chart.waits.iter().enumerate() {
        let WaitKind::Actor(index) = wait.kind else {
            continue;
        };
        let actor = &chart.actors[index];
        let name = &actor.name;
        let Some(&event) = actor.only_after.first() else {
            continue;
        };
        if let Some(message) = unguarded(chart, (wait.state, "calls"), (name, &actor.only_after)) {
            report.error(Place::Call(id), message);
            continue;
        }
        let mut arms = chart.arms[chart.arms_of(wait.state)].iter();
        let runs_once = arms.any(|arm| arm.trigger == Trigger::Actor(id, ResultPattern::Unknown));
        let is_safe = runs_once || actor.idempotent || actor.read_only;
        if !is_safe && !std::mem::replace(&mut is_reported[index], true) {
            let event = &chart.events[event].name;
            report.error(Place::Call(id), format!(
                "a crash can make one `{event}` call `{name}` twice\n\
                 note: an actor that was under way runs again when the run resumes\n\
                 help: add the arm `unknown!() => ..`, which is then taken instead\n\
                 help: or, if a second call with the same key has no further effect, mark `{name}` as `#[idempotent]`"
            ));
        }
    }
}

/// An actor that a guarded state calls is likely to be what the guard is for, even with no mark.
fn check_unmarked_actors(report: &mut Report) {
    let (chart, lint) = (report.chart, Lint::UnguardedCall);
    let mut guarded = vec![None; chart.actors.len()];
    let mut others = Vec::new();
    for (call, wait) in chart.waits.iter().enumerate() {
        if let WaitKind::Actor(id) = wait.kind
            && chart.actors[id].only_after.is_empty()
            && !chart.actors[id].read_only
        {
            let mut events = chart
                .lineage(wait.state)
                .flat_map(|at| &chart.states[at].only_after);
            match events.find(|&&it| chart.events[it].host) {
                Some(&event) => guarded[id] = guarded[id].or(Some((wait.state, event))),
                None => others.push((call, id)),
            }
        }
    }
    for (call, id) in others {
        let is_allowed =
            report.allows(Place::Call(call), lint) || report.allows(Place::Actor(id), lint);
        if let Some((inside, event)) = guarded[id].take_if(|_| !is_allowed) {
            let (name, event) = (&chart.actors[id].name, &chart.events[event].name);
            let [inside, outside] =
                [inside, chart.waits[call].state].map(|it| &chart.states[it].name);
            report.liftable(Place::Call(call), (lint, Place::Actor(id)), &format!(
                "`{outside}` calls `{name}` with no approval\n\
                 note: `{inside}` calls it only after `{event}`, and this call bypasses that\n\
                 help: send this path through a state that waits for `{event}`, and put `#[only_after({event})]` on `{name}`"
            ));
        }
    }
}

fn check_tools(report: &mut Report) {
    let chart = report.chart;
    let mut reported = Vec::new();
    for (state, _) in chart.agents() {
        for (arm, id) in chart.offers(state) {
            let tool = &chart.tools[id];
            let offer = (chart.arms[arm].state, id);
            if let Some(message) =
                unguarded(chart, (state, "offers"), (&tool.name, &tool.only_after))
                && !reported.contains(&offer)
            {
                reported.push(offer);
                report.error(Place::Arm(arm), message);
            }
        }
    }
}

fn check_events(report: &mut Report) -> Vec<EventId> {
    let chart = report.chart;
    let mut misnamed = Vec::new();
    for (state, guarded) in chart.states.iter().enumerate() {
        for &event in &guarded.only_after {
            let declared = &chart.events[event];
            if declared.host && !declared.untrusted {
                continue;
            }
            let (place, lint) = (Place::OnlyAfter(state, event), Lint::ApprovalByModel);
            let is_allowed = report.allows(place, lint) || report.allows(Place::Event(event), lint);
            if !is_allowed && !misnamed.contains(&event) {
                misnamed.push(event);
                let (name, state) = (&declared.name, &guarded.name);
                let (sender, help) = match declared.host {
                    true => (
                        "an untrusted source can send",
                        "approve with a `#[host]` event that is not `#[untrusted]`".to_owned(),
                    ),
                    false => ("a model can send", format!("mark `{name}` as `#[host]`")),
                };
                report.lint(place, lint, &format!(
                    "{sender} `{name}`, so it does not show that a person approved `{state}`\nhelp: {help}"
                ));
            }
        }
    }
    for (id, event) in chart.events.iter().enumerate() {
        if event.seen && !event.host && !misnamed.contains(&id) {
            let name = &event.name;
            report.error(
                Place::Event(id),
                format!(
                    "`{name}` carries a `Seen`, which only the host has\n\
                 help: mark `{name}` as `#[host]`"
                ),
            );
        }
    }
    misnamed
}
