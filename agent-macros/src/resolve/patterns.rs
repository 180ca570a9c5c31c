//! Resolves an arm's pattern: the trigger that it names, and what it binds.

use agent_chart::{EventId, ResultPattern};
use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::visit::{self, Visit};
use syn::{Pat, PatIdent};

use super::model::Pattern;
use super::{Resolver, attributes, own_name};
use crate::report::Loss;

/// One alternative of a pattern in `match event`.
pub(super) enum GuardInput {
    Event(EventId, Option<Pattern>),
    After(TokenStream),
    Done,
}

impl Resolver<'_> {
    /// Each alternative, with the tokens to point an error at.
    pub(super) fn cues(&mut self, trees: &[TokenTree]) -> Vec<(GuardInput, TokenStream)> {
        if let [TokenTree::Ident(name)] = trees
            && let Some(&event) = self.event_ids.get(&name.to_string())
        {
            return vec![(GuardInput::Event(event, None), name.to_token_stream())];
        }
        let alternatives = self.alternatives(trees);
        let cue = |pattern: Pat| Some((self.cue(&pattern)?, pattern.into_token_stream()));
        alternatives.into_iter().filter_map(cue).collect()
    }

    /// The alternatives of a pattern. A name that is bound to all of them is bound to each.
    pub(super) fn alternatives(&mut self, trees: &[TokenTree]) -> Vec<Pat> {
        fn split(pattern: Pat) -> Vec<Pat> {
            match pattern {
                Pat::Or(either) => either.cases.into_iter().flat_map(split).collect(),
                Pat::Paren(inner) => split(*inner.pat),
                Pat::Ident(mut name) if name.subpat.is_some() => {
                    let inner = name.subpat.take().into_iter();
                    let inner = inner
                        .flat_map(|(at, it)| split(*it).into_iter().map(move |it| (at, it.into())));
                    let bound = inner.map(|subpat| PatIdent {
                        subpat: Some(subpat),
                        ..name.clone()
                    });
                    bound.map(Pat::Ident).collect()
                }
                single => vec![single],
            }
        }

        self.pattern(trees).map(split).unwrap_or_default()
    }

    pub(super) fn pattern(&mut self, trees: &[TokenTree]) -> Option<Pat> {
        let parsed = Pat::parse_multi_with_leading_vert.parse2(trees.iter().cloned().collect());
        parsed
            .map_err(|error| {
                self.report.lose(Loss::Event);
                self.report.syntax(error, trees);
            })
            .ok()
    }

    fn cue(&mut self, whole: &Pat) -> Option<GuardInput> {
        let (binder, pattern) = unbind(whole);
        if let (Some(binder), Pat::Macro(_)) = (binder, pattern) {
            self.report.on(
                &binder.ident,
                "only an event has a value to bind\nhelp: remove this and the `@`",
            );
        }
        let enum_name = self.model.event_enum.ident.clone();
        let name = match pattern {
            Pat::Ident(bare) if bare.subpat.is_none() => Some(&bare.ident),
            Pat::Path(bare) => own_name(&bare.path, &enum_name),
            Pat::Struct(fields) => own_name(&fields.path, &enum_name),
            Pat::TupleStruct(fields) => own_name(&fields.path, &enum_name),
            Pat::Macro(call) if call.mac.path.is_ident("after") && !call.mac.tokens.is_empty() => {
                return Some(GuardInput::After(call.mac.tokens.clone()));
            }
            Pat::Macro(call) if call.mac.path.is_ident("done") && call.mac.tokens.is_empty() => {
                return Some(GuardInput::Done);
            }
            Pat::Macro(call)
                if call.mac.path.is_ident("said") || call.mac.path.is_ident("failed") =>
            {
                let message = "this is about a model, and is no event\nhelp: put this arm in `match model!(..)`";
                self.report.hole(Loss::Arms, pattern, message);
                return None;
            }
            Pat::Wild(_) => {
                let message = "a state lists the events that it takes, and refuses the rest by itself\nhelp: remove this arm, or name the events: `A | B => ..`";
                self.report.hole(Loss::Event, pattern, message);
                return None;
            }
            _ => None,
        };
        let Some(name) = name else {
            let message = "expected an event, `after!(duration)` or `done!()`";
            self.report.hole(Loss::Event, pattern, message);
            return None;
        };
        if matches!(pattern, Pat::TupleStruct(_)) && (name == "after" || name == "done") {
            let message = format!("`{name}` is a macro\nhelp: write `{name}!`");
            self.report.hole(Loss::Target, name, message);
            return None;
        }
        if self.model.tools.iter().any(|tool| tool.name == *name) {
            let message = format!(
                "`{name}` is a tool, and no event\nhelp: put this arm in `match model!(..)`"
            );
            self.report.hole(Loss::Arms, name, message);
            return None;
        }
        let event = self.event_id(name)?;
        let declared = &self.model.events[event];
        let known = Vec::from_iter(declared.fields.iter().filter_map(|it| it.ident.as_ref()));
        let (mut owner, mut variant) = (enum_name, declared.name.clone());
        owner.set_span(name.span());
        variant.set_span(name.span());
        let tokens = match pattern {
            Pat::Ident(_) | Pat::Path(_) if binder.is_none() => {
                return Some(GuardInput::Event(event, None));
            }
            _ if declared.broken => None,
            Pat::Struct(fields) if let Some(unknown) = unknown_field(&known, fields) => {
                // If the event was only guessed, the guess may be what is wrong.
                if declared.name == *name {
                    self.report.unknown("field", unknown, known.into_iter());
                }
                None
            }
            Pat::Struct(fields) => Some(with_fields(quote!(#owner::#variant), fields)),
            Pat::TupleStruct(_) => {
                let fields = self.model.chart.events[event].fields.iter();
                let fields: Vec<&str> = fields.map(|field| field.name.as_str()).collect();
                let fix = format!("{name} {{ {} }}", fields.join(", "));
                self.report.on(
                    pattern,
                    format!(
                        "an event's fields have names\nhelp: write `{}`",
                        fix.trim_end_matches(" {  }"),
                    ),
                );
                None
            }
            _ => Some(quote!(#owner::#variant { .. })),
        };
        Some(GuardInput::Event(
            event,
            Some(named(binder, pattern, tokens)),
        ))
    }
}

/// The `it` and the `Event { .. }` of `it @ Event { .. }`.
pub(super) fn unbind(pattern: &Pat) -> (Option<&PatIdent>, &Pat) {
    match pattern {
        Pat::Ident(
            name @ PatIdent {
                subpat: Some((_, inner)),
                ..
            },
        ) => (Some(name), inner),
        plain => (None, plain),
    }
}

/// The pattern for an event or a tool that was `written`, and is `tokens` to rustc.
pub(super) fn named(
    binder: Option<&PatIdent>,
    written: &Pat,
    tokens: Option<TokenStream>,
) -> Pattern {
    let (mut bindings, refutable) = match written {
        Pat::Struct(it) => (
            bindings(written),
            it.fields.iter().any(|field| is_refutable(&field.pat)),
        ),
        Pat::TupleStruct(_) => (bindings(written), false),
        _ => (Vec::new(), false),
    };
    bindings.extend(binder.map(|it| it.ident.clone()));
    let binder = binder.map(|it| PatIdent {
        subpat: None,
        ..it.clone()
    });
    let binder = Vec::from_iter(binder);
    Pattern {
        tokens: tokens.map(|tokens| quote!(#(#binder @)* #tokens)),
        bindings,
        refutable,
    }
}

/// The fields of `pattern`, after `path` in place of its own.
pub(super) fn with_fields(mut path: TokenStream, pattern: &syn::PatStruct) -> TokenStream {
    let (comma, rest) = (pattern.fields.empty_or_trailing(), &pattern.rest);
    pattern.brace_token.surround(&mut path, |inner| {
        pattern.fields.to_tokens(inner);
        inner.extend((!comma && rest.is_some()).then(|| quote!(,)));
        rest.to_tokens(inner);
    });
    path
}

/// A field that the pattern names, and that is not `known`.
pub(super) fn unknown_field<'a>(
    known: &[&Ident],
    pattern: &'a syn::PatStruct,
) -> Option<&'a Ident> {
    let has = |name: &Ident| known.iter().any(|it| it.unraw() == name.unraw());
    pattern.fields.iter().find_map(|field| match &field.member {
        syn::Member::Named(name) if !has(name) => Some(name),
        _ => None,
    })
}

pub(super) fn is_unknown(pattern: &Pat) -> bool {
    matches!(pattern, Pat::Macro(call) if call.mac.path.is_ident("unknown"))
}

/// The results that an arm is for, and its pattern if those have a value.
pub(super) fn result(pattern: &Pat) -> (ResultPattern, Option<Pattern>) {
    let is = |name, tuple: &syn::PatTupleStruct| attributes::ends_in(&tuple.path, name);
    let inner = |tuple: &syn::PatTupleStruct| tuple.elems.iter().any(is_refutable);
    let (outcome, refutable) = match unbind(pattern).1 {
        _ if is_unknown(pattern) => return (ResultPattern::Unknown, None),
        Pat::TupleStruct(tuple) if is("Ok", tuple) => (ResultPattern::Ok, inner(tuple)),
        Pat::TupleStruct(tuple) if is("Err", tuple) => (ResultPattern::Err, inner(tuple)),
        _ => (ResultPattern::Any, is_refutable(pattern)),
    };
    (
        outcome,
        Some(Pattern {
            refutable,
            ..whole(pattern)
        }),
    )
}

/// A pattern that goes to rustc as it was written.
pub(super) fn whole(pattern: &Pat) -> Pattern {
    Pattern {
        tokens: Some(pattern.to_token_stream()),
        bindings: bindings(pattern),
        refutable: is_refutable(pattern),
    }
}

/// A capital marks a constant or a unit variant, such as `None`.
pub(super) fn is_binding(pattern: &PatIdent) -> bool {
    !pattern.ident.to_string().starts_with(char::is_uppercase)
}

/// Errs toward `true`: a struct's pattern looks like a variant's.
fn is_refutable(pattern: &Pat) -> bool {
    match pattern {
        Pat::Wild(_) | Pat::Rest(_) => false,
        Pat::Ident(name) => {
            !is_binding(name)
                || name
                    .subpat
                    .as_ref()
                    .is_some_and(|(_, inner)| is_refutable(inner))
        }
        Pat::Tuple(tuple) => tuple.elems.iter().any(is_refutable),
        Pat::Paren(inner) => is_refutable(&inner.pat),
        _ => true,
    }
}

pub(super) fn bindings(pattern: &Pat) -> Vec<Ident> {
    struct Collector(Vec<Ident>);

    impl Visit<'_> for Collector {
        fn visit_pat_ident(&mut self, pattern: &PatIdent) {
            if is_binding(pattern) && !self.0.contains(&pattern.ident) {
                self.0.push(pattern.ident.clone());
            }
            visit::visit_pat_ident(self, pattern);
        }
    }

    let mut collector = Collector(Vec::new());
    collector.visit_pat(pattern);
    collector.0
}
