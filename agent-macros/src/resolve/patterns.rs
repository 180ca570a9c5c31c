//! Resolves an arm's pattern: the trigger that it names, and what it binds.

use agent_chart::{EventId, Outcome};
use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::visit::{self, Visit};
use syn::{Pat, PatIdent};

use super::model::{EventCode, Pattern};
use super::{Resolver, attributes, own_name};
use crate::report::Loss;

/// One alternative of a pattern in `match event`.
pub(super) enum Cue {
    Event(EventId, Option<Pattern>),
    After(TokenStream),
    Done,
}

impl Resolver<'_> {
    /// Each alternative, with the tokens to point an error at.
    pub(super) fn cues(&mut self, trees: &[TokenTree]) -> Vec<(Cue, TokenStream)> {
        if let [TokenTree::Ident(name)] = trees
            && let Some(&event) = self.event_ids.get(&name.to_string())
        {
            return vec![(Cue::Event(event, None), name.to_token_stream())];
        }
        let alternatives = match self.pattern(trees) {
            Some(Pat::Or(either)) => either.cases.into_iter().collect(),
            pattern => Vec::from_iter(pattern),
        };
        let cue = |pattern: Pat| Some((self.cue(&pattern)?, pattern.into_token_stream()));
        alternatives.into_iter().filter_map(cue).collect()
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

    fn cue(&mut self, pattern: &Pat) -> Option<Cue> {
        let enum_name = self.model.event_enum.ident.clone();
        let name = match pattern {
            Pat::Ident(bare) if bare.subpat.is_none() => Some(&bare.ident),
            Pat::Path(bare) => own_name(&bare.path, &enum_name),
            Pat::Struct(fields) => own_name(&fields.path, &enum_name),
            Pat::TupleStruct(fields) => own_name(&fields.path, &enum_name),
            Pat::Macro(call) if call.mac.path.is_ident("after") && !call.mac.tokens.is_empty() => {
                return Some(Cue::After(call.mac.tokens.clone()));
            }
            Pat::Macro(call) if call.mac.path.is_ident("done") && call.mac.tokens.is_empty() => {
                return Some(Cue::Done);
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
        let event = self.event_id(name)?;
        let declared = &self.model.events[event];
        let (bindings, pattern_name) = (bindings(pattern), name.span());
        let tokens = match pattern {
            Pat::Ident(_) | Pat::Path(_) => return Some(Cue::Event(event, None)),
            _ if declared.broken => None,
            Pat::Struct(fields) if let Some(unknown) = unknown_field(declared, fields) => {
                // If the event was only guessed, the guess may be what is wrong.
                if declared.name == *name {
                    let known = declared.fields.iter().filter_map(|it| it.ident.as_ref());
                    self.report.unknown("field", unknown, known);
                }
                None
            }
            Pat::Struct(fields) => {
                let mut name = declared.name.clone();
                name.set_span(pattern_name);
                let mut path = enum_name;
                path.set_span(name.span());
                let mut tokens = quote!(#path::#name);
                let (comma, rest) = (fields.fields.empty_or_trailing(), &fields.rest);
                fields.brace_token.surround(&mut tokens, |inner| {
                    fields.fields.to_tokens(inner);
                    inner.extend((!comma && rest.is_some()).then(|| quote!(,)));
                    rest.to_tokens(inner);
                });
                Some(tokens)
            }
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
            _ => None,
        };
        let refutable = match pattern {
            Pat::Struct(fields) => fields.fields.iter().any(|field| is_refutable(&field.pat)),
            _ => false,
        };
        let pattern = Pattern {
            tokens,
            bindings,
            refutable,
        };
        Some(Cue::Event(event, Some(pattern)))
    }
}

/// A field that the pattern names and the event lacks.
fn unknown_field<'a>(event: &EventCode, pattern: &'a syn::PatStruct) -> Option<&'a Ident> {
    let has = |name: &Ident| {
        event
            .fields
            .iter()
            .flat_map(|it| &it.ident)
            .any(|it| it.unraw() == name.unraw())
    };
    pattern.fields.iter().find_map(|field| match &field.member {
        syn::Member::Named(name) if !has(name) => Some(name),
        _ => None,
    })
}

/// The results that an actor's arm is for, and its pattern.
pub(super) fn result(pattern: &Pat) -> (Outcome, Pattern) {
    let is = |name, tuple: &syn::PatTupleStruct| attributes::ends_in(&tuple.path, name);
    let inner = |tuple: &syn::PatTupleStruct| tuple.elems.iter().any(is_refutable);
    let (outcome, refutable) = match pattern {
        Pat::TupleStruct(tuple) if is("Ok", tuple) => (Outcome::Ok, inner(tuple)),
        Pat::TupleStruct(tuple) if is("Err", tuple) => (Outcome::Err, inner(tuple)),
        _ => (Outcome::Any, is_refutable(pattern)),
    };
    let pattern = Pattern {
        tokens: Some(pattern.to_token_stream()),
        bindings: bindings(pattern),
        refutable,
    };
    (outcome, pattern)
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

fn bindings(pattern: &Pat) -> Vec<Ident> {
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
