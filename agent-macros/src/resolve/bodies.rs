//! Splits an arm's body into its action and its target, and checks the data that it passes.

use agent_chart::StateId;
use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::Parser;
use syn::{Block, Expr, ExprStruct, Member, Stmt};

use super::attributes::ends_in;
use super::code::Site;
use super::model::{Code, Target};
use super::{Resolver, misuse, own_name};
use crate::parse::{is_punct, stream};
use crate::report::{Loss, closest, list};

impl Resolver<'_> {
    pub(super) fn body(&mut self, trees: Vec<TokenTree>) -> (Code, Option<Target>) {
        // Parsing is most of the macro's time, and a bare state after the last `;` needs none.
        let (action, named) = match &trees[..] {
            [action @ .., TokenTree::Ident(name)]
                if action.last().is_none_or(|it| is_punct(it, ';'))
                    && self.state_ids.contains_key(&name.to_string()) =>
            {
                (action, Some(name))
            }
            all => (all, None),
        };
        if let ([], Some(name)) = (action, named) {
            return (Code::default(), self.target(name, None));
        }
        // `ctx.` on the line above the target would parse, as a field.
        let parsed = Block::parse_within.parse2(stream(action)).ok();
        let Some(mut statements) =
            parsed.filter(|_| trees.len() < 2 || !self.dangles(&trees, trees.len() - 2))
        else {
            return self.unfinished_body(&trees);
        };
        let mut offer = TokenStream::new();
        let (mut target, mut last) = (None, TokenStream::new());
        if let Some(name) = named {
            target = self.target(name, None);
        } else if let Some(Stmt::Expr(tail, semicolon)) = statements.last() {
            if let Some(name) = self.target_name(tail) {
                if semicolon.is_some() {
                    let help = "help: remove the `;`";
                    self.report.on(
                        semicolon,
                        format!("with `;` after it, `{name}` is not the arm's value\n{help}"),
                    );
                }
                target = self.target(&name, Some(tail));
                if !self.state_ids.contains_key(&name.to_string()) {
                    offer = self.offer_states(&name);
                }
                statements.pop();
            } else if semicolon.is_none() && self.chosen_state(tail).is_none() {
                let at = || Span::call_site().located_at(trees[trees.len() - 1].span());
                // A value here is either a typo or a state that was computed, so it must be `()`.
                last = match tail {
                    Expr::Binary(change) if misuse::is_assignment(&change.op) => quote!(#tail;),
                    Expr::Call(_)
                    | Expr::MethodCall(_)
                    | Expr::Path(_)
                    | Expr::Field(_)
                    | Expr::Binary(_)
                    | Expr::Lit(_)
                    | Expr::Index(_) => {
                        quote_spanned!(at()=> __m::stay(#tail);)
                    }
                    Expr::If(_) | Expr::Match(_) | Expr::Block(_) | Expr::Tuple(_) => {
                        quote_spanned!(at()=> let () = #tail;)
                    }
                    _ => quote!(#tail;),
                };
            }
        }
        let chosen = statements.iter().find_map(|statement| match statement {
            Stmt::Expr(expression, _) => self.chosen_state(expression),
            _ => None,
        });
        if let Some(name) = &chosen {
            self.report.hole(Loss::Target, name, format!(
"an arm has one next state, named at its very end, so that the compiler knows the graph\nhelp: give `{name}` an arm of its own, with the condition as its guard",
            ));
        }
        if misuse::in_statements(&statements, self.report) || chosen.is_some() {
            return (Code::default(), target);
        }
        if !last.is_empty() {
            statements.pop();
        } else if let Some(Stmt::Macro(call)) = statements.last_mut() {
            call.semi_token.get_or_insert_default();
        }
        let mut code = self.code(quote!(#(#statements)* #last), Site::Action);
        code.tokens.extend((!offer.is_empty()).then_some(offer));
        (code, target)
    }

    /// The name in `Name`, `Name { .. }` or `Name(..)`, if that is meant as a state.
    fn target_name(&self, expression: &Expr) -> Option<Ident> {
        let (path, is_call) = match expression {
            Expr::Path(plain) => (&plain.path, false),
            Expr::Struct(with_data) => (&with_data.path, false),
            Expr::Call(call) => match &*call.func {
                Expr::Path(called) => (&called.path, true),
                _ => return None,
            },
            Expr::Group(inner) => return self.target_name(&inner.expr),
            _ => return None,
        };
        let name = match path.get_ident() {
            Some(name) => name,
            None => {
                let owner = path.segments.iter().nth_back(1)?.ident.to_string();
                let machine = &self.model.chart.name;
                let is_ours = owner.starts_with(machine) && owner.ends_with("State");
                own_name(path, &path.segments.first()?.ident).filter(|_| is_ours)?
            }
        };
        let written = name.to_string();
        // No other bare name or struct is worth anything as an action, so take it for a typo.
        (self.state_ids.contains_key(&written) || !is_call).then(|| name.clone())
    }

    /// A state that is the value of some branch of `expression`.
    fn chosen_state(&self, expression: &Expr) -> Option<Ident> {
        let in_block = |block: &Block| {
            block.stmts.iter().find_map(|statement| match statement {
                Stmt::Expr(inner, _) => self.chosen_state(inner),
                _ => None,
            })
        };
        match expression {
            Expr::If(choice) => in_block(&choice.then_branch)
                .or_else(|| self.chosen_state(&choice.else_branch.as_ref()?.1)),
            Expr::Match(choice) => choice
                .arms
                .iter()
                .find_map(|arm| self.chosen_state(&arm.body)),
            Expr::Block(inner) => in_block(&inner.block),
            Expr::Paren(inner) => self.chosen_state(&inner.expr),
            _ => self
                .target_name(expression)
                .filter(|name| self.state_ids.contains_key(&name.to_string())),
        }
    }

    fn state_id(&mut self, name: &Ident) -> Option<StateId> {
        let written = name.to_string();
        if let Some(&state) = self.state_ids.get(&written) {
            return Some(state);
        }
        let states = self.model.chart.states[1..].iter();
        let names = states.map(|state| state.name.as_str());
        let is_slip = || {
            self.report.is_flooded() || closest(&written, &Vec::from_iter(names.clone())).is_some()
        };
        let mistake = if self.event_ids.contains_key(&written) && !is_slip() {
            format!(
                "`{name}` is an event, and an arm's value is a state\nhelp: to send it to the machine itself, write `raise!({name})`"
            )
        } else if written.starts_with(char::is_lowercase) && !is_slip() {
            format!(
                "an arm's value is the next state, named directly, so that the compiler knows the graph, and `{name}` is not a state\nhelp: write an arm for each next state, with guards to choose among them"
            )
        } else {
            let known = self.model.states[1..].iter().map(|state| &state.name);
            let guess = self.report.unknown("state", name, known);
            if guess.is_none() {
                self.report.lose(Loss::Target);
            }
            return Some(guess? + 1);
        };
        self.report.hole(Loss::Target, name, mistake);
        None
    }

    fn target(&mut self, name: &Ident, expression: Option<&Expr>) -> Option<Target> {
        let state = self.state_id(name)?;
        let mut target = Target {
            state,
            span: name.span(),
            data: Vec::new(),
        };
        // After a wrong name or shape, complaints about the data would be about that again.
        let mut sound = self.model.states[state].name == *name;
        let fields = &self.model.chart.states[state].fields;
        let all: Vec<String> = fields
            .iter()
            .map(|field| format!("{}: ..", field.name))
            .collect();
        match expression {
            Some(Expr::Struct(given)) if sound => sound = self.pass_data(&mut target, given),
            Some(Expr::Call(call)) => {
                let fix = match all.is_empty() {
                    true => name.to_string(),
                    false => format!("{name} {{ {} }}", all.join(", ")),
                };
                self.report.on(
                    call,
                    format!("a state is named, not called\nhelp: write `{fix}`"),
                );
                sound = false;
            }
            _ => {}
        }
        let mut missing = Vec::new();
        for (index, field) in self.model.states[state].fields.iter().enumerate() {
            if field.default.is_none() && target.data.iter().all(|&(given, _)| given != index) {
                missing.push(field.name.to_string());
                target.data.push((index, Code::stub()));
            }
        }
        if sound && !missing.is_empty() {
            let names: Vec<&str> = missing.iter().map(String::as_str).collect();
            self.report.on(
                name,
                format!(
                    "`{name}` needs {}\nhelp: write `{name} {{ {}: .. }}`",
                    list(&names).replace(" or ", " and "),
                    names.join(": .., "),
                ),
            );
        }
        Some(target)
    }

    /// Says whether every field that is given is one that the state has.
    fn pass_data(&mut self, target: &mut Target, given: &ExprStruct) -> bool {
        let mut sound = true;
        if let Some(dots) = &given.dot2_token {
            let message = "a state's data is passed field by field\nhelp: put `#[default]` on the parameters that may be left out";
            self.report.on(dots, message);
            sound = false;
        }
        for field in &given.fields {
            let state = &self.model.states[target.state];
            let names: Vec<String> = state.fields.iter().map(|it| it.name.to_string()).collect();
            let names: Vec<&str> = names.iter().map(String::as_str).collect();
            let written = field.member.to_token_stream().to_string();
            let is_named = matches!(field.member, Member::Named(_));
            let mistake = match names.iter().position(|name| is_named && *name == written) {
                Some(index) if target.data.iter().all(|&(other, _)| other != index) => {
                    target
                        .data
                        .push((index, self.parsed(&field.expr, Site::Action)));
                    continue;
                }
                Some(_) => format!("`{written}` is passed twice"),
                None => {
                    let help = match closest(&written, &names) {
                        Some(guess) => format!("did you mean `{}`?", names[guess]),
                        None => format!(
                            "declare it as a parameter: `fn {}({written}: Type)`",
                            state.name
                        ),
                    };
                    format!(
                        "`{}` has no data called `{written}`\nhelp: {help}",
                        state.name
                    )
                }
            };
            self.report.on(&field.member, mistake);
            sound = false;
        }
        sound
    }
}

/// Whether a body ends in `panic!` or the like, or in a `match` on a value that cannot exist.
pub(super) fn ends_in_panic(trees: &[TokenTree]) -> bool {
    const PANICS: [&str; 4] = ["panic", "unreachable", "todo", "unimplemented"];
    let panics = |call: &syn::Macro| PANICS.iter().any(|name| ends_in(&call.path, name));
    let statements = Block::parse_within.parse2(stream(trees));
    match statements.unwrap_or_default().last() {
        Some(Stmt::Macro(statement)) => panics(&statement.mac),
        Some(Stmt::Expr(Expr::Macro(expression), _)) => panics(&expression.mac),
        Some(Stmt::Expr(Expr::Match(choice), _)) => choice.arms.is_empty(),
        _ => false,
    }
}
