//! Code that does not parse, which in an editor is mostly code that is still being typed.
//!
//! An editor completes by expanding the machine twice, as it is and with a name at the cursor,
//! and needs the two outputs to agree up to there. So such code is repaired into what it is about to
//! be, or else emitted bare, where finished code would stand, for rustc to report.

use proc_macro2::{Group, Ident, Punct, Spacing, TokenStream, TokenTree};
use syn::Block;
use syn::parse::Parser;

use super::Resolver;
use super::code::Site;
use super::model::{Code, Target};
use crate::parse::{is_brace, is_punct, stream};
use crate::report::Loss;

/// Stands after a dot with nothing after it. rustc then lists the fields that there are.
const PLACEHOLDER: &str = "field_or_method";

impl Resolver<'_> {
    /// The tokens with a name after each dot that lacks one, if there is such a dot.
    pub(super) fn mend_dots(&self, trees: &[TokenTree]) -> Option<Vec<TokenTree>> {
        let (mut mended, mut changed) = (Vec::new(), false);
        for (at, tree) in trees.iter().enumerate() {
            if let TokenTree::Group(group) = tree
                && let Some(inner) = self.mend_dots(&Vec::from_iter(group.stream()))
            {
                let mut copy = Group::new(group.delimiter(), stream(&inner));
                copy.set_span(group.span());
                mended.push(copy.into());
                changed = true;
            } else if self.dangles(trees, at) {
                let mut dot = Punct::new('.', Spacing::Alone);
                dot.set_span(tree.span());
                mended.extend([
                    dot.into(),
                    TokenTree::from(Ident::new(PLACEHOLDER, tree.span())),
                ]);
                changed = true;
            } else {
                mended.push(tree.clone());
            }
        }
        changed.then_some(mended)
    }

    /// Whether the token at `at` is a lone dot that no field or method follows.
    pub(super) fn dangles(&self, trees: &[TokenTree], at: usize) -> bool {
        let follows_operand = || at > 0 && !is_punct(&trees[at - 1], '.');
        is_punct(&trees[at], '.')
            && follows_operand()
            && match trees.get(at + 1) {
                Some(TokenTree::Ident(name)) => self.state_ids.contains_key(&name.to_string()),
                Some(TokenTree::Punct(next)) => next.as_char() != '.',
                Some(next) => is_brace(next),
                None => true,
            }
    }

    /// An expression that rustc will refuse. The `;` gives its error a token of the user's.
    pub(super) fn unparsed(&mut self, mut trees: Vec<TokenTree>, site: Site) -> Code {
        trees.extend(trees.last().map(semicolon));
        self.code(stream(&trees), site)
    }

    /// An arm's body that does not parse, with its target if that can be told.
    pub(super) fn unfinished_body(&mut self, trees: &[TokenTree]) -> (Code, Option<Target>) {
        let parses = |trees: &[TokenTree]| Block::parse_within.parse2(stream(trees)).is_ok();
        let mended = self.mend_dots(trees);
        let trees = mended.as_deref().unwrap_or(trees);
        if mended.is_some() && parses(trees) {
            return self.body(trees.to_vec());
        }
        let is_state = |tree: &TokenTree| self.state_ids.contains_key(&tree.to_string());
        let start = match trees {
            [.., name, data] if is_brace(data) && is_state(name) => trees.len() - 2,
            [.., name] if is_state(name) => trees.len() - 1,
            _ => {
                let code = self.unparsed(trees.to_vec(), Site::Action);
                if code.names.iter().any(|it| self.state_ids.contains_key(it)) {
                    self.report.lose(Loss::Target);
                }
                return (code, None);
            }
        };
        let (action, target) = trees.split_at(start);
        if let Some(last) = action.last() {
            let joined = [action, &[semicolon(last)], target].concat();
            if parses(&joined) {
                if last.to_string() != PLACEHOLDER {
                    self.report
                        .on(last, "expected `;` after this, before the next state");
                }
                return self.body(joined);
            }
        }
        let code = self.unparsed(action.to_vec(), Site::Action);
        let Err(error) = syn::parse2::<syn::Expr>(stream(target)) else {
            return (code, self.body(target.to_vec()).1);
        };
        self.report.lose(Loss::Target);
        self.report.syntax(error, target);
        (code, None)
    }

    /// A use of `name` where every state is in scope, so that an editor offers them. `name` is
    /// not a state, and after our error about that rustc says nothing of a name that it lacks.
    pub(super) fn offer_states(&self, name: &Ident) -> TokenStream {
        let chart = &self.model.chart;
        // These do resolve, to values whose type rustc would ask for.
        if ["None", "Some", "Ok", "Err"].iter().any(|it| name == it) || self.report.is_flooded() {
            return TokenStream::new();
        }
        let compounds = (0..chart.states.len())
            .filter(|&it| chart.states[it].kind == agent_chart::Kind::Compound);
        let enums = compounds.map(|state| self.model.state_enum(state));
        quote::quote!({ #(use #enums::*;)* let _ = #name; })
    }
}

fn semicolon(after: &TokenTree) -> TokenTree {
    let mut semicolon = Punct::new(';', Spacing::Alone);
    semicolon.set_span(after.span());
    semicolon.into()
}
