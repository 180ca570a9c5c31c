//! Resolves `model!(..)`: its conversation, its instructions and its settings.

use agent_chart::{Agent, ROOT, StateId, Wait, WaitKind};
use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{Expr, ExprLit, Lit, Member, Token};

use super::code::Site;
use super::model::{AgentCode, Code, Place, WaitCode};
use super::{Resolver, attributes, text};
use crate::format::lift_fields_beside;
use crate::parse::ModelSource;
use crate::report::{Loss, closest, list};

const MODELS: [&str; 2] = ["using", "compact_using"];
/// The fields of the runtime's `Settings`.
const LIMITS: [&str; 4] = ["max_rounds", "attempts", "max_result_bytes", "compact_at"];
const EXAMPLE: &str = "help: write `model!(ctx.chat, \"instructions\")`, or for a conversation of its own, `model!(\"instructions\")`";

impl Resolver<'_> {
    pub(super) fn agent(&mut self, state: StateId, mut source: ModelSource) {
        if self.model.chart.agent(state).is_some() {
            let name = &self.model.states[state].name;
            return self.report.hole(Loss::Arms, &source.name, format!(
                "`{name}` has a second `model!`\nhelp: for models that work side by side, give each a region of a `#[parallel]` state"
            ));
        }
        attributes::admit(&mut source.attrs, &["reason"], self.report);
        let reason = attributes::take(&mut source.attrs, "reason").pop();
        let mut agent = Agent::default();
        agent.owner = state;
        let mut code = AgentCode {
            name: source.name.clone(),
            conversation: None,
            instructions: Code::stub(),
            limits: Vec::new(),
            models: Vec::new(),
            reason: reason.and_then(|attr| self.reason(&attr)),
        };
        let before = self.report.count();
        self.read_arguments(&source, &mut agent, &mut code);
        // What was meant is not known, so nothing is said of sharing it, or of its being private.
        if self.report.count() > before && code.conversation.is_none() {
            (agent.owner, agent.conversation) = (ROOT, None);
        }
        let kind = WaitKind::Model(Box::new(agent));
        self.wait(Wait { state, kind }, WaitCode::Model(Box::new(code)));
        for arm in source.arms {
            self.model_arm(state, arm, false);
        }
    }

    fn read_arguments(&mut self, source: &ModelSource, agent: &mut Agent, code: &mut AgentCode) {
        let trees = Vec::from_iter(source.arguments.stream());
        let trees = self.mend_dots(&trees).unwrap_or(trees);
        let parser = Punctuated::<Expr, Token![,]>::parse_terminated;
        let given = match parser.parse2(trees.iter().cloned().collect()) {
            Ok(given) => given,
            Err(error) => return self.report.syntax(error, &trees),
        };
        let mut positional = Vec::new();
        for argument in given {
            match argument {
                Expr::Assign(option) => self.setting(&option.left, &option.right, agent, code),
                other => positional.push(other),
            }
        }
        let mut positional = &positional[..];
        if let [first, rest @ ..] = positional
            && !is_text(first)
            && (!rest.is_empty() || is_variable(first))
        {
            code.conversation = self.conversation(first, agent);
            positional = rest;
            if rest.is_empty() && code.conversation.is_none() {
                return;
            }
        }
        let tokens = match positional {
            [] => {
                let message = format!("a model needs instructions\n{EXAMPLE}");
                return self.report.on(&source.arguments, message);
            }
            [
                Expr::Lit(ExprLit {
                    lit: Lit::Str(template),
                    ..
                }),
                values @ ..,
            ] => {
                agent.instructions = template.value();
                let format = lift_fields_beside(template, values);
                quote!(::std::format!(#format))
            }
            [text] => {
                agent.instructions = format!("{{{}}}", text::expression(text));
                quote!(::std::string::ToString::to_string(&#text))
            }
            [_, extra, ..] => {
                let message =
                    format!("only instructions that are a string literal take values\n{EXAMPLE}");
                return self.report.on(extra, message);
            }
        };
        code.instructions = self.expression(tokens, Site::Guard);
    }

    fn setting(&mut self, name: &Expr, value: &Expr, agent: &mut Agent, code: &mut AgentCode) {
        let known = [&MODELS[..], &LIMITS].concat();
        let written = text::expression(name);
        let Some(name) = word(name).filter(|_| known.contains(&&*written)) else {
            let help = match closest(&written, &known) {
                Some(guess) => format!("did you mean `{}`?", known[guess]),
                None => format!("there can be {}", list(&known)),
            };
            let message = format!("`model!` has no setting `{written}`\nhelp: {help}");
            return self.report.on(name, message);
        };
        let model = match &*written {
            "using" => Some(&mut agent.using),
            "compact_using" => Some(&mut agent.compact_using),
            _ => None,
        };
        if model.as_ref().is_some_and(|it| it.is_some())
            || code.limits.iter().any(|it| it.0 == *name)
        {
            return self.report.on(name, format!("`{name}` is given twice"));
        }
        let is_name = |it: &&Ident| it.to_string().starts_with(char::is_uppercase);
        match (model, word(value).filter(is_name)) {
            (None, _) => code.limits.push((name.clone(), self.parsed(value, Site::Guard))),
            (Some(slot), Some(model)) => {
                *slot = Some(model.to_string());
                code.models.push(model.clone());
            }
            (Some(_), None) => self.report.on(value, format!(
                "a machine names its models, and its run binds them\nhelp: write a name with a capital, as in `{name} = Cheap`, and bind it with `Run::model_for`"
            )),
        }
    }

    /// Finds the conversation that `path` names, and notes it in `agent`, whose owner is its state.
    fn conversation(&mut self, path: &Expr, agent: &mut Agent) -> Option<Place> {
        let (mut root, mut fields) = (path, Vec::new());
        while let Expr::Field(field) = root {
            fields.insert(0, field.member.clone());
            root = &field.base;
        }
        let Some(root) = word(root).filter(|it| *it != "ctx" || !fields.is_empty()) else {
            let message = "a conversation is named by its field, so that the compiler knows who shares it\nhelp: write a path such as `ctx.chat`, with no `&` and no call";
            self.report.on(path, message);
            return None;
        };
        let (chart, states) = (&self.model.chart, &self.model.states);
        let declares = |at: StateId| states[at].fields.iter().any(|field| field.name == *root);
        let owner = chart.lineage(agent.owner).find(|&at| declares(at));
        let context = self
            .model
            .context
            .fields
            .iter()
            .filter_map(|it| it.ident.as_ref());
        let owner = match (owner, fields.first()) {
            (Some(owner), _) => owner,
            (None, Some(Member::Named(field))) if root == "ctx" => {
                if !context.clone().any(|it| it == field) {
                    self.report.unknown("field", field, context);
                    return None;
                }
                ROOT
            }
            (None, Some(_)) if root == "ctx" => ROOT,
            (None, _) => {
                let help = match context.clone().any(|it| it == root) {
                    true => format!("write `ctx.{root}`"),
                    false => format!(
                        "add `{root}: Conversation` to the struct and write `ctx.{root}`, or give the state `#[default] {root}: Conversation`"
                    ),
                };
                self.report
                    .on(root, format!("there is no `{root}` in scope\nhelp: {help}"));
                return None;
            }
        };
        (agent.owner, agent.conversation) = (owner, Some(text::expression(path)));
        if owner == ROOT {
            self.model.ctx = root.clone();
        }
        Some(Place {
            root: root.clone(),
            fields,
            tokens: path.to_token_stream(),
        })
    }
}

fn word(expression: &Expr) -> Option<&Ident> {
    match expression {
        Expr::Path(path) => path.path.get_ident(),
        Expr::Group(inner) => word(&inner.expr),
        _ => None,
    }
}

fn is_text(expression: &Expr) -> bool {
    matches!(expression, Expr::Lit(_))
}

/// Whether it starts with a local variable, and so is no constant.
fn is_variable(expression: &Expr) -> bool {
    let tokens: TokenStream = expression.to_token_stream();
    let first = tokens.into_iter().next().map(|it| it.to_string());
    matches!(
        expression,
        Expr::Path(_) | Expr::Field(_) | Expr::Reference(_)
    ) && !matches!(expression, Expr::Path(path) if path.path.segments.len() > 1)
        && first.is_some_and(|it| !it.starts_with(char::is_uppercase))
}
