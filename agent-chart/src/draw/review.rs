//! The parts of a machine's page that a security review starts from: what can be called, and what
//! was proved.

use super::markup::{code, prose};
use super::page::{Page, commas, distinct, table};
use crate::check::Exposure;
use crate::{Allow, Approval, EventId, Kind, Lint, ROOT, StateId, WaitKind};

fn yes_or_no(holds: bool) -> String {
    if holds { "yes" } else { "no" }.to_owned()
}

fn allows<'a>(allows: impl Iterator<Item = &'a Allow>) -> String {
    commas(allows.map(|it| match &it.reason[..] {
        "" => code(it.lint.name()),
        reason => format!("{} ({})", code(it.lint.name()), prose(reason)),
    }))
}

impl Page<'_> {
    /// A row for each place where a tool or an actor can be called, then one for each other thing
    /// that has an `#[allow]`.
    pub(super) fn calls(&self) -> String {
        let (chart, exposure) = (self.chart, Exposure::of(self.chart));
        let allowed = |name: &str| allows(chart.allows.iter().filter(|it| it.on == name));
        let kind = |word: &str, is_untrusted| match is_untrusted {
            true => format!("{word}, untrusted"),
            false => word.to_owned(),
        };
        let (mut rows, mut callees) = (Vec::new(), Vec::new());
        let offers = chart.agents().flat_map(|(state, _)| {
            (chart.offers(state)).map(move |(arm, tool)| (tool, state, &chart.arms[arm]))
        });
        let mut offers = Vec::from_iter(offers);
        offers.sort_by_key(|offer| offer.0);
        for (tool, state, arm) in offers {
            let tool = &chart.tools[tool];
            let each = match &tool.approval {
                Approval::Never => None,
                Approval::If(condition) => Some(format!("if {}", code(condition))),
                Approval::Always => Some("each call".to_owned()),
            };
            let is_exposed = exposure.is_tainted[state] || chart.quarantine_of(state).is_some();
            callees.push(&tool.name);
            rows.push([
                code(&tool.name),
                kind(
                    if tool.group { "tool group" } else { "tool" },
                    tool.untrusted,
                ),
                yes_or_no(!tool.read_only),
                self.name(state),
                commas(arm.pattern.iter().chain(&arm.guard).map(|it| code(it))),
                self.approvals(state, each),
                yes_or_no(is_exposed),
                allowed(&tool.name),
            ]);
        }
        let calls = chart.waits.iter().filter_map(|wait| match wait.kind {
            WaitKind::Actor(actor) => Some((actor, wait.state)),
            _ => None,
        });
        let mut calls = Vec::from_iter(calls);
        calls.sort_unstable();
        for (actor, state) in calls {
            let actor = &chart.actors[actor];
            callees.push(&actor.name);
            rows.push([
                code(&actor.name),
                kind("actor", actor.untrusted),
                yes_or_no(!actor.read_only),
                self.name(state),
                String::new(),
                self.approvals(state, None),
                yes_or_no(exposure.is_entered_after[state]),
                allowed(&actor.name),
            ]);
        }
        let others = chart.allows.iter().map(|it| &it.on);
        for name in distinct(others.filter(|name| !callees.contains(name))) {
            let mut row: [String; 8] = Default::default();
            (row[0], row[7]) = (code(name), allowed(name));
            rows.push(row);
        }
        table(
            [
                "Name",
                "Kind",
                "Acts",
                "Called in",
                "Guard",
                "Approval",
                "After untrusted text",
                "Allowed",
            ],
            rows.into_iter(),
        )
    }

    /// What a call in `state` needs of the host: the events that guard the state, and `each`.
    fn approvals(&self, state: StateId, each: Option<String>) -> String {
        let chart = self.chart;
        let events = chart
            .lineage(state)
            .flat_map(|at| &chart.states[at].only_after);
        let events = events
            .map(|&event| &chart.events[event])
            .filter(|it| it.host);
        let all = distinct(
            events
                .map(|it| format!("after {}", code(&it.name)))
                .chain(each),
        );
        match all.is_empty() {
            true => "none".to_owned(),
            false => commas(all),
        }
    }

    /// What `#[only_after(event)]` proves of `state`.
    fn approval(&self, id: StateId, event: EventId) -> String {
        let chart = self.chart;
        let (state, declared) = (self.name(id), &chart.events[event]);
        let mut line = format!(
            "- Every entry into {state} needs a new {}.",
            code(&declared.name)
        );
        if declared.host {
            line +=
                &format!(" Only the host can send that, so no model can reach {state} by itself.");
            line += match declared.seen {
                true => {
                    " It is refused if the machine's data have changed since the host read them."
                }
                false => " The machine asks once, and its data cannot change while it waits.",
            };
        }
        let models = chart.agents().filter(|&(at, _)| chart.contains(id, at));
        let mut offers = models.flat_map(|(at, _)| chart.offers(at));
        let until = match offers.any(|(_, tool)| chart.tools[tool].only_after.contains(&event)) {
            true => "entered",
            false => "left",
        };
        line += &match &commas(self.exceptions(Lint::ModelAfterApproval))[..] {
            "" => format!(" No model can send an event from then until {state} is {until}."),
            waived => format!(" That no model sends an event after it is waived for {waived}."),
        };
        line + &match &commas(self.exceptions(Lint::ValueAfterApproval))[..] {
            "" => " No value from an actor or a conversation comes in before the entry.".to_owned(),
            waived => format!(" That no other value comes in after it is waived for {waived}."),
        }
    }

    /// What was proved of untrusted text, if anything is marked as bringing some.
    fn strangers(&self) -> Option<String> {
        let chart = self.chart;
        let context = [(chart.untrusted, &chart.states[ROOT].name)].into_iter();
        let events = chart.events.iter().map(|it| (it.untrusted, &it.name));
        let actors = chart.actors.iter().map(|it| (it.untrusted, &it.name));
        let tools = chart.tools.iter().map(|it| (it.untrusted, &it.name));
        let marked = context.chain(events).chain(actors).chain(tools);
        let sources = commas(marked.filter(|it| it.0).map(|it| code(it.1)));
        let but = match &commas(self.exceptions(Lint::TaintedAction))[..] {
            "" => String::new(),
            waived => format!(" That is waived for {waived}."),
        };
        (!sources.is_empty()).then(|| format!(
            "- Untrusted text comes in by {sources}. Whatever acts after that needs an approval, \
             unless the text stays in a quarantine.{but}"
        ))
    }

    /// The names of all that lift `lint`, the machine's first.
    fn exceptions(&self, lint: Lint) -> Vec<String> {
        let chart = self.chart;
        let states = chart.states.iter().map(|it| (&it.allow, it.name.clone()));
        let events = chart.events.iter().map(|it| (&it.allow, it.name.clone()));
        let actors = chart.actors.iter().map(|it| (&it.allow, it.name.clone()));
        let tools = chart.tools.iter().map(|it| (&it.allow, it.name.clone()));
        let arms = chart.arms.iter().enumerate();
        let arms = arms.map(|(id, arm)| (&arm.allow, chart.arm_name(id)));
        let all = states.chain(events).chain(actors).chain(tools).chain(arms);
        all.filter(|it| it.0.contains(&lint))
            .map(|it| code(&it.1))
            .collect()
    }

    pub(super) fn proofs(&self) -> String {
        let chart = self.chart;
        let mut lines = Vec::new();
        for (id, state) in chart.states.iter().enumerate() {
            lines.extend(
                state
                    .only_after
                    .iter()
                    .map(|&event| self.approval(id, event)),
            );
        }
        lines.extend(self.strangers());
        let (mut clean, mut waived) = (Vec::new(), Vec::new());
        for (lint, _) in Lint::ALL {
            let exceptions = commas(self.exceptions(lint));
            let fault = match lint {
                Lint::UnreachableState => "unreachable state",
                Lint::DeadEnd => "dead end",
                Lint::CannotFinish => "state that cannot lead to an end",
                Lint::UnusedEvent => "unused event",
                Lint::UnusedActor => "unused actor",
                Lint::NeverDone => "impossible completion",
                Lint::HiddenArm => "hidden arm",
                Lint::EventlessCycle => "endless eventless cycle",
                Lint::ModelAfterApproval
                | Lint::ValueAfterApproval
                | Lint::ApprovalByModel
                | Lint::TaintedAction
                | Lint::UnguardedCall => continue,
            };
            let mut top = chart.substates(ROOT);
            if !exceptions.is_empty() {
                waived.push(format!("- `{}` is allowed on {exceptions}.", lint.name()));
            } else if lint != Lint::CannotFinish
                || top.any(|it| chart.states[it].kind == Kind::Terminal)
            {
                clean.push(format!("no {fault}"));
            }
        }
        if !clean.is_empty() {
            lines.push(format!(
                "- Taking each guard as possibly true and possibly false, the compiler found {}.",
                commas(clean)
            ));
        }
        lines.extend(waived);
        lines.join("\n")
    }
}
