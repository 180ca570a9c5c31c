//! Resolves what each state waits for into the chart's arms and waits.

use agent_chart::{
    ActorId, Arm, Kind, Lint, Outcome, ROOT, StateId, Trigger, Wait, WaitId, WaitKind,
};
use proc_macro2::{Group, Ident, TokenStream};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{Expr, Pat, Token, TraitItem, Type};

use super::code::Site;
use super::model::{ArmCode, Code, Pattern, WaitCode};
use super::patterns::{self, Cue};
use super::states::Body;
use super::{Resolver, attributes, bodies, text};
use crate::parse::stream;
use crate::parse::{ArmSource, Clause, Hook};
use crate::report::Loss;

/// One alternative of an arm's pattern.
struct Alternative {
    trigger: Trigger,
    pattern: Option<Pattern>,
    place: TokenStream,
}

impl Resolver<'_> {
    pub(super) fn fill(&mut self, body: Body) {
        let state = body.state;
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
                Cue::Event(event, pattern) => (Trigger::Event(event), pattern),
                Cue::Done => (Trigger::Done, None),
                Cue::After(duration) => (Trigger::Timer(self.timer(state, duration)), None),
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

    fn wait(&mut self, wait: Wait, code: WaitCode) -> WaitId {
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
        let mut typed = declared.name == *name;
        let mut sound = typed && !declared.broken;
        let arguments = if sound {
            self.arguments(actor, arguments)
        } else {
            None
        };
        let wait = self.model.waits.len();
        let end = arms.last().map_or(name.span(), |arm| arm.end);
        let mut unguarded = Vec::new();
        let mut outcomes = Vec::new();
        for arm in arms {
            let Some(written) = self.pattern(&arm.pattern) else {
                sound = false;
                continue;
            };
            let (outcome, mut pattern) = patterns::result(&written);
            if let Pat::Ident(bare) = &written
                && (bare.ident == "Ok" || bare.ident == "Err")
            {
                self.report.hole(
                    Loss::Target,
                    bare,
                    format!("expected `{0}(value)` or `{0}(_)`", bare.ident),
                );
                sound = false;
                continue;
            }
            if typed && outcome != Outcome::Any && is_no_result(&self.model.actors[actor].output) {
                self.report.on(&written, format!(
                    "`{name}` returns `{}`, not a `Result`\nhelp: take its value with one arm, `value => ..`, or have it return a `Result`",
                    self.model.chart.actors[actor].output,
                ));
                (typed, sound) = (false, false);
            }
            outcomes.push((outcome, arm.guard.is_none()));
            unguarded.extend(pattern.tokens.clone().filter(|_| arm.guard.is_none()));
            pattern.tokens.take_if(|_| !typed);
            let only = Alternative {
                trigger: Trigger::Actor(wait, outcome),
                pattern: Some(pattern),
                place: arm.pattern.iter().cloned().collect(),
            };
            self.arm(state, arm, vec![only]);
        }
        let coverage = (sound && whole && self.handles_both(actor, name, &outcomes))
            .then_some((unguarded, end));
        let kind = WaitKind::Actor(actor);
        self.wait(
            Wait { state, kind },
            WaitCode::Actor {
                arguments,
                span: name.span(),
                coverage,
            },
        );
    }

    /// Checks that `Ok` and `Err` each have an unguarded arm. Finer gaps are left to rustc.
    fn handles_both(&mut self, actor: ActorId, name: &Ident, arms: &[(Outcome, bool)]) -> bool {
        let output = &self.model.chart.actors[actor].output;
        let is_result = arms.iter().any(|&(outcome, _)| outcome != Outcome::Any);
        if !is_result || output.contains("Infallible") || arms.contains(&(Outcome::Any, true)) {
            return true;
        }
        let mut handled = true;
        for (outcome, example) in [(Outcome::Ok, "Ok(value)"), (Outcome::Err, "Err(error)")] {
            if !arms.contains(&(outcome, true)) {
                let when = if arms.contains(&(outcome, false)) {
                    " when the guards fail"
                } else {
                    ""
                };
                self.report.hole(Loss::Target, name, format!( "`{outcome:?}` from `{name}` is not handled{when}, so the machine would wait for ever\nhelp: add an arm with no guard: `{example} => ..`",
                ));
                handled = false;
            }
        }
        handled
    }

    fn actor_id(&mut self, name: &Ident) -> Option<ActorId> {
        let actors = &self.model.chart.actors;
        if let Some(actor) = actors.iter().position(|actor| name == &actor.name) {
            return Some(actor);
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

    /// Adds an arm to the chart, once for each alternative of its pattern.
    fn arm(&mut self, state: StateId, mut source: ArmSource, alternatives: Vec<Alternative>) {
        attributes::admit(&mut source.attrs, &["reason", "allow"], self.report);
        let reason = attributes::take(&mut source.attrs, "reason").pop();
        let mut allow = attributes::allowed(&mut source.attrs, self.report);

        let guard: Option<TokenStream> = source.guard.map(|trees| trees.into_iter().collect());
        let patterns = || alternatives.iter().filter_map(|each| each.pattern.as_ref());
        let payload: Vec<Ident> = patterns().flat_map(|it| it.bindings.clone()).collect();
        self.require_bound_in_all(&alternatives, &payload);
        let can_refuse = guard.is_some() || patterns().any(|it| it.refutable);
        let is_sent = alternatives
            .iter()
            .all(|it| matches!(it.trigger, Trigger::Event(_)));
        let is_result = alternatives
            .iter()
            .any(|it| matches!(it.trigger, Trigger::Actor(..)));
        let mut code = ArmCode {
            allows: attributes::allows(&self.model.states[state].allows, &mut source.attrs),
            ..ArmCode::default()
        };
        if let Some(guard) = &guard {
            (code.precondition, code.guard) = self.guard(guard.clone(), &payload, is_result);
        }
        match reason {
            Some(attr) if (can_refuse || alternatives.is_empty()) && is_sent => code.reason = self.reason(&attr),
            Some(attr) => self.report.on(
                attr,
                "a reason tells the sender of an event why a guard refused it\nhelp: put it on an event's arm that has an `if`",
            ),
            None => {}
        }
        // An arm that panics names no state, and does not stay either.
        if !is_sent && bodies::ends_in_panic(&source.body) {
            allow.push(Lint::DeadEnd);
        }
        (code.body, code.target) = self.body(source.body);
        self.reject_crossing(state, &mut code);
        let arm = Arm {
            state,
            guard: guard.map(text::expression),
            reason: code.reason.as_ref().map(|reason| reason.text.value()),
            target: code.target.as_ref().map(|target| target.state),
            raises: code.actions().flat_map(|it| it.raises.clone()).collect(),
            allow,
            ..Arm::default()
        };
        let copies = std::iter::repeat_n((arm, code), alternatives.len());
        for ((mut arm, mut code), each) in copies.zip(alternatives) {
            let refutable = each.pattern.as_ref().is_some_and(|it| it.refutable);
            arm.pattern = refutable.then(|| text::expression(&each.place));
            (arm.trigger, code.pattern, code.place) = (each.trigger, each.pattern, each.place);
            if code.pattern.as_ref().is_some_and(|it| it.tokens.is_none()) {
                code.forget_payload();
            }
            self.model.chart.arms.push(arm);
            self.model.arms.push(code);
        }
    }

    fn require_bound_in_all(&mut self, alternatives: &[Alternative], payload: &[Ident]) {
        for each in alternatives.iter().filter(|_| alternatives.len() > 1) {
            let bound = each.pattern.as_ref().map_or(&[][..], |it| &it.bindings);
            if let Some(name) = payload.iter().find(|name| !bound.contains(name)) {
                return self.report.on(&each.place, format!(
                    "this does not bind `{name}`, and another pattern of the arm does\nhelp: give it an arm of its own",
                ));
            }
        }
    }

    fn reject_crossing(&mut self, state: StateId, code: &mut ArmCode) {
        let chart = &self.model.chart;
        let Some(target) = code
            .target
            .take_if(|it| chart.are_orthogonal(state, it.state))
        else {
            return;
        };
        let name = |state: StateId| &chart.states[state].name;
        self.report.lose(Loss::Target);
        self.report.at(target.span, format!(
            "`{}` is in another region of `{}` than `{}`, and regions move by themselves\nhelp: `raise!` an event here, and take it in the other region",
            name(target.state),
            name(chart.common_ancestor(state, target.state)),
            name(state),
        ));
    }
}

impl ArmCode {
    /// Drops the code that may use bindings whose pattern was wrong.
    fn forget_payload(&mut self) {
        (self.pattern, self.guard, self.reason) = (None, None, None);
        self.body = Code::default();
        let data = self.target.iter_mut().flat_map(|target| &mut target.data);
        data.for_each(|(_, value)| *value = Code::stub());
    }
}

/// Whether a type is known not to be a `Result`, as an alias could be.
fn is_no_result(output: &Type) -> bool {
    const OTHERS: [&str; 10] = [
        "String", "Vec", "Option", "bool", "u8", "u32", "u64", "usize", "i32", "i64",
    ];
    match output {
        Type::Path(ty) => OTHERS
            .iter()
            .any(|name| attributes::ends_in(&ty.path, name)),
        other => matches!(other, Type::Tuple(_)),
    }
}

/// The first token of a clause that a user would recognise it by.
fn place(clause: &Clause, otherwise: &Ident) -> TokenStream {
    let arm = match clause {
        Clause::Events(arms) => arms.first(),
        Clause::Eventless(arm) => Some(arm),
        Clause::Actor { name, .. } => return quote::quote!(#name),
    };
    arm.map_or_else(
        || quote::quote!(#otherwise),
        |arm| arm.pattern.iter().cloned().collect(),
    )
}
