//! Checks of models and their tools.

use super::facts::Facts;
use super::{Place, Report};
use crate::{Lint, ROOT, Trigger};

pub(super) fn check(facts: &Facts, report: &mut Report) {
    check_unused_tools(report);
    check_shared_tools(facts, report);
    check_conversations(facts, report);
    check_quarantined_conversations(report);
    check_choices(report);
}

fn check_unused_tools(report: &mut Report) {
    let chart = report.chart;
    let mut offered = vec![false; chart.tools.len()];
    for tool in chart.arms.iter().filter_map(|it| it.trigger.offered_tool()) {
        offered[tool] = true;
    }
    for (id, tool) in chart.tools.iter().enumerate().filter(|it| !offered[it.0]) {
        let name = &tool.name;
        let message = format!(
            "no state offers the tool `{name}`\n\
             help: add `{name} => run!()` to some state's `match model!(..)`, or remove it"
        );
        report.lint(Place::Tool(id), Lint::UnusedActor, &message);
    }
}

/// Reports a `match tool` that no model can see.
fn check_shared_tools(facts: &Facts, report: &mut Report) {
    let chart = facts.chart;
    for (state, arms) in facts.arms.iter().enumerate() {
        let is_shared = |&arm: &usize| matches!(chart.arms[arm].trigger, Trigger::SharedTool(_));
        if let Some(arm) = arms.clone().find(is_shared)
            && !(chart.agents()).any(|(at, _)| chart.in_sight_of_model(at).any(|it| it == state))
        {
            let name = &chart.states[state].name;
            let message = format!(
                "no model can call this tool\n\
                 note: `match tool` offers tools to each `model!` in `{name}` or inside it, short of a `#[quarantine]`, and there is none\n\
                 help: move this arm into a `match model!(..)`"
            );
            report.lint(Place::Arm(arm), Lint::UnusedActor, &message);
        }
    }
}

fn check_conversations(facts: &Facts, report: &mut Report) {
    let chart = facts.chart;
    let mut named = Vec::new();
    for (state, agent) in chart.agents() {
        let Some(path) = &agent.conversation else {
            continue;
        };
        let clashes = |&&(other, earlier): &&(_, &crate::Agent)| {
            facts.can_coexist(other, state) && earlier.shares_conversation(agent)
        };
        if let Some(&(other, _)) = named.iter().find(clashes) {
            let help = match facts.contains(other, state) {
                true => "keep one `model!`; a parent shares its tools with `match tool { .. }`",
                false => "give each its own conversation",
            };
            let (name, other) = (&chart.states[state].name, &chart.states[other].name);
            let message = format!(
                "the models of `{other}` and `{name}` can be at work at once, and both use `{path}`\n\
                 help: {help}"
            );
            report.error(Place::Model(state), message);
        }
        named.push((state, agent));
    }
}

fn check_quarantined_conversations(report: &mut Report) {
    let chart = report.chart;
    for (state, agent) in chart.agents() {
        if let (Some(quarantine), Some(path)) = (chart.quarantine_of(state), &agent.conversation)
            && !chart.contains(quarantine, agent.owner)
        {
            let name = &chart.states[quarantine].name;
            let message = format!(
                "`{path}` would carry untrusted text out of the quarantine `{name}`\n\
                 help: name no conversation, or give `{name}` its own: `#[default] chat: Conversation`"
            );
            report.error(Place::Model(state), message);
        }
    }
}

/// Reports a model whose every reply would be rejected, or could lead nowhere.
fn check_choices(report: &mut Report) {
    let chart = report.chart;
    for (state, _) in chart.agents().filter(|(_, agent)| agent.owner != ROOT) {
        let around = chart
            .in_sight_of_model(state)
            .flat_map(|at| chart.arms_of(at));
        let mut arms = around.map(|arm| &chart.arms[arm]);
        let can_end = arms.any(|arm| match arm.trigger {
            Trigger::Event(event) => !chart.events[event].host,
            Trigger::Said => arm.state == state,
            _ => false,
        });
        let has_results = |(offer, _)| chart.result_arms(offer).next().is_some();
        if !can_end && !chart.offers(state).any(has_results) {
            let name = &chart.states[state].name;
            let message = format!(
                "the model of `{name}` has no way to finish\n\
                 note: its conversation is private, so a reply in words is rejected\n\
                 help: take its words with `said!(text) => ..`, or give `{name}` an arm for an event that is not `#[host]`"
            );
            report.lint(Place::Model(state), Lint::DeadEnd, &message);
        }
    }
}
