//! Splits the macro's input into items, states and arms, recovering after each.
//!
//! This works on tokens and leaves guards and bodies unparsed, so that half-typed code in one arm
//! costs nothing elsewhere and an editor can still complete inside it.

mod arms;
pub(crate) mod conditions;
mod members;
mod run;
mod size;
mod states;
mod tokens;

use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use syn::{Attribute, ItemEnum, ItemStruct, ItemTrait};

use crate::report::{Loss, Report};
pub(crate) use run::RunSource;
pub(crate) use size::check_size;
use tokens::{Tokens, is_word};
pub(crate) use tokens::{is_brace, is_punct, stream};

/// A machine as it was written.
#[derive(Default)]
pub(crate) struct Source {
    pub(crate) context: Option<ItemStruct>,
    pub(crate) events: Option<ItemEnum>,
    pub(crate) actors: Option<ItemTrait>,
    pub(crate) states: Vec<StateSource>,
    /// Items that do not belong in a machine. They are reported and kept, so their uses compile.
    pub(crate) strays: TokenStream,
}

pub(crate) struct StateSource {
    pub(crate) attrs: Vec<Attribute>,
    pub(crate) name: Ident,
    pub(crate) fields: Vec<syn::Field>,
    pub(crate) children: Vec<StateSource>,
    pub(crate) entry: Option<Hook>,
    pub(crate) exit: Option<Hook>,
    pub(crate) clauses: Vec<Clause>,
}

pub(crate) struct Hook {
    pub(crate) attrs: Vec<Attribute>,
    pub(crate) name: Ident,
    pub(crate) body: Vec<TokenTree>,
}

/// One thing that a state waits for.
pub(crate) enum Clause {
    /// `match event { .. }`
    Events(Vec<ArmSource>),
    /// `match name(arguments).await { .. }`
    Actor {
        name: Ident,
        arguments: Group,
        arms: Vec<ArmSource>,
        /// No arm was lost to a syntax error.
        whole: bool,
    },
    Model(ModelSource),
    /// `match tool { .. }`
    Tools(Vec<ArmSource>),
    /// One branch of an `if`, or a bare target.
    Eventless(ArmSource),
}

/// `match model!(arguments) { .. }`
pub(crate) struct ModelSource {
    pub(crate) attrs: Vec<Attribute>,
    pub(crate) name: Ident,
    pub(crate) arguments: Group,
    pub(crate) arms: Vec<ArmSource>,
}

#[derive(Clone)]
pub(crate) struct ArmSource {
    pub(crate) attrs: Vec<Attribute>,
    /// For an eventless arm, the token to point errors at.
    pub(crate) pattern: Vec<TokenTree>,
    pub(crate) guard: Option<Vec<TokenTree>>,
    /// Without its braces.
    pub(crate) body: Vec<TokenTree>,
    /// Its last token.
    pub(crate) end: Span,
}

pub(crate) fn parse(input: TokenStream, report: &mut Report) -> Source {
    let trees: Vec<TokenTree> = input.into_iter().collect();
    let mut tokens = Tokens(&trees);
    let mut source = Source::default();
    while !tokens.is_empty() {
        let whole = tokens.0;
        let attrs = tokens.attributes(report);
        let item = tokens.item();
        let whole = &whole[..whole.len() - tokens.0.len()];
        let keywords = [
            "fn", "struct", "enum", "trait", "impl", "const", "use", "type", "mod", "static",
        ];
        let is = |word: &&str| item.iter().take(5).any(|tree| is_word(tree, word));
        match keywords.into_iter().find(is) {
            Some("fn") if !states::is_helper(&attrs, item) => {
                source.states.extend(states::state(attrs, item, 1, report));
            }
            Some("struct") if source.context.is_none() => {
                source.context = members::context(whole, report);
            }
            Some("enum") if source.events.is_none() => {
                source.events = members::events(whole, report)
            }
            Some("trait") if source.actors.is_none() => {
                source.actors = members::actors(whole, report)
            }
            Some(keyword) => {
                stray(keyword, item, report);
                if syn::parse2::<syn::Item>(stream(whole)).is_ok() {
                    source.strays.extend(stream(whole));
                }
            }
            None if matches!(item, [only] if is_punct(only, ';')) => {}
            None => {
                report.on(
                    stream(item.get(..1).unwrap_or(whole)),
                    "expected a `struct` (the context), an `enum` (the events), a `trait` (the actors) or an `fn` (a state)",
                );
                report.drop_tokens(stream(whole));
            }
        }
    }
    if source.context.is_none() && !report.has_lost(Loss::Arms) {
        report.at(
            trees.first().map_or_else(Span::call_site, TokenTree::span),
            "a machine needs a struct, which names it and holds its context\nhelp: add one, such as `struct Door;`",
        );
    }
    source
}

fn stray(keyword: &str, item: &[TokenTree], report: &mut Report) {
    let rule = match keyword {
        "struct" => "a machine has one struct, its context",
        "enum" => "a machine has one enum, its events",
        "trait" => "a machine has one trait, its actors",
        "fn" => "every `fn` in a machine is a state, and this is an ordinary function",
        _ => "a machine holds only its context, events, actors and states",
    };
    let from_keyword = item.iter().skip_while(|tree| !is_word(tree, keyword));
    let head: TokenStream = from_keyword.take(2).cloned().collect();
    report.on(head, format!("{rule}\nhelp: move this out of `machine!`"));
}
