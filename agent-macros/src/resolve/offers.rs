//! Resolves the arms of `match model!(..)` and `match tool`.

use agent_chart::{ArmId, StateId, ToolId, Trigger};
use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::Pat;
use syn::parse::Parser;

use super::arms::Alternative;
use super::model::{Pattern, StateValue};
use super::results::Callee;
use super::{Resolver, patterns};
use crate::parse::{ArmSource, RunSource, stream};
use crate::report::Loss;
use crate::tool::Parameter;

/// The fields of a call of a `#[tools]` group, as its patterns see it.
const GROUP_FIELDS: [&str; 2] = ["name", "arguments"];

impl Resolver<'_> {
    /// `is_shared` says that the arm is in `match tool`.
    pub(super) fn model_arm(&mut self, state: StateId, mut arm: ArmSource, is_shared: bool) {
        let mut alternatives = Vec::new();
        for pattern in self.alternatives(&arm.pattern) {
            let place = pattern.to_token_stream();
            let found = match &pattern {
                Pat::Macro(call) => self.ending(&call.mac, is_shared),
                _ => self
                    .tool_pattern(&pattern)
                    .map(|(tool, pattern)| match is_shared {
                        true => (Trigger::SharedTool(tool), pattern),
                        false => (Trigger::Tool(tool), pattern),
                    }),
            };
            alternatives.extend(found.map(|(trigger, pattern)| Alternative {
                trigger,
                pattern,
                place,
            }));
        }
        let is_offer = |it: &Alternative| it.trigger.offered_tool().is_some();
        match alternatives.iter().filter(|it| is_offer(it)).count() {
            0 if alternatives.is_empty() => return self.report.lose(Loss::Arms),
            0 => return self.arm(state, arm, alternatives),
            offers if offers < alternatives.len() => {
                let message = "a tool's arm runs it, and `said!` and `failed!` have nothing to run\nhelp: give each an arm of its own";
                return self.report.hole(Loss::Arms, stream(&arm.pattern), message);
            }
            _ => {}
        }
        let results = RunSource::parse(&arm, self.report);
        arm.body.clear();
        self.require_bound_in_all(&alternatives);
        let (offer, code) = self.arm_code(state, arm, &alternatives);
        // Several tools share the tokens, so a mistake in them is said once.
        let before = self.report.count();
        for each in alternatives {
            let (tool, pattern) = (
                each.trigger.offered_tool().unwrap_or(0),
                each.pattern.clone(),
            );
            let id = self.add_arm(offer.clone(), code.clone(), each);
            self.model.arms[id].state_values = self.state_values(id, tool);
            if let Some(run) = results.clone().filter(|_| self.report.count() == before) {
                let callee = Callee::Tool {
                    tool,
                    offer: id,
                    arguments: pattern,
                };
                self.model.arms[id].coverage =
                    self.result_arms(state, &callee, &run.name, run.arms, run.whole);
            } else if results.is_some() {
                self.report.lose(Loss::Target);
            }
        }
    }

    /// `said!(text)` or `failed!(error)`.
    fn ending(&mut self, call: &syn::Macro, is_shared: bool) -> Option<(Trigger, Option<Pattern>)> {
        let (trigger, example) = match call.path.get_ident().map(Ident::to_string).as_deref() {
            Some("said") => (Trigger::Said, "said!(text)"),
            Some("failed") => (Trigger::Failed, "failed!(error)"),
            name => {
                let help = match name {
                    Some("after" | "done") => "put this arm in `match event`",
                    Some("unknown") => "put this arm in the tool's `match run!()`",
                    _ => "these are the only macros here",
                };
                let message =
                    format!("expected a tool, `said!(text)` or `failed!(error)`\nhelp: {help}");
                self.report.hole(Loss::Arms, call, message);
                return None;
            }
        };
        if is_shared {
            let message = format!(
                "`{example}` is about one model\nhelp: put this arm in its `match model!(..)`"
            );
            self.report.hole(Loss::Arms, call, message);
            return None;
        }
        if call.tokens.is_empty() {
            return Some((trigger, None));
        }
        let Ok(inner) = Pat::parse_single.parse2(call.tokens.clone()) else {
            self.report.hole(
                Loss::Arms,
                call,
                format!("expected one name, as in `{example}`"),
            );
            return None;
        };
        Some((trigger, Some(patterns::whole(&inner))))
    }

    fn tool_pattern(&mut self, pattern: &Pat) -> Option<(ToolId, Option<Pattern>)> {
        let (binder, inner) = patterns::unbind(pattern);
        let name = match inner {
            Pat::Ident(bare) => Some(&bare.ident),
            Pat::Struct(fields) => fields.path.get_ident(),
            Pat::TupleStruct(fields) => fields.path.get_ident(),
            _ => None,
        };
        let Some(name) = name else {
            let message = match inner {
                Pat::Wild(_) => {
                    "a state lists the tools that it offers, and refuses the rest by itself\nhelp: remove this arm, or name the tools: `a | b => run!()`"
                }
                _ => "expected a tool, `said!(text)` or `failed!(error)`",
            };
            self.report.hole(Loss::Arms, pattern, message);
            return None;
        };
        if matches!(inner, Pat::TupleStruct(_)) && (name == "said" || name == "failed") {
            self.report.hole(
                Loss::Arms,
                name,
                format!("`{name}` is a macro\nhelp: write `{name}!`"),
            );
            return None;
        }
        let tool = self.tool_id(name)?;
        let (declared, is_group) = (&self.model.tools[tool], self.model.chart.tools[tool].group);
        let group_fields = GROUP_FIELDS.map(|it| Ident::new(it, name.span()));
        let known = Vec::from_iter(
            declared
                .parameters
                .iter()
                .filter_map(|it| match it {
                    Parameter::Argument(_, name, _) => Some(name),
                    _ => None,
                })
                .chain(group_fields.iter().filter(|_| is_group)),
        );
        let path = format_ident!("__Arguments{tool}", span = name.span());
        let tokens = match inner {
            Pat::Ident(_) if binder.is_none() => return Some((tool, None)),
            _ if declared.broken || declared.name != *name => None,
            Pat::Struct(fields) => match patterns::unknown_field(&known, fields) {
                Some(field) if declared.state().any(|(it, _)| it == field) => {
                    self.report.on(field, format!(
                        "`{field}` is `#[state]`, so the model does not give it\nhelp: remove it from the pattern; the arm sees the data that it is filled from"
                    ));
                    None
                }
                Some(field) => {
                    self.report.unknown("argument", field, known.into_iter());
                    None
                }
                None => Some(patterns::with_fields(quote!(#path), fields)),
            },
            Pat::TupleStruct(_) => {
                let fields = Vec::from_iter(known.iter().map(ToString::to_string));
                let fix = format!("{name} {{ {} }}", fields.join(", "));
                let fix = fix.trim_end_matches(" {  }");
                self.report.on(
                    inner,
                    format!("a tool's arguments have names\nhelp: write `{fix}`"),
                );
                None
            }
            _ => Some(quote!(#path { .. })),
        };
        Some((tool, Some(patterns::named(binder, inner, tokens))))
    }

    fn tool_id(&mut self, name: &Ident) -> Option<ToolId> {
        let tools = &self.model.tools;
        if let Some(tool) = tools.iter().position(|tool| tool.name == *name) {
            return Some(tool);
        }
        let mistake = if self.model.actors.iter().any(|it| it.name == *name) {
            format!(
                "`{name}` is an actor, which a state calls, and not a tool\nhelp: to let a model call it, put `#[tool]` on it"
            )
        } else if self.event_ids.contains_key(&name.to_string()) {
            format!(
                "`{name}` is an event\nhelp: put this arm in `match event`; the model is offered each event there that is not `#[host]`"
            )
        } else {
            let guess = self
                .report
                .unknown("tool", name, tools.iter().map(|it| &it.name));
            if guess.is_none() {
                self.report.lose(Loss::Arms);
            }
            return guess;
        };
        self.report.hole(Loss::Arms, name, mistake);
        None
    }

    /// Where each `#[state]` parameter of `tool` comes from in the arm `offer`.
    fn state_values(&mut self, offer: ArmId, tool: ToolId) -> Vec<StateValue> {
        let (model, state) = (&self.model, self.model.chart.arms[offer].state);
        let declared = &model.tools[tool];
        let place = &model.arms[offer].place;
        let named = |tree: &TokenTree| matches!(tree, TokenTree::Ident(it) if *it == declared.name);
        // After a typo in its name, this may not be the tool that was meant.
        let Some(token) = place.clone().into_iter().find(named) else {
            return Vec::new();
        };
        let mut values = Vec::new();
        for (name, ty) in declared.state() {
            let mut data = model
                .chart
                .lineage(state)
                .flat_map(|at| &model.states[at].fields);
            let mut context = model
                .context
                .fields
                .iter()
                .filter_map(|it| it.ident.as_ref());
            let is_data = data.any(|field| field.name == *name);
            if is_data || context.any(|field| field == name) {
                values.push(StateValue {
                    name: name.clone(),
                    ty: ty.clone(),
                    is_data,
                    span: token.span(),
                });
                continue;
            }
            let (tool, state) = (&declared.name, &model.states[state].name);
            let ty: TokenStream = ty.to_token_stream();
            self.report.on(
                &token,
                format!(
                    "`{tool}` takes `#[state] {name}`, and `{state}` has no `{name}` in scope\n\
                 help: offer it only in a state that has `{name}: {}`, or inside one",
                    super::text::expression(ty)
                        .replace(" < ", "<")
                        .replace(" >", ">"),
                ),
            );
        }
        values
    }
}
