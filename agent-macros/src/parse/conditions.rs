//! Has rustc settle `#[cfg_attr]`, and `#[cfg]` on an event's field, before the declaration is read.
//!
//! A macro cannot evaluate a condition. So it is called again under `#[cfg]` with the declaration as it is if the
//! condition holds, and under its opposite with the other. rustc expands only one, a condition at a time.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::quote;

use super::members::comma;
use super::tokens::{is_brace, is_punct, is_word, stream};

/// The two calls, if the declaration has a condition that matters to the macro.
pub(crate) fn split(core: &TokenTree, input: TokenStream) -> Option<TokenStream> {
    let mut settling = Settling {
        condition: None,
        holds: true,
    };
    let if_so = settling.list(input.clone(), Level::Items);
    let condition = settling.condition.clone()?;
    settling.holds = false;
    let if_not = settling.list(input, Level::Items);
    Some(quote! {
        #[cfg(#condition)]
        #core::__private::machine! { #core { #if_so } }
        #[cfg(not(#condition))]
        #core::__private::machine! { #core { #if_not } }
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Level {
    Items,
    Events,
    Fields,
    /// A state's parameters, or its body.
    State,
}

struct Settling {
    /// The first condition that was met.
    condition: Option<TokenStream>,
    holds: bool,
}

impl Settling {
    fn is_about(&mut self, condition: &[TokenTree]) -> bool {
        let condition = stream(condition);
        let first = self.condition.get_or_insert_with(|| condition.clone());
        first.to_string() == condition.to_string()
    }

    fn list(&mut self, tokens: TokenStream, level: Level) -> TokenStream {
        let trees = Vec::from_iter(tokens);
        let mut out: Vec<TokenTree> = Vec::with_capacity(trees.len());
        let (mut at, mut member_start, mut inside) = (0, 0, None);
        while let Some(tree) = trees.get(at) {
            at += 1;
            if is_punct(tree, '#')
                && let Some((name, arguments)) = trees.get(at).and_then(attribute)
            {
                let parts = arguments.split(|it| is_punct(it, ','));
                let mut parts = parts.filter(|part| !part.is_empty());
                let applies = name == "cfg_attr" || (name == "cfg" && level == Level::Fields);
                if applies && parts.next().is_some_and(|it| self.is_about(it)) {
                    at += 1;
                    if self.holds {
                        let span = trees[at - 1].span();
                        for part in parts {
                            let mut brackets = Group::new(Delimiter::Bracket, stream(part));
                            brackets.set_span(span);
                            out.extend([tree.clone(), brackets.into()]);
                        }
                    } else if name == "cfg" {
                        out.truncate(member_start);
                        at += comma(&trees[at..]) + 1;
                    }
                    continue;
                }
            }
            if level != Level::Fields && is_word(tree, "fn") {
                inside = Some(Level::State);
            } else if level == Level::Items && is_word(tree, "enum") {
                inside = Some(Level::Events);
            }
            let inner = if level == Level::Events {
                Some(Level::Fields)
            } else {
                inside
            };
            out.push(match (tree, inner) {
                (TokenTree::Group(group), Some(inner))
                    if group.delimiter() != Delimiter::Bracket =>
                {
                    let mut settled =
                        Group::new(group.delimiter(), self.list(group.stream(), inner));
                    settled.set_span(group.span());
                    settled.into()
                }
                _ => tree.clone(),
            });
            if is_brace(tree) || is_punct(tree, ';') {
                inside = None;
            }
            if is_punct(tree, ',') {
                member_start = out.len();
            }
        }
        out.into_iter().collect()
    }
}

/// The name and the arguments of `[name(arguments)]`.
fn attribute(tree: &TokenTree) -> Option<(String, Vec<TokenTree>)> {
    let TokenTree::Group(brackets) = tree else {
        return None;
    };
    match &Vec::from_iter(brackets.stream())[..] {
        [TokenTree::Ident(name), TokenTree::Group(arguments)] => {
            Some((name.to_string(), Vec::from_iter(arguments.stream())))
        }
        _ => None,
    }
}
