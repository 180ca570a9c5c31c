//! What was approved is what happens: nothing from a model, a tool, an actor or an untrusted source comes in
//! between an approval and the guarded state, or a guarded call inside that.
//!
//! It relies on the proof that every entry into the state is approved.

use super::approvals::guard_of;
use super::flow::{Node, Stage, node};
use super::proof::Proof;
use super::search::Found;
use super::{Place, Report, spell};
use crate::{Access, ArmId, Kind, Lint, ROOT, Scope, StateId, Trigger, WaitKind};

/// How an arm brings something in.
#[derive(Clone, Copy, PartialEq)]
enum Inflow {
    /// A model sets it off.
    Model,
    /// It binds an actor's result or matches on its value, or takes what is `#[untrusted]`.
    Value,
    /// It reads what a model has written, which a `Seen` does not cover.
    Conversation,
}

impl Inflow {
    fn lint(self) -> Lint {
        match self {
            Inflow::Model => Lint::ModelAfterApproval,
            Inflow::Value | Inflow::Conversation => Lint::ValueAfterApproval,
        }
    }
}

/// What a run may do from an approval until it leaves the guarded state.
struct Approved {
    found: Found,
    /// The states in which it may wait for input.
    waits: Vec<bool>,
}

impl Proof<'_> {
    pub fn check_inflow(&self, report: &mut Report) {
        let place = Place::OnlyAfter(self.state, self.event);
        let (approved, goals) = (self.approved(), self.goals());
        for inflow in [Inflow::Model, Inflow::Value, Inflow::Conversation] {
            let lint = inflow.lint();
            if report.allows(place, lint) {
                continue;
            }
            let mut arms = self.arms_of(inflow, &approved);
            arms.retain(|&arm| {
                !report.allows(Place::Arm(arm), lint)
                    && !report.allows(self.source(inflow, arm), lint)
            });
            let while_active = || self.while_active(&arms, &approved);
            let found = ((inflow == Inflow::Model).then(while_active).flatten())
                .or_else(|| self.before(&goals, (inflow, &arms), &approved));
            if let Some((arm, when, path)) = found {
                let message = self.describe(inflow, arm, &when, &path);
                return report.liftable(place, (lint, self.source(inflow, arm)), &message);
            }
        }
    }

    fn approved(&self) -> Approved {
        let (facts, chart) = (self.flow.facts, self.chart);
        let approvals = self.arms(|arm| self.approves(arm));
        let seeds = self.after(&approvals, |leaf| !self.is_left_on_approval(leaf));
        let found = self.search(&seeds, false, |arm| {
            !(facts.contains(self.state, chart.arms[arm].state) && facts.leaves(arm, self.state))
        });
        let mut waits = vec![false; chart.states.len()];
        for state in (0..chart.states.len()).rev() {
            waits[state] = match facts.kind(state) {
                Kind::Compound => chart.substates(state).any(|child| waits[child]),
                Kind::Parallel => chart.substates(state).all(|region| waits[region]),
                _ => found.is(Stage::Active, state) && facts.can_rest(state),
            };
        }
        Approved { found, waits }
    }

    /// Whether the event is sure to leave `leaf`. Its arms must keep to their own region, or an
    /// earlier region's could win over them.
    fn is_left_on_approval(&self, leaf: StateId) -> bool {
        let facts = self.flow.facts;
        let mut around = self.chart.lineage(leaf);
        let parallel = around.find(|&at| facts.kind(at) == Kind::Parallel);
        let mut arms = facts.arms[leaf].clone().filter(|&arm| self.approves(arm));
        facts.is_left_by(leaf, Trigger::Event(self.event))
            && arms.all(|arm| {
                parallel.is_none_or(|it| {
                    !facts.leaves(arm, it) && facts.scope[arm] != Some(Scope::Inside(it))
                })
            })
    }

    /// Each offer of a tool that this proof guards, with the state of its model.
    fn guarded_offers(&self) -> impl Iterator<Item = (StateId, ArmId, &crate::Tool)> {
        let chart = self.chart;
        let inside = self.flow.facts.subtree(self.state);
        let models = inside.filter(|&state| chart.agent(state).is_some());
        let offers = models.flat_map(move |state| {
            (chart.offers(state)).map(move |(arm, tool)| (state, arm, &chart.tools[tool]))
        });
        offers.filter(|(_, _, tool)| tool.only_after.contains(&self.event))
    }

    /// What nothing may come in before, each in words.
    fn goals(&self) -> Vec<(Node, String)> {
        let chart = self.chart;
        let is_ours = |state| guard_of(chart, state, self.event) == Some(self.state);
        let entry = format!("`{}`", self.names().0);
        let mut goals = vec![(node(Stage::Entered, self.state), entry)];
        for wait in &chart.waits {
            if let WaitKind::Actor(actor) = wait.kind
                && chart.actors[actor].only_after.contains(&self.event)
                && is_ours(wait.state)
            {
                let call = format!("the call of `{}`", chart.actors[actor].name);
                goals.push((node(Stage::Entered, wait.state), call));
            }
        }
        for (state, offer, tool) in self.guarded_offers().filter(|it| is_ours(it.0)) {
            let mut values = tool.state.iter().map(|it| &it.name);
            if let Some(value) = values.find(|name| !self.is_fixed(offer, name)) {
                let call = format!(
                    "a call of `{}`, whose `#[state] {value}` can change",
                    tool.name
                );
                goals.push((node(Stage::Active, state), call));
            }
        }
        goals
    }

    /// Whether the `#[state]` value `name` of `offer` stays the same while the guarded state is active.
    fn is_fixed(&self, offer: ArmId, name: &str) -> bool {
        let (facts, chart) = (self.flow.facts, self.chart);
        let declares = |&at: &StateId| chart.states[at].fields.iter().any(|it| it.name == name);
        let owner = chart.lineage(chart.arms[offer].state).find(declares);
        let is_it = |place: &String| match owner {
            Some(_) => place == name,
            None => place == "ctx" || place.strip_prefix("ctx.") == Some(name),
        };
        let changes = (self.flow).arms_that_run(|it| it.changes.iter().any(is_it), |_| false);
        let changes = self.arms(|arm| {
            changes[arm]
                && facts.can_coexist(chart.arms[arm].state, self.state)
                && !facts.leaves(arm, self.state)
        });
        let place = owner.map_or(format!("ctx.{name}"), |_| name.to_owned());
        let mut conversations = chart.agents().filter_map(|it| it.1.conversation.as_deref());
        let holds_one = conversations.any(|path| {
            let rest = path.strip_prefix(&place);
            rest.is_some_and(|it| it.is_empty() || it.starts_with('.'))
        });
        facts.contains(owner.unwrap_or(ROOT), self.state) && changes.is_empty() && !holds_one
    }

    /// The arms of this kind that may be taken after an approval.
    fn arms_of(&self, inflow: Inflow, approved: &Approved) -> Vec<ArmId> {
        let chart = self.chart;
        if inflow == Inflow::Conversation {
            if self.accesses().all(|it| it.reads.is_none()) {
                return Vec::new();
            }
            let reads = self.flow.arms_that_run(|it| it.reads.is_some(), |_| false);
            // A queued completion may be answered when its state is no longer complete.
            return self.arms(|arm| {
                let (state, trigger) = (chart.arms[arm].state, chart.arms[arm].trigger);
                let is_late = trigger == Trigger::Done && approved.found.is(Stage::Active, state);
                reads[arm] && (is_late || approved.found.has(self.flow.taken(arm)))
            });
        }
        self.arms(|id| {
            let arm = &chart.arms[id];
            let waits = approved.waits[arm.state];
            match (inflow, arm.trigger) {
                (Inflow::Model, Trigger::Event(event)) => waits && !chart.events[event].host,
                (Inflow::Model, Trigger::Returned(..) | Trigger::Said | Trigger::Failed) => waits,
                (Inflow::Value, Trigger::Event(event)) if chart.events[event].untrusted => {
                    if self.approves(id) { arm.binds } else { waits }
                }
                (Inflow::Value, Trigger::Actor(wait, _)) => {
                    // The guarded actor's own result may choose a retry.
                    let steers = |actor: &crate::Actor| {
                        actor.untrusted
                            || (arm.pattern.is_some() && !actor.only_after.contains(&self.event))
                    };
                    let kind = &chart.waits[wait].kind;
                    waits
                        && (arm.binds
                            || matches!(*kind, WaitKind::Actor(it) if steers(&chart.actors[it])))
                }
                _ => false,
            }
        })
    }

    fn accesses(&self) -> impl Iterator<Item = &Access> {
        let states = self
            .chart
            .states
            .iter()
            .flat_map(|it| [&it.entry, &it.exit]);
        states.chain(self.chart.arms.iter().map(|arm| &arm.access))
    }

    /// Where an `#[allow]` names what `arm` brings in.
    fn source(&self, inflow: Inflow, arm: ArmId) -> Place {
        let chart = self.chart;
        match chart.arms[arm].trigger {
            _ if inflow == Inflow::Conversation => Place::Arm(arm),
            Trigger::Event(event) => Place::Event(event),
            Trigger::Actor(wait, _) if let WaitKind::Actor(actor) = chart.waits[wait].kind => {
                Place::Actor(actor)
            }
            Trigger::Returned(offer, _)
                if let Some(tool) = chart.arms[offer].trigger.offered_tool() =>
            {
                Place::Tool(tool)
            }
            _ => Place::Arm(arm),
        }
    }

    /// One of a model's `arms` that can be taken while the state is active. If the approval is for a
    /// model's use of a tool, that is what the state is for.
    fn while_active(
        &self,
        arms: &[ArmId],
        approved: &Approved,
    ) -> Option<(ArmId, String, Vec<ArmId>)> {
        if !approved.waits[self.state] || self.guarded_offers().next().is_some() {
            return None;
        }
        let beside =
            |&arm: &ArmId| (self.flow.facts).can_coexist(self.chart.arms[arm].state, self.state);
        let arm = arms.iter().copied().find(beside)?;
        Some((
            arm,
            format!("while `{}` is active", self.names().0),
            vec![arm],
        ))
    }

    /// One of `arms` that can be followed by one of `goals` with no new approval.
    fn before(
        &self,
        goals: &[(Node, String)],
        (inflow, arms): (Inflow, &[ArmId]),
        approved: &Approved,
    ) -> Option<(ArmId, String, Vec<ArmId>)> {
        let (approvals, others): (Vec<_>, Vec<_>) = arms.iter().partition(|&&it| self.approves(it));
        let is_read = inflow == Inflow::Conversation;
        let mut seeds = self.after(&others, |leaf| match is_read {
            true => approved.found.is(Stage::Active, leaf),
            false => approved.waits[leaf],
        });
        // The approval's arms in all regions are taken together.
        if let Some(&cause) = approvals.first().filter(|_| inflow != Inflow::Model) {
            let all = self.after(&self.arms(|arm| self.approves(arm)), |_| true);
            let own = |arm: Option<ArmId>| arm.filter(|it| approvals.contains(it));
            seeds.extend(
                all.into_iter()
                    .map(|(at, arm)| (at, own(arm).or(Some(cause)))),
            );
        }
        if seeds.is_empty() {
            return None;
        }
        // In the middle of a step, a completion may be queued already.
        let loosely = is_read && others.iter().any(|&arm| self.flow.facts.internal[arm]);
        let found = self.search(&seeds, loosely, |arm| !self.approves(arm));
        let (goal, words) = goals.iter().find(|(goal, _)| found.has(*goal))?;
        let (arm, path) = found.path(self.flow, *goal);
        Some((
            arm?,
            format!("between `{}` and {words}", self.names().1),
            path,
        ))
    }

    fn describe(&self, inflow: Inflow, arm: ArmId, when: &str, path: &[ArmId]) -> String {
        let (chart, event) = (self.chart, self.names().1);
        let trigger = chart.arms[arm].trigger;
        let name = chart.trigger_name(trigger);
        let elsewhere = format!("take it only in states that `{event}` leaves");
        let (fault, help) = match (inflow, trigger) {
            (Inflow::Conversation, _) => {
                let mut reads = [&chart.arms[arm].access].into_iter().chain(self.accesses());
                let read = reads.find_map(|it| it.reads.as_deref()).unwrap_or_default();
                (
                    format!("what a model wrote in `{read}` can come in"),
                    format!(
                        "a `Seen` does not cover conversations, so pass the text as data to the state that waits for `{event}`; where all of `ctx` is used, name its fields"
                    ),
                )
            }
            (Inflow::Value, Trigger::Actor(wait, _)) => {
                let actor = chart.wait_name(wait);
                (
                    format!("a result of `{actor}` can come in"),
                    format!(
                        "call `{actor}` before `{event}`, so that the person sees its result; if `{actor}` is the action that is approved, guard only the state that calls it"
                    ),
                )
            }
            (Inflow::Value, _) => (format!("the untrusted `{name}` can come in"), elsewhere),
            (Inflow::Model, Trigger::Event(_)) => (
                format!("a model can send `{name}`"),
                format!("mark `{name}` as `#[host]`, or {elsewhere}"),
            ),
            (Inflow::Model, _) => (format!("a model can trigger `{name}`"), elsewhere),
        };
        let mut inside = self.flow.facts.subtree(self.state);
        let has_model = when.starts_with("while") && inside.any(|it| chart.agent(it).is_some());
        let for_tools = match has_model {
            true => format!(
                "\nhelp: if `{event}` lets a model use a tool, put `#[only_after({event})]` on that tool"
            ),
            false => String::new(),
        };
        format!(
            "{fault} {when}\n\
             note: {} could change or repeat what `{event}` approved\n\
             help: {help}{for_tools}",
            spell(chart, path)
        )
    }
}
