//! Resolves what each state waits for into the chart's arms and waits.

use agent_chart::{ActorId, Kind, ROOT, StateId, Trigger, Wait, WaitId, WaitKind};
use proc_macro2::{Group, Ident, TokenStream};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{Expr, Token, TraitItem};

use super::arms::Alternative;
use super::code::Site;
use super::model::{Code, WaitCode};
use super::patterns::GuardInput;
use super::results::Callee;
use super::states::Body;
use super::{Resolver, attributes, text};
use crate::parse::{ArmSource, Clause, Hook, ModelSource, stream};
use crate::report::Loss;

impl Resolver<'_> {
    pub(super) fn fill(&mut self, body: Body) {
        let state = body.state;
        self.quarantine = self.model.chart.quarantine_of(state);
        let (kind, parent) = {
            let declared = &self.model.chart.states[state];
            (declared.kind, declared.parent)
        };
        if kind.is_history() {
            return self.history(body);
        }
        if let Some(hook) = body
            .exit
            .as_ref()
            .filter(|_| kind == Kind::Terminal && parent == ROOT)
        {
            let message = "a machine never leaves its terminal state, so this would not run\nhelp: use `entry`";
            self.report.on(&hook.name, message);
        }
        let entry = body.entry.map(|hook| self.hook(hook));
        let exit = body.exit.map(|hook| self.hook(hook));
        let raises = |hook: &Option<Code>| hook.iter().flat_map(|it| it.raises.clone()).collect();
        let (declared, code) = (
            &mut self.model.chart.states[state],
            &mut self.model.states[state],
        );
        (declared.entry_raises, declared.exit_raises) = (raises(&entry), raises(&exit));
        (code.entry, code.exit) = (entry, exit);
        if let Some(clause) = body.clauses.first().filter(|_| kind == Kind::Terminal) {
            let name = &self.model.states[state].name;
            self.report.lose(Loss::States);
            return self.report.hole(Loss::Arms, place(clause, name), format!(
                "`{name}` is terminal, so it waits for nothing and has no arms\nhelp: remove them, or remove `#[terminal]`",
            ));
        }
        for clause in body.clauses {
            match clause {
                Clause::Events(arms) => arms.into_iter().for_each(|arm| self.event_arm(state, arm)),
                Clause::Actor {
                    name,
                    arguments,
                    arms,
                    whole,
                } => self.call(state, &name, &arguments, arms, whole),
                Clause::Model(model) => self.agent(state, model),
                Clause::Tools(arms) => {
                    (arms.into_iter()).for_each(|arm| self.model_arm(state, arm, true));
                }
                Clause::Eventless(arm) => {
                    let only = Alternative {
                        trigger: Trigger::Always,
                        pattern: None,
                        place: arm.pattern.iter().cloned().collect(),
                    };
                    self.arm(state, arm, vec![only]);
                }
            }
        }
    }

    fn hook(&mut self, mut hook: Hook) -> Code {
        let (mut code, target) = self.body(hook.body);
        attributes::admit(&mut hook.attrs, &["allow"], self.report);
        if let allows @ [_, ..] = &attributes::allows(&[], &mut hook.attrs)[..] {
            let body = code.tokens;
            code.tokens = quote::quote!(#(#allows)* { #body };);
        }
        if let Some(target) = target {
            self.report.lose(Loss::Target);
            self.report.at(target.span, format!(
                "`{}` cannot choose the next state\nhelp: write this in the state's own body, as an eventless arm",
                hook.name,
            ));
        }
        code
    }

    /// A history state holds only its default. Without one, that is its parent's first state.
    fn history(&mut self, body: Body) {
        let (state, mut clauses) = (body.state, body.clauses.into_iter());
        let name = self.model.states[state].name.clone();
        let only_default = format!(
            "a history state holds only the state to enter when there is no history yet\nhelp: write `fn {name}() {{ Default }}`"
        );
        let mut default = None;
        match clauses.next() {
            Some(Clause::Eventless(arm)) if arm.guard.is_none() => {
                let (code, target) = self.body(arm.body);
                if !code.names.is_empty() {
                    self.report.on(code.tokens, &only_default);
                }
                default = target;
            }
            Some(other) => self
                .report
                .hole(Loss::Arms, place(&other, &name), &only_default),
            None => {}
        }
        if let Some(other) = clauses.next() {
            self.report
                .hole(Loss::Arms, place(&other, &name), &only_default);
        } else if let Some(hook) = body.entry.or(body.exit) {
            self.report.on(hook.name, &only_default);
        }
        let chart = &self.model.chart;
        let parent = chart.states[state].parent;
        let is_own_history =
            |at: StateId| chart.states[at].parent == parent && chart.states[at].kind.is_history();
        if let Some(target) = default.take_if(|it| {
            it.state == parent || !chart.contains(parent, it.state) || is_own_history(it.state)
        }) {
            self.report.lose(Loss::States);
            self.report.at(
                target.span,
                format!(
                    "the default of `{name}` must be a state inside `{}`, other than its history",
                    chart.states[parent].name,
                ),
            );
        }
        let usual = chart.states[parent]
            .initial
            .filter(|&initial| !is_own_history(initial));
        let fallback = usual.or_else(|| chart.substates(parent).next());
        self.model.chart.states[state].initial = default.as_ref().map(|it| it.state).or(fallback);
        self.model.states[state].default = default;
    }

    fn event_arm(&mut self, state: StateId, arm: ArmSource) {
        let mut alternatives = Vec::new();
        for (cue, place) in self.cues(&arm.pattern) {
            let (trigger, pattern) = match cue {
                GuardInput::Event(event, pattern) => (Trigger::Event(event), pattern),
                GuardInput::Done => (Trigger::Done, None),
                GuardInput::After(duration) => (Trigger::Timer(self.timer(state, duration)), None),
            };
            alternatives.push(Alternative {
                trigger,
                pattern,
                place,
            });
        }
        self.arm(state, arm, alternatives);
    }

    /// Arms that spell the same duration share one timer, and their guards choose among them.
    fn timer(&mut self, state: StateId, duration: TokenStream) -> WaitId {
        let kind = WaitKind::Timer(text::expression(&duration));
        let chart = &self.model.chart;
        if let Some(wait) = chart
            .waits_of(state)
            .find(|&wait| chart.waits[wait].kind == kind)
        {
            return wait;
        }
        let code = WaitCode::Timer(self.expression(duration, Site::Value));
        self.wait(Wait { state, kind }, code)
    }

    pub(super) fn wait(&mut self, wait: Wait, code: WaitCode) -> WaitId {
        self.model.chart.waits.push(wait);
        self.model.waits.push(code);
        self.model.waits.len() - 1
    }

    fn call(
        &mut self,
        state: StateId,
        name: &Ident,
        arguments: &Group,
        arms: Vec<ArmSource>,
        whole: bool,
    ) {
        let Some(actor) = self.actor_id(name) else {
            self.report.lose(Loss::Call);
            return arms
                .into_iter()
                .for_each(|arm| self.arm(state, arm, Vec::new()));
        };
        let declared = &self.model.actors[actor];
        let arguments = match declared.name == *name && !declared.broken {
            true => self.arguments(actor, arguments),
            false => None,
        };
        let kind = WaitKind::Actor(actor);
        let code = WaitCode::Actor {
            arguments,
            span: name.span(),
            coverage: None,
        };
        let wait = self.wait(Wait { state, kind }, code);
        let checked = self.result_arms(state, &Callee::Actor(actor, wait), name, arms, whole);
        if let WaitCode::Actor { coverage, .. } = &mut self.model.waits[wait] {
            *coverage = checked.map(Box::new);
        }
    }

    fn actor_id(&mut self, name: &Ident) -> Option<ActorId> {
        let actors = &self.model.chart.actors;
        if let Some(actor) = actors.iter().position(|actor| name == &actor.name) {
            return Some(actor);
        }
        if self.model.tools.iter().any(|tool| tool.name == *name) {
            self.report.hole(Loss::Arms, name, format!(
                "`{name}` is a tool, which only a model calls\nhelp: offer it with `{name} => run!()` in `match model!(..)`, or declare an actor for this state to call"
            ));
            return None;
        }
        let mut members = self.model.actor_trait.iter().flat_map(|it| &it.items);
        if members.any(|it| matches!(it, TraitItem::Fn(method) if method.sig.ident == *name)) {
            self.report.on(
                name,
                format!("`{name}` is not an actor\nhelp: declare it as `async fn {name}`"),
            );
            return None;
        }

        self.report.unknown(
            "actor",
            name,
            self.model.actors.iter().map(|actor| &actor.name),
        )
    }

    fn arguments(&mut self, actor: ActorId, group: &Group) -> Option<Vec<Code>> {
        let declared = &self.model.actors[actor];
        let wanted = declared.parameters.len();
        let parse = |tokens| Punctuated::<Expr, Token![,]>::parse_terminated.parse2(tokens);
        let given = parse(group.stream()).or_else(|error| {
            let trees = Vec::from_iter(group.stream());
            let mended = self
                .mend_dots(&trees)
                .and_then(|it| parse(stream(&it)).ok());
            mended.ok_or((error, trees))
        });
        let given = given
            .map_err(|(error, trees)| self.report.syntax(error, &trees))
            .ok()?;
        if given.len() != wanted {
            let described = &self.model.chart.actors[actor];
            let fields = described
                .fields
                .iter()
                .map(|it| format!("{}: {}", it.name, it.ty));
            let note = match declared.invocation {
                Some(_) => "\nnote: the run passes the `&Invocation`",
                None => "",
            };
            self.report.on(
                group,
                format!(
                    "`{}` takes {wanted} argument{}, and this passes {}\nhelp: pass `({})`{note}",
                    described.name,
                    if wanted == 1 { "" } else { "s" },
                    given.len(),
                    fields.collect::<Vec<_>>().join(", "),
                ),
            );
            return None;
        }
        Some(
            given
                .iter()
                .map(|each| self.parsed(each, Site::Value))
                .collect(),
        )
    }
}

/// The first token of a clause that a user would recognise it by.
fn place(clause: &Clause, otherwise: &Ident) -> TokenStream {
    let arm = match clause {
        Clause::Events(arms) | Clause::Tools(arms) => arms.first(),
        Clause::Eventless(arm) => Some(arm),
        Clause::Actor { name, .. } | Clause::Model(ModelSource { name, .. }) => {
            return quote::quote!(#name);
        }
    };
    arm.map_or_else(
        || quote::quote!(#otherwise),
        |arm| arm.pattern.iter().cloned().collect(),
    )
}
